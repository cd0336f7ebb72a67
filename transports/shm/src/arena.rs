//! The node's one anonymous file, from which all shared memory is carved.
//!
//! It starts with a fixed header that every rank maps. Regions follow; a region's pages exist only
//! once touched, and go back to the system when its last mapping is dropped.

use std::cell::RefCell;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::process::{Resource, getrlimit};
use weft_transport::{RegionName, SharedRegion};

use crate::fork::PrivateInChild;

/// Room for the arena's cursor before the header, and for a region's user count behind it.
const COUNTER_BYTES: usize = 128;
/// How many freed ranges a rank remembers for reuse. Forgetting one wastes only file offsets.
const MAX_FREE_RANGES: usize = 256;

pub struct Arena {
    file: OwnedFd,
    start: MmapRaw,
    /// Offset and length.
    free: RefCell<Vec<(u64, usize)>>,
}

fn whole_pages(len: usize) -> usize {
    len.next_multiple_of(rustix::param::page_size())
}

/// Maps a range, making the file long enough first if `grow` is set.
fn map(file: &OwnedFd, offset: u64, len: usize, grow: bool) -> io::Result<MmapRaw> {
    if grow {
        let end = offset + len as u64;
        // Past this limit the kernel would kill the rank with SIGXFSZ.
        if let Some(limit) = getrlimit(Resource::Fsize).current.filter(|&max| end > max) {
            return Err(io::Error::other(format!(
                "shared memory needs {end} bytes, and the file size limit (ulimit -f) is {limit}"
            )));
        }
        // Unlike a truncation this never shrinks the file, so ranks need no lock around it.
        rustix::io::retry_on_intr(|| fallocate(file, FallocateFlags::empty(), end - 1, 1))?;
    }
    MmapOptions::new().offset(offset).len(len).map_raw(file)
}

impl Arena {
    /// Every rank passes the same `header_len`.
    pub fn open(file: OwnedFd, header_len: usize) -> io::Result<Rc<Self>> {
        let start = map(&file, 0, whole_pages(COUNTER_BYTES + header_len), true)?;
        let free = RefCell::default();
        Ok(Rc::new(Self { file, start, free }))
    }

    /// The header: zero at first, and aligned to two cache lines.
    pub fn header(&self) -> *mut u8 {
        self.start.as_mut_ptr().wrapping_add(COUNTER_BYTES)
    }

    /// Takes `len` zeroed bytes, in whole pages, that are never given back.
    pub fn carve(&self, len: usize) -> io::Result<(u64, MmapRaw)> {
        // SAFETY: the file's first word is the cursor, and is only accessed atomically.
        let cursor = unsafe { AtomicU64::from_ptr(self.start.as_mut_ptr().cast()) };
        let len = whole_pages(len);
        // Relaxed: the cursor only has to hand out distinct ranges.
        let offset = self.start.len() as u64 + cursor.fetch_add(len as u64, Ordering::Relaxed);
        Ok((offset, map(&self.file, offset, len, true)?))
    }

    /// Maps what another rank carved.
    pub fn map_carved(&self, offset: u64, len: usize) -> io::Result<MmapRaw> {
        map(&self.file, offset, whole_pages(len), false)
    }

    pub fn allocate(self: &Rc<Self>, len: usize) -> io::Result<SharedRegion> {
        let system = rustix::system::sysinfo();
        let memory = (system.totalram + system.totalswap) * u64::from(system.mem_unit);
        if len as u64 > memory {
            return Err(io::Error::other(format!(
                "{len} bytes are more than this node's {memory} bytes of memory"
            )));
        }
        let pages = whole_pages(len + COUNTER_BYTES);
        let mut free = self.free.borrow_mut();
        let (offset, mapping) = match free.iter().position(|&(_, freed)| freed == pages) {
            Some(index) => {
                let (offset, _) = free.swap_remove(index);
                (offset, self.map_carved(offset, pages)?)
            }
            None => self.carve(pages)?,
        };
        let len = len as u64;
        Ok(self.hold(RegionName { offset, len }, mapping))
    }

    /// The same region, of which a forked child gets a copy.
    pub fn keep_from_children(&self, region: SharedRegion) -> SharedRegion {
        let (base, name) = (region.as_ptr(), region.name());
        // SAFETY: the region keeps its mapping and the file, and is dropped second.
        let guard =
            unsafe { PrivateInChild::new(base, region.size(), self.file.as_fd(), name.offset) };
        SharedRegion::new(base, name, (guard, region))
    }

    pub fn map(self: &Rc<Self>, name: RegionName) -> io::Result<SharedRegion> {
        let mapping = self.map_carved(name.offset, name.len as usize + COUNTER_BYTES)?;
        Ok(self.hold(name, mapping))
    }

    fn hold(self: &Rc<Self>, name: RegionName, mapping: MmapRaw) -> SharedRegion {
        let held = Held {
            arena: self.clone(),
            offset: name.offset,
            mapping,
        };
        // Relaxed: as for an `Arc`, another user keeps the region alive meanwhile.
        held.users().fetch_add(1, Ordering::Relaxed);
        SharedRegion::new(held.mapping.as_mut_ptr(), name, held)
    }
}

/// One rank's hold on a region.
struct Held {
    arena: Rc<Arena>,
    offset: u64,
    mapping: MmapRaw,
}

impl Held {
    fn users(&self) -> &AtomicU64 {
        // SAFETY: the mapping's last word lies beyond the bytes that its users see.
        unsafe { AtomicU64::from_ptr(self.mapping.as_mut_ptr().add(self.mapping.len() - 8).cast()) }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // AcqRel: every user's accesses happen before the pages are discarded.
        if self.users().fetch_sub(1, Ordering::AcqRel) != 1 {
            return;
        }
        let (punch, len) = (
            FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE,
            self.mapping.len(),
        );
        let zeroed = fallocate(&self.arena.file, punch, self.offset, len as u64).is_ok();
        let mut free = self.arena.free.borrow_mut();
        if zeroed && free.len() < MAX_FREE_RANGES {
            free.push((self.offset, len));
        }
    }
}
