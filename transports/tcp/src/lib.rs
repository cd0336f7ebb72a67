//! The TCP transport.
//!
//! Two ranks get one connection when either first sends to the other. The [`connector`] thread
//! makes it; from then on it is read and written only by the thread that calls the transport.

mod connector;
mod dial;
mod frame;
#[cfg(test)]
mod fuzz;
mod handshake;
mod inbox;
mod mailbox;
mod outbox;
mod queue;
mod readiness;
mod receiving;
mod register;
mod sending;
mod socket;

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use weft_transport::{
    Batcher, Bulk, Capabilities, Event, Header, Link, Process, Token, Transport, TryAgain,
};

use connector::Connector;
use frame::Head;
use handshake::Credentials;
pub use handshake::Identity;
use inbox::Inbox;
use outbox::Outbox;
use queue::Spares;
use readiness::Readiness;
pub use register::Register;
pub use socket::listen;

/// Large enough to make the system call cheap, small enough for packing to overlap with sending.
const FRAGMENT: usize = (64 << 10) - 128;

/// One way to reach a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Path {
    /// None leaves the choice to the routing table.
    pub local: Option<IpAddr>,
    pub remote: SocketAddr,
}

/// Where a peer is.
pub struct Destination {
    pub host: String,
    /// The best first.
    pub paths: Vec<Path>,
}

pub struct Config {
    pub me: Identity,
    pub host: String,
    /// Made by [`listen`].
    pub listeners: Vec<TcpListener>,
    pub find: Box<dyn Fn(Process) -> io::Result<Destination>>,
    /// How long a peer's host may be out of reach.
    pub timeout: Duration,
}

enum State {
    Unused,
    Dialing,
    Open(Arc<TcpStream>),
    Closed,
}

struct Connection {
    peer: Process,
    /// None while only the peer has asked for the connection.
    destination: Option<Destination>,
    state: State,
    inbox: Inbox,
    outbox: Outbox,
    /// It is in [`Tcp::unsent`].
    is_listed: bool,
    /// The kernel took less than it was last offered.
    is_blocked: bool,
    said_goodbye: bool,
}

/// One rank's end of the transport. A [`Link`] is an index into `connections`.
pub struct Tcp {
    connections: Vec<Connection>,
    links: FxHashMap<Process, Link>,
    /// Includes every link whose outbox holds something.
    unsent: Vec<Link>,
    /// The links that end a sleep when they have room again.
    awaiting_room: Vec<Link>,
    /// The link that was read last, and whether that emptied its socket.
    reading: Option<(Link, bool)>,
    /// Completions and failures, to be reported.
    events: VecDeque<Event>,
    readiness: Readiness,
    batcher: Batcher,
    spares: Spares,
    connector: Connector,
    is_closing: bool,
    /// The peers are of other jobs, and leave when they like.
    is_between_jobs: bool,
    me: Process,
    host: String,
    find: Box<dyn Fn(Process) -> io::Result<Destination>>,
}

impl Tcp {
    /// Starts a thread, which inherits the caller's signal mask. Waits for no other rank.
    pub fn open(config: Config) -> io::Result<Self> {
        let register = Arc::new(config.me.clone());
        Self::start(config, register, false)
    }

    /// For peers of other jobs. Closing does not wait for them, and one that has closed is reported
    /// as failed, with [`io::ErrorKind::NotConnected`].
    pub fn open_between_jobs(config: Config, register: Arc<dyn Register>) -> io::Result<Self> {
        Self::start(config, register, true)
    }

    fn start(
        config: Config,
        register: Arc<dyn Register>,
        is_between_jobs: bool,
    ) -> io::Result<Self> {
        let (me, identity) = (config.me.process, config.me);
        let credentials = Credentials { identity, register };
        let connector = Connector::start(credentials, config.listeners, config.timeout)?;
        Ok(Self {
            connections: Vec::new(),
            links: FxHashMap::default(),
            unsent: Vec::new(),
            awaiting_room: Vec::new(),
            reading: None,
            events: VecDeque::new(),
            readiness: Readiness::new(connector.bell())?,
            batcher: Batcher::new(Instant::now()),
            spares: Spares::default(),
            connector,
            is_closing: false,
            is_between_jobs,
            me,
            host: config.host,
            find: config.find,
        })
    }

    fn link_to(&mut self, peer: Process) -> Link {
        *self.links.entry(peer).or_insert_with(|| {
            self.connections.push(Connection {
                peer,
                destination: None,
                state: State::Unused,
                inbox: Inbox::default(),
                outbox: Outbox::default(),
                is_listed: false,
                is_blocked: false,
                said_goodbye: false,
            });
            Link(self.connections.len() as u32 - 1)
        })
    }

    #[inline]
    fn connection(&mut self, link: Link) -> &mut Connection {
        &mut self.connections[link.0 as usize]
    }

    #[inline]
    fn take_notices(&mut self) {
        while let Some((peer, outcome)) = self.connector.next_notice() {
            let link = self.link_to(peer);
            if let Err(cause) = outcome.and_then(|socket| self.adopt(link, socket)) {
                self.lose(link, cause);
            }
        }
    }

    fn adopt(&mut self, link: Link, socket: Arc<TcpStream>) -> io::Result<()> {
        if !matches!(self.connection(link).state, State::Closed) {
            self.readiness.watch(link, &socket)?;
            self.connection(link).state = State::Open(socket);
        }
        Ok(())
    }

