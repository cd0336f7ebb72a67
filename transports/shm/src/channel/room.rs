//! The sender's room in its rings: finding it, and bringing its lines to this core ahead of time.

use std::sync::atomic::Ordering;

use weft_transport::TryAgain;

use super::cell::Outside;
use super::{Channel, INLINE, LINE, PAYLOAD_PREFETCH, WRITE_AHEAD};
use crate::cpu;

impl Channel {
    /// Takes over the lines that the next messages will fill, if they are like the last one.
    #[inline(always)]
    pub(super) fn prefetch_room(&mut self, position: u32, len: usize) {
        let ring = &self.outgoing;
        let ahead = self.cell(ring, position.wrapping_add(WRITE_AHEAD));
        cpu::prefetch_to_write(std::ptr::from_ref(ahead).cast());
        if len > INLINE && self.stores.wants_warm_lines(len) {
            self.to_warm = (self.to_warm + len as u32).min(self.geometry.ring_bytes / 2);
            self.warm(PAYLOAD_PREFETCH as u32);
        }
    }

    /// Takes over up to `most` more bytes of the outgoing ring, so that later sends write to this
    /// core's own cache. False if none are left to take.
    #[inline(never)]
    pub fn warm(&mut self, most: u32) -> bool {
        let ring = &self.outgoing;
        if (self.warm_position.wrapping_sub(ring.byte_position) as i32) < 0 {
            self.warm_position = ring.byte_position;
        }
        let wanted = self.to_warm.min(most);
        let free = self.byte_limit.wrapping_sub(self.warm_position);
        for offset in (0..wanted.min(free)).step_by(LINE) {
            cpu::prefetch_to_write(self.byte(ring, self.warm_position.wrapping_add(offset)));
        }
        self.warm_position = self
            .warm_position
            .wrapping_add(wanted.min(free).next_multiple_of(LINE as u32));
        self.to_warm -= wanted.min(free);
        if free < wanted {
            let limit = self.byte_limit;
            self.refresh_limits();
            return self.byte_limit != limit;
        }
        self.to_warm != 0
    }

    /// Where in the ring a payload starts and ends, if the last one ended at `position`.
    #[inline(always)]
    fn place(&self, position: u32, len: usize) -> (u32, u32) {
        if len <= INLINE {
            return (position, position);
        }
        let (mask, len) = (
            self.geometry.ring_bytes - 1,
            len.next_multiple_of(LINE) as u32,
        );
        // A payload never wraps.
        let start = match (position & mask) + len > self.lap {
            true => (position | mask).wrapping_add(1),
            false => position,
        };
        (start, start.wrapping_add(len))
    }

    /// Takes the next cell and, for a long payload, ring bytes.
    #[inline(always)]
    pub(super) fn reserve(&mut self, len: usize) -> Result<Outside, TryAgain> {
        let (mut start, mut end) = self.place(self.outgoing.byte_position, len);
        if !self.fits(1, end) {
            self.has_room(1, 1, len).then_some(()).ok_or(TryAgain)?;
            (start, end) = self.place(self.outgoing.byte_position, len);
        }
        self.outgoing.cell_position = self.outgoing.cell_position.wrapping_add(1);
        self.outgoing.byte_position = end;
        Ok(Outside::at(self.byte(&self.outgoing, start), end))
    }

    #[inline(always)]
    fn fits(&self, cells: usize, end: u32) -> bool {
        self.cell_limit.wrapping_sub(self.outgoing.cell_position) as usize >= cells
            && self.byte_limit.wrapping_sub(end) as i32 >= 0
    }

    /// Whether this many `cells` would be taken at once, with `payloads` of up to `len` bytes.
    #[inline(never)]
    pub fn has_room(&mut self, cells: usize, payloads: usize, len: usize) -> bool {
        let size = self.geometry.ring_bytes;
        if payloads.saturating_mul(len) > size as usize {
            return false;
        }
        let fit = |this: &Self| {
            let start = this.outgoing.byte_position;
            this.fits(
                cells,
                (0..payloads).fold(start, |at, _| this.place(at, len).1),
            )
        };
        if fit(self) {
            return true;
        }
        self.refresh_limits();
        let lap = self.lap;
        while !fit(self) {
            if self.lap == size {
                // Retries within one turn of the ring are one shortage.
                let turn = self.outgoing.byte_position / size;
                let is_new = self.short_in.replace(turn) != Some(turn);
                self.lap = size.min(lap << u32::from(is_new));
                return false;
            }
            self.lap *= 2;
        }
        true
    }

    fn refresh_limits(&mut self) {
        let signals = self.outgoing.signals;
        // Acquire: the receiver's reads happen before the space is written again.
        let consumed = signals.consumed.0.load(Ordering::Acquire);
        self.cell_limit = (consumed as u32).wrapping_add(self.geometry.cells);
        self.byte_limit = ((consumed >> 32) as u32).wrapping_add(self.geometry.ring_bytes);
    }
}
