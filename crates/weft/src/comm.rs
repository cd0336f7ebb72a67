//! Communicators and their local queries (MPI 5.0, 7.4.1 and 7.6.1).

use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use crate::construct::Serials;
use crate::kind::{Inter, Intra, Kind};
use crate::labels::Labels;
use crate::rank::{Gated, call, inside};
use crate::{Group, Likeness, Result};

pub(crate) type Inner = Rc<weft_core::Comm>;

/// What the clones of a communicator have in common, outside the engine.
#[derive(Default)]
pub(crate) struct Shared {
    pub serials: Serials,
    pub labels: Labels,
}

/// A group of ranks whose messages and collectives are apart from all others'.
///
/// A clone is the same communicator, and dropping one is not collective. Threads may share it, but
/// all ranks must make its collective calls in the same order.
///
/// ```
/// use weft::Likeness;
///
/// # weft::launch(2, |world| {
/// assert!(world.rank() < world.size());
/// assert_eq!(world.group().size(), world.size());
/// assert_eq!(world.compare(&world.clone()), Likeness::Identical);
/// assert_eq!(world.compare(&world.duplicate()?), Likeness::Congruent);
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct Comm<K: Kind = Intra> {
    pub(crate) inner: Gated<Inner>,
    pub(crate) shared: Arc<Shared>,
    rank: u32,
    size: u32,
    peers: u32,
    kind: PhantomData<K>,
}

/// A communicator between two groups, from [`Comm::spawn`] or [`Comm::bisect`].
///
/// The ranks in messages are those of the other group. A collective carries one group's data to
/// the other, so it has a block for each remote rank, and takes a [`Root`](crate::Root).
///
/// ```
/// use weft::op::Sum;
///
/// # weft::launch(3, |world| {
/// let across = world.bisect(&world.group().include(&[0])?)?;
/// assert_eq!(across.remote_size(), 3 - across.size());
/// assert_eq!(across.remote_group().rank(), None);
/// let mut theirs = 0;
/// across.all_reduce(&world.rank(), &mut theirs, Sum)?;
/// assert_eq!(theirs, if world.rank() == 0 { 1 + 2 } else { 0 });
/// across.disconnect()?;
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
pub type InterComm = Comm<Inter>;

impl<K: Kind> Comm<K> {
    /// The caller is inside the gate, and wraps each of the engine's communicators only once.
    pub(crate) fn new(inner: Inner) -> Self {
        assert_eq!(inner.is_inter(), K::IS_INTER);
        Self {
            rank: inner.rank(),
            size: inner.size(),
            peers: inner.peers().size(),
            inner: Gated::new(inner),
            shared: Arc::default(),
            kind: PhantomData,
        }
    }

    #[inline(always)]
    pub(crate) fn call<T>(
        &self,
        name: &'static str,
        body: impl FnOnce(&Inner) -> Result<T>,
    ) -> Result<T> {
        call(
            name,
            #[inline(always)]
            |stay| body(self.inner.get(stay)),
        )
    }

    /// This process's number in its group, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank as usize
    }

    /// The number of ranks in this process's group.
    #[inline]
    pub fn size(&self) -> usize {
        self.size as usize
    }

    /// The number of ranks that messages and blocks go to.
    #[inline]
    pub(crate) fn peers(&self) -> usize {
        self.peers as usize
    }

    /// This process's group.
    pub fn group(&self) -> Group {
        inside(|stay| Group::new(stay, self.inner.get(stay).group().clone()))
    }

    /// How alike the two are (`MPI_Comm_compare`).
    pub fn compare(&self, other: &Self) -> Likeness {
        inside(|stay| self.inner.get(stay).compare(other.inner.get(stay)))
    }
}

impl InterComm {
    /// The number of ranks in the other group.
    pub fn remote_size(&self) -> usize {
        self.peers()
    }

    /// The other group.
    pub fn remote_group(&self) -> Group {
        inside(|stay| Group::new(stay, self.inner.get(stay).peers().clone()))
    }

    /// Waits until both groups have called it and their messages have left, after which either
    /// job may end. Collective (`MPI_Comm_disconnect`).
    pub fn disconnect(&self) -> Result<()> {
        self.call("disconnect", |comm| comm.disconnect())
    }
}

impl<K: Kind> fmt::Debug for Comm<K> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Comm(rank {} of {})", self.rank, self.size)
    }
}

/// Runs `work` in the background, for a destructor. One that waited for other ranks would hang a
/// rank that is on its way out with an error.
pub(crate) fn in_background(comm: &Inner, work: impl Future<Output = Result<()>> + 'static) {
    // A destructor has nobody to report to.
    let _ = (comm.spawn(work)).and_then(|request| comm.engine().free_request(request));
}
