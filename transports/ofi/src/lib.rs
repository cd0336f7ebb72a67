//! The transport over libfabric: frames are messages between reliable datagram endpoints, and long
//! messages are fetched.

mod endpoint;
#[cfg(test)]
mod faults;
mod library;
mod liveness;
mod memory;
mod offer;
mod operations;
mod receives;

use std::ffi::c_void;
use std::io;
use std::mem::MaybeUninit;
use std::time::Duration;

use weft_fabric::{
    Driver, Exposure, Fabric, Head, Limits, Operation, Posted, Registrations, Report, Sleep, Work,
};
use weft_ofi_sys::*;
use weft_registration::Lease;
use weft_transport::{Capabilities, Link, Opened, Remote, Span};

use endpoint::{COMPLETIONS, Endpoint};
use library::call;
use liveness::{Answerer, Liveness};
use memory::{Region, Registrar};
use offer::Offer;
use receives::Receives;

/// The longest frame, and how many receives are posted. On a device their memory is locked, and
/// a longer message is better fetched. RxM sends up to this much in one piece.
const OVER_RDMA: (usize, usize) = (16 << 10, 128);
/// In software a fetch saves only copies, and costs a round trip. The sockets hold what has not been
/// read, so a few receives serve, and those stay in the CPU's cache.
const OVER_TCP: (usize, usize) = ((256 << 10) + Head::SIZE, 4);
const COMPLETIONS_PER_READ: usize = 32;
const BUSY: isize = -(FI_EAGAIN as isize);
const HAS_ERROR: isize = -(FI_EAVAIL as isize);

pub struct Config<'a> {
    pub job_size: u32,
    pub spans_nodes: bool,
    /// Whether to fail if libfabric would only use TCP.
    pub needs_rdma: bool,
    /// Gives the place of the one to use, among the names of equally good devices.
    pub choose_device: &'a dyn Fn(&[String]) -> usize,
    /// How long a peer may take to accept a connection.
    pub timeout: Duration,
    pub cache: weft_registration::Limits,
}

/// Loads libfabric, whose providers may set signal handlers and start threads.
pub fn open(config: Config) -> io::Result<Opened> {
    // A provider's own cache would keep memory open to peers, for writing too, after Weft has closed it.
    let offer = weft_fabric::with_default("FI_MR_CACHE_MAX_COUNT", "0", || Offer::best(&config))?;
    let description = offer.describe();
    let explain = |cause| io::Error::other(format!("{description}: {cause}"));
    let opened = Ofi::open(offer, &config).and_then(|ofi| ofi.into_opened(description.clone()));
    opened.map_err(explain)
}

