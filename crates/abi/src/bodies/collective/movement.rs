//! Barrier, broadcast, gathers, scatters and all-to-alls (MPI 5.0, 6.3 to 6.8).

use weft_core::coll::{Blocks, Sizes};

use super::form::Form;
use super::{Rooted, blocks, is_in_place, refuse_alias};
use crate::prelude::*;

#[inline]
pub fn barrier<F: Form>(_: &Call, form: F, comm: &Rc<Comm>) -> Result<F::Output> {
    form.run(comm, (), |(), turn| turn.barrier())
}

#[inline]
pub fn bcast<F: Form>(
    _: &Call,
    form: F,
    data: Address,
    count: Int,
    datatype: &Handle<Datatype>,
    root: Int,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    let Rooted {
        root,
        is_root,
        is_member,
    } = Rooted::new(root, comm)?;
    let buffer = if is_root || is_member {
        blocks::single(data, count, datatype)?
    } else {
        Buffer::bytes(data.pointer, 0)
    };
    // SAFETY: see the parent module.
    unsafe {
        form.run(comm, (buffer, root), |(buffer, root), turn| {
            turn.bcast(buffer, *root)
        })
    }
}

#[inline]
pub fn gather<F: Form>(
    _: &Call,
    form: F,
    send: Address,
    send_count: Int,
    send_type: &Handle<Datatype>,
    receive: Address,
    receive_count: Int,
    receive_type: &Handle<Datatype>,
    root: Int,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    let rooted = Rooted::new(root, comm)?;
    let send = match rooted.has_block(send) {
        true => Some(blocks::single(send, send_count, send_type)?),
        false => None,
    };
    let receive = match rooted.is_root {
        true => Some(blocks::even(
            receive,
            receive_count,
            receive_type,
            comm.peers().size(),
        )?),
        false => None,
    };
    run_gather(form, comm, send, receive, rooted, Sizes::Equal)
}

#[inline]
pub fn gatherv<F: Form>(
    _: &Call,
    form: F,
    send: Address,
    send_count: Int,
    send_type: &Handle<Datatype>,
    receive: Address,
    receive_counts: Ints,
    receive_displacements: Ints,
    receive_type: &Handle<Datatype>,
    root: Int,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    let rooted = Rooted::new(root, comm)?;
    let send = match rooted.has_block(send) {
        true => Some(blocks::single(send, send_count, send_type)?),
        false => None,
    };
    let receive = match rooted.is_root {
        true => Some(blocks::varying::<F>(
            receive,
            receive_counts,
            receive_displacements,
            receive_type,
            comm.peers().size(),
        )?),
        false => None,
    };
    run_gather(form, comm, send, receive, rooted, Sizes::Varying)
}

#[inline(always)]
fn run_gather<F: Form>(
    form: F,
    comm: &Rc<Comm>,
    send: Option<Buffer>,
    receive: Option<Blocks>,
    Rooted { root, .. }: Rooted,
    sizes: Sizes,
) -> Result<F::Output> {
    if let (Some(send), Some(receive)) = (&send, &receive) {
        refuse_alias(send, &receive.get(comm.rank()))?;
    }
    // SAFETY: see the parent module.
    unsafe {
        form.run(
            comm,
            (send, receive, root, sizes),
            |(send, receive, root, sizes), turn| {
                turn.gather(send.as_ref(), receive.as_ref(), *root, *sizes)
            },
        )
    }
}

#[inline]
pub fn scatter<F: Form>(
    _: &Call,
    form: F,
    send: Address,
    send_count: Int,
    send_type: &Handle<Datatype>,
    receive: Address,
    receive_count: Int,
    receive_type: &Handle<Datatype>,
    root: Int,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    let rooted = Rooted::new(root, comm)?;
    let send = match rooted.is_root {
        true => Some(blocks::even(
            send,
            send_count,
            send_type,
            comm.peers().size(),
        )?),
        false => None,
    };
    let receive = match rooted.has_block(receive) {
        true => Some(blocks::single(receive, receive_count, receive_type)?),
        false => None,
    };
    run_scatter(form, comm, send, receive, rooted, Sizes::Equal)
}

#[inline]
pub fn scatterv<F: Form>(
    _: &Call,
    form: F,
    send: Address,
    send_counts: Ints,
    send_displacements: Ints,
    send_type: &Handle<Datatype>,
    receive: Address,
    receive_count: Int,
    receive_type: &Handle<Datatype>,
    root: Int,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    let rooted = Rooted::new(root, comm)?;
    let send = match rooted.is_root {
        true => Some(blocks::varying::<F>(
            send,
            send_counts,
            send_displacements,
            send_type,
            comm.peers().size(),
        )?),
        false => None,
    };
    let receive = match rooted.has_block(receive) {
        true => Some(blocks::single(receive, receive_count, receive_type)?),
        false => None,
    };
    run_scatter(form, comm, send, receive, rooted, Sizes::Varying)
}

