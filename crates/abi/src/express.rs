//! Short cuts for the usual case of the calls whose time is counted in nanoseconds.
//!
//! Each is inlined into its exported function, and handles valid arguments, and in a message only
//! a contiguous buffer. For anything else it does nothing and gives false, and the checked path
//! runs. None opens the gate or calls the program, so objects need no reference and errors need no
//! `Call`.
//!
//! # Safety
//! The arguments must be what the standard asks of the procedure's caller.

#![expect(clippy::missing_safety_doc, reason = "stated once, above")]
#![expect(clippy::too_many_arguments, reason = "they are the standard's")]

mod collective;
mod query;
mod rma;

pub use collective::Empty;
pub use query::*;
pub use rma::*;
use weft_core::{Engine, Entered, Peer, Status};
use weft_datatype::Builtin;

use crate::bodies::lifecycle::ENGINE;
use crate::bodies::p2p::peer;
use crate::call::GATE;
use crate::prelude::*;
use crate::{Abi, Entry};

#[inline(always)]
fn object<'c, T: Kind>(stay: &'c Entered<'static>, handle: usize) -> Option<&'c T> {
    // SAFETY: the tables change only in a checked call, and none can run before the stay ends.
    unsafe { T::table().during(stay).peek(handle) }
}

#[inline(always)]
fn builtin(stay: &Entered<'static>, op: usize) -> Option<Builtin> {
    match *object::<Op>(stay, op)? {
        Op::Builtin(op) => Some(op),
        Op::User { .. } => None,
    }
}

/// What the arguments that all these calls share lead to.
#[inline(always)]
fn message<'c>(
    stay: &'c Entered<'static>,
    (buf, count, datatype): (*mut c_void, i64, usize),
    comm: usize,
) -> Option<(Buffer, &'c Rc<Comm>)> {
    ENGINE.during(stay).get()?;
    let (datatype, comm) = (object::<Datatype>(stay, datatype)?, object(stay, comm)?);
    let count = usize::try_from(count).ok()?;
    if count != 0 && Address::may_be_constant(buf.cast()) {
        return None;
    }
    Some((Buffer::dense(buf.cast(), count, datatype)?, comm))
}

/// The engine refuses any other negative source or tag.
#[inline(always)]
fn pattern(source: i32, tag: i32, abi: Abi) -> (Peer, Option<i32>) {
    let is_any = i64::from(tag) == MPI_ANY_TAG.of(abi);
    (peer(source, abi), (!is_any).then_some(tag))
}

#[inline(always)]
pub unsafe fn mpi_send(
    buf: *mut c_void,
    count: i64,
    datatype: usize,
    dest: i32,
    tag: i32,
    comm: usize,
    Entry { abi, .. }: Entry,
) -> bool {
    let stay = GATE.enter();
    let Some((data, comm)) = message(&stay, (buf, count, datatype), comm) else {
        return false;
    };
    match peer(dest, abi) {
        // Halo exchanges do this at every edge of their grid.
        Peer::Null => tag >= 0,
        // SAFETY: see the module.
        dest => unsafe { comm.try_send(&data, dest, tag) },
    }
}

#[inline(always)]
pub unsafe fn mpi_recv(
    buf: *mut c_void,
    count: i64,
    datatype: usize,
    source: i32,
    tag: i32,
    comm: usize,
    status: *mut c_void,
    Entry { abi, .. }: Entry,
) -> bool {
    let stay = GATE.enter();
    // SAFETY: see the module.
    let statuses = unsafe { Statuses::at_address(status.cast(), abi) };
    let (Some((buffer, comm)), Some(statuses)) =
        (message(&stay, (buf, count, datatype), comm), statuses)
    else {
        return false;
    };
    let (source, tag) = pattern(source, tag, abi);
    let report = statuses
        .at(0)
        .map(|fields| move |status: Status| fields.set(status));
    if source == Peer::Null && tag.is_none_or(|tag| tag >= 0) {
        if let Some(report) = report {
            report(Status::NULL);
        }
        return true;
    }
    // SAFETY: see the module.
    unsafe { comm.try_receive(&buffer, source, tag, report) }
}

/// Stores a request that is already complete, in a `place` that is not null.
#[inline(always)]
unsafe fn store_completed(engine: &Engine, place: *mut c_void, abi: Abi) -> Option<()> {
    // SAFETY: see the module.
    let place = unsafe { Requests::at_address("request", place, abi) };
    engine.completed_request().ok()?.store(&place).ok()
}

/// Stores the request that `start` gives.
#[inline(always)]
unsafe fn nonblocking(
    buffer: (*mut c_void, i64, usize),
    comm: usize,
    (request, abi): (*mut c_void, Abi),
    start: impl FnOnce(Buffer, &Rc<Comm>) -> Option<RequestId>,
) -> bool {
    let stay = GATE.enter();
    let Some((buffer, comm)) = message(&stay, buffer, comm).filter(|_| !request.is_null()) else {
        return false;
    };
    // SAFETY: see the module.
    let place = unsafe { Requests::at_address("request", request, abi) };
    start(buffer, comm).is_some_and(|id| id.store(&place).is_ok())
}

