//! The steps of one collective on a board, and the waits between them.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::Board;
use super::board::Draft;
use crate::coll::span::{self, Span};
use crate::coll::team::Team;
use crate::{Engine, Error, Result, error};

/// A blocking wait looks this often, for a few microseconds, before it lets the engine run.
const SPINS: u32 = 100;
/// After this many turns of the engine, which are fewer than it takes to fall asleep, a wait is long.
const PATIENCE: u32 = 48;

/// Dropping a run finishes all its steps, so ranks stay in step after an error.
pub(super) struct Run<'a> {
    pub board: &'a Board,
    engine: &'a Engine,
    last: u64,
    /// The root that this rank claims in a long wait, if it looks for ranks with another.
    root: Cell<Option<u32>>,
    blocking: bool,
}

/// What keeps a rank from going on.
pub(super) enum Need {
    /// All others must finish this step, to make room in the outbox.
    Room(u64),
    Notes {
        step: u64,
        writers: Range<u32>,
    },
    /// The same of one writer, or else that it has left the run.
    Answer {
        step: u64,
        writer: u32,
    },
}

impl<'a> Team<'a> {
    /// Begins a collective of `steps` steps.
    #[inline(always)]
    pub(super) fn run(&self, steps: usize, root: Option<u32>) -> Run<'a> {
        let board = self.board();
        Run {
            board,
            engine: self.channel.engine,
            last: board.step.get() + steps as u64,
            root: Cell::new(root),
            blocking: self.channel.blocking,
        }
    }
}

