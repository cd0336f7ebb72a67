//! `cargo xtask bench`: times the programs in `benches/` on Weft and on its peers, side by side.

mod chart;
mod contenders;
mod distance;
mod groups;
mod isolation;
mod library_tools;
mod prebuilt;
mod rounds;
mod table;
mod times;

use std::env;
use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use crate::packages::{self, Sign};
use crate::{install, workspace};
use contenders::Contender;
use distance::Distances;
use groups::{GROUPS, Group, Timed};
use library_tools::Tool;
use table::Table;
use times::{Row, Times};

/// Ends a job that hangs. Each row bounds its own time, so no healthy job comes near it.
const JOB_SECONDS: u32 = 600;
const ALL_ROWS: &str = "^";

#[derive(clap::Args)]
pub struct Options {
    /// The group to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(GROUPS.iter().map(|group| group.name)))]
    group: Option<String>,
    /// Run only the rows whose names match this POSIX extended regular expression
    #[arg(long, value_name = "REGEX", default_value = ALL_ROWS)]
    rows: String,
    /// How many of each MPI's jobs count. One that meets another placement of the cores is run again
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The time spent on each row in each round
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    milliseconds: u32,
    /// The folder that holds the peers [default: $MPI_PEERS, or else target/peers]
    #[arg(long, value_name = "DIR")]
    peers: Option<PathBuf>,
    /// Install the missing peers there first, from conda-forge with micromamba
    #[arg(long)]
    install_peers: bool,
    /// Take the peers' times from earlier runs where there are any: for tuning, never for results
    #[arg(long)]
    reuse_peers: bool,
    /// Measure the Weft that is installed here, instead of building one
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
    /// Also write each group's table to this folder, and draw a chart of all tables there
    #[arg(long, value_name = "DIR", conflicts_with_all = ["rows", "reuse_peers"])]
    save: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    packages::ensure(&[("iproute2", Sign::Program("ip"))])?;
    let root = workspace::root();
    let built = workspace::target()?.join("bench");
    fs::create_dir_all(&built)?;

    let peers = match &options.peers {
        Some(folder) => path::absolute(folder)?,
        None => root.join(env::var_os("MPI_PEERS").unwrap_or("target/peers".into())),
    };
    if options.install_peers {
        contenders::install_peers(&peers)?;
        prebuilt::install(&peers)?;
    }
    let prefix = match &options.prefix {
        Some(prefix) => path::absolute(prefix)?,
        None => install::for_development()?,
    };
    let bench = Bench {
        options,
        sources: &root.join("benches"),
        built: &built,
        weft: Contender::weft(prefix, &peers),
        peers: Contender::peers(&peers),
        peers_folder: &peers,
    };

    let is_chosen = |it: &&Group| options.group.as_ref().is_none_or(|name| name == it.name);
    let groups = GROUPS.iter().filter(is_chosen);
    // While there is still a network to fetch them by.
    (groups.clone().filter_map(Tool::of)).try_for_each(|tool| tool.install())?;

    isolation::keep_to_loopback()?;
    for group in groups {
        isolation::on_cpus(group.cpus, || match group.timed {
            Timed::RowsAgainst(source) => bench.compare_with_program(group, source, "By hand"),
            Timed::RustAgainst(source) => bench.compare_with_program(group, source, "C"),
            Timed::Traced => bench.compare_with_limit(group),
            _ if let Some(tool) = Tool::of(group) => bench.compare_with_tool(group, &tool),
            _ => bench.compare(group),
        })?;
    }
    Ok(())
}

struct Bench<'a> {
    options: &'a Options,
    sources: &'a Path,
    built: &'a Path,
    weft: Contender,
    peers: Vec<Contender>,
    peers_folder: &'a Path,
}

