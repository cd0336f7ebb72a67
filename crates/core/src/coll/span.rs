//! Runs of packed bytes, and the copies between them and typed buffers.

use std::ops::Range;

use weft_datatype::Buffer;

use crate::{Error, Result, error};

/// Contiguous bytes that stay valid while the collective runs (see the parent module).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Span {
    pub start: *mut u8,
    pub len: usize,
}

impl Span {
    pub const EMPTY: Self = Self::new(std::ptr::dangling_mut(), 0);

    #[inline]
    pub const fn new(start: *mut u8, len: usize) -> Self {
        Self { start, len }
    }

    pub fn of<T: bytemuck::Pod>(values: &mut [T]) -> Self {
        Self::new(values.as_mut_ptr().cast(), size_of_val(values))
    }

    #[inline]
    pub fn buffer(self) -> Buffer {
        Buffer::bytes(self.start, self.len)
    }

    #[inline]
    pub fn slice(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        Self::new(self.start.wrapping_add(range.start), range.len())
    }

    #[inline]
    pub fn at(self, offset: usize, len: usize) -> Self {
        self.slice(offset..offset + len)
    }

    /// Copies all of `source` to the start of this span. The two may overlap.
    #[inline]
    pub fn copy_from(self, source: Self) {
        assert!(source.len <= self.len);
        if self.start != source.start {
            // SAFETY: both spans are valid, and this one is long enough.
            unsafe { std::ptr::copy(source.start, self.start, source.len) }
        }
    }

    /// Fills this span with the packed bytes of `buffer` from `offset` on.
    #[inline]
    pub fn pack(self, buffer: &Buffer, offset: usize) {
        assert!(offset + self.len <= buffer.len());
        // SAFETY: both are valid, and the range lies in the buffer.
        unsafe { buffer.pack(offset, self.start, self.len) }
    }

    /// Stores this span as the packed bytes of `buffer` from `offset` on.
    #[inline]
    pub fn unpack(self, buffer: &Buffer, offset: usize) {
        assert!(offset + self.len <= buffer.len());
        // SAFETY: both are valid, and the range lies in the buffer.
        unsafe { buffer.unpack(offset, self.start, self.len) }
    }
}

/// Delivers the block that a rank sends to itself.
#[inline]
pub(super) fn copy(from: &Buffer, to: &Buffer) -> Result<()> {
    if from.len() > to.len() {
        return Err(truncated(from.len(), to.len()));
    }
    // SAFETY: both are valid and hold that many bytes.
    unsafe { to.copy_from(from, from.len()) };
    Ok(())
}

#[cold]
pub(super) fn truncated(sent: usize, room: usize) -> Error {
    error!(
        Truncate,
        "a block of {sent} bytes was sent, but the receive buffer holds {room}"
    )
}

#[cold]
pub(super) fn different_lengths(sent: usize, due: usize) -> Error {
    if sent > due {
        return truncated(sent, due);
    }
    error!(
        Count,
        "the counts do not match: {sent} bytes were sent where {due} are due"
    )
}

/// Cuts `range` into pieces of `width` bytes and a shorter last one.
#[derive(Clone)]
pub(super) struct Pieces {
    range: Range<usize>,
    width: usize,
}

impl Pieces {
    #[inline]
    pub fn new(range: Range<usize>, width: usize) -> Self {
        Self { range, width }
    }
}

impl Iterator for Pieces {
    type Item = Range<usize>;

    #[inline]
    fn next(&mut self) -> Option<Range<usize>> {
        let start = self.range.start;
        self.range.start += self.width.min(self.range.len());
        (start < self.range.start).then_some(start..self.range.start)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        // Most messages are one piece, and need not pay for a division.
        let count = match self.range.len() {
            len if len <= self.width => usize::from(len > 0),
            len => len.div_ceil(self.width),
        };
        (count, Some(count))
    }
}

impl ExactSizeIterator for Pieces {}

/// Copies a piece from `offset` on between two buffers, given a `packed` copy of it that other
/// cores may be reading: the buffer itself is the nearer source where it is contiguous.
#[inline]
pub(super) fn copy_piece(from: &Buffer, to: &Buffer, offset: usize, packed: Span) {
    if packed.len > 0 {
        let whole = from.contiguous().map(|start| Span::new(start, from.len()));
        whole
            .map_or(packed, |whole| whole.at(offset, packed.len))
            .unpack(to, offset);
    }
}
