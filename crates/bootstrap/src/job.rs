//! A rank's membership of its job.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;

use rustix::thread::CpuSet;
use weft_topology::{Locality, Nic};

use crate::desk::{self, Answer, Client, Origin, Request};
use crate::foreign::{self, Manager};
use crate::{
    Description, Doing, Error, Roster, Seat, Secret, c_streams, name_from, random, variables,
};

/// The most bytes that a rank can publish. UCX takes some 150 for each device.
pub const MAX_ADDRESS: usize = 4000;

/// This process's place in a parallel job.
pub struct Job {
    rank: u32,
    app_number: u32,
    origin: Origin,
    roster: Roster,
    memory: OwnedFd,
    launcher: Launcher,
}

enum Launcher {
    None { address: OnceLock<Vec<u8>> },
    Mpiexec { client: Client, pid: u32 },
    Foreign(&'static dyn Manager),
}

impl Job {
    /// Joins the job that started this process. A process that no launcher started is a job of one
    /// rank (MPI 5.0, 11.10.2). Under mpiexec this waits for no other rank, and under other
    /// launchers only for those of this node.
    pub fn join() -> Result<Self, Error> {
        let job = if let Ok(desk) = std::env::var(variables::LAUNCHER) {
            Self::under_mpiexec(&desk)?
        } else if let Some(manager) = foreign::connect()? {
            Self::under_foreign_launcher(Box::leak(manager))?
        } else {
            Self::singleton()?
        };
        if !matches!(job.launcher, Launcher::None { .. }) {
            c_streams::buffer_stdout_by_line();
        }
        let affinity = rustix::thread::sched_getaffinity(None).doing("read the CPU affinity")?;
        job.roster.take_seat(job.local_rank(), &affinity);
        Ok(job)
    }

    fn under_mpiexec(desk: &str) -> Result<Self, Error> {
        let rank = variables::number(variables::RANK)?;
        let client = Client::connect(desk, rank).doing("reach the mpiexec in WEFT_LAUNCHER")?;
        match client.ask(&Request::Join)? {
            (
                Answer::Welcome {
                    roster,
                    memory,
                    origin,
                },
                pid,
            ) => Ok(Self {
                rank,
                origin,
                app_number: variables::number(variables::APP_NUMBER)?,
                roster: Roster::open(roster)?,
                memory,
                launcher: Launcher::Mpiexec {
                    client,
                    pid: pid.as_raw_pid() as u32,
                },
            }),
            (Answer::Alone, _) => Self::singleton(),
            (other, _) => Err(other.unexpected()),
        }
    }

    fn under_foreign_launcher(manager: &'static dyn Manager) -> Result<Self, Error> {
        foreign::watch_exit(manager);
        let (roster, memory) = foreign::meet(manager)?;
        Ok(Self {
            rank: manager.identity().rank,
            app_number: manager.identity().app_number,
            roster,
            memory,
            origin: Origin {
                name: name_from(&manager.identity().job_name),
                ..Origin::default()
            },
            launcher: Launcher::Foreign(manager),
        })
    }

    fn singleton() -> Result<Self, Error> {
        let cpus = std::thread::available_parallelism().doing("count the CPUs")?;
        let description = Description {
            nodes: &[0],
            this_node: 0,
            universe_size: cpus.get() as u32,
            cpu_limit: cpus.get() as u32,
        };
        let address = OnceLock::new();
        Ok(Self {
            rank: 0,
            app_number: 0,
            origin: Origin {
                name: u64::from_ne_bytes(random().doing("name the job")?),
                ..Origin::default()
            },
            roster: Roster::create(&description).doing("create the job's roster")?,
            memory: desk::node_memory().doing("create shared memory")?,
            launcher: Launcher::None { address },
        })
    }

    /// The same for all of the job's ranks, and for no other job.
    pub fn name(&self) -> u64 {
        self.origin.name
    }

    /// Where a spawned job finds its parent.
    pub fn parent_port(&self) -> Option<&str> {
        Some(self.origin.parent_port.as_str()).filter(|port| !port.is_empty())
    }

    /// The mpiexec of this node, if that is what started the job.
    pub fn mpiexec_pid(&self) -> Option<u32> {
        match self.launcher {
            Launcher::Mpiexec { pid, .. } => Some(pid),
            _ => None,
        }
    }

    /// The CPUs of this node's ranks, of those that have joined.
    pub(crate) fn node_cpu_set(&self) -> CpuSet {
        self.roster.cpu_set()
    }

    pub fn rank(&self) -> u32 {
        self.rank
    }

    pub fn size(&self) -> u32 {
        self.roster.size()
    }

    /// The position among this node's ranks, which are in rank order.
    pub fn local_rank(&self) -> u32 {
        self.local_rank_of(self.rank)
    }

    pub fn local_size(&self) -> u32 {
        self.roster.seats().len() as u32
    }

    /// Nodes are numbered from 0, in the order of their first ranks.
    pub fn node_count(&self) -> u32 {
        self.roster.node_count()
    }

