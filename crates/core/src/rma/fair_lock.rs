//! A ticket lock for two classes of holders, which serves requests in the order of their arrival.
//!
//! A ticket says how many requests of each class came earlier. Its turn comes when all the earlier
//! ones that it conflicts with have been released.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use super::node::SlotSet;

/// Counts wrap at 31 bits. The 32nd catches the carry before it reaches the other class.
const COUNT_MASK: u32 = u32::MAX >> 1;
const CARRY: u64 = 1 << 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    /// Held together with other readers.
    Reader,
    /// Held alone.
    Writer,
    /// Held together with other co-writers, but not with readers.
    CoWriter,
}

impl Mode {
    fn class(self) -> usize {
        usize::from(self != Self::Reader)
    }
}

/// All zeros is a free lock.
#[derive(Default)]
#[repr(C, align(128))]
pub(super) struct FairLock {
    /// The requests ever made: of readers in the low half, and of the other class in the high half.
    requested: AtomicU64,
    released: [AtomicU32; 2],
    /// The ranks that a release must wake.
    pub waiters: SlotSet,
}

#[derive(Clone, Copy)]
pub(super) struct Ticket {
    mode: Mode,
    earlier: [u32; 2],
}

impl Ticket {
    #[inline]
    fn new(mode: Mode, requested: u64) -> Self {
        Self {
            mode,
            earlier: [requested as u32, (requested >> 32) as u32],
        }
    }
}

impl FairLock {
    #[inline]
    pub fn request(&self, mode: Mode) -> Ticket {
        // SeqCst: an epoch's accesses stay behind those of the epoch before it.
        let earlier = self
            .requested
            .fetch_add(1 << (32 * mode.class()), Ordering::SeqCst);
        if earlier & CARRY != 0 {
            // Relaxed: no ticket depends on this bit.
            self.requested.fetch_and(!CARRY, Ordering::Relaxed);
        }
        Ticket::new(mode, earlier)
    }

    /// Takes the lock if that needs no wait.
    #[inline]
    pub fn try_acquire(&self, mode: Mode) -> bool {
        // Relaxed: the exchange confirms the value, and is SeqCst as in `request`.
        let earlier = self.requested.load(Ordering::Relaxed);
        let later = earlier.wrapping_add(1 << (32 * mode.class()));
        earlier & CARRY == 0
            && self.is_turn_of(Ticket::new(mode, earlier))
            && self
                .requested
                .compare_exchange(earlier, later, Ordering::SeqCst, Ordering::Relaxed)
                .is_ok()
    }

    #[inline]
    pub fn is_turn_of(&self, ticket: Ticket) -> bool {
        let drained = |class: usize| {
            // Acquire: pairs with `release`, so the earlier holders' accesses are visible.
            (self.released[class].load(Ordering::Acquire) ^ ticket.earlier[class]) & COUNT_MASK == 0
        };
        match ticket.mode {
            Mode::Reader => drained(1),
            Mode::CoWriter => drained(0),
            Mode::Writer => drained(0) && drained(1),
        }
    }

    #[inline]
    pub fn release(&self, mode: Mode) {
        // SeqCst: publishes the holder's accesses, and comes before its look at `waiters`.
        self.released[mode.class()].fetch_add(1, Ordering::SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn conflict(a: Mode, b: Mode) -> bool {
        a != b || a == Mode::Writer
    }

    /// Also crosses the point where the counts wrap.
    #[test]
    fn a_ticket_waits_for_exactly_the_earlier_conflicts() {
        for (seed, other) in [(1, Mode::Writer), (2, Mode::CoWriter)] {
            let mut random = fastrand::Rng::with_seed(seed);
            let start = COUNT_MASK - 100;
            let lock = FairLock {
                requested: AtomicU64::new(u64::from(start) * (1 + (1 << 32))),
                released: [start, start].map(AtomicU32::new),
                waiters: SlotSet::default(),
            };
            let mut queue: Vec<Ticket> = Vec::new();
            for _ in 0..2000 {
                let mut holders = Vec::new();
                for (index, &ticket) in queue.iter().enumerate() {
                    let blocked = queue[..index].iter().any(|t| conflict(t.mode, ticket.mode));
                    assert_eq!(lock.is_turn_of(ticket), !blocked);
                    holders.extend((!blocked).then_some(index));
                }
                match random.choice(holders).filter(|_| random.bool()) {
                    Some(holder) => lock.release(queue.remove(holder).mode),
                    None => queue.push(lock.request([Mode::Reader, other][random.usize(..2)])),
                }
            }
        }
    }
}
