//! `cargo xtask soak`: the long forms of tests that `cargo xtask test` runs briefly.

use anyhow::Result;
use clap::ValueEnum;

use crate::packages::{self, Package, Sign};
use crate::{install, test, workspace};

pub const VALGRIND: Package = ("valgrind", Sign::Program("valgrind"));

#[derive(clap::Args)]
pub struct Options {
    /// The parts to run; all by default
    parts: Vec<Part>,
    /// Run this much of the messages, jobs, programs and inputs. Below 100, the parts that have
    /// only two sizes run the short one
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=100))]
    percent: u64,
    /// How many inputs each parser gets [default: 2,000 for each percent]
    #[arg(long, env = "FUZZ_CASES")]
    cases: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// A random program with a known result, on each transport
    Workload,
    /// Kill a rank or a launcher in each of 1,000 jobs, which must end within a second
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
    let mut skipped = Vec::new();
    if parts.contains(&Part::Kills)
        && let Err(reason) = test::prepare("cluster")
    {
        eprintln!("SKIPPED the kills under srun: {reason:#}");
        skipped = vec!["--skip", "faults::kills::cluster::"];
    }
    let cases = options.cases.unwrap_or(2000 * options.percent);
    workspace::run(
        workspace::cargo()
            .args(["test", "--workspace", "--all-features", "--tests"])
            .args(["--no-fail-fast", "--", "--nocapture", "--test-threads=1"])
            .args(parts.iter().map(|part| part.filter()))
            .args(skipped)
            .env("TEST_MPI_PREFIX", install::for_development()?)
            .env("TEST_PERCENT", options.percent.to_string())
            .envs((options.percent == 100).then_some(("TEST_LONG", "1")))
            .env("FUZZ_CASES", cases.to_string()),
    )
}
