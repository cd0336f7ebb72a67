//! Sends, receives and probes.

use smallvec::smallvec;
use weft_core::{Comm, ErrorClass, Mode, Peer, RequestId};

use super::data::{Buffers, Data};
use super::request::{Operation, Recipe};
use crate::check::Checker;
use crate::check::findings::Place;
use crate::check::loans::Use;
use crate::check::matching::{Announcement, Pattern, Receive};
use crate::check::memo::Memo;
use crate::check::role::{Role, Timing};
use crate::check::signature::Signature;
use crate::check::waits::{Manner, Need, Needs, Sent};
use crate::{Argument, Call, Outcome, Proceed};

#[derive(Clone)]
pub struct Outgoing {
    context: u64,
    to: u32,
    tag: i32,
    mode: Mode,
    signature: Signature,
}

#[derive(Clone)]
pub struct Incoming {
    receive: Receive,
    /// One rank that could send the message.
    peer: u32,
}

impl Incoming {
    /// `None` for bad arguments, and inside for `MPI_PROC_NULL`.
    fn new(comm: &Comm, source: Argument, tag: Argument, place: Place) -> Option<Option<Self>> {
        let (tag, peers) = (tag.tag(), comm.peers());
        let source = match source.peer().filter(|_| tag.is_none_or(|tag| tag >= 0))? {
            Peer::Null => return Some(None),
            Peer::Any => None,
            Peer::Rank(rank) => Some(rank_in_job(comm, rank)?),
        };
        let pattern = Pattern {
            context: comm.context().0,
            source,
            tag,
        };
        let another = || peers.process((comm.rank() + 1) % peers.size()).0;
        Some(Some(Self {
            peer: source.unwrap_or_else(another),
            receive: Receive {
                pattern,
                place,
                room: None,
            },
        }))
    }

    fn need(&self, ticket: Option<u64>) -> Need {
        Need::Message {
            pattern: self.receive.pattern,
            ticket,
            peer: self.peer,
        }
    }

    /// What the call's status says was matched.
    fn envelope(&self, comm: &Comm, call: &Call) -> Option<Pattern> {
        let status = call.named("status")?.status_at(0)?;
        let Peer::Rank(source) = status.source else {
            return None;
        };
        Some(Pattern {
            source: Some(rank_in_job(comm, source)?),
            tag: Some(status.tag?),
            ..self.receive.pattern
        })
    }
}

pub fn rank_in_job(comm: &Comm, rank: i32) -> Option<u32> {
    ((rank as u32) < comm.peers().size()).then(|| comm.peers().process(rank as u32).0)
}

/// A send, a receive, or both.
#[derive(Clone, Default)]
pub struct Transfer {
    outgoing: Option<Outgoing>,
    incoming: Option<Incoming>,
    pub buffers: Buffers,
}

impl Transfer {
    fn read(role: Role, call: &Call, comm: &Comm, place: Place) -> Option<Self> {
        // Where the receive's buffer and its source are among the arguments.
        let (mode, receive) = match role {
            Role::Send(mode, _) => (Some(mode), None),
            Role::Receive(_) => (None, Some((0, 3))),
            _ if call.named("recvbuf").is_some() => (Some(Mode::Standard), Some((5, 8))),
            _ => (Some(Mode::Standard), Some((0, 5))),
        };
        let mut transfer = Self::default();
        if let Some(mode) = mode {
            let (data, tag) = (Data::at(call, 0)?, call.at(4).count()? as i32);
            transfer.outgoing = match call.at(3).peer()? {
                Peer::Any => return None,
                Peer::Null => None,
                Peer::Rank(rank) => Some(Outgoing {
                    context: comm.context().0,
                    to: rank_in_job(comm, rank)?,
                    tag,
                    mode,
                    signature: data.signature(),
                }),
            };
            if transfer.outgoing.is_some() {
                transfer.buffers.push((data.buffer, Use::Read));
            }
        }
        if let Some((buffer, source)) = receive {
            let data = Data::at(call, buffer)?;
            transfer.incoming = Incoming::new(comm, call.at(source), call.at(source + 1), place)?;
            if let Some(incoming) = &mut transfer.incoming {
                incoming.receive.room = Some(data.room);
                if buffer == 0 {
                    transfer.buffers.clear();
                }
                transfer.buffers.push((data.buffer, Use::Write));
            }
        }
        Some(transfer)
    }
}

