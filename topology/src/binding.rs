//! The rule that gives each of a node's ranks its CPUs.

use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;

use crate::{Cpu, Level, Locality, Machine};

/// The value of `mpiexec --bind-to`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    /// The ranks share out all cores in equal, adjacent parts; if cores are too few, all hardware
    /// threads; if those are too few as well, no rank is bound.
    #[default]
    Share,
    None,
    /// One object each. With more ranks than objects, neighbouring ranks share one.
    To(Level),
    /// This many adjacent cores each.
    Cores(NonZeroUsize),
}

/// The CPUs of one rank.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    /// `None` leaves the rank free to use every allowed CPU.
    pub cpus: Option<Vec<u32>>,
    pub locality: Locality,
}

/// A policy asked for what the node does not have.
#[derive(Debug, thiserror::Error)]
pub enum BindError {
    #[error("cannot bind to {}: hwloc finds none on this host", .0.name())]
    MissingLevel(Level),
    #[error("cannot give {ranks} ranks {each} cores each: the job has {cores} on this host")]
    TooFewCores {
        ranks: usize,
        each: usize,
        cores: usize,
    },
}

impl Machine {
    /// The binding of each of `ranks` local ranks.
    pub fn bind(&self, policy: Policy, ranks: usize) -> Result<Vec<Binding>, BindError> {
        let share_out = |units: Vec<&[Cpu]>| {
            let edge = |rank: usize| rank * units.len() / ranks;
            let part = |rank| Binding::to(&units[edge(rank)..edge(rank + 1)].concat());
            (0..ranks).map(part).collect()
        };
        Ok(match policy {
            Policy::Share if ranks <= self.cores().len() => share_out(self.cores()),
            Policy::Share if ranks <= self.cpus.len() => share_out(self.cpus.chunks(1).collect()),
            Policy::Share | Policy::None => {
                let locality = Binding::to(&self.cpus).locality;
                let cpus = None;
                vec![Binding { cpus, locality }; ranks]
            }
            Policy::To(level) => {
                let objects = self.objects(level);
                if objects.is_empty() {
                    return Err(BindError::MissingLevel(level));
                }
                let used = objects.len().min(ranks);
                let object = |rank| Binding::to(objects[rank * used / ranks]);
                (0..ranks).map(object).collect()
            }
            Policy::Cores(each) => {
                let (mut units, each) = (self.cores(), each.get());
                let cores = units.len();
                if cores / each < ranks {
                    return Err(BindError::TooFewCores { ranks, each, cores });
                }
                units.truncate(ranks * each);
                share_out(units)
            }
        })
    }

    /// Gives `each` ranks to one object of `level` after another, or more if the objects are too
    /// few, and binds them inside it.
    pub fn bind_within(
        &self,
        level: Level,
        each: usize,
        policy: Policy,
        ranks: usize,
    ) -> Result<Vec<Binding>, BindError> {
        let objects = self.objects(level);
        if objects.is_empty() {
            return Err(BindError::MissingLevel(level));
        }
        let (each, mut bindings) = (each.max(ranks.div_ceil(objects.len())), Vec::new());
        for object in &objects[..ranks.div_ceil(each)] {
            let (cpus, is_real) = (object.to_vec(), self.is_real);
            let inside = Self { cpus, is_real }.bind(policy, each.min(ranks - bindings.len()))?;
            bindings.extend(inside.into_iter().map(|binding| match binding.cpus {
                Some(_) => binding,
                None => Binding::to(object),
            }));
        }
        Ok(bindings)
    }

    /// The locality of a set of CPUs, given by their numbers.
    pub fn locate(&self, numbers: &[u32]) -> Locality {
        let cpus = self.cpus.iter().filter(|cpu| numbers.contains(&cpu.number));
        Binding::to(&Vec::from_iter(cpus.copied())).locality
    }
}

impl Binding {
    fn to(cpus: &[Cpu]) -> Self {
        let localities = cpus.iter().map(|cpu| cpu.locality);
        Self {
            cpus: Some(cpus.iter().map(|cpu| cpu.number).collect()),
            locality: localities.reduce(Locality::union).unwrap_or_default(),
        }
    }
}

impl FromStr for Policy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.to_ascii_lowercase();
        if let Some(Ok(each)) = text.strip_prefix("core:").map(str::parse) {
            return Ok(Self::Cores(each));
        }
        // Open MPI needs this qualifier to put two ranks on one object.
        match text.strip_suffix(":overload-allowed").unwrap_or(&text) {
            "share" => Ok(Self::Share),
            "none" => Ok(Self::None),
            name => Level::from_name(name).map(Self::To).ok_or(
                "expected share, none, hwthread, core, core:N, l1cache, l2cache, l3cache, numa or socket",
            ),
        }
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Share => "share",
            Self::None => "none",
            Self::To(level) => level.name(),
            Self::Cores(each) => return write!(f, "core:{each}"),
        })
    }
}
