//! Which parts of a node a rank lives in.

use std::fmt;

/// A kind of hardware that CPUs can share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Level {
    Package,
    NumaNode,
    L3Cache,
    L2Cache,
    L1Cache,
    Core,
    HardwareThread,
}

impl Level {
    /// Outermost first, on most machines.
    pub const ALL: [Self; 7] = [
        Self::Package,
        Self::NumaNode,
        Self::L3Cache,
        Self::L2Cache,
        Self::L1Cache,
        Self::Core,
        Self::HardwareThread,
    ];

    /// hwloc's name for the level.
    pub fn name(self) -> &'static str {
        match self {
            Self::Package => "Package",
            Self::NumaNode => "NUMANode",
            Self::L3Cache => "L3Cache",
            Self::L2Cache => "L2Cache",
            Self::L1Cache => "L1Cache",
            Self::Core => "Core",
            Self::HardwareThread => "PU",
        }
    }

    /// Takes hwloc's names and those of other launchers, in any case.
    pub fn from_name(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "package" | "socket" => Self::Package,
            "numanode" | "numa" => Self::NumaNode,
            "l3cache" | "l3" => Self::L3Cache,
            "l2cache" | "l2" => Self::L2Cache,
            "l1cache" | "l1" => Self::L1Cache,
            "core" => Self::Core,
            "pu" | "hwthread" => Self::HardwareThread,
            _ => return None,
        })
    }
}

/// For each level, the one object that holds all of a set of CPUs. The default knows of none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Locality([Option<u32>; Level::ALL.len()]);

impl Locality {
    pub fn from_fn(domain: impl FnMut(Level) -> Option<u32>) -> Self {
        Self(Level::ALL.map(domain))
    }

    /// The object's index within the node, or `None` if the CPUs span several or the node has none.
    pub fn domain(&self, level: Level) -> Option<u32> {
        self.0[level as usize]
    }

    /// Whether both lie in the same object. They must be of the same node.
    pub fn shares(&self, other: &Self, level: Level) -> bool {
        self.domain(level).is_some() && self.domain(level) == other.domain(level)
    }

    /// Reads what `Display` writes. Any other word stands for an unknown object.
    pub fn parse(text: &str) -> Self {
        let mut words = text.split(' ');
        Self::from_fn(|_| words.next()?.parse().ok())
    }

    /// The locality of the union of two sets of CPUs.
    pub(crate) fn union(self, other: Self) -> Self {
        Self::from_fn(|level| self.domain(level).filter(|_| self.shares(&other, level)))
    }
}

/// The index at each level, or a dash.
impl fmt::Display for Locality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self
            .0
            .map(|index| index.map_or("-".into(), |index| index.to_string()));
        f.write_str(&words.join(" "))
    }
}
