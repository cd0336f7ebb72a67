//! Groups and their operations (MPI 5.0, 7.3). Each takes time linear in its input.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::members::{Members, Run};
use crate::{Process, Result, SendBuffer, error};

/// An ordered set of processes. Cloning is cheap and shares the storage.
#[derive(Clone, Debug)]
pub struct Group {
    size: u32,
    members: Members,
    /// The buffer of the session that the group derives from (MPI 5.0, 3.6).
    pub session_buffer: Option<Rc<SendBuffer>>,
}

/// How alike two groups or two communicators are, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Identical,
    /// Two communicators with identical groups.
    Congruent,
    /// The same members in another order.
    Similar,
    Unequal,
}

/// The ranks from a first to a last one by a stride, as `MPI_Group_range_incl` takes them.
pub type RankRange = [i32; 3];

impl Group {
    /// `size` consecutive processes.
    pub fn range(first: Process, size: u32) -> Self {
        Self {
            size,
            members: Members::Run(Run::consecutive(first, size)),
            session_buffer: None,
        }
    }

    pub fn empty() -> Self {
        Self::range(Process(0), 0)
    }

    #[inline]
    pub fn size(&self) -> u32 {
        self.size
    }

    /// The member with this rank, which must be below `size()`.
    #[inline]
    pub fn process(&self, rank: u32) -> Process {
        debug_assert!(rank < self.size);
        self.members.process(rank)
    }

    #[inline]
    pub fn rank_of(&self, process: Process) -> Option<u32> {
        self.members.rank_of(process)
    }

    pub fn contains(&self, process: Process) -> bool {
        self.rank_of(process).is_some()
    }

    /// The members in rank order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Process> + '_ {
        (0..self.size).map(|rank| self.process(rank))
    }

    /// Checks a rank that the user passed as `argument`.
    #[inline]
    pub fn check_rank(&self, argument: &str, rank: i32) -> Result<u32> {
        if (rank as u32) < self.size {
            return Ok(rank as u32);
        }
        Err(error!(
            Rank,
            "{argument} = {rank} is not a rank in a group of {}", self.size
        ))
    }

    pub fn compare(&self, other: &Self) -> Likeness {
        if self.members.same_sequence(&other.members) {
            Likeness::Identical
        } else if self.size == other.size && self.is_subset_of(other) {
            Likeness::Similar
        } else {
            Likeness::Unequal
        }
    }

    pub fn is_subset_of(&self, other: &Self) -> bool {
        self.members.same_sequence(&other.members)
            || self.iter().all(|process| other.contains(process))
    }

    pub fn union(&self, other: &Self) -> Self {
        let added = other.iter().filter(|&process| !self.contains(process));
        let mut union = self.derive(self.iter().chain(added));
        union.session_buffer = union.session_buffer.or(other.session_buffer.clone());
        union
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.derive(self.iter().filter(|&process| other.contains(process)))
    }

    pub fn difference(&self, other: &Self) -> Self {
        self.derive(self.iter().filter(|&process| !other.contains(process)))
    }

    /// The members with the given ranks, in that order.
    pub fn include(&self, ranks: &[i32]) -> Result<Self> {
        self.distinct("ranks", ranks.iter().copied())?;
        Ok(self.select(ranks.iter().map(|&rank| rank as u32)))
    }

    /// The members without the given ranks.
    pub fn exclude(&self, ranks: &[i32]) -> Result<Self> {
        Ok(self.without(&self.distinct("ranks", ranks.iter().copied())?))
    }

    pub fn include_ranges(&self, ranges: &[RankRange]) -> Result<Self> {
        self.distinct("ranges", expand(ranges)?)?;
        Ok(self.select(expand(ranges)?.map(|rank| rank as u32)))
    }

    pub fn exclude_ranges(&self, ranges: &[RankRange]) -> Result<Self> {
        Ok(self.without(&self.distinct("ranges", expand(ranges)?)?))
    }

    /// The members with the given ranks, which must be valid and distinct.
    pub(crate) fn select(&self, ranks: impl IntoIterator<Item = u32>) -> Self {
        self.derive(ranks.into_iter().map(|rank| self.process(rank)))
    }

    /// A group of the same session.
    fn derive(&self, members: impl Iterator<Item = Process>) -> Self {
        Self {
            session_buffer: self.session_buffer.clone(),
            ..members.collect()
        }
    }

    fn without(&self, excluded: &FxHashSet<u32>) -> Self {
        self.select((0..self.size).filter(|rank| !excluded.contains(rank)))
    }

    /// Stops at the first bad rank, so a huge range is refused after at most `size()` steps.
    fn distinct(&self, argument: &str, ranks: impl Iterator<Item = i32>) -> Result<FxHashSet<u32>> {
        let mut seen = FxHashSet::default();
        for rank in ranks {
            if rank as u32 >= self.size {
                let size = self.size;
                return Err(error!(
                    Rank,
                    "{argument} names rank {rank} in a group of {size}"
                ));
            }
            if !seen.insert(rank as u32) {
                return Err(error!(Rank, "{argument} names rank {rank} twice"));
            }
        }
        Ok(seen)
    }
}

fn expand(ranges: &[RankRange]) -> Result<impl Iterator<Item = i32>> {
    for (index, &[first, last, stride]) in ranges.iter().enumerate() {
        if stride == 0 || (first != last && (first < last) != (stride > 0)) {
            return Err(error!(
                Arg,
                "ranges[{index}]: a stride of {stride} does not lead from {first} to {last}"
            ));
        }
    }
    Ok(ranges.iter().flat_map(|range| {
        let [first, last, stride] = range.map(i64::from);
        (0..=(last - first) / stride).map(move |step| (first + step * stride) as i32)
    }))
}

/// The processes must be distinct.
impl FromIterator<Process> for Group {
    fn from_iter<I: IntoIterator<Item = Process>>(processes: I) -> Self {
        let members = Members::from_iter(processes);
        Self {
            size: members.len(),
            members,
            session_buffer: None,
        }
    }
}
