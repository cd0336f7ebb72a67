//! What to run, and where.

use std::ffi::OsString;
use std::num::NonZeroU32;

use anyhow::{Context, Error, Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use weft_bootstrap::Secret;
use weft_bootstrap::variables::{LAUNCH_AGENT, LAUNCH_METHOD, SPARE_SLOTS};
use weft_topology::{BindError, Binding, Level, Machine, Policy};

use crate::command_line::{CommandLine, JobOptions, MAX_RANKS, split_assignment};
use crate::hosts::{self, Host, MapBy, Placement, Slots};
use crate::output;
use crate::parent::Parent;

#[derive(Serialize, Deserialize)]
pub struct Program {
    /// Its name, then its arguments.
    pub words: Vec<OsString>,
    pub ranks: u32,
    pub directory: Option<OsString>,
    pub search_path: Option<OsString>,
    /// Later entries win.
    pub variables: Vec<(OsString, OsString)>,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// In rank order.
    pub programs: Vec<Program>,
    /// The host of each node.
    pub hosts: Vec<String>,
    /// The node of each rank.
    pub nodes: Vec<u32>,
    pub universe_size: u32,
    pub secret: Secret,
    /// The port at which the job was spawned, or nothing.
    pub parent_port: String,
    /// A [`Policy`], as text.
    pub binding: String,
    /// How many of a host's ranks go to each object of a [`Level`], which is named.
    pub ranks_per_object: Option<(NonZeroU32, String)>,
    /// The rank that reads mpiexec's standard input.
    pub reader: Option<u32>,
    pub report_bindings: bool,
    pub tag_output: bool,
    /// The ranks whose unfinished lines may be prompts that someone is waiting to see.
    pub prompters: Vec<u32>,
}

impl Plan {
    pub fn new(
        command_line: &CommandLine,
        machine: &Machine,
        allocation: &[Host],
        parent: Option<&Parent>,
    ) -> Result<Self> {
        let job = &command_line.job;
        for parameter in job.mca.iter().filter(|_| !job.quiet) {
            output::say(format_args!("ignoring Open MPI's parameter {parameter}"));
        }
        let mut map_by = job.map_by.unwrap_or_default();
        if let Some((each, level)) = map_by.ranks_per_object {
            // The hosts are taken to be like this one.
            let objects = NonZeroU32::new(machine.objects(level).len() as u32);
            let objects = objects.ok_or(BindError::MissingLevel(level))?;
            map_by.ranks_per_node = Some(each.saturating_mul(objects));
        }
        map_by.ranks_per_node = job.ppn.or(map_by.ranks_per_node);
        // Slurm may know this host by another of its names.
        let own_entry = allocation
            .iter()
            .find(|host| hosts::is_this_host(&host.name));
        let own_name = own_entry.map_or_else(weft_bootstrap::host_name, |host| host.name.clone());
        let inherited = std::env::var(SPARE_SLOTS).unwrap_or_default();
        let spare = parent.filter(|_| job.hostfile.is_none() && !inherited.is_empty());
        let hosts = match &job.hostfile {
            Some(file) => hosts::read_file(file)?,
            None if spare.is_some() => hosts::parse_list(&inherited)?,
            None if allocation.is_empty() || parent.is_some() => {
                vec![Host::new(&own_name, local_slots(machine, job, map_by)?)]
            }
            None => allocation.to_vec(),
        };

        let for_all = [&job.genvlist[..], &job.genv, &tool_settings(job)?].concat();
        let mut slots = Slots::new(hosts, map_by, &own_name)?;
        slots.skip(spare.map_or(0, |parent| parent.busy_slots));
        let (mut programs, mut placement) = (Vec::new(), Placement::default());
        for options in &command_line.programs {
            if !options.host.is_empty() {
                slots = Slots::new(
                    hosts::parse_list(&options.host.join(","))?,
                    map_by,
                    &own_name,
                )?;
            }
            let default_ranks = if command_line.programs.len() == 1 {
                slots.count()
            } else {
                1
            };
            let ranks = options.ranks.map_or(default_ranks, u64::from);
            let size = placement.nodes.len() as u64 + ranks;
            ensure!(
                size <= MAX_RANKS.into(),
                "{size} ranks are more than the limit of {MAX_RANKS}"
            );
            placement.extend(&mut slots, ranks as u32)?;
            if let Some(rule) = job.rank_by {
                placement.renumber(ranks as u32, rule);
            }
            let given = [&for_all, &options.envlist, &options.export, &options.env];
            programs.push(Program {
                words: options.words.clone(),
                ranks: ranks as u32,
                directory: options.wdir.clone(),
                search_path: options.path.clone(),
                variables: variables(given.into_iter().flatten())?,
            });
        }
        let (reader, size) = (job.stdin.0, placement.nodes.len());
        if let Some(rank) = reader {
            ensure!(
                (rank as usize) < size,
                "--stdin {rank} is not a rank of a job of {size}"
            );
        }
        let for_spawning = spawn_variables(job, slots.spare(&own_name));
        for program in &mut programs {
            program.variables.extend_from_slice(&for_spawning);
        }
        Ok(Self {
            programs,
            parent_port: parent.map(|it| it.port.clone()).unwrap_or_default(),
            reader,
            ranks_per_object: (map_by.ranks_per_object)
                .map(|(each, level)| (each, level.name().into())),
            universe_size: job
                .universe_size
                .map_or(slots.count(), u64::from)
                .clamp(placement.nodes.len() as u64, MAX_RANKS.into())
                as u32,
            hosts: placement.hosts,
            nodes: placement.nodes,
            secret: weft_bootstrap::random().context("cannot make the job's secret")?,
            binding: map_by
                .cores_per_rank
                .map_or(job.bind_to, Policy::Cores)
                .to_string(),
            report_bindings: job.report_bindings,
            tag_output: job.tag_output,
            prompters: match output::stdout_is_a_file() {
                true => Vec::new(),
                false => [0].into_iter().chain(reader).collect(),
            },
        })
    }

    /// The node whose rank reads mpiexec's standard input.
    pub fn reading_node(&self) -> Option<u32> {
        self.reader.map(|rank| self.nodes[rank as usize])
    }

    /// The binding of each of a host's ranks.
    pub fn bindings(&self, machine: &Machine, ranks: usize) -> Result<Vec<Binding>> {
        let policy = self.binding.parse().map_err(Error::msg)?;
        let rule = self
            .ranks_per_object
            .as_ref()
            .filter(|_| policy != Policy::None);
        Ok(
            match rule.and_then(|(each, name)| Some((each, Level::from_name(name)?))) {
                Some((each, level)) => {
                    machine.bind_within(level, each.get() as usize, policy, ranks)?
                }
                None => machine.bind(policy, ranks)?,
            },
        )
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

/// What the mpiexec of a spawned job needs to know of this one's hosts.
fn spawn_variables(job: &JobOptions, spare_slots: String) -> Vec<(OsString, OsString)> {
    let is_needed = !spare_slots.is_empty() || std::env::var_os(SPARE_SLOTS).is_some();
    let method = job.launcher.and_then(|it| it.to_possible_value());
    let variables = [
        (SPARE_SLOTS, is_needed.then_some(spare_slots)),
        (LAUNCH_METHOD, method.map(|it| it.get_name().into())),
        (LAUNCH_AGENT, job.launch_agent.clone()),
    ];
    let given = |(name, value): (&str, Option<String>)| Some((name.into(), value?.into()));
    variables.into_iter().filter_map(given).collect()
}

/// How many ranks this host has room for.
fn local_slots(machine: &Machine, job: &JobOptions, map_by: MapBy) -> Result<u32> {
    let mut cpus = match job.use_hwthread_cpus {
        true => machine.cpus.len(),
        false => machine.cores().len(),
    };
    if machine.is_real {
        // A container's quota may be less than the cores that it sees.
        cpus = cpus.min(std::thread::available_parallelism()?.get());
    }
    Ok((cpus / map_by.cores_per_rank.map_or(1, usize::from)).max(1) as u32)
}

/// The settings that the tools' flags stand for.
fn tool_settings(job: &JobOptions) -> Result<Vec<OsString>> {
    let mut settings = Vec::new();
    if let Some(folder) = &job.trace {
        // Ranks may have working directories of their own.
        let folder = std::path::absolute(folder).context("cannot use the folder of --trace")?;
        settings.push(["WEFT_TRACE".as_ref(), folder.as_os_str()].join("=".as_ref()));
    }
    settings.extend(job.profile.then(|| "WEFT_PROFILE=1".into()));
    settings.extend(job.check.then(|| "WEFT_CHECK=1".into()));
    Ok(settings)
}

fn variables<'a>(words: impl Iterator<Item = &'a OsString>) -> Result<Vec<(OsString, OsString)>> {
    let mut variables = Vec::new();
    for word in words {
        let (name, value) = split_assignment(word);
        ensure!(!name.is_empty(), "the variable in {word:?} has no name");
        // A bare name asks for the value that it has here.
        let value = value.map(Into::into).or_else(|| std::env::var_os(name));
        variables.extend(value.map(|value| (name.into(), value)));
    }
    Ok(variables)
}
