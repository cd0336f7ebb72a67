//! The sender's side of partitioned communication.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use weft_datatype::Buffer;

use super::{Terms, no_such_partition};
use crate::p2p::Envelope;
use crate::request::{Phase, Recipe, Role};
use crate::{Comm, Context, Engine, Mode, Peer, Process, RequestId, Result, Status, error};

/// Below this, a message of its own costs a partition more than leaving early gains it.
const SHORTEST_PIECE: usize = 16 << 10;

pub struct PartitionedSend {
    comm: Rc<Comm>,
    /// None for `MPI_PROC_NULL`.
    dest: Option<Process>,
    data: Buffer,
    terms: Terms,
    /// A piece has 2 to the power of this many partitions.
    shift: u32,
    /// Flips at each start. A partition is ready if its mark equals this, so a start clears nothing.
    round: Cell<bool>,
    marks: Box<[Cell<bool>]>,
    /// For each piece, how many of its partitions are not ready. It is wound up as the piece leaves,
    /// and the next field as the last one does.
    missing: Box<[Cell<usize>]>,
    unsent_pieces: Cell<usize>,
    /// The pieces that could not leave at once.
    under_way: RefCell<Vec<Result<RequestId>>>,
}

impl Comm {
    /// `MPI_Psend_init`. `data` is all the partitions, which are equally long.
    pub fn prepare_partitioned_send(
        self: &Rc<Self>,
        data: Buffer,
        partitions: usize,
        dest: Peer,
        tag: i32,
    ) -> Result<RequestId> {
        let dest = self.destination(dest, tag)?.map(Envelope::process);
        let partition_len = data.len().checked_div(partitions).unwrap_or(0);
        let per_piece = match partition_len {
            0 => partitions,
            len => SHORTEST_PIECE.div_ceil(len),
        };
        let per_piece = per_piece.next_power_of_two();
        let terms = Terms {
            context: self.fresh_context().0,
            len: data.len(),
            piece_len: (per_piece * partition_len).max(1),
        };
        let send = Rc::new(PartitionedSend {
            comm: self.clone(),
            dest,
            data,
            terms,
            shift: per_piece.ilog2(),
            round: Cell::new(false),
            marks: vec![Cell::new(false); partitions].into(),
            missing: vec![Cell::new(0); terms.pieces()].into(),
            unsent_pieces: Cell::new(terms.pieces()),
            under_way: RefCell::default(),
        });
        (0..terms.pieces()).for_each(|piece| send.wind_up(piece));
        let engine = self.engine();
        if let Some(dest) = dest {
            let message = Buffer::bytes((&raw const terms).cast(), size_of::<Terms>());
            // SAFETY: a transfer that is dropped goes on from a copy.
            drop(unsafe { engine.send(dest, self.partitioned_context(), tag, message, false) });
            engine.hand_over_deferred();
        }
        engine.persistent(self, Role::Other, Recipe::PartitionedSend(send))
    }
}

impl Engine {
    /// `MPI_Pready`, if the arguments are right, and the partition either leaves its piece
    /// incomplete or completes a short message that can leave at once. False, with nothing done, if not.
    ///
    /// # Safety
    /// The partition stays readable until the request completes.
    #[inline(always)]
    pub unsafe fn try_mark_ready(&self, id: RequestId, partition: usize) -> bool {
        let mut exchange = self.exchange.borrow_mut();
        let found = exchange.requests.find(id);
        let started = found.filter(|it| it.phase == Phase::Waiting && !it.abandoned);
        let Some(Recipe::PartitionedSend(send)) = started.and_then(|it| it.recipe()) else {
            return false;
        };
        let round = send.round.get();
        if send.marks.get(partition).is_none_or(|it| it.get() == round) {
            return false;
        }
        let missing = &send.missing[partition >> send.shift];
        if missing.get() > 1 {
            missing.set(missing.get() - 1);
            send.marks[partition].set(round);
            return true;
        }
        let (Some(dest), Some(start), 1) = (send.dest, send.data.contiguous(), send.missing.len())
        else {
            return false;
        };
        let (send, data) = (send.clone(), Buffer::bytes(start, send.data.len()));
        // SAFETY: the caller's promise, for each partition.
        let has_left = unsafe { exchange.try_eager(send.terms.envelope(dest, 0), &data) };
        if has_left {
            send.marks[partition].set(round);
            send.wind_up(0);
            exchange.requests.complete(id);
        }
        has_left
    }
}

