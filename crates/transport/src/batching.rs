//! When to hold a message back, so that one system call sends it with those that follow.
//!
//! The first message of a burst always leaves at once. What is held leaves with the rank's next
//! poll, which is late if the program goes off to compute. So a ledger sets the system calls that
//! holding saves against the delays that it causes. It is kept whether or not messages are really
//! held, and they are only while it shows a profit.

use std::time::{Duration, Instant};

use crate::Link;

/// About what the kernel takes to send a packet: the gain from holding one, in nanoseconds.
const SAVING: i64 = 3000;
/// A message belongs to a burst if it follows the last one this closely.
const BURST_GAP: Duration = Duration::from_micros(3);
/// By then the core's helper thread has sent what a computing program left.
const LONGEST_DELAY: Duration = Duration::from_millis(2);
/// The most profit or loss that is carried forward, so that the ledger follows a program's phases.
const MAX_BALANCE: i64 = 2 * LONGEST_DELAY.as_nanos() as i64;

pub struct Batcher {
    /// The link of the last send, if no poll has come since.
    burst: Option<Link>,
    /// When the last send ended.
    sent_at: Instant,
    /// The last message was held, or could have been.
    is_open: bool,
    /// Time saved less time lost, in nanoseconds.
    balance: i64,
}

impl Batcher {
    pub fn new(now: Instant) -> Self {
        Self {
            burst: None,
            sent_at: now,
            is_open: false,
            balance: 0,
        }
    }

    /// The only link on which messages may be held.
    pub fn burst(&self) -> Option<Link> {
        self.burst
    }

    /// Whether to hold a short message for `link`. If not, call [`sent`](Self::sent) after it.
    #[inline]
    pub fn holds(&mut self, link: Link, now: impl Fn() -> Instant) -> bool {
        if self.burst == Some(link) {
            let now = now();
            if now.duration_since(self.sent_at) <= BURST_GAP {
                self.balance = (self.balance + SAVING).min(MAX_BALANCE);
                (self.sent_at, self.is_open) = (now, true);
                return self.balance > 0;
            }
        }
        self.end_batch(now);
        false
    }

    /// Notes that all that was held is about to leave.
    #[inline]
    pub fn end_batch(&mut self, now: impl Fn() -> Instant) {
        if std::mem::take(&mut self.is_open) {
            let delay = now().duration_since(self.sent_at).min(LONGEST_DELAY);
            self.balance = (self.balance - delay.as_nanos() as i64).max(-MAX_BALANCE);
        }
    }

    /// Notes a message that has just left.
    pub fn sent(&mut self, link: Link, now: Instant) {
        (self.burst, self.sent_at) = (Some(link), now);
    }

    /// Notes a poll.
    #[inline]
    pub fn end_burst(&mut self, now: impl Fn() -> Instant) {
        self.end_batch(now);
        self.burst = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Program {
        batcher: Batcher,
        now: Instant,
    }

    impl Program {
        fn new() -> Self {
            let now = Instant::now();
            let batcher = Batcher::new(now);
            Self { batcher, now }
        }

        /// Runs rounds of a burst and a pause before the next poll. Counts the messages held.
        fn run(&mut self, rounds: u32, burst: u32, pause_micros: u64) -> u32 {
            let mut held = 0;
            for _ in 0..rounds {
                for _ in 0..burst {
                    self.now += Duration::from_nanos(100);
                    if self.batcher.holds(Link(0), || self.now) {
                        held += 1;
                    } else {
                        self.now += Duration::from_micros(5);
                        self.batcher.sent(Link(0), self.now);
                    }
                }
                self.now += Duration::from_micros(pause_micros);
                self.batcher.end_burst(|| self.now);
            }
            held
        }
    }

    #[test]
    fn a_lone_message_is_never_held() {
        assert_eq!(Program::new().run(100, 1, 0), 0);
    }

    #[test]
    fn bursts_are_held_while_that_pays() {
        assert_eq!(Program::new().run(100, 2, 1), 100);
        assert_eq!(Program::new().run(100, 64, 100), 6300);
    }

    #[test]
    fn a_program_that_computes_after_its_bursts_is_delayed_once() {
        for pause in [100, 1000, 30_000] {
            assert_eq!(Program::new().run(1000, 3, pause), 2);
        }
    }

    #[test]
    fn the_choice_follows_the_phases_of_a_program() {
        let mut program = Program::new();
        program.run(10_000, 3, 5000);
        assert!(program.run(1000, 64, 0) > 61_000);
        assert!(program.run(1000, 3, 5000) <= 6);
    }
}
