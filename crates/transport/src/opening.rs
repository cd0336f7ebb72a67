//! The two steps in which a network opens: first it gets an address, then it learns its peers'.

use std::io;

use crate::{Process, Transport};

/// A network that has all it needs from this host, and has not yet heard of any other.
pub struct Opened {
    /// What a peer needs to reach this rank, in the network's own form.
    pub address: Vec<u8>,
    /// What it runs on, for `weft info`: a device, a provider, a version.
    pub description: String,
    pub start: Start,
}

/// Completes the opening, once every rank's address is on its way to the job's directory.
pub type Start = Box<dyn FnOnce(Peers) -> io::Result<Box<dyn Transport>>>;

/// A rank's view of its job.
pub struct Peers {
    pub me: Process,
    pub host: String,
    /// Known to the job's ranks and to nobody else.
    pub secret: [u8; 32],
    /// Asks the launcher, and may wait until the peer has started.
    pub find: Box<dyn Fn(Process) -> io::Result<Contact>>,
}

/// Where a peer is.
#[derive(Clone, Debug)]
pub struct Contact {
    pub host: String,
    /// Its [`Opened::address`] on the same network.
    pub address: Vec<u8>,
}
