//! mpiexec's arguments (MPI 5.0, 11.5), in the spellings of the standard, MPICH and Open MPI.
//!
//! Those launchers write long options with one dash and separate programs with `:`, neither of
//! which clap does. So the words are first sorted into the job's options and each program's.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::num::NonZeroU32;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::{Error, ErrorKind};
use clap::{Arg, Args, Command, FromArgMatches, value_parser};
use weft_topology::Policy;

use crate::config_file;
use crate::hosts::{MapBy, RankBy};
use crate::remote::Launcher;

/// The most ranks that one job can have.
pub const MAX_RANKS: u32 = 1 << 24;

#[derive(Args, Debug)]
#[command(next_help_heading = "Options for the whole job")]
pub struct JobOptions {
    /// Set a variable for every rank. Ranks inherit all of mpiexec's variables anyway
    #[arg(long, num_args = 1..=2, value_names = ["NAME", "VALUE"])]
    pub genv: Vec<OsString>,
    /// Pass these variables to every rank, even those that describe a login
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub genvlist: Vec<OsString>,
    /// Read programs and their options from a file, one program a line
    #[arg(long, visible_alias = "app", value_name = "FILE")]
    configfile: Option<PathBuf>,
    /// The rank that reads standard input, or none
    #[arg(long, value_name = "RANK", value_parser = reader, default_value = "0")]
    pub stdin: Reader,
    /// Print no notices
    #[arg(long, short)]
    pub quiet: bool,
    /// share, none, hwthread, core, core:N, l1cache, l2cache, l3cache, numa or socket
    #[arg(long, value_name = "POLICY", default_value_t)]
    pub bind_to: Policy,
    /// Without -n or hosts, start a rank for each hardware thread instead of each core
    #[arg(long)]
    pub use_hwthread_cpus: bool,
    /// Print each rank's host and CPUs before it starts
    #[arg(long)]
    pub report_bindings: bool,
    /// Start each line of output with "[RANK] "
    #[arg(long, short = 'l', visible_alias = "prepend-rank")]
    pub tag_output: bool,
    /// After this long, print the call that each rank waits in and end the job with status 124. 0 is no limit
    #[arg(long, value_name = "SECONDS", value_parser = limit, env = "MPIEXEC_TIMEOUT")]
    timeout: Option<Duration>,
    /// Write an OTF2 trace of the job's calls to DIR/traces.otf2
    #[arg(long, value_name = "DIR")]
    pub trace: Option<PathBuf>,
    /// Print the time and the bytes of each kind of call as the job ends
    #[arg(long)]
    pub profile: bool,
    /// Report errors in the program's use of MPI, such as deadlocks and mismatched types
    #[arg(long)]
    pub check: bool,
    /// Take the hosts from a file of lines such as "NAME:4" or "NAME slots=4"
    #[arg(long, short = 'f', visible_alias = "machinefile", value_name = "FILE")]
    pub hostfile: Option<PathBuf>,
    /// How many ranks each host takes in turn, in place of its slots
    #[arg(long, short = 'N', visible_aliases = ["npernode", "perhost"], value_name = "COUNT")]
    pub ppn: Option<NonZeroU32>,
    /// slot (fill each host in turn), node (deal to the hosts in turn) or ppr:N:UNIT (N to each node, socket, numa...); add :PE=N for N cores a rank
    #[arg(long, value_name = "RULE")]
    pub map_by: Option<MapBy>,
    /// MPI_UNIVERSE_SIZE, which tells a program how many processes to spawn [default: the slots]
    #[arg(
        long,
        visible_alias = "usize",
        value_name = "COUNT",
        env = "MPIEXEC_UNIVERSE_SIZE"
    )]
    pub universe_size: Option<u32>,
    /// Renumber the placed ranks: slot (host by host) or node (one from each host in turn)
    #[arg(long, value_name = "RULE")]
    pub rank_by: Option<RankBy>,
    /// How to reach other hosts [default: slurm in an allocation, else ssh]
    #[arg(long, visible_alias = "bootstrap", value_name = "KIND")]
    #[arg(env = weft_bootstrap::variables::LAUNCH_METHOD)]
    pub launcher: Option<Launcher>,
    /// Reach other hosts with `COMMAND HOST PROGRAM...`
    #[arg(long, visible_alias = "launcher-exec", value_name = "COMMAND")]
    #[arg(env = weft_bootstrap::variables::LAUNCH_AGENT)]
    pub launch_agent: Option<String>,
    /// End the job when another host has been out of contact for this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "30")]
    pub host_timeout: Duration,
    /// Accepted and never needed
    #[arg(long, visible_aliases = ["allow-run-as-root", "genvall", "envall"])]
    oversubscribe: bool,
    /// Open MPI's parameters are ignored, with a notice
    #[arg(long, aliases = ["gmca", "prtemca"], num_args = 1..=2, value_names = ["NAME", "VALUE"])]
    pub mca: Vec<String>,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Options for the program that follows")]
