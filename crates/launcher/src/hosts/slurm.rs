//! The hosts of the Slurm allocation that mpiexec runs in.

use std::env;
use std::iter::{repeat, repeat_n};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{Host, parse_slots};

/// Slurm's name for this host, if it is a node.
pub const NODE_NAME: &str = "SLURMD_NODENAME";

/// The allocation's nodes, with a slot for each of their tasks. Empty outside an allocation.
pub fn allocation() -> Result<Vec<Host>> {
    let (Ok(nodes), Ok(tasks)) = (
        env::var("SLURM_JOB_NODELIST"),
        env::var("SLURM_TASKS_PER_NODE"),
    ) else {
        return Ok(Vec::new());
    };
    let slots = expand_counts(&tasks).with_context(|| format!("SLURM_TASKS_PER_NODE={tasks}"))?;
    // Inside a step the counts are the step's, which may have fewer nodes than the job.
    let slots = slots.chain(repeat(1));
    let hosts = expand_names(&nodes)?.into_iter().zip(slots);
    Ok(hosts.map(|(name, slots)| Host::new(name, slots)).collect())
}

/// Expands a list such as `node[01-16]`.
fn expand_names(list: &str) -> Result<Vec<String>> {
    if !list.contains('[') {
        return Ok(list.split(',').map(Into::into).collect());
    }
    let output = Command::new("scontrol")
        .args(["show", "hostnames", list])
        .output();
    let output = output.context("cannot run scontrol to list the allocation's nodes")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "scontrol failed: {complaint}");
    Ok(String::from_utf8(output.stdout)?
        .lines()
        .map(Into::into)
        .collect())
}

/// Expands `4(x2),3` to 4, 4, 3.
pub(super) fn expand_counts(text: &str) -> Result<impl Iterator<Item = u32> + use<>> {
    let mut runs = Vec::new();
    for run in text.split(',') {
        let repeated = run.strip_suffix(')').and_then(|run| run.split_once("(x"));
        let (count, times) = repeated.unwrap_or((run, "1"));
        runs.push(repeat_n(parse_slots(count)?, parse_slots(times)? as usize));
    }
    Ok(runs.into_iter().flatten())
}
