//! Models of Weft's lock-free structures, for loom. `run.rs` runs them.
//!
//! They use the product's own source files, built against a `std` whose atomics are loom's. The
//! modules here have the names of the core's, and stand in for what those files take from it.

// Gives `gate.rs` the mutex of `mutex.rs`.
extern crate self as parking_lot;

pub mod coll;
mod engine;
#[allow(dead_code, reason = "the models use a part of it")]
#[path = "../../../crates/core/src/error.rs"]
mod error;
mod mutex;
pub mod progress;
pub mod rma;
pub mod shm;

use engine::{Engine, Group};
pub use error::{Error, ErrorClass, Result};
use mutex::{RawMutex, lock_api};
use weft_transport::{Process, RegionName, SharedRegion};
