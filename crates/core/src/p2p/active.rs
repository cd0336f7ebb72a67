//! Active messages: payloads for a handler, in order per peer, with no matching or flow control.

use super::wire;
use crate::engine::ActiveHandler;
use crate::{Engine, Process, Result};

impl Engine {
    /// Must be set before any peer sends an active message.
    pub fn set_active_handler(&self, handler: ActiveHandler) {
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
