//! Cutting the bytes of a connection into frames.

use std::io;
use std::mem::MaybeUninit;
use std::net::TcpStream;

use weft_transport::{Event, Message, Process, Token};

use crate::frame::{self, Head};
use crate::queue::{Queue, Spares};
use crate::socket;

/// How much is read before it is known where it goes, and so may be copied twice.
const READ_AHEAD: usize = 32 << 10;
/// Copying less than this is cheaper than a system call that reads it into its place.
const WORTH_PLACING: usize = 16 << 10;

#[derive(Default)]
enum Stage {
    #[default]
    Head,
    /// The payload is gathered in the queue, unless the caller places it first.
    Payload(Head),
    Placed {
        place: *mut u8,
        missing: usize,
        token: Token,
    },
    Over,
}

#[derive(Default)]
pub struct Inbox {
    queue: Queue,
    stage: Stage,
}

fn broken(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("it sent {what}"))
}

impl Inbox {
    /// Whether the peer has said goodbye.
    pub fn is_over(&self) -> bool {
        matches!(self.stage, Stage::Over)
    }

    /// The next event in what has been read.
    #[inline]
    pub fn next_event(&mut self, from: Process) -> io::Result<Option<Event>> {
        match self.stage {
            Stage::Head => self.begin_frame(from),
            Stage::Payload(head) if head.form == frame::BULK => {
                Err(broken("a transfer that has no place"))
            }
            Stage::Payload(head) => Ok(self.whole_message(from, head)),
            Stage::Placed {
                missing: 0, token, ..
            } => {
                self.stage = Stage::Head;
                Ok(Some(Event::Done(token)))
            }
            Stage::Over if !self.queue.is_empty() => Err(broken("bytes after its goodbye")),
            _ => Ok(None),
        }
    }

    fn begin_frame(&mut self, from: Process) -> io::Result<Option<Event>> {
        let mut head = Head::PADDING;
        while head == Head::PADDING {
            if self.queue.len() < Head::SIZE {
                return Ok(None);
            }
            head = bytemuck::pod_read_unaligned(self.queue.pop(Head::SIZE));
        }
        if !head.is_valid() {
            return Err(broken("a frame of an impossible kind or length"));
        }
        if head.form == frame::GOODBYE {
            self.stage = Stage::Over;
            return Ok(None);
        }
        self.stage = Stage::Payload(head);
        let (header, len) = (head.header(), head.len as usize);
        if head.form == frame::BULK || len >= self.queue.len() + WORTH_PLACING {
            return Ok(Some(Event::Bulk { from, header, len }));
        }
        Ok(self.whole_message(from, head))
    }

    fn whole_message(&mut self, from: Process, head: Head) -> Option<Event> {
        let len = head.len as usize;
        (self.queue.len() >= len).then(|| {
            self.stage = Stage::Head;
            Event::Message(Message {
                from,
                header: head.header(),
                payload: self.queue.pop(len).as_ptr(),
                len,
            })
        })
    }

    /// # Safety
    /// `place` stays writable for the announced length until `token` is reported.
    pub unsafe fn place(&mut self, place: *mut u8, token: Token) {
        let Stage::Payload(head) = self.stage else {
            unreachable!("only an announced payload is placed");
        };
        let early = self.queue.pop(self.queue.len().min(head.len as usize));
        // SAFETY: the caller's promise.
        unsafe { weft_copy::copy(early.as_ptr(), place, early.len()) };
        self.stage = Stage::Placed {
            place: place.wrapping_add(early.len()),
            missing: head.len as usize - early.len(),
            token,
        };
    }

    pub fn relocate(&mut self, moved: Token, distance: isize) {
        if let Stage::Placed { place, token, .. } = &mut self.stage
            && *token == moved
        {
            *place = place.wrapping_offset(distance);
        }
    }

    /// Reads once, when there is no event left. None if nothing had arrived, and otherwise whether
    /// that was all.
    pub fn read(&mut self, socket: &TcpStream, spares: &mut Spares) -> io::Result<Option<bool>> {
        if let Stage::Placed { place, missing, .. } = &mut self.stage {
            // SAFETY: the promise made to `place`.
            let room = unsafe {
                std::slice::from_raw_parts_mut(place.cast::<MaybeUninit<u8>>(), *missing)
            };
            let len = socket::receive(socket, room)?;
            (*place, *missing) = (place.wrapping_add(len), *missing - len);
            return Ok((len > 0).then_some(true));
        }
        let wanted = match self.stage {
            Stage::Payload(head) => head.len as usize - self.queue.len() + READ_AHEAD,
            _ => READ_AHEAD,
        };
        let len = socket::receive(socket, self.queue.room(wanted, spares))?;
        // SAFETY: the kernel wrote them.
        unsafe { self.queue.grow(len) };
        Ok((len > 0).then_some(len < wanted))
    }

    /// Whether a frame has begun and is not complete.
    pub fn is_mid_frame(&self) -> bool {
        matches!(self.stage, Stage::Payload(_) | Stage::Placed { .. })
    }

    /// The last message must have been released.
    pub fn recycle(&mut self, spares: &mut Spares) {
        self.queue.recycle(spares);
    }
}