impl Checker {
    /// Tells the receiver of the message that is to be sent next.
    pub(super) fn announce(&self, transfer: &Transfer, place: Place) -> Option<Sent> {
        let outgoing = transfer.outgoing.as_ref()?;
        let mut state = self.state();
        // A buffered send never waits for its receive.
        let sent = (outgoing.mode != Mode::Buffered).then(|| Sent {
            serial: state.post.sent,
            to: outgoing.to,
            tag: outgoing.tag,
            site: place.site,
            is_synchronous: outgoing.mode == Mode::Synchronous,
        });
        state.unmatched.extend(sent.map(|it| it.serial));
        let announcement = Announcement {
            envelope: Pattern {
                context: outgoing.context,
                source: Some(place.rank),
                tag: Some(outgoing.tag),
            },
            serial: sent.map(|it| it.serial),
            is_synchronous: outgoing.mode == Mode::Synchronous,
            signature: outgoing.signature,
            place,
            clock: state.timeline.clock.clone(),
        };
        state.post.send(outgoing.to, &Memo::Message(announcement));
        drop(state);
        self.await_departure(outgoing.to);
        sent
    }

    /// Tells the receiver that an announced message may not come after all.
    pub(super) fn cast_doubt(&self, transfer: &Transfer) {
        if let Some(Outgoing { to, context, .. }) = transfer.outgoing {
            self.state().post.send(to, &Memo::Doubt { context });
            self.await_departure(to);
        }
    }

    /// Whether a call has matched its messages. A truncated one has been received all the same.
    fn has_matched(&self, outcome: Outcome) -> bool {
        outcome.succeeded() || self.state().last_failure == Some(ErrorClass::Truncate)
    }

    pub(super) fn transfer(&self, role: Role, call: &Call, proceed: Proceed) -> Outcome {
        let (Role::Send(_, timing) | Role::Receive(timing) | Role::SendReceive(timing)) = role
        else {
            unreachable!("only these are transfers");
        };
        let Some(comm) = call.named("comm").and_then(Argument::comm) else {
            return proceed.run();
        };
        if !self.state().meetings.is_in_job(&comm) {
            return self.make_other_request(timing, call, proceed);
        }
        let place = self.place(call);
        let Some(transfer) = Transfer::read(role, call, &comm, place) else {
            return proceed.run();
        };
        if timing == Timing::Blocking {
            return self.transfer_now(&transfer, &comm, place, call, proceed);
        }
        let is_started = timing == Timing::Nonblocking;
        let sent = is_started.then(|| self.announce(&transfer, place));
        let outcome = proceed.run();
        let Some(request) = self.new_request(call, outcome) else {
            if is_started {
                self.cast_doubt(&transfer);
            }
            return outcome;
        };
        let operation = sent.map(|sent| self.begin_transfer(&transfer, sent, place, request));
        let recipe = Recipe::Transfer(transfer.into());
        self.track(request, place, timing, recipe, operation);
        outcome
    }

    /// Follows a transfer that has started under a request.
    pub(super) fn begin_transfer(
        &self,
        transfer: &Transfer,
        sent: Option<Sent>,
        place: Place,
        request: RequestId,
    ) -> Operation {
        let mut state = self.state();
        let mut needs = Needs::new();
        if let Some(incoming) = &transfer.incoming {
            let pattern = incoming.receive.pattern;
            // The request of a send-receive does not say what its receive has matched.
            if transfer.outgoing.is_some() && !pattern.is_exact() {
                state.stop_pairing(pattern.context);
            }
            let ticket = state.post_receive(incoming.receive.clone(), Some(request));
            needs.push((incoming.need(Some(ticket)), Some(request)));
        }
        needs.extend(sent.map(|sent| (Need::Match(sent), Some(request))));
        let is_receive = transfer.outgoing.is_none();
        state.begin_operation(request, place, needs, &transfer.buffers, is_receive)
    }

