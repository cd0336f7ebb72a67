//! How a node's ranks get their shared files when no mpiexec is there to hand them out: the
//! lowest rank opens the desk, waits for the others and plays the launcher's part.

use std::ffi::{CStr, OsStr};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::getuid;
use rustix::thread::{CpuSet, sched_getaffinity};
use weft_topology::{Binding, Locality};

use super::Manager;
use crate::desk::{self, Answer, Client, Desk, Request};
use crate::{Description, Doing, Error, Roster};

/// Returns the roster and the node's memory.
pub fn meet(manager: &dyn Manager) -> Result<(Roster, OwnedFd), Error> {
    let me = manager.identity();
    // A name that every rank can work out saves a job-wide barrier.
    let mut hasher = DefaultHasher::new();
    (&me.job_name, me.leader, getuid().as_raw()).hash(&mut hasher);
    let name = format!("weft-{:016x}", hasher.finish());
    if me.rank == me.leader {
        return host(manager, &name);
    }

    let mut pause = Duration::from_micros(200);
    let client = loop {
        match Client::connect(&name, me.rank) {
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                std::thread::sleep(pause);
                pause = Duration::from_millis(20).min(pause * 2);
            }
            client => break client.doing("reach this node's first rank")?,
        }
    };
    match client.ask(&Request::Join)?.0 {
        Answer::Welcome { roster, memory } => Ok((Roster::open(roster)?, memory)),
        other => Err(other.unexpected()),
    }
}

fn host(manager: &dyn Manager, name: &str) -> Result<(Roster, OwnedFd), Error> {
    let me = manager.identity();
    let desk = Desk::open_as(name).doing("open the socket for this node's ranks")?;
    let nodes = manager.nodes()?;
    let outside = || Error::Launcher(format!("rank {} is not in the launcher's job", me.rank));
    let description = Description {
        nodes: &nodes,
        this_node: *nodes.get(me.rank as usize).ok_or_else(outside)?,
        universe_size: me.universe_size,
        cpu_limit: cpu_quota().doing("count the CPUs")?,
    };
    let roster = Roster::create(&description).doing("create the job's roster")?;
    let memory = desk::node_memory().doing("create shared memory")?;

    let mut guests = Vec::new();
    while guests.len() + 1 < roster.seats().len() {
        let (caller, _) = desk.await_request().doing("wait for this node's ranks")?;
        guests.push(caller);
    }
    guests.sort_by_key(|guest| guest.rank);
    let processes = [None]
        .into_iter()
        .chain(guests.iter().map(|guest| Some(guest.pid)));
    let masks: Result<Vec<_>, _> = processes.map(sched_getaffinity).collect();
    let masks = masks.doing("read the CPU affinity of this node's ranks")?;
    for (seat, binding) in roster.seats().iter().zip(bindings(&masks)) {
        seat.assign(&binding);
    }
    for guest in &guests {
        let (roster, memory) = (roster.file(), memory.as_fd());
        let welcome = Answer::Welcome { roster, memory };
        desk.answer(guest, welcome)
            .doing("answer a rank of this node")?;
    }
    Ok((roster, memory))
}

/// The cgroup's quota, if it is what limits this rank. The roster counts the affinity masks itself.
fn cpu_quota() -> io::Result<u32> {
    let usable = std::thread::available_parallelism()?.get() as u32;
    let limited = usable < sched_getaffinity(None)?.count();
    Ok(if limited { usable } else { u32::MAX })
}

/// Describes the bindings that the launcher made. Ranks that all have the same CPUs are unbound.
fn bindings(masks: &[CpuSet]) -> Vec<Binding> {
    let list = |mask: &CpuSet| -> Vec<u32> {
        let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu));
        cpus.map(|cpu| cpu as u32).collect()
    };
    let lists: Vec<_> = masks.iter().map(list).collect();
    let bound = lists.iter().any(|cpus| *cpus != lists[0]);
    let localities = localities(&lists).unwrap_or_else(|| vec![Locality::default(); lists.len()]);
    let binding = |(cpus, locality)| Binding {
        cpus: bound.then_some(cpus),
        locality,
    };
    lists.into_iter().zip(localities).map(binding).collect()
}

/// Asks the installed `weft` program, which keeps hwloc out of a process that may have its own.
/// Locality is only a hint, so a job runs without it where that program is missing.
fn localities(cpu_lists: &[Vec<u32>]) -> Option<Vec<Locality>> {
    let argument = |cpus: &Vec<u32>| Vec::from_iter(cpus.iter().map(u32::to_string)).join(",");
    let mut command = Command::new(prefix()?.join("bin/weft"));
    command.arg("locate").args(cpu_lists.iter().map(argument));
    // A profiler that the user preloads is meant for the MPI program.
    let command = command.env_remove("LD_PRELOAD").stderr(Stdio::inherit());
    let text = String::from_utf8(command.output().ok()?.stdout).ok()?;
    let localities: Vec<_> = text.lines().map(Locality::parse).collect();
    (localities.len() == cpu_lists.len()).then_some(localities)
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
