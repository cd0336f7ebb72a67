//! Programs that others built for MPICH's ABI, run unchanged.

use std::process::Command;

use tempfile::TempDir;
use weft_tests::{Finished, Job, output_of, outside};

/// Each of these programs would also run on the MPI that it came with, so Weft must speak up.
#[track_caller]
fn run_on_weft(job: Job) -> Finished {
    let finished = job.env("WEFT_VERBOSE", "1").run().succeeded();
    let spoke = finished.stderr.lines().any(|line| line.starts_with("Weft"));
    assert!(spoke, "another MPI was loaded: {finished}");
    finished
}

/// This binary's DT_RPATH leads to Intel's own library.
#[test]
fn intel_mpi_benchmarks() {
    let Some(prefix) = outside::conda("impi_rt", "2021.17.0", "bin/IMB-MPI1") else {
        return;
    };
    let job = Job::new(prefix.join("bin/IMB-MPI1"), 4).args(["-iter", "3", "-msglog", "0:20"]);
    let mut finished = run_on_weft(job).printed("# All processes entering MPI_Finalize");
    for benchmark in ["PingPong", "Exchange", "Allreduce", "Alltoallv", "Barrier"] {
        finished = finished.printed(&format!("# Benchmarking {benchmark}"));
    }
}

#[test]
fn netpipe_integrity_check() {
    let folder = TempDir::new().expect("a folder for NetPIPE's report");
    // Plain, with preposted receives, and with synchronous sends.
    for mode in [&[][..], &["-a"], &["-S"]] {
        let job = Job::new("NPmpich2", 2).in_folder(folder.path());
        let finished = run_on_weft(job.args(["-i", "-n", "3", "-u", "4194304"]).args(mode));
        let verdicts = finished.stderr.matches("Integrity check passed").count();
        assert!(verdicts >= 40, "{verdicts} sizes passed: {finished}");
    }
}

/// Python loads MPI late, and the wheel chooses its ABI from the library that it finds.
#[test]
fn mpi4py_wheel() {
    const SCRIPT: &str = r#"
from array import array
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
left, right = (rank - 1) % size, (rank + 1) % size
assert world.sendrecv({"from": [rank] * 99999}, right, source=left) == {"from": [left] * 99999}
assert world.allgather(str(rank)) == ["0", "1", "2"]
totals = array("d", [rank, 1])
world.Allreduce(MPI.IN_PLACE, totals)
assert list(totals) == [3, 3]
try:
    world.Send(totals, size)
except MPI.Exception as error:
    print(MPI.Get_library_version()[:4], error.Get_error_class() == MPI.ERR_RANK)
"#;
    let wheel = outside::package("mpi4py", "mpi4py/__init__.py", |folder| {
        let has_pip = outside::can_run("the mpi4py wheel", &["python3", "-m", "pip", "--version"]);
        if has_pip {
            let install = ["-m", "pip", "install", "--only-binary=:all:", "--target"];
            let mut pip = Command::new("python3");
            output_of(pip.args(install).arg(folder).arg("mpi4py==4.1.*"));
        }
        has_pip
    });
    if let Some(wheel) = wheel {
        let job = Job::new("python3", 3).args(["-c", SCRIPT]);
        run_on_weft(job.env("PYTHONPATH", wheel)).printed("Weft True");
    }
}
