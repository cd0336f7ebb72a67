//! Starting another job (MPI 5.0, 11.8). The root runs an mpiexec for it, and accepts it at a port.

use std::rc::Rc;

use weft_bootstrap::{Offspring, Program};

use crate::{Comm, ErrorClass, Result, Runtime, error};

impl Runtime {
    /// `MPI_Comm_spawn_multiple`. Only the root calls `programs`.
    pub fn spawn(
        &self,
        comm: &Rc<Comm>,
        root: u32,
        programs: impl FnOnce() -> Result<Vec<Program>>,
    ) -> Result<Rc<Comm>> {
        let engine = self.engine();
        let mut started = None;
        let bridge = async || {
            let programs = programs()?;
            if let Some(fault) = engine.door_fault() {
                return Err(error!(Spawn, "{fault}"));
            }
            let port = engine.open_port();
            self.offspring
                .borrow_mut()
                .retain(|it| it.ending().is_none());
            let busy = self.offspring.borrow().iter().map(Offspring::size).sum();
            let job = Offspring::start(self.job(), &programs, &port.to_string(), busy);
            let job = job.map_err(|cause| error!(Spawn, "{cause}"));
            let client = async {
                let job = &*started.insert(job?);
                let fault = || job.ending().map(|cause| error!(Spawn, "{cause}"));
                engine.await_client(port, fault).await
            };
            let client = client.await;
            engine.close_port(port).and(client)
        };
        // If this fails, dropping the job ends it.
        let children = engine.block_on(comm.face_other_group(root, ErrorClass::Spawn, bridge))?;
        (self.offspring.borrow_mut()).extend(started.inspect(Offspring::adopt));
        Ok(children)
    }

    /// The intercommunicator to the processes that spawned this job, if any did.
    pub(crate) fn connect_to_parent(&self) -> Result<Option<Rc<Comm>>> {
        let connect = |port: &str| {
            let parent = self.world().connect(0, || Ok((port.parse()?, None)));
            self.engine().set_call("MPI_Init");
            self.engine().block_on(parent)
        };
        self.job().parent_port().map(connect).transpose()
    }
}
