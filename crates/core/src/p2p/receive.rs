//! The receiver's side of the protocols.

use weft_copy::{UNCACHED, copy_past_cache};
use weft_datatype::Buffer;
use weft_transport::{Header, Message, Remote, SharedMemory, Span, Started};

use super::matching::{Posted, Unexpected};
use super::queue::Slot;
use super::stored::Stored;
use super::wire::{self, Offer};
use super::{Envelope, Exchange, flow};
use crate::request::{Phase, Request, Requests, Role};
use crate::routes::{Carrier, Routes};
use crate::{Process, RequestId};

#[inline(always)]
fn deliver_whole(requests: &mut Requests, id: RequestId, envelope: Envelope, payload: &[u8]) {
    let request = &mut requests[id];
    (request.envelope, request.len) = (envelope, payload.len());
    let len = request.accepted();
    // SAFETY: a request's buffer is valid until it completes, and takes this much.
    unsafe { request.buffer.unpack_arrival(0, payload.as_ptr(), len) };
    requests.complete(id);
}

/// Gives an eager message to its receive, or stores it.
///
/// # Safety
/// The message is not yet released.
#[inline(always)]
unsafe fn match_eager(
    posted: &mut Posted,
    unexpected: &mut Unexpected,
    requests: &mut Requests,
    message: Message,
) {
    // SAFETY: the caller's promise.
    let (envelope, payload) = (Envelope::of(message.from, message.header), unsafe {
        message.bytes()
    });
    match posted.take(envelope) {
        Some(id) => deliver_whole(requests, id, envelope, payload),
        None => unexpected.push(envelope, Stored::new(wire::EAGER, payload)),
    }
}

/// Whether the sender of `len` bytes is in a wait. It usually gets there just after its offer, so it
/// is given a small fraction of the transfer's time.
fn soon_waits(routes: &Routes, sender: Process, len: usize) -> bool {
    let Some(shm) = &routes.shm else {
        return false;
    };
    (0..=(len >> 12).min(64)).any(|_| {
        std::hint::spin_loop();
        shm.is_polling(sender)
    })
}

impl Exchange {
    /// Starts a receive under a request.
    ///
    /// # Safety
    /// `buffer` stays writable until the request completes.
    #[inline(always)]
    pub unsafe fn post_receive(&mut self, id: RequestId, pattern: Envelope, buffer: Buffer) {
        self.requests[id].begin(pattern, buffer);
        if self.unexpected.is_empty() && !self.partners.any_failed || !self.receive_at_once(id) {
            self.posted.push(pattern, id);
        }
    }

    /// Gives a new receive a message that is already here, or the failure of its peer.
    #[inline(never)]
    fn receive_at_once(&mut self, id: RequestId) -> bool {
        let pattern = self.requests[id].envelope;
        if let Some(slot) = self.unexpected.find(pattern) {
            let (envelope, message) = self.take_unexpected(slot);
            self.deliver(id, envelope, &message);
            return true;
        }
        let failure = self.partners.failure_for(&self.requests[id]);
        failure
            .map(|failure| self.requests.conclude(id, Err(failure)))
            .is_some()
    }

    #[inline(always)]
    pub(super) fn take_unexpected(&mut self, slot: Slot) -> (Envelope, Stored) {
        let entry = self.unexpected.remove(slot);
        self.made_room();
        entry
    }

    #[inline(never)]
    pub(super) fn drop_unexpected(&mut self, slot: Slot) {
        self.take_unexpected(slot);
    }

    /// Matches an eager message that has just come in, and releases it.
    pub(super) fn arrive(&mut self, carrier: Carrier, message: Message) {
        // SAFETY: the message is not yet released.
        unsafe {
            match_eager(
                &mut self.posted,
                &mut self.unexpected,
                &mut self.requests,
                message,
            )
        };
        self.routes.release(carrier);
        self.owe(message.from, flow::cost(wire::EAGER, message.len));
    }

    /// The same for shared memory, with the eager messages that follow from the same peer. A
    /// `patient` caller takes none once no receive is left for them.
    #[inline(always)]
    pub fn arrive_run(&mut self, first: Message, patient: bool) {
        let Some(shm) = &mut self.routes.shm else {
            return;
        };
        let mut cost = 0;
        shm.release_run(
            first,
            #[inline(always)]
            |message| {
                // SAFETY: the message is released after this.
                unsafe {
                    match_eager(
                        &mut self.posted,
                        &mut self.unexpected,
                        &mut self.requests,
                        message,
                    )
                };
                cost += flow::cost(wire::EAGER, message.len);
                !(patient && self.posted.is_empty())
            },
        );
        self.requests.activity += 1;
        self.owe(first.from, cost);
    }

