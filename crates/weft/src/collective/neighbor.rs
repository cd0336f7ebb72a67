//! Neighbourhood collectives (MPI 5.0, 8.6).

use weft_core::coll::Blocks;

use super::blocks::{received, sent};
use crate::data::items_in;
use crate::{Buffer, Comm, Data, Part, Result};

/// # Collectives among neighbours
///
/// These need a [`Cartesian`](crate::Cartesian) grid or [`with_neighbors`](Self::with_neighbors).
/// There is a block for each neighbour. One that lies beyond a grid's edge is left as it is.
///
/// ```
/// # weft::launch(3, |world| {
/// let line = world.cartesian([3], [false])?;
/// let mut around = [9; 2];
/// line.neighbor_all_gather(&line.rank(), &mut around)?;
/// assert_eq!(around, [[9, 1], [0, 2], [1, 9]][line.rank()]);
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
impl Comm {
    /// `blocks` is given the numbers of destinations and of sources.
    #[inline(always)]
    fn exchange(
        &self,
        name: &'static str,
        blocks: impl FnOnce(usize, usize) -> Result<(Blocks, Blocks)>,
    ) -> Result<()> {
        self.call(name, |comm| {
            let neighbors = comm.neighbors()?;
            let (send, receive) = blocks(neighbors.destinations.len(), neighbors.sources.len())?;
            // SAFETY: the blocks are borrowed until this returns, and there is one for each edge.
            unsafe { comm.run_neighbor_exchange(&send, &receive) }
        })
    }

    /// Sends `send` to each neighbour, and receives a block from each (`MPI_Neighbor_allgather`).
    #[inline]
    pub fn neighbor_all_gather<T: Data>(
        &self,
        send: &(impl Buffer<Item = T> + ?Sized),
        receive: &mut [T],
    ) -> Result<()> {
        let send = send.raw();
        self.exchange("neighbor_all_gather", |_, sources| {
            let receive = received(receive).even(sources, items_in::<T>(send.len()))?;
            Ok((Blocks::repeat(&send), receive))
        })
    }

    /// Sends a block to each neighbour, and receives one from each (`MPI_Neighbor_alltoall`).
    #[inline]
    pub fn neighbor_all_to_all<T: Data>(&self, send: &[T], receive: &mut [T]) -> Result<()> {
        self.exchange("neighbor_all_to_all", |destinations, sources| {
            Ok((
                sent(send).divided(destinations)?,
                received(receive).divided(sources)?,
            ))
        })
    }

    /// As [`neighbor_all_to_all`](Self::neighbor_all_to_all), with blocks of different lengths
    /// (`MPI_Neighbor_alltoallv`).
    pub fn neighbor_all_to_all_varying<T: Data>(
        &self,
        send: &[T],
        send_parts: &[impl Part],
        receive: &mut [T],
        receive_parts: &[impl Part],
    ) -> Result<()> {
        self.exchange("neighbor_all_to_all_varying", |destinations, sources| {
            Ok((
                sent(send).listed(destinations, send_parts)?,
                received(receive).listed(sources, receive_parts)?,
            ))
        })
    }
}
