//! `weft report`: a trace as one HTML page.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

#[derive(clap::Args)]
pub struct Options {
    /// The folder that was given to `mpiexec --trace`
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Where to write the page [default: DIR/report.html]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(Options { folder, output }: &Options) -> Result<()> {
    let folder = match folder.ends_with(weft_report::ANCHOR) {
        true => std::path::absolute(folder)?.with_file_name(""),
        false => folder.clone(),
    };
    let page = weft_report::page(&folder)?;
    let file = output.clone().unwrap_or_else(|| folder.join("report.html"));
    let is_of_an_archive = ["otf2", "def", "evt"]
        .iter()
        .any(|it| file.extension() == Some(it.as_ref()));
    ensure!(
        !is_of_an_archive,
        "{} is named like a part of a trace; choose another name for the page",
        file.display()
    );
    std::fs::write(&file, page).with_context(|| format!("cannot write {}", file.display()))?;
    Ok(writeln!(io::stdout(), "{}", file.display())?)
}
