//! One queue pair's work requests, from waiting through posting to completion.

use std::collections::VecDeque;
use std::io;
use std::rc::Rc;

use weft_transport::{Remote, Span, Token};

use crate::Counts;
use crate::frame::Credit;
use crate::memory::{InPlace, Swap};
use crate::objects::Buffer;
use crate::pool::Slot;
use crate::rail::{QueuePair, Rail};
use crate::sys;

/// What a work request does. A key here is that of one rail.
#[derive(Clone, Copy)]
pub enum Action {
    Send,
    /// An empty send, which carries this as its immediate data.
    Give(Credit),
    Write(Remote),
    Read(Remote),
    Add(Remote, u64),
    CompareAndSwap {
        word: Remote,
        expected: u64,
        new: u64,
    },
}

/// What is to be done when a work request has completed.
pub enum Sequel {
    Nothing,
    Free(Slot),
    /// Copy the slot to the span, if there is one, and report the token.
    Report(Token, Option<(Slot, Option<Span>)>),
    /// Report the transfer, if this was its last part.
    Part(Rc<InPlace>),
    Swap(Box<Swap>),
    /// The second rail reaches the peer.
    Stripe,
    GoodbyeArrived(Slot),
}

impl Sequel {
    pub fn token(&self) -> Option<Token> {
        match self {
            Self::Report(token, _) => Some(*token),
            Self::Part(transfer) => Some(transfer.token),
            Self::Swap(swap) => Some(swap.token),
            _ => None,
        }
    }

    pub fn slot(&self) -> Option<Slot> {
        match self {
            Self::Free(slot) | Self::GoodbyeArrived(slot) => Some(*slot),
            Self::Report(_, copy) => copy.map(|(slot, _)| slot),
            Self::Swap(swap) => Some(swap.slot),
            _ => None,
        }
    }
}

pub struct Work {
    pub action: Action,
    /// A send or write that fits in the request goes inline, and so needs no key.
    pub local: sys::ibv_sge,
    pub sequel: Sequel,
}

impl Work {
    pub fn empty(action: Action, sequel: Sequel) -> Self {
        let local = sys::ibv_sge::default();
        Self {
            action,
            local,
            sequel,
        }
    }

    #[inline]
    fn request(&self, inline: usize) -> sys::ibv_send_wr {
        let mut request = sys::ibv_send_wr {
            // To some devices a piece of no bytes is one of 2 GiB.
            num_sge: (self.local.length != 0).into(),
            ..Default::default()
        };
        let (opcode, remote) = match self.action {
            Action::Send => (sys::IBV_WR_SEND, None),
            Action::Give(credit) => {
                request.__bindgen_anon_1.imm_data = bytemuck::cast([credit; 2]);
                (sys::IBV_WR_SEND_WITH_IMM, None)
            }
            Action::Write(to) => (sys::IBV_WR_RDMA_WRITE, Some(to)),
            Action::Read(from) => (sys::IBV_WR_RDMA_READ, Some(from)),
            Action::Add(word, addend) => {
                set_atomic(&mut request, word, addend, 0);
                (sys::IBV_WR_ATOMIC_FETCH_AND_ADD, None)
            }
            Action::CompareAndSwap {
                word,
                expected,
                new,
            } => {
                set_atomic(&mut request, word, expected, new);
                (sys::IBV_WR_ATOMIC_CMP_AND_SWP, None)
            }
        };
        request.opcode = opcode;
        if let Some(Remote { address, key }) = remote {
            (request.wr.rdma.remote_addr, request.wr.rdma.rkey) = (address, key as u32);
        }
        let is_outgoing = matches!(self.action, Action::Send | Action::Write(_));
        if is_outgoing && (1..=inline).contains(&(self.local.length as usize)) {
            request.send_flags = sys::IBV_SEND_INLINE;
        }
        request
    }
}

fn set_atomic(request: &mut sys::ibv_send_wr, word: Remote, compare_add: u64, swap: u64) {
    (request.wr.atomic.remote_addr, request.wr.atomic.rkey) = (word.address, word.key as u32);
    (request.wr.atomic.compare_add, request.wr.atomic.swap) = (compare_add, swap);
}

