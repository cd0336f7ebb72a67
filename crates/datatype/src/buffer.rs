//! Elements of a type at an address, seen as the bytes that they pack to.

use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::{Deref, Range};
use std::sync::Arc;

use crate::datatype::Repr;
use crate::error::{ensure, error};
use crate::kernel::{self, Sides};
use crate::layout::{Decoder, Encoder, Node, Piece, Placed, Shape, select};
use crate::simd::prefetch;
use crate::{Datatype, Error, Result, Runs, Succession};

/// Bytes that pass through the stack at a time, when neither side of a copy is contiguous.
pub(crate) const STAGING_BYTES: usize = 16 * 1024;

/// A message buffer. It keeps its layout alive, so the type may be freed, but not its memory.
///
/// It has no position: every operation names a range of the packed bytes, and finds its start at
/// a cost that follows the depth of the type.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// The first packed byte.
    start: *mut u8,
    len: usize,
    /// `None` when contiguous. The buffer is the first `len` packed bytes of it.
    layout: Option<Arc<Node>>,
}

// SAFETY: a buffer only names memory. Each access is `unsafe`, and left to the caller to order.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Buffer {}

/// Copies one run. The shortest are not worth a call, which would also spill the caller's registers.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
unsafe fn copy_run(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each arm copies the first and the last `width` bytes, with `width <= len`.
    let ends = |width: usize| unsafe {
        to.copy_from_nonoverlapping(from, width);
        to.add(len - width)
            .copy_from_nonoverlapping(from.add(len - width), width);
    };
    match len {
        8..=16 => ends(8),
        0 => {}
        4..8 => ends(4),
        // SAFETY: the caller's promise.
        _ => unsafe { weft_copy::copy(from, to, len) },
    }
}

/// A [`Buffer`] whose type outlives it.
pub struct Borrowed<'a> {
    buffer: ManuallyDrop<Buffer>,
    datatype: PhantomData<&'a Datatype>,
}

impl Deref for Borrowed<'_> {
    type Target = Buffer;

    #[inline]
    fn deref(&self) -> &Buffer {
        &self.buffer
    }
}

impl Buffer {
    /// Fails if the type is not committed or the length overflows. `base` may be null (`MPI_BOTTOM`).
    #[inline(always)]
    pub fn new(base: *const u8, count: usize, datatype: &Datatype) -> Result<Self> {
        match Self::dense(base, count, datatype) {
            Some(buffer) => Ok(buffer),
            None => Self::with_layout(base, count, datatype),
        }
    }

    /// As [`Self::new`], if that succeeds and any number of elements is contiguous.
    #[inline(always)]
    pub fn dense(base: *const u8, count: usize, datatype: &Datatype) -> Option<Self> {
        let (offset, size) = match &datatype.0 {
            Repr::Basic(basic) => (0, basic.dense_size()?),
            Repr::Derived(derived) if derived.is_dense() => (datatype.true_lb(), datatype.size()),
            Repr::Derived(_) => return None,
        };
        Some(Self::bytes(
            base.wrapping_offset(offset),
            packed_len(count, size)?,
        ))
    }

    #[inline(never)]
    fn with_layout(base: *const u8, count: usize, datatype: &Datatype) -> Result<Self> {
        let (offset, len, piece) = datatype.message(count)?;
        Ok(Self::from_piece(
            base.wrapping_offset(offset),
            len,
            piece.clone(),
        ))
    }

