//! Waiting: spin while there is a core to spare, then yield, then sleep.

use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::pin::pin;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

use super::poll::Poller;
use crate::{Engine, Gate, RequestId};

/// Some 20 µs: past the answer to any small message.
const SPINS: u32 = 1000;
/// How long a rank with a core of its own stays awake. A wake-up then adds about 1% to the wait.
const YIELD_TIME: Duration = Duration::from_millis(5);
/// How often a rank without one yields before it stops competing with those that have work.
const CROWDED_YIELDS: u32 = 64;
/// The first sleep is short, as the transport contract asks; the later ones grow.
const FIRST_SLEEP: Duration = Duration::from_millis(1);
const LONGEST_SLEEP: Duration = Duration::from_millis(128);

enum Stage {
    Spinning(u32),
    /// How often, or with a core of its own, since when.
    Yielding(u32, Option<Instant>),
    /// Next, arm the transports.
    Drowsy(Duration),
    /// They are armed and have been polled since: next, sleep on these.
    Armed(Duration, Vec<RawFd>),
}

/// A thread's wait for something that progress will bring about.
pub struct Wait<'a> {
    engine: &'a Engine,
    gate: &'a Gate,
    poller: Poller,
    stage: Stage,
    activity: u64,
    call: &'static str,
    subject: Option<RequestId>,
}

impl<'a> Wait<'a> {
    #[inline(always)]
    fn new(engine: &'a Engine, poller: Poller, subject: Option<RequestId>) -> Self {
        Self {
            engine,
            gate: engine.gate.expect("a simulated rank must not block"),
            poller,
            stage: Stage::Spinning(0),
            // Unlike any real count, so that the first turn polls without a pause.
            activity: u64::MAX,
            call: engine.call.get(),
            subject,
        }
    }

    pub(super) fn for_helper(engine: &'a Engine) -> Self {
        Self::new(engine, Poller::Helper, None)
    }

    /// Polls once, after a pause if nothing has happened since the last turn.
    #[inline(never)]
    pub fn turn(&mut self) {
        let activity = self.engine.activity();
        if std::mem::replace(&mut self.activity, activity) != activity {
            self.rouse();
        } else if let Stage::Spinning(spins @ ..SPINS) = &mut self.stage
            && !self.engine.crowded()
            && !self.gate.is_shared()
        {
            *spins += 1;
            std::hint::spin_loop();
        } else {
            self.idle();
        }
        self.engine.poll(self.poller);
    }

    #[inline(always)]
    fn rouse(&mut self) {
        if !matches!(self.stage, Stage::Spinning(_)) || self.gate.is_shared() {
            self.wake_up();
        }
        self.stage = Stage::Spinning(0);
        self.set_polling(true);
    }

    #[cold]
    fn wake_up(&mut self) {
        if let Stage::Drowsy(_) | Stage::Armed(..) = self.stage {
            let routes = &mut self.engine.exchange.borrow_mut().routes;
            routes.all().for_each(|transport| transport.disarm());
            self.engine.surroundings.set_waiting(None);
        }
        // What happened may be what another thread waits for, or it must arm the transports again.
        self.gate.wake_sleepers();
        // Steady traffic must not keep other threads out.
        self.gate.outside(|| ());
    }

    #[inline(always)]
    fn set_polling(&self, polling: bool) {
        if let Some(memory) = self.engine.exchange.borrow_mut().routes.shared_memory() {
            memory.set_polling(polling && self.poller == Poller::Wait && !self.engine.crowded());
        }
    }

    #[cold]
    fn idle(&mut self) {
        let mut exchange = self.engine.exchange.borrow_mut();
        exchange.routes.pace.hasten();
        if self.poller == Poller::Wait {
            exchange.note_idle();
        }
        drop(exchange);
        self.stage = match std::mem::replace(&mut self.stage, Stage::Spinning(0)) {
            // The helper shares its core with the program.
            Stage::Spinning(_) if self.poller == Poller::Helper => self.arm(FIRST_SLEEP),
            Stage::Spinning(_) => self.give_way(0, None),
            Stage::Yielding(yields, since) => self.give_way(yields, since),
            Stage::Drowsy(time) => self.arm(time),
            Stage::Armed(time, bells) => self.sleep(time, &bells),
        };
    }

    fn give_way(&self, mut yields: u32, mut since: Option<Instant>) -> Stage {
        let enough = if self.engine.recheck_crowded() {
            yields >= CROWDED_YIELDS
        } else {
            since.get_or_insert_with(Instant::now).elapsed() >= YIELD_TIME
        };
        if enough {
            return self.arm(FIRST_SLEEP);
        }
        self.gate.outside(std::thread::yield_now);
        // Only a message can complete a request, and it is quicker to look for that alone.
        if self.subject.is_some() && self.engine.crowded() {
            yields += self.engine.quick_yields().count() as u32;
        }
        Stage::Yielding(yields + 1, since)
    }

    fn arm(&self, time: Duration) -> Stage {
        self.set_polling(false);
        if self.poller == Poller::Wait {
            let report = self.engine.describe_call(self.call, self.subject);
            self.engine.surroundings.set_waiting(Some(&report));
        }
        let routes = &mut self.engine.exchange.borrow_mut().routes;
        Stage::Armed(
            time,
            routes.all().map(|transport| transport.arm()).collect(),
        )
    }

