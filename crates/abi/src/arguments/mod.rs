//! The arguments of a call, as the generated code wraps them.
//!
//! A wrapper knows its parameter's name, so that an error can give the name and the value. Making
//! one is `unsafe` if it holds a pointer: that is where the front end takes the caller's word that
//! a pointer which is not null leads to as many elements as the other arguments say. Bodies pass
//! those lengths on unchanged.

mod address;
mod handle;
mod integer;
mod request;
mod status;

pub use address::{Address, Callback, Text};
pub use handle::{Handle, HandlePlace, Handles, RawHandle};
pub use integer::{Int, IntPlace, IntegerResult, Ints, Unchanged, store_integer};
pub use request::{Request, Requests};
pub use status::{Fields, StatusPlace, Statuses};
use weft_core::{Error, Result, error};

/// A type that a body can take in place of the argument `A`.
pub trait Input<'a, A>: Sized {
    fn read(argument: &'a A) -> Result<Self>;
}

/// A type that a body can return for the output argument `A`.
pub trait Output<A> {
    fn store(self, argument: &A) -> Result<()>;
}

/// Lets a body take a wrapper as it is.
macro_rules! passed_as_is {
    ($($wrapper:ty),*) => {$(
        impl Input<'_, $wrapper> for $wrapper {
            #[inline(always)]
            fn read(argument: &Self) -> Result<Self> {
                Ok(*argument)
            }
        }
    )*};
}
passed_as_is!(
    Address,
    Callback,
    Text,
    Int,
    IntPlace,
    Ints,
    Request,
    Requests,
    StatusPlace
);

#[cold]
fn null_pointer(name: &str) -> Error {
    error!(Arg, "{name} = NULL is not a valid pointer")
}

/// The address of integers or handles that have 32 or 64 bits each.
#[derive(Clone, Copy)]
struct Words {
    name: &'static str,
    pointer: *mut std::ffi::c_void,
    wide: bool,
}

impl Words {
    /// Refuses a null pointer, unless no element is needed.
    #[inline(always)]
    fn require(self, len: usize) -> Result<()> {
        if self.pointer.is_null() && len > 0 {
            return Err(null_pointer(self.name));
        }
        Ok(())
    }

    /// # Safety
    /// There must be an element at `index`.
    #[inline(always)]
    unsafe fn integer(self, index: usize) -> i64 {
        // SAFETY: the caller's promise.
        unsafe {
            match self.wide {
                true => self.pointer.cast::<i64>().add(index).read_unaligned(),
                false => self
                    .pointer
                    .cast::<i32>()
                    .add(index)
                    .read_unaligned()
                    .into(),
            }
        }
    }

    /// # Safety
    /// There must be an element at `index`.
    #[inline(always)]
    unsafe fn handle(self, index: usize) -> usize {
        // SAFETY: the caller's promise.
        let bits = unsafe { self.integer(index) };
        if self.wide {
            bits as usize
        } else {
            bits as u32 as usize
        }
    }

    /// # Safety
    /// There must be a writable element at `index`.
    #[inline(always)]
    unsafe fn set(self, index: usize, bits: i64) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.wide {
                true => self.pointer.cast::<i64>().add(index).write_unaligned(bits),
                false => self
                    .pointer
                    .cast::<i32>()
                    .add(index)
                    .write_unaligned(bits as i32),
            }
        }
    }
}
