//! One-sided operations over active messages, for targets that no faster route reaches.
//!
//! An origin writes its operations as commands into batches. The target runs each batch and sends
//! one reply, with the data that the commands fetched. Messages between two ranks keep their order,
//! so accumulates do too, and a count of replies tells how much is complete.

mod link;
mod origin;
mod serve;
mod wire;

pub use link::Flush;
pub(super) use link::Link;
pub(super) use origin::Operation;
pub(super) use serve::{Described, receive};
pub(super) use wire::{Kind, Signal, Verb};
