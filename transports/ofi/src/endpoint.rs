//! A reliable datagram endpoint, with the objects that it is bound to.

use std::io;
use std::os::fd::RawFd;
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::Arc;

use weft_fabric::Sleep;
use weft_ofi_sys::*;

use crate::library::{self, Object, call, check};
use crate::offer::Offer;

/// The size of the completion queue. No more operations are posted, so it cannot overflow.
pub const COMPLETIONS: usize = 8192;
/// `FI_NAME_MAX`, with room to spare.
const LONGEST_ADDRESS: usize = 256;

/// Held for each call on an object of a domain (`FI_THREAD_DOMAIN`), once it has a second thread.
pub type Turn = parking_lot::Mutex<()>;

/// One device, as one provider drives it. Fields are closed in their order.
pub struct Domain {
    pub domain: Object<fid_domain>,
    fabric: Object<fid_fabric>,
    pub offer: Offer,
    pub turn: Arc<Turn>,
}

pub struct Endpoint {
    pub endpoint: Object<fid_ep>,
    pub queue: Object<fid_cq>,
    peers: Object<fid_av>,
    /// None if the provider has nothing to sleep on.
    descriptor: Option<RawFd>,
    pub domain: Rc<Domain>,
}

impl Endpoint {
    pub fn open(offer: Offer, job_size: u32) -> io::Result<Self> {
        let (ofi, info) = (library::load()?, offer.info);
        // SAFETY: each object is open when it is used, and each argument lasts for its call.
        unsafe {
            let fabric = Object::open("fi_fabric", |it| {
                ofi.fi_fabric((*info).fabric_attr, it, null_mut())
            })?;
            let domain = Object::open(
                "fi_domain",
                |it| call!(fabric.0, ops: domain(info, it, null_mut())),
            )?;
            let (parent, domain) = (
                domain.0,
                Rc::new(Domain {
                    domain,
                    fabric,
                    offer,
                    turn: Arc::default(),
                }),
            );

            let mut table = fi_av_attr {
                type_: (*(*info).domain_attr).av_type,
                count: job_size as usize,
                ..Default::default()
            };
            let peers = Object::open(
                "fi_av_open",
                |it| call!(parent, ops: av_open(&mut table, it, null_mut())),
            )?;

            let open_queue = |wait_obj| {
                let mut queue = fi_cq_attr {
                    size: COMPLETIONS,
                    format: FI_CQ_FORMAT_MSG,
                    wait_obj,
                    ..Default::default()
                };
                Object::open(
                    "fi_cq_open",
                    |it| call!(parent, ops: cq_open(&mut queue, it, null_mut())),
                )
            };
            let (queue, can_sleep) = match open_queue(FI_WAIT_FD) {
                Ok(queue) => (queue, true),
                Err(_) => (open_queue(FI_WAIT_NONE)?, false),
            };

            let endpoint = Object::open(
                "fi_endpoint",
                |it| call!(parent, ops: endpoint(info, it, null_mut())),
            )?;
            endpoint.bind(peers.0, 0)?;
            endpoint.bind(queue.0, FI_SEND | FI_RECV)?;
            endpoint.enable()?;

            let mut descriptor: RawFd = -1;
            let place = (&raw mut descriptor).cast();
            let can_sleep =
                can_sleep && call!(queue.fid(), ops: control(FI_GETWAIT as _, place)) == 0;
            Ok(Self {
                endpoint,
                queue,
                peers,
                descriptor: can_sleep.then_some(descriptor),
                domain,
            })
        }
    }

    pub fn address(&self) -> io::Result<Vec<u8>> {
        let (mut address, mut len) = (vec![0u8; LONGEST_ADDRESS], LONGEST_ADDRESS);
        let _turn = self.domain.turn.lock();
        // SAFETY: it is open, and there is that much room.
        let code =
            unsafe { call!(self.endpoint.0, cm: getname(address.as_mut_ptr().cast(), &mut len)) };
        address.truncate(len);
        check("fi_getname", code).map(|()| address)
    }

    /// Takes the address of an endpoint of the same provider.
    pub fn insert(&self, address: &[u8]) -> io::Result<fi_addr_t> {
        // The provider reads as many bytes as it expects.
        let (mut padded, mut peer) = (address.to_vec(), 0);
        padded.resize(LONGEST_ADDRESS + 1, 0);
        let address = padded.as_ptr().cast();
        let _turn = self.domain.turn.lock();
        // SAFETY: it is open, and has one address to read.
        let inserted =
            unsafe { call!(self.peers.0, ops: insert(address, 1, &mut peer, 0, null_mut())) };
        check("fi_av_insert", inserted)?;
        let refused = || io::Error::other("the provider refuses its address");
        (inserted == 1).then_some(peer).ok_or_else(refused)
    }

    /// Whether the provider can do these on 64-bit words.
    pub fn has_atomics(&self) -> bool {
        let (endpoint, mut count) = (self.endpoint.0, 0);
        // SAFETY: it is open, and has the table if it has the capability.
        self.domain.offer.can(FI_ATOMIC)
            && unsafe {
                call!(endpoint, atomic: readwritevalid(FI_UINT64, FI_SUM, &mut count)) == 0
                    && call!(endpoint, atomic: readwritevalid(FI_UINT64, FI_ATOMIC_WRITE, &mut count))
                        == 0
                    && call!(endpoint, atomic: compwritevalid(FI_UINT64, FI_CSWAP, &mut count)) == 0
            }
    }

    /// fi_poll(3): only after this may the descriptor be trusted.
    pub fn try_wait(&self) -> Sleep {
        let Some(descriptor) = self.descriptor else {
            return Sleep::Briefly;
        };
        let _turn = self.domain.turn.lock();
        // SAFETY: both are open.
        match unsafe { call!(self.domain.fabric.0, ops: trywait(&mut self.queue.fid(), 1)) } {
            0 => Sleep::Until(descriptor),
            code if code == -(FI_EAGAIN as i32) => Sleep::NotNow,
            _ => Sleep::Briefly,
        }
    }
}
