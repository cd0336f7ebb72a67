//! Simulated jobs that get damaged input, or are far larger than usual.

mod fuzz;
mod scale;
