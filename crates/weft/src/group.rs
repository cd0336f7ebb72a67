//! Groups (MPI 5.0, 7.3).

use crate::envelope::narrow;
use crate::rank::{Gated, Stay, call, inside};
use crate::{Likeness, Result};

type Inner = weft_core::Group;

/// An ordered set of processes. None of its methods communicates.
///
/// ```
/// # weft::launch(3, |world| {
/// let workers = world.group().exclude(&[0])?;
/// assert_eq!(workers.rank(), world.rank().checked_sub(1));
/// assert_eq!(workers.translate(0, &world.group()), Some(1));
///
/// let rest = world.group().difference(&workers);
/// assert_eq!(workers.intersection(&rest).size(), 0);
/// assert_eq!(workers.union(&rest).compare(&world.group()), weft::Likeness::Similar);
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct Group {
    pub(crate) inner: Gated<Inner>,
    rank: Option<u32>,
    size: u32,
}

impl Group {
    pub(crate) fn new(stay: &Stay, inner: Inner) -> Self {
        Self {
            rank: inner.rank_of(stay.engine().me()),
            size: inner.size(),
            inner: Gated::new(inner),
        }
    }

    /// This process's rank, if it is a member.
    pub fn rank(&self) -> Option<usize> {
        self.rank.map(|rank| rank as usize)
    }

    /// The number of members.
    pub fn size(&self) -> usize {
        self.size as usize
    }

    /// How alike the two are (`MPI_Group_compare`).
    pub fn compare(&self, other: &Self) -> Likeness {
        inside(|stay| self.inner.get(stay).compare(other.inner.get(stay)))
    }

    /// The rank in `other` of this group's member `rank`, if it is in both.
    pub fn translate(&self, rank: usize, other: &Self) -> Option<usize> {
        inside(|stay| {
            let process = (rank < self.size()).then(|| self.inner.get(stay).process(rank as u32));
            Some(other.inner.get(stay).rank_of(process?)? as usize)
        })
    }

    /// The members with these ranks, in this order.
    pub fn include(&self, ranks: &[usize]) -> Result<Self> {
        self.select("include", ranks, Inner::include)
    }

    /// The members without these ranks.
    pub fn exclude(&self, ranks: &[usize]) -> Result<Self> {
        self.select("exclude", ranks, Inner::exclude)
    }

    /// This group's members, and then the other's.
    pub fn union(&self, other: &Self) -> Self {
        self.combine(other, Inner::union)
    }

    /// This group's members that are in the other.
    pub fn intersection(&self, other: &Self) -> Self {
        self.combine(other, Inner::intersection)
    }

    /// This group's members that are not in the other.
    pub fn difference(&self, other: &Self) -> Self {
        self.combine(other, Inner::difference)
    }

    fn select(
        &self,
        name: &'static str,
        ranks: &[usize],
        rule: fn(&Inner, &[i32]) -> Result<Inner>,
    ) -> Result<Self> {
        let ranks = Vec::from_iter(ranks.iter().copied().map(narrow));
        call(name, |stay| {
            Ok(Self::new(stay, rule(self.inner.get(stay), &ranks)?))
        })
    }

    fn combine(&self, other: &Self, rule: fn(&Inner, &Inner) -> Inner) -> Self {
        inside(|stay| Self::new(stay, rule(self.inner.get(stay), other.inner.get(stay))))
    }
}
