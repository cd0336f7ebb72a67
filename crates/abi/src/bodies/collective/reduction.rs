//! Reductions and scans (MPI 5.0, 6.9 to 6.11).

use weft_core::coll::{Outcome, Partition, Prefix, Reduction};

use super::form::Form;
use super::{Rooted, is_in_place, refuse_alias};
use crate::prelude::*;

const IGNORED: Buffer = Buffer::bytes(std::ptr::null(), 0);

/// The input of `count` elements: at `send`, or at `receive` for a call in place.
#[inline(always)]
fn input(
    send: Address,
    receive: Address,
    output: &Buffer,
    count: usize,
    datatype: &Datatype,
    comm: &Comm,
) -> Result<Buffer> {
    if is_in_place(send, comm) {
        return receive.buffer(count, datatype);
    }
    let input = send.buffer(count, datatype)?;
    refuse_alias(&input, output)?;
    Ok(input)
}

#[inline]
pub fn reduce<F: Form>(
    _: &Call,
    form: F,
    send: Address,
    receive: Address,
    count: Int,
    datatype: &Handle<Datatype>,
    op: &Handle<Op>,
    root: Int,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    let Rooted {
        root,
        is_root,
        is_member,
    } = Rooted::new(root, comm)?;
    if !is_root && !is_member {
        return form.run(comm, (), |(), _| Outcome::DONE);
    }
    let reduction = Reduction::new(op.get()?.bind(datatype)?)?;
    let (count, datatype) = (count.get()?, datatype.get()?);
    let output = if is_root {
        receive.buffer(count, datatype)?
    } else {
        IGNORED
    };
    let input = match (is_root, is_member) {
        (true, true) => input(send, receive, &output, count, datatype, comm)?,
        (false, _) => send.buffer(count, datatype)?,
        (true, false) => IGNORED,
    };
    // SAFETY: see the parent module.
    unsafe {
        form.run(
            comm,
            (input, output, reduction, root),
            |(input, output, reduction, root), turn| turn.reduce(input, output, reduction, *root),
        )
    }
}

#[inline]
pub fn allreduce<F: Form>(
    _: &Call,
    form: F,
    send: Address,
    receive: Address,
    count: usize,
    datatype: &Handle<Datatype>,
    op: &Op,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    let reduction = Reduction::new(op.bind(datatype)?)?;
    let datatype = datatype.get()?;
    let output = receive.buffer(count, datatype)?;
    let input = input(send, receive, &output, count, datatype, comm)?;
    // SAFETY: see the parent module.
    unsafe {
        form.run(
            comm,
            (input, output, reduction),
            |(input, output, reduction), turn| turn.allreduce(input, output, reduction),
        )
    }
}

#[inline]
pub fn reduce_scatter_block<F: Form>(
    _: &Call,
    form: F,
    send: Address,
    receive: Address,
    count: usize,
    datatype: &Handle<Datatype>,
    op: &Op,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    let reduction = Reduction::new(op.bind(datatype)?)?;
    let datatype = datatype.get()?;
    let output = receive.buffer(count, datatype)?;
    let input = input(
        send,
        receive,
        &output,
        count.saturating_mul(comm.size() as usize),
        datatype,
        comm,
    )?;
    let partition = Partition::equal(output.len());
    // SAFETY: see the parent module.
    unsafe {
        form.run(
            comm,
            (input, output, partition, reduction),
            |(input, output, partition, reduction), turn| {
                turn.reduce_scatter(input, output, partition, reduction)
            },
        )
    }
}

#[inline]
pub fn reduce_scatter<F: Form>(
    _: &Call,
    form: F,
    send: Address,
    receive: Address,
    counts: Ints,
    datatype: &Handle<Datatype>,
    op: &Op,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    let reduction = Reduction::new(op.bind(datatype)?)?;
    let datatype = datatype.get()?;
    let counts: smallvec::SmallVec<[usize; 8]> =
        counts.iter(comm.size() as usize)?.collect::<Result<_>>()?;
    let total = counts
        .iter()
        .fold(0, |total, &count| usize::saturating_add(total, count));
    let output = receive.buffer(counts[comm.rank() as usize], datatype)?;
    let input = input(send, receive, &output, total, datatype, comm)?;
    let partition = Partition::listed(counts.iter().map(|count| count * datatype.size()));
    // SAFETY: see the parent module.
    unsafe {
        form.run(
            comm,
            (input, output, partition, reduction),
            |(input, output, partition, reduction), turn| {
                turn.reduce_scatter(input, output, partition, reduction)
            },
        )
    }
}

#[inline]
pub fn scan<F: Form>(
    _: &Call,
    form: F,
    prefix: Prefix,
    send: Address,
    receive: Address,
    count: usize,
    datatype: &Handle<Datatype>,
    op: &Op,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    comm.require_intra()?;
    let reduction = Reduction::new(op.bind(datatype)?)?;
    let datatype = datatype.get()?;
    // Rank 0 gets no exclusive prefix. It still refuses one buffer for both, since it would
    // otherwise go on alone into a call that the same code fails on every other rank.
    let is_aliased = receive.pointer == send.pointer && comm.size() > 1;
    let has_result = prefix == Prefix::Inclusive || comm.rank() > 0 || is_aliased;
    let output = if has_result {
        receive.buffer(count, datatype)?
    } else {
        IGNORED
    };
    let input = input(send, receive, &output, count, datatype, comm)?;
    // SAFETY: see the parent module.
    unsafe {
        form.run(
            comm,
            (input, output, reduction, prefix),
            |(input, output, reduction, prefix), turn| turn.scan(input, output, reduction, *prefix),
        )
    }
}
