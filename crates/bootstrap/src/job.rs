//! A rank's membership of its job.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use weft_topology::Locality;

use crate::desk::{self, Answer, Client, Request};
use crate::{Description, Doing, Error, Roster, Seat, c_streams, variables};

/// This process's place in a parallel job.
pub struct Job {
    rank: u32,
    roster: Roster,
    memory: OwnedFd,
    launcher: Launcher,
}

enum Launcher {
    None,
    Mpiexec { client: Client, pid: u32 },
}

impl Job {
    /// Joins the job that started this process, without waiting for the other ranks. A process
    /// that no launcher started is a job of one rank (MPI 5.0, 11.10.2).
    pub fn join() -> Result<Self, Error> {
        let job = match std::env::var(variables::LAUNCHER) {
            Ok(desk) => Self::under_mpiexec(&desk)?,
            Err(_) => Self::singleton()?,
        };
        let affinity = rustix::thread::sched_getaffinity(None).doing("read the CPU affinity")?;
        job.roster.take_seat(job.local_rank(), &affinity);
        Ok(job)
    }

    fn under_mpiexec(desk: &str) -> Result<Self, Error> {
        let rank = variables::number(variables::RANK)?;
        c_streams::buffer_stdout_by_line();
        let client = Client::connect(desk, rank).doing("reach the mpiexec in WEFT_LAUNCHER")?;
        match client.ask(&Request::Join).doing("join the job")? {
            (Answer::Welcome { roster, memory }, pid) => Ok(Self {
                rank,
                roster: Roster::open(roster).doing("map the job's roster")?,
                memory,
                launcher: Launcher::Mpiexec {
                    client,
                    pid: pid.as_raw_pid() as u32,
                },
            }),
            (Answer::Alone, _) => Self::singleton(),
            (Answer::Refused(reason), _) => Err(Error::Launcher(reason)),
        }
    }

    fn singleton() -> Result<Self, Error> {
        let cpus = std::thread::available_parallelism().doing("count the CPUs")?;
        let description = Description {
            nodes: &[0],
            this_node: 0,
            universe_size: cpus.get() as u32,
            cpu_limit: cpus.get() as u32,
        };
        Ok(Self {
            rank: 0,
            roster: Roster::create(&description).doing("create the job's roster")?,
            memory: desk::node_memory().doing("create shared memory")?,
            launcher: Launcher::None,
        })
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
        self.seat().app_number()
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

    /// A file that starts empty and is the same for all of this node's ranks.
    pub fn node_memory(&self) -> BorrowedFd<'_> {
        self.memory.as_fd()
    }

    /// An ancestor of all of this node's ranks and of no other job's, for `PR_SET_PTRACER`.
    pub fn launcher_pid(&self) -> Option<u32> {
        match self.launcher {
            Launcher::None => None,
            Launcher::Mpiexec { pid, .. } => Some(pid),
        }
    }

    /// Sets what `mpiexec --timeout` and SIGQUIT print for this rank. Keeps 240 bytes.
    pub fn set_waiting(&self, call: Option<&str>) {
        self.seat().set_waiting(call);
    }

    /// Flushes C's streams and ends the whole job.
    pub fn abort(&self, code: i32) -> ! {
        c_streams::flush_before_exit();
        if let Launcher::Mpiexec { client, .. } = &self.launcher {
            // If this fails the launcher still sees an exit without finalizing.
            let _ = client.tell(&Request::Abort(code));
        }
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(exit_status(code).into()) }
    }

    /// Tells the launcher that this process may now exit without harming the job.
    pub fn finalize(&self) {
        self.seat().set_finalized(true);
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
