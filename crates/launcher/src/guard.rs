//! Makes sure that no process outlives the job, however mpiexec ends.
//!
//! SIGKILL cannot be caught, so mpiexec is two processes that watch each other: the guard, which
//! the user started and signals, and the worker. Both adopt orphans, so whichever is left can find
//! every descendant, even one that has started a session of its own.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use libc::{SIGCHLD, SIGINT, SIGKILL, SIGSTOP, SIGTSTP};
use rustix::process::{self, Pid, WaitOptions};

use crate::output;
use crate::signals::{self, SignalSet};

/// Runs `work` in a guarded child. Returns in both processes, with the status to exit with.
/// The caller must have only one thread.
pub fn protect(work: impl FnOnce() -> Result<u8>) -> Result<u8> {
    let watched = SignalSet::of(signals::handled().chain([SIGCHLD]));
    watched.block_exactly();
    signals::restore_default(SIGCHLD);
    // Scripts ignore this for background jobs, and a forwarded one should still reach the ranks.
    signals::restore_default(SIGINT);
    let guard = process::getpid();
    process::set_child_subreaper(Some(guard))?;

    // SAFETY: with one thread, the child's copy of memory is consistent.
    let forked = unsafe { libc::fork() };
    if forked < 0 {
        return Err(io::Error::last_os_error()).context("cannot start a process");
    }
    if let Some(worker) = Pid::from_raw(forked) {
        return watch(worker, &watched);
    }
    become_worker(guard)?;
    let status = work();
    kill_descendants();
    status
}

fn become_worker(guard: Pid) -> Result<()> {
    process::set_parent_process_death_signal(Some(signals::ORPHANED))?;
    anyhow::ensure!(process::getppid() == Some(guard), "killed while starting");
    process::set_child_subreaper(Some(process::getpid()))?;
    // Under another name and in another group, it survives `killall mpiexec` and `kill -- -PID`.
    rustix::thread::set_name(c"weft-worker")?;
    process::setpgid(None, None)?;
    // A background group may use a terminal only if that is not its controlling one. `setsid`
    // would do too, but would move the job to a scheduler group of its own, out of reach of `nice`.
    if let Ok(terminal) = File::open("/dev/tty") {
        // SAFETY: this request takes no argument.
        unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY) };
    }
    Ok(())
}

/// Passes signals on to the worker until it exits.
fn watch(worker: Pid, watched: &SignalSet) -> Result<u8> {
    loop {
        match watched.wait() {
            SIGCHLD => {}
            SIGTSTP => {
                signals::send(worker, SIGTSTP);
                signals::send(process::getpid(), SIGSTOP);
            }
            signal => signals::send(worker, signal),
        }
        let Some((_, status)) = process::waitpid(Some(worker), WaitOptions::NOHANG)? else {
            continue;
        };
        if let Some(signal) = status.terminating_signal() {
            kill_descendants();
            let cause = signals::describe(signal);
            output::say(format_args!("the job's supervisor was killed by {cause}"));
            return Ok(signals::exit_status(signal));
        }
        return Ok(status.exit_status().unwrap_or(1) as u8);
    }
}

/// Kills and reaps this process's children, then the orphans that it gains by that, and so on.
pub fn kill_descendants() {
    // Fails once no child is left, which after a healthy job is at once.
    while let Ok(reaped) = process::wait(WaitOptions::NOHANG) {
        if reaped.is_some() {
            continue;
        }
        let mut doomed = children();
        doomed.retain(|&child| process::test_kill_process(child).is_ok());
        if doomed.is_empty() {
            return;
        }
        for &child in &doomed {
            signals::send(child, SIGKILL);
        }
        for child in doomed {
            // An error means that another thread has reaped it.
            let _ = process::waitpid(Some(child), WaitOptions::empty());
        }
    }
}

/// The children that belong to the job. Those in this process's own group do not: a shell
/// started them before it became mpiexec.
fn children() -> Vec<Pid> {
    let (me, my_group) = (process::getpid(), process::getpgrp());
    let child = |entry: fs::DirEntry| {
        let process = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = Stat::of(process)?;
        (stat.parent == me.as_raw_pid() && stat.group != my_group.as_raw_pid()).then_some(process)
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(child).collect()
}

/// For the worker: whether the shell runs the guard as a background job.
pub fn is_in_background() -> bool {
    let guard = process::getppid().and_then(Stat::of);
    guard.is_some_and(|guard| guard.foreground_group > 0 && guard.foreground_group != guard.group)
}

struct Stat {
    parent: i32,
    group: i32,
    /// Of its controlling terminal, or -1.
    foreground_group: i32,
}

impl Stat {
    fn of(process: Pid) -> Option<Self> {
        // proc_pid_stat(5): "pid (name) state ppid pgrp session tty tpgid", with any name.
        let stat = fs::read(format!("/proc/{}/stat", process.as_raw_pid())).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let fields = stat.rsplit_once(") ")?.1;
        let field = |index| fields.split(' ').nth(index)?.parse().ok();
        Some(Self {
            parent: field(1)?,
            group: field(2)?,
            foreground_group: field(5)?,
        })
    }
}
