//! One turn of progress: take in what has arrived, send what was held back, and run tasks.

use weft_transport::Event;

use crate::p2p::{ACTIVE, EAGER};
use crate::routes::Carrier;
use crate::{Engine, RequestId};

/// The most events that one turn takes from a transport, so that a flood cannot hold a call.
pub(super) const EVENTS_PER_TURN: usize = 64;

/// Who polls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Poller {
    /// A call that looks once, and so takes in all that it can.
    Test,
    /// A wait, which wants to hear of each completion at once and will poll again.
    Wait,
    /// The helper thread, which runs none of the user's code.
    Helper,
}

impl Engine {
    /// A count that grows whenever anything has advanced.
    #[inline(always)]
    pub(crate) fn activity(&self) -> u64 {
        self.exchange.borrow().requests.activity + self.tasks.activity()
    }

    /// One turn, for the calls that test. If the core is needed elsewhere and nothing happened,
    /// this gives it up, since the caller is probably polling in a loop.
    #[inline]
    pub fn progress(&self) {
        self.progress_for(None);
    }

    /// False if the turn brought nothing. `subject` is named in the report of where a job hangs.
    pub fn progress_for(&self, subject: Option<RequestId>) -> bool {
        let (before, call) = (self.activity(), self.call.get());
        self.poll(Poller::Test);
        self.hand_over_deferred();
        if self.activity() != before {
            return true;
        }
        self.exchange.borrow_mut().note_idle();
        self.surroundings
            .set_polling(&|| self.describe_call(call, subject));
        if let Some(gate) = self.gate
            && (gate.is_shared() || self.recheck_crowded())
        {
            gate.outside(std::thread::yield_now);
        }
        false
    }

    /// Takes in all that has arrived, however much that is.
    pub(crate) fn drain(&self) {
        let arrivals = || self.exchange.borrow().requests.activity;
        let mut before = None;
        while before.replace(arrivals()) != before {
            self.exchange.borrow_mut().routes.pace.hasten();
            self.poll(Poller::Test);
        }
    }

    /// Takes in what has arrived, for a caller that is about to wait.
    #[inline(never)]
    pub fn glance(&self) {
        // The receiver of an offer may be about to look whether this rank is in a wait.
        if !self.has_open_offers() {
            self.poll(Poller::Wait);
        }
    }

    pub(super) fn recheck_crowded(&self) -> bool {
        self.crowded
            .update(|was| was || self.surroundings.crowded());
        self.crowded.get()
    }

    #[inline(always)]
    pub(crate) fn poll(&self, poller: Poller) {
        if poller != Poller::Helper {
            self.helper.note_poll();
        }
        let mut exchange = self.exchange.borrow_mut();
        exchange.chooser.end_burst();
        for _ in 0..EVENTS_PER_TURN {
            let shm = exchange.routes.shm.as_mut();
            let Some(message) = shm.and_then(|shm| shm.next_message(poller == Poller::Wait)) else {
                break;
            };
            if message.header.kind == EAGER {
                exchange.arrive_run(message, poller == Poller::Wait);
            } else {
                drop(exchange);
                self.handle(Carrier::Shm, Event::Message(message));
                exchange = self.exchange.borrow_mut();
            }
            // Looking for one more costs a cache miss, and would leave it unexpected.
            if poller == Poller::Wait && !exchange.has_posted() {
                break;
            }
        }
        let shm_failed = exchange
            .routes
            .shm
            .as_ref()
            .is_some_and(|shm| shm.has_failure());
        let networks_due = exchange.routes.has_networks() && exchange.routes.pace.is_due(poller);
        let chores = shm_failed || networks_due || exchange.has_chores();
        drop(exchange);
        if chores {
            self.do_chores(shm_failed, networks_due);
        }
        if self.tasks.any() {
            self.run_tasks(poller != Poller::Helper);
        }
    }

    #[inline(never)]
    fn do_chores(&self, shm_failed: bool, networks_due: bool) {
        if shm_failed {
            let failure = self
                .exchange
                .borrow_mut()
                .routes
                .transport(Carrier::Shm)
                .poll();
            self.handle(Carrier::Shm, failure.expect("a failure is reported first"));
        }
        if networks_due {
            self.poll_networks();
        }
        self.exchange.borrow_mut().flush_backlog();
        if networks_due {
            self.exchange.borrow_mut().routes.flush_networks();
        }
        // Dropped outside the borrow: the last reference to a communicator may be among them.
        let retired = std::mem::take(&mut self.exchange.borrow_mut().requests.retired);
        drop(retired);
    }

    #[inline(never)]
    pub(crate) fn handle(&self, carrier: Carrier, event: Event) {
        match event {
            Event::Message(message) if message.header.kind == ACTIVE => {
                self.handle_active(carrier, message);
            }
            event => self.exchange.borrow_mut().handle(carrier, event),
        }
    }
}
