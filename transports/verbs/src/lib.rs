//! The transport for InfiniBand and RoCE.
//!
//! Two ranks get a reliable connection when either first addresses the other. The [`connector`]
//! thread makes it; from then on only the thread that calls the transport uses it. A *rail* is one
//! of the rank's ports, and a *lane* is a connection's queue pair on one rail.

mod config;
mod connection;
mod connector;
mod counts;
mod datagrams;
mod frame;
mod handshake;
mod lane;
mod memory;
mod objects;
mod planes;
mod pool;
mod ports;
mod progress;
mod rail;
mod receiving;
mod ring;
mod sending;
mod sys;

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::FxHashMap;
use rustix::event::epoll;
use rustix::process::{Resource, getrlimit};
use weft_registration::Cache;
use weft_transport::{
    Capabilities, Event, Header, Link, Opened, Peers, Process, RemoteMemory, Transport, TryAgain,
};

pub use config::{Config, Limits, Route};
use connection::{Connection, Probing};
use connector::Connector;
pub use counts::Counts;
use datagrams::Datagrams;
use lane::Poster;
use memory::{Opening, Rails};
use pool::{Pool, Slot};
use rail::Rail;

/// With these a rank still fits in a locked-memory limit of 128 KiB.
const FEWEST_BUFFERS: usize = 4;

/// A rank's ports, open and not yet in touch with any peer.
pub struct Endpoint {
    rails: Arc<[Rail]>,
    datagrams: Datagrams,
    pool: Pool,
    posters: Vec<Poster>,
    cache: weft_registration::Limits,
    reports: bool,
}

impl Endpoint {
    pub fn open(config: &Config) -> io::Result<Self> {
        let mut limits = config.limits;
        // The cache may take a half, and queues and windows need some.
        let share = getrlimit(Resource::Memlock).current.unwrap_or(u64::MAX) / 5 * 2;
        while limits.buffers > FEWEST_BUFFERS && Pool::bytes_for(limits.buffers) as u64 > share {
            limits.buffers /= 2;
        }
        let mut ports = ports::open(config)?.into_iter();
        let (port, context) = ports.next().expect("there is a port, or an error");
        let name = port.to_string();
        let named = |cause: io::Error| io::Error::new(cause.kind(), format!("{name}: {cause}"));
        let first = Rail::open(port, context, limits, config.route).map_err(named)?;
        let datagrams = Datagrams::open(&first).map_err(named)?;
        let pool = Pool::new(&first).map_err(named)?;
        let mut posters = vec![Poster::new(&first).map_err(named)?];
        let mut rails = vec![first];
        // The second only adds bandwidth, so a rank does without it if it fails.
        limits.buffers = 0;
        if let Some((port, context)) = ports.next()
            && let Ok(second) = Rail::open(port, context, limits, config.route)
            && let Ok(poster) = Poster::new(&second)
        {
            rails.push(second);
            posters.push(poster);
        }
        Ok(Self {
            rails: rails.into(),
            datagrams,
            pool,
            posters,
            cache: config.cache,
            reports: config.reports,
        })
    }

    /// What a peer needs to reach this rank.
    pub fn address(&self) -> Vec<u8> {
        bytemuck::bytes_of(&self.datagrams.address).into()
    }

    /// Starts a thread. Waits for no other rank.
    pub fn start(self, peers: Peers) -> io::Result<Verbs> {
        let identity = (peers.me, peers.secret);
        let connector = Connector::start(identity, self.rails.clone(), self.datagrams)?;
        let bells = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let completions = self.rails.iter().map(|rail| rail.completions.bell());
        for bell in completions.chain([connector.mailbox.notice_bell.0.as_fd()]) {
            epoll::add(
                &bells,
                bell,
                epoll::EventData::new_u64(0),
                epoll::EventFlags::IN,
            )?;
        }
        Ok(Verbs {
            connector,
            connections: Vec::new(),
            links: FxHashMap::default(),
            links_by_pair: FxHashMap::default(),
            congested: VecDeque::new(),
            rings: Vec::new(),
            most_rings: self.rails[0].limits.rings,
            source: 0,
            arrivals: VecDeque::with_capacity(self.rails[0].limits.buffers),
            cell: Default::default(),
            unreleased: None,
            events: VecDeque::new(),
            pool: self.pool,
            posters: self.posters,
            cache: Cache::new(Rails(self.rails.clone()), self.cache),
            openings: FxHashMap::default(),
            rails: self.rails,
            bells,
            probing: Probing {
                due: Instant::now(),
                next: 0,
            },
            idle_polls: 0,
            is_closing: false,
            counts: Counts::default(),
            reports: self.reports && peers.me == Process(0),
            peers,
        })
    }
}

