//! Programs that others have built. One binary runs on every MPI that has its ABI.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::contenders::install_from_conda;
use super::times::{Row, Times};
use crate::{packages, python, workspace};

/// One job.
#[derive(PartialEq)]
pub struct Program {
    /// Its words. `PEERS/` starts a path among the peers, and `HERE/` one in `benches/prebuilt`.
    command: &'static str,
    output: Output,
}

#[derive(PartialEq)]
enum Output {
    /// As `benches/harness.c` prints them.
    Rows,
    /// The tables of Intel's MPI Benchmarks.
    Imb,
    /// The job is one row, timed from start to exit. It must print `proof`.
    WholeJob {
        row: [&'static str; 2],
        proof: &'static str,
    },
}

const fn whole_job(row: [&'static str; 2], command: &'static str, proof: &'static str) -> Program {
    let output = Output::WholeJob { row, proof };
    Program { command, output }
}

pub const APPLICATIONS: &[Program] = &[
    whole_job(
        ["PETSc", "CG on 100 x 100"],
        "./petsc -da_grid_x 100 -da_grid_y 100 -ksp_type cg -pc_type jacobi -ksp_max_it 999 -solves 100",
        "result: peak 751.3",
    ),
    whole_job(
        ["PETSc", "multigrid on 400 x 400"],
        "./petsc -da_grid_x 400 -da_grid_y 400 -ksp_type cg -pc_type gamg",
        "result: peak 11846.",
    ),
    whole_job(
        ["ScaLAPACK", "LU tests"],
        "/usr/lib/x86_64-linux-gnu/scalapack/mpich-tests/xdlu",
        " 18 tests completed and passed",
    ),
    whole_job(
        ["h5py", "100 MB of fields"],
        "PEERS/h5py/bin/python HERE/h5py_fields.py",
        "all fields are right",
    ),
];

/// The wheel chooses its ABI as it starts, and so runs on Open MPI too.
pub const MPI4PY: &[Program] = &[Program {
    command: "PYTHONPATH=PEERS/mpi4py python3 HERE/python_calls.py",
    output: Output::Rows,
}];

pub const IMB: &[Program] = &[Program {
    command: "PEERS/impi_rt/bin/IMB-MPI1 -msglen HERE/lengths.txt -iter 200 -off_cache -1 \
              PingPong PingPing Sendrecv Exchange Biband Allreduce Reduce Allgather Alltoall Bcast",
    output: Output::Imb,
}];

/// Installs into `peers` what these programs need and it lacks.
pub fn install(peers: &Path) -> Result<()> {
    packages::ensure(&[packages::SCALAPACK, python::PIP])?;
    let petsc = ["petsc=3.25.6=real*", "fftw=3.3.*=mpi_mpich*"];
    install_from_conda(&peers.join("petsc"), &petsc)?;
    install_from_conda(&peers.join("h5py"), &["h5py=3.16.0=mpi_mpich*"])?;
    let wheel = peers.join("mpi4py");
    if wheel.exists() {
        return Ok(());
    }
    let install = ["-m", "pip", "install", "--only-binary=:all:", "--target"];
    let mut pip = Command::new("python3");
    workspace::run(pip.args(install).arg(wheel).arg("mpi4py==4.1.*"))
}

/// Puts the applications' driver and input in the folder where jobs run.
pub fn prepare_applications(peers: &Path, built: &Path) -> Result<()> {
    let root = workspace::root();
    fs::copy(root.join("benches/prebuilt/LU.dat"), built.join("LU.dat"))?;
    let mut mpicc = Command::new(peers.join("petsc/bin/mpicc"));
    mpicc.env("MPICH_CC", "cc").current_dir(built);
    mpicc.arg(root.join("tests/c/libraries/petsc.c"));
    workspace::run(mpicc.args(["-o", "petsc", "-lpetsc", "-Wl,--allow-shlib-undefined"]))
}

impl Program {
    /// When to end a job that hangs. These programs bound no row's time themselves.
    pub fn seconds(&self) -> u32 {
        match self.output {
            Output::WholeJob { .. } => 15,
            Output::Rows | Output::Imb => 120,
        }
    }

    pub fn words(&self, peers: &Path) -> impl Iterator<Item = String> {
        let here = workspace::root().join("benches/prebuilt");
        let [peers, here] = [peers, &here].map(|folder| format!("{}/", folder.display()));
        let words = self.command.split_whitespace();
        words.map(move |word| match word.contains("PEERS/") {
            true => word.replace("PEERS/", &peers),
            false => word.replace("HERE/", &here),
        })
    }

    /// Adds the rows of a job that took `microseconds`, or failed.
    pub fn read(&self, printed: &str, microseconds: Option<f64>, times: &mut Times) -> Result<()> {
        match self.output {
            Output::Rows => times.read_rows(printed),
            Output::Imb => read_imb(printed, times),
            Output::WholeJob { row, proof } => {
                ensure!(printed.contains(proof), "no '{proof}' in:\n{printed}");
                let [kind, size] = row.map(String::from);
                if let Some(microseconds) = microseconds {
                    times.add(Row { kind, size }, microseconds);
                }
            }
        }
        Ok(())
    }
}

/// Takes the slowest rank's time, or else the inverse of a message rate.
fn read_imb(printed: &str, times: &mut Times) {
    for table in printed.split("# Benchmarking ").skip(1) {
        let kind = table.split_whitespace().next().unwrap_or_default();
        let lines = table
            .lines()
            .map(|it| Vec::from_iter(it.split_whitespace()));
        let mut lines = lines.skip_while(|words| words.first() != Some(&"#bytes"));
        let heads = lines.next().unwrap_or_default();
        let is_time = |head: &&str| matches!(*head, "t[usec]" | "t_max[usec]" | "Msg/sec");
        let Some(column) = heads.iter().position(is_time) else {
            continue;
        };
        for words in lines.take_while(|words| !words.is_empty()) {
            let Some(Ok(value)) = words.get(column).map(|word| word.parse::<f64>()) else {
                continue;
            };
            let (kind, size) = (kind.to_owned(), format!("{} B", words[0]));
            let is_rate = heads[column] == "Msg/sec";
            times.add(
                Row { kind, size },
                if is_rate { 1e6 / value } else { value },
            );
        }
    }
}
