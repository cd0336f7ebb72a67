//! The thread that communicates while the program computes.
//!
//! It starts on first need: a send that could not leave, or a window that peers may address. While
//! the program keeps polling it only glances at a counter, ever less often. Once the program stops,
//! it enters the gate like any other thread and waits for traffic, until the program is back.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::system;
use super::wait::Wait;
use crate::{Engine, Gate};

const SHORTEST_NAP: Duration = Duration::from_millis(1);
const LONGEST_NAP: Duration = Duration::from_millis(16);
/// For how many naps after a network began to hold output they stay the shortest.
const ALERT_NAPS: u32 = 8;

/// Written inside the gate, and read outside as hints; hence relaxed throughout.
#[derive(Default)]
struct Signals {
    polls: AtomicU32,
    wanted: AtomicBool,
    alert_naps: AtomicU32,
    stop: AtomicBool,
}

#[derive(Default)]
pub struct Helper {
    signals: Arc<Signals>,
    thread: RefCell<Option<JoinHandle<()>>>,
    holds: Cell<u32>,
}

impl Helper {
    /// Records that the program is polling.
    #[inline(always)]
    pub fn note_poll(&self) {
        let polls = &self.signals.polls;
        polls.store(polls.load(Relaxed).wrapping_add(1), Relaxed);
    }
}

/// While one of these lives, active messages are served even if the program makes no MPI call.
pub struct HelperHold(Rc<Engine>);

impl Drop for HelperHold {
    fn drop(&mut self) {
        self.0.helper.holds.update(|holds| holds - 1);
    }
}

struct EnginePointer(*const Engine);

// SAFETY: the helper follows it only inside the gate, and the engine stops the helper as it drops.
unsafe impl Send for EnginePointer {}

impl Engine {
    pub fn hold_helper(self: &Rc<Self>) -> HelperHold {
        self.helper.holds.update(|holds| holds + 1);
        self.summon_helper();
        HelperHold(self.clone())
    }

    /// Call this before returning to the program with traffic possibly left to send.
    #[inline(always)]
    pub(crate) fn hand_over_deferred(&self) {
        if self.exchange.borrow().has_deferred() && !self.helper.signals.wanted.load(Relaxed) {
            self.summon_helper();
        }
    }

    /// Has the helper look soon, as a peer may be waiting for what a network holds. While that
    /// keeps happening it costs no system call.
    pub(crate) fn alert_helper(&self) {
        let signals = &self.helper.signals;
        let is_alert = signals.alert_naps.load(Relaxed) > 0 && signals.wanted.load(Relaxed);
        signals.alert_naps.store(ALERT_NAPS, Relaxed);
        if !is_alert {
            self.summon_helper();
        }
    }

    #[cold]
    fn summon_helper(&self) {
        let signals = &self.helper.signals;
        let Some(gate) = self.gate.filter(|_| !signals.stop.load(Relaxed)) else {
            return;
        };
        signals.wanted.store(true, Relaxed);
        let mut thread = self.helper.thread.borrow_mut();
        if let Some(running) = &*thread {
            return running.thread().unpark();
        }
        let (signals, engine) = (signals.clone(), EnginePointer(self));
        let builder = thread::Builder::new().name("weft-helper".into());
        // If no thread can be had, traffic still moves with the program's next call.
        *thread =
            system::with_signals_blocked(|| builder.spawn(move || run(&signals, gate, &engine)))
                .ok();
    }

    pub(crate) fn stop_helper(&self) {
        self.helper.signals.stop.store(true, Relaxed);
        if let (Some(thread), Some(gate)) = (self.helper.thread.take(), self.gate) {
            thread.thread().unpark();
            gate.wake_sleepers();
            gate.outside(|| thread.join())
                .expect("the helper does not panic");
        }
    }

    /// Undoes [`stop_helper`](Self::stop_helper).
    pub(crate) fn allow_helper(&self) {
        self.helper.signals.wanted.store(false, Relaxed);
        self.helper.signals.stop.store(false, Relaxed);
    }

    /// Serves traffic until the program is back, or nothing is left to serve. True if there was any.
    fn stand_in(&self, gate: &Gate) -> bool {
        let (signals, handovers, activity) =
            (&self.helper.signals, gate.handovers(), self.activity());
        let mut wait = Wait::for_helper(self);
        let mut served = false;
        while gate.handovers() == handovers && !signals.stop.load(Relaxed) {
            served = self.activity() != activity;
            let exchange = self.exchange.borrow();
            let is_needed = exchange.has_deferred() || exchange.routes.is_holding();
            drop(exchange);
            if self.helper.holds.get() == 0 && !is_needed {
                signals.wanted.store(false, Relaxed);
                break;
            }
            wait.turn();
        }
        served
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.stop_helper();
    }
}

fn run(signals: &Signals, gate: &Gate, engine: &EnginePointer) {
    let mut nap = SHORTEST_NAP;
    while !signals.stop.load(Relaxed) {
        if !signals.wanted.load(Relaxed) {
            thread::park();
            continue;
        }
        let count_down = |naps: u32| naps.checked_sub(1);
        if signals
            .alert_naps
            .fetch_update(Relaxed, Relaxed, count_down)
            .is_ok()
        {
            nap = SHORTEST_NAP;
        }
        let polls = signals.polls.load(Relaxed);
        thread::park_timeout(nap);
        nap = (nap * 2).min(LONGEST_NAP);
        if signals.polls.load(Relaxed) == polls {
            let _inside = gate.enter();
            // SAFETY: the engine joins this thread before it goes, and the gate is held.
            if !signals.stop.load(Relaxed) && unsafe { &*engine.0 }.stand_in(gate) {
                nap = SHORTEST_NAP;
            }
        }
    }
}
