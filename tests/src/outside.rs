//! Packages from registries, and tiers of tests that a machine may be unable to run.

use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::{output_of, repository};

/// Whether a tier can run, judged by a probing command. If it cannot, says that the tier is
/// skipped, or fails when `CI=true`.
#[track_caller]
pub fn can_run(tier: &str, probe: &[&str]) -> bool {
    let probed = Command::new(probe[0]).args(&probe[1..]).output();
    if probed.is_ok_and(|output| output.status.success()) {
        return true;
    }
    let reason = format!("{tier}: `{}` does not work here", probe.join(" "));
    let in_ci = env::var("CI").is_ok_and(|value| value == "true");
    assert!(!in_ci, "CI skips nothing, but cannot run {reason}");
    // The test runner would swallow `eprintln!` in a test that passes.
    writeln!(io::stderr(), "SKIPPED {reason}").expect("a standard error");
    false
}

/// The folder of an outside package. `install` fills it unless it already holds the file `proof`,
/// and returns false if the tier is skipped.
pub fn package(name: &str, proof: &str, install: impl FnOnce(&Path) -> bool) -> Option<PathBuf> {
    let packages = env::var_os("MPI_PEERS").unwrap_or("target/peers".into());
    let packages = repository().join(packages);
    fs::create_dir_all(&packages).expect("a folder for outside packages");
    // Tests run side by side, and one must not use what another is still unpacking.
    let lock = File::create(packages.join(format!("{name}.lock"))).expect("a lock file");
    lock.lock().expect("a file lock");
    let folder = packages.join(name);
    (folder.join(proof).exists() || install(&folder)).then_some(folder)
}

/// The prefix of a package from conda-forge that provides the file `proof`.
pub fn conda(name: &str, version: &str, proof: &str) -> Option<PathBuf> {
    conda_together(name, &[&format!("{name}={version}")], proof)
}

/// As [`conda`], for packages that must suit each other and so share the prefix `name`.
pub fn conda_together(name: &str, specs: &[&str], proof: &str) -> Option<PathBuf> {
    package(name, proof, |prefix| {
        let tier = format!("the tests that use conda-forge's {name}");
        if !can_run(&tier, &["micromamba", "--version"]) {
            return false;
        }
        output_of(
            Command::new("micromamba")
                .args(["create", "--yes", "--channel", "conda-forge", "--prefix"])
                .arg(prefix)
                .args(specs),
        );
        true
    })
}

/// The prefix of MPICH itself, whose header and wrapper define its ABI.
pub fn mpich() -> Option<&'static Path> {
    static PREFIX: OnceLock<Option<PathBuf>> = OnceLock::new();
    let prefix = PREFIX.get_or_init(|| conda("mpich", "5.0.2", "bin/mpicc"));
    prefix.as_deref()
}
