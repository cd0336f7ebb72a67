//! Memory between two inaccessible pages.

use std::ops::{Deref, DerefMut};

/// Bytes that touch a guard page at one end, so that a stray access there faults.
pub struct Guarded {
    mapping: *mut libc::c_void,
    mapped: usize,
    start: *mut u8,
    len: usize,
}

impl Guarded {
    pub fn new(contents: &[u8], guard_at_end: bool) -> Self {
        let len = contents.len();
        // SAFETY: maps fresh pages, opens all but the first and last, and fills a part of those.
        unsafe {
            let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let open = len.next_multiple_of(page);
            let mapped = open + 2 * page;
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let mapping = libc::mmap(std::ptr::null_mut(), mapped, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(mapping, libc::MAP_FAILED);
            assert_eq!(
                libc::mprotect(mapping.add(page), open, libc::PROT_READ | libc::PROT_WRITE),
                0
            );
            let start = mapping
                .cast::<u8>()
                .add(page + if guard_at_end { open - len } else { 0 });
            start.copy_from(contents.as_ptr(), len);
            Self {
                mapping,
                mapped,
                start,
                len,
            }
        }
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }
}

impl Deref for Guarded {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are mapped and initialised until `self` is dropped.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl DerefMut for Guarded {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and nothing borrows it any more.
        unsafe { libc::munmap(self.mapping, self.mapped) };
    }
}
