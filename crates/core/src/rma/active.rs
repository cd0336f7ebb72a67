//! Active-target synchronisation: fence, and post-start-complete-wait (MPI 5.0, 12.5.1, 12.5.2).

use std::cell::{Cell, RefCell};

use super::emulation::{Flush, Signal};
use super::window::{Epoch, Window};
use crate::{Group, Result, error};

/// What the program promises about a fence. All ranks promise the same.
#[derive(Clone, Copy, Debug, Default)]
pub struct FenceAssertions {
    pub no_precede: bool,
    pub no_succeed: bool,
}

#[derive(Default)]
pub(super) struct ActiveState {
    /// The targets of the open access epoch.
    started: RefCell<Vec<u32>>,
    /// During an exposure epoch, the number of origins that have not completed.
    unfinished_origins: Cell<Option<u32>>,
}

impl Window {
    pub async fn fence(&self, assertions: FenceAssertions) -> Result<()> {
        if self.epoch.get() != Epoch::Fence {
            self.require_no_access_epoch()?;
        }
        self.require_no_exposure_epoch()?;
        // A failed operation must not keep this rank out of the barrier.
        let flushed = self.complete_all(Flush::Remote).await;
        if !(assertions.no_precede && assertions.no_succeed) {
            self.comm.prompt_barrier(self.helper.is_some()).await?;
        }
        self.epoch.set(if assertions.no_succeed {
            Epoch::None
        } else {
            Epoch::AfterFence
        });
        flushed
    }

    /// Opens this rank's memory to `origins`. With `no_check` they already know.
    pub fn post(&self, origins: &Group, no_check: bool) -> Result<()> {
        self.require_no_exposure_epoch()?;
        let ranks = self.ranks_of(origins)?;
        self.active.unfinished_origins.set(Some(origins.size()));
        for rank in ranks.filter(|_| !no_check) {
            self.signal(self.target(rank)?, Signal::Posted)?;
        }
        Ok(())
    }

    /// Opens an access epoch on `targets`, once each has posted.
    pub async fn start(&self, targets: &Group, no_check: bool) -> Result<()> {
        self.require_no_access_epoch()?;
        let ranks = self.ranks_of(targets)?;
        self.epoch.set(Epoch::Start);
        for rank in ranks {
            let target = self.target(rank)?;
            if !no_check {
                self.engine().until(|| target.posts.get() > 0).await;
                target.posts.update(|posts| posts - 1);
            }
            target.open.set(true);
            self.active.started.borrow_mut().push(rank);
        }
        Ok(())
    }

    pub async fn complete(&self) -> Result<()> {
        if self.epoch.get() != Epoch::Start {
            return Err(error!(RmaSync, "MPI_Win_start has not been called on win"));
        }
        // The signal follows a target's operations in order, so it need not wait for their answers.
        let flush = if self.can_fail_remotely() {
            Flush::Remote
        } else {
            Flush::Local
        };
        let flushed = self.complete_all(flush).await;
        for rank in self.active.started.borrow_mut().drain(..) {
            let target = self.target(rank)?;
            target.open.set(false);
            self.signal(target, Signal::Completed)?;
        }
        self.epoch.set(Epoch::None);
        flushed
    }

    /// Ends the exposure epoch if every origin has completed.
    pub fn test(&self) -> Result<bool> {
        match self.active.unfinished_origins.get() {
            None => Err(error!(RmaSync, "MPI_Win_post has not been called on win")),
            Some(0) => {
                self.active.unfinished_origins.set(None);
                Ok(true)
            }
            Some(_) => Ok(false),
        }
    }

    pub async fn wait(&self) -> Result<()> {
        let unfinished = &self.active.unfinished_origins;
        self.engine()
            .until(|| unfinished.get().is_none_or(|count| count == 0))
            .await;
        self.test().map(drop)
    }

    pub(super) fn note_completed_origin(&self) {
        self.active
            .unfinished_origins
            .update(|count| count.map(|count| count.saturating_sub(1)));
    }

    pub(super) fn require_no_exposure_epoch(&self) -> Result<()> {
        match self.active.unfinished_origins.get() {
            None => Ok(()),
            Some(_) => Err(error!(
                RmaSync,
                "the epoch of MPI_Win_post is still open on win"
            )),
        }
    }

    /// The ranks in the window of the members of `group`.
    fn ranks_of(&self, group: &Group) -> Result<impl Iterator<Item = u32>> {
        if !group.is_subset_of(self.group()) {
            return Err(error!(Group, "group has members that are not in win"));
        }
        Ok(group
            .iter()
            .filter_map(|member| self.group().rank_of(member)))
    }
}
