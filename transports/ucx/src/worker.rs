//! The UCP worker, its endpoints, and the callbacks through which it reports.

use std::cell::RefCell;
use std::ffi::c_void;
use std::io;
use std::os::fd::RawFd;
use std::ptr::{NonNull, null_mut};
use std::rc::Rc;

use weft_fabric::{Head, Operation, Report};
use weft_transport::Span;
use weft_ucx_sys::*;

use crate::Hold;
use crate::context::Context;
use crate::copies::Copies;
use crate::library::{check, started};

/// The id of the active message that carries every frame.
pub const FRAME: u32 = 0;
/// Marks a receipt that is the number of a copy. Any other is an address of UCX's.
const COPIED: usize = 1 << (usize::BITS - 1);

/// Where callbacks leave what they are told. They run inside calls to UCX, on the caller's thread.
pub struct Mailbox {
    ucp: &'static Ucp,
    copies: RefCell<Copies>,
    pub reports: RefCell<Vec<Report<Hold>>>,
    pub failures: RefCell<Vec<(ucp_ep_h, ucs_status_t)>>,
}

pub struct Worker {
    pub context: Rc<Context>,
    pub handle: ucp_worker_h,
    pub mailbox: Rc<Mailbox>,
}

impl Worker {
    pub fn open(context: Rc<Context>) -> io::Result<Self> {
        let (ucp, mut handle) = (context.ucp, null_mut());
        let parameters = ucp_worker_params_t {
            field_mask: UCP_WORKER_PARAM_FIELD_THREAD_MODE.into(),
            thread_mode: UCS_THREAD_MODE_SERIALIZED,
            ..Default::default()
        };
        // SAFETY: the parameters hold what their mask says.
        let status = unsafe { ucp.ucp_worker_create(context.handle, &parameters, &mut handle) };
        check("ucp_worker_create", status)?;
        let worker = Self {
            context,
            handle,
            mailbox: Rc::new(Mailbox {
                ucp,
                copies: RefCell::default(),
                reports: RefCell::default(),
                failures: RefCell::default(),
            }),
        };
        let fields = UCP_AM_HANDLER_PARAM_FIELD_ID
            | UCP_AM_HANDLER_PARAM_FIELD_FLAGS
            | UCP_AM_HANDLER_PARAM_FIELD_CB
            | UCP_AM_HANDLER_PARAM_FIELD_ARG;
        let handler = ucp_am_handler_param_t {
            field_mask: fields.into(),
            id: FRAME,
            flags: UCP_AM_FLAG_WHOLE_MSG,
            cb: Some(on_frame),
            arg: worker.mailbox_address(),
        };
        // SAFETY: as above, and the mailbox outlives the worker.
        let status = unsafe { ucp.ucp_worker_set_am_recv_handler(handle, &handler) };
        check("ucp_worker_set_am_recv_handler", status).map(|()| worker)
    }

    #[inline]
    pub fn mailbox_address(&self) -> *mut c_void {
        Rc::as_ptr(&self.mailbox).cast_mut().cast()
    }

    /// # Safety
    /// The receipt is that of a frame which has not been released.
    #[inline]
    pub unsafe fn release(&self, receipt: usize) {
        if receipt & COPIED != 0 {
            return self.mailbox.copies.borrow_mut().release(receipt ^ COPIED);
        }
        // SAFETY: it is data that the callback kept.
        unsafe { (self.context.ucp).ucp_am_data_release(self.handle, receipt as _) };
    }

    /// Without UCX's shared memory, which Weft has no use for.
    pub fn address(&self) -> io::Result<Vec<u8>> {
        let mut answer = ucp_worker_attr_t {
            field_mask: (UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS)
                .into(),
            address_flags: UCP_WORKER_ADDRESS_FLAG_NET_ONLY,
            ..Default::default()
        };
        let ucp = self.context.ucp;
        // SAFETY: UCX's buffer is copied before its release.
        unsafe {
            check(
                "ucp_worker_query",
                ucp.ucp_worker_query(self.handle, &mut answer),
            )?;
            let bytes = std::slice::from_raw_parts(answer.address.cast(), answer.address_length);
            let address = bytes.to_vec();
            ucp.ucp_worker_release_address(self.handle, answer.address);
            Ok(address)
        }
    }

    pub fn descriptor(&self) -> io::Result<RawFd> {
        let mut descriptor = -1;
        // SAFETY: the context has the wake-up feature.
        let status = unsafe {
            self.context
                .ucp
                .ucp_worker_get_efd(self.handle, &mut descriptor)
        };
        check("ucp_worker_get_efd", status).map(|()| descriptor)
    }