pub struct ProgramOptions {
    /// How many ranks run it [default: one for each slot or core, or 1 if there are several programs]
    #[arg(short = 'n', long = "np", short_alias = 'c', value_name = "COUNT")]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(MAX_RANKS)))]
    pub ranks: Option<u32>,
    /// Set a variable, or pass it on as it is here
    #[arg(short = 'x', value_name = "NAME[=VALUE]")]
    pub export: Vec<OsString>,
    /// Pass these variables on as they are here
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub envlist: Vec<OsString>,
    /// Set a variable
    #[arg(long, num_args = 1..=2, value_names = ["NAME", "VALUE"])]
    pub env: Vec<OsString>,
    /// The hosts for it, and for later programs that name none
    #[arg(
        long,
        short = 'H',
        visible_alias = "hosts",
        value_name = "NAME[:SLOTS],..."
    )]
    pub host: Vec<String>,
    /// Its working directory
    #[arg(long, alias = "wd", value_name = "DIR")]
    pub wdir: Option<OsString>,
    /// Folders to search for it before PATH
    #[arg(long, value_name = "DIR[:DIR...]")]
    pub path: Option<OsString>,
    #[arg(last = true, required = true, hide = true, value_name = "PROGRAM")]
    pub words: Vec<OsString>,
}

#[derive(Debug)]
pub struct CommandLine {
    pub job: JobOptions,
    pub programs: Vec<ProgramOptions>,
}

/// The rank that gets mpiexec's standard input.
#[derive(Clone, Copy, Debug)]
pub struct Reader(pub Option<u32>);

fn reader(text: &str) -> Result<Reader, &'static str> {
    let rank = (text != "none").then(|| text.parse()).transpose();
    rank.map(Reader).or(Err("expected one rank, or none"))
}

impl JobOptions {
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout.filter(|limit| !limit.is_zero())
    }
}

fn limit(text: &str) -> Result<Duration, &'static str> {
    match text.parse() {
        Ok(0.0) => Ok(Duration::ZERO),
        _ => seconds(text).or(Err("expected a positive number of seconds, or 0 for none")),
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|s| (1e-3..1e9).contains(s));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("expected a positive number of seconds")
}

fn empty_command() -> Command {
    Command::new("mpiexec")
        .version(concat!("(Weft) ", env!("CARGO_PKG_VERSION")))
        .override_usage(
            "mpiexec [OPTIONS] PROGRAM [ARGUMENTS] [: [OPTIONS] PROGRAM [ARGUMENTS]]...",
        )
        .no_binary_name(true)
        .args_override_self(true)
}

/// All of mpiexec's options, for its help, its manual page and shell completions.
pub fn command() -> Command {
    JobOptions::augment_args(ProgramOptions::augment_args(empty_command()))
        .mut_arg("words", |words| words.required(false))
        .about("Runs an MPI job. Long options take one dash or two.")
}

impl CommandLine {
    pub fn parse(words: &[OsString]) -> Result<Self, Error> {
        Self::parse_programs(split_programs(words))
    }

