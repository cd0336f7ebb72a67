//! The open transports, and which of them reaches each peer.

use std::io;

use weft_shm::Shm;
use weft_transport::{Capabilities, Header, Link, SharedMemory, Transport, TryAgain};

use crate::Process;
use crate::counters::Tally;
use crate::progress::Pace;

/// One of the open transports. Shared memory is known by type, so that its calls are inlined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carrier {
    Shm,
    Other(u8),
}

/// The way to one peer.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub carrier: Carrier,
    pub link: Link,
}

/// Gives the same answer at both ends, or says why no transport joins them.
pub type Choose = Box<dyn Fn(Process) -> io::Result<Carrier>>;

pub struct Routes {
    pub shm: Option<Shm>,
    /// The networks.
    pub others: Vec<Box<dyn Transport>>,
    pub choose: Choose,
    pub pace: Pace,
    /// Called as a network begins to hold output, which must leave even if the program only computes.
    pub on_hold: Box<dyn Fn()>,
    /// All ranks are finalizing, so a loss that no operation notices is no fault.
    pub peers_may_leave: bool,
    pub(crate) tally: Tally,
    is_holding: bool,
}

impl Routes {
    pub fn new(shm: Option<Shm>, others: Vec<Box<dyn Transport>>, choose: Choose) -> Self {
        Self {
            shm,
            others,
            choose,
            pace: Pace::default(),
            on_hold: Box::new(|| ()),
            peers_may_leave: false,
            tally: Tally::default(),
            is_holding: false,
        }
    }

    pub fn connect(&mut self, peer: Process) -> io::Result<(Route, Capabilities)> {
        let carrier = (self.choose)(peer)?;
        let transport = self.transport(carrier);
        let link = transport.connect(peer)?;
        Ok((Route { carrier, link }, transport.capabilities()))
    }

    #[inline]
    pub fn transport(&mut self, carrier: Carrier) -> &mut dyn Transport {
        match (carrier, &mut self.shm) {
            (Carrier::Shm, Some(shm)) => shm,
            (Carrier::Shm, None) => unreachable!("only an open transport is chosen"),
            (Carrier::Other(index), _) => &mut *self.others[usize::from(index)],
        }
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut (dyn Transport + 'static)> {
        let shm = self.shm.iter_mut().map(|shm| shm as &mut dyn Transport);
        shm.chain(self.others.iter_mut().map(|other| &mut **other))
    }

    #[inline]
    pub fn shared_memory(&mut self) -> Option<&mut dyn SharedMemory> {
        match &mut self.shm {
            Some(shm) => Some(shm),
            None => self
                .others
                .iter_mut()
                .find_map(|other| other.shared_memory()),
        }
    }

    #[inline(always)]
    pub fn send(
        &mut self,
        route: Route,
        header: Header,
        len: usize,
        fill: impl FnMut(*mut u8),
    ) -> Result<(), TryAgain> {
        match (route.carrier, &mut self.shm) {
            (Carrier::Shm, Some(shm)) if len < weft_shm::stores::SHORTEST => {
                shm.send_with(route.link, header, len, fill)
            }
            // Copies, so that only this branch keeps them in memory.
            _ => {
                let (header, mut fill) = (Header { ..header }, fill);
                self.send_out_of_line(route, header, len, &mut fill)
            }
        }
    }

    /// [`Transport::send_bytes`].
    pub fn send_bytes(
        &mut self,
        route: Route,
        header: Header,
        payload: &[u8],
    ) -> Result<(), TryAgain> {
        self.use_transport(route.carrier, |it| {
            it.send_bytes(route.link, header, payload)
        })
    }

    #[inline(never)]
    fn send_out_of_line(
        &mut self,
        route: Route,
        header: Header,
        len: usize,
        fill: &mut dyn FnMut(*mut u8),
    ) -> Result<(), TryAgain> {
        self.use_transport(route.carrier, |it| it.send(route.link, header, len, fill))
    }

    /// Every send on a network goes through here.
    #[inline]
    pub fn use_transport<T>(
        &mut self,
        carrier: Carrier,
        send: impl FnOnce(&mut dyn Transport) -> T,
    ) -> T {
        if carrier == Carrier::Shm {
            return send(self.transport(carrier));
        }
        self.pace.hasten();
        let was_holding = self.is_holding;
        let network = self.transport(carrier);
        let outcome = send(network);
        if !was_holding && network.is_holding() {
            self.is_holding = true;
            (self.on_hold)();
        }
        outcome
    }

    #[inline(always)]
    pub fn has_networks(&self) -> bool {
        !self.others.is_empty()
    }

    /// Whether a network may have output that needs [`flush_networks`](Self::flush_networks).
    pub fn is_holding(&self) -> bool {
        self.is_holding
    }

    pub fn flush_networks(&mut self) {
        if self.is_holding {
            self.others.iter_mut().for_each(|network| network.flush());
            self.is_holding = self.others.iter().any(|network| network.is_holding());
        }
    }

    /// [`Transport::close`], for all networks.
    pub fn close_networks(&mut self) -> bool {
        let closed = self.others.iter_mut().map(|network| network.close());
        closed.filter(|&is_closed| !is_closed).count() == 0
    }

    #[inline(always)]
    pub fn release(&mut self, carrier: Carrier) {
        match (carrier, &mut self.shm) {
            (Carrier::Shm, Some(shm)) => shm.release(),
            _ => self.transport(carrier).release(),
        }
    }
}
