//! The Fortran entry points (MPI 5.0, chapter 19): a layer over the C library of either ABI.
//!
//! # Safety
//! Fortran passes everything by address. Every `unsafe fn` here that takes a [`Place`] needs it to
//! be the argument that the standard describes, which lasts until the entry point returns. What
//! such a function makes must not outlive the entry point, unless it says so.

mod abi;
mod arguments;
mod callbacks;
mod choice;
mod descriptor;
mod lengths;
mod own;
mod section;
mod sentinels;
mod staging;
mod text;

/// The address of an argument.
type Place = *mut u8;

#[allow(
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    unused,
    reason = "generated"
)]
mod entries {
    use crate::arguments::*;
    use crate::choice::Choice;
    use crate::staging::{Purpose, watch};
    use crate::{Place, callbacks, lengths, own, sentinels, text};

    include!(concat!(env!("OUT_DIR"), "/entries.rs"));
}
