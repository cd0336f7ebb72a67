//! Unreliable datagrams, by which two ranks that have no connection yet tell each other of one.

use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use crate::objects::{Buffer, Completions, Object};
use crate::ports::Place;
use crate::rail::{DATAGRAM_KEY, QueuePair, Rail};
use crate::sys::{self, library};

/// The smallest MTU that there is.
const SLOT: usize = 256;
/// A device puts the routing header, or as much unused room, ahead of each datagram.
const ROUTING_HEADER: usize = 40;
/// Slots for each direction. Those for sending come second.
const DEPTH: usize = 32;

/// Where a rank takes datagrams. This is all that it publishes.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Address {
    pub place: Place,
    pub pair: u32,
}

pub struct Datagrams {
    pair: QueuePair,
    pub completions: Arc<Completions>,
    memory: Buffer,
    /// By slot, the path of each send that has not completed.
    paths: [Option<Object<sys::ibv_ah>>; DEPTH],
    pub address: Address,
}

impl Datagrams {
    pub fn open(rail: &Rail) -> io::Result<Self> {
        let completions = Completions::new(&rail.context, 2 * DEPTH)?;
        let pair = rail.datagram_pair(DEPTH as u32, &completions)?;
        let datagrams = Self {
            address: Address {
                place: rail.port.place,
                pair: pair.number(),
            },
            pair,
            completions,
            memory: Buffer::new(&rail.domain, 2 * DEPTH * SLOT, 0)?,
            paths: Default::default(),
        };
        (0..DEPTH).try_for_each(|slot| datagrams.await_in(slot))?;
        Ok(datagrams)
    }

    fn await_in(&self, slot: usize) -> io::Result<()> {
        let mut piece = self.memory.piece(slot * SLOT, SLOT);
        let mut request = sys::ibv_recv_wr {
            wr_id: slot as u64,
            sg_list: &mut piece,
            num_sge: 1,
            ..Default::default()
        };
        // SAFETY: the memory outlasts the queue pair.
        unsafe { self.pair.post_receive(&mut request) }
    }

    pub fn has_room(&self) -> bool {
        self.paths.iter().any(Option::is_none)
    }

    /// Without room it is lost, as any datagram may be.
    pub fn send<T: Pod>(&mut self, rail: &Rail, to: &Address, content: &T) -> io::Result<()> {
        const { assert!(ROUTING_HEADER + size_of::<T>() <= SLOT) };
        let Some(free) = self.paths.iter().position(Option::is_none) else {
            return Ok(());
        };
        let slot = DEPTH + free;
        let mut piece = self.memory.piece(slot * SLOT, size_of::<T>());
        // SAFETY: the slot is free and large enough, and the path is kept until the completion.
        unsafe {
            let raw = library().ibv_create_ah(rail.domain.raw, &mut rail.path_to(&to.place));
            let destroy = library().ibv_destroy_ah;
            let path = Object::new("find a route", raw, destroy, vec![rail.domain.clone()])?;
            (piece.addr as *mut T).write(*content);
            let mut request = sys::ibv_send_wr {
                wr_id: slot as u64,
                sg_list: &mut piece,
                num_sge: 1,
                opcode: sys::IBV_WR_SEND,
                send_flags: sys::IBV_SEND_SIGNALED,
                ..Default::default()
            };
            request.wr.ud.ah = raw;
            request.wr.ud.remote_qpn = to.pair;
            request.wr.ud.remote_qkey = DATAGRAM_KEY;
            self.pair.post_send(&mut request)?;
            self.paths[free] = Some(path);
        }
        Ok(())
    }

    /// Some of those that have arrived and are as long as a `T`. None if nothing has completed.
    pub fn receive<T: Pod>(&mut self) -> io::Result<Option<Vec<T>>> {
        let (mut room, mut arrived) = ([MaybeUninit::uninit(); _], Vec::new());
        let completions = self.completions.poll(&mut room)?;
        for completion in completions {
            let slot = completion.wr_id as usize;
            if completion.status != sys::IBV_WC_SUCCESS {
                return Err(crate::progress::cause_of(completion));
            }
            if let Some(sent) = slot.checked_sub(DEPTH) {
                self.paths[sent] = None;
                continue;
            }
            if completion.byte_len as usize == ROUTING_HEADER + size_of::<T>() {
                let content = self.memory.at(slot * SLOT + ROUTING_HEADER);
                // SAFETY: the device has written that much, and any bytes are a `T`.
                arrived.push(unsafe { content.cast::<T>().read_unaligned() });
            }
            self.await_in(slot)?;
        }
        Ok((!completions.is_empty()).then_some(arrived))
    }
}
