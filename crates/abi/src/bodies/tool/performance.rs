//! Performance variables (MPI 5.0, 16.3.7): the engine's counters.
//!
//! A level is always on and cannot be written. A sum counts for each handle while that is started.

#![expect(clippy::too_many_arguments, reason = "they are the standard's")]

use std::cell::{Cell, RefCell};

use weft_core::counters::{self, Counter, Measure};
use weft_datatype::Basic;

use super::{Tokens, entry, give, give_text, give_token, give_type, index_of, refuse};
use crate::bodies::lifecycle;
use crate::prelude::*;
use crate::sentinels;
use crate::table::Object;

pub const COUNT: usize = counters::ALL.len();

/// The handles of each session.
static SESSIONS: Tokens<RefCell<Vec<usize>>> = Tokens::new(MPI_T_ERR_INVALID_SESSION, 2);
static HANDLES: Tokens<Meter> = Tokens::new(MPI_T_ERR_INVALID_HANDLE, 3);

struct Meter {
    counter: &'static Counter,
    session: usize,
    /// The sum up to the last start or stop.
    sum: Cell<u64>,
    /// While started: what the counter was then.
    started_at: Cell<Option<u64>>,
}

impl Meter {
    fn is_level(&self) -> bool {
        self.counter.measure == Measure::Level
    }

    fn counter_now(&self, call: &Call) -> u64 {
        lifecycle::runtime(call).map_or(0, |runtime| self.counter.read(runtime.engine()))
    }

    fn value(&self, call: &Call) -> u64 {
        let since = |start| self.counter_now(call).saturating_sub(start);
        (self.sum.get()).wrapping_add(self.started_at.get().map_or(0, since))
    }

    fn set(&self, call: &Call, value: u64, is_started: bool) {
        self.sum.set(value);
        self.started_at
            .set(is_started.then(|| self.counter_now(call)));
    }

    fn overwrite(&self, call: &Call, value: u64) -> Result<()> {
        if self.is_level() {
            return Err(refuse(call, MPI_T_ERR_PVAR_NO_WRITE));
        }
        self.set(call, value, self.started_at.get().is_some());
        Ok(())
    }
}

fn class_of(counter: &Counter) -> &'static Constant {
    match counter.measure {
        Measure::Level => MPI_T_PVAR_CLASS_LEVEL,
        Measure::Occurrences => MPI_T_PVAR_CLASS_COUNTER,
        Measure::Bytes => MPI_T_PVAR_CLASS_AGGREGATE,
        Measure::Nanoseconds => MPI_T_PVAR_CLASS_TIMER,
    }
}

pub fn get_index(call: &Call, name: &CStr, class: Int) -> Result<usize> {
    index_of(call, counters::ALL, |it| {
        it.name.as_bytes() == name.to_bytes() && class.is(class_of(it))
    })
}

pub fn get_info(
    call: &Call,
    index: Int,
    name: Text,
    name_len: IntPlace,
    verbosity: IntPlace,
    class: IntPlace,
    datatype: HandlePlace<Datatype>,
    enumtype: Address,
    desc: Text,
    desc_len: IntPlace,
    bind: IntPlace,
    readonly: IntPlace,
    continuous: IntPlace,
    atomic: IntPlace,
) -> Result<()> {
    let counter = entry(call, counters::ALL, index)?;
    let is_level = counter.measure == Measure::Level;
    give_text(counter.name, name, name_len)?;
    give_text(counter.help, desc, desc_len)?;
    give(MPI_T_VERBOSITY_TUNER_BASIC, verbosity)?;
    give(class_of(counter), class)?;
    give_type(Basic::UnsignedLongLong, datatype)?;
    give_token(0, enumtype)?;
    give(MPI_T_BIND_NO_OBJECT, bind)?;
    give(is_level, readonly)?;
    give(is_level, continuous)?;
    give(!is_level, atomic)
}

pub fn session_create(call: &Call) -> Result<RawHandle> {
    Ok(RawHandle(SESSIONS.insert(call, RefCell::default())?.handle))
}

pub fn session_free(call: &Call, session: Address) -> Result<()> {
    let mut handles = SESSIONS.free(call, session)?.value.take().into_iter();
    handles.try_for_each(|handle| HANDLES.remove(call, handle).map(drop))
}

pub fn handle_alloc(
    call: &Call,
    session: Address,
    index: Int,
    _object: Address,
) -> Result<(RawHandle, usize)> {
    let session = SESSIONS.get(call, session.pointer.addr())?;
    let counter = entry(call, counters::ALL, index)?;
    let meter = Meter {
        counter,
        session: session.handle,
        sum: Cell::new(0),
        started_at: Cell::new((counter.measure == Measure::Level).then_some(0)),
    };
    let handle = HANDLES.insert(call, meter)?.handle;
    session.value.borrow_mut().push(handle);
    Ok((RawHandle(handle), 1))
}

fn meter(call: &Call, session: Address, handle: usize) -> Result<Rc<Object<Meter>>> {
    let session = SESSIONS.get(call, session.pointer.addr())?;
    let meter = Some(HANDLES.get(call, handle)?).filter(|it| it.value.session == session.handle);
    meter.ok_or_else(|| refuse(call, MPI_T_ERR_INVALID_HANDLE))
}

pub fn handle_free(call: &Call, session: Address, place: Address) -> Result<()> {
    let handle = meter(call, session, place.load()?)?.handle;
    let session = SESSIONS.get(call, session.pointer.addr())?;
    session.value.borrow_mut().retain(|&each| each != handle);
    HANDLES.free(call, place).map(drop)
}

/// Acts on one meter, or for `MPI_T_PVAR_ALL_HANDLES` on all of the session's that are no levels.
fn for_each(
    call: &Call,
    session: Address,
    handle: Address,
    act: impl Fn(&Meter) -> Result<()>,
) -> Result<()> {
    if !handle.is(MPI_T_PVAR_ALL_HANDLES) && !sentinels::ALL_PVAR_HANDLES.is_at(handle.pointer) {
        return act(&meter(call, session, handle.pointer.addr())?.value);
    }
    let session = SESSIONS.get(call, session.pointer.addr())?;
    for &handle in session.value.borrow().iter() {
        let meter = HANDLES.get(call, handle)?;
        if !meter.value.is_level() {
            act(&meter.value)?;
        }
    }
    Ok(())
}

pub fn switch(call: &Call, on: bool, session: Address, handle: Address) -> Result<()> {
    for_each(call, session, handle, |meter| {
        if meter.is_level() {
            return Err(refuse(call, MPI_T_ERR_PVAR_NO_STARTSTOP));
        }
        meter.set(call, meter.value(call), on);
        Ok(())
    })
}

pub fn reset(call: &Call, session: Address, handle: Address) -> Result<()> {
    for_each(call, session, handle, |meter| meter.overwrite(call, 0))
}

pub fn read(call: &Call, session: Address, handle: Address, buf: Address) -> Result<()> {
    buf.put(
        meter(call, session, handle.pointer.addr())?
            .value
            .value(call),
    )
}

pub fn read_and_reset(call: &Call, session: Address, handle: Address, buf: Address) -> Result<()> {
    read(call, session, handle, buf)?;
    reset(call, session, handle)
}

pub fn write(call: &Call, session: Address, handle: Address, buf: Address) -> Result<()> {
    let meter = meter(call, session, handle.pointer.addr())?;
    meter.value.overwrite(call, buf.load()?)
}
