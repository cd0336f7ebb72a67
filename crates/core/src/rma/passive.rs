//! Passive-target synchronisation: locks and flushes (MPI 5.0, 12.5.3 and 12.5.4).
//!
//! On one node, `lock_all` takes every rank's lock in rank order. That would not scale further, and
//! taking them on first use could deadlock, since the locks are fair. So a window that spans nodes
//! has one more lock, on rank 0, which `lock_all` takes as a reader and which holders of exclusive
//! locks take as co-writers.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::{Ordering, fence};

use super::emulation::{Flush, Signal};
use super::fair_lock::{FairLock, Mode, Ticket};
use super::window::{Epoch, Target, Window};
use crate::{Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    Shared,
    Exclusive,
}

/// One way to hold one of a rank's two locks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Claim {
    Shared,
    Exclusive,
    /// On the window's lock: shared access to every rank.
    All,
    /// On the window's lock: exclusive access to some ranks.
    Some,
}

impl From<LockKind> for Claim {
    #[inline]
    fn from(kind: LockKind) -> Self {
        match kind {
            LockKind::Shared => Self::Shared,
            LockKind::Exclusive => Self::Exclusive,
        }
    }
}

impl Claim {
    pub const ALL: [Self; 4] = [Self::Shared, Self::Exclusive, Self::All, Self::Some];

    #[inline]
    fn mode(self) -> Mode {
        match self {
            Self::Shared | Self::All => Mode::Reader,
            Self::Exclusive => Mode::Writer,
            Self::Some => Mode::CoWriter,
        }
    }

    pub fn bit(self) -> u8 {
        1 << self as u8
    }
}

/// A lock epoch on a target. There is no claim under `MPI_MODE_NOCHECK`.
#[derive(Clone, Copy)]
pub(super) struct Held(Option<Claim>);

#[derive(Default)]
pub(super) struct PassiveState {
    /// Whether the open `lock_all` epoch has taken locks.
    all_claimed: Cell<bool>,
    /// The exclusive locks, held or wanted, that share this rank's one claim on the window's lock.
    exclusive_locks: Cell<u32>,
    some_granted: Cell<bool>,
}

impl Window {
    /// With `no_check` the program promises that nobody wants a conflicting lock.
    #[inline]
    pub async fn lock(&self, rank: u32, kind: LockKind, no_check: bool) -> Result<()> {
        if !matches!(self.epoch.get(), Epoch::Locks(_)) {
            self.require_no_access_epoch()?;
        }
        let target = self.target(rank)?;
        if target.held.get().is_some() {
            return Err(error!(
                RmaSync,
                "rank {rank} is already locked by this process"
            ));
        }
        let claim = (!no_check).then_some(kind.into());
        self.note_locked(target, claim);
        if claim == Some(Claim::Exclusive) && self.spans_nodes() {
            self.keep_lock_all_out().await?;
        }
        if let Some(claim) = claim {
            self.acquire(target, claim).await?;
        }
        target.open.set(true);
        Ok(())
    }

    #[inline]
    pub async fn unlock(&self, rank: u32) -> Result<()> {
        let target = self.target(rank)?;
        let Some(Held(claim)) = target.held.get() else {
            return Err(error!(
                RmaSync,
                "rank {rank} has not been locked with MPI_Win_lock"
            ));
        };
        let flushed = self.complete_link(target, Flush::Remote).await;
        self.note_unlocked(target);
        match claim {
            Some(claim) => self.release(target, claim)?,
            None => self.fence_stores(),
        }
        if claim == Some(Claim::Exclusive) && self.spans_nodes() {
            self.let_lock_all_in()?;
        }
        flushed
    }

    /// [`Self::lock`], if the lock is free and on this node. False if nothing was done.
    #[inline(always)]
    pub fn try_lock(&self, rank: i32, kind: LockKind) -> bool {
        let claim = Claim::from(kind);
        let Some((target, slot)) = self.simply_lockable(rank) else {
            return false;
        };
        let taken =
            target.held.get().is_none() && self.lock_of(slot, claim).try_acquire(claim.mode());
        if taken {
            self.note_locked(target, Some(claim));
            target.open.set(true);
        }
        taken
    }

