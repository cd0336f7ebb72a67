//! The log of address ranges whose pages have changed, which every cache of the process follows.
//!
//! A thread that unmaps memory waits until the change is in the log, perhaps with a lock of
//! `malloc` held. So nothing allocates or frees while it holds the log, and its size is fixed.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

const KEPT: usize = 1024;
pub const EVERYTHING: Range<usize> = 0..usize::MAX;

pub struct Log {
    latest: [Range<usize>; KEPT],
    count: usize,
}

static LOG: Mutex<Log> = Mutex::new(Log {
    latest: [const { 0..0 }; KEPT],
    count: 0,
});

/// Before Linux 5.12, a write after a fork moves the parent off the pages that it had pinned.
/// Relaxed: such a write, and the transfer after it, are ordered behind the fork by the program.
static FORKS: AtomicU64 = AtomicU64::new(0);

extern "C" fn count_fork() {
    FORKS.fetch_add(1, Relaxed);
}

impl Log {
    pub fn lock() -> MutexGuard<'static, Self> {
        LOG.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record(&mut self, changed: Range<usize>) {
        self.latest[self.count % KEPT] = changed;
        self.count += 1;
    }
}

/// How far a cache has read.
pub struct Cursor {
    count: usize,
    forks: u64,
}

impl Cursor {
    pub fn at_end() -> Self {
        static HANDLER: Once = Once::new();
        // SAFETY: the handler only counts.
        HANDLER.call_once(|| unsafe {
            libc::pthread_atfork(None, Some(count_fork), None);
        });
        Self {
            count: Log::lock().count,
            forks: FORKS.load(Relaxed),
        }
    }

    pub fn next(&mut self) -> Option<Range<usize>> {
        let (log, forks) = (Log::lock(), FORKS.load(Relaxed));
        if forks != self.forks || log.count - self.count > KEPT {
            (self.count, self.forks) = (log.count, forks);
            return Some(EVERYTHING);
        }
        (self.count < log.count).then(|| {
            self.count += 1;
            log.latest[(self.count - 1) % KEPT].clone()
        })
    }
}
