//! The memory of `MPI_Alloc_mem` (MPI 5.0, 10.2).
//!
//! It comes from shared regions, so a window created over it is as fast as an allocated one.

use std::cell::RefCell;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use weft_registration::Owned;
use weft_transport::RegionName;

use super::node::{PAGE, Pages};
use crate::{Engine, Result, error};

/// Blocks never share a cache line.
const SMALLEST_BLOCK: usize = 64;
/// Blocks up to this size are powers of two cut from slabs, and are kept for reuse when freed.
const LARGEST_IN_SLAB: usize = 256 << 10;
const SLAB: usize = 1 << 20;
const SIZE_CLASSES: usize = LARGEST_IN_SLAB.ilog2() as usize + 1;

enum Block {
    InSlab {
        class: usize,
    },
    /// It has the pages at this address to itself.
    Alone {
        pages: usize,
    },
}

#[derive(Default)]
pub(super) struct Heap(RefCell<Blocks>);

#[derive(Default)]
struct Blocks {
    /// The pages and their length, by address.
    mappings: BTreeMap<usize, (Owned, Pages, usize)>,
    live: FxHashMap<usize, Block>,
    /// By the logarithm of their size.
    free: [Vec<usize>; SIZE_CLASSES],
}

impl Blocks {
    fn map(&mut self, engine: &Engine, len: usize) -> Result<usize> {
        // With one rank, or no transport that maps memory, there is nobody to share with.
        let pages = match engine.world_size() > 1 && engine.shares_memory_with(engine.me()) {
            true => {
                let region = engine.allocate_shared(len)?;
                let kept = engine.with_shared_memory(|memory| memory.keep_from_children(region));
                Pages::Shared(kept.expect("the transport that made the region"))
            }
            false => Pages::private(len)?,
        };
        let address = pages.as_ptr() as usize;
        self.mappings.insert(address, (pages.declare(), pages, len));
        Ok(address)
    }

    fn cut_from_slab(&mut self, engine: &Engine, class: usize) -> Result<usize> {
        if let Some(address) = self.free[class].pop() {
            return Ok(address);
        }
        let slab = self.map(engine, SLAB)?;
        self.free[class].extend((slab..slab + SLAB).step_by(1 << class).skip(1).rev());
        Ok(slab)
    }
}

impl Heap {
    /// The shared region that holds these bytes, and their offset in it.
    pub fn locate(&self, base: *const u8, len: usize) -> Option<(RegionName, usize)> {
        let blocks = self.0.borrow();
        let (start, (_, pages, mapped)) = blocks.mappings.range(..=base as usize).next_back()?;
        let offset = base as usize - start;
        (offset.checked_add(len)? <= *mapped).then(|| (pages.name(), offset))
    }
}

/// Programs go on using such memory after `MPI_Finalize`.
impl Drop for Blocks {
    fn drop(&mut self) {
        if !self.live.is_empty() {
            std::mem::forget(std::mem::take(&mut self.mappings));
        }
    }
}

impl Engine {
    /// `alignment` is a power of two. A forked child gets its own copy of what it writes.
    pub fn allocate_memory(&self, size: usize, alignment: usize) -> Result<*mut u8> {
        let blocks = &mut *self.rma.heap.0.borrow_mut();
        let (address, block) = if size <= LARGEST_IN_SLAB && alignment <= PAGE {
            let class = size
                .max(alignment)
                .max(SMALLEST_BLOCK)
                .next_power_of_two()
                .ilog2() as usize;
            (blocks.cut_from_slab(self, class)?, Block::InSlab { class })
        } else {
            let pages = blocks.map(
                self,
                size.max(1).saturating_add(alignment.saturating_sub(PAGE)),
            )?;
            (pages.next_multiple_of(alignment), Block::Alone { pages })
        };
        blocks.live.insert(address, block);
        Ok(address as *mut u8)
    }

    pub fn free_memory(&self, base: *mut u8) -> Result<()> {
        let blocks = &mut *self.rma.heap.0.borrow_mut();
        match blocks.live.remove(&(base as usize)) {
            Some(Block::InSlab { class }) => blocks.free[class].push(base as usize),
            Some(Block::Alone { pages }) => drop(blocks.mappings.remove(&pages)),
            None => {
                return Err(error!(
                    Base,
                    "base = {base:p} did not come from MPI_Alloc_mem"
                ));
            }
        }
        Ok(())
    }
}
