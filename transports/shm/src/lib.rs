//! The shared-memory transport, for ranks of one node.
//!
//! Two ranks get their [`channel`] when one first addresses the other. A rank polls only the
//! channels that were busy lately; any other sender also sets its bit in the rank's card.

mod arena;
mod assist;
mod bell;
mod channel;
pub mod cpu;
mod directory;
mod fork;
pub mod memcheck;
mod memory;
pub mod pallets;
mod single_copy;
pub mod stores;

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::rc::Rc;
use std::sync::atomic::Ordering;

use memmap2::MmapRaw;
use weft_transport::{
    Capabilities, Event, Header, Link, Message, Process, RemoteMemory, SharedMemory, Transport,
    TryAgain,
};

use arena::Arena;
use bell::Bell;
use channel::{Channel, Geometry, INLINE, Side};
pub use directory::MAX_RANKS;
use directory::{Card, Directory};
use single_copy::Access;

/// How many channels a rank keeps polling when they are empty.
const MAX_WATCHED: usize = 16;
/// How many messages in a row one channel delivers before the next has its turn.
const BURST: u32 = 64;
/// How many empty polls pass between looks at every channel. A look finds a message whose sender
/// saw its channel watched just as that ended.
const SWEEP_INTERVAL: u32 = 4096;
/// How much of a ring one idle poll prepares: about what a core can fetch at once.
const WARMED_PER_POLL: u32 = 1024;

/// A rank's place on its node.
pub struct Config {
    /// The same anonymous file for every rank of the node, empty at first.
    pub memory: OwnedFd,
    pub me: Process,
    pub local_size: u32,
    /// The place of a process among the node's ranks.
    pub local_rank_of: Box<dyn Fn(Process) -> u32>,
    /// The common ancestor of the node's ranks.
    pub launcher_pid: Option<u32>,
    pub single_copy: bool,
    /// The ranks outnumber the cores, so a peer is not there to help with a copy.
    pub crowded: bool,
}

struct Pair {
    channel: Channel,
    process: Process,
    card: &'static Card,
    watched: bool,
    /// A send failed since this rank last slept.
    starved: bool,
    last_ticket: u32,
    extra_parts: usize,
    _memory: MmapRaw,
}

/// One rank's end of the transport. A [`Link`] is an index into `pairs`.
pub struct Shm {
    pairs: Vec<Pair>,
    /// The links that are polled, oldest first.
    watched: Vec<Link>,
    /// The place in `watched` that is polled first, and how many messages it has given in a row.
    turn: usize,
    burst: u32,
    until_sweep: u32,
    /// The link whose ring an idle poll prepares for more payloads.
    warming: Option<Link>,
    /// The link of the message that awaits its release.
    delivering: Link,
    /// A caller whose channel could not be mapped.
    failure: Option<Event>,
    card: &'static Card,
    local_rank: u32,
    /// By local rank.
    links: Vec<Option<Link>>,
    access: Vec<Access>,
    bell: Bell,
    geometry: Geometry,
    directory: Directory,
    arena: Rc<Arena>,
    local_rank_of: Box<dyn Fn(Process) -> u32>,
    single_copy: bool,
    crowded: bool,
    under_memcheck: bool,
}

