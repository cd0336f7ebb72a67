//! The way from an exported function to the tools.
//!
//! Each exported function tests [`WATCHING`], and jumps to its plain form if that is off. Otherwise
//! [`observe`] gets its arguments as words, shows them to the tools, and calls the plain form.

mod entry;
mod view;

use std::cell::{Cell, OnceCell};
use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

#[cfg(target_arch = "x86_64")]
pub use entry::trampoline;
use smallvec::SmallVec;
pub use weft_tools::{Frame, MAX_ARGUMENTS};
use weft_tools::{Signature, Tools};

use crate::bodies::lifecycle;
use crate::call::Subject;
use crate::prelude::*;
use crate::table::CAPACITY;
use crate::{Abi, Entry};

/// On until the rank has started and the settings are known, and then while a tool runs. It is only
/// a hint, read and written without ordering: the gate guards [`STATE`].
pub static WATCHING: AtomicBool = AtomicBool::new(true);

#[derive(Clone, Copy)]
enum State {
    NotStarted,
    Watching(&'static Watch),
    Off,
}

struct Watch {
    tools: Tools,
    /// For each procedure, those of its plain and its large-count form.
    signatures: Vec<[OnceCell<Signature>; 2]>,
}

static STATE: Gated<Cell<State>> = Gated::new(Cell::new(State::NotStarted));

thread_local! {
    /// The innermost observed call of this thread, or null.
    static CURRENT: Cell<*const weft_tools::Call<'static>> = const { Cell::new(std::ptr::null()) };
}

pub type Arguments = [usize; MAX_ARGUMENTS];

/// Which exported function was called. `weft_spec` generates these numbers.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Function(u32);

impl Function {
    pub const fn new(procedure: u16, arguments: u8, Entry { abi, large }: Entry) -> Self {
        let [low, high] = procedure.to_le_bytes();
        let form = (abi as u8) << 1 | large as u8;
        Self(u32::from_le_bytes([low, high, arguments, form]))
    }

    pub const fn to_bits(self) -> u32 {
        self.0
    }

    fn procedure(self) -> usize {
        (self.0 as u16).into()
    }

    fn arguments(self) -> usize {
        self.0.to_le_bytes()[2].into()
    }

    fn entry(self) -> Entry {
        let form = self.0.to_le_bytes()[3];
        Entry {
            abi: [Abi::Standard, Abi::Mpich][usize::from(form >> 1 & 1)],
            large: form & 1 != 0,
        }
    }
}

/// Runs `plain` on the arguments, in sight of the tools.
///
/// # Safety
/// `arguments` and `frame` are those of a call to `function` that is in progress.
#[inline]
pub unsafe fn observe(
    function: Function,
    arguments: &mut Arguments,
    frame: Frame,
    plain: impl Fn(&Arguments) -> c_int,
) -> c_int {
    let (entry, mut code) = (function.entry(), 0);
    Call::run(&"a tool", entry, Subject::NO_HANDLER, true, |call| {
        let state = STATE.get(call);
        let mut done = None;
        if let State::NotStarted = state.get() {
            let began = Instant::now();
            done = Some(plain(arguments));
            start(call, began);
        }
        let plain = |arguments: &Arguments| done.unwrap_or_else(|| plain(arguments));
        code = match state.get() {
            // SAFETY: the caller's promise.
            State::Watching(watch) => unsafe {
                watch.show(call, function, arguments, frame, plain)
            },
            _ => plain(arguments),
        };
        Ok(())
    });
    code
}

/// Starts the tools, if the rank has just started.
#[cold]
fn start(call: &Call, began: Instant) {
    let state = STATE.get(call);
    let (State::NotStarted, Some(runtime)) = (state.get(), lifecycle::runtime(call)) else {
        return;
    };
    // Starting may wait, which lets other threads in.
    state.set(State::Off);
    match Tools::start(runtime, began) {
        Ok(None) => WATCHING.store(false, Relaxed),
        Ok(Some(tools)) => {
            let signatures = weft_tools::procedures().iter().map(|_| Default::default());
            let signatures = signatures.collect();
            let watch = Box::leak(Box::new(Watch { tools, signatures }));
            state.set(State::Watching(watch));
        }
        Err(error) => lifecycle::end_job(call, &error.to_string(), 1),
    }
}

impl Watch {
    /// # Safety
    /// As for [`observe`].
    #[inline]
    unsafe fn show(
        &'static self,
        call: &Call,
        function: Function,
        arguments: &mut Arguments,
        frame: Frame,
        plain: impl Fn(&Arguments) -> c_int,
    ) -> c_int {
        let (index, Entry { abi, large }) = (function.procedure(), function.entry());
        let signature = self.signatures[index][usize::from(large)]
            .get_or_init(|| Signature::new(index, weft_tools::Abi::ALL[abi as usize], large));
        if let Some(engine) = call.running_engine() {
            engine.set_call(signature.procedure().name);
        }

        let mut statuses = SmallVec::<[c_int; 64]>::new();
        if let Some((slot, count @ ..=CAPACITY)) = signature.statuses(arguments)
            && MPI_STATUS_IGNORE.is_at(arguments[slot] as *mut u8, abi)
        {
            statuses.resize(count * call.limit(MPI_F_STATUS_SIZE), 0);
            arguments[slot] = statuses.as_mut_ptr() as usize;
        }

        let view = view::View::new(call);
        // SAFETY: the caller's promise.
        let shown =
            unsafe { weft_tools::Call::new(signature, arguments, frame, &self.tools, &view) };
        CURRENT.with(|current| {
            let outer = current.replace((&raw const shown).cast());
            let code = self.tools.observe(&shown, &|| plain(arguments));
            current.set(outer);
            code
        })
    }
}

/// Tells the tools of an error that is about to go to its handler.
pub(crate) fn failed(call: &Call, error: &Error) {
    // SAFETY: `show` takes the pointer back before the call that it points to ends.
    let shown = unsafe { CURRENT.get().as_ref() };
    if let (State::Watching(watch), Some(shown)) = (STATE.get(call).get(), shown) {
        let fatal = call.has_handler() && crate::raise::is_fatal(call);
        watch.tools.failed(shown, error, fatal);
    }
}

/// Ends the tools, together with the other ranks.
pub(crate) fn finish(call: &Call) {
    WATCHING.store(false, Relaxed);
    if let State::Watching(watch) = STATE.get(call).replace(State::Off)
        && let Err(error) = watch.tools.finish()
    {
        // The program's own results are worth more than a tool's, so it goes on.
        eprintln!("weft: {error}");
    }
}
