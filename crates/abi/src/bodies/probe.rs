//! Probes and matched receives (MPI 5.0, 3.8).

use std::cell::Cell;

use weft_core::{Completion, MatchedMessage, Peer, Status};

use crate::bodies::p2p::{AnyTag, blame, report};
use crate::prelude::*;

#[derive(Clone)]
pub enum Message {
    NoProcess,
    /// Emptied by the receive, which also frees the handle.
    Matched(Rc<Comm>, Rc<Cell<Option<MatchedMessage>>>),
}

impl Kind for Message {
    const NULL: &Constant = MPI_MESSAGE_NULL;
    const ERROR: ErrorClass = ErrorClass::Request;
    const PREDEFINED_MAY_BE_FREED: bool = true;

    fn table() -> &'static Gated<Table<Self>> {
        static TABLE: Gated<Table<Message>> = Gated::new(Table::new());
        &TABLE
    }

    fn predefined(_: &Call, _: &Constant) -> Option<Self> {
        Some(Self::NoProcess)
    }

    fn predefined_name(&self) -> Option<&str> {
        matches!(self, Self::NoProcess).then_some(MPI_MESSAGE_NO_PROC.name)
    }
}

/// Writes the status of the message, if there is one.
fn found(status: Statuses, message: Option<Status>) -> bool {
    if let (Some(fields), Some(message)) = (status.at(0), message) {
        fields.set(message);
    }
    message.is_some()
}

pub fn probe(_: &Call, source: Peer, tag: AnyTag, comm: &Rc<Comm>, status: Statuses) -> Result<()> {
    found(status, comm.probe(source, tag.0, true)?);
    Ok(())
}

pub fn iprobe(
    _: &Call,
    source: Peer,
    tag: AnyTag,
    comm: &Rc<Comm>,
    status: Statuses,
) -> Result<bool> {
    Ok(found(status, comm.probe(source, tag.0, false)?))
}

fn take(
    source: Peer,
    tag: AnyTag,
    comm: &Rc<Comm>,
    status: Statuses,
    block: bool,
) -> Result<Option<Message>> {
    let (message, its_status) = comm.matched_probe(source, tag.0, block)?.unzip();
    found(status, its_status);
    Ok(message.map(|message| match message {
        None => Message::NoProcess,
        matched => Message::Matched(comm.clone(), Rc::new(Cell::new(matched))),
    }))
}

pub fn mprobe(
    _: &Call,
    source: Peer,
    tag: AnyTag,
    comm: &Rc<Comm>,
    status: Statuses,
) -> Result<Option<Message>> {
    take(source, tag, comm, status, true)
}

pub fn improbe(
    _: &Call,
    source: Peer,
    tag: AnyTag,
    comm: &Rc<Comm>,
    status: Statuses,
) -> Result<(bool, Option<Message>)> {
    let message = take(source, tag, comm, status, false)?;
    Ok((message.is_some(), message))
}

/// Frees the handle, once the other arguments are known to be right. `MPI_MESSAGE_NO_PROC` gives none.
#[inline(always)]
fn claim(
    call: &Call,
    buffer: impl Fn() -> Result<Buffer>,
    place: HandlePlace<Message>,
) -> Result<Option<(MatchedMessage, Buffer)>> {
    let Message::Matched(comm, message) = place.get()? else {
        buffer()?;
        place.free()?;
        return Ok(None);
    };
    let buffer = buffer().map_err(|error| blame(call, error, Some(comm)))?;
    place.free()?;
    let message = message.take().expect("a live handle holds its message");
    Ok(Some((message, buffer)))
}

pub fn imrecv(
    call: &Call,
    buf: Address,
    count: Int,
    datatype: &Handle<Datatype>,
    place: HandlePlace<Message>,
) -> Result<RequestId> {
    match claim(call, || buf.message(count.get()?, datatype), place)? {
        // SAFETY: the program promises that the buffer lasts until the request completes.
        Some((message, buffer)) => unsafe { message.start_receive(buffer) },
        None => {
            let id = call.engine().manual_request(None)?;
            call.engine().complete_manually(id, Ok(Status::NULL))?;
            Ok(id)
        }
    }
}

pub fn mrecv(
    call: &Call,
    buf: Address,
    count: Int,
    datatype: &Handle<Datatype>,
    place: HandlePlace<Message>,
    status: Statuses,
) -> Result<()> {
    let completion = match claim(call, || buf.message(count.get()?, datatype), place)? {
        // SAFETY: the program promises that the buffer is writable.
        Some((message, buffer)) => unsafe { message.receive(buffer) }?,
        None => Completion::of(Status::NULL),
    };
    report(call, completion, status.at(0))
}