    fn transfer_now(
        &self,
        transfer: &Transfer,
        comm: &Comm,
        place: Place,
        call: &Call,
        proceed: Proceed,
    ) -> Outcome {
        let sent = self
            .announce(transfer, place)
            .map(|it| (Need::Match(it), None));
        let mut needs = Needs::new();
        if let Some(incoming @ Incoming { receive, .. }) = &transfer.incoming {
            let mut state = self.state();
            let is_exact = receive.pattern.is_exact();
            let ticket = is_exact.then(|| state.post_receive(receive.clone(), None));
            if !is_exact && sent.is_some() {
                state.keep_undisclosed(receive.pattern);
            }
            needs.push((incoming.need(ticket), None));
        }
        needs.extend(sent);
        let outcome = self.blocked(place, Manner::All, needs, || proceed.run());
        let has_matched = self.has_matched(outcome);
        if let Some(incoming @ Incoming { receive, .. }) = &transfer.incoming {
            let mut state = self.state();
            if sent.is_some() {
                state.disclose(receive.pattern);
            }
            if has_matched && receive.pattern.is_exact() {
                state.serve();
            } else if let Some(envelope) = incoming.envelope(comm, call).filter(|_| has_matched) {
                state.pair_late(receive.clone(), envelope);
            } else {
                state.stop_pairing(receive.pattern.context);
            }
        }
        if has_matched {
            self.state().check_buffers(place, &transfer.buffers);
            self.hold(place, sent.into_iter().collect());
        } else {
            self.cast_doubt(transfer);
        }
        outcome
    }

    pub(super) fn probe(&self, manner: Manner, call: &Call, proceed: Proceed) -> Outcome {
        let (Some(comm), place) = (call.at(2).comm(), self.place(call)) else {
            return proceed.run();
        };
        if !self.state().meetings.is_in_job(&comm) {
            return self.unfollowed(Need::Unknown, call, proceed);
        }
        let Some(incoming) = Incoming::new(&comm, call.at(0), call.at(1), place).flatten() else {
            return proceed.run();
        };
        let needs = smallvec![(incoming.need(None), None)];
        let outcome = self.blocked(place, manner, needs, || proceed.run());
        let has_found = || call.named("flag").is_none_or(|flag| flag.int() != Some(0));
        if outcome.succeeded()
            && has_found()
            && let Some(envelope) = incoming.envelope(&comm, call)
        {
            let mut state = self.state();
            match call.named("message").and_then(Argument::handle) {
                Some(handle) => {
                    let sender = state.pair_late(incoming.receive, envelope);
                    state.matching.probed.extend(sender.map(|it| (handle, it)));
                }
                None => state.note_probe(&incoming.receive, envelope),
            }
        }
        outcome
    }

    pub(super) fn receive_matched(&self, timing: Timing, call: &Call, proceed: Proceed) -> Outcome {
        let (data, handle) = (Data::at(call, 0), call.at(3).handle());
        let outcome = proceed.run();
        if !self.has_matched(outcome) {
            return outcome;
        }
        let (place, mut buffers, mut state) = (self.place(call), Buffers::new(), self.state());
        let sender = handle.and_then(|it| state.matching.probed.remove(&it));
        if let Some((data, sender)) = data.zip(sender) {
            data.room.admit(place, sender, &mut state.findings);
            buffers.push((data.buffer, Use::Write));
        }
        match self.new_request(call, outcome) {
            Some(request) => {
                let operation =
                    state.begin_operation(request, place, Needs::new(), &buffers, false);
                drop(state);
                self.track(request, place, timing, Recipe::Other, Some(operation));
            }
            None => state.check_buffers(place, &buffers),
        }
        outcome
    }
}
