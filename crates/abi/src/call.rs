//! A call in progress, and the state that only a call may touch.

use std::cell::Cell;
use std::ffi::c_int;

use weft_core::{Engine, Entered, Gate};

use crate::bodies::{errhandler, lifecycle};
use crate::prelude::*;
use crate::{Abi, Entry, raise};

pub static GATE: Gate = Gate::new();

/// A global that is reached only from inside the gate.
pub struct Gated<T>(T);

// SAFETY: `get` needs a `Call`, which holds the gate and stays on its thread. A wait or a callback
// opens the gate, so no `RefCell` in here may be borrowed across one.
unsafe impl<T> Sync for Gated<T> {}

impl<T> Gated<T> {
    pub const fn new(value: T) -> Self {
        Self(value)
    }

    #[inline(always)]
    pub fn get<'c>(&'static self, _: &'c Call) -> &'c T {
        &self.0
    }

    /// `stay` is in [`GATE`].
    #[inline(always)]
    pub fn during<'c>(&'static self, _stay: &'c Entered<'static>) -> &'c T {
        &self.0
    }
}

type FindMeta = fn(&Call, usize) -> Option<Rc<Meta>>;

/// The handle whose error handler applies to a call. It is looked up only if the call fails.
#[derive(Clone, Copy)]
pub struct Subject {
    find: Option<FindMeta>,
    handle: usize,
}

impl Subject {
    pub const NONE: Self = Self {
        find: Some(|_, _| None),
        handle: 0,
    };
    pub const NO_HANDLER: Self = Self {
        find: None,
        handle: 0,
    };

    #[inline(always)]
    pub fn of<T: Kind>(handle: usize) -> Self {
        let find: FindMeta = |call, raw| {
            let own = Handle::<T>::new(call, "", raw).meta().ok().cloned();
            own.or_else(|| T::null_meta(call))
        };
        Self {
            find: Some(find),
            handle,
        }
    }

    /// The error handler that a call is given for the `T` that it makes, and for its own errors.
    pub fn given<T: Kind>(handler: usize) -> Self {
        let find: FindMeta = |call, raw| {
            let handler = errhandler::suitable::<T>(&Handle::new(call, "", raw)).ok()?;
            let nobody = Meta::new(T::NULL.of(call.abi()) as usize);
            nobody.errhandler.replace(Some(handler));
            Some(Rc::new(nobody))
        };
        Self {
            find: Some(find),
            handle: handler,
        }
    }

    pub fn meta(self, call: &Call) -> Option<Rc<Meta>> {
        self.find?(call, self.handle)
    }
}

pub struct Call {
    name: &'static &'static str,
    entry: Entry,
    subject: Subject,
    /// Replaces the subject, once the body knows better.
    blamed: Cell<Option<Rc<Meta>>>,
    /// If not zero, the code that a failure returns.
    exact_code: Cell<c_int>,
    // Last, so that the other fields are dropped inside the gate.
    _entered: Entered<'static>,
}

impl Call {
    /// Runs `body` inside the gate, and gives any error to the handler.
    #[inline(always)]
    pub fn run(
        name: &'static &'static str,
        entry: Entry,
        subject: Subject,
        anytime: bool,
        body: impl FnOnce(&Self) -> Result<()>,
    ) -> c_int {
        let (blamed, exact_code) = Default::default();
        let call = Self {
            _entered: GATE.enter(),
            name,
            entry,
            subject,
            blamed,
            exact_code,
        };
        match call.running_engine() {
            Some(engine) => engine.set_call(name),
            None if anytime => {}
            None => return raise::raise(&call, lifecycle::not_running(&call)),
        }
        match body(&call) {
            Ok(()) => 0,
            Err(error) => raise::raise(&call, error),
        }
    }

    /// One copy of [`run`](Self::run) for all procedures that are not marked `@hot`.
    #[inline(never)]
    pub fn run_shared(
        name: &'static &'static str,
        entry: Entry,
        subject: Subject,
        anytime: bool,
        body: &dyn Fn(&Self) -> Result<()>,
    ) -> c_int {
        Self::run(name, entry, subject, anytime, body)
    }

    #[inline(always)]
    pub fn abi(&self) -> Abi {
        self.entry.abi
    }

    /// Whether the program called the large-count form.
    #[inline(always)]
    pub fn is_large(&self) -> bool {
        self.entry.large
    }

    #[inline(always)]
    pub fn value(&self, constant: &Constant) -> c_int {
        constant.of(self.abi()) as c_int
    }

    /// The value of a constant such as `MPI_MAX_OBJECT_NAME`.
    pub fn limit(&self, constant: &Constant) -> usize {
        constant.of(self.abi()) as usize
    }

    #[inline(always)]
    pub fn running_engine(&self) -> Option<&'static Rc<Engine>> {
        lifecycle::ENGINE.get(self).get()
    }

    /// For a procedure that is not marked `@anytime`.
    #[inline(always)]
    pub fn engine(&self) -> &'static Rc<Engine> {
        self.running_engine().expect("checked as the call began")
    }

    /// Runs a function of the program's with the gate open, since it may wait for another thread.
    pub fn call_out<T>(&self, callback: impl FnOnce() -> T) -> T {
        match self.running_engine() {
            Some(engine) => engine.call_out(callback),
            None => callback(),
        }
    }

    /// Runs a callback whose error code becomes the call's own.
    pub fn call_back(&self, what: &str, callback: impl FnOnce() -> c_int) -> Result<()> {
        match self.call_out(callback) {
            0 => Ok(()),
            code => {
                self.fail_with(code);
                Err(error!(Other, "{what} returned {code}"))
            }
        }
    }

    /// Makes a failure of this call return exactly `code`.
    pub fn fail_with(&self, code: c_int) {
        self.exact_code.set(code);
    }

    pub fn take_exact_code(&self) -> Option<c_int> {
        Some(self.exact_code.take()).filter(|&code| code != 0)
    }

    /// Makes a failure of this call go to the handler of `owner`.
    pub fn blame(&self, owner: Rc<Meta>) {
        self.blamed.set(Some(owner));
    }

    pub fn has_handler(&self) -> bool {
        self.subject.find.is_some()
    }

    /// The object whose handler applies, if there is a valid one.
    pub fn subject(&self) -> Option<Rc<Meta>> {
        let blamed = self.blamed.take();
        self.blamed.set(blamed.clone());
        blamed.or_else(|| self.subject.meta(self))
    }

    /// `text`, after the names of the call and the rank.
    pub fn locate(&self, text: &str) -> String {
        let (name, suffix) = (self.name, if self.is_large() { "_c" } else { "" });
        match lifecycle::runtime(self) {
            Some(runtime) => format!("{name}{suffix} on rank {}: {text}", runtime.job().rank()),
            None => format!("{name}{suffix}: {text}"),
        }
    }
}
