//! Loops that copy blocks, with the block width resolved to fixed-size moves outside the loop.

use std::hint::black_box;
use std::ops::Range;

use super::Sides;
use super::movers::{Exact, Library, Lines, Mover, Split, Twice, copy_by_width};
use crate::simd::{outgrows, prefetch, vectorized};

/// Loops that reach further than this are taken to miss the core's own caches, and prefetch.
pub(super) const CACHED_BYTES: usize = 1 << 20;
/// Scattered stores gain from that much sooner, because they leave the core in order.
const CACHED_STORE_BYTES: usize = 64 << 10;
const SHORT_STEP: usize = 16;
/// How many cache lines ahead a loop prefetches.
const LOOKAHEAD: usize = 32;

/// A destination and its source, and a distance on each of those sides.
type Block = (*mut u8, *const u8);
type Shift = (isize, isize);

#[inline(always)]
fn shifted((to, from): Block, by: Shift) -> Block {
    (to.wrapping_offset(by.0), from.wrapping_offset(by.1))
}

/// A loop: how often it runs, and how far each side moves on.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub count: usize,
    pub to: isize,
    pub from: isize,
}

impl Axis {
    pub const ONCE: Self = Self {
        count: 1,
        to: 0,
        from: 0,
    };

    #[inline]
    pub fn new<const PACK: bool>(count: usize, memory_stride: isize, packed_stride: usize) -> Self {
        let packed_stride = packed_stride as isize;
        let (to, from) = if PACK {
            (packed_stride, memory_stride)
        } else {
            (memory_stride, packed_stride)
        };
        Self { count, to, from }
    }

    /// How far the destination and the source move in `count` turns.
    #[inline(always)]
    pub fn steps(self, count: usize) -> Shift {
        (count as isize * self.to, count as isize * self.from)
    }
}

/// Blocks of `width` bytes in two nested loops.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub to: *mut u8,
    pub from: *const u8,
    pub width: usize,
    pub inner: Axis,
    pub outer: Axis,
}

impl Grid {
    #[inline]
    pub fn new<const PACK: bool>(at: Sides, width: usize, inner: Axis, outer: Axis) -> Self {
        let (to, from) = at.directed::<PACK>();
        Self {
            to,
            from,
            width,
            inner,
            outer,
        }
    }

    /// The block with these indices.
    #[inline(always)]
    pub fn block(&self, inner: usize, outer: usize) -> Block {
        shifted(
            shifted((self.to, self.from), self.inner.steps(inner)),
            self.outer.steps(outer),
        )
    }

    /// The blocks with these ranges of indices.
    pub fn part(&self, inner: Range<usize>, outer: Range<usize>) -> Self {
        let mut part = *self;
        (part.to, part.from) = self.block(inner.start, outer.start);
        (part.inner.count, part.outer.count) = (inner.len(), outer.len());
        part
    }

    /// # Safety
    /// Every block is valid on both sides, and the sides are disjoint.
    #[inline]
    pub unsafe fn copy(&self) {
        // SAFETY: passed on from the caller.
        vectorized(
            #[inline(always)]
            move || unsafe { copy_by_width!(self) },
        )
    }

    #[inline(always)]
    unsafe fn copy_with<M: Mover>(&self) {
        let grid = *self;
        let (width, row) = (grid.width, grid.inner);
        let row_starts = (0..grid.outer.count).map(|outer| grid.block(0, outer));
        // SAFETY: each branch calls this once for each block.
        let copy = |(to, from)| unsafe { M::copy(to, from, width) };
        if row.count < 2 * M::UNROLL {
            for start in row_starts {
                (0..row.count).for_each(|i| copy(shifted(start, row.steps(i))));
            }
        } else if row.count > 4 * M::UNROLL && grid.is_cold() {
            let ahead = row.steps((64 * LOOKAHEAD).div_ceil(width.max(64)));
            for mut next in row_starts {
                for _ in 0..row.count {
                    // SAFETY: this is one of the blocks.
                    unsafe { M::copy_cold(next.0, next.1, width, ahead) };
                    next = shifted(next, row.steps(1));
                }
            }
        } else {
            // Left to itself the compiler adds up the strides in one chain, a cycle for each block.
            let opaque = |(to, from)| (black_box(to), black_box(from));
            let turn = [
                row.steps(0),
                row.steps(1),
                opaque(row.steps(2)),
                opaque(row.steps(3)),
            ];
            let copy_some = |start, count: usize| {
                turn[..count]
                    .iter()
                    .for_each(|&by| copy(shifted(start, by)))
            };
            for mut next in row_starts {
                for _ in 0..row.count / M::UNROLL {
                    copy_some(next, M::UNROLL);
                    next = shifted(next, row.steps(M::UNROLL));
                }
                copy_some(next, row.count % M::UNROLL);
            }
        }
    }

