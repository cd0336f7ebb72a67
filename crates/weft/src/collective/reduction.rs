//! Reductions and scans.

use weft_core::coll::{Partition, Prefix};
use weft_core::error;

use super::blocks::sent;
use crate::buffer::sealed::Readable;
use crate::buffer::{Raw, UNUSED};
use crate::data::items_in;
use crate::op::Operation;
use crate::{Buffer, BufferMut, Comm, Data, Kind, Request, Result, Scope};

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
/// let (mut own, mut more) = (0, vec![0; world.rank()]);
/// world.reduce(&1, &mut own, Sum, 2)?;
/// assert_eq!(own, [0, 0, 3][world.rank()]);
/// world.reduce_scatter(&[1, 2, 3], &mut own, Sum)?;
/// assert_eq!(own, [3, 6, 9][world.rank()]);
/// world.reduce_scatter_varying(&[1, 2, 2], &[0, 1, 2], &mut more, Sum)?;
/// assert_eq!(more, vec![3 * world.rank(); world.rank()]);
///
/// let [mut a, mut b, mut c, mut d] = [0; 4];
/// weft::scope(|scope| {
///     world.start_reduce(scope, &1, &mut a, Sum, 0)?;
///     world.start_all_reduce(scope, &1, &mut b, Sum)?;
///     world.start_reduce_scatter(scope, &[1; 3], &mut c, Sum)?;
///     world.start_reduce_scatter_varying(scope, &[1; 3], &[1; 3], &mut d, Sum).map(drop)
/// })?;
/// assert_eq!([a, b, c, d], [[3, 0, 0][world.rank()], 3, 3, 3]);
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
impl<K: Kind> Comm<K> {
    collectives! {
        /// Leaves the result in the root's `receive`. The others' is not used (`MPI_Reduce`).
        fn reduce / start_reduce<T>(
            comm, send: &'b (impl Buffer<Item = T> + ?Sized),
            receive: &'b mut (impl BufferMut<Item = T> + ?Sized), op: impl Operation<T>, root: K::Root,
        ) unless { send.is_void() && receive.is_void() && comm.role(root).is_ok() } {
            let role = comm.role(root)?;
            let buffers = match (role.is_member, role.is_root) {
                (true, true) => pair(send, receive)?,
                (true, false) => (send.raw(), UNUSED),
                (false, true) => (UNUSED, receive.raw_mut()),
                (false, false) => (UNUSED, UNUSED),
            };
            (buffers, op.bind()?, role.root)
        } => |((send, receive), op, root), turn| turn.reduce(send, receive, op, *root);

        /// Leaves the result in every rank's `receive` (`MPI_Allreduce`).
        fn all_reduce / start_all_reduce<T>(
            _comm, send: &'b (impl Buffer<Item = T> + ?Sized),
            receive: &'b mut (impl BufferMut<Item = T> + ?Sized), op: impl Operation<T>,
        ) unless { send.is_void() && receive.is_void() } {
            (pair(send, receive)?, op.bind()?)
        } => |((send, receive), op), turn| turn.allreduce(send, receive, op);

        /// Leaves block `i` of the result in the `receive` of rank `i` (`MPI_Reduce_scatter_block`).
        fn reduce_scatter / start_reduce_scatter<T>(
            comm, send: &'b [T], receive: &'b mut (impl BufferMut<Item = T> + ?Sized),
            op: impl Operation<T>,
        ) unless { send.is_empty() && receive.is_void() } {
            let receive = receive.raw_mut();
            sent(send).even(comm.size(), items_in::<T>(receive.len()))?;
            (Partition::equal(receive.len()), send.raw(), receive, op.bind()?)
        } => |(parts, send, receive, op), turn| turn.reduce_scatter(send, receive, parts, op);

        /// As [`reduce_scatter`](Self::reduce_scatter), with blocks of different lengths
        /// (`MPI_Reduce_scatter`).
        fn reduce_scatter_varying / start_reduce_scatter_varying<T>(
            comm, send: &'b [T], counts: &[usize],
            receive: &'b mut (impl BufferMut<Item = T> + ?Sized), op: impl Operation<T>,
        ) {
            sent(send).check(comm.size(), counts)?;
            let parts = Partition::listed(counts.iter().map(|count| count * T::PACKED_SIZE));
            (parts, send.raw(), result(receive, counts[comm.rank()])?, op.bind()?)
        } => |(parts, send, receive, op), turn| turn.reduce_scatter(send, receive, parts, op);
    }
}

/// # Reductions within one group
///
/// ```
/// use weft::op::Sum;
///
/// # weft::launch(3, |world| {
/// let [mut total, mut end, mut start] = [10, 0, 0];
/// world.all_reduce_in_place(&mut total, Sum)?;
/// world.scan(&10, &mut end, Sum)?;
/// world.exclusive_scan(&10, &mut start, Sum)?;
/// assert_eq!([total, start, end], [30, 10 * world.rank(), 10 * world.rank() + 10]);
///
/// let mut again = [10, 0, 0];
/// let [a, b, c] = again.each_mut();
/// weft::scope(|scope| {
///     world.start_all_reduce_in_place(scope, a, Sum)?;
///     world.start_scan(scope, &10, b, Sum)?;
///     world.start_exclusive_scan(scope, &10, c, Sum).map(drop)
/// })?;
/// assert_eq!(again, [total, end, start]);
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
        /// Replaces every rank's `buffer` with the result.
        fn all_reduce_in_place / start_all_reduce_in_place<T>(
            _comm, buffer: &'b mut (impl BufferMut<Item = T> + ?Sized), op: impl Operation<T>,
        ) unless { buffer.is_void() } {
            (buffer.raw_mut(), op.bind()?)
        } => |(buffer, op), turn| turn.allreduce(buffer, buffer, op);

        /// Gives each rank the result over the ranks up to and including it (`MPI_Scan`).
        fn scan / start_scan<T>(
            _comm, send: &'b (impl Buffer<Item = T> + ?Sized),
            receive: &'b mut (impl BufferMut<Item = T> + ?Sized), op: impl Operation<T>,
        ) unless { send.is_void() && receive.is_void() } {
            (pair(send, receive)?, op.bind()?)
        } => |((send, receive), op), turn| turn.scan(send, receive, op, Prefix::Inclusive);

        /// Gives each rank the result over the ranks before it. Rank 0's `receive` stays as it is
        /// (`MPI_Exscan`).
        fn exclusive_scan / start_exclusive_scan<T>(
            comm, send: &'b (impl Buffer<Item = T> + ?Sized),
            receive: &'b mut (impl BufferMut<Item = T> + ?Sized), op: impl Operation<T>,
        ) unless { send.is_void() && receive.is_void() } {
            let (send, receive) = pair(send, receive)?;
            (send, if comm.rank() == 0 { UNUSED } else { receive }, op.bind()?)
        } => |(send, receive, op), turn| turn.scan(send, receive, op, Prefix::Exclusive);
    }
}
