//! The registered buffers that all of a rank's connections share.

use std::{io, ptr};

use crate::frame::SLOT;
use crate::objects::Buffer;
use crate::rail::{Rail, SharedQueue};
use crate::sys;

/// Marks the identifier of a receive, whose other bits are its slot.
pub const RECEIVE: u64 = 1 << 63;
/// The most receives posted by one call.
const BATCH: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct Slot(pub u32);

pub struct Pool {
    queue: SharedQueue,
    memory: Buffer,
    /// Slots to send from.
    pub free: Vec<Slot>,
    /// Slots to receive in, which are not yet posted again.
    emptied: Vec<Slot>,
    batch: usize,
}

impl Pool {
    /// The locked memory that goes with `buffers` to receive in.
    pub fn bytes_for(buffers: usize) -> usize {
        (buffers + buffers / 2) * SLOT
    }

    pub fn new(rail: &Rail) -> io::Result<Self> {
        let buffers = rail.limits.buffers;
        let batch = (buffers / 4).clamp(1, BATCH);
        let mut pool = Self {
            queue: rail.receives.clone().expect("the first rail receives"),
            memory: Buffer::new(&rail.domain, Self::bytes_for(buffers), 0)?,
            free: Vec::from_iter((buffers..buffers + buffers / 2).map(|it| Slot(it as u32))),
            emptied: Vec::with_capacity(batch),
            batch,
        };
        (0..buffers as u32).try_for_each(|slot| pool.receive_in(Slot(slot)))?;
        Ok(pool)
    }

    #[inline]
    pub fn at(&self, slot: Slot) -> *mut u8 {
        self.memory.at(slot.0 as usize * SLOT)
    }

    #[inline]
    pub fn piece(&self, slot: Slot, len: usize) -> sys::ibv_sge {
        self.memory.piece(slot.0 as usize * SLOT, len)
    }

    /// Gives a slot back to the receive queue, together with others.
    #[inline]
    pub fn receive_in(&mut self, slot: Slot) -> io::Result<()> {
        self.emptied.push(slot);
        match self.emptied.len() < self.batch {
            true => Ok(()),
            false => self.post_emptied(),
        }
    }

    fn post_emptied(&mut self) -> io::Result<()> {
        let mut room = [(sys::ibv_recv_wr::default(), sys::ibv_sge::default()); BATCH];
        let mut chain = ptr::null_mut();
        for (&slot, (request, piece)) in self.emptied.iter().zip(&mut room) {
            *piece = self.piece(slot, SLOT);
            *request = sys::ibv_recv_wr {
                wr_id: RECEIVE | u64::from(slot.0),
                next: chain,
                sg_list: piece,
                num_sge: 1,
            };
            chain = request;
        }
        self.emptied.clear();
        let queue = self.queue.raw;
        // SAFETY: the memory outlasts the queue pairs that fill it. A provider that has made a
        // shared queue has this operation.
        let code = unsafe {
            let post = (*(*queue).context).ops.post_srq_recv.unwrap_unchecked();
            post(queue, chain, &mut ptr::null_mut())
        };
        sys::check("post receives", code)
    }
}