impl Bench<'_> {
    /// Runs the group's rounds and prints its table.
    fn compare(&self, group: &Group) -> Result<()> {
        if group.timed == Timed::Prebuilt(prebuilt::APPLICATIONS) {
            prebuilt::prepare_applications(self.peers_folder, self.built)?;
        }
        self.weft.build(group, self.sources, self.built)?;
        // A trial tells which rows there are.
        let mut trial = Times::default();
        if self.options.reuse_peers || self.options.rows != ALL_ROWS {
            self.run_round(&self.weft, group, &mut trial)?;
            if trial.rows().is_empty() {
                eprintln!("No row of {} matches '{}'.", group.name, self.options.rows);
                return Ok(());
            }
        }
        let takes_part = |peer: &&Contender| peer.takes_part_in(group);
        let rivals: Vec<_> = self.peers.iter().filter(takes_part).collect();
        let mut running = vec![&self.weft];
        for &peer in &rivals {
            let saved = self.saved_times(peer, group);
            let is_saved = |row: &&Row| saved.median(row).is_some();
            if !(self.options.reuse_peers && trial.rows().iter().all(is_saved)) {
                peer.build(group, self.sources, self.built)?;
                running.push(peer);
            }
        }

        let (mut times, distances) = self.take_turns(group, running.len(), |turn, times| {
            let outcome = self.run_round(running[turn], group, times);
            // A peer's failure costs it only the rows that it did not finish.
            if let (Err(error), 1..) = (&outcome, turn) {
                eprintln!("{error:#}");
                return Ok(());
            }
            outcome
        })?;
        let weft = std::mem::take(&mut times[0]);

        let mut peers = Vec::new();
        for &peer in &rivals {
            let turn = running.iter().position(|it| it.name() == peer.name());
            let mut saved = self.saved_times(peer, group);
            if let Some(turn) = turn {
                saved.replace_rows(&times[turn]);
                fs::write(self.saved_path(peer, group), saved.to_string())?;
            }
            peers.push((peer.name(), turn.map_or(saved, |it| times[it].clone())));
        }
        self.report(group, weft, peers, distances)?;
        if running.len() <= rivals.len() {
            println!("Peers' times come from an earlier run, so these ratios are only a guide.\n");
        }
        Ok(())
    }

    /// Runs the group on Weft in turns with the program `source`, and prints the rows of both.
    fn compare_with_program(&self, group: &Group, source: &'static str, name: &str) -> Result<()> {
        let by_hand = Group {
            source,
            timed: Timed::Rows,
            ..*group
        };
        let programs = [group, &by_hand];
        (programs.iter()).try_for_each(|it| self.weft.build(it, self.sources, self.built))?;
        let run =
            |turn: usize, times: &mut Times| self.run_round(&self.weft, programs[turn], times);
        let (mut times, distances) = self.take_turns(group, 2, run)?;
        let (mut weft, rival) = (times.remove(0), times.remove(0));
        weft.keep_rows_of(&rival);
        self.report(group, weft, vec![(name, rival)], distances)
    }

    fn compare_with_tool(&self, group: &Group, tool: &Tool) -> Result<()> {
        self.weft.build(group, self.sources, self.built)?;
        let mut rows = Vec::new();
        let (mut times, distances) = self.take_turns(group, 2, |turn, times| {
            if turn == 0 {
                self.run_round(&self.weft, group, times)?;
                rows = Vec::from_iter(times.rows().into_iter().cloned());
                return Ok(());
            }
            rows.iter().try_for_each(|row| tool.run(row, times))
        })?;
        let (weft, rival) = (times.remove(0), times.remove(0));
        self.report(group, weft, vec![(tool.name, rival)], distances)
    }

    fn compare_with_limit(&self, group: &Group) -> Result<()> {
        const MICROSECONDS_AN_EVENT: f64 = 0.1;
        let (mut weft, mut limit) = (Times::default(), Times::default());
        self.weft.build(group, self.sources, self.built)?;
        for _ in 0..self.options.rounds {
            self.run_round(&self.weft, group, &mut weft)?;
        }
        for row in weft.rows() {
            limit.add(row.clone(), MICROSECONDS_AN_EVENT);
        }
        self.report(group, weft, vec![("Limit", limit)], Distances::default())
    }

    /// Gives each of `turns` contenders its times in all rounds.
    fn take_turns(
        &self,
        group: &Group,
        turns: usize,
        run: impl FnMut(usize, &mut Times) -> Result<()>,
    ) -> Result<(Vec<Times>, Distances)> {
        let rounds = (group.name, self.options.rounds as usize);
        rounds::take_turns(rounds, turns, Distances::measure, run)
    }

    fn report(
        &self,
        group: &Group,
        weft: Times,
        peers: Vec<(&str, Times)>,
        distances: Distances,
    ) -> Result<()> {
        let table = Table {
            group,
            weft,
            peers,
            distances,
        };
        println!("{table}");
        if let Some(folder) = &self.options.save {
            fs::create_dir_all(folder)?;
            let file = folder.join(group.name).with_extension("md");
            fs::write(file, table.to_string())?;
            chart::draw(folder)?;
        }
        Ok(())
    }

    /// Runs the group once and adds the rows that passed their checks to `times`.
    fn run_round(&self, contender: &Contender, group: &Group, times: &mut Times) -> Result<()> {
        if let Timed::Prebuilt(programs) = group.timed {
            let outcomes = programs.iter().map(|program| {
                let program_in = (program, self.peers_folder);
                let job = contender.prebuilt_job(group, program_in, self.built, program.seconds());
                run_job(contender, job, |printed, time| {
                    program.read(printed, time, times)
                })
            });
            // One program's failure does not keep the next from running.
            return Vec::from_iter(outcomes).into_iter().collect();
        }
        let mut job = contender.job(group, self.built, JOB_SECONDS);
        if let Timed::RustAgainst(rows) = group.timed {
            job.arg(rows);
        }
        if group.timed != Timed::WholeJob {
            let rows = match group.timed {
                Timed::AgainstLibrary => library_tools::ROWS,
                _ => &self.options.rows,
            };
            job.args(["-r", rows]);
            job.args(["-t", &self.options.milliseconds.to_string()]);
        }
        let trace = self.built.join("trace");
        if group.timed == Timed::Traced {
            // The last round's, if there was one.
            let _ = fs::remove_dir_all(&trace);
            job.env("WEFT_TRACE", trace);
        }
        run_job(contender, job, |printed, microseconds| {
            times.read_rows(printed);
            if let (Timed::WholeJob, Some(microseconds)) = (&group.timed, microseconds) {
                let (kind, size) = ("start to exit".into(), format!("{} ranks", group.ranks));
                times.add(Row { kind, size }, microseconds);
            }
            Ok(())
        })
    }

    fn saved_path(&self, peer: &Contender, group: &Group) -> PathBuf {
        let file = format!("{} {}.tsv", group.name, peer.name());
        self.built.join(file)
    }

    fn saved_times(&self, peer: &Contender, group: &Group) -> Times {
        Times::parse(&fs::read_to_string(self.saved_path(peer, group)).unwrap_or_default())
    }
}

/// Runs a job, and gives `read` what it printed and, if it succeeded, its microseconds.
fn run_job(
    contender: &Contender,
    mut job: Command,
    read: impl FnOnce(&str, Option<f64>) -> Result<()>,
) -> Result<()> {
    let start = Instant::now();
    let output = job.stdin(Stdio::null()).output();
    let microseconds = start.elapsed().as_secs_f64() * 1e6;
    let output = output.with_context(|| format!("could not start {job:?}"))?;
    let time = output.status.success().then_some(microseconds);
    let outcome = read(&String::from_utf8_lossy(&output.stdout), time);
    ensure!(
        output.status.success(),
        "{} failed ({}): {job:?}\n{}",
        contender.name(),
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    outcome
}
