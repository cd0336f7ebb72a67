//! How far apart the first two CPUs are. The host of a virtual machine may move them at any time,
//! which changes the time of a message by a factor of two.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use std::{fmt, thread};

use anyhow::Result;
use rustix::thread::{CpuSet, sched_setaffinity};

use super::isolation::allowed_cpus;

const SAMPLES: usize = 20;
const ROUND_TRIPS: u32 = 100;
/// Samples of one placement differ by less, and those of two by more.
const SAME_PLACEMENT: f64 = 1.8;

/// The nanoseconds that a cache line took from one CPU to the other, at several moments.
#[derive(Clone, Default)]
pub struct Distances(pub Vec<f64>);

impl Distances {
    /// Adds the present distance, unless there is only one CPU.
    pub fn measure(&mut self) -> Result<()> {
        let [first, second, ..] = allowed_cpus()?[..] else {
            return Ok(());
        };
        let line = &Line::default();
        let players = thread::scope(|threads| {
            [(0, first), (1, second)]
                .map(|(player, cpu)| threads.spawn(move || line.play(player, cpu)))
                .map(|it| it.join().expect("a player does not panic"))
        });
        let [first, second] = players;
        self.0.push(first?.max(second?));
        Ok(())
    }

    pub fn last_two(&self) -> Self {
        Self(self.0[self.0.len().saturating_sub(2)..].to_vec())
    }

    /// Whether all of these belong to the same placement as the median of `seen`.
    pub fn are_usual_among(&self, seen: &Self) -> bool {
        let seen = seen.sorted();
        let ratio = |distance| distance / seen[seen.len() / 2];
        let same = SAME_PLACEMENT.recip()..SAME_PLACEMENT;
        self.0.iter().all(|&it| same.contains(&ratio(it)))
    }

    fn sorted(&self) -> Vec<f64> {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted
    }
}

impl fmt::Display for Distances {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.sorted()[..] {
            [least, .., most] => write!(out, " The cores were {least:.0} to {most:.0} ns apart."),
            _ => Ok(()),
        }
    }
}

/// Counts its moves. Even ones are the first player's.
#[derive(Default)]
#[repr(align(128))]
struct Line(AtomicU32);

impl Line {
    /// The nanoseconds of a move in the fastest sample.
    fn play(&self, player: u32, cpu: usize) -> Result<f64> {
        let mut only = CpuSet::new();
        only.set(cpu);
        // The other player waits for this one's moves, even if it is not pinned.
        let pinned = sched_setaffinity(None, &only);
        let (mut turn, mut fastest) = (player, f64::INFINITY);
        for _ in 0..SAMPLES {
            let start = Instant::now();
            for _ in 0..ROUND_TRIPS {
                // Relaxed: the count is all that the players share.
                while self.0.load(Relaxed) != turn {
                    std::hint::spin_loop();
                }
                self.0.store(turn + 1, Relaxed);
                turn += 2;
            }
            fastest = fastest.min(start.elapsed().as_secs_f64());
        }
        pinned?;
        Ok(fastest * 1e9 / f64::from(2 * ROUND_TRIPS))
    }
}
