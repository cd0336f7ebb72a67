//! Algorithms in which data passes from rank to rank, along a tree or a chain. A reduction combines
//! the notes that a rank reads into the one that it writes.

use std::iter::once;
use std::ops::Range;

use weft_datatype::Buffer;

use super::run::Run;
use super::{Links, PIECE, pieces};
use crate::Result;
use crate::coll::span::{Pieces, Span};
use crate::coll::team::Team;
use crate::coll::{Prefix, Reduction};

/// In an allreduce, this many pieces go up before the first comes down.
const PIECES_AHEAD: usize = 3;

impl Team<'_> {
    /// This rank's links in the tree that follows the node's caches, when its top is the root.
    pub fn locality_links(&self) -> Links {
        let tree = &self.board().tree;
        tree.rooted_at(tree.top)
    }

    pub async fn tree_barrier(&self) -> Result<()> {
        let Links { parent, children } = self.locality_links();
        let run = self.run(2, None);
        let (up, down) = (run.next_step(), run.next_step());
        for &child in &children {
            run.await_note(up, child).await?;
        }
        if let Some(parent) = parent {
            run.post_copy(up, &[], [parent]).await?;
            run.await_note(down, parent).await?;
        }
        if children.is_empty() {
            Ok(())
        } else {
            run.post_copy(down, &[], children).await
        }
    }

    /// The data crosses into each cache and NUMA node once.
    pub async fn tree_bcast(&self, buffer: &Buffer, root: u32) -> Result<()> {
        let links = self.board().tree.rooted_at(root);
        let pieces = Pieces::new(0..buffer.len(), PIECE);
        let run = self.run(pieces.len(), Some(root));
        for piece in pieces {
            pass_down(&run, &links, buffer, piece).await?;
        }
        Ok(())
    }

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

    /// Reduces along `up`, and broadcasts from its top along `down`.
    pub async fn tree_allreduce(
        &self,
        up: Links,
        down: Links,
        input: Span,
        output: Span,
        reduction: &Reduction,
    ) -> Result<()> {
        let mut rising = pieces(input, reduction);
        let falling = rising.clone();
        let run = self.run(2 * rising.len(), None);
        let mut ahead = PIECES_AHEAD;
        for result in falling {
            for piece in rising.by_ref().take(std::mem::replace(&mut ahead, 1)) {
                self.pass_up(&run, &up, (input, output), piece, reduction)
                    .await?;
            }
            pass_down(&run, &down, &output.buffer(), result).await?;
        }
        Ok(())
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
        for &child in &links.children {
            run.await_note(step, child).await?;
        }
        let draft = match links.parent {
            Some(_) => Some(run.draft(step, mine.len).await?),
            None => None,
        };
        let operands = links.children.iter().copied().chain(once(self.me()));
        let theirs = |rank| run.note_of_len(step, rank, mine.len);
        let out = draft.map_or_else(|| output.slice(piece), |draft| draft.span);
        self.fold(reduction, operands, theirs, mine, out)?;
        if let Some(draft) = draft {
            run.post(draft, links.parent);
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
            let lower = note_from(&run, step, previous, mine.len).await?;
            let sum_into = |sum: Span| match lower {
                Some(lower) => reduction.combine(lower, mine, sum),
                None => sum.copy_from(mine),
            };
            let mut posted = None;
            if next.is_some() {
                let draft = run.draft(step, mine.len).await?;
                sum_into(draft.span);
                run.post(draft, next);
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
}

async fn note_from(
    run: &Run<'_>,
    step: u64,
    writer: Option<u32>,
    len: usize,
) -> Result<Option<Span>> {
    let Some(writer) = writer else {
        return Ok(None);
    };
    run.await_note(step, writer).await?;
    run.note_of_len(step, writer, len).map(Some)
}

/// One step of a broadcast: takes a piece from the parent, and posts it for the children.
async fn pass_down(
    run: &Run<'_>,
    links: &Links,
    buffer: &Buffer,
    piece: Range<usize>,
) -> Result<()> {
    let step = run.next_step();
    let note = note_from(run, step, links.parent, piece.len()).await?;
    if !links.children.is_empty() {
        let draft = run.draft(step, piece.len()).await?;
        match note {
            Some(note) => draft.span.copy_from(note),
            None => draft.span.pack(buffer, piece.start),
        }
        run.post(draft, links.children.iter().copied());
    }
    if let Some(note) = note {
        note.unpack(buffer, piece.start);
    }
    run.finish(step);
    Ok(())
}
