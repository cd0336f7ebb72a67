//! The two queues of matching, which keep the standard's order (MPI 5.0, 3.5).

use super::queue::{Envelope, Queue, TooDeep};
use super::stored::Stored;
use crate::RequestId;

/// Receives that no message has matched.
#[derive(Default)]
pub struct Posted {
    /// Each with its number in the order of posting.
    queue: Queue<(RequestId, u64)>,
    posts: u64,
    /// How many there are with each kind of wildcard.
    counts: [usize; 4],
}

impl Posted {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Gives the slot that [`remove`](Self::remove) takes.
    #[inline(always)]
    pub fn push(&mut self, pattern: Envelope, request: RequestId) -> u32 {
        self.posts += 1;
        self.counts[pattern.wildcards()] += 1;
        self.queue.push(pattern, (request, self.posts))
    }

    #[inline(always)]
    pub fn remove(&mut self, slot: u32) -> RequestId {
        let (pattern, (request, _)) = self.queue.remove(slot);
        self.counts[pattern.wildcards()] -= 1;
        request
    }

    /// Removes the oldest receive that accepts a message.
    #[inline(always)]
    pub fn take(&mut self, message: Envelope) -> Option<RequestId> {
        let found = self.queue.scan(|pattern| pattern.accepts(message));
        let slot = found.unwrap_or_else(|TooDeep| self.look_up(message))?;
        Some(self.remove(slot))
    }

    /// Each kind of pattern has one key that accepts the message; the oldest of them wins.
    #[inline(never)]
    fn look_up(&mut self, message: Envelope) -> Option<u32> {
        let candidates = (0..4)
            .filter(|&kind| self.counts[kind] != 0)
            .filter_map(|kind| {
                let (slot, &(_, number)) = self.queue.lookup(0, message.masked(kind)).next()?;
                Some((number, slot))
            });
        candidates.min().map(|(_, slot)| slot)
    }
}

/// Messages that no receive has matched.
#[derive(Default)]
pub struct Unexpected {
    queue: Queue<Stored>,
    cost: usize,
}

impl Unexpected {
    /// The memory that they are reckoned to take.
    #[inline(always)]
    pub fn cost(&self) -> usize {
        self.cost
    }

    pub fn push(&mut self, envelope: Envelope, message: Stored) {
        self.cost += message.cost();
        self.queue.push(envelope, message);
    }

    /// The slot of the oldest message that a pattern accepts.
    #[inline(always)]
    pub fn find(&mut self, pattern: Envelope) -> Option<u32> {
        let found = self.queue.scan(|message| pattern.accepts(message));
        found.unwrap_or_else(|TooDeep| self.look_up(pattern))
    }

    #[inline(never)]
    fn look_up(&mut self, pattern: Envelope) -> Option<u32> {
        let (slot, _) = self.queue.lookup(pattern.wildcards(), pattern).next()?;
        Some(slot)
    }

    /// The slot of the offer that a sender's request made.
    pub fn find_offer(&mut self, envelope: Envelope, request: u32) -> Option<u32> {
        let is_it = |message: &Stored| message.offer().is_some_and(|it| it.request == request);
        let (slot, _) = self.queue.lookup(0, envelope).find(|(_, it)| is_it(it))?;
        Some(slot)
    }

    pub fn get(&self, slot: u32) -> &(Envelope, Stored) {
        self.queue.get(slot)
    }

    #[inline]
    pub fn remove(&mut self, slot: u32) -> (Envelope, Stored) {
        let entry = self.queue.remove(slot);
        self.cost -= entry.1.cost();
        entry
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::p2p::wire::EAGER;

    fn envelope(random: &mut fastrand::Rng) -> Envelope {
        Envelope {
            context: random.u64(..2),
            peer: random.u32(..5),
            tag: random.i32(0..40),
        }
    }

    /// Grows and drains the queue in turn, so that indexes are built, outgrown and dropped.
    fn adds(random: &mut fastrand::Rng, step: u32) -> bool {
        random.u8(..100)
            < if (step / 1500).is_multiple_of(3) {
                80
            } else {
                10
            }
    }

    #[test]
    fn a_message_takes_the_oldest_receive_that_accepts_it() {
        let random = &mut fastrand::Rng::with_seed(1);
        let (mut posted, mut naive) = (Posted::default(), Vec::new());
        for step in 0..40_000 {
            let message = envelope(random);
            if adds(random, step) {
                let pattern = message.masked(random.usize(..8).saturating_sub(4));
                posted.push(pattern, RequestId::from_bits(step));
                naive.push((pattern, RequestId::from_bits(step)));
            } else {
                let oldest = naive.iter().position(|(it, _)| it.accepts(message));
                assert_eq!(posted.take(message), oldest.map(|at| naive.remove(at).1));
            }
        }
    }

    #[test]
    fn a_receive_takes_the_oldest_message_that_it_accepts() {
        let random = &mut fastrand::Rng::with_seed(2);
        let (mut unexpected, mut naive) = (Unexpected::default(), Vec::new());
        for step in 0..40_000 {
            let message = envelope(random);
            if adds(random, step) {
                let payload = step.to_le_bytes().repeat(random.usize(1..8));
                unexpected.push(message, Stored::new(EAGER, &payload));
                naive.push((message, payload));
            } else {
                let pattern = message.masked(random.usize(..4));
                let oldest = naive.iter().position(|(it, _)| pattern.accepts(*it));
                let found = unexpected.find(pattern).map(|slot| unexpected.remove(slot));
                let found = found.map(|(envelope, it)| (envelope, it.payload().to_vec()));
                assert_eq!(found, oldest.map(|at| naive.remove(at)));
            }
            assert_eq!(unexpected.cost() == 0, naive.is_empty());
        }
    }
}
