//! Starting and ending a rank of a real job.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use weft_bootstrap::{Job, Offspring};
use weft_shm::Shm;
use weft_topology::Locality;

use crate::engine::{Parts, Surroundings};
use crate::routes::{Carrier, Routes};
use crate::{
    Comm, Engine, Error, Gate, Names, Process, Result, Settings, error, networks, settings,
};

/// A peer is most often lost because it has died, and the launcher can name the cause. This is how
/// long it gets to do so, before the loss becomes an error here.
const LAUNCHERS_TURN: Duration = Duration::from_secs(1);

/// A process's membership of its job. Use it, and all that comes from it, only inside its gate.
pub struct Runtime {
    engine: Rc<Engine>,
    job: Rc<Job>,
    world: Rc<Comm>,
    self_: Rc<Comm>,
    parent: Option<Rc<Comm>>,
    /// The jobs that this process has spawned.
    pub(crate) offspring: RefCell<Vec<Offspring>>,
    pub names: Names,
}

impl Surroundings for Rc<Job> {
    fn job_name(&self) -> u64 {
        self.name()
    }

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

    fn set_polling(&self, call: &dyn Fn() -> String) {
        Job::set_polling(self, call);
    }

    fn lose_peer(&self, loss: &Error, is_first: bool, is_awaited: bool) {
        if is_first {
            std::thread::sleep(LAUNCHERS_TURN);
        }
        // Messages may have been lost, and other ranks would wait for them for ever.
        if !is_awaited {
            eprintln!("weft: rank {}: {loss}", self.rank());
            self.abort(1);
        }
    }
}

fn open_shm(job: &Rc<Job>, settings: &Settings) -> io::Result<Shm> {
    let ranks = job.clone();
    Shm::open(weft_shm::Config {
        memory: job.node_memory().try_clone_to_owned()?,
        me: Process(job.rank()),
        local_size: job.local_size(),
        local_rank_of: Box::new(move |process| ranks.local_rank_of(process.0)),
        launcher_pid: job.launcher_pid(),
        single_copy: settings.single_copy,
        crowded: job.crowded(),
    })
}

/// Shared memory is always open, if only for a rank's messages to itself.
fn open_routes(job: &Rc<Job>, settings: &Settings) -> Result<Routes> {
    let shm = open_shm(job, settings);
    let shm = Some(shm.map_err(|cause| error!(Other, "cannot open shared memory: {cause}"))?);
    if !networks::are_needed(job, settings) {
        return Ok(Routes::new(shm, Vec::new(), Box::new(|_| Ok(Carrier::Shm))));
    }
    let (networks, directory) = networks::open(job, settings)
        .map_err(|cause| error!(Other, "cannot open the network: {cause}"))?;
    let (job, shm_allowed) = (job.clone(), settings.transports.allows("shm"));
    let choose = move |peer: Process| {
        let neighbour = job.node_of(peer) == job.node_of(Process(job.rank()));
        if peer.0 == job.rank() || shm_allowed && neighbour {
            return Ok(Carrier::Shm);
        }
        directory.choose(peer).map(Carrier::Other)
    };
    Ok(Routes::new(shm, networks, Box::new(choose)))
}

/// Stops glibc from giving the heap's top back after each long message, and faulting it in again for
/// the next. It raises its thresholds to the longest mapped block that was freed, unless the program
/// has set them (mallopt(3), `M_MMAP_THRESHOLD`).
fn keep_freed_memory() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(4 << 20)));
}

impl Runtime {
    /// Joins the job, without waiting for other ranks, unless it was spawned and must meet its parent.
    pub fn start(gate: &'static Gate) -> Result<Self> {
        Self::start_with(gate, Settings::from_environment()?)
    }

    pub fn start_with(gate: &'static Gate, settings: Settings) -> Result<Self> {
        let job = Rc::new(Job::join().map_err(|cause| error!(Other, "{cause}"))?);
        weft_datatype::cap_simd_level(settings.simd);
        keep_freed_memory();
        let mut routes = open_routes(&job, &settings)?;
        if job.rank() == 0 {
            for message in settings::misspellings() {
                eprintln!("weft: {message}");
            }
            if settings.verbose {
                let mut names: Vec<_> = routes.all().map(|transport| transport.name()).collect();
                names.retain(|name| settings.transports.allows(name) || job.size() == 1);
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
        let weak = Rc::downgrade(&engine);
        engine.exchange.borrow_mut().routes.on_hold = Box::new(move || {
            if let Some(engine) = weak.upgrade() {
                engine.alert_helper();
            }
        });
        let mut runtime = Self {
            world: Comm::world(&engine),
            self_: Comm::self_(&engine),
            engine,
            job,
            parent: None,
            offspring: RefCell::default(),
            names: Names::default(),
        };
        runtime.parent = runtime.connect_to_parent()?;
        Ok(runtime)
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

    /// The intercommunicator to the processes that spawned this job.
    pub fn parent(&self) -> Option<&Rc<Comm>> {
        self.parent.as_ref()
    }

    /// Waits for the transfers that this rank has under way, though their requests were freed.
    pub fn settle(&self) {
        let engine = &self.engine;
        engine.drain();
        engine.wait_until(|| engine.exchange.borrow().is_settled());
    }

    /// As [`Self::settle`], where no barrier keeps this rank until its offers have been taken.
    pub fn settle_alone(&self) {
        let engine = &self.engine;
        engine.wait_until(|| {
            let exchange = engine.exchange.borrow();
            exchange.is_settled() && !exchange.has_open_offers()
        });
        self.settle();
    }

    /// Ends communication together with the other ranks (MPI 5.0, 11.2.2).
    ///
    /// Between the barriers, every offer has arrived and every sender is still there.
    pub fn settle_world(&self) -> Result<()> {
        for _ in 0..2 {
            self.settle();
            self.engine.block_on(self.world.last_barrier())?;
            self.engine.exchange.borrow_mut().routes.peers_may_leave = true;
        }
        Ok(())
    }

    /// Leaves the job, once settled. This waits for the jobs that it has spawned, which end with it.
    pub fn leave(&self) {
        let engine = &self.engine;
        self.names.withdraw_all();
        engine.shut_door();
        engine.stop_helper();
        engine.wait_until(|| engine.exchange.borrow_mut().routes.close_networks());
        self.job
            .set_waiting(Some("MPI_Finalize, for the jobs that it has spawned"));
        self.offspring
            .take()
            .into_iter()
            .for_each(Offspring::await_end);
        self.job.set_waiting(None);
        self.job.finalize();
    }

    /// Comes back after [`leave`](Self::leave). A job that has closed its networks must start
    /// afresh, and this then gives the runtime to go on with.
    pub fn come_back(&self, gate: &'static Gate) -> Result<Option<Self>> {
        let settings = self.engine.settings();
        if !networks::are_needed(&self.job, settings) {
            self.job.come_back();
            self.engine.allow_helper();
            return Ok(None);
        }
        if self.job.mpiexec_pid().is_none() {
            return Err(error!(
                Other,
                "this launcher serves a process only once, so a job on a network must open its \
                 first session before MPI_Finalize"
            ));
        }
        Self::start_with(gate, settings.clone()).map(Some)
    }
}
