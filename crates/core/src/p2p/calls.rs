//! Sends and receives: by rank for the front ends, and by process for the core's own algorithms.

use std::fmt;
use std::rc::Rc;

use weft_datatype::Buffer;

use super::Envelope;
use crate::request::{Phase, Recipe, Role};
use crate::{
    Comm, Completion, Context, Engine, Error, Process, RequestId, RequestState, Result, Status,
    Transfer, error,
};

/// The largest tag.
pub const TAG_UPPER_BOUND: i32 = i32::MAX;

/// The send modes (MPI 5.0, 3.4). A ready send is a standard one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Standard,
    Synchronous,
    Buffered,
}

/// The other end of a message, as the user names it. A rank is checked where it is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Rank(i32),
    Any,
    Null,
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rank(rank) => rank.fmt(f),
            Self::Any => f.write_str("MPI_ANY_SOURCE"),
            Self::Null => f.write_str("MPI_PROC_NULL"),
        }
    }
}

#[cold]
fn bad_tag(tag: i32) -> Error {
    error!(Tag, "tag = {tag} is not in 0 to {TAG_UPPER_BOUND}")
}

impl Engine {
    /// Starts a standard send.
    ///
    /// # Safety
    /// `data` stays readable until the transfer completes or is dropped.
    #[inline]
    pub unsafe fn send(
        &self,
        to: Process,
        context: Context,
        tag: i32,
        data: Buffer,
    ) -> Transfer<'_> {
        let (envelope, mut exchange) =
            (Envelope::new(context, to, tag), self.exchange.borrow_mut());
        // SAFETY: the caller's promise.
        if unsafe { exchange.try_eager(envelope, &data) } {
            return Transfer::new(self, Ok(None));
        }
        let created = exchange.requests.create(Role::Send(Mode::Standard), None);
        // SAFETY: the caller's promise.
        let posted = created.inspect(|&id| unsafe { exchange.post_send(id, envelope, data) });
        Transfer::new(self, posted.map(Some))
    }

    /// Starts a receive.
    ///
    /// # Safety
    /// `buffer` stays writable until the transfer completes or is dropped.
    pub unsafe fn receive(
        &self,
        from: Process,
        context: Context,
        tag: i32,
        buffer: Buffer,
    ) -> Transfer<'_> {
        let (pattern, mut exchange) = (
            Envelope::new(context, from, tag),
            self.exchange.borrow_mut(),
        );
        let created = exchange.requests.create(Role::Receive, None);
        // SAFETY: the caller's promise.
        let posted = created.inspect(|&id| unsafe { exchange.post_receive(id, pattern, buffer) });
        Transfer::new(self, posted.map(Some))
    }

    /// Starts a send under a new or restarted request.
    ///
    /// # Safety
    /// `data` stays readable until the request completes.
    #[inline(always)]
    pub(crate) unsafe fn send_as(
        &self,
        comm: Option<&Comm>,
        id: RequestId,
        envelope: Envelope,
        data: Buffer,
        mode: Mode,
    ) -> Result<()> {
        let mut exchange = self.exchange.borrow_mut();
        // SAFETY: the caller's promise.
        if mode == Mode::Standard && unsafe { exchange.try_eager(envelope, &data) } {
            exchange.requests[id].phase = Phase::Complete;
            return Ok(());
        }
        drop(exchange);
        // SAFETY: the caller's promise.
        unsafe { self.send_slowly(comm, id, envelope, data, mode) }
    }

    /// # Safety
    /// As for `send_as`.
    #[inline(never)]
    unsafe fn send_slowly(
        &self,
        comm: Option<&Comm>,
        id: RequestId,
        envelope: Envelope,
        data: Buffer,
        mode: Mode,
    ) -> Result<()> {
        if mode == Mode::Buffered {
            // SAFETY: the caller's promise.
            unsafe { self.send_buffered(comm, envelope, data) }?;
            self.exchange.borrow_mut().requests.complete(id);
            return Ok(());
        }
        let mut exchange = self.exchange.borrow_mut();
        // SAFETY: the caller's promise.
        unsafe { exchange.post_send(id, envelope, data) };
        let partner = exchange.partners.get(envelope.process());
        let needs_credit = partner.is_some_and(|it| it.credit <= 0 && !it.sends.is_empty());
        drop(exchange);
        if needs_credit {
            // It has probably arrived, and a program that only sends would never look.
            self.poll(crate::progress::Poller::Test);
        }
        Ok(())
    }
}

