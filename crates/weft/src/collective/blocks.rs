//! Cutting a slice into a block for each rank.

use std::ops::Range;

use weft_core::coll::Blocks;
use weft_core::error;

use crate::buffer::{Raw, items};
use crate::data::items_in;
use crate::{Comm, Data, Kind, Result};

mod sealed {
    pub trait Cuts: Sized {
        /// Fails unless all `parts` lie in the `len` items of the argument `name`.
        fn check(parts: &[Self], name: &str, len: usize) -> crate::Result<()>;

        fn place(&self, end_of_last: usize) -> super::Range<usize>;
    }
}
use sealed::Cuts;

/// A rank's block in a `varying` collective. A `usize` is its length, and the blocks then fill the
/// slice back to back. A `Range<usize>` puts it anywhere in the slice.
///
/// ```
/// # weft::launch(2, |world| {
/// let (own, mut all) = (vec![world.rank(); 1 + world.rank()], [9; 4]);
/// world.all_gather_varying(&own, &mut all, &[3..4, 0..2])?;
/// assert_eq!(all, [1, 1, 9, 0]);
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
pub trait Part: Cuts {}

impl Part for usize {}
impl Part for Range<usize> {}

impl Cuts for usize {
    #[inline]
    fn check(counts: &[Self], name: &str, len: usize) -> Result<()> {
        match counts.iter().map(|&it| it as u128).sum::<u128>() {
            total if total == len as u128 => Ok(()),
            total => Err(error!(
                Count,
                "{name} has {len} items, and its counts add up to {total}"
            )),
        }
    }

    #[inline]
    fn place(&self, end_of_last: usize) -> Range<usize> {
        end_of_last..end_of_last + self
    }
}

impl Cuts for Range<usize> {
    fn check(ranges: &[Self], name: &str, len: usize) -> Result<()> {
        match ranges.iter().find(|it| it.start > it.end || it.end > len) {
            None => Ok(()),
            Some(range) => Err(error!(
                Count,
                "{name} has {len} items, and no block {range:?}"
            )),
        }
    }

    #[inline]
    fn place(&self, _: usize) -> Range<usize> {
        self.clone()
    }
}

/// A slice that is to be cut into blocks, with the name of its argument.
#[derive(Clone, Copy)]
pub(super) struct Whole<T> {
    name: &'static str,
    start: *const T,
    len: usize,
}

#[inline(always)]
pub(super) fn sent<T>(send: &[T]) -> Whole<T> {
    let (name, start, len) = ("send", send.as_ptr(), send.len());
    Whole { name, start, len }
}

#[inline(always)]
pub(super) fn received<T>(receive: &mut [T]) -> Whole<T> {
    let (name, start, len) = ("receive", receive.as_mut_ptr().cast_const(), receive.len());
    Whole { name, start, len }
}

impl<T: Data> Whole<T> {
    /// Exactly `blocks` blocks of `each` items.
    #[inline(always)]
    pub fn even(self, blocks: usize, each: usize) -> Result<Blocks> {
        let Self { name, start, len } = self;
        if each.checked_mul(blocks) != Some(len) {
            return Err(error!(
                Count,
                "{name} has {len} items, which is not {blocks} blocks of {each}"
            ));
        }
        Ok(Blocks::Even {
            first: items(start, each),
            stride: (each * size_of::<T>()) as isize,
        })
    }

    /// A block for each peer. Within one group, each is as long as this rank's `own`.
    #[inline(always)]
    pub fn per_peer<K: Kind>(self, comm: &Comm<K>, own: &Raw) -> Result<Blocks> {
        match K::IS_INTER {
            true => self.divided(comm.peers()),
            false => self.even(comm.peers(), items_in::<T>(own.len())),
        }
    }

    /// Exactly `blocks` equal blocks.
    #[inline(always)]
    pub fn divided(self, blocks: usize) -> Result<Blocks> {
        self.even(blocks, self.len / blocks.max(1))
    }

    /// Fails unless there are `blocks` parts, and they suit the slice.
    #[inline]
    pub fn check<P: Part>(self, blocks: usize, parts: &[P]) -> Result<()> {
        match (self.name, parts.len()) {
            (name, given) if given == blocks => P::check(parts, name, self.len),
            (name, given) => Err(error!(
                Count,
                "{name} has {given} counts for {blocks} blocks"
            )),
        }
    }

    /// Exactly `blocks` blocks, where `parts` puts them.
    #[inline]
    pub fn listed<P: Part>(self, blocks: usize, parts: &[P]) -> Result<Blocks> {
        self.check(blocks, parts)?;
        let mut end = 0;
        let block = |part: &P| {
            let place = part.place(end);
            end = place.end;
            items(self.start.wrapping_add(place.start), place.len())
        };
        Ok(Blocks::Listed(parts.iter().map(block).collect()))
    }
}
