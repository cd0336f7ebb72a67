//! One-sided operations and their epochs (MPI 5.0, chapter 12).

use std::rc::Rc;

use smallvec::smallvec;
use weft_core::{Flavor, Peer, Process, Window};
use weft_datatype::{Buffer, Builtin, Datatype};

use super::data::{Buffers, Data};
use super::p2p::rank_in_job;
use super::request::Recipe;
use crate::check::Checker;
use crate::check::conflicts::{Access, Batch, Effect, Epoch, Epochs, Signal};
use crate::check::findings::Place;
use crate::check::loans::{COMPARED_RUNS, Use, hash};
use crate::check::matching::Room;
use crate::check::memo::Memo;
use crate::check::role::{Flow, Synchronisation, Timing};
use crate::check::signature::Signature;
use crate::check::state::State;
use crate::check::waits::{Manner, Need, Needs};
use crate::{Argument, Call, Direction, Form, Operator, Outcome, Proceed};

/// How many fetches of each call site are completed at once, so that their buffers can be sealed.
/// That may take a round trip, and so is not done for all.
const SEALED_FETCHES: u64 = 8;

fn id_of(window: &Window) -> u64 {
    window.comm().context().0
}

/// `None` for `MPI_PROC_NULL` and for a bad rank.
fn target_in_job(window: &Window, rank: Argument) -> Option<u32> {
    match rank.peer()? {
        Peer::Rank(rank) => rank_in_job(window.comm(), rank),
        _ => None,
    }
}

/// The elements at the target. The atomic calls have one, of the call's only datatype.
fn target_room(call: &Call) -> Option<Room> {
    let datatype = call.named("target_datatype").or(call.named("datatype"))?;
    Some(Room {
        datatype: datatype.datatype()?,
        count: call
            .named("target_count")
            .map_or(Some(1), Argument::count)?,
    })
}

/// The origin's buffers. That of an operand which is ignored may be anything.
fn origin_data(call: &Call, effect: Effect, datatype: &Datatype) -> Vec<(Data, Use)> {
    let has_counts = call.named("target_count").is_some();
    let result = call.named("result_addr").map(|it| it.address());
    let data = |(position, argument): (usize, Argument)| {
        let usage = match argument.parameter().direction {
            _ if argument.parameter().kind.form != Form::Buffer => return None,
            Direction::In if effect == Effect::AtomicRead => return None,
            // Only the new value must be apart from the result (MPI 5.0, 12.3.4).
            Direction::In
                if argument.parameter().name == "compare_addr"
                    && Some(argument.address()) == result =>
            {
                return None;
            }
            Direction::In => Use::Read,
            _ => Use::Write,
        };
        let data = match has_counts {
            true => Data::at(call, position),
            false => Data::new(argument.address(), 1, Some(datatype.clone())),
        };
        Some((data?, usage))
    };
    call.arguments().enumerate().filter_map(data).collect()
}

impl State {
    /// For a window that is followed.
    fn epochs(&mut self, window: u64) -> &mut Epochs {
        self.windows.epochs.entry(window).or_default()
    }

    fn count_fetch(&mut self, place: Place) -> u64 {
        let count = self.windows.fetches.entry(place.site).or_default();
        *count += 1;
        *count
    }

    fn epoch_towards(&mut self, window: u64, target: u32) -> Epoch {
        let epochs = self.epochs(window);
        let is_exclusive = epochs.locks.get(&Some(target)).or(epochs.locks.get(&None));
        match (is_exclusive.copied(), epochs.targets.get(&target).copied()) {
            (None, None) => Epoch::Fence(epochs.fences),
            (None, Some(post)) => Epoch::Exposure(post),
            (Some(false), _) if !self.timeline.clock.is_partial => {
                Epoch::Shared(self.timeline.clock.clone())
            }
            (Some(_), _) => Epoch::Locked,
        }
    }

    /// As a call begins that completes the operations to one target, or to all.
    fn complete_accesses(&mut self, window: u64, target: Option<u32>, ending: Place) {
        let epochs = self.epochs(window);
        let loans = match target {
            Some(target) => epochs.loans.remove(&target).unwrap_or_default(),
            None => epochs.loans.drain().flat_map(|(_, loans)| loans).collect(),
        };
        if epochs.has_fetched {
            epochs.has_fetched = !epochs.loans.is_empty();
            self.timeline.blur();
        }
        for id in loans {
            self.loans.unseal(id, ending, &mut self.findings);
            self.loans.end(id);
        }
        self.timeline.tick();
    }

    fn signal(&mut self, window: u64, signal: Signal, ranks: &[u32]) {
        let memo = Memo::Epoch {
            window,
            signal,
            exposure: self.epochs(window).posts,
            clock: self.timeline.clock.clone(),
        };
        ranks.iter().for_each(|&rank| self.post.send(rank, &memo));
    }
}

impl Checker {
    fn followed_window(&self, call: &Call) -> Option<Rc<Window>> {
        let window = call.named("win")?.window()?;
        let is_followed = self.state().windows.epochs.contains_key(&id_of(&window));
        is_followed.then_some(window)
    }

