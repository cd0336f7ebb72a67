//! Registering memory in the way that the provider asks for (fi_mr(3)).

use std::ffi::c_void;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::null_mut;
use std::rc::Rc;

use weft_fabric::Registry;
use weft_ofi_sys::*;
use weft_registration::Access;
use weft_transport::{Remote, Span};

use crate::endpoint::{Domain, Endpoint};
use crate::library::{Object, call};

pub struct Region {
    region: ManuallyDrop<Object<fid_mr>>,
    /// The address that peers' addresses count from.
    origin: usize,
    domain: Rc<Domain>,
}

impl Drop for Region {
    fn drop(&mut self) {
        let _turn = self.domain.turn.lock();
        // SAFETY: it is not used again.
        unsafe { ManuallyDrop::drop(&mut self.region) };
    }
}

impl Region {
    pub fn descriptor(&self) -> *mut c_void {
        // SAFETY: it is open.
        unsafe { (*self.region.0).mem_desc }
    }
}

pub struct Registrar {
    domain: Rc<Domain>,
    endpoint: *mut fid_ep,
    /// Where the provider leaves keys to Weft. Some take only 32 bits.
    last_key: u32,
    /// Whether local memory is registered too. A device's provider would otherwise do it each time.
    pub registers_local: bool,
    buffers: Vec<Region>,
}

impl Registrar {
    pub fn new(endpoint: &Endpoint) -> Self {
        let offer = &endpoint.domain.offer;
        Self {
            domain: endpoint.domain.clone(),
            endpoint: endpoint.endpoint.0,
            last_key: 0,
            registers_local: offer.is_rdma() || offer.duties() & FI_MR_LOCAL != 0,
            buffers: Vec::new(),
        }
    }

    /// Registers memory of the transport's own for good, and gives its descriptor.
    pub fn adopt(&mut self, buffers: Span, rights: u64) -> io::Result<*mut c_void> {
        if !self.registers_local {
            return Ok(null_mut());
        }
        let region = self.open(buffers.range(), rights)?;
        Ok(self.buffers.push_mut(region).descriptor())
    }

    fn open(&mut self, bytes: Range<usize>, rights: u64) -> io::Result<Region> {
        self.last_key = self.last_key.wrapping_add(1);
        let (domain, key) = (self.domain.domain.0, self.last_key.into());
        let (start, len) = (bytes.start as *const c_void, bytes.len());
        let _turn = self.domain.turn.lock();
        let region = Object::open("fi_mr_reg", |it| {
            // SAFETY: the domain is open. Registering does not touch the memory.
            let register = |rights| unsafe {
                call!(domain, mr: reg(start, len, rights, 0, key, 0, it, null_mut()))
            };
            match register(rights) {
                // RxM wants distinct keys, and Soft-RoCE gives none to memory that is closed to peers.
                code if code == -(FI_ENOKEY as i32) => register(rights | FI_REMOTE_READ),
                code => code,
            }
        })?;
        let duties = self.domain.offer.duties();
        if duties & FI_MR_ENDPOINT != 0 {
            region.bind(self.endpoint, 0)?;
            region.enable()?;
        }
        Ok(Region {
            region: ManuallyDrop::new(region),
            origin: if duties & FI_MR_VIRT_ADDR != 0 {
                0
            } else {
                bytes.start
            },
            domain: self.domain.clone(),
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

impl Registry for Registrar {
    fn open_window(&mut self, bytes: Range<usize>) -> io::Result<Region> {
        self.open(bytes, FI_REMOTE_READ | FI_REMOTE_WRITE)
    }

    fn remote(region: &Region, address: usize) -> Remote {
        Remote {
            address: (address - region.origin) as u64,
            // SAFETY: it is open.
            key: unsafe { (*region.region.0).key },
        }
    }
}