    /// As [`Self::new`], without the cost of counting a reference to the layout.
    #[inline(always)]
    pub fn borrowed(base: *const u8, count: usize, datatype: &Datatype) -> Result<Borrowed<'_>> {
        let buffer = match Self::dense(base, count, datatype) {
            Some(buffer) => buffer,
            None => {
                let (offset, len, piece) = datatype.message(count)?;
                // SAFETY: the copy is never dropped, and the type owns the original for longer.
                Self::from_piece(base.wrapping_offset(offset), len, unsafe {
                    std::ptr::read(piece)
                })
            }
        };
        Ok(Borrowed {
            buffer: ManuallyDrop::new(buffer),
            datatype: PhantomData,
        })
    }

    #[inline]
    fn from_piece(start: *const u8, len: usize, piece: Piece) -> Self {
        let layout = match piece {
            Piece::Run(_) => None,
            Piece::Node(node) => Some(node),
        };
        Self {
            start: start.cast_mut(),
            len,
            layout,
        }
    }

    #[inline]
    pub const fn bytes(base: *const u8, len: usize) -> Self {
        Self {
            start: base.cast_mut(),
            len,
            layout: None,
        }
    }

    /// Packed bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The address of the data, if it is one run of bytes.
    #[inline]
    pub fn contiguous(&self) -> Option<*mut u8> {
        self.layout.is_none().then_some(self.start)
    }

    /// The same layout, `bytes` further on in memory.
    #[inline]
    #[must_use]
    pub fn shifted(mut self, bytes: isize) -> Self {
        self.start = self.start.wrapping_offset(bytes);
        self
    }

    /// The number of bytes by which `other` must be [shifted](Self::shifted) to give this buffer,
    /// if both have the same length and come from the same type or are contiguous.
    #[inline]
    pub fn shift_from(&self, other: &Self) -> Option<isize> {
        let identity = |buffer: &Self| (buffer.len, buffer.layout.as_ref().map(Arc::as_ptr));
        (identity(self) == identity(other))
            .then(|| (self.start as isize).wrapping_sub(other.start as isize))
    }

    /// The lowest address of the data and the one after the highest, saturating.
    #[inline]
    pub fn span(&self) -> Range<isize> {
        let span = match &self.layout {
            None => 0..self.len as isize,
            Some(node) => node.span_of_prefix(self.len),
        };
        span.start.saturating_add(self.start as isize)..span.end.saturating_add(self.start as isize)
    }

    /// The first run and the distance between runs, if all are evenly spaced and `run` bytes long.
    pub(crate) fn evenly_spaced(&self, run: usize) -> Option<(*mut u8, isize)> {
        match self.layout.as_ref()?.shape {
            Shape::Repeat {
                stride,
                item: Piece::Run(len),
                ..
            } if len == run => Some((self.start, stride)),
            _ => None,
        }
    }

    /// The mean length of the contiguous runs, or a little less.
    pub fn mean_run(&self) -> usize {
        self.layout
            .as_ref()
            .map_or(self.len, |node| node.size / node.runs)
    }

    /// Lists where `len` packed bytes from `offset` on lie in memory.
    pub fn runs(&self, offset: usize, len: usize) -> Runs<'_> {
        assert!(
            offset <= self.len && len <= self.len - offset,
            "the range lies inside the buffer"
        );
        Runs::new(self.piece(), self.start as isize, offset..offset + len)
    }

    /// The address of a packed byte.
    pub fn address_of(&self, offset: usize) -> isize {
        assert!(offset < self.len, "the byte lies inside the buffer");
        (self.start as isize).wrapping_add(select::offset_of(self.piece(), offset))
    }

    /// How the runs follow each other, in a buffer of one element.
    pub fn succession(&self) -> Succession {
        select::succession(self.piece()).0
    }

    /// How many packed bytes lie below `address`, in a buffer whose runs ascend.
    pub fn bytes_below(&self, address: isize) -> usize {
        let offset = address.saturating_sub(self.start as isize);
        select::bytes_below(self.piece(), offset).min(self.len)
    }

    /// A range of the packed bytes as a buffer, whose layout describes no others.
    #[must_use]
    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.end <= self.len, "the range lies inside the buffer");
        let (Some(node), len @ 1..) = (&self.layout, range.len()) else {
            return Self::bytes(self.start.wrapping_add(range.start), range.len());
        };
        let Placed { offset, piece } = select::slice(&Piece::Node(node.clone()), range);
        Self::from_piece(self.start.wrapping_offset(offset), len, piece)
    }

    fn piece(&self) -> Piece<&Node> {
        self.layout
            .as_deref()
            .map_or(Piece::Run(self.len), Piece::Node)
    }

    #[inline]
    fn sides(&self, packed: *mut u8) -> Sides {
        Sides {
            memory: self.start,
            packed,
        }
    }

    /// Copies `len` packed bytes, from `offset` on, to `out`.
    ///
    /// # Safety
    /// The range lies within [`Self::len`] and its memory is readable. `out` has room for `len`
    /// bytes and does not overlap the data.
    #[inline(always)]
    pub unsafe fn pack(&self, offset: usize, out: *mut u8, len: usize) {
        debug_assert!(offset + len <= self.len);
        // SAFETY: passed on from the caller.
        unsafe {
            match &self.layout {
                None => copy_run(self.start.wrapping_add(offset), out, len),
                Some(node) => kernel::pack(node, self.sides(out), offset, len),
            }
        }
    }

    /// Replaces `len` packed bytes, from `offset` on, with those at `from`. Gaps are not written.
    ///
    /// # Safety
    /// The range lies within [`Self::len`] and its memory is writable. `from` has `len` readable
    /// bytes that do not overlap the data.
    #[inline(always)]
    pub unsafe fn unpack(&self, offset: usize, from: *const u8, len: usize) {
        debug_assert!(offset + len <= self.len);
        // SAFETY: passed on from the caller.
        unsafe {
            match &self.layout {
                None => copy_run(from, self.start.wrapping_add(offset), len),
                Some(node) => kernel::unpack(node, self.sides(from.cast_mut()), offset, len),
            }
        }
    }

    /// [`Self::unpack`] for bytes that another core has just written.
    ///
    /// # Safety
    /// As for [`Self::unpack`].
    #[inline(always)]
    pub unsafe fn unpack_arrival(&self, offset: usize, from: *const u8, len: usize) {
        if self.layout.is_some() {
            // A kernel with narrow loads would wait for one line after another.
            (0..len.min(STAGING_BYTES))
                .step_by(64)
                .for_each(|at| prefetch(from.wrapping_add(at)));
        }
        // SAFETY: passed on from the caller.
        unsafe { self.unpack(offset, from, len) }
    }

    /// Replaces the first `len` packed bytes with those of `source`.
    ///
    /// # Safety
    /// Both buffers have at least `len` bytes, writable here and readable there, and no byte of
    /// data is in both.
    #[inline]
    pub unsafe fn copy_from(&self, source: &Buffer, len: usize) {
        // SAFETY: passed on from the caller.
        unsafe { self.copy_part(0, source, 0, len) }
    }

    /// Replaces `len` packed bytes from `to` on with those of `source` from `from` on.
    ///
    /// # Safety
    /// As for [`Self::copy_from`], for those ranges.
    #[inline(always)]
    pub unsafe fn copy_part(&self, to: usize, source: &Buffer, from: usize, len: usize) {
        // SAFETY: passed on from the caller.
        unsafe {
            match (self.contiguous(), source.contiguous()) {
                (Some(start), _) => source.pack(from, start.wrapping_add(to), len),
                (None, Some(start)) => self.unpack(to, start.wrapping_add(from), len),
                (None, None) => self.copy_staged(to, source, from, len),
            }
        }
    }

    /// # Safety
    /// As for [`Self::copy_part`].
    #[inline(never)]
    unsafe fn copy_staged(&self, to: usize, source: &Buffer, from: usize, len: usize) {
        let mut staging = MaybeUninit::<[u8; STAGING_BYTES]>::uninit();
        for offset in (0..len).step_by(STAGING_BYTES) {
            let part = STAGING_BYTES.min(len - offset);
            // SAFETY: the part lies within `len` and fits in `staging`.
            unsafe {
                source.pack(from + offset, staging.as_mut_ptr().cast(), part);
                self.unpack(to + offset, staging.as_ptr().cast(), part);
            }
        }
    }

    /// Appends the address, length and layout to `out`, in space that follows the description.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut encoder = Encoder::new(out);
        encoder.word(self.start as usize);
        encoder.word(self.len);
        if self.len > 0 {
            encoder.prefix(self.piece(), self.len);
        }
    }

    /// Reads what one call of [`Self::encode`] wrote. Whatever the bytes, an accepted buffer
    /// touches nothing outside its [`Self::span`].
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut decoder = Decoder::new(bytes);
        let (start, len) = (decoder.word()?, decoder.word()?);
        Ok(Self::from_piece(
            start as *const u8,
            len,
            decoder.finish(len)?,
        ))
    }
}

