//! Copy through shared memory, or let the receiver fetch? The choice of a long message's sender.
//!
//! Data that the program has just written is in its core's cache, and is best copied: the two
//! copies overlap, and each buffer stays with its own core. Other data is best fetched, in one copy.
//! The library cannot see which it is, the break-even differs between machines, and much of a
//! fetch's cost falls on the program afterwards. So both ways are tried, and judged by the time
//! from one *burst* of sends to the next. A burst ends when the rank polls or a blocking send returns.

use std::ops::RangeInclusive;
use std::time::Instant;

/// A way is used for a run of this many bursts. The first few are not judged, since they find the
/// caches as the other way left them, and nor is the slowest, which may have been interrupted.
const RUN: u32 = 6;
const SETTLING: u32 = 2;
/// Trials of the losing way are spaced so that they cost about this share of the time.
const TRIAL_BUDGET: f32 = 0.005;
/// The fewest and the most runs between trials.
const TRIAL_INTERVALS: RangeInclusive<u32> = 8..=256;
/// A fetch must win by this factor. Where the program's own work hides the difference, its data is
/// most likely fresh.
const FETCH_HANDICAP: f32 = 1.15;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Way {
    #[default]
    Copy,
    Fetch,
}

/// The sends since the start of a burst.
struct Burst {
    number: u64,
    start: Instant,
    bytes: usize,
}

/// The times for a byte in the bursts of a run.
#[derive(Default)]
struct Run {
    bursts: u32,
    sum: f32,
    slowest: f32,
}

/// The experience with messages of one power of two.
#[derive(Default)]
struct Class {
    way: Way,
    /// The way that was faster when both were last compared, and its pace then.
    winner: Way,
    winning_pace: f32,
    /// The runs since the last trial, and after how many the next one comes, if there was one.
    runs: u32,
    interval: Option<u32>,
    /// How many runs in a row have had another pace than the winning one.
    changed_runs: u32,
    run: Run,
    burst: Option<Burst>,
}

impl Class {
    fn record(&mut self, pace: f32) {
        let run = &mut self.run;
        run.bursts += 1;
        if run.bursts > SETTLING {
            (run.sum, run.slowest) = (run.sum + pace, run.slowest.max(pace));
        }
        if run.bursts == RUN {
            let Run { sum, slowest, .. } = std::mem::take(run);
            self.end_run(sum - slowest);
        }
    }

    fn end_run(&mut self, mut pace: f32) {
        if self.way == Way::Fetch {
            pace *= FETCH_HANDICAP;
        }
        if self.way != self.winner {
            return self.end_trial(pace);
        }
        self.runs += 1;
        let has_changed = (pace - self.winning_pace).abs() > self.winning_pace / 4.0;
        self.changed_runs = if has_changed {
            self.changed_runs + 1
        } else {
            0
        };
        // A lasting change in the program's pace brings a trial forward. Fetches have more to lose.
        let (is_early, other) = match self.way {
            Way::Copy => (self.changed_runs >= *TRIAL_INTERVALS.start(), Way::Fetch),
            Way::Fetch => (has_changed, Way::Copy),
        };
        // Only neighbouring runs are compared, since the program's own pace drifts.
        if self.interval.is_some_and(|it| self.runs >= it) || is_early {
            (self.way, self.winning_pace) = (other, pace);
        }
    }

    fn end_trial(&mut self, pace: f32) {
        let loss = pace / self.winning_pace - 1.0;
        let (fewest, most) = TRIAL_INTERVALS.into_inner();
        self.interval = Some(((loss / TRIAL_BUDGET) as u32).clamp(fewest, most));
        if loss < 0.0 {
            // The old winner may only have been disturbed, so it gets another chance at once.
            (self.winner, self.winning_pace, self.interval) = (self.way, pace, Some(1));
        }
        (self.way, self.runs, self.changed_runs) = (self.winner, 0, 0);
    }
}

#[derive(Default)]
pub struct Chooser {
    /// By the logarithm of the length.
    classes: Vec<Class>,
    bursts: u64,
}

impl Chooser {
    #[inline(always)]
    pub fn end_burst(&mut self) {
        self.bursts += 1;
    }

    /// The way for a send that starts now.
    pub fn choose(&mut self, len: usize) -> Way {
        let index = len.ilog2() as usize;
        if self.classes.len() <= index {
            self.classes.resize_with(index + 1, Class::default);
        }
        let class = &mut self.classes[index];
        if let Some(burst) = class.burst.as_mut().filter(|it| it.number == self.bursts) {
            burst.bytes += len;
            return class.way;
        }
        let (number, start, bytes) = (self.bursts, Instant::now(), len);
        if let Some(last) = class.burst.replace(Burst {
            number,
            start,
            bytes,
        }) {
            class.record((start - last.start).as_secs_f32() / last.bytes as f32);
        }
        class.way
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_choice_follows_the_program() {
        let mut class = Class::default();
        for (paces, winner) in [
            ([1.0, 2.0], Way::Copy),
            ([3.0, 2.0], Way::Fetch),
            ([2.0, 2.0], Way::Copy),
        ] {
            let mut wins = 0;
            for _ in 0..5000 {
                wins += u32::from(class.way == winner);
                class.record(paces[class.way as usize]);
            }
            // It loses until the next trial and in the one that confirms it. After that, the
            // smallest difference here, the handicap, spaces the trials.
            let interval = ((FETCH_HANDICAP - 1.0) / TRIAL_BUDGET) as u32;
            let losses = RUN * (TRIAL_INTERVALS.end() + 2) + 5000 / interval;
            assert!(wins >= 5000 - losses, "{winner:?} was chosen {wins} times");
        }
    }

    #[test]
    fn one_disturbed_run_does_not_settle_the_choice() {
        let mut class = Class::default();
        let mut fetches = 0;
        for burst in 0..RUN * 100 {
            let is_disturbed = burst / RUN + 1 == *TRIAL_INTERVALS.start();
            fetches += u32::from(class.way == Way::Fetch);
            let copy = if is_disturbed { 9.0 } else { 1.0 };
            class.record([copy, 2.0][class.way as usize]);
        }
        // Its trial, one run as the winner, and its own second chance.
        assert_eq!((fetches, class.winner), (3 * RUN, Way::Copy));
    }
}
