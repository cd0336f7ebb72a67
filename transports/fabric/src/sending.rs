//! The way of an operation to the library, and its end.

use std::io;

use weft_transport::{Event, Header, Link, TryAgain};

use crate::buffers::Buffer;
use crate::receiving::Ready;
use crate::{Driver, Fabric, Head, Operation, Posted, Work, frame};

/// How many frames, and about how many bytes, may be on their way to one peer.
const FRAMES_PER_LINK: u32 = 256;
const BYTES_PER_LINK: usize = 1 << 20;

impl<D: Driver> Fabric<D> {
    /// Whether a message is to be sent. Those to a lost peer are dropped.
    #[inline]
    pub(crate) fn admit(&mut self, link: Link) -> Result<bool, TryAgain> {
        let connection = self.connection(link);
        if connection.is_lost {
            return Ok(false);
        }
        if connection.frames >= FRAMES_PER_LINK || connection.bytes >= BYTES_PER_LINK {
            return Err(TryAgain);
        }
        // The message most likely names that key, which saves its receiver from asking.
        if let Some(key) = self.fresh_key.take() {
            self.note(link, frame::KEY, key);
        }
        Ok(true)
    }

    #[inline]
    fn next_head(&mut self, link: Link, header: Header) -> Head {
        Head {
            key: header.key,
            tag: header.tag,
            from: self.peers.me.0,
            number: self.connection(link).sent,
            kind: header.kind.into(),
        }
    }

    #[inline]
    pub(crate) fn send_at_once(&mut self, link: Link, header: Header, payload: &[u8]) -> bool {
        let head = self.next_head(link, header);
        let has_left = self.connection(link).backlog.is_empty()
            && self.driver.send_at_once(link, &head, payload);
        let sent = &mut self.connection(link).sent;
        *sent = sent.wrapping_add(has_left.into());
        has_left
    }

    #[inline]
    pub(crate) fn take_buffer(&mut self, len: usize) -> Option<Buffer> {
        self.buffers.take(len).or_else(|| {
            // If no more can be had, those that were made at the start come back in time.
            self.grow_buffers(len).ok()?;
            self.buffers.take(len)
        })
    }

    pub(crate) fn grow_buffers(&mut self, len: usize) -> io::Result<()> {
        self.buffers
            .grow(len, |chunk| self.driver.adopt_buffers(chunk))
    }

