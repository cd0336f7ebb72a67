//! The required part of the contract: ordered active messages, polling and sleeping.

use std::io;
use std::os::fd::RawFd;

use crate::{RemoteMemory, SharedMemory};

/// A peer. Rank `r` of this job is `Process(r)`; other jobs take later ranges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Process(pub u32);

/// A transport's own name for its connection to one peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link(pub u32);

/// The caller's name for an operation that completes later, through [`Event::Done`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token(pub u32);

/// What travels ahead of a payload, unread by the transport.
///
/// A longer header is a `kind` of its own whose payload starts with the extension. `key` and `tag`
/// are what a fabric that matches in hardware would match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// Below [`Header::FIRST_PRIVATE_KIND`].
    pub kind: u8,
    pub tag: u32,
    pub key: u64,
}

impl Header {
    /// Kinds from here up are for a transport's own traffic.
    pub const FIRST_PRIVATE_KIND: u8 = 0xf0;
}

/// A received message. Its payload stays in the transport until [`Transport::release`].
#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub from: Process,
    pub header: Header,
    pub payload: *const u8,
    pub len: usize,
}

impl Message {
    /// The payload, which has no particular alignment.
    ///
    /// # Safety
    /// The slice must not be used once the message is released.
    #[inline]
    pub unsafe fn bytes<'a>(&self) -> &'a [u8] {
        // SAFETY: the transport keeps `len` bytes there until the release.
        unsafe { std::slice::from_raw_parts(self.payload, self.len) }
    }
}

/// What [`Transport::poll`] reports.
#[derive(Debug)]
pub enum Event {
    /// The caller must [`release`](Transport::release) it before it polls again.
    Message(Message),
    /// A long payload begins, which the caller may [`place`](Bulk::place) before it polls again.
    ///
    /// One from [`send_bulk`](Bulk::send_bulk) must be placed. That of a message, which a transport
    /// may announce to save a copy, is otherwise reported again as a message once it is whole.
    Bulk {
        from: Process,
        header: Header,
        len: usize,
    },
    /// The operation started with this token is complete.
    Done(Token),
    /// Nothing more will reach this peer, and operations pending on it will not complete.
    Failed { peer: Process, cause: io::Error },
}

/// The link has no room now. Nothing was sent; poll, then try again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TryAgain;

/// Limits and costs, from which the core chooses its protocols.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// The longest payload of one message: at least 256 bytes.
    pub max_payload: usize,
    /// The longest message that is cheaper sent at once than offered and fetched.
    pub eager_limit: usize,
    /// The payload size at which a long stream of messages flows best.
    pub fragment: usize,
}

/// A way to reach peers.
pub trait Transport {
    /// The name in `WEFT_TRANSPORTS`.
    fn name(&self) -> &'static str;

    fn capabilities(&self) -> Capabilities;

    /// The link to `peer`, the same on every call. It can be used at once.
    fn connect(&mut self, peer: Process) -> io::Result<Link>;

    /// Sends a message whose `len` bytes `fill` writes in place.
    ///
    /// Messages on a link arrive in order. They leave without any further call by the sender,
    /// unless the transport [`is_holding`](Transport::is_holding) them.
    fn send(
        &mut self,
        link: Link,
        header: Header,
        len: usize,
        fill: &mut dyn FnMut(*mut u8),
    ) -> Result<(), TryAgain>;

    /// [`send`](Transport::send) for a payload that is in memory as it will travel, which a
    /// transport may then not have to copy.
    fn send_bytes(&mut self, link: Link, header: Header, payload: &[u8]) -> Result<(), TryAgain> {
        // SAFETY: the transport provides room for the payload.
        let mut fill =
            |out: *mut u8| unsafe { weft_copy::copy(payload.as_ptr(), out, payload.len()) };
        self.send(link, header, payload.len(), &mut fill)
    }

    /// Whether something that was sent still needs calls to [`flush`](Transport::flush): it is
    /// part of a batch, or its link is not yet connected or is congested.
    fn is_holding(&self) -> bool {
        false
    }

    /// Lets leave what can of all that is held.
    fn flush(&mut self) {}

    /// The next event, if one is ready. No peer starves the others.
    fn poll(&mut self) -> Option<Event>;

    /// Gives back the last polled message. Sending is allowed before this; polling is not.
    fn release(&mut self);

    /// Prepares to sleep: the descriptor becomes readable when there is work, which may be only a
    /// chore of the transport's that gives no event.
    ///
    /// The caller polls once more before it sleeps. Work that races with this call may miss the
    /// descriptor, so the first sleep after it must be short.
    fn arm(&mut self) -> RawFd;

    /// Ends what [`arm`](Transport::arm) began.
    fn disarm(&mut self);

    /// Gives up a link. The transport no longer touches the memory of operations pending on it.
    fn disconnect(&mut self, _link: Link) {}

    /// Takes leave of the peers, who all do the same. The caller polls and asks again until this is
    /// true; all that was sent then arrives even if the process exits.
    fn close(&mut self) -> bool {
        true
    }

    /// Present where long transfers are better not cut into messages.
    fn bulk(&mut self) -> Option<&mut dyn Bulk> {
        None
    }

    /// Present where a peer's memory can be reached without its help.
    fn remote_memory(&mut self) -> Option<&mut dyn RemoteMemory> {
        None
    }

    /// Present where peers on this node can map the same pages.
    fn shared_memory(&mut self) -> Option<&mut dyn SharedMemory> {
        None
    }
}

/// Transfers from the sender's own memory to a place that the receiver names.
pub trait Bulk {
    /// Starts a transfer, in order with the link's messages. `token` is done when `data` is free.
    ///
    /// # Safety
    /// `data` stays readable for `len` bytes until then.
    unsafe fn send_bulk(
        &mut self,
        link: Link,
        header: Header,
        data: *const u8,
        len: usize,
        token: Token,
    ) -> Result<(), TryAgain>;

    /// Says where the transfer just announced goes. `token` is done when all of it is there.
    ///
    /// # Safety
    /// `place` stays writable for the announced length until then.
    unsafe fn place(&mut self, place: *mut u8, token: Token);

    /// Moves the local memory of a transfer by `distance` bytes, if it is still pending.
    ///
    /// # Safety
    /// The new memory is as valid as the old, and holds the same data if that is being sent.
    unsafe fn relocate(&mut self, link: Link, token: Token, distance: isize);
}
