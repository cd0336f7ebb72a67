//! Where a frame waits whose memory UCX needs back at once, as it does over TCP.

use std::collections::VecDeque;

/// How many buffers are kept for reuse.
const SPARES: usize = 16;

#[derive(Default)]
pub struct Copies {
    /// By number.
    buffers: Vec<Vec<u8>>,
    /// The last is the likeliest to be in the CPU's cache.
    free: VecDeque<usize>,
}

impl Copies {
    /// Copies a payload, and gives the copy's number and address.
    #[inline]
    pub fn keep(&mut self, payload: &[u8]) -> (usize, *const u8) {
        let number = self.free.pop_back().unwrap_or_else(|| {
            self.buffers.push(Vec::new());
            self.buffers.len() - 1
        });
        let buffer = &mut self.buffers[number];
        buffer.reserve(payload.len());
        // SAFETY: it is empty, and has that capacity.
        unsafe { weft_copy::copy(payload.as_ptr(), buffer.as_mut_ptr(), payload.len()) };
        (number, buffer.as_ptr())
    }

    #[inline]
    pub fn release(&mut self, number: usize) {
        if number >= SPARES {
            self.buffers[number] = Vec::new();
            self.free.push_front(number);
        } else {
            self.free.push_back(number);
        }
    }
}
