//! What a front end does with a request: test, wait, start, cancel and free.

use std::rc::Rc;

use super::table::Waiter;
use super::{Completion, Phase, Recipe, Request, RequestId, RequestState, Role, Status};
use crate::p2p::Envelope;
use crate::{Comm, Engine, Error, Mode, Peer, Process, Result, error};

#[cold]
fn stale() -> Error {
    error!(
        Request,
        "request is not a live request: it was completed or freed, or never made"
    )
}

impl Request {
    /// The peer as the user knows it: by rank in the communicator, if there is one.
    #[inline(always)]
    fn peer(&self) -> Peer {
        match (&self.comm, self.envelope.peer) {
            (_, Envelope::ANY_PEER) => Peer::Any,
            (Some(comm), peer) => comm.rank_of(Process(peer)),
            (None, peer) => Peer::Rank(peer as i32),
        }
    }

    #[inline(always)]
    fn status(&self) -> Status {
        let mut status = Status::EMPTY;
        status.cancelled = self.cancelled;
        if self.role == Role::Receive && !self.cancelled {
            status.source = self.peer();
            status.tag = Some(self.envelope.tag);
            status.bytes = self.accepted();
        }
        status
    }

    #[inline(always)]
    fn completion(&self) -> Completion {
        let mut completion = Completion::of(self.status());
        if self.extra.is_some() || self.role == Role::Receive && self.len > self.buffer.len() {
            self.amend(&mut completion);
        }
        completion
    }

    fn amend(&self, completion: &mut Completion) {
        let extra = self.extra.as_deref();
        completion.persistent = self.is_persistent();
        if self.phase == Phase::Inactive {
            completion.status = Status::EMPTY;
            return;
        }
        completion.status = extra.and_then(|it| it.status).unwrap_or(completion.status);
        let (sent, room) = (self.len, self.buffer.len());
        let truncation = (self.role == Role::Receive && sent > room).then(|| {
            let (source, tag) = (self.peer(), self.envelope.tag);
            error!(
                Truncate,
                "a message of {sent} bytes from source {source} with tag {tag} does not fit the \
                 receive buffer of {room} bytes"
            )
        });
        let error = extra.and_then(|it| it.error.clone()).or(truncation);
        completion.failure = error.map(|error| (error, self.comm.clone()));
    }
}

impl Engine {
    /// Runs `act` on a request that the user names.
    #[inline(always)]
    fn with_request<T>(&self, id: RequestId, act: impl FnOnce(&mut Request) -> T) -> Result<T> {
        let mut exchange = self.exchange.borrow_mut();
        let request = exchange.requests.find(id).filter(|it| !it.abandoned);
        request.map(act).ok_or_else(stale)
    }

    /// Makes no progress.
    #[inline(always)]
    pub fn request_state(&self, id: RequestId) -> Result<RequestState> {
        self.with_request(id, |request| match request.phase {
            Phase::Inactive => RequestState::Inactive,
            Phase::Complete => RequestState::Complete,
            _ => RequestState::Pending,
        })
    }

    /// The communicator whose error handler serves a request.
    pub fn request_comm(&self, id: RequestId) -> Option<Rc<Comm>> {
        self.with_request(id, |request| request.comm.clone()).ok()?
    }

    /// Waits until a request is not pending, and leaves it as it is.
    #[inline(always)]
    pub fn wait_for(&self, id: RequestId) -> Result<()> {
        if self.request_state(id)? == RequestState::Pending {
            self.wait_while_pending(id)?;
        }
        Ok(())
    }

    /// Whether [`will_wait_for`](Self::will_wait_for) can make a difference.
    #[inline(always)]
    pub fn has_open_offers(&self) -> bool {
        self.exchange.borrow().has_open_offers()
    }

    /// Says that the current call will wait for a request.
    #[inline(always)]
    pub fn will_wait_for(&self, id: RequestId) -> Result<()> {
        self.with_request(id, |request| request.is_awaited = true)
    }

    #[inline(never)]
    fn wait_while_pending(&self, id: RequestId) -> Result<()> {
        self.will_wait_for(id)?;
        let pending = || matches!(self.request_state(id), Ok(RequestState::Pending));
        self.wait_on(Some(id), || !pending());
        // Another thread may have freed it, in error.
        self.request_state(id).map(drop)
    }

    /// `MPI_Wait`. The error is about the id; the operation's own is in the completion.
    #[inline(always)]
    pub fn wait(&self, id: RequestId) -> Result<Completion> {
        self.wait_for(id)?;
        Ok(self.finish(id))
    }

    /// Awaits a request, and finishes it.
    pub async fn completion(&self, id: RequestId) -> Result<Status> {
        self.ending(id).await?.into_result()
    }

