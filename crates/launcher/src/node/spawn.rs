//! Starts the first process of a rank.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::io::{self, IsTerminal};
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Mode, OFlags};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};
use rustix::thread::CpuSet;
use weft_bootstrap::variables;
use weft_topology::Binding;

use super::program::Located;
use crate::output::Collector;
use crate::plan::Plan;
use crate::protocol::Stream;
use crate::signals::SignalSet;

/// Two pipes, and a descriptor for the process under a wrapper.
const DESCRIPTORS_PER_RANK: u64 = 3;
const OWN_DESCRIPTORS: u64 = 32;
/// From fcntl(2). The libc crate does not have it for glibc.
const F_SETSIG: i32 = 10;

pub struct Spawner<'a> {
    /// By the plan's index, for the programs that run on this node.
    programs: BTreeMap<usize, Located<'a>>,
    can_bind: bool,
    reader: Option<u32>,
    /// The limit that mpiexec was given, which the ranks get too.
    descriptor_limit: Rlimit,
    /// A pipe that closes when this process dies. See [`hang_on`].
    lifeline: Option<(OwnedFd, OwnedFd)>,
}

impl<'a> Spawner<'a> {
    /// Checks all that it can before any rank starts.
    pub fn new(
        plan: &'a Plan,
        desk: &str,
        members: &[(u32, usize)],
        can_bind: bool,
    ) -> Result<Self> {
        let descriptor_limit = raise_descriptor_limit(members.len())?;
        let job_variables = |program: usize| {
            [
                (variables::APP_NUMBER, program.to_string()),
                (variables::LAUNCHER, desk.to_owned()),
                (variables::SIZE, plan.nodes.len().to_string()),
                (variables::LOCAL_SIZE, members.len().to_string()),
            ]
        };
        let mut programs = BTreeMap::new();
        for same_program in members.chunk_by(|a, b| a.1 == b.1) {
            let index = same_program[0].1;
            let mut located = Located::new(&plan.programs[index])?;
            let job_variables =
                job_variables(index).map(|(name, value)| (name.into(), value.into()));
            located.variables.extend(job_variables);
            programs.insert(index, located);
        }
        Ok(Self {
            programs,
            can_bind,
            reader: plan.reader,
            descriptor_limit,
            lifeline: lifeline()?,
        })
    }

    /// Starts a rank in a process group of its own, and gives its output to `collector`.
    pub fn spawn(
        &self,
        rank: u32,
        local_rank: usize,
        program: usize,
        binding: &Binding,
        collector: &mut Collector,
    ) -> Result<Pid> {
        let program = &self.programs[&program];
        let mut command = Command::new(&program.file);
        command
            .arg0(&program.words[0])
            .args(&program.words[1..])
            .envs(&program.variables)
            .env(variables::RANK, rank.to_string())
            .env(variables::LOCAL_RANK, local_rank.to_string())
            .process_group(0);
        if let Some(directory) = &program.directory {
            command.current_dir(directory).env("PWD", directory);
        }

        let (out, error) = (stdout_channel()?, pipe_with(PipeFlags::CLOEXEC)?);
        collector.add(rank, Stream::Out, out.0);
        collector.add(rank, Stream::Error, error.0);
        let input = if Some(rank) == self.reader {
            Stdio::inherit()
        } else {
            Stdio::null()
        };
        command.stdin(input).stdout(out.1).stderr(error.1);

        let cpus = binding.cpus.as_deref().filter(|_| self.can_bind);
        let affinity = cpus.map(cpu_set).transpose()?;
        let path = |end: &OwnedFd| CString::new(format!("/proc/self/fd/{}", end.as_raw_fd()));
        let lifeline = self
            .lifeline
            .as_ref()
            .map(|ends| path(&ends.0))
            .transpose()?;
        let limit = self.descriptor_limit;
        let prepare = move || {
            SignalSet::of([]).block_exactly();
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if let Some(lifeline) = &lifeline {
                hang_on(lifeline)?;
            }
            process::setrlimit(Resource::Nofile, limit)?;
            if let Some(affinity) = &affinity {
                rustix::thread::sched_setaffinity(None, affinity)?;
            }
            Ok(())
        };
        // SAFETY: `prepare` only makes system calls. It takes no lock and allocates nothing.
        let child = unsafe { command.pre_exec(prepare) }.spawn();
        // The file is there, so the kernel has missed the program that loads it.
        let child = child.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound if program.file.exists() => {
                io::Error::other("the loader or interpreter that it names is not on this host")
            }
            _ => error,
        });
        let child =
            child.with_context(|| format!("cannot start {:?} as rank {rank}", program.file))?;
        Ok(Pid::from_child(&child))
    }
}