/// What the lanes of one rail share.
pub struct Poster {
    pub inline: usize,
    depth: usize,
    /// Completions that may still be asked for, which keeps the completion queue from overflowing.
    signals_left: usize,
    signals: usize,
    chain: Vec<(sys::ibv_send_wr, sys::ibv_sge)>,
    /// The bytes 0 and 1, to write to peers; then one to read into.
    scratch: Buffer,
}

impl Poster {
    pub fn new(rail: &Rail) -> io::Result<Self> {
        let scratch = Buffer::new(&rail.domain, 3, 0)?;
        // SAFETY: it is in the buffer.
        unsafe { scratch.at(1).write(1) };
        Ok(Self {
            inline: rail.limits.inline,
            depth: rail.limits.depth,
            signals_left: rail.limits.signals,
            signals: rail.limits.signals,
            chain: Vec::with_capacity(rail.limits.depth),
            scratch,
        })
    }

    pub fn awaits_completions(&self) -> bool {
        self.signals_left < self.signals
    }

    pub fn byte(&self, value: bool) -> sys::ibv_sge {
        self.scratch.piece(value.into(), 1)
    }

    pub fn sink(&self) -> sys::ibv_sge {
        self.scratch.piece(2, 1)
    }
}

#[derive(Default)]
pub struct Lane {
    pub pair: Option<QueuePair>,
    /// The peer's queue pair is ready to receive.
    pub is_open: bool,
    /// The most bytes in a work request, by the lower of the two ports.
    pub max_message: usize,
    pub waiting: VecDeque<Work>,
    /// For each completion to come: how many requests it stands for, and what follows.
    awaited: VecDeque<(usize, Sequel)>,
    posted: usize,
    /// Those posted since the last that asked for a completion.
    unsignalled: usize,
}

impl Lane {
    /// Whether one more request would be posted at once.
    #[inline]
    pub fn is_clear(&self, poster: &Poster) -> bool {
        self.waiting.is_empty() && self.has_room(poster)
    }

    #[inline]
    fn has_room(&self, poster: &Poster) -> bool {
        self.is_open && self.posted < poster.depth && poster.signals_left > 0
    }

    /// Posts as many waiting requests as there is room for, in one call. Completions carry `id`.
    #[inline]
    pub fn post(&mut self, id: u64, poster: &mut Poster, counts: &mut Counts) -> io::Result<()> {
        poster.chain.clear();
        while self.has_room(poster)
            && let Some(work) = self.waiting.pop_front()
        {
            let mut request = work.request(poster.inline);
            request.wr_id = id;
            (self.posted, self.unsignalled) = (self.posted + 1, self.unsignalled + 1);
            // Only a completion frees room in the queue, for itself and all requests before it.
            if !matches!(work.sequel, Sequel::Nothing) || self.unsignalled >= poster.depth / 4 {
                request.send_flags |= sys::IBV_SEND_SIGNALED;
                let covered = std::mem::take(&mut self.unsignalled);
                self.awaited.push_back((covered, work.sequel));
                poster.signals_left -= 1;
                counts.signalled += 1;
            }
            poster.chain.push((request, work.local));
        }
        let Some(pair) = self.pair.as_ref().filter(|_| !poster.chain.is_empty()) else {
            return Ok(());
        };
        counts.work_requests += poster.chain.len() as u64;
        counts.posts += 1;
        let mut chain = std::ptr::null_mut();
        for (request, piece) in poster.chain.iter_mut().rev() {
            (request.next, request.sg_list) = (chain, piece);
            chain = request;
        }
        // SAFETY: the memory of each request is inline, or is held by its sequel or a later one.
        unsafe { pair.post_send(chain) }
    }

    #[inline]
    pub fn complete(&mut self, poster: &mut Poster) -> Option<Sequel> {
        let (covered, sequel) = self.awaited.pop_front()?;
        self.posted -= covered;
        poster.signals_left += 1;
        Some(sequel)
    }

    pub fn sequels(&self) -> impl Iterator<Item = &Sequel> {
        let awaited = self.awaited.iter().map(|(_, sequel)| sequel);
        awaited.chain(self.waiting.iter().map(|work| &work.sequel))
    }

    /// Stops the device first, and then lets go of the memory that it was using.
    pub fn close(&mut self, poster: &mut Poster, free: &mut Vec<Slot>) {
        self.pair = None;
        poster.signals_left += self.awaited.len();
        free.extend(self.sequels().filter_map(Sequel::slot));
        *self = Self::default();
    }
}
