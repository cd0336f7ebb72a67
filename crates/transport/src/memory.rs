//! The optional parts of the contract: a peer's memory, and memory shared on a node.

use std::any::Any;
use std::io;

use bytemuck::{Pod, Zeroable};

use crate::{Link, Process, Token};

/// A place in memory that its owner registered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Remote {
    pub address: u64,
    pub key: u64,
}

/// How an operation on remote memory began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Started {
    /// It is complete at both ends, and its token will not be reported.
    Done,
    /// Its token is reported once it is complete at both ends.
    Pending,
    /// It cannot be done this way; use messages. A put or get may have moved some of the bytes.
    Refused,
}

/// An operation on an aligned 64-bit word that returns the old value.
#[derive(Clone, Copy, Debug)]
pub enum Atomic {
    Add(u64),
    Swap(u64),
    CompareAndSwap { expected: u64, new: u64 },
}

/// Access to a peer's registered memory.
///
/// # Safety
/// For each operation, the local memory stays valid until it completes, and the remote range lies
/// in a live registration of the link's peer.
#[expect(clippy::missing_safety_doc, reason = "stated once, on the trait")]
pub trait RemoteMemory {
    /// Opens a window to peers' puts, gets and atomics, if the transport can.
    fn register(&mut self, address: *const u8, len: usize) -> Option<Remote>;

    /// Opens a message, which may be read-only memory, to its receiver's get. The same range is
    /// often lent again, and several times at once.
    fn lend(&mut self, address: *const u8, len: usize) -> Option<Remote> {
        self.register(address, len)
    }

    /// Ends one [`register`](RemoteMemory::register) or [`lend`](RemoteMemory::lend).
    fn deregister(&mut self, registration: Remote);

    unsafe fn get(&mut self, link: Link, from: Remote, to: Span, token: Token) -> Started;

    unsafe fn put(&mut self, link: Link, from: Span, to: Remote, token: Token) -> Started;

    unsafe fn atomic(
        &mut self,
        link: Link,
        operation: Atomic,
        word: Remote,
        old: *mut u64,
        token: Token,
    ) -> Started;

    /// Whether one device does all atomics on this rank's memory, those on a link from the rank to
    /// itself included. They exclude each other, but not the CPU's.
    fn has_device_atomics(&self) -> bool {
        false
    }

    /// Returns once an operation no longer touches local memory. It may still be reported.
    fn finish(&mut self, _link: Link, _token: Token) {}
}

/// A run of bytes in some process, laid out as `struct iovec`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Span {
    pub address: usize,
    pub len: usize,
}

impl Span {
    #[inline]
    pub fn new(address: *const u8, len: usize) -> Self {
        let address = address as usize;
        Self { address, len }
    }

    #[inline]
    pub fn range(self) -> std::ops::Range<usize> {
        self.address..self.address + self.len
    }
}

/// What a peer needs to map a [`SharedRegion`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct RegionName {
    pub offset: u64,
    pub len: u64,
}

/// Page-aligned memory that ranks of a node share.
///
/// It lives until its last mapping is dropped, so some rank must hold it until all have mapped it.
pub struct SharedRegion {
    base: *mut u8,
    name: RegionName,
    _mapping: Box<dyn Any>,
}

impl SharedRegion {
    /// `mapping` keeps `name.len` bytes at `base` valid until it is dropped.
    pub fn new(base: *mut u8, name: RegionName, mapping: impl Any) -> Self {
        let _mapping = Box::new(mapping);
        Self {
            base,
            name,
            _mapping,
        }
    }

    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.base
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.name.len as usize
    }

    pub fn name(&self) -> RegionName {
        self.name
    }
}

/// Which way bytes move between this process and a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

impl Direction {
    /// Copies between this process's memory and a peer's that it can address.
    ///
    /// # Safety
    /// Both ranges are valid for `len` bytes, and the destination may be overwritten.
    #[inline]
    pub unsafe fn copy(self, own: *mut u8, peers: *mut u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Read => weft_copy::copy(peers, own, len),
                Self::Write => weft_copy::copy(own, peers, len),
            }
        }
    }
}

/// A place in a peer's memory that this process has mapped too.
#[derive(Clone, Copy, Debug)]
pub struct Mapped {
    pub view: *mut u8,
    /// The same place in the peer's address space.
    pub in_owner: usize,
}

/// What ranks of one node can do besides sending messages.
pub trait SharedMemory {
    /// A new region, filled with zeros.
    fn allocate(&mut self, len: usize) -> io::Result<SharedRegion>;

    fn map(&mut self, name: RegionName) -> io::Result<SharedRegion>;

    /// The same region, such that what a forked child writes to it stays the child's own.
    fn keep_from_children(&mut self, region: SharedRegion) -> SharedRegion;

    /// Copies to or from a peer's mapped memory. A peer that is idle may do a part of it.
    ///
    /// # Safety
    /// As for [`Direction::copy`].
    unsafe fn copy_mapped(
        &mut self,
        peer: Process,
        direction: Direction,
        local: Span,
        shared: Mapped,
    );

    /// Wakes a peer that may be asleep, after a write to shared memory that it waits for.
    fn wake(&mut self, peer: Process);

    /// Tells neighbours whether this rank is spinning in a wait, and so answers at once.
    fn set_polling(&mut self, polling: bool);

    /// What a peer last told [`set_polling`](SharedMemory::set_polling). Only a hint.
    fn is_polling(&self, peer: Process) -> bool;

    /// Copies from a peer's private memory. Both lists cover the same number of bytes.
    /// False if the system does not allow it.
    ///
    /// # Safety
    /// `local` is writable.
    unsafe fn read(&mut self, peer: Process, remote: &[Span], local: &[Span]) -> bool;

    /// The reverse of [`read`](SharedMemory::read).
    ///
    /// # Safety
    /// The peer has agreed that `remote` may be written.
    unsafe fn write(&mut self, peer: Process, local: &[Span], remote: &[Span]) -> bool;
}
