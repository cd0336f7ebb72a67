//! `libmpi_abi.so.1`: the entry points of the standard ABI (MPI 5.0, chapter 20).

#[allow(clippy::all, clippy::undocumented_unsafe_blocks, reason = "generated")]
mod exports {
    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}
