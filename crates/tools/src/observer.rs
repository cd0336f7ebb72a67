//! The interface of a tool, and the set of those that are switched on.

use std::time::Instant;

use weft_core::{Error, Result, Runtime};

use crate::Call;
use crate::check::Checker;
use crate::record::Recorder;
use crate::source::Callers;

/// A tool. It is always called inside the rank's gate.
///
/// Waits and the program's callbacks open the gate, and other calls are then observed, on this
/// thread or another. So nothing may stay borrowed across [`Proceed::run`] or a wait.
pub trait Observer {
    /// Wraps a call: what comes before `proceed.run()` sees the inputs, and what comes after it
    /// sees the outputs too. The arguments have not been checked.
    ///
    /// The call that starts the rank is shown only once it has run. Earlier calls, and the
    /// procedures that return a value in place of an error code, are not shown.
    fn around(&self, call: &Call, proceed: Proceed) -> Outcome;

    /// The call has failed, and its error handler is next. If `fatal`, that ends the job.
    fn failed(&self, _call: &Call, _error: &Error, _fatal: bool) {}

    /// The rank is about to leave the job, and can still communicate. Every rank gets here: within
    /// `MPI_Finalize` after the attributes' callbacks, or at exit if it has used only sessions. No
    /// call is shown after this.
    fn finish(&self) -> Result<()> {
        Ok(())
    }

    /// All tools have finished, so this may end the job.
    fn conclude(&self) {}
}

/// The rest of a call: the tools further in, and then the procedure itself.
pub struct Proceed<'a> {
    call: &'a Call<'a>,
    inner: &'a [Box<dyn Observer>],
    procedure: &'a dyn Fn() -> i32,
}

impl Proceed<'_> {
    #[inline]
    pub fn run(self) -> Outcome {
        match self.inner.split_first() {
            Some((next, inner)) => next.around(self.call, Self { inner, ..self }),
            None => Outcome((self.procedure)()),
        }
    }
}

/// What a call returns to the program.
#[derive(Clone, Copy, Debug)]
pub struct Outcome(i32);

impl Outcome {
    pub fn succeeded(self) -> bool {
        self.0 == 0
    }

    /// The error code, as the program's ABI has it.
    pub fn code(self) -> i32 {
        self.0
    }
}

/// The tools of one rank.
pub struct Tools {
    /// Outermost first.
    observers: Vec<Box<dyn Observer>>,
    pub(crate) callers: Callers,
}

impl Tools {
    /// Starts the tools that the settings ask for, if any. They may wait for the other ranks.
    /// `began` is when the call that started the rank did.
    pub fn start(runtime: &'static Runtime, began: Instant) -> Result<Option<Self>> {
        let mut observers: Vec<Box<dyn Observer>> = Vec::new();
        let settings = runtime.engine().settings();
        if settings.profile || !settings.trace.is_empty() {
            observers.push(Box::new(Recorder::start(runtime, began)?));
        }
        if settings.check {
            observers.push(Box::new(Checker::start(runtime)));
        }
        Ok((!observers.is_empty()).then(|| Self {
            observers,
            callers: Callers::default(),
        }))
    }

    /// Shows `call` to each tool, around `procedure`, and returns the code that it gave.
    #[inline]
    pub fn observe(&self, call: &Call, procedure: &dyn Fn() -> i32) -> i32 {
        let inner = &self.observers;
        let proceed = Proceed {
            call,
            inner,
            procedure,
        };
        proceed.run().code()
    }

    pub fn failed(&self, call: &Call, error: &Error, fatal: bool) {
        for observer in &self.observers {
            observer.failed(call, error, fatal);
        }
    }

    /// Innermost first: that is the checker, which must see ranks that never get here. A failure
    /// stops none of the others, for which other ranks would wait.
    pub fn finish(&self) -> Result<()> {
        let results: Vec<_> = self.observers.iter().rev().map(|it| it.finish()).collect();
        self.observers.iter().for_each(|it| it.conclude());
        results.into_iter().collect()
    }
}
