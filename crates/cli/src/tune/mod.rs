//! `weft tune`: runs a measuring job for each number of ranks, and keeps the rules that they find.

mod measure;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, iter, thread};

use anyhow::{Context, Result, anyhow, ensure};
use clap::value_parser;
use weft_core::coll::{Rule, Table};
use weft_core::settings::{Bytes, Value};

#[derive(clap::Args)]
pub struct Options {
    /// The job sizes to measure. Each also stands for those down to just over half of it
    /// [default: 2, 4, 8 and so on, up to the number of CPUs]
    #[arg(short = 'n', long, value_name = "N,...", value_delimiter = ',', value_parser = value_parser!(u32).range(2..))]
    ranks: Vec<u32>,
    /// The largest block to measure
    #[arg(long, value_name = "BYTES", default_value = "4M", value_parser = parse_largest)]
    largest: usize,
    /// The time spent on each algorithm at each size
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u64).range(1..=60_000))]
    milliseconds: u64,
    /// The table to add to [default: $WEFT_COLL_TABLE, or ~/.config/weft/collectives.txt]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Options for mpiexec, such as hosts
    #[arg(last = true)]
    mpiexec_options: Vec<String>,
    /// This process is a rank of a measuring job.
    #[arg(long, hide = true)]
    rank_of_job: bool,
}

fn parse_largest(text: &str) -> Result<usize, String> {
    match Bytes::parse(text)
        .map_err(|expected| format!("it must be {expected}"))?
        .0
    {
        bytes @ measure::SMALLEST..=measure::LARGEST_BUFFER => Ok(bytes),
        _ => Err(format!(
            "it must be from {} bytes to 64M",
            measure::SMALLEST
        )),
    }
}

pub fn run(options: &Options) -> Result<()> {
    if options.rank_of_job {
        return measure::run(options.largest, options.milliseconds);
    }
    let from_setting = env::var_os("WEFT_COLL_TABLE").filter(|path| !path.is_empty());
    let path = options
        .output
        .clone()
        .or(from_setting.map(PathBuf::from))
        .or_else(Table::default_path);
    let path = path.context("there is no home folder for the table; name a file with --output")?;
    // The table is replaced by renaming, which must not replace a link to it or a device.
    let path = path.canonicalize().unwrap_or(path);
    ensure!(
        path.is_file() || path.symlink_metadata().is_err(),
        "{} is not a regular file",
        path.display()
    );
    // A table that cannot be read or written is reported before the measuring, not after it.
    add_rules(&path, &[])?;

    let cpus = (thread::available_parallelism()?.get() as u32).max(2);
    let doublings = iter::successors(Some(2), |&ranks| {
        (ranks < cpus).then(|| cpus.min(2 * ranks))
    });
    let job_sizes = if options.ranks.is_empty() {
        doublings.collect()
    } else {
        options.ranks.clone()
    };
    for ranks in job_sizes {
        let rules = measure_job(options, ranks)?.rules;
        add_rules(&path, &rules)?;
        eprintln!(
            "Wrote {} rules for {ranks} ranks to {}",
            rules.len(),
            path.display()
        );
    }
    Ok(())
}

fn measure_job(options: &Options, ranks: u32) -> Result<Table> {
    let weft = env::current_exe()?;
    let mpiexec = weft.with_file_name("mpiexec");
    let job = Command::new(&mpiexec)
        .args(&options.mpiexec_options)
        .args(["-n", &ranks.to_string()])
        .arg(weft)
        .args([
            "tune",
            "--rank-of-job",
            "--largest",
            &options.largest.to_string(),
        ])
        .args(["--milliseconds", &options.milliseconds.to_string()])
        .stdin(Stdio::null())
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {}", mpiexec.display()))?;
    ensure!(
        job.status.success(),
        "the job of {ranks} ranks failed ({})",
        job.status
    );
    Table::parse(&String::from_utf8_lossy(&job.stdout))
        .map_err(|cause| anyhow!("the job's output is not a table: {cause}"))
}

/// Puts `rules` first, where they win. The file keeps its other lines, but for those they replace.
fn add_rules(path: &Path, rules: &[Rule]) -> Result<()> {
    let new = Table {
        rules: rules.to_vec(),
    }
    .to_string();
    let mut text = new.clone();
    if path.exists() {
        let same_case = |old: &Rule| {
            rules.iter().any(|rule| {
                (rule.collective, rule.shape, &rule.ranks)
                    == (old.collective, old.shape, &old.ranks)
            })
        };
        Table::read(path)?;
        for line in Table::lines(&String::from_utf8_lossy(&fs::read(path)?)) {
            let is_replaced =
                Table::parse(line).is_ok_and(|table| table.rules.iter().any(same_case));
            if !is_replaced && new.lines().next() != Some(line) {
                text.extend([line, "\n"]);
            }
        }
    }
    // Jobs that start meanwhile see the old table or the new one.
    let draft = path.with_added_extension(std::process::id().to_string());
    fs::create_dir_all(path.with_file_name(""))
        .and_then(|()| fs::write(&draft, text))
        .and_then(|()| fs::rename(&draft, path))
        .with_context(|| format!("cannot write {}", path.display()))
}
