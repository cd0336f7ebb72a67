//! Registering memory in the way that the provider asks for (fi_mr(3)).

use std::ffi::c_void;
use std::io;
use std::ops::Range;
use std::ptr::null_mut;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use weft_fabric::Exposure;
use weft_ofi_sys::*;
use weft_registration::{Access, Cache, Lease, Limits};
use weft_transport::{Remote, Span};

use crate::endpoint::{Domain, Endpoint};
use crate::library::{Object, call};

pub struct Region {
    region: Object<fid_mr>,
    /// The address that peers' addresses count from.
    origin: usize,
    _domain: Rc<Domain>,
}

impl Region {
    pub fn descriptor(&self) -> *mut c_void {
        // SAFETY: it is open.
        unsafe { (*self.region.0).mem_desc }
    }

    fn remote(&self, address: usize) -> Remote {
        Remote {
            address: (address - self.origin) as u64,
            // SAFETY: it is open.
            key: unsafe { (*self.region.0).key },
        }
    }
}

pub struct Registrar {
    domain: Rc<Domain>,
    endpoint: *mut fid_ep,
    /// Where the provider leaves keys to Weft. Some take only 32 bits.
    last_key: u32,
}

impl Registrar {
    fn open(&mut self, bytes: Range<usize>, rights: u64) -> io::Result<Region> {
        self.last_key = self.last_key.wrapping_add(1);
        let (domain, key) = (self.domain.domain.0, self.last_key.into());
        let (start, len) = (bytes.start as *const c_void, bytes.len());
        // SAFETY: the domain is open. Registering does not touch the memory.
        let region = Object::open("fi_mr_reg", |it| unsafe {
            call!(domain, mr: reg(start, len, rights, 0, key, 0, it, null_mut()))
        })?;
        let duties = self.domain.offer.duties();
        if duties & FI_MR_ENDPOINT != 0 {
            region.bind(self.endpoint, 0)?;
            region.enable()?;
        }
        Ok(Region {
            region,
            origin: if duties & FI_MR_VIRT_ADDR != 0 {
                0
            } else {
                bytes.start
            },
            _domain: self.domain.clone(),
        })
    }
}

impl weft_registration::Registrar for Registrar {
    type Region = Region;

    fn register(&mut self, bytes: Range<usize>, access: Access) -> io::Result<Region> {
        let rights = match access {
            Access::LocalRead => FI_WRITE,
            Access::LocalWrite => FI_READ,
            Access::RemoteRead => FI_REMOTE_READ,
            Access::RemoteWrite => FI_REMOTE_WRITE,
        };
        self.open(bytes, rights)
    }
}

/// All of an endpoint's registrations.
pub struct Memory {
    cache: Cache<Registrar>,
    /// Whether local memory is registered too. A device's provider would otherwise do it each time.
    registers_local: bool,
    buffers: Vec<Region>,
    windows: FxHashMap<u64, Region>,
    /// By key, with the number of messages that use it.
    lent: FxHashMap<u64, (Lease<Region>, usize)>,
}

fn range(span: Span) -> Range<usize> {
    span.address..span.address + span.len
}

impl Memory {
    pub fn new(endpoint: &Endpoint, limits: Limits) -> Self {
        let offer = &endpoint.domain.offer;
        let registrar = Registrar {
            domain: endpoint.domain.clone(),
            endpoint: endpoint.endpoint.0,
            last_key: 0,
        };
        // A registration in software pins nothing and costs little, so none is kept.
        let bytes = if offer.is_rdma() { limits.bytes } else { 0 };
        Self {
            cache: Cache::new(registrar, Limits { bytes, ..limits }),
            registers_local: offer.is_rdma() || offer.duties() & FI_MR_LOCAL != 0,
            buffers: Vec::new(),
            windows: FxHashMap::default(),
            lent: FxHashMap::default(),
        }
    }

    /// Registers memory of the transport's own for good, and gives its descriptor.
    pub fn adopt(&mut self, buffers: Span, rights: u64) -> io::Result<*mut c_void> {
        if !self.registers_local {
            return Ok(null_mut());
        }
        let region = self.cache.registrar().open(range(buffers), rights)?;
        Ok(self.buffers.push_mut(region).descriptor())
    }

    /// Registers the local side of a put or get, if that is needed.
    pub fn borrow(&mut self, local: Span, access: Access) -> io::Result<Option<Lease<Region>>> {
        let acquire = || self.cache.acquire(range(local), access);
        self.registers_local.then(acquire).transpose()
    }

    pub fn expose(&mut self, memory: Span, exposure: Exposure) -> io::Result<Remote> {
        if exposure == Exposure::Window {
            let rights = FI_REMOTE_READ | FI_REMOTE_WRITE;
            let region = self.cache.registrar().open(range(memory), rights)?;
            let remote = region.remote(memory.address);
            self.windows.insert(remote.key, region);
            return Ok(remote);
        }
        let lease = self.cache.acquire(range(memory), Access::RemoteRead)?;
        let remote = lease.remote(memory.address);
        self.lent.entry(remote.key).or_insert((lease, 0)).1 += 1;
        Ok(remote)
    }

    pub fn withdraw(&mut self, key: u64) {
        match self.lent.get_mut(&key) {
            Some((_, 1)) => drop(self.lent.remove(&key)),
            Some((_, users)) => *users -= 1,
            None => drop(self.windows.remove(&key)),
        }
    }
}
