//! The arena's header: a card for each rank of the node, and where each pair's memory is.
//!
//! All of it starts as zeros, so a rank can write to a peer that has not started yet.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use crate::cpu::Apart;

/// The most ranks on a node: one summary word over 64 words of callers.
pub const MAX_RANKS: u32 = 64 * 64;

/// What a rank tells its neighbours. Written rarely, so it stays in their caches.
#[repr(C, align(128))]
pub struct Identity {
    pub asleep: AtomicBool,
    pub process: AtomicU32,
    pub pid: AtomicU32,
    /// The abstract address of its doorbell.
    pub bell: AtomicU64,
    /// Where `pid` keeps this card in its own address space; zero if it allows no single copy.
    pub home: AtomicU64,
    /// Tells this job's process from a stranger with the same `pid` in another namespace.
    pub nonce: AtomicU64,
}

/// The ranks that sent something which the card's owner is not polling for.
#[repr(C, align(128))]
pub struct Callers {
    summary: AtomicU64,
    words: [AtomicU64; 64],
}

impl Callers {
    pub fn add(&self, rank: u32) {
        // Release, twice: whoever takes the bit sees the message and the caller's card.
        self.words[rank as usize / 64].fetch_or(1 << (rank % 64), Ordering::Release);
        self.summary.fetch_or(1 << (rank / 64), Ordering::Release);
    }

    #[inline(always)]
    pub fn any(&self) -> bool {
        // Relaxed: a hint, which `take` confirms.
        self.summary.load(Ordering::Relaxed) != 0
    }

    pub fn take(&self) -> impl Iterator<Item = u32> {
        // Acquire: pairs with `add`.
        bits(self.summary.swap(0, Ordering::Acquire)).flat_map(|word| {
            bits(self.words[word as usize].swap(0, Ordering::Acquire)).map(move |i| word * 64 + i)
        })
    }
}

fn bits(mut word: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros())?;
        word &= word - 1;
        Some(bit)
    })
}

#[repr(C)]
pub struct Card {
    pub identity: Identity,
    pub callers: Callers,
    pub polling: Apart<AtomicBool>,
}

/// A view of the header. The `'static` references live as long as the arena, which the transport
/// holds and from which they never escape.
pub struct Directory {
    cards: &'static [Card],
    pairs: &'static [AtomicU64],
}

fn pairs_below(rank: usize) -> usize {
    rank * (rank + 1) / 2
}

impl Directory {
    pub fn size(ranks: u32) -> usize {
        ranks as usize * size_of::<Card>() + pairs_below(ranks as usize) * size_of::<u64>()
    }

    /// # Safety
    /// `header` is the arena's, of [`Directory::size`] bytes, and outlives the view.
    pub unsafe fn at(header: *mut u8, ranks: u32) -> Self {
        let (cards, ranks) = (header.cast::<Card>(), ranks as usize);
        // SAFETY: the caller's promise; both types are atomics throughout, valid as zeros.
        unsafe {
            Self {
                cards: std::slice::from_raw_parts(cards, ranks),
                pairs: std::slice::from_raw_parts(cards.add(ranks).cast(), pairs_below(ranks)),
            }
        }
    }

    #[inline]
    pub fn card(&self, rank: u32) -> &'static Card {
        &self.cards[rank as usize]
    }

    /// The offset of the memory that two ranks share, or zero before their first message.
    pub fn pair(&self, a: u32, b: u32) -> &AtomicU64 {
        &self.pairs[pairs_below(a.max(b) as usize) + a.min(b) as usize]
    }
}
