//! The transport over UCX: frames are UCP's eager active messages, and long messages are fetched.
//!
//! UCX chooses its devices and protocols, by its own `UCX_*` settings.

mod context;
mod copies;
mod keys;
mod library;
mod memory;
mod operations;
mod requests;
mod settings;
mod worker;

use std::ffi::c_void;
use std::io;
use std::os::fd::RawFd;
use std::ptr::null_mut;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use weft_fabric::{
    Driver, Exposure, Fabric, Head, Limits, Operation, Posted, Registrations, Report, Sleep,
};
use weft_registration::{Access, Lease, Registrar};
use weft_transport::{Capabilities, Link, Opened, Remote, Span};
use weft_ucx_sys::*;

use context::Context;
use keys::{Keys, RemoteKey};
use memory::{Mapper, Mapping};
use worker::Worker;

/// With the head, it fills one of UCX's buffers on InfiniBand. A longer message is better fetched.
const OVER_RDMA: Capabilities = Capabilities {
    max_payload: 8 << 10,
    eager_limit: 8 << 10,
    fragment: 8 << 10,
};
/// A get is made of messages here, so it saves only copies, and costs a round trip.
const OVER_TCP: Capabilities = Capabilities {
    max_payload: 256 << 10,
    eager_limit: 256 << 10,
    fragment: (64 << 10) - 128,
};
/// How often the worker is run for endpoints that were closed by force. They wait for no peer.
const LAST_TURNS: usize = 1000;

pub struct Config {
    pub job_size: u32,
    /// Whether to fail if UCX would only use TCP.
    pub needs_rdma: bool,
    pub has_rdma_port: bool,
    pub cache: weft_registration::Limits,
}

/// Loads UCX, which sets signal handlers and starts a thread.
pub fn open(config: Config) -> io::Result<Opened> {
    let context = Context::open(&config)?;
    let (version, networks) = (context.version(), context.networks()?);
    let is_rdma = networks.iter().any(|it| context::is_rdma(it));
    if networks.is_empty() || config.needs_rdma && !is_rdma {
        let wanted = if config.needs_rdma {
            "RDMA device"
        } else {
            "network"
        };
        return Err(io::Error::other(format!("UCX {version} finds no {wanted}")));
    }
    let (context, last_key) = (Rc::new(context), 0);
    let mut mapper = Mapper { context, last_key };
    let worker = if is_rdma && settings::is_locked_memory_scarce() {
        mapper.try_room_for_pools(networks.iter().filter(|it| context::is_rdma(it)).count())?;
        settings::with_small_pools(|| Worker::open(mapper.context.clone()))
    } else {
        Worker::open(mapper.context.clone())
    }?;
    let memory = Registrations::new(mapper, config.cache, is_rdma);
    Ok(Opened {
        address: worker.address()?,
        description: format!("UCX {version} on {}", networks.join(", ")),
        start: Fabric::prepare(Ucx {
            ucp: worker.context.ucp,
            descriptor: worker.descriptor()?,
            open: Some((worker, memory)),
            is_rdma,
            has_atomics: networks.iter().any(|it| context::has_atomics(it)),
            endpoints: Vec::new(),
            addresses: FxHashMap::default(),
            closing: Vec::new(),
            congestion: None,
            buffers: Vec::new(),
            keys: Keys::default(),
        })?,
    })
}

#[derive(Default)]
struct Hold {
    key: Option<Rc<RemoteKey>>,
    _local: Option<Lease<Mapping>>,
}

struct Ucx {
    ucp: &'static Ucp,
    /// None once it is shut down.
    open: Option<(Worker, Registrations<Mapper>)>,
    descriptor: RawFd,
    is_rdma: bool,
    has_atomics: bool,
    /// By link. Null if it is not open.
    endpoints: Vec<ucp_ep_h>,
    /// Those of the peers whose links have not been used yet.
    addresses: FxHashMap<u32, Vec<u8>>,
    /// The requests of endpoints that are closing.
    closing: Vec<*mut c_void>,
    /// The request of a flush that could not complete at once.
    congestion: Option<*mut c_void>,
    buffers: Vec<Mapping>,
    keys: Keys,
}

impl Ucx {
    #[inline]
    fn worker(&self) -> &Worker {
        &self.open.as_ref().expect("no call follows the shutdown").0
    }

    fn memory(&mut self) -> &mut Registrations<Mapper> {
        &mut self.open.as_mut().expect("no call follows the shutdown").1
    }

    /// Made on first use. One without traffic could still be connecting when its peer leaves, and
    /// UCX 1.13 aborts if it is closed then.
    #[inline]
    fn endpoint(&mut self, link: Link) -> io::Result<ucp_ep_h> {
        let place = link.0 as usize;
        if self.endpoints[place].is_null() {
            let address = self.addresses.remove(&link.0);
            let address = address.ok_or(io::ErrorKind::NotConnected)?;
            self.endpoints[place] = self.worker().connect(&address)?;
        }
        Ok(self.endpoints[place])
    }

    fn close(&mut self, link: usize, delivers: bool) {
        let endpoint = std::mem::replace(&mut self.endpoints[link], null_mut());
        if !endpoint.is_null() {
            // SAFETY: it was open, and is now forgotten.
            let request = unsafe { self.worker().close(endpoint, delivers) };
            self.closing.extend(request);
        }
    }

    fn close_all(&mut self, delivers: bool) {
        self.keys = Keys::default();
        (0..self.endpoints.len()).for_each(|link| self.close(link, delivers));
    }

