//! An open port, and the queue pairs on it.

use std::sync::Arc;
use std::{io, ptr};

use crate::config::{Limits, Route};
use crate::objects::{Completions, Context, Domain, Object, Parent, new_domain};
use crate::ports::{Place, Port};
use crate::sys::{self, check, library};

/// As a count of retries after "receiver not ready", this means for ever.
const FOR_EVER: u8 = 7;
/// The code for 0.64 ms between those retries.
const NOT_READY_PAUSE: u8 = 12;
/// After a timeout. Soft-RoCE takes 7 as for ever here too, and would never report a dead peer.
const RETRIES: u8 = 6;
/// Any value with the top bit clear needs no privilege.
pub const DATAGRAM_KEY: u32 = u32::from_be_bytes(*b"Weft");

pub type SharedQueue = Arc<Object<sys::ibv_srq>>;

pub struct Rail {
    pub port: Port,
    pub context: Context,
    pub domain: Domain,
    pub completions: Arc<Completions>,
    /// Only the first rail receives messages.
    pub receives: Option<SharedQueue>,
    /// Lowered to what the device has.
    pub limits: Limits,
    pub route: Route,
}

impl Rail {
    /// `limits.buffers` is 0 for a rail that receives no messages.
    pub fn open(
        port: Port,
        context: Context,
        mut limits: Limits,
        route: Route,
    ) -> io::Result<Self> {
        let device = &port.limits;
        // A queue pair that fails completes all that it holds, awaited or not: hence the margin.
        let entries = (4 * (limits.signals + limits.buffers)).min(device.max_cqe as usize);
        limits.signals = limits.signals.min(entries / 4);
        limits.buffers = (limits.buffers.min(entries / 4)).min(device.max_srq_wr as usize);
        limits.depth = limits.depth.min(device.max_qp_wr as usize);
        let domain = new_domain(&context)?;
        let receives = (limits.buffers > 0).then(|| shared_queue(&domain, limits.buffers));
        let mut rail = Self {
            completions: Completions::new(&context, entries)?,
            receives: receives.transpose()?,
            port,
            context,
            domain,
            limits,
            route,
        };
        // No query tells how much a device takes inline.
        while let Err(cause) = rail.reliable_pair() {
            rail.limits.inline = match rail.limits.inline {
                0 => return Err(cause),
                inline => (inline - 1) / 32 * 32,
            };
        }
        Ok(rail)
    }

    pub fn remote_access(&self) -> u32 {
        let atomics = u32::from(self.port.place.has_atomics) * sys::IBV_ACCESS_REMOTE_ATOMIC;
        sys::IBV_ACCESS_REMOTE_READ | sys::IBV_ACCESS_REMOTE_WRITE | atomics
    }

    pub fn reliable_pair(&self) -> io::Result<QueuePair> {
        let capacity = sys::ibv_qp_cap {
            max_send_wr: self.limits.depth as u32,
            max_send_sge: 1,
            max_inline_data: self.limits.inline as u32,
            // Some devices refuse a queue of no entries.
            max_recv_wr: self.receives.is_none().into(),
            max_recv_sge: self.receives.is_none().into(),
        };
        let receives = self.receives.as_ref();
        let pair = self.pair(sys::IBV_QPT_RC, capacity, &self.completions, receives)?;
        let mut state = self.initial_state();
        state.qp_access_flags = self.remote_access();
        pair.change(state, INITIAL | sys::IBV_QP_ACCESS_FLAGS)?;
        Ok(pair)
    }

    /// Ready to send and to receive.
    pub fn datagram_pair(
        &self,
        depth: u32,
        completions: &Arc<Completions>,
    ) -> io::Result<QueuePair> {
        let capacity = sys::ibv_qp_cap {
            max_send_wr: depth,
            max_recv_wr: depth,
            max_send_sge: 1,
            max_recv_sge: 1,
            max_inline_data: 0,
        };
        let pair = self.pair(sys::IBV_QPT_UD, capacity, completions, None)?;
        let mut state = self.initial_state();
        state.qkey = DATAGRAM_KEY;
        pair.change(state, INITIAL | sys::IBV_QP_QKEY)?;
        state.qp_state = sys::IBV_QPS_RTR;
        pair.change(state, 0)?;
        state.qp_state = sys::IBV_QPS_RTS;
        pair.change(state, sys::IBV_QP_SQ_PSN)?;
        Ok(pair)
    }

    fn initial_state(&self) -> sys::ibv_qp_attr {
        sys::ibv_qp_attr {
            qp_state: sys::IBV_QPS_INIT,
            port_num: self.port.number,
            ..Default::default()
        }
    }

    fn pair(
        &self,
        qp_type: sys::ibv_qp_type,
        cap: sys::ibv_qp_cap,
        completions: &Arc<Completions>,
        receives: Option<&SharedQueue>,
    ) -> io::Result<QueuePair> {
        let mut wanted = sys::ibv_qp_init_attr {
            send_cq: completions.queue.raw,
            recv_cq: completions.queue.raw,
            srq: receives.map_or(ptr::null_mut(), |it| it.raw),
            cap,
            qp_type,
            ..Default::default()
        };
        let mut parents: Vec<Parent> = vec![self.domain.clone(), completions.clone()];
        parents.extend(receives.map(|it| it.clone() as Parent));
        // SAFETY: all that it refers to is among its parents.
        unsafe {
            let raw = library().ibv_create_qp(self.domain.raw, &mut wanted);
            Object::new("make a queue pair", raw, library().ibv_destroy_qp, parents).map(QueuePair)
        }
    }

