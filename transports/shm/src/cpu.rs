//! The CPU-specific hints of this transport. Without them it is slower and just as right.

#[cfg(target_arch = "x86_64")]
mod hints {
    /// The time-stamp counter, which runs at 2 to 4 GHz.
    #[inline(always)]
    pub fn cycles() -> Option<u64> {
        // SAFETY: every x86-64 CPU has the instruction.
        Some(unsafe { std::arch::x86_64::_rdtsc() })
    }

    #[inline(always)]
    pub fn prefetch_to_read(line: *const u8) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(line.cast()) }
    }

    /// Starts to take a cache line over for writing.
    #[inline(always)]
    pub fn prefetch_to_write(line: *const u8) {
        // SAFETY: a prefetch never faults, and CPUs without this one ignore it.
        unsafe { std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly)) }
    }

    /// The cycles until the loads of `work` have their values.
    #[inline(always)]
    pub fn time_loads(work: impl FnOnce()) -> u64 {
        use std::arch::x86_64::{_mm_lfence, _rdtsc};
        // SAFETY: every x86-64 CPU has the instructions.
        let settled = || unsafe {
            _mm_lfence();
            _rdtsc()
        };
        let start = settled();
        work();
        settled().saturating_sub(start)
    }

    /// The cycles until the stores of `work` have left the core.
    pub fn time_stores(work: impl FnOnce()) -> u64 {
        // SAFETY: as above.
        let drain = || unsafe { std::arch::x86_64::_mm_mfence() };
        drain();
        time_loads(|| {
            work();
            drain();
        })
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod hints {
    pub fn cycles() -> Option<u64> {
        None
    }

    pub fn prefetch_to_read(_line: *const u8) {}

    pub fn prefetch_to_write(_line: *const u8) {}

    pub fn time_loads(work: impl FnOnce()) -> u64 {
        work();
        0
    }

    pub use time_loads as time_stores;
}

pub use hints::{cycles, prefetch_to_read, prefetch_to_write, time_loads, time_stores};

/// Keeps a value off its neighbours' lines, and off those that are prefetched with them.
#[repr(C, align(128))]
pub struct Apart<T>(pub T);
