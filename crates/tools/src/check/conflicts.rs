//! RMA accesses that conflict (MPI 5.0, 12.7). Each is described to its target, which compares them.

use std::collections::VecDeque;
use std::iter::repeat_n;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::clock::Clock;
use super::findings::{Class, Findings, Place};
use super::loans::LoanId;
use super::matching::pop_front;

/// With how many of the latest accesses to a rank's window a new one is compared.
const REMEMBERED_ACCESSES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    Read,
    Write,
    AtomicRead,
    AtomicWrite,
}

impl Effect {
    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::AtomicWrite)
    }

    fn is_atomic(self) -> bool {
        matches!(self, Self::AtomicRead | Self::AtomicWrite)
    }
}

#[derive(Serialize, Deserialize)]
pub enum Epoch {
    /// After so many fences.
    Fence(u64),
    /// After so many posts of the target's.
    Exposure(u64),
    /// Under a shared lock, with all that the origin knew.
    Shared(Clock),
    /// Under a lock, and ordered with other origins' accesses for all that the checker can tell.
    Locked,
}

#[derive(Serialize, Deserialize)]
pub struct Access {
    pub place: Place,
    pub effect: Effect,
    pub epoch: Epoch,
    /// The origin's time, which advances with any call that may complete the access.
    pub time: u64,
    /// In the target's units until it has arrived, and then in bytes.
    pub displacement: i64,
    /// The start and the end of the first runs of bytes, from the displacement.
    pub runs: Vec<(i64, i64)>,
    /// Of a put: the hash of its data.
    pub contents: Option<u64>,
}

impl Access {
    fn is_concurrent_with(&self, other: &Self) -> bool {
        let (origin, other_origin) = (self.place.rank, other.place.rank);
        match (&self.epoch, &other.epoch) {
            (Epoch::Fence(a), Epoch::Fence(b)) | (Epoch::Exposure(a), Epoch::Exposure(b)) => a == b,
            _ if origin == other_origin => self.time == other.time,
            (Epoch::Shared(known), Epoch::Shared(known_to_other)) => {
                known.time_of(other_origin) <= other.time
                    && known_to_other.time_of(origin) <= self.time
            }
            _ => false,
        }
    }

    fn bytes(&self) -> impl Iterator<Item = (i64, i64)> {
        let shift = |offset: i64| offset.saturating_add(self.displacement);
        (self.runs.iter()).map(move |&(start, end)| (shift(start), shift(end)))
    }

    fn repeats(&self, other: &Self) -> bool {
        self.contents.is_some() && self.contents == other.contents && self.bytes().eq(other.bytes())
    }

    /// A byte over which the two conflict.
    fn conflict(&self, other: &Self) -> Option<i64> {
        let (a, b) = (self.effect, other.effect);
        let clash = (a.writes() || b.writes()) && !(a.is_atomic() && b.is_atomic());
        if !clash || !self.is_concurrent_with(other) {
            return None;
        }
        self.bytes().find_map(|(start, end)| {
            let overlap = other.bytes().find(|run| run.0 < end && start < run.1)?;
            Some(start.max(overlap.0))
        })
    }
}

/// A rank's own part of a window.
#[derive(Default)]
struct Exposed {
    /// `None` while the call that makes the window has yet to return here.
    unit: Option<i64>,
    /// The latest first.
    accesses: VecDeque<Access>,
}

/// The accesses that their target has yet to hear of.
pub struct Batch {
    pub accesses: Vec<Access>,
    /// [`Windows::writers_heard`] as the first was made.
    pub writers_heard: u64,
}

impl Batch {
    pub fn is_full(&self) -> bool {
        self.accesses.len() >= REMEMBERED_ACCESSES
    }

    pub fn has_clocks(&self) -> bool {
        (self.accesses.iter()).any(|it| matches!(it.epoch, Epoch::Shared(_)))
    }

