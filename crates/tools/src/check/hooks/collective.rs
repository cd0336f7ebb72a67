//! Calls that all ranks of a communicator, a window or a file make together.

use std::rc::Rc;

use smallvec::smallvec;
use weft_core::{Comm, RequestId};

use super::data::Buffers;
use super::flows;
use super::request::{Operation, Recipe};
use crate::check::Checker;
use crate::check::agreement::{Meeting, Part, Tree};
use crate::check::findings::Place;
use crate::check::role::{Flow, Timing};
use crate::check::waits::Need;
use crate::{Call, Object, Outcome, Proceed};

/// The kind of all collective accesses to a file. Libraries mix them, to take part with no data.
const FILE_ACCESS: u16 = u16::MAX;
/// The kind of a rank's last call, which may end a session on one rank and the world on another.
const LAST_CALL: u16 = u16::MAX - 1;

/// What a persistent collective needs to start again.
pub struct Collective {
    meeting: Meeting,
    tree: Tree,
    place: Place,
    buffers: Buffers,
}

/// The communicator of the call, or that of its window or file.
fn team_of(call: &Call) -> Option<Rc<Comm>> {
    let mut arguments = call.arguments();
    let team = arguments.find(|it| matches!(it.parameter().kind.name, "comm" | "win" | "file"))?;
    match team.object_at(0)? {
        Object::Comm(comm) => Some(comm),
        Object::Window(window) => Some(window.comm().clone()),
        Object::File(file) => Some(file.comm().clone()),
        _ => None,
    }
}

impl Checker {
    /// Returns once all ranks have made the same call.
    fn meet(&self, comm: &Comm, part: Part) {
        let (place, mut state) = (part.summary.place, self.state());
        if comm.size() == self.engine().world_size() {
            state.timeline.sharpen();
            state.windows.written.clear();
        }
        let meeting = state.meetings.next_on(comm);
        state.join(meeting, Tree::over(comm), part);
        drop(state);
        self.hold(place, smallvec![(Need::Meeting(meeting), None)]);
    }

    pub(in crate::check) fn meet_world(&self) {
        let place = self.state().last_call;
        let mut part = Part::new(place.expect("the program has ended its use of MPI"));
        part.summary.kind = LAST_CALL;
        self.meet(self.runtime.world(), part);
    }

    pub(super) fn collective(
        &self,
        flow: Flow,
        timing: Timing,
        call: &Call,
        proceed: Proceed,
    ) -> Outcome {
        let Some(comm) = team_of(call) else {
            return proceed.run();
        };
        if !self.state().meetings.is_in_job(&comm) {
            return self.make_other_request(timing, call, proceed);
        }
        let place = self.place(call);
        let Some((mut part, mut buffers)) = flows::read(flow, call, &comm, place) else {
            return proceed.run();
        };
        if flow == Flow::FileAccess {
            (part.summary.kind, buffers) = (FILE_ACCESS, Self::file_buffer(call));
        }
        if timing == Timing::Blocking {
            self.meet(&comm, part);
            let outcome = proceed.run();
            let mut state = self.state();
            if outcome.succeeded() {
                state.check_buffers(place, &buffers);
            }
            return outcome;
        }
        let outcome = proceed.run();
        if let Some(request) = self.new_request(call, outcome) {
            let (mut state, tree) = (self.state(), Tree::over(&comm));
            let meeting = state.meetings.next_on(&comm);
            state.join(meeting, tree.clone(), part);
            drop(state);
            let collective = Collective {
                meeting,
                tree,
                place,
                buffers,
            };
            let is_started = timing == Timing::Nonblocking;
            let operation = is_started.then(|| self.begin_collective(&collective, request));
            let recipe = Recipe::Collective(collective.into());
            self.track(request, place, timing, recipe, operation);
        }
        outcome
    }

    fn begin_collective(&self, collective: &Collective, request: RequestId) -> Operation {
        let Collective { place, buffers, .. } = collective;
        let needs = smallvec![(Need::Meeting(collective.meeting), Some(request))];
        (self.state()).begin_operation(request, *place, needs, buffers, false)
    }

    /// The arguments were compared as the request was made.
    pub(super) fn restart_collective(&self, it: &mut Collective, request: RequestId) -> Operation {
        it.meeting.start += 1;
        (self.state()).join(it.meeting, it.tree.clone(), Part::new(it.place));
        self.begin_collective(it, request)
    }
}
