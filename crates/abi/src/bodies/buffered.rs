//! The buffer of buffered sends (MPI 5.0, 3.6).

use weft_core::{AttachedBuffer, SendBuffer};

use crate::bodies::session::Session;
use crate::prelude::*;

fn attached(buffer: Address, size: Int) -> Result<AttachedBuffer> {
    let size = if buffer.is(MPI_BUFFER_AUTOMATIC) {
        None
    } else {
        Some(size.get()?)
    };
    buffer.require_contiguous()?;
    if buffer.pointer.is_null() && size != Some(0) {
        return Err(error!(Buffer, "buffer = NULL cannot be attached"));
    }
    Ok(AttachedBuffer {
        address: buffer.pointer,
        size,
    })
}

/// With no buffer attached, the address is null and the size is zero.
fn detach(call: &Call, place: &SendBuffer, address: Address) -> Result<usize> {
    address.require()?;
    let buffer = place.detach(call.engine());
    address.store(buffer.map_or(std::ptr::null_mut(), |buffer| buffer.address))?;
    Ok(buffer.and_then(|buffer| buffer.size).unwrap_or(0))
}

pub fn buffer_attach(call: &Call, buffer: Address, size: Int) -> Result<()> {
    call.engine().send_buffer.attach(attached(buffer, size)?)
}

pub fn buffer_detach(call: &Call, address: Address) -> Result<usize> {
    detach(call, &call.engine().send_buffer, address)
}

pub fn buffer_flush(call: &Call) -> Result<()> {
    call.engine().send_buffer.flush(call.engine());
    Ok(())
}

pub fn buffer_iflush(call: &Call) -> Result<RequestId> {
    call.engine().send_buffer.start_flush(call.engine())
}

pub fn comm_attach(_: &Call, comm: &Rc<Comm>, buffer: Address, size: Int) -> Result<()> {
    comm.send_buffer.attach(attached(buffer, size)?)
}

pub fn comm_detach(call: &Call, comm: &Rc<Comm>, address: Address) -> Result<usize> {
    detach(call, &comm.send_buffer, address)
}

pub fn comm_flush(call: &Call, comm: &Rc<Comm>) -> Result<()> {
    comm.send_buffer.flush(call.engine());
    Ok(())
}

pub fn comm_iflush(call: &Call, comm: &Rc<Comm>) -> Result<RequestId> {
    comm.send_buffer.start_flush(call.engine())
}

pub fn session_attach(_: &Call, session: &Session, buffer: Address, size: Int) -> Result<()> {
    session.send_buffer.attach(attached(buffer, size)?)
}

pub fn session_detach(call: &Call, session: &Session, address: Address) -> Result<usize> {
    detach(call, &session.send_buffer, address)
}

pub fn session_flush(call: &Call, session: &Session) -> Result<()> {
    session.send_buffer.flush(call.engine());
    Ok(())
}

pub fn session_iflush(call: &Call, session: &Session) -> Result<RequestId> {
    session.send_buffer.start_flush(call.engine())
}
