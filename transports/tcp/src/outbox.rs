//! What a connection has accepted and the kernel has not yet taken.

use std::io;
use std::net::TcpStream;

use weft_transport::Token;

use crate::frame::Head;
use crate::queue::{Queue, Spares};
use crate::socket;

/// An outbox that holds this much takes no more.
const LIMIT: usize = 64 << 10;

/// The rest of a bulk transfer, in the sender's own memory.
struct Tail {
    data: *const u8,
    len: usize,
    token: Token,
}

#[derive(Default)]
pub struct Outbox {
    queue: Queue,
    /// Follows all that is in the queue.
    tail: Option<Tail>,
}

impl Outbox {
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.tail.is_none()
    }

    pub fn is_full(&self) -> bool {
        self.queue.len() >= LIMIT || self.tail.is_some()
    }

    /// How many bytes have been copied and wait.
    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    /// Adds a frame whose payload `fill` writes.
    #[inline]
    pub fn push(&mut self, head: Head, fill: &mut dyn FnMut(*mut u8), spares: &mut Spares) {
        let len = Head::SIZE + head.len as usize;
        let room = self.queue.room(len, spares).as_mut_ptr();
        // SAFETY: the room takes the head and the payload, and `fill` writes all of that.
        unsafe {
            room.cast::<Head>().write_unaligned(head);
            fill(room.add(Head::SIZE).cast());
            self.queue.grow(len);
        }
    }

    /// Adds the head of a payload that the kernel copies from the program's memory. That is several
    /// times slower on some processors if it lands up to 31 bytes further into a page, as it would
    /// for the usual buffers after one head (see `weft_copy`).
    fn push_padded(&mut self, head: Head, spares: &mut Spares) {
        let heads = [Head::PADDING, Head::PADDING, Head::PADDING, head];
        self.queue.push(bytemuck::bytes_of(&heads), spares);
    }

    /// Adds a frame whose payload stays where it is.
    ///
    /// # Safety
    /// `data` stays readable until [`write`](Self::write) has returned `token`.
    pub unsafe fn push_bulk(
        &mut self,
        head: Head,
        data: *const u8,
        token: Token,
        spares: &mut Spares,
    ) {
        self.push_padded(head, spares);
        let len = head.len as usize;
        self.tail = Some(Tail { data, len, token });
    }

    pub fn relocate(&mut self, moved: Token, distance: isize) {
        if let Some(tail) = self.tail.as_mut().filter(|tail| tail.token == moved) {
            tail.data = tail.data.wrapping_offset(distance);
        }
    }

    /// Writes the queue and then a frame, and copies only what the kernel does not take of it.
    pub fn write_through(
        &mut self,
        socket: &TcpStream,
        head: Head,
        payload: &[u8],
        spares: &mut Spares,
    ) -> io::Result<()> {
        self.push_padded(head, spares);
        let taken = self.write_with(socket, payload)?;
        self.queue.push(&payload[taken..], spares);
        self.queue.recycle(spares);
        Ok(())
    }

    /// Writes what the kernel takes. Gives the token of a bulk transfer that this completes.
    pub fn write(&mut self, socket: &TcpStream, spares: &mut Spares) -> io::Result<Option<Token>> {
        let rest = self.tail.as_ref().map_or(&[][..], |tail| {
            // SAFETY: the promise made to `push_bulk`.
            unsafe { std::slice::from_raw_parts(tail.data, tail.len) }
        });
        let taken = self.write_with(socket, rest)?;
        self.queue.recycle(spares);
        let done = self.tail.take_if(|tail| {
            (tail.data, tail.len) = (tail.data.wrapping_add(taken), tail.len - taken);
            tail.len == 0
        });
        Ok(done.map(|tail| tail.token))
    }

    /// Writes the queue followed by `rest`, and says how much of `rest` was taken.
    fn write_with(&mut self, socket: &TcpStream, rest: &[u8]) -> io::Result<usize> {
        let written = socket::send(socket, self.queue.bytes(), rest)?;
        let queued = written.min(self.queue.len());
        self.queue.pop(queued);
        Ok(written - queued)
    }
}