    /// An endpoint whose operations all complete, with an error, if the peer is lost.
    pub fn connect(&self, address: &[u8]) -> io::Result<ucp_ep_h> {
        let fields = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS
            | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE
            | UCP_EP_PARAM_FIELD_ERR_HANDLER;
        let parameters = ucp_ep_params_t {
            field_mask: fields.into(),
            address: address.as_ptr().cast(),
            err_mode: UCP_ERR_HANDLING_MODE_PEER,
            err_handler: ucp_err_handler_t {
                cb: Some(on_failure),
                arg: self.mailbox_address(),
            },
            ..Default::default()
        };
        let mut endpoint = null_mut();
        // SAFETY: the parameters hold what their mask says; the address is a worker's.
        let status = unsafe {
            self.context
                .ucp
                .ucp_ep_create(self.handle, &parameters, &mut endpoint)
        };
        check("ucp_ep_create", status).map(|()| endpoint)
    }

    /// Begins to close an endpoint, after or without delivering what it holds. Gives the request.
    ///
    /// # Safety
    /// The endpoint is open, and is not used again.
    pub unsafe fn close(&self, endpoint: ucp_ep_h, delivers: bool) -> Option<*mut c_void> {
        let parameters = ucp_request_param_t {
            op_attr_mask: UCP_OP_ATTR_FIELD_FLAGS,
            flags: if delivers { 0 } else { UCP_EP_CLOSE_FLAG_FORCE },
            ..Default::default()
        };
        // SAFETY: the caller's promise.
        let request = unsafe { self.context.ucp.ucp_ep_close_nbx(endpoint, &parameters) };
        // With an error it is closed all the same.
        started("ucp_ep_close_nbx", request).ok()?
    }

    /// Frees a request if it is complete.
    ///
    /// # Safety
    /// It has not been freed.
    pub unsafe fn reap(&self, request: *mut c_void) -> bool {
        let ucp = self.context.ucp;
        // SAFETY: the caller's promise.
        unsafe {
            let is_complete = ucp.ucp_request_check_status(request) != UCS_INPROGRESS;
            if is_complete {
                ucp.ucp_request_free(request);
            }
            is_complete
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // SAFETY: nothing uses it afterwards, and the mailbox is dropped later.
        unsafe { self.context.ucp.ucp_worker_destroy(self.handle) };
    }
}

unsafe extern "C" fn on_frame(
    mailbox: *mut c_void,
    head: *const c_void,
    head_len: usize,
    data: *mut c_void,
    len: usize,
    about: *const ucp_am_recv_param_t,
) -> ucs_status_t {
    // SAFETY: the argument is the mailbox, and UCX provides the rest for this call.
    let (mailbox, about) = unsafe { (&*mailbox.cast::<Mailbox>(), &*about) };
    let mut reports = mailbox.reports.borrow_mut();
    if head_len != Head::SIZE || about.recv_attr & u64::from(UCP_AM_RECV_ATTR_FLAG_RNDV) != 0 {
        let cause = io::Error::other("a message has come that is no frame");
        reports.push(Report::Dropped(None, cause));
        return UCS_OK;
    }
    let is_kept = len != 0 && about.recv_attr & u64::from(UCP_AM_RECV_ATTR_FLAG_DATA) != 0;
    let (receipt, payload) = if is_kept {
        (data as usize, data.cast_const().cast())
    } else {
        let data = NonNull::new(data.cast::<u8>()).unwrap_or(NonNull::dangling());
        // SAFETY: it has that length.
        let payload = unsafe { std::slice::from_raw_parts(data.as_ptr(), len) };
        let (number, copy) = mailbox.copies.borrow_mut().keep(payload);
        (COPIED | number, copy)
    };
    reports.push(Report::Arrived {
        // SAFETY: it has that length.
        head: unsafe { head.cast::<Head>().read_unaligned() },
        payload: Span::new(payload, len),
        receipt,
    });
    if is_kept { UCS_INPROGRESS } else { UCS_OK }
}

/// The completion of an operation whose first word of scratch is the mailbox's address.
pub unsafe extern "C" fn on_finish(request: *mut c_void, status: ucs_status_t, it: *mut c_void) {
    let operation = it.cast::<Operation<Hold>>();
    // SAFETY: the operation is the driver's until it is reported. UCX is done with the request.
    let mailbox = unsafe {
        let mailbox = &*((*operation).scratch[0] as *const Mailbox);
        mailbox.ucp.ucp_request_free(request);
        mailbox
    };
    let report = Report::Finished(operation, check("a transfer failed", status));
    mailbox.reports.borrow_mut().push(report);
}

unsafe extern "C" fn on_failure(mailbox: *mut c_void, endpoint: ucp_ep_h, status: ucs_status_t) {
    // SAFETY: the argument is the mailbox.
    let mailbox = unsafe { &*mailbox.cast::<Mailbox>() };
    mailbox.failures.borrow_mut().push((endpoint, status));
}
