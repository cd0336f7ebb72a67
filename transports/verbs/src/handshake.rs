//! How two ranks tie their queue pairs together, over datagrams that may be lost or repeated.
//!
//! Both ends do the same, so it does not matter who begins or whether both do. Each repeats its
//! [`Hello`] until it hears that the other is tied, and answers every one that lacks this news.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable, bytes_of};
use hmac_sha256::HMAC;
use rustc_hash::{FxHashMap, FxHashSet};
use weft_transport::Process;

use crate::connector::{Mailbox, Notice};
use crate::datagrams::{Address, Datagrams};
use crate::ports::Place;
use crate::rail::{QueuePair, Rail};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The sender has made its queue pairs.
const BEGUN: u32 = 0;
/// It has tied them to the other's, and so can receive.
const TIED: u32 = 1;
/// It knows that the other can receive too.
const CONFIRMED: u32 = 2;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Hello {
    /// Of all that follows, by the job's secret.
    signature: [u8; 32],
    from: u32,
    to: u32,
    stage: u32,
    first_packet: u32,
    datagram_pair: u32,
    /// For each rail.
    pairs: [u32; 2],
    places: [Place; 2],
}

impl Hello {
    fn signed_part(&self) -> &[u8] {
        &bytes_of(self)[self.signature.len()..]
    }
}

/// This rank's end of one handshake. It is kept afterwards, to answer repeats.
struct Talk {
    to: Address,
    hello: Hello,
    /// Handed over once they are tied.
    pairs: Vec<QueuePair>,
    began: Instant,
    due: Instant,
    /// Why the last datagram could not be sent. A route may yet appear.
    trouble: Option<io::Error>,
}

pub struct Handshakes {
    me: Process,
    secret: [u8; 32],
    rails: Arc<[Rail]>,
    pub datagrams: Datagrams,
    mailbox: Arc<Mailbox>,
    talks: FxHashMap<Process, Talk>,
    unconfirmed: FxHashSet<Process>,
}

impl Handshakes {
    pub fn new(
        (me, secret): (Process, [u8; 32]),
        rails: Arc<[Rail]>,
        datagrams: Datagrams,
        mailbox: Arc<Mailbox>,
    ) -> Self {
        Self {
            me,
            secret,
            rails,
            datagrams,
            mailbox,
            talks: FxHashMap::default(),
            unconfirmed: FxHashSet::default(),
        }
    }

    pub fn dial(&mut self, peer: Process, to: Address) {
        if let Err(cause) = self.begin(peer, to) {
            self.fail(peer, cause);
        }
    }

    fn begin(&mut self, peer: Process, to: Address) -> io::Result<()> {
        if self.talks.contains_key(&peer) {
            return Ok(());
        }
        let mut pairs = vec![self.rails[0].reliable_pair()?];
        pairs.extend(self.rails.get(1).and_then(|rail| rail.reliable_pair().ok()));
        let mut hello = Hello {
            from: self.me.0,
            to: peer.0,
            stage: BEGUN,
            first_packet: fastrand::u32(..1 << 24),
            datagram_pair: self.datagrams.address.pair,
            ..Hello::zeroed()
        };
        for (rail, pair) in pairs.iter().enumerate() {
            (hello.pairs[rail], hello.places[rail]) = (pair.number(), self.rails[rail].port.place);
        }
        let now = Instant::now();
        let talk = Talk {
            to,
            hello,
            pairs,
            began: now,
            due: now,
            trouble: None,
        };
        self.talks.insert(peer, talk);
        self.unconfirmed.insert(peer);
        Ok(())
    }

    /// Acts on all that has arrived. An error is the end of the datagrams.
    pub fn listen(&mut self) -> io::Result<()> {
        while let Some(arrived) = self.datagrams.receive::<Hello>()? {
            for hello in arrived {
                let is_ours = HMAC::verify(hello.signed_part(), self.secret, &hello.signature);
                if is_ours && hello.to == self.me.0 {
                    let peer = Process(hello.from);
                    self.hear(peer, &hello)
                        .unwrap_or_else(|it| self.fail(peer, it));
                }
            }
        }
        Ok(())
    }

