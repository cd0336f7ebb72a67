//! `cargo xtask soak`: the long forms of tests that `cargo xtask test` runs briefly.

use anyhow::Result;
use clap::ValueEnum;

use crate::packages::{self, Package, Sign};
use crate::{install, workspace};

pub const VALGRIND: Package = ("valgrind", Sign::Program("valgrind"));

#[derive(clap::Args)]
pub struct Options {
    /// The parts to run; all by default
    parts: Vec<Part>,
    /// How many inputs each parser gets
    #[arg(long, env = "FUZZ_CASES", default_value_t = 200_000)]
    cases: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// A random program with a known result, on each transport
    Workload,
    /// Kill a rank or a launcher in each of 1,000 jobs
    Kills,
    /// The lock-free structures under loom, with more preemptions
    Models,
    /// The C tests under valgrind
    Valgrind,
    /// Damaged input for each parser
    Fuzz,
    /// Ten times the usual ranks, requests, communicators and message size
    Scale,
    /// Every element of a broadcast of gibibytes, with each algorithm
    Broadcasts,
}

impl Part {
    /// What the names of its tests contain.
    fn filter(self) -> &'static str {
        match self {
            Self::Workload => "faults::workload::",
            Self::Kills => "faults::kills::",
            Self::Models => "models::",
            Self::Valgrind => "faults::valgrind::",
            Self::Fuzz => "fuzz",
            Self::Scale => "scale::",
            Self::Broadcasts => "broadcasts_of_gibibytes",
        }
    }
}

pub fn run(options: &Options) -> Result<()> {
    packages::ensure(&[VALGRIND])?;
    for (_, needs) in packages::FABRICS {
        packages::ensure(needs)?;
    }
    let parts = match options.parts.as_slice() {
        [] => Part::value_variants(),
        chosen => chosen,
    };
    workspace::run(
        workspace::cargo()
            .args(["test", "--workspace", "--all-features", "--tests"])
            .args(["--no-fail-fast", "--", "--nocapture", "--test-threads=1"])
            .args(parts.iter().map(|part| part.filter()))
            .env("TEST_MPI_PREFIX", install::for_development()?)
            .env("TEST_LONG", "1")
            .env("FUZZ_CASES", options.cases.to_string()),
    )
}
