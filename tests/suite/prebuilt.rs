//! Programs that others built for MPICH's ABI, run unchanged.

mod libraries;

use std::process::Command;

use tempfile::TempDir;
use weft_tests::{Finished, Job, output_of, outside, repository};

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

#[test]
fn parallel_h5py() {
    const SCRIPT: &str = r#"
import h5py, numpy
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
whole = numpy.arange(300 * 400, dtype="f8").reshape(300, 400)
layouts = {"plain": {}, "chunked": {"chunks": (64, 50)}, "zipped": {"compression": "gzip"}}
with h5py.File("arrays.h5", "w", driver="mpio", comm=world) as file:
    for name, layout in layouts.items():
        data = file.create_dataset(name, whole.shape, "f8", **layout)
        with data.collective:
            data[:, rank::size] = whole[:, rank::size]
    file.create_dataset("independent", whole.shape, "f8")[rank::size] = whole[rank::size]
with h5py.File("arrays.h5", "r", driver="mpio", comm=world) as file:
    for data in file.values():
        with data.collective:
            assert (data[rank::size, 5:] == whole[rank::size, 5:]).all()
if rank == 0:
    with h5py.File("arrays.h5", "r") as serial:
        print("right:", sum((data[:] == whole).all() for data in serial.values()))
"#;
    let Some(prefix) = outside::conda("h5py", "3.16.0=mpi_mpich*", "bin/h5dump") else {
        return;
    };
    let folder = TempDir::new().expect("a folder for the file");
    let job = Job::new(prefix.join("bin/python"), 3).args(["-c", SCRIPT]);
    run_on_weft(job.in_folder(folder.path())).printed("right: 4");
}

#[test]
fn pnetcdf() {
    let Some(prefix) = outside::conda("libpnetcdf", "1.14.1=mpi_mpich*", "bin/ncvalidator") else {
        return;
    };
    let (folder, sources) = (TempDir::new().unwrap(), repository().join("tests/c"));
    let program = folder.path().join("pnetcdf");
    let mut mpicc = Command::new(prefix.join("bin/mpicc"));
    mpicc.env("MPICH_CC", "cc").arg("-I").arg(&sources);
    mpicc.arg(sources.join("io/pnetcdf.c")).arg("-lpnetcdf");
    mpicc.args(["-Xlinker", "-rpath", "-Xlinker"]);
    mpicc.arg(prefix.join("lib"));
    output_of(mpicc.arg("-o").arg(&program));
    Job::new(&program, 4).in_folder(folder.path()).passes();
    output_of(Command::new(prefix.join("bin/ncvalidator")).arg(folder.path().join("field.nc")));
}
