//! The two descriptors that gfortran passes to a dummy argument of assumed rank.

use crate::Place;

/// gfortran's own, unchanged since release 8. Procedures that are not `BIND(C)` get it.
#[repr(C)]
pub struct Native {
    first: Place,
    offset: isize,
    element_bytes: isize,
    version: i32,
    rank: u8,
    data_type: u8,
    attribute: i16,
    /// The bytes that a stride of 1 stands for.
    span: isize,
}

#[repr(C)]
pub struct NativeDimension {
    stride: isize,
    lower: isize,
    upper: isize,
}

/// `CFI_cdesc_t`, as gfortran's `ISO_Fortran_binding.h` has it.
#[repr(C)]
pub struct Interoperable {
    first: Place,
    element_bytes: isize,
    version: i32,
    rank: u8,
    attribute: i8,
    data_type: i16,
}

#[repr(C)]
pub struct InteroperableDimension {
    lower: isize,
    extent: isize,
    stride_bytes: isize,
}

const CFI_TYPE_OTHER: i16 = -1;

// `Array::at` relies on it.
const _: () = assert!(cfg!(target_endian = "little") && size_of::<isize>() == 8);

#[derive(Clone, Copy)]
pub enum Array<'a> {
    Native(&'a Native, &'a [NativeDimension]),
    Interoperable(&'a Interoperable, &'a [InteroperableDimension]),
}

impl Array<'_> {
    /// The descriptor says which it is, so one entry point serves both. No type code of
    /// `CFI_cdesc_t` is 0, and in its place the other has the top 16 bits of an element's size.
    #[inline(always)]
    pub unsafe fn at(place: Place) -> Self {
        let (native, interoperable) = (place.cast::<Native>(), place.cast::<Interoperable>());
        // SAFETY: see the crate. Either descriptor is followed by as many dimensions as its rank.
        unsafe {
            if (*interoperable).data_type == 0 {
                let (first, rank) = (native.add(1).cast(), (*native).rank.into());
                Self::Native(&*native, std::slice::from_raw_parts(first, rank))
            } else {
                let (first, rank) = (interoperable.add(1).cast(), (*interoperable).rank.into());
                Self::Interoperable(&*interoperable, std::slice::from_raw_parts(first, rank))
            }
        }
    }

    /// `None` for `class(*)`, where gfortran 12 gives the size, and for a scalar also the address,
    /// of its own record of the variable.
    #[inline(always)]
    pub fn first(self) -> Option<Place> {
        match self {
            Self::Native(head, _) => Some(head.first),
            Self::Interoperable(head, _) => {
                (head.data_type != CFI_TYPE_OTHER).then_some(head.first)
            }
        }
    }

    #[inline(always)]
    pub fn element_bytes(self) -> isize {
        match self {
            Self::Native(head, _) => head.element_bytes,
            Self::Interoperable(head, _) => head.element_bytes,
        }
    }

    /// The extent and the stride in bytes of each dimension, the fastest first.
    #[inline(always)]
    pub fn dimensions(self) -> impl Iterator<Item = (isize, isize)> {
        let rank = match self {
            Self::Native(_, all) => all.len(),
            Self::Interoperable(_, all) => all.len(),
        };
        (0..rank).map(move |index| match self {
            Self::Native(head, all) => {
                let (each, unit) = (&all[index], head.span.max(head.element_bytes));
                let extent = each.upper.wrapping_sub(each.lower).wrapping_add(1);
                (extent, each.stride.wrapping_mul(unit))
            }
            Self::Interoperable(_, all) => (all[index].extent, all[index].stride_bytes),
        })
    }

    /// The address of an array that plainly has no gaps. It may be of assumed size.
    #[inline(always)]
    pub fn dense(self) -> Option<Place> {
        let mut bytes = self.element_bytes();
        for (extent, stride) in self.dimensions() {
            if stride != bytes {
                return None;
            }
            bytes = bytes.wrapping_mul(extent);
        }
        self.first()
    }
}
