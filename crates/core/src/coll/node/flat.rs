//! The `shared` algorithms, in which each rank reads straight from all whose data it needs.

use std::cell::RefCell;
use std::ops::Range;

use weft_datatype::Buffer;

use super::run::Run;
use super::script::{Cursor, Script};
use super::{Board, PIECE};
use crate::Result;
use crate::coll::exchange::Exchange;
use crate::coll::span::{self, Span};
use crate::coll::team::{Team, Transfers};
use crate::coll::{Algorithm, Blocks, Collective, Outcome, Reduction};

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

/// An exchange of blocks whose sizes only their senders know. A note starts with an entry for each
/// other receiver, and holds the short blocks.
struct Post<'a> {
    team: &'a Team<'a>,
    collective: Collective,
    exchange: Exchange<'a>,
    /// Collects the senders whose blocks are long, and the lengths, if any may be.
    long_senders: Option<&'a RefCell<Vec<(u32, usize)>>>,
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Entry {
    /// 0 for a long block.
    offset: u32,
    len: u32,
}

impl Entry {
    /// Blocks from this size on start on a cache line, which makes them faster to copy.
    const ALIGNED: usize = 256;

    #[inline(always)]
    fn place(note: Span, index: usize) -> *mut Self {
        note.at(index * size_of::<Self>(), size_of::<Self>())
            .start
            .cast()
    }

    #[inline(always)]
    fn offset_after(end: usize, len: usize) -> usize {
        if len >= Self::ALIGNED {
            end.next_multiple_of(64)
        } else {
            end
        }
    }
}

impl Post<'_> {
    #[inline(always)]
    fn is_short(&self, len: usize) -> bool {
        let room = len.saturating_add(size_of::<Entry>() + Entry::offset_after(1, len));
        room.saturating_mul(self.exchange.receivers.len()) <= Board::LONGEST_NOTE
            && (len == 0 || self.team.plan.choices.shares_up_to(self.collective, len))
    }

    /// Whether a block of this length is sent as a message, without more ado.
    fn is_mailed(&self, len: usize) -> bool {
        !self.is_short(len) && self.team.plan.pick(self.collective, len) != Algorithm::SingleCopy
    }

    /// Plays this script, and moves the long blocks too.
    async fn with_long_blocks(self) -> Result<()> {
        let long_senders = RefCell::default();
        let post = Post {
            long_senders: Some(&long_senders),
            ..self
        };
        let (team, exchange) = (post.team, &post.exchange);
        let (run, peers) = (team.run(Team::EXCHANGE_STEPS, exchange.root), team.peers());
        let receive = |sender| peers.start_receive(sender, exchange.receive.get(sender));
        // A sender's entry has the last word, but a message that finds its receive is copied less.
        let is_likely = |&sender: &u32| post.is_mailed(exchange.receive.len_of(sender));
        let likely = exchange.sources().filter(is_likely);
        let mut likely = Vec::from_iter(likely.map(|it| (it, receive(it))))
            .into_iter()
            .peekable();
        let (mut messages, mut targets, mut sources) = (Transfers::default(), vec![], vec![]);
        for receiver in exchange.targets() {
            let block = exchange.send.get(receiver);
            if post.is_mailed(block.len()) {
                messages.push(peers.start_send(receiver, block));
            } else if !post.is_short(block.len()) {
                targets.push(receiver);
            }
        }
        Cursor::new(1).play(&run, &post, None).await?;
        for (sender, len) in long_senders.take() {
            while likely.next_if(|(rank, _)| *rank < sender).is_some() {}
            let posted = likely.next_if(|(rank, _)| *rank == sender);
            match post.is_mailed(len) {
                true => messages.push(posted.map_or_else(|| receive(sender), |(_, it)| it)),
                false => sources.push(sender),
            }
        }
        drop(likely);
        let copied = match targets.is_empty() && sources.is_empty() {
            true => {
                exchange.copy_own_block();
                Ok(())
            }
            false => (team.copy_blocks(&run, post.collective, exchange, &targets, &sources)).await,
        };
        copied.and(messages.finish().await)
    }

    #[inline(always)]
    fn is_posted(&self, len: usize) -> bool {
        self.long_senders.is_none() || self.is_short(len)
    }

    #[inline(always)]
    fn entries_len(&self) -> usize {
        self.exchange.targets().count as usize * size_of::<Entry>()
    }

    /// A rank does not wait for a sender from which it expects nothing.
    #[inline(always)]
    fn sources(&self) -> impl Iterator<Item = u32> {
        self.exchange
            .sources()
            .filter(|&sender| self.exchange.receive.len_of(sender) > 0)
    }
}