    #[inline(always)]
    fn is_cold(&self) -> bool {
        let blocks = self.inner.count * self.outer.count;
        let reach =
            |stride: isize| blocks.saturating_mul(stride.unsigned_abs().min(self.width + 64));
        // The processor follows short steps by itself, and a prefetch for each would halve the speed.
        let step = self
            .inner
            .to
            .unsigned_abs()
            .max(self.inner.from.unsigned_abs());
        step > SHORT_STEP
            && (outgrows(reach(self.inner.from), CACHED_BYTES)
                || outgrows(reach(self.inner.to), CACHED_STORE_BYTES)
                    && (self.width > 64 || self.inner.to != self.width as isize))
    }
}

/// Blocks of `width` bytes at listed offsets in memory, and `step` apart when packed.
#[derive(Clone, Copy)]
pub(super) struct Indexed<'a, const PACK: bool> {
    pub at: Sides,
    pub width: usize,
    pub step: usize,
    pub offsets: &'a [i32],
    pub is_cold: bool,
}

impl<const PACK: bool> Indexed<'_, PACK> {
    /// # Safety
    /// As for [`Grid::copy`].
    #[inline]
    pub unsafe fn copy(&self) {
        // SAFETY: passed on from the caller.
        vectorized(
            #[inline(always)]
            move || unsafe { copy_by_width!(self) },
        )
    }

    #[inline(always)]
    unsafe fn copy_with<M: Mover>(&self) {
        let Self {
            mut at,
            width,
            step,
            mut offsets,
            is_cold,
        } = *self;
        let memory = at.memory;
        let mut copy = |offset: i32| {
            let (to, from) = at.advance(offset as isize, 0).directed::<PACK>();
            // SAFETY: called once for each block, in order.
            unsafe { M::copy(to, from, width) };
            at = at.advance(0, step);
        };
        if is_cold && offsets.len() > LOOKAHEAD {
            for (&offset, &ahead) in offsets.iter().zip(&offsets[LOOKAHEAD..]) {
                prefetch(memory.wrapping_offset(ahead as isize));
                copy(offset);
            }
            offsets = &offsets[offsets.len() - LOOKAHEAD..];
        }
        let turns = offsets.chunks_exact(M::UNROLL);
        let rest = turns.remainder();
        turns.for_each(|turn| turn.iter().copied().for_each(&mut copy));
        rest.iter().copied().for_each(copy);
    }
}

/// Runs of several lengths, the first of which starts at packed byte `start`.
pub(super) struct RunList<'a, const PACK: bool> {
    pub at: Sides,
    pub start: u32,
    pub offsets: &'a [i32],
    pub ends: &'a [u32],
}

impl<const PACK: bool> RunList<'_, PACK> {
    /// # Safety
    /// As for [`Grid::copy`].
    #[inline]
    pub unsafe fn copy(&self) {
        // SAFETY: passed on from the caller.
        vectorized(
            #[inline(always)]
            move || unsafe { self.copy_each() },
        )
    }

    #[inline(always)]
    unsafe fn copy_each(&self) {
        let Self {
            mut at,
            mut start,
            offsets,
            ends,
        } = *self;
        for (&offset, &end) in offsets.iter().zip(ends) {
            let len = (end - start) as usize;
            let (to, from) = at.advance(offset as isize, 0).directed::<PACK>();
            // SAFETY: this is one of the runs, and each mover gets a length in its range.
            unsafe {
                match len {
                    8..=16 => Twice::<8>::copy(to, from, len),
                    17..=32 => Twice::<16>::copy(to, from, len),
                    33..=64 => Twice::<32>::copy(to, from, len),
                    4..8 => Twice::<4>::copy(to, from, len),
                    _ => Library::copy(to, from, len),
                }
            }
            (at, start) = (at.advance(0, len), end);
        }
    }
}
