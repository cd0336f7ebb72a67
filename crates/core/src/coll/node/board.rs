//! Shared memory on which each rank of a node posts notes for the others to read.
//!
//! A collective is a run of numbered steps, which all ranks count alike. In a step a rank may post
//! one note in its own outbox. A short note lies in the cache line that announces it, and a longer
//! one in the outbox's ring. A rank may run ahead until its outbox holds only notes of steps that
//! some rank has not finished, so a late reader bounds memory and nobody waits for an answer.

use std::cell::{Cell, UnsafeCell};
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::Tree;
use crate::coll::span::{self, Span};
use crate::coll::team::Channel;
use crate::{Engine, Group, Process, Result, SharedRegion, error};

const SLOTS: usize = 256;
const INLINE: usize = 48;
const LINE: usize = 64;
const RING: usize = 512 << 10;
/// The ring is reclaimed a sector at a time.
const SECTOR: usize = 32 << 10;
/// A blocking wait looks this often, for about a microsecond, before it lets the engine run.
const SPINS: u32 = 32;
/// After this many turns of the engine, which are fewer than it takes to fall asleep, a wait is long.
const PATIENCE: u32 = 48;
/// A run that has no root.
const NO_ROOT: u32 = u32::MAX;

#[repr(C, align(64))]
struct Slot {
    inline: UnsafeCell<[u8; INLINE]>,
    len: AtomicU32,
    /// Where in the ring a long note lies.
    offset: AtomicU32,
    step: AtomicU64,
}

/// Two lines, because the hardware fetches lines in pairs.
#[repr(C, align(128))]
struct Status {
    /// The last step of which this rank will read nothing more.
    finished: AtomicU64,
    /// The run in which this rank last had a long wait, and the root that it was given.
    claim: AtomicU64,
}

#[repr(C, align(4096))]
struct Outbox {
    ring: UnsafeCell<[u8; RING]>,
    slots: [Slot; SLOTS],
    status: Status,
}

#[repr(C, align(4096))]
struct Header {
    /// How many ranks have waited so long that they may be asleep.
    sleepers: AtomicU32,
}

/// One rank's view of a board.
pub(in crate::coll) struct Board {
    region: SharedRegion,
    members: Box<[Process]>,
    me: u32,
    crowded: bool,
    pub tree: Tree,
    step: Cell<u64>,
    /// Every other rank is known to have finished this step.
    floor: Cell<u64>,
    /// Where in the ring the next note goes.
    head: Cell<usize>,
    /// The last step that wrote to each sector.
    sector_steps: [Cell<u64>; RING / SECTOR],
    _permit: Rc<()>,
}

impl Board {
    /// The longest note. Two of them fit in the ring wherever its head stands.
    pub const LONGEST_NOTE: usize = RING / 4;

    /// A note must have room for some bytes for each rank.
    pub const MOST_RANKS: u32 = 4096;

