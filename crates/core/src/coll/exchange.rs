//! What gathers, scatters and all-to-alls have in common: every sender has a block for every receiver.

use std::ops::Range;

use weft_datatype::Buffer;

use super::{Blocks, span};
use crate::Result;

/// A rank's blocks on one side of an exchange.
#[derive(Clone, Copy)]
pub(super) enum Side<'a> {
    /// The rank does not take part on this side.
    Absent,
    /// The same block for every peer.
    One(&'a Buffer),
    Many(&'a Blocks),
}

impl<'a> Side<'a> {
    #[inline(always)]
    pub fn one(buffer: Option<&'a Buffer>) -> Self {
        buffer.map_or(Self::Absent, Self::One)
    }

    #[inline(always)]
    pub fn many(blocks: Option<&'a Blocks>) -> Self {
        blocks.map_or(Self::Absent, Self::Many)
    }

    #[inline(always)]
    pub fn is_present(self) -> bool {
        !matches!(self, Self::Absent)
    }

    #[inline(always)]
    pub fn get(self, peer: u32) -> Buffer {
        match self {
            Self::Absent => span::Span::EMPTY.buffer(),
            Self::One(buffer) => buffer.clone(),
            Self::Many(blocks) => blocks.get(peer),
        }
    }

    #[inline(always)]
    pub fn len_of(self, peer: u32) -> usize {
        match self {
            Self::Absent => 0,
            Self::One(buffer) => buffer.len(),
            Self::Many(blocks) => blocks.len_of(peer),
        }
    }

    #[inline(always)]
    pub fn longest(self) -> usize {
        match self {
            Self::Many(blocks) => blocks.longest(),
            _ => self.len_of(0),
        }
    }
}

/// One rank's part in an exchange. The senders and the receivers are each one rank, or all.
pub(super) struct Exchange<'a> {
    pub senders: Range<u32>,
    pub receivers: Range<u32>,
    /// By receiver.
    pub send: Side<'a>,
    /// By sender.
    pub receive: Side<'a>,
    pub root: Option<u32>,
    /// This rank, or [`Exchange::OUTSIDER`] if the peers are another group.
    pub me: u32,
    /// The block that this rank has for itself must be copied: it is not in place.
    pub has_own_block: bool,
}

/// The ranks of a range, but for one.
pub(super) struct Others {
    next: u32,
    skipped: u32,
    pub count: u32,
}

impl Others {
    #[inline(always)]
    fn new(ranks: Range<u32>, skipped: u32) -> Self {
        Self {
            next: ranks.start,
            skipped,
            count: ranks.end - ranks.start - u32::from(ranks.contains(&skipped)),
        }
    }
}

impl Iterator for Others {
    type Item = u32;

    #[inline(always)]
    fn next(&mut self) -> Option<u32> {
        self.count = self.count.checked_sub(1)?;
        self.next += 1 + u32::from(self.next == self.skipped);
        Some(self.next - 1)
    }
}

impl<'a> Exchange<'a> {
    pub const OUTSIDER: u32 = u32::MAX;

    #[inline(always)]
    pub fn new(
        (senders, send): (Range<u32>, Side<'a>),
        (receivers, receive): (Range<u32>, Side<'a>),
        root: Option<u32>,
        me: u32,
    ) -> Self {
        let has_own_block = send.is_present() && receive.is_present() && me != Self::OUTSIDER;
        Self {
            senders,
            receivers,
            send,
            receive,
            root,
            me,
            has_own_block,
        }
    }

    /// The other ranks that this one sends to.
    #[inline(always)]
    pub fn targets(&self) -> Others {
        Others::new(
            if self.send.is_present() {
                self.receivers.clone()
            } else {
                0..0
            },
            self.me,
        )
    }

    /// The ranks that this one receives from, which may include itself.
    #[inline(always)]
    pub fn awaited(&self) -> Range<u32> {
        if self.receive.is_present() {
            self.senders.clone()
        } else {
            0..0
        }
    }

    /// The other ranks that this one receives from.
    #[inline(always)]
    pub fn sources(&self) -> Others {
        Others::new(self.awaited(), self.me)
    }

    /// This rank's index among the [targets](Self::targets) of `sender`, and their number.
    #[inline(always)]
    pub fn place_among_targets_of(&self, sender: u32) -> (usize, usize) {
        let place = |receivers: Range<u32>| Others::new(receivers, sender).count as usize;
        (
            place(self.receivers.start..self.me),
            place(self.receivers.clone()),
        )
    }

    #[inline(always)]
    pub fn copy_own_block(&self) {
        if self.has_own_block {
            span::copy_what_fits(&self.send.get(self.me), &self.receive.get(self.me));
        }
    }

    /// Called last, so that a rank whose own block does not fit has still served the others.
    #[inline(always)]
    pub fn check_own_block(&self) -> Result<()> {
        if self.has_own_block {
            span::check_room(self.send.len_of(self.me), self.receive.len_of(self.me))
        } else {
            Ok(())
        }
    }
}
