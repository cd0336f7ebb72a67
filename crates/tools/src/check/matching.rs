//! Pairs each message that was announced with the receive that takes it.
//!
//! Messages with one envelope match in order, so the oldest announcement belongs to the oldest
//! receive that matches that envelope. Which one a wildcard matched is the engine's to say.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::fmt;
use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use weft_core::RequestId;
use weft_datatype::Datatype;

use super::clock::Clock;
use super::findings::{Class, Findings, Place};
use super::memo::Memo;
use super::signature::Signature;
use super::state::State;

/// With how many of the latest wildcard receives a message is compared.
const REMEMBERED_WILDCARDS: usize = 16;

/// An envelope, or with wildcards a set of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pattern {
    pub context: u64,
    pub source: Option<u32>,
    pub tag: Option<i32>,
}

impl Pattern {
    pub fn is_exact(self) -> bool {
        self.source.is_some() && self.tag.is_some()
    }

    fn accepts(self, envelope: Self) -> bool {
        envelope.widenings().contains(&self)
    }

    /// The patterns that accept this envelope.
    fn widenings(self) -> [Self; 4] {
        let Self { source, tag, .. } = self;
        [(source, tag), (source, None), (None, tag), (None, None)].map(|(source, tag)| Self {
            source,
            tag,
            ..self
        })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.source {
            Some(rank) => write!(f, "a message from rank {rank}")?,
            None => f.write_str("a message from any rank")?,
        }
        self.tag.map_or(Ok(()), |tag| write!(f, " with tag {tag}"))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Announcement {
    pub envelope: Pattern,
    /// Set if the sender is to hear of the match.
    pub serial: Option<u64>,
    pub is_synchronous: bool,
    pub signature: Signature,
    pub place: Place,
    pub clock: Clock,
}

/// A receive's buffer.
#[derive(Clone)]
pub struct Room {
    pub datatype: Datatype,
    pub count: usize,
}

impl Room {
    /// A message that is too long is the engine's to report.
    pub fn admit(&self, taker: Place, (sender, sent): Sender, findings: &mut Findings) {
        let fits = sent.bytes <= self.count.saturating_mul(self.datatype.size());
        if fits && !sent.begins(&self.datatype) {
            let room = Signature::of(&self.datatype, self.count);
            let text = format_args!("{sender} sends {sent}, but {taker} receives {room}");
            findings.report(Class::Signature, taker, text);
        }
    }
}

pub type Sender = (Place, Signature);

#[derive(Clone)]
pub struct Receive {
    pub pattern: Pattern,
    pub place: Place,
    pub room: Option<Room>,
}

/// Numbers receives in the order of their posting.
pub type Ticket = u64;

/// A receive or probe from any source, and what it found.
struct Choice {
    pattern: Pattern,
    ticket: Ticket,
    place: Place,
    sender: Place,
    time: u64,
}

#[derive(Default)]
pub struct Matching {
    last_ticket: Ticket,
    /// The receives that are not paired yet. One with a wildcard has a request.
    receives: FxHashMap<Ticket, (Receive, Option<RequestId>)>,
    tickets: FxHashMap<Pattern, VecDeque<Ticket>>,
    /// The messages that are not paired yet.
    announced: FxHashMap<Pattern, VecDeque<Announcement>>,
    /// The envelopes that are on their way to a wildcard receive.
    arriving: FxHashSet<Pattern>,
    /// The wildcard receives whose match is not known until their own send has ended too.
    undisclosed: Vec<Pattern>,
    /// The contexts on which pairing is off, since a cancellation or a failure may have shifted it.
    doubted: FxHashSet<u64>,
    choices: VecDeque<Choice>,
    /// What matched probes have taken, by handle.
    pub probed: FxHashMap<usize, Sender>,
}

/// Leaves no empty queue behind.
pub fn pop_front<K: Hash + Eq, T>(queues: &mut FxHashMap<K, VecDeque<T>>, key: K) -> Option<T> {
    let Entry::Occupied(mut queue) = queues.entry(key) else {
        return None;
    };
    let front = queue.get_mut().pop_front();
    if queue.get().is_empty() {
        queue.remove();
    }
    front
}

impl Matching {
    pub fn is_doubted(&self, pattern: Pattern) -> bool {
        self.doubted.contains(&pattern.context)
    }

    pub fn is_unpaired(&self, ticket: Ticket) -> bool {
        self.receives.contains_key(&ticket)
    }

    pub fn is_expecting_arrivals(&self) -> bool {
        !self.arriving.is_empty()
    }

    /// The envelopes of the unpaired messages that a pattern accepts.
    fn announced_for(&self, pattern: Pattern) -> impl Iterator<Item = Pattern> {
        let envelopes = self.announced.keys().copied();
        envelopes.filter(move |&envelope| pattern.accepts(envelope))
    }

    pub fn has_message_for(&self, pattern: Pattern) -> bool {
        match pattern.is_exact() {
            true => self.announced.contains_key(&pattern),
            false => self.announced_for(pattern).next().is_some(),
        }
    }

    fn next_ticket(&mut self) -> Ticket {
        self.last_ticket += 1;
        self.last_ticket
    }

    /// Removes a receive that is not paired yet. False if it is.
    pub fn withdraw(&mut self, ticket: Ticket) -> bool {
        let Some((Receive { pattern, .. }, _)) = self.receives.remove(&ticket) else {
            return false;
        };
        if let Entry::Occupied(mut queue) = self.tickets.entry(pattern) {
            if let Ok(index) = queue.get().binary_search(&ticket) {
                queue.get_mut().remove(index);
            }
            if queue.get().is_empty() {
                queue.remove();
            }
        }
        true
    }
}

impl State {
    pub fn expect_message(&mut self, mut message: Announcement) {
        let envelope = message.envelope;
        if self.matching.is_doubted(envelope) {
            return self.acknowledge(&mut message);
        }
        if (self.matching.undisclosed.iter()).any(|pattern| pattern.accepts(envelope)) {
            self.acknowledge(&mut message);
        }
        let queue = self.matching.announced.entry(envelope).or_default();
        queue.push_back(message);
        self.settle(envelope);
    }

    /// Lets the sender go on.
    fn acknowledge(&mut self, message: &mut Announcement) {
        self.timeline.clock.merge(&message.clock);
        if let Some(serial) = message.serial.take() {
            let clock = message.is_synchronous.then(|| self.timeline.clock.clone());
            let clock = clock.unwrap_or_default();
            (self.post).send(message.place.rank, &Memo::Matched { serial, clock });
        }
    }

    pub fn post_receive(&mut self, receive: Receive, request: Option<RequestId>) -> Ticket {
        let (ticket, pattern) = (self.matching.next_ticket(), receive.pattern);
        if self.matching.is_doubted(pattern) {
            return ticket;
        }
        self.matching.receives.insert(ticket, (receive, request));
        let queue = self.matching.tickets.entry(pattern).or_default();
        queue.push_back(ticket);
        match self.envelope_for(ticket) {
            Some(envelope) => self.settle(envelope),
            None => {
                let on_their_way: Vec<_> = self.matching.announced_for(pattern).collect();
                self.matching.arriving.extend(on_their_way);
            }
        }
        ticket
    }

    /// The envelope that an unpaired receive has matched or must match, if that is known.
    fn envelope_for(&self, ticket: Ticket) -> Option<Pattern> {
        let (Receive { pattern, .. }, request) = &self.matching.receives[&ticket];
        if pattern.is_exact() {
            return Some(*pattern);
        }
        let (source, tag) = self.post.engine.matched_by((*request)?)?;
        Some(Pattern {
            source: Some(source.0),
            tag: Some(tag),
            ..*pattern
        })
    }

    pub fn settle_arrivals(&mut self) {
        if self.matching.is_expecting_arrivals() {
            for envelope in std::mem::take(&mut self.matching.arriving) {
                self.settle(envelope);
            }
        }
    }

    fn settle(&mut self, envelope: Pattern) {
        while self.pair_oldest(envelope) {}
    }

    /// Pairs the oldest receive that accepts an announced envelope. False if that cannot be done yet.
    fn pair_oldest(&mut self, envelope: Pattern) -> bool {
        let matching = &self.matching;
        if !matching.announced.contains_key(&envelope) {
            return false;
        }
        let fronts = envelope.widenings().into_iter();
        let Some(&ticket) = fronts
            .filter_map(|it| matching.tickets.get(&it)?.front())
            .min()
        else {
            return false;
        };
        match self.envelope_for(ticket) {
            None => {
                self.matching.arriving.insert(envelope);
                false
            }
            Some(other) if other != envelope => {
                let is_paired = self.pair_oldest(other);
                if !is_paired {
                    self.stop_pairing(envelope.context);
                }
                is_paired
            }
            Some(_) => {
                let (receive, _) = self
                    .matching
                    .receives
                    .remove(&ticket)
                    .expect("it is queued");
                pop_front(&mut self.matching.tickets, receive.pattern);
                self.pair(ticket, &receive, envelope).is_some()
            }
        }
    }

    fn pair(&mut self, ticket: Ticket, receive: &Receive, envelope: Pattern) -> Option<Sender> {
        let mut message = pop_front(&mut self.matching.announced, envelope)?;
        let sender = (message.place, message.signature);
        if let Some(room) = &receive.room {
            room.admit(receive.place, sender, &mut self.findings);
        }
        self.look_for_race(ticket, &message);
        self.note_choice(ticket, receive, message.place);
        self.acknowledge(&mut message);
        Some(sender)
    }

    /// For a blocking receive that was not posted here, and has now ended with `envelope`.
    pub fn pair_late(&mut self, receive: Receive, envelope: Pattern) -> Option<Sender> {
        self.serve();
        let ticket = self.matching.next_ticket();
        let sender = self.pair(ticket, &receive, envelope);
        if sender.is_none() {
            // Another thread's receive was given this message, so this one stands in for that.
            let stand_in = Receive {
                pattern: envelope,
                room: None,
                ..receive
            };
            self.post_receive(stand_in, None);
        }
        sender
    }

    /// A probe has found the oldest message with `envelope`.
    pub fn note_probe(&mut self, probe: &Receive, envelope: Pattern) {
        if let Some(message) = self
            .matching
            .announced
            .get(&envelope)
            .and_then(|it| it.front())
        {
            self.timeline.clock.merge(&message.clock);
            let (sender, ticket) = (message.place, self.matching.next_ticket());
            self.note_choice(ticket, probe, sender);
        }
    }

    /// Until [`disclose`](Self::disclose), any message that `pattern` accepts counts as matched.
    pub fn keep_undisclosed(&mut self, pattern: Pattern) {
        self.matching.undisclosed.push(pattern);
        for envelope in self.matching.announced_for(pattern).collect::<Vec<_>>() {
            let mut queue = self
                .matching
                .announced
                .remove(&envelope)
                .unwrap_or_default();
            queue.iter_mut().for_each(|it| self.acknowledge(it));
            self.matching.announced.insert(envelope, queue);
        }
    }

    pub fn disclose(&mut self, pattern: Pattern) {
        let undisclosed = &mut self.matching.undisclosed;
        if let Some(index) = undisclosed.iter().position(|&it| it == pattern) {
            undisclosed.swap_remove(index);
        }
    }

    #[cold]
    pub fn stop_pairing(&mut self, context: u64) {
        let matching = &mut self.matching;
        matching.doubted.insert(context);
        (matching.receives).retain(|_, (it, _)| it.pattern.context != context);
        matching.tickets.retain(|it, _| it.context != context);
        let dropped = matching.announced.extract_if(|it, _| it.context == context);
        for mut message in dropped.flat_map(|(_, queue)| queue).collect::<Vec<_>>() {
            self.acknowledge(&mut message);
        }
    }

    fn note_choice(&mut self, ticket: Ticket, receive: &Receive, sender: Place) {
        if receive.pattern.source.is_some() {
            return;
        }
        let choices = &mut self.matching.choices;
        choices.truncate(REMEMBERED_WILDCARDS - 1);
        choices.push_front(Choice {
            pattern: receive.pattern,
            ticket,
            place: receive.place,
            sender,
            time: self.timeline.tick(),
        });
    }

    /// A message races with an earlier choice of another sender, unless it was sent because of it.
    fn look_for_race(&mut self, ticket: Ticket, message: &Announcement) {
        let (other, known) = (message.place, message.clock.time_of(self.post.me));
        let races = |choice: &&Choice| {
            (choice.ticket < ticket && known < choice.time && choice.sender.rank != other.rank)
                && choice.pattern.accepts(message.envelope)
        };
        if !message.clock.is_partial
            && let Some(Choice { place, sender, .. }) = self.matching.choices.iter().find(races)
        {
            let text = format_args!("{place} matched {sender}, but could have matched {other}");
            self.findings.report(Class::Race, place, text);
        }
    }

    pub fn audit_messages(&mut self) {
        for (envelope, queue) in &self.matching.announced {
            if self.matching.arriving.contains(envelope) {
                continue;
            }
            let (me, tag) = (self.post.me, envelope.tag.unwrap_or_default());
            for Announcement { place, .. } in queue {
                let text = format_args!("rank {me} never received {place}, which has tag {tag}");
                self.findings.report(Class::Unreceived, place, text);
            }
        }
    }
}
