//! Copies of contiguous bytes, where the C library's own would be slow.

/// A buffer this long stays in no cache, so that fetching its lines to write them is wasted. glibc
/// has such a limit too, but takes it from the cache of a whole processor.
pub const UNCACHED: usize = 16 << 20;
/// Up to this length glibc copies with vectors, and beyond it with `rep movsb`.
const BY_VECTORS: usize = 2 << 10;
const PAGE: usize = 4 << 10;

/// Whether `rep movsb` would move single bytes, at a fifteenth of its speed. AMD's Zen 3 and 4 do if
/// the destination is just ahead within a page, as a long block from `malloc` is of an aligned one.
#[inline(always)]
fn is_just_ahead(from: *const u8, to: *mut u8) -> bool {
    (1..32).contains(&(to.addr().wrapping_sub(from.addr()) % PAGE))
}

/// # Safety
/// As for [`std::ptr::copy`].
#[inline(always)]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if len > BY_VECTORS && (len >= UNCACHED || is_just_ahead(from, to)) {
            copy_long(from, to, len)
        } else {
            to.copy_from(from, len)
        }
    }
}

/// # Safety
/// As for [`std::ptr::copy`].
#[inline(never)]
unsafe fn copy_long(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise. Only the first branch meets ranges that overlap.
    unsafe {
        if from.addr().abs_diff(to.addr()) < len {
            to.copy_from(from, len);
        } else if len >= UNCACHED {
            copy_past_cache(from, to, len);
        } else {
            for at in (0..len).step_by(BY_VECTORS) {
                to.add(at)
                    .copy_from_nonoverlapping(from.add(at), BY_VECTORS.min(len - at));
            }
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub use std::ptr::copy_nonoverlapping as copy_past_cache;

/// Copies with stores that go to main memory, and orders them before later stores.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
#[cfg(target_arch = "x86_64")]
pub unsafe fn copy_past_cache(from: *const u8, to: *mut u8, len: usize) {
    use std::arch::x86_64::{_mm_loadu_si128, _mm_sfence, _mm_stream_si128};
    const LINE: usize = 64;
    let start = to.align_offset(LINE).min(len);
    let end = start + (len - start) / LINE * LINE;
    // SAFETY: all ranges lie within `len`, and the streamed lines are aligned. Memory, not the
    // width of a store, limits the speed.
    unsafe {
        to.copy_from_nonoverlapping(from, start);
        to.add(end)
            .copy_from_nonoverlapping(from.add(end), len - end);
        for line in (start..end).step_by(LINE) {
            for offset in [0, 16, 32, 48].map(|part| line + part) {
                let bytes = _mm_loadu_si128(from.add(offset).cast());
                _mm_stream_si128(to.add(offset).cast(), bytes);
            }
        }
        _mm_sfence();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Copies within one block, and compares all of it.
    fn check(copy: unsafe fn(*const u8, *mut u8, usize), from: usize, to: usize, len: usize) {
        let mut block = Vec::from_iter((0..from.max(to) + len + 64).map(|at| (at % 251) as u8));
        let mut expected = block.clone();
        expected.copy_within(from..from + len, to);
        let start = block.as_mut_ptr();
        // SAFETY: both ranges lie in the block, and only `copy` is given ones that overlap.
        unsafe { copy(start.add(from), start.add(to), len) };
        assert!(block == expected, "{len} bytes from {from} to {to}");
    }

    #[test]
    fn a_copy_past_the_cache_writes_its_bytes_and_no_others() {
        for (to, len) in (400..470).flat_map(|to| (0..300).map(move |len| (to, len))) {
            check(copy_past_cache, 3, to, len);
        }
    }

    #[test]
    fn a_long_copy_is_right_at_every_distance() {
        for len in [BY_VECTORS, BY_VECTORS + 1, 3 * BY_VECTORS + 77] {
            for distance in (0..40).chain(2 * PAGE - 2..2 * PAGE + 40) {
                check(copy, 5, 5 + distance, len);
                check(copy, 5 + distance, 5, len);
            }
        }
        for to in [9, UNCACHED + 9] {
            check(copy, 1, to, UNCACHED + 3);
        }
    }
}
