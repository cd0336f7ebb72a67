//! Whom a message is for or from, and what a receive reports (MPI 5.0, 3.2.3 to 3.2.5).

use weft_core::{Peer, error};

use crate::data::items_in;
use crate::{Data, Result};

/// Accepts any source, or any tag.
#[derive(Clone, Copy, Debug)]
pub struct Any;

/// A rank, as `usize` or `Option<usize>`. Sending to `None` does nothing (`MPI_PROC_NULL`).
#[derive(Clone, Copy, Debug)]
pub struct Destination(pub(crate) Peer);

/// A rank as for a [`Destination`], or [`Any`]. Receiving from `None` does nothing.
#[derive(Clone, Copy, Debug)]
pub struct Source(pub(crate) Peer);

/// The tag that a receive accepts: an `i32` from 0 up, or [`Any`].
#[derive(Clone, Copy, Debug)]
pub struct Tag(pub(crate) Option<i32>);

/// The tags of a send and a receive together: one `i32` for both, or a pair.
///
/// ```
/// # weft::launch(2, |world| {
/// let (peer, mut value) = (1 - world.rank(), world.rank());
/// let status = world.send_receive_in_place(&mut value, peer, peer, (peer as i32, weft::Any))?;
/// assert_eq!((value, status.tag), (peer, world.rank() as i32));
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Tags(pub(crate) i32, pub(crate) Tag);

impl From<i32> for Tags {
    #[inline(always)]
    fn from(both: i32) -> Self {
        Self(both, both.into())
    }
}

impl<T: Into<Tag>> From<(i32, T)> for Tags {
    #[inline(always)]
    fn from((send, receive): (i32, T)) -> Self {
        Self(send, receive.into())
    }
}

/// For the engine to check. What does not fit becomes a number that is no rank, and never wraps.
#[inline(always)]
pub(crate) fn narrow(number: usize) -> i32 {
    i32::try_from(number).unwrap_or(i32::MAX)
}

#[inline(always)]
pub(crate) fn check_rank(name: &str, rank: usize, size: usize) -> Result<u32> {
    match rank < size {
        true => Ok(rank as u32),
        false => Err(error!(Rank, "{name} = {rank} is not one of {size} ranks")),
    }
}

macro_rules! from_ranks {
    ($($end:ident)*) => {$(
        impl From<usize> for $end {
            #[inline(always)]
            fn from(rank: usize) -> Self {
                Self(Peer::Rank(narrow(rank)))
            }
        }

        impl From<Option<usize>> for $end {
            #[inline(always)]
            fn from(rank: Option<usize>) -> Self {
                rank.map_or(Self(Peer::Null), Self::from)
            }
        }
    )*};
}
from_ranks!(Destination Source);

impl From<Any> for Source {
    #[inline(always)]
    fn from(_: Any) -> Self {
        Self(Peer::Any)
    }
}

impl From<i32> for Tag {
    #[inline(always)]
    fn from(tag: i32) -> Self {
        Self(Some(tag))
    }
}

impl From<Any> for Tag {
    #[inline(always)]
    fn from(_: Any) -> Self {
        Self(None)
    }
}

/// What was received.
///
/// ```
/// # weft::run(|world| {
/// let status = world.send_receive(&[1u32, 2], 0, &mut [0u32; 5], weft::Any, 7)?;
/// assert_eq!((status.source, status.tag, status.bytes), (Some(0), 7, 8));
/// assert_eq!(status.count::<u32>(), 2);
/// assert_eq!(world.receive(&mut 0, None, weft::Any)?.source, None);
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// The sender, if there was one.
    pub source: Option<usize>,
    /// The message's tag, or 0 if there was no sender.
    pub tag: i32,
    /// The length of the data, without any padding.
    pub bytes: usize,
}

impl Status {
    /// How many whole items of type `T` that is.
    pub fn count<T: Data>(&self) -> usize {
        items_in::<T>(self.bytes)
    }

    #[inline(always)]
    pub(crate) fn new(status: weft_core::Status) -> Self {
        Self {
            source: match status.source {
                Peer::Rank(rank) => Some(rank as usize),
                Peer::Any | Peer::Null => None,
            },
            tag: status.tag.unwrap_or(0),
            bytes: status.bytes,
        }
    }
}
