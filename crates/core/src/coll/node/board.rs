//! Shared memory on which each rank of a node posts notes for the others to read.
//!
//! A collective is a run of numbered steps, which all ranks count alike. In a step a rank may post
//! one note in its own outbox, and by then it has read all that it will of earlier steps. A short
//! note lies in the cache line that announces it, and a longer one in the outbox's ring. A rank may
//! run ahead until its outbox is full of notes that some rank has not passed, so memory is bounded
//! and nobody waits for an answer.

use std::cell::{Cell, RefCell, UnsafeCell};
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use weft_datatype::Buffer;
use weft_shm::cpu::{Apart, prefetch_to_read, prefetch_to_write};
use weft_shm::memcheck;
use weft_shm::pallets::{FORESEEN, Pallets};
use weft_shm::stores::{self, Stores};

use super::Tree;
use crate::coll::span::Span;
use crate::{Engine, Group, Process, RegionName, SharedRegion};

const SLOTS: u64 = 256;
const INLINE: usize = 48;
const TINY: usize = 8;
const LINE: usize = 64;
const RING: usize = 512 << 10;
/// The ring is reclaimed a sector at a time.
const SECTOR: usize = 32 << 10;
/// After a note of up to this size, the lines for the next are fetched ahead of time.
const ANTICIPATED: usize = 32 << 10;
/// Two ranks also pass this many bytes of [`Pallets`] back and forth.
const PALLET_BYTES: usize = 4 * Board::LONGEST_NOTE;

#[repr(C, align(64))]
struct Slot {
    inline: UnsafeCell<[u8; INLINE]>,
    len: AtomicU32,
    /// Where in the ring a long note lies, or the ring's length plus its offset among the pallets.
    offset: AtomicU32,
    step: AtomicU64,
}

/// A slot for a tiny note. Two ranks have theirs in one line, which then moves once for each
/// message: the reader of one note holds the line in which it writes the answer.
#[repr(C, align(16))]
struct PairSlot {
    inline: UnsafeCell<[u8; TINY]>,
    /// The step, above `LEN_BITS` bits of length.
    stamp: AtomicU64,
}

const LEN_BITS: u32 = 4;

#[repr(C)]
pub(super) struct Status {
    /// The last step of which this rank will read nothing more.
    pub finished: AtomicU64,
    /// The run in which this rank is having a long wait, and the root that it was given.
    pub claim: AtomicU64,
    /// The last step in which this rank has shown addresses, and for which collective.
    pub shown: AtomicU64,
}

#[repr(C, align(4096))]
pub(super) struct Outbox {
    ring: UnsafeCell<[u8; RING]>,
    slots: [Slot; SLOTS as usize],
    pub status: Apart<Status>,
}

#[repr(C, align(4096))]
struct Header {
    /// How many ranks have waited so long that they may be asleep.
    sleepers: Apart<AtomicU32>,
    /// By rank, for even and odd steps.
    pair: Apart<[[PairSlot; 2]; 2]>,
}

/// One rank's view of a board.
pub(in crate::coll) struct Board {
    region: SharedRegion,
    pub(super) members: Box<[Process]>,
    pub(super) me: u32,
    pub(super) crowded: bool,
    pub tree: Tree,
    /// A reduction found single copy denied. All ranks learn that in the same call.
    pub copy_denied: Cell<bool>,
    /// The last step that was begun.
    pub(super) step: Cell<u64>,
    /// Every other rank is known to have finished this step.
    floor: Cell<u64>,
    /// Where in the ring the next note goes.
    head: Cell<usize>,
    /// How much of the ring is in use. It grows only to spare a wait, so that few pages are touched.
    lap: Cell<usize>,
    /// The last step that wrote to each sector, and to each of this rank's pair slots.
    sector_steps: [Cell<u64>; RING / SECTOR],
    pair_steps: [Cell<u64>; 2],
    stores: Stores,
    pallets: RefCell<Pallets>,
    /// The last step in which a pallet came.
    pallet_step: Cell<u64>,
    /// The step of this rank's last note on pallets and where it lay, and then the same for the one before.
    last_given: [Cell<(u64, Span)>; 2],
    under_memcheck: bool,
    pub notes_read: Cell<u64>,
    _permit: Rc<()>,
}

