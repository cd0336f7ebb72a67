//! Ways to copy one block, each made of fixed-size moves for some range of widths.

use std::mem::MaybeUninit;
use std::sync::atomic::{Ordering, compiler_fence};

use crate::simd::prefetch;

/// A way to copy blocks of some range of widths.
pub(super) trait Mover {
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
pub(super) struct Exact<const N: usize>;
/// Blocks of exactly `A + B` bytes, such as three floats or doubles.
pub(super) struct Split<const A: usize, const B: usize>;
/// Blocks of `N` to `2 * N` bytes, as two moves that may overlap.
pub(super) struct Twice<const N: usize>;
/// Blocks of 128 bytes or more.
pub(super) struct Lines;
/// Longer blocks, which the C library's `memcpy` does best.
pub(super) struct Library;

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
        unsafe { weft_copy::copy(from, to, width) }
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
            129..=16384 => $work.copy_with::<Lines>(),
            _ => $work.copy_with::<Library>(),
        }
    };
}

pub(super) use copy_by_width;
