//! Joining the processes of different jobs (MPI 5.0, 11.8 to 11.10).
//!
//! A process of another job is a *stranger*. It has a name that is the same everywhere, and each
//! process that hears of it gives it the next free [`Process`](crate::Process) after its own job's.
//! Strangers talk over a TCP transport of their own, the *door*, which opens on first need.

mod door;
mod names;
mod port;
mod spawn;
mod strangers;

pub(crate) use door::Door;
pub use names::Names;
pub use port::PortName;
pub(crate) use strangers::{Contact, Strangers};
