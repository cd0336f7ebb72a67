//! Registering for events, and running their callbacks (MPI 5.0, 16.3.8).
//!
//! The engine only writes incidents down. A task, which exists only while a tool listens, takes
//! them to the callbacks on the program's next turn of progress. So a callback runs alone and
//! outside the engine, and nothing is required of it.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;

use weft_core::counters::{Incident, IncidentKind};
use weft_core::{Engine, Status};

use super::event::INSTANCES;
use super::{Tokens, entry, refuse};
use crate::Entry;
use crate::bodies::lifecycle;
use crate::call::Subject;
use crate::prelude::*;
use crate::table::Object;

type OnEvent = unsafe extern "C" fn(usize, usize, c_int, *mut u8);
type OnDropped = unsafe extern "C" fn(i64, usize, c_int, c_int, *mut u8);
type OnFree = unsafe extern "C" fn(usize, c_int, *mut u8);

/// From the least demanding on.
const SAFETY_LEVELS: [&Constant; 4] = [
    MPI_T_CB_REQUIRE_NONE,
    MPI_T_CB_REQUIRE_MPI_RESTRICTED,
    MPI_T_CB_REQUIRE_THREAD_SAFE,
    MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE,
];

struct Registration {
    kind: IncidentKind,
    /// By safety level, each with the program's data for it.
    callbacks: [Cell<Option<(OnEvent, *mut u8)>>; SAFETY_LEVELS.len()],
    on_dropped: Cell<Option<OnDropped>>,
}

/// A callback for the end of a registration, with its arguments.
type Farewell = (OnFree, usize, *mut u8);

struct Audience {
    registrations: RefCell<Vec<Rc<Object<Registration>>>>,
    has_task: Cell<bool>,
    is_in_callback: Cell<bool>,
    /// Those that must wait for a callback to return.
    farewells: RefCell<Vec<Farewell>>,
}

static HANDLES: Tokens<Registration> = Tokens::new(MPI_T_ERR_INVALID_HANDLE, 5);
static AUDIENCE: Gated<Audience> = Gated::new(Audience {
    registrations: RefCell::new(Vec::new()),
    has_task: Cell::new(false),
    is_in_callback: Cell::new(false),
    farewells: RefCell::new(Vec::new()),
});

impl Registration {
    fn callback(&self) -> Option<(OnEvent, *mut u8)> {
        self.callbacks.iter().find_map(Cell::get)
    }
}

/// Tells the engine which incidents are wanted, and starts the task if any is.
pub fn listen(call: &Call) -> Result<()> {
    let (audience, Some(runtime)) = (AUDIENCE.get(call), lifecycle::runtime(call)) else {
        return Ok(());
    };
    let is_wanted = |kind| {
        let registrations = audience.registrations.borrow();
        (registrations.iter()).any(|it| it.value.kind == kind && it.value.callback().is_some())
    };
    let (engine, wanted) = (runtime.engine(), IncidentKind::ALL.map(is_wanted));
    engine.with_journal(|journal| journal.wanted = wanted);
    if wanted.contains(&true) && !audience.has_task.replace(true) {
        let entry = Entry {
            abi: call.abi(),
            large: false,
        };
        engine.free_request(engine.spawn(None, serve(engine, entry))?)?;
    }
    Ok(())
}

async fn serve(engine: &'static Engine, entry: Entry) -> Result<Status> {
    let has_work =
        || engine.with_journal(|it| !it.entries.is_empty() || !it.wanted.contains(&true));
    let mut is_over = false;
    while !is_over {
        engine.until(has_work).await;
        let interrupted = engine.call_name();
        Call::run(&"an event", entry, Subject::NO_HANDLER, true, |call| {
            deliver(call);
            is_over = !engine.with_journal(|journal| journal.wanted.contains(&true));
            AUDIENCE.get(call).has_task.set(!is_over);
            Ok(())
        });
        engine.set_call(interrupted);
        // Incidents are left if a callback is running further up, or in another thread.
        let mut has_paused = false;
        engine
            .until(|| std::mem::replace(&mut has_paused, true) || is_over)
            .await;
    }
    Ok(Status::EMPTY)
}

/// Runs the callbacks that are due, unless some are running.
fn deliver(call: &Call) {
    let audience = AUDIENCE.get(call);
    if audience.is_in_callback.replace(true) {
        return;
    }
    if let Some(engine) = lifecycle::runtime(call).map(|runtime| runtime.engine()) {
        let taken = engine.with_journal(|journal| {
            (
                std::mem::take(&mut journal.entries),
                std::mem::take(&mut journal.dropped),
            )
        });
        taken
            .0
            .into_iter()
            .for_each(|incident| announce(call, incident));
        for (kind, count) in IncidentKind::ALL.into_iter().zip(taken.1) {
            if count != 0 {
                announce_dropped(call, kind, count);
            }
        }
    }
    audience.is_in_callback.set(false);
    for (on_free, handle, data) in audience.farewells.take() {
        // SAFETY: the program gave this function for this purpose.
        call.call_out(|| unsafe { on_free(handle, call.value(MPI_T_CB_REQUIRE_NONE), data) });
    }
}

