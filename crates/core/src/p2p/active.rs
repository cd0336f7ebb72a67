//! Active messages: payloads for a handler, in order per peer, with no matching or flow control.

use std::ops::Deref;

use weft_transport::Message;

use super::wire;
use crate::engine::ActiveHandler;
use crate::routes::Carrier;
use crate::{Engine, Process, Result};

/// The payload of an active message, which goes back to its transport when this is dropped.
///
/// An answer travels faster once it has: shared memory then reuses the lines that it came in.
pub struct ActivePayload<'a> {
    engine: &'a Engine,
    carrier: Carrier,
    bytes: &'a [u8],
}

impl Deref for ActivePayload<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.bytes
    }
}

impl Drop for ActivePayload<'_> {
    #[inline]
    fn drop(&mut self) {
        let mut exchange = self.engine.exchange.borrow_mut();
        exchange.routes.release(self.carrier);
        exchange.requests.activity += 1;
    }
}

impl Engine {
    #[inline]
    pub(crate) fn handle_active(&self, carrier: Carrier, message: Message) {
        // SAFETY: the message is released only as the payload drops, since a handler does not poll.
        let bytes = unsafe { message.bytes() };
        let payload = ActivePayload {
            engine: self,
            carrier,
            bytes,
        };
        if let Some(handler) = self.active_handler.get() {
            handler(self, message.from, message.header, payload);
        }
    }

    /// Must be set before any peer sends an active message.
    pub(crate) fn set_active_handler(&self, handler: ActiveHandler) {
        self.active_handler.set(Some(handler));
    }

    /// The longest active message that a peer can be sent.
    pub fn max_active_len(&self, to: Process) -> Result<usize> {
        let exchange = &mut *self.exchange.borrow_mut();
        let partner = exchange.partners.connect(to, &mut exchange.routes)?;
        Ok(partner.limits.max_payload)
    }

    /// Sends a tag, a key and `len` bytes that `fill` writes before this returns. It must not use the engine.
    #[inline]
    pub fn send_active(
        &self,
        to: Process,
        tag: u32,
        key: u64,
        len: usize,
        fill: impl FnMut(*mut u8),
    ) -> Result<()> {
        let header = wire::header(wire::ACTIVE, tag, key);
        self.exchange
            .borrow_mut()
            .note_with(to, header, len, fill)?;
        self.hand_over_deferred();
        Ok(())
    }
}
