//! Queries about the library, the machine and the job (MPI 5.0, 10.1, 10.6 and 20.2).

use std::cell::Cell;
use std::ffi::c_int;

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

use crate::Abi;
use crate::bodies::{error_code, lifecycle};
use crate::prelude::*;

pub fn get_version(call: &Call) -> Result<(c_int, c_int)> {
    Ok((call.value(MPI_VERSION), call.value(MPI_SUBVERSION)))
}

pub fn get_library_version(call: &Call, version: Text) -> Result<usize> {
    let abi = match call.abi() {
        Abi::Standard => "standard",
        Abi::Mpich => "MPICH",
    };
    let text = format!("Weft {} (MPI 5.0, {abi} ABI)", env!("CARGO_PKG_VERSION"));
    version.write(text, call.limit(MPI_MAX_LIBRARY_VERSION_STRING))
}

/// A library that is not of the standard ABI answers -1.
pub fn abi_get_version(call: &Call) -> Result<(i64, i64)> {
    let part = |constant: &Constant| constant.get(call.abi()).unwrap_or(-1);
    Ok((part(MPI_ABI_VERSION), part(MPI_ABI_SUBVERSION)))
}

pub fn abi_get_info(_: &Call) -> Result<Info> {
    let sizes = [
        ("mpi_aint_size", size_of::<isize>()),
        ("mpi_count_size", size_of::<i64>()),
        ("mpi_offset_size", size_of::<i64>()),
    ];
    let info = sizes.into_iter().map(|(key, size)| (key, size.to_string()));
    Ok(info.collect())
}

pub fn get_processor_name(call: &Call, name: Text) -> Result<usize> {
    let system = rustix::system::uname();
    name.write(
        system.nodename().to_bytes(),
        call.limit(MPI_MAX_PROCESSOR_NAME),
    )
}

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

pub fn wtime() -> f64 {
    seconds(clock_gettime(ClockId::Monotonic))
}

pub fn wtick() -> f64 {
    // After months of uptime, a double is coarser than the clock.
    let now = wtime();
    seconds(clock_getres(ClockId::Monotonic)).max(now.next_up() - now)
}

/// It exists for profiling libraries to intercept (MPI 5.0, 16.2.4).
pub fn pcontrol(_: &Call, _level: Int) -> Result<()> {
    Ok(())
}

#[inline]
pub fn comm_rank(_: &Call, comm: &Rc<Comm>) -> Result<u32> {
    Ok(comm.rank())
}

#[inline]
pub fn comm_size(_: &Call, comm: &Rc<Comm>) -> Result<u32> {
    Ok(comm.size())
}

/// The address of the value of a communicator's predefined attribute, if `key` names one.
pub fn attribute(call: &Call, key: Int) -> Option<*mut u8> {
    const COUNT: usize = 7;
    static VALUES: Gated<[Cell<c_int>; COUNT]> = Gated::new([const { Cell::new(0) }; COUNT]);
    let job = lifecycle::runtime(call)?.job();
    let attributes: [_; COUNT] = [
        (MPI_TAG_UB, weft_core::TAG_UPPER_BOUND),
        (MPI_HOST, call.value(MPI_PROC_NULL)),
        (MPI_IO, call.value(MPI_ANY_SOURCE)),
        // The ranks of one node read the same clock.
        (MPI_WTIME_IS_GLOBAL, (job.local_size() == job.size()).into()),
        (MPI_APPNUM, job.app_number() as c_int),
        (MPI_UNIVERSE_SIZE, job.universe_size() as c_int),
        (MPI_LASTUSEDCODE, error_code::last_used(call)),
    ];
    let index = attributes
        .iter()
        .position(|(constant, _)| key.is(constant))?;
    let place = &VALUES.get(call)[index];
    place.set(attributes[index].1);
    Some(place.as_ptr().cast())
}
