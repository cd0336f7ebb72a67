//! Builds the C programs in `tests/c` and runs them on an installed Weft.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `TEST_MPI_PREFIX` | where Weft is installed; `cargo xtask test` sets it |
//! | `TEST_MPI_LAUNCHER` | replaces `mpiexec`, as in `srun --mpi=pmix`; `-n N PROGRAM` follows it |
//! | `TEST_LONG` | if set, tests that have a long form run that; `cargo xtask soak` sets it |
//! | `TEST_PERCENT` | otherwise, how far a count of jobs or messages goes towards its long form |
//! | `MPI_PEERS` | the folder for outside packages; `target/peers` by default |
//! | `CI` | if `true`, a test that lacks a tool fails instead of being skipped |
//!
//! Jobs inherit the environment, so `WEFT_TRANSPORTS` reruns any suite over another transport.

#![forbid(unsafe_code)]

mod job;
pub mod outside;
mod program;
pub mod softroce;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use job::{Finished, Job};
pub use program::{Abi, Program};

/// Runs `tests/c/<source>`, a program that uses `check.h`, under each ABI, and expects it to pass.
#[track_caller]
pub fn passes(source: &str, ranks: u32) {
    for program in Program::for_each_abi(source) {
        program.job(ranks).passes();
    }
}

/// Declares a test for each `name: "source.c", ranks;` that calls [`passes`].
#[macro_export]
macro_rules! c_tests {
    ($($name:ident: $source:literal, $ranks:literal;)*) => {$(
        #[test]
        fn $name() {
            $crate::passes($source, $ranks);
        }
    )*};
}

/// An amount of work for the short form of a test, and for its long form.
pub fn amount<T>(short: T, long: T) -> T {
    match env::var_os("TEST_LONG") {
        None => short,
        Some(_) => long,
    }
}

/// How far the tests go from their short forms to their long ones.
fn percent() -> u64 {
    let given = env::var("TEST_PERCENT").map(|it| it.parse().expect("TEST_PERCENT is a number"));
    amount(given.unwrap_or(0), 100)
}

/// [`amount`], for a count that can also be anything in between.
pub fn portion(short: u64, long: u64) -> u64 {
    short + (long - short) * percent() / 100
}

/// Whether this is `cargo xtask soak`, which has the machine to itself and so may judge times.
pub fn is_soak() -> bool {
    percent() > 0
}

/// A file of the installation under test, such as `bin/mpiexec`.
pub fn installed(file: &str) -> PathBuf {
    let prefix = env::var_os("TEST_MPI_PREFIX")
        .expect("run `cargo xtask test`, or set TEST_MPI_PREFIX to an installed Weft");
    repository().join(prefix).join(file)
}

pub fn repository() -> &'static Path {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR"));
    tests.parent().expect("tests/ is inside the repository")
}

/// Runs a tool that must succeed, and returns its standard output.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    Finished::of(command).succeeded().stdout
}
