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

use super::{Manager, lifeline};
use crate::c_streams;

/// An abort makes Slurm drop the output that it has not yet forwarded, which names the cause.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// The launcher has been told of the end, and listens no more. Relaxed is enough, since a rank's
/// calls and its exit are ordered already, and a watcher that reads it late only looks once more.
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

pub fn is_under_slurm() -> bool {
    SLURM.get().is_some()
}

pub fn has_left() -> bool {
    HAS_LEFT.load(Relaxed)
}

pub fn finalize(manager: &dyn Manager) {
    if !HAS_LEFT.swap(true, Relaxed) {
        lifeline::release();
        manager.finalize();
    }
}

pub fn abort(manager: &dyn Manager, status: u8) {
    if !has_left() {
        if is_under_slurm() {
            thread::sleep(LAST_WORDS);
        }
        lifeline::release();
        manager.abort(status);
    }
}

/// How messages name a rank of this node.
pub fn name_here(rank: u32) -> String {
    format!("rank {rank} on {}", crate::host_name())
}

fn end_job(manager: &dyn Manager, cause: &str) {
    // The program may have closed the stream.
    let _ = io::stderr().write_all(format!("weft: {cause}\n").as_bytes());
    abort(manager, 1);
}

/// Ends the job, and this process, over a rank that has died.
pub fn end_job_without(name: &str) {
    if let Some(&(manager, _)) = SLURM.get().filter(|_| !has_left()) {
        end_job(manager, &format!("{name} died before MPI_Finalize"));
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(1) }
    }
}

extern "C" fn end_a_deserted_job() {
    if let Some(&(manager, pid)) = SLURM.get()
        && pid == process::id()
        && !has_left()
    {
        c_streams::flush_before_exit();
        let name = name_here(manager.identity().rank);
        end_job(
            manager,
            &format!("{name} exited without calling MPI_Finalize"),
        );
    }
}
