//! The method and the output of `benches/harness.c`.

use std::ops::{Deref, DerefMut};
use std::time::Instant;

use bytemuck::Pod;
use regex_lite::Regex;
use weft::{Comm, Result};

const MIN_BATCHES: usize = 3;
const MAX_BATCHES: usize = 16;
const PAGE: usize = 4096;

pub struct Bench<'a> {
    pub world: &'a Comm,
    pub rank: usize,
    pub peer: usize,
    control: Comm,
    selection: Regex,
    seconds_per_row: f64,
}

impl<'a> Bench<'a> {
    pub fn new(world: &'a Comm, selection: Regex, seconds_per_row: f64) -> Result<Self> {
        Ok(Self {
            world,
            rank: world.rank(),
            peer: 1 - world.rank(),
            control: world.duplicate()?,
            selection,
            seconds_per_row,
        })
    }

    /// If the row is selected, prints the seconds that `measure` gives once both ranks have them.
    pub fn row(&self, kind: &str, size: &str, measure: impl FnOnce() -> Result<f64>) -> Result<()> {
        if self.selection.is_match(&format!("{kind} {size}")) {
            let seconds = measure()?;
            self.largest(0.0)?;
            if self.rank == 0 {
                println!("row\t{kind}\t{size}\t{}", seconds * 1e6);
            }
        }
        Ok(())
    }

    fn largest(&self, own: f64) -> Result<f64> {
        let mut other = 0.0;
        (self.control).send_receive(&own, self.peer, &mut other, self.peer, 0)?;
        Ok(own.max(other))
    }

    /// Seconds per iteration on the slower rank: the median of several batches.
    pub fn time(&self, mut run: impl FnMut(usize) -> Result<()>) -> Result<f64> {
        run(1)?;
        self.largest(0.0)?;
        let (mut samples, mut spent, mut iterations) = (Vec::new(), 0.0, 1);
        while samples.len() < MIN_BATCHES
            || samples.len() < MAX_BATCHES && spent < self.seconds_per_row
        {
            let start = Instant::now();
            run(iterations)?;
            let seconds = self.largest(start.elapsed().as_secs_f64())?;
            spent += seconds;
            if seconds < self.seconds_per_row / MAX_BATCHES as f64 {
                iterations *= 2;
                samples.clear();
            } else {
                samples.push(seconds / iterations as f64);
            }
        }
        samples.sort_by(f64::total_cmp);
        Ok(samples[samples.len() / 2])
    }

    /// As [`Self::time`], for one iteration at a time.
    #[inline(always)]
    pub fn time_each(&self, mut once: impl FnMut() -> Result<()>) -> Result<f64> {
        self.time(|iterations| (0..iterations).try_for_each(|_| once()))
    }
}

pub fn size_name(bytes: usize) -> String {
    let units = [
        (1_000_000, "MB"),
        (1 << 20, "MiB"),
        (1000, "kB"),
        (1 << 10, "KiB"),
    ];
    let divides = |&(unit, _): &(usize, _)| bytes > 0 && bytes.is_multiple_of(unit);
    let (unit, name) = units.into_iter().find(divides).unwrap_or((1, "B"));
    format!("{} {name}", bytes / unit)
}

/// Items that start on a page, and are faulted in.
pub struct Pages<T> {
    items: Vec<T>,
    start: usize,
}

impl<T: Pod> Pages<T> {
    pub fn of(len: usize, item: impl FnMut(usize) -> T) -> Self {
        let mut items = Vec::<T>::with_capacity(len + PAGE);
        let start = items.as_ptr().addr().wrapping_neg() % PAGE / size_of::<T>();
        items.resize(start, T::zeroed());
        items.extend((0..len).map(item));
        std::hint::black_box(&mut items[..])
            .chunks_mut(512)
            .for_each(|page| {
                page[0] = std::hint::black_box(page[0]);
            });
        Self { items, start }
    }

    pub fn zeroed(len: usize) -> Self {
        Self::of(len, |_| T::zeroed())
    }
}

impl<T> Deref for Pages<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items[self.start..]
    }
}

impl<T> DerefMut for Pages<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items[self.start..]
    }
}

fn first_word(stamp: usize) -> u64 {
    (stamp as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Writes a pattern that differs with the position and with `stamp`.
#[inline(never)]
pub fn fill(words: &mut [u64], stamp: usize) {
    for (index, word) in words.iter_mut().enumerate() {
        *word = first_word(stamp).wrapping_add(index as u64);
    }
}

#[inline(never)]
pub fn holds(words: &[u64], stamp: usize) -> bool {
    let difference =
        |(index, word): (usize, &u64)| first_word(stamp).wrapping_add(index as u64) ^ word;
    let differences = words.iter().enumerate().map(difference);
    differences.fold(0, |all, one: u64| all | one) == 0
}
