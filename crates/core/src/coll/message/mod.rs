//! Algorithms over messages, for any number of ranks. They are methods of `Peers`.

mod alltoall;
mod doubling;
mod pairwise;
mod rounds;
mod tree;

pub(super) use rounds::Schedule;

/// Long messages are cut into segments of this size, so that the next one travels while this one
/// is forwarded or reduced, and a temporary buffer stays in the L2 cache.
pub(super) const SEGMENT: usize = 256 << 10;

/// The radix of the k-nomial tree. The binomial tree has radix 2.
pub(super) const RADIX: u32 = 4;
