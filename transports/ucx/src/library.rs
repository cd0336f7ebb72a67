//! Loading UCX, and reading its return values.

use std::ffi::{CStr, c_void};
use std::io;
use std::sync::OnceLock;

use weft_ucx_sys::*;

const LIBRARY: &str = "libucp.so.0";

/// It is never unloaded: it may have a thread, and handlers that run at exit.
pub fn load() -> io::Result<&'static Ucp> {
    static UCP: OnceLock<Result<Ucp, String>> = OnceLock::new();
    // SAFETY: the library of that name has the interface of the headers.
    let open = || unsafe { Ucp::new(LIBRARY) }.map_err(|it| it.to_string());
    // UCX would patch the C library for its caches, and 1.13 breaks the program's mremap that way.
    let loaded =
        UCP.get_or_init(|| weft_fabric::with_default("UCX_MEM_MMAP_HOOK_MODE", "none", open));
    loaded.as_ref().map_err(|it| io::Error::other(it.clone()))
}

#[cold]
pub fn error(action: &str, status: ucs_status_t) -> io::Error {
    let ucp = load().expect("a status comes from the loaded library");
    // SAFETY: it gives a C string for any status.
    let text = unsafe { CStr::from_ptr(ucp.ucs_status_string(status)) };
    io::Error::other(format!("{action}: {}", text.to_string_lossy()))
}

#[inline]
pub fn check(action: &str, status: ucs_status_t) -> io::Result<()> {
    match status {
        UCS_OK => Ok(()),
        _ => Err(error(action, status)),
    }
}

/// The request of an operation that has started, or none if it is complete.
#[inline]
pub fn started(action: &str, returned: ucs_status_ptr_t) -> io::Result<Option<*mut c_void>> {
    match returned as isize {
        0 => Ok(None),
        status if (UCS_ERR_LAST.into()..0).contains(&status) => Err(error(action, status as _)),
        _ => Ok(Some(returned)),
    }
}

/// Major and minor.
pub fn version(ucp: &Ucp) -> (u32, u32) {
    let [mut major, mut minor, mut patch] = [0; 3];
    // SAFETY: each pointer is a place for an answer.
    unsafe { ucp.ucp_get_version(&mut major, &mut minor, &mut patch) };
    (major, minor)
}
