//! The `weft` command.

mod environment;
mod info;
mod locate;
mod manuals;
mod report;
mod transports;
mod tune;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Inspects and sets up a Weft installation.
#[derive(Parser)]
#[command(name = "weft", version)]
enum Command {
    /// Show the version, this host's topology and transports, and the settings
    Info(info::Options),
    /// Print the shell commands that put this Weft in use: eval "$(weft env)"
    Env,
    /// Measure the algorithms for collectives, and write the table that jobs then use
    Tune(tune::Options),
    /// Turn a trace into one HTML page with a timeline, a communication matrix and a profile
    Report(report::Options),
    #[command(hide = true)]
    Manuals { share: PathBuf },
    #[command(hide = true)]
    Locate {
        cpu_lists: Vec<String>,
        #[arg(long)]
        nics: bool,
    },
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Info(options) => info::run(&options),
        Command::Tune(options) => tune::run(&options),
        Command::Manuals { share } => manuals::run(&share, Command::command()),
        Command::Report(options) => report::run(&options),
        Command::Env => environment::run(),
        Command::Locate { nics: true, .. } => locate::nics(),
        Command::Locate { cpu_lists, .. } => locate::run(&cpu_lists),
    };
    let is_unread = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match outcome {
        Err(error) if !error.downcast_ref().is_some_and(is_unread) => {
            eprintln!("weft: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
