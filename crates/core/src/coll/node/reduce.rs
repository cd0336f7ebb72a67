//! Reductions through the board. Operands are combined straight from the notes, in a fixed order.

use std::iter::once;
use std::ops::Range;

use super::board::Run;
use super::{Board, Links, PIECE};
use crate::Result;
use crate::coll::span::{Pieces, Span};
use crate::coll::team::Team;
use crate::coll::{Partition, Prefix, Reduction};

/// In an allreduce over a tree, this many pieces go up before the first comes down.
const PIECES_AHEAD: usize = 3;

#[inline]
fn pieces(input: Span, reduction: &Reduction) -> Pieces {
    Pieces::new(0..input.len, reduction.whole_elements(PIECE))
}

impl Team<'_> {
    /// Whether an element is short enough for every reduction here.
    #[inline]
    pub fn board_takes(&self, reduction: &Reduction) -> bool {
        reduction.unit() * self.size() as usize <= PIECE
    }

    /// Combines the operands of `ranks`, in that order, into `out`, which may be `mine`.
    #[inline]
    fn fold(
        &self,
        reduction: &Reduction,
        ranks: impl DoubleEndedIterator<Item = u32> + Clone,
        theirs: impl Fn(u32) -> Result<Span>,
        mut mine: Span,
        out: Span,
    ) -> Result<()> {
        // From the right, because a user's function can only compute `right = left op right`.
        let mut ranks = ranks.rev();
        let saved;
        if mine == out && ranks.clone().skip(2).any(|rank| rank == self.me()) {
            saved = self.pool().take(mine.len)?;
            saved.span.copy_from(mine);
            mine = saved.span;
        }
        let operand = |rank| {
            if rank == self.me() {
                Ok(mine)
            } else {
                theirs(rank)
            }
        };
        let Some(last) = ranks.next() else {
            return Ok(());
        };
        let mut sum = operand(last)?;
        for rank in ranks {
            reduction.combine(operand(rank)?, sum, out);
            sum = out;
        }
        out.copy_from(sum);
        Ok(())
    }

    /// Each rank posts its input for `readers` and combines those of `operands` itself. That takes
    /// one step, and serves reduce, allreduce and the scans.
    #[inline]
    pub async fn shared_reduce(
        &self,
        (input, output): (Span, Span),
        reduction: &Reduction,
        (operands, readers): (Range<u32>, Range<u32>),
        root: Option<u32>,
    ) -> Result<()> {
        let pieces = pieces(input, reduction);
        let run = self.run(pieces.len(), root);
        for piece in pieces {
            let step = run.next_step();
            let mine = input.slice(piece.clone());
            if !readers.is_empty() {
                let draft = run.draft(step, mine.len).await;
                draft.span.copy_from(mine);
                run.post(&draft, readers.clone());
            }
            if !operands.is_empty() {
                run.await_notes(step, operands.clone()).await?;
                let theirs = |rank| run.note_of_len(step, rank, mine.len);
                self.fold(
                    reduction,
                    operands.clone(),
                    theirs,
                    mine,
                    output.slice(piece),
                )?;
            }
            run.finish(step);
        }
        Ok(())
    }

    /// Each rank combines its children's notes with its input as it writes its own note.
    pub async fn tree_reduce(
        &self,
        links: Links,
        input: Span,
        output: Span,
        reduction: &Reduction,
        root: u32,
    ) -> Result<()> {
        let pieces = pieces(input, reduction);
        let run = self.run(pieces.len(), Some(root));
        for piece in pieces {
            self.pass_up(&run, &links, (input, output), piece, reduction)
                .await?;
        }
        Ok(())
    }

    /// Reduces to the top of `up`, whose result goes down from `source` to `readers`.
    pub async fn tree_allreduce(
        &self,
        up: &Links,
        (source, readers): (Option<u32>, impl ExactSizeIterator<Item = u32> + Clone),
        (input, output): (Span, Span),
        reduction: &Reduction,
    ) -> Result<()> {
        let mut rising = pieces(input, reduction);
        let falling = rising.clone();
        let run = self.run(2 * rising.len(), None);
        for piece in rising.by_ref().take(PIECES_AHEAD - 1) {
            self.pass_up(&run, up, (input, output), piece, reduction)
                .await?;
        }
        for result in falling {
            if let Some(piece) = rising.next() {
                self.pass_up(&run, up, (input, output), piece, reduction)
                    .await?;
            }
            run.pass_down(&output.buffer(), result, source, readers.clone())
                .await?;
        }
        Ok(())
    }

    pub async fn chain_allreduce(
        &self,
        input: Span,
        output: Span,
        reduction: &Reduction,
    ) -> Result<()> {
        let last = self.size() - 1;
        let chain = Links::chain(self.me(), self.size(), last);
        self.tree_allreduce(&chain, self.star(last), (input, output), reduction)
            .await
    }

    pub async fn locality_allreduce(
        &self,
        input: Span,
        output: Span,
        reduction: &Reduction,
    ) -> Result<()> {
        let tree = &self.board().tree;
        let links = tree.rooted_at(tree.top);
        let down = (links.parent, links.children.iter().copied());
        self.tree_allreduce(&links, down, (input, output), reduction)
            .await
    }

    async fn pass_up(
        &self,
        run: &Run<'_>,
        links: &Links,
        (input, output): (Span, Span),
        piece: Range<usize>,
        reduction: &Reduction,
    ) -> Result<()> {
        let step = run.next_step();
        let mine = input.slice(piece.clone());
        let children = links.children.iter().copied();
        run.await_notes(step, children.clone()).await?;
        let operands = children.chain(once(self.me()));
        let theirs = |rank| run.note_of_len(step, rank, mine.len);
        if links.parent.is_some() {
            let draft = run.draft(step, mine.len).await;
            self.fold(reduction, operands, theirs, mine, draft.span)?;
            run.post(&draft, links.parent);
        } else {
            self.fold(reduction, operands, theirs, mine, output.slice(piece))?;
        }
        run.finish(step);
        Ok(())
    }

    /// Each rank passes the running result on to the next.
    pub async fn chain_scan(
        &self,
        input: Span,
        output: Span,
        reduction: &Reduction,
        prefix: Prefix,
    ) -> Result<()> {
        let previous = self.me().checked_sub(1);
        let next = Some(self.me() + 1).filter(|&rank| rank < self.size());
        let pieces = pieces(input, reduction);
        let run = self.run(pieces.len(), None);
        for piece in pieces {
            let step = run.next_step();
            let mine = input.slice(piece.clone());
            run.await_notes(step, previous).await?;
            let lower = previous
                .map(|rank| run.note_of_len(step, rank, mine.len))
                .transpose()?;
            let sum_into = |sum: Span| match lower {
                Some(lower) => reduction.combine(lower, mine, sum),
                None => sum.copy_from(mine),
            };
            let mut posted = None;
            if next.is_some() {
                let draft = run.draft(step, mine.len).await;
                sum_into(draft.span);
                run.post(&draft, next);
                posted = Some(draft.span);
            }
            match (prefix, lower, posted) {
                (Prefix::Exclusive, Some(lower), _) => output.slice(piece).copy_from(lower),
                (Prefix::Exclusive, None, _) => {}
                (Prefix::Inclusive, Some(_), Some(sum)) => output.slice(piece).copy_from(sum),
                (Prefix::Inclusive, ..) => sum_into(output.slice(piece)),
            }
            run.finish(step);
        }
        Ok(())
    }

    /// `output` is apart from `input`, or is this rank's part of it.
    pub async fn shared_reduce_scatter(
        &self,
        input: Span,
        output: Span,
        partition: &Partition,
        reduction: &Reduction,
    ) -> Result<()> {
        let longest = partition.longest();
        let share = (Board::LONGEST_NOTE / self.size() as usize).min(PIECE);
        let pieces = Pieces::new(0..longest, reduction.whole_elements(share));
        let run = self.run(pieces.len(), None);
        for piece in pieces {
            let of = |part: Span| part.slice(piece.start.min(part.len)..piece.end.min(part.len));
            let slice = |rank| of(input.slice(partition.part(rank)));
            let step = run.next_step();
            self.swap_slices(&run, step, piece.len(), slice).await?;
            self.fold_slices(
                &run,
                step,
                piece.len(),
                reduction,
                slice(self.me()),
                of(output),
            )?;
            run.finish(step);
        }
        Ok(())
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
            let partition = Partition::balanced(piece.len(), reduction.unit(), size);
            let slice_of =
                |whole: Span, rank| whole.slice(piece.clone()).slice(partition.part(rank));
            let (inputs, results) = (run.next_step(), run.next_step());
            let (width, mine) = (partition.longest(), slice_of(input, me));
            self.swap_slices(&run, inputs, width, |rank| slice_of(input, rank))
                .await?;
            if root == Some(me) {
                self.fold_slices(&run, inputs, width, reduction, mine, slice_of(output, me))?;
            } else {
                let draft = run.draft(results, mine.len).await;
                self.fold_slices(&run, inputs, width, reduction, mine, draft.span)?;
                run.post(&draft, readers.clone());
                if root.is_none() {
                    slice_of(output, me).copy_from(draft.span);
                }
            }
            if readers.contains(&me) {
                for writer in (me + 1..size).chain(0..me) {
                    let slice = slice_of(output, writer);
                    run.await_notes(results, Some(writer)).await?;
                    slice.copy_from(run.note_of_len(results, writer, slice.len)?);
                }
            }
            run.finish(results);
        }
        Ok(())
    }

    /// Posts a slice of up to `width` bytes for every other rank, and waits for theirs.
    async fn swap_slices(
        &self,
        run: &Run<'_>,
        step: u64,
        width: usize,
        slice: impl Fn(u32) -> Span,
    ) -> Result<()> {
        let (me, size) = (self.me(), self.size());
        let draft = run.draft(step, (size as usize - 1) * width).await;
        for (index, reader) in (0..me).chain(me + 1..size).enumerate() {
            draft.span.at(index * width, width).copy_from(slice(reader));
        }
        run.post(&draft, 0..size);
        run.await_notes(step, 0..size).await
    }

    fn fold_slices(
        &self,
        run: &Run,
        step: u64,
        width: usize,
        reduction: &Reduction,
        mine: Span,
        out: Span,
    ) -> Result<()> {
        let (me, size) = (self.me(), self.size());
        let theirs = |writer: u32| {
            let index = me - u32::from(me > writer);
            let note = run.note_of_len(step, writer, (size as usize - 1) * width)?;
            Ok(note.at(index as usize * width, mine.len))
        };
        if mine.len == 0 {
            Ok(())
        } else {
            self.fold(reduction, 0..size, theirs, mine, out)
        }
    }
}
