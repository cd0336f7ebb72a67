//! What the ranks of a window that share memory keep in it: one control block each.
//!
//! A rank's *slot* is its position among those ranks. The blocks start a region that the first of
//! them allocates, and the memory of an allocated window follows in the same region.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use bytemuck::{Pod, Zeroable};
use memmap2::{MmapMut, MmapRaw};
use weft_registration::Owned;
use weft_transport::{RegionName, Remote, SharedRegion};

use super::fair_lock::FairLock;
use super::turnstile::Turnstile;
use crate::{Engine, Group, Process, Result, error};

/// The smallest page that any system has.
pub(super) const PAGE: usize = 4096;

/// Slots, hashed to one word. A set may seem to hold more slots than were put in.
#[derive(Default)]
#[repr(transparent)]
pub(super) struct SlotSet(AtomicU64);

// Every access is SeqCst: each user writes one word and then reads another, and of two that race,
// one must see the other.
impl SlotSet {
    #[inline]
    pub fn contains(&self, slot: u32) -> bool {
        self.0.load(Ordering::SeqCst) >> (slot % u64::BITS) & 1 != 0
    }

    pub fn insert(&self, slot: u32) {
        if !self.contains(slot) {
            self.0.fetch_or(1 << (slot % u64::BITS), Ordering::SeqCst);
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.load(Ordering::SeqCst) == 0
    }

    /// Empties the set, and yields the slots below `slots` that were in it.
    pub fn drain(&self, slots: u32) -> impl Iterator<Item = u32> + use<> {
        let bits = self.0.swap(0, Ordering::SeqCst);
        (0..slots).filter(move |slot| bits >> (slot % u64::BITS) & 1 != 0)
    }
}

/// Where a rank's memory is. Written once, before the window's creation ends.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Card {
    /// In the owner's address space.
    pub address: u64,
    /// The memory's registration, if `registered` is 1.
    pub key: Remote,
    pub registered: u64,
    /// The shared region that holds the memory, or the default if it is private.
    pub region: RegionName,
    pub offset_in_region: u64,
}

#[repr(C, align(128))]
pub(super) struct Updating(pub AtomicU32);

#[repr(C)]
pub(super) struct Control {
    /// The lock of `MPI_Win_lock`.
    pub lock: FairLock,
    /// On rank 0 of a window that spans nodes, the lock of `MPI_Win_lock_all`.
    pub window_lock: FairLock,
    pub turnstile: Turnstile,
    /// One more than the slot whose memory this rank is applying a CPU atomic to, or 0.
    pub updating: Updating,
}

/// Zeroed, page-aligned memory.
pub(super) enum Pages {
    Shared(SharedRegion),
    Private(MmapRaw),
}

impl Pages {
    pub fn private(len: usize) -> Result<Self> {
        match MmapMut::map_anon(len) {
            Ok(mapping) => Ok(Self::Private(mapping.into())),
            Err(cause) => Err(error!(NoMem, "cannot allocate {len} bytes: {cause}")),
        }
    }

    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        match self {
            Self::Shared(region) => region.as_ptr(),
            Self::Private(mapping) => mapping.as_mut_ptr(),
        }
    }

    /// Lets registrations of the pages be cached while the result lives.
    pub fn declare(&self) -> Owned {
        match self {
            Self::Shared(region) => Owned::new(region.as_ptr(), region.size()),
            Self::Private(mapping) => Owned::new(mapping.as_ptr(), mapping.len()),
        }
    }

    /// What other ranks map these pages by, or the default if they cannot.
    pub fn name(&self) -> RegionName {
        match self {
            Self::Shared(region) => region.name(),
            Self::Private(_) => RegionName::default(),
        }
    }
}

pub(super) struct Node {
    pub members: Group,
    /// This rank's slot.
    pub slot: u32,
    controls: *const Control,
    _owned: Owned,
    pub pages: Pages,
}

impl Node {
    /// The bytes that the control blocks and the cards of `slots` ranks take.
    pub fn header_len(slots: u32) -> usize {
        slots as usize * (size_of::<Control>() + size_of::<Card>())
    }

    /// `pages` has at least [`Self::header_len`] bytes.
    pub fn new(members: Group, slot: u32, pages: Pages) -> Self {
        Self {
            members,
            slot,
            controls: pages.as_ptr().cast(),
            _owned: pages.declare(),
            pages,
        }
    }

    #[inline]
    pub fn control(&self, slot: u32) -> &Control {
        assert!(slot < self.members.size());
        // SAFETY: the pages start with a block for each slot. A block holds only atomics, for
        // which zero is a valid start.
        unsafe { &*self.controls.add(slot as usize) }
    }

    fn card_place(&self, slot: u32) -> *mut Card {
        let cards = self.controls.wrapping_add(self.members.size() as usize);
        cards.cast::<Card>().cast_mut().wrapping_add(slot as usize)
    }

    pub fn publish(&self, card: Card) {
        // SAFETY: the card lies in the header, and nobody reads it before the creation ends.
        unsafe { self.card_place(self.slot).write(card) }
    }

    pub fn card(&self, slot: u32) -> Card {
        // SAFETY: the card lies in the header, and no longer changes.
        unsafe { self.card_place(slot).read() }
    }

    pub fn slot_of(&self, process: Process) -> Option<u32> {
        self.members.rank_of(process)
    }

    #[cold]
    pub fn wake(&self, engine: &Engine, sleepers: &SlotSet) {
        for slot in sleepers.drain(self.members.size()) {
            engine.wake(self.members.process(slot));
        }
    }
}
