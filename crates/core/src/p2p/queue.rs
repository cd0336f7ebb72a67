//! A queue in order of arrival that can also be searched by envelope.
//!
//! Most searches end at the first entry, so hashing starts only when one goes deep, and then only
//! for the kind of pattern that it used. The indexes go when the queue next is empty.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use weft_transport::Header;

use crate::{Context, Process};

/// How far a search goes in order before it builds an index.
const SCAN_LIMIT: usize = 8;
/// An emptied queue keeps room for this many entries.
const KEPT_ENTRIES: usize = 1 << 14;
const NONE: u32 = u32::MAX;

/// What messages are matched by. In a pattern, the peer and the tag may be wildcards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Envelope {
    pub context: u64,
    pub peer: u32,
    pub tag: i32,
}

/// Which fields of a pattern are wildcards: bit 0 for the peer, bit 1 for the tag.
pub type Wildcards = usize;

impl Envelope {
    pub const ANY_PEER: u32 = u32::MAX;
    pub const ANY_TAG: i32 = -1;

    #[inline(always)]
    pub fn new(context: Context, peer: Process, tag: i32) -> Self {
        Self {
            context: context.0,
            peer: peer.0,
            tag,
        }
    }

    #[inline(always)]
    pub fn of(from: Process, header: Header) -> Self {
        Self::new(Context(header.key), from, header.tag as i32)
    }

    #[inline(always)]
    pub fn header(self, kind: u8) -> Header {
        super::wire::header(kind, self.tag as u32, self.context)
    }

    #[inline(always)]
    pub fn process(self) -> Process {
        Process(self.peer)
    }

    #[inline(always)]
    pub fn wildcards(self) -> Wildcards {
        usize::from(self.peer == Self::ANY_PEER) | usize::from(self.tag == Self::ANY_TAG) << 1
    }

    /// The pattern with these wildcards that this envelope matches.
    #[inline(always)]
    pub fn masked(mut self, wildcards: Wildcards) -> Self {
        if wildcards & 1 != 0 {
            self.peer = Self::ANY_PEER;
        }
        if wildcards & 2 != 0 {
            self.tag = Self::ANY_TAG;
        }
        self
    }

    #[inline(always)]
    pub fn accepts(self, message: Self) -> bool {
        self.context == message.context
            && (self.peer == message.peer || self.peer == Self::ANY_PEER)
            && (self.tag == message.tag || self.tag == Self::ANY_TAG)
    }
}

/// A slot's neighbours in a circular list.
#[derive(Clone, Copy, Default)]
struct Links {
    previous: u32,
    next: u32,
}

#[inline(always)]
fn append(links: &mut Vec<Links>, first: &mut u32, slot: u32) {
    let (previous, next) = match *first {
        NONE => (slot, slot),
        first => (links[first as usize].previous, first),
    };
    match links.get_mut(slot as usize) {
        Some(own) => *own = Links { previous, next },
        None => links.push(Links { previous, next }),
    }
    links[previous as usize].next = slot;
    links[next as usize].previous = slot;
    *first = next;
}

#[inline(always)]
fn unlink(links: &mut [Links], first: &mut u32, slot: u32) {
    let Links { previous, next } = links[slot as usize];
    links[previous as usize].next = next;
    links[next as usize].previous = previous;
    if *first == slot {
        *first = if next == slot { NONE } else { next };
    }
}

#[inline(always)]
fn walk(links: &[Links], first: u32) -> impl Iterator<Item = u32> {
    let start = (first != NONE).then_some(first);
    std::iter::successors(start, move |&slot| {
        Some(links[slot as usize].next).filter(|&next| next != first)
    })
}

/// Hash chains over the entries' masked envelopes, each chain in the queue's order.
struct Index {
    wildcards: Wildcards,
    buckets: Vec<u32>,
    links: Vec<Links>,
}

impl Index {
    #[inline(always)]
    fn bucket(&self, envelope: Envelope) -> usize {
        FxBuildHasher.hash_one(envelope.masked(self.wildcards)) as usize & (self.buckets.len() - 1)
    }

    fn add(&mut self, envelope: Envelope, slot: u32) {
        let bucket = self.bucket(envelope);
        append(&mut self.links, &mut self.buckets[bucket], slot);
    }
}

/// A search in order stopped before the end of the queue.
pub struct TooDeep;

