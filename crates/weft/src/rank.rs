//! This process as a rank: its runtime, and the gate that every call passes.

use std::io::Write;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::Duration;

use weft_core::{Engine, Gate, Runtime, error};

use crate::mode::allow_buffering;
use crate::{Comm, Environment, Error, Result};

static GATE: Gate = Gate::new();
static RUNTIME: OnceLock<Gated<Runtime>> = OnceLock::new();
/// Whether the program may communicate. Relaxed throughout: it is used only inside the gate.
static RUNNING: AtomicBool = AtomicBool::new(false);

/// What a Rust program exits with after a panic.
const PANICKED: i32 = 101;

/// Proof that this thread is inside the gate.
pub(crate) struct Stay(PhantomData<*const ()>);

impl Stay {
    #[inline(always)]
    pub fn runtime(&self) -> &Runtime {
        let runtime = RUNTIME.get().expect("every object comes from `run`");
        runtime.get(self)
    }

    #[inline(always)]
    pub fn engine(&self) -> &Rc<Engine> {
        self.runtime().engine()
    }

    #[inline(always)]
    pub fn is_running(&self) -> bool {
        RUNNING.load(Relaxed)
    }
}

/// An object of the engine's, which is single-threaded.
pub(crate) struct Gated<T>(ManuallyDrop<T>);

// SAFETY: it is reached, cloned and dropped only inside the gate, which admits one thread at a time.
unsafe impl<T> Send for Gated<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Gated<T> {}

impl<T> Gated<T> {
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }

    #[inline(always)]
    pub fn get<'a>(&'a self, _: &'a Stay) -> &'a T {
        &self.0
    }
}

impl<T: Clone> Clone for Gated<T> {
    fn clone(&self) -> Self {
        inside(|stay| Self::new(self.get(stay).clone()))
    }
}

impl<T> Drop for Gated<T> {
    fn drop(&mut self) {
        // SAFETY: the value is not used again.
        inside(|_| unsafe { ManuallyDrop::drop(&mut self.0) });
    }
}

/// Runs `body`, and ends the job if it panics: unwinding would free buffers that are still in use.
#[inline(always)]
pub(crate) fn without_unwinding<T>(body: impl FnOnce() -> T) -> T {
    struct Guard;
    impl Drop for Guard {
        #[cold]
        fn drop(&mut self) {
            end_job("a panic left communication unfinished", PANICKED);
        }
    }
    let guard = Guard;
    let result = body();
    std::mem::forget(guard);
    result
}

/// Runs a `wait` that must precede the return of `outcome`. After an error the peers may never come,
/// so a long wait prints it.
#[inline(always)]
pub(crate) fn despite<R, T>(outcome: &Result<R>, wait: impl FnOnce() -> T) -> T {
    let _alarm = outcome.as_ref().err().map(print_unless_dropped);
    wait()
}

#[cold]
fn print_unless_dropped(error: &Error) -> mpsc::Sender<()> {
    let ((alarm, dropped), error) = (mpsc::channel(), error.to_string());
    // Without a thread the wait is only silent.
    let _ = std::thread::Builder::new().spawn(move || {
        if dropped.recv_timeout(Duration::from_secs(2)) == Err(mpsc::RecvTimeoutError::Timeout) {
            eprintln!("weft: waiting for other ranks before returning this error: {error}");
        }
    });
    alarm
}

/// Runs `body` inside the gate. That also works after the rank has left its job.
#[inline(always)]
pub(crate) fn inside<T>(body: impl FnOnce(&Stay) -> T) -> T {
    let _entered = GATE.enter();
    without_unwinding(
        #[inline(always)]
        || body(&Stay(PhantomData)),
    )
}

/// Runs the user's call `name`, which errors and the report of a hang then mention.
#[inline(always)]
pub(crate) fn call<T>(name: &'static str, body: impl FnOnce(&Stay) -> Result<T>) -> Result<T> {
    finish(
        name,
        #[inline(always)]
        |stay| match stay.is_running() {
            true => body(stay),
            false => Err(error!(Other, "called after weft::run has returned")),
        },
    )
}

/// As [`call`], for completing what has been started, which must never be refused.
#[inline(always)]
pub(crate) fn finish<T>(name: &'static str, body: impl FnOnce(&Stay) -> Result<T>) -> Result<T> {
    inside(
        #[inline(always)]
        |stay| {
            stay.engine().set_call(name);
            body(stay).map_err(|error| locate(stay, name, &error))
        },
    )
}

#[cold]
fn locate(stay: &Stay, name: &str, error: &Error) -> Error {
    let rank = stay.engine().me().0;
    Error::new(
        error.class(),
        format_args!("{name} on rank {rank}: {error}"),
    )
}

#[cold]
pub(crate) fn end_job(message: &str, code: i32) -> ! {
    // One write keeps the line whole. There is nowhere to report its failure.
    let _ = std::io::stderr().write_all(format!("weft: {message}\n").as_bytes());
    let _entered = GATE.enter();
    match RUNTIME.get() {
        Some(runtime) => runtime.0.job().abort(code),
        None => std::process::exit(weft_bootstrap::exit_status(code).into()),
    }
}

/// Ends every rank at once. mpiexec exits with the low byte of `code` (`MPI_Abort`).
///
/// ```should_panic
/// weft::launch(2, |world| match world.rank() {
///     0 => weft::abort(3),
///     _ => world.barrier(),
/// })?;
/// # Ok::<(), weft::Error>(())
/// ```
pub fn abort(code: i32) -> ! {
    let _ = std::io::stdout().flush();
    end_job(&format!("the program aborts with code {code}"), code)
}

/// Joins the job, runs `body` on the communicator of all its ranks, and leaves together with them.
///
/// The job is the one that mpiexec or srun has started. A program started alone is a job of one
/// rank; see [`launch`](crate::launch()) for more. A process can join only once.
///
/// If `body` fails or panics, the rank does not wait for the others, and the launcher ends them
/// when this process exits.
///
/// ```
/// weft::run(|world| {
///     assert_eq!((world.rank(), world.size()), (0, 1));
///     world.barrier()
/// })?;
/// # Ok::<(), weft::Error>(())
/// ```
pub fn run<T, E: From<Error>>(body: impl FnOnce(&Comm) -> Result<T, E>) -> Result<T, E> {
    let world = inside(|stay| {
        if RUNTIME.get().is_some() {
            return Err(error!(Other, "this process has joined its job already"));
        }
        let runtime = Runtime::start(&GATE)?;
        allow_buffering(runtime.engine(), None)?;
        let runtime = RUNTIME.get_or_init(|| Gated::new(runtime));
        RUNNING.store(true, Relaxed);
        Ok(&Environment::establish(runtime.get(stay)).world)
    })?;
    let value = body(world)?;
    call("the end of weft::run", |stay| {
        RUNNING.store(false, Relaxed);
        stay.runtime().settle_world()?;
        stay.runtime().leave();
        Ok(())
    })?;
    Ok(value)
}
