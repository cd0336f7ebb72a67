//! The life of a request (MPI 5.0, 3.7 to 3.9).

use smallvec::{SmallVec, smallvec};
use weft_core::{RequestId, RequestState};

use super::collective::Collective;
use super::data::{Buffers, Data};
use super::p2p::Transfer;
use crate::check::findings::{Class, Place};
use crate::check::loans::{LoanId, Use};
use crate::check::role::Timing;
use crate::check::state::State;
use crate::check::waits::{Manner, Need, Needs};
use crate::check::{Checker, leaks};
use crate::{Call, Direction, Outcome, Proceed};

/// What a request does when it starts.
pub enum Recipe {
    Transfer(Box<Transfer>),
    Collective(Box<Collective>),
    Access,
    Other,
}

/// Whether MPI may have written to an operation's buffers since they were sealed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stillness {
    /// Not while its receive has matched nothing.
    Unmatched,
    /// No: it had ended.
    Ended,
    /// They have no seals.
    Unsealed,
}

/// One run of a request.
pub struct Operation {
    pub needs: Needs,
    pub loans: SmallVec<[(LoanId, Use); 2]>,
    stillness: Stillness,
    /// The program has cancelled it, or has seen that it is complete.
    is_settled: bool,
}

pub struct Tracked {
    place: Place,
    is_persistent: bool,
    recipe: Recipe,
    /// `None` while it is inactive.
    operation: Option<Operation>,
}

/// The live requests that a call is given.
fn given_requests(call: &Call) -> SmallVec<[RequestId; 8]> {
    let (requests, count) = match call.named("request") {
        Some(one) => (one, 1),
        None => (call.at(1), call.at(0).count().unwrap_or(0)),
    };
    (0..count)
        .filter_map(|index| requests.request_at(index))
        .collect()
}

impl State {
    fn state_of(&self, request: RequestId) -> Option<RequestState> {
        self.post.engine.request_state(request).ok()
    }

    fn is_unmatched(&self, receive: RequestId) -> bool {
        self.state_of(receive) == Some(RequestState::Pending)
            && self.post.engine.matched_by(receive).is_none()
    }

    pub(super) fn begin_operation(
        &mut self,
        request: RequestId,
        place: Place,
        needs: Needs,
        buffers: &Buffers,
        is_receive: bool,
    ) -> Operation {
        let stillness = match self.state_of(request) {
            Some(RequestState::Complete) => Stillness::Ended,
            _ if is_receive && self.is_unmatched(request) => Stillness::Unmatched,
            _ => Stillness::Unsealed,
        };
        Operation {
            needs,
            loans: self.lend(place, buffers, stillness != Stillness::Unsealed),
            stillness,
            is_settled: false,
        }
    }

    /// Looks, once, at the buffers that a request is to write.
    fn unseal_outputs(&mut self, request: RequestId, ending: Place) {
        let is_unmatched = self.is_unmatched(request);
        let tracked = self.requests.get_mut(&request);
        let Some(operation) = tracked.and_then(|it| it.operation.as_mut()) else {
            return;
        };
        let stillness = std::mem::replace(&mut operation.stillness, Stillness::Unsealed);
        for &(id, _) in operation.loans.iter().filter(|it| it.1 == Use::Write) {
            match stillness {
                Stillness::Unmatched if !is_unmatched => self.loans.discard_seal(id),
                Stillness::Unsealed => {}
                _ => self.loans.unseal(id, ending, &mut self.findings),
            }
        }
    }

    /// The program has learnt that a request is complete. Gives what that request had needed.
    fn settle_request(&mut self, request: RequestId, ending: Place) -> Needs {
        let Some(Tracked {
            recipe,
            operation: Some(operation),
            ..
        }) = self.requests.get_mut(&request)
        else {
            return Needs::new();
        };
        operation.is_settled = true;
        for (id, _) in operation.loans.drain(..) {
            self.loans.unseal(id, ending, &mut self.findings);
            self.loans.end(id);
        }
        let needs = std::mem::take(&mut operation.needs);
        if let Recipe::Access = recipe {
            self.timeline.tick();
        }
        for &(need, _) in &needs {
            match need {
                Need::Unknown | Need::Unannounced => self.timeline.blur(),
                _ => self.forget_request_of(need),
            }
        }
        needs
    }

    /// Without its request, nothing can say what a wildcard receive matches.
    fn forget_request_of(&mut self, need: Need) {
        if let Need::Message {
            pattern,
            ticket: Some(ticket),
            ..
        } = need
            && !pattern.is_exact()
            && self.matching.is_unpaired(ticket)
        {
            self.stop_pairing(pattern.context);
        }
    }

