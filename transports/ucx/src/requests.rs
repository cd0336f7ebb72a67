//! Clearing UCX's requests as it makes them.
//!
//! UCX never sets the datatype of the request that answers a get over TCP, and reads it if the link
//! ends meanwhile (`ucp_get_req_handler`, `ucp_request_send_state_ff`). What the heap last held
//! there can then crash the rank. Zero stands for contiguous data, which is right.

use std::ffi::c_void;
use std::io;
use std::sync::OnceLock;

use weft_ucx_sys::*;

use crate::library::{self, check};

/// Up to this version, a new request has only a zero id in it when `request_init` is called.
const NEWEST_KNOWN: (u32, u32) = (1, 22);

/// That of UCX's part of a request. The callback has no argument that could bring it.
static SIZE: OnceLock<usize> = OnceLock::new();

/// Has [`clear`] take effect. Call it before the context has a worker.
pub fn learn_size(ucp: &Ucp, context: ucp_context_h) -> io::Result<()> {
    let mut answer = ucp_context_attr_t {
        field_mask: UCP_ATTR_FIELD_REQUEST_SIZE.into(),
        ..Default::default()
    };
    // SAFETY: the context is open.
    let status = unsafe { ucp.ucp_context_query(context, &mut answer) };
    check("ucp_context_query", status)?;
    if library::version(ucp) <= NEWEST_KNOWN {
        SIZE.get_or_init(|| answer.request_size);
    }
    Ok(())
}

/// A context's `request_init`.
pub unsafe extern "C" fn clear(request: *mut c_void) {
    if let Some(&size) = SIZE.get() {
        // SAFETY: UCX's part lies just before a request's handle, and is not in use yet.
        unsafe { request.cast::<u8>().sub(size).write_bytes(0, size) };
    }
}
