//! Reads and writes (MPI 5.0, 14.4). The table gives each procedure's form as constants.
//!
//! Every `unsafe` block here rests on the program's promise that a buffer stays valid until its
//! access is complete.

#![expect(clippy::too_many_arguments, reason = "they are the standard's")]

use weft_io::Data;
pub use weft_io::{Direction, Scope, Start};

use super::File;
use crate::prelude::*;

#[inline(always)]
fn data(direction: Direction, buf: Address, count: Int, handle: &Handle<Datatype>) -> Result<Data> {
    let (count, datatype) = (count.get()?, handle.get()?);
    Ok(Data {
        direction,
        buffer: buf.buffer(count, datatype)?,
        base: buf.pointer,
        datatype: datatype.clone(),
        handle: handle.raw,
    })
}

#[inline(never)]
pub fn blocking(
    _: &Call,
    direction: Direction,
    scope: Scope,
    start: Start,
    file: &File,
    buf: Address,
    count: Int,
    datatype: &Handle<Datatype>,
    status: StatusPlace,
) -> Result<()> {
    let status = status.for_results(1);
    let data = match &status {
        Ok(_) => data(direction, buf, count, datatype),
        Err(error) => Err(error.clone()),
    };
    // SAFETY: see the module.
    let outcome = unsafe { file.access(start, scope, data) };
    report(outcome, status?)
}

/// A failed access counts no bytes.
fn report(outcome: Result<weft_core::Status>, status: Statuses) -> Result<()> {
    if let Some(status) = status.at(0) {
        status.set(*outcome.as_ref().unwrap_or(&weft_core::Status::EMPTY));
    }
    outcome.map(drop)
}

pub fn blocking_at(
    call: &Call,
    direction: Direction,
    scope: Scope,
    file: &File,
    offset: i64,
    buf: Address,
    count: Int,
    datatype: &Handle<Datatype>,
    status: StatusPlace,
) -> Result<()> {
    let start = Start::Offset(offset);
    blocking(
        call, direction, scope, start, file, buf, count, datatype, status,
    )
}

#[inline(never)]
pub fn nonblocking(
    _: &Call,
    direction: Direction,
    scope: Scope,
    start: Start,
    file: &File,
    buf: Address,
    count: Int,
    datatype: &Handle<Datatype>,
) -> Result<RequestId> {
    // SAFETY: see the module.
    unsafe { file.start(start, scope, data(direction, buf, count, datatype)) }
}

pub fn nonblocking_at(
    call: &Call,
    direction: Direction,
    scope: Scope,
    file: &File,
    offset: i64,
    buf: Address,
    count: Int,
    datatype: &Handle<Datatype>,
) -> Result<RequestId> {
    let start = Start::Offset(offset);
    nonblocking(call, direction, scope, start, file, buf, count, datatype)
}

#[inline(never)]
pub fn begin(
    _: &Call,
    direction: Direction,
    start: Start,
    file: &File,
    buf: Address,
    count: Int,
    datatype: &Handle<Datatype>,
) -> Result<()> {
    // SAFETY: see the module.
    unsafe { file.begin(start, data(direction, buf, count, datatype)) }
}

pub fn begin_at(
    call: &Call,
    direction: Direction,
    file: &File,
    offset: i64,
    buf: Address,
    count: Int,
    datatype: &Handle<Datatype>,
) -> Result<()> {
    begin(
        call,
        direction,
        Start::Offset(offset),
        file,
        buf,
        count,
        datatype,
    )
}

pub fn end(
    _: &Call,
    direction: Direction,
    start: Start,
    file: &File,
    _buf: Address,
    status: Statuses,
) -> Result<()> {
    report(file.end(direction, start), status)
}

pub fn end_at(
    call: &Call,
    direction: Direction,
    file: &File,
    buf: Address,
    status: Statuses,
) -> Result<()> {
    end(call, direction, Start::Offset(0), file, buf, status)
}