fn listeners(call: &Call, kind: IncidentKind) -> Vec<Rc<Object<Registration>>> {
    let registrations = AUDIENCE.get(call).registrations.borrow();
    let of_kind = registrations.iter().filter(|it| it.value.kind == kind);
    of_kind.cloned().collect()
}

fn announce(call: &Call, incident: Incident) {
    let instances = INSTANCES.table.get(call);
    let instance = instances.insert(incident, INSTANCES.first_generation);
    let instance = instance.expect("there is one at a time").handle;
    let safety = call.value(MPI_T_CB_REQUIRE_NONE);
    for listener in listeners(call, incident.kind) {
        if let Some((on_event, data)) = listener.value.callback() {
            // SAFETY: the program gave this function for this purpose.
            call.call_out(|| unsafe { on_event(instance, listener.handle, safety, data) });
        }
    }
    instances.remove(instance);
}

fn announce_dropped(call: &Call, kind: IncidentKind, count: u64) {
    let safety = call.value(MPI_T_CB_REQUIRE_NONE);
    for listener in listeners(call, kind) {
        let Object { handle, value, .. } = &*listener;
        if let Some((on_dropped, (_, data))) = value.on_dropped.get().zip(value.callback()) {
            // SAFETY: the program gave this function for this purpose.
            call.call_out(|| unsafe { on_dropped(count as i64, *handle, 0, safety, data) });
        }
    }
}

pub fn handle_alloc(call: &Call, index: Int, _object: Address) -> Result<RawHandle> {
    let registration = Registration {
        kind: *entry(call, &IncidentKind::ALL, index)?,
        callbacks: Default::default(),
        on_dropped: Cell::new(None),
    };
    let object = HANDLES.insert(call, registration)?;
    let handle = RawHandle(object.handle);
    AUDIENCE.get(call).registrations.borrow_mut().push(object);
    Ok(handle)
}

pub fn handle_free(call: &Call, handle: Address, data: Address, on_free: Callback) -> Result<()> {
    let (audience, handle) = (AUDIENCE.get(call), handle.pointer.addr());
    deliver(call);
    let freed = HANDLES.remove(call, handle)?;
    freed.value.callbacks.iter().for_each(|it| it.set(None));
    (audience.registrations.borrow_mut()).retain(|it| it.handle != handle);
    // SAFETY: the type is that of the parameter.
    let farewell = unsafe { on_free.function() }.map(|on_free| (on_free, handle, data.pointer));
    audience.farewells.borrow_mut().extend(farewell);
    deliver(call);
    listen(call)
}

/// Ends every registration, as the interface is finalized.
pub(super) fn dismiss_all(call: &Call) {
    deliver(call);
    for registration in AUDIENCE.get(call).registrations.take() {
        HANDLES.table.get(call).remove(registration.handle);
    }
    listen(call).expect("with no registration it starts nothing");
}

fn level_of(call: &Call, safety: Int) -> Result<usize> {
    let level = SAFETY_LEVELS.iter().position(|level| safety.is(level));
    level.ok_or_else(|| refuse(call, MPI_T_ERR_INVALID))
}

pub fn register_callback(
    call: &Call,
    handle: Address,
    safety: Int,
    data: Address,
    on_event: Callback,
) -> Result<()> {
    let registration = HANDLES.get(call, handle.pointer.addr())?;
    // SAFETY: the type is that of the parameter.
    let callback = unsafe { on_event.function() }.map(|on_event| (on_event, data.pointer));
    // What has happened so far is for the callbacks that were there.
    deliver(call);
    registration.value.callbacks[level_of(call, safety)?].set(callback);
    listen(call)
}

pub fn set_dropped_handler(call: &Call, handle: Address, on_dropped: Callback) -> Result<()> {
    let registration = HANDLES.get(call, handle.pointer.addr())?;
    // SAFETY: the type is that of the parameter.
    (registration.value.on_dropped).set(unsafe { on_dropped.function() });
    Ok(())
}

/// No hint applies to a registration or to a callback, so none is kept.
pub fn set_hints(call: &Call, handle: Address) -> Result<()> {
    HANDLES.get(call, handle.pointer.addr()).map(drop)
}

pub fn get_hints(call: &Call, handle: Address) -> Result<Info> {
    set_hints(call, handle).map(|()| Info::default())
}

pub fn set_callback_hints(call: &Call, handle: Address, safety: Int) -> Result<()> {
    set_hints(call, handle)?;
    level_of(call, safety).map(drop)
}

pub fn get_callback_hints(call: &Call, handle: Address, safety: Int) -> Result<Info> {
    set_callback_hints(call, handle, safety).map(|()| Info::default())
}
