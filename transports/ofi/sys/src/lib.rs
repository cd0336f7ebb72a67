//! Declarations made from the system's `rdma/*.h`. [`Libfabric::new`] loads the library.
//!
//! Most of libfabric's functions are inline, and call through tables in their objects.

#![allow(warnings, clippy::all, reason = "generated from C")]
#![allow(clippy::undocumented_unsafe_blocks, reason = "generated from C")]

include!(concat!(env!("OUT_DIR"), "/ofi.rs"));
