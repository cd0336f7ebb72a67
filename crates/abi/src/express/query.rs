//! The short cuts of the questions that libraries ask in their inner loops.

use weft_datatype::Datatype;

use super::object;
use crate::arguments::store_integer;
use crate::bodies::lifecycle::ENGINE;
use crate::bodies::status::whole_elements;
use crate::call::GATE;
use crate::prelude::*;
use crate::{Abi, Entry, fortran};

/// Stores what `ask` says of an object, in integers that are all `wide` or all not.
#[inline(always)]
unsafe fn answer<T: Kind, R: IntegerResult, const N: usize>(
    handle: usize,
    (places, wide, abi): ([*mut c_void; N], bool, Abi),
    ask: impl FnOnce(&T) -> [R; N],
) -> bool {
    let stay = GATE.enter();
    let is_possible = ENGINE.during(&stay).get().is_some() && !places.iter().any(|it| it.is_null());
    let Some(object) = object(&stay, handle).filter(|_| is_possible) else {
        return false;
    };
    for (place, value) in places.into_iter().zip(ask(object)) {
        // SAFETY: see the parent module.
        unsafe { store_integer(place, value, wide, abi) };
    }
    true
}

#[inline(always)]
pub unsafe fn mpi_comm_rank(comm: usize, rank: *mut c_void, entry: Entry) -> bool {
    // SAFETY: see the parent module.
    unsafe {
        answer(
            comm,
            ([rank], false, entry.abi),
            |it: &Rc<Comm>| [it.rank()],
        )
    }
}

#[inline(always)]
pub unsafe fn mpi_comm_size(comm: usize, size: *mut c_void, entry: Entry) -> bool {
    // SAFETY: see the parent module.
    unsafe {
        answer(
            comm,
            ([size], false, entry.abi),
            |it: &Rc<Comm>| [it.size()],
        )
    }
}

#[inline(always)]
pub unsafe fn mpi_comm_test_inter(comm: usize, flag: *mut c_void, entry: Entry) -> bool {
    // SAFETY: see the parent module.
    unsafe {
        answer(comm, ([flag], false, entry.abi), |it: &Rc<Comm>| {
            [it.is_inter()]
        })
    }
}

#[inline(always)]
pub unsafe fn mpi_type_size(datatype: usize, size: *mut c_void, entry: Entry) -> bool {
    let places = ([size], entry.large, entry.abi);
    // SAFETY: see the parent module.
    unsafe { answer(datatype, places, |it: &Datatype| [it.size()]) }
}

#[inline(always)]
pub unsafe fn mpi_type_get_extent(
    datatype: usize,
    lb: *mut c_void,
    extent: *mut c_void,
    entry: Entry,
) -> bool {
    let places = ([lb, extent], true, entry.abi);
    // SAFETY: see the parent module.
    unsafe { answer(datatype, places, |it: &Datatype| [it.lb(), it.extent()]) }
}

#[inline(always)]
pub unsafe fn mpi_get_count(
    status: *mut c_void,
    datatype: usize,
    count: *mut c_void,
    Entry { abi, large }: Entry,
) -> bool {
    // SAFETY: see the parent module.
    unsafe {
        let fields = Statuses::at_address(status.cast(), abi).and_then(|it| it.at(0));
        let Some(fields) = fields.filter(|_| !fortran::is_ignored_status(status)) else {
            return false;
        };
        answer(datatype, ([count], large, abi), |it: &Datatype| {
            [whole_elements(fields.bytes(), it)]
        })
    }
}
