//! The observer behind `--trace` and `--profile`: it times each call and works out what it moved.
//!
//! A call's events are written after it has run, with the times of its start and its end. By then
//! its arguments are known to be valid, and a message is on its way.

mod collectives;
mod files;
mod messages;
mod one_sided;
mod plan;
mod requests;

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::rc::Rc;
use std::time::Instant;

pub use plan::Plan;
use plan::{Action, FileAction, Part, WindowAction};
use rustc_hash::FxHashMap;
use weft_core::{Comm, RequestId, Result, Runtime, Window};
use weft_io::File;
use weft_otf2::EventWriter;
use weft_otf2::constants::UNDEFINED;

use crate::crew::Crew;
use crate::profile::{Profile, Tally, Usage};
use crate::trace::{Objects, Trace};
use crate::{Argument, Call, Object, Observer, Outcome, Proceed, clock, procedures};

thread_local! {
    /// The thread's place in `State::threads`. It has no destructor, so it serves in `atexit` too.
    static THREAD: Cell<Option<usize>> = const { Cell::new(None) };
}

pub struct Recorder {
    crew: &'static Crew,
    plans: Vec<Plan>,
    /// When the call that started the rank began, until that call has been seen.
    first_call: Cell<Option<u64>>,
    /// Taken by `finish`.
    state: RefCell<Option<State>>,
}

struct State {
    began: u64,
    /// For each thread, the calls that it is in: the procedure, and since when.
    threads: Vec<Vec<(usize, u64)>>,
    tallies: Vec<Tally>,
    inside: u64,
    trace: Option<Trace>,
    requests: FxHashMap<RequestId, requests::Pending>,
    windows: FxHashMap<*const Window, one_sided::Epochs>,
    files: FxHashMap<*const File, files::Opened>,
    /// The latest of the numbers that pair the start of an operation with its end.
    serial: u64,
}

/// What a call takes away, and so must be noted before it runs.
enum Consumed {
    Nothing,
    Requests(requests::Snapshot),
    Object(Object),
}

/// A call that has run.
struct Step<'a> {
    call: &'a Call<'a>,
    plan: &'a Plan,
    state: &'a mut State,
    thread: usize,
    begin: u64,
    end: u64,
}

impl Recorder {
    /// Collective.
    pub fn start(runtime: &'static Runtime, began: Instant) -> Result<Self> {
        let began = clock::now().saturating_sub(began.elapsed().as_nanos() as u64);
        let crew = &*Box::leak(Box::new(Crew::assemble(runtime)?));
        let folder = &runtime.engine().settings().trace;
        let trace = (!folder.is_empty()).then(|| Trace::create(crew, folder.as_ref()));
        let state = State {
            began,
            threads: Vec::new(),
            tallies: vec![Tally::default(); procedures().len()],
            inside: 0,
            trace: trace.transpose()?,
            requests: FxHashMap::default(),
            windows: FxHashMap::default(),
            files: FxHashMap::default(),
            serial: 0,
        };
        Ok(Self {
            crew,
            plans: procedures().iter().map(Plan::of).collect(),
            first_call: Cell::new(Some(began)),
            state: RefCell::new(Some(state)),
        })
    }

    fn print_profile(&self, state: &State, end: u64) -> Result<()> {
        let named = procedures().iter().zip(&state.tallies);
        let used = named.filter(|(_, tally)| tally.calls > 0);
        let usage = Usage {
            tallies: used.map(|(it, tally)| (it.name.into(), *tally)).collect(),
            lifetime: end - state.began,
            inside: state.inside,
        };
        let mut profile = Profile::default();
        (self.crew).consult(usage, |rank, usage| profile.add(rank, usage))?;
        if self.crew.rank() == 0 {
            // One write keeps the table whole. There is nowhere to report its failure.
            let _ = std::io::stderr().write_all(profile.to_string().as_bytes());
        }
        Ok(())
    }
}

impl Observer for Recorder {
    fn around(&self, call: &Call, proceed: Proceed) -> Outcome {
        let plan = &self.plans[call.index()];
        let begin = self.first_call.take().unwrap_or_else(clock::now);
        let entered = (self.state.borrow_mut().as_mut())
            .map(|state| (state.enter(call, begin), state.consumed(call, plan)));
        let outcome = proceed.run();
        if let (Some((thread, consumed)), Some(state)) = (entered, &mut *self.state.borrow_mut()) {
            let end = clock::now();
            let mut step = Step {
                call,
                plan,
                state,
                thread,
                begin,
                end,
            };
            step.record(consumed, outcome);
            state.leave(thread, end);
        }
        outcome
    }

    fn finish(&self) -> Result<()> {
        let Some(mut state) = self.state.take() else {
            return Ok(());
        };
        // The time until the last rank gets here belongs to `MPI_Finalize`.
        self.crew.barrier()?;
        let end = clock::now();
        if let Some(trace) = &mut state.trace {
            trace.sample_counters(end);
        }
        for thread in 0..state.threads.len() {
            while state.leave(thread, end).is_some() {}
        }
        if self.crew.runtime.engine().settings().profile {
            self.print_profile(&state, end)?;
        }
        state
            .trace
            .map_or(Ok(()), |trace| trace.finish(state.began))
    }
}

impl State {
    /// Returns the number of the calling thread.
    #[inline]
    fn enter(&mut self, call: &Call, time: u64) -> usize {
        let thread = THREAD.get().unwrap_or_else(|| self.add_thread());
        self.threads[thread].push((call.index(), time));
        if let Some(trace) = &mut self.trace {
            trace.enter(thread, time, call);
        }
        thread
    }

