//! Nonblocking calls that own their buffers, as futures for any executor.
//!
//! # Safety
//!
//! Every `unsafe` block here hands the engine the items of a `Vec` that a [`Pending`] then holds.
//! They do not move with it, and it frees or returns them only once the operation is complete.

use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Context, Poll, Waker};

use weft_core::{Mode, RequestId, error};

use crate::buffer::Raw;
use crate::buffer::sealed::Writable;
use crate::comm::Inner;
use crate::op::Operation;
use crate::rank::{Stay, finish, inside};
use crate::scope::is_pending;
use crate::{Comm, Data, Destination, Result, Source, Status, Tag};

/// A future asks to be polled again this often before it leaves the waiting to the watcher.
const EAGER_POLLS: u32 = 1000;

/// An operation that owns its buffer. Awaiting it gives the buffer back, with a receive's status.
///
/// The operation is under way from the start, and needs no particular executor. Dropping a receive
/// cancels it, or discards its message if it has one. Other operations go on when dropped. One
/// that is unfinished when [`run`](crate::run) returns gives an error.
///
/// ```
/// # weft::launch(2, |world| futures_lite::future::block_on(async {
/// let peer = 1 - world.rank();
/// let sending = world.send_owned(vec![world.rank(); 3], peer, 0)?;
/// let (received, _) = world.receive_owned(vec![9; 3], peer, 0)?.await?;
/// sending.await?;
/// assert_eq!(received, [peer; 3]);
/// # Ok::<_, weft::Error>(()) })).unwrap();
/// ```
#[must_use = "dropping a receive cancels it"]
pub struct Pending<T: Data> {
    /// Taken once the operation is complete.
    state: Option<(RequestId, ManuallyDrop<Vec<T>>)>,
    is_receive: bool,
    polls: u32,
}

/// # Calls that can be awaited
impl Comm {
    fn own<T: Data>(
        &self,
        name: &'static str,
        mut items: Vec<T>,
        start: impl FnOnce(&Inner, Raw) -> Result<RequestId>,
    ) -> Result<Pending<T>> {
        let request = self.call(name, |comm| start(comm, items.raw_mut()))?;
        Ok(Pending {
            state: Some((request, ManuallyDrop::new(items))),
            is_receive: false,
            polls: 0,
        })
    }

    /// Starts a [`send`](Self::send) of `data`.
    pub fn send_owned<T: Data>(
        &self,
        data: Vec<T>,
        dest: impl Into<Destination>,
        tag: i32,
    ) -> Result<Pending<T>> {
        let dest = dest.into().0;
        // SAFETY: see the module.
        self.own("send_owned", data, |comm, data| unsafe {
            comm.start_send(data, dest, tag, Mode::Standard)
        })
    }

    /// Starts a [`receive`](Self::receive) into `buffer`, which keeps its length.
    pub fn receive_owned<T: Data>(
        &self,
        buffer: Vec<T>,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Pending<T>> {
        let (source, tag) = (source.into().0, tag.into().0);
        // SAFETY: see the module.
        let mut pending = self.own("receive_owned", buffer, |comm, buffer| unsafe {
            comm.start_receive(buffer, source, tag)
        })?;
        pending.is_receive = true;
        Ok(pending)
    }

    /// Starts a [`broadcast`](Self::broadcast) of `buffer`.
    pub fn broadcast_owned<T: Data>(&self, buffer: Vec<T>, root: usize) -> Result<Pending<T>> {
        self.own("broadcast_owned", buffer, |comm, buffer| {
            // SAFETY: see the module.
            comm.start_one((buffer, self.root(root)?), |(buffer, root), turn| unsafe {
                turn.bcast(buffer, *root)
            })
        })
    }

    /// Starts an [`all_reduce_in_place`](Self::all_reduce_in_place) of `buffer`.
    pub fn all_reduce_owned<T: Data>(
        &self,
        buffer: Vec<T>,
        op: impl Operation<T>,
    ) -> Result<Pending<T>> {
        self.own("all_reduce_owned", buffer, |comm, buffer| {
            // SAFETY: see the module.
            comm.start_one((buffer, op.bind()?), |(buffer, op), turn| unsafe {
                turn.allreduce(buffer, buffer, op)
            })
        })
    }
}

impl<T: Data> Pending<T> {
    /// Blocks this thread until the operation is complete.
    pub fn wait(mut self) -> Result<(Vec<T>, Status)> {
        self.conclude()
    }

