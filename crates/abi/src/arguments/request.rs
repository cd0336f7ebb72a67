//! Requests. The engine's ids carry a generation, so a handle is just an id with two more bits.

use std::fmt;

use super::Words;
use crate::Abi;
use crate::prelude::*;
use crate::table::DYNAMIC;

/// A request handle that has not been checked. It is displayed as `name = value`.
#[derive(Clone, Copy)]
pub struct Request {
    raw: usize,
    name: &'static str,
    abi: Abi,
}

#[cold]
fn refusal(name: &str, raw: usize, abi: Abi) -> Error {
    if raw as i64 == MPI_REQUEST_NULL.of(abi) {
        return error!(Request, "{name} = MPI_REQUEST_NULL cannot be used here");
    }
    error!(
        Request,
        "{name} = {raw:#x} is not a live request: it was completed, freed or never made"
    )
}

impl Request {
    #[inline(always)]
    pub fn new(call: &Call, name: &'static str, raw: usize) -> Self {
        Self {
            raw,
            name,
            abi: call.abi(),
        }
    }

    /// The error for a handle that the engine does not know.
    #[inline(always)]
    pub fn refusal(self) -> Error {
        refusal(self.name, self.raw, self.abi)
    }

    /// The id in a handle of the right form. It may be stale.
    #[inline(always)]
    pub fn id_in(raw: usize) -> Option<RequestId> {
        (raw >> 30 == DYNAMIC as usize >> 30).then(|| RequestId::from_bits(raw as u32 & !DYNAMIC))
    }

    /// `None` for `MPI_REQUEST_NULL`. The id may still be stale.
    #[inline(always)]
    pub fn id_or_null(self) -> Result<Option<RequestId>> {
        if let Some(id) = Self::id_in(self.raw) {
            Ok(Some(id))
        } else if self.raw as i64 == MPI_REQUEST_NULL.of(self.abi) {
            Ok(None)
        } else {
            Err(self.refusal())
        }
    }

    #[inline(always)]
    pub fn id(self) -> Result<RequestId> {
        self.id_or_null()?.ok_or_else(|| self.refusal())
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {:#x}", self.name, self.raw)
    }
}

/// A pointer to one request handle, or to an array of them.
#[derive(Clone, Copy)]
pub struct Requests {
    name: &'static str,
    pointer: *mut c_void,
    abi: Abi,
}

impl Requests {
    pub fn address(self) -> usize {
        self.pointer.addr()
    }

    /// # Safety
    /// See the [module](super).
    #[inline(always)]
    pub unsafe fn new(call: &Call, name: &'static str, pointer: *mut c_void) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::at_address(name, pointer, call.abi()) }
    }

    /// # Safety
    /// See the [module](super).
    #[inline(always)]
    pub unsafe fn at_address(name: &'static str, pointer: *mut c_void, abi: Abi) -> Self {
        Self { name, pointer, abi }
    }

    #[inline(always)]
    fn words(self) -> Words {
        Words {
            name: self.name,
            pointer: self.pointer,
            wide: self.abi == Abi::Standard,
        }
    }

    #[inline(always)]
    pub fn require(self) -> Result<()> {
        self.words().require(1)
    }

    #[inline(always)]
    pub fn at(self, index: usize) -> Result<Request> {
        self.require()?;
        // SAFETY: the array has as many elements as the other arguments say.
        let raw = unsafe { self.words().handle(index) };
        Ok(Request {
            raw,
            name: self.name,
            abi: self.abi,
        })
    }

    #[inline(always)]
    fn set(self, index: usize, raw: i64) -> Result<()> {
        self.require()?;
        // SAFETY: as in `at`.
        unsafe { self.words().set(index, raw) };
        Ok(())
    }

    #[inline(always)]
    pub fn set_null(self, index: usize) -> Result<()> {
        self.set(index, MPI_REQUEST_NULL.of(self.abi))
    }
}

impl Output<Requests> for RequestId {
    #[inline(always)]
    fn store(self, place: &Requests) -> Result<()> {
        place.set(0, (DYNAMIC | self.to_bits()).into())
    }
}
