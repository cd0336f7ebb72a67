//! Typed buffers.

pub(crate) use weft_datatype::Buffer as Raw;

use crate::Data;

pub(crate) mod sealed {
    use super::Raw;

    /// Gives exactly the items of `self`, which may be read while it stays borrowed.
    pub trait Readable {
        fn raw(&self) -> Raw;
    }

    /// As [`Readable`], and they may be written too.
    pub trait Writable {
        fn raw_mut(&mut self) -> Raw;
    }
}
use sealed::{Readable, Writable};

/// What can be sent: one [`Data`] value, a slice, array or `Vec` of them, a `str`, or a
/// [`View`](crate::View).
///
/// For a slice of arrays, use [`as_flattened`](slice::as_flattened).
pub trait Buffer: Readable {
    /// The type of its items.
    type Item: Data;
}

/// What can be received into: a [`Buffer`] other than a `str` or a [`View`](crate::View).
///
/// A `Vec` keeps its length.
pub trait BufferMut: Buffer + Writable {}

impl<B: Buffer + Writable + ?Sized> BufferMut for B {}

/// `count` items at `start`, which fit in memory.
#[inline(always)]
pub(crate) fn items<T: Data>(start: *const T, count: usize) -> Raw {
    match T::DENSE {
        true => Raw::bytes(start.cast(), count * size_of::<T>()),
        false => Raw::new(start.cast(), count, T::datatype()).expect("the items fit in memory"),
    }
}

macro_rules! contiguous {
    ($([$($parameters:tt)*] $buffer:ty, $shared:expr, $exclusive:expr;)*) => {$(
        impl<T: Data, $($parameters)*> Buffer for $buffer {
            type Item = T;
        }

        impl<T: Data, $($parameters)*> Readable for $buffer {
            #[inline(always)]
            fn raw(&self) -> Raw {
                let slice: &[T] = $shared(self);
                items(slice.as_ptr(), slice.len())
            }
        }

        impl<T: Data, $($parameters)*> Writable for $buffer {
            #[inline(always)]
            fn raw_mut(&mut self) -> Raw {
                let slice: &mut [T] = $exclusive(self);
                items(slice.as_mut_ptr(), slice.len())
            }
        }
    )*};
}

contiguous! {
    [] T, std::slice::from_ref, std::slice::from_mut;
    [] [T], std::convert::identity, std::convert::identity;
    [const N: usize] [T; N], Self::as_slice, Self::as_mut_slice;
    [] Vec<T>, Self::as_slice, Self::as_mut_slice;
}

impl Buffer for str {
    type Item = u8;
}

impl Readable for str {
    #[inline]
    fn raw(&self) -> Raw {
        self.as_bytes().raw()
    }
}
