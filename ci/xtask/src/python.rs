//! The linter and the type checker of the Python sources.

use anyhow::Result;

use crate::packages::{Package, Sign};
use crate::workspace::{self, command};

pub const VENV: Package = ("python3-venv", Sign::PythonModule("ensurepip"));
pub const PIP: Package = ("python3-pip", Sign::PythonModule("pip"));

pub fn lint() -> Result<()> {
    let environment = workspace::target()?.join("python");
    let tool = |name: &str| command(environment.join("bin").join(name));
    if !environment.join("bin/mypy").exists() {
        workspace::run(command("python3").args(["-m", "venv"]).arg(&environment))?;
        // mpi4py is there for its type stubs.
        let tools = ["ruff==0.14.*", "mypy==1.18.*", "mpi4py==4.1.*"];
        let install = ["-m", "pip", "install", "--quiet", "--only-binary=:all:"];
        workspace::run(tool("python").args(install).args(tools))?;
    }
    workspace::run(tool("ruff").args(["check", "--quiet", "--no-cache", "."]))?;
    let cache = environment.join("mypy-cache");
    workspace::run(
        tool("mypy")
            .args(["--strict", "examples", "benches", "--cache-dir"])
            .arg(cache),
    )
}
