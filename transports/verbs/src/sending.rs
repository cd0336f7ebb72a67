//! Sending frames, within the credit that the receiver has given.

use std::mem::MaybeUninit;

use weft_transport::{Header, Link, TryAgain};

use crate::frame::{self, Head};
use crate::lane::{Action, Sequel, Work};
use crate::pool::Slot;
use crate::ring::{self, Cell};
use crate::{Verbs, sys};

/// How a frame will travel.
#[derive(Clone, Copy)]
struct Way {
    by_ring: bool,
    /// The bytes to send, with a ring's padding and seal.
    size: usize,
    /// None if it is posted inline at once.
    slot: Option<Slot>,
}

impl Verbs {
    #[inline]
    pub(crate) fn send_frame(
        &mut self,
        link: Link,
        header: Header,
        len: usize,
        fill: &mut dyn FnMut(*mut u8),
    ) -> Result<(), TryAgain> {
        assert!(len <= frame::MAX_PAYLOAD);
        let connection = &self.connections[link.0 as usize];
        // A program that only sends never polls, and so completions and credit are taken here.
        if !connection.lanes[0].is_clear(&self.posters[0])
            || connection.credit.slots == 0
            || connection.credit.cells == 0
            || self.pool.free.is_empty()
        {
            self.advance();
        }
        if self.connection(link).is_closed {
            return Ok(());
        }
        let way = self.find_way(link, header, len).ok_or(TryAgain)?;
        let mut stack = MaybeUninit::<Cell>::uninit();
        let start = way
            .slot
            .map_or(stack.as_mut_ptr().cast(), |slot| self.pool.at(slot));
        // SAFETY: a slot takes any frame, and the stack any that goes inline. Both are aligned.
        let action = unsafe { self.write_frame(link, way, start, (header, len), fill) };
        let (local, sequel) = match way.slot {
            Some(slot) if header.kind == frame::GOODBYE => (
                self.pool.piece(slot, way.size),
                Sequel::GoodbyeArrived(slot),
            ),
            Some(slot) => (self.pool.piece(slot, way.size), Sequel::Free(slot)),
            None => (inline_piece(start, way.size), Sequel::Nothing),
        };
        self.submit(
            link,
            0,
            [Work {
                action,
                local,
                sequel,
            }],
        );
        Ok(())
    }

    /// Takes a slot if it needs one.
    #[inline]
    fn find_way(&mut self, link: Link, header: Header, len: usize) -> Option<Way> {
        let (connection, poster) = (&self.connections[link.0 as usize], &self.posters[0]);
        let is_own = header.kind >= Header::FIRST_PRIVATE_KIND;
        let by_ring = len <= ring::MAX_PAYLOAD
            && !is_own
            && connection.credit.cells > 0
            && connection.outlet.is_some()
            && connection
                .ring
                .as_ref()
                .is_some_and(|it| it.peer_is_watching());
        let size = match by_ring {
            true => (ring::words_for(len) + 1) * size_of::<u64>(),
            false if connection.credit.slots == 0 => return None,
            false => Head::SIZE + len,
        };
        let goes_inline = size <= poster.inline.min(size_of::<Cell>())
            && !is_own
            && connection.lanes[0].is_clear(poster);
        let slot = match goes_inline {
            true => None,
            false => Some(self.pool.free.pop()?),
        };
        Some(Way {
            by_ring,
            size,
            slot,
        })
    }

    /// Writes a frame, and spends the credit for it.
    ///
    /// # Safety
    /// `start` has room for `way.size` bytes, and is aligned for words.
    #[inline]
    unsafe fn write_frame(
        &mut self,
        link: Link,
        way: Way,
        start: *mut u8,
        (Header { kind, tag, key }, len): (Header, usize),
        fill: &mut dyn FnMut(*mut u8),
    ) -> Action {
        let connection = &mut self.connections[link.0 as usize];
        let head = Head {
            sequence: connection.sent,
            tag,
            key,
            len: len as u32,
            kind,
            unused: 0,
            credit: std::mem::take(&mut connection.owed),
        };
        connection.sent = connection.sent.wrapping_add(1);
        self.counts.messages += 1;
        self.counts.bytes_copied += len as u64;
        let words = start.cast::<u64>();
        // SAFETY: the caller's promise. A ring's frame is written whole before it is read.
        unsafe {
            if way.by_ring {
                // The padding, and the seal.
                words.add(ring::words_for(len) - 1).write_bytes(0, 2);
            }
            start.cast::<Head>().write(head);
            fill(start.add(Head::SIZE));
            let Some(outlet) = connection.outlet.as_mut().filter(|_| way.by_ring) else {
                connection.credit.slots -= 1;
                return Action::Send;
            };
            connection.credit.cells -= 1;
            self.counts.by_ring += 1;
            let frame = std::slice::from_raw_parts_mut(words, way.size / size_of::<u64>());
            Action::Write(outlet.seal(frame))
        }
    }

    pub(crate) fn say_goodbye(&mut self, link: Link) -> Result<(), TryAgain> {
        let (kind, tag, key) = (frame::GOODBYE, 0, 0);
        self.send_frame(link, Header { kind, tag, key }, 0, &mut |_| ())
    }

    /// Tells the peer of the room made here, if half of its credit has found no frame to ride on.
    #[inline]
    pub(crate) fn repay_if_due(&mut self, link: Link) {
        let owed = &mut self.connection(link).owed;
        if owed.slots >= frame::WINDOW / 2 || owed.cells >= ring::CELLS / 2 {
            let gift = Action::Give(std::mem::take(owed));
            self.submit(link, 0, [Work::empty(gift, Sequel::Nothing)]);
        }
    }
}

#[inline]
pub fn inline_piece(start: *const u8, len: usize) -> sys::ibv_sge {
    sys::ibv_sge {
        addr: start as u64,
        length: len as u32,
        lkey: 0,
    }
}
