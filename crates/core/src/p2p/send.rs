//! The sender's side of the protocols.

use weft_datatype::Buffer;
use weft_shm::{Shm, stores};
use weft_transport::{Header, Remote, TryAgain};

use super::chooser::Way;
use super::partner::Partner;
use super::wire::{self, Offer};
use super::{Envelope, Exchange, Mode, flow};
use crate::counters::IncidentKind;
use crate::request::{Phase, Request, Requests, Role};
use crate::routes::{Carrier, Routes};
use crate::{Process, RequestId, Result};

/// The longest message with gaps that goes whole. In a longer one, packing and unpacking overlap.
const PACKED_PIECE: usize = 8 << 10;
/// Where ranks share cores, two copies do not overlap, and a longer message has left the cache by the
/// time that its receiver runs, unless a blocking send streams it. Turns blur the timing of trials.
const CROWDED_COPY: usize = 128 << 10;

impl Partner {
    #[inline(always)]
    fn eager_limit(&self, data: &Buffer) -> usize {
        match (data.contiguous(), self.route.carrier) {
            (Some(_), _) => self.limits.eager_limit,
            (None, Carrier::Shm) => self.limits.eager_limit.min(PACKED_PIECE),
            // On a network, small pieces and the offer's round trip cost more than they gain.
            (None, _) => self.limits.eager_limit.min(self.limits.fragment),
        }
    }

    /// Sends a matched message and pays for it.
    #[inline(always)]
    fn spend(
        &mut self,
        routes: &mut Routes,
        header: Header,
        len: usize,
        fill: impl FnMut(*mut u8),
    ) -> Result<(), TryAgain> {
        let cost = flow::cost(header.kind, len);
        if self.credit <= 0 && cost != 0 {
            return Err(TryAgain);
        }
        routes.send(self.route, header, len, fill)?;
        self.credit -= cost as isize;
        Ok(())
    }

    /// # Safety
    /// `data` is readable.
    #[inline(always)]
    unsafe fn send_eagerly(
        &mut self,
        routes: &mut Routes,
        envelope: Envelope,
        data: &Buffer,
    ) -> Result<(), TryAgain> {
        let len = data.len();
        let header = envelope.header(wire::EAGER);
        match data.contiguous() {
            Some(start)
                if len >= stores::SHORTEST || self.route.carrier != Carrier::Shm && len != 0 =>
            {
                // SAFETY: the caller's promise.
                let payload = unsafe { std::slice::from_raw_parts(start, len) };
                self.send_uncopied(routes, Header { ..header }, payload)
            }
            // SAFETY: the caller's promise; the transport provides `len` bytes. Capturing the
            // address and not the buffer lets both stay in registers.
            Some(start) => self.spend(
                routes,
                header,
                len,
                #[inline(always)]
                move |out| unsafe {
                    Buffer::bytes(start, len).pack(0, out, len);
                },
            ),
            // SAFETY: as above.
            None => self.spend(routes, header, len, |out| unsafe { data.pack(0, out, len) }),
        }
    }

    /// An eager send that the transport takes straight from the program's memory.
    #[inline(never)]
    fn send_uncopied(
        &mut self,
        routes: &mut Routes,
        header: Header,
        payload: &[u8],
    ) -> Result<(), TryAgain> {
        if self.credit <= 0 {
            return Err(TryAgain);
        }
        routes.send_bytes(self.route, header, payload)?;
        self.credit -= flow::cost(wire::EAGER, payload.len()) as isize;
        Ok(())
    }

