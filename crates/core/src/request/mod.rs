//! Requests: operations under way, and how they are completed (MPI 5.0, 3.7 to 3.9).

mod calls;
mod lists;
mod table;
mod transfer;

use std::rc::Rc;

pub use lists::{Found, LongList};
pub use table::RequestId;
pub(crate) use table::{Phase, Recipe, Request, Requests, Role};
pub use transfer::Transfer;

use crate::{Comm, Error, Peer};

/// What a completed operation reports (MPI 5.0, 3.2.5).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub source: Peer,
    /// None is `MPI_ANY_TAG`.
    pub tag: Option<i32>,
    /// How much was received.
    pub bytes: usize,
    pub cancelled: bool,
}

impl Status {
    /// Of an inactive request, and of anything that is not a receive.
    pub const EMPTY: Self = Self {
        source: Peer::Any,
        tag: None,
        bytes: 0,
        cancelled: false,
    };

    /// Of a receive from `MPI_PROC_NULL`.
    pub const NULL: Self = Self {
        source: Peer::Null,
        ..Self::EMPTY
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestState {
    /// Persistent, and not started.
    Inactive,
    Pending,
    Complete,
}

/// How an operation ended.
pub struct Completion {
    /// Valid even with an error: a truncated receive has a source, a tag and a length.
    pub status: Status,
    /// The error, with the communicator whose handler it goes to.
    pub failure: Option<(Error, Option<Rc<Comm>>)>,
    /// The request lives on, inactive.
    pub persistent: bool,
}

impl Completion {
    #[inline(always)]
    pub fn of(status: Status) -> Self {
        Self {
            status,
            failure: None,
            persistent: false,
        }
    }

    pub fn into_result(self) -> crate::Result<Status> {
        self.failure
            .map_or(Ok(self.status), |(error, _)| Err(error))
    }
}
