//! Communicators and their constructors (MPI 5.0, 7.4).

use std::fmt;
use std::rc::Rc;

use weft_core::{Resource, error};

use crate::rank::{Gated, call, inside};
use crate::{Group, Result};

pub(crate) type Inner = Rc<weft_core::Comm>;

/// A group of ranks whose messages and collectives are apart from all others'.
///
/// A clone is the same communicator, and dropping one is not collective. Threads may share it, but
/// all ranks must make its collective calls in the same order.
#[derive(Clone)]
pub struct Comm {
    pub(crate) inner: Gated<Inner>,
    rank: u32,
    size: u32,
}

impl Comm {
    /// The caller is inside the gate.
    pub(crate) fn new(inner: Inner) -> Self {
        Self {
            rank: inner.rank(),
            size: inner.size(),
            inner: Gated::new(inner),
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

    /// Runs a constructor, which may leave this rank out.
    pub(crate) fn construct(
        &self,
        name: &'static str,
        body: impl AsyncFnOnce(&Inner) -> Result<Option<Inner>>,
    ) -> Result<Option<Self>> {
        self.call(name, |comm| {
            Ok(comm.engine().block_on(body(comm))?.map(Self::new))
        })
    }

    /// Runs a constructor that leaves no rank out.
    pub(crate) fn construct_for_all(
        &self,
        name: &'static str,
        body: impl AsyncFnOnce(&Inner) -> Result<Option<Inner>>,
    ) -> Result<Self> {
        let made = self.construct(name, body)?;
        made.ok_or_else(|| error!(Comm, "{name} left this rank out: the ranks' calls differ"))
    }

    /// This process's number, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank as usize
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> usize {
        self.size as usize
    }

    /// Its members.
    pub fn group(&self) -> Group {
        inside(|stay| Group::new(stay, self.inner.get(stay).group().clone()))
    }

    /// The same ranks and topology, with traffic of their own. Collective.
    pub fn duplicate(&self) -> Result<Self> {
        self.construct_for_all("duplicate", async |comm| comm.dup().await.map(Some))
    }

    /// The ranks that give the same `color`, ordered by `key` and then by rank. Collective.
    ///
    /// ```
    /// # weft::launch(4, |world| {
    /// let row = world.split(world.rank() as u32 / 2, 0)?;
    /// assert_eq!((row.rank(), row.size()), (world.rank() % 2, 2));
    /// # Ok::<_, weft::Error>(()) }).unwrap();
    /// ```
    pub fn split(&self, color: u32, key: i32) -> Result<Self> {
        self.construct_for_all("split", async |comm| comm.split(Some(color), key).await)
    }

    /// The ranks on this rank's host. Collective.
    pub fn split_by_node(&self) -> Result<Self> {
        self.construct_for_all("split_by_node", async |comm| {
            comm.split_type(Some(Resource::Node), 0).await
        })
    }

    /// A communicator of `group`, or `None` on a rank outside it. Collective over `self`.
    pub fn subset(&self, group: &Group) -> Result<Option<Self>> {
        call("subset", |stay| {
            let made = self.inner.get(stay).create(group.inner.get(stay));
            Ok(stay.engine().block_on(made)?.map(Self::new))
        })
    }
}

impl fmt::Debug for Comm {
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
