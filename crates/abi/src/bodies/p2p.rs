//! Sends and receives (MPI 5.0, chapter 3).
//!
//! Every `unsafe` block here rests on the program's promise that a buffer stays valid until its
//! operation completes.

#![expect(clippy::too_many_arguments, reason = "they are the standard's")]

pub use weft_core::Mode;
use weft_core::{Completion, Peer, SendReceive};

use crate::Abi;
use crate::objects::meta_of;
use crate::prelude::*;

/// The engine checks a rank, against the communicator.
#[inline(always)]
pub fn peer(rank: i32, abi: Abi) -> Peer {
    match i64::from(rank) {
        0.. => Peer::Rank(rank),
        value if value == MPI_ANY_SOURCE.of(abi) => Peer::Any,
        value if value == MPI_PROC_NULL.of(abi) => Peer::Null,
        _ => Peer::Rank(rank),
    }
}

impl Input<'_, Int> for Peer {
    #[inline(always)]
    fn read(rank: &Int) -> Result<Self> {
        Ok(peer(rank.value as i32, rank.abi))
    }
}

/// A tag to send with.
#[derive(Clone, Copy)]
pub struct Tag(pub i32);

/// A tag to match. `None` is `MPI_ANY_TAG`.
#[derive(Clone, Copy)]
pub struct AnyTag(pub Option<i32>);

impl Input<'_, Int> for Tag {
    #[inline(always)]
    fn read(tag: &Int) -> Result<Self> {
        // Every `int` that is not negative is a tag.
        const { assert!(weft_core::TAG_UPPER_BOUND == i32::MAX) };
        Ok(Self(tag.get::<usize>()? as i32))
    }
}

impl Input<'_, Int> for AnyTag {
    #[inline(always)]
    fn read(tag: &Int) -> Result<Self> {
        if tag.value < 0 && tag.is(MPI_ANY_TAG) {
            return Ok(Self(None));
        }
        Ok(Self(Some(Tag::read(tag)?.0)))
    }
}

/// Writes the status of an operation, and passes on its failure.
#[inline(always)]
pub fn report(call: &Call, completion: Completion, status: Option<Fields>) -> Result<()> {
    if let Some(status) = status {
        status.set(completion.status);
    }
    match completion.failure {
        None => Ok(()),
        Some((error, comm)) => Err(blame(call, error, comm)),
    }
}

/// Sends `error` to the handler of `comm`.
#[cold]
pub fn blame(call: &Call, error: Error, comm: Option<Rc<Comm>>) -> Error {
    if let Some(meta) = comm.as_deref().and_then(meta_of) {
        call.blame(meta);
    }
    error
}

/// One copy serves every mode. The usual case has taken the express path already.
#[inline(never)]
pub fn send(
    _: &Call,
    mode: Mode,
    buf: Address,
    count: usize,
    datatype: &Handle<Datatype>,
    dest: Peer,
    tag: Tag,
    comm: &Rc<Comm>,
) -> Result<()> {
    // SAFETY: see the module.
    unsafe { comm.send(buf.message(count, datatype)?, dest, tag.0, mode) }
}

#[inline(never)]
pub fn isend(
    _: &Call,
    mode: Mode,
    buf: Address,
    count: usize,
    datatype: &Handle<Datatype>,
    dest: Peer,
    tag: Tag,
    comm: &Rc<Comm>,
) -> Result<RequestId> {
    // SAFETY: see the module.
    unsafe { comm.start_send(buf.message(count, datatype)?, dest, tag.0, mode) }
}

pub fn send_init(
    _: &Call,
    mode: Mode,
    buf: Address,
    count: usize,
    datatype: &Handle<Datatype>,
    dest: Peer,
    tag: Tag,
    comm: &Rc<Comm>,
) -> Result<RequestId> {
    comm.prepare_send(buf.message(count, datatype)?, dest, tag.0, mode)
}