    #[cold]
    fn add_thread(&mut self) -> usize {
        THREAD.set(Some(self.threads.len()));
        self.threads.push(Vec::new());
        if let Some(trace) = &mut self.trace {
            trace.add_this_thread();
        }
        self.threads.len() - 1
    }

    /// Ends the innermost call of a thread, if it is in one.
    #[inline]
    fn leave(&mut self, thread: usize, time: u64) -> Option<()> {
        let (procedure, begin) = self.threads[thread].pop()?;
        let tally = &mut self.tallies[procedure];
        tally.calls += 1;
        tally.nanoseconds += time - begin;
        if thread == 0 && self.threads[0].is_empty() {
            self.inside += time - begin;
        }
        if let Some(trace) = &mut self.trace {
            trace.leave(thread, time, procedure);
        }
        Some(())
    }

    #[inline]
    fn consumed(&self, call: &Call, plan: &Plan) -> Consumed {
        let part = |part| plan.position(part).map(|position| call.at(position));
        let handle = match plan.action {
            Action::Complete | Action::FreeRequest if !self.requests.is_empty() => {
                let requests = part(Part::Request).map(|it| requests::snapshot(call, it));
                return Consumed::Requests(requests.unwrap_or_default());
            }
            Action::MatchedReceive => call.named("message"),
            Action::FreeComm => part(Part::Comm),
            Action::Window(WindowAction::Free) => part(Part::Window),
            Action::File(FileAction::Close) => part(Part::File),
            _ => return Consumed::Nothing,
        };
        let object = handle.and_then(|handle| handle.object_at(0));
        object.map_or(Consumed::Nothing, Consumed::Object)
    }
}

/// A method that gives `Option<()>` gives `None` where it found nothing more to record.
impl<'a> Step<'a> {
    #[inline]
    fn record(&mut self, consumed: Consumed, outcome: Outcome) -> Option<()> {
        use Object::{Comm, File, Message, Window};
        match (self.plan.action, consumed) {
            (Action::Other(_), _) => None,
            (Action::Complete, Consumed::Requests(given)) => match outcome.succeeded() {
                true => self.complete_requests(&given),
                false => self.forget_ended_requests(&given),
            },
            _ if !outcome.succeeded() => None,
            (Action::Message, _) => self.message(),
            (Action::MatchedReceive, Consumed::Object(Message(comm))) => {
                self.matched_receive(&comm?)
            }
            (Action::Start, _) => self.start_requests(),
            (Action::FreeRequest, Consumed::Requests(given)) => self.free_request(&given),
            (Action::Collective(op), _) => self.collective(op),
            (Action::NeighborCollective(op), _) => self.neighbor_collective(op),
            (Action::CreateComm { over_parent }, _) => self.create_comm(over_parent),
            (Action::FreeComm, Consumed::Object(Comm(comm))) => self.free_comm(&comm),
            (Action::Rename, _) => self.rename(),
            (_, Consumed::Object(Window(window))) => self.free_window(&window),
            (Action::Window(action), _) => self.one_sided(action),
            (_, Consumed::Object(File(file))) => self.close_file(&file),
            (Action::File(action), _) => self.file_call(action),
            _ => None,
        }
    }

    #[inline]
    fn part(&self, part: Part) -> Option<Argument<'a>> {
        Some(self.call.at(self.plan.position(part)?))
    }

    /// The size of a buffer. A procedure that takes no count takes one element.
    #[inline]
    fn bytes(&self, count: Part, datatype: Part) -> u64 {
        let count = self.part(count).map_or(Some(1), Argument::count);
        let size = || Some(self.part(datatype)?.datatype()?.size());
        (count.unwrap_or(0) as u64).saturating_mul(size().unwrap_or(0) as u64)
    }

    /// The writer for events about an object. There is none without a trace, and none for an
    /// object that the trace cannot define.
    #[inline]
    fn writer(&mut self, object: u32) -> Option<&mut EventWriter> {
        let trace = self.state.trace.as_mut().filter(|_| object != UNDEFINED)?;
        trace.writer(self.thread)
    }

    /// The reference that `define` gives, if there is a trace.
    #[inline]
    fn define(&mut self, define: impl FnOnce(&mut Objects) -> u32) -> u32 {
        let trace = self.state.trace.as_mut();
        trace.map_or(UNDEFINED, |trace| define(&mut trace.objects))
    }

    #[inline]
    fn comm_reference(&mut self, comm: &Rc<Comm>) -> u32 {
        self.define(|objects| objects.comm(comm))
    }

    #[inline]
    fn next_serial(&mut self) -> u64 {
        self.state.serial += 1;
        self.state.serial
    }

    #[inline]
    fn count_bytes(&mut self, procedure: usize, sent: u64, received: u64) {
        let tally = &mut self.state.tallies[procedure];
        tally.sent += sent;
        tally.received += received;
    }

    fn rename(&mut self) -> Option<()> {
        let handle = self.call.at(0);
        let name = handle.object_name().unwrap_or_default();
        let objects = &mut self.state.trace.as_mut()?.objects;
        match handle.object_at(0)? {
            Object::Comm(comm) => objects.rename_comm(&comm, name),
            Object::Window(window) => objects.rename_window(
                self.state.windows.get(&Rc::as_ptr(&window))?.reference,
                name,
            ),
            _ => None,
        }
    }
}
