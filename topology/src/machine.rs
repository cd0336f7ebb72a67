//! The CPUs of a node that a job may use.

use crate::{Level, Locality};

/// One hardware thread.
#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    /// The operating system's number for it.
    pub number: u32,
    pub locality: Locality,
}

/// The allowed CPUs of a node.
#[derive(Clone, Debug)]
pub struct Machine {
    /// Not empty. In the order of hwloc's tree, so the CPUs of one object are adjacent.
    pub cpus: Vec<Cpu>,
    /// False for a machine described by `HWLOC_SYNTHETIC` or `HWLOC_XMLFILE`, which cannot be bound to.
    pub is_real: bool,
}

impl Machine {
    /// The allowed CPUs of each object at a level. Empty if the node has no such objects.
    pub fn objects(&self, level: Level) -> Vec<&[Cpu]> {
        self.cpus
            .chunk_by(|a, b| a.locality.shares(&b.locality, level))
            .filter(|cpus| cpus[0].locality.domain(level).is_some())
            .collect()
    }

    /// The cores. Where the system shows none, each hardware thread counts as one.
    pub fn cores(&self) -> Vec<&[Cpu]> {
        self.cpus
            .chunk_by(|a, b| a.locality.shares(&b.locality, Level::Core))
            .collect()
    }
}

/// Writes numbers as Linux writes CPU lists: `0-3,8`.
pub fn range_list(numbers: impl IntoIterator<Item = u32>) -> String {
    let mut numbers: Vec<u32> = numbers.into_iter().collect();
    numbers.sort_unstable();
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}
