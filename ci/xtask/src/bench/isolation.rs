//! Confines this process, and so every job that it starts.

#![expect(unsafe_code, reason = "to enter a namespace")]

use std::fs;
use std::process::Command;

use anyhow::Result;
use rustix::process::{getgid, getuid};
use rustix::thread::{CpuSet, UnshareFlags, sched_getaffinity, sched_setaffinity, unshare_unsafe};

use crate::workspace;

/// Moves into a network namespace with only loopback, because the peers listen on every interface.
/// Stays put, with a warning, where namespaces are not allowed.
pub fn keep_to_loopback() -> Result<()> {
    let (user, group) = (getuid(), getgid());
    let mut namespaces = UnshareFlags::NEWNET;
    namespaces.set(UnshareFlags::NEWUSER, !user.is_root());
    // SAFETY: only unsharing the file table can invalidate descriptors, and it stays shared.
    if let Err(error) = unsafe { unshare_unsafe(namespaces) } {
        eprintln!("No network namespace ({error}): the peers will listen on every interface.");
        return Ok(());
    }
    if !user.is_root() {
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("0 {} 1", user.as_raw()))?;
        fs::write("/proc/self/gid_map", format!("0 {} 1", group.as_raw()))?;
    }
    workspace::run(Command::new("ip").args(["link", "set", "lo", "up"]))
}

pub fn allowed_cpus() -> Result<Vec<usize>> {
    let allowed = sched_getaffinity(None)?;
    Ok(Vec::from_iter(
        (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)),
    ))
}

/// Runs `work` on the first `limit` of the allowed CPUs, or on all of them.
pub fn on_cpus<T>(limit: Option<u32>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let allowed = sched_getaffinity(None)?;
    let mut chosen = CpuSet::new();
    allowed_cpus()?
        .into_iter()
        .take(limit.unwrap_or(u32::MAX) as usize)
        .for_each(|cpu| chosen.set(cpu));
    sched_setaffinity(None, &chosen)?;
    let outcome = work();
    sched_setaffinity(None, &allowed)?;
    outcome
}
