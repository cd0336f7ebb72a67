//! The transport over libfabric: frames are messages between reliable datagram endpoints, and long
//! messages are fetched.

mod endpoint;
mod library;
mod memory;
mod offer;
mod operations;
mod receives;

use std::ffi::c_void;
use std::io;
use std::mem::MaybeUninit;

use weft_fabric::{
    Driver, Exposure, Fabric, Head, Limits, Operation, Posted, Registrations, Report, Sleep,
};
use weft_ofi_sys::*;
use weft_registration::Lease;
use weft_transport::{Capabilities, Link, Opened, Remote, Span};

use endpoint::{COMPLETIONS, Endpoint};
use library::call;
use memory::{Region, Registrar};
use offer::Offer;
use receives::Receives;

/// The longest frame, and how many receives are posted. On a device their memory is locked, and
/// a longer message is better fetched. RxM sends up to this much in one piece.
const OVER_RDMA: (usize, usize) = (16 << 10, 128);
/// In software a fetch saves only copies, and costs a round trip.
const OVER_TCP: (usize, usize) = ((128 << 10) + Head::SIZE, 128);
const COMPLETIONS_PER_READ: usize = 32;
const BUSY: isize = -(FI_EAGAIN as isize);

pub struct Config<'a> {
    pub job_size: u32,
    pub spans_nodes: bool,
    /// Whether to fail if libfabric would only use TCP.
    pub needs_rdma: bool,
    /// Gives the place of the one to use, among the names of equally good devices.
    pub choose_device: &'a dyn Fn(&[String]) -> usize,
    pub cache: weft_registration::Limits,
}

/// Loads libfabric, whose providers may set signal handlers and start threads.
pub fn open(config: Config) -> io::Result<Opened> {
    // A provider's own cache would keep memory open to peers, for writing too, after Weft has closed it.
    let offer = weft_fabric::with_default("FI_MR_CACHE_MAX_COUNT", "0", || Offer::best(&config))?;
    let description = offer.describe();
    let explain = |cause| io::Error::other(format!("{description}: {cause}"));
    let ofi = Ofi::open(offer, &config).map_err(explain)?;
    Ok(Opened {
        address: [&ofi.prefix[..], &ofi.endpoint.address().map_err(explain)?].concat(),
        start: Fabric::prepare(Driving(Some(ofi))).map_err(explain)?,
        description,
    })
}

struct Ofi {
    endpoint: Endpoint,
    memory: Registrations<Registrar>,
    receives: Receives,
    limits: Limits,
    /// The provider's name, which begins each address.
    prefix: Vec<u8>,
    /// By link.
    peers: Vec<fi_addr_t>,
    /// How many more operations the completion queue has room for.
    room: usize,
}

impl Ofi {
    fn open(offer: Offer, config: &Config) -> io::Result<Self> {
        let is_rdma = offer.is_rdma();
        let (frame_size, count) = if is_rdma { OVER_RDMA } else { OVER_TCP };
        let (longest, most_receives) = offer.sizes();
        let frame_size = frame_size.min(longest);
        let max_payload = frame_size - Head::SIZE;
        let max_transfer = if offer.can(FI_RMA) { longest } else { 0 };
        let prefix = format!("{}\0", offer.names()[0]).into_bytes();

        let endpoint = Endpoint::open(offer, config.job_size)?;
        let mut memory = Registrations::new(Registrar::new(&endpoint), config.cache, is_rdma);
        let mut ofi = Self {
            receives: Receives::new(count.min(most_receives), frame_size, memory.registry())?,
            limits: Limits {
                messages: Capabilities {
                    max_payload,
                    eager_limit: max_payload,
                    fragment: max_payload.min(64 << 10),
                },
                max_transfer,
                has_atomics: endpoint.has_atomics(),
            },
            endpoint,
            memory,
            prefix,
            peers: Vec::new(),
            room: COMPLETIONS - count,
        };
        ofi.post_receives();
        Ok(ofi)
    }

    #[inline]
    fn post_receives(&mut self) {
        // SAFETY: the endpoint is open, and is dropped first.
        unsafe { self.receives.post(self.endpoint.endpoint.0) };
    }

    #[inline]
    fn finished(&mut self, context: *mut c_void, outcome: io::Result<()>) -> Report<Hold> {
        self.room += 1;
        Report::Finished(context.cast(), outcome)
    }

    #[cold]
    fn read_error(&mut self) -> Option<Report<Hold>> {
        let mut entry = fi_cq_err_entry::default();
        // SAFETY: the queue is open.
        let count = unsafe { call!(self.endpoint.queue.0, ops: readerr(&mut entry, 0)) };
        if count != 1 || entry.op_context.is_null() {
            return None;
        }
        // Its sender is not known. That rank's own operation fails, if it still lives.
        if self.receives.owns(entry.op_context) {
            self.receives.give_back(entry.op_context as usize);
            return None;
        }
        let cause = library::error("a transfer failed", entry.err);
        Some(self.finished(entry.op_context, Err(cause)))
    }
}

