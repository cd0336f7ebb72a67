//! Jobs across hosts.
//!
//! The head starts an [`agent`] on each host, through srun or a remote shell, and talks to it over
//! that program's standard input and output: a [`link`]. So mpiexec opens no port, needs no address
//! of its own, and works wherever srun or ssh does.

pub mod agent;
mod input;
mod link;
mod wire;

use std::collections::HashSet;
use std::ffi::OsString;
use std::ops::Range;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::command_line::JobOptions;
use crate::hosts::{self, Host};

pub use link::start;

/// Each end of a link says something this often.
const HEARTBEAT: Duration = Duration::from_millis(500);
/// srun copies its input to all of its nodes, so a larger job is made of several steps.
const NODES_PER_STEP: usize = 64;

/// Settings for srun that describe ranks, and would be wrong for one agent a node.
const TASK_VARIABLES: [&str; 10] = [
    "SLURM_CPUS_PER_TASK",
    "SLURM_DISTRIBUTION",
    "SLURM_GPUS_PER_TASK",
    "SLURM_LABELIO",
    "SLURM_NTASKS_PER_CORE",
    "SLURM_NTASKS_PER_NODE",
    "SLURM_NTASKS_PER_SOCKET",
    "SLURM_TRES_PER_TASK",
    "SLURM_UNBUFFEREDIO",
    "SRUN_CPUS_PER_TASK",
];

/// The starts of the names of variables that describe one host or login.
const HOST_VARIABLES: [&str; 6] = [
    "DISPLAY=",
    "HOST=",
    "HOSTNAME=",
    "SSH_",
    "XAUTHORITY=",
    "XDG_",
];

/// The value of `--launcher`.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Launcher {
    Ssh,
    Rsh,
    Slurm,
    /// Run every host's ranks on this one
    Fork,
}

/// The program that reaches other hosts.
pub enum Route {
    Srun,
    /// None: this host stands in for them all.
    Fork,
    /// Run as `WORDS HOST COMMAND`.
    Shell(Vec<String>),
}

impl Route {
    /// `None` for a job that stays on this host.
    pub fn choose(hosts: &[String], allocation: &[Host], job: &JobOptions) -> Result<Option<Self>> {
        let slurm_name = std::env::var(hosts::slurm::NODE_NAME).ok();
        if let [host] = hosts
            && (hosts::is_this_host(host) || Some(host) == slurm_name.as_ref())
        {
            return Ok(None);
        }
        let allocated: HashSet<_> = allocation.iter().map(|host| &host.name).collect();
        let shell = match (&job.launch_agent, job.launcher) {
            (_, Some(Launcher::Slurm)) => return Ok(Some(Self::Srun)),
            (_, Some(Launcher::Fork)) => return Ok(Some(Self::Fork)),
            (Some(command), _) => command,
            (None, Some(Launcher::Rsh)) => "rsh",
            (None, None) if hosts.iter().all(|host| allocated.contains(host)) => {
                return Ok(Some(Self::Srun));
            }
            (None, _) => "ssh -x -T -o BatchMode=yes -o ConnectTimeout=30",
        };
        let words = shlex::split(shell).filter(|words| !words.is_empty());
        let words = words.with_context(|| format!("{shell:?} is not a command"))?;
        Ok(Some(Self::Shell(words)))
    }

    /// The nodes that each link serves.
    pub fn links(&self, nodes: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let width = match self {
            Self::Srun => NODES_PER_STEP,
            Self::Fork | Self::Shell(_) => 1,
        };
        (0..nodes)
            .step_by(width)
            .map(move |first| first..nodes.min(first + width))
    }

    /// The variables of mpiexec's that the agents would not get otherwise.
    fn environment(&self) -> Vec<(OsString, OsString)> {
        let is_needed = |name: &str| match self {
            Self::Srun => TASK_VARIABLES.contains(&name),
            Self::Fork => false,
            Self::Shell(_) => !HOST_VARIABLES
                .iter()
                .any(|start| format!("{name}=").starts_with(start)),
        };
        let variables = std::env::vars_os();
        variables
            .filter(|(name, _)| is_needed(&name.to_string_lossy()))
            .collect()
    }

    /// The command that starts an agent on each of `hosts`. Weft must have the same path there.
    fn command(&self, hosts: &[String]) -> Result<Command> {
        let mpiexec = std::env::current_exe()?;
        let mut command;
        match self {
            Self::Srun => {
                command = Command::new("srun");
                let count = hosts.len();
                command
                    .args([format!("--nodes={count}"), format!("--ntasks={count}")])
                    .arg(format!("--nodelist={}", hosts.join(",")))
                    .args([
                        "--ntasks-per-node=1",
                        "--whole",
                        "--overlap",
                        "--cpu-bind=none",
                    ])
                    .args([
                        "--mpi=none",
                        "--export=ALL",
                        "--input=all",
                        "--kill-on-bad-exit",
                    ])
                    .args(["--wait=0", "--quiet"])
                    .arg(mpiexec);
                for name in TASK_VARIABLES {
                    command.env_remove(name);
                }
            }
            Self::Fork => command = Command::new(mpiexec),
            Self::Shell(_) if hosts::is_this_host(&hosts[0]) => command = Command::new(mpiexec),
            Self::Shell(words) => {
                let path = mpiexec.to_str().context("mpiexec's own path is not text")?;
                command = Command::new(&words[0]);
                command
                    .args(&words[1..])
                    .arg(&hosts[0])
                    .arg(&*shlex::try_quote(path)?);
            }
        }
        command.args([agent::FLAG, agent::VERSION]);
        Ok(command)
    }
}
