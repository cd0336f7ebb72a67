//! Memory allocation (MPI 5.0, 10.2).

use crate::prelude::*;

/// The alignment that `info` asks for. A hint that is not a power of two is ignored.
pub fn alignment(info: Option<&Info>) -> usize {
    let asked = info.and_then(|info| {
        info.get("mpi_minimum_memory_alignment")?
            .trim()
            .parse()
            .ok()
    });
    asked
        .filter(|asked: &usize| asked.is_power_of_two())
        .unwrap_or(1)
}

pub fn alloc_mem(call: &Call, size: usize, info: Option<&Info>, base: Address) -> Result<()> {
    base.require()?;
    base.store(call.engine().allocate_memory(size, alignment(info))?)
}

pub fn free_mem(call: &Call, base: Address) -> Result<()> {
    if base.pointer.is_null() {
        return Ok(());
    }
    call.engine().free_memory(base.pointer)
}
