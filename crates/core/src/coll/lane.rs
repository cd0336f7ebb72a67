//! The order of collective calls (MPI 5.0, 6.12 and 6.13).

use std::cell::{Cell, OnceCell, RefCell};
use std::pin::Pin;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Outcome;
use super::plan::Plan;
use super::team::{Channel, Peers, Team};
use super::turn::Turn;
use crate::{Comm, Engine, RequestId, Result, Status};

/// Tags below this one number the calls on a communicator, so that what an erroneous call leaves
/// behind cannot match a later one.
pub(super) const CALL_TAGS: u32 = 2 * LANE_TAGS;
/// Each of a communicator's two lanes has this many of them.
const LANE_TAGS: u32 = 1 << crate::p2p::CALL_BITS;
/// Neighbourhood calls post all their messages at once, and so share a tag.
pub(super) const NEIGHBOR_TAG: i32 = CALL_TAGS as i32;
/// Persistent requests have the tags in between.
const FINALIZE_TAG: i32 = i32::MAX;

/// A sequence of collectives that all members call in the same order. They run one at a time.
///
/// A communicator has a lane, and one more for its nonblocking collectives. The standard puts both
/// kinds in one order, but programs written for MPICH mix them freely. Each persistent request has
/// a lane too, because ranks may start those in different orders.
#[derive(Default)]
pub(crate) struct Lane {
    issued: Cell<u32>,
    serving: Cell<u32>,
    persistent_requests: Cell<u32>,
    transient: bool,
    plan: OnceCell<Box<Plan>>,
    /// The calls that wait for earlier ones, by ticket. Each sleeps on a request.
    queue: OnceCell<Box<RefCell<FxHashMap<u32, RequestId>>>>,
}

impl Lane {
    /// For a communicator that is dropped after a few calls, for which set-up would not pay.
    pub fn transient() -> Self {
        Self {
            transient: true,
            ..Self::default()
        }
    }

    #[inline]
    fn take_ticket(&self) -> u32 {
        self.issued.replace(self.issued.get().wrapping_add(1))
    }

    /// The tag of a new persistent request.
    pub(super) fn take_persistent_tag(&self) -> i32 {
        let number = self.persistent_requests.get() % (CALL_TAGS - 2) + 1;
        self.persistent_requests.set(number);
        NEIGHBOR_TAG + number as i32
    }

    /// The plan, if no earlier call is still under way.
    #[inline]
    fn ready_plan(&self, ticket: u32) -> Option<&Plan> {
        self.plan
            .get()
            .filter(|_| self.serving.get() == ticket)
            .map(Box::as_ref)
    }

    /// Waits for the earlier calls, and sets up if there were none.
    #[inline(never)]
    fn await_plan<'a>(
        &'a self,
        comm: &'a Comm,
        ticket: u32,
        channel: Channel<'a>,
    ) -> Pin<Box<dyn Future<Output = Result<&'a Plan>> + 'a>> {
        Box::pin(async move {
            let plan = self.obtain_plan(comm, ticket, channel).await;
            plan.or_else(|error| self.pass(channel.engine, ticket).and(Err(error)))
        })
    }

    async fn obtain_plan(&self, comm: &Comm, ticket: u32, channel: Channel<'_>) -> Result<&Plan> {
        if self.serving.get() != ticket {
            let request = channel.engine.manual_request(None)?;
            self.queue
                .get_or_init(Box::default)
                .borrow_mut()
                .insert(ticket, request);
            channel.engine.completion(request).await?;
        }
        if let Some(plan) = self.plan.get() {
            return Ok(plan);
        }
        let (group, me) = (comm.group().clone(), comm.rank());
        let plan = if self.transient {
            Plan::unshared(channel.engine, group, me)
        } else {
            Plan::agree(channel, group, me).await?
        };
        Ok(self.plan.get_or_init(|| Box::new(plan)))
    }

    #[inline]
    async fn serve<T>(
        &self,
        comm: &Comm,
        ticket: u32,
        channel: Channel<'_>,
        body: impl AsyncFnOnce(&Turn) -> Result<T>,
    ) -> Result<T> {
        let plan = match self.ready_plan(ticket) {
            Some(plan) => plan,
            None => self.await_plan(comm, ticket, channel).await?,
        };
        let outcome = body(&Turn {
            comm,
            team: Team { channel, plan },
        })
        .await;
        self.pass(channel.engine, ticket).and(outcome)
    }

    /// Ends the turn of `ticket`.
    #[inline(always)]
    fn pass(&self, engine: &Engine, ticket: u32) -> Result<()> {
        let next = ticket.wrapping_add(1);
        self.serving.set(next);
        if self.issued.get() == next {
            Ok(())
        } else {
            self.rouse(engine, next)
        }
    }

    fn rouse(&self, engine: &Engine, ticket: u32) -> Result<()> {
        let request = self
            .queue
            .get()
            .and_then(|queue| queue.borrow_mut().remove(&ticket));
        request.map_or(Ok(()), |request| {
            engine.complete_manually(request, Ok(Status::EMPTY))
        })
    }
}

