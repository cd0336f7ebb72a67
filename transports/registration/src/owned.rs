//! Memory that Weft allocated, whose end it therefore knows without the kernel's help.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::changes::Log;

/// From first byte to end.
static ALLOCATIONS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

fn allocations() -> MutexGuard<'static, BTreeMap<usize, usize>> {
    ALLOCATIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A promise that some memory keeps its pages. Drop it before the memory is freed.
pub struct Owned(Range<usize>);

impl Owned {
    pub fn new(base: *const u8, len: usize) -> Self {
        let bytes = base as usize..base as usize + len;
        allocations().insert(bytes.start, bytes.end);
        Self(bytes)
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        allocations().remove(&self.0.start);
        Log::lock().record(self.0.clone());
    }
}

pub fn contains(bytes: &Range<usize>) -> bool {
    let allocations = allocations();
    let nearest = allocations.range(..=bytes.start).next_back();
    nearest.is_some_and(|(_, &end)| end >= bytes.end)
}
