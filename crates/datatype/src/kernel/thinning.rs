//! Packs every second, third or fourth element with vector shuffles, where no compress instruction
//! does it. The loads take in gaps, which lie between data and so are mapped.

use super::Sides;
use crate::simd::vectorized;

/// Fewer elements do not fill the vectors.
const FEWEST: usize = 48;

/// Packs `count` runs of `width` bytes that are `stride` apart. False if no kernel here fits.
///
/// # Safety
/// The runs are readable, and their packed bytes writable and apart from them.
#[inline(always)]
pub(super) unsafe fn pack(at: Sides, width: usize, stride: isize, count: usize) -> bool {
    if count < FEWEST {
        return false;
    }
    let kernel = match (width, stride) {
        (1, 2) => every::<u8, 2>,
        (1, 3) => every::<u8, 3>,
        (1, 4) => every::<u8, 4>,
        (2, 4) => every::<u16, 2>,
        (2, 6) => every::<u16, 3>,
        (2, 8) => every::<u16, 4>,
        (4, 8) => every::<u32, 2>,
        (4, 12) => every::<u32, 3>,
        (8, 16) => every::<u64, 2>,
        _ => return false,
    };
    // SAFETY: passed on from the caller.
    unsafe { kernel(at, count) };
    true
}

/// With a constant step the compiler turns this loop into shuffles.
///
/// # Safety
/// As for [`pack`].
unsafe fn every<T: Copy, const STEP: usize>(at: Sides, count: usize) {
    let (from, to) = (at.memory.cast::<T>(), at.packed.cast::<T>());
    vectorized(
        #[inline(always)]
        move || {
            for index in 0..count {
                // SAFETY: this is one of the runs.
                unsafe {
                    to.add(index)
                        .write_unaligned(from.add(index * STEP).read_unaligned())
                };
            }
        },
    );
}
