//! The portable representation "external32" (MPI 5.0, 14.5.2): big-endian, with fixed sizes.

use crate::basic::{Category, Scalar, Storage};
use crate::error::ensure;
use crate::wide_float::{LongDouble, Quad, weft_long_double_to_quad, weft_quad_to_long_double};
use crate::{Basic, Buffer, Datatype, Result};

/// Native bytes converted at a time: a multiple of every scalar's size.
const CHUNK: usize = 4096;

impl Basic {
    pub(crate) const fn external_size(self) -> usize {
        match (self, self.members()) {
            (Basic::Long | Basic::UnsignedLong, _) => 4,
            (Basic::Wchar, _) => 2,
            (_, Some((value, index))) => value.external_size() + index.external_size(),
            _ => self.size(),
        }
    }
}

/// Some scalars of one kind, and where they start in the packed and the external bytes.
struct Stretch {
    scalar: Scalar,
    count: usize,
    external_width: usize,
    native_start: usize,
    external_start: usize,
}

impl Datatype {
    /// Bytes of one element in external32.
    pub fn external_size(&self) -> usize {
        self.measures().external_size as usize
    }

    /// Converts `count` elements at `base` to the start of `out`, and returns the bytes written.
    /// An integer that is narrower in external32 keeps its low bytes.
    ///
    /// # Safety
    /// The elements are readable.
    pub unsafe fn pack_external(
        &self,
        base: *const u8,
        count: usize,
        out: &mut [u8],
    ) -> Result<usize> {
        let buffer = Buffer::new(base, count, self)?;
        let mut native = [0; CHUNK];
        self.for_each_stretch(count, out.len(), |stretch| {
            let native = &mut native[..stretch.count * stretch.scalar.size()];
            // SAFETY: the caller vouches for the buffer, of which a stretch is a part.
            unsafe { buffer.pack(stretch.native_start, native.as_mut_ptr(), native.len()) };
            let to = out[stretch.external_start..].chunks_exact_mut(stretch.external_width);
            for (from, to) in native.chunks_exact_mut(stretch.scalar.size()).zip(to) {
                export(stretch.scalar, from, to);
            }
        })
    }

    /// Converts the start of `from` to `count` elements at `base`, and returns the bytes read.
    ///
    /// # Safety
    /// The elements are writable.
    pub unsafe fn unpack_external(
        &self,
        base: *mut u8,
        count: usize,
        from: &[u8],
    ) -> Result<usize> {
        let buffer = Buffer::new(base, count, self)?;
        let mut native = [0; CHUNK];
        self.for_each_stretch(count, from.len(), |stretch| {
            let native = &mut native[..stretch.count * stretch.scalar.size()];
            let from = from[stretch.external_start..].chunks_exact(stretch.external_width);
            for (to, from) in native.chunks_exact_mut(stretch.scalar.size()).zip(from) {
                import(stretch.scalar, from, to);
            }
            // SAFETY: the caller vouches for the buffer, of which a stretch is a part.
            unsafe { buffer.unpack(stretch.native_start, native.as_ptr(), native.len()) };
        })
    }

    /// Cuts `count` elements into stretches of at most a chunk, if they fit in `room` bytes.
    fn for_each_stretch(
        &self,
        count: usize,
        room: usize,
        mut visit: impl FnMut(Stretch),
    ) -> Result<usize> {
        let total = count * self.external_size();
        ensure!(
            total <= room,
            Truncate,
            "the data takes {total} bytes in external32, but the buffer has {room} left"
        );
        let (mut native_start, mut external_start) = (0, 0);
        self.for_each_basic(count, &mut |basic, elements| {
            let Storage::Scalars(category, scalar) = basic.storage() else {
                unreachable!("a signature lists neither pairs nor markers");
            };
            let parts = if category == Category::Complex { 2 } else { 1 };
            let external_width = basic.external_size() / parts;
            let mut left = elements * parts;
            while left > 0 {
                let count = left.min(CHUNK / scalar.size());
                visit(Stretch {
                    scalar,
                    count,
                    external_width,
                    native_start,
                    external_start,
                });
                native_start += count * scalar.size();
                external_start += count * external_width;
                left -= count;
            }
        });
        Ok(total)
    }
}

fn export(scalar: Scalar, native: &mut [u8], external: &mut [u8]) {
    if let (Scalar::LongDouble, Some(bytes)) = (scalar, native.first_chunk_mut()) {
        *bytes = weft_long_double_to_quad(LongDouble(*bytes)).0;
    }
    swap_unless_big_endian(native);
    external.copy_from_slice(&native[native.len() - external.len()..]);
}

fn import(scalar: Scalar, external: &[u8], native: &mut [u8]) {
    let (extension, low) = native.split_at_mut(scalar.size() - external.len());
    let negative = scalar == Scalar::I64 && external[0] >= 0x80;
    extension.fill(if negative { 0xff } else { 0 });
    low.copy_from_slice(external);
    swap_unless_big_endian(native);
    if let (Scalar::LongDouble, Some(bytes)) = (scalar, native.first_chunk_mut()) {
        *bytes = weft_quad_to_long_double(Quad(*bytes)).0;
    }
}

fn swap_unless_big_endian(bytes: &mut [u8]) {
    if cfg!(target_endian = "little") {
        bytes.reverse();
    }
}
