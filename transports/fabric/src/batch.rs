//! Sending the short messages of a burst in one frame, where each frame costs a system call.

use std::io;
use std::time::Instant;

use bytemuck::{Pod, Zeroable};
use weft_transport::{Header, Link, Message};

use crate::buffers::Buffer;
use crate::receiving::{Keeper, Ready};
use crate::{Driver, Fabric, Head, frame};

/// The most payload of a batch: one TCP segment, so that the receiver works while the sender does.
const LONGEST: usize = (64 << 10) - 256;

/// What comes before each message's payload, with no alignment.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Label {
    key: u64,
    tag: u32,
    len: u16,
    kind: u16,
}

const LABEL: usize = size_of::<Label>();

/// A frame that is being filled. It gets its number as it leaves, ahead of any other frame.
pub struct Batch {
    link: Link,
    buffer: Buffer,
    len: usize,
}

impl<D: Driver> Fabric<D> {
    /// Adds a message to the batch, if it belongs to a burst. If not, the batch has left.
    #[inline]
    pub(crate) fn hold(
        &mut self,
        link: Link,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let Some(batcher) = &mut self.batcher else {
            return false;
        };
        let room = LONGEST.min(self.limits.messages.max_payload);
        if LABEL + len > room / 2 {
            batcher.end_batch(Instant::now);
        } else if batcher.holds(link, Instant::now)
            && let Some(place) = self.extend_batch(link, LABEL + len, room)
        {
            let label = Label {
                key: header.key,
                tag: header.tag,
                len: len as u16,
                kind: header.kind.into(),
            };
            // SAFETY: there is room for both.
            unsafe {
                place.cast::<Label>().write_unaligned(label);
                fill(place.add(LABEL));
            }
            return true;
        }
        self.send_batch();
        false
    }

    /// The place for `len` more bytes, unless there is no buffer.
    #[inline]
    fn extend_batch(&mut self, link: Link, len: usize, room: usize) -> Option<*mut u8> {
        let is_unfit = |it: &Batch| it.link != link || it.len + len > room;
        if self.batch.as_ref().is_some_and(is_unfit) {
            self.send_batch();
            self.note_send(link);
        }
        if self.batch.is_none() {
            let buffer = self.take_buffer(Head::SIZE + room)?;
            let len = 0;
            self.batch = Some(Batch { link, buffer, len });
        }
        let batch = self.batch.as_mut()?;
        let place = batch.buffer.start.wrapping_add(Head::SIZE + batch.len);
        batch.len += len;
        Some(place)
    }

    /// Notes that a frame has just left, which a burst may follow.
    #[inline]
    pub(crate) fn note_send(&mut self, link: Link) {
        if let Some(batcher) = &mut self.batcher {
            batcher.sent(link, Instant::now());
        }
    }

    #[inline]
    pub(crate) fn end_burst(&mut self) {
        if let Some(batcher) = &mut self.batcher {
            batcher.end_burst(Instant::now);
            self.send_batch();
        }
    }

    #[inline]
    pub(crate) fn send_batch(&mut self) {
        match self.batch.take() {
            Some(it) if self.connection(it.link).is_lost => self.buffers.give_back(it.buffer),
            Some(Batch { link, buffer, len }) => {
                let (kind, tag, key) = (frame::BATCH, 0, 0);
                self.send_filled(link, Header { kind, tag, key }, buffer, len);
            }
            None => {}
        }
    }

    pub(crate) fn unpack_batch(&mut self, link: Link, batch: Message, keeper: Keeper) {
        // SAFETY: the keeper lets go with the last message, and they are released in order.
        let mut rest = unsafe { batch.bytes() };
        let before = self.ready.len();
        while let Some((label, after)) = rest.split_at_checked(LABEL)
            && let label = bytemuck::pod_read_unaligned::<Label>(label)
            && label.kind < Header::FIRST_PRIVATE_KIND.into()
            && let Some((payload, after)) = after.split_at_checked(label.len.into())
        {
            let message = Message {
                from: batch.from,
                header: Header {
                    kind: label.kind as u8,
                    tag: label.tag,
                    key: label.key,
                },
                payload: payload.as_ptr(),
                len: payload.len(),
            };
            rest = after;
            if rest.is_empty() {
                return self.ready.push_back(Ready::Message(message, keeper));
            }
            self.ready
                .push_back(Ready::Message(message, Keeper::LaterMessage));
        }
        self.ready.truncate(before);
        self.let_go(keeper);
        self.lose(link, io::Error::other("it sent a malformed batch"));
    }
}