#[inline(always)]
pub fn recv(
    call: &Call,
    buf: Address,
    count: usize,
    datatype: &Handle<Datatype>,
    source: Peer,
    tag: AnyTag,
    comm: &Rc<Comm>,
    status: Statuses,
) -> Result<()> {
    // SAFETY: see the module.
    let completion = unsafe { comm.receive(buf.message(count, datatype)?, source, tag.0) }?;
    report(call, completion, status.at(0))
}

#[inline(always)]
pub fn irecv(
    _: &Call,
    buf: Address,
    count: usize,
    datatype: &Handle<Datatype>,
    source: Peer,
    tag: AnyTag,
    comm: &Rc<Comm>,
) -> Result<RequestId> {
    // SAFETY: see the module.
    unsafe { comm.start_receive(buf.message(count, datatype)?, source, tag.0) }
}

pub fn recv_init(
    _: &Call,
    buf: Address,
    count: usize,
    datatype: &Handle<Datatype>,
    source: Peer,
    tag: AnyTag,
    comm: &Rc<Comm>,
) -> Result<RequestId> {
    comm.prepare_receive(buf.message(count, datatype)?, source, tag.0)
}

#[inline(always)]
fn pair(
    data: Option<Buffer>,
    (dest, send_tag): (Peer, Tag),
    buffer: Buffer,
    (source, receive_tag): (Peer, AnyTag),
) -> SendReceive {
    SendReceive {
        data,
        dest,
        send_tag: send_tag.0,
        buffer,
        source,
        receive_tag: receive_tag.0,
    }
}

#[inline(always)]
pub fn sendrecv(
    call: &Call,
    sendbuf: Address,
    sendcount: usize,
    sendtype: &Handle<Datatype>,
    dest: Peer,
    sendtag: Tag,
    recvbuf: Address,
    recvcount: usize,
    recvtype: &Handle<Datatype>,
    source: Peer,
    recvtag: AnyTag,
    comm: &Rc<Comm>,
    status: Statuses,
) -> Result<()> {
    let (data, buffer) = (
        sendbuf.message(sendcount, sendtype)?,
        recvbuf.message(recvcount, recvtype)?,
    );
    let pair = pair(Some(data), (dest, sendtag), buffer, (source, recvtag));
    // SAFETY: see the module.
    report(call, unsafe { comm.send_receive(pair) }?, status.at(0))
}

pub fn sendrecv_replace(
    call: &Call,
    buf: Address,
    count: usize,
    datatype: &Handle<Datatype>,
    dest: Peer,
    sendtag: Tag,
    source: Peer,
    recvtag: AnyTag,
    comm: &Rc<Comm>,
    status: Statuses,
) -> Result<()> {
    let pair = pair(
        None,
        (dest, sendtag),
        buf.message(count, datatype)?,
        (source, recvtag),
    );
    // SAFETY: see the module.
    report(call, unsafe { comm.send_receive(pair) }?, status.at(0))
}

pub fn isendrecv(
    _: &Call,
    sendbuf: Address,
    sendcount: usize,
    sendtype: &Handle<Datatype>,
    dest: Peer,
    sendtag: Tag,
    recvbuf: Address,
    recvcount: usize,
    recvtype: &Handle<Datatype>,
    source: Peer,
    recvtag: AnyTag,
    comm: &Rc<Comm>,
) -> Result<RequestId> {
    let (data, buffer) = (
        sendbuf.message(sendcount, sendtype)?,
        recvbuf.message(recvcount, recvtype)?,
    );
    let pair = pair(Some(data), (dest, sendtag), buffer, (source, recvtag));
    // SAFETY: see the module.
    unsafe { comm.start_send_receive(pair) }
}

pub fn isendrecv_replace(
    _: &Call,
    buf: Address,
    count: usize,
    datatype: &Handle<Datatype>,
    dest: Peer,
    sendtag: Tag,
    source: Peer,
    recvtag: AnyTag,
    comm: &Rc<Comm>,
) -> Result<RequestId> {
    let pair = pair(
        None,
        (dest, sendtag),
        buf.message(count, datatype)?,
        (source, recvtag),
    );
    // SAFETY: see the module.
    unsafe { comm.start_send_receive(pair) }
}