#[inline(always)]
pub unsafe fn mpi_isend(
    buf: *mut c_void,
    count: i64,
    datatype: usize,
    dest: i32,
    tag: i32,
    comm: usize,
    request: *mut c_void,
    Entry { abi, .. }: Entry,
) -> bool {
    // SAFETY: see the module.
    unsafe {
        nonblocking(
            (buf, count, datatype),
            comm,
            (request, abi),
            #[inline(always)]
            |data, comm| comm.try_start_send(&data, peer(dest, abi), tag),
        )
    }
}

#[inline(always)]
pub unsafe fn mpi_irecv(
    buf: *mut c_void,
    count: i64,
    datatype: usize,
    source: i32,
    tag: i32,
    comm: usize,
    request: *mut c_void,
    Entry { abi, .. }: Entry,
) -> bool {
    let (source, tag) = pattern(source, tag, abi);
    // SAFETY: see the module. A receive that fails to start has done nothing.
    unsafe {
        nonblocking(
            (buf, count, datatype),
            comm,
            (request, abi),
            #[inline(always)]
            |buffer, comm| comm.start_receive(buffer, source, tag).ok(),
        )
    }
}

#[inline(always)]
pub unsafe fn mpi_start(request: *mut c_void, Entry { abi, .. }: Entry) -> bool {
    let stay = GATE.enter();
    // SAFETY: see the module.
    let place =
        (!request.is_null()).then(|| unsafe { Requests::at_address("request", request, abi) });
    let id = place.and_then(|place| place.at(0).ok()?.id().ok());
    let found = ENGINE.during(&stay).get().zip(id);
    // SAFETY: see the module.
    found.is_some_and(|(engine, id)| unsafe { engine.try_start(id) })
}

/// A longer list could not be left as it was if a later request needs the checked path.
#[inline(always)]
pub unsafe fn mpi_startall(count: i64, requests: *mut c_void, entry: Entry) -> bool {
    // SAFETY: see the module.
    count == 1 && unsafe { mpi_start(requests, entry) }
}

#[inline(always)]
pub unsafe fn mpi_pready(partition: i32, request: usize, _: Entry) -> bool {
    let stay = GATE.enter();
    let (Some(engine), Some(id)) = (ENGINE.during(&stay).get(), Request::id_in(request)) else {
        return false;
    };
    // SAFETY: see the module. A negative partition becomes one that no request has.
    unsafe { engine.try_mark_ready(id, partition as usize) }
}

/// Calls `copy` with the data and the address of its packed bytes, and moves `position` past them.
#[inline(always)]
unsafe fn packing(
    (buf, count, datatype): (*mut c_void, i64, usize),
    (packed, size, position): (*mut c_void, i64, *mut c_void),
    (comm, large): (usize, bool),
    copy: impl FnOnce(&Buffer, *mut u8),
) -> Option<()> {
    let stay = GATE.enter();
    ENGINE.during(&stay).get()?;
    if Address::may_be_constant(buf.cast())
        || Address::may_be_constant(packed.cast())
        || position.is_null()
    {
        return None;
    }
    // SAFETY: see the module, and `message` for the tables. `position` has the width of a count.
    unsafe {
        Rc::<Comm>::table().during(&stay).peek(comm)?;
        let datatype = Datatype::table().during(&stay).peek(datatype)?;
        let data = Buffer::borrowed(buf.cast(), count.try_into().ok()?, datatype).ok()?;
        let (wide, narrow) = (position.cast::<i64>(), position.cast::<i32>());
        let start = if large {
            wide.read()
        } else {
            narrow.read().into()
        };
        let end = start
            .checked_add(data.len() as i64)
            .filter(|&end| start >= 0 && end <= size)?;
        if large {
            wide.write(end)
        } else {
            narrow.write(end as i32)
        };
        copy(&data, packed.cast::<u8>().add(start as usize));
    }
    Some(())
}

#[inline(always)]
pub unsafe fn mpi_pack(
    inbuf: *mut c_void,
    count: i64,
    datatype: usize,
    outbuf: *mut c_void,
    size: i64,
    position: *mut c_void,
    comm: usize,
    entry: Entry,
) -> bool {
    // SAFETY: see the module.
    unsafe {
        let pack = |data: &Buffer, packed| data.pack(0, packed, data.len());
        packing(
            (inbuf, count, datatype),
            (outbuf, size, position),
            (comm, entry.large),
            pack,
        )
        .is_some()
    }
}

#[inline(always)]
pub unsafe fn mpi_unpack(
    inbuf: *mut c_void,
    size: i64,
    position: *mut c_void,
    outbuf: *mut c_void,
    count: i64,
    datatype: usize,
    comm: usize,
    entry: Entry,
) -> bool {
    // SAFETY: see the module.
    unsafe {
        let unpack = |data: &Buffer, packed: *mut u8| data.unpack(0, packed, data.len());
        packing(
            (outbuf, count, datatype),
            (inbuf, size, position),
            (comm, entry.large),
            unpack,
        )
        .is_some()
    }
}
