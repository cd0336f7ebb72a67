//! Finding, keeping and evicting registrations.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;
use std::ops::{Deref, Range};
use std::rc::Rc;

use rustix::process::{Resource, getrlimit};

use crate::changes::Cursor;
use crate::{owned, userfault};

/// What a device may do with a registration. One is never reused for another purpose, so a peer
/// gets no right that the transfer did not need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The source of a send or a put. It may be read-only memory.
    LocalRead,
    /// The destination of a receive or a get.
    LocalWrite,
    /// What a peer fetches. It may be read-only memory.
    RemoteRead,
    /// What a peer fills.
    RemoteWrite,
}

/// A fabric's way to register memory.
pub trait Registrar {
    /// Dropping it ends the registration.
    type Region;

    fn register(&mut self, bytes: Range<usize>, access: Access) -> io::Result<Self::Region>;
}

/// How much a cache keeps. Registrations that it has let go of last until their transfers end.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub bytes: usize,
    pub entries: usize,
    /// Whether to ask the kernel about the program's memory. If not, only [`Owned`](crate::Owned)
    /// memory is kept.
    pub watches: bool,
}

impl Limits {
    /// Up to `bytes`, leaving half of the locked-memory limit to queues and windows.
    pub fn up_to(bytes: usize) -> Self {
        let lockable = getrlimit(Resource::Memlock).current.unwrap_or(u64::MAX);
        Self {
            bytes: bytes.min((lockable / 2) as usize),
            entries: 1024,
            watches: true,
        }
    }
}

/// What a cache has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub hits: u64,
    pub registrations: u64,
    pub refusals: u64,
}

struct Entry<Region> {
    region: Region,
    bytes: Range<usize>,
    last_use: Cell<u64>,
}

/// Keeps a registration alive for a transfer.
pub struct Lease<Region>(Rc<Entry<Region>>);

impl<Region> Lease<Region> {
    /// All that is registered, which may be more than was asked for.
    pub fn bytes(&self) -> Range<usize> {
        self.0.bytes.clone()
    }
}

impl<Region> Deref for Lease<Region> {
    type Target = Region;

    fn deref(&self) -> &Region {
        &self.0.region
    }
}

/// By first byte. No entry lies within another, so they are in order of last byte too.
type Shelf<Region> = BTreeMap<usize, Rc<Entry<Region>>>;

/// The registrations of one fabric.
///
/// Neighbours are never merged. The kernel reports a drop of pages before it happens, so a wider
/// registration could pin pages that another thread is just dropping.
pub struct Cache<R: Registrar> {
    /// One for each [`Access`]. Declared first, so that regions are dropped before their registrar.
    shelves: [Shelf<R::Region>; 4],
    registrar: R,
    limits: Limits,
    kept_bytes: usize,
    changes: Cursor,
    clock: u64,
    counts: Counts,
}

impl<R: Registrar> Cache<R> {
    pub fn new(registrar: R, limits: Limits) -> Self {
        Self {
            shelves: Default::default(),
            registrar,
            limits,
            kept_bytes: 0,
            changes: Cursor::at_end(),
            clock: 0,
            counts: Counts::default(),
        }
    }

    pub fn registrar(&mut self) -> &mut R {
        &mut self.registrar
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// A registration of the pages that are now mapped at `bytes`, which is not empty.
    ///
    /// On an error the caller copies instead: the locked-memory limit may be too small.
    pub fn acquire(&mut self, bytes: Range<usize>, access: Access) -> io::Result<Lease<R::Region>> {
        // In this order: once no change is under way, all earlier ones are in the log.
        let is_settled = userfault::is_settled();
        while let Some(changed) = self.changes.next() {
            self.forget(&changed);
        }
        self.clock += 1;
        let nearest = self.shelves[access as usize]
            .range(..=bytes.start)
            .next_back();
        let found = nearest.filter(|(_, entry)| entry.bytes.end >= bytes.end);
        if let Some((_, entry)) = found.filter(|_| is_settled) {
            entry.last_use.set(self.clock);
            self.counts.hits += 1;
            return Ok(Lease(entry.clone()));
        }
        // Watching starts first, so that no change falls between it and the registration.
        let keeps = found.is_none() && self.will_hear_of_changes(&bytes);
        let entry = Rc::new(Entry {
            region: self.register(&bytes, access)?,
            bytes,
            last_use: Cell::new(self.clock),
        });
        if keeps {
            self.keep(entry.clone(), access);
        }
        Ok(Lease(entry))
    }

    /// Lets go of everything, to make room under the locked-memory limit. False if it was empty.
    pub fn clear(&mut self) -> bool {
        self.shelves = Default::default();
        std::mem::take(&mut self.kept_bytes) != 0
    }

    fn will_hear_of_changes(&self, bytes: &Range<usize>) -> bool {
        pinned_size(bytes) <= self.limits.bytes
            && (self.limits.watches && userfault::watch(bytes) || owned::contains(bytes))
    }

    fn register(&mut self, bytes: &Range<usize>, access: Access) -> io::Result<R::Region> {
        let mut region = self.registrar.register(bytes.clone(), access);
        if region.is_err() && self.clear() {
            region = self.registrar.register(bytes.clone(), access);
        }
        match region {
            Ok(_) => self.counts.registrations += 1,
            Err(_) => self.counts.refusals += 1,
        }
        region
    }

    fn keep(&mut self, entry: Rc<Entry<R::Region>>, access: Access) {
        let (shelf, Range { start, end }) = (access as usize, entry.bytes.clone());
        while let Some((&within, next)) = self.shelves[shelf].range(start..).next()
            && next.bytes.end <= end
        {
            self.remove(shelf, within);
        }
        self.kept_bytes += pinned_size(&entry.bytes);
        self.shelves[shelf].insert(start, entry);
        while self.kept_bytes > self.limits.bytes
            || self.shelves.iter().map(Shelf::len).sum::<usize>() > self.limits.entries
        {
            self.evict_oldest();
        }
    }

    /// A search of all entries, which costs little beside the registration that led to it.
    fn evict_oldest(&mut self) {
        let uses = self
            .shelves
            .iter()
            .enumerate()
            .flat_map(|(shelf, entries)| {
                let entries = entries.values();
                entries.map(move |it| (it.last_use.get(), shelf, it.bytes.start))
            });
        let (_, shelf, start) = uses.min().expect("a cache over its limit has an entry");
        self.remove(shelf, start);
    }

    fn forget(&mut self, changed: &Range<usize>) {
        for shelf in 0..self.shelves.len() {
            while let Some((&start, entry)) = self.shelves[shelf].range(..changed.end).next_back()
                && entry.bytes.end > changed.start
            {
                self.remove(shelf, start);
            }
        }
    }

    fn remove(&mut self, shelf: usize, start: usize) {
        if let Some(entry) = self.shelves[shelf].remove(&start) {
            self.kept_bytes -= pinned_size(&entry.bytes);
        }
    }
}

/// What a registration counts for against the locked-memory limit.
fn pinned_size(bytes: &Range<usize>) -> usize {
    let page = rustix::param::page_size();
    (bytes.end.div_ceil(page) - bytes.start / page) * page
}
