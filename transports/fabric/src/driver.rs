//! What a [`Fabric`](crate::Fabric) needs from a library.

use std::io;
use std::os::fd::RawFd;

use weft_transport::{Atomic, Capabilities, Link, Process, Remote, Span};

use crate::Head;
use crate::operation::Operation;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub messages: Capabilities,
    /// The longest single put or get. It is zero if the library has none.
    pub max_transfer: usize,
    pub has_atomics: bool,
    /// Whether each send is a system call, so that the messages of a burst are better sent as one.
    pub is_software: bool,
}

/// What an [`Operation`] does with its local memory.
#[derive(Clone, Copy, Debug)]
pub enum Work {
    /// Sends it. It is a [`Head`] and a payload.
    Send,
    Get(Remote),
    /// Finishes only when the data can be seen at the target.
    Put(Remote),
    /// It is two aligned words of operands and one for the old value, all the driver's to fill.
    Atomic(Atomic, Remote),
}

/// What became of an operation that was posted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Posted {
    Finished,
    /// The driver keeps it, until it gives it back in [`Report::Finished`].
    Pending,
    /// There is no room, or no connection yet.
    Busy,
    /// The driver must first [learn](Driver::learn_key) the long form of this key.
    NeedsKey(u64),
}

/// What a driver has found. Messages may come in any order.
pub enum Report<Hold> {
    /// The payload stays valid until the receipt is [released](Driver::release).
    Arrived {
        head: Head,
        payload: Span,
        receipt: usize,
    },
    Finished(*mut Operation<Hold>, io::Result<()>),
    Lost(Link, io::Error),
    /// A message has been lost, which came from that rank of the job or, if that is not known, from any.
    Dropped(Option<Process>, io::Error),
}

/// What peers may do with memory that is opened to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    /// They only get it.
    Message,
    Window,
}

/// Whether a rank that waits for the library can sleep.
pub enum Sleep {
    Until(RawFd),
    /// There is work already.
    NotNow,
    /// The library cannot tell when there will be work.
    Briefly,
}

/// A library of reliable messages and remote memory access.
pub trait Driver {
    /// What must live as long as an operation: a registration, a remote key.
    type Hold;

    const NAME: &str;

    fn limits(&self) -> Limits;

    /// Makes a link usable, without waiting for the peer.
    fn connect(&mut self, link: Link, address: &[u8]) -> io::Result<()>;

    /// Takes note of memory that outlives the driver, and gives its [`Operation::descriptor`].
    fn adopt_buffers(&mut self, buffers: Span) -> io::Result<usize>;

    /// Sends a message without keeping its memory, if that can be done now.
    fn send_at_once(&mut self, _link: Link, _head: &Head, _payload: &[u8]) -> bool {
        false
    }

    /// Readies a put or get whose local memory is the program's. False if it cannot be used.
    fn prepare(&mut self, _operation: &mut Operation<Self::Hold>) -> bool {
        true
    }

    /// # Safety
    /// The operation and its local memory stay valid, and are left alone, while it is pending.
    unsafe fn post(&mut self, operation: *mut Operation<Self::Hold>) -> io::Result<Posted>;

    /// Whether the library has output of its own, beyond that of pending operations.
    fn is_holding(&self) -> bool {
        false
    }

    /// Runs the library once, and appends what has happened.
    fn progress(&mut self, reports: &mut Vec<Report<Self::Hold>>);

    fn release(&mut self, receipt: usize);

    fn expose(&mut self, memory: Span, exposure: Exposure) -> Option<Remote>;

    fn withdraw(&mut self, registration: Remote);

    /// All that a peer needs to use one of this rank's keys, where 64 bits are not enough.
    fn long_key(&self, _key: u64) -> Option<&[u8]> {
        None
    }

    /// Takes a peer's [`long_key`](Driver::long_key). The driver may forget it again.
    fn learn_key(&mut self, _link: Link, _key: u64, _long_key: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn arm(&mut self) -> Sleep;

    /// Gives up a link. Its pending operations should finish soon, with or without an error.
    fn disconnect(&mut self, link: Link);

    /// The rank is about to say its goodbyes, so its peers may go at any time.
    fn begin_leaving(&mut self) {}

    /// Begins to end all links in good order, and is asked again until that is done.
    fn take_leave(&mut self) -> bool {
        true
    }

    /// Ends the use of the library. No other call follows.
    fn shut_down(&mut self);
}
