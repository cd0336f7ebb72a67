//! The communicator object and its local queries (MPI 5.0, 7.4.1 and 7.6.1).

use std::any::Any;
use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use super::context::{self, Batch, ContextId};
use super::{Group, Likeness, Topology};
use crate::coll::Lane;
use crate::{Context, Engine, Process, Result, error};

/// An intra- or intercommunicator. It always lives in an `Rc`.
pub struct Comm {
    engine: Rc<Engine>,
    /// Changes only while a nonblocking duplicate is being made.
    context: Cell<Context>,
    peers: Group,
    rank: u32,
    /// Of an intercommunicator: an intracommunicator over its local group.
    local: Option<Rc<Comm>>,
    pub(super) topology: Option<Rc<Topology>>,
    pub(super) child_ids: Cell<Batch>,
    pub(crate) collectives: Lane,
    pub(crate) nonblocking: Lane,
    pub send_buffer: crate::SendBuffer,
    /// Whatever the front end keeps with a communicator.
    pub attachment: OnceCell<Rc<dyn Any>>,
}

impl Comm {
    pub fn world(engine: &Rc<Engine>) -> Rc<Self> {
        let group = Group::range(Process(0), engine.world_size());
        Rc::new(Self::intra(
            engine,
            ContextId::WORLD.context(),
            group,
            engine.me().0,
        ))
    }

    pub fn self_(engine: &Rc<Engine>) -> Rc<Self> {
        let group = Group::range(engine.me(), 1);
        Rc::new(Self::intra(engine, ContextId::SELF.context(), group, 0))
    }

    /// An intracommunicator in whose `group` this process has `rank`.
    pub(super) fn intra(engine: &Rc<Engine>, context: Context, group: Group, rank: u32) -> Self {
        Self {
            engine: engine.clone(),
            context: Cell::new(context),
            peers: group,
            rank,
            local: None,
            topology: None,
            child_ids: Cell::default(),
            collectives: Lane::default(),
            nonblocking: Lane::default(),
            send_buffer: crate::SendBuffer::default(),
            attachment: OnceCell::new(),
        }
    }

    /// Turns an intracommunicator that is still being built into the local side of one with `remote`.
    pub(super) fn facing(mut self, remote: Group) -> Self {
        let group = std::mem::replace(&mut self.peers, remote);
        let context = context::setup_plane(self.context());
        self.local = Some(Rc::new(Self::intra(
            &self.engine,
            context,
            group,
            self.rank,
        )));
        self
    }

    pub(super) fn set_id(&self, id: ContextId) {
        self.context.set(id.context());
        if let Some(local) = &self.local {
            local.context.set(context::setup_plane(id.context()));
        }
    }

    #[inline]
    pub fn engine(&self) -> &Rc<Engine> {
        &self.engine
    }

    /// The context of the user's point-to-point messages.
    #[inline]
    pub fn context(&self) -> Context {
        self.context.get()
    }

    /// The context of the messages that collectives exchange.
    #[inline]
    pub fn collective_context(&self) -> Context {
        context::collective_plane(self.context())
    }

    /// The context in which partitioned requests find each other.
    pub(crate) fn partitioned_context(&self) -> Context {
        context::partitioned_plane(self.context())
    }

    /// A context that no process uses yet.
    pub(crate) fn fresh_context(&self) -> Context {
        context::mint(&self.engine, 1).context()
    }

    /// This process's rank in the local group.
    #[inline]
    pub fn rank(&self) -> u32 {
        self.rank
    }

    /// The size of the local group.
    #[inline]
    pub fn size(&self) -> u32 {
        self.group().size()
    }

    /// The local group.
    #[inline]
    pub fn group(&self) -> &Group {
        &self.local().peers
    }

    /// The group that ranks in messages refer to: the remote one of an intercommunicator.
    #[inline]
    pub fn peers(&self) -> &Group {
        &self.peers
    }

    #[inline]
    pub fn is_inter(&self) -> bool {
        self.local.is_some()
    }

    /// An intracommunicator over the local group, for collectives only. Of an intracommunicator,
    /// itself.
    #[inline]
    pub fn local(&self) -> &Self {
        self.local.as_deref().unwrap_or(self)
    }

    pub fn remote_group(&self) -> Result<&Group> {
        match self.local {
            Some(_) => Ok(&self.peers),
            None => Err(error!(Comm, "comm is not an intercommunicator")),
        }
    }

    pub fn require_intra(&self) -> Result<()> {
        match self.local {
            Some(_) => Err(error!(Comm, "comm is an intercommunicator")),
            None => Ok(()),
        }
    }

    pub fn compare(&self, other: &Self) -> Likeness {
        if std::ptr::eq(self, other) {
            return Likeness::Identical;
        }
        if self.is_inter() != other.is_inter() {
            return Likeness::Unequal;
        }
        let groups = self.group().compare(other.group());
        groups
            .max(self.peers.compare(&other.peers))
            .max(Likeness::Congruent)
    }
}