/// Starts a collective from its arguments.
pub trait Start<A>: for<'a> Fn(&'a A, &'a Turn<'a>) -> Outcome<'a> {}

impl<A, F: for<'a> Fn(&'a A, &'a Turn<'a>) -> Outcome<'a>> Start<A> for F {}

#[inline(never)]
fn block_on_boxed<T>(engine: &Engine, future: Pin<Box<dyn Future<Output = T> + '_>>) -> T {
    engine.block_on(future)
}

impl Comm {
    #[inline]
    pub(super) fn channel(&self, tag: i32, blocking: bool) -> Channel<'_> {
        Channel {
            engine: self.engine(),
            context: self.collective_context(),
            tag,
            blocking,
            root: None,
        }
    }

    /// Takes the next place in this communicator's order, now, for the collectives in `body`.
    ///
    /// Later calls wait for the future, so it must be run to its end.
    pub fn collective<T, F>(self: &Rc<Self>, body: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        F: AsyncFnOnce(&Turn) -> Result<T>,
    {
        let comm = self.clone();
        let ticket = comm.collectives.take_ticket();
        async move {
            let channel = comm.channel((ticket % LANE_TAGS) as i32, false);
            comm.collectives.serve(&comm, ticket, channel, body).await
        }
    }

    /// The blocking form of [`Self::collective`].
    #[inline]
    pub fn run_collective<T>(&self, body: impl AsyncFnOnce(&Turn) -> Result<T>) -> Result<T> {
        let ticket = self.collectives.take_ticket();
        let channel = self.channel((ticket % LANE_TAGS) as i32, true);
        self.engine()
            .block_on(self.collectives.serve(self, ticket, channel, body))
    }

    /// Runs one collective, which `start` starts from its `arguments`. If that ends it too, no
    /// future is involved.
    #[inline(always)]
    pub fn run_one<A>(&self, arguments: &A, start: impl Start<A>) -> Result<()> {
        let (lane, engine) = (&self.collectives, self.engine());
        let ticket = lane.take_ticket();
        let channel = self.channel((ticket % LANE_TAGS) as i32, true);
        let plan = match lane.ready_plan(ticket) {
            Some(plan) => plan,
            None => block_on_boxed(engine, lane.await_plan(self, ticket, channel))?,
        };
        let turn = Turn {
            comm: self,
            team: Team { channel, plan },
        };
        let outcome = match start(arguments, &turn) {
            Outcome::Done(outcome) => outcome,
            Outcome::Later(rest) => block_on_boxed(engine, rest),
        };
        lane.pass(engine, ticket).and(outcome)
    }

    /// Gives what counts a collective that moves no data, as the ranks that do not skip it will.
    /// None if it cannot be skipped: the first call cannot, since other ranks set up in it.
    #[inline(always)]
    pub fn way_to_skip(&self, is_blocking: bool) -> Option<impl FnOnce()> {
        let lane = if is_blocking {
            &self.collectives
        } else {
            &self.nonblocking
        };
        lane.ready_plan(lane.issued.get())
            .filter(|_| !self.is_inter())?;
        Some(|| lane.serving.set(lane.take_ticket().wrapping_add(1)))
    }

    /// The nonblocking form of [`Self::run_one`].
    #[inline(always)]
    pub fn start_one<A: 'static>(
        self: &Rc<Self>,
        arguments: A,
        start: impl Start<A> + 'static,
    ) -> Result<RequestId> {
        let (comm, ticket) = (self.clone(), self.nonblocking.take_ticket());
        self.spawn(async move {
            let channel = comm.channel((LANE_TAGS + ticket % LANE_TAGS) as i32, false);
            comm.nonblocking
                .serve(&comm, ticket, channel, async |turn| {
                    start(&arguments, turn).await
                })
                .await
        })
    }

    /// A barrier that the caller waits for at once. Unless it must go on `serving` other ranks'
    /// requests, it may spin for a moment before it lets the engine run.
    #[inline]
    pub(crate) async fn prompt_barrier(&self, serving: bool) -> Result<()> {
        let ticket = self.collectives.take_ticket();
        let channel = self.channel((ticket % LANE_TAGS) as i32, !serving);
        self.collectives
            .serve(self, ticket, channel, async |turn| turn.barrier().await)
            .await
    }

    /// A barrier for the end of the job or of a window, which sets nothing up.
    pub(crate) async fn last_barrier(&self) -> Result<()> {
        Peers::new(self.channel(FINALIZE_TAG, true), self.group(), self.rank())
            .dissemination_barrier()
            .await
    }

    /// Makes a persistent request that runs `body` whenever it is started.
    pub fn prepare_collective(
        self: &Rc<Self>,
        body: impl AsyncFn(&Turn) -> Result<()> + 'static,
    ) -> Result<RequestId> {
        let tag = self.collectives.take_persistent_tag();
        let request = Rc::new((self.clone(), Lane::default(), body));
        self.persistent(move || {
            let request = request.clone();
            async move {
                let (comm, lane, body) = &*request;
                lane.serve(comm, lane.take_ticket(), comm.channel(tag, false), body)
                    .await
            }
        })
    }
}
