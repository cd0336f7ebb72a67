//! Bytes to move between memory and a file.

use std::ops::Range;

use weft_datatype::Buffer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// All of `memory`, and as many packed bytes of `file` from `start` on.
///
/// A *position* counts the piece's packed bytes. An *address* is a byte offset in the file.
#[derive(Clone)]
pub struct Piece {
    pub direction: Direction,
    pub memory: Buffer,
    /// A layout whose addresses are those of the file.
    pub file: Buffer,
    pub start: usize,
    /// Whether addresses rise with positions. They need not if a view's blocks overlap.
    pub ascending: bool,
}

impl Piece {
    #[inline]
    pub fn contiguous(direction: Direction, memory: Buffer, address: usize) -> Self {
        Self {
            direction,
            file: Buffer::bytes(address as *const u8, memory.len()),
            memory,
            start: 0,
            ascending: true,
        }
    }

    pub fn empty(direction: Direction) -> Self {
        Self::contiguous(direction, Buffer::bytes(std::ptr::null(), 0), 0)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.memory.len()
    }

    /// The address and length of each run of some positions.
    pub fn runs(&self, part: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
        let runs = self.file.runs(self.start + part.start, part.len());
        runs.map(|run| (run.address as usize, run.len))
    }

    pub fn address(&self, position: usize) -> usize {
        self.file.address_of(self.start + position) as usize
    }

    /// The addresses from the first to the last of some positions of an ascending piece.
    pub fn span(&self, part: Range<usize>) -> Range<usize> {
        match part.is_empty() {
            true => 0..0,
            false => self.address(part.start)..self.address(part.end - 1) + 1,
        }
    }

    /// The first position of an ascending piece at or beyond `address`, or else its length.
    pub fn position(&self, address: usize) -> usize {
        let below = self.file.bytes_below(address as isize);
        below.saturating_sub(self.start).min(self.len())
    }

    /// The mean length of the runs in the file.
    pub fn grain(&self) -> usize {
        self.file.mean_run().min(self.len())
    }

    /// The file's layout over a copy of the file in which `address` lies at `image`.
    pub fn overlay(&self, image: *mut u8, address: usize) -> Buffer {
        let shift = (image as isize).wrapping_sub_unsigned(address);
        self.file.clone().shifted(shift)
    }

    /// Moves some positions between memory and an [`overlay`](Self::overlay).
    ///
    /// # Safety
    /// The overlay's bytes at those positions can be read, or written by a piece that writes.
    pub unsafe fn copy(&self, overlay: &Buffer, part: Range<usize>) {
        let (in_memory, in_file) = (part.start, self.start + part.start);
        // SAFETY: the caller's promise, and the crate's about the memory of a piece.
        unsafe {
            match self.direction {
                Direction::Read => (self.memory).copy_part(in_memory, overlay, in_file, part.len()),
                Direction::Write => overlay.copy_part(in_file, &self.memory, in_memory, part.len()),
            }
        }
    }
}
