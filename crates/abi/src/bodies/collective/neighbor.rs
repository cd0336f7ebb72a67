//! Neighbourhood collectives (MPI 5.0, 8.6 to 8.8).

use weft_core::coll::Blocks;

use super::blocks;
use super::form::Form;
use crate::prelude::*;

/// How many blocks are sent, and how many received.
#[inline]
fn degrees(comm: &Comm) -> Result<(u32, u32)> {
    let neighbors = comm.neighbors()?;
    Ok((
        neighbors.destinations.len() as u32,
        neighbors.sources.len() as u32,
    ))
}

/// The one block that a gather sends to all its `destinations`.
#[inline]
fn repeated(
    address: Address,
    count: Int,
    datatype: &Handle<Datatype>,
    destinations: u32,
) -> Result<Blocks> {
    let count = if destinations > 0 { count.get()? } else { 0 };
    Ok(Blocks::repeat(&address.buffer(count, datatype.get()?)?))
}

#[inline]
pub fn neighbor_allgather<F: Form>(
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
    let (destinations, sources) = degrees(comm)?;
    let send = repeated(send, send_count, send_type, destinations)?;
    let receive = blocks::even(receive, receive_count, receive_type, sources)?;
    form.exchange_with_neighbors(comm, send, receive)
}

#[inline]
pub fn neighbor_allgatherv<F: Form>(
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
    let (destinations, sources) = degrees(comm)?;
    let send = repeated(send, send_count, send_type, destinations)?;
    let receive = blocks::varying::<F>(
        receive,
        receive_counts,
        receive_displacements,
        receive_type,
        sources,
    )?;
    form.exchange_with_neighbors(comm, send, receive)
}

#[inline]
pub fn neighbor_alltoall<F: Form>(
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
    let (destinations, sources) = degrees(comm)?;
    let send = blocks::even(send, send_count, send_type, destinations)?;
    let receive = blocks::even(receive, receive_count, receive_type, sources)?;
    form.exchange_with_neighbors(comm, send, receive)
}

#[inline]
pub fn neighbor_alltoallv<F: Form>(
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
    let (destinations, sources) = degrees(comm)?;
    let send = blocks::varying::<F>(
        send,
        send_counts,
        send_displacements,
        send_type,
        destinations,
    )?;
    let receive = blocks::varying::<F>(
        receive,
        receive_counts,
        receive_displacements,
        receive_type,
        sources,
    )?;
    form.exchange_with_neighbors(comm, send, receive)
}

#[inline]
pub fn neighbor_alltoallw<F: Form>(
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
    let (destinations, sources) = degrees(comm)?;
    let send = blocks::typed(
        send,
        send_counts,
        send_displacements,
        &send_types,
        destinations,
    )?;
    let receive = blocks::typed(
        receive,
        receive_counts,
        receive_displacements,
        &receive_types,
        sources,
    )?;
    form.exchange_with_neighbors(comm, send, receive)
}
