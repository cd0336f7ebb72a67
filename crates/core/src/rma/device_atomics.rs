//! Accumulates by a network's own atomics, which need nothing from the target's CPU.
//!
//! A device's atomics do not exclude the CPU's. So on one window either the CPUs do all accumulates,
//! or the devices do: also those of a rank to itself and to its neighbours. Devices know only a few
//! operations on 64-bit words, so the program has to promise that it needs no others.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use bytemuck::{Pod, Zeroable};
use weft_datatype::{Buffer, Builtin};
use weft_transport::{Atomic, Remote};

use super::emulation::Operation;
use super::operations::Issued;
use super::update::Update;
use super::window::{Flavor, Target, Window};
use crate::coll::Turn;
use crate::routes::{Carrier, Route};
use crate::{Process, Result, error};

const WORD: usize = size_of::<u64>();
/// The atomics that may queue for one target before the program has to wait.
const MAX_QUEUED: usize = 1024;

pub(super) struct DeviceAtomics {
    carrier: Carrier,
    /// By rank.
    members: Vec<Member>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Member {
    memory: Remote,
    /// The start of the network's name, or zeros if the rank cannot take part.
    network: [u8; 8],
}

#[derive(Clone)]
struct Queued {
    atomic: Atomic,
    word: Remote,
    result: Option<Buffer>,
}

/// The atomics for one target. Only the first is under way, which keeps their order.
#[derive(Default)]
pub(super) struct AtomicQueue(RefCell<VecDeque<Queued>>);

impl Window {
    /// Leaves accumulates to the devices, if every rank has one that does atomics. All ranks call
    /// it, before any operation, or none does.
    pub async fn use_device_atomics(&self) -> Result<()> {
        // On one node the CPU is faster.
        if !self.spans_nodes() || self.flavor == Flavor::Dynamic {
            return Ok(());
        }
        let own = self.offer_device();
        let member = own.map_or(Member::zeroed(), |(_, member)| member);
        let gather = async |turn: &Turn<'_>| turn.allgather_values(&[member]).await;
        let members = self.comm.collective(gather).await?;
        if let Some((carrier, _)) = own
            && members.iter().all(|it| it.network == member.network)
        {
            self.device_atomics
                .get_or_init(|| DeviceAtomics { carrier, members });
        }
        Ok(())
    }

    fn offer_device(&self) -> Option<(Carrier, Member)> {
        let mut exchange = self.engine().exchange.borrow_mut();
        let (carrier, name) = (0..)
            .zip(&mut exchange.routes.others)
            .find_map(|(index, it)| {
                let has_them = it.remote_memory()?.has_device_atomics();
                has_them.then(|| (Carrier::Other(index), it.name().as_bytes()))
            })?;
        drop(exchange);
        let memory = match self.own_segment().size {
            0 => Remote::zeroed(),
            _ => self.open_on(carrier)?,
        };
        let network = std::array::from_fn(|index| name.get(index).copied().unwrap_or(0));
        Some((carrier, Member { memory, network }))
    }

    pub(super) fn update_by_device(
        self: &Rc<Self>,
        device: &DeviceAtomics,
        target: &Target,
        update: &Update,
        operation: &Operation,
    ) -> Result<Issued> {
        let Remote { address, key } = device.members[target.rank as usize].memory;
        let address = operation
            .data
            .contiguous()
            .map(|offset| address + offset as u64);
        let address = address.filter(|it| it.is_multiple_of(WORD as u64));
        let (Some(address), Some(atomic)) = (address, atomic_for(update, operation)) else {
            return Err(error!(
                Op,
                "win has the hint weft_word_atomics, so an accumulate must read, replace or compare \
                 and swap one aligned element of 8 bytes, or add to one such integer"
            ));
        };
        let (word, result) = (Remote { address, key }, operation.result.clone());
        let mut queue = target.atomics.0.borrow_mut();
        queue.push_back(Queued {
            atomic,
            word,
            result,
        });
        let queued = queue.len();
        drop(queue);
        self.mark_busy(target);
        if queued == 1 {
            target.link.transfers.update(|count| count + 1);
            self.engine()
                .detach(self.clone().work_off_atomics(target.rank, device.carrier));
        }
        Ok(match queued {
            ..MAX_QUEUED => Issued::Pending,
            _ => Issued::Congested,
        })
    }

    async fn work_off_atomics(self: Rc<Self>, rank: u32, carrier: Carrier) {
        let target = self.targets.get(rank).expect("met before the operation");
        let first = || target.atomics.0.borrow().front().cloned();
        while let Some(queued) = first() {
            if let Err(error) = self.run_atomic(target.process, carrier, queued).await {
                target.link.fail(error);
            }
            target.atomics.0.borrow_mut().pop_front();
        }
        target.link.transfers.update(|count| count - 1);
    }

    async fn run_atomic(&self, peer: Process, carrier: Carrier, queued: Queued) -> Result<()> {
        let (engine, mut old) = (self.engine(), 0u64);
        let link = engine
            .exchange
            .borrow_mut()
            .routes
            .transport(carrier)
            .connect(peer);
        let link = link.map_err(|cause| error!(Other, "cannot reach rank {}: {cause}", peer.0))?;
        let (place, mut started) = (&raw mut old, None);
        // A refusal means that the transport has no buffer now.
        let start = || {
            let failure = engine.exchange.borrow_mut().partners.failure_of(peer);
            started = failure.map(Err).or_else(|| {
                // SAFETY: the word passed the bounds check, and `old` outlives the transfer.
                let transfer = engine.start_remote(
                    (peer, Route { carrier, link }),
                    |it, link, token| unsafe {
                        it.atomic(link, queued.atomic, queued.word, place, token)
                    },
                );
                transfer.map(Ok)
            });
            started.is_some()
        };
        engine.until(start).await;
        started.expect("awaited just now")?.await?;
        if let Some(result) = queued.result {
            // SAFETY: the program lends `result`, which takes a word, until the operation is complete.
            unsafe { result.unpack(0, place.cast(), WORD) };
        }
        Ok(())
    }
}

fn atomic_for(update: &Update, operation: &Operation) -> Option<Atomic> {
    if (operation.len, update.element()) != (WORD, WORD) {
        return None;
    }
    let mut operand = 0u64;
    // SAFETY: the operands of an operation on one word are a word each.
    let expected = unsafe {
        if let Some(source) = &operation.source {
            source.pack(0, (&raw mut operand).cast(), WORD);
        }
        operation
            .comparand
            .map(|it| it.cast::<u64>().read_unaligned())
    };
    match (expected, update.op) {
        (Some(expected), _) => Some(Atomic::CompareAndSwap {
            expected,
            new: operand,
        }),
        (None, Builtin::NoOp) => Some(Atomic::Add(0)),
        (None, Builtin::Replace) => Some(Atomic::Swap(operand)),
        (None, Builtin::Sum) if update.basic.is_comparable() => Some(Atomic::Add(operand)),
        (None, _) => None,
    }
}
