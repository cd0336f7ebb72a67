//! Memory allocation (MPI 5.0, 10.2).

use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::prelude::*;

const CACHE_LINE: usize = 64;

static BLOCKS: Gated<RefCell<BTreeMap<*mut u8, Layout>>> =
    Gated::new(RefCell::new(BTreeMap::new()));

pub fn alloc_mem(call: &Call, size: usize, info: Option<&Info>, base: Address) -> Result<()> {
    base.require()?;
    let asked = info.and_then(|info| info.get("mpi_minimum_memory_alignment")?.parse().ok());
    let alignment = asked
        .filter(|asked: &usize| asked.is_power_of_two())
        .unwrap_or(1);
    let exhausted = || error!(NoMem, "size = {size} bytes cannot be allocated");
    let layout = Layout::from_size_align(size.max(1), alignment.max(CACHE_LINE));
    let layout = layout.map_err(|_| exhausted())?;
    // SAFETY: the size is not zero.
    let block = unsafe { alloc::alloc(layout) };
    if block.is_null() {
        return Err(exhausted());
    }
    BLOCKS.get(call).borrow_mut().insert(block, layout);
    base.store(block)
}

pub fn free_mem(call: &Call, base: Address) -> Result<()> {
    match BLOCKS.get(call).borrow_mut().remove(&base.pointer) {
        // SAFETY: `alloc_mem` allocated it with this layout.
        Some(layout) => unsafe { alloc::dealloc(base.pointer, layout) },
        None if base.pointer.is_null() => {}
        None => return Err(error!(Base, "{base} did not come from MPI_Alloc_mem")),
    }
    Ok(())
}
