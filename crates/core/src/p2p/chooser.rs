//! Fetch or stream? The choice for a mid-sized message from a neighbour that is blocked sending it.
//!
//! Data that the sender has just written is in its cache, and is best streamed: the two copies
//! overlap, and each buffer stays with its own core. Other data is best fetched, in one copy. A
//! receiver cannot see which it is, and the break-even differs between machines, so it times both.

use std::ops::Range;
use std::time::Instant;

use crate::RequestId;

/// Beyond this a message does not stay in a core's cache, and is always fetched.
const SIZES: Range<usize> = 1 << 14..1 << 19;
const CLASSES: usize = (SIZES.end.ilog2() - SIZES.start.ilog2()) as usize;
/// A way is used for this many messages in a row and judged by the best, as the first finds the
/// caches the way the other left them.
const RUN: u32 = 4;
/// One run in this many tries the way that is losing.
const TRIAL_INTERVAL: u32 = 32;
/// A fetch must win by this margin: it leaves half of each buffer in the other core's cache, which
/// the program pays for after the timing ends.
const FETCH_MARGIN: f32 = 0.85;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Way {
    #[default]
    Stream,
    Fetch,
}

/// The experience with messages of one power of two.
#[derive(Default)]
struct Class {
    /// By way: the seconds per byte of its last run.
    costs: [f32; 2],
    way: Way,
    messages: u32,
}

impl Class {
    fn record(&mut self, cost: f32) {
        let best = &mut self.costs[self.way as usize];
        *best = if self.messages.is_multiple_of(RUN) {
            cost
        } else {
            best.min(cost)
        };
        self.messages = self.messages.wrapping_add(1);
        if self.messages.is_multiple_of(RUN) {
            let [stream, fetch] = self.costs;
            let fetch_wins = fetch < stream * FETCH_MARGIN;
            let is_trial = (self.messages / RUN).is_multiple_of(TRIAL_INTERVAL);
            self.way = if fetch_wins != is_trial {
                Way::Fetch
            } else {
                Way::Stream
            };
        }
    }
}

#[derive(Default)]
pub struct Chooser {
    classes: [Class; CLASSES],
    timed: Option<(RequestId, Instant)>,
}

impl Chooser {
    fn class(&mut self, len: usize) -> &mut Class {
        &mut self.classes[(len.ilog2() - SIZES.start.ilog2()) as usize]
    }

    /// The way for a receive that starts now.
    pub fn choose(&mut self, id: RequestId, len: usize) -> Way {
        if !SIZES.contains(&len) {
            return Way::Fetch;
        }
        self.timed = Some((id, Instant::now()));
        self.class(len).way
    }

    /// Any receive of an offered message has completed.
    pub fn finished(&mut self, id: RequestId, len: usize) {
        if let Some((_, start)) = self.timed.take_if(|(timed, _)| *timed == id) {
            self.class(len)
                .record(start.elapsed().as_secs_f32() / len as f32);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_choice_follows_the_program() {
        let mut class = Class::default();
        for (costs, winner) in [
            ([2.0, 1.0], Way::Fetch),
            ([2.0, 3.0], Way::Stream),
            ([2.0, 1.0], Way::Fetch),
        ] {
            let mut wins = 0;
            for _ in 0..2000 {
                wins += u32::from(class.way == winner);
                class.record(costs[class.way as usize]);
            }
            assert!(wins > 1800, "{winner:?} was chosen {wins} times");
        }
    }
}