    /// Sends a frame whose payload `fill` writes.
    #[inline]
    pub(crate) fn send_buffered(
        &mut self,
        link: Link,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> Result<(), TryAgain> {
        assert!(len <= self.limits.messages.max_payload);
        let buffer = self.take_buffer(Head::SIZE + len).ok_or(TryAgain)?;
        fill(buffer.start.wrapping_add(Head::SIZE));
        self.send_filled(link, header, buffer, len);
        Ok(())
    }

    /// Sends a buffer that has `len` bytes of payload behind the room for its head.
    #[inline]
    pub(crate) fn send_filled(&mut self, link: Link, header: Header, buffer: Buffer, len: usize) {
        let (head, len) = (self.next_head(link, header), Head::SIZE + len);
        // SAFETY: the buffer is aligned, and has that room.
        unsafe { buffer.start.cast::<Head>().write(head) };
        let connection = self.connection(link);
        connection.sent = connection.sent.wrapping_add(1);
        connection.frames += 1;
        connection.bytes += len;
        self.start(Operation::buffered(link, Work::Send, buffer, len));
    }

    /// Sends one of the transport's own frames, now or when there is a buffer for it.
    #[cold]
    pub(crate) fn note(&mut self, link: Link, kind: u8, key: u64) {
        self.send_batch();
        if let Err(cause) = self.reach(link) {
            self.lose(link, cause);
        }
        if self.connection(link).is_lost {
            return;
        }
        let long_key = self.driver.long_key(key).filter(|_| kind == frame::KEY);
        let (payload, len) = long_key.map_or(([].as_ptr(), 0), |it| (it.as_ptr(), it.len()));
        // SAFETY: the driver keeps the key until it is withdrawn, and the frame has room for it.
        let fill = |out: *mut u8| unsafe { out.copy_from_nonoverlapping(payload, len) };
        let header = Header { kind, tag: 0, key };
        if self.send_buffered(link, header, len, fill).is_err() {
            self.unsent_notes.push((link, kind, key));
        }
    }

    #[inline]
    pub(crate) fn start(&mut self, operation: Operation<D::Hold>) {
        self.unfinished += 1;
        let operation = match self.spare_operations.pop() {
            Some(mut spare) => {
                *spare = operation;
                spare
            }
            None => Box::new(operation),
        };
        self.submit(operation);
    }

    /// Posts an operation, or puts it behind those that wait for their turn.
    #[inline]
    pub(crate) fn submit(&mut self, operation: Box<Operation<D::Hold>>) {
        let link = operation.link;
        if !self.connection(link).backlog.is_empty() {
            self.connection(link).backlog.push_back(operation);
        } else if !self.post(operation) {
            self.backlogged.push(link);
        }
    }

    /// False if the library has no room, and the operation is first in its link's backlog.
    #[inline]
    fn post(&mut self, operation: Box<Operation<D::Hold>>) -> bool {
        let (link, pointer) = (operation.link, Box::into_raw(operation));
        // SAFETY: it is boxed again only when the driver has let go of it. Its local memory is a
        // buffer that it holds, or what the caller has lent until the token is reported.
        let (posted, operation) = unsafe {
            match self.driver.post(pointer) {
                Ok(Posted::Pending) => return true,
                posted => (posted, Box::from_raw(pointer)),
            }
        };
        match posted {
            Ok(Posted::Busy) => {
                self.connection(link).backlog.push_front(operation);
                return false;
            }
            Ok(Posted::NeedsKey(key)) => self.await_key(key, operation),
            outcome => self.conclude(operation, outcome.map(drop)),
        }
        true
    }

    /// Tries again all that has had to wait.
    #[cold]
    pub(crate) fn resume(&mut self) {
        for index in (0..self.backlogged.len()).rev() {
            let link = self.backlogged[index];
            let mut has_room = true;
            while has_room && let Some(operation) = self.connection(link).backlog.pop_front() {
                has_room = self.post(operation);
            }
            if has_room {
                self.backlogged.swap_remove(index);
            }
        }
        for (link, kind, key) in std::mem::take(&mut self.unsent_notes) {
            self.note(link, kind, key);
        }
    }

    /// Ends an operation that the library does not hold, or starts its next piece.
    #[inline]
    pub(crate) fn conclude(
        &mut self,
        mut operation: Box<Operation<D::Hold>>,
        outcome: io::Result<()>,
    ) {
        let (link, local) = (operation.link, operation.local);
        if let Err(cause) = outcome {
            self.lose(link, cause);
        }
        let connection = self.connection(link);
        if let Work::Send = operation.work {
            connection.frames -= 1;
            connection.bytes -= local.len;
        } else if connection.is_lost {
            connection.transfers -= 1;
        } else {
            if operation.rest != 0 {
                operation.advance();
                // Not posted from here, so that a long run of pieces takes no stack.
                connection.backlog.push_back(operation);
                if connection.backlog.len() == 1 {
                    self.backlogged.push(link);
                }
                return;
            }
            if let Some(result) = operation.result {
                let from = (local.address + local.len - result.len) as *const u8;
                // SAFETY: the caller has lent that memory until the token is reported.
                unsafe { from.copy_to_nonoverlapping(result.address as *mut u8, result.len) };
            }
            connection.transfers -= 1;
            let done = operation.token.map(|it| Ready::Event(Event::Done(it)));
            self.ready.extend(done);
        }
        if let Some(buffer) = operation.buffer.take() {
            self.buffers.give_back(buffer);
        }
        operation.hold = None;
        self.unfinished -= 1;
        self.spare_operations.push(operation);
    }
}