    pub(super) fn access(&self, mut effect: Effect, call: &Call, proceed: Proceed) -> Outcome {
        let window = self.followed_window(call);
        let rank = call
            .named("target_rank")
            .expect("every access has a target");
        let target = window.as_ref().and_then(|it| target_in_job(it, rank));
        let (Some(window), Some(target), Some(room)) = (window, target, target_room(call)) else {
            return self.make_other_request(Timing::Nonblocking, call, proceed);
        };
        let operator = call.named("op").and_then(Argument::operator);
        if operator == Some(Operator::Builtin(Builtin::NoOp)) {
            effect = Effect::AtomicRead;
        }
        let (id, place) = (id_of(&window), self.place(call));
        // The target may watch its window for this write, and so learn what this rank has done.
        if effect.writes() && target != place.rank && self.state().windows.written.insert(target) {
            self.state().post.send(target, &Memo::Writing);
            self.await_departure(target);
        }
        let (epoch, time, writers_heard) = {
            let mut state = self.state();
            let epoch = state.epoch_towards(id, target);
            (epoch, state.timeline.now, state.windows.writers_heard)
        };
        let data = origin_data(call, effect, &room.datatype);
        let displacement = call.named("target_disp").and_then(Argument::int);
        let outcome = proceed.run();
        let layout = Buffer::new(std::ptr::null(), room.count, &room.datatype);
        let (true, Ok(layout)) = (outcome.succeeded(), layout) else {
            return outcome;
        };

        // Only what both sides have is moved.
        let moved = data
            .iter()
            .map(|it| it.0.buffer.len())
            .fold(layout.len(), usize::min);
        let runs = layout.runs(0, moved).take(COMPARED_RUNS);
        let runs = runs.map(|run| (run.address as i64, run.address as i64 + run.len as i64));
        let put = data.first().filter(|_| effect == Effect::Write);
        // SAFETY: MPI has accepted the buffer, which is at least that long.
        let contents = put.map(|(origin, _)| unsafe { hash(&origin.buffer, moved) });
        let access = Access {
            contents,
            place,
            effect,
            epoch,
            time,
            displacement: displacement.unwrap_or_default(),
            runs: runs.filter(|(start, end)| start < end).collect(),
        };
        let mut state = self.state();
        let batch = state.epochs(id).batches.entry(target).or_insert(Batch {
            accesses: Vec::new(),
            writers_heard,
        });
        batch.accesses.push(access);
        let is_full = batch.is_full();
        for (origin, usage) in &data {
            let (sent, taker) = match usage {
                Use::Read => (origin.signature(), &room),
                Use::Write => (Signature::of(&room.datatype, room.count), &origin.room),
            };
            taker.admit(place, (place, sent), &mut state.findings);
        }
        drop(state);
        if is_full {
            self.send_batches(id, Some(target));
        }
        let buffers = data.into_iter().map(|(data, usage)| (data.buffer, usage));
        self.lend_origin(&window, target, &buffers.collect(), call, outcome);
        outcome
    }

    /// Describes the accesses so far to one target, or to all.
    fn send_batches(&self, window: u64, target: Option<u32>) {
        let mut state = self.state();
        let batches = &mut state.epochs(window).batches;
        let batches: Vec<_> = match target {
            Some(target) => batches.remove_entry(&target).into_iter().collect(),
            None => batches.drain().collect(),
        };
        drop(state);
        if batches.iter().any(|(_, batch)| batch.has_clocks()) {
            self.engine().progress();
        }
        for (target, batch) in batches {
            let accesses = batch.into_suspects(self.state().windows.writers_heard);
            if !accesses.is_empty() {
                (self.state().post).send(target, &Memo::Accesses { window, accesses });
                self.await_departure(target);
            }
        }
    }

    fn lend_origin(
        &self,
        window: &Rc<Window>,
        target: u32,
        buffers: &Buffers,
        call: &Call,
        outcome: Outcome,
    ) {
        let (engine, place) = (self.engine(), self.place(call));
        let fetches = buffers.iter().any(|it| it.1 == Use::Write);
        // Once the data is here, only the program can change it. From this node it comes quickly.
        // But a wait on a dynamic window would take an error that is due to the program.
        let is_still = fetches
            && window.flavor() != Flavor::Dynamic
            && self.state().count_fetch(place) <= SEALED_FETCHES
            && engine.node_of(Process(target)) == engine.node_of(engine.me())
            && (window.group().rank_of(Process(target)))
                .is_some_and(|rank| engine.block_on(window.clone().await_buffers(rank)).is_ok());
        let mut state = self.state();
        let (loans, operation) = match self.new_request(call, outcome) {
            Some(request) => {
                let operation = state.begin_operation(request, place, Needs::new(), buffers, false);
                (operation.loans.clone(), Some((request, operation)))
            }
            None => (state.lend(place, buffers, is_still), None),
        };
        if fetches {
            state.timeline.blur();
        }
        let State {
            windows,
            loans: all,
            ..
        } = &mut *state;
        let epochs = windows.epochs.entry(id_of(window)).or_default();
        epochs.has_fetched |= fetches;
        let to_target = epochs.loans.entry(target).or_default();
        // Those that requests have ended would pile up in a long epoch.
        if to_target.len() == to_target.capacity() {
            to_target.retain(|&id| all.is_live(id));
            to_target.reserve(to_target.len());
        }
        to_target.extend(loans.iter().map(|it| it.0));
        drop(state);
        if let Some((request, operation)) = operation {
            self.track(
                request,
                place,
                Timing::Nonblocking,
                Recipe::Access,
                Some(operation),
            );
        }
    }

