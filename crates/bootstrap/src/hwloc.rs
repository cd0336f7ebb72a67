//! Questions for hwloc. The installed `weft` program answers them, which keeps hwloc out of a
//! process that may have its own. The answers are only hints, so a job runs without that program.

use std::process::{Command, Stdio};

use rustix::fs::{FlockOperation, fcntl_lock};
use weft_topology::{Locality, Nic};

use crate::{Roster, installation};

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
    let mut command = Command::new(installation::program("weft")?);
    command.arg("locate").args(arguments);
    // A profiler that the user preloads is meant for the MPI program.
    let command = command.env_remove("LD_PRELOAD").stderr(Stdio::inherit());
    String::from_utf8(command.output().ok()?.stdout).ok()
}
