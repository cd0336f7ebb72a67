//! A transport between ranks that all live on one thread, for tests.
//!
//! Time is a counter that the test advances, delays come from a seed, and links hold few messages,
//! so that rare orders of arrival and back-pressure happen often and happen again.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::ptr;
use std::rc::{Rc, Weak};

use memmap2::{MmapMut, MmapRaw};
use rustix::event::{EventfdFlags, eventfd};

use crate::{
    Atomic, Bulk, Capabilities, Direction, Event, Header, Link, Mapped, Message, Process,
    RegionName, Remote, RemoteMemory, SharedMemory, SharedRegion, Span, Started, Token, Transport,
    TryAgain,
};

/// How the fabric behaves.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub seed: u64,
    /// A message takes one tick, plus up to this many.
    pub jitter: u64,
    /// How many messages a link holds.
    pub capacity: usize,
    pub max_payload: usize,
    pub bulk: bool,
    pub remote_memory: bool,
    /// Whether [`SharedMemory::read`] and [`SharedMemory::write`] work.
    pub single_copy: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            seed: 0,
            jitter: 0,
            capacity: 64,
            max_payload: 8192,
            bulk: true,
            remote_memory: true,
            single_copy: true,
        }
    }
}

/// What one rank has put on the fabric or fetched from it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub messages: u64,
    pub bytes: u64,
}

enum Packet {
    Message(Header, Vec<u8>),
    Bulk(Header, Vec<u8>),
    /// An operation of the rank itself, which takes effect when it is due.
    Deferred(Box<dyn FnOnce()>, Token),
    Failure,
}

#[derive(Default)]
struct Port {
    /// By due time, then by order of sending.
    inbox: BTreeMap<(u64, u64), (Process, Packet)>,
    /// For each sender: its messages in the inbox, and when the last is due.
    senders: HashMap<Process, (usize, u64)>,
    bell: Option<Rc<OwnedFd>>,
    traffic: Traffic,
}

type Tamper = Box<dyn FnMut(&mut Header, &mut Vec<u8>)>;

struct Wires {
    now: u64,
    sent: u64,
    random: fastrand::Rng,
    ports: Vec<Port>,
    regions: Vec<Weak<MmapRaw>>,
    tamper: Option<Tamper>,
}

/// The network that joins the endpoints.
#[derive(Clone)]
pub struct Fabric {
    options: Options,
    wires: Rc<RefCell<Wires>>,
}

impl Fabric {
    pub fn new(ranks: u32, options: Options) -> Self {
        let wires = Rc::new(RefCell::new(Wires {
            now: 0,
            sent: 0,
            random: fastrand::Rng::with_seed(options.seed),
            ports: (0..ranks).map(|_| Port::default()).collect(),
            regions: Vec::new(),
            tamper: None,
        }));
        Self { options, wires }
    }

    pub fn endpoint(&self, me: Process) -> Endpoint {
        Endpoint {
            fabric: self.clone(),
            me,
            held: Vec::new(),
            places: Rc::default(),
            bell: None,
        }
    }

    /// Advances time by one step.
    pub fn tick(&self) {
        self.wires.borrow_mut().now += 1;
    }

    pub fn traffic(&self, rank: Process) -> Traffic {
        self.wires.borrow().ports[rank.0 as usize].traffic
    }

    /// Tells `observer` that `peer` is lost.
    pub fn fail(&self, peer: Process, observer: Process) {
        self.post(peer, observer, Packet::Failure, 0);
    }

    /// Lets `tamper` change every packet that is sent from now on.
    pub fn tamper(&self, tamper: impl FnMut(&mut Header, &mut Vec<u8>) + 'static) {
        self.wires.borrow_mut().tamper = Some(Box::new(tamper));
    }

    fn is_full(&self, from: Process, to: Process) -> bool {
        let wires = self.wires.borrow();
        let sender = wires.ports[to.0 as usize].senders.get(&from);
        sender.is_some_and(|&(queued, _)| queued >= self.options.capacity)
    }

    fn post(&self, from: Process, to: Process, mut packet: Packet, bytes: usize) {
        let wires = &mut *self.wires.borrow_mut();
        if let Some(tamper) = &mut wires.tamper
            && let Packet::Message(header, payload) | Packet::Bulk(header, payload) = &mut packet
        {
            tamper(header, payload);
        }
        let traffic = &mut wires.ports[from.0 as usize].traffic;
        traffic.messages += 1;
        traffic.bytes += bytes as u64;
        wires.sent += 1;
        let port = &mut wires.ports[to.0 as usize];
        let (queued, due) = port.senders.entry(from).or_default();
        *queued += 1;
        *due = (*due).max(wires.now + 1 + wires.random.u64(..=self.options.jitter));
        port.inbox.insert((*due, wires.sent), (from, packet));
        if let Some(bell) = port.bell.take() {
            rustix::io::write(bell, &1u64.to_ne_bytes()).expect("an eventfd takes a write");
        }
    }

