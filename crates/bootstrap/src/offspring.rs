//! A job that a rank spawns.
//!
//! The rank runs an mpiexec for it, so spawning works whatever started the rank. That mpiexec gets
//! a socket as its standard input. It reads the parent's port from it, ends its job if the socket
//! closes, and at the end writes `STATUS MESSAGE` to it, with the status 0 unless the job failed.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use crate::{Doing, Error, Job, c_streams, installation};

/// mpiexec's first argument. Then come Weft's version, the number of spare slots that the rank's
/// earlier jobs have taken, the size of the universe, and for each program the number of its words
/// and those words.
pub const SPAWN_FLAG: &str = "--spawned-by-version";

/// One of the programs of a job.
pub struct Program {
    pub ranks: u32,
    /// For mpiexec, each as one word: `--wdir=/tmp`.
    pub options: Vec<OsString>,
    /// Its name, then its arguments.
    pub words: Vec<OsString>,
}

/// Dropping it ends the job.
pub struct Offspring {
    size: u32,
    socket: Arc<UnixStream>,
    state: Arc<Mutex<State>>,
    watcher: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct State {
    /// The two jobs are connected, so that a failure of this one ends its parent.
    is_adopted: bool,
    has_ended: bool,
    failure: Option<(u8, String)>,
}

impl State {
    fn pass_on_failure(&self) {
        if let (true, Some((status, message))) = (self.is_adopted, &self.failure) {
            c_streams::flush_before_exit();
            let line = format!("weft: a spawned job has failed: {message}\n");
            // There is nowhere to report a failure of this.
            let _ = io::stderr().write_all(line.as_bytes());
            // SAFETY: `_exit` has no preconditions. The launcher ends the other ranks.
            unsafe { libc::_exit((*status).into()) }
        }
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Offspring {
    /// Does not wait for the job to start. `busy` is the size of this rank's other running jobs.
    pub fn start(job: &Job, programs: &[Program], port: &str, busy: u32) -> Result<Self, Error> {
        let mut command = Command::new(find_mpiexec(job));
        command.args([SPAWN_FLAG, env!("CARGO_PKG_VERSION"), &busy.to_string()]);
        let size = programs
            .iter()
            .fold(0, |sum: u32, it| sum.saturating_add(it.ranks));
        let family = size.saturating_add(job.size() + busy);
        command.arg(family.max(job.universe_size()).to_string());
        for program in programs {
            let mut words = program.options.clone();
            words.extend([format!("--np={}", program.ranks).into(), "--".into()]);
            words.extend_from_slice(&program.words);
            command.arg(words.len().to_string()).args(words);
        }
        let (socket, theirs) = UnixStream::pair().doing("make a socket for mpiexec")?;
        writeln!(&socket, "{port}").doing("write to mpiexec")?;
        command.stdin(OwnedFd::from(theirs));

        let (socket, state) = (Arc::new(socket), Arc::<Mutex<State>>::default());
        let (line, shared, cpus) = (socket.clone(), state.clone(), job.node_cpu_set());
        let watch = move || {
            // The job gets the CPUs of all of this node's ranks, or if that fails, of this one.
            let _ = rustix::thread::sched_setaffinity(None, &cpus);
            let failure = run(command, &line);
            let mut state = lock(&shared);
            (state.has_ended, state.failure) = (true, failure);
            state.pass_on_failure();
        };
        let builder = thread::Builder::new().name("weft-spawn".into());
        let watcher = weft_signals::with_signals_blocked(|| builder.spawn(watch));
        Ok(Self {
            size,
            socket,
            state,
            watcher: Some(watcher.doing("start a thread")?),
        })
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    /// Once the job has ended: why it cannot connect to its parent any more.
    pub fn ending(&self) -> Option<String> {
        let state = lock(&self.state);
        state.has_ended.then(|| match &state.failure {
            Some((_, message)) => message.clone(),
            None => "the spawned program ended without calling Weft's MPI_Init".into(),
        })
    }

    /// From now on, a failure of the job ends this process.
    pub fn adopt(&self) {
        let mut state = lock(&self.state);
        state.is_adopted = true;
        state.pass_on_failure();
    }

    pub fn await_end(mut self) {
        if let Some(watcher) = self.watcher.take() {
            watcher.join().expect("the watcher does not panic");
        }
    }
}

impl Drop for Offspring {
    fn drop(&mut self) {
        // It fails if the job has ended already.
        let _ = self.socket.shutdown(Shutdown::Write);
    }
}

/// Runs mpiexec to its end, and gives the job's failure.
fn run(mut command: Command, mut socket: &UnixStream) -> Option<(u8, String)> {
    let mut mpiexec = match command.spawn() {
        Ok(child) => child,
        Err(cause) => {
            return Some((
                1,
                format!("cannot run {:?}: {cause}", command.get_program()),
            ));
        }
    };
    // It holds the other end of the socket.
    drop(command);
    let mut report = Vec::new();
    // An mpiexec that never read the port resets the socket.
    let _ = socket.read_to_end(&mut report);
    // The program may have reaped it, so its status is not to be relied on.
    let _ = mpiexec.wait();
    let report = String::from_utf8_lossy(&report);
    match report.split_once(' ') {
        Some(("0", _)) => None,
        Some((status, message)) => Some((status.parse().unwrap_or(1), message.into())),
        None => Some((1, "its mpiexec was killed, or is not Weft's".into())),
    }
}

/// Relaxed throughout: it is set before `main`.
static PROGRAM_IS_MPIEXEC: AtomicBool = AtomicBool::new(false);

/// Says that this program holds the launcher, and turns into it when it is given [`SPAWN_FLAG`].
pub fn spawn_through_own_program() {
    PROGRAM_IS_MPIEXEC.store(true, Relaxed);
}

/// The first of: the one that started this rank, the one in this program, the one installed with
/// this library, and any.
fn find_mpiexec(job: &Job) -> PathBuf {
    let own = job.mpiexec_pid().map(|pid| format!("/proc/{pid}/exe"));
    let own = own.and_then(|link| std::fs::read_link(link).ok());
    let program = PROGRAM_IS_MPIEXEC.load(Relaxed).then(std::env::current_exe);
    let mut candidates = own
        .into_iter()
        .chain(program.and_then(Result::ok))
        .chain(installation::program("mpiexec"));
    candidates
        .find(|it| it.is_file())
        .unwrap_or("mpiexec".into())
}
