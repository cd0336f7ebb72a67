//! The way of a frame into the kernel.

use std::time::Instant;

use weft_transport::{Event, Link, TryAgain};

use crate::frame::Head;
use crate::{State, Tcp};

/// A batch leaves once it is this long, so that the receiver works while the sender does.
const BATCH: usize = 32 << 10;

impl Tcp {
    /// Whether a link takes another frame. False if the frame is to be dropped.
    #[inline]
    pub(crate) fn admit(&mut self, link: Link) -> Result<bool, TryAgain> {
        if matches!(self.connection(link).state, State::Unused | State::Dialing) {
            self.dial(link);
        }
        let connection = self.connection(link);
        if connection.outbox.is_full() {
            return Err(TryAgain);
        }
        Ok(!matches!(connection.state, State::Closed) && !connection.said_goodbye)
    }

    #[cold]
    fn dial(&mut self, link: Link) {
        // The connection may be there by now.
        self.take_notices();
        let connection = &mut self.connections[link.0 as usize];
        if let (State::Unused, Some(destination)) = (&connection.state, &mut connection.destination)
        {
            let paths = std::mem::take(&mut destination.paths);
            self.connector.call(connection.peer, paths);
            connection.state = State::Dialing;
        }
    }

    #[inline]
    pub(crate) fn send_copy(
        &mut self,
        link: Link,
        head: Head,
        fill: &mut dyn FnMut(*mut u8),
    ) -> Result<(), TryAgain> {
        if !self.admit(link)? {
            return Ok(());
        }
        let connection = &mut self.connections[link.0 as usize];
        connection.outbox.push(head, fill, &mut self.spares);
        if connection.is_blocked {
            self.list(link);
        } else if connection.outbox.queued() >= BATCH {
            self.write_now(link);
        } else if self.batcher.holds(link, Instant::now) {
            self.list(link);
        } else {
            self.write_after_batch(link);
        }
        Ok(())
    }

    /// Lets the kernel copy a payload from where it is, if it is too long for a batch.
    pub(crate) fn send_in_place(
        &mut self,
        link: Link,
        head: Head,
        payload: &[u8],
    ) -> Result<(), TryAgain> {
        let connection = &self.connections[link.0 as usize];
        let is_writable = matches!(connection.state, State::Open(_)) && !connection.is_blocked;
        if !is_writable || connection.outbox.queued() + payload.len() < BATCH {
            // SAFETY: the outbox provides room for the payload.
            return self.send_copy(link, head, &mut |out| unsafe {
                weft_copy::copy(payload.as_ptr(), out, payload.len())
            });
        }
        if !self.admit(link)? {
            return Ok(());
        }
        self.batcher.end_batch(Instant::now);
        self.write_other_batch(link);
        let connection = &mut self.connections[link.0 as usize];
        if let State::Open(socket) = &connection.state {
            let outbox = &mut connection.outbox;
            match outbox.write_through(socket, head, payload, &mut self.spares) {
                Ok(()) => connection.is_blocked = !outbox.is_empty(),
                Err(cause) => self.fail_to_write(link, cause),
            }
        }
        self.note_send(link);
        Ok(())
    }

    /// Writes a link whose last frame is too long to be held.
    pub(crate) fn write_now(&mut self, link: Link) {
        self.batcher.end_batch(Instant::now);
        self.write_after_batch(link);
    }

    #[inline]
    fn write_after_batch(&mut self, link: Link) {
        self.write_other_batch(link);
        self.write(link);
        self.note_send(link);
    }

    /// A send on `link` ends a burst on any other.
    #[inline]
    fn write_other_batch(&mut self, link: Link) {
        if let Some(other) = self.batcher.burst().filter(|&other| other != link) {
            self.write(other);
        }
    }

    #[inline]
    fn note_send(&mut self, link: Link) {
        self.batcher.sent(link, Instant::now());
        if !self.connection(link).outbox.is_empty() {
            self.list(link);
        }
    }

    #[inline]
    fn list(&mut self, link: Link) {
        if !std::mem::replace(&mut self.connection(link).is_listed, true) {
            self.unsent.push(link);
        }
    }

    fn write(&mut self, link: Link) {
        let connection = &mut self.connections[link.0 as usize];
        let State::Open(socket) = &connection.state else {
            return;
        };
        if connection.outbox.is_empty() {
            return;
        }
        match connection.outbox.write(socket, &mut self.spares) {
            Ok(done) => {
                connection.is_blocked = !connection.outbox.is_empty();
                self.events.extend(done.map(Event::Done));
            }
            Err(cause) => self.fail_to_write(link, cause),
        }
    }

    /// Offers the kernel all that waits.
    #[inline]
    pub(crate) fn write_unsent(&mut self) {
        self.batcher.end_burst(Instant::now);
        for index in (0..self.unsent.len()).rev() {
            let link = self.unsent[index];
            self.write(link);
            if self.connection(link).outbox.is_empty() {
                self.connection(link).is_listed = false;
                self.unsent.swap_remove(index);
            }
        }
    }

    pub(crate) fn await_room(&self, wanted: bool) {
        for &link in &self.awaiting_room {
            if let State::Open(socket) = &self.connections[link.0 as usize].state {
                self.readiness.await_room(link, socket, wanted);
            }
        }
    }
}
