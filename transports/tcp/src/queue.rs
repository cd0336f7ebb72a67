//! A queue of bytes that has memory only while it holds some, so that an idle peer costs none.

use std::mem::MaybeUninit;

/// Enough for the connections that are busy at one moment.
const MAX_SPARES: usize = 8;

/// Memory that no queue is using.
#[derive(Default)]
pub struct Spares(Vec<Vec<u8>>);

#[derive(Default)]
pub struct Queue {
    bytes: Vec<u8>,
    start: usize,
}

impl Queue {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    pub fn len(&self) -> usize {
        self.bytes.len() - self.start
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Room at the back, which [`grow`](Self::grow) makes part of the queue.
    pub fn room(&mut self, len: usize, spares: &mut Spares) -> &mut [MaybeUninit<u8>] {
        if self.bytes.capacity() == 0 {
            self.bytes = spares.0.pop().unwrap_or_default();
        }
        // Each byte is moved at most once on average, and the memory in use stays in the cache.
        if self.start > 0 && self.start >= self.len() {
            self.bytes.drain(..std::mem::take(&mut self.start));
        }
        self.bytes.reserve(len);
        &mut self.bytes.spare_capacity_mut()[..len]
    }

    /// # Safety
    /// The first `len` bytes of the last [`room`](Self::room) were written.
    pub unsafe fn grow(&mut self, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.bytes.set_len(self.bytes.len() + len) };
    }

    pub fn push(&mut self, bytes: &[u8], spares: &mut Spares) {
        self.room(bytes.len(), spares);
        self.bytes.extend_from_slice(bytes);
    }

    /// The bytes stay where they are until the queue is next given room or recycled.
    pub fn pop(&mut self, len: usize) -> &[u8] {
        self.start += len;
        &self.bytes[self.start - len..self.start]
    }

    /// Gives up the memory if the queue is empty.
    pub fn recycle(&mut self, spares: &mut Spares) {
        if self.is_empty() && self.bytes.capacity() != 0 {
            let mut bytes = std::mem::take(self).bytes;
            bytes.clear();
            if spares.0.len() < MAX_SPARES {
                spares.0.push(bytes);
            }
        }
    }
}
