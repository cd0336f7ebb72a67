//! The three ways to run a collective.

use weft_core::coll::{Blocks, Turn};

use crate::prelude::*;

pub trait Form {
    type Output;

    fn run(
        self,
        comm: &Rc<Comm>,
        body: impl AsyncFn(&Turn) -> Result<()> + 'static,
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

    #[inline(always)]
    fn run(self, comm: &Rc<Comm>, body: impl AsyncFn(&Turn) -> Result<()> + 'static) -> Result<()> {
        comm.run_collective(&body)
    }

    #[inline]
    fn exchange_with_neighbors(self, comm: &Rc<Comm>, send: Blocks, receive: Blocks) -> Result<()> {
        // SAFETY: see the parent module.
        comm.engine()
            .block_on(unsafe { comm.neighbor_exchange(&send, &receive) })
    }
}

impl Form for Nonblocking {
    type Output = RequestId;

    #[inline(always)]
    fn run(
        self,
        comm: &Rc<Comm>,
        body: impl AsyncFn(&Turn) -> Result<()> + 'static,
    ) -> Result<RequestId> {
        comm.spawn(comm.collective(body))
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

    fn run(
        self,
        comm: &Rc<Comm>,
        body: impl AsyncFn(&Turn) -> Result<()> + 'static,
    ) -> Result<RequestId> {
        comm.prepare_collective(body)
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