/// Takes all the descriptors that the hard limit allows, and returns the previous limit.
fn raise_descriptor_limit(ranks: usize) -> Result<Rlimit> {
    let given = process::getrlimit(Resource::Nofile);
    let needed = ranks as u64 * DESCRIPTORS_PER_RANK + OWN_DESCRIPTORS;
    let most = given.maximum.unwrap_or(u64::MAX);
    ensure!(
        needed <= most,
        "{ranks} ranks need {needed} open files, and `ulimit -Hn` allows {most}"
    );
    let current = given.maximum;
    process::setrlimit(Resource::Nofile, Rlimit { current, ..given })?;
    Ok(given)
}

fn cpu_set(cpus: &[u32]) -> Result<CpuSet> {
    let mut set = CpuSet::new();
    for &cpu in cpus {
        ensure!(
            (cpu as usize) < CpuSet::MAX_CPU,
            "cannot bind to CPU {cpu}; use --bind-to none"
        );
        set.set(cpu as usize);
    }
    Ok(set)
}

/// The reading and the writing end of a rank's stdout. It is a terminal if mpiexec's is, so that
/// the runtimes of all languages print lines as they are made.
fn stdout_channel() -> Result<(OwnedFd, OwnedFd)> {
    if !io::stdout().is_terminal() {
        return Ok(pipe_with(PipeFlags::CLOEXEC)?);
    }
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let reader = pty::openpt(flags).context("cannot open a terminal for a rank")?;
    pty::unlockpt(&reader)?;
    let writer = pty::ioctl_tiocgptpeer(&reader, flags)?;
    let mut modes = termios::tcgetattr(&writer)?;
    modes.make_raw();
    termios::tcsetattr(&writer, OptionalActions::Now, &modes)?;
    termios::tcsetwinsize(&writer, termios::tcgetwinsize(io::stdout())?)?;
    Ok((reader, writer))
}

/// None before Linux 5.6, which signalled all readers of a pipe whenever one of them closed it.
fn lifeline() -> io::Result<Option<(OwnedFd, OwnedFd)>> {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let version = release
        .split('.')
        .map_while(|part| part.parse::<u32>().ok());
    let usable = version.ge([5, 6]);
    Ok(usable.then(|| pipe_with(PipeFlags::CLOEXEC)).transpose()?)
}

/// Has the kernel kill the caller's process group when the pipe at `lifeline` closes. That covers
/// the case of both of mpiexec's processes being killed at once.
fn hang_on(lifeline: &CStr) -> io::Result<()> {
    // Opened anew, because the owner belongs to the open file. It stays open across exec.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK;
    let pipe = rustix::fs::open(lifeline, flags, Mode::empty())?.into_raw_fd();
    let group = -process::getpid().as_raw_pid();
    let steps = [
        (libc::F_SETOWN, group),
        (F_SETSIG, libc::SIGKILL),
        (libc::F_SETFL, libc::O_ASYNC),
    ];
    for (command, argument) in steps {
        // SAFETY: each of these commands takes an integer.
        if unsafe { libc::fcntl(pipe, command, argument) } == -1 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}
