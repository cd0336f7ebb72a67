//! The ranks that run an algorithm together, and the messages between them.

use std::time::{Duration, Instant};

use futures_lite::future::or;
use smallvec::SmallVec;
use weft_datatype::Buffer;

use super::node::Board;
use super::plan::Plan;
use super::scratch::Pool;
use super::span::Span;
use crate::p2p::Envelope;
use crate::{Context, Engine, Group, Result, Transfer};

/// Long enough for a rank that only waits for a slow root to spend it asleep.
const PATIENCE: Duration = Duration::from_millis(500);

/// What the messages of one call have in common. Between two ranks they match in order, so one tag
/// serves all steps.
#[derive(Clone, Copy)]
pub(super) struct Channel<'a> {
    pub engine: &'a Engine,
    pub context: Context,
    pub tag: i32,
    /// The caller has nothing else to do, so a wait may spin for a moment.
    pub blocking: bool,
    /// The root of a broadcast whose ranks have not compared theirs.
    pub root: Option<u32>,
}

/// A group that messages go to, numbered from any of its ranks.
#[derive(Clone, Copy)]
pub(super) struct Peers<'a> {
    channel: Channel<'a>,
    group: &'a Group,
    /// The rank in `group` that counts as 0.
    origin: u32,
    pub me: u32,
    pub size: u32,
}

impl<'a> Peers<'a> {
    #[inline]
    pub fn new(channel: Channel<'a>, group: &'a Group, me: u32) -> Self {
        Self {
            channel,
            group,
            origin: 0,
            me,
            size: group.size(),
        }
    }

    /// The same ranks, renumbered so that `root` is 0.
    pub fn rooted_at(self, root: u32) -> Self {
        Self {
            origin: root,
            me: self.behind(root),
            ..self
        }
    }

    /// The rank `distance` places after this one, around the ring.
    pub fn ahead(&self, distance: u32) -> u32 {
        wrap(self.me + distance, self.size)
    }

    pub fn behind(&self, distance: u32) -> u32 {
        self.ahead(self.size - distance)
    }

    /// The rank in the group of one that [`Self::rooted_at`] renumbered.
    pub fn unrooted(&self, rank: u32) -> u32 {
        wrap(rank + self.origin, self.size)
    }

    pub fn pool(&self) -> &'a Pool {
        &self.channel.engine.collectives.pool
    }

    #[inline]
    pub fn start_send(&self, to: u32, buffer: Buffer) -> Transfer<'a> {
        let Channel {
            engine,
            context,
            tag,
            blocking,
            ..
        } = self.channel;
        let to = self.group.process(self.unrooted(to));
        // SAFETY: the buffer is valid until the algorithm returns, which awaits the transfer first.
        unsafe { engine.send(to, context, tag, buffer, blocking) }
    }

    #[inline]
    pub fn start_receive(&self, from: u32, buffer: Buffer) -> Transfer<'a> {
        let Channel {
            engine,
            context,
            tag,
            ..
        } = self.channel;
        // SAFETY: as in `start_send`.
        unsafe {
            engine.receive(
                self.group.process(self.unrooted(from)),
                context,
                tag,
                buffer,
            )
        }
    }

    /// For a blocking call: receives a short message, if it comes in a moment.
    #[inline]
    pub fn receive_at_once(&self, from: u32, buffer: &Buffer) -> bool {
        let (channel, from) = (self.channel, self.group.process(self.unrooted(from)));
        let pattern = Envelope::new(channel.context, from, channel.tag);
        // SAFETY: as in `start_send`.
        channel.blocking && unsafe { channel.engine.receive_directly(pattern, buffer) }.is_some()
    }

    /// A receive that fails, and does not hang, if `parent` has given the call another root.
    pub async fn receive_from_parent(&self, parent: u32, buffer: Buffer) -> Result<()> {
        let receive = self.start_receive(parent, buffer);
        let Channel {
            engine,
            context,
            tag,
            root: Some(root),
            ..
        } = self.channel
        else {
            return receive.await.map(drop);
        };
        let ask_now_and_then = async {
            loop {
                let since = Instant::now();
                engine.until(|| since.elapsed() > PATIENCE).await;
                engine.ask_about_root(
                    context,
                    self.group.process(self.unrooted(parent)),
                    tag,
                    root,
                );
            }
        };
        or(receive, ask_now_and_then).await.map(drop)
    }

    pub async fn send(&self, to: u32, data: Span) -> Result<()> {
        self.start_send(to, data.buffer()).await.map(drop)
    }

    pub async fn receive(&self, from: u32, data: Span) -> Result<()> {
        self.start_receive(from, data.buffer()).await.map(drop)
    }

    pub async fn send_and_receive(
        &self,
        to: u32,
        sent: Span,
        from: u32,
        received: Span,
    ) -> Result<()> {
        let receive = self.start_receive(from, received.buffer());
        let send = self.start_send(to, sent.buffer());
        receive.await.and(send.await).map(drop)
    }
}

/// `rank % size` for a rank below twice the size, without the division.
#[inline]
pub(super) fn wrap(rank: u32, size: u32) -> u32 {
    if rank >= size { rank - size } else { rank }
}

/// Transfers under way.
#[derive(Default)]
pub(super) struct Transfers<'a>(SmallVec<[Transfer<'a>; 4]>);

impl<'a> Transfers<'a> {
    #[inline]
    pub fn push(&mut self, transfer: Transfer<'a>) {
        if !transfer.has_succeeded() {
            self.0.push(transfer);
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Waits for all of them, even after one has failed.
    pub async fn finish(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        while let Some(transfer) = self.0.pop() {
            outcome = transfer.await.and(outcome);
        }
        outcome
    }
}

/// A group at work on one call, with what was set up for it.
#[derive(Clone, Copy)]
pub(super) struct Team<'a> {
    pub channel: Channel<'a>,
    pub plan: &'a Plan,
}

impl<'a> Team<'a> {
    #[inline]
    pub fn me(&self) -> u32 {
        self.plan.me
    }

    #[inline]
    pub fn size(&self) -> u32 {
        self.plan.size
    }

    #[inline]
    pub fn peers(&self) -> Peers<'a> {
        Peers::new(self.channel, &self.plan.group, self.plan.me)
    }

    #[inline]
    pub fn pool(&self) -> &'a Pool {
        &self.channel.engine.collectives.pool
    }

    /// The board of a team for which an algorithm that uses one was chosen.
    #[inline]
    pub fn board(&self) -> &'a Board {
        self.plan
            .board
            .as_ref()
            .expect("the algorithm suits the shape")
    }

    /// A part of this team, at work on the same call.
    pub fn part(&self, plan: &'a Plan) -> Self {
        Self { plan, ..*self }
    }
}