    pub(in crate::check) fn audit_requests(&mut self) {
        let mut leaked = Vec::new();
        for Tracked {
            place, operation, ..
        } in self.requests.values()
        {
            if operation.as_ref().is_some_and(|it| !it.is_settled) {
                let text = format_args!("the request of {place} was never completed");
                self.findings.report(Class::Request, place, text);
            } else {
                leaked.push((*place, "request"));
            }
        }
        leaks::report(leaked.into_iter(), &mut self.findings);
    }
}

impl Checker {
    /// The request that a call has just made.
    pub(super) fn new_request(&self, call: &Call, outcome: Outcome) -> Option<RequestId> {
        let request = call.named("request").filter(|_| outcome.succeeded())?;
        request.request_at(0)
    }

    pub(super) fn track(
        &self,
        request: RequestId,
        place: Place,
        timing: Timing,
        recipe: Recipe,
        operation: Option<Operation>,
    ) {
        let tracked = Tracked {
            place,
            is_persistent: timing == Timing::Persistent,
            recipe,
            operation,
        };
        self.state().requests.insert(request, tracked);
    }

    /// The buffer of an access to a file, which is the only other kind that is followed.
    pub(super) fn file_buffer(call: &Call) -> Buffers {
        let buffer = || {
            let position = call.named("fh").and(call.procedure().position("buf"))?;
            let usage = match call.at(position).parameter().direction {
                Direction::In => Use::Read,
                _ => Use::Write,
            };
            Some((Data::at(call, position)?.buffer, usage))
        };
        buffer().into_iter().collect()
    }

    fn begin_other(&self, request: RequestId, place: Place, buffers: &Buffers) -> Operation {
        let needs = smallvec![(Need::Unknown, Some(request))];
        (self.state()).begin_operation(request, place, needs, buffers, false)
    }

    pub(super) fn make_other_request(
        &self,
        timing: Timing,
        call: &Call,
        proceed: Proceed,
    ) -> Outcome {
        let outcome = self.unfollowed(Need::Unknown, call, proceed);
        if let Some(request) = self.new_request(call, outcome) {
            let place = self.place(call);
            let operation = (timing == Timing::Nonblocking)
                .then(|| self.begin_other(request, place, &Self::file_buffer(call)));
            self.track(request, place, timing, Recipe::Other, operation);
        }
        outcome
    }

    pub(super) fn start_requests(&self, call: &Call, proceed: Proceed) -> Outcome {
        // Each is out of the table meanwhile, so one that is listed twice starts once.
        let take = |request| {
            let mut state = self.state();
            let is_inactive = state.requests.get(&request)?.operation.is_none();
            let tracked = is_inactive.then(|| state.requests.remove(&request))??;
            drop(state);
            let sent = match &tracked.recipe {
                Recipe::Transfer(transfer) => self.announce(transfer, tracked.place),
                _ => None,
            };
            Some((request, tracked, sent))
        };
        let starting: Vec<_> = given_requests(call).into_iter().filter_map(take).collect();
        let outcome = proceed.run();
        for (request, mut tracked, sent) in starting {
            let has_started = self.state().state_of(request) != Some(RequestState::Inactive);
            let place = tracked.place;
            tracked.operation = match &mut tracked.recipe {
                Recipe::Transfer(transfer) if !has_started => {
                    self.cast_doubt(transfer);
                    None
                }
                _ if !has_started => None,
                Recipe::Transfer(it) => Some(self.begin_transfer(it, sent, place, request)),
                Recipe::Collective(it) => Some(self.restart_collective(it, request)),
                _ => Some(self.begin_other(request, place, &Buffers::new())),
            };
            self.state().requests.insert(request, tracked);
        }
        outcome
    }

    /// Runs a call that may find some of `requests` complete.
    fn watch(
        &self,
        requests: &[RequestId],
        manner: Manner,
        place: Place,
        proceed: Proceed,
    ) -> Outcome {
        let (mut state, mut needs) = (self.state(), Needs::new());
        for &request in requests {
            state.unseal_outputs(request, place);
            match state.requests.get(&request).map(|it| &it.operation) {
                _ if manner == Manner::Polling => {}
                Some(None) => {}
                Some(Some(it)) if !it.needs.is_empty() => needs.extend_from_slice(&it.needs),
                _ => needs.push((Need::Unknown, Some(request))),
            }
        }
        drop(state);
        self.blocked(place, manner, needs, || proceed.run())
    }