    /// An offer is released before it is answered, so that the answer can take its place.
    pub(super) fn arrive_offer(
        &mut self,
        carrier: Carrier,
        envelope: Envelope,
        kind: u8,
        payload: &[u8],
    ) {
        if !wire::is_well_formed(kind, payload) {
            self.routes.release(carrier);
            return self.reject(envelope.process(), "a malformed offer");
        }
        let Some(id) = self.posted.take(envelope) else {
            self.unexpected.push(envelope, Stored::new(kind, payload));
            return self.routes.release(carrier);
        };
        let answer = self.read_offer(id, envelope, kind, payload);
        self.routes.release(carrier);
        self.answer_offer(id, answer);
    }

    /// Gives a receive the message that it matched.
    #[inline]
    pub(super) fn deliver(&mut self, id: RequestId, envelope: Envelope, message: &Stored) {
        let (kind, payload) = (message.kind(), message.payload());
        if kind == wire::EAGER {
            deliver_whole(&mut self.requests, id, envelope, payload);
        } else if let Stored::InParts(assembly) = message {
            self.deliver_parts(id, envelope, assembly);
        } else {
            let answer = self.read_offer(id, envelope, kind, payload);
            self.answer_offer(id, answer);
        }
    }

    /// Takes from an offer all that is needed of its payload.
    fn read_offer(
        &mut self,
        id: RequestId,
        envelope: Envelope,
        kind: u8,
        payload: &[u8],
    ) -> Answer {
        let (offer, rest) = Offer::split(payload).expect("an offer is checked as it arrives");
        let from = envelope.process();
        let sender = self.partners.connect(from, &mut self.routes);
        let carrier = sender.ok().map(|it| it.route.carrier);
        let request = &mut self.requests[id];
        (request.envelope, request.phase) = (envelope, Phase::Moving);
        (request.len, request.moved, request.partner) = (offer.len as usize, 0, offer.request);
        match kind {
            _ if request.accepted() == 0 => Answer::Taken,
            wire::OFFER_WITH => {
                // SAFETY: the buffer is valid, and `rest` is the whole message.
                unsafe { request.buffer.unpack(0, rest.as_ptr(), request.accepted()) };
                Answer::Taken
            }
            wire::OFFER_EITHER
                if carrier == Some(Carrier::Shm) && soon_waits(&self.routes, from, request.len) =>
            {
                Answer::AskIfAwaited
            }
            wire::OFFER_AT | wire::OFFER_EITHER => {
                Answer::Fetch(bytemuck::pod_read_unaligned(rest))
            }
            _ => Answer::Ask,
        }
    }

    fn answer_offer(&mut self, id: RequestId, answer: Answer) {
        let request = &self.requests[id];
        let (from, len) = (request.envelope.process(), request.accepted());
        let route = match self.partners.connect(from, &mut self.routes) {
            Ok(partner) => partner.route,
            Err(failure) => return self.requests.conclude(id, Err(failure)),
        };
        let memory = self.routes.transport(route.carrier).remote_memory();
        let started = match (answer, memory, request.buffer.contiguous()) {
            (Answer::Taken, ..) => Started::Done,
            // SAFETY: both requests, and so both buffers, live until this one says it is done.
            (Answer::Fetch(place), Some(memory), Some(start)) => unsafe {
                memory.get(route.link, place, Span::new(start, len), id.token())
            },
            _ => Started::Refused,
        };
        match (answer, started, route.carrier) {
            (_, Started::Refused, Carrier::Shm) => self.asked_bytes += len,
            (_, Started::Refused, _) | (Answer::Taken, ..) => {}
            _ => self.routes.tally.fetched_bytes += len as u64,
        }
        match started {
            Started::Done => self.fetched(id),
            Started::Pending => {}
            Started::Refused => {
                let kind = match (request.buffer.contiguous(), answer) {
                    (None, _) => wire::ASK_PIECES,
                    (_, Answer::AskIfAwaited) => wire::ASK_IF_AWAITED,
                    _ => wire::ASK,
                };
                let ask = wire::header(kind, request.partner, len as u64);
                self.note(from, ask, &id.to_bits().to_le_bytes());
            }
        }
    }

