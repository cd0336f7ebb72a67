//! The collectives that only move data.

use weft_core::coll::Sizes::{Equal, Varying};

use super::blocks::{received, sent};
use crate::{Buffer, BufferMut, Comm, Data, Kind, Part, Request, Result, Scope};

/// # Collectives that move data
///
/// A slice that holds a block for each rank must be exactly that long. Where only the root's is
/// used, the others can pass `&mut []`. In the `varying` forms, a [`Part`] for each rank says where
/// its block lies.
///
/// ```
/// # weft::launch(3, |world| {
/// let (rank, mut own, mut all) = (world.rank(), 0, [0; 3]);
/// world.scatter(&[10, 11, 12], &mut own, 0)?;
/// world.gather(&own, &mut all, 2)?;
/// world.broadcast(&mut all, 2)?;
/// assert_eq!((own, all), (10 + rank, [10, 11, 12]));
/// world.all_to_all(&[rank; 3], &mut all)?;
/// assert_eq!(all, [0, 1, 2]);
///
/// let (mut own, mut counts) = (vec![rank; rank], [0; 3]);
/// world.all_gather(&own.len(), &mut counts)?;
/// world.all_gather_varying(&own, &mut all, &counts)?;
/// assert_eq!(all, [1, 2, 2]);
/// world.scatter_varying(&[7, 8, 8], &counts, &mut own, 0)?;
/// world.gather_varying(&own, &mut all, &counts, 0)?;
/// assert_eq!(all, if rank == 0 { [7, 8, 8] } else { [1, 2, 2] });
/// world.all_to_all_varying(&own.repeat(3), &[rank; 3], &mut all, &counts)?;
/// assert_eq!(all, [7, 8, 8]);
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
///
/// Each has a form that starts it in a [`scope`](crate::scope()).
///
/// ```
/// # weft::launch(2, |world| {
/// let (rank, both, ones) = (world.rank(), [0, 1], [1, 1]);
/// let ([mut a, mut b, mut c], mut pairs) = ([rank; 3], [[9; 2]; 6]);
/// let ([d, e, f, g, h, i], own) = (pairs.each_mut(), [rank; 2]);
/// weft::scope(|scope| {
///     world.start_barrier(scope)?;
///     world.start_broadcast(scope, &mut a, 1)?;
///     world.start_scatter(scope, &ones, &mut b, 0)?;
///     world.start_scatter_varying(scope, &both, &[1..2, 1..2], &mut c, 0)?;
///     world.start_gather(scope, &rank, d, 0)?;
///     world.start_gather_varying(scope, &rank, e, &ones, 0)?;
///     world.start_all_gather(scope, &rank, f)?;
///     world.start_all_gather_varying(scope, &rank, g, &ones)?;
///     world.start_all_to_all(scope, &own, h)?;
///     world.start_all_to_all_varying(scope, &own, &ones, i, &ones).map(drop)
/// })?;
/// assert_eq!([a, b, c], [1; 3]);
/// assert!(pairs[2 * rank..].iter().all(|&pair| pair == both));
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
impl<K: Kind> Comm<K> {
    collectives! {
        /// Waits until all ranks have called it (`MPI_Barrier`).
        fn barrier / start_barrier<>(_comm) {} => |(), turn| turn.barrier();

        /// Copies the root's `buffer` to every rank's (`MPI_Bcast`).
        fn broadcast / start_broadcast<T>(
            comm, buffer: &'b mut (impl BufferMut<Item = T> + ?Sized), root: K::Root,
        ) unless { buffer.is_void() && comm.role(root).is_ok() } {
            (buffer.raw_mut(), comm.role(root)?.root)
        } => |(buffer, root), turn| turn.bcast(buffer, *root);

        /// Collects each rank's `send` in the root's `receive` (`MPI_Gather`).
        fn gather / start_gather<T>(
            comm, send: &'b (impl Buffer<Item = T> + ?Sized), receive: &'b mut [T], root: K::Root,
        ) unless { send.is_void() && receive.is_empty() && comm.role(root).is_ok() } {
            let (send, role) = (send.raw(), comm.role(root)?);
            let blocks = role.at_root(|| received(receive).per_peer(comm, &send))?;
            (role.is_member.then_some(send), blocks, role.root)
        } => |(send, receive, root), turn| turn.gather(send.as_ref(), receive.as_ref(), *root, Equal);

        /// As [`gather`](Self::gather), with blocks of different lengths (`MPI_Gatherv`).
        fn gather_varying / start_gather_varying<T>(
            comm, send: &'b (impl Buffer<Item = T> + ?Sized), receive: &'b mut [T],
            parts: &[impl Part], root: K::Root,
        ) {
            let role = comm.role(root)?;
            let blocks = role.at_root(|| received(receive).listed(comm.peers(), parts))?;
            (role.is_member.then(|| send.raw()), blocks, role.root)
        } => |(send, receive, root), turn| turn.gather(send.as_ref(), receive.as_ref(), *root, Varying);

        /// Deals the blocks of the root's `send` to each rank's `receive` (`MPI_Scatter`).
        fn scatter / start_scatter<T>(
            comm, send: &'b [T], receive: &'b mut (impl BufferMut<Item = T> + ?Sized), root: K::Root,
        ) unless { send.is_empty() && receive.is_void() && comm.role(root).is_ok() } {
            let (receive, role) = (receive.raw_mut(), comm.role(root)?);
            let blocks = role.at_root(|| sent(send).per_peer(comm, &receive))?;
            (blocks, role.is_member.then_some(receive), role.root)
        } => |(send, receive, root), turn| turn.scatter(send.as_ref(), receive.as_ref(), *root, Equal);

        /// As [`scatter`](Self::scatter), with blocks of different lengths (`MPI_Scatterv`).
        fn scatter_varying / start_scatter_varying<T>(
            comm, send: &'b [T], parts: &[impl Part],
            receive: &'b mut (impl BufferMut<Item = T> + ?Sized), root: K::Root,
        ) {
            let role = comm.role(root)?;
            let blocks = role.at_root(|| sent(send).listed(comm.peers(), parts))?;
            (blocks, role.is_member.then(|| receive.raw_mut()), role.root)
        } => |(send, receive, root), turn| turn.scatter(send.as_ref(), receive.as_ref(), *root, Varying);

        /// Collects each rank's `send` in every rank's `receive` (`MPI_Allgather`).
        fn all_gather / start_all_gather<T>(
            comm, send: &'b (impl Buffer<Item = T> + ?Sized), receive: &'b mut [T],
        ) unless { send.is_void() && receive.is_empty() } {
            let send = send.raw();
            (received(receive).per_peer(comm, &send)?, send)
        } => |(receive, send), turn| turn.allgather(Some(send), receive);

        /// As [`all_gather`](Self::all_gather), with blocks of different lengths (`MPI_Allgatherv`).
        fn all_gather_varying / start_all_gather_varying<T>(
            comm, send: &'b (impl Buffer<Item = T> + ?Sized), receive: &'b mut [T], parts: &[impl Part],
        ) {
            (received(receive).listed(comm.peers(), parts)?, send.raw())
        } => |(receive, send), turn| turn.allgather(Some(send), receive);

        /// Sends block `i` of `send` to rank `i`, and receives block `i` from it (`MPI_Alltoall`).
        fn all_to_all / start_all_to_all<T>(comm, send: &'b [T], receive: &'b mut [T])
        unless { send.is_empty() && receive.is_empty() } {
            let send = sent(send).divided(comm.peers())?;
            (received(receive).per_peer(comm, &send.get(0))?, send)
        } => |(receive, send), turn| turn.alltoall(Some(send), receive, Equal);

        /// As [`all_to_all`](Self::all_to_all), with blocks of different lengths (`MPI_Alltoallv`).
        fn all_to_all_varying / start_all_to_all_varying<T>(
            comm, send: &'b [T], send_parts: &[impl Part],
            receive: &'b mut [T], receive_parts: &[impl Part],
        ) {
            let send = sent(send).listed(comm.peers(), send_parts)?;
            (send, received(receive).listed(comm.peers(), receive_parts)?)
        } => |(send, receive), turn| turn.alltoall(Some(send), receive, Varying);
    }
}
