//! Runs the commands that a user would type, with the installed Weft first on `PATH`.

use std::env;
use std::ffi::OsStr;
use std::fmt::Display;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use weft_tests::{Finished, Program, installed};

pub const TIME_LIMIT: u32 = 120;

/// `await_lines COUNT FILE` waits until a job in the background has printed that many lines.
const FUNCTIONS: &str = r#"
await_lines() { until [ "$(cat "$2" 2>/dev/null | wc -l)" -ge "$1" ]; do sleep 0.02; done; }
"#;

/// A bash script with an empty folder of its own. `$ROLL_CALL` is the program of that name.
#[must_use]
pub struct Shell {
    folder: TempDir,
    command: Command,
}

impl Shell {
    pub fn new(script: &str) -> Self {
        Self::under(&[] as &[&str], TIME_LIMIT, script)
    }

    /// Runs the shell through another command, and counts it as hung after `seconds`.
    pub fn under(wrapper: &[impl AsRef<OsStr>], seconds: u32, script: &str) -> Self {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let path = env::var_os("PATH").unwrap_or_default();
        let path = [installed("bin")]
            .into_iter()
            .chain(env::split_paths(&path));
        let mut command = Command::new("timeout");
        command
            .args(["--verbose", "--kill-after=2", &seconds.to_string()])
            .args(wrapper)
            .args(["bash", "-c", &format!("{FUNCTIONS}{script}")])
            .current_dir(folder.path())
            .env("PATH", env::join_paths(path).unwrap())
            .env("LC_ALL", "C")
            .env("TEST_FOLDER", folder.path())
            .env("ROLL_CALL", env!("CARGO_BIN_EXE_roll_call"));
        Self { folder, command }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Makes `$ENDINGS` the program of `tests/c/launch/endings.c`.
    pub fn with_endings(self) -> Self {
        static COMPILED: OnceLock<Vec<u8>> = OnceLock::new();
        let compile = || fs::read(Program::new("launch/endings.c").path()).unwrap();
        fs::write(
            self.folder.path().join("endings.bin"),
            COMPILED.get_or_init(compile),
        )
        .unwrap();
        // Copied by another process: a file that this one has had open for writing may still be
        // open in a child that another test is starting, and could not be executed.
        let mut copy = Command::new("install");
        weft_tests::output_of(
            copy.args(["endings.bin", "endings"])
                .current_dir(self.folder.path()),
        );
        let program = self.folder.path().join("endings");
        self.env("ENDINGS", program)
    }

    /// Runs the script, and expects that no process of it is left.
    #[track_caller]
    pub fn run(mut self) -> Finished {
        let finished = Finished::of(&mut self.command);
        assert!(
            !finished.stderr.contains("timeout: sending"),
            "it hung: {finished}"
        );
        await_no_survivor(self.folder.path(), &finished);
        finished
    }
}

/// Expects that every process with this `TEST_FOLDER` is gone, or soon will be.
#[track_caller]
pub fn await_no_survivor(folder: &Path, job: &dyn Display) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while let Some(survivor) = survivor(folder) {
        assert!(Instant::now() < deadline, "{survivor:?} outlived {job}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The command line of a process that has inherited this test's `TEST_FOLDER`.
fn survivor(folder: &Path) -> Option<String> {
    let mark = format!("TEST_FOLDER={}\0", folder.display());
    let read = |path| Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned());
    fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .find_map(|process| {
            let is_ours = read(process.path().join("environ"))?.contains(&mark);
            read(process.path().join("cmdline")).filter(|_| is_ours)
        })
}

#[track_caller]
pub fn run(script: &str) -> Finished {
    Shell::new(script).run()
}

/// Expectations for scripts.
pub trait Expect {
    fn exited_with(self, status: i32) -> Self;
    /// Expects exactly these lines on stdout, in any order.
    fn printed_lines(self, lines: &[&str]) -> Self;
    /// Expects the output of `$ROLL_CALL` for ranks on these nodes, all with one secret.
    fn called_the_roll(self, nodes: &[usize]) -> Self;
}

impl Expect for Finished {
    #[track_caller]
    fn exited_with(self, status: i32) -> Self {
        assert_eq!(self.status.code(), Some(status), "{self}");
        self
    }

    #[track_caller]
    fn printed_lines(self, lines: &[&str]) -> Self {
        let (mut actual, mut expected) = (Vec::from_iter(self.stdout.lines()), lines.to_vec());
        actual.sort_unstable();
        expected.sort_unstable();
        assert_eq!(actual, expected, "{self}");
        self
    }

    #[track_caller]
    fn called_the_roll(mut self, nodes: &[usize]) -> Self {
        let (size, node_count) = (nodes.len(), nodes.iter().max().unwrap() + 1);
        for (rank, node) in nodes.iter().enumerate() {
            let on_node = |ranks: &[usize]| ranks.iter().filter(|other| *other == node).count();
            let local = format!("{}/{}", on_node(&nodes[..rank]), on_node(nodes));
            self = self.printed(&format!(
                "rank={rank}/{size} node={node}/{node_count} local={local} "
            ));
        }
        let secrets = self
            .stdout
            .lines()
            .filter_map(|line| line.split_once("secret="));
        let secrets = Vec::from_iter(secrets.map(|(_, secret)| secret));
        assert_eq!(secrets, vec![secrets[0]; size], "{self}");
        assert_ne!(secrets[0], format!("{:?}", [0; 32]));
        self.succeeded()
    }
}
