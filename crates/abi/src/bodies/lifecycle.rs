//! Starting and ending (MPI 5.0, 11.2 and 11.6).
//!
//! `MPI_Init` and each session are users of one runtime, which the first of them starts.

use std::cell::Cell;
use std::ffi::c_int;
use std::io::Write;
use std::sync::OnceLock;
use std::thread::{self, ThreadId};

use weft_core::{Engine, Runtime};

use crate::Entry;
use crate::bodies::tool::{control, listener};
use crate::call::{GATE, Subject};
use crate::prelude::*;
use crate::{hooks, objects};

pub const THREAD_LEVELS: [&Constant; 4] = [
    MPI_THREAD_SINGLE,
    MPI_THREAD_FUNNELED,
    MPI_THREAD_SERIALIZED,
    MPI_THREAD_MULTIPLE,
];

#[derive(Clone, Copy)]
enum World {
    NotStarted,
    Running {
        main_thread: ThreadId,
        level: &'static Constant,
    },
    Finalized,
}

static WORLD: Gated<Cell<World>> = Gated::new(Cell::new(World::NotStarted));
/// Never dropped: handles that the program did not free still refer to it.
static RUNTIME: Gated<Cell<Option<&'static Runtime>>> = Gated::new(Cell::new(None));
static OPEN_SESSIONS: Gated<Cell<usize>> = Gated::new(Cell::new(0));
/// Set once any session was opened: another may follow, so the job is left only at exit.
static AT_EXIT: OnceLock<(u32, Entry)> = OnceLock::new();
/// Present while the program may communicate.
pub static ENGINE: Gated<Cell<Option<&'static Rc<Engine>>>> = Gated::new(Cell::new(None));

pub fn runtime(call: &Call) -> Option<&'static Runtime> {
    RUNTIME.get(call).get()
}

/// The runtime, while `MPI_COMM_WORLD` and `MPI_COMM_SELF` exist.
pub fn world(call: &Call) -> Option<&'static Runtime> {
    runtime(call).filter(|_| matches!(WORLD.get(call).get(), World::Running { .. }))
}

fn thread_level(call: &Call) -> &'static Constant {
    match WORLD.get(call).get() {
        World::Running { level, .. } => level,
        _ => MPI_THREAD_MULTIPLE,
    }
}

#[cold]
pub fn not_running(call: &Call) -> Error {
    match WORLD.get(call).get() {
        World::Finalized => error!(Other, "called after MPI_Finalize"),
        _ => error!(Other, "called before MPI_Init"),
    }
}

/// Prints `message` and ends every rank.
pub fn end_job(call: &Call, message: &str, code: c_int) -> ! {
    // One write keeps the line whole. There is nowhere to report its failure.
    let _ = std::io::stderr().write_all(format!("weft: {message}\n").as_bytes());
    match runtime(call) {
        Some(runtime) => runtime.job().abort(code),
        None => std::process::exit(weft_bootstrap::exit_status(code).into()),
    }
}

fn run_engine(call: &Call) -> Result<()> {
    let runtime = match runtime(call) {
        Some(runtime) => runtime,
        None => Box::leak(Box::new(Runtime::start_with(
            &GATE,
            control::fix_settings(call)?,
        )?)),
    };
    RUNTIME.get(call).set(Some(runtime));
    ENGINE.get(call).set(Some(runtime.engine()));
    listener::listen(call)
}

fn stop_engine_if_unused(call: &Call) {
    if OPEN_SESSIONS.get(call).get() == 0 && world(call).is_none() {
        ENGINE.get(call).set(None);
    }
}

pub fn open_session(call: &Call) -> Result<()> {
    if let Some(left) = runtime(call).filter(|_| AT_EXIT.get().is_none())
        && finalized(call)?
        && let Some(fresh) = left.come_back(&GATE)?
    {
        RUNTIME.get(call).set(Some(Box::leak(Box::new(fresh))));
    }
    run_engine(call)?;
    OPEN_SESSIONS.get(call).update(|count| count + 1);
    let entry = Entry {
        abi: call.abi(),
        large: false,
    };
    if AT_EXIT.set((std::process::id(), entry)).is_ok() {
        // SAFETY: the library is never unloaded. If this fails, the launcher reports the exit.
        unsafe { libc::atexit(leave_at_exit) };
    }
    Ok(())
}

pub fn close_session(call: &Call) {
    let is_last = OPEN_SESSIONS.get(call).get() == 1 && world(call).is_none();
    if is_last && let Some(runtime) = runtime(call) {
        runtime.settle_alone();
    }
    OPEN_SESSIONS.get(call).update(|count| count - 1);
    stop_engine_if_unused(call);
}

extern "C" fn leave_at_exit() {
    // A forked child is no rank.
    if let Some(&(_, entry)) = AT_EXIT
        .get()
        .filter(|(rank, _)| *rank == std::process::id())
    {
        Call::run(&"exit", entry, Subject::NO_HANDLER, true, |call| {
            if let (Some(runtime), None) = (runtime(call), call.running_engine()) {
                hooks::finish(call);
                runtime.leave();
            }
            Ok(())
        });
    }
}

fn start(call: &Call, level: &'static Constant) -> Result<()> {
    match WORLD.get(call).get() {
        World::NotStarted => {}
        World::Running { .. } => return Err(error!(Other, "MPI is already initialized")),
        World::Finalized => return Err(not_running(call)),
    }
    run_engine(call)?;
    WORLD.get(call).set(World::Running {
        main_thread: thread::current().id(),
        level,
    });
    Ok(())
}

pub fn init(call: &Call, _argc: IntPlace, _argv: Address) -> Result<()> {
    start(call, MPI_THREAD_SINGLE)
}

/// The gate makes every level safe, so the program gets the one that it asks for.
pub fn init_thread(
    call: &Call,
    _argc: IntPlace,
    _argv: Address,
    required: Int,
) -> Result<&'static Constant> {
    let level = THREAD_LEVELS.into_iter().find(|level| required.is(level));
    let level = level.ok_or_else(|| error!(Arg, "{required} is not a thread level"))?;
    start(call, level).map(|()| level)
}

pub fn finalize(call: &Call) -> Result<()> {
    let runtime = world(call).ok_or_else(|| not_running(call))?;
    for comm in [MPI_COMM_SELF, MPI_COMM_WORLD] {
        let comm = Handle::<objects::Comm>::new(call, comm.name, call.value(comm) as usize);
        attribute::delete_all(call, comm.meta()?)?;
    }
    // Even with a session open, since other ranks may have none.
    hooks::finish(call);
    runtime.settle_world()?;
    if AT_EXIT.get().is_none() {
        runtime.leave();
    }
    WORLD.get(call).set(World::Finalized);
    stop_engine_if_unused(call);
    Ok(())
}

pub fn initialized(call: &Call) -> Result<bool> {
    Ok(!matches!(WORLD.get(call).get(), World::NotStarted))
}

pub fn finalized(call: &Call) -> Result<bool> {
    Ok(matches!(WORLD.get(call).get(), World::Finalized))
}

pub fn query_thread(call: &Call) -> Result<&'static Constant> {
    Ok(thread_level(call))
}

pub fn is_thread_main(call: &Call) -> Result<bool> {
    let me = thread::current().id();
    Ok(matches!(WORLD.get(call).get(), World::Running { main_thread, .. } if main_thread == me))
}

/// Ends the whole job, whatever the communicator.
pub fn abort(call: &Call, _comm: &Handle<objects::Comm>, code: c_int) -> Result<()> {
    end_job(
        call,
        &call.locate(&format!("the program aborts with code {code}")),
        code,
    )
}