    /// [`Self::unlock`], if that needs no wait. False if nothing was done.
    #[inline(always)]
    pub fn try_unlock(&self, rank: i32) -> bool {
        let Some((target, slot)) = self.simply_lockable(rank) else {
            return false;
        };
        match target.held.get() {
            Some(Held(Some(claim))) if target.link.is_idle() && self.count_quiet_poll() => {
                self.note_unlocked(target);
                self.release_on_node(slot, claim);
                true
            }
            _ => false,
        }
    }

    /// [`Self::lock_all`], if every lock is free and on this node. False if nothing was done.
    #[inline]
    pub fn try_lock_all(&self) -> bool {
        if self.epoch.get() != Epoch::None || self.spans_nodes() {
            return false;
        }
        let is_taken = |&slot: &u32| !self.lock_of(slot, Claim::Shared).try_acquire(Mode::Reader);
        if let Some(taken) = (0..self.node.members.size()).find(is_taken) {
            self.release_shared_below(taken);
            return false;
        }
        self.epoch.set(Epoch::LockAll);
        self.passive.all_claimed.set(true);
        true
    }

    /// [`Self::unlock_all`], if that needs no wait. False if nothing was done.
    #[inline]
    pub fn try_unlock_all(&self) -> bool {
        let claimed_here = self.epoch.get() == Epoch::LockAll
            && self.passive.all_claimed.get()
            && !self.spans_nodes();
        let done = claimed_here && self.busy_links.borrow().is_empty() && self.count_quiet_poll();
        if done {
            self.release_shared_below(self.node.members.size());
            self.epoch.set(Epoch::None);
        }
        done
    }

    #[inline]
    fn release_shared_below(&self, slots: u32) {
        for slot in 0..slots {
            self.release_on_node(slot, Claim::Shared);
        }
    }

    /// The target and its slot, if one lock in shared memory is all that locking it involves.
    #[inline(always)]
    fn simply_lockable(&self, rank: i32) -> Option<(&Target, u32)> {
        let possible =
            matches!(self.epoch.get(), Epoch::None | Epoch::Locks(_)) && !self.spans_nodes();
        let target = self.targets.get(rank as u32).filter(|_| possible)?;
        Some((target, target.slot?))
    }

    #[inline]
    fn note_locked(&self, target: &Target, claim: Option<Claim>) {
        target.held.set(Some(Held(claim)));
        self.epoch.update(|epoch| match epoch {
            Epoch::Locks(count) => Epoch::Locks(count + 1),
            _ => Epoch::Locks(1),
        });
    }

    #[inline]
    fn note_unlocked(&self, target: &Target) {
        target.held.set(None);
        target.open.set(false);
        self.epoch.update(|epoch| match epoch {
            Epoch::Locks(count) if count > 1 => Epoch::Locks(count - 1),
            _ => Epoch::None,
        });
    }

    pub async fn lock_all(&self, no_check: bool) -> Result<()> {
        self.require_no_access_epoch()?;
        self.epoch.set(Epoch::LockAll);
        self.passive.all_claimed.set(!no_check);
        match no_check {
            true => {}
            false if self.spans_nodes() => self.acquire(self.target(0)?, Claim::All).await?,
            false => {
                for slot in 0..self.node.members.size() {
                    self.acquire_on_node(slot, Claim::Shared).await;
                }
            }
        }
        Ok(())
    }

    pub async fn unlock_all(&self) -> Result<()> {
        if self.epoch.get() != Epoch::LockAll {
            return Err(error!(
                RmaSync,
                "MPI_Win_lock_all has not been called on win"
            ));
        }
        let flushed = self.complete_all(Flush::Remote).await;
        match self.passive.all_claimed.get() {
            true if self.spans_nodes() => self.release(self.target(0)?, Claim::All)?,
            true => self.release_shared_below(self.node.members.size()),
            false => {}
        }
        self.fence_stores();
        self.epoch.set(Epoch::None);
        flushed
    }

    #[inline]
    pub async fn flush(&self, rank: u32, flush: Flush) -> Result<()> {
        self.require_passive_epoch()?;
        let target = self.open_target(rank)?;
        if flush == Flush::Remote {
            self.fence_stores();
        }
        self.complete_link(target, flush).await
    }

    pub async fn flush_all(&self, flush: Flush) -> Result<()> {
        self.require_passive_epoch()?;
        if flush == Flush::Remote {
            self.fence_stores();
        }
        self.complete_all(flush).await
    }

