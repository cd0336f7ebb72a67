//! Room for payloads, each piece of which belongs to the rank that last received it.
//!
//! That rank has just read the piece, so it writes the next payload into its own cache, where a
//! ring would first take each line back from the peer. Traffic that goes one way only leaves all
//! pallets with its receiver, and uses the ring.

/// A payload of up to this length, in a place that can be foreseen, is fetched with each look for it.
pub const FORESEEN: usize = 512;

/// The pallets that one rank of a pair holds. A payload takes neighbouring ones, and the lowest
/// that there are, so that few circulate and a long message ascends as prefetchers expect.
pub struct Pallets {
    held: u128,
    /// The logarithm of a pallet's size.
    shift: u32,
}

impl Pallets {
    pub const COUNT: usize = u128::BITS as usize;
    pub const NONE: Self = Self { held: 0, shift: 0 };

    /// One rank's half, of an area of `bytes` bytes. That is a power of two, and at least 8 KiB.
    pub fn half_of(bytes: usize, is_upper: bool) -> Self {
        Self {
            held: u128::from(u64::MAX) << (u32::from(is_upper) * u64::BITS),
            shift: (bytes / Self::COUNT).ilog2(),
        }
    }

    /// How many pallets `len` bytes take, which must be between 1 and half of them.
    #[inline(always)]
    fn taken_by(&self, len: usize) -> u32 {
        ((len - 1) >> self.shift) as u32 + 1
    }

    #[inline(always)]
    fn bits(&self, offset: usize, len: usize) -> u128 {
        u128::from(u64::MAX >> (u64::BITS - self.taken_by(len))) << (offset >> self.shift)
    }

    /// Where in the area `len` bytes would go.
    #[inline(always)]
    pub fn find(&self, len: usize) -> Option<usize> {
        let (mut starts, mut run) = (self.held, 1);
        while starts != 0 && run < self.taken_by(len) {
            let step = run.min(self.taken_by(len) - run);
            starts &= starts >> step;
            run += step;
        }
        (starts != 0).then(|| (starts.trailing_zeros() as usize) << self.shift)
    }

    #[inline(always)]
    pub fn give(&mut self, offset: usize, len: usize) {
        self.held &= !self.bits(offset, len);
    }

    #[inline(always)]
    pub fn keep(&mut self, offset: usize, len: usize) {
        self.held |= self.bits(offset, len);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_byte_is_in_two_payloads_and_none_is_lost() {
        const BYTES: usize = 64 << 10;
        let mut random = fastrand::Rng::with_seed(3);
        let mut ends = [false, true].map(|is_upper| Pallets::half_of(BYTES, is_upper));
        let mut on_the_way: Vec<(usize, usize, usize)> = Vec::new();
        for _ in 0..20_000 {
            let (from, len) = (random.usize(..2), random.usize(1..=BYTES / 8));
            if let Some(offset) = ends[from].find(len).filter(|_| random.bool()) {
                let is_apart = |&(_, at, its)| at >= offset + len || at + its <= offset;
                assert!(offset + len <= BYTES && on_the_way.iter().all(is_apart));
                ends[from].give(offset, len);
                on_the_way.push((1 - from, offset, len));
            } else if !on_the_way.is_empty() {
                let (to, offset, len) = on_the_way.swap_remove(random.usize(..on_the_way.len()));
                ends[to].keep(offset, len);
            }
        }
        for (to, offset, len) in on_the_way {
            ends[to].keep(offset, len);
        }
        assert_eq!(ends[0].held, !ends[1].held);
    }
}