impl From<Endpoint> for Opened {
    fn from(endpoint: Endpoint) -> Self {
        let ports = Vec::from_iter(endpoint.rails.iter().map(|rail| rail.port.to_string()));
        Self {
            address: endpoint.address(),
            description: ports.join(", "),
            start: Box::new(|peers| Ok(Box::new(endpoint.start(peers)?))),
        }
    }
}

/// One rank's end of the transport. A [`Link`] is an index into `connections`.
pub struct Verbs {
    // These two hold the queue pairs, which must go before the memory that they use.
    connector: Connector,
    connections: Vec<Connection>,
    links: FxHashMap<Process, Link>,
    /// By the number of the queue pair on the first rail.
    links_by_pair: FxHashMap<u32, Link>,
    /// Includes every link with work that is not yet posted.
    congested: VecDeque<Link>,
    /// The links that have a ring.
    rings: Vec<Link>,
    most_rings: usize,
    /// Where the last look was: an index into `rings`, or beyond it for the receive queue.
    source: usize,
    /// Frames that came by the receive queue and are not yet delivered.
    arrivals: VecDeque<(Link, Slot)>,
    /// The last frame that came by a ring.
    cell: Box<ring::Cell>,
    unreleased: Option<(Link, Option<Slot>)>,
    /// Completions and failures, to be reported.
    events: VecDeque<Event>,
    pool: Pool,
    rails: Arc<[Rail]>,
    /// One for each rail.
    posters: Vec<Poster>,
    cache: Cache<Rails>,
    /// By remote key.
    openings: FxHashMap<u64, Opening>,
    /// Readable when a completion queue or the connector has news.
    bells: OwnedFd,
    probing: Probing,
    idle_polls: u32,
    is_closing: bool,
    counts: Counts,
    reports: bool,
    peers: Peers,
}

impl Verbs {
    pub fn counts(&self) -> Counts {
        let registrations = self.counts.registrations + self.cache.counts().registrations;
        Counts {
            registrations,
            ..self.counts
        }
    }
}

impl Transport for Verbs {
    fn name(&self) -> &'static str {
        "verbs"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            max_payload: frame::MAX_PAYLOAD,
            eager_limit: frame::MAX_PAYLOAD,
            fragment: frame::MAX_PAYLOAD,
        }
    }

    fn connect(&mut self, peer: Process) -> io::Result<Link> {
        self.dial(peer)
    }

    fn send(
        &mut self,
        link: Link,
        header: Header,
        len: usize,
        fill: &mut dyn FnMut(*mut u8),
    ) -> Result<(), TryAgain> {
        self.send_frame(link, header, len, fill)
    }

    fn is_holding(&self) -> bool {
        !self.congested.is_empty()
    }

    fn flush(&mut self) {
        if self.is_holding() {
            self.advance();
        }
    }

    fn poll(&mut self) -> Option<Event> {
        self.next_event()
    }

    fn release(&mut self) {
        if let Some((link, slot)) = self.unreleased.take() {
            self.make_room(link, slot);
        }
    }

    fn arm(&mut self) -> RawFd {
        for link in self.rings.clone() {
            self.watch_ring(link, false);
        }
        self.probe_if_due();
        self.connector.mailbox.notice_bell.silence();
        self.rails.iter().for_each(|rail| rail.completions.arm());
        self.bells.as_raw_fd()
    }

    /// A completion queue rings once at most, and a ring is watched again once its peer is busy.
    fn disarm(&mut self) {}

    fn disconnect(&mut self, link: Link) {
        self.end(link);
    }

    fn close(&mut self) -> bool {
        self.is_closing = true;
        self.take_notices();
        let links = (0..self.connections.len() as u32).map(Link);
        if links.filter(|&link| !self.take_leave(link)).count() > 0 {
            return false;
        }
        self.connector.stop();
        self.cache.clear();
        if std::mem::take(&mut self.reports) {
            eprintln!("weft: verbs on rank 0: {}", self.counts());
        }
        true
    }

    fn remote_memory(&mut self) -> Option<&mut dyn RemoteMemory> {
        Some(self)
    }
}
