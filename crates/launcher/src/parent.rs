//! The rank for which this mpiexec runs a spawned job. `weft_bootstrap::Offspring` is its end.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};

use crate::command_line::CommandLine;
use crate::remote::agent::VERSION;
use crate::signals;

pub struct Parent {
    socket: UnixStream,
    /// Where the job is to connect.
    pub port: String,
    /// How many of the spare slots its other jobs have.
    pub busy_slots: u32,
}

impl Parent {
    /// Takes the socket from the standard input, which the job's ranks must not get.
    pub fn on_standard_input() -> Result<Self> {
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        let mut port = String::new();
        let read = BufReader::new(&socket).read_line(&mut port);
        read.context("cannot hear from the spawning rank")?;
        Ok(Self {
            socket,
            port: port.trim_end().into(),
            busy_slots: 0,
        })
    }

    /// Reads the words after the flag.
    pub fn read_request(&mut self, words: &[OsString]) -> Result<CommandLine> {
        let damaged = || anyhow!("the request to spawn is damaged");
        let number = |word: &OsString| word.to_str()?.parse::<u32>().ok();
        let ([version, busy, universe], mut rest) =
            words.split_first_chunk().ok_or_else(damaged)?;
        ensure!(
            version == VERSION,
            "mpiexec is Weft {VERSION}, and the library {}",
            version.display()
        );
        self.busy_slots = number(busy).ok_or_else(damaged)?;
        let mut programs = Vec::new();
        while let Some(len) = rest.split_off_first() {
            let words = number(len).and_then(|len| rest.split_off(..len as usize));
            programs.push(words.ok_or_else(damaged)?.to_vec());
        }
        let mut command_line = CommandLine::parse_programs(programs).map_err(|error| {
            let text = error.to_string();
            anyhow!("{}", text.lines().next().unwrap_or_default())
        })?;
        // Its CPUs are shared with its parent, and with its siblings.
        command_line.job.bind_to = weft_topology::Policy::None;
        command_line.job.universe_size = number(universe);
        Ok(command_line)
    }

    /// Abandons the job if the parent dies or gives it up.
    pub fn watch(&self) -> Result<()> {
        let mut socket = self.socket.try_clone()?;
        thread::Builder::new().spawn(move || {
            // An error is an end too.
            let _ = io::copy(&mut socket, &mut io::sink());
            signals::send(rustix::process::getpid(), signals::ORPHANED.as_raw());
        })?;
        Ok(())
    }

    /// Says how the job has ended. A status other than 0 ends it.
    pub fn report(&self, status: u8, message: &str) {
        // Nobody needs to hear if the parent has gone.
        let _ = write!(&self.socket, "{status} {message}");
    }
}