/// Room in this rank's outbox, to be filled and posted.
#[derive(Clone, Copy)]
pub(super) struct Draft {
    pub span: Span,
    step: u64,
    in_pair_slot: bool,
    pallet: Option<usize>,
}

impl Board {
    /// The longest note. Two of them fit in the ring wherever its head stands.
    pub const LONGEST_NOTE: usize = RING / 4;
    /// A note must have room for some bytes for each rank.
    pub const MOST_RANKS: u32 = 4096;

    #[inline]
    pub fn region_len(ranks: u32) -> usize {
        Self::outbox_offset(ranks) + if ranks == 2 { PALLET_BYTES } else { 0 }
    }

    #[inline(always)]
    fn outbox_offset(rank: u32) -> usize {
        size_of::<Header>() + rank as usize * size_of::<Outbox>()
    }

    /// `region` is zeroed and [`Self::region_len`] long.
    pub fn new(
        engine: &Engine,
        region: SharedRegion,
        group: &Group,
        me: u32,
        permit: Rc<()>,
    ) -> Self {
        assert!(region.size() >= Self::region_len(group.size()));
        let localities: Vec<_> = group
            .iter()
            .map(|process| engine.locality_of(process))
            .collect();
        Self {
            region,
            members: group.iter().collect(),
            me,
            crowded: engine.crowded(),
            tree: Tree::new(&localities, me),
            copy_denied: Cell::new(false),
            step: Cell::new(0),
            floor: Cell::new(0),
            head: Cell::new(0),
            lap: Cell::new(SECTOR),
            sector_steps: Default::default(),
            pair_steps: Default::default(),
            stores: Stores::new(RING),
            pallets: RefCell::new(match group.size() {
                2 => Pallets::half_of(PALLET_BYTES, me == 1),
                _ => Pallets::NONE,
            }),
            pallet_step: Cell::new(0),
            last_given: [const { Cell::new((0, Span::EMPTY)) }; 2],
            under_memcheck: memcheck::is_running(),
            notes_read: Cell::new(0),
            _permit: permit,
        }
    }

    /// Tells a board from all others, and from itself at any other step.
    pub fn identity(&self) -> (RegionName, u64) {
        (self.region.name(), self.step.get())
    }

    /// If it is a spare one, the steps of its last team count on.
    pub fn for_new_team(mut self, engine: &Engine) -> Self {
        self.crowded = engine.crowded();
        self.notes_read.set(0);
        self
    }

    #[inline(always)]
    fn header(&self) -> &Header {
        // SAFETY: the region is page aligned and starts with a header, for which zeros are valid.
        unsafe { &*self.region.as_ptr().cast() }
    }

    #[inline(always)]
    pub(super) fn sleepers(&self) -> &AtomicU32 {
        &self.header().sleepers.0
    }

    #[inline(always)]
    pub(super) fn outbox(&self, rank: u32) -> &Outbox {
        assert!((rank as usize) < self.members.len());
        // SAFETY: an outbox for each member follows the header, and all its fields may be shared.
        unsafe { &*self.region.as_ptr().add(Self::outbox_offset(rank)).cast() }
    }

    #[inline(always)]
    pub(super) fn status(&self, rank: u32) -> &Status {
        &self.outbox(rank).status.0
    }

    pub(super) fn others(&self) -> impl Iterator<Item = u32> {
        (0..self.me).chain(self.me + 1..self.members.len() as u32)
    }

    #[inline(always)]
    fn slot(&self, rank: u32, step: u64) -> &Slot {
        &self.outbox(rank).slots[(step % SLOTS) as usize]
    }

    #[inline(always)]
    fn pair_slot(&self, rank: u32, step: u64) -> Option<&PairSlot> {
        (self.members.len() == 2)
            .then(|| &self.header().pair.0[rank as usize % 2][step as usize % 2])
    }

    #[inline(always)]
    fn ring(&self, rank: u32) -> Span {
        Span::new(self.outbox(rank).ring.get().cast(), RING)
    }

    /// Only a board of two ranks has them.
    #[inline(always)]
    fn pallet(&self, offset: usize, len: usize) -> Span {
        let all = self.region.as_ptr().wrapping_add(Self::outbox_offset(2));
        Span::new(all, PALLET_BYTES).at(offset, len)
    }