/// Fields are closed in their order.
struct Ofi {
    answerer: Option<Answerer>,
    endpoint: Endpoint,
    memory: Registrations<Registrar>,
    receives: Receives,
    limits: Limits,
    /// The provider's name, which begins each address.
    prefix: Vec<u8>,
    /// By link.
    peers: Vec<(fi_addr_t, Liveness)>,
    timeout: Duration,
    is_leaving: bool,
    /// How many operations the provider has, and how many the completion queue has room for.
    pending: usize,
    most_pending: usize,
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
        let posted = count.min(most_receives);
        let mut ofi = Self {
            receives: Receives::new(posted, frame_size, config.job_size, memory.registry())?,
            limits: Limits {
                messages: Capabilities {
                    max_payload,
                    eager_limit: max_payload,
                    fragment: max_payload.min(64 << 10),
                },
                max_transfer,
                has_atomics: endpoint.has_atomics(),
                is_software: !is_rdma,
            },
            endpoint,
            memory,
            prefix,
            peers: Vec::new(),
            timeout: config.timeout,
            is_leaving: false,
            pending: 0,
            most_pending: COMPLETIONS - count,
            answerer: None,
        };
        ofi.post_receives()?;
        ofi.answerer = Some(Answerer::start(&ofi.endpoint, config.timeout)?);
        Ok(ofi)
    }

    fn into_opened(self, description: String) -> io::Result<Opened> {
        Ok(Opened {
            address: [&self.prefix[..], &self.endpoint.address()?].concat(),
            start: Fabric::prepare(Driving(Some(self)))?,
            description,
        })
    }

    #[inline]
    fn post_receives(&mut self) -> io::Result<()> {
        let _turn = self.endpoint.domain.turn.lock();
        // SAFETY: the endpoint is open, and is dropped first.
        unsafe { self.receives.post(self.endpoint.endpoint.0) }
    }

    /// An error is not that of any one operation.
    #[inline]
    fn read_completions(&mut self, reports: &mut Vec<Report<Hold>>) -> io::Result<()> {
        let mut entries =
            [const { MaybeUninit::<fi_cq_msg_entry>::uninit() }; COMPLETIONS_PER_READ];
        let (queue, place) = (self.endpoint.queue.0, entries.as_mut_ptr().cast());
        let turn = self.endpoint.domain.turn.lock();
        // SAFETY: both are open, and the queue has entries of that form.
        let count = unsafe {
            self.receives.post(self.endpoint.endpoint.0)?;
            call!(queue, ops: read(place, COMPLETIONS_PER_READ))
        };
        drop(turn);
        match count {
            0.. => {}
            BUSY => return Ok(()),
            HAS_ERROR => return self.read_error(reports),
            code => return Err(library::error("fi_cq_read", code as i32)),
        }
        for entry in &entries[..count as usize] {
            // SAFETY: the provider has filled that many.
            let entry = unsafe { entry.assume_init_ref() };
            reports.push(match self.receives.owns(entry.op_context) {
                true => self.receives.read(entry),
                false => self.finished(entry.op_context, Ok(())),
            });
        }
        Ok(())
    }

    #[inline]
    fn finished(&mut self, context: *mut c_void, outcome: io::Result<()>) -> Report<Hold> {
        self.pending -= 1;
        Report::Finished(context.cast(), outcome)
    }

    #[cold]
    fn read_error(&mut self, reports: &mut Vec<Report<Hold>>) -> io::Result<()> {
        let mut entry = fi_cq_err_entry::default();
        let turn = self.endpoint.domain.turn.lock();
        // SAFETY: the queue is open.
        let count = unsafe { call!(self.endpoint.queue.0, ops: readerr(&mut entry, 0)) };
        drop(turn);
        let (context, cause) = (entry.op_context, |action| library::error(action, entry.err));
        reports.push(match count {
            0 | BUSY => return Ok(()),
            ..0 => return Err(library::error("fi_cq_readerr", count as i32)),
            _ if context.is_null() => return Err(cause("the endpoint failed")),
            _ if self.receives.owns(context) => {
                (self.receives).fail(context as usize, cause("a receive failed"))
            }
            _ => self.finished(context, Err(cause("a transfer failed"))),
        });
        Ok(())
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
        let count = ofi.peers.len().max(link + 1);
        ofi.peers.resize(count, Default::default());
        ofi.peers[link].0 = peer;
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
        if ofi.pending == ofi.most_pending {
            return Ok(Posted::Busy);
        }
        // SAFETY: the caller's promise.
        let (peer, liveness) = &mut ofi.peers[unsafe { (*operation).link.0 } as usize];
        // SAFETY: the caller's promise.
        let needs_no_credit = matches!(unsafe { (*operation).work }, Work::Get(_) | Work::Put(_));
        let _turn = ofi.endpoint.domain.turn.lock();
        // SAFETY: the caller's promise. Only work that the limits allow is given.
        match unsafe { operations::post(ofi.endpoint.endpoint.0, *peer, operation) } {
            0 => {
                ofi.pending += 1;
                *liveness = Liveness::CONNECTED;
                Ok(Posted::Pending)
            }
            // A peer may leave without a word, and the provider then calls it again for ever.
            BUSY if !liveness.has_connected
                || (ofi.is_leaving || needs_no_credit) && ofi.pending == 0 =>
            {
                liveness.refuse(ofi.timeout).map(|()| Posted::Busy)
            }
            // Flow control, which lasts as long as the peer computes.
            BUSY => Ok(Posted::Busy),
            code => Err(library::error("a transfer was refused", code as i32)),
        }
    }

    #[inline]
    fn progress(&mut self, reports: &mut Vec<Report<Hold>>) {
        if let Err(cause) = self.ofi().read_completions(reports) {
            reports.push(Report::Dropped(None, cause));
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
        match self.ofi().post_receives() {
            Ok(()) => self.ofi().endpoint.try_wait(),
            // The next poll reports it.
            Err(_) => Sleep::Briefly,
        }
    }

    /// A provider ends a broken connection's operations by itself, and has no call for it.
    fn disconnect(&mut self, _link: Link) {}

    fn begin_leaving(&mut self) {
        self.ofi().is_leaving = true;
    }

    fn shut_down(&mut self) {
        // Memory that is bound to an endpoint closes before it, and any other after it.
        if let Some(ofi) = self.0.take()
            && ofi.endpoint.domain.offer.duties() & FI_MR_ENDPOINT != 0
        {
            drop((ofi.answerer, ofi.memory));
        }
    }
}
