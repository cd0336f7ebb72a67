//! Compiles test programs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Job, installed, output_of, outside, repository};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Abi {
    /// Built by Weft's `mpicc`.
    Standard,
    /// Built by MPICH's own `mpicc`, like a user's existing binary.
    Mpich,
}

/// A compiled program, which is deleted when dropped.
pub struct Program {
    folder: TempDir,
    path: PathBuf,
}

impl Program {
    /// Compiles `tests/c/<source>` for the standard ABI.
    #[track_caller]
    pub fn new(source: &str) -> Self {
        Self::compile(&installed("bin/mpicc"), Abi::Standard, source, &[])
    }

    /// The same for a program that runs long.
    #[track_caller]
    pub fn optimised(source: &str) -> Self {
        Self::compile(&installed("bin/mpicc"), Abi::Standard, source, &["-O2"])
    }

    /// The same for an emulated machine: optimised, and with the light form of each `AMOUNT`.
    #[track_caller]
    pub fn light(source: &str) -> Self {
        let flags = ["-DTEST_LIGHT", "-O1", "-w"];
        Self::compile(&installed("bin/mpicc"), Abi::Standard, source, &flags)
    }

    /// Compiles it for the standard ABI and, unless that tier is skipped, for MPICH's.
    #[track_caller]
    pub fn for_each_abi(source: &str) -> Vec<Self> {
        let mut programs = vec![Self::new(source)];
        if let Some(mpich) = outside::mpich() {
            programs.push(Self::compile(
                &mpich.join("bin/mpicc"),
                Abi::Mpich,
                source,
                &[],
            ));
        }
        programs
    }

    #[track_caller]
    fn compile(mpicc: &Path, abi: Abi, source: &str, flags: &[&str]) -> Self {
        let sources = repository().join("tests/c");
        // Not the system's temporary folder, which the nodes of a cluster do not share.
        let suite = env::current_exe().expect("the test binary's path");
        let folder = TempDir::new_in(suite.with_file_name("")).expect("a temporary folder");
        let name = source.trim_end_matches(".c").replace('/', "-");
        let path = folder.path().join(format!("{name}-{abi:?}"));
        output_of(
            Command::new(mpicc)
                .env("MPICH_CC", "cc")
                .args(["-D_GNU_SOURCE", "-pthread", "-Wall", "-Werror", "-g"])
                // gcc takes MPICH's MPI_STATUSES_IGNORE, which is not null, for an empty array.
                .args((abi == Abi::Mpich).then_some("-Wno-stringop-overflow"))
                .args(flags)
                .arg("-I")
                .args([&sources, &sources.join(source)])
                .args(["-lm", "-o"])
                .arg(&path),
        );
        Self { folder, path }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A job of this program, which runs in the program's own temporary folder.
    pub fn job(&self, ranks: u32) -> Job {
        Job::new(&self.path, ranks).in_folder(self.folder.path())
    }
}
