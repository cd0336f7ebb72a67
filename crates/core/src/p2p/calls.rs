//! Sends and receives as the front ends call them: by rank in a communicator.

use std::fmt;
use std::rc::Rc;

use weft_datatype::Buffer;

use super::Envelope;
use crate::request::{Phase, Recipe, Role};
use crate::{Comm, Completion, Error, Process, RequestId, Result, Status, error};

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
    pub(super) fn destination(&self, dest: Peer, tag: i32) -> Result<Option<Envelope>> {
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

    /// A short standard send, if its arguments are right and it can leave at once.
    ///
    /// # Safety
    /// `data` is readable.
    #[inline(always)]
    pub unsafe fn try_send(&self, data: &Buffer, dest: Peer, tag: i32) -> bool {
        let Ok(Some(envelope)) = self.destination(dest, tag) else {
            return false;
        };
        let mut exchange = self.engine().exchange.borrow_mut();
        // SAFETY: the caller's promise.
        unsafe { exchange.try_eager(envelope, data) }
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
        let (role, requests) = (Role::Send(Mode::Standard), &mut exchange.requests);
        // SAFETY: a spare was found above. The send cannot fail now, so it needs no communicator.
        Some(unsafe { requests.take_spare(role, Phase::Complete, None) })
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
        // SAFETY: the caller's promise.
        if mode == Mode::Standard && unsafe { self.try_send(&data, dest, tag) } {
            return Ok(());
        }
        match self.destination(dest, tag)? {
            // SAFETY: the caller's promise.
            Some(envelope) => unsafe { self.send_and_wait(envelope, data, mode) },
            None => Ok(()),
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
        let id = unsafe { self.post_send(envelope, data, mode, true) }?;
        let engine = self.engine();
        engine.exchange.borrow_mut().chooser.end_burst();
        engine.wait(id)?.into_result().map(drop)
    }

    /// # Safety
    /// `data` stays readable until the request completes.
    #[inline(always)]
    unsafe fn post_send(
        self: &Rc<Self>,
        envelope: Envelope,
        data: Buffer,
        mode: Mode,
        is_blocking: bool,
    ) -> Result<RequestId> {
        let engine = self.engine();
        let mut exchange = engine.exchange.borrow_mut();
        let id = exchange.requests.create(Role::Send(mode), Some(self))?;
        let request = &mut exchange.requests[id];
        (request.is_awaited, request.is_blocking) = (is_blocking, is_blocking);
        drop(exchange);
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
        let answered = exchange.has_open_answers();
        drop(exchange);
        if answered {
            self.engine().hand_over_deferred();
        }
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
}
