//! When to hold a message back, so that one system call sends it with those that follow.
//!
//! The first message of a burst always leaves at once. What is held leaves with the rank's next
//! poll, which is late if the program goes off to compute. So a ledger sets the system calls saved
//! against the delays caused, and a program that loses by batching gets none.

use std::time::{Duration, Instant};

use weft_transport::Link;

/// About what the kernel takes to send a packet: the gain from holding one, in nanoseconds.
const SAVING: i64 = 3000;
/// A message belongs to a burst if it follows the last one this closely.
const BURST_GAP: Duration = Duration::from_micros(3);
/// What the ledger starts with, and the most that it can save up.
const OPENING_BALANCE: i64 = 4_000_000;
const MAX_BALANCE: i64 = 50_000_000;
/// A debt is forgiven at this fraction of the passing time, which bounds the loss to that fraction.
const FORGIVENESS: i64 = 256;

pub struct Batcher {
    /// The link of the last send, if no poll has come since.
    burst: Option<Link>,
    /// When the last send ended.
    sent_at: Instant,
    /// Whether a message that was held has not left yet.
    is_holding: bool,
    /// Time saved less time lost, in nanoseconds.
    balance: i64,
}

impl Batcher {
    pub fn new(now: Instant) -> Self {
        Self {
            burst: None,
            sent_at: now,
            is_holding: false,
            balance: OPENING_BALANCE,
        }
    }

    /// The only link whose next message could be held.
    pub fn burst(&self) -> Option<Link> {
        self.burst
    }

    /// Decides on a message of a burst.
    pub fn holds(&mut self, now: Instant) -> bool {
        let holds = now.duration_since(self.sent_at) <= BURST_GAP && self.balance > 0;
        if holds {
            self.balance = (self.balance + SAVING).min(MAX_BALANCE);
            (self.sent_at, self.is_holding) = (now, true);
        }
        holds
    }

    pub fn is_holding(&self) -> bool {
        self.is_holding
    }

    /// Notes that all that was held is about to leave.
    pub fn release(&mut self, now: Instant) {
        if std::mem::take(&mut self.is_holding) {
            self.balance -= self.nanoseconds_since_send(now);
        }
    }

    /// Notes a message that has just left.
    pub fn sent(&mut self, link: Link, now: Instant) {
        if self.balance <= 0 {
            self.balance += self.nanoseconds_since_send(now) / FORGIVENESS;
            self.balance = self.balance.min(OPENING_BALANCE);
        }
        (self.burst, self.sent_at) = (Some(link), now);
    }

    pub fn end_burst(&mut self) {
        self.burst = None;
    }

    fn nanoseconds_since_send(&self, now: Instant) -> i64 {
        now.duration_since(self.sent_at).as_nanos() as i64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs rounds of a burst and a pause before the next poll. Gives the share of bursts that were
    /// held, and the share of the time that messages were kept waiting.
    fn run(burst: u32, pause: Duration) -> (f64, f64) {
        const ROUNDS: u32 = 20_000;
        let start = Instant::now();
        let (mut batcher, mut now) = (Batcher::new(start), start);
        let mut held = 0;
        for _ in 0..ROUNDS {
            for _ in 0..burst {
                now += Duration::from_nanos(100);
                if !(batcher.burst().is_some() && batcher.holds(now)) {
                    batcher.release(now);
                    now += Duration::from_micros(3);
                    batcher.sent(Link(0), now);
                }
            }
            held += u32::from(batcher.is_holding());
            now += pause;
            batcher.release(now);
            batcher.end_burst();
        }
        let delay = (pause * held).div_duration_f64(now - start);
        (f64::from(held) / f64::from(ROUNDS), delay)
    }

    #[test]
    fn a_lone_message_is_never_held() {
        assert_eq!(run(1, Duration::ZERO).0, 0.0);
    }

    #[test]
    fn bursts_are_held_while_that_pays() {
        assert_eq!(run(2, Duration::from_micros(1)).0, 1.0);
        assert_eq!(run(64, Duration::from_micros(100)).0, 1.0);
    }

    #[test]
    fn a_program_that_computes_after_its_bursts_is_hardly_delayed() {
        for pause in [Duration::from_millis(1), Duration::from_millis(30)] {
            let (_, delay) = run(3, pause);
            assert!(
                delay < 0.005,
                "{delay} of the time, with pauses of {pause:?}"
            );
        }
    }
}