impl Datatype {
    /// The offset of the first byte of `count` elements, their packed length and their layout.
    #[inline(always)]
    fn message(&self, count: usize) -> Result<(isize, usize, &Piece)> {
        ensure!(
            self.is_committed(),
            Type,
            "the datatype is not committed; call MPI_Type_commit first"
        );
        let (size, extent, element) = (self.size(), self.extent(), self.layout());
        if count == 1 {
            return Ok((element.offset, size, &element.piece));
        }
        if count == 0 || size == 0 {
            return Ok((0, 0, &Piece::Run(0)));
        }
        let reach = packed_len(count - 1, extent.unsigned_abs());
        let reach = reach.and_then(|reach| self.true_extent().checked_add_unsigned(reach));
        match reach.and(packed_len(count, size)) {
            Some(len) => Ok((element.offset, len, self.array_layout())),
            None => Err(too_long(count, size, extent)),
        }
    }
}

#[cold]
fn too_long(count: usize, size: usize, extent: isize) -> Error {
    error!(
        Count,
        "count = {count} of a datatype of size {size} and extent {extent} overflows 63 bits"
    )
}

#[inline]
fn packed_len(count: usize, size: usize) -> Option<usize> {
    count.checked_mul(size).filter(|&len| len as isize >= 0)
}
