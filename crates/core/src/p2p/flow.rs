//! Flow control, which bounds the memory that unexpected messages take.
//!
//! A sender spends credit on each message, and the receiver gives it back as messages *arrive*,
//! saying whether it still has room. A sender that is told "no room" makes bare offers, so its
//! payloads stay with it while later messages can still match. A rank therefore holds at most its
//! limit plus one window per sender, and a few dozen bytes per bare offer.

use weft_transport::Header;

use super::{Exchange, wire};
use crate::Process;
use crate::counters::IncidentKind;

/// What a stored message takes beyond its payload: its entry, and the allocator's share.
const OVERHEAD: usize = 80;

/// The credit of a sender in a small job. Towards another job, whose size may be any, each has this.
pub const LARGEST_WINDOW: usize = 2 << 20;

#[inline(always)]
pub fn cost(kind: u8, payload: usize) -> usize {
    if kind == wire::BARE_OFFER {
        0
    } else {
        payload + OVERHEAD
    }
}

pub struct Flow {
    /// A sender's credit, the same on every rank of a job.
    pub window: usize,
    limit: usize,
    /// The senders that were told "no room".
    held_off: Vec<Process>,
}

impl Flow {
    pub fn new(world_size: u32, limit: usize) -> Self {
        Self {
            window: ((24 << 20) / world_size as usize).clamp(32 << 10, LARGEST_WINDOW),
            limit,
            held_off: Vec::new(),
        }
    }
}

impl Exchange {
    /// Accounts for a message that has arrived.
    #[inline(always)]
    pub(super) fn owe(&mut self, from: Process, cost: usize) {
        match self.partners.get(from) {
            Some(partner) if partner.owed + cost < self.flow.window / 2 => partner.owed += cost,
            _ => self.settle(from, cost),
        }
    }

    #[cold]
    fn settle(&mut self, from: Process, cost: usize) {
        let Ok(partner) = self.partners.connect(from, &mut self.routes) else {
            return;
        };
        partner.owed += cost;
        if partner.owed < self.flow.window / 2 {
            return;
        }
        if self.unexpected.cost() > self.flow.limit && !partner.told_full {
            partner.told_full = true;
            self.flow.held_off.push(from);
            let tally = &mut self.routes.tally;
            tally.note(IncidentKind::SenderHeldOff, from, self.unexpected.cost());
        }
        let owed = std::mem::take(&mut partner.owed) as u32;
        self.routes.tally.credit_given += u64::from(owed);
        let credit = wire::header(wire::CREDIT, owed, partner.told_full.into());
        self.note(from, credit, &[]);
    }

    /// Lets held-off senders go on, once half the room is free again.
    #[inline(always)]
    pub(super) fn made_room(&mut self) {
        if !self.flow.held_off.is_empty() && self.unexpected.cost() <= self.flow.limit / 2 {
            self.resume_senders();
        }
    }

    #[cold]
    fn resume_senders(&mut self) {
        for peer in std::mem::take(&mut self.flow.held_off) {
            if let Some(partner) = self.partners.get(peer) {
                partner.told_full = false;
            }
            self.note(peer, wire::header(wire::CREDIT, 0, 0), &[]);
        }
    }

    pub(super) fn take_credit(&mut self, from: Process, header: Header) {
        if let Ok(partner) = self.partners.connect(from, &mut self.routes) {
            partner.credit += header.tag as isize;
            partner.is_full = header.key != 0;
            self.routes.tally.credit_got += u64::from(header.tag);
        }
    }
}