impl Shm {
    /// Waits for no other rank.
    pub fn open(mut config: Config) -> io::Result<Self> {
        // Memcheck would take what a peer writes into this process for uninitialised.
        let under_memcheck = memcheck::is_running();
        config.single_copy &= !under_memcheck;
        let ranks = config.local_size;
        if ranks > MAX_RANKS {
            let limit = format!("{ranks} ranks on one node are more than the limit of {MAX_RANKS}");
            return Err(io::Error::other(limit));
        }
        let arena = Arena::open(config.memory, Directory::size(ranks))?;
        // SAFETY: the arena has that header, and is kept beside the directory.
        let directory = unsafe { Directory::at(arena.header(), ranks) };
        let local_rank = (config.local_rank_of)(config.me);
        let card = directory.card(local_rank);
        let [bell_name, nonce] = [0, 1].map(|purpose| RandomState::new().hash_one(purpose));
        let bell = Bell::hang(bell_name)?;

        // Relaxed: whatever first tells a peer of this rank is a release.
        let identity = &card.identity;
        identity.process.store(config.me.0, Ordering::Relaxed);
        identity.bell.store(bell_name, Ordering::Relaxed);
        identity.pid.store(std::process::id(), Ordering::Relaxed);
        identity.nonce.store(nonce, Ordering::Relaxed);
        if config.single_copy {
            if let Some(launcher) = config.launcher_pid {
                single_copy::admit_descendants_of(launcher);
            }
            // Release: a probe that sees this sees the process id and the nonce.
            let home = std::ptr::from_ref(identity) as u64;
            identity.home.store(home, Ordering::Release);
        }
        let access = if config.single_copy {
            Access::Untried
        } else {
            Access::Denied
        };
        Ok(Self {
            pairs: Vec::new(),
            watched: Vec::new(),
            turn: 0,
            burst: 0,
            until_sweep: SWEEP_INTERVAL,
            warming: None,
            delivering: Link(0),
            failure: None,
            card,
            local_rank,
            links: vec![None; ranks as usize],
            access: vec![access; ranks as usize],
            bell,
            geometry: Geometry::for_ranks(ranks),
            directory,
            arena,
            local_rank_of: config.local_rank_of,
            single_copy: config.single_copy,
            crowded: config.crowded,
            under_memcheck,
        })
    }

    fn pair_with(&mut self, rank: u32, process: Process) -> io::Result<Link> {
        if let Some(link) = self.links[rank as usize] {
            return Ok(link);
        }
        let memory = self.pair_memory(rank)?;
        let side = match self.local_rank.cmp(&rank) {
            std::cmp::Ordering::Less => Side::Lower,
            std::cmp::Ordering::Equal => Side::Both,
            std::cmp::Ordering::Greater => Side::Upper,
        };
        let link = Link(self.pairs.len() as u32);
        self.pairs.push(Pair {
            // SAFETY: this is the pair's memory, kept beside the one channel that `links` allows.
            channel: unsafe { Channel::at(memory.as_mut_ptr(), self.geometry, side) },
            process,
            card: self.directory.card(rank),
            watched: false,
            starved: false,
            last_ticket: 0,
            extra_parts: memory::FIRST_EXTRA_PARTS,
            _memory: memory,
        });
        self.links[rank as usize] = Some(link);
        Ok(link)
    }

    /// Whichever rank comes first makes the pair's memory.
    fn pair_memory(&self, rank: u32) -> io::Result<MmapRaw> {
        let (entry, len) = (
            self.directory.pair(self.local_rank, rank),
            self.geometry.pair_bytes(),
        );
        // Release and acquire: the file has grown before a peer learns the offset.
        let mut offset = entry.load(Ordering::Acquire);
        if offset == 0 {
            let (carved, memory) = self.arena.carve(len)?;
            match entry.compare_exchange(0, carved, Ordering::Release, Ordering::Acquire) {
                Ok(_) => return Ok(memory),
                Err(theirs) => offset = theirs,
            }
        }
        self.arena.map_carved(offset, len)
    }

