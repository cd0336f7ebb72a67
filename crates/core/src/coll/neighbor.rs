//! Neighbourhood collectives (MPI 5.0, 8.6 to 8.8).
//!
//! All of them send block `i` to the `i`th destination and receive block `i` from the `i`th source.
//! They bypass the lane, so that a halo exchange overtakes a reduction that is still under way.

use std::rc::Rc;

use super::Blocks;
use super::lane::NEIGHBOR_TAG;
use super::team::{Channel, Peers, Transfers};
use crate::{Comm, RequestId, Result};

impl Comm {
    /// Exchanges blocks with the neighbours. The call takes its place in the order at the first poll.
    ///
    /// # Safety
    /// The blocks must be valid until the future ends, and it must be run to its end.
    #[inline]
    pub async unsafe fn neighbor_exchange(&self, send: &Blocks, receive: &Blocks) -> Result<()> {
        let channel = self.channel(NEIGHBOR_TAG, false);
        self.post_to_neighbors(channel, send, receive)?
            .finish()
            .await
    }

    /// The blocking form of [`Self::neighbor_exchange`].
    ///
    /// # Safety
    /// The blocks must be valid.
    #[inline]
    pub unsafe fn run_neighbor_exchange(&self, send: &Blocks, receive: &Blocks) -> Result<()> {
        let channel = self.channel(NEIGHBOR_TAG, true);
        let mut transfers = self.post_to_neighbors(channel, send, receive)?;
        match transfers.is_empty() {
            true => Ok(()),
            false => self.engine().block_on(transfers.finish()),
        }
    }

    /// Makes a persistent request for an exchange with the neighbours.
    ///
    /// # Safety
    /// The blocks must be valid whenever the request is active.
    pub unsafe fn prepare_neighbor_exchange(
        self: &Rc<Self>,
        send: Blocks,
        receive: Blocks,
    ) -> Result<RequestId> {
        let tag = self.collectives.take_persistent_tag();
        let request = Rc::new((self.clone(), send, receive));
        self.persistent(move || {
            let request = request.clone();
            async move {
                let (comm, send, receive) = &*request;
                comm.post_to_neighbors(comm.channel(tag, false), send, receive)?
                    .finish()
                    .await
            }
        })
    }

    #[inline(always)]
    fn post_to_neighbors<'a>(
        &'a self,
        channel: Channel<'a>,
        send: &Blocks,
        receive: &Blocks,
    ) -> Result<Transfers<'a>> {
        let neighbors = self.neighbors()?;
        let peers = Peers::new(channel, self.group(), self.rank());
        let mut transfers = Transfers::default();
        // Sends go first: the receives are posted while they travel.
        for (block, rank) in neighbors
            .outgoing()
            .filter(|&(block, _)| send.len_of(block as u32) > 0)
        {
            transfers.push(peers.start_send(rank, send.get(block as u32)));
        }
        for (block, rank) in neighbors
            .incoming()
            .filter(|&(block, _)| receive.len_of(block as u32) > 0)
        {
            let block = receive.get(block as u32);
            if !(transfers.is_empty() && peers.receive_at_once(rank, &block)) {
                transfers.push(peers.start_receive(rank, block));
            }
        }
        Ok(transfers)
    }
}
