//! Delivering frames in their order, from the receive queue and the rings.

use weft_transport::{Event, Header, Link, Message, Remote};

use crate::Verbs;
use crate::frame::{self, Credit, Head, Notice, malformed};
use crate::lane::{Action, Sequel, Work};
use crate::pool::Slot;
use crate::ring::{self, Ring};

/// A peer that sends this many short frames is worth a ring.
const BUSY: u32 = 16;
/// Polls that find nothing, between two looks at the clock.
const POLLS_PER_CLOCK: u32 = 256;

/// A frame that is next in its link's order.
#[derive(Clone, Copy)]
struct Frame {
    link: Link,
    head: Head,
    /// None if it was copied out of a ring.
    slot: Option<Slot>,
}

impl Verbs {
    /// Each ring and the receive queue take turns, starting after the last that had a frame.
    #[inline]
    pub(crate) fn next_event(&mut self) -> Option<Event> {
        let mut sources_left = self.rings.len() + 1;
        while self.events.is_empty() && sources_left > 0 {
            self.source = if self.source < self.rings.len() {
                self.source + 1
            } else {
                0
            };
            let frame = match self.rings.get(self.source) {
                Some(&link) => self.take_from_ring(link),
                None => self.take_from_queue(),
            };
            match frame {
                None => sources_left -= 1,
                Some(frame) if frame.head.is_notice() => self.obey(frame),
                Some(frame) => return Some(self.deliver(frame)),
            }
        }
        self.idle_polls = self.idle_polls.wrapping_add(1);
        if self.idle_polls.is_multiple_of(POLLS_PER_CLOCK) {
            self.probe_if_due();
        }
        self.events.pop_front()
    }

    #[inline]
    fn take_from_ring(&mut self, link: Link) -> Option<Frame> {
        let connection = &mut self.connections[link.0 as usize];
        let head = connection
            .ring
            .as_mut()?
            .take(connection.delivered, &mut self.cell)?;
        connection.delivered = connection.delivered.wrapping_add(1);
        self.take_credit(link, head.credit);
        Some(Frame {
            link,
            head,
            slot: None,
        })
    }

    fn take_from_queue(&mut self) -> Option<Frame> {
        if self.arrivals.is_empty() {
            self.advance();
        }
        loop {
            let &(link, slot) = self.arrivals.front()?;
            // SAFETY: its length was checked as it arrived.
            let head = unsafe { self.pool.at(slot).cast::<Head>().read() };
            let connection = &mut self.connections[link.0 as usize];
            if connection.is_closed {
                self.arrivals.pop_front();
                self.receive_in(slot);
                continue;
            }
            match head.frames_ahead(connection.delivered, connection.ring.is_some()) {
                Some(0) => {
                    connection.delivered = connection.delivered.wrapping_add(1);
                    self.arrivals.pop_front();
                    let slot = Some(slot);
                    return Some(Frame { link, head, slot });
                }
                // Those before it were written to the ring, ahead of it on the same queue pair.
                Some(_) => return self.take_from_ring(link),
                None => self.lose(link, malformed()),
            }
        }
    }

    #[inline]
    pub(crate) fn take_credit(&mut self, link: Link, more: Credit) {
        let credit = &mut self.connection(link).credit;
        credit.slots = credit.slots.saturating_add(more.slots);
        credit.cells = credit.cells.saturating_add(more.cells);
    }

    #[inline]
    fn deliver(&mut self, Frame { link, head, slot }: Frame) -> Event {
        self.unreleased = Some((link, slot));
        if slot.is_some() && head.len as usize <= ring::MAX_PAYLOAD {
            self.count_short_frame(link);
        }
        let start = slot.map_or(self.cell.as_mut_ptr().cast(), |slot| self.pool.at(slot));
        Event::Message(Message {
            from: self.connection(link).peer,
            header: head.header(),
            payload: start.wrapping_add(Head::SIZE),
            len: head.len as usize,
        })
    }

    #[inline]
    pub(crate) fn make_room(&mut self, link: Link, slot: Option<Slot>) {
        let owed = &mut self.connection(link).owed;
        match slot {
            None => owed.cells += 1,
            Some(slot) => {
                owed.slots += 1;
                self.receive_in(slot);
            }
        }
        self.repay_if_due(link);
    }

    #[inline]
    pub(crate) fn receive_in(&mut self, slot: Slot) {
        if let Err(cause) = self.pool.receive_in(slot) {
            self.lose_all(&cause);
        }
    }

    /// Acts on one of the transport's own frames.
    #[cold]
    fn obey(&mut self, Frame { link, head, slot }: Frame) {
        self.make_room(link, slot);
        match head.notice() {
            Some(Notice::RingOffer(outlet)) => {
                self.connection(link).outlet = Some(outlet);
                self.offer_ring(link);
            }
            Some(Notice::Goodbye) => self.connection(link).heard_goodbye = true,
            None => self.lose(link, malformed()),
        }
    }

    fn count_short_frame(&mut self, link: Link) {
        let count = &mut self.connection(link).short_frames;
        *count = (*count + 1) % BUSY;
        if *count == 0 {
            self.offer_ring(link);
            self.watch_ring(link, true);
        }
    }

    /// Rings come in twos, since each also holds the sign of whether the other is watched.
    fn offer_ring(&mut self, link: Link) {
        let (connection, rail) = (&mut self.connections[link.0 as usize], &self.rails[0]);
        if connection.is_closed || self.is_closing {
            return;
        }
        if connection.ring.is_none() && self.rings.len() < self.most_rings {
            match Ring::new(&rail.domain) {
                Ok(ring) => {
                    connection.ring = Some(ring);
                    self.rings.push(link);
                }
                Err(_no_locked_memory) => self.most_rings = self.rings.len(),
            }
        }
        if let Some(ring) = connection.ring.as_ref().filter(|it| !it.is_offered) {
            let Remote {
                address: key,
                key: tag,
            } = ring.place();
            let (kind, tag) = (frame::RING_OFFER, tag as u32);
            let sent = self.send_frame(link, Header { kind, tag, key }, 0, &mut |_| ());
            if let Some(ring) = &mut self.connection(link).ring {
                ring.is_offered = sent.is_ok();
            }
        }
    }

    /// A write wakes nobody, so a rank that will sleep has its peers use the receive queue. It
    /// says so in their memory, where they see it without polling.
    pub(crate) fn watch_ring(&mut self, link: Link, watches: bool) {
        let connection = &mut self.connections[link.0 as usize];
        if let (Some(ring), Some(outlet)) = (&mut connection.ring, &connection.outlet)
            && std::mem::replace(&mut ring.is_watched, watches) != watches
        {
            let work = Work {
                action: Action::Write(outlet.sign()),
                local: self.posters[0].byte(watches),
                sequel: Sequel::Nothing,
            };
            self.submit(link, 0, [work]);
        }
    }
}
