//! Nonblocking calls that own their buffers, as futures for any executor.
//!
//! # Safety
//!
//! Every `unsafe` block here hands the engine the items of a `Vec` that an [`Owner`] then holds.

use std::pin::Pin;
use std::task::{Context, Poll};

use weft_core::Mode;

use crate::op::Operation;
use crate::owner::Owner;
use crate::rank::finish;
use crate::watcher::watch;
use crate::{Comm, Data, Destination, Kind, Result, Source, Status, Tag};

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
    owner: Owner<T>,
    polls: u32,
}

/// # Calls that can be awaited
///
/// Each gives a [`Pending`].
///
/// ```
/// # weft::launch(3, |world| {
/// let sum = world.all_reduce_owned(vec![world.rank()], weft::op::Sum)?;
/// let last = world.broadcast_owned(vec![world.rank()], 2)?;
/// assert_eq!((sum.wait()?.0, last.wait()?.0), (vec![3], vec![2]));
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
impl<K: Kind> Comm<K> {
    /// Starts a [`send`](Self::send) of `data`.
    pub fn send_owned<T: Data>(
        &self,
        data: Vec<T>,
        dest: impl Into<Destination>,
        tag: i32,
    ) -> Result<Pending<T>> {
        let dest = dest.into().0;
        // SAFETY: see the module.
        let owner = Owner::new(self, "send_owned", (data, false), |comm, data| unsafe {
            comm.start_send(data, dest, tag, Mode::Standard)
        });
        owner.map(Pending::new)
    }

    /// Starts a [`receive`](Self::receive) into `buffer`, which keeps its length.
    pub fn receive_owned<T: Data>(
        &self,
        buffer: Vec<T>,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Pending<T>> {
        let (source, tag) = (source.into().0, tag.into().0);
        let owner = Owner::new(self, "receive_owned", (buffer, true), |comm, buffer| {
            // SAFETY: see the module.
            unsafe { comm.start_receive(buffer, source, tag) }
        });
        owner.map(Pending::new)
    }

    /// Starts a [`broadcast`](Self::broadcast) of `buffer`.
    pub fn broadcast_owned<T: Data>(&self, buffer: Vec<T>, root: K::Root) -> Result<Pending<T>> {
        let owner = Owner::new(self, "broadcast_owned", (buffer, false), |comm, buffer| {
            let arguments = (buffer, self.role(root)?.root);
            // SAFETY: see the module.
            comm.start_one(arguments, |(buffer, root), turn| unsafe {
                turn.bcast(buffer, *root)
            })
        });
        owner.map(Pending::new)
    }
}

impl Comm {
    /// Starts an [`all_reduce_in_place`](Self::all_reduce_in_place) of `buffer`, as a [`Pending`].
    pub fn all_reduce_owned<T: Data>(
        &self,
        buffer: Vec<T>,
        op: impl Operation<T>,
    ) -> Result<Pending<T>> {
        let owner = Owner::new(self, "all_reduce_owned", (buffer, false), |comm, buffer| {
            // SAFETY: see the module.
            comm.start_one((buffer, op.bind()?), |(buffer, op), turn| unsafe {
                turn.allreduce(buffer, buffer, op)
            })
        });
        owner.map(Pending::new)
    }
}

impl<T: Data> Pending<T> {
    fn new(owner: Owner<T>) -> Self {
        Self { owner, polls: 0 }
    }

    /// Blocks this thread until the operation is complete.
    pub fn wait(mut self) -> Result<(Vec<T>, Status)> {
        self.conclude()
    }

    fn conclude(&mut self) -> Result<(Vec<T>, Status)> {
        let owner = &mut self.owner;
        finish("wait", |stay| {
            let completion = owner.wait(stay)?;
            owner.request = None;
            let items = std::mem::take(&mut owner.items);
            Ok((items, Status::new(completion.into_result()?)))
        })
    }
}

impl<T: Data> Unpin for Pending<T> {}

impl<T: Data> Future for Pending<T> {
    type Output = Result<(Vec<T>, Status)>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let request = self.owner.request();
        if !self.owner.goes_on() {
            return Poll::Ready(self.conclude());
        }
        self.polls = self.polls.saturating_add(1);
        if self.polls < EAGER_POLLS || !watch(request, context.waker().clone()) {
            context.waker().wake_by_ref();
        }
        Poll::Pending
    }
}
