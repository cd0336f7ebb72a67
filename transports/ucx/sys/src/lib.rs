//! Declarations made from the system's `ucp.h`. [`Ucp::new`] loads the library.

#![allow(warnings, clippy::all, reason = "generated from C")]
#![allow(clippy::undocumented_unsafe_blocks, reason = "generated from C")]

include!(concat!(env!("OUT_DIR"), "/ucp.rs"));