impl Run<'_> {
    #[inline(always)]
    pub fn next_step(&self) -> u64 {
        let step = self.board.step.get() + 1;
        self.board.step.set(step);
        step
    }

    /// Keeps a wait from giving up over different roots: others may be using this rank's buffers.
    pub fn stay_for_reports(&self) {
        self.root.set(None);
    }

    /// Says that this rank will read no more notes up to `step`.
    #[inline(always)]
    pub fn finish(&self, step: u64) {
        // Release: pairs with `Board::all_finished`.
        self.board
            .status(self.board.me)
            .finished
            .store(step, Release);
        self.wake(0..self.board.members.len() as u32);
    }

    /// Waits for room for this rank's note of `step`.
    pub async fn draft(&self, step: u64, len: usize) -> Result<Draft> {
        loop {
            match self.board.draft(step, len, false) {
                Ok(draft) => return Ok(draft),
                Err(occupant) => self.wait(Need::Room(occupant)).await?,
            }
        }
    }

    #[inline(always)]
    pub fn post(&self, draft: Draft, readers: impl IntoIterator<Item = u32>) {
        self.board.post(draft);
        self.wake(readers);
    }

    /// Posts a copy of `note`.
    pub async fn post_copy(
        &self,
        step: u64,
        note: &[u8],
        readers: impl IntoIterator<Item = u32>,
    ) -> Result<()> {
        let draft = self.draft(step, note.len()).await?;
        draft
            .span
            .copy_from(Span::new(note.as_ptr().cast_mut(), note.len()));
        self.post(draft, readers);
        Ok(())
    }

    #[inline(always)]
    fn wake(&self, ranks: impl IntoIterator<Item = u32>) {
        // Relaxed: a rank counts itself before it can sleep, and going to sleep orders the store
        // before this load just as it orders those around `Engine::wake`.
        if self.board.sleepers().load(Relaxed) != 0 {
            wake_sleepers(self.engine, self.board, &mut ranks.into_iter());
        }
    }

    /// Looks for the notes that `writers`, apart from this rank, post in `step`. It spins for a
    /// moment if that holds nobody up.
    #[inline(always)]
    pub fn look_for_notes(&self, step: u64, writers: Range<u32>) -> Result<(), Need> {
        let mut spins = if self.blocking && !self.board.crowded {
            SPINS
        } else {
            0
        };
        let fetch_note = self.board.foresee(step);
        for writer in writers.clone().filter(|&writer| writer != self.board.me) {
            fetch_note();
            while !self.board.has_posted(writer, step) {
                if spins == 0 {
                    let writers = writer..writers.end;
                    return self.linger(Need::Notes { step, writers });
                }
                spins -= 1;
                std::hint::spin_loop();
                fetch_note();
            }
        }
        Ok(())
    }

    pub async fn await_notes(&self, step: u64, writers: Range<u32>) -> Result<()> {
        match self.look_for_notes(step, writers) {
            Ok(()) => Ok(()),
            Err(need) => self.wait(need).await,
        }
    }

    pub async fn await_note(&self, step: u64, writer: u32) -> Result<Span> {
        self.await_notes(step, writer..writer + 1).await?;
        Ok(self.board.note(writer, step))
    }

    /// [`Self::await_note`]. None if the writer, which expected a shorter block, has left the run.
    pub async fn await_answer(&self, step: u64, writer: u32) -> Result<Option<Span>> {
        if self.look_for_notes(step, writer..writer + 1).is_err() {
            self.wait(Need::Answer { step, writer }).await?;
        }
        Ok((self.board.has_posted(writer, step)).then(|| self.board.note(writer, step)))
    }

    /// A note that was awaited, on whose length all ranks must agree.
    #[inline(always)]
    pub fn note_of_len(&self, step: u64, writer: u32, len: usize) -> Result<Span> {
        match self.board.note(writer, step) {
            note if note.len == len => Ok(note),
            note => Err(span::different_lengths(note.len, len)),
        }
    }

    /// The first of the `writers`, other than this rank, who has not posted yet.
    fn first_missing(&self, step: u64, mut writers: Range<u32>) -> Option<u32> {
        writers.find(|&writer| writer != self.board.me && !self.board.has_posted(writer, step))
    }

    fn is_met(&self, need: &Need) -> bool {
        match need {
            Need::Room(step) => self.board.all_finished(*step),
            // Acquire: as in `is_contradicted`.
            &Need::Answer { step, writer } => {
                self.board.has_posted(writer, step)
                    || self.board.status(writer).finished.load(Acquire) >= self.last
            }
            Need::Notes { step, writers } => self.first_missing(*step, writers.clone()).is_none(),
        }
    }

    /// On a crowded node, a blocking call takes a few turns on its CPU before it lets the engine run.
    #[inline(never)]
    fn linger(&self, need: Need) -> Result<(), Need> {
        let mut yields = self.engine.quick_yields();
        match self.blocking && self.board.crowded && yields.any(|()| self.is_met(&need)) {
            true => Ok(()),
            false => Err(need),
        }
    }

    /// Lets the engine run until the need is met.
    pub async fn wait(&self, need: Need) -> Result<()> {
        let mut turns = 0..PATIENCE;
        let briefly = || self.is_met(&need) || turns.next().is_none();
        self.engine.until(briefly).await;
        if self.is_met(&need) {
            return Ok(());
        }
        self.wait_long(&need).await
    }

    /// Ends with an error where a note will never come because its writer has another root.
    async fn wait_long(&self, need: &Need) -> Result<()> {
        let (status, sleepers) = (self.board.status(self.board.me), self.board.sleepers());
        let claim = self
            .root
            .get()
            .map(|root| self.last << u32::BITS | u64::from(root));
        // Relaxed: a claim is a value on its own.
        status.claim.store(claim.unwrap_or(0), Relaxed);
        // SeqCst: the count is out before the need is looked at again (see `wake`).
        sleepers.fetch_add(1, SeqCst);
        let is_hopeless = || claim.is_some_and(|claim| self.is_contradicted(claim, need));
        self.engine
            .until(|| self.is_met(need) || is_hopeless())
            .await;
        sleepers.fetch_sub(1, SeqCst);
        status.claim.store(0, Relaxed);
        if self.is_met(need) {
            Ok(())
        } else {
            Err(different_roots())
        }
    }

    /// Whether a writer has gone past the step without a note, or waits in this run for another root.
    fn is_contradicted(&self, claim: u64, need: &Need) -> bool {
        let Need::Notes { step, writers } = need else {
            return false;
        };
        self.first_missing(*step, writers.clone())
            .is_some_and(|writer| {
                let status = self.board.status(writer);
                let theirs = status.claim.load(Relaxed);
                let other_root =
                    theirs != 0 && theirs != claim && theirs >> u32::BITS == claim >> u32::BITS;
                // Acquire: a note that was posted before the step was finished is seen below.
                (other_root || status.finished.load(Acquire) >= *step)
                    && !self.board.has_posted(writer, *step)
            })
    }
}

impl Drop for Run<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.board.step.set(self.last);
        self.finish(self.last);
    }
}

#[cold]
pub(super) fn different_roots() -> Error {
    error!(Root, "the ranks do not all give the same root")
}

#[cold]
fn wake_sleepers(engine: &Engine, board: &Board, ranks: &mut dyn Iterator<Item = u32>) {
    for rank in ranks.filter(|&rank| rank != board.me) {
        engine.wake(board.members[rank as usize]);
    }
}
