//! mpiexec.
//!
//! The process that the user starts is only a [`guard`]. Its child does the work: the [`head`]
//! decides the job's fate from the [`Event`](protocol::Event)s of each [`node`], which starts and
//! watches the ranks of one host, and their [`output`] is merged line by line. Nodes on other
//! [`hosts`] are reached through [`remote`] agents. A job that a rank spawns has an mpiexec of its
//! own, which answers to that [`parent`].

mod addresses;
mod command_line;
mod config_file;
mod guard;
mod head;
mod hosts;
mod node;
mod output;
mod parent;
mod plan;
mod prefix;
mod protocol;
mod remote;
mod signals;
mod text_file;

use std::ffi::OsString;

use anyhow::Result;
use weft_topology::Machine;

pub use command_line::command;
pub use prefix::{Prefix, prepend};

use command_line::CommandLine;
use parent::Parent;
use plan::Plan;
use remote::{Route, agent};

/// Whether Weft has started this process as an mpiexec, for a spawned job or on another host.
pub fn is_called_by_weft() -> bool {
    let first = std::env::args_os().nth(1);
    first.is_some_and(|flag| flag == agent::FLAG || flag == weft_bootstrap::SPAWN_FLAG)
}

/// Runs mpiexec on this process's arguments, and returns its exit status. The process must have
/// only one thread.
pub fn mpiexec() -> u8 {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    conclude(match words.as_slice() {
        [flag, version] if flag == agent::FLAG => agent::run(version),
        [flag, rest @ ..] if flag == weft_bootstrap::SPAWN_FLAG => spawn(rest),
        _ => launch(
            &CommandLine::parse(&words).unwrap_or_else(|error| error.exit()),
            None,
        ),
    })
}

/// Runs one program, whose words are taken as they are, and returns mpiexec's exit status. The
/// process must have only one thread.
pub fn run_program(options: &[OsString], program: &[OsString]) -> u8 {
    let words = [options, &["program".into()]].concat();
    let mut command_line = CommandLine::parse(&words).unwrap_or_else(|error| error.exit());
    command_line.programs[0].words = program.into();
    conclude(launch(&command_line, None))
}

fn conclude(outcome: Result<u8>) -> u8 {
    outcome.unwrap_or_else(|error| {
        output::say(format_args!("{error:#}"));
        1
    })
}

fn spawn(words: &[OsString]) -> Result<u8> {
    let mut parent = Parent::on_standard_input()?;
    let request = parent.read_request(words);
    let outcome = request.and_then(|command_line| launch(&command_line, Some(&parent)));
    Ok(outcome.unwrap_or_else(|error| {
        parent.report(1, &format!("{error:#}"));
        1
    }))
}

fn launch(command_line: &CommandLine, parent: Option<&Parent>) -> Result<u8> {
    // SAFETY: no thread has been started yet.
    let machine = unsafe { discover_machine() }?;
    let allocation = hosts::slurm::allocation()?;
    let plan = Plan::new(command_line, &machine, &allocation, parent)?;
    let route = Route::choose(&plan.hosts, &allocation, &command_line.job)?;
    guard::protect(|| head::run(plan, machine, route, &command_line.job, parent))
}

/// Loads the topology without hwloc's plug-ins, which find only GPUs and take most of the time.
///
/// # Safety
/// The process must have only one thread.
#[cfg(feature = "hwloc")]
pub unsafe fn discover_machine() -> Result<Machine> {
    const PLUGINS: &str = "HWLOC_PLUGINS_PATH";
    if std::env::var_os(PLUGINS).is_some() {
        return Ok(Machine::discover()?);
    }
    // SAFETY: no other thread can be reading the environment.
    unsafe { std::env::set_var(PLUGINS, "") };
    let machine = Machine::discover();
    // SAFETY: as above. The ranks may use hwloc themselves, so they must not inherit this.
    unsafe { std::env::remove_var(PLUGINS) };
    Ok(machine?)
}

/// The allowed CPUs, with nothing known of how they lie.
#[cfg(not(feature = "hwloc"))]
unsafe fn discover_machine() -> Result<Machine> {
    let allowed = rustix::thread::sched_getaffinity(None)?;
    let numbers = (0..rustix::thread::CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    let cpu = |number| weft_topology::Cpu {
        number: number as u32,
        locality: Default::default(),
    };
    let (cpus, is_real) = (numbers.map(cpu).collect(), true);
    Ok(Machine { cpus, is_real })
}
