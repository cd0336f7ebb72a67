//! Loops that copy blocks, with the block width resolved to fixed-size moves outside the loop.

use std::hint::black_box;
use std::mem::MaybeUninit;
use std::sync::atomic::{Ordering, compiler_fence};

use super::Sides;

use crate::simd::{prefetch, vectorized};

/// Above this many bytes, a run is left to the C library's `memcpy`.
const LONG_RUN: usize = 16 << 10;

/// Loops that reach further than this are taken to miss the core's own caches, and prefetch.
pub(super) const CACHED_BYTES: usize = 1 << 20;
/// Scattered stores gain from that much sooner, because they leave the core in order.
const CACHED_STORE_BYTES: usize = 64 << 10;
/// How many cache lines ahead a loop prefetches.
const LOOKAHEAD: usize = 32;

/// A way to copy blocks of some range of widths.
trait Mover {
    /// How many blocks one turn of a loop should copy.
    const UNROLL: usize = 1;

    /// # Safety
    /// `width` is in the range, and both blocks are valid and disjoint.
    unsafe fn copy(to: *mut u8, from: *const u8, width: usize);

    /// Also prefetches the block that lies `ahead` on each side.
    ///
    /// # Safety
    /// As for [`Self::copy`].
    #[inline(always)]
    unsafe fn copy_cold(to: *mut u8, from: *const u8, width: usize, ahead: (isize, isize)) {
        prefetch(to.wrapping_offset(ahead.0));
        prefetch(from.wrapping_offset(ahead.1));
        // SAFETY: passed on from the caller.
        unsafe { Self::copy(to, from, width) }
    }
}

/// Blocks of exactly `N` bytes.
struct Exact<const N: usize>;
/// Blocks of exactly `A + B` bytes, such as three floats or doubles.
struct Split<const A: usize, const B: usize>;
/// Blocks of `N` to `2 * N` bytes, as two moves that may overlap.
struct Twice<const N: usize>;
/// Blocks of 128 bytes or more.
struct Lines;
struct Library;

impl<const N: usize> Mover for Exact<N> {
    const UNROLL: usize = 4;

    #[inline(always)]
    unsafe fn copy(to: *mut u8, from: *const u8, _: usize) {
        // SAFETY: the blocks have `N` bytes, and byte arrays need no alignment.
        unsafe {
            to.cast::<MaybeUninit<[u8; N]>>()
                .write(from.cast::<MaybeUninit<[u8; N]>>().read())
        }
    }
}

impl<const A: usize, const B: usize> Mover for Split<A, B> {
    const UNROLL: usize = 2;

    #[inline(always)]
    unsafe fn copy(to: *mut u8, from: *const u8, _: usize) {
        // SAFETY: the two moves make up the blocks.
        unsafe {
            Exact::<A>::copy(to, from, A);
            Exact::<B>::copy(to.add(A), from.add(A), B);
        }
    }
}

impl<const N: usize> Mover for Twice<N> {
    const UNROLL: usize = 2;

    #[inline(always)]
    unsafe fn copy(to: *mut u8, from: *const u8, width: usize) {
        // SAFETY: the first and the last `N` bytes lie inside the blocks.
        unsafe {
            Exact::<N>::copy(to, from, N);
            Exact::<N>::copy(to.add(width - N), from.add(width - N), N);
        }
    }
}

impl Lines {
    /// Calls `copy` with the offsets of 64-byte moves that cover a block, most of them aligned at
    /// `to`: a store that straddles two cache lines costs as much as two.
    #[inline(always)]
    fn for_each(to: *mut u8, width: usize, copy: impl Fn(usize)) {
        copy(0);
        let mut done = 64 - to.addr() % 64;
        while done + 64 < width {
            copy(done);
            done += 64;
            // Keeps the compiler from turning the loop back into a call of `memcpy`.
            compiler_fence(Ordering::SeqCst);
        }
        copy(width - 64);
    }
}

impl Mover for Lines {
    #[inline(always)]
    unsafe fn copy(to: *mut u8, from: *const u8, width: usize) {
        // SAFETY: every move lies inside the blocks.
        Self::for_each(to, width, |at| unsafe {
            Exact::<64>::copy(to.add(at), from.add(at), 64)
        });
    }

