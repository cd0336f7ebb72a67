//! One rank.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use weft_topology::Locality;
use weft_transport::Header;

use crate::dynamic::{Door, Strangers};
use crate::p2p::Exchange;
use crate::progress::{Helper, Tasks};
use crate::routes::Routes;
use crate::{Gate, Process, Result, SendBuffer, Settings, coll, comm};

/// Messages match only within one context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context(pub u64);

/// What the engine knows of the job around it.
pub(crate) trait Surroundings {
    /// A random number that tells the job from all others.
    fn job_name(&self) -> u64 {
        0
    }

    fn node_of(&self, process: Process) -> u32;

    /// Where a process of this node is bound.
    fn locality_of(&self, process: Process) -> Locality;

    /// Whether this node's ranks outnumber their CPUs.
    fn crowded(&self) -> bool;

    /// Publishes what the rank is asleep in.
    fn set_waiting(&self, call: Option<&str>);

    /// Publishes the call that has just polled in vain.
    fn set_polling(&self, _call: &dyn Fn() -> String) {}

    /// A network has lost a peer. `is_awaited` says that some operation will report that.
    fn lose_peer(&self, _loss: &crate::Error, _is_first: bool, _is_awaited: bool) {}
}

/// Receives the payload of an active message. It may send, but must not wait.
pub type ActiveHandler = fn(&Engine, Process, Header, crate::p2p::ActivePayload);

/// All of a rank's communication state.
pub struct Engine {
    /// Never borrowed while a future, a handler or the user's code runs.
    pub(crate) exchange: RefCell<Exchange>,
    pub(crate) tasks: Tasks,
    /// Absent in a simulated rank, as is the helper.
    pub(crate) gate: Option<&'static Gate>,
    pub(crate) helper: Helper,
    pub(crate) active_handler: Cell<Option<ActiveHandler>>,
    pub(crate) surroundings: Box<dyn Surroundings>,
    pub(crate) call: Cell<&'static str>,
    pub(crate) crowded: Cell<bool>,
    pub(crate) context_mint: comm::ContextMint,
    pub(crate) collectives: coll::Resources,
    pub(crate) rma: crate::rma::Registry,
    pub(crate) strangers: Arc<Strangers>,
    pub(crate) door: Door,
    pub send_buffer: SendBuffer,
    me: Process,
    world_size: u32,
    settings: Settings,
}

/// What an [`Engine`] is made from.
pub(crate) struct Parts {
    pub me: Process,
    pub world_size: u32,
    pub settings: Settings,
    pub routes: Routes,
    pub surroundings: Box<dyn Surroundings>,
    pub gate: Option<&'static Gate>,
}

impl Engine {
    pub(crate) fn new(parts: Parts) -> Result<Rc<Self>> {
        let exchange = Exchange::new(parts.routes, parts.world_size, &parts.settings);
        Ok(Rc::new(Self {
            exchange: RefCell::new(exchange),
            tasks: Tasks::default(),
            gate: parts.gate,
            helper: Helper::default(),
            active_handler: Cell::new(None),
            crowded: Cell::new(parts.surroundings.crowded()),
            strangers: Arc::new(Strangers::new(
                parts.surroundings.job_name(),
                parts.world_size,
            )),
            door: Door::default(),
            surroundings: parts.surroundings,
            call: Cell::new(""),
            context_mint: comm::ContextMint::default(),
            collectives: coll::Resources::new(&parts.settings)?,
            rma: Default::default(),
            send_buffer: SendBuffer::default(),
            me: parts.me,
            world_size: parts.world_size,
            settings: parts.settings,
        }))
    }

    #[inline]
    pub fn me(&self) -> Process {
        self.me
    }

    #[inline]
    pub fn world_size(&self) -> u32 {
        self.world_size
    }

    #[inline]
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Different jobs never share a node's number, since they share no memory.
    pub fn node_of(&self, process: Process) -> u32 {
        match self.is_stranger(process) {
            true => self.strangers.node_of(process),
            false => self.surroundings.node_of(process),
        }
    }

    /// Where a process of this node is bound.
    pub fn locality_of(&self, process: Process) -> Locality {
        self.surroundings.locality_of(process)
    }

    /// Whether this node's ranks outnumber their CPUs. It can turn true once, as the node's last
    /// rank starts, so ranks may disagree on it for a while.
    #[inline]
    pub fn crowded(&self) -> bool {
        self.crowded.get()
    }

    /// Names the user's call, for the report of where a job hangs.
    #[inline(always)]
    pub fn set_call(&self, name: &'static str) {
        self.call.set(name);
    }

    pub fn call_name(&self) -> &'static str {
        self.call.get()
    }

    /// Runs a user's callback with other threads let in, since it may wait for one of them.
    pub fn call_out<T>(&self, callback: impl FnOnce() -> T) -> T {
        let (resume, call) = (self.tasks.suspend(), self.call.get());
        let result = match self.gate {
            Some(gate) => gate.outside(callback),
            None => callback(),
        };
        resume();
        self.call.set(call);
        result
    }
}
