//! Sends, puts, gets and atomics, in UCP's terms.

use std::ffi::c_void;
use std::io;
use std::ptr::null_mut;

use weft_fabric::{Head, Operation, Posted, Work};
use weft_transport::{Atomic, Link};
use weft_ucx_sys::*;

use crate::library::started;
use crate::worker::{FRAME, on_finish};
use crate::{Hold, Ucx};

/// `ucp_dt_make_contig(8)`
const WORD: ucp_datatype_t = 8 << UCP_DATATYPE_SHIFT | UCP_DATATYPE_CONTIG as u64;
/// Up to this length UCX is asked to copy a frame, which costs less than to keep track of it.
const BETTER_COPIED: usize = 2 << 10;

impl Ucx {
    #[inline]
    pub(crate) fn send_inline(&mut self, link: Link, head: &Head, payload: &[u8]) -> bool {
        let parameters = ucp_request_param_t {
            op_attr_mask: UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL | UCP_OP_ATTR_FIELD_FLAGS,
            flags: UCP_AM_SEND_FLAG_EAGER,
            ..Default::default()
        };
        let (endpoint, head) = (self.endpoints[link.0 as usize], std::ptr::from_ref(head));
        if endpoint.is_null() {
            return false;
        }
        let (data, len) = (payload.as_ptr().cast(), payload.len());
        // SAFETY: the link is open. With that flag UCX either copies it all or takes nothing.
        let outcome = unsafe {
            (self.ucp.ucp_am_send_nbx)(
                endpoint,
                FRAME,
                head.cast(),
                Head::SIZE,
                data,
                len,
                &parameters,
            )
        };
        if outcome.is_null() {
            self.look_for_congestion();
        }
        outcome.is_null()
    }

    /// # Safety
    /// As for [`Driver::post`](weft_fabric::Driver::post).
    #[inline]
    pub(crate) unsafe fn start(&mut self, pointer: *mut Operation<Hold>) -> io::Result<Posted> {
        // SAFETY: the caller's promise. Its last use is before UCX gets the pointer.
        let operation = unsafe { &mut *pointer };
        let mut key = null_mut();
        if let Work::Get(remote) | Work::Put(remote) | Work::Atomic(_, remote) = operation.work {
            let Some(known) = self.keys.get(operation.link, remote.key) else {
                return Ok(Posted::NeedsKey(remote.key));
            };
            key = known.handle;
            operation.hold.get_or_insert_default().key = Some(known.clone());
        }
        operation.scratch[0] = self.worker().mailbox_address() as usize;
        let (ucp, endpoint) = (self.ucp, self.endpoint(operation.link)?);
        let (local, len) = (operation.local.address as *mut c_void, operation.local.len);
        let registered = if operation.descriptor == 0 {
            0
        } else {
            UCP_OP_ATTR_FIELD_MEMH
        };
        let reported = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
        let mut parameters = ucp_request_param_t {
            op_attr_mask: reported | registered | UCP_OP_ATTR_FIELD_MEMORY_TYPE,
            user_data: pointer.cast(),
            memory_type: UCS_MEMORY_TYPE_HOST,
            memh: operation.descriptor as ucp_mem_h,
            ..Default::default()
        };
        parameters.cb.send = Some(on_finish);
        // SAFETY: the link is open, the operation holds the key, and its memory is as `Work` says.
        let request = unsafe {
            match operation.work {
                Work::Send => {
                    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
                    parameters.flags = UCP_AM_SEND_FLAG_EAGER;
                    if len <= BETTER_COPIED {
                        parameters.op_attr_mask |= UCP_OP_ATTR_FLAG_FAST_CMPL;
                    }
                    let (data, len) = (local.add(Head::SIZE), len - Head::SIZE);
                    ucp.ucp_am_send_nbx(endpoint, FRAME, local, Head::SIZE, data, len, &parameters)
                }
                Work::Get(from) => {
                    ucp.ucp_get_nbx(endpoint, local, len, from.address, key, &parameters)
                }
                // A put completes when its source is free. Only a flush tells of the target.
                Work::Put(to) => {
                    parameters.op_attr_mask &= !reported;
                    let put = ucp.ucp_put_nbx(endpoint, local, len, to.address, key, &parameters);
                    if let Some(request) = started("a put failed", put)? {
                        ucp.ucp_request_free(request);
                    }
                    parameters.op_attr_mask = reported;
                    ucp.ucp_ep_flush_nbx(endpoint, &parameters)
                }
                Work::Atomic(atomic, word) => {
                    // The value that a comparison swaps in is given where the old one is returned.
                    let (code, operand, new) = match atomic {
                        Atomic::Add(addend) => (UCP_ATOMIC_OP_ADD, addend, 0),
                        Atomic::Swap(new) => (UCP_ATOMIC_OP_SWAP, new, 0),
                        Atomic::CompareAndSwap { expected, new } => {
                            (UCP_ATOMIC_OP_CSWAP, expected, new)
                        }
                    };
                    local.cast::<[u64; 3]>().write([operand, 0, new]);
                    parameters.op_attr_mask =
                        reported | UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
                    parameters.datatype = WORD;
                    parameters.reply_buffer = local.cast::<u64>().add(2).cast();
                    ucp.ucp_atomic_op_nbx(endpoint, code, local, 1, word.address, key, &parameters)
                }
            }
        };
        let request = started("a transfer failed", request)?;
        self.look_for_congestion();
        Ok(request.map_or(Posted::Finished, |_| Posted::Pending))
    }

    /// Over TCP, UCX calls a send complete though the socket has taken only a part of it. A flush
    /// shows that, and is free of cost otherwise.
    #[inline]
    pub(crate) fn look_for_congestion(&mut self) {
        if !self.is_rdma && self.congestion.is_none() {
            // SAFETY: the worker is open.
            let flush = unsafe {
                self.ucp
                    .ucp_worker_flush_nbx(self.worker().handle, &Default::default())
            };
            // A fault is reported for its endpoint.
            self.congestion = started("ucp_worker_flush_nbx", flush).unwrap_or_default();
        }
    }
}
