//! Reductions and scans.

use weft_core::coll::{Partition, Prefix};
use weft_core::error;

use super::require_counts;
use crate::buffer::Raw;
use crate::buffer::sealed::Readable;
use crate::data::items_in;
use crate::op::Operation;
use crate::{Buffer, BufferMut, Comm, Data, Request, Result, Scope};

const UNUSED: Raw = Raw::bytes(std::ptr::dangling(), 0);

/// `receive`, if it has room for just `count` items.
#[inline(always)]
fn result<T: Data>(receive: &mut (impl BufferMut<Item = T> + ?Sized), count: usize) -> Result<Raw> {
    let receive = receive.raw_mut();
    match items_in::<T>(receive.len()) {
        len if len == count => Ok(receive),
        len => Err(error!(
            Count,
            "receive has {len} items, and the result has {count}"
        )),
    }
}

/// Both buffers, if they are equally long.
#[inline(always)]
fn pair<T: Data>(
    send: &(impl Buffer<Item = T> + ?Sized),
    receive: &mut (impl BufferMut<Item = T> + ?Sized),
) -> Result<(Raw, Raw)> {
    let send = send.raw();
    let receive = result(receive, items_in::<T>(send.len()))?;
    Ok((send, receive))
}

/// # Reductions
///
/// They combine the ranks' buffers item by item, with an operation from [`op`](crate::op).
///
/// ```
/// use weft::op::{Max, Sum};
///
/// # weft::launch(3, |world| {
/// let mut largest = [0.0; 2];
/// world.all_reduce(&[world.rank() as f64, -1.0], &mut largest, Max)?;
/// assert_eq!(largest, [2.0, -1.0]);
///
/// let mut offset = 0;
/// world.exclusive_scan(&10, &mut offset, Sum)?;
/// assert_eq!(offset, 10 * world.rank());
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
impl Comm {
    /// The reduction of each rank's `value`, on every rank.
    #[inline]
    pub fn all_reduce_value<T: Data>(&self, mut value: T, op: impl Operation<T>) -> Result<T> {
        self.all_reduce_in_place(&mut value, op)?;
        Ok(value)
    }

    collectives! {
        /// Leaves the result in the root's `receive`. The others' is not used (`MPI_Reduce`).
        fn reduce / start_reduce<T>(
            comm, send: &'b (impl Buffer<Item = T> + ?Sized),
            receive: &'b mut (impl BufferMut<Item = T> + ?Sized), op: impl Operation<T>, root: usize,
        ) {
            let buffers = comm.at_root(root, || pair(send, receive))?;
            (buffers.unwrap_or_else(|| (send.raw(), UNUSED)), op.bind()?, comm.root(root)?)
        } => |((send, receive), op, root), turn| turn.reduce(send, receive, op, *root);

        /// Leaves the result in every rank's `receive` (`MPI_Allreduce`).
        fn all_reduce / start_all_reduce<T>(
            _comm, send: &'b (impl Buffer<Item = T> + ?Sized),
            receive: &'b mut (impl BufferMut<Item = T> + ?Sized), op: impl Operation<T>,
        ) {
            (pair(send, receive)?, op.bind()?)
        } => |((send, receive), op), turn| turn.allreduce(send, receive, op);

        /// Replaces every rank's `buffer` with the result.
        fn all_reduce_in_place / start_all_reduce_in_place<T>(
            _comm, buffer: &'b mut (impl BufferMut<Item = T> + ?Sized), op: impl Operation<T>,
        ) {
            (buffer.raw_mut(), op.bind()?)
        } => |(buffer, op), turn| turn.allreduce(buffer, buffer, op);

        /// Leaves block `i` of the result in the `receive` of rank `i` (`MPI_Reduce_scatter_block`).
        fn reduce_scatter / start_reduce_scatter<T>(
            comm, send: &'b [T], receive: &'b mut (impl BufferMut<Item = T> + ?Sized),
            op: impl Operation<T>,
        ) {
            let receive = receive.raw_mut();
            super::sent(send).even(comm.size(), items_in::<T>(receive.len()))?;
            (Partition::equal(receive.len()), send.raw(), receive, op.bind()?)
        } => |(parts, send, receive, op), turn| turn.reduce_scatter(send, receive, parts, op);

        /// As [`reduce_scatter`](Self::reduce_scatter), with blocks of different lengths
        /// (`MPI_Reduce_scatter`).
        fn reduce_scatter_varying / start_reduce_scatter_varying<T>(
            comm, send: &'b [T], counts: &[usize],
            receive: &'b mut (impl BufferMut<Item = T> + ?Sized), op: impl Operation<T>,
        ) {
            require_counts("send", send.len(), comm.size(), counts)?;
            let parts = Partition::listed(counts.iter().map(|count| count * T::PACKED_SIZE));
            (parts, send.raw(), result(receive, counts[comm.rank()])?, op.bind()?)
        } => |(parts, send, receive, op), turn| turn.reduce_scatter(send, receive, parts, op);

        /// Gives each rank the result over the ranks up to and including it (`MPI_Scan`).
        fn scan / start_scan<T>(
            _comm, send: &'b (impl Buffer<Item = T> + ?Sized),
            receive: &'b mut (impl BufferMut<Item = T> + ?Sized), op: impl Operation<T>,
        ) {
            (pair(send, receive)?, op.bind()?)
        } => |((send, receive), op), turn| turn.scan(send, receive, op, Prefix::Inclusive);

        /// Gives each rank the result over the ranks before it. Rank 0's `receive` stays as it is
        /// (`MPI_Exscan`).
        fn exclusive_scan / start_exclusive_scan<T>(
            comm, send: &'b (impl Buffer<Item = T> + ?Sized),
            receive: &'b mut (impl BufferMut<Item = T> + ?Sized), op: impl Operation<T>,
        ) {
            let (send, receive) = pair(send, receive)?;
            (send, if comm.rank() == 0 { UNUSED } else { receive }, op.bind()?)
        } => |(send, receive, op), turn| turn.scan(send, receive, op, Prefix::Exclusive);
    }
}
