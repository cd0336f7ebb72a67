//! Integers and handles. A value that C writes reaches Fortran when its holder is dropped.

use smallvec::SmallVec;

use crate::{Place, abi, sentinels};

// C may then write 32 bits to a place of 64, which it does for handles in the MPICH ABI.
const _: () = assert!(cfg!(target_endian = "little"));

#[inline(always)]
pub unsafe fn int(place: Place) -> i64 {
    // SAFETY: see the crate.
    unsafe { place.cast::<i32>().read() }.into()
}

#[inline(always)]
pub unsafe fn long(place: Place) -> i64 {
    // SAFETY: see the crate. A common block may leave it unaligned.
    unsafe { place.cast::<i64>().read_unaligned() }
}

#[inline(always)]
pub unsafe fn handle(place: Place) -> usize {
    // SAFETY: see the crate.
    unsafe { place.cast::<u32>().read() as usize }
}

/// Sets `ierror`, which `mpi_f08` lets the caller leave out.
#[inline(always)]
pub unsafe fn report(ierror: Place, code: i32) {
    if !ierror.is_null() {
        // SAFETY: see the crate.
        unsafe { ierror.cast::<i32>().write(code) };
    }
}

#[inline(always)]
pub fn place_of<T>(value: &mut T) -> Place {
    std::ptr::from_mut(value).cast()
}

/// An array of `INTEGER`s. A negative length is left for the C function to refuse.
#[inline(always)]
pub unsafe fn integers<'a>(place: Place, len: i64) -> &'a [i32] {
    match len {
        ..=0 => &[],
        // SAFETY: see the crate.
        _ => unsafe { std::slice::from_raw_parts(place.cast(), len as usize) },
    }
}

/// An `INTEGER` in whose place C writes a handle or an address.
pub struct HandlePlace {
    place: Place,
    pub value: usize,
}

pub type Narrowed = HandlePlace;

impl HandlePlace {
    #[inline(always)]
    pub unsafe fn new(place: Place) -> Self {
        // SAFETY: see the crate.
        let value = unsafe { handle(place) };
        Self { place, value }
    }

    #[inline(always)]
    pub fn pointer(&mut self) -> Place {
        place_of(&mut self.value)
    }
}

impl Drop for HandlePlace {
    #[inline(always)]
    fn drop(&mut self) {
        let place = self.place.cast::<u32>();
        // SAFETY: see the crate. A handle that does not change may be a read-only constant, as in
        // `MPI_Type_commit(MPI_REAL)`, and a volatile store is never made unconditional.
        unsafe {
            if place.read() != self.value as u32 {
                place.write_volatile(self.value as u32);
            }
        }
    }
}

/// An array of handles, which is copied only if C's are wider.
#[derive(Default)]
pub struct Handles(SmallVec<[usize; 64]>);

impl Handles {
    pub unsafe fn load(&mut self, place: Place, len: i64) -> Place {
        if !abi::has_wide_handles() {
            return place;
        }
        // SAFETY: see the crate.
        let handles = unsafe { integers(place, len) };
        self.0.reserve(handles.len());
        let wide = self.0.as_mut_ptr();
        // SAFETY: that many elements were reserved, and each is written before the length is set.
        unsafe {
            for (index, &handle) in handles.iter().enumerate() {
                wide.add(index).write(handle as u32 as usize);
            }
            self.0.set_len(handles.len());
        }
        wide.cast()
    }

    pub unsafe fn store(&self, place: Place) {
        for (index, &handle) in self.0.iter().enumerate() {
            // SAFETY: the array is the one that was loaded.
            unsafe { place.cast::<u32>().add(index).write(handle as u32) };
        }
    }
}

/// An array of `INTEGER`s that C takes as addresses.
pub struct Addresses(Vec<isize>);

impl Addresses {
    pub unsafe fn new(place: Place, len: i64) -> Self {
        // SAFETY: see the crate.
        let narrow = unsafe { integers(place, len) };
        Self(narrow.iter().map(|&each| each as isize).collect())
    }

    pub fn pointer(&mut self) -> Place {
        self.0.as_mut_ptr().cast()
    }
}

/// Places in an array of requests, which C counts from 0.
pub struct Positions {
    first: *mut i32,
    /// Where C says how many it wrote. Null for exactly one.
    count: Place,
}

impl Positions {
    pub unsafe fn one(place: Place) -> Self {
        let (first, count) = (place.cast(), std::ptr::null_mut());
        Self { first, count }
    }

    pub unsafe fn some(place: Place, count: Place) -> Self {
        // SAFETY: see the crate. A call that fails early leaves the count alone.
        unsafe { count.cast::<i32>().write(0) };
        let first = place.cast();
        Self { first, count }
    }

    pub fn pointer(&self) -> Place {
        self.first.cast()
    }
}

impl Drop for Positions {
    fn drop(&mut self) {
        // SAFETY: see the crate.
        unsafe {
            let count = if self.count.is_null() {
                1
            } else {
                int(self.count)
            };
            for position in (0..count).map(|index| self.first.add(index as usize)) {
                // `MPI_UNDEFINED` is negative.
                *position = (*position).wrapping_add((*position >= 0).into());
            }
        }
    }
}

/// The address of a buffer that was detached, for a `C_PTR` or, if that is null, for nobody.
pub struct Detached {
    c_ptr: *mut Place,
    address: Place,
}

impl Detached {
    pub unsafe fn new(c_ptr: Place) -> Self {
        let (c_ptr, address) = (c_ptr.cast(), std::ptr::null_mut());
        Self { c_ptr, address }
    }

    pub fn pointer(&mut self) -> Place {
        place_of(&mut self.address)
    }
}

impl Drop for Detached {
    fn drop(&mut self) {
        let automatic = sentinels::f08_buffer_automatic();
        if self.address == sentinels::attached(automatic) {
            self.address = automatic;
        }
        if !self.c_ptr.is_null() {
            // SAFETY: see the crate.
            unsafe { self.c_ptr.write(self.address) };
        }
    }
}

/// An attribute's value or a key's extra state. C would take it for a pointer, so the C library is
/// told that this one address leads to a Fortran integer (MPI 5.0, 19.3.7).
pub struct Announced(Place);

impl Announced {
    pub unsafe fn new(place: Place, bytes: usize) -> Self {
        abi::weft_announce_fortran_integer(place, bytes);
        Self(place)
    }

    pub fn pointer(&self) -> Place {
        self.0
    }
}

impl Drop for Announced {
    fn drop(&mut self) {
        abi::weft_announce_fortran_integer(std::ptr::null_mut(), 0);
    }
}
