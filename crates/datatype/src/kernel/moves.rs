//! Loops that copy blocks, with the block width resolved to fixed-size moves outside the loop.

use std::mem::MaybeUninit;

use super::Sides;
use crate::SimdLevel;
use crate::simd::{Vectorize, run_vectorized};

/// Above this many bytes, a run is left to the C library's `memcpy`.
pub(super) const LONG_RUN: usize = 2048;

/// A way to copy blocks of some range of widths.
trait Mover {
    /// # Safety
    /// `width` is in the range, and both blocks are valid and disjoint.
    unsafe fn copy(to: *mut u8, from: *const u8, width: usize);
}

/// Blocks of exactly `N` bytes.
struct Exact<const N: usize>;
/// Blocks of `N` to `2 * N` bytes, as two moves that may overlap.
struct Twice<const N: usize>;
/// Blocks of 128 bytes or more.
struct Lines;
struct Library;

impl<const N: usize> Mover for Exact<N> {
    #[inline(always)]
    unsafe fn copy(to: *mut u8, from: *const u8, _: usize) {
        // SAFETY: the blocks have `N` bytes, and byte arrays need no alignment.
        unsafe {
            to.cast::<MaybeUninit<[u8; N]>>()
                .write(from.cast::<MaybeUninit<[u8; N]>>().read())
        }
    }
}

impl<const N: usize> Mover for Twice<N> {
    #[inline(always)]
    unsafe fn copy(to: *mut u8, from: *const u8, width: usize) {
        // SAFETY: the first and the last `N` bytes lie inside the blocks.
        unsafe {
            Exact::<N>::copy(to, from, N);
            Exact::<N>::copy(to.add(width - N), from.add(width - N), N);
        }
    }
}

impl Mover for Lines {
    #[inline(always)]
    unsafe fn copy(to: *mut u8, from: *const u8, width: usize) {
        // SAFETY: every move lies inside the blocks.
        unsafe {
            Exact::<64>::copy(to, from, 64);
            // A store that straddles two cache lines costs as much as two.
            let mut done = 64 - to.addr() % 64;
            while done + 64 < width {
                Exact::<64>::copy(to.add(done), from.add(done), 64);
                done += 64;
                // Keeps the compiler from turning the loop back into a call of `memcpy`.
                std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
            }
            Exact::<64>::copy(to.add(width - 64), from.add(width - 64), 64);
        }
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
            9..16 => $work.copy_with::<Twice<8>>(),
            16 => $work.copy_with::<Exact<16>>(),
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
        unsafe { run_vectorized(self) }
    }

    #[inline(always)]
    unsafe fn copy_with<M: Mover>(self) {
        let Self {
            width,
            inner,
            outer,
            ..
        } = self;
        for i in 0..outer.count as isize {
            let mut to = self.to.wrapping_offset(i * outer.to);
            let mut from = self.from.wrapping_offset(i * outer.from);
            let mut next = || {
                // SAFETY: called once for each block of the row.
                unsafe { M::copy(to, from, width) };
                (to, from) = (
                    to.wrapping_offset(inner.to),
                    from.wrapping_offset(inner.from),
                );
            };
            for _ in 0..inner.count {
                next();
            }
        }
    }
}

impl Vectorize for &Grid {
    #[inline(always)]
    unsafe fn run(self, _: SimdLevel) {
        // SAFETY: the conditions of `Grid::copy`.
        unsafe { copy_by_width!(self) }
    }
}

/// Blocks of `width` bytes at listed offsets in memory, and `step` apart when packed.
#[derive(Clone, Copy)]
pub(super) struct Indexed<'a, const PACK: bool> {
    pub at: Sides,
    pub width: usize,
    pub step: usize,
    pub offsets: &'a [i32],
}

impl<const PACK: bool> Indexed<'_, PACK> {
    /// # Safety
    /// As for [`Grid::copy`].
    #[inline]
    pub unsafe fn copy(&self) {
        // SAFETY: passed on from the caller.
        unsafe { run_vectorized(self) }
    }

    #[inline(always)]
    unsafe fn copy_with<M: Mover>(self) {
        for (i, &offset) in self.offsets.iter().enumerate() {
            let (to, from) = self
                .at
                .advance(offset as isize, i * self.step)
                .directed::<PACK>();
            // SAFETY: this is one of the blocks.
            unsafe { M::copy(to, from, self.width) };
        }
    }
}

impl<const PACK: bool> Vectorize for &Indexed<'_, PACK> {
    #[inline(always)]
    unsafe fn run(self, _: SimdLevel) {
        // SAFETY: the conditions of `Indexed::copy`.
        unsafe { copy_by_width!(self) }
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
        unsafe { run_vectorized(self) }
    }
}

impl<const PACK: bool> Vectorize for &RunList<'_, PACK> {
    #[inline(always)]
    unsafe fn run(self, _: SimdLevel) {
        let RunList {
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
