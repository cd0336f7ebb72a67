//! An origin's state for one target: flow control, replies, and waiting for completion.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use smallvec::SmallVec;
use weft_datatype::Buffer;

use super::origin::Writing;
use super::wire::{Kind, Signal};
use crate::rma::operations::not_attached;
use crate::rma::window::{Target, Window};
use crate::{Error, Result};

/// How far a flush takes the operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flush {
    /// The origin's buffers are free.
    Local,
    /// They have also taken effect at the target.
    Remote,
}

/// This rank's unfinished work on one target.
#[derive(Default)]
pub struct Link {
    /// Set from an operation until a flush finds nothing left.
    busy: Cell<bool>,
    /// Whether the target is in the window's `busy_links`.
    listed: Cell<bool>,
    /// The transport's own puts and gets that have not completed.
    pub transfers: Cell<usize>,
    pub(super) stream: RefCell<Stream>,
}

/// The commands to one target, from the operations that they come from to their replies.
#[derive(Default)]
pub(super) struct Stream {
    /// The most payload in a batch and in a reply. It is 0 before the first operation.
    pub room: usize,
    pub batch: Vec<u8>,
    /// The bytes that `batch` fetches.
    pub reply_len: usize,
    /// Operations that wait for the target to catch up.
    pub backlog: VecDeque<Writing>,
    pub deliveries: VecDeque<Delivery>,
    /// The target buffer whose layout the target has been sent last.
    pub described: Option<Buffer>,
    /// How many operations have ever left the backlog.
    dequeued: u64,
    sent: u64,
    answered: u64,
    /// Reported by the next flush.
    fault: Option<Error>,
}

/// Where the next bytes of the replies go.
pub(super) struct Delivery {
    pub result: Buffer,
    pub offset: usize,
    pub len: usize,
}

impl Link {
    #[inline]
    pub fn is_idle(&self) -> bool {
        !self.busy.get()
    }

    /// Whether a flush will have to hear from the target anyway.
    #[inline]
    pub fn has_commands(&self) -> bool {
        let stream = self.stream.borrow();
        !stream.batch.is_empty() || stream.unanswered() > 0
    }

    pub fn fail(&self, error: Error) {
        self.stream.borrow_mut().fault.get_or_insert(error);
    }
}

impl Stream {
    #[inline]
    pub fn unanswered(&self) -> u64 {
        self.sent - self.answered
    }

    /// How many operations have ever entered the backlog.
    #[inline]
    fn queued(&self) -> u64 {
        self.dequeued + self.backlog.len() as u64
    }

    /// The target cannot be reached, so no flush may wait for it.
    #[cold]
    fn abandon(&mut self, error: Error) {
        self.fault.get_or_insert(error);
        self.deliveries.clear();
        self.answered = self.sent;
    }
}

impl Window {
    #[inline]
    pub(in crate::rma) fn mark_busy(&self, target: &Target) {
        target.link.busy.set(true);
        if !target.link.listed.replace(true) {
            self.busy_links.borrow_mut().push(target.rank);
        }
    }

    #[inline]
    pub(in crate::rma) fn send(
        &self,
        target: &Target,
        kind: Kind,
        len: usize,
        fill: impl FnMut(*mut u8),
    ) -> Result<()> {
        self.engine()
            .send_active(target.process, kind.tag(), self.id(), len, fill)
    }

    pub(super) fn send_batch(&self, target: &Target, stream: &mut Stream) {
        if !stream.batch.is_empty() {
            self.send_batch_with(target, stream, 0, |_| ());
        }
    }

    /// Sends the batch, followed by `extra` bytes that `fill` writes.
    #[inline]
    pub(super) fn send_batch_with(
        &self,
        target: &Target,
        stream: &mut Stream,
        extra: usize,
        fill: impl Fn(*mut u8),
    ) {
        let kind = Kind::Batch {
            reply_len: std::mem::take(&mut stream.reply_len) as u32,
        };
        let batch = &stream.batch;
        let sent = self.send(target, kind, batch.len() + extra, |out| {
            // SAFETY: the message has room for the batch and the extra bytes.
            unsafe { out.copy_from_nonoverlapping(batch.as_ptr(), batch.len()) };
            fill(out.wrapping_add(batch.len()));
        });
        stream.batch.clear();
        match sent {
            Ok(()) => stream.sent += 1,
            Err(error) => stream.abandon(error),
        }
    }