    /// Ends a link, and reports that unless an end was to be expected.
    #[cold]
    fn lose(&mut self, link: Link, cause: io::Error) {
        let connection = &self.connections[link.0 as usize];
        let was_closed = matches!(connection.state, State::Closed);
        let (peer, has_left) = (connection.peer, connection.inbox.is_over());
        if was_closed || self.is_closing {
            // Nobody is interested any more.
        } else if !has_left {
            let theirs = connection.destination.as_ref();
            let theirs = theirs.map_or("its host", |destination| &destination.host);
            let text = format!("TCP from {} to {theirs}: {cause}", self.host);
            let cause = io::Error::new(cause.kind(), text);
            self.events.push_back(Event::Failed { peer, cause });
        } else if self.is_between_jobs {
            let cause = io::Error::new(io::ErrorKind::NotConnected, "it has finalized");
            self.events.push_back(Event::Failed { peer, cause });
        }
        self.disconnect(link);
    }

    /// A peer that has left without waiting may have sent more, which is still to be read.
    #[cold]
    fn fail_to_write(&mut self, link: Link, cause: io::Error) {
        let is_reset = matches!(
            cause.kind(),
            io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
        );
        if self.is_between_jobs && is_reset {
            let connection = self.connection(link);
            (connection.outbox, connection.said_goodbye) = (Outbox::default(), true);
        } else {
            self.lose(link, cause);
        }
    }

    /// Whether the socket of a link that has said goodbye can be closed with nothing lost.
    fn may_hang_up(&self, link: Link) -> bool {
        let connection = &self.connections[link.0 as usize];
        let is_taken_in = || matches!(&connection.state, State::Open(it) if socket::wind_down(it));
        connection.outbox.is_empty()
            && (connection.inbox.is_over() || self.is_between_jobs && is_taken_in())
    }
}

impl Transport for Tcp {
    fn name(&self) -> &'static str {
        "tcp"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            max_payload: frame::MAX_PAYLOAD,
            eager_limit: frame::MAX_PAYLOAD,
            fragment: FRAGMENT,
        }
    }

    fn connect(&mut self, peer: Process) -> io::Result<Link> {
        if peer == self.me {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let link = self.link_to(peer);
        if self.connection(link).destination.is_none() {
            self.connection(link).destination = Some((self.find)(peer)?);
        }
        Ok(link)
    }

    fn send(
        &mut self,
        link: Link,
        header: Header,
        len: usize,
        fill: &mut dyn FnMut(*mut u8),
    ) -> Result<(), TryAgain> {
        self.send_copy(link, Head::new(frame::MESSAGE, header, len), fill)
    }

    fn send_bytes(&mut self, link: Link, header: Header, payload: &[u8]) -> Result<(), TryAgain> {
        let head = Head::new(frame::MESSAGE, header, payload.len());
        self.send_in_place(link, head, payload)
    }

    fn flush(&mut self) {
        self.take_notices();
        self.write_unsent();
    }

    fn is_holding(&self) -> bool {
        !self.unsent.is_empty()
    }

    fn poll(&mut self) -> Option<Event> {
        self.next_event()
    }

    /// A payload stays in its inbox until the next poll.
    fn release(&mut self) {}

    fn arm(&mut self) -> RawFd {
        self.disarm();
        self.connector.silence_bell();
        self.set_favourite(None);
        self.readiness.forget_streak();
        self.awaiting_room.clone_from(&self.unsent);
        self.await_room(true);
        self.readiness.descriptor()
    }

    fn disarm(&mut self) {
        self.await_room(false);
        self.awaiting_room.clear();
    }

    /// Leaves the inbox, since the caller may be looking at a message in it.
    fn disconnect(&mut self, link: Link) {
        let connection = self.connection(link);
        connection.outbox = Outbox::default();
        if let State::Open(socket) = std::mem::replace(&mut connection.state, State::Closed) {
            self.readiness.unwatch(&socket);
            self.readiness.favourite.take_if(|it| *it == link);
        }
    }

    /// A socket that is closed with input unread throws away its output. So each end says goodbye,
    /// and closes only once it has heard the other's, or between jobs, the other's kernel has it all.
    fn close(&mut self) -> bool {
        self.is_closing = true;
        self.take_notices();
        let mut is_done = true;
        for link in (0..self.connections.len() as u32).map(Link) {
            let connection = self.connection(link);
            if matches!(connection.state, State::Unused | State::Closed) {
                self.disconnect(link);
                continue;
            }
            if !connection.said_goodbye {
                let said = self.send_copy(link, Head::goodbye(), &mut |_| ());
                self.connection(link).said_goodbye = said.is_ok();
            }
            if self.connection(link).said_goodbye && self.may_hang_up(link) {
                self.disconnect(link);
            } else {
                is_done = false;
            }
        }
        if is_done {
            self.connector.stop();
        }
        is_done
    }

    fn bulk(&mut self) -> Option<&mut dyn Bulk> {
        Some(self)
    }
}

impl Bulk for Tcp {
    unsafe fn send_bulk(
        &mut self,
        link: Link,
        header: Header,
        data: *const u8,
        len: usize,
        token: Token,
    ) -> Result<(), TryAgain> {
        if self.admit(link)? {
            let (head, spares) = (Head::new(frame::BULK, header, len), &mut self.spares);
            let outbox = &mut self.connections[link.0 as usize].outbox;
            // SAFETY: the caller's promise.
            unsafe { outbox.push_bulk(head, data, token, spares) };
            self.write_now(link);
        }
        Ok(())
    }

    unsafe fn place(&mut self, place: *mut u8, token: Token) {
        let (link, _) = self.reading.expect("a transfer was just announced");
        // SAFETY: the caller's promise.
        unsafe { self.connection(link).inbox.place(place, token) };
    }

    unsafe fn relocate(&mut self, link: Link, token: Token, distance: isize) {
        let connection = self.connection(link);
        connection.inbox.relocate(token, distance);
        connection.outbox.relocate(token, distance);
    }
}
