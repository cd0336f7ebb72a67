//! The two kinds of communicator, and how each names the root of a collective (MPI 5.0, 6.2.2).

use weft_core::{coll, error};

use crate::{Comm, Result};

mod sealed {
    pub trait Sealed: Clone + Send + Sync + 'static {
        const IS_INTER: bool;
    }
}

/// [`Intra`] or [`Inter`], for code that works with both kinds of [`Comm`].
///
/// ```
/// fn greet<K: weft::Kind>(comm: &weft::Comm<K>, root: K::Root) -> weft::Result<u8> {
///     let mut greeting = 7;
///     comm.broadcast(&mut greeting, root).map(|()| greeting)
/// }
/// assert_eq!(weft::run(|world| greet(world, 0))?, 7);
/// # Ok::<(), weft::Error>(())
/// ```
pub trait Kind: sealed::Sealed {
    /// What names the root of a collective: a `usize`, or between two groups a [`Root`].
    type Root: Copy + Into<Root>;
}

/// Marks a communicator within one group.
#[derive(Clone, Copy, Debug)]
pub enum Intra {}

/// Marks an [`InterComm`](crate::InterComm).
#[derive(Clone, Copy, Debug)]
pub enum Inter {}

impl sealed::Sealed for Intra {
    const IS_INTER: bool = false;
}

impl Kind for Intra {
    type Root = usize;
}

impl sealed::Sealed for Inter {
    const IS_INTER: bool = true;
}

impl Kind for Inter {
    type Root = Root;
}

/// The root of a collective between two groups. Only the root and the other group take part, and
/// the buffers that a rank has no use for may be empty.
///
/// ```
/// use weft::Root;
///
/// # weft::launch(4, |world| {
/// let across = world.bisect(&world.group().include(&[0, 1])?)?;
/// let root = [Root::Neighbor, Root::Me, Root::Rank(1), Root::Rank(1)][world.rank()];
/// let mut value = world.rank();
/// across.broadcast(&mut value, root)?;
/// assert_eq!(value, [0, 1, 1, 1][world.rank()]);
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// This rank of the other group.
    Rank(usize),
    /// This process (`MPI_ROOT`).
    Me,
    /// Another process of this group (`MPI_PROC_NULL`).
    Neighbor,
}

impl From<usize> for Root {
    #[inline(always)]
    fn from(rank: usize) -> Self {
        Self::Rank(rank)
    }
}

/// A rank's part in a collective with a root.
#[derive(Clone, Copy)]
pub(crate) struct Role {
    pub root: coll::Root,
    pub is_root: bool,
    /// It is among those that the root sends to or receives from.
    pub is_member: bool,
}

impl Role {
    /// What `make` gives, on the root alone.
    #[inline(always)]
    pub fn at_root<T>(self, make: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        self.is_root.then(make).transpose()
    }
}

impl<K: Kind> Comm<K> {
    #[inline(always)]
    pub(crate) fn role(&self, root: K::Root) -> Result<Role> {
        let (root, is_root) = match (root.into(), self.peers()) {
            (Root::Rank(rank), size) if rank >= size => {
                return Err(error!(Root, "root = {rank} is not one of {size} ranks"));
            }
            (Root::Rank(rank), _) => (
                coll::Root::Rank(rank as u32),
                !K::IS_INTER && rank == self.rank(),
            ),
            (Root::Me, _) => (coll::Root::Me, true),
            (Root::Neighbor, _) => (coll::Root::Neighbor, false),
        };
        Ok(Role {
            root,
            is_root,
            is_member: matches!(root, coll::Root::Rank(_)),
        })
    }
}
