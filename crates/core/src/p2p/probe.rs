//! Probes and matched probes (MPI 5.0, 3.8.1 to 3.8.3).

use std::rc::Rc;

use weft_datatype::Buffer;

use super::queue::Slot;
use super::stored::Stored;
use super::{Envelope, Exchange, Peer};
use crate::request::Role;
use crate::{Comm, Completion, RequestId, Result, Status};

/// A message that a probe has taken out of matching.
pub struct MatchedMessage {
    comm: Rc<Comm>,
    envelope: Envelope,
    stored: Stored,
}

impl MatchedMessage {
    pub fn comm(&self) -> &Rc<Comm> {
        &self.comm
    }

    /// `MPI_Mrecv`.
    ///
    /// # Safety
    /// `buffer` is writable.
    #[inline]
    pub unsafe fn receive(self, buffer: Buffer) -> Result<Completion> {
        // SAFETY: the caller's promise; a request completes before this returns.
        unsafe {
            if let Some(len) = self.stored.unpack_whole(&buffer) {
                return Ok(Completion::of(self.comm.status_of(self.envelope, len)));
            }
            let engine = self.comm.engine().clone();
            engine.wait(self.start_receive(buffer)?)
        }
    }

    /// `MPI_Imrecv`.
    ///
    /// # Safety
    /// `buffer` stays writable until the request completes.
    pub unsafe fn start_receive(self, buffer: Buffer) -> Result<RequestId> {
        let mut exchange = self.comm.engine().exchange.borrow_mut();
        let id = exchange.requests.create(Role::Receive, Some(&self.comm))?;
        exchange.requests[id].buffer = buffer;
        exchange.deliver(id, self.envelope, &self.stored);
        drop(exchange);
        self.comm.engine().hand_over_deferred();
        Ok(id)
    }
}

impl Comm {
    /// The first message that a pattern accepts, waiting for one if `block`. A wait starts with
    /// `directly`, and `stored` gets a message that is found among the unexpected ones.
    #[inline(always)]
    fn search<T>(
        &self,
        (pattern, block): (Envelope, bool),
        directly: impl FnOnce() -> Option<T>,
        stored: impl FnOnce(&mut Exchange, Slot) -> T,
    ) -> Option<T> {
        let engine = self.engine();
        let find = || engine.exchange.borrow_mut().unexpected.find(pattern);
        let mut slot = find();
        if slot.is_none() && !block {
            engine.progress();
            slot = find();
        } else if slot.is_none() {
            if let Some(found) = directly() {
                return Some(found);
            }
            // The end of a wait can let in another thread, which may take the message.
            while slot.is_none() {
                engine.wait_until(|| find().is_some());
                slot = find();
            }
        }
        Some(stored(&mut engine.exchange.borrow_mut(), slot?))
    }

    /// `MPI_Probe` if `block`, and `MPI_Iprobe` if not.
    pub fn probe(&self, source: Peer, tag: Option<i32>, block: bool) -> Result<Option<Status>> {
        let Some(pattern) = self.pattern(source, tag)? else {
            return Ok(Some(Status::NULL));
        };
        let engine = self.engine();
        // The message stays in shared memory, first in line, and so is copied only by its receive.
        let directly = || {
            let message = engine.await_own(&mut engine.exchange.borrow_mut(), pattern)?;
            Some((Envelope::of(message.from, message.header), message.len))
        };
        let found = self.search((pattern, block), directly, |exchange, slot| {
            let (envelope, stored) = exchange.unexpected.get(slot);
            (envelope, stored.message_len())
        });
        Ok(found.map(|(envelope, len)| self.status_of(envelope, len)))
    }

    /// `MPI_Mprobe` if `block`, and `MPI_Improbe` if not. `MPI_PROC_NULL` gives no message.
    #[inline]
    pub fn matched_probe(
        self: &Rc<Self>,
        source: Peer,
        tag: Option<i32>,
        block: bool,
    ) -> Result<Option<(Option<MatchedMessage>, Status)>> {
        let Some(pattern) = self.pattern(source, tag)? else {
            return Ok(Some((None, Status::NULL)));
        };
        let directly = || self.engine().take_own(pattern);
        let found = self.search((pattern, block), directly, Exchange::take_unexpected);
        Ok(found.map(|(envelope, stored)| {
            let status = self.status_of(envelope, stored.message_len());
            let comm = self.clone();
            let message = MatchedMessage {
                comm,
                envelope,
                stored,
            };
            (Some(message), status)
        }))
    }
}
