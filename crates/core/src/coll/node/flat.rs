//! The `shared` algorithms, in which each rank reads straight from all whose data it needs.

use std::ops::Range;

use weft_datatype::Buffer;

use super::run::Run;
use super::script::Script;
use super::{Board, PIECE};
use crate::Result;
use crate::coll::exchange::Exchange;
use crate::coll::span::{self, Span};
use crate::coll::team::Team;
use crate::coll::{Blocks, Collective, Outcome, Reduction};

/// Piece `index` of `len` bytes, which is empty past their end.
#[inline(always)]
pub(super) fn piece(index: usize, width: usize, len: usize) -> Range<usize> {
    (index * width).min(len)..((index + 1) * width).min(len)
}

/// How many pieces there are. Most data is one piece, and need not pay for a division.
#[inline(always)]
pub(super) fn piece_count(width: usize, len: usize) -> usize {
    if len <= width { 1 } else { len.div_ceil(width) }
}

struct Barrier {
    size: u32,
}

impl Script for Barrier {
    #[inline(always)]
    fn note_len(&self, _: usize) -> Option<usize> {
        Some(0)
    }

    #[inline(always)]
    fn write(&self, _: usize, _: &Board, _: Span) {}

    #[inline(always)]
    fn writers(&self) -> Range<u32> {
        0..self.size
    }

    #[inline(always)]
    fn read(&self, _: usize, run: &Run, step: u64) -> Result<()> {
        run.board.all_have_posted(step);
        Ok(())
    }
}

struct Bcast<'a> {
    buffer: &'a Buffer,
    root: u32,
    is_root: bool,
}

impl Script for Bcast<'_> {
    #[inline(always)]
    fn note_len(&self, index: usize) -> Option<usize> {
        self.is_root
            .then(|| piece(index, PIECE, self.buffer.len()).len())
    }

    #[inline(always)]
    fn write(&self, index: usize, board: &Board, note: Span) {
        board.fill(note, self.buffer, index * PIECE);
    }

    #[inline(always)]
    fn writers(&self) -> Range<u32> {
        self.root..self.root + 1
    }

    #[inline(always)]
    fn read(&self, index: usize, run: &Run, step: u64) -> Result<()> {
        if !self.is_root {
            let piece = piece(index, PIECE, self.buffer.len());
            run.note_of_len(step, self.root, piece.len())?
                .unpack(self.buffer, piece.start);
        }
        Ok(())
    }
}

struct Allgather<'a> {
    /// `None` when this rank's block is in place.
    send: Option<&'a Buffer>,
    receive: &'a Blocks,
    me: u32,
    size: u32,
}

impl Allgather<'_> {
    #[inline(always)]
    fn piece_of(&self, rank: u32, index: usize) -> Range<usize> {
        piece(index, PIECE, self.receive.len_of(rank))
    }
}

impl Script for Allgather<'_> {
    #[inline(always)]
    fn note_len(&self, index: usize) -> Option<usize> {
        Some(self.piece_of(self.me, index).len())
    }

    #[inline(always)]
    fn write(&self, index: usize, board: &Board, note: Span) {
        let start = self.piece_of(self.me, index).start;
        match self.send {
            Some(send) => board.fill(note, send, start),
            None => board.fill(note, &self.receive.get(self.me), start),
        }
    }

    #[inline(always)]
    fn meanwhile(&self, index: usize) {
        if let Some(send) = self.send.filter(|_| index == 0) {
            span::copy_what_fits(send, &self.receive.get(self.me));
        }
    }

    #[inline(always)]
    fn writers(&self) -> Range<u32> {
        0..self.size
    }

    #[inline(always)]
    fn read(&self, index: usize, run: &Run, step: u64) -> Result<()> {
        for writer in (0..self.size).filter(|&writer| writer != self.me) {
            let piece = self.piece_of(writer, index);
            run.note_of_len(step, writer, piece.len())?
                .unpack(&self.receive.get(writer), piece.start);
        }
        Ok(())
    }
}

/// An exchange of equal blocks. A note holds one for each other receiver.
struct Deal<'a> {
    exchange: Exchange<'a>,
    len: usize,
}

