//! Probes and matched probes (MPI 5.0, 3.8.1 to 3.8.3).

use std::rc::Rc;

use weft_datatype::Buffer;

use super::queue::Slot;
use super::stored::Stored;
use super::{Envelope, Peer};
use crate::request::Role;
use crate::{Comm, RequestId, Result, Status};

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
    /// The slot and status of the first message that a pattern accepts, waiting for one if `block`.
    fn search(&self, pattern: Envelope, block: bool) -> Option<(Slot, Status)> {
        let engine = self.engine();
        let find = || engine.exchange.borrow_mut().unexpected.find(pattern);
        let mut slot = find();
        if block {
            // The end of a wait can let in another thread, which may take the message.
            while slot.is_none() {
                engine.wait_until(|| find().is_some());
                slot = find();
            }
        } else if slot.is_none() {
            engine.progress();
            slot = find();
        }
        let exchange = engine.exchange.borrow();
        let (envelope, stored) = exchange.unexpected.get(slot?);
        Some((slot?, self.status_of(envelope, stored.message_len())))
    }

    /// `MPI_Probe` if `block`, and `MPI_Iprobe` if not.
    pub fn probe(&self, source: Peer, tag: Option<i32>, block: bool) -> Result<Option<Status>> {
        Ok(match self.pattern(source, tag)? {
            Some(pattern) => self.search(pattern, block).map(|(_, status)| status),
            None => Some(Status::NULL),
        })
    }

    /// `MPI_Mprobe` if `block`, and `MPI_Improbe` if not. `MPI_PROC_NULL` gives no message.
    pub fn matched_probe(
        self: &Rc<Self>,
        source: Peer,
        tag: Option<i32>,
        block: bool,
    ) -> Result<Option<(Option<MatchedMessage>, Status)>> {
        let Some(pattern) = self.pattern(source, tag)? else {
            return Ok(Some((None, Status::NULL)));
        };
        Ok(self.search(pattern, block).map(|(slot, status)| {
            let (envelope, stored) = self.engine().exchange.borrow_mut().take_unexpected(slot);
            let comm = self.clone();
            (
                Some(MatchedMessage {
                    comm,
                    envelope,
                    stored,
                }),
                status,
            )
        }))
    }
}
