//! A long eager message, which goes through shared memory in parts so that its two copies overlap.
//!
//! The sender writes all parts at once, or none, so the receiver never depends on its program. The
//! message is matched or probed by its announcement, and only parts that precede the receive are
//! copied aside.

use std::cell::RefCell;
use std::rc::Rc;

use weft_datatype::Buffer;
use weft_transport::{Header, TryAgain};

use super::partner::Partner;
use super::stored::Stored;
use super::{Envelope, Exchange, flow, wire};
use crate::request::Phase;
use crate::routes::{Carrier, Routes};
use crate::{Process, RequestId};

const SHORTEST_PART: usize = 4 << 10;

/// A message of which some parts have arrived. Its sender's entry holds it until the last.
pub struct Assembly {
    pub len: usize,
    /// The sender's request, if that waits for the message to be matched.
    pub request: Option<u32>,
    progress: RefCell<Progress>,
}

#[derive(Default)]
struct Progress {
    arrived: usize,
    receive: Option<RequestId>,
    /// What has arrived while there was no receive.
    early: Vec<u8>,
}

impl Partner {
    /// The length of the parts of `len` bytes of `data`. Gaps are packed faster in long ones.
    pub(super) fn part_len(&self, data: &Buffer, len: usize) -> usize {
        let longest = match data.contiguous() {
            Some(_) => self.limits.fragment,
            None => self.limits.max_payload,
        };
        let quarter = (len / 4).next_multiple_of(64);
        quarter.max(SHORTEST_PART).min(longest)
    }

    /// # Safety
    /// `len` bytes of `data` from `offset` on are readable.
    pub(super) unsafe fn send_part(
        &self,
        routes: &mut Routes,
        header: Header,
        data: &Buffer,
        (offset, len): (usize, usize),
    ) -> Result<(), TryAgain> {
        // SAFETY: the caller's promise; the transport provides the room.
        unsafe {
            match data.contiguous() {
                Some(start) => {
                    let payload = std::slice::from_raw_parts(start.add(offset), len);
                    routes.send_bytes(self.route, header, payload)
                }
                None => routes.send(self.route, header, len, |out| data.pack(offset, out, len)),
            }
        }
    }

    /// False if no room that shared memory or the peer may soon have would be enough.
    pub(super) fn may_take_in_parts(&self, len: usize) -> bool {
        self.route.carrier == Carrier::Shm
            && !self.is_full
            && (1..=flow::LARGEST_WINDOW).contains(&len)
    }

    /// Sends all of a message after its `announcement`, if shared memory has room for it and the
    /// peer has too.
    ///
    /// # Safety
    /// `data` is readable.
    pub(super) unsafe fn send_in_parts(
        &mut self,
        routes: &mut Routes,
        announcement: (Header, &[u8]),
        data: &Buffer,
    ) -> bool {
        let (len, part) = (data.len(), self.part_len(data, data.len()));
        let (Carrier::Shm, Some(shm)) = (self.route.carrier, &mut routes.shm) else {
            return false;
        };
        // A sender may overdraw its credit by one message that is not in parts.
        let is_covered = self.credit > 0 && len <= self.credit as usize + self.limits.eager_limit;
        if self.is_full || !is_covered || !shm.has_room(self.route.link, len.div_ceil(part), part) {
            return false;
        }
        self.credit -= flow::cost(wire::EAGER, len) as isize;
        let mut sent = routes.send_bytes(self.route, announcement.0, announcement.1);
        for offset in (0..len).step_by(part) {
            let (header, range) = (
                wire::header(wire::PART, 0, 0),
                (offset, part.min(len - offset)),
            );
            // SAFETY: the caller's promise.
            sent = sent.and(unsafe { self.send_part(routes, header, data, range) });
        }
        sent.expect("the room was there");
        true
    }
}

impl Exchange {
    /// Makes ready for the parts that a peer has announced.
    pub(super) fn expect_parts(
        &mut self,
        from: Process,
        len: usize,
        request: Option<u32>,
    ) -> Option<Rc<Assembly>> {
        let partner = self.partners.connect(from, &mut self.routes).ok()?;
        if partner.assembly.is_some() || !(1..=2 * flow::LARGEST_WINDOW).contains(&len) {
            self.reject(from, "an impossible start of a message in parts");
            return None;
        }
        let progress = RefCell::default();
        let assembly = Rc::new(Assembly {
            len,
            request,
            progress,
        });
        partner.assembly = Some(assembly.clone());
        self.owe(from, flow::cost(wire::EAGER, len));
        Some(assembly)
    }

    pub(super) fn begin_parts(&mut self, envelope: Envelope, len: usize, request: Option<u32>) {
        let Some(assembly) = self.expect_parts(envelope.process(), len, request) else {
            return;
        };
        match self.posted.take(envelope) {
            Some(id) => self.deliver_parts(id, envelope, &assembly),
            None => self.unexpected.push(envelope, Stored::InParts(assembly)),
        }
    }

    /// Gives a receive the parts that have arrived, and the others as they do.
    pub(super) fn deliver_parts(&mut self, id: RequestId, envelope: Envelope, assembly: &Assembly) {
        if let Some(send) = assembly.request {
            self.note(envelope.process(), wire::header(wire::TAKEN, send, 0), &[]);
        }
        let (request, progress) = (&mut self.requests[id], &mut *assembly.progress.borrow_mut());
        (request.envelope, request.phase, request.len) = (envelope, Phase::Moving, assembly.len);
        // SAFETY: a request's buffer is valid until it completes.
        unsafe { store_what_fits(&request.buffer, 0, &std::mem::take(&mut progress.early)) };
        progress.receive = Some(id);
        if progress.arrived == assembly.len {
            self.requests.complete(id);
        } else if let Some(failure) = self.partners.failure_of(envelope.process()) {
            self.requests.conclude(id, Err(failure));
        }
    }

    pub(super) fn take_part(&mut self, from: Process, part: &[u8]) {
        let fits = |it: &&Rc<Assembly>| part.len() <= it.len - it.progress.borrow().arrived;
        let Some(partner) = self.partners.get(from) else {
            return self.reject(from, "a part of no message");
        };
        let Some(assembly) = partner.assembly.as_ref().filter(fits) else {
            return self.reject(from, "a part that fits no message");
        };
        let mut progress = assembly.progress.borrow_mut();
        let (receive, arrived) = (progress.receive, progress.arrived);
        match receive {
            // SAFETY: as above. A failure of the peer ends the assembly with the request.
            Some(id) => unsafe { store_what_fits(&self.requests[id].buffer, arrived, part) },
            // It followed an offer that had matched, and nobody will read it.
            None if Rc::strong_count(assembly) == 1 => {}
            None => {
                progress.early.reserve_exact(assembly.len - arrived);
                progress.early.extend_from_slice(part);
            }
        }
        progress.arrived += part.len();
        drop(progress);
        if arrived + part.len() == assembly.len {
            partner.assembly = None;
            if let Some(id) = receive {
                self.requests.complete(id);
            }
        }
    }
}

/// # Safety
/// `buffer` is writable.
unsafe fn store_what_fits(buffer: &Buffer, offset: usize, bytes: &[u8]) {
    let len = bytes.len().min(buffer.len().saturating_sub(offset));
    if len > 0 {
        // SAFETY: the caller's promise; the range lies in the buffer.
        unsafe { buffer.unpack_arrival(offset, bytes.as_ptr(), len) };
    }
}
