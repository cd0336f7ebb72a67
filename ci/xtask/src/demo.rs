//! `cargo xtask demo`: compiles and runs the example solver as a user would.

use anyhow::Result;

use crate::install;
use crate::workspace::{self, command};

pub fn run() -> Result<()> {
    let bin = install::for_development()?.join("bin");
    let solver = workspace::target()?.join("poisson");

    eprintln!("$ mpicc -O2 examples/poisson.c -lm -o {}", solver.display());
    let arguments = ["-O2", "examples/poisson.c", "-lm", "-o"];
    workspace::run(command(bin.join("mpicc")).args(arguments).arg(&solver))?;

    eprintln!("$ mpiexec -n 4 {}", solver.display());
    workspace::run(command(bin.join("mpiexec")).args(["-n", "4"]).arg(&solver))?;

    let weft = bin.join("weft");
    eprintln!("To use this build in your shell: eval \"$({weft:?} env)\"");
    Ok(())
}