    pub(super) fn complete(&self, manner: Manner, call: &Call, proceed: Proceed) -> Outcome {
        let (requests, place) = (given_requests(call), self.place(call));
        let outcome = self.watch(&requests, manner, place, proceed);
        let (mut state, mut needs) = (self.state(), Needs::new());
        for request in requests {
            if matches!(state.state_of(request), None | Some(RequestState::Inactive)) {
                needs.extend(state.settle_request(request, place));
                match state.requests.get_mut(&request) {
                    Some(tracked) if tracked.is_persistent => tracked.operation = None,
                    _ => drop(state.requests.remove(&request)),
                }
            }
        }
        drop(state);
        // Any other call could have returned for another request, or for none.
        match manner == Manner::All && outcome.succeeded() {
            true => self.hold(place, needs),
            false => self.catch_up(place, needs),
        }
        outcome
    }

    /// Learns what the program has learnt from operations that were not held.
    fn catch_up(&self, place: Place, mut needs: Needs) {
        let mut state = self.state();
        if (needs.iter()).any(|it| matches!(it.0, Need::Meeting(_)) && !state.is_met(it.0)) {
            state.timeline.blur();
        }
        drop(state);
        // A synchronous send that is complete has been matched, so word of that is on its way.
        needs.retain(|it| matches!(it.0, Need::Match(sent) if sent.is_synchronous));
        self.hold(place, needs);
    }

    pub(super) fn inspect(&self, call: &Call, proceed: Proceed) -> Outcome {
        let (requests, place) = (given_requests(call), self.place(call));
        let outcome = self.watch(&requests, Manner::Polling, place, proceed);
        let (mut state, mut needs) = (self.state(), Needs::new());
        for request in requests {
            if state.state_of(request) == Some(RequestState::Complete) {
                needs.extend(state.settle_request(request, place));
            }
        }
        drop(state);
        self.catch_up(place, needs);
        outcome
    }

    /// Reports a call that is not allowed on a collective in progress (MPI 5.0, 6.12).
    fn refuse_for_collective(&self, request: RequestId, call: &Call) {
        let state = &mut *self.state();
        if let Some(Tracked {
            place: started,
            recipe: Recipe::Collective(_),
            operation: Some(Operation {
                is_settled: false, ..
            }),
            ..
        }) = state.requests.get(&request)
        {
            let place = self.place(call);
            let text = format_args!("{place} is not allowed while {started} is not complete");
            state.findings.report(Class::Request, place, text);
        }
    }

    pub(super) fn cancel(&self, call: &Call, proceed: Proceed) -> Outcome {
        let Some(&request) = given_requests(call).first() else {
            return proceed.run();
        };
        let transfer = match self.state().requests.get(&request) {
            Some(Tracked {
                recipe: Recipe::Transfer(transfer),
                operation: Some(_),
                ..
            }) => Some(transfer.clone()),
            _ => None,
        };
        transfer.inspect(|it| self.cast_doubt(it));
        let outcome = proceed.run();
        if !outcome.succeeded() {
            return outcome;
        }
        self.refuse_for_collective(request, call);
        let state = &mut *self.state();
        let is_cancelled = state.state_of(request) == Some(RequestState::Complete)
            && self.engine().inspect(request).status.cancelled;
        let tracked = state.requests.get_mut(&request);
        let Some(operation) = tracked.and_then(|it| it.operation.as_mut()) else {
            return outcome;
        };
        operation.is_settled = true;
        // The wait for a cancelled operation is local.
        for (need, _) in std::mem::take(&mut operation.needs) {
            if let Need::Message {
                pattern,
                ticket: Some(ticket),
                ..
            } = need
            {
                let is_sound = match is_cancelled {
                    true => state.matching.withdraw(ticket),
                    false => !state.matching.is_unpaired(ticket),
                };
                if !is_sound {
                    state.stop_pairing(pattern.context);
                }
            }
        }
        outcome
    }

    pub(super) fn free_request(&self, call: &Call, proceed: Proceed) -> Outcome {
        let (requests, outcome) = (given_requests(call), proceed.run());
        let Some(&request) = requests.first().filter(|_| outcome.succeeded()) else {
            return outcome;
        };
        self.refuse_for_collective(request, call);
        let state = &mut *self.state();
        if let Some(Tracked {
            place: posted,
            operation: Some(operation),
            ..
        }) = state.requests.remove(&request)
        {
            operation.loans.iter().for_each(|it| state.loans.end(it.0));
            for (need, _) in operation.needs {
                state.forget_request_of(need);
                if let Need::Message { .. } = need {
                    let place = self.place(call);
                    let text = format_args!(
                        "{place} frees {posted}, so the program cannot know when that is complete"
                    );
                    state.findings.report(Class::FreedReceive, place, text);
                }
            }
        }
        outcome
    }
}
