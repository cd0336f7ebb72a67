//! MPI-IO on POSIX files (MPI 5.0, chapter 14).
//!
//! A read or write passes through these layers:
//!
//! - `access` checks it, moves the file pointer, and runs it at once or behind a request;
//! - `representation` converts the data, if the view asks for that;
//! - `view` says where the bytes lie in the file, which makes a `Piece`;
//! - `collective` and `two_phase` let a few ranks move everyone's pieces, where that pays;
//! - `independent` moves a piece through a `mapping`, by sieving, or run by run;
//! - `storage` makes the system calls.
//!
//! # Memory
//!
//! The calls that take [`Data`] are `unsafe`: their caller vouches for its memory until the access
//! is complete. Below them, the memory of a `Piece` is that, a conversion's staging buffer or an
//! aggregator's window, and its owner waits for the piece to be moved.

mod access;
mod agreement;
mod collective;
mod file;
mod hints;
mod independent;
mod mapping;
mod mode;
mod piece;
mod pointer;
mod representation;
mod storage;
mod two_phase;
mod view;

pub use access::{Data, Scope, Start};
pub use file::{File, Whence, delete};
pub use hints::Lookup;
pub use mode::Mode;
pub use piece::Direction;
pub use representation::{Converter, Representation};
pub use view::{Displacement, View, ViewArguments};
