//! Taking an operation back (MPI 5.0, 3.8.4).

use std::collections::VecDeque;

use weft_datatype::Buffer;

use super::stored::Stored;
use super::wire;
use super::{Envelope, Exchange};
use crate::request::{Phase, Request, Role};
use crate::{Engine, Process, RequestId};

impl Request {
    /// Whether its receiver has been told where to fetch it, and still may.
    fn is_lent(&self) -> bool {
        self.phase == Phase::Offered && self.registration.is_some()
    }

    /// Moves the operation onto memory of its own. A send takes its payload along.
    ///
    /// # Safety
    /// The request's buffer is still valid.
    pub(super) unsafe fn take_copy(&mut self) {
        let len = self.buffer.len();
        let mut copy = vec![0; len].into_boxed_slice();
        if self.role != Role::Receive {
            // SAFETY: the caller's promise.
            unsafe { self.buffer.pack(0, copy.as_mut_ptr(), len) };
        }
        self.extra().copy = copy;
        self.buffer = Buffer::bytes(self.extra().copy.as_mut_ptr(), len);
    }
}

/// Searches from both ends, since programs cancel their requests in order or in reverse.
fn place_in(queue: &VecDeque<RequestId>, id: RequestId) -> Option<usize> {
    let mut places = (0..queue.len()).flat_map(|front| [front, queue.len() - 1 - front]);
    places.find(|&place| queue[place] == id)
}

impl Exchange {
    /// Cancels a send or receive that has not matched. An offer is withdrawn by its receiver.
    pub fn cancel(&mut self, id: RequestId) {
        let request = &self.requests[id];
        let envelope = request.envelope;
        match (request.role, request.phase) {
            (Role::Receive, Phase::Waiting) => self.posted.withdraw(envelope, id),
            (Role::Send(_), Phase::Waiting) => {
                if let Some(partner) = self.partners.get(envelope.process())
                    && let Some(place) = place_in(&partner.sends, id)
                {
                    partner.sends.remove(place);
                }
                self.deregister(id);
            }
            (Role::Send(_), Phase::Offered) => {
                let header = envelope.header(wire::WITHDRAW);
                return self.note(envelope.process(), header, &id.to_bits().to_le_bytes());
            }
            (Role::Other, _) => {
                for half in request
                    .extra
                    .as_ref()
                    .and_then(|it| it.halves)
                    .into_iter()
                    .flatten()
                {
                    if self.requests.find(half).is_some() {
                        self.cancel(half);
                    }
                }
                return;
            }
            _ => return,
        }
        self.requests[id].cancelled = true;
        self.requests.complete(id);
    }

    pub(super) fn withdraw_offer(&mut self, envelope: Envelope, request: u32) {
        if let Some(slot) = self.unexpected.find_offer(envelope, request) {
            self.drop_unexpected(slot);
            self.note(
                envelope.process(),
                wire::header(wire::WITHDRAWN, request, 0),
                &[],
            );
        }
    }

    /// An offer that has matched needs no answer here, as its receive gives one.
    pub(super) fn forget_place(&mut self, envelope: Envelope, request: u32) {
        if let Some(slot) = self.unexpected.find_offer(envelope, request) {
            let offer = self
                .unexpected
                .get(slot)
                .1
                .offer()
                .expect("it was found as one");
            let bare = Stored::new(wire::BARE_OFFER, bytemuck::bytes_of(&offer));
            self.unexpected.replace(slot, bare);
            let recalled = wire::header(wire::RECALLED, request, 0);
            self.note(envelope.process(), recalled, &[]);
        }
    }

    pub(super) fn end_loan(&mut self, from: Process, id: RequestId) {
        let is_theirs = |it: &mut Request| it.is_lent() && it.envelope.process() == from;
        if self.requests.find(id).is_some_and(is_theirs) {
            self.deregister(id);
        }
    }

    /// Moves a transfer that is not lent off its buffer.
    fn disown(&mut self, id: RequestId) {
        let request = &mut self.requests[id];
        // A device cannot be told of another buffer, but it needs no peer's program to finish.
        if request.phase == Phase::Moving
            && let Some(partner) = self.partners.get(request.envelope.process())
            && let Some(memory) = self.routes.transport(partner.route.carrier).remote_memory()
        {
            memory.finish(partner.route.link, id.token());
        }
        match (request.role, request.phase) {
            (Role::Receive, Phase::Waiting) => self.cancel(id),
            (_, Phase::Complete) | (Role::Remote | Role::Other, _) => {}
            _ => {
                let before = request.buffer.contiguous();
                // SAFETY: a transfer's buffer is valid until it is dropped, which is now.
                unsafe { request.take_copy() };
                if let Some((before, after)) = before.zip(request.buffer.contiguous())
                    && let Some(partner) = self.partners.get(request.envelope.process())
                    && let Some(bulk) = self.routes.transport(partner.route.carrier).bulk()
                {
                    let distance = (after as isize).wrapping_sub(before as isize);
                    // SAFETY: the request holds the copy until its token is done.
                    unsafe { bulk.relocate(partner.route.link, id.token(), distance) };
                }
                // An offer that is still to be made must name the copy.
                if self.requests[id].phase == Phase::Waiting {
                    self.deregister(id);
                }
            }
        }
    }
}

impl Engine {
    /// Makes a pending transfer let go of its buffer, which is about to be freed.
    ///
    /// Nothing can stop a peer that knows where to fetch a send. So that waits, as a cancelled one
    /// does, for the peer's next MPI call. A simulated rank cannot wait.
    #[cold]
    pub(crate) fn disown(&self, id: RequestId) {
        let is_lent = || self.exchange.borrow_mut().requests[id].is_lent();
        if is_lent() && self.gate.is_some() {
            let mut exchange = self.exchange.borrow_mut();
            let envelope = exchange.requests[id].envelope;
            let recall = envelope.header(wire::RECALL);
            exchange.note(envelope.process(), recall, &id.to_bits().to_le_bytes());
            drop(exchange);
            self.wait_aside(|| !is_lent());
        }
        self.exchange.borrow_mut().disown(id);
    }
}
