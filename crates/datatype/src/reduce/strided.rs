//! Sums into evenly spaced elements, in one pass over them.
//!
//! Any other accumulation into a type with gaps takes three: pack, reduce and unpack.

use super::number::Arithmetic;
use crate::basic::{Category, Scalar, Storage};
use crate::{Basic, Buffer};

impl Buffer {
    /// Adds the `len` packed bytes at `from` to the elements from packed byte `offset` on. False,
    /// having done nothing, unless those are evenly spaced numbers of 4 or 8 bytes.
    ///
    /// # Safety
    /// As for [`Self::unpack`]. Both sides hold whole elements of `basic`.
    pub unsafe fn try_add_strided(
        &self,
        basic: Basic,
        offset: usize,
        from: *const u8,
        len: usize,
    ) -> bool {
        let Storage::Scalars(Category::Integer | Category::Real, scalar) = basic.storage() else {
            return false;
        };
        let add = match scalar {
            Scalar::F64 => add::<f64>,
            Scalar::F32 => add::<f32>,
            Scalar::I64 | Scalar::U64 => add::<u64>,
            Scalar::I32 | Scalar::U32 => add::<u32>,
            _ => return false,
        };
        let Some((start, stride)) = self.evenly_spaced(scalar.size()) else {
            return false;
        };
        let shift = scalar.size().ilog2();
        // SAFETY: passed on from the caller.
        unsafe {
            add(
                from,
                start.wrapping_offset(stride * (offset >> shift) as isize),
                stride,
                len >> shift,
            )
        };
        true
    }
}

/// # Safety
/// `from` has `count` elements side by side, and `to` has as many `stride` bytes apart.
unsafe fn add<T: Arithmetic>(from: *const u8, to: *mut u8, stride: isize, count: usize) {
    for index in 0..count {
        let sum = to.wrapping_offset(stride * index as isize).cast::<T>();
        // SAFETY: passed on from the caller.
        unsafe {
            sum.write_unaligned(
                from.cast::<T>()
                    .add(index)
                    .read_unaligned()
                    .add(sum.read_unaligned()),
            )
        };
    }
}
