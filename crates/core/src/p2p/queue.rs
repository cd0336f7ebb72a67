//! A queue in order of arrival that can also be searched by envelope.
//!
//! Most searches end at the first entry, so hashing starts only when one goes deep, and then only
//! for the kind of pattern that it used. A removed entry leaves a hole. Holes and indexes go when
//! the queue is empty, or is about to grow while half of it is holes.

use super::envelope::{Envelope, Wildcards};

/// How far a search goes in order before it builds an index.
const SCAN_LIMIT: usize = 12;
/// An emptied queue keeps room for this many entries.
const KEPT_ENTRIES: usize = 1 << 14;
/// This many consecutive tags get consecutive chains. Programs mostly go through tags in some
/// order, which then misses the cache once for a run and not several times for each tag.
const RUN: u32 = 256;
const NONE: u32 = u32::MAX;

/// In place of wildcards: the index that also tells entries of one envelope apart.
const BY_REQUEST: Wildcards = 4;

/// What a queue holds.
pub trait Entry {
    /// The request that can take it back, if there is one.
    fn request(&self) -> Option<u32>;
}

/// A place in the order. It is valid until the next push or removal.
pub type Slot = usize;

#[derive(Clone, Copy)]
struct Chain {
    first: u32,
    last: u32,
}

/// Hash chains over the entries' masked envelopes, each chain in the queue's order.
struct Index {
    wildcards: Wildcards,
    chains: Vec<Chain>,
    /// The bits of a hash that do not choose a chain.
    shift: u32,
    /// By slot. Slots beyond its end are added by the next search.
    next: Vec<u32>,
}

impl Index {
    #[inline(always)]
    fn chain_of(&self, envelope: Envelope, request: u32) -> usize {
        // Fibonacci hashing, which spreads consecutive runs and ranks evenly.
        const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
        let Envelope { context, peer, tag } = envelope.masked(self.wildcards);
        let (run, within) = (tag as u32 / RUN, tag as u32 % RUN);
        let word = (u64::from(peer) << 32 | u64::from(run))
            .wrapping_add((context ^ u64::from(request)).wrapping_mul(GOLDEN));
        let start = (word.wrapping_mul(GOLDEN) >> self.shift) as usize;
        (start + within as usize) & (self.chains.len() - 1)
    }

    #[inline(never)]
    fn catch_up<T: Entry>(&mut self, entries: &[(Envelope, Option<T>)]) {
        if entries.len() > 2 * self.chains.len() {
            // Generous while it is small; a flood's index must stay within its budget of memory.
            let chains = (entries.len() / 2 + 1).max(entries.len().min(KEPT_ENTRIES) * 2);
            let (first, last) = (NONE, NONE);
            self.chains = vec![Chain { first, last }; chains.next_power_of_two()];
            self.shift = u64::BITS - self.chains.len().ilog2();
            self.next.clear();
        }
        let indexed = self.next.len();
        self.next.resize(entries.len(), NONE);
        for (slot, (envelope, value)) in (indexed as u32..).zip(&entries[indexed..]) {
            let request = match value {
                Some(value) if self.wildcards == BY_REQUEST => value.request(),
                value => value.as_ref().map(|_| 0),
            };
            if let Some(request) = request {
                let chain = self.chain_of(*envelope, request);
                let chain = &mut self.chains[chain];
                match chain.first {
                    NONE => chain.first = slot,
                    _ => self.next[chain.last as usize] = slot,
                }
                chain.last = slot;
            }
        }
    }
}

/// A search in order stopped before the end of the queue.
pub struct TooDeep;

pub struct Queue<T> {
    entries: Vec<(Envelope, Option<T>)>,
    /// All before this are holes, and this is not.
    first: Slot,
    len: usize,
    indexes: Vec<Index>,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            first: 0,
            len: 0,
            indexes: Vec::new(),
        }
    }
}

