//! Which vector instructions the kernels use, chosen at run time.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// A set of kernels. Every level gives the same bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SimdLevel {
    Portable,
    /// AVX2 with BMI2: Haswell, Zen and later.
    Avx2,
    /// AVX-512 with byte compression (VBMI2): Ice Lake, Zen 4 and later.
    Avx512,
}

/// The level in use, or a larger number before the first use. Every level that is ever stored is
/// safe to run, so accesses need no order.
static LEVEL: AtomicU8 = AtomicU8::new(u8::MAX);

/// Uses the best level that the processor has, up to `cap`, and returns it.
#[cold]
pub fn cap_simd_level(cap: SimdLevel) -> SimdLevel {
    let level = supported().min(cap);
    LEVEL.store(level as u8, Relaxed);
    level
}

#[inline]
pub fn simd_level() -> SimdLevel {
    match LEVEL.load(Relaxed) {
        0 => SimdLevel::Portable,
        1 => SimdLevel::Avx2,
        2 => SimdLevel::Avx512,
        _ => cap_simd_level(SimdLevel::Avx512),
    }
}

fn supported() -> SimdLevel {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        if has!("avx2") && has!("bmi2") && has!("popcnt") {
            let avx512 =
                has!("avx512bw") && has!("avx512dq") && has!("avx512vl") && has!("avx512vbmi2");
            return if avx512 {
                SimdLevel::Avx512
            } else {
                SimdLevel::Avx2
            };
        }
    }
    SimdLevel::Portable
}

/// Runs `work`, compiled for the level in use. The closure must be `#[inline(always)]`, to take on
/// the instruction set of the function that calls it.
#[inline(always)]
pub(crate) fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512bw,avx512dq,avx512vl,avx512vbmi2,bmi2,popcnt")]
    fn avx512<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi2,popcnt")]
    fn avx2<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(never)]
    fn portable<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    match simd_level() {
        // SAFETY: `simd_level` is never above what the processor supports.
        #[cfg(target_arch = "x86_64")]
        SimdLevel::Avx512 => unsafe { avx512(work) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        SimdLevel::Avx2 => unsafe { avx2(work) },
        _ => portable(work),
    }
}

/// Whether a loop over `bytes` should prefetch, if on most processors it gains from `limit` on.
#[inline(always)]
pub(crate) fn outgrows(bytes: usize, limit: usize) -> bool {
    /// On AMD's cores the hardware keeps up for this long, and prefetches only take up load slots.
    const ZEN_LIMIT: usize = 2 << 20;
    // Only AMD has this extension.
    #[cfg(target_arch = "x86_64")]
    let is_zen = || std::arch::is_x86_feature_detected!("sse4a");
    #[cfg(not(target_arch = "x86_64"))]
    let is_zen = || false;
    bytes > limit && (bytes > ZEN_LIMIT || !is_zen())
}

/// Starts to fetch the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    // SAFETY: a prefetch neither faults nor changes memory.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// The least and the greatest of `values`, of which there is at least one.
pub(crate) fn extremes<T: Copy + Ord>(values: &[T]) -> (T, T) {
    vectorized(
        #[inline(always)]
        || {
            let (mut low, mut high) = (values[0], values[0]);
            for &value in values {
                (low, high) = (low.min(value), high.max(value));
            }
            (low, high)
        },
    )
}