    /// [`completion`](Self::completion), with the status of an operation that failed too.
    pub(crate) async fn ending(&self, id: RequestId) -> Result<Completion> {
        std::future::poll_fn(|_| {
            if self.request_state(id)? != RequestState::Pending {
                return std::task::Poll::Ready(Ok(self.finish(id)));
            }
            let task = self.tasks.await_transfer();
            self.exchange.borrow_mut().requests[id].waiter = task.map(Waiter::Task);
            std::task::Poll::Pending
        })
        .await
    }

    /// The result of a request that was just found complete or inactive.
    pub fn inspect(&self, id: RequestId) -> Completion {
        self.exchange.borrow().requests[id].completion()
    }

    /// [`inspect`](Self::inspect), and then frees the request or makes it inactive.
    #[inline(always)]
    pub fn finish(&self, id: RequestId) -> Completion {
        let mut exchange = self.exchange.borrow_mut();
        let request = &mut exchange.requests[id];
        assert!(matches!(request.phase, Phase::Complete | Phase::Inactive));
        let completion = request.completion();
        if completion.persistent {
            request.phase = Phase::Inactive;
        } else {
            let _remains = exchange.requests.remove(id);
            drop(exchange);
        }
        completion
    }

    /// [`finish`](Self::finish) for the usual case, a send or receive that has completed with no
    /// error and is not persistent. `report` gets its status. False if it is anything else.
    #[inline(always)]
    pub fn finish_plainly(&self, id: RequestId, report: Option<impl FnOnce(Status)>) -> bool {
        let mut exchange = self.exchange.borrow_mut();
        let Some(request) = exchange.requests.find(id).filter(|it| it.ended_plainly()) else {
            return false;
        };
        if let Some(report) = report {
            report(request.status());
        }
        let (_comm, no_extra) = exchange.requests.remove(id);
        std::mem::forget(no_extra);
        drop(exchange);
        true
    }

    /// [`finish_plainly`](Self::finish_plainly) for a persistent request, which becomes inactive.
    #[inline(always)]
    pub fn rest_plainly(&self, id: RequestId, report: Option<impl FnOnce(Status)>) -> bool {
        let mut exchange = self.exchange.borrow_mut();
        let found = exchange.requests.find(id);
        if let Some(request) = found.filter(|it| it.phase == Phase::Complete && !it.abandoned)
            && let Some(extra) = request.extra.as_deref()
            && extra.recipe.is_some()
            && extra.error.is_none()
            && (request.role != Role::Receive || request.len <= request.buffer.len())
        {
            if let Some(report) = report {
                report(extra.status.unwrap_or_else(|| request.status()));
            }
            request.phase = Phase::Inactive;
            return true;
        }
        false
    }

    /// `MPI_Request_free`. A pending operation goes on.
    pub fn free_request(&self, id: RequestId) -> Result<()> {
        self.request_state(id)?;
        self.abandon(id);
        Ok(())
    }

    pub(crate) fn abandon(&self, id: RequestId) {
        let mut exchange = self.exchange.borrow_mut();
        let request = &mut exchange.requests[id];
        request.abandoned = true;
        if let Phase::Complete | Phase::Inactive = request.phase {
            let _remains = exchange.requests.remove(id);
            drop(exchange);
        }
    }

    /// `MPI_Cancel`. The request's status says whether it took effect.
    pub fn cancel(&self, id: RequestId) -> Result<()> {
        if self.with_request(id, |request| request.is_partitioned())? {
            return Err(error!(Request, "a partitioned request cannot be cancelled"));
        }
        match self.with_request(id, |request| (request.role, request.phase))? {
            (_, Phase::Inactive) => Err(error!(Request, "request is persistent and not started")),
            (_, Phase::Complete) => Ok(()),
            _ => {
                self.exchange.borrow_mut().cancel(id);
                Ok(())
            }
        }
    }

