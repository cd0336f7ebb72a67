//! The rows of the C programs of the same names, in safe Rust. `cargo xtask bench` compares them.

#![forbid(unsafe_code)]

mod collective;
mod datatype;
mod harness;
mod io;
mod p2p;
mod rma;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

use harness::Bench;

#[derive(Clone, Copy, ValueEnum)]
enum Group {
    P2p,
    Collective,
    Rma,
    Datatype,
    Io,
}

#[derive(Parser)]
struct Options {
    group: Group,
    /// Run only the rows whose names match
    #[arg(short, default_value = "^")]
    rows: regex_lite::Regex,
    /// The milliseconds for each row
    #[arg(short, default_value_t = 30)]
    time: u32,
}

fn main() -> Result<()> {
    let options = Options::parse();
    weft::run(|world| {
        ensure!(world.size() == 2, "the rows need 2 ranks");
        let bench = Bench::new(world, options.rows, f64::from(options.time) / 1e3)?;
        Ok(match options.group {
            Group::P2p => p2p::run(&bench),
            Group::Collective => collective::run(&bench),
            Group::Rma => rma::run(&bench),
            Group::Datatype => datatype::run(&bench),
            Group::Io => io::run(&bench),
        }?)
    })
}