    fn hear(&mut self, peer: Process, theirs: &Hello) -> io::Result<()> {
        let (place, pair) = (theirs.places[0], theirs.datagram_pair);
        self.begin(peer, Address { place, pair })?;
        let talk = self.talks.get_mut(&peer).expect("it has begun");
        if talk.hello.stage == BEGUN {
            let Some(pairs) = tie(&self.rails, talk, theirs)? else {
                return Ok(());
            };
            // Before the answer, so that the pairs are known by the time that messages come on them.
            self.mailbox.tell(peer, Notice::Tied(pairs, theirs.places));
            talk.hello.stage = TIED;
        }
        if talk.hello.stage == TIED && theirs.stage >= TIED {
            talk.hello.stage = CONFIRMED;
            self.unconfirmed.remove(&peer);
            self.mailbox.tell(peer, Notice::Confirmed);
        }
        if theirs.stage != CONFIRMED {
            self.say_hello(peer);
        }
        Ok(())
    }

    fn say_hello(&mut self, peer: Process) {
        let talk = self.talks.get_mut(&peer).expect("it has begun");
        // At random, so that the many callers of one rank do not collide again.
        let pause = talk.began.elapsed().clamp(FIRST_PAUSE, LONGEST_PAUSE);
        talk.due = Instant::now() + pause.mul_f32(0.5 + fastrand::f32());
        talk.hello.signature = HMAC::mac(talk.hello.signed_part(), self.secret);
        talk.trouble = self
            .datagrams
            .send(&self.rails[0], &talk.to, &talk.hello)
            .err();
    }

    /// Sends what is due, and gives the time until more is. A send that completes ends the wait too.
    pub fn repeat(&mut self) -> Option<Duration> {
        let (now, timeout) = (Instant::now(), self.rails[0].route.timeout);
        let is_due = |peer: &&Process| self.talks[peer].due <= now;
        for peer in Vec::from_iter(self.unconfirmed.iter().filter(is_due).copied()) {
            let talk = &self.talks[&peer];
            if now - talk.began > timeout {
                let (place, seconds) = (talk.to.place, timeout.as_secs());
                let why = talk
                    .trouble
                    .as_ref()
                    .map(|it| format!(" ({it})"))
                    .unwrap_or_default();
                let text =
                    format!("no answer from {place} in {seconds} s{why}; see WEFT_VERBS_PORTS");
                self.fail(peer, io::Error::new(ErrorKind::TimedOut, text));
            } else if !self.datagrams.has_room() {
                return Some(FIRST_PAUSE);
            } else {
                self.say_hello(peer);
            }
        }
        let next = self.unconfirmed.iter().map(|it| self.talks[it].due).min()?;
        Some(next.saturating_duration_since(now))
    }

    fn fail(&mut self, peer: Process, cause: io::Error) {
        self.unconfirmed.remove(&peer);
        if let Some(talk) = self.talks.get_mut(&peer) {
            talk.pairs.clear();
        }
        self.mailbox.tell(peer, Notice::Failed(cause));
    }

    pub fn fail_all(&mut self, cause: &io::Error) {
        for peer in std::mem::take(&mut self.unconfirmed) {
            self.fail(peer, io::Error::new(cause.kind(), cause.to_string()));
        }
    }
}

/// The first rail's pair, and the second's if that has a route. None if the talk has failed before.
fn tie(rails: &[Rail], talk: &mut Talk, theirs: &Hello) -> io::Result<Option<Vec<QueuePair>>> {
    let mut pairs = std::mem::take(&mut talk.pairs);
    let first_packets = [talk.hello.first_packet, theirs.first_packet];
    let connect = |rail: usize, pair: &QueuePair| {
        let end = (&theirs.places[rail], theirs.pairs[rail]);
        rails[rail].connect(pair, end, first_packets)
    };
    let Some(first) = pairs.first() else {
        return Ok(None);
    };
    connect(0, first)?;
    if let Some(second) = pairs.get(1)
        && !(rails[1].port.place.may_reach(&theirs.places[1]) && connect(1, second).is_ok())
    {
        pairs.pop();
    }
    Ok(Some(pairs))
}
