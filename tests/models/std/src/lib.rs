//! The standard library, with atomics and yields that loom schedules.
//!
//! A crate that depends on this one under the name `std` runs under loom with no change to its
//! source, even where it keeps atomics in zeroed or twice-mapped memory.

mod atomic;
pub mod model;
mod pool;

pub use ::std::*;

pub mod sync {
    pub use ::std::sync::*;

    pub mod atomic {
        pub use ::std::sync::atomic::Ordering;
        pub use loom::sync::atomic::fence;
        /// Stands in for `membarrier`, which makes a real fence of the other threads' compiler fences.
        pub use loom::sync::atomic::fence as compiler_fence;

        pub use crate::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
    }
}

pub mod hint {
    pub use loom::hint::spin_loop;
}

pub mod thread {
    pub use loom::thread::yield_now;

    pub fn sleep(_: ::std::time::Duration) {
        yield_now();
    }
}
