//! How a payload is written to a ring in shared memory: through the cache, or past it.
//!
//! A cached store must first take its line from the core that last read it. Between cores that
//! share no cache that takes longer than going through main memory, for the reader too. Which cores
//! those are cannot be looked up: a virtual machine hides it, and threads move. So the writer times
//! both ways now and then.

use std::cell::Cell;
use std::mem::MaybeUninit;

use crate::cpu::{self, Apart};

/// A shorter payload does not repay the fence that ends a bypass.
pub const SHORTEST: usize = 2 << 10;
/// The most that passes through the stack on its way past the cache.
const STAGING: usize = 32 << 10;
/// The wait for memory at the end of a bypass. Leaving it out makes short and long payloads agree.
const FENCE_CYCLES: u64 = 300;
const SAMPLES: usize = 9;
/// How many laps of the ring pass between trials, which take just over one.
const LAPS_PER_TRIAL: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    Cached,
    Bypass,
}

/// The writer's experience with one ring.
pub struct Stores {
    ring_bytes: usize,
    way: Cell<Way>,
    on_trial: Cell<bool>,
    /// The bytes to write before the next sample.
    untimed: Cell<usize>,
    /// Cycles for a KiB.
    samples: [Cell<u64>; SAMPLES],
    taken: Cell<usize>,
    cached_cost: Cell<u64>,
}

impl Stores {
    pub fn new(ring_bytes: usize) -> Self {
        Self {
            ring_bytes,
            way: Cell::new(Way::Cached),
            on_trial: Cell::new(false),
            // The first lap takes page faults.
            untimed: Cell::new(ring_bytes),
            samples: Default::default(),
            taken: Cell::new(0),
            cached_cost: Cell::new(0),
        }
    }

    /// Whether to fetch the lines for a payload of this length ahead of time.
    #[inline(always)]
    pub fn wants_warm_lines(&self, len: usize) -> bool {
        len < SHORTEST || self.way.get() == Way::Cached && !self.on_trial.get()
    }

    /// Copies into the ring. A release store that follows publishes the bytes.
    ///
    /// # Safety
    /// As for [`std::ptr::copy_nonoverlapping`].
    #[inline(never)]
    pub unsafe fn copy(&self, from: *const u8, to: *mut u8, len: usize) {
        let is_timed = self.count(len);
        // SAFETY: the caller's promise.
        unsafe { self.store(from, to, len, is_timed) }
    }

    /// [`Self::copy`] for bytes that `fill` makes.
    ///
    /// # Safety
    /// `to` has room for `len` bytes, and `fill` writes that many.
    pub unsafe fn fill(&self, to: *mut u8, len: usize, fill: &mut dyn FnMut(*mut u8)) {
        let is_timed = len <= STAGING && self.count(len);
        if !is_timed && (self.way.get() == Way::Cached || len > STAGING) {
            return fill(to);
        }
        let mut staging = MaybeUninit::<Apart<[u8; STAGING]>>::uninit();
        fill(staging.as_mut_ptr().cast());
        // SAFETY: the caller's promise, and the bytes fit in `staging`.
        unsafe { self.store(staging.as_ptr().cast(), to, len, is_timed) }
    }

    /// # Safety
    /// As for [`Self::copy`].
    unsafe fn store(&self, from: *const u8, to: *mut u8, len: usize, is_timed: bool) {
        // SAFETY: the caller's promise.
        let copy = || unsafe {
            match self.way.get() {
                Way::Cached => weft_copy::copy(from, to, len),
                Way::Bypass => weft_copy::copy_past_cache(from, to, len),
            }
        };
        if !is_timed {
            return copy();
        }
        let allowance = if self.way.get() == Way::Bypass {
            FENCE_CYCLES
        } else {
            0
        };
        let cycles = cpu::time_stores(copy).saturating_sub(allowance);
        self.record(cycles * 1024 / len.max(1) as u64);
    }

    /// Counts a payload. True if it is to be timed.
    #[inline(always)]
    fn count(&self, len: usize) -> bool {
        let untimed = self.untimed.get();
        self.untimed.set(untimed.saturating_sub(len));
        if untimed == 0 && !self.on_trial.replace(true) {
            // A lap brings the lines to the state in which cached stores find them.
            self.begin(Way::Cached, self.ring_bytes);
            return false;
        }
        untimed == 0
    }

    fn begin(&self, way: Way, untimed: usize) {
        self.way.set(way);
        self.untimed.set(untimed);
        self.taken.set(0);
    }

    fn record(&self, cost: u64) {
        self.samples[self.taken.replace(self.taken.get() + 1)].set(cost);
        if self.taken.get() < SAMPLES {
            return;
        }
        let mut samples = self.samples.each_ref().map(Cell::get);
        let median = *samples.select_nth_unstable(SAMPLES / 2).1;
        if self.way.get() == Way::Cached {
            self.cached_cost.set(median);
            return self.begin(Way::Bypass, 0);
        }
        // It must win clearly: cached lines can be fetched ahead, and are quicker to read if near.
        let bypass_wins = median * 3 < self.cached_cost.get() * 2;
        let way = if bypass_wins {
            Way::Bypass
        } else {
            Way::Cached
        };
        self.on_trial.set(false);
        self.begin(way, self.ring_bytes * LAPS_PER_TRIAL);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_way_follows_the_distance_to_the_reader() {
        let stores = Stores::new(64 << 10);
        for (costs, winner) in [
            ([600, 150], Way::Bypass),
            ([200, 150], Way::Cached),
            ([600, 150], Way::Bypass),
        ] {
            let mut wins = 0;
            for _ in 0..50_000 {
                if stores.count(4096) {
                    stores.record(costs[stores.way.get() as usize]);
                }
                wins += u32::from(stores.way.get() == winner);
            }
            assert!(wins > 45_000, "{winner:?} was used {wins} times");
        }
    }
}