    /// Takes the words of each program, with its options and any of the job's.
    pub fn parse_programs(programs: Vec<Vec<OsString>>) -> Result<Self, Error> {
        let mut program_command = ProgramOptions::augment_args(empty_command());
        let mut whole_command = command();
        whole_command.build();

        let (mut job_words, mut program_words) = (Vec::new(), Vec::new());
        let mut segments = VecDeque::from(programs);
        let mut has_read_file = false;
        while let Some(segment) = segments.pop_front() {
            let (mut rest, mut own_words, mut file) = (segment.as_slice(), Vec::new(), None);
            while let Some((id, option)) = take_option(&whole_command, &mut rest)? {
                if id == "configfile" {
                    file = split_assignment(&option[0]).1.map(PathBuf::from);
                } else if program_command.get_arguments().any(|it| *it.get_id() == id) {
                    own_words.extend(option);
                } else {
                    job_words.extend(option);
                }
            }
            let Some(file) = file else {
                program_words.push([&own_words[..], &["--".into()], rest].concat());
                continue;
            };
            let mut refuse = |cause| whole_command.error(ErrorKind::InvalidValue, cause);
            if std::mem::replace(&mut has_read_file, true) || !rest.is_empty() {
                let cause = "-configfile is given once, and in place of a program";
                return Err(refuse(cause.into()));
            }
            let lines = config_file::read(&file).map_err(|cause| refuse(format!("{cause:#}")))?;
            // The options around the file's name hold for all of its programs.
            for program in lines.iter().flat_map(|line| split_programs(line)).rev() {
                segments.push_front([own_words.clone(), program].concat());
            }
        }

        let job = JobOptions::from_arg_matches(&whole_command.try_get_matches_from(job_words)?)?;
        let programs = program_words.into_iter().map(|words| {
            ProgramOptions::from_arg_matches(&program_command.try_get_matches_from_mut(words)?)
        });
        let programs = programs.collect::<Result<_, _>>()?;
        Ok(Self { job, programs })
    }
}

fn split_programs(words: &[OsString]) -> Vec<Vec<OsString>> {
    words.split(|word| word == ":").map(Vec::from).collect()
}

/// Takes the next option and its values off `rest`, and spells them as clap wants them.
fn take_option(
    command: &Command,
    rest: &mut &[OsString],
) -> Result<Option<(clap::Id, Vec<OsString>)>, Error> {
    let Some(word) = rest
        .first()
        .filter(|w| w.as_encoded_bytes().starts_with(b"-"))
    else {
        return Ok(None);
    };
    *rest = &rest[1..];
    if word == "--" {
        return Ok(None);
    }
    let (name, attached) = split_assignment(word);
    let name = name.to_string_lossy();
    let name = name.trim_start_matches('-');
    let Some(arg) = command.get_arguments().find(|arg| has_name(arg, name)) else {
        return Err(unknown_option(command, word, name));
    };

    let mut values: Vec<OsString> = attached.map(Into::into).into_iter().collect();
    let mut take_value = |values: &mut Vec<OsString>| {
        let missing = || format!("{} needs a value", word.display());
        let value = rest.split_off_first();
        let value = value.ok_or_else(|| command.clone().error(ErrorKind::TooFewValues, missing()));
        value.map(|value| values.push(value.clone()))
    };
    let arity = arg.get_num_args().unwrap_or_default();
    while values.len() < arity.min_values() {
        take_value(&mut values)?;
    }
    // `-env NAME VALUE` is the same as `-env NAME=VALUE`.
    if values.len() < arity.max_values() && !values[0].as_encoded_bytes().contains(&b'=') {
        take_value(&mut values)?;
        values = vec![values.join("=".as_ref())];
    }

    let flag = match arg.get_long() {
        Some(long) => OsString::from(format!("--{long}")),
        None => OsString::from(format!("-{name}")),
    };
    // Attached, so that a value may start with a dash.
    let attach = |value: OsString| [flag.clone(), value].join("=".as_ref());
    let spelt = match values.is_empty() {
        true => vec![flag],
        false => values.into_iter().map(attach).collect(),
    };
    Ok(Some((arg.get_id().clone(), spelt)))
}

fn has_name(arg: &Arg, name: &str) -> bool {
    let mut longs = arg
        .get_all_aliases()
        .into_iter()
        .flatten()
        .chain(arg.get_long());
    let mut shorts = arg
        .get_all_short_aliases()
        .into_iter()
        .flatten()
        .chain(arg.get_short());
    longs.any(|long| long == name) || shorts.any(|short| name.chars().eq([short]))
}

fn unknown_option(command: &Command, word: &OsString, name: &str) -> Error {
    let longs = command.get_arguments().filter_map(Arg::get_long);
    let nearest = longs.min_by_key(|long| strsim::damerau_levenshtein(long, name));
    let hint = nearest
        .filter(|long| strsim::damerau_levenshtein(long, name) <= name.len() / 3)
        .map(|long| format!("; did you mean --{long}?"));
    let message = format!(
        "unknown option {}{}",
        word.display(),
        hint.unwrap_or_default()
    );
    command.clone().error(ErrorKind::UnknownArgument, message)
}

/// Splits `NAME=VALUE` at its first `=`, if it has one.
pub fn split_assignment(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut parts = word
        .as_bytes()
        .splitn(2, |&byte| byte == b'=')
        .map(OsStr::from_bytes);
    (parts.next().unwrap_or_default(), parts.next())
}
