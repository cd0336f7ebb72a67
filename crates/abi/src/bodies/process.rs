//! Process creation and management (MPI 5.0, 11.8 to 11.10).

use crate::prelude::*;

/// Only a launcher starts Weft's processes, so none has a parent.
pub fn get_parent(_: &Call) -> Result<Option<Rc<Comm>>> {
    Ok(None)
}

pub fn disconnect(_: &Call, place: HandlePlace<Rc<Comm>>) -> Result<()> {
    let comm = place.free()?;
    comm.run_collective(async |turn| turn.barrier().await)
}
