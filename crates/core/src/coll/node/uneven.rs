//! The `shared` algorithm of the v and w forms, in which each sender chooses a way for each block.

use std::cell::RefCell;
use std::ops::Range;

use super::Board;
use super::run::Run;
use super::script::{Cursor, Script};
use crate::Result;
use crate::coll::exchange::Exchange;
use crate::coll::span::{self, Span};
use crate::coll::team::{Team, Transfers};
use crate::coll::{Algorithm, Collective, Outcome};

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
    /// A longer message may wait for its receiver, so its ranks first find that they agree.
    const UNCHECKED: usize = 256 << 10;

    #[inline(always)]
    fn is_short(&self, len: usize) -> bool {
        let room = len.saturating_add(size_of::<Entry>() + Entry::offset_after(1, len));
        room.saturating_mul(self.exchange.receivers.len()) <= Board::LONGEST_NOTE
            && (len == 0 || self.team.plan.choices.shares_up_to(self.collective, len))
    }

    /// Whether a block of this length is sent as a message, without more ado.
    fn is_mailed(&self, len: usize) -> bool {
        !self.is_short(len)
            && self.team.plan.pick(self.collective, len) != Algorithm::SingleCopy
            && len <= Self::UNCHECKED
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

impl<'a> Team<'a> {
    /// The steps of an exchange of blocks of any sizes: one for the short, and two for the long.
    const EXCHANGE_STEPS: usize = 3;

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
}
