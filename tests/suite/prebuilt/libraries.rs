//! Numerical libraries that were built for MPICH's ABI give the results that they give on MPICH.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use weft_tests::{Job, output_of, outside, repository};

use super::run_on_weft;

/// Debian's testers, in Fortran over BLACS, factor and solve a system and check the residuals.
#[test]
fn scalapack() {
    // A title, the output, then counted lists: one shape, two block sizes, the right-hand sides and
    // their block size, and one grid. Last come the threshold and whether to estimate the condition.
    const INPUT: &str =
        "'LU'\n'Weft'\n'unused'\n6\n1\n17\n17\n2\n3 8\n1\n2\n1\n1\n1\n2\n2\n1.0\nF\n";
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("LU.dat"), INPUT).unwrap();
    for program in ["xdlu", "xzlu"] {
        let program = Path::new("/usr/lib/x86_64-linux-gnu/scalapack/mpich-tests").join(program);
        let job = Job::new(program, 4).in_folder(folder.path());
        run_on_weft(job.env("OMP_NUM_THREADS", "1"))
            .printed(" 2 tests completed and passed residual checks")
            .printed(" 0 tests completed and failed residual checks");
    }
}

/// A program in `tests/c/libraries`, built by the MPICH that PETSc and FFTW come with.
struct Client {
    prefix: PathBuf,
    folder: TempDir,
}

impl Client {
    fn build(source: &str, libraries: &[&str]) -> Option<Self> {
        let specs = ["petsc=3.25.6=real*", "fftw=3.3.*=mpi_mpich*"];
        let prefix = outside::conda_together("petsc", &specs, "lib/libpetsc.so")?;
        let folder = TempDir::new().unwrap();
        let mut mpicc = Command::new(prefix.join("bin/mpicc"));
        mpicc.env("MPICH_CC", "cc").current_dir(&folder);
        mpicc.arg(repository().join("tests/c/libraries").join(source));
        output_of(mpicc.args(libraries).arg("-Wl,--allow-shlib-undefined"));
        Some(Self { prefix, folder })
    }

    /// Two ranks, because MPICH's spin: more would crawl on a small machine.
    fn agrees_with_mpich(&self, arguments: &str, expected: &str) {
        let program = self.folder.path().join("a.out");
        let on_mpich = output_of(
            Command::new("timeout")
                .arg("120")
                .arg(self.prefix.join("bin/mpiexec.gforker"))
                .args(["-n", "2"])
                .arg(&program)
                .args(arguments.split_whitespace())
                .env("OMP_NUM_THREADS", "1"),
        );
        assert!(on_mpich.contains(expected), "{on_mpich}");
        for (ranks, expected) in [(2, on_mpich.as_str()), (5, expected)] {
            let job = Job::new(&program, ranks).args(arguments.split_whitespace());
            run_on_weft(job.env("OMP_NUM_THREADS", "1")).printed(expected);
        }
    }
}

/// MUMPS is Fortran, and calls ScaLAPACK.
#[test]
fn petsc() {
    let Some(client) = Client::build("petsc.c", &["-lpetsc"]) else {
        return;
    };
    for solver in [
        "-ksp_type cg -pc_type gamg",
        "-ksp_type preonly -pc_type lu -pc_factor_mat_solver_type mumps",
    ] {
        client.agrees_with_mpich(solver, "result: peak 32.30");
    }
}

#[test]
fn fftw() {
    if let Some(client) = Client::build("fftw.c", &["-lfftw3_mpi", "-lfftw3", "-lm"]) {
        client.agrees_with_mpich("", "result: 0 wrong");
    }
}
