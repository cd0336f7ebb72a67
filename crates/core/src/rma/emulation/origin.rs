//! The origin's side of the emulation: writing commands, flow control, and taking in replies.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use weft_datatype::Buffer;

use super::wire::{Command, Kind, Signal, Verb};
use crate::rma::operations::{Issued, not_attached};
use crate::rma::window::{Flavor, Target, Window};
use crate::{Error, Result};

/// The most batches that may await a reply. It bounds what either side has to queue.
const MAX_UNANSWERED: u64 = 8;
/// The longest batch or reply. Several in flight let both ranks copy at once.
const MAX_MESSAGE: usize = 16 << 10;
/// A longer payload is packed straight into the transport, and ends its batch.
const MAX_BATCHED_PAYLOAD: usize = 256;
/// The operations that may queue for one target before the program has to wait.
const MAX_BACKLOG: usize = 1024;

/// An operation on a target that this rank has not mapped.
pub struct Operation {
    pub verb: Verb,
    /// Its addresses are byte offsets in the target.
    pub data: Buffer,
    /// How many packed bytes of `data` to act on.
    pub len: usize,
    pub source: Option<Buffer>,
    /// The second operand of a compare-and-swap.
    pub comparand: Option<*const u8>,
    pub result: Option<Buffer>,
}

impl Operation {
    /// An operation without buffers of the origin's.
    #[inline]
    pub fn new(verb: Verb, data: Buffer, len: usize) -> Self {
        Self {
            verb,
            data,
            len,
            source: None,
            comparand: None,
            result: None,
        }
    }
}

/// An operation on its way into batches.
struct Writing {
    operation: Operation,
    /// Whether the target has been sent `data`. If not, commands give plain offsets.
    described: bool,
    written: usize,
    /// What the `source` of a description points to.
    _encoded: Vec<u8>,
}

/// Where the next bytes of the replies go.
struct Delivery {
    result: Buffer,
    offset: usize,
    len: usize,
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
    stream: RefCell<Stream>,
}

#[derive(Default)]
struct Stream {
    /// The longest message to this target, once it is known.
    limit: usize,
    batch: Vec<u8>,
    /// The bytes that `batch` fetches.
    reply_len: usize,
    /// Operations that wait for the target to catch up.
    backlog: VecDeque<Writing>,
    /// How many operations have ever left the backlog.
    dequeued: u64,
    deliveries: VecDeque<Delivery>,
    sent: u64,
    answered: u64,
    /// Reported by the next flush.
    fault: Option<Error>,
}

impl Link {
    #[inline]
    pub fn is_idle(&self) -> bool {
        !self.busy.get()
    }

    /// Whether a flush will have to hear from the target anyway.
    pub fn has_commands(&self) -> bool {
        let stream = self.stream.borrow();
        !stream.batch.is_empty() || stream.answered < stream.sent
    }

    pub fn fail(&self, error: Error) {
        self.stream.borrow_mut().fault.get_or_insert(error);
    }
}

/// How far a flush takes the operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flush {
    /// The origin's buffers are free.
    Local,
    /// They have also taken effect at the target.
    Remote,
}

impl Window {
    #[inline]
    pub(in crate::rma) fn mark_busy(&self, target: &Target) {
        target.link.busy.set(true);
        if !target.link.listed.replace(true) {
            self.busy_links.borrow_mut().push(target.rank);
        }
    }

    /// Whether an operation that passed the origin's checks can still be refused by its target.
    pub(in crate::rma) fn can_fail_remotely(&self) -> bool {
        self.flavor == Flavor::Dynamic
    }

    #[inline]
    pub(in crate::rma) fn emulate(&self, target: &Target, operation: Operation) -> Result<Issued> {
        self.mark_busy(target);
        let stream = &mut *target.link.stream.borrow_mut();
        if stream.limit == 0 {
            stream.limit = self
                .engine()
                .max_active_len(target.process)?
                .min(MAX_MESSAGE);
        }
        // A target that checks must see the whole of a long operation, or it might do a part.
        let described = operation.data.contiguous().is_none()
            || self.can_fail_remotely() && operation.len > stream.limit - Command::SIZE;
        if described {
            self.enqueue(target, stream, Writing::description(&operation.data));
        }
        let fetches = operation.result.is_some();
        self.enqueue(
            target,
            stream,
            Writing {
                operation,
                described,
                written: 0,
                _encoded: Vec::new(),
            },
        );
        Ok(match stream.backlog.len() {
            0 if !fetches => Issued::Complete,
            0..MAX_BACKLOG => Issued::Pending,
            _ => Issued::Congested,
        })
    }

    #[inline]
    fn enqueue(&self, target: &Target, stream: &mut Stream, mut writing: Writing) {
        if !stream.backlog.is_empty() || !self.write(target, stream, &mut writing) {
            stream.backlog.push_back(writing);
        }
    }

