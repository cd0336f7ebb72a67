//! Stands in for `parking_lot`'s mutex, which loom cannot see into.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

pub mod lock_api {
    pub trait RawMutex {
        const INIT: Self;

        fn lock(&self);

        /// # Safety
        /// The caller holds the mutex.
        unsafe fn unlock(&self);
    }
}

pub struct RawMutex(AtomicBool);

impl lock_api::RawMutex for RawMutex {
    const INIT: Self = Self(AtomicBool::new(false));

    fn lock(&self) {
        while self
            .0
            .compare_exchange(false, true, Acquire, Acquire)
            .is_err()
        {
            std::thread::yield_now();
        }
    }

    unsafe fn unlock(&self) {
        self.0.store(false, Release);
    }
}
