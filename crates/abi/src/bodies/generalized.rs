//! Generalized requests (MPI 5.0, 13.2): requests that the program completes itself.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::c_int;

use weft_core::Status;

use crate::prelude::*;

pub struct Generalized {
    id: RequestId,
    query: unsafe extern "C" fn(*mut u8, *mut c_int) -> c_int,
    free: unsafe extern "C" fn(*mut u8) -> c_int,
    cancel: unsafe extern "C" fn(*mut u8, c_int) -> c_int,
    extra_state: *mut u8,
    complete: Cell<bool>,
    /// The program no longer has its handle.
    released: Cell<bool>,
}

static REQUESTS: Gated<RefCell<BTreeMap<u32, Rc<Generalized>>>> =
    Gated::new(RefCell::new(BTreeMap::new()));

#[inline(always)]
pub fn find(call: &Call, id: RequestId) -> Option<Rc<Generalized>> {
    #[cold]
    fn search(call: &Call, id: RequestId) -> Option<Rc<Generalized>> {
        REQUESTS.get(call).borrow().get(&id.to_bits()).cloned()
    }
    if REQUESTS.get(call).borrow().is_empty() {
        None
    } else {
        search(call, id)
    }
}

impl Generalized {
    /// Gets the status of the complete request, whose handle is gone if `finished`.
    #[cold]
    pub fn conclude(&self, call: &Call, finished: bool, status: Option<Fields>) -> Result<()> {
        let queried = self.query(call, status);
        if finished {
            self.release(call).and(queried)
        } else {
            queried
        }
    }

    /// The callback gets a status even if the program ignores it.
    fn query(&self, call: &Call, status: Option<Fields>) -> Result<()> {
        Fields::or_scratch(call, status, |status| {
            status.set(Status::EMPTY);
            // SAFETY: these are the arguments that the standard promises it.
            let query = || unsafe { (self.query)(self.extra_state, status.as_ptr()) };
            call.call_back("a generalized request's query callback", query)
        })
    }

    pub fn cancel(&self, call: &Call) -> Result<()> {
        let complete = self.complete.get().into();
        // SAFETY: as in `query`.
        let cancel = || unsafe { (self.cancel)(self.extra_state, complete) };
        call.call_back("a generalized request's cancel callback", cancel)
    }

    /// Notes that the handle is gone.
    pub fn release(&self, call: &Call) -> Result<()> {
        self.released.set(true);
        self.free_if_done(call)
    }

    fn free_if_done(&self, call: &Call) -> Result<()> {
        if !self.complete.get() || !self.released.get() {
            return Ok(());
        }
        REQUESTS.get(call).borrow_mut().remove(&self.id.to_bits());
        // SAFETY: as in `query`.
        let free = || unsafe { (self.free)(self.extra_state) };
        call.call_back("a generalized request's free callback", free)
    }
}

pub fn start(
    call: &Call,
    query: Callback,
    free: Callback,
    cancel: Callback,
    extra_state: Address,
) -> Result<RequestId> {
    // SAFETY: the fields have the C types of these parameters.
    let (query, free, cancel) = unsafe { (query.require()?, free.require()?, cancel.require()?) };
    let id = call.engine().manual_request(None)?;
    let (complete, released) = Default::default();
    let extra_state = extra_state.pointer;
    let request = Generalized {
        id,
        query,
        free,
        cancel,
        extra_state,
        complete,
        released,
    };
    REQUESTS
        .get(call)
        .borrow_mut()
        .insert(id.to_bits(), Rc::new(request));
    Ok(id)
}

pub fn complete(call: &Call, request: Request) -> Result<()> {
    let found = find(call, request.id()?).filter(|found| !found.complete.get());
    let found =
        found.ok_or_else(|| error!(Request, "{request} is not a pending generalized request"))?;
    call.engine()
        .complete_manually(found.id, Ok(Status::EMPTY))?;
    found.complete.set(true);
    found.free_if_done(call)
}
