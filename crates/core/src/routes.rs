//! The open transports, and which of them reaches each peer.

use std::io;

use weft_shm::Shm;
use weft_transport::{Capabilities, Header, Link, SharedMemory, Transport, TryAgain};

use crate::Process;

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

pub struct Routes {
    pub shm: Option<Shm>,
    pub others: Vec<Box<dyn Transport>>,
    /// Gives the same answer at both ends, or none if no transport joins them.
    pub choose: Box<dyn Fn(Process) -> Option<Carrier>>,
}

impl Routes {
    pub fn connect(&mut self, peer: Process) -> io::Result<(Route, Capabilities)> {
        let carrier = (self.choose)(peer);
        let carrier = carrier.ok_or_else(|| io::Error::other("no allowed transport reaches it"))?;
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
            (Carrier::Shm, Some(shm)) => shm.send_with(route.link, header, len, fill),
            // Copies, so that only this branch keeps them in memory.
            (carrier, _) => {
                let (header, mut fill) = (Header { ..header }, fill);
                self.transport(carrier)
                    .send(route.link, header, len, &mut fill)
            }
        }
    }

    #[inline(always)]
    pub fn release(&mut self, carrier: Carrier) {
        match (carrier, &mut self.shm) {
            (Carrier::Shm, Some(shm)) => shm.release(),
            _ => self.transport(carrier).release(),
        }
    }
}
