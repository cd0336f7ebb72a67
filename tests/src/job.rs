//! Runs a job under a time limit and judges how it ended.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use crate::installed;

/// One run of `LAUNCHER -n RANKS PROGRAM ARGUMENTS`.
#[must_use]
pub struct Job {
    wrapper: Vec<OsString>,
    launcher_flags: Vec<OsString>,
    ranks: u32,
    program: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
    folder: PathBuf,
    seconds: u32,
}

fn words(words: impl IntoIterator<Item: AsRef<OsStr>>) -> impl Iterator<Item = OsString> {
    words.into_iter().map(|word| word.as_ref().to_owned())
}

impl Job {
    pub fn new(program: impl AsRef<OsStr>, ranks: u32) -> Self {
        Self {
            wrapper: Vec::new(),
            launcher_flags: Vec::new(),
            ranks,
            program: words([program]).collect(),
            variables: Vec::new(),
            folder: env::temp_dir(),
            seconds: 120,
        }
    }

    /// Adds arguments for the program. Those of a `check.h` program name the cases to run.
    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.program.extend(words(arguments));
        self
    }

    pub fn launcher_flags(mut self, flags: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.launcher_flags.extend(words(flags));
        self
    }

    /// Starts the launcher through another command, such as `taskset -c 0,1`.
    pub fn under(mut self, wrapper: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.wrapper.extend(words(wrapper));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.into(), value.as_ref().into()));
        self
    }

    pub fn in_folder(mut self, folder: &Path) -> Self {
        self.folder = folder.to_owned();
        self
    }

    /// Changes the time after which the job counts as hung.
    pub fn time_limit(mut self, seconds: u32) -> Self {
        self.seconds = seconds;
        self
    }

    /// Runs the job to its end, whatever its exit code. A job that hangs fails the test.
    #[track_caller]
    pub fn run(self) -> Finished {
        Finished::of(&mut self.into_command()).did_not_hang()
    }

    pub(crate) fn into_command(self) -> Command {
        let launcher = match env::var("TEST_MPI_LAUNCHER") {
            Ok(launcher) => words(launcher.split_whitespace()).collect(),
            Err(_) => vec![installed("bin/mpiexec").into_os_string()],
        };
        // SIGQUIT makes mpiexec say which call each rank waits in, before SIGKILL ends it.
        let mut command = Command::new("timeout");
        command
            .args(["--verbose", "--foreground", "--signal=QUIT"])
            .args(["--kill-after=2", &self.seconds.to_string()])
            .args([self.wrapper, launcher, self.launcher_flags].concat())
            .args(["-n", &self.ranks.to_string()])
            .args(self.program)
            .envs(self.variables)
            .env("LC_ALL", "C")
            .current_dir(self.folder);
        command
    }

    /// Runs a program that uses `check.h`, and expects it to pass on Weft, as one job.
    #[track_caller]
    pub fn passes(self) -> Finished {
        let verdict = format!("passed on {} ranks of Weft", self.ranks);
        self.run().succeeded().printed(&verdict)
    }
}

/// How a command ended. Each expectation that fails shows the command and all of its output.
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub(crate) command: String,
}

impl Finished {
    /// Runs `command`, with nothing on its standard input.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        match command.stdin(Stdio::null()).output() {
            Ok(output) => Self {
                status: output.status,
                stdout: String::from_utf8_lossy(&output.stdout).into(),
                stderr: String::from_utf8_lossy(&output.stderr).into(),
                command: format!("{command:?}"),
            },
            Err(error) => panic!("could not start {command:?}: {error}"),
        }
    }

    #[track_caller]
    pub(crate) fn did_not_hang(self) -> Self {
        let hung = self.stderr.contains("timeout: sending signal QUIT");
        assert!(!hung, "the job hung: {self}");
        self
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(self.status.success(), "expected success: {self}");
        self
    }

    #[track_caller]
    pub fn failed(self) -> Self {
        assert!(!self.status.success(), "expected failure: {self}");
        self
    }

    /// Expects `text` in the standard output.
    #[track_caller]
    pub fn printed(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} on stdout: {self}");
        self
    }

    /// Expects `text` in the standard error.
    #[track_caller]
    pub fn reported(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} on stderr: {self}");
        self
    }
}

impl fmt::Display for Finished {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}\nended with {}", self.command, self.status)?;
        write!(out, "-- stdout\n{}-- stderr\n{}", self.stdout, self.stderr)
    }
}
