//! The way of the ranks' output: the [`Collector`] of each node cuts it into pieces at line ends,
//! and the one [`Console`] writes them. Both have a thread of their own, so a slow reader holds up
//! the ranks that print but not the supervision of the job.

mod collector;
mod console;

use std::fmt::Display;
use std::io::{self, Write};

use rustix::fs::FileType;

pub use collector::Collector;
pub use console::Console;

/// How far the collectors may run ahead of the console.
pub const PIECES_IN_FLIGHT: usize = 16;

/// Prints a message of mpiexec's own, in one write.
pub fn say(message: impl Display) {
    // There is nowhere to report a failure to.
    let _ = io::stderr().write_all(format!("mpiexec: {message}\n").as_bytes());
}

pub fn stdout_is_a_file() -> bool {
    rustix::fs::fstat(io::stdout()).is_ok_and(|s| FileType::from_raw_mode(s.st_mode).is_file())
}