    /// Sends a standard message without an offer: whole, or in parts if that is its `way`. False if
    /// it needs an offer.
    ///
    /// # Safety
    /// `data` is readable.
    unsafe fn send_unoffered(
        &mut self,
        routes: &mut Routes,
        envelope: Envelope,
        data: &Buffer,
        way: Way,
    ) -> Result<bool, TryAgain> {
        let len = (data.len() as u32).to_le_bytes();
        let announcement = (envelope.header(wire::IN_PARTS), &len[..]);
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_full || data.len() > self.eager_limit(data) {
                return Ok(way == Way::Copy && self.send_in_parts(routes, announcement, data));
            }
            self.send_eagerly(routes, envelope, data).map(|()| true)
        }
    }

    /// Lets a queued send leave, and gives its next phase.
    fn dispatch(
        &mut self,
        routes: &mut Routes,
        id: RequestId,
        request: &mut Request,
    ) -> Result<Phase, TryAgain> {
        let (data, len) = (&request.buffer, request.buffer.len());
        let (limit, is_copied) = (self.eager_limit(data), request.way == Way::Copy);
        let (offer, carried) = (
            Offer::of(id, data),
            !self.is_full && len + Offer::SIZE <= limit,
        );
        let header = request.envelope.header(wire::OFFER_IN_PARTS);
        let announcement = (header, bytemuck::bytes_of(&offer));
        // SAFETY: a request's buffer is valid until it completes.
        let left_as = unsafe {
            if request.role == Role::Send(Mode::Synchronous) {
                let may_split = !carried && is_copied && self.may_take_in_parts(len);
                (may_split && self.send_in_parts(routes, announcement, data))
                    .then_some(Phase::Offered)
            } else {
                (self.send_unoffered(routes, request.envelope, data, request.way)?)
                    .then_some(Phase::Complete)
            }
        };
        if let Some(phase) = left_as {
            // An earlier try may have lent the buffer to shared memory, which keeps nothing for it.
            request.registration = None;
            return Ok(phase);
        }
        let fetchable = !(carried || self.is_full || is_copied && request.is_awaited);
        if fetchable && request.registration.is_none() {
            let memory = routes.transport(self.route.carrier).remote_memory();
            let registered = memory.zip(data.contiguous());
            let place = registered.and_then(|(memory, start)| memory.lend(start, len));
            request.registration = place.map(Box::new);
        }
        let place = request.registration.as_deref().filter(|_| !self.is_full);
        let (kind, rest) = match place {
            _ if carried => (wire::OFFER_WITH, len),
            Some(_) if is_copied => (wire::OFFER_EITHER, size_of::<Remote>()),
            Some(_) => (wire::OFFER_AT, size_of::<Remote>()),
            None => (wire::BARE_OFFER, 0),
        };
        // SAFETY: the transport provides room for the offer and the rest; the buffer is valid.
        let fill = |out: *mut u8| unsafe {
            out.cast::<Offer>().write_unaligned(offer);
            match place {
                _ if carried => data.pack(0, out.add(Offer::SIZE), len),
                Some(&place) => out.add(Offer::SIZE).cast::<Remote>().write_unaligned(place),
                None => {}
            }
        };
        self.spend(
            routes,
            request.envelope.header(kind),
            Offer::SIZE + rest,
            fill,
        )?;
        Ok(Phase::Offered)
    }

    /// Sends what the link takes of a payload that was asked for.
    fn pour(
        &mut self,
        routes: &mut Routes,
        (id, in_bulk): (RequestId, bool),
        requests: &mut Requests,
    ) -> Result<(), TryAgain> {
        let request = &requests[id];
        let header = wire::header(wire::DATA, request.partner, 0);
        let whole = request.buffer.contiguous();
        if let Some(data) = whole.filter(|_| in_bulk && request.len > self.limits.fragment)
            && routes.transport(self.route.carrier).bulk().is_some()
        {
            return routes.use_transport(self.route.carrier, |network| {
                let bulk = network.bulk().expect("it was there just now");
                // SAFETY: the request, and so its buffer, lives until its token is done.
                unsafe { bulk.send_bulk(self.route.link, header, data, request.len, id.token()) }
            });
        }
        let part = self.part_len(&request.buffer, request.len);
        while requests[id].moved < requests[id].len {
            let request = &mut requests[id];
            let len = part.min(request.len - request.moved);
            // SAFETY: the range lies in the request's buffer.
            unsafe { self.send_part(routes, header, &request.buffer, (request.moved, len)) }?;
            request.moved += len;
            requests.activity += 1;
        }
        requests.complete(id);
        Ok(())
    }
}

