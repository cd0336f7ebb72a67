//! A transport over any library of reliable messages and remote memory access.
//!
//! UCX and libfabric each supply a [`Driver`]. The rest is here: buffers, the order of messages,
//! what waits while the library is busy, long transfers, sleeping and taking leave.

mod batch;
mod bell;
mod buffers;
mod driver;
mod ending;
mod environment;
mod frame;
mod memory;
mod operation;
mod receiving;
mod registrations;
mod sending;

#[cfg(feature = "testing")]
pub mod testing;

use std::collections::VecDeque;
use std::io;
use std::os::fd::RawFd;
use std::time::Instant;

use rustc_hash::FxHashMap;
use weft_transport::{
    Batcher, Capabilities, Event, Header, Link, Peers, Process, RemoteMemory, Start, Transport,
    TryAgain,
};

use batch::Batch;
use bell::Bell;
use buffers::Buffers;
pub use driver::{Driver, Exposure, Limits, Posted, Report, Sleep, Work};
use ending::Leaving;
pub use environment::with_default;
pub use frame::Head;
pub use operation::Operation;
use receiving::{Keeper, Ready};
pub use registrations::{Registrations, Registry};

/// A library also declines to sleep over chores of its own, which a turn or two settles.
const TRIES_TO_ARM: usize = 4;

/// An operation that is not with the library.
type Waiting<D> = Box<Operation<<D as Driver>::Hold>>;

struct Connection<D: Driver> {
    peer: Process,
    /// Known once the driver has the peer's address. A peer may send before that.
    host: Option<String>,
    /// The numbers of the next frames.
    sent: u32,
    received: u32,
    /// What has been sent and has not finished.
    frames: u32,
    bytes: usize,
    /// The puts, gets and atomics that have not finished.
    transfers: usize,
    backlog: VecDeque<Waiting<D>>,
    is_lost: bool,
    said_goodbye: bool,
    heard_goodbye: bool,
}

/// One rank's end of the transport. A [`Link`] is an index into `connections`.
pub struct Fabric<D: Driver> {
    driver: D,
    limits: Limits,
    peers: Peers,
    connections: Vec<Connection<D>>,
    links: FxHashMap<Process, Link>,
    buffers: Buffers,
    /// None where batches would gain nothing.
    batcher: Option<Batcher>,
    batch: Option<Batch>,
    spare_operations: Vec<Waiting<D>>,
    /// How many operations have started and not finished.
    unfinished: usize,
    /// Includes every link with a backlog.
    backlogged: Vec<Link>,
    /// The link, kind and key of each of the transport's own frames that found no buffer.
    unsent_notes: Vec<(Link, u8, u64)>,
    /// The operations that wait for a long key, by link and key.
    keyless: FxHashMap<(u32, u64), Vec<Waiting<D>>>,
    /// A key with a long form that has been made since the last message was sent.
    fresh_key: Option<u64>,
    reports: Vec<Report<D::Hold>>,
    /// The frames that came before their turn, by sender and number.
    early: FxHashMap<(u32, u32), (Head, Vec<u8>)>,
    ready: VecDeque<Ready>,
    polled: Option<Keeper>,
    /// The last poll gave an event. Running the library again, which may be a system call, would
    /// only keep the caller from acting on it.
    has_delivered: bool,
    /// A poll has run the library since the last flush, which then need not.
    has_advanced: bool,
    bell: Bell,
    /// The caller is about to sleep on the library's descriptor.
    is_armed: bool,
    leaving: Option<Leaving>,
    is_shut_down: bool,
}

impl<D: Driver + 'static> Fabric<D> {
    /// Makes the first buffers, so that a lack of lockable memory shows before the job starts.
    pub fn prepare(mut driver: D) -> io::Result<Start> {
        let limits = driver.limits();
        let longest = Head::SIZE + limits.messages.max_payload;
        let (mut buffers, bell) = (Buffers::new(longest), Bell::new()?);
        for len in [0, longest] {
            buffers.grow(len, |chunk| driver.adopt_buffers(chunk))?;
        }
        Ok(Box::new(move |peers| {
            Ok(Box::new(Self {
                driver,
                limits,
                peers,
                connections: Vec::new(),
                links: FxHashMap::default(),
                buffers,
                batcher: limits.is_software.then(|| Batcher::new(Instant::now())),
                batch: None,
                spare_operations: Vec::new(),
                unfinished: 0,
                backlogged: Vec::new(),
                unsent_notes: Vec::new(),
                keyless: FxHashMap::default(),
                fresh_key: None,
                reports: Vec::new(),
                early: FxHashMap::default(),
                ready: VecDeque::new(),
                polled: None,
                has_delivered: false,
                has_advanced: false,
                bell,
                is_armed: false,
                leaving: None,
                is_shut_down: false,
            }))
        }))
    }
}

