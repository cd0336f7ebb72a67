//! The latency tests that come with UCX and libfabric, which show what each library can do alone.

use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::groups::{Group, Link, Timed};
use super::isolation;
use super::times::{Row, Times};
use crate::packages::{self, Sign};

/// The rows of `benches/p2p.c` that the tools do too.
pub const ROWS: &str = "^ping-pong untouched (8|40|256) B";
const ITERATIONS: &str = "5000";
/// How often a client looks for its server, which may still be starting.
const TRIES: u32 = 50;

pub struct Tool {
    pub name: &'static str,
    package: &'static str,
    /// These end with the option that takes the size.
    flags: &'static [&'static str],
    /// Which number of the last line is the one-way time in microseconds.
    column: usize,
}

/// Each is the system's, and so runs on the system's library.
#[rustfmt::skip]
const TOOLS: [(Link, Tool); 2] = [
    (Link::Ucx, Tool { name: "ucx_perftest", package: "ucx-utils", flags: &["-t", "tag_lat", "-w", "1000", "-n", ITERATIONS, "-f", "-v", "-s"], column: 1 }),
    (Link::Ofi, Tool { name: "fi_pingpong", package: "libfabric-bin", flags: &["-p", "tcp", "-e", "rdm", "-I", ITERATIONS, "-S"], column: 6 }),
];

impl Tool {
    /// The group's rival, if that is a tool.
    pub fn of(group: &Group) -> Option<Self> {
        let (_, tool) = TOOLS.into_iter().find(|it| it.0 == group.link)?;
        (group.timed == Timed::AgainstLibrary).then_some(tool)
    }

    pub fn install(&self) -> Result<()> {
        packages::ensure(&[(self.package, Sign::Program(self.name))])
    }

    /// Times one of [`ROWS`].
    pub fn run(&self, row: &Row, times: &mut Times) -> Result<()> {
        let bytes = row.size.trim_end_matches(" B");
        let cpus = isolation::allowed_cpus()?;
        let end = |number: usize| {
            let mut command = Command::new("timeout");
            let cpu = cpus[number % cpus.len()].to_string();
            command.args(["30", "taskset", "-c", &cpu, self.name]);
            command.args(self.flags).arg(bytes);
            command.env("UCX_TLS", "tcp,self");
            command
        };
        let mut server = end(0).stdout(Stdio::null()).spawn()?;
        let report = self.call(end(1).arg("127.0.0.1"));
        server.wait()?;
        let report = report?;
        let numbers = report.lines().last().unwrap_or_default().split([',', ' ']);
        let time = numbers.filter(|it| !it.is_empty()).nth(self.column);
        let time = time.and_then(|it| it.parse().ok());
        let time = time.with_context(|| format!("{} gave no time:\n{report}", self.name))?;
        times.add(row.clone(), time);
        Ok(())
    }

    fn call(&self, client: &mut Command) -> Result<String> {
        let mut complaint = Vec::new();
        for _ in 0..TRIES {
            sleep(Duration::from_millis(100));
            let output = client.output()?;
            if output.status.success() {
                return Ok(String::from_utf8_lossy(&output.stdout).into());
            }
            complaint = [output.stdout, output.stderr].concat();
        }
        let complaint = String::from_utf8_lossy(&complaint);
        bail!("{} failed:\n{complaint}", self.name)
    }
}
