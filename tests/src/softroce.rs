//! Runs jobs on Soft-RoCE devices, in the virtual machine of `ci/softroce-vm`.
//!
//! A boot is slow, so jobs are gathered in a [`Batch`] and judged afterwards. To run only some,
//! put parts of their names in `TEST_RDMA_JOBS`, separated by commas.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::rc::Rc;
use std::{env, fs};

use crate::{Finished, Job, Program, repository};

/// Emulation is some thirty times slower than the host, which may be loaded too.
const SECONDS_FOR_A_JOB: u32 = 300;
const SECONDS_FOR_ALL: &str = "1500";

/// Defines `run NUMBER COMMAND`, which leaves files named after the number.
const PRELUDE: &str = r#"
count() {
    grep -H . /sys/class/infiniband/*/ports/1/hw_counters/*
    local name refused segments
    while read -r name _ _ _ _ _ _ refused _ _ _ segments _; do
        [[ $name == Tcp: && $segments != OutSegs ]] && echo "tcp_segments:$((segments - 2 * refused))"
    done </proc/net/snmp
}
run() {
    local started=$SECONDS
    count >"$1.before"
    (eval "$2") >"$1.stdout" 2>"$1.stderr"
    local status=$?
    count >"$1.after"
    echo "$status $((SECONDS - started))" >"$1.end"
}
"#;

/// What the machine's kernel counted while a job ran.
#[derive(Debug)]
pub struct Traffic(BTreeMap<String, u64>);

impl Traffic {
    /// A counter of `rxe0` or `rxe1`, such as `sent_pkts`.
    pub fn on(&self, device: &str, counter: &str) -> u64 {
        self.0[&format!("/sys/class/infiniband/{device}/ports/1/hw_counters/{counter}")]
    }

    pub fn packets(&self) -> u64 {
        self.on("rxe0", "sent_pkts") + self.on("rxe1", "sent_pkts")
    }

    /// Without the two of each refused connection, which carries nothing.
    pub fn tcp_segments(&self) -> u64 {
        self.0["tcp_segments"]
    }

    /// Expects the devices, and not TCP, to have carried the job.
    #[track_caller]
    pub fn was_all_rdma(&self) {
        assert!(self.packets() > 0 && self.tcp_segments() == 0, "{self:#?}");
    }
}

struct Entry {
    name: String,
    command: Command,
    judge: Box<dyn FnOnce(Finished, Traffic)>,
}

/// The jobs of one boot, on a machine with the devices `rxe0` and `rxe1`.
#[derive(Default)]
pub struct Batch {
    entries: Vec<Entry>,
    programs: BTreeMap<String, Rc<Program>>,
}

impl Batch {
    /// Whether `TEST_RDMA_JOBS` lets this job run.
    pub fn wants(name: &str) -> bool {
        let wanted = env::var("TEST_RDMA_JOBS").unwrap_or_default();
        wanted.split(',').any(|part| name.contains(part))
    }

    /// `tests/c/<source>`, compiled once in its light form, and kept until the batch has run.
    pub fn program(&mut self, source: &str) -> Rc<Program> {
        let program = self.programs.entry(source.into());
        program
            .or_insert_with(|| Program::light(source).into())
            .clone()
    }

    pub fn add(&mut self, name: &str, job: Job, judge: impl FnOnce(Finished, Traffic) + 'static) {
        if Self::wants(name) {
            self.entries.push(Entry {
                name: name.into(),
                command: job.time_limit(SECONDS_FOR_A_JOB).into_command(),
                judge: Box::new(judge),
            });
        }
    }

    /// Adds a `check.h` program that must pass, with all its traffic on the devices.
    pub fn add_passing(&mut self, name: &str, job: Job) {
        self.add(name, job, |finished, traffic| {
            finished.succeeded().printed("ranks of Weft");
            traffic.was_all_rdma();
        });
    }

    /// Boots, runs every job, and fails with the names of those whose judges did.
    pub fn run(self) {
        assert!(!self.entries.is_empty(), "TEST_RDMA_JOBS names no job");
        let folder = tempfile::tempdir().expect("a temporary folder");
        let lines =
            self.entries.iter().enumerate().map(|(number, entry)| {
                format!("run {number} {}\n", quote(shell_line(&entry.command)))
            });
        let script = PRELUDE.to_owned() + &String::from_iter(lines);
        fs::write(folder.path().join("jobs"), script).expect("room for a script");
        let machine = Finished::of(
            Command::new(repository().join("ci/softroce-vm"))
                .args(["bash", "jobs"])
                .env("SOFTROCE_DEVICES", "2")
                .env("SOFTROCE_TIMEOUT", SECONDS_FOR_ALL)
                .current_dir(&folder),
        );
        let mut failed = Vec::new();
        for (number, entry) in self.entries.into_iter().enumerate() {
            let (name, files) = (entry.name.clone(), folder.path().join(number.to_string()));
            if catch_unwind(AssertUnwindSafe(|| entry.conclude(&files))).is_err() {
                failed.push(name);
            }
        }
        assert!(failed.is_empty(), "these failed: {failed:#?}\n{machine}");
        machine.succeeded();
    }
}

impl Entry {
    fn conclude(self, files: &Path) {
        let read = |extension| {
            let bytes = fs::read(files.with_extension(extension));
            let bytes = bytes.unwrap_or_else(|_| panic!("{} did not run to its end", self.name));
            String::from_utf8_lossy(&bytes).into_owned()
        };
        let end = read("end");
        let (status, seconds) = end.trim().split_once(' ').expect("two numbers");
        println!("{}: {seconds} s", self.name);
        let before = counters(&read("before"));
        let mut traffic = counters(&read("after"));
        traffic
            .iter_mut()
            .for_each(|(name, it)| *it -= before[name]);
        let finished = Finished {
            status: ExitStatus::from_raw(status.parse::<i32>().expect("a status") << 8),
            stdout: read("stdout"),
            stderr: read("stderr"),
            command: format!("{:?}", self.command),
        };
        (self.judge)(finished.did_not_hang(), Traffic(traffic));
    }
}

fn counters(text: &str) -> BTreeMap<String, u64> {
    let pairs = text.lines().filter_map(|line| line.rsplit_once(':'));
    let counter = |(name, value): (&str, &str)| (name.into(), value.parse().expect("a count"));
    pairs.map(counter).collect()
}

fn quote(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_str().expect("a command in UTF-8");
    shlex::try_quote(word).expect("no NUL in a command").into()
}

fn shell_line(command: &Command) -> String {
    let folder = quote(command.get_current_dir().expect("a job has a folder"));
    let settings = command
        .get_envs()
        .map(|(name, value)| format!("{}={}", name.display(), quote(value.unwrap_or_default())));
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    let words = Vec::from_iter(settings.chain(words.map(quote)));
    format!("cd {folder} && {}", words.join(" "))
}
