//! Starting and ending (MPI 5.0, 11.2 and 11.6).

use std::cell::Cell;
use std::ffi::c_int;
use std::io::Write;
use std::thread::{self, ThreadId};

use weft_core::{Engine, Runtime};

use crate::call::GATE;
use crate::objects;
use crate::prelude::*;

const THREAD_LEVELS: [&Constant; 4] = [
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
/// Present while the program may communicate.
pub static ENGINE: Gated<Cell<Option<&'static Rc<Engine>>>> = Gated::new(Cell::new(None));

pub fn runtime(call: &Call) -> Option<&'static Runtime> {
    RUNTIME.get(call).get()
}

/// The runtime, while `MPI_COMM_WORLD` and `MPI_COMM_SELF` exist.
pub fn world(call: &Call) -> Option<&'static Runtime> {
    runtime(call).filter(|_| matches!(WORLD.get(call).get(), World::Running { .. }))
}

pub fn thread_level(call: &Call) -> &'static Constant {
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

fn start(call: &Call, level: &'static Constant) -> Result<()> {
    match WORLD.get(call).get() {
        World::NotStarted => {}
        World::Running { .. } => return Err(error!(Other, "MPI is already initialized")),
        World::Finalized => return Err(not_running(call)),
    }
    let runtime = Box::leak(Box::new(Runtime::start(&GATE)?));
    RUNTIME.get(call).set(Some(runtime));
    ENGINE.get(call).set(Some(runtime.engine()));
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
    runtime.finalize()?;
    ENGINE.get(call).set(None);
    WORLD.get(call).set(World::Finalized);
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