impl Exchange {
    /// Sends a message whole and at once, if nothing stands in the way.
    ///
    /// # Safety
    /// `data` is readable.
    #[inline(always)]
    pub(super) unsafe fn try_eager(&mut self, envelope: Envelope, data: &Buffer) -> bool {
        let Some(partner) = self.partners.get(envelope.process()) else {
            return false;
        };
        data.len() <= partner.eager_limit(data)
            && partner.sends.is_empty()
            && !partner.is_full
            // SAFETY: the caller's promise.
            && unsafe { partner.send_eagerly(&mut self.routes, envelope, data) }.is_ok()
    }

    /// [`try_eager`](Self::try_eager), also in parts, for a caller that would otherwise make a copy.
    ///
    /// # Safety
    /// `data` is readable.
    pub(super) unsafe fn try_to_part_with(&mut self, envelope: Envelope, data: &Buffer) -> bool {
        let Some(partner) = self.partners.get(envelope.process()) else {
            return false;
        };
        partner.sends.is_empty()
            // SAFETY: the caller's promise.
            && unsafe { partner.send_unoffered(&mut self.routes, envelope, data, Way::Copy) }
                .unwrap_or(false)
    }

    /// Starts a send under a request. A failure completes the request.
    ///
    /// # Safety
    /// `data` stays readable until the request completes.
    #[inline(never)]
    pub(super) unsafe fn post_send(&mut self, id: RequestId, envelope: Envelope, data: Buffer) {
        let request = &mut self.requests[id];
        request.begin(envelope, data);
        match self.partners.connect(envelope.process(), &mut self.routes) {
            Ok(partner) => {
                let data = &request.buffer;
                let is_crowded = self.routes.shm.as_ref().is_some_and(Shm::is_crowded);
                request.way = match (partner.route.carrier, data.contiguous()) {
                    (Carrier::Shm, Some(_)) if is_crowded => {
                        let is_copied = data.len() <= CROWDED_COPY || request.is_blocking;
                        if is_copied { Way::Copy } else { Way::Fetch }
                    }
                    (Carrier::Shm, Some(_)) if data.len() > partner.limits.eager_limit => {
                        self.chooser.choose(data.len())
                    }
                    (Carrier::Shm, _) => Way::Copy,
                    _ => Way::Fetch,
                };
                partner.sends.push_back(id);
            }
            Err(failure) => {
                self.requests.conclude(id, Err(failure.clone()));
                // The program may wait for a receive from that peer before it looks at this.
                self.fail_pending(envelope.process(), &failure);
                return;
            }
        }
        self.flush(envelope.process());
    }

    /// Sends a control message, now or as soon as there is room.
    pub(super) fn note(&mut self, to: Process, header: Header, payload: &[u8]) {
        // SAFETY: the transport provides room for the payload.
        let fill =
            |out: *mut u8| unsafe { out.copy_from_nonoverlapping(payload.as_ptr(), payload.len()) };
        // A lost peer needs no answer.
        let _ = self.note_with(to, header, payload.len(), fill);
    }

    #[inline]
    pub(super) fn note_with(
        &mut self,
        to: Process,
        header: Header,
        len: usize,
        mut fill: impl FnMut(*mut u8),
    ) -> Result<()> {
        let partner = self.partners.connect(to, &mut self.routes)?;
        assert!(len <= partner.limits.max_payload);
        if !partner.notes.is_empty()
            || self
                .routes
                .send(partner.route, header, len, &mut fill)
                .is_err()
        {
            let mut payload = smallvec::smallvec![0; len];
            fill(payload.as_mut_ptr());
            partner.notes.push_back((header, payload));
            self.flush(to);
        }
        Ok(())
    }