#[inline(always)]
fn run_scatter<F: Form>(
    form: F,
    comm: &Rc<Comm>,
    send: Option<Blocks>,
    receive: Option<Buffer>,
    Rooted { root, .. }: Rooted,
    sizes: Sizes,
) -> Result<F::Output> {
    if let (Some(send), Some(receive)) = (&send, &receive) {
        refuse_alias(&send.get(comm.rank()), receive)?;
    }
    // SAFETY: see the parent module.
    unsafe {
        form.run(
            comm,
            (send, receive, root, sizes),
            |(send, receive, root, sizes), turn| {
                turn.scatter(send.as_ref(), receive.as_ref(), *root, *sizes)
            },
        )
    }
}

#[inline]
pub fn allgather<F: Form>(
    _: &Call,
    form: F,
    send: Address,
    send_count: Int,
    send_type: &Handle<Datatype>,
    receive: Address,
    receive_count: Int,
    receive_type: &Handle<Datatype>,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    let send = match is_in_place(send, comm) {
        true => None,
        false => Some(blocks::single(send, send_count, send_type)?),
    };
    let receive = blocks::even(receive, receive_count, receive_type, comm.peers().size())?;
    run_allgather(form, comm, send, receive)
}

#[inline]
pub fn allgatherv<F: Form>(
    _: &Call,
    form: F,
    send: Address,
    send_count: Int,
    send_type: &Handle<Datatype>,
    receive: Address,
    receive_counts: Ints,
    receive_displacements: Ints,
    receive_type: &Handle<Datatype>,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    let send = match is_in_place(send, comm) {
        true => None,
        false => Some(blocks::single(send, send_count, send_type)?),
    };
    let receive = blocks::varying::<F>(
        receive,
        receive_counts,
        receive_displacements,
        receive_type,
        comm.peers().size(),
    )?;
    run_allgather(form, comm, send, receive)
}

#[inline(always)]
fn run_allgather<F: Form>(
    form: F,
    comm: &Rc<Comm>,
    send: Option<Buffer>,
    receive: Blocks,
) -> Result<F::Output> {
    if let Some(send) = send.as_ref().filter(|_| !comm.is_inter()) {
        refuse_alias(send, &receive.get(comm.rank()))?;
    }
    // SAFETY: see the parent module.
    unsafe {
        form.run(comm, (send, receive), |(send, receive), turn| {
            turn.allgather(send.as_ref(), receive)
        })
    }
}

#[inline]
pub fn alltoall<F: Form>(
    _: &Call,
    form: F,
    send: Address,
    send_count: Int,
    send_type: &Handle<Datatype>,
    receive: Address,
    receive_count: Int,
    receive_type: &Handle<Datatype>,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    let size = comm.peers().size();
    let send = match is_in_place(send, comm) {
        true => None,
        false => Some(blocks::even(send, send_count, send_type, size)?),
    };
    let receive = blocks::even(receive, receive_count, receive_type, size)?;
    run_alltoall(form, comm, send, receive, Sizes::Equal)
}

#[inline]
pub fn alltoallv<F: Form>(
    _: &Call,
    form: F,
    send: Address,
    send_counts: Ints,
    send_displacements: Ints,
    send_type: &Handle<Datatype>,
    receive: Address,
    receive_counts: Ints,
    receive_displacements: Ints,
    receive_type: &Handle<Datatype>,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    let size = comm.peers().size();
    let send = match is_in_place(send, comm) {
        true => None,
        false => Some(blocks::varying::<F>(
            send,
            send_counts,
            send_displacements,
            send_type,
            size,
        )?),
    };
    let receive = blocks::varying::<F>(
        receive,
        receive_counts,
        receive_displacements,
        receive_type,
        size,
    )?;
    run_alltoall(form, comm, send, receive, Sizes::Varying)
}

#[inline]
pub fn alltoallw<F: Form>(
    _: &Call,
    form: F,
    send: Address,
    send_counts: Ints,
    send_displacements: Ints,
    send_types: Handles<Datatype>,
    receive: Address,
    receive_counts: Ints,
    receive_displacements: Ints,
    receive_types: Handles<Datatype>,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    let size = comm.peers().size();
    let send = match is_in_place(send, comm) {
        true => None,
        false => Some(blocks::typed(
            send,
            send_counts,
            send_displacements,
            &send_types,
            size,
        )?),
    };
    let receive = blocks::typed(
        receive,
        receive_counts,
        receive_displacements,
        &receive_types,
        size,
    )?;
    run_alltoall(form, comm, send, receive, Sizes::Varying)
}

#[inline(always)]
fn run_alltoall<F: Form>(
    form: F,
    comm: &Rc<Comm>,
    send: Option<Blocks>,
    receive: Blocks,
    sizes: Sizes,
) -> Result<F::Output> {
    if let Some(send) = send.as_ref().filter(|_| !comm.is_inter()) {
        refuse_alias(&send.get(comm.rank()), &receive.get(comm.rank()))?;
    }
    // SAFETY: see the parent module.
    unsafe {
        form.run(
            comm,
            (send, receive, sizes),
            |(send, receive, sizes), turn| turn.alltoall(send.as_ref(), receive, *sizes),
        )
    }
}