impl Script for Post<'_> {
    #[inline(always)]
    fn note_len(&self, _: usize) -> Option<usize> {
        let lens = self
            .exchange
            .targets()
            .map(|receiver| self.exchange.send.len_of(receiver));
        let posted = lens.filter(|&len| self.is_posted(len));
        Some(posted.fold(self.entries_len(), |end, len| {
            Entry::offset_after(end, len) + len
        }))
        .filter(|&len| len > 0)
    }

    #[inline(always)]
    fn write(&self, _: usize, board: &Board, note: Span) {
        let mut end = self.entries_len();
        for (index, receiver) in self.exchange.targets().enumerate() {
            let block = self.exchange.send.get(receiver);
            let mut entry = Entry {
                offset: 0,
                len: u32::try_from(block.len()).unwrap_or(u32::MAX),
            };
            if self.is_posted(block.len()) {
                let offset = Entry::offset_after(end, block.len());
                (entry.offset, end) = (offset as u32, offset + block.len());
                board.fill(note.slice(offset..end), &block, 0);
            }
            // SAFETY: the place lies in this rank's draft, and notes are aligned.
            unsafe { Entry::place(note, index).write(entry) };
        }
    }

    #[inline(always)]
    fn meanwhile(&self, _: usize) {
        if self.long_senders.is_none() {
            self.exchange.copy_own_block();
        }
    }

    #[inline(always)]
    fn writers(&self) -> Range<u32> {
        let mut sources = self.sources();
        let first = sources.next();
        first.map_or(0..0, |first| first..sources.last().unwrap_or(first) + 1)
    }

    #[inline(always)]
    fn read(&self, _: usize, run: &Run, step: u64) -> Result<()> {
        for sender in self.sources() {
            let (note, block) = (
                run.board.note(sender, step),
                self.exchange.receive.get(sender),
            );
            let (index, _) = self.exchange.place_among_targets_of(sender);
            let entry = note.checked_at(index * size_of::<Entry>(), size_of::<Entry>())?;
            let Entry { offset, len } = entry.read(0);
            match (offset, self.long_senders) {
                (0, Some(long_senders)) => long_senders.borrow_mut().push((sender, len as usize)),
                (0, None) => return Err(span::truncated(len as usize, block.len())),
                _ => span::deliver(note.checked_at(offset as usize, len as usize)?, &block)?,
            }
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
    /// The steps of an exchange of blocks of any sizes: one for the short, and two for the long.
    const EXCHANGE_STEPS: usize = 3;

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

    /// An exchange of blocks of any sizes. The long ones follow by single copy or as messages.
    #[inline(always)]
    pub fn shared_exchange(
        &'a self,
        collective: Collective,
        exchange: Exchange<'a>,
    ) -> Outcome<'a> {
        let root = exchange.root;
        let post = Post {
            team: self,
            collective,
            exchange,
            long_senders: None,
        };
        if post.is_short(
            post.exchange
                .send
                .longest()
                .max(post.exchange.receive.longest()),
        ) {
            return self.perform_first_of(1, Self::EXCHANGE_STEPS, root, post);
        }
        Outcome::later(move || post.with_long_blocks())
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