    /// [`Transport::send`], for callers that want it inlined.
    #[inline(always)]
    pub fn send_with(
        &mut self,
        link: Link,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> Result<(), TryAgain> {
        let pair = &mut self.pairs[link.0 as usize];
        let sent = pair.channel.send(
            header,
            len,
            #[inline(always)]
            |payload| {
                fill(payload);
                // Padding that was sent would otherwise spoil a reply that comes in the same bytes.
                if self.under_memcheck {
                    memcheck::make_defined(payload, len);
                }
            },
        );
        if sent.is_err() {
            pair.starved = true;
            return Err(TryAgain);
        }
        if len > INLINE {
            self.warming = Some(link);
        }
        if !pair.channel.is_watched_by_peer() {
            pair.card.callers.add(self.local_rank);
        }
        self.bell.wake(&pair.card.identity);
        Ok(())
    }

    pub fn is_crowded(&self) -> bool {
        self.crowded
    }

    /// Whether the link takes a short message and then `count` of up to `len` bytes, all at once.
    pub fn has_room(&mut self, link: Link, count: usize, len: usize) -> bool {
        self.pairs[link.0 as usize]
            .channel
            .has_room(count + 1, count, len)
    }

    /// The next message, which stays the next until it is released. A `patient` caller is spinning,
    /// and may be told of it a moment later.
    #[inline(always)]
    pub fn next_message(&mut self, patient: bool) -> Option<Message> {
        if self.card.callers.any() {
            self.answer_callers();
        }
        for _ in 0..self.watched.len() {
            let link = self.watched[self.turn];
            let pair = &mut self.pairs[link.0 as usize];
            let Some(arrival) = pair.channel.peek(patient) else {
                self.next_turn();
                continue;
            };
            self.delivering = link;
            let message = arrival.from(pair.process);
            if message.header.kind < Header::FIRST_PRIVATE_KIND {
                return Some(message);
            }
            self.answer_plea(message.payload);
            return self.message_after_plea();
        }
        if let Some(link) = self.warming.filter(|_| patient) {
            let more = self.pairs[link.0 as usize].channel.warm(WARMED_PER_POLL);
            self.warming = more.then_some(link);
        }
        self.until_sweep -= 1;
        if self.until_sweep == 0 {
            self.sweep();
        }
        None
    }

    /// Gives `take` the message being delivered and releases it, and does the same with those of
    /// its kind that follow on its link, for as long as `take` wants more.
    #[inline(always)]
    pub fn release_run(&mut self, mut message: Message, mut take: impl FnMut(Message) -> bool) {
        let pair = &mut self.pairs[self.delivering.0 as usize];
        let mut burst = self.burst;
        loop {
            let more = take(message);
            if pair.channel.consume() {
                self.bell.wake(&pair.card.identity);
            }
            burst += 1;
            let next = (more && burst < BURST).then(
                #[inline(always)]
                || pair.channel.peek(true),
            );
            match next.flatten() {
                Some(next) if next.header.kind == message.header.kind => {
                    message = next.from(message.from)
                }
                _ => break,
            }
        }
        self.burst = burst;
        if burst >= BURST {
            self.next_turn();
        }
    }

    /// Reporting nothing after a plea could put the caller to sleep with messages waiting.
    #[cold]
    #[inline(never)]
    fn message_after_plea(&mut self) -> Option<Message> {
        self.next_message(false)
    }

    #[inline(always)]
    fn next_turn(&mut self) {
        self.burst = 0;
        self.turn += 1;
        if self.turn == self.watched.len() {
            self.turn = 0;
        }
    }

    /// Whether [`next_message`](Self::next_message) met a failure, which `poll` will report.
    #[inline(always)]
    pub fn has_failure(&self) -> bool {
        self.failure.is_some()
    }

    #[cold]
    fn answer_callers(&mut self) {
        self.unwatch_surplus();
        for rank in self.card.callers.take() {
            // Relaxed: taking the caller's bit acquired its card.
            let process = &self.directory.card(rank).identity.process;
            let peer = Process(process.load(Ordering::Relaxed));
            match self.pair_with(rank, peer) {
                Ok(link) => self.watch(link),
                Err(cause) => self.failure = Some(Event::Failed { peer, cause }),
            }
        }
    }

    fn watch(&mut self, link: Link) {
        let pair = &mut self.pairs[link.0 as usize];
        if !pair.watched {
            pair.watched = true;
            pair.channel.set_watched(true);
            self.watched.push(link);
        }
    }

    /// Stops polling the oldest empty channels, down to [`MAX_WATCHED`].
    fn unwatch_surplus(&mut self) {
        let mut surplus = self.watched.len().saturating_sub(MAX_WATCHED);
        if surplus == 0 {
            return;
        }
        let current = self.watched[self.turn];
        self.watched.retain(|link| {
            let pair = &mut self.pairs[link.0 as usize];
            if surplus > 0 && pair.channel.peek(false).is_none() {
                pair.channel.set_watched(false);
                // SeqCst: later sends see the flag, and the second look sees earlier ones.
                std::sync::atomic::fence(Ordering::SeqCst);
                pair.watched = pair.channel.peek(false).is_some();
                pair.channel.set_watched(pair.watched);
                surplus -= 1;
            }
            pair.watched
        });
        // A message that was seen and not released must still be the next.
        let place = self.watched.iter().position(|&link| link == current);
        self.turn = place.unwrap_or(0);
    }

    #[cold]
    fn sweep(&mut self) {
        self.until_sweep = SWEEP_INTERVAL;
        self.unwatch_surplus();
        for index in 0..self.pairs.len() {
            let pair = &mut self.pairs[index];
            if !pair.watched && pair.channel.peek(false).is_some() {
                self.watch(Link(index as u32));
            }
        }
    }
}

impl Transport for Shm {
    fn name(&self) -> &'static str {
        "shm"
    }

