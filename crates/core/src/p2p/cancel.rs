//! Taking an operation back (MPI 5.0, 3.8.4).

use std::collections::VecDeque;

use weft_datatype::Buffer;

use super::{Envelope, Exchange, wire};
use crate::RequestId;
use crate::request::{Phase, Request, Role};

impl Request {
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

    /// Makes a pending transfer let go of its buffer, which is about to be freed.
    #[cold]
    pub fn disown(&mut self, id: RequestId) {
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