    fn create_window(&self, call: &Call, proceed: Proceed) -> Outcome {
        let outcome = self.collective(Flow::None, Timing::Blocking, call, proceed);
        let made = call.named("win").filter(|_| outcome.succeeded());
        if let Some(window) = made.and_then(Argument::window) {
            let state = &mut *self.state();
            let is_in_job = state.meetings.is_in_job(window.comm());
            if is_in_job {
                let unit = window.own_segment().unit;
                state
                    .windows
                    .open(id_of(&window), unit, &mut state.findings);
            }
            if window.flavor() == Flavor::Shared || !is_in_job {
                state.timeline.open_blind_spot();
            }
        }
        outcome
    }

    pub(super) fn synchronise(
        &self,
        what: Synchronisation,
        call: &Call,
        proceed: Proceed,
    ) -> Outcome {
        use Synchronisation::*;
        if what == Create {
            return self.create_window(call, proceed);
        }
        let Some(window) = self.followed_window(call) else {
            return self.unfollowed(Need::Unknown, call, proceed);
        };
        let (id, place) = (id_of(&window), self.place(call));
        let target = match call.named("rank").map(|it| target_in_job(&window, it)) {
            Some(None) if what != SharedQuery => return proceed.run(),
            target => target.flatten(),
        };
        if let Free | Fence | Complete | Unlock | Flush = what {
            self.state().complete_accesses(id, target, place);
        }
        if let Free | Fence | Complete | Unlock = what {
            self.send_batches(id, target);
        }
        let outcome = match what {
            Free | Fence => self.collective(Flow::None, Timing::Blocking, call, proceed),
            Start | Wait | Test => return self.await_signals(what, id, call, proceed),
            Lock => {
                let needs = smallvec![(Need::Unannounced, None)];
                self.blocked(place, Manner::All, needs, || proceed.run())
            }
            _ => proceed.run(),
        };
        if !outcome.succeeded() {
            return outcome;
        }
        let mut state = self.state();
        match what {
            Free => {
                state.windows.close(id);
                state.meetings.forget(window.comm());
            }
            Fence => state.epochs(id).fences += 1,
            Post => {
                let origins = ranks_of_group(call);
                state.epochs(id).posts += 1;
                state.signal(id, Signal::Posted, &origins);
                state.epochs(id).origins = origins;
            }
            Complete => {
                let targets: Vec<_> = state.epochs(id).targets.drain().map(|it| it.0).collect();
                state.signal(id, Signal::Completed, &targets);
            }
            Lock => {
                let is_exclusive = target.is_some() && call.at(0).is("MPI_LOCK_EXCLUSIVE");
                state.epochs(id).locks.insert(target, is_exclusive);
                // The order in which ranks get such a lock orders all that they do under it.
                if is_exclusive {
                    state.timeline.open_blind_spot();
                }
            }
            Unlock if state.epochs(id).locks.remove(&target) == Some(true) => {
                state.timeline.close_blind_spot();
            }
            Sync => state.timeline.blur(),
            SharedQuery => state.timeline.open_blind_spot(),
            _ => {}
        }
        outcome
    }

    /// Runs a call that ends once each rank of an epoch has signalled.
    fn await_signals(
        &self,
        what: Synchronisation,
        id: u64,
        call: &Call,
        proceed: Proceed,
    ) -> Outcome {
        let (signal, ranks) = match what {
            Synchronisation::Start => (Signal::Posted, ranks_of_group(call)),
            _ => (Signal::Completed, self.state().epochs(id).origins.clone()),
        };
        let need = |&rank| (Need::Signal((id, rank, signal)), None);
        let (place, needs): (_, Needs) = (self.place(call), ranks.iter().map(need).collect());
        let flag = call.named("flag");
        let manner = flag.map_or(Manner::All, |_| Manner::Polling);
        let outcome = self.blocked(place, manner, needs.clone(), || proceed.run());
        if !outcome.succeeded() || flag.is_some_and(|it| it.int() == Some(0)) {
            return outcome;
        }
        self.hold(place, needs);
        let mut state = self.state();
        let take = |rank| Some((rank, state.windows.take_signal((id, rank, signal))?));
        let posts = ranks.into_iter().filter_map(take).collect();
        match signal {
            Signal::Posted => state.epochs(id).targets = posts,
            Signal::Completed => state.epochs(id).origins.clear(),
        }
        outcome
    }
}

fn ranks_of_group(call: &Call) -> Vec<u32> {
    let group = call.at(0).group();
    (group.iter().flat_map(|it| it.iter()))
        .map(|process| process.0)
        .collect()
}
