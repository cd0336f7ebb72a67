//! Collectives that only move data, through the board.

use std::ops::Range;

use weft_datatype::Buffer;

use super::board::Run;
use super::{Board, Links, PIECE};
use crate::Result;
use crate::coll::message::Exchange;
use crate::coll::span::{self, Pieces, Span};
use crate::coll::team::{Team, Transfers};
use crate::coll::{Algorithm, Blocks, Collective};

/// The note of an exchange starts with one of these for each receiver.
#[derive(Clone, Copy)]
#[repr(C)]
struct Entry {
    offset: u32,
    len: u32,
}

impl Entry {
    /// The block does not lie in the note, but comes as a message.
    const BY_MESSAGE: Self = Self { offset: 0, len: 0 };

    fn place(note: Span, index: u32) -> *mut Self {
        note.at(index as usize * size_of::<Self>(), size_of::<Self>())
            .start
            .cast()
    }
}

/// Blocks from this size on start on a cache line, which makes them faster to copy.
const ALIGNED_BLOCK: usize = 256;

fn block_offset(end_of_previous: usize, len: usize) -> usize {
    if len >= ALIGNED_BLOCK {
        end_of_previous.next_multiple_of(64)
    } else {
        end_of_previous
    }
}

impl Team<'_> {
    #[inline]
    pub(super) fn run(&self, steps: usize, root: Option<u32>) -> Run<'_> {
        self.board().run(&self.channel, steps, root)
    }

    #[inline]
    pub async fn shared_barrier(&self) -> Result<()> {
        let run = self.run(1, None);
        let step = run.next_step();
        run.post(&run.draft(step, 0).await, 0..self.size());
        run.await_notes(step, 0..self.size()).await
    }

    pub async fn tree_barrier(&self) -> Result<()> {
        let tree = &self.board().tree;
        let Links { parent, children } = tree.rooted_at(tree.top);
        let run = self.run(2, None);
        let (up, down) = (run.next_step(), run.next_step());
        run.await_notes(up, children.iter().copied()).await?;
        if parent.is_some() {
            run.post(&run.draft(up, 0).await, parent);
        }
        run.await_notes(down, parent).await?;
        if !children.is_empty() {
            run.post(&run.draft(down, 0).await, children);
        }
        Ok(())
    }

    /// Everyone reads from the root.
    #[inline]
    pub async fn shared_bcast(&self, buffer: &Buffer, root: u32) -> Result<()> {
        let pieces = Pieces::new(0..buffer.len(), PIECE);
        let run = self.run(pieces.len(), Some(root));
        let (source, readers) = self.star(root);
        for piece in pieces {
            run.pass_down(buffer, piece, source, readers.clone())
                .await?;
        }
        Ok(())
    }

    /// The data crosses into each cache and NUMA node once.
    pub async fn tree_bcast(&self, buffer: &Buffer, root: u32) -> Result<()> {
        let Links { parent, children } = self.board().tree.rooted_at(root);
        let pieces = Pieces::new(0..buffer.len(), PIECE);
        let run = self.run(pieces.len(), Some(root));
        for piece in pieces {
            run.pass_down(buffer, piece, parent, children.iter().copied())
                .await?;
        }
        Ok(())
    }

    /// Whom this rank reads from and writes for, when everyone reads from `root`.
    #[inline]
    pub(super) fn star(&self, root: u32) -> (Option<u32>, Range<u32>) {
        if self.me() == root {
            (None, 0..self.size())
        } else {
            (Some(root), 0..0)
        }
    }

    /// `send` is `None` when this rank's block is in place.
    #[inline]
    pub async fn shared_allgather(&self, send: Option<&Buffer>, receive: &Blocks) -> Result<()> {
        let (me, everyone) = (self.me(), 0..self.size());
        let own = receive.get(me);
        let pieces = Pieces::new(0..receive.longest(), PIECE);
        let run = self.run(pieces.len(), None);
        for piece in pieces {
            let len_in = |block: &Buffer| block.len().min(piece.end).saturating_sub(piece.start);
            let step = run.next_step();
            let draft = run.draft(step, len_in(&own)).await;
            draft
                .span
                .pack(send.unwrap_or(&own), piece.start.min(own.len()));
            run.post(&draft, everyone.clone());
            if let Some(send) = send {
                span::copy_piece(send, &own, piece.start, draft.span);
            }
            for writer in (me + 1..everyone.end).chain(0..me) {
                let block = receive.get(writer);
                run.await_notes(step, Some(writer)).await?;
                run.note_of_len(step, writer, len_in(&block))?
                    .unpack(&block, piece.start.min(block.len()));
            }
            run.finish(step);
        }
        Ok(())
    }

    /// One step, in which each sender posts its short blocks. It sends the others as messages, and
    /// says so in its note, so ranks need not know the sizes of each other's blocks.
    #[inline]
    pub async fn shared_exchange(
        &self,
        collective: Collective,
        exchange: &Exchange<'_>,
        root: Option<u32>,
    ) -> Result<()> {
        let me = self.me();
        let run = self.run(1, root);
        let step = run.next_step();
        let mut messages = Transfers::default();

        if let Some(send) = exchange.send.filter(|_| exchange.receivers != (me..me + 1)) {
            let receivers = exchange.receivers.clone();
            let entries = receivers.len() * size_of::<Entry>();
            let posted = |len: usize| {
                (size_of::<Entry>() + block_offset(1, len) + len) * receivers.len()
                    <= Board::LONGEST_NOTE
                    && self.plan.pick(collective, len) == Algorithm::Shared
            };
            let others = receivers.clone().filter(|&rank| rank != me);
            let lens = others
                .clone()
                .map(|rank| send.len_of(rank))
                .filter(|&len| posted(len));
            let draft = run
                .draft(
                    step,
                    lens.fold(entries, |end, len| block_offset(end, len) + len),
                )
                .await;
            let mut end = entries;
            for receiver in others {
                let block = send.get(receiver);
                let entry = if posted(block.len()) {
                    let offset = block_offset(end, block.len());
                    end = offset + block.len();
                    draft.span.slice(offset..end).pack(&block, 0);
                    Entry {
                        offset: offset as u32,
                        len: block.len() as u32,
                    }
                } else {
                    messages.push(self.peers().start_send(receiver, block));
                    Entry::BY_MESSAGE
                };
                // SAFETY: the place lies in this rank's draft, and notes are aligned.
                unsafe { Entry::place(draft.span, receiver - receivers.start).write(entry) };
            }
            run.post(&draft, receivers);
        }

        let mut outcome = exchange.copy_own_block(me);
        if let Some(receive) = exchange.receive {
            for sender in exchange.senders.clone().filter(|&rank| rank != me) {
                if let Err(error) = run.await_notes(step, Some(sender)).await {
                    outcome = Err(error);
                    break;
                }
                let (note, block) = (run.note(step, sender), receive.get(sender));
                // SAFETY: the place lies in a posted note, and any bytes are a valid entry.
                let entry = unsafe { Entry::place(note, me - exchange.receivers.start).read() };
                match (entry.offset as usize, entry.len as usize) {
                    (0, _) => messages.push(self.peers().start_receive(sender, block)),
                    (offset, len) if len <= block.len() => note.at(offset, len).unpack(&block, 0),
                    (_, len) => outcome = Err(span::truncated(len, block.len())),
                }
            }
        }
        drop(run);
        if messages.is_empty() {
            outcome
        } else {
            outcome.and(messages.finish().await)
        }
    }
}

impl Run<'_> {
    /// One step of a broadcast: takes a piece from `source`, if any, and posts it for `readers`.
    #[inline]
    pub(super) async fn pass_down(
        &self,
        buffer: &Buffer,
        piece: Range<usize>,
        source: Option<u32>,
        readers: impl ExactSizeIterator<Item = u32>,
    ) -> Result<()> {
        let step = self.next_step();
        self.await_notes(step, source).await?;
        let note = source
            .map(|source| self.note_of_len(step, source, piece.len()))
            .transpose()?;
        if readers.len() > 0 {
            let draft = self.draft(step, piece.len()).await;
            match note {
                Some(note) => draft.span.copy_from(note),
                None => draft.span.pack(buffer, piece.start),
            }
            self.post(&draft, readers);
        }
        if let Some(note) = note {
            note.unpack(buffer, piece.start);
        }
        self.finish(step);
        Ok(())
    }
}
