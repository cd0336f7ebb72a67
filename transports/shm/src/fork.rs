//! Shared pages that turn copy-on-write in a forked child, so that its writes stay its own.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use rustix::mm::{MapFlags, ProtFlags, mmap};

struct Source {
    file: RawFd,
    offset: u64,
    len: usize,
}

type Mappings = BTreeMap<usize, Source>;

/// By address. A fork concerns the whole process, so this is one list for all transports in it.
static MAPPINGS: Mutex<Mappings> = Mutex::new(BTreeMap::new());

thread_local! {
    /// Held across a fork, so that the child finds the list in one piece.
    static FROZEN: Cell<Option<MutexGuard<'static, Mappings>>> = const { Cell::new(None) };
}

fn mappings() -> MutexGuard<'static, Mappings> {
    MAPPINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While this lives, a forked child gets a private view of a mapping.
pub struct PrivateInChild(usize);

impl PrivateInChild {
    /// # Safety
    /// `len` bytes of `file`, from `offset` on, stay mapped at `address` and the file stays open.
    pub unsafe fn new(address: *mut u8, len: usize, file: BorrowedFd, offset: u64) -> Self {
        static HANDLERS: Once = Once::new();
        // SAFETY: the handlers only take a lock and map memory.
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

extern "C" fn before_fork() {
    FROZEN.set(Some(mappings()));
}

extern "C" fn in_parent() {
    FROZEN.set(None);
}

extern "C" fn in_child() {
    // The list is emptied, because a grandchild must inherit the child's own pages.
    let inherited = FROZEN
        .take()
        .map(|mut mappings| std::mem::take(&mut *mappings));
    for (address, Source { file, offset, len }) in inherited.into_iter().flatten() {
        let (access, flags) = (
            ProtFlags::READ | ProtFlags::WRITE,
            MapFlags::PRIVATE | MapFlags::FIXED,
        );
        // SAFETY: this replaces a mapping of the same bytes of a file that is still open.
        let mapped = unsafe {
            mmap(
                address as _,
                len,
                access,
                flags,
                BorrowedFd::borrow_raw(file),
                offset,
            )
        };
        mapped.expect("a forked child can map its parent's memory privately");
    }
}
