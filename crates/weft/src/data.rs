//! The types that messages are made of.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

use weft_datatype::{Basic, Constructor, Datatype};

/// A [`Data`] type, or an array of them.
///
/// # Safety
/// Every bit pattern is a valid value. [`Self::describe`] gives a committed type with the extent of
/// `Self`, which covers all of it but its padding, once.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be part of a message",
    note = "a peer may send any bytes, so fields must be numbers, `Data` structs or arrays of those"
)]
pub unsafe trait Field: Copy + Send + Sync + 'static {
    /// The bytes that are sent.
    const PACKED_SIZE: usize;
    /// Whether it is sent just as it lies in memory.
    const DENSE: bool;

    /// Builds its type map.
    fn describe() -> Datatype;
}

/// A type that can be sent and received: a number, or a struct that derives this.
///
/// A struct travels as its fields in the order of their declaration, without padding, whatever its
/// `repr`. `bool`, `char`, enums and pointers are not `Data`, since a peer may send any bytes.
///
/// ```
/// #[derive(Clone, Copy, Debug, PartialEq, weft::Data)]
/// struct Particle {
///     kind: u8,
///     position: [f64; 3],
/// }
///
/// # weft::launch(2, |world| {
/// let mut particle = Particle { kind: world.rank() as u8, position: [0.5; 3] };
/// world.broadcast(&mut particle, 1)?;
/// assert_eq!(particle.kind, 1);
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
///
/// # Safety
/// Derive this; it is not to be implemented by hand.
#[diagnostic::on_unimplemented(
    note = "numbers are `Data`, and a struct can `#[derive(weft::Data)]`"
)]
pub unsafe trait Data: Field {
    #[doc(hidden)]
    fn datatype() -> &'static Datatype {
        static KNOWN: RwLock<BTreeMap<TypeId, &Datatype>> = RwLock::new(BTreeMap::new());
        let id = TypeId::of::<Self>();
        let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(datatype) = known.get(&id) {
            return datatype;
        }
        drop(known);
        let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
        (known.entry(id)).or_insert_with(|| Box::leak(Box::new(Self::describe())))
    }
}

/// A primitive number, which the operations in [`op`](crate::op) apply to.
///
/// ```
/// use weft::{Comm, Integer, Number, Result, op};
///
/// fn total<T: Number>(comm: &Comm, own: T) -> Result<T> {
///     comm.all_reduce_value(own, op::Sum)
/// }
/// fn union<T: Integer>(comm: &Comm, own: T) -> Result<T> {
///     comm.all_reduce_value(own, op::BitOr)
/// }
/// # weft::launch(2, |world| {
/// assert_eq!((total(world, 0.5)?, union(world, 1 << world.rank())?), (1.0, 0b11));
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
///
/// # Safety
/// It is implemented for all the types that it can be.
pub unsafe trait Number: Data {
    #[doc(hidden)]
    const BASIC: Basic;
}

/// A primitive integer.
pub trait Integer: Number {}

macro_rules! numbers {
    ($($number:ty: $basic:ident $($kind:ident)?,)*) => {$(
        // SAFETY: a number has no padding and no invalid value, and the size is checked below.
        unsafe impl Field for $number {
            const PACKED_SIZE: usize = size_of::<Self>();
            const DENSE: bool = true;

            fn describe() -> Datatype {
                Self::BASIC.into()
            }
        }

        // SAFETY: as above.
        unsafe impl Data for $number {
            #[inline(always)]
            fn datatype() -> &'static Datatype {
                static DATATYPE: Datatype = Datatype::basic(Basic::$basic);
                &DATATYPE
            }
        }

        // SAFETY: as above.
        unsafe impl Number for $number {
            const BASIC: Basic = Basic::$basic;
        }

        const _: () = assert!(Basic::$basic.size() == size_of::<$number>());
        $(impl $kind for $number {})?
    )*};
}

numbers! {
    i8: Int8 Integer, i16: Int16 Integer, i32: Int32 Integer, i64: Int64 Integer,
    u8: Uint8 Integer, u16: Uint16 Integer, u32: Uint32 Integer, u64: Uint64 Integer,
    i128: Integer16 Integer, isize: Long Integer, usize: UnsignedLong Integer,
    f32: Float, f64: Double,
}

// SAFETY: an array is its elements, an extent apart.
unsafe impl<T: Field, const N: usize> Field for [T; N] {
    const PACKED_SIZE: usize = N * T::PACKED_SIZE;
    const DENSE: bool = T::DENSE;

    fn describe() -> Datatype {
        let (count, old) = (N as i64, T::describe());
        of_size::<Self>(Constructor::Contiguous { count, old })
    }
}

/// Whether a struct's fields, each as (offset, packed size, dense), fill it in their order.
pub const fn is_dense<T>(fields: &[(usize, usize, bool)]) -> bool {
    let (mut rest, mut end) = (fields, 0);
    while let [(offset, size, dense), later @ ..] = rest {
        if *size != 0 && (*offset != end || !*dense) {
            return false;
        }
        (rest, end) = (later, end + *size);
    }
    end == size_of::<T>()
}

/// The type of a struct with fields at these offsets.
pub fn structure<T>(fields: &[(usize, Datatype)]) -> Datatype {
    of_size::<T>(Constructor::Struct {
        blocks: vec![1; fields.len()],
        displacements: fields.iter().map(|field| field.0 as i64).collect(),
        types: fields.iter().map(|field| field.1.clone()).collect(),
    })
}

fn of_size<T>(constructor: Constructor) -> Datatype {
    let (lb, extent) = (0, size_of::<T>() as i64);
    let datatype = Datatype::new(constructor)
        .and_then(|old| Datatype::new(Constructor::Resized { lb, extent, old }))
        .expect("what fits in memory can be described");
    datatype.commit();
    datatype
}

#[inline(always)]
pub(crate) fn zeroed<T: Data>() -> T {
    // SAFETY: every bit pattern is valid.
    unsafe { std::mem::zeroed() }
}

/// How many whole items travel in this many bytes.
#[inline(always)]
pub(crate) fn items_in<T: Data>(bytes: usize) -> usize {
    const { assert!(T::PACKED_SIZE > 0, "a type without data cannot be sent") };
    bytes / T::PACKED_SIZE
}
