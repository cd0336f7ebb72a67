//! The receiver's side of partitioned communication.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bytemuck::Zeroable;
use weft_datatype::Buffer;

use super::{Terms, no_such_partition};
use crate::p2p::{Envelope, Exchange};
use crate::request::{Phase, Recipe, Role};
use crate::{Comm, Context, Peer, RequestId, Result, Status, error};

pub struct PartitionedReceive {
    comm: Rc<Comm>,
    /// As the user gave it. None for `MPI_PROC_NULL`.
    pattern: Option<Envelope>,
    buffer: Buffer,
    partitions: usize,
    /// Zero until they have arrived and been checked.
    terms: Cell<Terms>,
    /// Set with the terms, if they have one piece: its envelope, and the status that it gives.
    lone_piece: Cell<Option<(Envelope, Status)>>,
    /// The receive that the terms arrive by, and its buffer.
    awaited_terms: Cell<Option<RequestId>>,
    mailbox: Cell<Terms>,
    /// While a task receives the pieces: the receive of each, until that is finished.
    pieces: RefCell<Vec<Option<RequestId>>>,
}

impl Comm {
    /// `MPI_Precv_init`. `buffer` is all the partitions, which are equally long.
    pub fn prepare_partitioned_receive(
        self: &Rc<Self>,
        buffer: Buffer,
        partitions: usize,
        source: Peer,
        tag: i32,
    ) -> Result<RequestId> {
        if source == Peer::Any {
            return Err(error!(Rank, "source = {source} cannot be used here"));
        }
        let receive = Rc::new(PartitionedReceive {
            comm: self.clone(),
            pattern: self.pattern(source, Some(tag))?,
            buffer,
            partitions,
            terms: Cell::new(Terms::zeroed()),
            lone_piece: Cell::new(None),
            awaited_terms: Cell::new(None),
            mailbox: Cell::new(Terms::zeroed()),
            pieces: RefCell::default(),
        });
        let engine = self.engine();
        if let Some(pattern) = receive.pattern {
            let mailbox = Buffer::bytes(receive.mailbox.as_ptr().cast(), size_of::<Terms>());
            let context = self.partitioned_context();
            // SAFETY: the mailbox stays where it is, and the receive lets go of it as it drops.
            let transfer = unsafe { engine.receive(pattern.process(), context, tag, mailbox) };
            receive.awaited_terms.set(transfer.into_pending()?);
        }
        engine.persistent(self, Role::Other, Recipe::PartitionedReceive(receive))
    }
}

impl Exchange {
    /// # Safety
    /// `buffer` stays writable until the request completes.
    #[inline(always)]
    pub(crate) unsafe fn receive_lone_piece(
        &mut self,
        id: RequestId,
        envelope: Envelope,
        buffer: Buffer,
        status: Status,
    ) {
        let request = &mut self.requests[id];
        request.renew(Phase::Waiting);
        request.role = Role::Receive;
        request.extra().status = Some(status);
        // SAFETY: the caller's promise.
        unsafe { self.post_receive(id, envelope, buffer) };
    }
}

impl PartitionedReceive {
    /// The request can take a lone piece itself, which makes it a plain persistent receive.
    #[inline(always)]
    pub(crate) fn lone_piece(&self) -> Option<(Envelope, Buffer, Status)> {
        let (envelope, status) = self.lone_piece.get()?;
        Some((envelope, self.buffer.clone(), status))
    }

    /// # Safety
    /// The buffer stays writable until the request completes.
    pub(crate) unsafe fn start(self: Rc<Self>, id: RequestId) {
        let engine = self.comm.engine();
        let mut exchange = engine.exchange.borrow_mut();
        match self.pattern {
            None => exchange.requests.conclude(id, Ok(Status::NULL)),
            // SAFETY: the caller's promise.
            Some(_) if let Some((envelope, buffer, status)) = self.lone_piece() => unsafe {
                exchange.receive_lone_piece(id, envelope, buffer, status);
            },
            Some(pattern) => {
                drop(exchange);
                let this = self.clone();
                // SAFETY: the caller's promise.
                let task = async move { unsafe { this.receive_pieces(pattern) }.await };
                engine.launch(Box::pin(task), Some(id));
            }
        }
    }

    /// # Safety
    /// The buffer stays writable until this ends.
    async unsafe fn receive_pieces(&self, pattern: Envelope) -> Result<Status> {
        let (engine, source) = (self.comm.engine(), pattern.process());
        if let Some(id) = self.awaited_terms.take() {
            engine.completion(id).await?;
        }
        let terms = self.mailbox.get();
        if terms.piece_len == 0 {
            return Err(error!(ProcAborted, "the source was lost before it sent"));
        }
        let fits = terms.len <= self.buffer.len();
        if fits {
            self.terms.set(terms);
            let status = self.comm.status_of(pattern, terms.len);
            let lone_piece = (terms.pieces() == 1).then_some((terms.envelope(source, 0), status));
            self.lone_piece.set(lone_piece);
        }
        let mut outcome = Ok(());
        for piece in 0..terms.pieces() {
            let buffer = terms.piece_of(&self.buffer, piece);
            // SAFETY: the caller's promise; every piece is awaited below.
            let transfer =
                unsafe { engine.receive(source, Context(terms.context), piece as i32, buffer) };
            let pending = transfer.into_pending();
            self.pieces
                .borrow_mut()
                .push(pending.clone().ok().flatten());
            outcome = outcome.and(pending.map(drop));
        }
        for piece in 0..terms.pieces() {
            let pending = self.pieces.borrow()[piece];
            if let Some(id) = pending {
                outcome = outcome.and(engine.completion(id).await.map(drop));
                self.pieces.borrow_mut()[piece] = None;
            }
        }
        self.pieces.borrow_mut().clear();
        if !fits {
            let (sent, room) = (terms.len, self.buffer.len());
            let (source, tag) = (self.comm.rank_of(source), pattern.tag);
            return Err(error!(
                Truncate,
                "a partitioned message of {sent} bytes from source {source} with tag {tag} does \
                 not fit the receive buffer of {room} bytes"
            ));
        }
        outcome.map(|()| self.comm.status_of(pattern, terms.len))
    }

    /// Whether a partition has arrived ahead of the whole message.
    pub(super) fn has_arrived(&self, partition: usize) -> Result<bool> {
        if partition >= self.partitions {
            return Err(no_such_partition(partition, self.partitions));
        }
        let (pieces, piece_len) = (self.pieces.borrow(), self.terms.get().piece_len);
        let len = self.buffer.len() / self.partitions;
        if piece_len == 0 || len == 0 {
            return Ok(false);
        }
        let covering = partition * len / piece_len..((partition + 1) * len).div_ceil(piece_len);
        let requests = &self.comm.engine().exchange.borrow().requests;
        let is_in = |id: &RequestId| requests[*id].phase == Phase::Complete;
        let covering = pieces.get(covering);
        Ok(covering.is_some_and(|pieces| pieces.iter().flatten().all(is_in)))
    }
}

/// A request that was never started still matches its send, or later ones would match wrongly.
impl Drop for PartitionedReceive {
    fn drop(&mut self) {
        if let Some(id) = self.awaited_terms.take() {
            let engine = self.comm.engine();
            // SAFETY: the mailbox is still there.
            unsafe { engine.exchange.borrow_mut().requests[id].take_copy() };
            engine.abandon(id);
        }
    }
}
