//! Blocks for long payloads, each of which belongs to the rank that last received it.
//!
//! That rank has just read the block, so it writes the next payload into its own cache, where a
//! ring would first take each line back from the peer. Traffic that goes one way only leaves all
//! blocks with its receiver, and uses the ring.

use std::ops::Range;

use crate::stores;

/// A shorter payload has few enough lines to fetch them all ahead of time.
pub const SHORTEST: usize = stores::SHORTEST;
pub const MOST: usize = 32;

/// The numbers of the blocks that one end holds. The last is the warmest.
pub struct Pallets {
    numbers: [u8; MOST],
    len: usize,
}

impl Pallets {
    pub fn new(held: Range<usize>) -> Self {
        Self {
            numbers: std::array::from_fn(|index| (held.start + index) as u8),
            len: held.len(),
        }
    }

    /// The block that would carry `len` bytes.
    #[inline(always)]
    pub fn next_for(&self, len: usize) -> Option<u8> {
        (len >= SHORTEST && self.len > 0).then(|| self.numbers[self.len - 1])
    }

    #[inline(always)]
    pub fn give_next(&mut self) {
        self.len -= 1;
    }

    #[inline(always)]
    pub fn keep(&mut self, number: u8) {
        self.numbers[self.len] = number;
        self.len += 1;
    }
}