    #[inline]
    pub fn node_of(&self, rank: u32) -> u32 {
        self.roster.node_of(rank)
    }

    #[inline]
    pub fn local_rank_of(&self, rank: u32) -> u32 {
        self.roster.local_rank_of(rank)
    }

    /// Which of mpiexec's programs this is: `MPI_APPNUM`.
    pub fn app_number(&self) -> u32 {
        self.app_number
    }

    /// How many processes the job could usefully have: `MPI_UNIVERSE_SIZE`.
    pub fn universe_size(&self) -> u32 {
        self.roster.universe_size()
    }

    /// How many CPUs this node's ranks share, by affinity masks and cgroup quota. It can fall
    /// once, when the last of them joins, if wrappers have narrowed their masks.
    pub fn node_cpus(&self) -> u32 {
        self.roster.node_cpus()
    }

    /// The first CPU that the launcher bound a rank of this node to. Every rank gets the same answer.
    pub fn cpu_of(&self, local_rank: u32) -> Option<u32> {
        self.roster.seats()[local_rank as usize].first_cpu()
    }

    /// Where the launcher put a rank of this node. Every rank gets the same answer.
    pub fn locality_of(&self, local_rank: u32) -> Locality {
        self.roster.seats()[local_rank as usize].locality()
    }

    /// Where this node's network devices are attached. The node's first call takes a while.
    pub fn nics(&self) -> Vec<Nic> {
        crate::hwloc::nics(&self.roster)
    }

    /// A file that starts empty and is the same for all of this node's ranks.
    pub fn node_memory(&self) -> BorrowedFd<'_> {
        self.memory.as_fd()
    }

    /// An ancestor of all of this node's ranks and of no other job's, for `PR_SET_PTRACER`.
    pub fn launcher_pid(&self) -> Option<u32> {
        match &self.launcher {
            Launcher::None { .. } => None,
            Launcher::Mpiexec { pid, .. } => Some(*pid),
            Launcher::Foreign(manager) => manager.identity().launcher_pid,
        }
    }

    /// Makes this rank's network address known, and returns the job's secret. Either every rank
    /// calls this once or none does, because under other launchers it is a barrier.
    pub fn publish(&self, address: &[u8]) -> Result<Secret, Error> {
        if address.len() > MAX_ADDRESS {
            return Err(Error::AddressTooLong(address.len()));
        }
        match &self.launcher {
            Launcher::None { address: own } => {
                own.get_or_init(|| address.to_vec());
                random().doing("make the job's secret")
            }
            Launcher::Mpiexec { client, .. } => {
                let secret = client.ask_for_bytes(&Request::Publish(address.to_vec()))?;
                let damaged = |_| Error::Launcher("the launcher damaged the job's secret".into());
                secret.try_into().map_err(damaged)
            }
            Launcher::Foreign(manager) => foreign::publish(*manager, &self.roster, address),
        }
    }

    /// Fetches the address of a rank, waiting until it has published one. The caller must have
    /// published its own.
    pub fn lookup(&self, rank: u32) -> Result<Vec<u8>, Error> {
        match &self.launcher {
            Launcher::None { address } => Ok(address.wait().clone()),
            Launcher::Mpiexec { client, .. } => client.ask_for_bytes(&Request::Lookup(rank)),
            Launcher::Foreign(manager) => foreign::lookup(*manager, rank),
        }
    }

    /// Sets what `mpiexec --timeout` and SIGQUIT print for this rank. Keeps 240 bytes.
    pub fn set_waiting(&self, call: Option<&str>) {
        self.seat().set_waiting(call);
    }

    /// The same for a call that has just looked in vain, and returns. It is shown for two seconds.
    pub fn set_polling(&self, call: &dyn Fn() -> String) {
        self.seat().set_polling(call);
    }

    /// Flushes C's streams and ends the whole job.
    pub fn abort(&self, code: i32) -> ! {
        c_streams::flush_before_exit();
        match &self.launcher {
            Launcher::None { .. } => {}
            // If this fails the launcher still sees an exit without finalizing.
            Launcher::Mpiexec { client, .. } => drop(client.tell(&Request::Abort(code))),
            Launcher::Foreign(manager) => foreign::abort(*manager, exit_status(code)),
        }
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(exit_status(code).into()) }
    }

    /// Tells the launcher that this process may now exit without harming the job.
    pub fn finalize(&self) {
        self.seat().set_finalized(true);
        if let Launcher::Foreign(manager) = self.launcher {
            foreign::finalize(manager);
        }
    }

    /// Takes [`finalize`](Self::finalize) back, as far as the launcher allows.
    pub fn come_back(&self) {
        self.seat().set_finalized(false);
    }

    fn seat(&self) -> &Seat {
        &self.roster.seats()[self.local_rank() as usize]
    }
}

/// The exit status for an `MPI_Abort` code: its low byte, unless that would hide a failure.
pub fn exit_status(code: i32) -> u8 {
    match code as u8 {
        0 if code != 0 => 1,
        status => status,
    }
}
