//! How a node's ranks get their shared files when no mpiexec is there to hand them out: the
//! lowest rank opens the desk, waits for the others and plays the launcher's part.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::process::getuid;
use rustix::thread::{CpuSet, sched_getaffinity};
use weft_topology::{Binding, Locality};

use super::{Manager, lifeline};
use crate::desk::{self, Answer, Client, Desk, Request};
use crate::hwloc::localities;
use crate::{Description, Doing, Error, Roster, name_from};

/// Returns the roster and the node's memory.
pub fn meet(manager: &dyn Manager) -> Result<(Roster, OwnedFd), Error> {
    let me = manager.identity();
    // A name that every rank can work out saves a job-wide barrier.
    let name = name_from((&me.job_name, me.leader, getuid().as_raw()));
    let name = format!("weft-{name:016x}");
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
    let (roster, memory, leader) = match client.ask(&Request::Join)? {
        (Answer::Welcome { roster, memory, .. }, pid) => (Roster::open(roster)?, memory, pid),
        (other, _) => return Err(other.unexpected()),
    };
    lifeline::watch_neighbours(manager, &roster, vec![(me.leader, leader)])
        .doing("watch this node's first rank")?;
    Ok((roster, memory))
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
        // Every rank works the origin out for itself.
        let origin = Default::default();
        let welcome = Answer::Welcome {
            roster,
            memory,
            origin,
        };
        desk.answer(guest, welcome)
            .doing("answer a rank of this node")?;
    }
    let watched = guests.iter().map(|guest| (guest.rank, guest.pid));
    lifeline::watch_neighbours(manager, &roster, watched.collect())
        .doing("watch this node's ranks")?;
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
