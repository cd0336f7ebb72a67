//! The node's one anonymous file, from which all shared memory is carved.
//!
//! It starts with a fixed header that every rank maps. Regions follow; a region's pages exist only
//! once touched, and go back to the system when its last user is done. The last few small regions
//! stay mapped, for programs that make and free a window in each step.

use std::cell::RefCell;
use std::collections::VecDeque;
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
/// How many regions a rank keeps mapped, and how long each may be.
const MAX_IDLE: usize = 16;
const MAX_IDLE_BYTES: usize = 64 << 10;

pub struct Arena {
    file: OwnedFd,
    start: MmapRaw,
    /// Offset and length.
    free: RefCell<Vec<(u64, usize)>>,
    /// The oldest first. This rank counts as a user of those that it allocated, and of no others.
    idle: RefCell<VecDeque<Mapping>>,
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
        let (free, idle) = Default::default();
        Ok(Rc::new(Self {
            file,
            start,
            free,
            idle,
        }))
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
        // Acquire: pairs with `leave`, so the other users' accesses happen before the zeroing.
        let is_unused = |it: &Mapping| it.is_own && it.users().load(Ordering::Acquire) == 1;
        if let Some(mapping) = self.take_idle(|it| it.raw.len() == pages && is_unused(it)) {
            // SAFETY: the bytes are mapped, and nobody else uses them.
            unsafe { mapping.raw.as_mut_ptr().write_bytes(0, len) };
            return Ok(self.hold(len as u64, mapping));
        }
        let mut free = self.free.borrow_mut();
        let (offset, raw) = match free.iter().position(|&(_, freed)| freed == pages) {
            Some(index) => {
                let (offset, _) = free.swap_remove(index);
                (offset, self.map_carved(offset, pages)?)
            }
            None => self.carve(pages)?,
        };
        Ok(self.hold(len as u64, Mapping::join(offset, raw, true)))
    }

    /// The same region, of which a forked child gets a copy.
    pub fn keep_from_children(&self, region: SharedRegion) -> SharedRegion {
        let (base, name) = (region.as_ptr(), region.name());
        // SAFETY: the region keeps its mapping and the file, and is dropped second.
        let guard =
            unsafe { PrivateInChild::new(base, region.size(), self.file.as_fd(), name.offset) };
        SharedRegion::new(base, name, (guard, region))
    }

    pub fn map(
        self: &Rc<Self>,
        RegionName { offset, len }: RegionName,
    ) -> io::Result<SharedRegion> {
        let (pages, is_own) = (whole_pages(len as usize + COUNTER_BYTES), false);
        let is_it = |it: &Mapping| (it.offset, it.raw.len(), it.is_own) == (offset, pages, is_own);
        let raw = match self.take_idle(is_it) {
            Some(idle) => idle.raw,
            None => self.map_carved(offset, pages)?,
        };
        Ok(self.hold(len, Mapping::join(offset, raw, is_own)))
    }

    fn take_idle(&self, wanted: impl Fn(&Mapping) -> bool) -> Option<Mapping> {
        let mut idle = self.idle.borrow_mut();
        let place = idle.iter().rposition(wanted)?;
        idle.remove(place)
    }

    fn hold(self: &Rc<Self>, len: u64, mapping: Mapping) -> SharedRegion {
        let (start, offset) = (mapping.raw.as_mut_ptr(), mapping.offset);
        let held = Held(self.clone(), Some(mapping));
        SharedRegion::new(start, RegionName { offset, len }, held)
    }

    /// Takes back a region that this rank has no use for.
    fn put_by(&self, mapping: Mapping) {
        let is_kept = mapping.raw.len() <= MAX_IDLE_BYTES;
        if !(is_kept && mapping.is_own) {
            self.leave(&mapping);
        }
        let mut idle = self.idle.borrow_mut();
        idle.extend(is_kept.then_some(mapping));
        if idle.len() > MAX_IDLE
            && let Some(oldest) = idle.pop_front().filter(|it| it.is_own)
        {
            self.leave(&oldest);
        }
    }

    /// Stops being a user of a region. The last one gives its pages back.
    fn leave(&self, mapping: &Mapping) {
        // AcqRel: every user's accesses happen before the pages are discarded.
        if mapping.users().fetch_sub(1, Ordering::AcqRel) != 1 {
            return;
        }
        let (offset, len) = (mapping.offset, mapping.raw.len());
        let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let zeroed = fallocate(&self.file, punch, offset, len as u64).is_ok();
        let mut free = self.free.borrow_mut();
        if zeroed && free.len() < MAX_FREE_RANGES {
            free.push((offset, len));
        }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        let idle = self.idle.take();
        idle.iter()
            .filter(|it| it.is_own)
            .for_each(|it| self.leave(it));
    }
}

struct Mapping {
    offset: u64,
    raw: MmapRaw,
    /// This rank allocated the region.
    is_own: bool,
}

impl Mapping {
    fn users(&self) -> &AtomicU64 {
        // SAFETY: the mapping's last word lies beyond the bytes that its users see.
        unsafe { AtomicU64::from_ptr(self.raw.as_mut_ptr().add(self.raw.len() - 8).cast()) }
    }

    /// Counts this rank as a user.
    fn join(offset: u64, raw: MmapRaw, is_own: bool) -> Self {
        let mapping = Self {
            offset,
            raw,
            is_own,
        };
        // Relaxed: as for an `Arc`, another user keeps the region alive meanwhile.
        mapping.users().fetch_add(1, Ordering::Relaxed);
        mapping
    }
}

/// One rank's hold on a region.
struct Held(Rc<Arena>, Option<Mapping>);

impl Drop for Held {
    fn drop(&mut self) {
        self.0.put_by(self.1.take().expect("it is dropped once"));
    }
}
