//! A send or receive as a future, for the algorithms that are built on messages.

use std::pin::Pin;
use std::task::Poll;

use super::Phase;
use super::table::Waiter;
use crate::{Engine, RequestId, Result};

/// A transfer that has started. It gives the number of bytes received.
///
/// Dropping it gives its buffer back: a receive is withdrawn or discarded, and a send goes on from
/// a copy.
#[must_use]
pub struct Transfer<'a> {
    engine: &'a Engine,
    /// The request, or none if there is nothing left to wait for.
    state: Result<Option<RequestId>>,
}

impl<'a> Transfer<'a> {
    #[inline(always)]
    pub(crate) fn new(engine: &'a Engine, state: Result<Option<RequestId>>) -> Self {
        Self { engine, state }
    }

    /// The request, for a task to await, unless the transfer has ended already.
    pub(crate) fn into_pending(mut self) -> Result<Option<RequestId>> {
        let engine = self.engine;
        match std::mem::replace(&mut self.state, Ok(None))? {
            Some(id) if engine.exchange.borrow_mut().requests[id].phase == Phase::Complete => {
                engine.finish(id).into_result().map(|_| None)
            }
            pending => Ok(pending),
        }
    }

    /// Whether it ended as it started, as a short send does.
    #[inline(always)]
    pub(crate) fn has_succeeded(&self) -> bool {
        matches!(self.state, Ok(None))
    }

    pub(crate) fn pending(engine: &'a Engine, id: RequestId) -> Self {
        Self::new(engine, Ok(Some(id)))
    }
}

impl Future for Transfer<'_> {
    type Output = Result<usize>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, _: &mut std::task::Context<'_>) -> Poll<Self::Output> {
        let engine = self.engine;
        if let Ok(Some(id)) = self.state {
            let request = &mut engine.exchange.borrow_mut().requests[id];
            if request.phase != Phase::Complete {
                request.waiter = engine.tasks.await_transfer().map(Waiter::Task);
                return Poll::Pending;
            }
        }
        Poll::Ready(match std::mem::replace(&mut self.state, Ok(None))? {
            Some(id) => engine.finish(id).into_result().map(|status| status.bytes),
            None => Ok(0),
        })
    }
}

impl Drop for Transfer<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Ok(Some(id)) = self.state {
            self.engine.disown(id);
            self.engine.abandon(id);
        }
    }
}