    pub fn region_len(ranks: u32) -> usize {
        size_of::<Header>() + ranks as usize * size_of::<Outbox>()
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
            step: Cell::new(0),
            floor: Cell::new(0),
            head: Cell::new(0),
            sector_steps: Default::default(),
            _permit: permit,
        }
    }

    /// Begins a collective of `steps` steps.
    #[inline]
    pub(super) fn run<'a>(
        &'a self,
        channel: &Channel<'a>,
        steps: usize,
        root: Option<u32>,
    ) -> Run<'a> {
        Run {
            board: self,
            engine: channel.engine,
            last: self.step.get() + steps as u64,
            root: root.unwrap_or(NO_ROOT),
            spins: if channel.blocking && !self.crowded {
                SPINS
            } else {
                0
            },
        }
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: the region is page aligned and starts with a header, for which zeros are valid.
        unsafe { &*self.region.as_ptr().cast() }
    }

    #[inline]
    fn outbox(&self, rank: u32) -> &Outbox {
        assert!((rank as usize) < self.members.len());
        // SAFETY: an outbox for each member follows the header, and all its fields may be shared.
        unsafe { &*self.region.as_ptr().add(Self::region_len(rank)).cast() }
    }

    #[inline]
    fn slot(&self, rank: u32, step: u64) -> &Slot {
        &self.outbox(rank).slots[step as usize % SLOTS]
    }

    #[inline]
    fn has_posted(&self, rank: u32, step: u64) -> bool {
        // Acquire: pairs with `post`, so the note is there to read.
        rank == self.me || self.slot(rank, step).step.load(Acquire) == step
    }

    #[inline]
    fn ring(&self, rank: u32) -> Span {
        Span::new(self.outbox(rank).ring.get().cast(), RING)
    }

    /// Whether all others have finished `step`, reading their status only if that is not known.
    fn all_finished(&self, step: u64) -> bool {
        if self.floor.get() < step {
            let others = (0..self.members.len() as u32).filter(|&rank| rank != self.me);
            // Acquire: pairs with `finish`, so their reads are over before the notes are rewritten.
            let finished = others.map(|rank| self.outbox(rank).status.finished.load(Acquire));
            self.floor.set(finished.min().unwrap_or(u64::MAX));
        }
        self.floor.get() >= step
    }

    /// Places a note in the ring. Returns its offset and the last step that used that room.
    fn allot(&self, step: u64, len: usize) -> (usize, u64) {
        let start = if self.head.get() + len > RING {
            0
        } else {
            self.head.get()
        };
        let end = (start + len).next_multiple_of(LINE);
        self.head.set(end);
        let entered = &self.sector_steps[start.div_ceil(SECTOR)..end.div_ceil(SECTOR)];
        let occupant = entered.iter().map(Cell::get).max().unwrap_or(0);
        for sector in &self.sector_steps[start / SECTOR..end.div_ceil(SECTOR)] {
            sector.set(step);
        }
        (start, occupant)
    }
}

/// The steps of one collective. Dropping it finishes them all, so ranks stay in step after an error.
pub(super) struct Run<'a> {
    board: &'a Board,
    engine: &'a Engine,
    last: u64,
    root: u32,
    spins: u32,
}

/// Room in this rank's outbox, to be filled and posted.
pub(super) struct Draft {
    pub span: Span,
    step: u64,
    offset: usize,
}

