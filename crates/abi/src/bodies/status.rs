//! Reading and writing a status (MPI 5.0, 3.2.5 and 14.3).

use std::ffi::c_int;

use crate::prelude::*;

pub fn get(_: &Call, field: &Constant, status: StatusPlace) -> Result<c_int> {
    Ok(status.get()?.public(field))
}

pub fn set(_: &Call, field: &Constant, status: StatusPlace, value: c_int) -> Result<()> {
    status.get()?.set_public(field, value);
    Ok(())
}

pub fn test_cancelled(_: &Call, status: StatusPlace) -> Result<bool> {
    Ok(status.get()?.cancelled())
}

pub fn set_cancelled(_: &Call, status: StatusPlace, cancelled: bool) -> Result<()> {
    let fields = status.get()?;
    fields.set_private(fields.bytes(), cancelled);
    Ok(())
}

pub fn get_count(_: &Call, status: StatusPlace, datatype: &Datatype) -> Result<Option<usize>> {
    Ok(whole_elements(status.get()?.bytes(), datatype))
}

#[inline(always)]
pub fn whole_elements(bytes: usize, datatype: &Datatype) -> Option<usize> {
    match datatype.size() {
        0 => (bytes == 0).then_some(0),
        // It spares most types a division.
        size if size.is_power_of_two() => (bytes & (size - 1) == 0).then(|| bytes >> size.ilog2()),
        size => bytes.is_multiple_of(size).then(|| bytes / size),
    }
}
