//! Sends, puts, gets and atomics, in libfabric's terms.

use std::ffi::c_void;

use weft_fabric::{Operation, Work};
use weft_ofi_sys::*;
use weft_transport::{Atomic, Remote};

use crate::library::call;

/// Posts an operation, which is its own context, and gives the provider's answer.
///
/// # Safety
/// The endpoint is open and can do the work. The operation stays valid until its completion.
#[inline]
pub unsafe fn post<Hold>(
    endpoint: *mut fid_ep,
    peer: fi_addr_t,
    it: *mut Operation<Hold>,
) -> isize {
    // SAFETY: the caller's promise. The operation's memory is as `Work` says.
    unsafe {
        let (local, len) = ((*it).local.address as *mut c_void, (*it).local.len);
        let (mut descriptor, context) = ((*it).descriptor as *mut c_void, it.cast());
        match (*it).work {
            Work::Send => call!(endpoint, msg: send(local, len, descriptor, peer, context)),
            Work::Get(Remote { address, key }) => {
                call!(endpoint, rma: read(local, len, descriptor, peer, address, key, context))
            }
            Work::Put(Remote { address, key }) => {
                let source = iovec {
                    iov_base: local,
                    iov_len: len,
                };
                let target = fi_rma_iov {
                    addr: address,
                    len,
                    key,
                };
                let put = fi_msg_rma {
                    msg_iov: &source,
                    desc: &mut descriptor,
                    iov_count: 1,
                    addr: peer,
                    rma_iov: &target,
                    rma_iov_count: 1,
                    context,
                    data: 0,
                };
                call!(endpoint, rma: writemsg(&put, FI_COMPLETION | FI_DELIVERY_COMPLETE))
            }
            Work::Atomic(atomic, Remote { address, key }) => {
                let (code, operands) = match atomic {
                    Atomic::Add(addend) => (FI_SUM, [addend, 0]),
                    Atomic::Swap(new) => (FI_ATOMIC_WRITE, [new, 0]),
                    Atomic::CompareAndSwap { expected, new } => (FI_CSWAP, [new, expected]),
                };
                local.cast::<[u64; 2]>().write(operands);
                let [expected, old] =
                    [1, 2].map(|word| local.cast::<u64>().add(word).cast::<c_void>());
                match code {
                    FI_CSWAP => call!(endpoint, atomic: compwrite(
                        local, 1, descriptor, expected, descriptor, old, descriptor,
                        peer, address, key, FI_UINT64, code, context
                    )),
                    _ => call!(endpoint, atomic: readwrite(
                        local, 1, descriptor, old, descriptor,
                        peer, address, key, FI_UINT64, code, context
                    )),
                }
            }
        }
    }
}
