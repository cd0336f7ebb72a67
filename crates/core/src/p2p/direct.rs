//! A blocking receive or probe that needs no request: it watches shared memory for its own message.

use weft_datatype::Buffer;
use weft_transport::Message;

use super::queue::Slot;
use super::stored::Stored;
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
        // SAFETY: the caller's promise.
        let len = unsafe { stored.unpack_whole(buffer) }?;
        self.drop_unexpected(slot);
        Some((envelope, len))
    }
}

impl Engine {
    /// The next message in shared memory, unreleased, if it comes in a moment, is whole, and would
    /// match a new receive that found nothing unexpected. Any other is left for a poll.
    #[inline(always)]
    pub(super) fn await_own(&self, exchange: &mut Exchange, pattern: Envelope) -> Option<Message> {
        // An earlier receive would have to match first.
        if !exchange.posted.is_empty() || exchange.has_chores() || self.tasks.any() {
            return None;
        }
        if exchange.routes.has_networks() && exchange.networks_come_first(pattern.process()) {
            return None;
        }
        let mut pauses = match self.crowded() {
            true if exchange.routes.has_networks() => 0,
            true => Self::QUICK_YIELDS,
            false => SPINS,
        };
        let shm = exchange.routes.shm.as_mut()?;
        let message = loop {
            if let Some(message) = shm.next_message(true) {
                break message;
            }
            pauses = pauses.checked_sub(1)?;
            match self.crowded() {
                true => self.yield_inside()?,
                false => std::hint::spin_loop(),
            }
        };
        let envelope = Envelope::of(message.from, message.header);
        (message.header.kind == wire::EAGER && pattern.accepts(envelope)).then_some(message)
    }

    /// Releases what [`Self::await_own`] gave.
    #[inline(always)]
    fn release_own(&self, exchange: &mut Exchange, message: Message) {
        exchange.routes.release(Carrier::Shm);
        exchange.owe(message.from, flow::cost(wire::EAGER, message.len));
        exchange.chooser.end_burst();
        self.helper.note_poll();
    }

    /// Takes a message out of matching, as [`Self::await_own`] finds it.
    pub(super) fn take_own(&self, pattern: Envelope) -> Option<(Envelope, Stored)> {
        let exchange = &mut *self.exchange.borrow_mut();
        let message = self.await_own(exchange, pattern)?;
        // SAFETY: the message is not yet released.
        let stored = Stored::new(wire::EAGER, unsafe { message.bytes() });
        self.release_own(exchange, message);
        Some((Envelope::of(message.from, message.header), stored))
    }

    /// Gives the message's envelope and length, or none if the receive must be posted after all.
    ///
    /// # Safety
    /// `buffer` is writable.
    #[inline(always)]
    pub(crate) unsafe fn receive_directly(
        &self,
        pattern: Envelope,
        buffer: &Buffer,
    ) -> Option<(Envelope, usize)> {
        let exchange = &mut *self.exchange.borrow_mut();
        if let Some(slot) = exchange.unexpected.find(pattern) {
            // SAFETY: the caller's promise.
            return unsafe { exchange.receive_stored(slot, buffer) };
        }
        let message = self.await_own(exchange, pattern);
        let message = message.filter(|it| it.len <= buffer.len())?;
        // SAFETY: the caller's promise; the message fits, and is not yet released.
        unsafe { buffer.unpack_arrival(0, message.payload, message.len) };
        self.release_own(exchange, message);
        Some((Envelope::of(message.from, message.header), message.len))
    }
}
