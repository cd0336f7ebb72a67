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

/// Work that the compiler vectorizes: [`run_vectorized`] builds it once for each level.
pub(crate) trait Vectorize {
    /// Implementations are `#[inline(always)]`, to take on the caller's instruction set.
    ///
    /// # Safety
    /// As the implementing type says. The processor supports `level`.
    unsafe fn run(self, level: SimdLevel);
}

/// # Safety
/// As for [`Vectorize::run`].
#[inline(always)]
pub(crate) unsafe fn run_vectorized<W: Vectorize>(work: W) {
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512bw,avx512dq,avx512vl,avx512vbmi2,bmi2,popcnt")]
    unsafe fn avx512<W: Vectorize>(work: W) {
        // SAFETY: passed on from the caller.
        unsafe { work.run(SimdLevel::Avx512) }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi2,popcnt")]
    unsafe fn avx2<W: Vectorize>(work: W) {
        // SAFETY: passed on from the caller.
        unsafe { work.run(SimdLevel::Avx2) }
    }

    #[inline(never)]
    unsafe fn portable<W: Vectorize>(work: W) {
        // SAFETY: passed on from the caller.
        unsafe { work.run(SimdLevel::Portable) }
    }

    // SAFETY: `simd_level` is never above what the processor supports.
    unsafe {
        match simd_level() {
            #[cfg(target_arch = "x86_64")]
            SimdLevel::Avx512 => avx512(work),
            #[cfg(target_arch = "x86_64")]
            SimdLevel::Avx2 => avx2(work),
            _ => portable(work),
        }
    }
}
