//! Constructors that are collective over their parent (MPI 5.0, 7.4.2 and 7.6.2).
//!
//! Where one call makes several communicators they are disjoint, so they share one context id.

use std::hash::Hash;
use std::rc::Rc;

use super::context::{self, Batch, ContextId};
use super::{Comm, Group};
use crate::coll::{Lane, Turn};
use crate::{Result, error};

impl Comm {
    /// An id for a child. Collective, though it rarely communicates.
    pub(super) async fn child_id(self: &Rc<Self>) -> Result<ContextId> {
        loop {
            if let Some(id) = self.id_from_batch() {
                return Ok(id);
            }
            let len = self.child_ids.get().next_len();
            let first = self
                .collective(async |turn| self.agree_on_ids(turn, len).await)
                .await?;
            self.child_ids.set(Batch::new(first, len));
        }
    }

    fn id_from_batch(&self) -> Option<ContextId> {
        let mut batch = self.child_ids.get();
        let id = batch.take()?;
        self.child_ids.set(batch);
        Some(id)
    }

    /// The first of `count` fresh ids.
    async fn agree_on_ids(&self, turn: &Turn<'_>, count: u16) -> Result<ContextId> {
        let mut first = [ContextId::WORLD];
        if self.rank() == 0 {
            first[0] = context::mint(self.engine(), count);
        }
        turn.bcast_values(&mut first, 0).await?;
        if self.is_inter() {
            return Ok(first[0].min(turn.swap_values(&first).await?[0]));
        }
        Ok(first[0])
    }

    /// A communicator over `group`, unless this process is not in it.
    pub(super) fn child(&self, id: ContextId, group: Group) -> Option<Self> {
        let rank = group.rank_of(self.engine().me())?;
        Some(Self::intra(self.engine(), id.context(), group, rank))
    }

    /// The two-sided form of [`Self::child`]. Neither side gets one if the other is empty.
    pub(super) fn inter_child(&self, id: ContextId, local: Group, remote: Group) -> Option<Self> {
        self.child(id, local)
            .filter(|_| remote.size() > 0)
            .map(|child| child.facing(remote))
    }

    /// A communicator with the same groups, and no topology.
    pub(super) fn twin(&self, id: ContextId) -> Self {
        let twin = Self::intra(
            self.engine(),
            id.context(),
            self.group().clone(),
            self.rank(),
        );
        if self.is_inter() {
            twin.facing(self.peers().clone())
        } else {
            twin
        }
    }

    fn duplicate(&self, id: ContextId) -> Self {
        let mut duplicate = self.twin(id);
        duplicate.topology.clone_from(&self.topology);
        duplicate
    }

    pub async fn dup(self: &Rc<Self>) -> Result<Rc<Self>> {
        Ok(Rc::new(self.duplicate(self.child_id().await?)))
    }

    /// A duplicate that must not be used before the future has finished.
    pub fn idup(self: &Rc<Self>) -> (Rc<Self>, impl Future<Output = Result<()>> + use<>) {
        let id = self.id_from_batch();
        let duplicate = Rc::new(self.duplicate(id.unwrap_or(ContextId::PENDING)));
        // This leaves the batch alone: ranks finish at different times, and would not agree on
        // whether their next constructor finds it filled.
        let agreement = id.is_none().then(|| {
            let (parent, child) = (self.clone(), duplicate.clone());
            self.collective(async move |turn| {
                child.set_id(parent.agree_on_ids(turn, 1).await?);
                Ok(())
            })
        });
        let finish = async move {
            match agreement {
                Some(agreement) => agreement.await,
                None => Ok(()),
            }
        };
        (duplicate, finish)
    }

    /// A communicator over `group`. Ranks may name different groups if those are disjoint.
    pub async fn create(self: &Rc<Self>, group: &Group) -> Result<Option<Rc<Self>>> {
        self.check_subgroup(group)?;
        let id = self.child_id().await?;
        if !self.is_inter() {
            return Ok(self.child(id, group.clone()).map(Rc::new));
        }
        let ranks: Vec<u32> = group
            .iter()
            .filter_map(|member| self.group().rank_of(member))
            .collect();
        let remote = self
            .collective(async |turn| turn.swap_values(&ranks).await)
            .await?;
        Ok(self
            .inter_child(id, group.clone(), self.peers().select(remote))
            .map(Rc::new))
    }

    /// A communicator over `group`, which holds this process, for a few collectives only.
    pub(crate) async fn scaffold(self: &Rc<Self>, group: Group) -> Result<Rc<Self>> {
        let mut child = self.child(self.child_id().await?, group).expect("a member");
        child.collectives = Lane::transient();
        Ok(Rc::new(child))
    }

    /// A duplicate for one constructor to run on, made without communicating. Only ranks that give
    /// the same `purpose` meet on it or on its children, so set-up data cannot come from any other
    /// call. A process must not give a communicator the same purpose twice.
    pub fn workshop(&self, purpose: impl Hash) -> Rc<Self> {
        let mut ids = Batch::new(ContextId::hashed((self.context().0, purpose)), 4);
        let mut workshop = self.duplicate(ids.take().expect("the batch is new"));
        workshop.collectives = Lane::transient();
        workshop.child_ids.set(ids);
        Rc::new(workshop)
    }

    pub(super) fn check_subgroup(&self, group: &Group) -> Result<()> {
        if group.is_subset_of(self.group()) {
            return Ok(());
        }
        Err(error!(Group, "group has members that are not in comm"))
    }

    /// Joins the two groups of an intercommunicator; the one that says `high` comes second.
    pub async fn merge(self: &Rc<Self>, high: bool) -> Result<Rc<Self>> {
        let (local, remote) = (self.group(), self.remote_group()?);
        let id = self.child_id().await?;
        let ours = [u32::from(high)];
        let theirs = self
            .collective(async |turn| turn.swap_values(&ours).await)
            .await?;
        let first = |group: &Group| self.engine().name_of(group.process(0));
        let (group, rank) = if (ours[0], first(local)) < (theirs[0], first(remote)) {
            (local.union(remote), self.rank())
        } else {
            (remote.union(local), remote.size() + self.rank())
        };
        Ok(Rc::new(Self::intra(
            self.engine(),
            id.context(),
            group,
            rank,
        )))
    }
}