    /// Ends when the operations issued to `rank` so far have freed their buffers. In any epoch.
    pub async fn await_buffers(self: Rc<Self>, rank: u32) -> Result<()> {
        self.complete_link(self.target(rank)?, Flush::Local).await
    }

    /// Orders this rank's loads and stores on the window (`MPI_Win_sync`).
    #[inline]
    pub fn sync(&self) {
        // SeqCst: the call exists to keep earlier stores ahead of later loads.
        fence(Ordering::SeqCst);
        self.unfenced.set(false);
    }

    /// A put is complete once no later load, anywhere, can miss it.
    #[inline]
    pub(super) fn fence_stores(&self) {
        if self.unfenced.get() {
            self.sync();
        }
    }

    #[inline]
    pub fn require_passive_epoch(&self) -> Result<()> {
        if self.epoch.get().is_passive() {
            return Ok(());
        }
        Err(error!(
            RmaSync,
            "no epoch of MPI_Win_lock or MPI_Win_lock_all is open on win"
        ))
    }

    /// A second claim of this rank could queue behind a `lock_all` that waits for its first.
    async fn keep_lock_all_out(&self) -> Result<()> {
        let PassiveState {
            exclusive_locks,
            some_granted,
            ..
        } = &self.passive;
        if exclusive_locks.replace(exclusive_locks.get() + 1) == 0 {
            self.acquire(self.target(0)?, Claim::Some).await?;
            some_granted.set(true);
        }
        self.engine().until(|| some_granted.get()).await;
        Ok(())
    }

    fn let_lock_all_in(&self) -> Result<()> {
        let PassiveState {
            exclusive_locks,
            some_granted,
            ..
        } = &self.passive;
        if exclusive_locks.replace(exclusive_locks.get() - 1) == 1 {
            some_granted.set(false);
            self.release(self.target(0)?, Claim::Some)?;
        }
        Ok(())
    }

    #[inline]
    async fn acquire(&self, target: &Target, claim: Claim) -> Result<()> {
        if let Some(slot) = target.slot {
            self.acquire_on_node(slot, claim).await;
        } else {
            self.signal(target, Signal::Lock(claim))?;
            self.engine()
                .until(|| target.grants.get() & claim.bit() != 0)
                .await;
            target.grants.update(|grants| grants & !claim.bit());
        }
        Ok(())
    }

    #[inline]
    fn release(&self, target: &Target, claim: Claim) -> Result<()> {
        match target.slot {
            Some(slot) => self.release_on_node(slot, claim),
            None => self.signal(target, Signal::Unlock(claim))?,
        }
        Ok(())
    }

    #[inline]
    fn lock_of(&self, slot: u32, claim: Claim) -> &FairLock {
        let control = self.node.control(slot);
        match claim {
            Claim::Shared | Claim::Exclusive => &control.lock,
            Claim::All | Claim::Some => &control.window_lock,
        }
    }

    #[inline]
    async fn acquire_on_node(&self, slot: u32, claim: Claim) {
        let lock = self.lock_of(slot, claim);
        let ticket = lock.request(claim.mode());
        if !lock.is_turn_of(ticket) {
            self.await_turn(lock, ticket).await;
        }
    }

    async fn await_turn(&self, lock: &FairLock, ticket: Ticket) {
        let is_turn = || {
            lock.waiters.insert(self.node.slot);
            lock.is_turn_of(ticket)
        };
        self.engine().until(is_turn).await;
    }

    #[inline]
    pub(super) fn release_on_node(&self, slot: u32, claim: Claim) {
        let lock = self.lock_of(slot, claim);
        lock.release(claim.mode());
        // The release was a full fence.
        self.unfenced.set(false);
        if !lock.waiters.is_empty() {
            self.node.wake(self.engine(), &lock.waiters);
        }
    }

    /// Takes one of this rank's own locks for an origin on another node.
    pub(super) fn grant_in_turn(self: &Rc<Self>, origin: u32, claim: Claim) {
        let window = self.clone();
        self.engine().detach(async move {
            window.acquire_on_node(window.node.slot, claim).await;
            let origin = window
                .targets
                .get(origin)
                .expect("met when its request arrived");
            if window.signal(origin, Signal::Granted(claim)).is_err() {
                window.release_on_node(window.node.slot, claim);
            }
        });
    }
}
