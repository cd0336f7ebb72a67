//! The life and the measures of a datatype (MPI 5.0, 5.1.5 to 5.1.11).

pub mod constructors;
pub mod decoding;
pub mod kinds;

use crate::prelude::*;

pub fn commit(_: &Call, datatype: HandlePlace<Datatype>) -> Result<()> {
    datatype.handle()?.get()?.commit();
    Ok(())
}

pub fn free(call: &Call, datatype: HandlePlace<Datatype>) -> Result<()> {
    let handle = datatype.handle()?;
    if kinds::is_fortran_kind(call, &handle)? {
        return Err(error!(
            Type,
            "{handle} is a Fortran kind, which is predefined and cannot be freed"
        ));
    }
    datatype.free_with(|_| ())
}

pub fn size(_: &Call, datatype: &Datatype) -> Result<usize> {
    Ok(datatype.size())
}

pub fn bounds(_: &Call, datatype: &Datatype) -> Result<(isize, isize)> {
    Ok((datatype.lb(), datatype.extent()))
}

pub fn true_bounds(_: &Call, datatype: &Datatype) -> Result<(isize, isize)> {
    Ok((datatype.true_lb(), datatype.true_extent()))
}

pub fn extent(_: &Call, datatype: &Datatype) -> Result<isize> {
    Ok(datatype.extent())
}

pub fn lb(_: &Call, datatype: &Datatype) -> Result<isize> {
    Ok(datatype.lb())
}

pub fn ub(_: &Call, datatype: &Datatype) -> Result<isize> {
    Ok(datatype.lb() + datatype.extent())
}

pub fn get_elements(_: &Call, status: StatusPlace, datatype: &Datatype) -> Result<Option<usize>> {
    Ok(datatype.elements_in(status.get()?.bytes()))
}

pub fn set_elements(
    _: &Call,
    status: StatusPlace,
    datatype: &Datatype,
    count: usize,
) -> Result<()> {
    let bytes = datatype
        .bytes_in(count)
        .filter(|&bytes| isize::try_from(bytes).is_ok());
    let bytes = bytes.ok_or_else(|| {
        error!(
            Count,
            "no message of this datatype has count = {count} elements"
        )
    })?;
    let fields = status.get()?;
    fields.set_private(bytes, fields.cancelled());
    Ok(())
}

/// `MPI_BOTTOM` is address zero, so an address is its own displacement.
pub fn get_address(_: &Call, location: Address) -> Result<isize> {
    Ok(location.pointer as isize)
}
