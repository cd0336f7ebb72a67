//! A local file's pages in memory, where the datatype kernels reach them with no copy in between.
//!
//! Touching a page that the kernel cannot provide raises SIGBUS. So pages are first asked for with
//! a call that fails instead, and the caller then uses plain system calls, which name the cause.

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use memmap2::{Advice, MmapOptions, MmapRaw};

use crate::Direction;

/// A mapping starts at a multiple of its length. That bounds its page tables.
pub const MAPPING_LEN: usize = 256 << 20;

/// Keeps the latest mapping, whose pages then need no new faults.
pub struct Mappings {
    writable: bool,
    latest: Mutex<Option<Mapping>>,
}

#[derive(Clone)]
pub struct Mapping {
    pages: Arc<MmapRaw>,
    start: usize,
}

impl Mappings {
    pub fn new(writable: bool) -> Self {
        let latest = Mutex::default();
        Self { writable, latest }
    }

    pub fn around(&self, file: &OwnedFd, address: usize) -> Option<Mapping> {
        let start = address - address % MAPPING_LEN;
        let mut latest = self.latest.lock().expect("no holder panics");
        if latest.as_ref().is_none_or(|mapping| mapping.start != start) {
            let mut options = MmapOptions::new();
            options.offset(start as u64).len(MAPPING_LEN);
            let pages = match self.writable {
                true => options.map_raw(file),
                false => options.map_raw_read_only(file),
            };
            let pages = Arc::new(pages.ok()?);
            *latest = Some(Mapping { pages, start });
        }
        latest.clone()
    }
}

impl Mapping {
    pub fn at(&self, address: usize) -> *mut u8 {
        self.pages.as_mut_ptr().wrapping_add(address - self.start)
    }

    /// Makes the pages of some addresses ready. False if any lies beyond the end of the file, or
    /// cannot be read or given room on the disk.
    pub fn prepare(&self, direction: Direction, addresses: Range<usize>) -> bool {
        let advice = match direction {
            Direction::Read => Advice::PopulateRead,
            Direction::Write => Advice::PopulateWrite,
        };
        let offset = addresses.start - self.start;
        let advised = self.pages.advise_range(advice, offset, addresses.len());
        advised.is_ok()
    }

    pub fn is_cached(&self, address: usize) -> bool {
        let page = self.at(address - address % rustix::param::page_size());
        let mut state = 0;
        // SAFETY: one byte is written for the one page.
        unsafe { libc::mincore(page.cast(), 1, &mut state) == 0 && state & 1 != 0 }
    }
}