impl Comm {
    #[cold]
    fn bad_rank(&self, name: &str, peer: Peer) -> Error {
        let size = self.peers().size();
        error!(
            Rank,
            "{name} = {peer} is not a rank of a communicator of size {size}"
        )
    }

    /// None for `MPI_PROC_NULL`.
    #[inline(always)]
    fn destination(&self, dest: Peer, tag: i32) -> Result<Option<Envelope>> {
        match dest {
            _ if tag < 0 => Err(bad_tag(tag)),
            Peer::Rank(rank) if (rank as u32) < self.peers().size() => {
                let process = self.peers().process(rank as u32);
                Ok(Some(Envelope::new(self.context(), process, tag)))
            }
            Peer::Null => Ok(None),
            _ => Err(self.bad_rank("dest", dest)),
        }
    }

    /// None for `MPI_PROC_NULL`.
    #[inline(always)]
    pub(super) fn pattern(&self, source: Peer, tag: Option<i32>) -> Result<Option<Envelope>> {
        let tag = match tag {
            Some(tag @ ..0) => return Err(bad_tag(tag)),
            tag => tag.unwrap_or(Envelope::ANY_TAG),
        };
        let process = match source {
            Peer::Rank(rank) if (rank as u32) < self.peers().size() => {
                self.peers().process(rank as u32)
            }
            Peer::Rank(_) => return Err(self.bad_rank("source", source)),
            Peer::Any => Process(Envelope::ANY_PEER),
            Peer::Null => return Ok(None),
        };
        Ok(Some(Envelope::new(self.context(), process, tag)))
    }

    #[inline(always)]
    pub(crate) fn rank_of(&self, process: Process) -> Peer {
        let rank = self.peers().rank_of(process);
        rank.map_or(Peer::Any, |rank| Peer::Rank(rank as i32))
    }

    #[inline(always)]
    pub(super) fn status_of(&self, message: Envelope, bytes: usize) -> Status {
        Status {
            source: self.rank_of(message.process()),
            tag: Some(message.tag),
            bytes,
            cancelled: false,
        }
    }

    #[cold]
    fn null_request(self: &Rc<Self>) -> Result<RequestId> {
        let id = self.engine().manual_request(Some(self))?;
        self.engine().complete_manually(id, Ok(Status::NULL))?;
        Ok(id)
    }

    /// A standard send, if its arguments are right and it can leave at once.
    ///
    /// # Safety
    /// `data` is readable.
    #[inline(always)]
    pub unsafe fn try_send(&self, data: &Buffer, dest: Peer, tag: i32) -> bool {
        let Ok(Some(envelope)) = self.destination(dest, tag) else {
            return false;
        };
        // SAFETY: the caller's promise.
        unsafe {
            self.engine()
                .exchange
                .borrow_mut()
                .try_eager(envelope, data)
        }
    }

    /// [`try_send`](Self::try_send), with a request that is complete.
    ///
    /// # Safety
    /// `data` is readable.
    #[inline(always)]
    pub unsafe fn try_start_send(&self, data: &Buffer, dest: Peer, tag: i32) -> Option<RequestId> {
        let envelope = self.destination(dest, tag).ok()??;
        let mut exchange = self.engine().exchange.borrow_mut();
        // SAFETY: the caller's promise.
        if !(exchange.requests.has_spare() && unsafe { exchange.try_eager(envelope, data) }) {
            return None;
        }
        // It cannot fail, so it needs no communicator.
        Some(
            exchange
                .requests
                .take_spare(Role::Send(Mode::Standard), Phase::Complete, None),
        )
    }

    /// A receive, if its arguments are right and a short message for it comes in a moment. No other
    /// thread gets in meanwhile.
    ///
    /// # Safety
    /// `buffer` is writable.
    #[inline(always)]
    pub unsafe fn try_receive(
        &self,
        buffer: &Buffer,
        source: Peer,
        tag: Option<i32>,
        report: Option<impl FnOnce(Status)>,
    ) -> bool {
        let Ok(Some(pattern)) = self.pattern(source, tag) else {
            return false;
        };
        // SAFETY: the caller's promise.
        let received = unsafe { self.engine().receive_directly(pattern, buffer) };
        if let Some(((message, len), report)) = received.zip(report) {
            report(self.status_of(message, len));
        }
        received.is_some()
    }

