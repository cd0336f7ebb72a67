//! The project's tasks, run as `cargo xtask TASK`.

#![deny(unsafe_code)]

mod bench;
mod cluster;
mod demo;
mod dist;
mod files;
mod fortran;
mod install;
mod packages;
mod python;
mod soak;
mod test;
mod workspace;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build Weft and run a solver on 4 ranks
    Demo,
    /// Run the formatters' checks, the linters and all tests
    Test(test::Options),
    /// Run the long forms of the tests for faults
    Soak(soak::Options),
    /// Time Weft beside other MPIs and print the ratios
    Bench(bench::Options),
    /// Make a tarball and a Python wheel, which run without hwloc
    Dist(dist::Options),
    /// Check and time the network between two real nodes
    Cluster(cluster::Options),
    /// Build Weft and install it in a folder, which can be moved afterwards
    Install {
        #[arg(long, value_name = "DIR")]
        prefix: PathBuf,
    },
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo => demo::run(),
        Task::Test(options) => test::run(&options),
        Task::Soak(options) => soak::run(&options),
        Task::Bench(options) => bench::run(&options),
        Task::Dist(options) => dist::run(&options),
        Task::Cluster(options) => cluster::run(&options),
        Task::Install { prefix } => install::run(&prefix),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}
