//! Ordered messages between two ranks, in memory that only they touch.
//!
//! Each direction is a ring of one-line cells with a ring of payload bytes beside it. A cell holds
//! the header, a short payload and the ready mark, so a small message is one cache line.
//!
//! Writing to a ring costs two moves of a line between cores: to the sender, and back. So the pair
//! also shares one *shuttle*, a cell with its own payload area, which belongs to whoever received
//! it last. A reply is written into lines that the request has just brought over, and costs one
//! move. Marks keep shuttle and ring in one order. [`Pallets`] do the same for payloads.

mod cell;
mod layout;
mod room;

use std::rc::Rc;
use std::sync::atomic::Ordering;

pub use cell::INLINE;
use cell::{Arrival, Cell, MARK, ON_PALLET, Outside, PARITY, mark};
pub use layout::Geometry;
use layout::{Head, Signals};
use weft_transport::{Header, TryAgain};

use crate::assist::Claims;
use crate::cpu;
use crate::pallets::{FORESEEN, Pallets};
use crate::stores::{self, Stores};

const LINE: usize = 64;
/// The shuttle's own payload area. A longer payload goes on a pallet.
const SHUTTLE_BYTES: usize = stores::SHORTEST;
/// A peer cannot have answered this soon, and a look at the shuttle would take the line from it
/// between its read and its write. Between cores that are close, two moves of the line take less.
const QUIET_CYCLES: u64 = 380;
/// One in this many of the shuttle's returns is timed.
const TIMED_RETURNS: u8 = 128;
/// How many cells ahead each end fetches lines. The receiver is further ahead, so that when the two
/// keep step it takes no line that the sender has just fetched.
const WRITE_AHEAD: u32 = 6;
const READ_AHEAD: u32 = 12;
/// How many bytes of a later payload each end fetches.
const PAYLOAD_PREFETCH: usize = 1024;
/// How many messages later. Copying one takes less time than fetching the next.
const PAYLOADS_AHEAD: u32 = 3;

/// Which of the pair a rank is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Lower,
    Upper,
    /// A rank paired with itself.
    Both,
}

/// One end's view of one direction. Positions count up for ever and wrap.
struct Ring {
    signals: &'static Signals,
    cells: *const Cell,
    bytes: *mut u8,
    cell_position: u32,
    byte_position: u32,
    /// [`PARITY`] if the shuttle has gone this way an odd number of times.
    shuttle_parity: u32,
}

/// One rank's end of a pair.
pub struct Channel {
    outgoing: Ring,
    incoming: Ring,
    geometry: Geometry,
    /// The positions up to which the outgoing rings are known to be free.
    cell_limit: u32,
    byte_limit: u32,
    /// How much of the outgoing ring is in use. It grows only when that is full, so that light
    /// traffic touches few pages.
    lap: u32,
    /// The last turn of that ring in which a payload found no room.
    short_in: Option<u32>,
    shuttle: &'static Cell,
    shuttle_payload: *mut u8,
    /// What this side writes as the shuttle's [`PARITY`] bit.
    signature: u32,
    holds_shuttle: bool,
    /// When the shuttle is next worth a look, or zero.
    quiet_until: u64,
    quiet_cycles: u64,
    untimed_returns: u8,
    /// How much of the shuttle's payload to fetch with each look.
    foreseen_len: usize,
    /// The outgoing bytes up to here are in this core's cache, ready to be written.
    warm_position: u32,
    /// How many more to fetch: as many as were sent lately.
    to_warm: u32,
    peeked_shuttle: bool,
    /// The offset and length of the peeked payload if it lies on pallets.
    peeked_pallets: Option<(u32, u32)>,
    pallets: Pallets,
    first_pallet: *mut u8,
    stores: Rc<Stores>,
}

impl Channel {
    /// # Safety
    /// `base` is the pair's memory, zero before either end used it. It outlives the channel, and
    /// each side has one channel on it.
    pub unsafe fn at(base: *mut u8, geometry: Geometry, side: Side) -> Self {
        // SAFETY: the caller's promise; zeros are a valid `Head`.
        let head: &'static Head = unsafe { &*base.cast() };
        let ring = |direction: usize| Ring {
            signals: &head.directions[direction],
            cells: base.wrapping_add(geometry.cells_offset(direction)).cast(),
            bytes: base.wrapping_add(geometry.bytes_offset(direction)),
            cell_position: 0,
            byte_position: 0,
            shuttle_parity: 0,
        };
        Self {
            outgoing: ring(usize::from(side == Side::Upper)),
            incoming: ring(usize::from(side == Side::Lower)),
            geometry,
            cell_limit: geometry.cells,
            byte_limit: geometry.ring_bytes,
            lap: 2 * geometry.max_payload() as u32,
            shuttle: &head.shuttle.0,
            shuttle_payload: base.wrapping_add(size_of::<Head>()),
            // A zeroed shuttle reads as the upper rank's, so it and a lone rank ignore it.
            signature: if side == Side::Lower { PARITY } else { 0 },
            holds_shuttle: side == Side::Lower,
            quiet_until: 0,
            quiet_cycles: QUIET_CYCLES,
            untimed_returns: TIMED_RETURNS,
            foreseen_len: 0,
            short_in: None,
            warm_position: 0,
            to_warm: 0,
            peeked_shuttle: false,
            peeked_pallets: None,
            pallets: Pallets::half_of(geometry.pallet_bytes(), side == Side::Upper),
            first_pallet: base.wrapping_add(geometry.bytes_offset(2)),
            stores: Rc::new(Stores::new(geometry.ring_bytes as usize)),
        }
    }

