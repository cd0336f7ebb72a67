//! Epochs, in which a rank may access others' windows (MPI 5.0, 12.5).

use std::cell::Cell;
use std::marker::PhantomData;

use weft_core::{FenceAssertions, Flush, LockKind, error};

use crate::envelope::{check_rank, narrow};
use crate::rank::{Stay, call, end_job, finish, without_unwinding};
use crate::scope::Exactly;
use crate::window::{Handle, Inner};
use crate::{Data, Group, Memory, Result, Window};

/// Whether other ranks may hold the same lock meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// They may, if theirs is shared too.
    Shared,
    /// They may not.
    Exclusive,
}

/// A span of time in which a rank may access others' parts of a [`Window`].
///
/// Operations borrow their buffers until the epoch ends, which completes them. It ends in the same
/// way if its body fails. If the body panics, or a target is lost, the job ends.
///
/// ```
/// # weft::launch(2, |world| {
/// let mut window = weft::Window::allocate(world, 4)?;
/// let (data, every_other) = ([7, 8], weft::Layout::strided(2, 1, 2)?);
/// window.fence(|epoch| epoch.put(&data, 1 - world.rank(), every_other.at(1)))?;
/// assert_eq!(window.memory().to_vec()?, [0, 7, 0, 8]);
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
pub struct Epoch<'epoch, 'env: 'epoch, T> {
    pub(crate) window: &'epoch Handle<T>,
    _lifetimes: (Exactly<'epoch>, Exactly<'env>),
    on_one_thread: PhantomData<Cell<()>>,
}

/// The engine may still hold the buffers of operations that it could not complete.
#[inline(always)]
pub(crate) fn must_complete(outcome: Result<()>) {
    if let Err(error) = outcome {
        end_job(&format!("cannot complete one-sided operations: {error}"), 1);
    }
}

#[inline(always)]
pub(crate) fn run(window: &Inner, step: impl Future<Output = Result<()>>) -> Result<()> {
    window.engine().block_on(step)
}

#[inline(never)]
fn fence(window: &Inner, no_precede: bool, no_succeed: bool) -> Result<()> {
    let assertions = FenceAssertions {
        no_precede,
        no_succeed,
    };
    run(window, window.fence(assertions))
}

