//! Copy through shared memory, or let the receiver fetch? The choice of a blocked sender.
//!
//! Data that the program has just written is in its core's cache, and is best copied: the two
//! copies overlap, and each buffer stays with its own core. Other data is best fetched, in one copy.
//! The library cannot see which it is, the break-even differs between machines, and much of a
//! fetch's cost falls on the program afterwards. So both ways are tried, and judged by the time
//! from one message to the next.

use std::ops::Range;
use std::time::{Duration, Instant};

/// A shorter message is always copied. A longer one does not stay in a cache, and is fetched.
pub const SIZES: Range<usize> = 1 << 14..1 << 24;
const CLASSES: usize = (SIZES.end.ilog2() - SIZES.start.ilog2()) as usize;
/// A way is used for this many messages in a row, and judged by the best of those after the first
/// few, which find the caches as the other way left them.
const RUN: u32 = 6;
const SETTLING: u32 = 2;
/// One run in this many tries the way that is losing.
const TRIAL_INTERVAL: u32 = 48;
/// After this many runs, a change in the program's pace brings the next trial forward.
const MIN_TRIAL_INTERVAL: u32 = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Way {
    /// First, so that a program which counts on buffering hangs at once and not now and then.
    #[default]
    Fetch,
    Copy,
}

/// The experience with messages of one power of two.
#[derive(Default)]
struct Class {
    /// By way: the interval in its last run.
    intervals: [Duration; 2],
    /// The way that had the shorter interval when both were last compared.
    winner: Way,
    winning_interval: Duration,
    way: Way,
    messages: u32,
    last: Option<Instant>,
}

impl Class {
    fn record(&mut self, interval: Duration) {
        let best = &mut self.intervals[self.way as usize];
        *best = if self.messages % RUN <= SETTLING {
            interval
        } else {
            interval.min(*best)
        };
        self.messages = (self.messages + 1) % (RUN * TRIAL_INTERVAL);
        let [fetch, copy] = self.intervals;
        // Only neighbouring runs are compared, since the program's own pace drifts.
        if self.messages == 2 * RUN {
            self.winner = if fetch < copy { Way::Fetch } else { Way::Copy };
            self.winning_interval = fetch.min(copy);
        } else if self.messages.is_multiple_of(RUN) && self.messages >= RUN * MIN_TRIAL_INTERVAL {
            let pace = self.intervals[self.winner as usize];
            if pace.abs_diff(self.winning_interval) > self.winning_interval / 4 {
                self.messages = 0;
            }
        }
        self.way = match (self.messages / RUN, self.winner) {
            (1, Way::Fetch) => Way::Copy,
            (1, Way::Copy) => Way::Fetch,
            (_, winner) => winner,
        };
    }
}

#[derive(Default)]
pub struct Chooser([Class; CLASSES]);

impl Chooser {
    /// The way for a send that starts now, if its length leaves a choice.
    pub fn choose(&mut self, len: usize) -> Option<Way> {
        if !SIZES.contains(&len) {
            return None;
        }
        let (class, now) = (
            &mut self.0[(len / SIZES.start).ilog2() as usize],
            Instant::now(),
        );
        if let Some(last) = class.last.replace(now) {
            class.record(now - last);
        }
        Some(class.way)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_choice_follows_the_program() {
        let mut class = Class::default();
        for (micros, winner) in [
            ([2, 1], Way::Copy),
            ([2, 3], Way::Fetch),
            ([2, 1], Way::Copy),
        ] {
            let mut wins = 0;
            for _ in 0..5000 {
                wins += u32::from(class.way == winner);
                class.record(Duration::from_micros(micros[class.way as usize]));
            }
            // It loses until the next trial, and then for one run in each interval.
            let losses = RUN * TRIAL_INTERVAL + 5000 / TRIAL_INTERVAL + RUN;
            assert!(wins >= 5000 - losses, "{winner:?} was chosen {wins} times");
        }
    }
}