    /// `len` is at most [`Geometry::max_payload`].
    #[inline(always)]
    pub fn send(
        &mut self,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> Result<(), TryAgain> {
        debug_assert!(len <= self.geometry.max_payload());
        let position = self.outgoing.cell_position;
        let pallet = self.pallet_for(len);
        let own_len = if pallet.is_some() { 0 } else { len };
        let by_shuttle = self.holds_shuttle && own_len < SHUTTLE_BYTES;
        let (cell, parity, mut outside) = if by_shuttle {
            let outside = Outside::at(self.shuttle_payload, 0);
            (self.shuttle, self.signature, outside)
        } else {
            let outside = self.reserve(own_len)?;
            let cell = self.cell(&self.outgoing, position);
            (cell, self.outgoing.shuttle_parity, outside)
        };
        if let Some(offset) = pallet {
            self.pallets.give(offset, len);
            outside = Outside::on_pallets(self.first_pallet, offset);
        }
        // SAFETY: this end holds the shuttle or the pallet, and has just reserved the rest.
        unsafe { cell.publish(mark(position) | parity, header, len, outside, fill) };
        if by_shuttle {
            self.holds_shuttle = false;
            self.outgoing.shuttle_parity ^= PARITY;
            // The peer must fetch a payload outside the cell too.
            let trips = 1 + u64::from(len > INLINE) + u64::from(len > FORESEEN);
            let quiet = trips * self.quiet_cycles;
            self.untimed_returns = self.untimed_returns.saturating_sub(1);
            self.quiet_until = cpu::cycles().map_or(0, |now| now + quiet);
        } else {
            self.prefetch_room(position, own_len);
        }
        Ok(())
    }

    /// How to write the next payload, if it is long and goes to the ring.
    #[inline]
    pub fn stores(&self, len: usize) -> Option<Rc<Stores>> {
        let is_long = len >= stores::SHORTEST;
        (is_long && self.pallet_for(len).is_none()).then(|| self.stores.clone())
    }

    #[inline(always)]
    fn pallet_for(&self, len: usize) -> Option<usize> {
        (len >= SHUTTLE_BYTES).then(|| self.pallets.find(len))?
    }

    /// Fetches later messages while this one is handled.
    #[inline(always)]
    fn prefetch_backlog(&self) {
        let ring = &self.incoming;
        let ahead = self.cell(ring, ring.cell_position.wrapping_add(READ_AHEAD));
        cpu::prefetch_to_read(std::ptr::from_ref(ahead).cast());
    }

    /// Fetches the start of a later payload, and the cell after it, while this one is copied.
    #[inline(always)]
    fn prefetch_later_payload(&self) {
        let ring = &self.incoming;
        let next = ring.cell_position.wrapping_add(PAYLOADS_AHEAD);
        let cell = self.cell(ring, next);
        // Acquire: as in `peek`.
        let state = cell.state.load(Ordering::Acquire);
        if state & MARK != mark(next) {
            return;
        }
        let after = self.cell(ring, next.wrapping_add(1));
        cpu::prefetch_to_read(std::ptr::from_ref(after).cast());
        let locate = |form, place, len| self.incoming_payload(form, place, len);
        // SAFETY: the mark is that of the position, and a stale cell's is a lap behind.
        let Arrival { payload, len, .. } = unsafe { cell.read(state, locate) };
        for offset in (0..len.min(PAYLOAD_PREFETCH)).step_by(LINE) {
            cpu::prefetch_to_read(payload.wrapping_add(offset));
        }
    }

    /// Where the payload lies that a cell of the ring describes.
    #[inline(always)]
    fn incoming_payload(&self, form: u32, place: u32, len: usize) -> *mut u8 {
        let start = place.wrapping_sub(len.next_multiple_of(LINE) as u32);
        match form {
            ON_PALLET => self.first_pallet.wrapping_add(place as usize),
            _ => self.byte(&self.incoming, start),
        }
    }

    #[inline(always)]
    fn byte(&self, ring: &Ring, position: u32) -> *mut u8 {
        ring.bytes
            .wrapping_add((position & (self.geometry.ring_bytes - 1)) as usize)
    }

    #[inline(always)]
    fn cell(&self, ring: &Ring, position: u32) -> &'static Cell {
        // SAFETY: the index is masked to the ring's length, a power of two.
        unsafe {
            &*ring
                .cells
                .add((position & (self.geometry.cells - 1)) as usize)
        }
    }

