//! Context ids, which keep the traffic of different communicators apart.
//!
//! Each process of a job mints ids from a range of its own, and each of them once. So ids are unique
//! without any agreement, however many threads create communicators at a time, and none is ever
//! reused. The ranges start at a random place, so two ids from different jobs are equal with a
//! chance of 2^-59. A communicator's first member mints a batch and broadcasts it, and
//! later constructors on that communicator draw from the batch without communicating.

use std::cell::Cell;
use std::hash::Hash;

use weft_bootstrap::name_from;

use crate::{Context, Engine};

/// Every id stands for four contexts, told apart by the two low bits.
const PLANE_BITS: u32 = 2;
const COLLECTIVE_PLANE: u64 = 1;
/// Carries the messages of constructors that are not collective over the whole communicator.
const SETUP_PLANE: u64 = 2;

/// Contexts with this bit carry the set-up of a communicator that has no parent.
const PARENTLESS: u64 = 1 << 63;
/// Those with this bit match a communicator's partitioned requests.
const PARTITIONED: u64 = 1 << 62;

/// A job has 2 to the power of this many ids, and as many places to start.
const JOB_BITS: u32 = 59;

const FIRST_BATCH: u16 = 4;
const LARGEST_BATCH: u16 = 4096;

/// The same number on all members of a communicator, and on no other communicator of any of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(super) struct ContextId(u64);

impl ContextId {
    pub const WORLD: Self = Self(0);
    pub const SELF: Self = Self(1);
    /// Stands in for an id that is not known yet.
    pub const PENDING: Self = Self(2);
    const PREDEFINED: u64 = 3;

    /// The first of a few ids that nobody mints, and that follow from `seed` alone. Those of two
    /// seeds meet with a chance of about 2^-56.
    pub fn hashed(seed: impl Hash) -> Self {
        Self(PARENTLESS >> PLANE_BITS | name_from(seed) >> (u64::BITS - JOB_BITS))
    }

    pub fn context(self) -> Context {
        Context(self.0 << PLANE_BITS)
    }
}

#[inline]
pub(super) fn collective_plane(context: Context) -> Context {
    Context(context.0 | COLLECTIVE_PLANE)
}

/// Also serves as the context of an intercommunicator's local half, which runs only collectives
/// and so uses just the fourth plane.
pub(super) fn setup_plane(context: Context) -> Context {
    Context(context.0 | SETUP_PLANE)
}

pub(super) fn partitioned_plane(context: Context) -> Context {
    Context(context.0 | PARTITIONED)
}

/// Where the members of a group meet when all they share is a string (MPI 5.0, 7.4.2).
pub(super) fn meeting_place(string_tag: &[u8]) -> Context {
    Context(PARENTLESS | name_from(string_tag))
}

/// Counts the ids that this process has minted.
#[derive(Default)]
pub(crate) struct ContextMint(Cell<u64>);

/// Mints `count` consecutive ids, and returns the first.
///
/// In a job of 100,000 ranks each has 2^42 ids: over a year's worth at 10 microseconds each.
pub(super) fn mint(engine: &Engine, count: u16) -> ContextId {
    let minted = &engine.context_mint.0;
    let serial = minted.replace(minted.get() + u64::from(count));
    let job_start = ContextId::PREDEFINED + engine.strangers.job_name % (1 << JOB_BITS);
    let share = (1 << JOB_BITS) / u64::from(engine.world_size());
    ContextId(job_start + share * u64::from(engine.me().0) + serial)
}

/// Ids that all members of a communicator hold for its future children.
#[derive(Clone, Copy, Default)]
pub(super) struct Batch {
    next: u64,
    left: u16,
    len: u16,
}

impl Batch {
    pub fn new(first: ContextId, len: u16) -> Self {
        Self {
            next: first.0,
            left: len,
            len,
        }
    }

    /// Batches double, so that few ids are wasted and few constructors communicate.
    pub fn next_len(&self) -> u16 {
        (self.len * 2).clamp(FIRST_BATCH, LARGEST_BATCH)
    }

    pub fn take(&mut self) -> Option<ContextId> {
        self.left = self.left.checked_sub(1)?;
        let id = ContextId(self.next);
        self.next += 1;
        Some(id)
    }
}
