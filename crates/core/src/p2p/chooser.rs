//! Copy through shared memory, or let the receiver fetch? The choice of a long message's sender.
//!
//! Data that the program has just written is in its core's cache, and is best copied: the two
//! copies overlap, and each buffer stays with its own core. Other data is best fetched, in one copy.
//! The library cannot see which it is, the break-even differs between machines, and much of a
//! fetch's cost falls on the program afterwards. So both ways are tried, and judged by the time
//! from one *burst* of sends to the next. A burst ends when the rank polls or a blocking send returns.

use std::time::Instant;

/// A way is used for a run of this many bursts. The first few are not judged, since they find the
/// caches as the other way left them, and nor is the slowest, which may have been interrupted.
const RUN: u32 = 6;
const SETTLING: u32 = 2;
/// One run in this many tries the way that is losing.
const TRIAL_INTERVAL: u32 = 48;
/// After this many runs of copies, a change in the program's pace brings the next trial forward.
/// Fetches have more to lose, and are put on trial at once.
const MIN_TRIAL_INTERVAL: u32 = 8;
/// A message this long has left its core's own cache however fresh it is, and starts by being fetched.
const LONG: usize = 2 << 20;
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
    /// Since the last trial.
    runs: u32,
    run: Run,
    burst: Option<Burst>,
}

impl Class {
    fn starting_with(way: Way) -> Self {
        Self {
            way,
            winner: way,
            ..Self::default()
        }
    }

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
            if pace < self.winning_pace {
                (self.winner, self.winning_pace) = (self.way, pace);
            }
            (self.way, self.runs) = (self.winner, 0);
            return;
        }
        self.runs += 1;
        let has_changed = (pace - self.winning_pace).abs() > self.winning_pace / 4.0;
        let (may_hasten, other) = match self.way {
            Way::Copy => (self.runs >= MIN_TRIAL_INTERVAL, Way::Fetch),
            Way::Fetch => (true, Way::Copy),
        };
        // Only neighbouring runs are compared, since the program's own pace drifts.
        if self.runs >= TRIAL_INTERVAL || has_changed && may_hasten {
            (self.way, self.winning_pace) = (other, pace);
        }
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
        while self.classes.len() <= index {
            let is_long = self.classes.len() >= LONG.ilog2() as usize;
            let way = if is_long { Way::Fetch } else { Way::Copy };
            self.classes.push(Class::starting_with(way));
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
            // It loses until the next trial, and then for one run in each interval.
            let losses = RUN * TRIAL_INTERVAL + 5000 / TRIAL_INTERVAL + RUN;
            assert!(wins >= 5000 - losses, "{winner:?} was chosen {wins} times");
        }
    }
}
