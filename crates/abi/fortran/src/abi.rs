//! What this library learns from the C library that it is loaded with, and what it tells it.

use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicPtr};

use crate::{Place, sentinels};

unsafe extern "C" {
    fn weft_constant(name: *const c_char) -> isize;
    pub safe fn weft_describe_comm(handle: usize, facts: &mut [i64; 5]);
    pub safe fn weft_describe_datatype(handle: usize, facts: &mut [i64; 3]);
    pub safe fn weft_announce_fortran_integer(place: Place, bytes: usize);
    safe static MPI_F_STATUS_IGNORE: AtomicPtr<u8>;
    safe static MPI_F_STATUSES_IGNORE: AtomicPtr<u8>;
    safe static MPI_F08_STATUS_IGNORE: AtomicPtr<u8>;
    safe static MPI_F08_STATUSES_IGNORE: AtomicPtr<u8>;
}

/// A constant that is used too often to look up each time. It is set before any call can read it,
/// so no access needs ordering.
pub struct Cached(AtomicIsize);

pub static IN_PLACE: Cached = Cached(AtomicIsize::new(0));
pub static STATUS_IGNORE: Cached = Cached(AtomicIsize::new(0));
static ABI_VERSION: Cached = Cached(AtomicIsize::new(0));

impl Cached {
    #[inline(always)]
    pub fn address(&self) -> Place {
        self.0.load(Relaxed) as Place
    }
}

/// The value in C of a constant, or 0 if the ABI lacks it.
pub fn constant(name: &CStr) -> isize {
    // SAFETY: the name is terminated.
    unsafe { weft_constant(name.as_ptr()) }
}

pub fn status_bytes() -> usize {
    4 * constant(c"MPI_F_STATUS_SIZE") as usize
}

/// Handles are pointers in the standard ABI, and integers like Fortran's in MPICH's.
#[inline(always)]
pub fn has_wide_handles() -> bool {
    ABI_VERSION.0.load(Relaxed) != 0
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = introduce;

extern "C" fn introduce() {
    for (cached, name) in [
        (&IN_PLACE, c"MPI_IN_PLACE"),
        (&STATUS_IGNORE, c"MPI_STATUS_IGNORE"),
        (&ABI_VERSION, c"MPI_ABI_VERSION"),
    ] {
        cached.0.store(constant(name), Relaxed);
    }
    let variables = [
        &MPI_F_STATUS_IGNORE,
        &MPI_F_STATUSES_IGNORE,
        &MPI_F08_STATUS_IGNORE,
        &MPI_F08_STATUSES_IGNORE,
    ];
    for (variable, address) in variables.into_iter().zip(sentinels::ignored_statuses()) {
        variable.store(address, Relaxed);
    }
}