impl<D: Driver> Fabric<D> {
    #[inline]
    fn link_to(&mut self, peer: Process) -> Link {
        *self.links.entry(peer).or_insert_with(|| {
            self.connections.push(Connection {
                peer,
                host: None,
                sent: 0,
                received: 0,
                frames: 0,
                bytes: 0,
                transfers: 0,
                backlog: VecDeque::new(),
                is_lost: self.is_shut_down,
                said_goodbye: false,
                heard_goodbye: false,
            });
            Link(self.connections.len() as u32 - 1)
        })
    }

    #[inline]
    fn connection(&mut self, link: Link) -> &mut Connection<D> {
        &mut self.connections[link.0 as usize]
    }

    /// Gives the driver a peer's address, unless it has it.
    fn reach(&mut self, link: Link) -> io::Result<()> {
        let connection = &mut self.connections[link.0 as usize];
        if connection.host.is_none() && !connection.is_lost {
            let contact = (self.peers.find)(connection.peer)?;
            let (name, here, there) = (D::NAME, &self.peers.host, &contact.host);
            let explain = |it| io::Error::other(format!("{name} from {here} to {there}: {it}"));
            let connected = self.driver.connect(link, &contact.address);
            connected.map_err(explain)?;
            connection.host = Some(contact.host);
        }
        Ok(())
    }

    fn may_sleep(&mut self) -> Sleep {
        for _ in 0..TRIES_TO_ARM {
            if !self.ready.is_empty() {
                break;
            }
            // Room to send, and the steps of making a connection, need not show on a descriptor.
            if self.is_shut_down || self.leaving.is_some() || self.is_holding() {
                return Sleep::Briefly;
            }
            match self.driver.arm() {
                Sleep::NotNow => self.advance(),
                sleep => return sleep,
            }
        }
        Sleep::NotNow
    }
}

impl<D: Driver> Transport for Fabric<D> {
    fn name(&self) -> &'static str {
        D::NAME
    }

    fn capabilities(&self) -> Capabilities {
        self.limits.messages
    }

    fn connect(&mut self, peer: Process) -> io::Result<Link> {
        // A rank has shared memory for all else that it does with itself.
        if peer == self.peers.me && !self.limits.has_atomics {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let link = self.link_to(peer);
        self.reach(link).map(|()| link)
    }

    fn send(
        &mut self,
        link: Link,
        header: Header,
        len: usize,
        fill: &mut dyn FnMut(*mut u8),
    ) -> Result<(), TryAgain> {
        if self.admit(link)? && !self.hold(link, header, len, &mut *fill) {
            self.send_buffered(link, header, len, fill)?;
            self.note_send(link);
        }
        Ok(())
    }

    fn send_bytes(&mut self, link: Link, header: Header, payload: &[u8]) -> Result<(), TryAgain> {
        let len = payload.len();
        // SAFETY: the frame has room for the payload.
        let fill = |out: *mut u8| unsafe { weft_copy::copy(payload.as_ptr(), out, len) };
        if self.admit(link)? && !self.hold(link, header, len, fill) {
            if !self.send_at_once(link, header, payload) {
                self.send_buffered(link, header, len, fill)?;
            }
            self.note_send(link);
        }
        Ok(())
    }

    /// A library does not tell which of its operations would finish without its help.
    fn is_holding(&self) -> bool {
        let has_own = self.unfinished != 0 || self.batch.is_some() || !self.unsent_notes.is_empty();
        !self.is_shut_down && (has_own || self.driver.is_holding())
    }

    fn flush(&mut self) {
        self.end_burst();
        // What arrived now would not end the sleep.
        if !(std::mem::take(&mut self.has_advanced) || self.is_armed) {
            self.advance();
        }
    }

    fn poll(&mut self) -> Option<Event> {
        if self.ready.is_empty() && !std::mem::take(&mut self.has_delivered) {
            self.advance();
            self.has_advanced = true;
        }
        let ready = self.ready.pop_front()?;
        self.has_delivered = true;
        Some(match ready {
            Ready::Event(event) => event,
            Ready::Message(message, keeper) => {
                self.polled = Some(keeper);
                Event::Message(message)
            }
        })
    }

    fn release(&mut self) {
        if let Some(keeper) = self.polled.take() {
            self.let_go(keeper);
        }
    }

    fn arm(&mut self) -> RawFd {
        let sleep = self.may_sleep();
        self.has_delivered = false;
        self.is_armed = matches!(sleep, Sleep::Until(_));
        match sleep {
            Sleep::Until(descriptor) => descriptor,
            Sleep::NotNow => self.bell.ring_now(),
            Sleep::Briefly => self.bell.ring_soon(),
        }
    }

    fn disarm(&mut self) {
        self.is_armed = false;
    }

    fn disconnect(&mut self, link: Link) {
        self.give_up(link);
        self.await_transfers(link);
    }

    fn close(&mut self) -> bool {
        self.is_shut_down || self.leave()
    }

    fn remote_memory(&mut self) -> Option<&mut dyn RemoteMemory> {
        (self.limits.max_transfer != 0).then_some(self)
    }
}
