//! Questions for hwloc. The installed `weft` program answers them, which keeps hwloc out of a
//! process that may have its own. The answers are only hints, so a job runs without that program.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::fs::{FlockOperation, fcntl_lock};
use weft_topology::{Locality, Nic};

use crate::Roster;

/// The locality of each list of CPUs.
pub fn localities(cpu_lists: &[Vec<u32>]) -> Option<Vec<Locality>> {
    let argument = |cpus: &Vec<u32>| Vec::from_iter(cpus.iter().map(u32::to_string)).join(",");
    let text = locate(cpu_lists.iter().map(argument))?;
    let localities: Vec<_> = text.lines().map(Locality::parse).collect();
    (localities.len() == cpu_lists.len()).then_some(localities)
}

/// The node's network devices. Its first rank to ask leaves the answer in the roster for the others.
pub fn nics(roster: &Roster) -> Vec<Nic> {
    // Without the lock, several ranks would only write the same text.
    let _ = fcntl_lock(roster.file(), FlockOperation::LockExclusive);
    let text = roster.nics(|| locate(["--nics".into()].into_iter()).unwrap_or_default());
    let _ = fcntl_lock(roster.file(), FlockOperation::Unlock);
    text.lines().filter_map(Nic::parse).collect()
}

fn locate(arguments: impl Iterator<Item = String>) -> Option<String> {
    let mut command = Command::new(prefix()?.join("bin/weft"));
    command.arg("locate").args(arguments);
    // A profiler that the user preloads is meant for the MPI program.
    let command = command.env_remove("LD_PRELOAD").stderr(Stdio::inherit());
    String::from_utf8(command.output().ok()?.stdout).ok()
}

/// The installation that this code was loaded from, if it is in one's `lib` or `lib/mpich`.
fn prefix() -> Option<PathBuf> {
    // SAFETY: zeroes are a valid `Dl_info`, and on success its file name is a C string.
    let file = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        let known = libc::dladdr(prefix as *const _, &mut found) != 0;
        known.then(|| CStr::from_ptr(found.dli_fname))?
    };
    let file = Path::new(OsStr::from_bytes(file.to_bytes()))
        .canonicalize()
        .ok()?;
    let lib = file
        .ancestors()
        .take(3)
        .find(|folder| folder.ends_with("lib"))?;
    lib.parent().map(Into::into)
}
