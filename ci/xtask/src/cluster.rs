//! `cargo xtask cluster`: checks and times the network between two real nodes.

use std::fs;
use std::path::{self, Path, PathBuf};

use anyhow::Result;

use crate::install;
use crate::workspace::{self, command};

/// Those in `tests/c` that between them take every way through a network.
const CHECKS: &[&str] = &[
    "network/sizes",
    "p2p/random",
    "p2p/threads",
    "datatype/transfers",
    "collectives/intra",
    "rma/transfers",
    "rma/accumulates",
    "rdma/pages",
];
const BENCHMARKS: &[&str] = &["p2p", "rma", "collective"];

#[derive(clap::Args)]
pub struct Options {
    /// Check the Weft that is installed here, instead of building one
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
    /// Options for mpiexec, as in -H node1,node2. The nodes must share this folder
    #[arg(last = true)]
    launch: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let prefix = match &options.prefix {
        Some(prefix) => path::absolute(prefix)?,
        None => install::for_development()?,
    };
    let built = workspace::target()?.join("cluster");
    fs::create_dir_all(&built)?;
    let build_and_run = |sources: &[&str], program: &Path| {
        eprintln!("\n== {}", sources[0]);
        let mut mpicc = command(prefix.join("bin/mpicc"));
        mpicc.args(["-O2", "-D_GNU_SOURCE", "-pthread", "-Itests/c"]);
        workspace::run(mpicc.args(sources).args(["-lm", "-o"]).arg(program))?;
        let mut mpiexec = command(prefix.join("bin/mpiexec"));
        mpiexec.args(&options.launch).env("WEFT_VERBOSE", "1");
        mpiexec.args(["-n", "2", "--map-by", "node", "--timeout", "600"]);
        workspace::run(mpiexec.arg(program))
    };
    for name in CHECKS {
        let program = built.join(name.replace('/', "-"));
        build_and_run(&[&format!("tests/c/{name}.c")], &program)?;
    }
    for name in BENCHMARKS {
        let source = format!("benches/{name}.c");
        build_and_run(&[&source, "benches/harness.c"], &built.join(name))?;
    }
    Ok(())
}
