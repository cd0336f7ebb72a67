//! A blocking receive that needs no request: it spins on shared memory for its own message.

use weft_datatype::Buffer;
use weft_transport::{Event, Transport};

use super::queue::Slot;
use super::{Envelope, Exchange, flow, wire};
use crate::routes::Carrier;
use crate::{Engine, Process};

/// A few microseconds, which is as long as other transports and threads go unserved.
const SPINS: u32 = 128;
/// The turns of a wait that one such receive counts as. A look at the networks costs as much as a
/// dozen of them, so it comes once in 256.
const TURNS: u32 = 2;

impl Exchange {
    /// Whether the message is to come over a network, or it is time to look at them.
    #[inline]
    fn networks_come_first(&mut self, source: Process) -> bool {
        let source = self.partners.get(source);
        if source.is_some_and(|it| it.route.carrier != Carrier::Shm) {
            self.routes.pace.hasten();
        }
        !self.routes.pace.skips(TURNS)
    }

    /// Receives an unexpected message, if it came whole and fits.
    ///
    /// # Safety
    /// `buffer` is writable.
    #[inline(always)]
    unsafe fn receive_stored(&mut self, slot: Slot, buffer: &Buffer) -> Option<(Envelope, usize)> {
        let (envelope, stored) = self.unexpected.get(slot);
        let payload = stored.payload();
        let len = payload.len();
        if stored.kind() != wire::EAGER || len > buffer.len() {
            return None;
        }
        // SAFETY: the caller's promise; the message fits.
        unsafe { buffer.unpack(0, payload.as_ptr(), len) };
        self.drop_unexpected(slot);
        Some((envelope, len))
    }
}

impl Engine {
    /// Gives the message's envelope and length, or none if the receive must be posted after all.
    ///
    /// # Safety
    /// `buffer` is writable.
    #[inline(always)]
    pub(super) unsafe fn receive_directly(
        &self,
        pattern: Envelope,
        buffer: &Buffer,
    ) -> Option<(Envelope, usize)> {
        let mut guard = self.exchange.borrow_mut();
        let exchange = &mut *guard;
        if let Some(slot) = exchange.unexpected.find(pattern) {
            // SAFETY: the caller's promise.
            return unsafe { exchange.receive_stored(slot, buffer) };
        }
        // An earlier receive would have to match first.
        if !exchange.posted.is_empty() || exchange.has_chores() || self.tasks.any() {
            return None;
        }
        if exchange.routes.has_networks() && exchange.networks_come_first(pattern.process()) {
            return None;
        }
        let shm = exchange.routes.shm.as_mut()?;
        let mut spins = if self.crowded() { 0 } else { SPINS };
        let message = loop {
            if let Some(message) = shm.next_message(true) {
                break message;
            }
            spins = spins.checked_sub(1)?;
            std::hint::spin_loop();
        };
        let envelope = Envelope::of(message.from, message.header);
        if message.header.kind != wire::EAGER
            || !pattern.accepts(envelope)
            || message.len > buffer.len()
        {
            drop(guard);
            self.handle(Carrier::Shm, Event::Message(message));
            return None;
        }
        // SAFETY: the caller's promise; the message fits, and is not yet released.
        unsafe { buffer.unpack_arrival(0, message.payload, message.len) };
        shm.release();
        exchange.owe(message.from, flow::cost(wire::EAGER, message.len));
        exchange.chooser.end_burst();
        self.helper.note_poll();
        Some((envelope, message.len))
    }
}
