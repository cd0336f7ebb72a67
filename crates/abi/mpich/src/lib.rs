//! `libmpi.so.12`: the entry points of the MPICH ABI, and the constants that it has as symbols.

use std::ffi::{c_int, c_void};

use weft_abi::sentinels::{self, Sentinel};

#[allow(clippy::all, clippy::undocumented_unsafe_blocks, reason = "generated")]
mod exports {
    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}

#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: &Sentinel = &sentinels::UNWEIGHTED;
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: &Sentinel = &sentinels::WEIGHTS_EMPTY;
#[unsafe(no_mangle)]
static MPI_T_PVAR_ALL_HANDLES: &Sentinel = &sentinels::ALL_PVAR_HANDLES;

/// `MPI_COMM_DUP_FN`, `MPI_TYPE_DUP_FN` and `MPI_WIN_DUP_FN`.
///
/// # Safety
/// `copy` and `flag` must be writable.
#[unsafe(no_mangle)]
unsafe extern "C" fn MPIR_Dup_fn(
    _object: c_int,
    _key: c_int,
    _extra_state: *mut c_void,
    value: *mut c_void,
    copy: *mut *mut c_void,
    flag: *mut c_int,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { (*copy, *flag) = (value, 1) };
    0
}
