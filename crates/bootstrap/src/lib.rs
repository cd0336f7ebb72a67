//! Who a rank is and where its peers are.
//!
//! A rank calls [`Job::join`]. Whatever started it, it ends up with two pieces of memory that it
//! shares with the job's other ranks on its node: the [`Roster`], which describes the job, and an
//! empty file for the shared-memory transport. The [`desk`] hands both out.

mod c_streams;
pub mod desk;
mod foreign;
mod hwloc;
mod installation;
mod job;
mod names;
mod offspring;
mod roster;
pub mod variables;

pub use desk::Secret;
pub use foreign::is_launched;
pub use job::{Job, MAX_ADDRESS, exit_status};
pub use names::{host_name, name_from, random};
pub use offspring::{Offspring, Program, SPAWN_FLAG, spawn_through_own_program};
pub use roster::{Description, Roster, Seat};

/// Why a process could not join its job, or reach its launcher afterwards.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{name} is {value:?}, which is not what a launcher sets it to")]
    Variable { name: &'static str, value: String },
    #[error("cannot {action}: {source}")]
    System {
        action: &'static str,
        source: std::io::Error,
    },
    #[error("an address of {0} bytes is longer than the limit of {MAX_ADDRESS}")]
    AddressTooLong(usize),
    #[error("{0}")]
    Launcher(String),
}

/// Names the action that a failed system call was part of.
trait Doing<T> {
    fn doing(self, action: &'static str) -> Result<T, Error>;
}

impl<T, E: Into<std::io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, action: &'static str) -> Result<T, Error> {
        self.map_err(|source| Error::System {
            action,
            source: source.into(),
        })
    }
}
