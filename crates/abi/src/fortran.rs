//! What the Fortran library needs from this one beyond the standard's calls.

use std::cell::Cell;
use std::ffi::c_char;
use std::ptr::{from_ref, null_mut};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use weft_core::Neighbors;

use crate::call::Subject;
use crate::prelude::*;
use crate::{Abi, Entry, sentinels};

/// Stands for an array section that the call cannot take. No ABI gives this address a meaning.
pub(crate) const SECTION_WITH_GAPS: usize = 3;

const fn unset() -> AtomicPtr<sentinels::Sentinel> {
    AtomicPtr::new(from_ref(&sentinels::FORTRAN_STATUS_IGNORE).cast_mut())
}

// The addresses of Fortran's constants (MPI 5.0, 19.3.5), which its library sets as it is loaded.
#[unsafe(no_mangle)]
static MPI_F_STATUS_IGNORE: AtomicPtr<sentinels::Sentinel> = unset();
#[unsafe(no_mangle)]
static MPI_F_STATUSES_IGNORE: AtomicPtr<sentinels::Sentinel> = unset();
#[unsafe(no_mangle)]
static MPI_F08_STATUS_IGNORE: AtomicPtr<sentinels::Sentinel> = unset();
#[unsafe(no_mangle)]
static MPI_F08_STATUSES_IGNORE: AtomicPtr<sentinels::Sentinel> = unset();

pub(crate) fn is_ignored_status<T>(pointer: *mut T) -> bool {
    let variables = [
        &MPI_F_STATUS_IGNORE,
        &MPI_F_STATUSES_IGNORE,
        &MPI_F08_STATUS_IGNORE,
        &MPI_F08_STATUSES_IGNORE,
    ];
    // They are set before any caller can know them, so the loads need no ordering.
    (variables.iter()).any(|variable| variable.load(Relaxed) == pointer.cast())
}

/// The value of a constant, even of one that C has as a variable, or 0 if the ABI lacks it.
///
/// # Safety
/// `name` must be a C string.
pub unsafe fn constant(name: *const c_char, abi: Abi) -> isize {
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) }.to_str().unwrap_or_default();
    let listed = Constant::named(name).and_then(|constant| constant.get(abi));
    match (listed, name) {
        (Some(value), _) => value as isize,
        (None, "MPI_UNWEIGHTED") => from_ref(&sentinels::UNWEIGHTED) as isize,
        (None, "MPI_WEIGHTS_EMPTY") => from_ref(&sentinels::WEIGHTS_EMPTY) as isize,
        (None, "WEFT_SECTION_WITH_GAPS") => SECTION_WITH_GAPS as isize,
        (None, _) => 0,
    }
}

/// Asks about an object unseen by tools and error handlers, since the program has made no such call.
/// An invalid handle gives zeros, and is left for the program's own call to refuse.
fn describe<T: Kind, const N: usize>(
    handle: usize,
    abi: Abi,
    ask: impl FnOnce(&T) -> [i64; N],
) -> [i64; N] {
    let (entry, mut facts) = (Entry { abi, large: false }, [0; N]);
    Call::run(&"", entry, Subject::NO_HANDLER, true, |call| {
        facts = Handle::new(call, "", handle).get().map_or(facts, ask);
        Ok(())
    });
    facts
}

/// Its rank, its size, that of its remote group, and its numbers of sources and of destinations.
pub fn describe_comm(handle: usize, abi: Abi) -> [i64; 5] {
    describe(handle, abi, |comm: &Rc<Comm>| {
        let remote = comm.peers().size() * u32::from(comm.is_inter());
        let degrees = |it: &Neighbors| [it.sources.len(), it.destinations.len()].map(|n| n as u32);
        let [sources, destinations] = comm.neighbors().map_or([0; 2], degrees);
        [comm.rank(), comm.size(), remote, sources, destinations].map(i64::from)
    })
}

/// Its extent, true lower bound and true extent.
pub fn describe_datatype(handle: usize, abi: Abi) -> [i64; 3] {
    describe(handle, abi, |it: &Datatype| {
        [it.extent(), it.true_lb(), it.true_extent()].map(|bytes| bytes as i64)
    })
}

thread_local! {
    static ANNOUNCED: Cell<(*mut u8, usize)> = const { Cell::new((null_mut(), 0)) };
}

/// Says that a `void*` of this thread's next attribute call leads to a Fortran integer. The call
/// itself is the ordinary C one, so that profiling libraries see it, and any calls that they make
/// meanwhile have other addresses.
#[unsafe(no_mangle)]
extern "C" fn weft_announce_fortran_integer(place: *mut u8, bytes: usize) {
    ANNOUNCED.set((place, bytes));
}

/// The two kinds of integer that hold attributes in Fortran.
#[derive(Clone, Copy)]
pub(crate) enum Width {
    Integer,
    Address,
}

impl Width {
    /// What an integer of this kind keeps of `value`.
    pub fn fit(self, value: isize) -> isize {
        match self {
            Self::Integer => value as i32 as isize,
            Self::Address => value,
        }
    }
}

/// An argument that was announced.
#[derive(Clone, Copy)]
pub(crate) struct FortranInteger {
    place: *mut u8,
    pub width: Width,
}

impl FortranInteger {
    pub fn at(argument: Address) -> Option<Self> {
        let (place, bytes) = ANNOUNCED.get();
        let width = match bytes {
            _ if place != argument.pointer => return None,
            4 => Width::Integer,
            8 => Width::Address,
            _ => return None,
        };
        ANNOUNCED.set((null_mut(), 0));
        Some(Self { place, width })
    }

    pub fn get(self) -> isize {
        // SAFETY: the Fortran library announced an integer of this width.
        unsafe {
            match self.width {
                Width::Integer => self.place.cast::<i32>().read_unaligned() as isize,
                Width::Address => self.place.cast::<isize>().read_unaligned(),
            }
        }
    }

    pub fn set(self, value: isize) {
        // SAFETY: as in `get`, and the argument is an output.
        unsafe {
            match self.width {
                Width::Integer => self.place.cast::<i32>().write_unaligned(value as i32),
                Width::Address => self.place.cast::<isize>().write_unaligned(value),
            }
        }
    }
}