    /// The next message. A `patient` caller is spinning, and will look again soon.
    #[inline(always)]
    pub fn peek(&mut self, patient: bool) -> Option<Arrival> {
        let expected = mark(self.incoming.cell_position);
        let cell = self.cell(&self.incoming, self.incoming.cell_position);
        // Acquire, here and for the shuttle: pairs with `Cell::publish`.
        let state = cell.state.load(Ordering::Acquire);
        // With the other parity, the shuttle was sent first and must be read first.
        if state & (MARK | PARITY) == expected | self.incoming.shuttle_parity {
            self.peeked_shuttle = false;
            let locate = |form, place: u32, len: usize| {
                match form {
                    ON_PALLET => self.peeked_pallets = Some((place, len as u32)),
                    _ => self.incoming.byte_position = place,
                }
                self.incoming_payload(form, place, len)
            };
            // SAFETY: the mark is that of the next position, and a stale cell's is a lap behind.
            let arrival = unsafe { cell.read(state, locate) };
            self.prefetch_backlog();
            if arrival.len > INLINE {
                self.prefetch_later_payload();
            }
            return Some(arrival);
        }
        if self.holds_shuttle || patient && self.is_quiet() {
            return None;
        }
        for offset in (0..self.foreseen_len).step_by(LINE) {
            cpu::prefetch_to_read(self.shuttle_payload.wrapping_add(offset));
        }
        let state = match self.untimed_returns {
            0 => self.timed_look(),
            _ => self.shuttle.state.load(Ordering::Acquire),
        };
        // With another mark, ring messages were sent first.
        if state & (MARK | PARITY) != expected | (self.signature ^ PARITY) {
            return None;
        }
        self.peeked_shuttle = true;
        let shuttle = self.shuttle;
        self.foreseen_len = 0;
        let locate = |form, place, len: usize| match form {
            ON_PALLET => {
                self.peeked_pallets = Some((place, len as u32));
                self.incoming_payload(form, place, len)
            }
            _ => {
                self.foreseen_len = if len <= FORESEEN { len } else { 0 };
                self.shuttle_payload
            }
        };
        // SAFETY: the peer has written the shuttle since this end gave it away.
        Some(unsafe { shuttle.read(state, locate) })
    }

    /// Reads the shuttle's state. If the peer has written it, that measures a move of its line.
    #[cold]
    fn timed_look(&mut self) -> u32 {
        let mut state = 0;
        // Acquire: as in `peek`.
        let cycles = cpu::time_loads(|| state = self.shuttle.state.load(Ordering::Acquire));
        if state & PARITY != self.signature {
            self.quiet_cycles = (3 * self.quiet_cycles + (2 * cycles).min(QUIET_CYCLES)) / 4;
            self.untimed_returns = TIMED_RETURNS;
        }
        state
    }

    #[inline(always)]
    fn is_quiet(&mut self) -> bool {
        if self.quiet_until != 0 && cpu::cycles() >= Some(self.quiet_until) {
            self.quiet_until = 0;
        }
        self.quiet_until != 0
    }

    /// Consumes the message last peeked. True if the sender was waiting for the room.
    #[inline(always)]
    pub fn consume(&mut self) -> bool {
        if let Some((offset, len)) = self.peeked_pallets {
            self.peeked_pallets = None;
            self.pallets.keep(offset as usize, len as usize);
        }
        let ring = &mut self.incoming;
        if self.peeked_shuttle {
            self.holds_shuttle = true;
            ring.shuttle_parity ^= PARITY;
            return false;
        }
        ring.cell_position = ring.cell_position.wrapping_add(1);
        let consumed = u64::from(ring.byte_position) << 32 | u64::from(ring.cell_position);
        // Release: pairs with `find_room`.
        ring.signals.consumed.0.store(consumed, Ordering::Release);
        // Relaxed, as all flags: they only hasten what a timed sleep or a sweep finds anyway.
        let starved = &ring.signals.flags.0.starved;
        starved.load(Ordering::Relaxed) && starved.swap(false, Ordering::Relaxed)
    }

    /// Asks the receiver for a wake-up when it makes room.
    pub fn report_starved(&self) {
        let starved = &self.outgoing.signals.flags.0.starved;
        starved.store(true, Ordering::Relaxed);
    }

    #[inline(always)]
    pub fn is_watched_by_peer(&self) -> bool {
        let watched = &self.outgoing.signals.flags.0.watched;
        watched.load(Ordering::Relaxed)
    }

    pub fn set_watched(&self, watched: bool) {
        let flag = &self.incoming.signals.flags.0.watched;
        flag.store(watched, Ordering::Relaxed);
    }

    /// The claims on a copy that this end asks for help with.
    pub fn own_claims(&self) -> &'static Claims {
        &self.outgoing.signals.claims.0
    }

    /// The claims on a copy that the peer asks for help with.
    pub fn peer_claims(&self) -> &'static Claims {
        &self.incoming.signals.claims.0
    }
}
