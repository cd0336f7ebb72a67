//! The program's memory that is registered with a library, for peers or for one's own transfers.

use std::io;
use std::ops::Range;

use rustc_hash::FxHashMap;
use weft_registration::{Access, Cache, Lease, Limits, Registrar};
use weft_transport::{Remote, Span};

use crate::{Exposure, Work};

/// What a library offers beyond the registrations that a [`Cache`] keeps.
pub trait Registry: Registrar {
    /// Opens memory to puts, gets and atomics.
    fn open_window(&mut self, bytes: Range<usize>) -> io::Result<Self::Region>;

    /// How a peer names an address in a region. No two open regions have the same key.
    fn remote(region: &Self::Region, address: usize) -> Remote;
}

pub struct Registrations<R: Registry> {
    windows: FxHashMap<u64, R::Region>,
    /// By key, with the number of messages that use it.
    lent: FxHashMap<u64, (Lease<R::Region>, usize)>,
    cache: Cache<R>,
}

impl<R: Registry> Registrations<R> {
    /// Without a device, a registration pins nothing and costs little, so none is kept.
    pub fn new(registry: R, limits: Limits, is_rdma: bool) -> Self {
        let bytes = if is_rdma { limits.bytes } else { 0 };
        Self {
            windows: FxHashMap::default(),
            lent: FxHashMap::default(),
            cache: Cache::new(registry, Limits { bytes, ..limits }),
        }
    }

    pub fn registry(&mut self) -> &mut R {
        self.cache.registrar()
    }

    /// Registers the local side of a put or get.
    pub fn borrow(&mut self, local: Span, work: Work) -> io::Result<Lease<R::Region>> {
        let access = match work {
            Work::Put(_) => Access::LocalRead,
            _ => Access::LocalWrite,
        };
        self.cache.acquire(local.range(), access)
    }

    pub fn expose(&mut self, memory: Span, exposure: Exposure) -> io::Result<Remote> {
        if exposure == Exposure::Window {
            let region = self.registry().open_window(memory.range())?;
            let remote = R::remote(&region, memory.address);
            self.windows.insert(remote.key, region);
            return Ok(remote);
        }
        let lease = self.cache.acquire(memory.range(), Access::RemoteRead)?;
        let remote = R::remote(&lease, memory.address);
        self.lent.entry(remote.key).or_insert((lease, 0)).1 += 1;
        Ok(remote)
    }

    pub fn exposed(&self, key: u64) -> Option<&R::Region> {
        let lent = self.lent.get(&key).map(|(lease, _)| &**lease);
        lent.or_else(|| self.windows.get(&key))
    }

    pub fn withdraw(&mut self, key: u64) {
        match self.lent.get_mut(&key) {
            Some((_, 1)) => drop(self.lent.remove(&key)),
            Some((_, users)) => *users -= 1,
            None => drop(self.windows.remove(&key)),
        }
    }
}
