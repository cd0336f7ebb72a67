//! A map from ranks whose memory follows its entries, and not the size of the job.

use std::cell::OnceCell;

const DIGIT_BITS: u32 = 4;
const FANOUT: usize = 1 << DIGIT_BITS;

/// A trie on the digits of a rank, in which an entry sits at the first free place on its path.
/// Entries never move or leave, so a reference to one outlives later insertions.
pub(super) struct RankMap<T>([OnceCell<Box<Entry<T>>>; FANOUT]);

struct Entry<T> {
    rank: u32,
    value: T,
    deeper: RankMap<T>,
}

impl<T> Default for RankMap<T> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<T> RankMap<T> {
    /// The entry of `rank`, or else the free place for it.
    #[inline(always)]
    fn search(&self, rank: u32) -> Result<&T, &OnceCell<Box<Entry<T>>>> {
        let (mut level, mut digits) = (self, rank as usize);
        loop {
            let place = &level.0[digits % FANOUT];
            let entry = place.get().ok_or(place)?;
            if entry.rank == rank {
                return Ok(&entry.value);
            }
            (level, digits) = (&entry.deeper, digits >> DIGIT_BITS);
        }
    }

    #[inline(always)]
    pub fn get(&self, rank: u32) -> Option<&T> {
        self.search(rank).ok()
    }

    pub fn for_each(&self, visit: &mut impl FnMut(&T)) {
        for entry in self.0.iter().filter_map(OnceCell::get) {
            visit(&entry.value);
            entry.deeper.for_each(visit);
        }
    }

    /// Adds `value` unless the rank has an entry, and returns the entry.
    pub fn insert(&self, rank: u32, value: T) -> &T {
        self.search(rank).unwrap_or_else(|place| {
            &place
                .get_or_init(|| {
                    Box::new(Entry {
                        rank,
                        value,
                        deeper: Self::default(),
                    })
                })
                .value
        })
    }
}