impl PartitionedSend {
    /// Begins a round, unless it has no partitions to wait for. The caller renews the request.
    #[inline(always)]
    pub(crate) fn start_plainly(&self) -> bool {
        self.round.set(!self.round.get());
        !self.marks.is_empty()
    }

    /// Starts a send that [`start_plainly`](Self::start_plainly) has refused.
    pub(crate) fn start_empty(&self, id: RequestId) {
        assert!(self.marks.is_empty());
        // SAFETY: the message is empty.
        unsafe { self.send_piece(id, 0) };
    }

    #[inline(always)]
    fn wind_up(&self, piece: usize) {
        let from_here = self.marks.len() - (piece << self.shift);
        self.missing[piece].set(from_here.min(1 << self.shift));
    }

    /// # Safety
    /// The partitions stay readable until the request completes.
    #[inline(always)]
    pub(super) unsafe fn mark_ready(&self, id: RequestId, partitions: Range<usize>) -> Result<()> {
        if partitions.end > self.marks.len() {
            return Err(no_such_partition(partitions.end - 1, self.marks.len()));
        }
        let round = self.round.get();
        for partition in partitions {
            if self.marks[partition].replace(round) == round {
                return Err(error!(Arg, "partition {partition} is ready already"));
            }
            let missing = &self.missing[partition >> self.shift];
            if missing.replace(missing.get() - 1) == 1 {
                // SAFETY: the caller's promise, for each partition of the piece.
                unsafe { self.send_piece(id, partition >> self.shift) };
            }
        }
        Ok(())
    }

    /// # Safety
    /// The piece stays readable until the request completes.
    #[inline(never)]
    unsafe fn send_piece(&self, id: RequestId, piece: usize) {
        let engine = self.comm.engine();
        self.wind_up(piece);
        let is_last = self.unsent_pieces.replace(self.unsent_pieces.get() - 1) == 1;
        if is_last {
            self.unsent_pieces.set(self.missing.len());
        }
        let Some(dest) = self.dest else {
            if is_last {
                engine.exchange.borrow_mut().requests.complete(id);
            }
            return;
        };
        let data = self.terms.piece_of(&self.data, piece);
        if is_last && self.under_way.borrow().is_empty() {
            // The request can carry the piece itself, which makes it a plain persistent send.
            engine.exchange.borrow_mut().requests[id].role = Role::Send(Mode::Standard);
            let envelope = self.terms.envelope(dest, piece);
            // SAFETY: the caller's promise.
            let sent = unsafe { engine.send_as(None, id, envelope, data, Mode::Standard) };
            sent.expect("only a buffered send fails to start");
        } else {
            // SAFETY: the caller's promise.
            let sent = unsafe {
                engine.send(dest, Context(self.terms.context), piece as i32, data, false)
            };
            let pending = sent.into_pending().transpose();
            self.under_way.borrow_mut().extend(pending);
            if is_last {
                self.complete_with_pieces(id);
            }
        }
        engine.hand_over_deferred();
    }

    fn complete_with_pieces(&self, id: RequestId) {
        let (engine, under_way) = (self.comm.engine().clone(), self.under_way.take());
        let all_gone = async move {
            let mut outcome = Ok(Status::EMPTY);
            for piece in under_way {
                let sent = async { engine.completion(piece?).await };
                outcome = outcome.and(sent.await);
            }
            outcome
        };
        self.comm.engine().launch(Box::pin(all_gone), Some(id));
    }
}
