//! `MPI_Status`: an array of `int` in every ABI and language.

use std::ffi::c_int;
use std::ptr::NonNull;

use weft_core::{Peer, Status};

use super::null_pointer;
use crate::prelude::*;
use crate::{Abi, fortran};

/// A pointer to a status, or to the first of an array, or `MPI_STATUS_IGNORE`.
#[derive(Clone, Copy)]
pub struct StatusPlace {
    pointer: *mut c_int,
    name: &'static str,
    abi: Abi,
}

impl StatusPlace {
    /// # Safety
    /// See the [module](super).
    #[inline(always)]
    pub unsafe fn new(call: &Call, name: &'static str, pointer: *mut c_int) -> Self {
        Self {
            pointer,
            name,
            abi: call.abi(),
        }
    }

    /// Room for `count` results. Both ABIs give `MPI_STATUSES_IGNORE` the same value.
    #[inline(always)]
    pub fn for_results(self, count: usize) -> Result<Statuses> {
        // SAFETY: promised when this place was made.
        match unsafe { Statuses::at_address(self.pointer, self.abi) } {
            Some(statuses) => Ok(statuses),
            None if count > 0 => Err(null_pointer(self.name)),
            None => Ok(Statuses {
                first: None,
                abi: self.abi,
            }),
        }
    }

    /// The status, for a call that cannot do without one.
    pub fn get(self) -> Result<Fields> {
        let is_real = !fortran::is_ignored_status(self.pointer);
        let fields = self.for_results(1)?.at(0).filter(|_| is_real);
        fields.ok_or_else(|| error!(Arg, "{} = MPI_STATUS_IGNORE cannot be used here", self.name))
    }

    pub fn copy_from(self, source: Self) -> Result<()> {
        let (from, to) = (source.get()?, self.get()?);
        // SAFETY: each points to a status.
        unsafe {
            to.words
                .copy_from(from.words, MPI_F_STATUS_SIZE.of(self.abi) as usize)
        };
        Ok(())
    }
}

/// Where a call writes its statuses, unless they are ignored.
#[derive(Clone, Copy)]
pub struct Statuses {
    first: Option<NonNull<c_int>>,
    abi: Abi,
}

impl Statuses {
    /// `None` for a null pointer that is not `MPI_STATUS_IGNORE`.
    ///
    /// # Safety
    /// See the [module](super).
    #[inline(always)]
    pub unsafe fn at_address(pointer: *mut c_int, abi: Abi) -> Option<Self> {
        let first = match MPI_STATUS_IGNORE.is_at(pointer, abi) {
            true => None,
            false => Some(NonNull::new(pointer)?),
        };
        Some(Self { first, abi })
    }

    #[inline(always)]
    pub fn at(self, index: usize) -> Option<Fields> {
        let offset = index * MPI_F_STATUS_SIZE.of(self.abi) as usize;
        Some(Fields {
            words: self.first?.as_ptr().wrapping_add(offset),
            abi: self.abi,
        })
    }
}

impl Input<'_, StatusPlace> for Statuses {
    #[inline(always)]
    fn read(place: &StatusPlace) -> Result<Self> {
        place.for_results(1)
    }
}

/// The fields of one status.
///
/// Two private words hold the low 32 bits of the byte count, and its high bits above the
/// "cancelled" bit. That is how MPICH has them, and some programs read them directly.
#[derive(Clone, Copy)]
pub struct Fields {
    words: *mut c_int,
    abi: Abi,
}

impl Fields {
    /// Runs `act` on `status`, or else on one that is then thrown away.
    pub fn or_scratch<T>(call: &Call, status: Option<Self>, act: impl FnOnce(Self) -> T) -> T {
        let mut scratch = vec![0; call.limit(MPI_F_STATUS_SIZE)];
        act(status.unwrap_or(Self {
            words: scratch.as_mut_ptr(),
            abi: call.abi(),
        }))
    }

    pub fn as_ptr(self) -> *mut c_int {
        self.words
    }

    #[inline(always)]
    fn read(self, index: i64) -> c_int {
        // SAFETY: `words` is a status, and every index comes from the ABI's layout of one.
        unsafe { self.words.add(index as usize).read() }
    }

    #[inline(always)]
    fn write(self, index: i64, value: c_int) {
        // SAFETY: as in `read`.
        unsafe { self.words.add(index as usize).write(value) }
    }

    #[inline(always)]
    fn private_index(self) -> i64 {
        match self.abi {
            Abi::Standard => 3,
            Abi::Mpich => 0,
        }
    }

    /// `field` is `MPI_F_SOURCE`, `MPI_F_TAG` or `MPI_F_ERROR`.
    pub fn public(self, field: &Constant) -> c_int {
        self.read(field.of(self.abi))
    }

    #[inline(always)]
    pub fn set_public(self, field: &Constant, value: c_int) {
        self.write(field.of(self.abi), value);
    }

    pub fn bytes(self) -> usize {
        let word = |index| self.read(self.private_index() + index) as u32 as usize;
        word(0) | word(1) >> 1 << 32
    }

    pub fn cancelled(self) -> bool {
        self.read(self.private_index() + 1) & 1 != 0
    }

    #[inline(always)]
    pub fn set_private(self, bytes: usize, cancelled: bool) {
        self.write(self.private_index(), bytes as c_int);
        self.write(
            self.private_index() + 1,
            (bytes >> 32 << 1) as c_int | c_int::from(cancelled),
        );
    }

    /// Sets everything but the error, which single completions must leave alone (MPI 5.0, 3.2.5).
    #[inline(always)]
    pub fn set(self, status: Status) {
        let value = |constant: &Constant| constant.of(self.abi) as c_int;
        let source = match status.source {
            Peer::Rank(rank) => rank,
            Peer::Any => value(MPI_ANY_SOURCE),
            Peer::Null => value(MPI_PROC_NULL),
        };
        self.set_public(MPI_F_SOURCE, source);
        self.set_public(MPI_F_TAG, status.tag.unwrap_or(value(MPI_ANY_TAG)));
        self.set_private(status.bytes, status.cancelled);
    }
}
