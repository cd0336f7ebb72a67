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

    /// As [`Self::at`], in or by a peer's note, which may be that of another collective.
    #[inline]
    pub fn checked_at(self, offset: usize, len: usize) -> Result<Self> {
        match offset.checked_add(len) {
            Some(end) if end <= self.len => Ok(self.slice(offset..end)),
            _ => Err(different_calls()),
        }
    }

    /// Value `index` of those that this span holds.
    #[inline]
    pub fn read<T: bytemuck::Pod>(self, index: usize) -> T {
        let place = self.at(index * size_of::<T>(), size_of::<T>());
        // SAFETY: the place is valid, and any bytes are a valid `T`.
        unsafe { place.start.cast::<T>().read_unaligned() }
    }

    /// Copies all of `source` to the start of this span. The two may overlap.
    #[inline(always)]
    pub fn copy_from(self, source: Self) {
        assert!(source.len <= self.len);
        let (from, to) = (source.start, self.start);
        // SAFETY: both spans are valid, and this one is long enough.
        unsafe {
            match source.len {
                _ if from == to => {}
                // One number is the most usual message, and a call would take longer than the copy.
                4 => std::ptr::copy(from, to, 4),
                8 => std::ptr::copy(from, to, 8),
                len => weft_copy::copy(from, to, len),
            }
        }
    }

    #[inline(always)]
    pub fn of_contiguous(buffer: &Buffer) -> Option<Self> {
        Some(Self::new(buffer.contiguous()?, buffer.len()))
    }

    /// Fills this span with the packed bytes of `buffer` from `offset` on.
    #[inline(always)]
    pub fn pack(self, buffer: &Buffer, offset: usize) {
        assert!(offset + self.len <= buffer.len());
        match Self::of_contiguous(buffer) {
            Some(whole) => self.copy_from(whole.at(offset, self.len)),
            // SAFETY: both are valid, and the range lies in the buffer.
            None => unsafe { buffer.pack(offset, self.start, self.len) },
        }
    }

    /// Stores this span as the packed bytes of `buffer` from `offset` on.
    #[inline(always)]
    pub fn unpack(self, buffer: &Buffer, offset: usize) {
        assert!(offset + self.len <= buffer.len());
        match Self::of_contiguous(buffer) {
            Some(whole) => whole.at(offset, self.len).copy_from(self),
            // SAFETY: both are valid, and the range lies in the buffer.
            None => unsafe { buffer.unpack(offset, self.start, self.len) },
        }
    }
}

#[inline(always)]
pub(super) fn check_room(sent: usize, room: usize) -> Result<()> {
    if sent <= room {
        Ok(())
    } else {
        Err(truncated(sent, room))
    }
}

/// Stores a block that has arrived.
#[inline(always)]
pub(super) fn deliver(block: Span, buffer: &Buffer) -> Result<()> {
    check_room(block.len, buffer.len())?;
    block.unpack(buffer, 0);
    Ok(())
}

#[inline(always)]
pub(super) fn copy_what_fits(from: &Buffer, to: &Buffer) {
    let len = from.len().min(to.len());
    match Span::of_contiguous(from) {
        Some(whole) => whole.at(0, len).unpack(to, 0),
        // SAFETY: both are valid and hold that many bytes.
        None => unsafe { to.copy_from(from, len) },
    }
}

/// Delivers the block that a rank sends to itself.
pub(super) fn copy(from: &Buffer, to: &Buffer) -> Result<()> {
    copy_what_fits(from, to);
    check_room(from.len(), to.len())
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

#[cold]
pub(super) fn different_calls() -> Error {
    error!(
        Other,
        "the ranks do not all make the same collective call with the same counts"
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