    #[inline(always)]
    unsafe fn copy_cold(to: *mut u8, from: *const u8, width: usize, ahead: (isize, isize)) {
        // SAFETY: as above.
        Self::for_each(to, width, |at| unsafe {
            Exact::<64>::copy_cold(to.add(at), from.add(at), 64, ahead)
        });
    }
}

impl Mover for Library {
    #[inline(always)]
    unsafe fn copy(to: *mut u8, from: *const u8, width: usize) {
        // SAFETY: passed on from the caller.
        unsafe { to.copy_from_nonoverlapping(from, width) }
    }
}

/// Calls `$work.copy_with::<M>()` for the [`Mover`] of blocks of `$work.width` bytes.
macro_rules! copy_by_width {
    ($work:expr) => {
        match $work.width {
            1 => $work.copy_with::<Exact<1>>(),
            2 => $work.copy_with::<Exact<2>>(),
            3 => $work.copy_with::<Twice<2>>(),
            4 => $work.copy_with::<Exact<4>>(),
            5..8 => $work.copy_with::<Twice<4>>(),
            8 => $work.copy_with::<Exact<8>>(),
            12 => $work.copy_with::<Split<8, 4>>(),
            9..16 => $work.copy_with::<Twice<8>>(),
            16 => $work.copy_with::<Exact<16>>(),
            24 => $work.copy_with::<Split<16, 8>>(),
            17..32 => $work.copy_with::<Twice<16>>(),
            32 => $work.copy_with::<Exact<32>>(),
            33..64 => $work.copy_with::<Twice<32>>(),
            64 => $work.copy_with::<Exact<64>>(),
            65..=128 => $work.copy_with::<Twice<64>>(),
            129..=LONG_RUN => $work.copy_with::<Lines>(),
            _ => $work.copy_with::<Library>(),
        }
    };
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
        let Self {
            width,
            inner,
            outer,
            ..
        } = *self;
        let rows = (0..outer.count as isize).map(|i| {
            (
                self.to.wrapping_offset(i * outer.to),
                self.from.wrapping_offset(i * outer.from),
            )
        });
        let advance = |(to, from): (*mut u8, *const u8), by: (isize, isize)| {
            (to.wrapping_offset(by.0), from.wrapping_offset(by.1))
        };
        let blocks = |count: usize| (count as isize * inner.to, count as isize * inner.from);
        if inner.count > 4 * M::UNROLL && self.is_cold() {
            let ahead = blocks((64 * LOOKAHEAD).div_ceil(width.max(64)));
            for mut next in rows {
                for _ in 0..inner.count {
                    // SAFETY: this is one of the blocks.
                    unsafe { M::copy_cold(next.0, next.1, width, ahead) };
                    next = advance(next, blocks(1));
                }
            }
            return;
        }
        // SAFETY: called once for each block.
        let copy = |(to, from)| unsafe { M::copy(to, from, width) };
        if inner.count < 2 * M::UNROLL {
            return rows
                .for_each(|row| (0..inner.count).for_each(|i| copy(advance(row, blocks(i)))));
        }
        // Left to itself the compiler adds up the strides in one chain, a cycle for each block.
        let opaque = |(to, from)| (black_box(to), black_box(from));
        let places = [blocks(0), blocks(1), opaque(blocks(2)), opaque(blocks(3))];
        for mut next in rows {
            for _ in 0..inner.count / M::UNROLL {
                places[..M::UNROLL]
                    .iter()
                    .for_each(|&place| copy(advance(next, place)));
                next = advance(next, blocks(M::UNROLL));
            }
            places[..inner.count % M::UNROLL]
                .iter()
                .for_each(|&place| copy(advance(next, place)));
        }
    }

    #[inline(always)]
    fn is_cold(&self) -> bool {
        let blocks = self.inner.count * self.outer.count;
        let reach =
            |stride: isize| blocks.saturating_mul(stride.unsigned_abs().min(self.width + 64));
        reach(self.inner.from) > CACHED_BYTES
            || (reach(self.inner.to) > CACHED_STORE_BYTES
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