impl Run<'_> {
    #[inline]
    pub fn next_step(&self) -> u64 {
        let step = self.board.step.get() + 1;
        self.board.step.set(step);
        step
    }

    /// Says that this rank will read no more notes up to `step`.
    #[inline]
    pub fn finish(&self, step: u64) {
        let board = self.board;
        // Release: pairs with `all_finished`.
        board.outbox(board.me).status.finished.store(step, Release);
        self.wake(0..board.members.len() as u32);
    }

    /// Waits for room for this rank's note of `step`.
    #[inline]
    pub async fn draft(&self, step: u64, len: usize) -> Draft {
        let board = self.board;
        let (span, offset, occupant) = if len <= INLINE {
            (
                Span::new(board.slot(board.me, step).inline.get().cast(), len),
                0,
                0,
            )
        } else {
            assert!(len <= Board::LONGEST_NOTE);
            let (offset, occupant) = board.allot(step, len);
            (board.ring(board.me).at(offset, len), offset, occupant)
        };
        if board.floor.get() < occupant.max(step.saturating_sub(SLOTS as u64)) {
            // Asking for half the slots at once keeps the readers' status lines with them.
            self.await_room(occupant.max(step.saturating_sub(SLOTS as u64 / 2)))
                .await;
        }
        Draft { span, step, offset }
    }

    async fn await_room(&self, step: u64) {
        let all_finished = || self.board.all_finished(step);
        if !self.spin_until(all_finished) && !self.wait_briefly(all_finished).await {
            self.wait_long(all_finished).await;
        }
    }

    #[inline]
    pub fn post(&self, draft: &Draft, readers: impl IntoIterator<Item = u32>) {
        let slot = self.board.slot(self.board.me, draft.step);
        // Release: publishes the note and the two relaxed fields to `has_posted`.
        slot.len.store(draft.span.len as u32, Relaxed);
        slot.offset.store(draft.offset as u32, Relaxed);
        slot.step.store(draft.step, Release);
        self.wake(readers);
    }

    #[inline]
    fn wake(&self, ranks: impl IntoIterator<Item = u32>) {
        // Relaxed: a rank counts itself before it can sleep, and going to sleep orders the store
        // before this load just as it orders those around `Engine::wake`.
        if self.board.header().sleepers.load(Relaxed) != 0 {
            for rank in ranks.into_iter().filter(|&rank| rank != self.board.me) {
                self.engine.wake(self.board.members[rank as usize]);
            }
        }
    }

    /// Waits for the notes that `writers`, apart from this rank, post in `step`.
    #[inline]
    pub async fn await_notes(
        &self,
        step: u64,
        writers: impl IntoIterator<Item = u32>,
    ) -> Result<()> {
        for writer in writers {
            let has_posted = || self.board.has_posted(writer, step);
            if !self.spin_until(has_posted) && !self.wait_briefly(has_posted).await {
                self.await_late_note(step, writer).await?;
            }
        }
        Ok(())
    }

    #[inline]
    fn spin_until(&self, condition: impl Fn() -> bool) -> bool {
        let mut spins = self.spins;
        while !condition() {
            if spins == 0 {
                return false;
            }
            spins -= 1;
            std::hint::spin_loop();
        }
        true
    }

    /// Lets the engine run, and says whether `condition` came true before patience ran out.
    async fn wait_briefly(&self, condition: impl Fn() -> bool) -> bool {
        let mut turns = 0..PATIENCE;
        self.engine
            .until(|| condition() || turns.next().is_none())
            .await;
        condition()
    }

    async fn wait_long(&self, condition: impl Fn() -> bool) {
        let sleepers = &self.board.header().sleepers;
        // SeqCst: the count is out before the condition is read again (see `wake`).
        sleepers.fetch_add(1, SeqCst);
        self.engine.until(condition).await;
        sleepers.fetch_sub(1, SeqCst);
    }

    /// Ends with an error where the note will never come because the writer has another root: it
    /// has then gone past the step, or waits in this run too and claims that root.
    async fn await_late_note(&self, step: u64, writer: u32) -> Result<()> {
        let board = self.board;
        if self.root == NO_ROOT {
            self.wait_long(|| board.has_posted(writer, step)).await;
            return Ok(());
        }
        let claim = self.last << u32::BITS | u64::from(self.root);
        let theirs = &board.outbox(writer).status;
        // Relaxed: a claim is a value on its own.
        board.outbox(board.me).status.claim.store(claim, Relaxed);
        let disagrees = || {
            let difference = theirs.claim.load(Relaxed) ^ claim;
            // Acquire: a note posted before the step was finished is seen below.
            (difference != 0 && difference >> u32::BITS == 0)
                || theirs.finished.load(Acquire) >= step
        };
        self.wait_long(|| board.has_posted(writer, step) || disagrees())
            .await;
        // A claim left standing would be taken for a new one when the low bits of the step return.
        board.outbox(board.me).status.claim.store(0, Relaxed);
        if board.has_posted(writer, step) {
            return Ok(());
        }
        Err(error!(Root, "the ranks do not all give the same root"))
    }

    /// The note of `step` by `writer`, which was awaited.
    #[inline]
    pub fn note(&self, step: u64, writer: u32) -> Span {
        let slot = self.board.slot(writer, step);
        // Relaxed: `has_posted` acquired them.
        match slot.len.load(Relaxed) as usize {
            len @ ..=INLINE => Span::new(slot.inline.get().cast(), len),
            len => self
                .board
                .ring(writer)
                .at(slot.offset.load(Relaxed) as usize, len),
        }
    }

    /// [`Self::note`], where all ranks must agree on its length.
    #[inline]
    pub fn note_of_len(&self, step: u64, writer: u32, len: usize) -> Result<Span> {
        match self.note(step, writer) {
            note if note.len == len => Ok(note),
            note => Err(span::different_lengths(note.len, len)),
        }
    }
}

impl Drop for Run<'_> {
    #[inline]
    fn drop(&mut self) {
        self.board.step.set(self.last);
        self.finish(self.last);
    }
}
