//! Packing into the program's own buffers (MPI 5.0, 5.2 and 5.3).

use crate::prelude::*;

/// A buffer of packed bytes, and the program's position in it.
struct Cursor {
    start: *mut u8,
    size: usize,
    position: usize,
    place: IntPlace,
}

impl Cursor {
    fn new(buffer: Address, size: usize, place: IntPlace) -> Result<Self> {
        buffer.buffer(size, &Datatype::BYTE)?;
        Ok(Self {
            start: buffer.pointer,
            size,
            position: place.get()?,
            place,
        })
    }

    /// Moves the position past the next `len` bytes, and returns their address.
    fn take(self, len: usize) -> Result<*mut u8> {
        let Self {
            start,
            size,
            position,
            place,
        } = self;
        match position.checked_add(len) {
            Some(end) if end <= size => place.set(end).map(|()| start.wrapping_add(position)),
            _ => Err(overrun(len, position, size)),
        }
    }
}

#[cold]
fn overrun(len: usize, position: usize, size: usize) -> Error {
    error!(
        Truncate,
        "{len} bytes from position = {position} pass the end of a buffer of {size}"
    )
}

#[allow(clippy::too_many_arguments, reason = "the standard's parameters")]
pub fn pack(
    _: &Call,
    inbuf: Address,
    count: usize,
    datatype: &Datatype,
    outbuf: Address,
    size: usize,
    position: IntPlace,
    _: &Rc<Comm>,
) -> Result<()> {
    let data = inbuf.buffer(count, datatype)?;
    let packed = Cursor::new(outbuf, size, position)?.take(data.len())?;
    // SAFETY: the program vouches for both buffers, and the packed bytes fit.
    unsafe { data.pack(0, packed, data.len()) };
    Ok(())
}

#[allow(clippy::too_many_arguments, reason = "the standard's parameters")]
pub fn unpack(
    _: &Call,
    inbuf: Address,
    size: usize,
    position: IntPlace,
    outbuf: Address,
    count: usize,
    datatype: &Datatype,
    _: &Rc<Comm>,
) -> Result<()> {
    let data = outbuf.buffer(count, datatype)?;
    let packed = Cursor::new(inbuf, size, position)?.take(data.len())?;
    // SAFETY: as in `pack`.
    unsafe { data.unpack(0, packed, data.len()) };
    Ok(())
}

pub fn size(_: &Call, count: usize, datatype: &Datatype, _: &Rc<Comm>) -> Result<usize> {
    total(count, datatype.size())
}

#[allow(clippy::too_many_arguments, reason = "the standard's parameters")]
pub fn pack_external(
    call: &Call,
    datarep: &CStr,
    inbuf: Address,
    count: usize,
    datatype: &Datatype,
    outbuf: Address,
    size: usize,
    position: IntPlace,
) -> Result<()> {
    let len = external_size(call, datarep, count, datatype)?;
    inbuf.buffer(count, datatype)?;
    let packed = Cursor::new(outbuf, size, position)?.take(len)?;
    // SAFETY: as in `pack`.
    Ok(unsafe { datatype.pack_external(inbuf.pointer, count, packed) }?)
}

#[allow(clippy::too_many_arguments, reason = "the standard's parameters")]
pub fn unpack_external(
    call: &Call,
    datarep: &CStr,
    inbuf: Address,
    size: usize,
    position: IntPlace,
    outbuf: Address,
    count: usize,
    datatype: &Datatype,
) -> Result<()> {
    let len = external_size(call, datarep, count, datatype)?;
    outbuf.buffer(count, datatype)?;
    let packed = Cursor::new(inbuf, size, position)?.take(len)?;
    // SAFETY: as in `pack`.
    Ok(unsafe { datatype.unpack_external(outbuf.pointer, count, packed) }?)
}

pub fn external_size(_: &Call, datarep: &CStr, count: usize, datatype: &Datatype) -> Result<usize> {
    if datarep != c"external32" {
        return Err(error!(
            UnsupportedDatarep,
            "datarep = {datarep:?} is not \"external32\""
        ));
    }
    total(count, datatype.external_size())
}

fn total(count: usize, size: usize) -> Result<usize> {
    let bytes = count
        .checked_mul(size)
        .filter(|&bytes| isize::try_from(bytes).is_ok());
    bytes.ok_or_else(|| error!(Count, "{count} elements of {size} bytes overflow 63 bits"))
}