impl<T: Entry> Queue<T> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get(&self, slot: Slot) -> (Envelope, &T) {
        let (envelope, value) = &self.entries[slot];
        (*envelope, value.as_ref().expect("a search found it"))
    }

    /// The new value must have the same [`request`](Entry::request), by which it may be indexed, or none.
    pub fn replace(&mut self, slot: Slot, value: T) -> T {
        let old = self.entries[slot].1.replace(value);
        old.expect("a search found it")
    }

    #[inline(always)]
    pub fn push(&mut self, envelope: Envelope, value: T) {
        if self.entries.len() == self.entries.capacity() {
            self.make_room();
        }
        self.entries.push((envelope, Some(value)));
        self.len += 1;
    }

    #[cold]
    fn make_room(&mut self) {
        if self.len <= self.entries.len() / 2 {
            self.entries.retain(|(_, value)| value.is_some());
            self.first = 0;
            self.indexes.clear();
        }
        self.entries.reserve(64);
    }

    #[inline(always)]
    pub fn remove(&mut self, slot: Slot) -> (Envelope, T) {
        let (envelope, value) = &mut self.entries[slot];
        let entry = (*envelope, value.take().expect("a search found it"));
        self.len -= 1;
        if self.len == 0 {
            self.first = 0;
            // SAFETY: this only forgets holes, which need no drop.
            unsafe { self.entries.set_len(0) };
            if !self.indexes.is_empty() || self.entries.capacity() > KEPT_ENTRIES {
                self.shrink();
            }
        } else if slot == self.first {
            self.first += 1;
            while self.entries[self.first].1.is_none() {
                self.first += 1;
            }
        } else if self.indexes.is_empty() {
            // One long-lived entry in front must not make every later search deep.
            while self.entries.pop_if(|(_, value)| value.is_none()).is_some() {}
        }
        entry
    }

    #[cold]
    fn shrink(&mut self) {
        self.indexes.clear();
        self.entries.shrink_to(KEPT_ENTRIES);
    }

    /// The first entry that `wanted` accepts, if it is near the front.
    #[inline(always)]
    pub fn scan(&self, wanted: impl Fn(Envelope) -> bool) -> Result<Option<Slot>, TooDeep> {
        let Some((envelope, _)) = self.entries.get(self.first) else {
            return Ok(None);
        };
        if wanted(*envelope) {
            return Ok(Some(self.first));
        }
        if !self.indexes.is_empty() {
            return Err(TooDeep);
        }
        let end = self.entries.len().min(self.first + SCAN_LIMIT);
        let is_it = |&slot: &Slot| self.entries[slot].1.is_some() && wanted(self.entries[slot].0);
        match (self.first + 1..end).find(is_it) {
            None if end < self.entries.len() => Err(TooDeep),
            found => Ok(found),
        }
    }

    /// The first entry whose envelope, masked with `wildcards`, is `key`.
    #[inline(always)]
    pub fn lookup(&mut self, wildcards: Wildcards, key: Envelope) -> Option<Slot> {
        self.search(wildcards, (key, 0), |_| true)
    }

    /// The entry that a request made with this envelope.
    pub fn find_request(&mut self, envelope: Envelope, request: u32) -> Option<Slot> {
        let is_it = |value: &T| value.request() == Some(request);
        self.search(BY_REQUEST, (envelope, request), is_it)
    }

    #[inline(always)]
    fn search(
        &mut self,
        wildcards: Wildcards,
        (key, request): (Envelope, u32),
        wanted: impl Fn(&T) -> bool,
    ) -> Option<Slot> {
        if self.is_empty() {
            return None;
        }
        let built = self.indexes.iter().position(|it| it.wildcards == wildcards);
        let position = built.unwrap_or_else(|| {
            let (chains, next) = Default::default();
            self.indexes.push(Index {
                wildcards,
                chains,
                shift: 0,
                next,
            });
            self.indexes.len() - 1
        });
        let index = &mut self.indexes[position];
        if index.next.len() < self.entries.len() {
            index.catch_up(&self.entries);
        }
        let chain = index.chain_of(key, request);
        let chain = &mut index.chains[chain];
        let (mut previous, mut slot) = (NONE, chain.first);
        while slot != NONE {
            let next = index.next[slot as usize];
            match &self.entries[slot as usize] {
                (envelope, Some(value)) if envelope.masked(wildcards) == key && wanted(value) => {
                    return Some(slot as Slot);
                }
                (_, Some(_)) => previous = slot,
                // A hole leaves its chain when a search first meets it.
                (_, None) if previous == NONE => chain.first = next,
                (_, None) => {
                    index.next[previous as usize] = next;
                    if next == NONE {
                        chain.last = previous;
                    }
                }
            }
            slot = next;
        }
        None
    }
}
