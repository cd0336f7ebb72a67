//! Algorithms in which every step is alike: post a note, wait for others' notes, and read them.
//!
//! These carry the calls whose time is counted in nanoseconds, where setting up nested futures
//! would cost more than the work. So they are plain code, and become a future only if they must wait.

use std::ops::Range;

use super::Board;
use super::run::{Need, Run};
use crate::Result;
use crate::coll::Outcome;
use crate::coll::span::Span;
use crate::coll::team::Team;

/// One rank's part in such an algorithm. Steps are counted from 0 in `index`.
pub(super) trait Script {
    /// `None` if this rank posts nothing.
    fn note_len(&self, index: usize) -> Option<usize>;

    fn write(&self, index: usize, board: &Board, note: Span);

    /// Local work, for while the notes travel.
    #[inline(always)]
    fn meanwhile(&self, _index: usize) {}

    /// Whose notes this rank reads.
    fn writers(&self) -> Range<u32>;

    fn read(&self, index: usize, run: &Run, step: u64) -> Result<()>;
}

/// How far a script has come.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    steps: usize,
    index: usize,
    has_posted: bool,
}

impl Cursor {
    #[inline(always)]
    pub fn new(steps: usize) -> Self {
        Self {
            steps,
            index: 0,
            has_posted: false,
        }
    }

    /// Goes on to the end, or until something is needed.
    #[inline(always)]
    fn advance(&mut self, run: &Run, script: &(impl Script + ?Sized)) -> Result<Option<Need>> {
        loop {
            if !self.has_posted {
                if let Some(len) = script.note_len(self.index) {
                    let draft = match run.board.draft(run.board.step.get() + 1, len, true) {
                        Ok(draft) => draft,
                        Err(occupant) => return Ok(Some(Need::Room(occupant))),
                    };
                    script.write(self.index, run.board, draft.span);
                    run.post(draft, 0..run.board.members.len() as u32);
                }
                run.next_step();
                script.meanwhile(self.index);
                self.has_posted = true;
            }
            let step = run.board.step.get();
            if let Err(need) = run.look_for_notes(step, script.writers()) {
                return Ok(Some(need));
            }
            script.read(self.index, run, step)?;
            (self.index, self.has_posted) = (self.index + 1, false);
            if self.index == self.steps {
                return Ok(None);
            }
            run.finish(step);
        }
    }

    /// Plays the rest of the script, once `need` is met.
    pub async fn play(
        mut self,
        run: &Run<'_>,
        script: &dyn Script,
        mut need: Option<Need>,
    ) -> Result<()> {
        loop {
            if let Some(need) = need {
                run.wait(need).await?;
            }
            need = self.advance(run, script)?;
            if need.is_none() {
                return Ok(());
            }
        }
    }
}

impl<'a> Team<'a> {
    /// Plays a script of at least one step.
    #[inline(always)]
    pub(super) fn perform(
        &self,
        steps: usize,
        root: Option<u32>,
        script: impl Script + 'a,
    ) -> Outcome<'a> {
        self.perform_first_of(steps, steps, root, script)
    }

    /// Plays a script at the start of a longer run, in whose rest this rank has no part.
    #[inline(always)]
    pub(super) fn perform_first_of(
        &self,
        steps: usize,
        of_run: usize,
        root: Option<u32>,
        script: impl Script + 'a,
    ) -> Outcome<'a> {
        let run = self.run(of_run, root);
        let mut cursor = Cursor::new(steps);
        match cursor.advance(&run, &script) {
            Ok(Some(need)) => resume(run, Box::new(script), cursor, need),
            ended => Outcome::Done(ended.map(drop)),
        }
    }
}

#[inline(never)]
fn resume<'a>(
    run: Run<'a>,
    script: Box<dyn Script + 'a>,
    cursor: Cursor,
    need: Need,
) -> Outcome<'a> {
    Outcome::Later(Box::pin(async move {
        cursor.play(&run, &*script, Some(need)).await
    }))
}