    /// Sends what it can of a peer's queues, and keeps the peer in the backlog if any is left.
    fn flush(&mut self, peer: Process) {
        let Some(partner) = self.partners.get(peer) else {
            return;
        };
        let (routes, requests) = (&mut self.routes, &mut self.requests);
        while let Some((header, payload)) = partner.notes.front() {
            // SAFETY: the transport provides room for the payload.
            let fill = |out: *mut u8| unsafe {
                out.copy_from_nonoverlapping(payload.as_ptr(), payload.len())
            };
            if routes
                .send(partner.route, *header, payload.len(), fill)
                .is_err()
            {
                break;
            }
            partner.notes.pop_front();
            requests.activity += 1;
        }
        while let Some(&id) = partner.sends.front() {
            match partner.dispatch(routes, id, &mut requests[id]) {
                Ok(Phase::Complete) => requests.complete(id),
                Ok(phase) => {
                    requests.activity += 1;
                    self.open_offers += 1;
                    let request = &mut requests[id];
                    request.phase = phase;
                    let len = request.buffer.len();
                    if request.role == Role::Send(Mode::Standard)
                        && request.comm.is_some()
                        && partner.may_take_in_parts(len)
                    {
                        self.bufferable.add(id);
                    }
                    routes.tally.note(IncidentKind::MessageOffered, peer, len);
                }
                Err(TryAgain) => break,
            }
            partner.sends.pop_front();
        }
        while let Some(&stream) = partner.streams.front()
            && partner.pour(routes, stream, requests).is_ok()
        {
            partner.streams.pop_front();
        }
        let idle =
            partner.notes.is_empty() && partner.sends.is_empty() && partner.streams.is_empty();
        if !idle && !std::mem::replace(&mut partner.in_backlog, true) {
            self.backlog.push(peer);
        }
    }

    pub fn flush_backlog(&mut self) {
        // Backwards, so that a peer that is added again is not visited twice.
        for index in (0..self.backlog.len()).rev() {
            let peer = self.backlog.swap_remove(index);
            if let Some(partner) = self.partners.get(peer) {
                partner.in_backlog = false;
            }
            self.flush(peer);
        }
    }

    /// Ends the offer that a peer answers. False if there is no such offer.
    fn answered(&mut self, from: Process, id: RequestId) -> bool {
        let is_open =
            |it: &mut Request| it.phase == Phase::Offered && it.envelope.process() == from;
        let known = self.requests.find(id).is_some_and(is_open);
        if known {
            self.end_offer(id);
        } else {
            self.reject(from, "an answer to an offer that was not made");
        }
        known
    }

    pub(super) fn end_offer(&mut self, id: RequestId) {
        self.open_offers -= 1;
        self.bufferable.remove(id);
        self.deregister(id);
    }

    pub(super) fn deregister(&mut self, id: RequestId) {
        let request = &mut self.requests[id];
        if let Some(place) = request.registration.take()
            && let Some(partner) = self.partners.get(request.envelope.process())
            && let Some(memory) = self.routes.transport(partner.route.carrier).remote_memory()
        {
            memory.deregister(*place);
        }
    }

    pub(super) fn close_offer(&mut self, from: Process, id: RequestId, cancelled: bool) {
        if self.answered(from, id) {
            self.requests[id].cancelled = cancelled;
            self.requests.complete(id);
        }
    }

    /// A stream needs this rank until its end, so only a send that is being waited for starts one.
    pub(super) fn stream_if_awaited(
        &mut self,
        to: Process,
        id: RequestId,
        receive: u32,
        len: usize,
    ) {
        let unattended = self.requests.find(id).filter(|it| !it.is_awaited);
        let to_asker = unattended.filter(|it| it.envelope.process() == to);
        match to_asker.and_then(|it| it.registration.as_deref().copied()) {
            Some(place) => {
                let header = wire::header(wire::FETCH, receive, 0);
                self.note(to, header, bytemuck::bytes_of(&place));
            }
            None => self.stream(to, id, receive, len, true),
        }
    }

    /// Starts to send `len` bytes of an offered message to the peer's request.
    pub(super) fn stream(
        &mut self,
        to: Process,
        id: RequestId,
        receive: u32,
        len: usize,
        in_bulk: bool,
    ) {
        if !self.answered(to, id) {
            return;
        }
        let request = &mut self.requests[id];
        (request.phase, request.partner) = (Phase::Moving, receive);
        (request.len, request.moved) = (len, 0);
        if len > request.buffer.len() {
            return self.reject(to, "a request for more than was offered");
        }
        if let Some(partner) = self.partners.get(to) {
            partner.streams.push_back((id, in_bulk));
        }
        self.flush(to);
    }
}
