//! The way of a frame out of the kernel.

use weft_transport::{Event, Link, Transport};

use crate::inbox::Inbox;
use crate::{State, Tcp};

impl Tcp {
    #[inline]
    pub(crate) fn next_event(&mut self) -> Option<Event> {
        if let Some((link, drained)) = self.reading {
            if let Some(event) = self.buffered_event(link) {
                return Some(event);
            }
            if self.connection(link).inbox.is_mid_frame() {
                // The rest is usually there already.
                if let Some(event) = self.read(link) {
                    return Some(event);
                }
            } else if drained && !self.readiness.has_more() {
                // The caller can act on what it has got, and need not wait for one more look.
                return self.events.pop_front();
            }
        }
        self.flush();
        if let Some(event) = self.events.pop_front() {
            return Some(event);
        }
        self.readiness.survey();
        while let Some(link) = self.readiness.next() {
            if let Some(event) = self.read(link) {
                return Some(event);
            }
        }
        self.events.pop_front()
    }

    /// The next event in a link's inbox. When there is none, the link is no longer being read.
    #[inline]
    fn buffered_event(&mut self, link: Link) -> Option<Event> {
        let connection = &mut self.connections[link.0 as usize];
        match connection.state {
            State::Open(_) => match connection.inbox.next_event(connection.peer) {
                Ok(Some(event)) => return Some(event),
                Ok(None) => connection.inbox.recycle(&mut self.spares),
                Err(cause) => self.lose(link, cause),
            },
            _ => connection.inbox = Inbox::default(),
        }
        self.reading = None;
        None
    }

    fn read(&mut self, link: Link) -> Option<Event> {
        let connection = &mut self.connections[link.0 as usize];
        let State::Open(socket) = &connection.state else {
            return None;
        };
        match connection.inbox.read(socket, &mut self.spares) {
            Ok(Some(drained)) => {
                if self.readiness.count_read(link) {
                    self.set_favourite(Some(link));
                }
                self.reading = Some((link, drained));
                return self.buffered_event(link);
            }
            Ok(None) => connection.inbox.recycle(&mut self.spares),
            Err(cause) => self.lose(link, cause),
        }
        None
    }

    #[cold]
    pub(crate) fn set_favourite(&mut self, link: Option<Link>) {
        if let Some(old) = std::mem::replace(&mut self.readiness.favourite, link)
            && let State::Open(socket) = &self.connections[old.0 as usize].state
            && let Err(cause) = self.readiness.watch(old, socket)
        {
            self.lose(old, cause);
        }
        if let Some(link) = link
            && let State::Open(socket) = &self.connections[link.0 as usize].state
        {
            self.readiness.unwatch(socket);
        }
    }
}
