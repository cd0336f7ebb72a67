//! The portable representation "external32" (MPI 5.0, 14.5.2): big-endian, with fixed sizes.

use std::slice;

use crate::basic::{Category, Scalar, Storage};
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

    /// Converts `count` elements at `base` to external32 at `out`. An integer that is narrower
    /// there keeps its low bytes.
    ///
    /// # Safety
    /// The elements are readable, and `out` has room for `count` times [`Self::external_size`].
    pub unsafe fn pack_external(&self, base: *const u8, count: usize, out: *mut u8) -> Result<()> {
        let buffer = Buffer::new(base, count, self)?;
        let mut native = [0; CHUNK];
        self.for_each_stretch(count, |stretch| {
            let native = &mut native[..stretch.count * stretch.scalar.size()];
            // SAFETY: the caller vouches for both sides, of which a stretch is a part.
            unsafe {
                buffer.pack(stretch.native_start, native.as_mut_ptr(), native.len());
                let external = export(&stretch, native);
                out.add(stretch.external_start)
                    .copy_from(external.as_ptr(), external.len());
            }
        });
        Ok(())
    }

    /// Converts external32 at `from` to `count` elements at `base`.
    ///
    /// # Safety
    /// The elements are writable, and `from` has `count` times [`Self::external_size`] bytes.
    pub unsafe fn unpack_external(
        &self,
        base: *mut u8,
        count: usize,
        from: *const u8,
    ) -> Result<()> {
        let buffer = Buffer::new(base, count, self)?;
        let mut native = [0; CHUNK];
        self.for_each_stretch(count, |stretch| {
            let native = &mut native[..stretch.count * stretch.scalar.size()];
            let external_len = stretch.count * stretch.external_width;
            // SAFETY: the caller vouches for both sides, of which a stretch is a part.
            unsafe {
                import(
                    &stretch,
                    slice::from_raw_parts(from.add(stretch.external_start), external_len),
                    native,
                );
                buffer.unpack(stretch.native_start, native.as_ptr(), native.len());
            }
        });
        Ok(())
    }

    /// Cuts `count` elements into stretches of at most a chunk.
    fn for_each_stretch(&self, count: usize, mut visit: impl FnMut(Stretch)) {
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
    }
}

/// Converts `bytes` in place, and returns the part that holds the result.
fn export<'a>(stretch: &Stretch, bytes: &'a mut [u8]) -> &'a [u8] {
    let (width, narrow) = (stretch.scalar.size(), stretch.external_width);
    if stretch.scalar == Scalar::LongDouble {
        for value in bytes.as_chunks_mut().0 {
            *value = weft_long_double_to_quad(LongDouble(*value)).0;
        }
    }
    swap_unless_big_endian(bytes, width);
    if narrow < width {
        for i in 0..stretch.count {
            bytes.copy_within((i + 1) * width - narrow..(i + 1) * width, i * narrow);
        }
    }
    &bytes[..stretch.count * narrow]
}

fn import(stretch: &Stretch, external: &[u8], native: &mut [u8]) {
    let (width, narrow) = (stretch.scalar.size(), stretch.external_width);
    if narrow == width {
        native.copy_from_slice(external);
    } else {
        for (to, from) in native
            .chunks_exact_mut(width)
            .zip(external.chunks_exact(narrow))
        {
            let negative = stretch.scalar == Scalar::I64 && from[0] >= 0x80;
            to.fill(if negative { 0xff } else { 0 });
            to[width - narrow..].copy_from_slice(from);
        }
    }
    swap_unless_big_endian(native, width);
    if stretch.scalar == Scalar::LongDouble {
        for value in native.as_chunks_mut().0 {
            *value = weft_quad_to_long_double(Quad(*value)).0;
        }
    }
}

fn swap_unless_big_endian(bytes: &mut [u8], width: usize) {
    fn each<const N: usize>(bytes: &mut [u8], swap: impl Fn([u8; N]) -> [u8; N]) {
        bytes
            .as_chunks_mut()
            .0
            .iter_mut()
            .for_each(|value| *value = swap(*value));
    }
    match width {
        2 => each(bytes, |value| u16::from_ne_bytes(value).to_be_bytes()),
        4 => each(bytes, |value| u32::from_ne_bytes(value).to_be_bytes()),
        8 => each(bytes, |value| u64::from_ne_bytes(value).to_be_bytes()),
        16 => each(bytes, |value| u128::from_ne_bytes(value).to_be_bytes()),
        _ => {}
    }
}