    fn capabilities(&self) -> Capabilities {
        let max_payload = self.geometry.max_payload();
        Capabilities {
            max_payload,
            eager_limit: max_payload,
            fragment: max_payload,
        }
    }

    fn connect(&mut self, peer: Process) -> io::Result<Link> {
        self.pair_with((self.local_rank_of)(peer), peer)
    }

    fn send(
        &mut self,
        link: Link,
        header: Header,
        len: usize,
        fill: &mut dyn FnMut(*mut u8),
    ) -> Result<(), TryAgain> {
        match self.pairs[link.0 as usize].channel.stores(len) {
            // SAFETY: the channel provides room for the payload, which `fill` writes.
            Some(stores) => self.send_with(link, header, len, |out| unsafe {
                stores.fill(out, len, fill)
            }),
            None => self.send_with(link, header, len, fill),
        }
    }

    fn send_bytes(&mut self, link: Link, header: Header, payload: &[u8]) -> Result<(), TryAgain> {
        let (from, len) = (payload.as_ptr(), payload.len());
        let stores = self.pairs[link.0 as usize].channel.stores(len);
        // SAFETY: the channel provides room for the payload.
        self.send_with(link, header, len, |out| unsafe {
            match stores {
                Some(stores) => stores.copy(from, out, len),
                None => weft_copy::copy(from, out, len),
            }
        })
    }

    fn poll(&mut self) -> Option<Event> {
        let failure = self.failure.take();
        failure.or_else(|| self.next_message(false).map(Event::Message))
    }

    #[inline(always)]
    fn release(&mut self) {
        let pair = &mut self.pairs[self.delivering.0 as usize];
        if pair.channel.consume() {
            self.bell.wake(&pair.card.identity);
        }
        self.burst += 1;
        if self.burst >= BURST {
            self.next_turn();
        }
    }

    fn arm(&mut self) -> RawFd {
        for pair in &mut self.pairs {
            if std::mem::take(&mut pair.starved) {
                pair.channel.report_starved();
            }
        }
        let bell = self.bell.arm(&self.card.identity);
        self.sweep();
        bell
    }

    fn disarm(&mut self) {
        self.bell.disarm(&self.card.identity);
    }

    fn remote_memory(&mut self) -> Option<&mut dyn RemoteMemory> {
        self.single_copy.then_some(self)
    }

    fn shared_memory(&mut self) -> Option<&mut dyn SharedMemory> {
        Some(self)
    }
}