    fn take(&self, me: Process) -> Option<(Process, Packet)> {
        let wires = &mut *self.wires.borrow_mut();
        let port = &mut wires.ports[me.0 as usize];
        let first = port.inbox.first_entry()?;
        let (from, packet) = (first.key().0 <= wires.now).then(|| first.remove())?;
        port.senders.entry(from).or_default().0 -= 1;
        Some((from, packet))
    }
}

/// One rank's end of a [`Fabric`].
pub struct Endpoint {
    fabric: Fabric,
    me: Process,
    /// The payload of the last polled event.
    held: Vec<u8>,
    /// Where each pending bulk transfer goes, by token.
    places: Rc<RefCell<HashMap<u32, *mut u8>>>,
    bell: Option<Rc<OwnedFd>>,
}

impl Endpoint {
    fn defer(&self, bytes: usize, token: Token, effect: impl FnOnce() + 'static) -> Started {
        let packet = Packet::Deferred(Box::new(effect), token);
        self.fabric.post(self.me, self.me, packet, bytes);
        Started::Pending
    }

    /// # Safety
    /// Both ranges stay valid until the token is done.
    unsafe fn copy_later(&self, from: usize, to: usize, len: usize, token: Token) -> Started {
        // SAFETY: the caller's promise; all ranks share this address space.
        self.defer(len, token, move || unsafe {
            ptr::copy(from as *const u8, to as *mut u8, len);
        })
    }

    /// # Safety
    /// `from` is readable and `to` is writable.
    unsafe fn copy_now(&self, from: &[Span], to: &[Span]) -> bool {
        if !self.fabric.options.single_copy {
            return false;
        }
        let mut bytes = Vec::new();
        for span in from.iter().filter(|span| span.len > 0) {
            // SAFETY: the caller's promise.
            bytes.extend(unsafe { std::slice::from_raw_parts(span.address as *mut u8, span.len) });
        }
        let mut rest = &bytes[..];
        for span in to {
            let (run, tail) = rest.split_at(span.len);
            // SAFETY: the caller's promise.
            unsafe { ptr::copy(run.as_ptr(), span.address as *mut u8, run.len()) };
            rest = tail;
        }
        true
    }

    fn port<T>(&self, with: impl FnOnce(&mut Port) -> T) -> T {
        with(&mut self.fabric.wires.borrow_mut().ports[self.me.0 as usize])
    }
}

impl Transport for Endpoint {
    fn name(&self) -> &'static str {
        "in-process"
    }

    fn capabilities(&self) -> Capabilities {
        let max_payload = self.fabric.options.max_payload;
        Capabilities {
            max_payload,
            eager_limit: max_payload,
            fragment: max_payload,
        }
    }

    fn connect(&mut self, peer: Process) -> io::Result<Link> {
        Ok(Link(peer.0))
    }

    fn send(
        &mut self,
        link: Link,
        header: Header,
        len: usize,
        fill: &mut dyn FnMut(*mut u8),
    ) -> Result<(), TryAgain> {
        assert!(len <= self.fabric.options.max_payload);
        if self.fabric.is_full(self.me, Process(link.0)) {
            return Err(TryAgain);
        }
        let mut payload = vec![0; len];
        fill(payload.as_mut_ptr());
        let packet = Packet::Message(header, payload);
        self.fabric.post(self.me, Process(link.0), packet, len);
        Ok(())
    }

    fn poll(&mut self) -> Option<Event> {
        let (from, packet) = self.fabric.take(self.me)?;
        Some(match packet {
            Packet::Message(header, payload) => {
                self.held = payload;
                Event::Message(Message {
                    from,
                    header,
                    payload: self.held.as_ptr(),
                    len: self.held.len(),
                })
            }
            Packet::Bulk(header, data) => {
                self.held = data;
                let len = self.held.len();
                Event::Bulk { from, header, len }
            }
            Packet::Deferred(effect, token) => {
                effect();
                Event::Done(token)
            }
            Packet::Failure => Event::Failed {
                peer: from,
                cause: io::ErrorKind::ConnectionReset.into(),
            },
        })
    }

    fn release(&mut self) {
        // Shows up a reader that outlives the release.
        self.held.fill(0xdd);
    }

    fn arm(&mut self) -> RawFd {
        let pending = self.port(|port| !port.inbox.is_empty());
        let bell = eventfd(pending.into(), EventfdFlags::CLOEXEC).expect("a free descriptor");
        let bell = self.bell.insert(Rc::new(bell)).clone();
        self.port(|port| port.bell.insert(bell).as_raw_fd())
    }

    fn disarm(&mut self) {
        self.bell = None;
    }

    fn bulk(&mut self) -> Option<&mut dyn Bulk> {
        self.fabric.options.bulk.then_some(self)
    }

    fn remote_memory(&mut self) -> Option<&mut dyn RemoteMemory> {
        self.fabric.options.remote_memory.then_some(self)
    }

    fn shared_memory(&mut self) -> Option<&mut dyn SharedMemory> {
        Some(self)
    }
}

