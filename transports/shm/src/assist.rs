//! A long copy that both ranks work on at once.
//!
//! The rank that asks for it copies chunks from the front. If the owner of the other buffer happens
//! to be polling, it copies chunks from the back. So the copy never waits for the owner's program.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use weft_transport::Direction;

/// Long enough to hide the system call, and short enough that neither rank is left waiting.
const MAX_CHUNK: usize = 1 << 20;
/// Each end of the claims counts chunks in this many bits.
const INDEX_BITS: u32 = 16;
const INDEX_MASK: u64 = (1 << INDEX_BITS) - 1;
/// Added to the count of finished chunks for one that could not be copied.
const FAILED: u64 = 1 << 32;

/// The request for help, sent as a message.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Plea {
    pub in_owner: usize,
    pub in_asker: usize,
    pub len: usize,
    /// Bytes by which the asker's first chunk is longer than the rest, because it copies faster.
    pub head_start: usize,
    /// As the asker sees it.
    pub direction: Direction,
    /// Tells this copy from later ones, since the owner may read the plea late.
    pub ticket: u32,
}

impl Plea {
    fn chunks(&self) -> u64 {
        let chunks = (self.len - self.head_start)
            .div_ceil(MAX_CHUNK)
            .next_multiple_of(2);
        (chunks as u64).min(INDEX_MASK)
    }

    fn chunk(&self, index: u64) -> Range<usize> {
        let size = (self.len - self.head_start)
            .div_ceil(self.chunks() as usize)
            .next_multiple_of(64);
        let edge = |index: u64| match index as usize {
            0 => 0,
            index => (self.head_start + index * size).min(self.len),
        };
        edge(index)..edge(index + 1)
    }
}

/// How a copy went for its asker.
pub struct Led {
    pub is_whole: bool,
    /// The owner finished later.
    pub had_to_wait: bool,
}

/// Who copies which chunk.
#[repr(C)]
pub struct Claims {
    /// The ticket, then the first and one past the last chunk that nobody has taken.
    open: AtomicU64,
    /// The chunks that the owner has dealt with.
    finished: AtomicU64,
}

fn front(open: u64) -> u64 {
    open >> INDEX_BITS & INDEX_MASK
}

fn back(open: u64) -> u64 {
    open & INDEX_MASK
}

impl Claims {
    /// Opens a copy, before its plea is sent. The asker has chunk 0.
    pub fn open(&self, plea: &Plea) {
        // Relaxed: sending the plea publishes both.
        self.finished.store(0, Ordering::Relaxed);
        let open = u64::from(plea.ticket) << 32 | 1 << INDEX_BITS | plea.chunks();
        self.open.store(open, Ordering::Relaxed);
    }

    /// Applies `step` to the claims if a chunk of this copy is left. Gives their earlier value.
    fn take(&self, plea: &Plea, step: i64) -> Result<u64, u64> {
        // Relaxed: a claim carries no data, and `finished` orders the copies.
        let relaxed = Ordering::Relaxed;
        self.open.fetch_update(relaxed, relaxed, |open| {
            let left = open >> 32 == u64::from(plea.ticket) && front(open) < back(open);
            left.then(|| open.wrapping_add_signed(step))
        })
    }

    /// The asker's part. Returns once nobody touches the buffers.
    pub fn lead(&self, plea: &Plea, mut copy: impl FnMut(Range<usize>) -> bool) -> Led {
        let mut whole = copy(plea.chunk(0));
        let owners_first = loop {
            match self.take(plea, 1 << INDEX_BITS) {
                Ok(open) => whole = whole && copy(plea.chunk(front(open))),
                Err(open) => break back(open),
            }
        };
        let mut spins = 0u32;
        let finished = loop {
            // Acquire: the owner's copies happen before the buffers are used again.
            let finished = self.finished.load(Ordering::Acquire);
            if finished % FAILED == plea.chunks() - owners_first {
                break finished;
            }
            spins = spins.saturating_add(1);
            if spins < 4096 {
                std::hint::spin_loop();
            } else {
                std::thread::yield_now();
            }
        };
        let owners_part = plea.chunk(owners_first).start..plea.len;
        Led {
            is_whole: whole && (finished < FAILED || copy(owners_part)),
            had_to_wait: spins > 0,
        }
    }

    /// The owner's part.
    pub fn help(&self, plea: &Plea, mut copy: impl FnMut(Range<usize>) -> bool) {
        while let Ok(open) = self.take(plea, -1) {
            let copied = copy(plea.chunk(back(open) - 1));
            let outcome = if copied { 1 } else { 1 + FAILED };
            // Release: pairs with `lead`.
            self.finished.fetch_add(outcome, Ordering::Release);
            if !copied || front(open) + 1 == back(open) {
                return;
            }
        }
    }
}