    /// `MPI_Start`.
    ///
    /// # Safety
    /// The buffers that the request was made with stay valid until it completes.
    #[inline(always)]
    pub unsafe fn start(&self, id: RequestId) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if !self.try_start(id) {
                self.start_by_recipe(id)?;
                self.hand_over_deferred();
            }
        }
        Ok(())
    }

    /// [`start`](Self::start) for the usual case. False, with nothing done, for any other.
    ///
    /// # Safety
    /// As for [`start`](Self::start).
    #[inline(always)]
    pub unsafe fn try_start(&self, id: RequestId) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.exchange.borrow_mut().restart_plainly(id) }
    }

    /// # Safety
    /// As for [`start`](Self::start).
    #[inline(never)]
    unsafe fn start_by_recipe(&self, id: RequestId) -> Result<()> {
        let recipe = self.with_request(id, |request| {
            let Some(recipe) = request.extra.as_ref().and_then(|it| it.recipe.clone()) else {
                return Err(error!(Request, "request is not persistent"));
            };
            if request.phase != Phase::Inactive {
                return Err(error!(Request, "request is already active"));
            }
            request.renew(Phase::Waiting);
            Ok(recipe)
        })??;
        match recipe {
            // SAFETY: the caller's promise.
            Recipe::Send(envelope, data, mode) => unsafe {
                let comm = (mode == Mode::Buffered)
                    .then(|| self.request_comm(id))
                    .flatten();
                let sent = self.send_as(comm.as_deref(), id, envelope, data, mode);
                sent.inspect_err(|_| {
                    self.exchange.borrow_mut().requests[id].phase = Phase::Inactive
                })?;
            },
            // SAFETY: the caller's promise.
            Recipe::Receive(pattern, buffer) => unsafe {
                self.exchange.borrow_mut().post_receive(id, pattern, buffer);
            },
            Recipe::Nothing => self
                .exchange
                .borrow_mut()
                .requests
                .conclude(id, Ok(Status::NULL)),
            Recipe::Task(make) => self.launch(make(), Some(id)),
            Recipe::PartitionedSend(send) => send.start_empty(id),
            // SAFETY: the caller's promise.
            Recipe::PartitionedReceive(receive) => unsafe { receive.start(id) },
        }
        self.hand_over_deferred();
        Ok(())
    }

    /// A request that completes with `future`, which is polled once before this returns.
    pub fn spawn(
        &self,
        comm: Option<&Rc<Comm>>,
        future: impl Future<Output = Result<Status>> + 'static,
    ) -> Result<RequestId> {
        let id = self.manual_request(comm)?;
        self.launch(Box::pin(future), Some(id));
        self.hand_over_deferred();
        Ok(id)
    }

    /// A request that [`complete_manually`](Self::complete_manually) completes.
    pub fn manual_request(&self, comm: Option<&Rc<Comm>>) -> Result<RequestId> {
        self.exchange
            .borrow_mut()
            .requests
            .create(Role::Other, comm)
    }

    /// A request for something that is done already.
    #[inline(always)]
    pub fn completed_request(&self) -> Result<RequestId> {
        let requests = &mut self.exchange.borrow_mut().requests;
        let id = requests.create(Role::Send(Mode::Standard), None)?;
        requests[id].phase = Phase::Complete;
        Ok(id)
    }

    /// Also for a request that was freed meanwhile.
    pub fn complete_manually(&self, id: RequestId, result: Result<Status>) -> Result<()> {
        let requests = &mut self.exchange.borrow_mut().requests;
        match requests
            .find(id)
            .map(|request| (request.role, request.phase))
        {
            Some((Role::Other, Phase::Waiting)) => requests.conclude(id, result),
            Some(_) => return Err(error!(Request, "request is not one that awaits completion")),
            None => return Err(stale()),
        }
        Ok(())
    }

    pub(crate) fn persistent(
        &self,
        comm: &Rc<Comm>,
        role: Role,
        recipe: Recipe,
    ) -> Result<RequestId> {
        let requests = &mut self.exchange.borrow_mut().requests;
        let id = requests.create(role, Some(comm))?;
        requests[id].phase = Phase::Inactive;
        requests[id].extra().recipe = Some(recipe);
        Ok(id)
    }

    /// A request's envelope, to follow the name of the call that waits for it.
    pub(crate) fn describe(&self, id: RequestId) -> Option<String> {
        let describe = |request: &mut Request| {
            let end = match request.role {
                _ if request.is_partitioned() => return Some(" (partitioned)".into()),
                Role::Send(_) => "dest",
                Role::Receive => "source",
                Role::Remote | Role::Other => return None,
            };
            let tag = match request.envelope.tag {
                Envelope::ANY_TAG => "MPI_ANY_TAG".into(),
                tag => tag.to_string(),
            };
            Some(format!(" ({end} {}, tag {tag})", request.peer()))
        };
        self.with_request(id, describe).ok()?
    }
}

impl Comm {
    /// A request that completes with `future`, which is polled once before this returns.
    pub fn spawn(
        self: &Rc<Self>,
        future: impl Future<Output = Result<()>> + 'static,
    ) -> Result<RequestId> {
        self.engine().spawn(Some(self), WithStatus(future))
    }

    /// A persistent request that runs a new future each time it is started.
    pub fn persistent<F: Future<Output = Result<()>> + 'static>(
        self: &Rc<Self>,
        make: impl Fn() -> F + 'static,
    ) -> Result<RequestId> {
        let recipe = Recipe::Task(Rc::new(move || Box::pin(WithStatus(make()))));
        self.engine().persistent(self, Role::Other, recipe)
    }
}

/// Gives a future the empty status. An `async` block would hold it twice.
struct WithStatus<F>(F);

impl<F: Future<Output = Result<()>>> Future for WithStatus<F> {
    type Output = Result<Status>;

    fn poll(
        self: std::pin::Pin<&mut Self>,
        waker: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Self::Output> {
        // SAFETY: the field is never moved out of its pinned wrapper.
        let future = unsafe { self.map_unchecked_mut(|wrapper| &mut wrapper.0) };
        future.poll(waker).map_ok(|()| Status::EMPTY)
    }
}
