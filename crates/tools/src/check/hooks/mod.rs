//! What the checker does around each kind of call.
//!
//! The arguments are not checked yet. A call whose arguments cannot be read is left to fail.

mod collective;
mod data;
mod flows;
mod p2p;
mod request;
mod rma;

use std::time::{Duration, Instant};

use smallvec::smallvec;

pub use self::request::Tracked;
use super::Checker;
use super::findings::Place;
use super::role::Role;
use super::waits::{Manner, Need, Needs};
use crate::{Call, Outcome, Proceed};

/// For how long a send is held while its receiver is busy outside MPI. That rank may be waiting for
/// the sender by other means, such as a file.
const PATIENCE: Duration = Duration::from_secs(5);

impl Checker {
    pub(super) fn dispatch(&self, role: Role, call: &Call, proceed: Proceed) -> Outcome {
        match role {
            Role::Send(..) | Role::Receive(_) | Role::SendReceive(_) => {
                self.transfer(role, call, proceed)
            }
            Role::Probe(manner) => self.probe(manner, call, proceed),
            Role::MatchedReceive(timing) => self.receive_matched(timing, call, proceed),
            Role::Start => self.start_requests(call, proceed),
            Role::Complete(manner) => self.complete(manner, call, proceed),
            Role::Inspect => self.inspect(call, proceed),
            Role::Cancel => self.cancel(call, proceed),
            Role::FreeRequest => self.free_request(call, proceed),
            Role::OtherRequest(timing) => self.make_other_request(timing, call, proceed),
            Role::Collective(flow, timing) => self.collective(flow, timing, call, proceed),
            Role::Access(effect) => self.access(effect, call, proceed),
            Role::Window(what) => self.synchronise(what, call, proceed),
            Role::FreeComm => {
                let (comm, outcome) = (call.at(0).comm(), proceed.run());
                if let Some(comm) = comm.filter(|_| outcome.succeeded()) {
                    self.state().meetings.forget(&comm);
                }
                outcome
            }
            Role::Unannounced => self.unfollowed(Need::Unannounced, call, proceed),
            Role::Blurring => self.unfollowed(Need::Unknown, call, proceed),
            Role::Init => {
                let is_threaded = call.at(2).is("MPI_THREAD_MULTIPLE");
                self.state().waits.is_threaded |= is_threaded;
                proceed.run()
            }
            Role::Finalize => {
                self.state().last_call = Some(self.place(call));
                proceed.run()
            }
            Role::OpenSession | Role::CloseSession => {
                let outcome = proceed.run();
                if outcome.succeeded() {
                    let mut state = self.state();
                    let change = if let Role::OpenSession = role { 1 } else { -1 };
                    state.open_sessions = state.open_sessions.saturating_add_signed(change);
                    state.waits.is_threaded = true;
                    state.last_call = Some(self.place(call));
                }
                outcome
            }
            Role::Local => proceed.run(),
        }
    }

    /// Runs a call that may wait for `needs`.
    fn blocked<T>(&self, place: Place, manner: Manner, needs: Needs, run: impl FnOnce() -> T) -> T {
        let id = self.state().waits.begin(place, manner, needs);
        let result = run();
        self.state().waits.end(id);
        result
    }

    fn unfollowed(&self, need: Need, call: &Call, proceed: Proceed) -> Outcome {
        let needs = smallvec![(need, None)];
        let outcome = self.blocked(self.place(call), Manner::All, needs, || proceed.run());
        self.state().timeline.blur();
        outcome
    }

    /// Keeps a call from the program until its needs are met, as any MPI might.
    pub(super) fn hold(&self, place: Place, mut needs: Needs) {
        let state = self.state();
        needs.retain(|it| !state.is_met(it.0));
        drop(state);
        if needs.is_empty() {
            return;
        }
        let since = Instant::now();
        self.blocked(place, Manner::Held, needs.clone(), || {
            for (need, _) in needs {
                self.wait_until(|state| {
                    if let Need::Match(sent) = need
                        && !state.is_met(need)
                        && since.elapsed() > PATIENCE
                    {
                        state.waits.exempt.insert(sent.site);
                    }
                    state.is_met(need)
                });
            }
        });
    }

    /// Waits until what this rank has told another cannot be overtaken, and does not pile up.
    fn await_departure(&self, to: u32) {
        let engine = self.engine();
        engine.wait_until(|| engine.memos_have_left(weft_core::Process(to)));
    }
}