/// # Epochs
///
/// ```
/// # weft::launch(2, |world| {
/// let (mut window, rank) = (weft::Window::allocate(world, 1)?, world.rank());
/// let (peer, mut fetched) = (world.group().exclude(&[rank])?, 9);
/// window.among(&peer, &peer, |epoch| epoch.put(&rank, 1 - rank, 0))?;
/// world.barrier()?;
/// window.lock_all(|epoch| epoch.get(&mut fetched, 1 - rank, 0))?;
/// assert_eq!(fetched, rank);
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
impl<T: Data, M> Window<T, M> {
    #[inline(always)]
    fn epoch<'env, R>(
        &mut self,
        name: &'static str,
        open: impl FnOnce(&Stay, &Inner) -> Result<()>,
        body: impl for<'epoch> FnOnce(&'epoch Epoch<'epoch, 'env, T>) -> Result<R>,
        close: impl FnOnce(&Inner) -> Result<()>,
    ) -> Result<R> {
        call(name, |stay| open(stay, self.handle.inner.get(stay)))?;
        let epoch = Epoch {
            window: &self.handle,
            _lifetimes: Default::default(),
            on_one_thread: PhantomData,
        };
        without_unwinding(|| {
            let outcome = body(&epoch);
            must_complete(finish(name, |stay| close(epoch.window.inner.get(stay))));
            outcome
        })
    }

    /// An epoch of all ranks on all ranks. When it has ended, all their operations on this rank are
    /// complete too. Collective (`MPI_Win_fence`).
    #[inline]
    pub fn fence<'env, R>(
        &mut self,
        body: impl for<'epoch> FnOnce(&'epoch Epoch<'epoch, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let open = |_: &Stay, window: &Inner| fence(window, true, false);
        self.epoch("fence", open, body, |window| fence(window, false, true))
    }

    /// An epoch on one rank, which takes no part in it (`MPI_Win_lock`).
    #[inline]
    pub fn lock<'env, R>(
        &mut self,
        rank: usize,
        lock: Lock,
        body: impl for<'epoch> FnOnce(&'epoch Epoch<'epoch, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let kind = match lock {
            Lock::Shared => LockKind::Shared,
            Lock::Exclusive => LockKind::Exclusive,
        };
        let ranks = self.handle.ranks;
        let open = |_: &Stay, window: &Inner| match check_rank("rank", rank, ranks)? {
            rank if window.try_lock(rank as i32, kind) => Ok(()),
            rank => run(window, window.lock(rank, kind, false)),
        };
        self.epoch("lock", open, body, |window| {
            match window.try_unlock(rank as i32) {
                true => Ok(()),
                false => run(window, window.unlock(rank as u32)),
            }
        })
    }

    /// An epoch with a shared lock on every rank. Not collective (`MPI_Win_lock_all`).
    #[inline]
    pub fn lock_all<'env, R>(
        &mut self,
        body: impl for<'epoch> FnOnce(&'epoch Epoch<'epoch, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let open = |_: &Stay, window: &Inner| match window.try_lock_all() {
            true => Ok(()),
            false => run(window, window.lock_all(false)),
        };
        self.epoch("lock_all", open, body, |window| {
            match window.try_unlock_all() {
                true => Ok(()),
                false => run(window, window.unlock_all()),
            }
        })
    }

    /// An epoch on `targets`, during which `origins` may access this rank. Each of those ranks makes
    /// a matching call, and either group may be empty (`MPI_Win_post`, `start`, `complete`, `wait`).
    #[inline]
    pub fn among<'env, R>(
        &mut self,
        origins: &Group,
        targets: &Group,
        body: impl for<'epoch> FnOnce(&'epoch Epoch<'epoch, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let open = |stay: &Stay, window: &Inner| {
            let (origins, targets) = (origins.inner.get(stay), targets.inner.get(stay));
            if !targets.is_subset_of(window.group()) {
                return Err(error!(Group, "targets has members outside the window"));
            }
            window.post(origins, false)?;
            run(window, window.start(targets, false))
        };
        self.epoch("among", open, body, |window| {
            run(window, window.complete())?;
            run(window, window.wait())
        })
    }
}

/// ```
/// # weft::launch(2, |world| {
/// let rank = world.rank();
/// weft::Window::allocate(world, 1)?.fence(|epoch| {
///     epoch.put(&rank, 1 - rank, 0)?;
///     epoch.fence()?;
///     assert_eq!(epoch.memory().load(0)?, 1 - rank);
///     Ok(())
/// })?;
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
impl<'epoch, T: Data> Epoch<'epoch, '_, T> {
    /// This rank's own items.
    pub fn memory(&self) -> Memory<'epoch, T> {
        Memory(self.window)
    }

    /// In an epoch of locks, waits until the operations so far have taken effect on `rank`
    /// (`MPI_Win_flush`).
    #[inline]
    pub fn flush(&self, rank: usize) -> Result<()> {
        call("flush", |stay| {
            let window = self.window.inner.get(stay);
            if window.try_flush(narrow(rank), Flush::Remote) {
                return Ok(());
            }
            window.count_poll();
            let rank = check_rank("rank", rank, self.window.ranks)?;
            run(window, window.flush(rank, Flush::Remote))
        })
    }

    /// In a [`fence`](Window::fence) epoch, completes all ranks' operations so far. That takes one
    /// barrier, where a new epoch takes two. Collective.
    #[inline]
    pub fn fence(&self) -> Result<()> {
        call("fence", |stay| {
            fence(self.window.inner.get(stay), false, false)
        })
    }
}
