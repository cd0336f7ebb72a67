//! Names of communicators, datatypes and windows (MPI 5.0, 8.8).

use crate::prelude::*;

pub fn set<T: Kind>(call: &Call, object: &Handle<T>, name: &CStr) -> Result<()> {
    let name = name.to_bytes();
    let kept = &name[..name.len().min(call.limit(MPI_MAX_OBJECT_NAME) - 1)];
    // Trailing spaces are not significant.
    let len = kept
        .iter()
        .rposition(|&byte| byte != b' ')
        .map_or(0, |last| last + 1);
    object.meta()?.name.replace(kept[..len].into());
    Ok(())
}

pub fn get<T: Kind>(call: &Call, object: &Handle<T>, name: Text) -> Result<usize> {
    let capacity = call.limit(MPI_MAX_OBJECT_NAME);
    if object.is_null() {
        return name.write(T::NULL.name, capacity);
    }
    name.write(&*object.meta()?.name.borrow(), capacity)
}
