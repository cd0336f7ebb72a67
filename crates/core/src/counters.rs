//! What a rank can tell tools about itself: counters, and incidents as they happen.
//!
//! A short message pays for none of it. A counter either reads state that the protocols keep anyway,
//! or is counted on a path that takes microseconds.

use std::collections::VecDeque;

use rustix::time::{ClockId, clock_gettime};

use crate::p2p::Exchange;
use crate::{Engine, Process};

/// How many incidents wait for a tool before further ones are dropped.
const JOURNAL_CAPACITY: usize = 4096;

/// What a counter's value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// How much there is now.
    Level,
    /// How often something has happened.
    Occurrences,
    /// A sum of bytes.
    Bytes,
    /// A sum of times.
    Nanoseconds,
}

pub struct Counter {
    pub name: &'static str,
    pub measure: Measure,
    pub help: &'static str,
    read: fn(&Exchange) -> u64,
}

impl Counter {
    pub fn read(&self, engine: &Engine) -> u64 {
        (self.read)(&engine.exchange.borrow())
    }
}

macro_rules! counters {
    ($($(#[doc = $help:literal])+ $name:ident: $measure:ident = $read:expr;)+) => {
        pub const ALL: &[Counter] = &[$(Counter {
            name: stringify!($name),
            measure: Measure::$measure,
            help: concat!($($help),+).trim_ascii_start(),
            read: $read,
        },)+];
    };
}

counters! {
    /// Receives that no message has matched.
    posted_receives: Level = |it| it.posted.len() as u64;
    /// Messages that no receive has matched.
    unexpected_messages: Level = |it| it.unexpected.len() as u64;
    /// The bytes that unexpected messages count against WEFT_UNEXPECTED_LIMIT.
    unexpected_bytes: Level = |it| it.unexpected.cost() as u64;
    /// Sends that wait for credit or for room in their transport.
    queued_sends: Level = |it| it.partners.sum(|partner| partner.sends.len() as u64);
    /// Requests that exist, the library's own among them.
    live_requests: Level = |it| it.requests.len() as u64;
    /// Processes that this one keeps a route to.
    connected_peers: Level = |it| it.partners.sum(|_| 1);
    /// Bytes sent ahead of their receive, with 80 for each envelope.
    eager_bytes_sent: Bytes = |it| {
        let unspent = it.partners.sum(|partner| partner.credit as u64);
        it.routes.tally.credit_got.wrapping_sub(unspent)
    };
    /// Bytes that came ahead of their receive or just in time for it, with 80 for each envelope.
    eager_bytes_received: Bytes = |it| {
        it.routes.tally.credit_given + it.partners.sum(|partner| partner.owed as u64)
    };
    /// Long or synchronous messages, which were offered to their receiver.
    offered_messages: Occurrences = |it| it.routes.tally.offers;
    /// The bytes of those messages. Those that go with their offer count as eager too.
    offered_bytes: Bytes = |it| it.routes.tally.offered_bytes;
    /// Bytes of offered messages that this process copied straight from their sender's memory.
    fetched_bytes: Bytes = |it| it.routes.tally.fetched_bytes;
    /// Bytes of offered messages that this process had to ask their sender to stream.
    streamed_bytes: Bytes = |it| it.routes.tally.streamed_bytes;
    /// Times that a sender was told to keep its payloads, for want of room here.
    senders_held_off: Occurrences = |it| it.routes.tally.held_off;
    /// Times that a wait went to sleep.
    sleeps: Occurrences = |it| it.routes.tally.sleeps;
    /// Nanoseconds that waits have slept.
    sleep_time: Nanoseconds = |it| it.routes.tally.sleep_time;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IncidentKind {
    PeerConnected,
    MessageOffered,
    SenderHeldOff,
}

impl IncidentKind {
    pub const ALL: [Self; 3] = [
        Self::PeerConnected,
        Self::MessageOffered,
        Self::SenderHeldOff,
    ];

    /// Its name and its meaning.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::PeerConnected => (
                "peer_connected",
                "A route to a peer was set up. Messages up to this many bytes go to it eagerly.",
            ),
            Self::MessageOffered => (
                "message_offered",
                "A long or synchronous message of this many bytes was offered to a peer.",
            ),
            Self::SenderHeldOff => (
                "sender_held_off",
                "A peer was told to keep its payloads, as unexpected messages take this many bytes.",
            ),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Incident {
    pub kind: IncidentKind,
    /// By [`now`].
    pub time: u64,
    pub peer: Process,
    pub bytes: usize,
}

/// The incidents that no tool has taken yet.
#[derive(Default)]
pub struct Journal {
    /// By kind: whether it is recorded, and how many found no room.
    pub wanted: [bool; IncidentKind::ALL.len()],
    pub dropped: [u64; IncidentKind::ALL.len()],
    pub entries: VecDeque<Incident>,
}

/// What the slow paths count.
#[derive(Default)]
pub(crate) struct Tally {
    pub credit_got: u64,
    pub credit_given: u64,
    pub fetched_bytes: u64,
    pub streamed_bytes: u64,
    pub sleeps: u64,
    pub sleep_time: u64,
    offers: u64,
    offered_bytes: u64,
    held_off: u64,
    journal: Journal,
}

impl Tally {
    #[inline]
    pub fn note(&mut self, kind: IncidentKind, peer: Process, bytes: usize) {
        match kind {
            IncidentKind::PeerConnected => {}
            IncidentKind::MessageOffered => {
                self.offers += 1;
                self.offered_bytes += bytes as u64;
            }
            IncidentKind::SenderHeldOff => self.held_off += 1,
        }
        if self.journal.wanted[kind as usize] {
            self.journal.record(kind, peer, bytes);
        }
    }
}

impl Journal {
    #[cold]
    fn record(&mut self, kind: IncidentKind, peer: Process, bytes: usize) {
        if self.entries.len() == JOURNAL_CAPACITY {
            self.dropped[kind as usize] += 1;
            return;
        }
        self.entries.push_back(Incident {
            kind,
            time: now(),
            peer,
            bytes,
        });
    }
}

/// Nanoseconds on the clock of `MPI_Wtime`.
pub fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

impl Engine {
    /// `act` must not use the engine.
    pub fn with_journal<T>(&self, act: impl FnOnce(&mut Journal) -> T) -> T {
        act(&mut self.exchange.borrow_mut().routes.tally.journal)
    }
}