impl Bulk for Endpoint {
    unsafe fn send_bulk(
        &mut self,
        link: Link,
        header: Header,
        data: *const u8,
        len: usize,
        token: Token,
    ) -> Result<(), TryAgain> {
        if self.fabric.is_full(self.me, Process(link.0)) {
            return Err(TryAgain);
        }
        // SAFETY: the caller keeps `data` readable.
        let data = unsafe { std::slice::from_raw_parts(data, len) }.to_vec();
        self.fabric
            .post(self.me, Process(link.0), Packet::Bulk(header, data), len);
        self.defer(0, token, || ());
        Ok(())
    }

    unsafe fn place(&mut self, place: *mut u8, token: Token) {
        let data = std::mem::take(&mut self.held);
        let places = self.places.clone();
        places.borrow_mut().insert(token.0, place);
        self.defer(0, token, move || {
            let place = places.borrow_mut().remove(&token.0).expect("it was placed");
            // SAFETY: the caller keeps the place writable until the token is done.
            unsafe { ptr::copy(data.as_ptr(), place, data.len()) };
        });
    }

    /// What is sent was copied at once.
    unsafe fn relocate(&mut self, _: Link, token: Token, distance: isize) {
        if let Some(place) = self.places.borrow_mut().get_mut(&token.0) {
            *place = place.wrapping_offset(distance);
        }
    }
}

impl RemoteMemory for Endpoint {
    fn register(&mut self, address: *const u8, _len: usize) -> Option<Remote> {
        let address = address as u64;
        Some(Remote { address, key: 0 })
    }

    fn deregister(&mut self, _registration: Remote) {}

    unsafe fn get(&mut self, _link: Link, from: Remote, to: Span, token: Token) -> Started {
        // SAFETY: the trait's conditions.
        unsafe { self.copy_later(from.address as usize, to.address, to.len, token) }
    }

    unsafe fn put(&mut self, _link: Link, from: Span, to: Remote, token: Token) -> Started {
        // SAFETY: the trait's conditions.
        unsafe { self.copy_later(from.address, to.address as usize, from.len, token) }
    }

    unsafe fn atomic(
        &mut self,
        _link: Link,
        operation: Atomic,
        word: Remote,
        old: *mut u64,
        token: Token,
    ) -> Started {
        let word = word.address as *mut u64;
        // SAFETY: the trait's conditions; one thread runs every rank, so this is atomic.
        self.defer(8, token, move || unsafe {
            let before = *word;
            *word = match operation {
                Atomic::Add(addend) => before.wrapping_add(addend),
                Atomic::Swap(new) => new,
                Atomic::CompareAndSwap { expected, new } if before == expected => new,
                Atomic::CompareAndSwap { .. } => before,
            };
            *old = before;
        })
    }
}

impl SharedMemory for Endpoint {
    fn allocate(&mut self, len: usize) -> io::Result<SharedRegion> {
        let mapping = Rc::new(MmapRaw::from(MmapMut::map_anon(len)?));
        let regions = &mut self.fabric.wires.borrow_mut().regions;
        let name = RegionName {
            offset: regions.len() as u64,
            len: len as u64,
        };
        regions.push(Rc::downgrade(&mapping));
        Ok(SharedRegion::new(mapping.as_mut_ptr(), name, mapping))
    }

    fn map(&mut self, name: RegionName) -> io::Result<SharedRegion> {
        let mapping = self.fabric.wires.borrow().regions[name.offset as usize].upgrade();
        let mapping = mapping.ok_or_else(|| io::Error::other("the shared region was freed"))?;
        Ok(SharedRegion::new(mapping.as_mut_ptr(), name, mapping))
    }

    /// Ranks that share a thread cannot fork on their own.
    fn keep_from_children(&mut self, region: SharedRegion) -> SharedRegion {
        region
    }

    unsafe fn copy_mapped(
        &mut self,
        _peer: Process,
        direction: Direction,
        local: Span,
        shared: Mapped,
    ) {
        // SAFETY: the method's conditions.
        unsafe { direction.copy(local.address as *mut u8, shared.view, local.len) }
    }

    fn wake(&mut self, _peer: Process) {}

    fn set_polling(&mut self, _polling: bool) {}

    fn is_polling(&self, _peer: Process) -> bool {
        self.fabric.wires.borrow_mut().random.bool()
    }

    unsafe fn read(&mut self, _peer: Process, remote: &[Span], local: &[Span]) -> bool {
        // SAFETY: the method's conditions.
        unsafe { self.copy_now(remote, local) }
    }

    unsafe fn write(&mut self, _peer: Process, local: &[Span], remote: &[Span]) -> bool {
        // SAFETY: the method's conditions.
        unsafe { self.copy_now(local, remote) }
    }
}
