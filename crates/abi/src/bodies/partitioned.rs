//! Partitioned communication (MPI 5.0, chapter 4).

#![expect(clippy::too_many_arguments, reason = "they are the standard's")]

use std::ops::Range;

use weft_core::Peer;

use crate::bodies::p2p::Tag;
use crate::bodies::request::failure;
use crate::prelude::*;

fn whole(buf: Address, partitions: usize, count: usize, datatype: &Datatype) -> Result<Buffer> {
    let too_many = || {
        error!(
            Count,
            "{partitions} partitions of {count} are too many elements"
        )
    };
    buf.buffer(
        partitions.checked_mul(count).ok_or_else(too_many)?,
        datatype,
    )
}

pub fn send_init(
    _: &Call,
    buf: Address,
    partitions: usize,
    count: usize,
    datatype: &Datatype,
    dest: Peer,
    tag: Tag,
    comm: &Rc<Comm>,
) -> Result<RequestId> {
    let data = whole(buf, partitions, count, datatype)?;
    comm.prepare_partitioned_send(data, partitions, dest, tag.0)
}

pub fn recv_init(
    _: &Call,
    buf: Address,
    partitions: usize,
    count: usize,
    datatype: &Datatype,
    source: Peer,
    tag: Tag,
    comm: &Rc<Comm>,
) -> Result<RequestId> {
    let buffer = whole(buf, partitions, count, datatype)?;
    comm.prepare_partitioned_receive(buffer, partitions, source, tag.0)
}

#[inline(always)]
fn mark(call: &Call, partitions: Range<usize>, request: Request) -> Result<()> {
    // SAFETY: the program promises that its buffer lasts until the request completes.
    let marked = unsafe { call.engine().mark_ready(request.id()?, partitions) };
    marked.map_err(|error| failure(call, request, error))
}

#[inline(always)]
pub fn ready(call: &Call, partition: usize, request: Request) -> Result<()> {
    mark(call, partition..partition + 1, request)
}

pub fn ready_range(call: &Call, low: usize, high: usize, request: Request) -> Result<()> {
    if low > high {
        let error = error!(
            Arg,
            "partition_low = {low} is above partition_high = {high}"
        );
        return Err(failure(call, request, error));
    }
    mark(call, low..high + 1, request)
}

pub fn ready_list(call: &Call, length: usize, partitions: Ints, request: Request) -> Result<()> {
    // An empty list needs a valid request too.
    mark(call, 0..0, request)?;
    let mut partitions = partitions.iter(length)?;
    partitions.try_for_each(|partition| ready(call, partition?, request))
}

/// A null request counts as arrived, as an inactive one does.
#[inline(always)]
pub fn arrived(call: &Call, request: Request, partition: usize) -> Result<bool> {
    let Some(id) = request.id_or_null()? else {
        return Ok(true);
    };
    let arrived = call.engine().has_arrived(id, partition);
    arrived.map_err(|error| failure(call, request, error))
}
