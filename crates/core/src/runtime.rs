//! Starting and ending a rank of a real job.

use std::rc::Rc;

use weft_bootstrap::Job;
use weft_shm::Shm;
use weft_topology::Locality;

use crate::engine::{Parts, Surroundings};
use crate::routes::{Carrier, Routes};
use crate::{Comm, Engine, Gate, Process, Result, Settings, error, settings};

/// A process's membership of its job. Use it, and all that comes from it, only inside its gate.
pub struct Runtime {
    engine: Rc<Engine>,
    job: Rc<Job>,
    world: Rc<Comm>,
    self_: Rc<Comm>,
}

impl Surroundings for Rc<Job> {
    fn node_of(&self, process: Process) -> u32 {
        Job::node_of(self, process.0)
    }

    fn locality_of(&self, process: Process) -> Locality {
        Job::locality_of(self, self.local_rank_of(process.0))
    }

    fn crowded(&self) -> bool {
        self.local_size() > self.node_cpus()
    }

    fn set_waiting(&self, call: Option<&str>) {
        Job::set_waiting(self, call);
    }
}

fn open_routes(job: &Rc<Job>, settings: &Settings) -> std::io::Result<Routes> {
    let ranks = job.clone();
    let shm = Shm::open(weft_shm::Config {
        memory: job.node_memory().try_clone_to_owned()?,
        me: Process(job.rank()),
        local_size: job.local_size(),
        local_rank_of: Box::new(move |process| ranks.local_rank_of(process.0)),
        launcher_pid: job.launcher_pid(),
        single_copy: settings.single_copy,
        crowded: job.crowded(),
    })?;
    let (job, shm_allowed) = (job.clone(), settings.transports.allows("shm"));
    let choose = move |peer: Process| {
        let neighbour = job.node_of(peer) == job.node_of(Process(job.rank()));
        (peer.0 == job.rank() || shm_allowed && neighbour).then_some(Carrier::Shm)
    };
    Ok(Routes {
        shm: Some(shm),
        others: Vec::new(),
        choose: Box::new(choose),
    })
}

impl Runtime {
    /// Joins the job, without waiting for other ranks.
    pub fn start(gate: &'static Gate) -> Result<Self> {
        let job = Rc::new(Job::join().map_err(|cause| error!(Other, "{cause}"))?);
        let settings = Settings::from_environment()?;
        weft_datatype::cap_simd_level(settings.simd);
        let mut routes = open_routes(&job, &settings)
            .map_err(|cause| error!(Other, "cannot open shared memory: {cause}"))?;
        if job.rank() == 0 {
            for message in settings::misspellings() {
                eprintln!("weft: {message}");
            }
            if settings.verbose {
                let names: Vec<_> = routes.all().map(|transport| transport.name()).collect();
                let (version, ranks) = (env!("CARGO_PKG_VERSION"), job.size());
                eprintln!(
                    "Weft {version}: {ranks} ranks, transports: {}",
                    names.join(",")
                );
            }
        }
        let engine = Engine::new(Parts {
            me: Process(job.rank()),
            world_size: job.size(),
            settings,
            routes,
            surroundings: Box::new(job.clone()),
            gate: Some(gate),
        })?;
        Ok(Self {
            world: Comm::world(&engine),
            self_: Comm::self_(&engine),
            engine,
            job,
        })
    }

    #[inline(always)]
    pub fn engine(&self) -> &Rc<Engine> {
        &self.engine
    }

    pub fn job(&self) -> &Job {
        &self.job
    }

    pub fn world(&self) -> &Rc<Comm> {
        &self.world
    }

    pub fn self_(&self) -> &Rc<Comm> {
        &self.self_
    }

    /// Waits for the transfers that this rank has under way, though their requests were freed.
    pub fn settle(&self) {
        let engine = &self.engine;
        engine.progress();
        engine.wait_until(|| engine.exchange.borrow().is_settled());
    }

    /// Ends communication together with the other ranks (MPI 5.0, 11.2.2).
    ///
    /// Between the barriers, every offer has arrived and every sender is still there.
    pub fn settle_world(&self) -> Result<()> {
        for _ in 0..2 {
            self.settle();
            self.engine.block_on(self.world.last_barrier())?;
        }
        Ok(())
    }

    /// Leaves the job for good, once settled.
    pub fn leave(&self) {
        self.engine.stop_helper();
        self.job.finalize();
    }
}
