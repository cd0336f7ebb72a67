//! The two queues of matching, which keep the standard's order (MPI 5.0, 3.5).

use super::Envelope;
use super::queue::{Entry, Queue, Slot, TooDeep};
use super::stored::Stored;
use crate::RequestId;

impl Entry for RequestId {
    fn request(&self) -> Option<u32> {
        Some(self.to_bits())
    }
}

impl Entry for Stored {
    fn request(&self) -> Option<u32> {
        self.offer().map(|offer| offer.request)
    }
}

/// Receives that no message has matched.
#[derive(Default)]
pub struct Posted {
    queue: Queue<RequestId>,
    /// A bit for each kind of wildcard that was ever posted.
    wildcard_kinds: u8,
}

impl Posted {
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    #[inline(always)]
    pub fn push(&mut self, pattern: Envelope, request: RequestId) {
        if pattern.peer == Envelope::ANY_PEER || pattern.tag == Envelope::ANY_TAG {
            self.wildcard_kinds |= 1 << pattern.wildcards();
        }
        self.queue.push(pattern, request);
    }

    pub fn withdraw(&mut self, pattern: Envelope, request: RequestId) {
        if let Some(slot) = self.queue.find_request(pattern, request.to_bits()) {
            self.queue.remove(slot);
        }
    }

    /// Removes the oldest receive that accepts a message.
    #[inline(always)]
    pub fn take(&mut self, message: Envelope) -> Option<RequestId> {
        let slot = self.find(message)?;
        Some(self.queue.remove(slot).1)
    }

    /// The receive that [`take`](Self::take) would give.
    pub fn peek(&mut self, message: Envelope) -> Option<RequestId> {
        let slot = self.find(message)?;
        Some(*self.queue.get(slot).1)
    }

    #[inline(always)]
    fn find(&mut self, message: Envelope) -> Option<Slot> {
        match self.queue.scan(|pattern| pattern.accepts(message)) {
            Ok(found) => found,
            Err(TooDeep) => self.look_up(message.context, message.peer, message.tag),
        }
    }

    /// Each kind of pattern has one key that accepts the message; the oldest of them wins.
    #[inline(never)]
    fn look_up(&mut self, context: u64, peer: u32, tag: i32) -> Option<Slot> {
        let (message, kinds) = (Envelope { context, peer, tag }, self.wildcard_kinds | 1);
        if kinds == 1 {
            return self.queue.lookup(0, message);
        }
        let kinds = (0..4).filter(|kind| kinds & 1 << kind != 0);
        kinds
            .filter_map(|kind| self.queue.lookup(0, message.masked(kind)))
            .min()
    }
}

/// Messages that no receive has matched.
#[derive(Default)]
pub struct Unexpected {
    queue: Queue<Stored>,
    cost: usize,
}

impl Unexpected {
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// The memory that they are reckoned to take.
    #[inline(always)]
    pub fn cost(&self) -> usize {
        self.cost
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    #[inline(always)]
    pub fn push(&mut self, envelope: Envelope, message: Stored) {
        self.cost += message.cost();
        self.queue.push(envelope, message);
    }

    /// The oldest message that a pattern accepts.
    #[inline(always)]
    pub fn find(&mut self, pattern: Envelope) -> Option<Slot> {
        if self.is_empty() {
            return None;
        }
        self.search(pattern.context, pattern.peer, pattern.tag)
    }

    /// Takes the pattern in registers, so that callers need not store it.
    #[inline(never)]
    fn search(&mut self, context: u64, peer: u32, tag: i32) -> Option<Slot> {
        let pattern = Envelope { context, peer, tag };
        let found = self.queue.scan(|message| pattern.accepts(message));
        found.unwrap_or_else(|TooDeep| self.queue.lookup(pattern.wildcards(), pattern))
    }

    /// The offer that a sender's request made.
    pub fn find_offer(&mut self, envelope: Envelope, request: u32) -> Option<Slot> {
        self.queue.find_request(envelope, request)
    }

    /// Puts another form of an offer in its place.
    pub fn replace(&mut self, slot: Slot, offer: Stored) {
        self.cost += offer.cost();
        self.cost -= self.queue.replace(slot, offer).cost();
    }

    pub fn get(&self, slot: Slot) -> (Envelope, &Stored) {
        self.queue.get(slot)
    }

    #[inline]
    pub fn remove(&mut self, slot: Slot) -> (Envelope, Stored) {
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
            } else if !naive.is_empty() && random.u8(..8) == 0 {
                let (pattern, request) = naive.remove(random.usize(..naive.len()));
                posted.withdraw(pattern, request);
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
