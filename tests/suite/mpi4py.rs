//! mpi4py's own test suite, run on its wheel.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use weft_tests::{Job, output_of, outside};

const RELEASE: &str = "4.1.2";
/// What the suite uses if it is there.
const OPTIONAL: [&str; 4] = ["numpy>=2,<2.5", "cffi", "dill", "pyyaml"];
/// These need a GPU, another number of ranks, or `MPI_Comm_revoke`.
const SKIPPED: u32 = 71;

/// The wheel has no tests, so those come from the source archive.
fn install(folder: &Path) -> bool {
    if !outside::can_run("mpi4py's tests", &["python3", "-m", "pip", "--version"]) {
        return false;
    }
    let pip = |words: &[&str], others: &[&str]| {
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip"]).args(words).arg(folder).args(others);
        output_of(pip.arg(format!("mpi4py=={RELEASE}")))
    };
    pip(
        &["install", "--upgrade", "--only-binary=:all:", "--target"],
        &OPTIONAL,
    );
    pip(
        &["download", "--no-deps", "--no-binary=mpi4py", "--dest"],
        &[],
    );
    let mut tar = Command::new("tar");
    tar.args(["--strip-components=1", "-xf"]);
    tar.args([".tar.gz", "/test"].map(|end| format!("mpi4py-{RELEASE}{end}")));
    output_of(tar.current_dir(folder));
    true
}

#[test]
fn its_suite_passes_at_two_ranks() {
    let Some(package) = outside::package("mpi4py-tests", "test/main.py", install) else {
        return;
    };
    let folder = TempDir::new().unwrap();
    let finished = Job::new("python3", 2)
        .args([package.join("test/main.py")])
        .env("PYTHONPATH", &package)
        .env("WEFT_VERBOSE", "1")
        .env("WEFT_TCP_INTERFACES", "lo")
        .env("WEFT_NAME_DIRECTORY", folder.path())
        .in_folder(folder.path())
        .time_limit(900)
        .run()
        .succeeded()
        .reported("2 ranks, transports: ");
    let counts = |before: &str| -> Vec<u32> {
        let tails = finished.stderr.split(before).skip(1);
        let numbers = tails.map(|tail| tail.split([' ', ')']).next()?.parse().ok());
        numbers.flatten().collect()
    };
    let (ran, skipped) = (counts("Ran "), counts("OK (skipped="));
    assert!(
        ran.len() == 2 && ran.iter().all(|&it| it >= 2100),
        "{finished}"
    );
    assert!(
        skipped.len() == 2 && skipped.iter().all(|&it| it <= SKIPPED),
        "{finished}"
    );
}