    /// Leaves out the accesses that can conflict with nothing.
    pub fn into_suspects(mut self, writers_heard: u64) -> Vec<Access> {
        // The program may have seen another rank's write before this rank had word of it.
        if writers_heard != self.writers_heard {
            let shared = |it: &&mut Access| matches!(it.epoch, Epoch::Shared(_));
            (self.accesses.iter_mut().filter(shared)).for_each(|it| it.epoch = Epoch::Locked);
        }
        let may_clash = |group: &[Access]| {
            let mut effects = group.iter().map(|it| it.effect);
            group.len() > 1
                && effects.clone().any(Effect::writes)
                && !effects.all(Effect::is_atomic)
        };
        let groups = self.accesses.chunk_by(|a, b| a.time == b.time);
        let clashes: Vec<_> = groups
            .flat_map(|it| repeat_n(may_clash(it), it.len()))
            .collect();
        let suspect = |(access, clashes): (Access, bool)| {
            (clashes || !matches!(access.epoch, Epoch::Locked)).then_some(access)
        };
        (self.accesses.into_iter().zip(clashes))
            .filter_map(suspect)
            .collect()
    }
}

/// What a rank does with a window.
#[derive(Default)]
pub struct Epochs {
    pub fences: u64,
    pub posts: u64,
    /// Whether each lock that is held is exclusive. `None` stands for all ranks.
    pub locks: FxHashMap<Option<u32>, bool>,
    /// The targets of the access epoch, and the number of each one's post.
    pub targets: FxHashMap<u32, u64>,
    /// The origins of the exposure epoch.
    pub origins: Vec<u32>,
    /// By target.
    pub loans: FxHashMap<u32, Vec<LoanId>>,
    /// By target.
    pub batches: FxHashMap<u32, Batch>,
    pub has_fetched: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Signal {
    Posted,
    Completed,
}

/// A window, a rank, and what that rank signals on it.
pub type Channel = (u64, u32, Signal);

/// A window is known by its communicator's context.
#[derive(Default)]
pub struct Windows {
    pub epochs: FxHashMap<u64, Epochs>,
    /// The ranks that have been told of a write since all ranks last met.
    pub written: FxHashSet<u32>,
    /// How often other ranks have told this one of a write.
    pub writers_heard: u64,
    /// How many fetches each call site has made.
    pub fetches: FxHashMap<usize, u64>,
    exposed: FxHashMap<u64, Exposed>,
    /// Its last accesses may still be on their way.
    last_freed: Option<u64>,
    signals: FxHashMap<Channel, VecDeque<u64>>,
}

impl Windows {
    pub fn open(&mut self, window: u64, unit: usize, findings: &mut Findings) {
        self.epochs.insert(window, Epochs::default());
        let exposed = self.exposed.entry(window).or_default();
        exposed.unit = Some(unit as i64);
        for early in std::mem::take(&mut exposed.accesses).into_iter().rev() {
            self.record(window, early, findings);
        }
    }

    pub fn close(&mut self, window: u64) {
        self.epochs.remove(&window);
        if let Some(earlier) = self.last_freed.replace(window) {
            self.exposed.remove(&earlier);
        }
    }

    pub fn record(&mut self, window: u64, mut access: Access, findings: &mut Findings) {
        let Exposed { unit, accesses } = self.exposed.entry(window).or_default();
        if let Some(unit) = unit {
            access.displacement = access.displacement.saturating_mul(*unit);
            let conflict = |earlier: &Access| {
                let byte = access.conflict(earlier)?;
                Some((access.repeats(earlier), earlier.place, byte))
            };
            let conflicts = accesses.iter().filter_map(conflict);
            if let Some((is_repeat, first, byte)) = conflicts.min_by_key(|it| it.0) {
                let (class, verb) = match is_repeat {
                    true => (Class::Duplicate, "put the same data at"),
                    false => (Class::Conflict, "both access"),
                };
                let (second, target) = (access.place, findings.rank());
                let text = format_args!(
                    "{first} and {second} {verb} byte {byte} of rank {target}'s window, and \
                     nothing orders them"
                );
                let key = (first.min(second), first.max(second));
                findings.report(class, key, text);
            }
        }
        accesses.truncate(REMEMBERED_ACCESSES - 1);
        accesses.push_front(access);
    }

    pub fn add_signal(&mut self, channel: Channel, exposure: u64) {
        self.signals.entry(channel).or_default().push_back(exposure);
    }

    pub fn has_signal(&self, channel: Channel) -> bool {
        self.signals.contains_key(&channel)
    }

    pub fn take_signal(&mut self, channel: Channel) -> Option<u64> {
        pop_front(&mut self.signals, channel)
    }
}
