//! Jobs that another launcher started: srun, MPICH's Hydra or Open MPI's mpirun.

mod leaving;
mod lifeline;
mod meeting;
mod pmi;
mod pmix;

use std::collections::HashMap;
use std::env;
use std::ffi::CStr;
use std::hash::Hash;

use crate::desk::Secret;
use crate::{Doing, Error, Roster, random};

pub use leaving::{abort, finalize, watch_exit};
pub use meeting::meet;

/// A connection to a launcher's process manager.
pub trait Manager: Send + Sync {
    fn identity(&self) -> &Identity;
    /// The node of each rank, as [`number_nodes`] numbers them.
    fn nodes(&self) -> Result<Vec<u32>, Error>;
    /// Stores this rank's one value, and waits until every rank has stored its own.
    fn share(&self, value: &str) -> Result<(), Error>;
    fn fetch(&self, rank: u32) -> Result<String, Error>;
    /// Asks for the job to be ended. The caller exits next, so nothing can be done about a failure.
    fn abort(&self, status: u8);
    /// A failure here is one of the launcher, which reports it better.
    fn finalize(&self);
}

pub struct Identity {
    /// Tells the job from others that run at the same time.
    pub job_name: String,
    pub rank: u32,
    /// The lowest rank of this node.
    pub leader: u32,
    pub app_number: u32,
    pub universe_size: u32,
    pub launcher_pid: Option<u32>,
}

/// Connects to the launcher that the environment shows. `None` means a job of one rank.
pub fn connect() -> Result<Option<Box<dyn Manager>>, Error> {
    let number = |name| env::var(name).ok()?.parse::<u32>().ok();
    let slurm_tasks = number("SLURM_STEP_NUM_TASKS").unwrap_or(1);

    // A job of one rank needs nothing from its launcher. Slurm serves each task only once, so not
    // asking lets a shell under `srun -n 1` run any number of programs.
    if env::var_os(pmi::SOCKET).is_some() {
        return Ok(match number(pmi::SIZE) {
            Some(1) => None,
            _ => Some(Box::new(pmi::Pmi::connect()?)),
        });
    }
    if let Ok(namespace) = env::var("PMIX_NAMESPACE") {
        return Ok(match namespace.starts_with("slurm.") && slurm_tasks == 1 {
            true => None,
            false => Some(Box::new(pmix::Pmix::connect()?)),
        });
    }
    let typed_at_a_shell = env::var_os("SLURM_PTY_PORT").is_some() && !is_slurm_task();
    if slurm_tasks > 1 && !typed_at_a_shell {
        return Err(Error::Launcher(format!(
            "srun started {slurm_tasks} tasks with no way to find each other: \
             use `srun --mpi=pmix` or `srun --mpi=pmi2`, or start the job with mpiexec"
        )));
    }
    Ok(None)
}

/// Whether the environment says that some launcher started this process as a rank.
pub fn is_launched() -> bool {
    let signs = [crate::variables::LAUNCHER, pmi::SOCKET, "PMIX_NAMESPACE"];
    signs.iter().any(|name| env::var_os(name).is_some()) || is_slurm_task()
}

/// Whether Slurm started this very process.
fn is_slurm_task() -> bool {
    env::var("SLURM_TASK_PID").is_ok_and(|pid| pid == std::process::id().to_string())
}

/// Numbers the ranks' nodes from 0, in the order of their first ranks.
fn number_nodes(names: Vec<impl Hash + Eq>) -> Vec<u32> {
    let mut numbers = HashMap::new();
    let number = |name| {
        let next = numbers.len() as u32;
        *numbers.entry(name).or_insert(next)
    };
    names.into_iter().map(number).collect()
}

/// What a rank shares with all others.
struct Entry {
    /// Rank 0's is the job's.
    secret: Secret,
    /// A [`lifeline::offer`], or nothing.
    offer: String,
    address: Vec<u8>,
}

/// Shares `address` with all ranks, and ties this node to the next.
pub fn publish(manager: &dyn Manager, roster: &Roster, address: &[u8]) -> Result<Secret, Error> {
    let me = manager.identity();
    let mut secret = Secret::default();
    if me.rank == 0 {
        secret = random().doing("make the job's secret")?;
    }
    // A job can run without lifelines, so it does where the network allows none.
    let ties = leaving::is_under_slurm() && me.rank == me.leader && roster.node_count() > 1;
    let offer = ties.then(lifeline::offer).and_then(Result::ok);
    let offer = offer.unwrap_or_default();
    let entry = [&secret, offer.as_bytes(), b"\0", address].concat();
    manager.share(&hex::encode(entry))?;
    let next_node = (roster.node_of(me.rank) + 1) % roster.node_count();
    if ties && let Some(next) = (0..roster.size()).find(|&it| roster.node_of(it) == next_node) {
        let _ = lifeline::attach(&fetch(manager, next)?.offer, me.rank);
    }
    Ok(fetch(manager, 0)?.secret)
}

pub fn lookup(manager: &dyn Manager, rank: u32) -> Result<Vec<u8>, Error> {
    Ok(fetch(manager, rank)?.address)
}

fn fetch(manager: &dyn Manager, rank: u32) -> Result<Entry, Error> {
    let bytes = hex::decode(manager.fetch(rank)?).unwrap_or_default();
    let damaged = || Error::Launcher(format!("the launcher damaged the address of rank {rank}"));
    let (secret, rest) = bytes.split_first_chunk().ok_or_else(damaged)?;
    let offer = CStr::from_bytes_until_nul(rest).map_err(|_| damaged())?;
    Ok(Entry {
        secret: *secret,
        offer: offer.to_string_lossy().into(),
        address: rest[offer.count_bytes() + 1..].to_vec(),
    })
}
