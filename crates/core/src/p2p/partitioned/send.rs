//! The sender's side of partitioned communication.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use weft_datatype::Buffer;

use super::{Terms, no_such_partition};
use crate::p2p::Envelope;
use crate::request::{Recipe, Role};
use crate::{Comm, Context, Mode, Peer, Process, RequestId, Result, Status, error};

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
    ready: Box<[Cell<bool>]>,
    /// For each piece, how many of its partitions are not ready.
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
            ready: vec![Cell::new(false); partitions].into(),
            missing: vec![Cell::new(0); terms.pieces()].into(),
            unsent_pieces: Cell::new(0),
            under_way: RefCell::default(),
        });
        let engine = self.engine();
        if let Some(dest) = dest {
            let message = Buffer::bytes((&raw const terms).cast(), size_of::<Terms>());
            // SAFETY: a transfer that is dropped goes on from a copy.
            drop(unsafe { engine.send(dest, self.partitioned_context(), tag, message) });
            engine.hand_over_deferred();
        }
        engine.persistent(self, Role::Other, Recipe::PartitionedSend(send))
    }
}

impl PartitionedSend {
    pub(crate) fn start(&self, id: RequestId) {
        let partitions = self.ready.len();
        self.ready.iter().for_each(|ready| ready.set(false));
        for (piece, missing) in self.missing.iter().enumerate() {
            missing.set((partitions - (piece << self.shift)).min(1 << self.shift));
        }
        self.unsent_pieces.set(self.missing.len());
        self.comm.engine().exchange.borrow_mut().requests[id].role = Role::Other;
        if partitions == 0 {
            // SAFETY: the message is empty.
            unsafe { self.send_piece(id, 0) };
        }
    }

    /// # Safety
    /// The partitions stay readable until the request completes.
    #[inline(always)]
    pub(super) unsafe fn mark_ready(&self, id: RequestId, partitions: Range<usize>) -> Result<()> {
        if partitions.end > self.ready.len() {
            return Err(no_such_partition(partitions.end - 1, self.ready.len()));
        }
        for partition in partitions {
            if self.ready[partition].replace(true) {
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
        let is_last = self.unsent_pieces.replace(self.unsent_pieces.get() - 1) == 1;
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
            let sent =
                unsafe { engine.send(dest, Context(self.terms.context), piece as i32, data) };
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
