//! Reaching peers' memory, for collectives and one-sided communication.

use weft_transport::{Link, RemoteMemory, SharedMemory, Started, Token};

use crate::request::{Phase, Role};
use crate::routes::{Carrier, Route};
use crate::{Engine, Process, RegionName, Result, SharedRegion, Span, Transfer, error};

impl Engine {
    #[inline]
    pub(crate) fn with_shared_memory<T>(
        &self,
        act: impl FnOnce(&mut dyn SharedMemory) -> T,
    ) -> Option<T> {
        self.exchange.borrow_mut().routes.shared_memory().map(act)
    }

    /// Both ends give the same answer.
    pub fn shares_memory_with(&self, peer: Process) -> bool {
        let routes = &mut self.exchange.borrow_mut().routes;
        self.node_of(peer) == self.node_of(self.me())
            && (routes.choose)(peer)
                .is_ok_and(|way| routes.transport(way).shared_memory().is_some())
    }

    /// Zeroed pages that this node's ranks can map.
    pub fn allocate_shared(&self, len: usize) -> Result<SharedRegion> {
        self.with_shared_memory(|memory| memory.allocate(len))
            .ok_or_else(|| error!(NoMem, "no transport offers shared memory"))?
            .map_err(|cause| error!(NoMem, "cannot make {len} bytes of shared memory: {cause}"))
    }

    /// Maps a region that some rank holds until this returns.
    pub fn map_shared(&self, owner: Process, name: RegionName) -> Result<SharedRegion> {
        let owner = owner.0;
        self.with_shared_memory(|memory| memory.map(name))
            .ok_or_else(|| error!(NoMem, "no transport offers shared memory"))?
            .map_err(|cause| error!(NoMem, "cannot map the memory of rank {owner}: {cause}"))
    }

    /// Call this after writing shared memory that `peer` may be asleep waiting for.
    #[inline]
    pub fn wake(&self, peer: Process) {
        self.with_shared_memory(|memory| memory.wake(peer));
    }

    /// A hint that a peer on this node is spinning in a wait, and so answers a message at once.
    #[inline]
    pub fn is_polling(&self, peer: Process) -> bool {
        self.with_shared_memory(|memory| memory.is_polling(peer)) == Some(true)
    }

    /// Copies from the private memory of a peer on this node. False if that is not allowed.
    ///
    /// # Safety
    /// `local` is writable, and as long as `remote`.
    pub(crate) unsafe fn read_spans(&self, peer: Process, remote: &[Span], local: &[Span]) -> bool {
        // SAFETY: the caller's promise.
        self.with_shared_memory(|memory| unsafe { memory.read(peer, remote, local) }) == Some(true)
    }

    /// The reverse of [`read_spans`](Self::read_spans).
    ///
    /// # Safety
    /// The peer has agreed that `remote` may be written, and `local` is as long.
    pub(crate) unsafe fn write_spans(
        &self,
        peer: Process,
        local: &[Span],
        remote: &[Span],
    ) -> bool {
        // SAFETY: the caller's promise.
        self.with_shared_memory(|memory| unsafe { memory.write(peer, local, remote) }) == Some(true)
    }

    /// [`read_spans`](Self::read_spans) for one run of bytes.
    ///
    /// # Safety
    /// `local` is writable for `len` bytes.
    pub unsafe fn read_remote(
        &self,
        peer: Process,
        address: usize,
        local: *mut u8,
        len: usize,
    ) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.read_spans(peer, &[Span { address, len }], &[Span::new(local, len)]) }
    }

    /// [`write_spans`](Self::write_spans) for one run of bytes.
    ///
    /// # Safety
    /// The peer has agreed that `len` bytes at `address` may be written.
    pub unsafe fn write_remote(
        &self,
        peer: Process,
        address: usize,
        local: *const u8,
        len: usize,
    ) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.write_spans(peer, &[Span::new(local, len)], &[Span { address, len }]) }
    }

    /// The way to `peer`, if it offers put, get and registration.
    pub(crate) fn route_to_memory(&self, peer: Process) -> Option<Route> {
        let exchange = &mut *self.exchange.borrow_mut();
        let route = exchange
            .partners
            .connect(peer, &mut exchange.routes)
            .ok()?
            .route;
        let memory = exchange.routes.transport(route.carrier).remote_memory();
        memory.map(|_| route)
    }

    pub(crate) fn with_remote_memory<T>(
        &self,
        carrier: Carrier,
        act: impl FnOnce(&mut dyn RemoteMemory) -> T,
    ) -> Option<T> {
        let routes = &mut self.exchange.borrow_mut().routes;
        routes.use_transport(carrier, |it| it.remote_memory().map(act))
    }

    /// Starts one put, get or atomic. None if the transport refuses it.
    pub(crate) fn start_remote(
        &self,
        (peer, route): (Process, Route),
        start: impl FnOnce(&mut dyn RemoteMemory, Link, Token) -> Started,
    ) -> Option<Transfer<'_>> {
        let id = self
            .exchange
            .borrow_mut()
            .requests
            .create(Role::Remote, None)
            .ok()?;
        let started =
            self.with_remote_memory(route.carrier, |it| start(it, route.link, id.token()));
        let requests = &mut self.exchange.borrow_mut().requests;
        requests[id].envelope.peer = peer.0;
        match started {
            Some(Started::Pending) => requests[id].phase = Phase::Moving,
            Some(Started::Done) => requests.complete(id),
            Some(Started::Refused) | None => {
                requests.remove(id);
                return None;
            }
        }
        Some(Transfer::pending(self, id))
    }
}
