//! One-sided communication (MPI 5.0, chapter 12).

pub mod epoch;
pub mod operation;
pub mod window;
