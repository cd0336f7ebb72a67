//! What the head and the nodes tell each other.

use serde::{Deserialize, Serialize};

use crate::addresses::Key;

/// The way to give orders to a node, or to the nodes behind a link. Finished nodes ignore them.
pub type Orders = Box<dyn Fn(Order) + Send + Sync>;

/// From the head to a node.
#[derive(Clone, Serialize, Deserialize)]
pub enum Order {
    Signal(i32),
    /// Answered by [`Event::States`].
    ReportStates,
    /// The answer to [`Event::Lookup`].
    Address(Key, Vec<u8>),
    /// Kill everything, then say [`Event::Finished`].
    Kill,
}

impl Order {
    pub fn ends_the_job(&self) -> bool {
        matches!(
            self,
            Self::Kill | Self::Signal(libc::SIGINT | libc::SIGTERM | libc::SIGHUP)
        )
    }
}

/// From a node to the head.
#[derive(Serialize, Deserialize)]
pub enum Event {
    /// The first of the node's ranks has joined the job for the `n`th time. A script that runs
    /// several MPI programs in turn joins once for each.
    Joined(u32),
    Published(Key, Vec<u8>),
    Lookup(Key),
    /// Someone on the node, such as Slurm, has asked with this signal for the job to end.
    Interrupted(i32),
    Aborted {
        rank: u32,
        code: i32,
    },
    Ended(Ending),
    /// What each rank is doing.
    States(Vec<(u32, String)>),
    /// The node cannot do its part. `status` is for mpiexec to exit with.
    Failed {
        message: String,
        status: u8,
    },
    /// No process is left and all output has been passed on. The last event.
    Finished,
}

#[derive(Serialize, Deserialize)]
pub struct Ending {
    pub rank: u32,
    pub exit: Exit,
    pub joins: u32,
    /// Whether it finalized after it last joined.
    pub finalized: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Status(u8),
    Signal(i32),
    /// The MPI process ended under a wrapper that is still running, and only that saw how.
    Unseen,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Out,
    Error,
}

/// A piece of one rank's output. It ends at the end of a line unless waiting for that was no use.
#[derive(Serialize, Deserialize)]
pub struct Piece {
    pub rank: u32,
    pub stream: Stream,
    pub bytes: Vec<u8>,
    /// The stream has closed.
    pub last: bool,
}