    /// `MPI_Send` in any mode.
    ///
    /// # Safety
    /// `data` is readable.
    #[inline(always)]
    pub unsafe fn send(
        self: &Rc<Self>,
        data: Buffer,
        dest: Peer,
        tag: i32,
        mode: Mode,
    ) -> Result<()> {
        let Some(envelope) = self.destination(dest, tag)? else {
            return Ok(());
        };
        let exchange = &self.engine().exchange;
        // SAFETY: the caller's promise.
        unsafe {
            if mode == Mode::Standard && exchange.borrow_mut().try_eager(envelope, &data) {
                return Ok(());
            }
            self.send_and_wait(envelope, data, mode)
        }
    }

    /// # Safety
    /// `data` is readable.
    #[inline(never)]
    unsafe fn send_and_wait(
        self: &Rc<Self>,
        envelope: Envelope,
        data: Buffer,
        mode: Mode,
    ) -> Result<()> {
        // SAFETY: the request completes before this returns.
        let id = unsafe { self.post_send(envelope, data, mode, !self.engine().crowded()) }?;
        self.engine().wait(id)?.into_result().map(drop)
    }

    /// # Safety
    /// `data` stays readable until the request completes.
    #[inline(always)]
    unsafe fn post_send(
        self: &Rc<Self>,
        envelope: Envelope,
        data: Buffer,
        mode: Mode,
        awaited: bool,
    ) -> Result<RequestId> {
        let engine = self.engine();
        let id = engine
            .exchange
            .borrow_mut()
            .requests
            .create(Role::Send(mode), Some(self))?;
        engine.exchange.borrow_mut().requests[id].awaited = awaited;
        // SAFETY: the caller's promise.
        let sent = unsafe { engine.send_as(Some(self), id, envelope, data, mode) };
        sent.inspect_err(|_| drop(engine.exchange.borrow_mut().requests.remove(id)))?;
        Ok(id)
    }

    /// `MPI_Isend` in any mode.
    ///
    /// # Safety
    /// `data` stays readable until the request completes.
    #[inline(always)]
    pub unsafe fn start_send(
        self: &Rc<Self>,
        data: Buffer,
        dest: Peer,
        tag: i32,
        mode: Mode,
    ) -> Result<RequestId> {
        let Some(envelope) = self.destination(dest, tag)? else {
            return self.null_request();
        };
        // SAFETY: the caller's promise.
        let id = unsafe { self.post_send(envelope, data, mode, false) }?;
        self.engine().hand_over_deferred();
        Ok(id)
    }

    /// `MPI_Recv`. A tag of none is `MPI_ANY_TAG`. The error is about the arguments; a truncation
    /// is in the completion.
    ///
    /// # Safety
    /// `buffer` is writable.
    #[inline(always)]
    pub unsafe fn receive(
        self: &Rc<Self>,
        buffer: Buffer,
        source: Peer,
        tag: Option<i32>,
    ) -> Result<Completion> {
        let Some(pattern) = self.pattern(source, tag)? else {
            return Ok(Completion::of(Status::NULL));
        };
        // SAFETY: the caller's promise.
        unsafe {
            match self.engine().receive_directly(pattern, &buffer) {
                Some((message, len)) => Ok(Completion::of(self.status_of(message, len))),
                None => self.receive_and_wait(pattern, buffer),
            }
        }
    }

    /// # Safety
    /// `buffer` is writable.
    #[inline(never)]
    unsafe fn receive_and_wait(
        self: &Rc<Self>,
        pattern: Envelope,
        buffer: Buffer,
    ) -> Result<Completion> {
        // SAFETY: the request completes before this returns.
        self.engine()
            .wait(unsafe { self.post_receive(pattern, buffer) }?)
    }

    /// # Safety
    /// `buffer` stays writable until the request completes.
    #[inline(always)]
    unsafe fn post_receive(
        self: &Rc<Self>,
        pattern: Envelope,
        buffer: Buffer,
    ) -> Result<RequestId> {
        let mut exchange = self.engine().exchange.borrow_mut();
        let id = exchange.requests.create(Role::Receive, Some(self))?;
        // SAFETY: the caller's promise.
        unsafe { exchange.post_receive(id, pattern, buffer) };
        drop(exchange);
        self.engine().hand_over_deferred();
        Ok(id)
    }

    /// `MPI_Irecv`.
    ///
    /// # Safety
    /// `buffer` stays writable until the request completes.
    #[inline(always)]
    pub unsafe fn start_receive(
        self: &Rc<Self>,
        buffer: Buffer,
        source: Peer,
        tag: Option<i32>,
    ) -> Result<RequestId> {
        match self.pattern(source, tag)? {
            // SAFETY: the caller's promise.
            Some(pattern) => unsafe { self.post_receive(pattern, buffer) },
            None => self.null_request(),
        }
    }

