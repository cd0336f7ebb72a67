//! What to run, and where.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use weft_topology::{Machine, Policy};

use crate::command_line::{CommandLine, MAX_RANKS};
use crate::output;

pub struct Program {
    /// Its name, then its arguments.
    pub words: Vec<OsString>,
    pub ranks: u32,
    pub directory: Option<PathBuf>,
    pub search_path: Option<OsString>,
    /// Later entries win.
    pub variables: Vec<(OsString, OsString)>,
}

pub struct Plan {
    /// In rank order.
    pub programs: Vec<Program>,
    /// The host of each node.
    pub hosts: Vec<String>,
    /// The node of each rank.
    pub nodes: Vec<u32>,
    pub universe_size: u32,
    pub policy: Policy,
    pub report_bindings: bool,
    pub tag_output: bool,
    /// Whether rank 0's unfinished lines may be prompts that someone is waiting to see.
    pub show_prompts: bool,
}

impl Plan {
    pub fn new(command_line: CommandLine, machine: &Machine) -> Result<Self> {
        let CommandLine { job, programs } = command_line;
        for parameter in &job.mca {
            output::say(format_args!("ignoring Open MPI's parameter {parameter}"));
        }
        let slots = machine.cores().len() as u32;
        let default_ranks = if programs.len() == 1 { slots } else { 1 };
        let programs = programs.into_iter().map(|program| {
            let assignments = job.export.iter().chain(&job.genv).chain(&program.env);
            Ok(Program {
                variables: variables(assignments)?,
                words: program.words,
                ranks: program.ranks.unwrap_or(default_ranks),
                directory: program.wdir,
                search_path: program.path,
            })
        });
        let programs = programs.collect::<Result<Vec<_>>>()?;
        let size: u64 = programs.iter().map(|p| u64::from(p.ranks)).sum();
        ensure!(
            size <= MAX_RANKS.into(),
            "{size} ranks are more than the limit of {MAX_RANKS}"
        );
        Ok(Self {
            programs,
            hosts: vec![this_host()?],
            nodes: vec![0; size as usize],
            universe_size: slots.max(size as u32),
            policy: job.bind_to,
            report_bindings: job.report_bindings,
            tag_output: job.tag_output,
            show_prompts: !output::stdout_is_a_file(),
        })
    }

    pub fn host_of(&self, rank: u32) -> &str {
        &self.hosts[self.nodes[rank as usize] as usize]
    }

    /// The rank and the program's index of each rank of a node.
    pub fn ranks_of(&self, node: u32) -> Vec<(u32, usize)> {
        let programs = self.programs.iter().enumerate();
        let indices = programs.flat_map(|(index, p)| std::iter::repeat_n(index, p.ranks as usize));
        (0..)
            .zip(indices)
            .filter(|&(rank, _)| self.nodes[rank as usize] == node)
            .collect()
    }
}

fn this_host() -> Result<String> {
    let name = rustix::system::uname().nodename().to_owned();
    name.into_string().context("this host's name is not text")
}

fn variables<'a>(words: impl Iterator<Item = &'a OsString>) -> Result<Vec<(OsString, OsString)>> {
    let mut variables = Vec::new();
    for word in words {
        let (name, value) = split_assignment(word);
        ensure!(!name.is_empty(), "the variable in {word:?} has no name");
        // A bare name asks for the inherited value, which the ranks get anyway.
        variables.extend(value.map(|value| (name.into(), value.into())));
    }
    Ok(variables)
}

/// Splits `NAME=VALUE` at its first `=`, if it has one.
pub fn split_assignment(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut parts = word
        .as_bytes()
        .splitn(2, |&byte| byte == b'=')
        .map(OsStr::from_bytes);
    (parts.next().unwrap_or_default(), parts.next())
}