pub struct Queue<T> {
    entries: Vec<(Envelope, T)>,
    order: Vec<Links>,
    first: u32,
    /// Free slots are chained through `order`.
    free: u32,
    len: usize,
    indexes: Vec<Index>,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            order: Vec::new(),
            first: NONE,
            free: NONE,
            len: 0,
            indexes: Vec::new(),
        }
    }
}

impl<T: Default> Queue<T> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn get(&self, slot: u32) -> &(Envelope, T) {
        &self.entries[slot as usize]
    }

    /// Gives the entry's slot, which stays the same until it is removed.
    #[inline(always)]
    pub fn push(&mut self, envelope: Envelope, value: T) -> u32 {
        let mut slot = self.free;
        if slot == NONE {
            slot = self.entries.len() as u32;
            self.entries.push((envelope, value));
        } else {
            self.free = self.order[slot as usize].next;
            self.entries[slot as usize] = (envelope, value);
        }
        append(&mut self.order, &mut self.first, slot);
        self.len += 1;
        if !self.indexes.is_empty() {
            self.add_to_indexes(envelope, slot);
        }
        slot
    }

    #[inline(never)]
    fn add_to_indexes(&mut self, envelope: Envelope, slot: u32) {
        // An overfull index is dropped, and the next search that needs it builds a larger one.
        self.indexes
            .retain(|index| self.len <= 2 * index.buckets.len());
        for index in &mut self.indexes {
            index.add(envelope, slot);
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, slot: u32) -> (Envelope, T) {
        let (envelope, value) = &mut self.entries[slot as usize];
        let entry = (*envelope, std::mem::take(value));
        unlink(&mut self.order, &mut self.first, slot);
        self.order[slot as usize].next = std::mem::replace(&mut self.free, slot);
        self.len -= 1;
        if !self.indexes.is_empty() || self.len == 0 && self.entries.len() > KEPT_ENTRIES {
            self.tidy_after_removal(entry.0, slot);
        }
        entry
    }

    #[inline(never)]
    fn tidy_after_removal(&mut self, envelope: Envelope, slot: u32) {
        for index in &mut self.indexes {
            let bucket = index.bucket(envelope);
            unlink(&mut index.links, &mut index.buckets[bucket], slot);
        }
        if self.len == 0 {
            self.indexes.clear();
            self.free = NONE;
            self.entries.clear();
            self.entries.shrink_to(KEPT_ENTRIES);
            self.order.clear();
            self.order.shrink_to(KEPT_ENTRIES);
        }
    }

    /// The first entry that `wanted` accepts, if it is near the front.
    #[inline(always)]
    pub fn scan(&self, wanted: impl Fn(Envelope) -> bool) -> Result<Option<u32>, TooDeep> {
        if self.len == 0 {
            return Ok(None);
        }
        let mut slot = self.first;
        let limit = if self.indexes.is_empty() {
            SCAN_LIMIT
        } else {
            1
        };
        for _ in 0..limit {
            if wanted(self.get(slot).0) {
                return Ok(Some(slot));
            }
            slot = self.order[slot as usize].next;
            if slot == self.first {
                return Ok(None);
            }
        }
        Err(TooDeep)
    }

    /// In order, the entries whose envelope is `key` once it is masked with `wildcards`.
    pub fn lookup(
        &mut self,
        wildcards: Wildcards,
        key: Envelope,
    ) -> impl Iterator<Item = (u32, &T)> {
        let built = self.indexes.iter().position(|it| it.wildcards == wildcards);
        let position = built.unwrap_or_else(|| self.build_index(wildcards));
        let (index, entries) = (&self.indexes[position], &self.entries);
        walk(&index.links, index.buckets[index.bucket(key)]).filter_map(move |slot| {
            let (envelope, value) = &entries[slot as usize];
            (envelope.masked(wildcards) == key).then_some((slot, value))
        })
    }

    #[cold]
    fn build_index(&mut self, wildcards: Wildcards) -> usize {
        let mut index = Index {
            wildcards,
            // Generous while it is small; a flood's index must stay within its budget of memory.
            buckets: vec![
                NONE;
                (self.len / 2 + 1)
                    .max(self.len.min(1 << 14) * 2)
                    .next_power_of_two()
            ],
            links: vec![Links::default(); self.entries.len()],
        };
        for slot in walk(&self.order, self.first) {
            index.add(self.get(slot).0, slot);
        }
        self.indexes.push(index);
        self.indexes.len() - 1
    }
}
