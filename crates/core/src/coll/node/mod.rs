//! Algorithms for the ranks of one node, straight through shared memory. They are methods of `Team`.

mod board;
mod movement;
mod reduce;
mod tree;

pub(super) use board::Board;
pub(super) use tree::{Links, Tree};

/// Long data passes through the board in pieces of this size, so that writing and reading overlap.
pub(super) const PIECE: usize = 64 << 10;
