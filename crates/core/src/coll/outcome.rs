//! What starting a collective gives.

use std::pin::Pin;
use std::task::{Context, Poll};

use crate::Result;

/// A collective runs as far as it can when it is called. A short one on a node often ends there,
/// and then has cost neither an allocation nor a future.
#[must_use]
pub enum Outcome<'a> {
    Done(Result<()>),
    Later(Pin<Box<dyn Future<Output = Result<()>> + 'a>>),
}

impl<'a> Outcome<'a> {
    pub const DONE: Self = Self::Done(Ok(()));

    /// Takes a closure so that the future, which may be large, is not built in the caller's frame.
    #[inline(never)]
    pub(super) fn later<F: Future<Output = Result<()>> + 'a>(rest: impl FnOnce() -> F) -> Self {
        Self::Later(Box::pin(rest()))
    }
}

impl Future for Outcome<'_> {
    type Output = Result<()>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        match self.get_mut() {
            Self::Done(result) => Poll::Ready(std::mem::replace(result, Ok(()))),
            Self::Later(rest) => rest.as_mut().poll(context),
        }
    }
}