type Hold = Lease<Region>;

/// None once it is shut down.
struct Driving(Option<Ofi>);

impl Driving {
    #[inline]
    fn ofi(&mut self) -> &mut Ofi {
        self.0.as_mut().expect("no call follows the shutdown")
    }
}

impl Driver for Driving {
    type Hold = Hold;

    const NAME: &str = "ofi";

    fn limits(&self) -> Limits {
        self.0.as_ref().expect("it is asked at the start").limits
    }

    fn connect(&mut self, link: Link, address: &[u8]) -> io::Result<()> {
        let (ofi, link) = (self.ofi(), link.0 as usize);
        let address = address.strip_prefix(&ofi.prefix[..]);
        let differs = || io::Error::other("they have different providers; set FI_PROVIDER");
        let peer = ofi.endpoint.insert(address.ok_or_else(differs)?)?;
        ofi.peers.resize(ofi.peers.len().max(link + 1), 0);
        ofi.peers[link] = peer;
        Ok(())
    }

    fn adopt_buffers(&mut self, buffers: Span) -> io::Result<usize> {
        let rights = FI_SEND | FI_READ | FI_WRITE;
        Ok(self.ofi().memory.registry().adopt(buffers, rights)? as usize)
    }

    fn prepare(&mut self, operation: &mut Operation<Hold>) -> bool {
        let memory = &mut self.ofi().memory;
        if memory.registry().registers_local {
            let Ok(lease) = memory.borrow(operation.local, operation.work) else {
                return false;
            };
            operation.descriptor = lease.descriptor() as usize;
            operation.hold = Some(lease);
        }
        true
    }

    /// Never `fi_inject`: with no completion, nothing would say that a provider still holds it.
    #[inline]
    unsafe fn post(&mut self, operation: *mut Operation<Hold>) -> io::Result<Posted> {
        let ofi = self.ofi();
        if ofi.room == 0 {
            return Ok(Posted::Busy);
        }
        // SAFETY: the caller's promise. Only work that the limits allow is given.
        let answer = unsafe {
            let peer = ofi.peers[(*operation).link.0 as usize];
            operations::post(ofi.endpoint.endpoint.0, peer, operation)
        };
        match answer {
            0 => ofi.room -= 1,
            BUSY => return Ok(Posted::Busy),
            code => return Err(library::error("a transfer was refused", code as i32)),
        }
        Ok(Posted::Pending)
    }

    #[inline]
    fn progress(&mut self, reports: &mut Vec<Report<Hold>>) {
        let ofi = self.ofi();
        ofi.post_receives();
        let mut entries =
            [const { MaybeUninit::<fi_cq_msg_entry>::uninit() }; COMPLETIONS_PER_READ];
        let (queue, place) = (ofi.endpoint.queue.0, entries.as_mut_ptr().cast());
        // SAFETY: the queue is open, and has entries of that form.
        let count = unsafe { call!(queue, ops: read(place, COMPLETIONS_PER_READ)) };
        if count == -(FI_EAVAIL as isize) {
            reports.extend(ofi.read_error());
        }
        for entry in &entries[..count.max(0) as usize] {
            // SAFETY: the provider has filled that many.
            let entry = unsafe { entry.assume_init_ref() };
            match ofi.receives.owns(entry.op_context) {
                true => reports.extend(ofi.receives.read(entry)),
                false => reports.push(ofi.finished(entry.op_context, Ok(()))),
            }
        }
    }

    #[inline]
    fn release(&mut self, receipt: usize) {
        self.ofi().receives.give_back(receipt);
    }

    fn expose(&mut self, memory: Span, exposure: Exposure) -> Option<Remote> {
        self.ofi().memory.expose(memory, exposure).ok()
    }

    fn withdraw(&mut self, registration: Remote) {
        self.ofi().memory.withdraw(registration.key);
    }

    fn arm(&mut self) -> Sleep {
        self.ofi().post_receives();
        self.ofi().endpoint.try_wait()
    }

    /// A provider ends a broken connection's operations by itself, and has no call for it.
    fn disconnect(&mut self, _link: Link) {}

    fn shut_down(&mut self) {
        // Memory that is bound to an endpoint closes before it, and any other after it.
        if let Some(ofi) = self.0.take()
            && ofi.endpoint.domain.offer.duties() & FI_MR_ENDPOINT != 0
        {
            drop(ofi.memory);
        }
    }
}
