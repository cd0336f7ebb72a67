//! The buffer of buffered sends (MPI 5.0, 3.6).

use weft_core::AttachedBuffer;

use crate::prelude::*;

fn attached(buffer: Address, size: Int) -> Result<AttachedBuffer> {
    let size = if buffer.is(MPI_BUFFER_AUTOMATIC) {
        None
    } else {
        Some(size.get()?)
    };
    if buffer.pointer.is_null() && size != Some(0) {
        return Err(error!(Buffer, "buffer = NULL cannot be attached"));
    }
    Ok(AttachedBuffer {
        address: buffer.pointer,
        size,
    })
}

/// With no buffer attached, the address is null and the size is zero.
fn detached(buffer: Option<AttachedBuffer>, address: Address) -> Result<usize> {
    address.store(buffer.map_or(std::ptr::null_mut(), |buffer| buffer.address))?;
    Ok(buffer.and_then(|buffer| buffer.size).unwrap_or(0))
}

pub fn buffer_attach(call: &Call, buffer: Address, size: Int) -> Result<()> {
    call.engine().attach_buffer(attached(buffer, size)?)
}

pub fn buffer_detach(call: &Call, address: Address) -> Result<usize> {
    address.require()?;
    detached(call.engine().detach_buffer(), address)
}

pub fn buffer_flush(call: &Call) -> Result<()> {
    call.engine().flush_buffer();
    Ok(())
}

pub fn buffer_iflush(call: &Call) -> Result<RequestId> {
    call.engine().start_buffer_flush()
}