    /// Writes as much of an operation as flow control allows. True if that was all of it.
    fn write(&self, target: &Target, stream: &mut Stream, writing: &mut Writing) -> bool {
        let Operation {
            verb, len, result, ..
        } = &writing.operation;
        let room = stream.limit - Command::SIZE;
        while writing.written < *len {
            if stream.sent - stream.answered >= MAX_UNANSWERED {
                return false;
            }
            let left = len - writing.written;
            let part = if left <= room {
                left
            } else {
                room - room % verb.granule()
            };
            let (payload_len, reply_len) = (verb.payload_len(part), verb.reply_len(part));
            if stream.batch.len() + payload_len > room || stream.reply_len + reply_len > room {
                self.send_batch(target, stream);
                continue;
            }
            stream.reply_len += reply_len;
            if let Some(result) = result {
                stream.deliveries.push_back(Delivery {
                    result: result.clone(),
                    offset: writing.written,
                    len: part,
                });
            }
            let command_len = Command::SIZE + payload_len;
            // SAFETY: each caller below provides room for `command_len` bytes.
            let write_command = |out| unsafe { writing.write_command(part, out) };
            if part > MAX_BATCHED_PAYLOAD {
                self.send_batch_with(target, stream, command_len, write_command);
            } else {
                stream.batch.reserve(command_len);
                write_command(stream.batch.spare_capacity_mut().as_mut_ptr().cast());
                // SAFETY: these bytes have just been written.
                unsafe { stream.batch.set_len(stream.batch.len() + command_len) };
            }
            writing.written += part;
        }
        true
    }

    fn send_batch(&self, target: &Target, stream: &mut Stream) {
        if !stream.batch.is_empty() {
            self.send_batch_with(target, stream, 0, |_| ());
        }
    }

    /// Sends the batch, followed by `extra` bytes that `fill` writes.
    #[inline]
    fn send_batch_with(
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
        (stream.answered < stream.sent).then(|| stream.answered += 1)?;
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
        while let Some(mut writing) = stream.backlog.pop_front() {
            if !self.write(target, stream, &mut writing) {
                stream.backlog.push_front(writing);
                break;
            }
            stream.dequeued += 1;
        }
        Some(())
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
        let mut stream = stream();
        let drained =
            stream.backlog.is_empty() && stream.batch.is_empty() && stream.answered == stream.sent;
        link.busy.set(!drained || link.transfers.get() > 0);
        stream.fault.take().map_or(Ok(()), Err)
    }

    /// Sends the batch if `flush` needs its reply. Returns the count of replies to wait for.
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
        let busy: smallvec::SmallVec<[&Target; 8]> = self.listed_targets();
        // All targets work at once, so the waits below overlap.
        for target in &busy {
            self.hurry(target, flush);
        }
        let mut outcome = Ok(());
        for target in &busy {
            outcome = outcome.and(self.complete_link(target, flush).await);
        }
        self.busy_links.borrow_mut().retain(|&rank| {
            self.targets.get(rank).is_some_and(|Target { link, .. }| {
                link.listed.set(link.busy.get());
                link.busy.get()
            })
        });
        outcome
    }

    fn listed_targets<'a, T: FromIterator<&'a Target>>(&'a self) -> T {
        self.busy_links
            .borrow()
            .iter()
            .filter_map(|&rank| self.targets.get(rank))
            .collect()
    }
}

impl Stream {
    /// How many operations have ever entered the backlog.
    fn queued(&self) -> u64 {
        self.dequeued + self.backlog.len() as u64
    }

    /// The target cannot be reached, so no flush may wait for it.
    #[cold]
    fn abandon(&mut self, error: Error) {
        self.fault.get_or_insert(error);
        self.dequeued = self.queued();
        self.backlog.clear();
        self.deliveries.clear();
        self.answered = self.sent;
    }
}

impl Writing {
    fn description(data: &Buffer) -> Self {
        let mut encoded = Vec::new();
        data.encode(&mut encoded);
        let len = encoded.len();
        let source = Some(Buffer::bytes(encoded.as_ptr(), len));
        let operation = Operation {
            source,
            ..Operation::new(Verb::Describe, data.clone(), len)
        };
        Self {
            operation,
            described: true,
            written: 0,
            _encoded: encoded,
        }
    }

    /// Writes the command for the next `part` bytes, and its payload.
    ///
    /// # Safety
    /// `out` has room for both.
    #[inline]
    unsafe fn write_command(&self, part: usize, out: *mut u8) {
        let Operation {
            verb,
            data,
            len,
            source,
            comparand,
            ..
        } = &self.operation;
        let position = match verb {
            Verb::Describe => *len,
            _ if self.described => self.written,
            _ => data.span().start as usize + self.written,
        };
        // SAFETY: the caller's promise; the program lends its buffers until the operation is complete.
        unsafe {
            out.cast::<Command>().write_unaligned(Command::new(
                verb,
                self.described,
                position,
                part,
            ));
            let payload = out.add(Command::SIZE);
            if let Some(source) = source {
                source.pack(self.written, payload, part);
            }
            if let Some(comparand) = comparand {
                payload.add(part).copy_from_nonoverlapping(*comparand, part);
            }
        }
    }
}
