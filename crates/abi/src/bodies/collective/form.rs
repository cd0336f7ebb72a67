//! The three ways to run a collective.

use weft_core::coll::{Blocks, Start};

use crate::prelude::*;

pub trait Form {
    type Output;
    /// The arguments are then needed no longer than the program must keep them anyway.
    const ENDS_IN_THE_CALL: bool = false;

    fn run<A: 'static>(
        self,
        comm: &Rc<Comm>,
        arguments: A,
        start: impl Start<A> + 'static,
    ) -> Result<Self::Output>;

    fn exchange_with_neighbors(
        self,
        comm: &Rc<Comm>,
        send: Blocks,
        receive: Blocks,
    ) -> Result<Self::Output>;
}

pub struct Blocking;
pub struct Nonblocking;
pub struct Persistent;

impl Form for Blocking {
    type Output = ();
    const ENDS_IN_THE_CALL: bool = true;

    #[inline(always)]
    fn run<A: 'static>(
        self,
        comm: &Rc<Comm>,
        arguments: A,
        start: impl Start<A> + 'static,
    ) -> Result<()> {
        comm.run_one(&arguments, start)
    }

    #[inline]
    fn exchange_with_neighbors(self, comm: &Rc<Comm>, send: Blocks, receive: Blocks) -> Result<()> {
        // SAFETY: see the parent module.
        unsafe { comm.run_neighbor_exchange(&send, &receive) }
    }
}

impl Form for Nonblocking {
    type Output = RequestId;

    #[inline(always)]
    fn run<A: 'static>(
        self,
        comm: &Rc<Comm>,
        arguments: A,
        start: impl Start<A> + 'static,
    ) -> Result<RequestId> {
        comm.start_one(arguments, start)
    }

    fn exchange_with_neighbors(
        self,
        comm: &Rc<Comm>,
        send: Blocks,
        receive: Blocks,
    ) -> Result<RequestId> {
        let owned = comm.clone();
        // SAFETY: see the parent module.
        comm.spawn(async move { unsafe { owned.neighbor_exchange(&send, &receive) }.await })
    }
}

impl Form for Persistent {
    type Output = RequestId;

    fn run<A: 'static>(
        self,
        comm: &Rc<Comm>,
        arguments: A,
        start: impl Start<A> + 'static,
    ) -> Result<RequestId> {
        comm.prepare_collective(async move |turn| start(&arguments, turn).await)
    }

    fn exchange_with_neighbors(
        self,
        comm: &Rc<Comm>,
        send: Blocks,
        receive: Blocks,
    ) -> Result<RequestId> {
        // SAFETY: see the parent module.
        unsafe { comm.prepare_neighbor_exchange(send, receive) }
    }
}
