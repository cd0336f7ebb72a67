//! From what the library reports to events, in the order in which messages were sent.

use std::io;

use weft_transport::{Event, Header, Link, Message, Process, Span};

use crate::{Driver, Fabric, Head, Report, frame};

/// Who has the payload of a message.
pub enum Keeper {
    Library {
        receipt: usize,
    },
    /// The last message of the same batch.
    LaterMessage,
    Heap(#[expect(dead_code, reason = "a message points into it")] Vec<u8>),
}

/// An event that has not been polled yet.
pub enum Ready {
    Message(Message, Keeper),
    Event(Event),
}

impl<D: Driver> Fabric<D> {
    /// Runs the library once.
    #[inline]
    pub(crate) fn advance(&mut self) {
        if self.is_shut_down {
            return;
        }
        self.end_burst();
        self.driver.progress(&mut self.reports);
        if !self.reports.is_empty() {
            self.read_reports();
        }
        if !(self.backlogged.is_empty() && self.unsent_notes.is_empty()) {
            self.resume();
        }
    }

    fn read_reports(&mut self) {
        self.bell.note_activity();
        let mut reports = std::mem::take(&mut self.reports);
        for report in reports.drain(..) {
            match report {
                Report::Arrived {
                    head,
                    payload,
                    receipt,
                } => self.arrive(head, payload, Keeper::Library { receipt }),
                Report::Finished(it, outcome) => {
                    // SAFETY: it was boxed when it was posted, and the driver gives it back once.
                    self.conclude(unsafe { Box::from_raw(it) }, outcome)
                }
                Report::Lost(link, cause) => self.lose(link, cause),
                Report::Dropped(sender, cause) => self.miss_message(sender, &cause),
            }
        }
        self.reports = reports;
    }

    #[inline]
    fn arrive(&mut self, head: Head, payload: Span, keeper: Keeper) {
        let link = self.link_to(Process(head.from));
        if head.number != self.connection(link).received {
            return self.set_aside(head, payload, keeper);
        }
        self.accept(link, head, payload, keeper);
        while !self.early.is_empty()
            && let number = self.connection(link).received
            && let Some((head, payload)) = self.early.remove(&(head.from, number))
        {
            let place = Span::new(payload.as_ptr(), payload.len());
            self.accept(link, head, place, Keeper::Heap(payload));
        }
    }

    /// Keeps a frame that has overtaken another. It is copied, as that one may need its buffer.
    #[cold]
    fn set_aside(&mut self, head: Head, payload: Span, keeper: Keeper) {
        // SAFETY: the keeper has not let go yet.
        let bytes = unsafe { std::slice::from_raw_parts(payload.address as _, payload.len) };
        self.early
            .insert((head.from, head.number), (head, bytes.to_vec()));
        self.let_go(keeper);
    }

    #[inline]
    fn accept(&mut self, link: Link, head: Head, payload: Span, keeper: Keeper) {
        let connection = self.connection(link);
        connection.received = connection.received.wrapping_add(1);
        let message = Message {
            from: connection.peer,
            header: head.header(),
            payload: payload.address as *const u8,
            len: payload.len,
        };
        if connection.is_lost {
            self.let_go(keeper);
        } else if message.header.kind < Header::FIRST_PRIVATE_KIND {
            self.ready.push_back(Ready::Message(message, keeper));
        } else if message.header.kind == frame::BATCH {
            self.unpack_batch(link, message, keeper);
        } else {
            // SAFETY: the keeper lets go afterwards.
            if let Err(cause) = self.read_note(link, message.header, unsafe { message.bytes() }) {
                self.lose(link, cause);
            }
            self.let_go(keeper);
        }
    }

    fn read_note(&mut self, link: Link, header: Header, payload: &[u8]) -> io::Result<()> {
        match header.kind {
            frame::WANT_KEY => self.note(link, frame::KEY, header.key),
            frame::KEY => self.accept_key(link, header.key, payload)?,
            frame::GOODBYE => self.connection(link).heard_goodbye = true,
            kind => return Err(io::Error::other(format!("it sent a frame of kind {kind}"))),
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn let_go(&mut self, keeper: Keeper) {
        if let Keeper::Library { receipt } = keeper {
            self.driver.release(receipt);
        }
    }
}