    pub(in crate::rma) fn signal(&self, target: &Target, signal: Signal) -> Result<()> {
        if target.rank == self.comm.rank() {
            self.note(target, signal);
            return Ok(());
        }
        // An epoch's last commands fetch nothing by now, and can do without a message and a reply.
        let stream = &mut *target.link.stream.borrow_mut();
        let len = if signal == Signal::Completed {
            stream.batch.len()
        } else {
            0
        };
        let commands = stream.batch.drain(..len);
        // SAFETY: the message has room for `len` bytes.
        let fill = |out: *mut u8| unsafe {
            out.copy_from_nonoverlapping(commands.as_slice().as_ptr(), len)
        };
        self.send(target, Kind::Signal(signal), len, fill)
    }

    /// Takes in the reply to the oldest unanswered batch. `None` if no batch asked for it.
    #[inline]
    pub(super) fn accept_reply(
        &self,
        target: &Target,
        mut fetched: &[u8],
        refused: bool,
    ) -> Option<()> {
        let stream = &mut *target.link.stream.borrow_mut();
        (stream.unanswered() > 0).then(|| stream.answered += 1)?;
        while !fetched.is_empty() {
            let Delivery {
                result,
                offset,
                len,
            } = stream.deliveries.pop_front()?;
            let bytes = fetched.split_off(..len)?;
            // SAFETY: the program lends `result` until the operation is complete.
            unsafe { result.unpack(offset, bytes.as_ptr(), len) };
        }
        if refused {
            stream
                .fault
                .get_or_insert_with(|| not_attached(target.rank));
        }
        if !stream.backlog.is_empty() {
            self.work_off_backlog(target, stream);
        }
        Some(())
    }

    fn work_off_backlog(&self, target: &Target, stream: &mut Stream) {
        while let Some(mut writing) = stream.backlog.pop_front() {
            if !self.write(target, stream, &mut writing) {
                return stream.backlog.push_front(writing);
            }
            stream.dequeued += 1;
        }
    }

    /// Completes the operations issued to `target` so far. Other threads may issue more meanwhile.
    #[inline]
    pub(in crate::rma) async fn complete_link(&self, target: &Target, flush: Flush) -> Result<()> {
        let link = &target.link;
        if link.is_idle() {
            return Ok(());
        }
        let engine = self.engine();
        let stream = || link.stream.borrow_mut();
        engine.until(|| link.transfers.get() == 0).await;
        let queued = stream().queued();
        engine.until(|| stream().dequeued >= queued).await;
        let awaited = self.hurry(target, flush);
        engine.until(|| stream().answered >= awaited).await;
        link.busy
            .set(link.has_commands() || link.transfers.get() > 0);
        stream().fault.take().map_or(Ok(()), Err)
    }

    /// Sends the batch if `flush` needs its reply. Returns the count of replies to wait for.
    #[inline]
    fn hurry(&self, target: &Target, flush: Flush) -> u64 {
        let stream = &mut *target.link.stream.borrow_mut();
        if flush == Flush::Local && stream.deliveries.is_empty() {
            return 0;
        }
        self.send_batch(target, stream);
        stream.sent
    }

    /// [`Self::complete_link`] for every target.
    #[inline]
    pub(in crate::rma) async fn complete_all(&self, flush: Flush) -> Result<()> {
        if self.busy_links.borrow().is_empty() {
            return Ok(());
        }
        let listed = |&rank: &u32| self.targets.get(rank);
        let busy: SmallVec<[&Target; 8]> =
            self.busy_links.borrow().iter().filter_map(listed).collect();
        // All targets work at once, so the waits below overlap.
        for target in &busy {
            self.hurry(target, flush);
        }
        let mut outcome = Ok(());
        for target in &busy {
            outcome = outcome.and(self.complete_link(target, flush).await);
        }
        self.busy_links.borrow_mut().retain(|rank| {
            listed(rank).is_some_and(|Target { link, .. }| {
                link.listed.set(link.busy.get());
                link.busy.get()
            })
        });
        outcome
    }
}