    fn sleep(&self, time: Duration, bells: &[RawFd]) -> Stage {
        let timeout = Timespec::try_from(time).expect("a sleep is short");
        let fell_asleep = Instant::now();
        let rung = self.gate.sleep(|alarm| {
            // SAFETY: the transports keep their descriptors while the engine lives.
            let sources = bells
                .iter()
                .map(|&bell| unsafe { BorrowedFd::borrow_raw(bell) });
            let sources = sources.chain(alarm.map(AsFd::as_fd));
            let watch = |fd| PollFd::from_borrowed_fd(fd, PollFlags::IN);
            let mut sources: Vec<_> = sources.map(watch).collect();
            // A signal only ends the sleep early.
            let _ = rustix::event::poll(&mut sources, Some(&timeout));
            sources[..bells.len()]
                .iter()
                .any(|bell| !bell.revents().is_empty())
        });
        if self.poller == Poller::Wait {
            let tally = &mut self.engine.exchange.borrow_mut().routes.tally;
            tally.sleeps += 1;
            tally.sleep_time += fell_asleep.elapsed().as_nanos() as u64;
        }
        if rung {
            self.gate.wake_sleepers();
        }
        // Whoever rang or woke this thread has disarmed the transports, or may have.
        let disturbed = rung || self.gate.is_shared() && self.engine.activity() != self.activity;
        Stage::Drowsy(if disturbed {
            FIRST_SLEEP
        } else {
            (time * 2).min(LONGEST_SLEEP)
        })
    }
}

impl Drop for Wait<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Stage::Drowsy(_) | Stage::Armed(..) = self.stage {
            self.wake_up();
        }
        self.set_polling(false);
        self.engine.hand_over_deferred();
    }
}

impl Engine {
    /// How often a blocking call may [yield inside](Self::yield_inside) before it starts a wait.
    pub(crate) const QUICK_YIELDS: u32 = 16;

    /// Gives a crowded core to another rank, without the cost of a [`Wait`]: after a context switch
    /// every branch and return is mispredicted. None if other threads want to come in, as they cannot.
    #[inline(always)]
    pub(crate) fn yield_inside(&self) -> Option<()> {
        self.gate.filter(|gate| !gate.is_shared())?;
        rustix::thread::sched_yield();
        Some(())
    }

    /// Each item is a [yield](Self::yield_inside). They end when a poll would find something to do.
    #[inline(always)]
    pub(crate) fn quick_yields(&self) -> impl Iterator<Item = ()> {
        let yield_if_idle = |_| self.has_nothing_to_serve().then(|| self.yield_inside())?;
        (0..Self::QUICK_YIELDS).map_while(yield_if_idle)
    }

    #[inline(always)]
    fn has_nothing_to_serve(&self) -> bool {
        let exchange = &mut *self.exchange.borrow_mut();
        !(self.tasks.any() || exchange.has_chores() || exchange.routes.has_networks())
            && (exchange.routes.shm.as_mut()).is_some_and(|shm| shm.next_message(true).is_none())
    }

    /// Drives all traffic until `done` holds. Other threads get in meanwhile.
    #[inline]
    pub fn wait_until(&self, done: impl FnMut() -> bool) {
        self.wait_on(None, done);
    }

    /// [`Self::wait_until`], for a costly `done` that depends only on the state of requests.
    pub fn wait_for_requests(&self, mut done: impl FnMut() -> bool) {
        let mut seen = None;
        self.wait_until(|| {
            let activity = Some(self.exchange.borrow().requests.activity);
            std::mem::replace(&mut seen, activity) != activity && done()
        });
    }

    /// `subject` is named in the report of where a job hangs.
    #[inline(always)]
    pub(crate) fn wait_on(&self, subject: Option<RequestId>, mut done: impl FnMut() -> bool) {
        let mut wait = None;
        while !done() {
            wait.get_or_insert_with(|| Wait::new(self, Poller::Wait, subject))
                .turn();
        }
    }

    /// [`Self::wait_until`], from inside any task on any thread: it runs none of the user's code.
    #[cold]
    pub(crate) fn wait_aside(&self, done: impl FnMut() -> bool) {
        // This has the running task polled again, since the wait may use up its wake-ups.
        let mut until = pin!(self.until(done));
        let mut waker = std::task::Context::from_waker(Waker::noop());
        let mut wait = Wait::for_helper(self);
        while until.as_mut().poll(&mut waker).is_pending() {
            wait.turn();
        }
    }

    pub(super) fn describe_call(&self, call: &str, subject: Option<RequestId>) -> String {
        let subject = subject.and_then(|id| self.describe(id));
        format!("{call}{}", subject.unwrap_or_default())
    }

    /// Runs a future to its end on the caller's stack.
    #[inline(always)]
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        let mut waker = std::task::Context::from_waker(Waker::noop());
        let mut wait = None;
        loop {
            if let Poll::Ready(value) = future.as_mut().poll(&mut waker) {
                return value;
            }
            wait.get_or_insert_with(|| Wait::new(self, Poller::Wait, None))
                .turn();
        }
    }
}