    /// `MPI_Send_init` in any mode.
    pub fn prepare_send(
        self: &Rc<Self>,
        data: Buffer,
        dest: Peer,
        tag: i32,
        mode: Mode,
    ) -> Result<RequestId> {
        let envelope = self.destination(dest, tag)?;
        let recipe = envelope.map_or(Recipe::Nothing, |it| Recipe::Send(it, data, mode));
        self.engine().persistent(self, Role::Send(mode), recipe)
    }

    /// `MPI_Recv_init`.
    pub fn prepare_receive(
        self: &Rc<Self>,
        buffer: Buffer,
        source: Peer,
        tag: Option<i32>,
    ) -> Result<RequestId> {
        let pattern = self.pattern(source, tag)?;
        let recipe = pattern.map_or(Recipe::Nothing, |it| Recipe::Receive(it, buffer));
        self.engine().persistent(self, Role::Receive, recipe)
    }

    /// Starts the send of a send-receive, once both halves are known to be valid. With no `data`,
    /// it sends a copy of `buffer`.
    ///
    /// # Safety
    /// `data` stays readable until the request completes; without it, `buffer` is readable now.
    #[inline(always)]
    unsafe fn start_send_half(self: &Rc<Self>, pair: &SendReceive) -> Result<Option<RequestId>> {
        self.pattern(pair.source, pair.receive_tag)?;
        let Some(envelope) = self.destination(pair.dest, pair.send_tag)? else {
            return Ok(None);
        };
        let mut exchange = self.engine().exchange.borrow_mut();
        let mut data = pair.data.as_ref().unwrap_or(&pair.buffer).clone();
        // SAFETY: the caller's promise.
        if unsafe { exchange.try_eager(envelope, &data) } {
            return Ok(None);
        }
        let id = exchange
            .requests
            .create(Role::Send(Mode::Standard), Some(self))?;
        // SAFETY: the caller's promise; the request owns any copy.
        unsafe {
            if pair.data.is_none() {
                let request = &mut exchange.requests[id];
                request.buffer = data;
                request.take_copy();
                data = request.buffer.clone();
            }
            exchange.post_send(id, envelope, data);
        }
        Ok(Some(id))
    }

    /// `MPI_Sendrecv` and `MPI_Sendrecv_replace`.
    ///
    /// # Safety
    /// Both buffers are valid.
    #[inline]
    pub unsafe fn send_receive(self: &Rc<Self>, pair: SendReceive) -> Result<Completion> {
        // SAFETY: both halves complete before this returns.
        let (send, received) = unsafe {
            (
                self.start_send_half(&pair)?,
                self.receive(pair.buffer, pair.source, pair.receive_tag),
            )
        };
        if let Some(send) = send {
            self.engine().wait(send)?.into_result()?;
        }
        received
    }

    /// `MPI_Isendrecv` and `MPI_Isendrecv_replace`.
    ///
    /// # Safety
    /// Both buffers stay valid until the request completes.
    pub unsafe fn start_send_receive(self: &Rc<Self>, pair: SendReceive) -> Result<RequestId> {
        // SAFETY: the caller's promise.
        let (send, receive) = unsafe {
            (
                self.start_send_half(&pair)?,
                self.start_receive(pair.buffer, pair.source, pair.receive_tag)?,
            )
        };
        let Some(send) = send else {
            return Ok(receive);
        };
        let engine = self.engine().clone();
        self.engine().spawn(Some(self), async move {
            let sent = engine.completion(send).await;
            let received = engine.completion(receive).await;
            sent.and(received)
        })
    }
}

impl Engine {
    /// Awaits a request, and finishes it.
    pub async fn completion(&self, id: RequestId) -> Result<Status> {
        std::future::poll_fn(|_| {
            if self.request_state(id)? != RequestState::Pending {
                return std::task::Poll::Ready(self.finish(id).into_result());
            }
            self.exchange.borrow_mut().requests[id].waiter = self.tasks.await_transfer();
            std::task::Poll::Pending
        })
        .await
    }
}

/// The arguments of a send-receive.
pub struct SendReceive {
    /// None sends what `buffer` holds at the start.
    pub data: Option<Buffer>,
    pub dest: Peer,
    pub send_tag: i32,
    pub buffer: Buffer,
    pub source: Peer,
    pub receive_tag: Option<i32>,
}
