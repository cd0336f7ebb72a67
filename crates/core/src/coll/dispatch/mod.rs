//! Runs the algorithm that a team's plan has chosen. These are methods of `Team`.
//!
//! The `shared` algorithms start at once. All others become a boxed future, which also lets the
//! hierarchical ones call back here.

mod movement;
mod reduction;

use super::Algorithm;
use super::message::{RADIX, Schedule};

impl Algorithm {
    fn schedule(self) -> Schedule {
        match self {
            Self::Ring => Schedule::Ring,
            Self::Pairwise => Schedule::Pairwise,
            _ => Schedule::Halving,
        }
    }

    fn radix(self) -> u32 {
        if self == Self::Knomial { RADIX } else { 2 }
    }
}