impl Script for Deal<'_> {
    #[inline(always)]
    fn note_len(&self, _: usize) -> Option<usize> {
        let blocks = self.exchange.targets().count;
        (blocks > 0).then_some(blocks as usize * self.len)
    }

    #[inline(always)]
    fn write(&self, _: usize, board: &Board, note: Span) {
        for (index, receiver) in self.exchange.targets().enumerate() {
            board.fill(
                note.at(index * self.len, self.len),
                &self.exchange.send.get(receiver),
                0,
            );
        }
    }

    #[inline(always)]
    fn meanwhile(&self, _: usize) {
        self.exchange.copy_own_block();
    }

    #[inline(always)]
    fn writers(&self) -> Range<u32> {
        self.exchange.awaited()
    }

    #[inline(always)]
    fn read(&self, _: usize, run: &Run, step: u64) -> Result<()> {
        for sender in self.exchange.sources() {
            let (index, blocks) = self.exchange.place_among_targets_of(sender);
            let note = run.board.note(sender, step);
            let len = if note.len == blocks * self.len {
                self.len
            } else {
                note.len / blocks
            };
            span::deliver(
                note.at(index * len, len),
                &self.exchange.receive.get(sender),
            )?;
        }
        self.exchange.check_own_block()
    }
}

/// Each rank posts its input if others need it, and combines the inputs of `operands` itself.
/// That serves reduce, allreduce and the scans.
struct Fold<'a> {
    team: &'a Team<'a>,
    input: Span,
    output: Span,
    reduction: &'a Reduction,
    width: usize,
    operands: Range<u32>,
    posts: bool,
}

impl Script for Fold<'_> {
    #[inline(always)]
    fn note_len(&self, index: usize) -> Option<usize> {
        self.posts
            .then(|| piece(index, self.width, self.input.len).len())
    }

    #[inline(always)]
    fn write(&self, index: usize, board: &Board, note: Span) {
        board.fill(note, &self.input.buffer(), index * self.width);
    }

    #[inline(always)]
    fn writers(&self) -> Range<u32> {
        self.operands.clone()
    }

    #[inline(always)]
    fn read(&self, index: usize, run: &Run, step: u64) -> Result<()> {
        if self.operands.is_empty() {
            return Ok(());
        }
        let piece = piece(index, self.width, self.input.len);
        let (mine, out) = (self.input.slice(piece.clone()), self.output.slice(piece));
        let theirs = |rank| run.note_of_len(step, rank, mine.len);
        self.team
            .fold(self.reduction, self.operands.clone(), theirs, mine, out)
    }
}

impl<'a> Team<'a> {
    #[inline(always)]
    pub fn shared_barrier(&self) -> Outcome<'a> {
        self.perform(1, None, Barrier { size: self.size() })
    }

    #[inline(always)]
    pub fn shared_bcast(&self, buffer: &'a Buffer, root: u32) -> Outcome<'a> {
        let script = Bcast {
            buffer,
            root,
            is_root: self.me() == root,
        };
        self.perform(piece_count(PIECE, buffer.len()), Some(root), script)
    }

    #[inline(always)]
    pub fn shared_allgather(
        &self,
        send: Option<&'a Buffer>,
        receive: &'a Blocks,
        longest: usize,
    ) -> Outcome<'a> {
        let script = Allgather {
            send,
            receive,
            me: self.me(),
            size: self.size(),
        };
        self.perform(piece_count(PIECE, longest), None, script)
    }

    /// An exchange in which every block has `len` bytes.
    #[inline(always)]
    pub fn shared_deal(
        &'a self,
        collective: Collective,
        exchange: Exchange<'a>,
        len: usize,
    ) -> Outcome<'a> {
        if len.saturating_mul(exchange.receivers.len()) > Board::LONGEST_NOTE {
            return Outcome::later(move || self.shared_exchange(collective, exchange));
        }
        self.perform(1, exchange.root, Deal { exchange, len })
    }

    #[inline(always)]
    pub fn shared_reduce(
        &'a self,
        (input, output): (Span, Span),
        reduction: &'a Reduction,
        (operands, posts): (Range<u32>, bool),
        root: Option<u32>,
    ) -> Outcome<'a> {
        let width = if input.len <= PIECE {
            input.len
        } else {
            reduction.whole_elements(PIECE)
        };
        let script = Fold {
            team: self,
            input,
            output,
            reduction,
            width,
            operands,
            posts,
        };
        self.perform(piece_count(width, input.len), root, script)
    }
}
