//! `mpiexec --check`: finds errors in the program's use of MPI as it runs (docs/checking.md).
//!
//! The checker makes the program run as the strictest MPI would: a standard send ends only once it
//! is matched, and a collective only once all ranks have called it. Ranks tell each other of their
//! calls in memos. Whatever a call can wait for is preceded by a memo, so when all ranks wait and no
//! memo is under way, the job is deadlocked for certain.
//!
//! The modules of [`hooks`] read the calls. The others keep a part of the [`State`] each, and do not
//! wait. A rank is always one of the job, and never of a communicator.

mod agreement;
mod clock;
mod conflicts;
mod deadlock;
mod findings;
mod hooks;
mod leaks;
mod loans;
mod matching;
mod memo;
mod role;
mod signature;
mod state;
mod threads;
mod waits;

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::task::Poll;

use weft_core::{Engine, Error, HelperHold, Result, Runtime};

use self::findings::{Class, Place};
use self::role::Role;
use self::state::State;
use crate::{Call, Observer, Outcome, Proceed, procedures};

pub(crate) struct Checker {
    runtime: &'static Runtime,
    /// Never borrowed while the engine polls, since that runs the task that serves memos.
    state: Rc<RefCell<State>>,
    /// By procedure.
    roles: Vec<Role>,
    /// Other ranks wait for this one's answers while it computes.
    _helper: HelperHold,
}

impl Checker {
    pub fn start(runtime: &'static Runtime) -> Self {
        let engine = runtime.engine();
        let state = Rc::new(RefCell::new(State::new(runtime)));
        let served = state.clone();
        engine.detach(std::future::poll_fn(move |_| {
            let mut state = served.borrow_mut();
            if state.has_finished {
                return Poll::Ready(());
            }
            state.serve();
            state.look_for_deadlock();
            Poll::Pending
        }));
        Self {
            runtime,
            state,
            roles: procedures().iter().map(Role::of).collect(),
            _helper: engine.hold_helper(),
        }
    }

    fn engine(&self) -> &Engine {
        self.runtime.engine()
    }

    fn state(&self) -> RefMut<'_, State> {
        self.state.borrow_mut()
    }

    fn place(&self, call: &Call) -> Place {
        Place {
            rank: self.engine().me().0,
            procedure: call.index() as u16,
            site: call.site().0,
        }
    }

    fn wait_until(&self, mut done: impl FnMut(&mut State) -> bool) {
        self.engine().wait_until(|| done(&mut self.state()));
    }

    /// The program's next step may be to crash, so a finding is printed before its call returns.
    fn await_findings(&self) {
        self.wait_until(|state| !state.findings.are_pending());
    }
}

impl Observer for Checker {
    fn around(&self, call: &Call, proceed: Proceed) -> Outcome {
        let freed = leaks::handle_to_free(call);
        let outcome = self.dispatch(self.roles[call.index()], call, proceed);
        if outcome.succeeded() {
            let place = || self.place(call);
            self.state().objects.follow(call, freed, place);
        }
        self.await_findings();
        outcome
    }

    fn failed(&self, call: &Call, error: &Error, fatal: bool) {
        // The tool interface answers ordinary questions with error codes.
        if call.procedure().no_handler {
            return;
        }
        let place = self.place(call);
        let class = if fatal {
            Class::Failure
        } else {
            Class::Handled
        };
        let mut state = self.state();
        state.last_failure = Some(error.class());
        let key = (place, error.class());
        (state.findings).report(class, key, format_args!("{place}: {error}"));
        let meetings = state.waits.awaited_meetings();
        drop(state);
        self.await_findings();
        // A nonblocking collective may have failed for a mismatch that its meeting is about to name.
        if fatal {
            self.hold(place, meetings);
        }
    }

    fn finish(&self) -> Result<()> {
        self.meet_world();
        // Memos that took another way than the meeting's may still be unread.
        self.engine().progress();
        self.state().audit();
        self.await_findings();
        self.meet_world();
        self.engine().progress();
        self.await_findings();
        self.state().has_finished = true;
        Ok(())
    }

    fn conclude(&self) {
        self.state().findings.end_job_if_any_error();
    }
}