    fn conclude(&mut self) -> Result<(Vec<T>, Status)> {
        let (request, items) = self.state.take().expect("it has not ended before");
        finish("wait", |stay| {
            if !stay.is_running() && is_pending(stay.engine(), request) {
                // The engine still has the items, so they are leaked.
                return Err(error!(Other, "still unfinished after weft::run"));
            }
            let completion = stay.engine().wait(request)?;
            let items = ManuallyDrop::into_inner(items);
            Ok((items, Status::new(completion.into_result()?)))
        })
    }
}

impl<T: Data> Unpin for Pending<T> {}

impl<T: Data> Future for Pending<T> {
    type Output = Result<(Vec<T>, Status)>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let (request, _) = *self.state.as_ref().expect("it has not ended before");
        let goes_on = inside(|stay| {
            stay.is_running() && {
                stay.engine().progress();
                is_pending(stay.engine(), request)
            }
        });
        if !goes_on {
            return Poll::Ready(self.conclude());
        }
        self.polls = self.polls.saturating_add(1);
        if self.polls < EAGER_POLLS || !watch(request, context.waker().clone()) {
            context.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

impl<T: Data> Drop for Pending<T> {
    fn drop(&mut self) {
        let Some((request, items)) = self.state.take() else {
            return;
        };
        inside(|stay| {
            let engine = stay.engine().clone();
            if self.is_receive {
                // It fails only for a request that is not live.
                let _ = engine.cancel(request);
            }
            stay.engine().detach(async move {
                let _ = engine.completion(request).await;
                drop(ManuallyDrop::into_inner(items));
            });
        });
    }
}

static WATCHED: Mutex<Vec<(RequestId, Waker)>> = Mutex::new(Vec::new());
static MORE_TO_WATCH: Condvar = Condvar::new();

/// Taken inside the gate or outside, but never held while entering.
fn watched() -> MutexGuard<'static, Vec<(RequestId, Waker)>> {
    WATCHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Has a thread wait in the engine and wake the future, so that the executor can sleep. False if
/// there is no such thread, or the rank has left its job.
fn watch(request: RequestId, waker: Waker) -> bool {
    static HAS_WATCHER: OnceLock<bool> = OnceLock::new();
    let thread = || std::thread::Builder::new().name("weft-futures".into());
    if !*HAS_WATCHER.get_or_init(|| thread().spawn(wake_for_ever).is_ok()) {
        return false;
    }
    let mut list = watched();
    let _earlier = Vec::from_iter(list.extract_if(.., |(other, _)| *other == request));
    list.push((request, waker));
    drop(list);
    MORE_TO_WATCH.notify_one();
    // Leaving the gate wakes the watcher, which may have missed the end of this request.
    inside(Stay::is_running)
}

fn wake_for_ever() {
    let take_ended = |stay: &Stay| {
        let (engine, mut ended) = (stay.engine(), Vec::new());
        engine.set_call("a future");
        engine.wait_until(|| {
            let has_ended =
                |it: &mut (RequestId, Waker)| !stay.is_running() || !is_pending(engine, it.0);
            ended.extend(watched().extract_if(.., has_ended));
            !ended.is_empty() || !stay.is_running()
        });
        ended
    };
    loop {
        drop(MORE_TO_WATCH.wait_while(watched(), |list| list.is_empty()));
        let ended = inside(take_ended);
        if ended.is_empty() {
            return;
        }
        ended.into_iter().for_each(|(_, waker)| waker.wake());
    }
}
