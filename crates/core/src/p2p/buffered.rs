//! Buffered sends (MPI 5.0, 3.6).
//!
//! An attached buffer is a budget. A payload that cannot leave at once is copied to the heap and
//! charged to it, so the buffer never fragments and its pages stay untouched.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;

use weft_datatype::Buffer;

use super::{Envelope, Mode};
use crate::request::Role;
use crate::{Comm, Engine, RequestId, Result, Status, error};

/// What the user attached.
#[derive(Clone, Copy, Debug)]
pub struct AttachedBuffer {
    pub address: *mut u8,
    /// None is `MPI_BUFFER_AUTOMATIC`.
    pub size: Option<usize>,
}

struct Budget {
    attached: AttachedBuffer,
    used: Cell<usize>,
}

impl Budget {
    fn check_room(&self, len: usize) -> Result<()> {
        match (self.attached.size, self.used.get()) {
            (Some(size), used) if used + len > size => Err(error!(
                Buffer,
                "a message of {len} bytes does not fit the attached buffer of {size} bytes, of \
                 which {used} are in use"
            )),
            _ => Ok(()),
        }
    }
}

/// One message's share of a budget.
pub struct Charge(Rc<Budget>, usize);

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.used.update(|used| used - self.1);
    }
}

/// Where a buffer is attached: to the process, a session or a communicator.
#[derive(Default)]
pub struct SendBuffer(Cell<Option<Rc<Budget>>>);

impl fmt::Debug for SendBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.budget().map(|budget| budget.attached).fmt(f)
    }
}

impl SendBuffer {
    fn budget(&self) -> Option<Rc<Budget>> {
        let budget = self.0.take();
        self.0.set(budget.clone());
        budget
    }

    pub fn attach(&self, attached: AttachedBuffer) -> Result<()> {
        if self.budget().is_some() {
            return Err(error!(Buffer, "a buffer is attached already"));
        }
        let used = Cell::new(0);
        self.0.set(Some(Rc::new(Budget { attached, used })));
        Ok(())
    }

    /// Waits for the buffered sends to leave. Gives the buffer, if one was attached.
    pub fn detach(&self, engine: &Rc<Engine>) -> Option<AttachedBuffer> {
        self.flush(engine);
        self.0.take().map(|budget| budget.attached)
    }

    pub fn flush(&self, engine: &Rc<Engine>) {
        engine.block_on(self.flushed(engine));
    }

    pub fn start_flush(&self, engine: &Rc<Engine>) -> Result<RequestId> {
        let flushed = self.flushed(engine);
        engine.spawn(None, async {
            flushed.await;
            Ok(Status::EMPTY)
        })
    }

    /// Completes when the sends that are in the buffer now have left.
    fn flushed(&self, engine: &Rc<Engine>) -> impl Future<Output = ()> + use<> {
        let (budget, exchange) = (self.budget(), engine.exchange.borrow());
        let charged = exchange.requests.live().filter_map(|(id, request)| {
            let charge = request.extra.as_ref()?.charge.as_ref()?;
            Rc::ptr_eq(&charge.0, budget.as_ref()?).then_some(id)
        });
        let (mut left, engine): (Vec<_>, _) = (charged.collect(), engine.clone());
        async move {
            let all_gone = || {
                let requests = &mut engine.exchange.borrow_mut().requests;
                while left.pop_if(|id| requests.find(*id).is_none()).is_some() {}
                left.is_empty()
            };
            engine.until(all_gone).await;
        }
    }
}

impl Engine {
    /// Uses the communicator's buffer if it has one, or else its session's, or else the process's.
    ///
    /// # Safety
    /// `data` is readable during the call.
    pub(super) unsafe fn send_buffered(
        &self,
        comm: Option<&Comm>,
        envelope: Envelope,
        data: Buffer,
    ) -> Result<()> {
        let len = data.len();
        let budget = comm.and_then(|comm| comm.send_buffer.budget());
        let budget = budget.or_else(|| comm?.group().session_buffer.as_ref()?.budget());
        let budget = budget.or_else(|| self.send_buffer.budget());
        let budget = budget
            .ok_or_else(|| error!(Buffer, "no buffer is attached for a message of {len} bytes"))?;
        budget.check_room(len).or_else(|_| {
            self.progress();
            budget.check_room(len)
        })?;
        let mut exchange = self.exchange.borrow_mut();
        // SAFETY: the caller's promise.
        if unsafe { exchange.try_to_part_with(envelope, &data) } {
            return Ok(());
        }
        let id = exchange.requests.create(Role::Send(Mode::Standard), None)?;
        budget.used.update(|used| used + len);
        let request = &mut exchange.requests[id];
        (request.buffer, request.abandoned) = (data, true);
        request.extra().charge = Some(Charge(budget, len));
        // SAFETY: the caller's promise covers the copying, and the request owns the copy.
        unsafe {
            request.take_copy();
            let copy = request.buffer.clone();
            exchange.post_send(id, envelope, copy);
        }
        drop(exchange);
        self.hand_over_deferred();
        Ok(())
    }
}
