//! The collectives that only move data.

use weft_core::coll::Sizes::{Equal, Varying};

use super::{received, sent};
use crate::data::items_in;
use crate::{Buffer, BufferMut, Comm, Data, Request, Result, Scope};

/// # Collectives that move data
///
/// A slice that holds a block for each rank must be exactly that long. Where only the root's is
/// used, the others can pass `&mut []`. In the `varying` forms, `counts` gives the length of each
/// rank's block, and the blocks lie back to back.
///
/// ```
/// # weft::launch(3, |world| {
/// let own = vec![world.rank(); world.rank()];
/// let mut counts = [0; 3];
/// world.all_gather(&own.len(), &mut counts)?;
/// let mut all = vec![0; counts.iter().sum()];
/// world.all_gather_varying(&own, &mut all, &counts)?;
/// assert_eq!(all, [1, 2, 2]);
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
impl Comm {
    collectives! {
        /// Waits until all ranks have called it (`MPI_Barrier`).
        fn barrier / start_barrier<>(_comm) {} => |(), turn| turn.barrier();

        /// Copies the root's `buffer` to every rank's (`MPI_Bcast`).
        fn broadcast / start_broadcast<T>(
            comm, buffer: &'b mut (impl BufferMut<Item = T> + ?Sized), root: usize,
        ) {
            (buffer.raw_mut(), comm.root(root)?)
        } => |(buffer, root), turn| turn.bcast(buffer, *root);

        /// Collects each rank's `send` in the root's `receive` (`MPI_Gather`).
        fn gather / start_gather<T>(
            comm, send: &'b (impl Buffer<Item = T> + ?Sized), receive: &'b mut [T], root: usize,
        ) {
            let send = send.raw();
            let blocks = || received(receive).even(comm.size(), items_in::<T>(send.len()));
            (comm.at_root(root, blocks)?, send, comm.root(root)?)
        } => |(receive, send, root), turn| turn.gather(Some(send), receive.as_ref(), *root, Equal);

        /// As [`gather`](Self::gather), with blocks of different lengths (`MPI_Gatherv`).
        fn gather_varying / start_gather_varying<T>(
            comm, send: &'b (impl Buffer<Item = T> + ?Sized), receive: &'b mut [T],
            counts: &[usize], root: usize,
        ) {
            let blocks = || received(receive).listed(comm.size(), counts);
            (comm.at_root(root, blocks)?, send.raw(), comm.root(root)?)
        } => |(receive, send, root), turn| turn.gather(Some(send), receive.as_ref(), *root, Varying);

        /// Deals the blocks of the root's `send` to each rank's `receive` (`MPI_Scatter`).
        fn scatter / start_scatter<T>(
            comm, send: &'b [T], receive: &'b mut (impl BufferMut<Item = T> + ?Sized), root: usize,
        ) {
            let receive = receive.raw_mut();
            let blocks = || sent(send).even(comm.size(), items_in::<T>(receive.len()));
            (comm.at_root(root, blocks)?, receive, comm.root(root)?)
        } => |(send, receive, root), turn| turn.scatter(send.as_ref(), Some(receive), *root, Equal);

        /// As [`scatter`](Self::scatter), with blocks of different lengths (`MPI_Scatterv`).
        fn scatter_varying / start_scatter_varying<T>(
            comm, send: &'b [T], counts: &[usize],
            receive: &'b mut (impl BufferMut<Item = T> + ?Sized), root: usize,
        ) {
            let blocks = || sent(send).listed(comm.size(), counts);
            (comm.at_root(root, blocks)?, receive.raw_mut(), comm.root(root)?)
        } => |(send, receive, root), turn| turn.scatter(send.as_ref(), Some(receive), *root, Varying);

        /// Collects each rank's `send` in every rank's `receive` (`MPI_Allgather`).
        fn all_gather / start_all_gather<T>(
            comm, send: &'b (impl Buffer<Item = T> + ?Sized), receive: &'b mut [T],
        ) {
            let send = send.raw();
            (received(receive).even(comm.size(), items_in::<T>(send.len()))?, send)
        } => |(receive, send), turn| turn.allgather(Some(send), receive);

        /// As [`all_gather`](Self::all_gather), with blocks of different lengths (`MPI_Allgatherv`).
        fn all_gather_varying / start_all_gather_varying<T>(
            comm, send: &'b (impl Buffer<Item = T> + ?Sized), receive: &'b mut [T], counts: &[usize],
        ) {
            (received(receive).listed(comm.size(), counts)?, send.raw())
        } => |(receive, send), turn| turn.allgather(Some(send), receive);

        /// Sends block `i` of `send` to rank `i`, and receives block `i` from it (`MPI_Alltoall`).
        fn all_to_all / start_all_to_all<T>(comm, send: &'b [T], receive: &'b mut [T]) {
            let each = send.len() / comm.size();
            (sent(send).even(comm.size(), each)?, received(receive).even(comm.size(), each)?)
        } => |(send, receive), turn| turn.alltoall(Some(send), receive, Equal);

        /// As [`all_to_all`](Self::all_to_all), with blocks of different lengths (`MPI_Alltoallv`).
        fn all_to_all_varying / start_all_to_all_varying<T>(
            comm, send: &'b [T], send_counts: &[usize], receive: &'b mut [T], receive_counts: &[usize],
        ) {
            let send = sent(send).listed(comm.size(), send_counts)?;
            (send, received(receive).listed(comm.size(), receive_counts)?)
        } => |(send, receive), turn| turn.alltoall(Some(send), receive, Varying);
    }
}
