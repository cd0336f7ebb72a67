//! Shared pages of which a forked child gets a copy, as it does of the program's other memory.
//!
//! A private mapping of the file would not do: it shows the parent's later writes.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use memmap2::{MmapMut, MmapOptions};
use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use rustix::mm::{MremapFlags, mremap_fixed};

struct Source {
    file: RawFd,
    offset: u64,
    len: usize,
}

type Mappings = BTreeMap<usize, Source>;

/// The list, and a copy of each mapping in it.
type Frozen = (MutexGuard<'static, Mappings>, Vec<io::Result<MmapMut>>);

/// By address. A fork concerns the whole process, so this is one list for all transports in it.
static MAPPINGS: Mutex<Mappings> = Mutex::new(BTreeMap::new());

thread_local! {
    /// Held across a fork, so that the child finds the list in one piece.
    static FROZEN: Cell<Option<Frozen>> = const { Cell::new(None) };
}

fn mappings() -> MutexGuard<'static, Mappings> {
    MAPPINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While this lives, a forked child gets a copy of a mapping.
pub struct PrivateInChild(usize);

impl PrivateInChild {
    /// # Safety
    /// `len` bytes of `file`, from `offset` on, stay mapped at `address` and the file stays open.
    pub unsafe fn new(address: *mut u8, len: usize, file: BorrowedFd, offset: u64) -> Self {
        static HANDLERS: Once = Once::new();
        // SAFETY: the handlers only take a lock, and map and copy memory.
        HANDLERS.call_once(|| unsafe {
            libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
        });
        mappings().insert(
            address as usize,
            Source {
                file: file.as_raw_fd(),
                offset,
                len,
            },
        );
        Self(address as usize)
    }
}

impl Drop for PrivateInChild {
    fn drop(&mut self) {
        mappings().remove(&self.0);
    }
}

impl Source {
    /// Copies the pages that exist. The others are zeros, and cost nothing.
    fn snapshot(&self, address: usize) -> io::Result<MmapMut> {
        let mut copy = MmapOptions::new()
            .len(self.len)
            .no_reserve_swap()
            .map_anon()?;
        // SAFETY: the file stays open. Nobody uses its position.
        let file = unsafe { BorrowedFd::borrow_raw(self.file) };
        let (mut position, end) = (self.offset, self.offset + self.len as u64);
        while position < end {
            let data = match seek(file, SeekFrom::Data(position)) {
                Err(Errno::NXIO) => break,
                found => found?.min(end),
            };
            position = seek(file, SeekFrom::Hole(data)).map_or(end, |hole| hole.min(end));
            let part = &mut copy[(data - self.offset) as usize..(position - self.offset) as usize];
            let from = (address + (data - self.offset) as usize) as *const u8;
            // SAFETY: the part lies in the mapping at `address`.
            unsafe { from.copy_to_nonoverlapping(part.as_mut_ptr(), part.len()) };
        }
        Ok(copy)
    }
}

extern "C" fn before_fork() {
    let mappings = mappings();
    let snapshots = mappings
        .iter()
        .map(|(&address, source)| source.snapshot(address));
    let snapshots = snapshots.collect();
    FROZEN.set(Some((mappings, snapshots)));
}

extern "C" fn in_parent() {
    FROZEN.set(None);
}

extern "C" fn in_child() {
    let Some((mut mappings, snapshots)) = FROZEN.take() else {
        return;
    };
    // The list is emptied, because a grandchild must inherit the child's own pages.
    for (address, snapshot) in std::mem::take(&mut *mappings).into_keys().zip(snapshots) {
        let mut copy = ManuallyDrop::new(
            snapshot.expect("a forked child gets a copy of MPI_Alloc_mem memory"),
        );
        let (from, len) = (copy.as_mut_ptr().cast(), copy.len());
        // SAFETY: the copy replaces a mapping of the same bytes, and is not unmapped again.
        let moved = unsafe { mremap_fixed(from, len, len, MremapFlags::MAYMOVE, address as _) };
        moved.expect("a mapping can replace one of its own length");
    }
}
