//! One-sided communication (MPI 5.0, chapter 12).
//!
//! An operation takes the first of three routes that reaches its target:
//! 1. loads, stores and CPU atomics, where this rank has the target's memory mapped;
//! 2. the transport's put or get, where it has them, and its atomics if the program asks;
//! 3. the emulation over active messages, which the target's helper thread serves if need be.

mod active;
mod create;
mod device_atomics;
mod emulation;
mod express;
mod fair_lock;
mod heap;
mod memory;
mod node;
mod operations;
mod passive;
mod rank_map;
mod registered;
mod turnstile;
mod update;
mod window;

use std::cell::RefCell;
use std::rc::Weak;

use rustc_hash::FxHashMap;

pub use active::FenceAssertions;
pub use emulation::Flush;
pub use operations::{Issued, Place};
pub use passive::LockKind;
pub use update::Update;
pub use window::{Flavor, Segment, Window};

/// What an engine keeps for one-sided communication.
#[derive(Default)]
pub(crate) struct Registry {
    /// By the context of their communicators.
    windows: RefCell<FxHashMap<u64, Weak<Window>>>,
    heap: heap::Heap,
}
