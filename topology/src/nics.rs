//! Where a node's network devices are attached.

use std::fmt;

use crate::{Level, Locality};

/// A network or RDMA device, under the name that the system gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Nic {
    pub name: String,
    /// That of the CPUs nearest to it.
    pub locality: Locality,
}

/// How far a device is from a rank, nearest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Distance {
    SameNumaNode,
    SamePackage,
    /// The device is virtual, or the rank is not bound to one package.
    Unknown,
    OtherPackage,
}

impl Distance {
    /// From a rank to the device called `name`.
    pub fn between(rank: &Locality, name: &str, nics: &[Nic]) -> Self {
        let Some(Nic { locality, .. }) = nics.iter().find(|nic| nic.name == name) else {
            return Self::Unknown;
        };
        match (rank.domain(Level::Package), locality.domain(Level::Package)) {
            _ if rank.shares(locality, Level::NumaNode) => Self::SameNumaNode,
            (Some(mine), Some(its)) if mine == its => Self::SamePackage,
            (Some(_), Some(_)) => Self::OtherPackage,
            _ => Self::Unknown,
        }
    }

    /// The place in `names` of the device nearest to a rank. Among equals, ranks take turns.
    pub fn nearest(rank: &Locality, local_rank: u32, names: &[String], nics: &[Nic]) -> usize {
        let distance = |place: &usize| Self::between(rank, &names[*place], nics);
        let least = (0..names.len()).map(|place| distance(&place)).min();
        let nearest = Vec::from_iter((0..names.len()).filter(|it| Some(distance(it)) == least));
        nearest[local_rank as usize % nearest.len()]
    }
}

impl Nic {
    /// Reads what `Display` writes.
    pub fn parse(line: &str) -> Option<Self> {
        let (name, locality) = line.split_once(' ')?;
        let (name, locality) = (name.into(), Locality::parse(locality));
        Some(Self { name, locality })
    }
}

impl fmt::Display for Nic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.locality)
    }
}
