//! Polling the networks. Each look costs a system call, which is more than a whole message in shared
//! memory, so the looks grow rare while a rank's traffic stays on its node.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use weft_transport::Event;

use super::poll::{EVENTS_PER_TURN, Poller};
use crate::Engine;
use crate::routes::Carrier;

/// The most turns between two looks: some 20 µs of spinning.
const LONGEST_INTERVAL: u32 = 511;
/// The same limit as a time, for turns that the program may take at any rate.
const LONGEST_PAUSE: Duration = Duration::from_micros(20);
/// In a tight loop of such turns, the clock is read once in this many.
const TURNS_PER_CLOCK: u32 = 32;

/// When to look at the networks next.
pub struct Pace {
    interval: u32,
    turns_left: u32,
    /// The engine's activity at the last look.
    activity: u64,
    last_timed_look: Instant,
    turns_to_clock: u32,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            interval: 0,
            turns_left: 0,
            activity: 0,
            last_timed_look: Instant::now(),
            turns_to_clock: 0,
        }
    }
}

impl Pace {
    /// Looks on every turn again, since there is traffic on a network or the rank is idle anyway.
    #[inline]
    pub fn hasten(&mut self) {
        (self.interval, self.turns_left) = (0, 0);
    }

    /// Lets `turns` go by without a look, unless one is due.
    #[inline(always)]
    pub fn skips(&mut self, turns: u32) -> bool {
        let skips = self.turns_left != 0;
        self.turns_left = self.turns_left.saturating_sub(turns);
        skips
    }

    #[inline(always)]
    pub fn is_due(&mut self, poller: Poller) -> bool {
        if !self.skips(1) {
            return true;
        }
        match poller {
            Poller::Wait => false,
            Poller::Helper => true,
            Poller::Test if self.turns_to_clock == 0 => self.is_overdue(),
            Poller::Test => {
                self.turns_to_clock -= 1;
                false
            }
        }
    }

    #[inline(never)]
    fn is_overdue(&mut self) -> bool {
        let now = Instant::now();
        let is_overdue = now - self.last_timed_look > LONGEST_PAUSE;
        if is_overdue {
            self.last_timed_look = now;
        } else {
            self.turns_to_clock = TURNS_PER_CLOCK;
        }
        is_overdue
    }

    /// A look found nothing. If something else has happened meanwhile, that was on the node.
    fn slacken(&mut self, activity: u64) {
        self.interval = match std::mem::replace(&mut self.activity, activity) != activity {
            true => (self.interval * 4 + 3).min(LONGEST_INTERVAL),
            false => self.interval / 2,
        };
        self.turns_left = self.interval;
    }
}

impl Engine {
    pub(super) fn poll_networks(&self) {
        let networks = self.exchange.borrow().routes.others.len() as u8;
        let mut events = 0;
        for carrier in (0..networks).map(Carrier::Other) {
            for _ in 0..EVENTS_PER_TURN {
                let event = self.exchange.borrow_mut().routes.transport(carrier).poll();
                match event {
                    None => break,
                    Some(Event::Failed { peer, cause }) => {
                        let exchange = &mut self.exchange.borrow_mut();
                        let is_first = !exchange.partners.any_failed;
                        let (loss, is_awaited) = exchange.fail(peer, &cause);
                        if self.is_stranger(peer) {
                            // Another job may finalize, or even fail, and leave this one running.
                            if cause.kind() != ErrorKind::NotConnected
                                && exchange.note_crash(peer) | is_awaited
                            {
                                self.surroundings.lose_peer(&loss, is_first, true);
                            }
                        } else if is_awaited || !exchange.routes.peers_may_leave {
                            self.surroundings.lose_peer(&loss, is_first, is_awaited);
                        }
                    }
                    Some(event) => self.handle(carrier, event),
                }
                events += 1;
            }
        }
        let activity = self.activity();
        let routes = &mut self.exchange.borrow_mut().routes;
        if events == 0 && routes.shm.is_some() {
            routes.pace.slacken(activity);
        } else {
            routes.pace.hasten();
            routes.pace.activity = activity;
        }
    }
}
