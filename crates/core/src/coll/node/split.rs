//! Reductions in which each rank combines a part of everyone's input.

use std::ops::Range;

use super::flat::{piece, piece_count};
use super::run::Run;
use super::script::{Cursor, Script};
use super::{Board, PIECE};
use crate::Result;
use crate::coll::span::{Pieces, Span};
use crate::coll::team::Team;
use crate::coll::{Outcome, Partition, Reduction};

/// Each note holds a slice of every other rank's part of `input`.
#[derive(Clone, Copy)]
struct Slices<'a> {
    team: &'a Team<'a>,
    input: Span,
    partition: &'a Partition,
    reduction: &'a Reduction,
    longest: usize,
    width: usize,
    /// Where this rank's part of the result goes, unless the caller folds the slices itself.
    output: Option<Span>,
}

impl Slices<'_> {
    #[inline(always)]
    fn slice(&self, index: usize, part: Span) -> Span {
        part.slice(piece(index, self.width, part.len))
    }

    #[inline(always)]
    fn stride(&self, index: usize) -> usize {
        piece(index, self.width, self.longest).len()
    }

    #[inline(always)]
    fn fold(&self, index: usize, run: &Run, step: u64, out: Span) -> Result<()> {
        let (me, size, stride) = (self.team.me(), self.team.size(), self.stride(index));
        let mine = self.slice(index, self.input.slice(self.partition.part(me)));
        let theirs = |writer: u32| {
            let note = run.note_of_len(step, writer, (size as usize - 1) * stride)?;
            Ok(note.at((me - u32::from(me > writer)) as usize * stride, mine.len))
        };
        if mine.len == 0 {
            Ok(())
        } else {
            self.team.fold(self.reduction, 0..size, theirs, mine, out)
        }
    }
}

impl Script for Slices<'_> {
    #[inline(always)]
    fn note_len(&self, index: usize) -> Option<usize> {
        Some((self.team.size() as usize - 1) * self.stride(index))
    }

    #[inline(always)]
    fn write(&self, index: usize, board: &Board, note: Span) {
        let stride = self.stride(index);
        for place in 0..self.team.size() - 1 {
            let part = self.input.slice(
                self.partition
                    .part(place + u32::from(place >= self.team.me())),
            );
            let slice = self.slice(index, part);
            board.fill(
                note.at(place as usize * stride, slice.len),
                &slice.buffer(),
                0,
            );
        }
    }

    #[inline(always)]
    fn writers(&self) -> Range<u32> {
        0..self.team.size()
    }

    #[inline(always)]
    fn read(&self, index: usize, run: &Run, step: u64) -> Result<()> {
        self.output.map_or(Ok(()), |output| {
            self.fold(index, run, step, self.slice(index, output))
        })
    }
}

impl<'a> Team<'a> {
    /// `output` is apart from `input`, or is this rank's part of it.
    #[inline(always)]
    pub fn shared_reduce_scatter(
        &'a self,
        input: Span,
        output: Span,
        partition: &'a Partition,
        reduction: &'a Reduction,
    ) -> Outcome<'a> {
        let longest = partition.longest();
        let width = match longest.saturating_mul(self.size() as usize) {
            ..=Board::LONGEST_NOTE => longest,
            _ => reduction.whole_elements((Board::LONGEST_NOTE / self.size() as usize).min(PIECE)),
        };
        let script = Slices {
            team: self,
            input,
            partition,
            reduction,
            longest,
            width,
            output: Some(output),
        };
        self.perform(piece_count(width, longest), None, script)
    }

    /// Each rank reduces a slice of every piece and posts the result for `root`, or for all.
    pub async fn split_reduce(
        &self,
        input: Span,
        output: Span,
        reduction: &Reduction,
        root: Option<u32>,
    ) -> Result<()> {
        let (me, size) = (self.me(), self.size());
        let readers = root.map_or(0..size, |root| root..root + 1);
        // A slice may be one element longer than its share.
        let room = Board::LONGEST_NOTE - reduction.unit() * size as usize;
        let pieces = Pieces::new(0..input.len, reduction.whole_elements(room));
        let run = self.run(2 * pieces.len(), root);
        for piece in pieces {
            let partition = &Partition::balanced(piece.len(), reduction.unit(), size);
            let result_of = |rank| output.slice(piece.clone()).slice(partition.part(rank));
            let (input, longest) = (input.slice(piece.clone()), partition.longest());
            let slices = Slices {
                team: self,
                input,
                partition,
                reduction,
                longest,
                width: longest,
                output: None,
            };
            Cursor::new(1).play(&run, &slices, None).await?;

            let results = run.next_step();
            if root == Some(me) {
                slices.fold(0, &run, results - 1, result_of(me))?;
            } else {
                let draft = run.draft(results, partition.part(me).len()).await?;
                slices.fold(0, &run, results - 1, draft.span)?;
                run.post(draft, readers.clone());
                if root.is_none() {
                    result_of(me).copy_from(draft.span);
                }
            }
            if readers.contains(&me) {
                run.await_notes(results, 0..size).await?;
                for writer in run.board.others() {
                    let result = result_of(writer);
                    result.copy_from(run.note_of_len(results, writer, result.len)?);
                }
            }
            run.finish(results);
        }
        Ok(())
    }
}