    /// Follows up on failures, closing endpoints and congestion.
    #[cold]
    fn tidy(&mut self, reports: &mut Vec<Report<Hold>>) {
        let (worker, _) = self.open.as_ref().expect("it has just run");
        for (endpoint, status) in worker.mailbox.failures.take() {
            let link = self.endpoints.iter().position(|it| *it == endpoint);
            let cause = library::error("the endpoint failed", status);
            reports.extend(link.map(|link| Report::Lost(Link(link as u32), cause)));
        }
        // SAFETY: each request is forgotten as it is freed.
        let has_cleared = unsafe {
            self.closing.retain(|&request| !worker.reap(request));
            self.congestion
                .take_if(|request| worker.reap(*request))
                .is_some()
        };
        // More may have been sent since that flush began.
        if has_cleared {
            self.look_for_congestion();
        }
    }
}

impl Driver for Ucx {
    type Hold = Hold;

    const NAME: &str = "ucx";

    fn limits(&self) -> Limits {
        Limits {
            messages: if self.is_rdma { OVER_RDMA } else { OVER_TCP },
            // UCX cuts a transfer to what the device takes.
            max_transfer: usize::MAX,
            has_atomics: self.has_atomics,
            is_software: !self.is_rdma,
        }
    }

    fn connect(&mut self, link: Link, address: &[u8]) -> io::Result<()> {
        let count = self.endpoints.len().max(link.0 as usize + 1);
        self.endpoints.resize(count, null_mut());
        self.addresses.insert(link.0, address.to_vec());
        Ok(())
    }

    fn adopt_buffers(&mut self, buffers: Span) -> io::Result<usize> {
        let mapper = self.memory().registry();
        let mapping = mapper.register(buffers.range(), Access::LocalWrite)?;
        let descriptor = mapping.handle as usize;
        self.buffers.push(mapping);
        Ok(descriptor)
    }

    #[inline]
    fn send_at_once(&mut self, link: Link, head: &Head, payload: &[u8]) -> bool {
        self.send_inline(link, head, payload)
    }

    /// UCX would register the memory by itself, but fail the transfer if it could not.
    fn prepare(&mut self, operation: &mut Operation<Hold>) -> bool {
        let Ok(mapping) = self.memory().borrow(operation.local, operation.work) else {
            return false;
        };
        operation.descriptor = mapping.handle as usize;
        operation.hold = Some(Hold {
            key: None,
            _local: Some(mapping),
        });
        true
    }

    #[inline]
    unsafe fn post(&mut self, operation: *mut Operation<Hold>) -> io::Result<Posted> {
        // SAFETY: the caller's promise.
        unsafe { self.start(operation) }
    }

    fn is_holding(&self) -> bool {
        self.congestion.is_some()
    }

    #[inline]
    fn progress(&mut self, reports: &mut Vec<Report<Hold>>) {
        let worker = self.worker();
        // SAFETY: the worker is open, and no borrow of its mailbox is held.
        unsafe { self.ucp.ucp_worker_progress(worker.handle) };
        reports.append(&mut worker.mailbox.reports.borrow_mut());
        let has_failures = !worker.mailbox.failures.borrow().is_empty();
        if has_failures || self.congestion.is_some() || !self.closing.is_empty() {
            self.tidy(reports);
        }
    }

    #[inline]
    fn release(&mut self, receipt: usize) {
        // SAFETY: each frame is released once.
        unsafe { self.worker().release(receipt) };
    }

    fn expose(&mut self, memory: Span, exposure: Exposure) -> Option<Remote> {
        self.memory().expose(memory, exposure).ok()
    }

    fn withdraw(&mut self, registration: Remote) {
        self.memory().withdraw(registration.key);
    }

    fn long_key(&self, key: u64) -> Option<&[u8]> {
        let (_, memory) = self.open.as_ref()?;
        Some(&memory.exposed(key)?.packed_key)
    }

    fn learn_key(&mut self, link: Link, key: u64, long_key: &[u8]) -> io::Result<()> {
        if self.keys.get(link, key).is_some() {
            return Ok(());
        }
        // SAFETY: the link is open, and the key came over it.
        let unpacked = unsafe { RemoteKey::unpack(self.ucp, self.endpoint(link)?, long_key) };
        unpacked.map(|unpacked| self.keys.insert(link, key, unpacked))
    }

    fn arm(&mut self) -> Sleep {
        // SAFETY: the worker is open.
        match unsafe { self.ucp.ucp_worker_arm(self.worker().handle) } {
            UCS_OK => Sleep::Until(self.descriptor),
            UCS_ERR_BUSY => Sleep::NotNow,
            _ => Sleep::Briefly,
        }
    }

    fn disconnect(&mut self, link: Link) {
        self.keys.forget(link);
        self.close(link.0 as usize, false);
    }

    fn take_leave(&mut self) -> bool {
        self.close_all(true);
        self.closing.is_empty()
    }

    fn shut_down(&mut self) {
        self.close_all(false);
        let mut reports = Vec::new();
        for _ in 0..LAST_TURNS {
            self.progress(&mut reports);
            if self.closing.is_empty() && self.congestion.is_none() {
                break;
            }
        }
        for report in reports {
            match report {
                Report::Arrived { receipt, .. } => self.release(receipt),
                // SAFETY: nobody else has it. Its key must go before the worker.
                Report::Finished(operation, _) => unsafe { (*operation).hold = None },
                Report::Lost(..) | Report::Dropped(..) => {}
            }
        }
        for request in self.closing.drain(..).chain(self.congestion.take()) {
            // SAFETY: it has not been freed.
            unsafe { self.ucp.ucp_request_free(request) };
        }
        self.open = None;
        self.buffers.clear();
    }
}