    pub fn path_to(&self, theirs: &Place) -> sys::ibv_ah_attr {
        let mine = &self.port.place;
        sys::ibv_ah_attr {
            grh: sys::ibv_global_route {
                dgid: sys::ibv_gid { raw: theirs.gid },
                flow_label: 0,
                sgid_index: self.port.gid_index,
                hop_limit: 64,
                traffic_class: self.route.traffic_class,
            },
            dlid: theirs.lid,
            sl: self.route.service_level,
            is_global: mine.is_ethernet | mine.needs_global_route | theirs.needs_global_route,
            port_num: self.port.number,
            ..Default::default()
        }
    }

    /// Ties a reliable pair to a peer's. Each end has chosen the number of its first packet.
    pub fn connect(
        &self,
        pair: &QueuePair,
        (place, number): (&Place, u32),
        [sq_psn, rq_psn]: [u32; 2],
    ) -> io::Result<()> {
        let mine = &self.port;
        // Each try lasts 4.096 µs times a power of two.
        let one_try = self.route.timeout.as_secs_f64() / f64::from(RETRIES + 1);
        let mut state = sys::ibv_qp_attr {
            qp_state: sys::IBV_QPS_RTR,
            ah_attr: self.path_to(place),
            path_mtu: mine.place.mtu.min(place.mtu).into(),
            dest_qp_num: number,
            rq_psn,
            max_dest_rd_atomic: mine.place.reads_served,
            min_rnr_timer: NOT_READY_PAUSE,
            sq_psn,
            timeout: (one_try / 4.096e-6).log2().round().clamp(1.0, 31.0) as u8,
            retry_cnt: RETRIES,
            rnr_retry: FOR_EVER,
            max_rd_atomic: mine
                .limits
                .max_qp_init_rd_atom
                .min(place.reads_served.into()) as u8,
            ..Default::default()
        };
        pair.change(state, READY_TO_RECEIVE)?;
        state.qp_state = sys::IBV_QPS_RTS;
        pair.change(state, READY_TO_SEND)
    }
}

// What each change of state must set, by `ibv_modify_qp(3)`.
const INITIAL: u32 = sys::IBV_QP_PKEY_INDEX | sys::IBV_QP_PORT;
const READY_TO_RECEIVE: u32 = sys::IBV_QP_AV
    | sys::IBV_QP_PATH_MTU
    | sys::IBV_QP_DEST_QPN
    | sys::IBV_QP_RQ_PSN
    | sys::IBV_QP_MAX_DEST_RD_ATOMIC
    | sys::IBV_QP_MIN_RNR_TIMER;
const READY_TO_SEND: u32 = sys::IBV_QP_SQ_PSN
    | sys::IBV_QP_MAX_QP_RD_ATOMIC
    | sys::IBV_QP_RETRY_CNT
    | sys::IBV_QP_RNR_RETRY
    | sys::IBV_QP_TIMEOUT;

fn shared_queue(domain: &Domain, entries: usize) -> io::Result<SharedQueue> {
    let mut wanted = sys::ibv_srq_init_attr::default();
    (wanted.attr.max_wr, wanted.attr.max_sge) = (entries as u32, 1);
    // SAFETY: the domain is its parent.
    unsafe {
        let raw = library().ibv_create_srq(domain.raw, &mut wanted);
        let destroy = library().ibv_destroy_srq;
        Object::new("make a receive queue", raw, destroy, vec![domain.clone()]).map(Arc::new)
    }
}

/// Once it is dropped, the device touches no memory on its behalf.
pub struct QueuePair(Object<sys::ibv_qp>);

impl QueuePair {
    pub fn number(&self) -> u32 {
        // SAFETY: the object is alive.
        unsafe { (*self.0.raw).qp_num }
    }

    fn change(&self, mut state: sys::ibv_qp_attr, fields: u32) -> io::Result<()> {
        let fields = (fields | sys::IBV_QP_STATE) as i32;
        // SAFETY: the object is alive.
        let code = unsafe { library().ibv_modify_qp(self.0.raw, &mut state, fields) };
        check("set up a queue pair", code)
    }

    /// # Safety
    /// `chain` is well formed, and the memory that it names stays valid until it completes.
    #[inline]
    pub unsafe fn post_send(&self, chain: *mut sys::ibv_send_wr) -> io::Result<()> {
        let pair = self.0.raw;
        // SAFETY: the caller's promise. Every provider has this operation.
        let code = unsafe {
            (*(*pair).context).ops.post_send.unwrap_unchecked()(pair, chain, &mut ptr::null_mut())
        };
        check("post a work request", code)
    }

    /// # Safety
    /// As for [`Self::post_send`].
    pub unsafe fn post_receive(&self, chain: *mut sys::ibv_recv_wr) -> io::Result<()> {
        let pair = self.0.raw;
        // SAFETY: the caller's promise. Every provider has this operation.
        let code = unsafe {
            (*(*pair).context).ops.post_recv.unwrap_unchecked()(pair, chain, &mut ptr::null_mut())
        };
        check("post a receive", code)
    }
}
