//! Vector clocks, which tell whether one rank's call came before another's in every run.
//!
//! Only wildcard receives and RMA advance a clock, so those of most programs stay empty.

use serde::{Deserialize, Serialize};

/// A clock travels with every message, and grows with the job.
const MOST_RANKS: u32 = 1024;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Clock {
    /// For each rank, its latest time that is known to lie in the past.
    times: Vec<u64>,
    /// More may be known by a way that the checker cannot follow, such as a flag in a window.
    pub is_partial: bool,
}

impl Clock {
    pub fn time_of(&self, rank: u32) -> u64 {
        self.times.get(rank as usize).copied().unwrap_or_default()
    }

    pub fn merge(&mut self, other: &Self) {
        self.times
            .resize(self.times.len().max(other.times.len()), 0);
        for (own, &other) in self.times.iter_mut().zip(&other.times) {
            *own = other.max(*own);
        }
        self.is_partial |= other.is_partial;
    }
}

/// A rank's own time, and what it knows of the others'.
pub struct Timeline {
    /// `None` in a job that is too large for clocks.
    me: Option<usize>,
    pub now: u64,
    pub clock: Clock,
    /// How many ways that the checker cannot follow are open now, such as shared windows.
    blind_spots: usize,
}

impl Timeline {
    pub fn new(me: u32, ranks: u32) -> Self {
        let mut timeline = Self {
            me: (ranks <= MOST_RANKS).then_some(me as usize),
            now: 0,
            clock: Clock::default(),
            blind_spots: 0,
        };
        if timeline.me.is_none() {
            timeline.open_blind_spot();
        }
        timeline
    }

    pub fn tick(&mut self) -> u64 {
        self.now += 1;
        if let Some(me) = self.me {
            let times = &mut self.clock.times;
            times.resize(times.len().max(me + 1), 0);
            times[me] = self.now;
        }
        self.now
    }

    /// The rank may have learnt something of the others that no memo has told.
    pub fn blur(&mut self) {
        self.clock.is_partial = true;
    }

    pub fn open_blind_spot(&mut self) {
        self.blind_spots += 1;
        self.blur();
    }

    pub fn close_blind_spot(&mut self) {
        self.blind_spots -= 1;
    }

    /// The rank is about to meet all others, and so to learn all that it may have missed.
    pub fn sharpen(&mut self) {
        self.clock.is_partial = self.blind_spots > 0;
    }
}
