//! Keeps programs going that count on their sends being buffered, as they may not (MPI 5.0, 3.5).
//!
//! Whether a long message leaves at once depends on trials and on the room at that moment. Such a
//! program would run for a while, and then hang. So a sender with nothing else to do sends the
//! payload after an offer that nobody answers, and the payload takes the offer's place.

use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::stored::Stored;
use super::wire::{self, Offer};
use super::{Envelope, Exchange};
use crate::RequestId;

/// A receiver that merely waits for a core is seldom this late.
const PATIENCE: Duration = Duration::from_millis(10);

/// The open offers of the program's standard sends that might have gone in parts.
#[derive(Default)]
pub struct Bufferable {
    offers: FxHashSet<RequestId>,
    /// When the rank first polled in vain since the last answer.
    idle_since: Option<Instant>,
}

impl Bufferable {
    pub fn add(&mut self, id: RequestId) {
        self.offers.insert(id);
    }

    pub fn remove(&mut self, id: RequestId) {
        if !self.offers.is_empty() && self.offers.remove(&id) {
            self.idle_since = None;
        }
    }
}

impl Exchange {
    /// For a call of the program's that has polled in vain.
    #[inline(always)]
    pub fn note_idle(&mut self) {
        if !self.bufferable.offers.is_empty() {
            self.follow_up_late_offers();
        }
    }

    #[cold]
    fn follow_up_late_offers(&mut self) {
        let Bufferable { offers, idle_since } = &mut self.bufferable;
        if idle_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE {
            return;
        }
        *idle_since = None;
        offers.retain(|&id| {
            let request = &self.requests[id];
            let offer = Offer::of(id, &request.buffer);
            let header = request.envelope.header(wire::FOLLOW_UP);
            let announcement = (header, bytemuck::bytes_of(&offer));
            let partner = self.partners.get(request.envelope.process());
            // SAFETY: the buffer is valid until the offer is answered.
            !partner.is_some_and(|it| unsafe {
                it.send_in_parts(&mut self.routes, announcement, &request.buffer)
            })
        });
    }

    /// An offer that has matched meanwhile is answered by its receive, and the parts are dropped.
    pub(super) fn accept_follow_up(&mut self, envelope: Envelope, len: usize, request: u32) {
        let from = envelope.process();
        if let Some(assembly) = self.expect_parts(from, len, None)
            && let Some(slot) = self.unexpected.find_offer(envelope, request)
        {
            self.unexpected.replace(slot, Stored::InParts(assembly));
            self.note(from, wire::header(wire::TAKEN, request, 0), &[]);
        }
    }
}
