//! How an origin turns operations into commands.

use weft_datatype::Buffer;

use super::link::{Delivery, Stream};
use super::wire::{Address, Command, Verb};
use crate::Result;
use crate::rma::operations::Issued;
use crate::rma::window::{Flavor, Target, Window};

/// The most batches that may await a reply. It bounds what either side has to queue.
const MAX_UNANSWERED: u64 = 8;
/// The longest batch or reply. On a node, shorter ones stay in the cache.
const MAX_MESSAGE_ON_NODE: usize = 16 << 10;
const MAX_MESSAGE: usize = 64 << 10;
/// On a node an operation is cut into several commands, so that both ranks copy at once.
const PIPELINE_STEPS: usize = 3;
const MIN_STEP: usize = 4 << 10;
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
pub(super) struct Writing {
    operation: Operation,
    /// How far `data` lies from the buffer described last. Without it, commands give plain offsets.
    shift: Option<isize>,
    written: usize,
    /// What the `source` of a description points to.
    _encoded: Vec<u8>,
}

impl Stream {
    #[inline]
    fn has_room_for(&self, verb: &Verb, len: usize) -> bool {
        self.batch.len() + verb.payload_len(len) <= self.room
            && self.reply_len + verb.reply_len(len) <= self.room
    }

    /// Adds `len` bytes to the batch.
    ///
    /// # Safety
    /// `fill` writes all of them.
    #[inline]
    unsafe fn append(&mut self, len: usize, fill: impl FnOnce(*mut u8)) {
        self.batch.reserve(len);
        fill(self.batch.spare_capacity_mut().as_mut_ptr().cast());
        // SAFETY: the caller's promise.
        unsafe { self.batch.set_len(self.batch.len() + len) };
    }
}

impl Window {
    /// Whether an operation that passed the origin's checks can still be refused by its target.
    pub(in crate::rma) fn can_fail_remotely(&self) -> bool {
        self.flavor == Flavor::Dynamic
    }

    /// Adds a short contiguous operation to the batch, if nothing stands in its way.
    ///
    /// # Safety
    /// `payload` holds the verb's, and `result` stays writable until the operation is complete.
    #[inline(never)]
    pub(in crate::rma) unsafe fn try_batch(
        &self,
        target: &Target,
        verb: &Verb,
        offset: usize,
        len: usize,
        payload: *const u8,
        result: Option<*mut u8>,
    ) -> bool {
        let stream = &mut *target.link.stream.borrow_mut();
        let clear = stream.backlog.is_empty() && stream.unanswered() < MAX_UNANSWERED;
        if !(clear && (1..=MAX_BATCHED_PAYLOAD).contains(&len) && stream.has_room_for(verb, len)) {
            return false;
        }
        self.mark_busy(target);
        if let Some(result) = result {
            stream.reply_len += len;
            stream.deliveries.push_back(Delivery {
                result: Buffer::bytes(result, len),
                offset: 0,
                len,
            });
        }
        let (command, payload_len) = (
            Command::new(verb, Address::Plain(offset), len),
            verb.payload_len(len),
        );
        // SAFETY: the caller's promise; both parts of the command are written.
        unsafe {
            stream.append(Command::SIZE + payload_len, |out| {
                out.cast::<Command>().write_unaligned(command);
                out.add(Command::SIZE)
                    .copy_from_nonoverlapping(payload, payload_len);
            });
        }
        true
    }

    #[inline]
    pub(in crate::rma) fn emulate(&self, target: &Target, operation: Operation) -> Result<Issued> {
        self.mark_busy(target);
        let stream = &mut *target.link.stream.borrow_mut();
        if stream.room == 0 {
            let most = if target.slot.is_some() {
                MAX_MESSAGE_ON_NODE
            } else {
                MAX_MESSAGE
            };
            stream.room = self.engine().max_active_len(target.process)?.min(most) - Command::SIZE;
        }
        // A target that checks must see the whole of a long operation, or it might do a part.
        let described = operation.data.contiguous().is_none()
            || self.can_fail_remotely() && operation.len > stream.room.min(MIN_STEP);
        let shift = described.then(|| self.describe(target, stream, &operation.data));
        let fetches = operation.result.is_some();
        self.enqueue(
            target,
            stream,
            Writing {
                operation,
                shift,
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

    /// Sends the layout of `data` unless the target has it, and returns its shift from that one.
    fn describe(&self, target: &Target, stream: &mut Stream, data: &Buffer) -> isize {
        if let Some(shift) = stream
            .described
            .as_ref()
            .and_then(|known| data.shift_from(known))
        {
            return shift;
        }
        let mut encoded = Vec::new();
        stream.described.insert(data.clone()).encode(&mut encoded);
        let source = Some(Buffer::bytes(encoded.as_ptr(), encoded.len()));
        let operation = Operation {
            source,
            ..Operation::new(Verb::Describe, data.clone(), encoded.len())
        };
        self.enqueue(
            target,
            stream,
            Writing {
                operation,
                shift: None,
                written: 0,
                _encoded: encoded,
            },
        );
        0
    }

    #[inline]
    fn enqueue(&self, target: &Target, stream: &mut Stream, mut writing: Writing) {
        if !stream.backlog.is_empty() || !self.write(target, stream, &mut writing) {
            stream.backlog.push_back(writing);
        }
    }

    /// Writes as much of an operation as flow control allows. True if that was all of it.
    pub(super) fn write(
        &self,
        target: &Target,
        stream: &mut Stream,
        writing: &mut Writing,
    ) -> bool {
        let Operation {
            verb, len, result, ..
        } = &writing.operation;
        let step = match target.slot {
            Some(_) => (len / PIPELINE_STEPS)
                .max(MIN_STEP)
                .next_multiple_of(64)
                .min(stream.room),
            None => stream.room,
        };
        while writing.written < *len {
            if stream.unanswered() >= MAX_UNANSWERED {
                return false;
            }
            let left = len - writing.written;
            let part = if left <= step {
                left
            } else {
                step - step % verb.granule()
            };
            if !stream.has_room_for(verb, part) {
                self.send_batch(target, stream);
                continue;
            }
            if let Some(result) = result {
                stream.reply_len += part;
                stream.deliveries.push_back(Delivery {
                    result: result.clone(),
                    offset: writing.written,
                    len: part,
                });
            }
            let command_len = Command::SIZE + verb.payload_len(part);
            // SAFETY: both callers below provide room for `command_len` bytes.
            let write_command = |out| unsafe { writing.write_command(part, out) };
            if part > MAX_BATCHED_PAYLOAD {
                self.send_batch_with(target, stream, command_len, write_command);
            } else {
                // SAFETY: it writes the whole command.
                unsafe { stream.append(command_len, write_command) };
            }
            writing.written += part;
        }
        true
    }
}

impl Writing {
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
        let address = match (verb, self.shift) {
            (Verb::Describe, _) => Address::Plain(*len),
            (_, None) => Address::Plain((data.span().start as usize).wrapping_add(self.written)),
            (_, Some(shift)) if self.written == 0 => Address::Shifted(shift),
            (_, Some(_)) => Address::Continued(self.written),
        };
        // SAFETY: the caller's promise; the program lends its buffers until the operation is complete.
        unsafe {
            out.cast::<Command>()
                .write_unaligned(Command::new(verb, address, part));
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
