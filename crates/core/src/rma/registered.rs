//! Contiguous puts and gets by the transport itself, which need nothing from the target's CPU.
//!
//! A rank of the same node reads the key to the target's memory from its card. Any other asks for
//! it on first use, so no rank keeps a key for every other, and uses messages until it has come.

use std::rc::Rc;

use weft_transport::Remote;

use super::emulation::{Kind, Operation, Signal, Verb};
use super::operations::Issued;
use super::window::{Flavor, Target, Window};
use crate::routes::Carrier;
use crate::{Engine, Process, Result, Span};

/// On a node, a system call costs as much as a polling target takes to serve this many bytes.
const MIN_WORTH_A_CALL: usize = 32 << 10;

/// What this rank knows of the registration of a target's memory.
#[derive(Clone, Copy)]
pub(super) enum Key {
    Unknown,
    /// There is none, or it has not come yet.
    Absent,
    Known(Remote),
}

/// A window's memory, open to the peers that one transport reaches.
pub(super) struct Registration {
    engine: Rc<Engine>,
    carrier: Carrier,
    remote: Remote,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.engine
            .with_remote_memory(self.carrier, |memory| memory.deregister(self.remote));
    }
}

impl Target {
    pub(super) fn accept_key(&self, payload: &[u8]) -> Option<()> {
        self.key
            .set(Key::Known(bytemuck::try_pod_read_unaligned(payload).ok()?));
        Some(())
    }
}

impl Window {
    /// Starts an operation on memory that this rank has not mapped.
    #[inline(never)]
    pub(super) fn issue(self: &Rc<Self>, target: &Target, operation: Operation) -> Result<Issued> {
        if operation.len == 0 {
            return Ok(Issued::Complete);
        }
        if let (Verb::Update { update, .. }, Some(device)) =
            (&operation.verb, self.device_atomics.get())
        {
            return self.update_by_device(device, target, update, &operation);
        }
        let Some((local, remote)) = self.plan_transfer(target, &operation)? else {
            return self.emulate(target, operation);
        };
        let Some(route) = self.engine().route_to_memory(target.process) else {
            return self.emulate(target, operation);
        };
        // SAFETY: the remote range passed the bounds check, and the program lends the local one.
        let started =
            self.engine()
                .start_remote((target.process, route), |memory, link, token| unsafe {
                    match operation.verb {
                        Verb::Put => memory.put(link, local, remote, token),
                        _ => memory.get(link, remote, local, token),
                    }
                });
        let Some(transfer) = started else {
            return self.emulate(target, operation);
        };
        let Some(request) = transfer.into_pending()? else {
            return Ok(Issued::Complete);
        };
        let (window, rank) = (self.clone(), target.rank);
        self.mark_busy(target);
        target.link.transfers.update(|count| count + 1);
        self.engine().detach(async move {
            let link = &window
                .targets
                .get(rank)
                .expect("met before the operation")
                .link;
            if let Err(error) = window.engine().completion(request).await {
                link.fail(error);
            }
            link.transfers.update(|count| count - 1);
        });
        Ok(Issued::Pending)
    }

    /// Both ends of the operation, if the transport should do it.
    #[inline]
    fn plan_transfer(
        &self,
        target: &Target,
        operation: &Operation,
    ) -> Result<Option<(Span, Remote)>> {
        let own_side = match operation.verb {
            Verb::Put => &operation.source,
            Verb::Get => &operation.result,
            _ => return Ok(None),
        };
        let local = own_side.as_ref().and_then(|buffer| buffer.contiguous());
        let (Some(local), Some(offset)) = (local, operation.data.contiguous()) else {
            return Ok(None);
        };
        if self.prefers_message(target, operation.len) {
            return Ok(None);
        }
        let Some(Remote { address, key }) = self.key_to(target)? else {
            return Ok(None);
        };
        Ok(Some((
            Span::new(local, operation.len),
            Remote {
                address: address + offset as u64,
                key,
            },
        )))
    }

    /// Whether a put or get of `len` bytes is better sent as a command.
    pub(super) fn prefers_message(&self, target: &Target, len: usize) -> bool {
        // The target of an active epoch is about to synchronise.
        let answers_soon = || {
            !self.epoch.get().is_passive()
                || target.link.has_commands()
                || self.engine().is_polling(target.process)
        };
        matches!(target.key.get(), Key::Absent)
            || target.slot.is_some() && len < MIN_WORTH_A_CALL && answers_soon()
    }

    fn key_to(&self, target: &Target) -> Result<Option<Remote>> {
        match target.key.get() {
            Key::Known(remote) => return Ok(Some(remote)),
            Key::Absent => return Ok(None),
            Key::Unknown => target.key.set(Key::Absent),
        }
        let engine = self.engine();
        let usable = self.flavor != Flavor::Dynamic && !engine.settings().rma_emulation;
        if usable && engine.route_to_memory(target.process).is_some() {
            self.signal(target, Signal::WantKey)?;
        }
        Ok(None)
    }

    pub(super) fn open_to(&self, peer: Process) -> Option<Remote> {
        self.open_on(self.engine().route_to_memory(peer)?.carrier)
    }

    /// One registration serves all the peers of a transport, since each would pin the pages anew.
    pub(super) fn open_on(&self, carrier: Carrier) -> Option<Remote> {
        let registrations = &mut *self.registrations.borrow_mut();
        if let Some(known) = registrations.iter().find(|it| it.carrier == carrier) {
            return Some(known.remote);
        }
        let (engine, own) = (self.engine().clone(), self.own_segment());
        let remote = engine.with_remote_memory(carrier, |it| it.register(own.base, own.size))??;
        registrations.push(Registration {
            engine,
            carrier,
            remote,
        });
        Some(remote)
    }

    /// Answers a request for the key, unless the memory cannot be registered.
    pub(super) fn lend_key(&self, origin: &Target) -> Result<()> {
        let Some(remote) = self.open_to(origin.process) else {
            return Ok(());
        };
        // SAFETY: the message has room for the key.
        let fill = |out: *mut u8| unsafe { out.cast::<Remote>().write_unaligned(remote) };
        self.send(origin, Kind::Key, size_of::<Remote>(), fill)
    }
}
