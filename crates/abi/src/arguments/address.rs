//! Pointers: to data, to text and to functions.

use std::ffi::c_char;
use std::fmt;

use super::integer::Integer;
use super::null_pointer;
use crate::prelude::*;
use crate::{Abi, fortran};

/// Linux maps nothing below this address.
const FIRST_PAGE_END: usize = 4096;

/// A `void*`. It is displayed as `name = value`.
#[derive(Clone, Copy)]
pub struct Address {
    pub pointer: *mut u8,
    name: &'static str,
    abi: Abi,
}

impl Address {
    /// # Safety
    /// See the [module](super).
    #[inline(always)]
    pub unsafe fn new(call: &Call, name: &'static str, pointer: *mut u8) -> Self {
        Self {
            pointer,
            name,
            abi: call.abi(),
        }
    }

    #[inline(always)]
    pub fn is(self, constant: &Constant) -> bool {
        constant.is_at(self.pointer, self.abi)
    }

    /// Whether it is null or lies where the ABIs put their address constants.
    #[inline(always)]
    pub fn may_be_constant(pointer: *mut u8) -> bool {
        (pointer as isize) < FIRST_PAGE_END as isize
    }

    #[inline(always)]
    pub fn is_in_place(self) -> bool {
        self.is(MPI_IN_PLACE)
    }

    /// `count` elements at this address.
    #[inline(always)]
    pub fn buffer(self, count: usize, datatype: &Datatype) -> Result<Buffer> {
        // Every constant that stands for an address is near zero, on one side or the other.
        if Self::may_be_constant(self.pointer) {
            check_constant(self.pointer, self.name, self.abi, count, datatype)?;
        }
        Ok(Buffer::new(self.pointer, count, datatype)?)
    }

    /// The buffer of a message. Programs written for MPICH leave the type of an empty one null.
    #[inline(always)]
    pub fn message(self, count: usize, datatype: &Handle<Datatype>) -> Result<Buffer> {
        if count == 0 && datatype.is_null() {
            return Ok(Buffer::bytes(self.pointer, 0));
        }
        self.buffer(count, datatype.get()?)
    }

    /// Memory that the library keeps cannot be an array section with gaps (MPI 5.0, 19.1.12).
    pub fn require_contiguous(self) -> Result<()> {
        refuse_section(self.pointer, self.name)
    }

    /// Writes to a `void*` that really points to a pointer, as in `MPI_Alloc_mem`.
    pub fn store<T>(self, value: *mut T) -> Result<()> {
        self.put(value)
    }

    /// Writes the value that the standard says this address has room for.
    pub fn put<T: Copy>(self, value: T) -> Result<()> {
        self.require()?;
        // SAFETY: the pointer is not null.
        unsafe { self.pointer.cast::<T>().write_unaligned(value) };
        Ok(())
    }

    /// Reads the integer or handle that the standard says is at this address.
    pub fn load<T: Integer + Copy>(self) -> Result<T> {
        self.require()?;
        // SAFETY: the pointer is not null.
        Ok(unsafe { self.pointer.cast::<T>().read_unaligned() })
    }

    pub fn require(self) -> Result<()> {
        if self.pointer.is_null() {
            return Err(null_pointer(self.name));
        }
        Ok(())
    }
}

fn refuse_section(pointer: *mut u8, name: &str) -> Result<()> {
    if pointer.addr() != fortran::SECTION_WITH_GAPS {
        return Ok(());
    }
    Err(error!(
        Buffer,
        "{name} is an array section with gaps, which this call cannot take or its count and \
         datatype do not fit, or it is class(*): pass a contiguous array of a declared type"
    ))
}

/// Null is `MPI_BOTTOM`, which is valid with a datatype that holds absolute addresses.
#[cold]
fn check_constant(
    pointer: *mut u8,
    name: &str,
    abi: Abi,
    count: usize,
    datatype: &Datatype,
) -> Result<()> {
    refuse_section(pointer, name)?;
    let first_byte = (pointer as isize).wrapping_add(datatype.true_lb());
    if count == 0 || datatype.size() == 0 {
        Ok(())
    } else if MPI_IN_PLACE.is_at(pointer, abi) {
        Err(error!(Buffer, "{name} = MPI_IN_PLACE is not allowed here"))
    } else if first_byte >= FIRST_PAGE_END as isize {
        Ok(())
    } else if pointer.is_null() {
        Err(error!(Buffer, "{name} = NULL cannot hold {count} elements"))
    } else {
        Err(error!(
            Buffer,
            "{name} = {pointer:p} cannot hold {count} elements"
        ))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {:p}", self.name, self.pointer)
    }
}

/// A `char*`.
#[derive(Clone, Copy)]
pub struct Text {
    pointer: *mut c_char,
    name: &'static str,
}

impl Text {
    /// # Safety
    /// See the [module](super).
    pub unsafe fn new(_: &Call, name: &'static str, pointer: *mut c_char) -> Self {
        Self { pointer, name }
    }

    pub fn is_null(self) -> bool {
        self.pointer.is_null()
    }

    /// Writes as much of `text` as fits in `capacity` bytes with its terminator, and returns the
    /// length written.
    pub fn write(self, text: impl AsRef<[u8]>, capacity: usize) -> Result<usize> {
        let Some(room) = capacity.checked_sub(1) else {
            return Ok(0);
        };
        if self.pointer.is_null() {
            return Err(null_pointer(self.name));
        }
        let text = text.as_ref();
        let len = text.len().min(room);
        // SAFETY: the pointer is not null, so it has `capacity` bytes, and `len` is less.
        unsafe {
            self.pointer.copy_from(text.as_ptr().cast(), len);
            self.pointer.add(len).write(0);
        }
        Ok(len)
    }
}

impl<'a> Input<'a, Text> for &'a CStr {
    fn read(text: &'a Text) -> Result<Self> {
        if text.pointer.is_null() {
            return Err(null_pointer(text.name));
        }
        // SAFETY: an input string that is not null is terminated and lasts for the call.
        Ok(unsafe { CStr::from_ptr(text.pointer) })
    }
}

/// One of the program's functions, with what is needed to call it in the way that it expects.
#[derive(Clone, Copy)]
pub struct Callback {
    pub address: *const c_void,
    /// Whether it takes counts as `MPI_Count`.
    pub large: bool,
    name: &'static str,
}

impl Callback {
    /// # Safety
    /// `address` must be null, a constant of the ABI, or a function of the parameter's C type.
    pub unsafe fn new(call: &Call, name: &'static str, address: *const c_void) -> Self {
        Self {
            address,
            large: call.is_large(),
            name,
        }
    }

    /// # Safety
    /// As for [`function`](Self::function).
    pub unsafe fn require<F>(self) -> Result<F> {
        // SAFETY: the caller's promise.
        unsafe { self.function() }.ok_or_else(|| null_pointer(self.name))
    }

    /// `None` if it is null.
    ///
    /// # Safety
    /// `F` must be the function pointer type of the parameter that it came from.
    pub unsafe fn function<F>(self) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<*const c_void>()) };
        // SAFETY: the caller's promise.
        (!self.address.is_null()).then(|| unsafe { std::mem::transmute_copy(&self.address) })
    }
}
