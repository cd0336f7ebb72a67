//! Buffered sends (MPI 5.0, 3.6).
//!
//! The attached buffer is a budget. A payload that cannot leave at once is copied to the heap and
//! charged to it, so the buffer never fragments and its pages stay untouched.

use std::rc::Rc;

use weft_datatype::Buffer;

use super::{Envelope, Mode};
use crate::request::Role;
use crate::{Engine, RequestId, Result, Status, error};

/// What the user attached.
#[derive(Clone, Copy, Debug)]
pub struct AttachedBuffer {
    pub address: *mut u8,
    /// None is `MPI_BUFFER_AUTOMATIC`.
    pub size: Option<usize>,
}

impl Engine {
    pub fn attach_buffer(&self, buffer: AttachedBuffer) -> Result<()> {
        let attached = &mut self.exchange.borrow_mut().attached;
        if attached.is_some() {
            return Err(error!(Buffer, "a buffer is attached already"));
        }
        *attached = Some(buffer);
        Ok(())
    }

    /// Waits for the buffered sends to leave. Gives the buffer, if one was attached.
    pub fn detach_buffer(&self) -> Option<AttachedBuffer> {
        self.flush_buffer();
        self.exchange.borrow_mut().attached.take()
    }

    pub fn flush_buffer(&self) {
        self.block_on(self.buffer_flushed());
    }

    pub fn start_buffer_flush(self: &Rc<Self>) -> Result<RequestId> {
        let engine = self.clone();
        // The first poll comes before `spawn` returns, so later sends are not waited for.
        self.spawn(None, async move {
            engine.buffer_flushed().await;
            Ok(Status::EMPTY)
        })
    }

    /// Completes when the sends that are in the buffer now have left.
    fn buffer_flushed(&self) -> impl Future<Output = ()> {
        let exchange = self.exchange.borrow();
        let buffered = exchange
            .requests
            .live()
            .filter_map(|(id, request)| request.extra.as_ref()?.buffered.map(|_| id));
        let mut left: Vec<RequestId> = buffered.collect();
        self.until(move || {
            let requests = &mut self.exchange.borrow_mut().requests;
            while left.pop_if(|id| requests.find(*id).is_none()).is_some() {}
            left.is_empty()
        })
    }

    fn check_buffer_room(&self, len: usize) -> Result<()> {
        let exchange = self.exchange.borrow();
        let used = exchange.requests.buffered;
        match exchange.attached.map(|buffer| buffer.size) {
            None => Err(error!(
                Buffer,
                "no buffer is attached for a message of {len} bytes"
            )),
            Some(Some(size)) if used + len > size => Err(error!(
                Buffer,
                "a message of {len} bytes does not fit the attached buffer of {size} bytes, of \
                 which {used} are in use"
            )),
            Some(_) => Ok(()),
        }
    }

    /// # Safety
    /// `data` is readable during the call.
    pub(super) unsafe fn send_buffered(&self, envelope: Envelope, data: Buffer) -> Result<()> {
        let len = data.len();
        self.check_buffer_room(len).or_else(|_| {
            self.progress();
            self.check_buffer_room(len)
        })?;
        let mut exchange = self.exchange.borrow_mut();
        // SAFETY: the caller's promise.
        if unsafe { exchange.try_eager(envelope, &data) } {
            return Ok(());
        }
        let id = exchange.requests.create(Role::Send(Mode::Standard), None)?;
        exchange.requests.buffered += len;
        let request = &mut exchange.requests[id];
        (request.buffer, request.abandoned) = (data, true);
        request.extra().buffered = Some(len);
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