    /// Whether all others have finished `step`, reading their status only if that is not known.
    pub(super) fn all_finished(&self, step: u64) -> bool {
        if self.floor.get() < step {
            // Acquire: pairs with `Run::finish`, so their reads end before the notes are rewritten.
            let finished = self
                .others()
                .map(|rank| self.status(rank).finished.load(Acquire));
            self.floor
                .set(finished.fold(u64::MAX, u64::min).max(self.floor.get()));
        }
        self.floor.get() >= step
    }

    /// Room for this rank's note of `step`, or else the step that all others must finish first.
    /// If the rank `has_read_all` that it will of earlier steps, that may be where one of those lay.
    #[inline(always)]
    pub(super) fn draft(&self, step: u64, len: usize, has_read_all: bool) -> Result<Draft, u64> {
        let draft = |start: *mut u8, in_pair_slot| Draft {
            span: Span::new(start, len),
            step,
            in_pair_slot,
            pallet: None,
        };
        let last_use = &self.pair_steps[step as usize % 2];
        if let Some(slot) = self.pair_slot(self.me, step)
            && len <= TINY
            && last_use.get() <= self.floor.get()
        {
            last_use.set(step);
            return Ok(draft(slot.inline.get().cast(), true));
        }
        // Asking for half the slots at once leaves the readers' status lines with them for longer.
        if self.floor.get() + SLOTS < step && !self.all_finished(step - SLOTS / 2) {
            return Err(step - SLOTS / 2);
        }
        let pallets = &mut self.pallets.borrow_mut();
        match len {
            ..=INLINE => Ok(draft(self.slot(self.me, step).inline.get().cast(), false)),
            _ if has_read_all && let Some(offset) = pallets.find(len) => {
                pallets.give(offset, len);
                Ok(Draft {
                    pallet: Some(offset),
                    ..draft(self.pallet(offset, len).start, false)
                })
            }
            _ => Ok(draft(
                self.ring(self.me).at(self.allot(step, len)?, len).start,
                false,
            )),
        }
    }

    /// Fills `part` of a draft with the packed bytes of `buffer` from `offset` on.
    #[inline(always)]
    pub(super) fn fill(&self, part: Span, buffer: &Buffer, offset: usize) {
        // On a crowded node some readers share this core, and its cache.
        let is_long = part.len >= stores::SHORTEST && !self.crowded && self.is_in_ring(part);
        match Span::of_contiguous(buffer).filter(|_| is_long) {
            // SAFETY: both spans are valid, and only this rank's draft lies on the board.
            Some(whole) => unsafe {
                self.stores
                    .copy(whole.at(offset, part.len).start, part.start, part.len);
            },
            None => part.pack(buffer, offset),
        }
    }

    #[inline(always)]
    fn is_in_ring(&self, span: Span) -> bool {
        span.start
            .addr()
            .wrapping_sub(self.ring(self.me).start.addr())
            < RING
    }

    /// Places a note in the ring, and returns its offset.
    fn allot(&self, step: u64, len: usize) -> Result<usize, u64> {
        assert!(len <= Self::LONGEST_NOTE);
        let (head, lap) = (self.head.get(), self.lap.get());
        let mut start = if head + len > lap { 0 } else { head };
        let unread = |start: usize| {
            let entered =
                &self.sector_steps[start.div_ceil(SECTOR)..(start + len).div_ceil(SECTOR)];
            entered
                .iter()
                .map(Cell::get)
                .find(|&step| !self.all_finished(step))
        };
        if let Some(step) = unread(start) {
            // No sector beyond the lap has been written yet.
            if lap + len > RING {
                self.lap.set(RING);
                return Err(step);
            }
            start = lap;
        }
        let end = (start + len).next_multiple_of(LINE);
        self.lap.set(lap.max(end.next_multiple_of(SECTOR)));
        for sector in &self.sector_steps[start / SECTOR..end.div_ceil(SECTOR)] {
            sector.set(step);
        }
        self.head.set(end);
        Ok(start)
    }

