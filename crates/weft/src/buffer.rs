//! Typed buffers.

pub(crate) use weft_datatype::Buffer as Raw;

use weft_core::error;

use crate::{Data, Result};

/// For an argument that the engine does not use on this rank.
pub(crate) const UNUSED: Raw = Raw::bytes(std::ptr::dangling(), 0);

pub(crate) mod sealed {
    use weft_datatype::Datatype;

    use super::Raw;
    use crate::Data;

    /// Where a buffer's items lie. They fit in memory.
    #[derive(Clone, Copy)]
    pub struct Items<'a> {
        pub start: *const u8,
        pub count: usize,
        /// It is committed. Without one, `count` is in bytes.
        pub datatype: Option<&'a Datatype>,
    }

    impl Items<'_> {
        #[inline(always)]
        pub fn of<T: Data>(start: *const T, count: usize) -> Self {
            Self {
                start: start.cast(),
                count: count * if T::DENSE { size_of::<T>() } else { 1 },
                datatype: (!T::DENSE).then(T::datatype),
            }
        }

        #[inline(always)]
        pub fn raw(self) -> Raw {
            match self.datatype {
                None => Raw::bytes(self.start, self.count),
                Some(datatype) => Raw::new(self.start, self.count, datatype).expect("they fit"),
            }
        }

        /// Saves the two atomic operations that a [`Raw`] with a layout takes to make and drop.
        #[inline(always)]
        pub fn lend<R>(self, user: impl FnOnce(&Raw) -> R) -> R {
            match self.datatype {
                None => user(&self.raw()),
                Some(it) => user(&Raw::borrowed(self.start, self.count, it).expect("they fit")),
            }
        }
    }

    pub trait Readable {
        /// Exactly the items of `self`, which may be read while it stays borrowed.
        fn items(&self) -> Items<'_>;

        #[inline(always)]
        fn raw(&self) -> Raw {
            self.items().raw()
        }

        /// Whether it is plain to see that there are no items.
        #[inline(always)]
        fn is_void(&self) -> bool {
            self.items().count == 0
        }
    }

    pub trait Writable {
        /// As [`Readable::items`], and they may be written too.
        fn items_mut(&mut self) -> Items<'_>;

        #[inline(always)]
        fn raw_mut(&mut self) -> Raw {
            self.items_mut().raw()
        }
    }
}
use sealed::{Items, Readable, Writable};

/// What can be sent: one [`Data`] value, a slice, array or `Vec` of them, a `str`, or a
/// [`View`](crate::View).
///
/// For a slice of arrays, use [`as_flattened`](slice::as_flattened).
///
/// ```
/// use weft::{Buffer, BufferMut, Comm, Result};
///
/// fn echo<T: Buffer + ?Sized>(comm: &Comm, data: &T, room: &mut impl BufferMut) -> Result<()> {
///     comm.send_receive(data, 0, room, 0, 0).map(drop)
/// }
///
/// # weft::run(|world| {
/// let mut room = [0u8; 2];
/// echo(world, "hi", &mut room)?;
/// assert_eq!(&room, b"hi");
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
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
    Items::of(start, count).raw()
}

macro_rules! contiguous {
    ($([$($parameters:tt)*] $buffer:ty, $shared:expr, $exclusive:expr;)*) => {$(
        impl<T: Data, $($parameters)*> Buffer for $buffer {
            type Item = T;
        }

        impl<T: Data, $($parameters)*> Readable for $buffer {
            #[inline(always)]
            fn items(&self) -> Items<'_> {
                let slice: &[T] = $shared(self);
                Items::of(slice.as_ptr(), slice.len())
            }
        }

        impl<T: Data, $($parameters)*> Writable for $buffer {
            #[inline(always)]
            fn items_mut(&mut self) -> Items<'_> {
                let slice: &mut [T] = $exclusive(self);
                Items::of(slice.as_mut_ptr(), slice.len())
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
    fn items(&self) -> Items<'_> {
        self.as_bytes().items()
    }
}

/// Appends the bytes that `data` travels as (`MPI_Pack`). A message of them can be received as
/// the items, and the other way round.
///
/// ```
/// let mut bytes = Vec::new();
/// weft::pack(&7u16, &mut bytes);
/// weft::pack(&[0.5f32, 1.5], &mut bytes);
///
/// let (mut number, mut pair) = (0u16, [0f32; 2]);
/// let rest = weft::unpack(&bytes, &mut number)?;
/// assert!(weft::unpack(rest, &mut pair)?.is_empty());
/// assert_eq!((number, pair), (7, [0.5, 1.5]));
/// # Ok::<(), weft::Error>(())
/// ```
pub fn pack(data: &(impl Buffer + ?Sized), bytes: &mut Vec<u8>) {
    let (data, start) = (data.raw(), bytes.len());
    bytes.resize(start + data.len(), 0);
    // SAFETY: both are borrowed, and that long.
    unsafe { data.pack(0, bytes[start..].as_mut_ptr(), data.len()) };
}

/// Fills `buffer` from the start of `bytes`, and gives the rest (`MPI_Unpack`). See [`pack`].
pub fn unpack<'a>(bytes: &'a [u8], buffer: &mut (impl BufferMut + ?Sized)) -> Result<&'a [u8]> {
    let buffer = buffer.raw_mut();
    let (given, len) = (bytes.len(), buffer.len());
    let (own, rest) = (bytes.split_at_checked(len))
        .ok_or_else(|| error!(Truncate, "{given} bytes cannot fill a buffer of {len}"))?;
    // SAFETY: both are borrowed and that long, and any bytes are valid items.
    unsafe { buffer.unpack(0, own.as_ptr(), len) };
    Ok(rest)
}