    pub(super) fn fetch_after_all(&mut self, from: Process, header: Header, place: Option<Remote>) {
        match (self.expecting(from, header, 0), place) {
            (Some(id), Some(place)) => {
                let unsent = self.requests[id].accepted();
                self.asked_bytes = self.asked_bytes.saturating_sub(unsent);
                self.answer_offer(id, Answer::Fetch(place));
            }
            (Some(_), None) => self.reject(from, "a malformed place"),
            (None, _) => {}
        }
    }

    fn fetched(&mut self, id: RequestId) {
        let request = &self.requests[id];
        let taken = wire::header(wire::TAKEN, request.partner, 0);
        self.note(request.envelope.process(), taken, &[]);
        self.requests.complete(id);
    }

    /// The receive that `len` more bytes from a peer are for.
    fn expecting(&mut self, from: Process, header: Header, len: usize) -> Option<RequestId> {
        let id = RequestId::from_bits(header.tag);
        let expects = |it: &mut Request| {
            (it.role, it.phase, it.envelope.process()) == (Role::Receive, Phase::Moving, from)
                && len <= it.accepted() - it.moved
        };
        if !self.requests.find(id).is_some_and(expects) {
            self.reject(from, "data that was not asked for");
            return None;
        }
        Some(id)
    }

    pub(super) fn take_fragment(&mut self, from: Process, header: Header, payload: &[u8]) {
        let Some(id) = self.expecting(from, header, payload.len()) else {
            return;
        };
        let request = &mut self.requests[id];
        // SAFETY: the buffer is valid, and `expecting` found the range inside it.
        unsafe {
            let (from, len, buffer) = (payload.as_ptr(), payload.len(), &request.buffer);
            match buffer.contiguous().filter(|_| request.len >= UNCACHED) {
                Some(start) => copy_past_cache(from, start.add(request.moved), len),
                None => buffer.unpack_arrival(request.moved, from, len),
            }
        };
        request.moved += payload.len();
        self.routes.tally.streamed_bytes += payload.len() as u64;
        if request.moved == request.accepted() {
            self.requests.complete(id);
        }
    }

    /// Lets a payload that has begun to arrive go straight into its receive, if that has no gaps.
    pub(super) fn place_bulk(
        &mut self,
        carrier: Carrier,
        from: Process,
        header: Header,
        len: usize,
    ) {
        let id = match header.kind {
            wire::DATA => self.expecting(from, header, len),
            wire::EAGER => self.match_early(Envelope::of(from, header), len),
            _ => None,
        };
        if let Some(id) = id
            && let Some(start) = self.requests[id].buffer.contiguous()
            && let Some(bulk) = self.routes.transport(carrier).bulk()
        {
            let request = &mut self.requests[id];
            // SAFETY: the range lies in the buffer, which the request holds until its token is done.
            unsafe { bulk.place(start.add(request.moved), id.token()) };
            request.moved += len;
            if header.kind == wire::EAGER {
                self.owe(from, flow::cost(wire::EAGER, len));
            } else {
                self.routes.tally.streamed_bytes += len as u64;
            }
        }
    }

    /// Matches an eager message ahead of its payload, if its receive can take that as it comes.
    fn match_early(&mut self, envelope: Envelope, len: usize) -> Option<RequestId> {
        let request = &mut self.requests[self.posted.peek(envelope)?];
        if request.buffer.contiguous().is_none() || request.buffer.len() < len {
            return None;
        }
        (request.envelope, request.phase) = (envelope, Phase::Moving);
        (request.len, request.moved) = (len, 0);
        self.posted.take(envelope)
    }

    /// A transport has finished with a request's buffer.
    pub(super) fn transfer_done(&mut self, id: RequestId) {
        let Some(request) = self
            .requests
            .find(id)
            .filter(|it| it.phase == Phase::Moving)
        else {
            return;
        };
        if request.role == Role::Receive && request.moved == 0 {
            return self.fetched(id);
        }
        if request.role != Role::Receive || request.moved == request.accepted() {
            self.requests.complete(id);
        }
    }
}

/// What is left to do about an offer that has matched.
#[derive(Clone, Copy)]
enum Answer {
    Taken,
    Fetch(Remote),
    Ask,
    AskIfAwaited,
}