    #[inline(always)]
    pub(super) fn post(
        &self,
        Draft {
            span,
            step,
            in_pair_slot,
            pallet,
        }: Draft,
    ) {
        // Release, twice: publishes the note and the relaxed fields to `has_posted`.
        if let Some(slot) = self.pair_slot(self.me, step).filter(|_| in_pair_slot) {
            return slot
                .stamp
                .store(step << LEN_BITS | span.len as u64, Release);
        }
        let slot = self.slot(self.me, step);
        if span.len > INLINE {
            let offset = match pallet {
                Some(offset) => RING + offset,
                None => span.start.addr() - self.ring(self.me).start.addr(),
            };
            slot.offset.store(offset as u32, Relaxed);
        }
        slot.len.store(span.len as u32, Relaxed);
        slot.step.store(step, Release);
        // Padding that was posted would otherwise spoil a note that comes in the same bytes.
        if pallet.is_some() && self.under_memcheck {
            memcheck::make_defined(span.start, span.len);
        }
        let given = if pallet.is_some() { span } else { Span::EMPTY };
        self.last_given[1].set(self.last_given[0].replace((step, given)));
        if span.len > INLINE && pallet.is_none() {
            self.anticipate(span.len);
        }
    }

    /// The lines in which the other rank's note of `step` is likely to lie, if they are few: those
    /// of the last note that it has read. Fetching them along with its slot saves a move.
    #[inline(always)]
    pub(super) fn foresee(&self, step: u64) -> impl Fn() {
        let is_unread = self.last_given[0].get().0 == step;
        let (given, span) = self.last_given[usize::from(is_unread)].get();
        let is_likely = span.len <= FORESEEN && given + 2 >= step;
        let len = if is_likely { span.len } else { 0 };
        move || {
            (0..len)
                .step_by(LINE)
                .for_each(|at| prefetch_to_read(span.start.wrapping_add(at)))
        }
    }

    /// Programs repeat their calls. Taking the next note's lines from their last readers now, while
    /// this note travels, keeps that off the next call's critical path.
    fn anticipate(&self, len: usize) {
        if len <= ANTICIPATED && !self.crowded && self.stores.wants_warm_lines(len) {
            let next = self
                .ring(self.me)
                .slice(self.head.get()..RING.min(self.head.get() + len));
            for offset in (0..next.len).step_by(LINE) {
                prefetch_to_write(next.start.wrapping_add(offset));
            }
        }
    }

    #[inline(always)]
    fn tiny_note(&self, writer: u32, step: u64) -> Option<Span> {
        let slot = self.pair_slot(writer, step)?;
        // Acquire: pairs with `post`, so the note is there to read.
        let stamp = slot.stamp.load(Acquire);
        (stamp >> LEN_BITS == step)
            .then(|| Span::new(slot.inline.get().cast(), stamp as usize % (1 << LEN_BITS)))
    }

    #[inline(always)]
    pub(super) fn has_posted(&self, writer: u32, step: u64) -> bool {
        // Acquire: as in `tiny_note`.
        self.tiny_note(writer, step).is_some() || self.slot(writer, step).step.load(Acquire) == step
    }

    /// Takes in that all other ranks have posted in `step`, and so are done with earlier ones.
    #[inline(always)]
    pub(super) fn all_have_posted(&self, step: u64) {
        self.floor.set(self.floor.get().max(step - 1));
    }

    /// The note that another rank has posted in `step`.
    #[inline(always)]
    pub(super) fn note(&self, writer: u32, step: u64) -> Span {
        self.notes_read.update(|count| count + 1);
        if self.members.len() == 2 {
            self.all_have_posted(step);
        }
        if let Some(note) = self.tiny_note(writer, step) {
            return note;
        }
        let slot = self.slot(writer, step);
        // Relaxed: `has_posted` acquired them.
        match slot.len.load(Relaxed) as usize {
            len @ ..=INLINE => Span::new(slot.inline.get().cast(), len),
            len => match slot.offset.load(Relaxed) as usize {
                offset @ ..RING => self.ring(writer).at(offset, len),
                offset => {
                    if step > self.pallet_step.get() {
                        self.pallet_step.set(step);
                        self.pallets.borrow_mut().keep(offset - RING, len);
                    }
                    self.pallet(offset - RING, len)
                }
            },
        }
    }
}
