//! How a rank leaves another launcher's job.
//!
//! Slurm lets the other ranks wait for ever for one that exits with 0 and has not finalized, even
//! under `--kill-on-bad-exit`. So such a rank ends the job itself, as mpiexec would.

use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{env, process, thread};

use super::Manager;
use crate::c_streams;

/// An abort makes Slurm drop the output that it has not yet forwarded, which names the cause.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// The launcher has been told of the end, and listens no more. Relaxed is enough, since a rank's
/// calls and its exit are ordered already.
static HAS_LEFT: AtomicBool = AtomicBool::new(false);
/// With the rank's process id, since a child that it forks may exit as it likes.
static SLURM: OnceLock<(&dyn Manager, u32)> = OnceLock::new();

/// Unlike a handler for `atexit`, this runs after every destructor that might still finalize.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = end_a_deserted_job;

pub fn watch_exit(manager: &'static dyn Manager) {
    // The marks of Slurm's two interfaces. Other launchers see to this, and keep the rank's status.
    if env::var_os("PMI_JOBID").is_some() || manager.identity().job_name.starts_with("slurm.") {
        SLURM.get_or_init(|| (manager, process::id()));
    }
}

pub fn finalize(manager: &dyn Manager) {
    if !HAS_LEFT.swap(true, Relaxed) {
        manager.finalize();
    }
}

pub fn abort(manager: &dyn Manager, status: u8) {
    if !HAS_LEFT.load(Relaxed) {
        if SLURM.get().is_some() {
            thread::sleep(LAST_WORDS);
        }
        manager.abort(status);
    }
}

extern "C" fn end_a_deserted_job() {
    if let Some(&(manager, pid)) = SLURM.get()
        && pid == process::id()
        && !HAS_LEFT.load(Relaxed)
    {
        c_streams::flush_before_exit();
        let (rank, system) = (manager.identity().rank, rustix::system::uname());
        let host = system.nodename().to_string_lossy();
        let line = format!("weft: rank {rank} on {host} exited without calling MPI_Finalize\n");
        // The program may have closed the stream.
        let _ = io::stderr().write_all(line.as_bytes());
        abort(manager, 1);
    }
}
