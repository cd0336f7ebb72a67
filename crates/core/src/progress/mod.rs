//! Making communication advance: polling, waiting, tasks, and the threads that do it.

mod gate;
mod helper;
mod networks;
mod poll;
mod system;
mod tasks;
mod wait;
mod worker;

pub use gate::{Entered, Gate};
pub(crate) use helper::Helper;
pub use helper::HelperHold;
pub(crate) use networks::Pace;
pub(crate) use poll::Poller;
pub(crate) use system::with_signals_blocked;
pub(crate) use tasks::{Task, TaskId, Tasks};
pub use worker::Worker;
