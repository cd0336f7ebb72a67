//! Epochs, and the one-sided operations in them (MPI 5.0, 12.3 and 12.5).
//!
//! # Safety
//!
//! Every `unsafe` block here hands the engine buffers of the window's item type. They are borrowed
//! until the epoch has ended, or the call waits until they are free. The engine checks the target.

use std::cell::Cell;
use std::marker::PhantomData;

use weft_core::{Direction, FenceAssertions, Flush, Issued, LockKind, Update, error};

use crate::buffer::sealed::{Readable, Writable};
use crate::buffer::{Raw, items};
use crate::data::{items_in, zeroed};
use crate::envelope::{check_rank, narrow};
use crate::op::Atomic;
use crate::rank::{Stay, call, end_job, finish, without_unwinding};
use crate::scope::Exactly;
use crate::window::{Handle, Inner};
use crate::{Buffer, BufferMut, Data, Group, Integer, Layout, Memory, Number, Result, Window};

/// Whether other ranks may hold the same lock meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// They may, if theirs is shared too.
    Shared,
    /// They may not.
    Exclusive,
}

/// Items in a target's part of a window: those from a `usize` index on, or [`Layout::at`] one.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a, T> {
    index: usize,
    layout: Option<&'a Layout<T>>,
}

impl<T> From<usize> for Place<'_, T> {
    #[inline(always)]
    fn from(index: usize) -> Self {
        let layout = None;
        Self { index, layout }
    }
}

impl<T> Layout<T> {
    /// Its items in a target's part of a window, counted from `index`.
    pub fn at(&self, index: usize) -> Place<'_, T> {
        let layout = Some(self);
        Place { index, layout }
    }
}

impl<T> Place<'_, T> {
    /// What does not fit becomes a displacement outside any window.
    #[inline(always)]
    fn displacement(&self) -> isize {
        isize::try_from(self.index).unwrap_or(isize::MAX)
    }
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
    window: &'epoch Handle<T>,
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
fn run(window: &Inner, step: impl Future<Output = Result<()>>) -> Result<()> {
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

impl<'epoch, T: Data> Epoch<'epoch, '_, T> {
    /// This rank's own items.
    pub fn memory(&self) -> Memory<'epoch, T> {
        Memory(self.window)
    }

    /// Runs an operation on `own`: by the `short` way if both sides are contiguous and that works,
    /// and by the `general` one if not. With `wait`, it returns only once the buffers are free.
    #[inline(always)]
    fn issue(
        &self,
        (name, wait): (&'static str, bool),
        (own, rank, place): (Raw, usize, Place<T>),
        short: impl FnOnce(&Inner, *mut u8, usize, i32, isize) -> bool,
        general: impl FnOnce(&Inner, Raw, weft_core::Place) -> Result<Issued>,
    ) -> Result<()> {
        call(
            name,
            #[inline(always)]
            |stay| {
                let (window, displacement) = (self.window.inner.get(stay), place.displacement());
                let is_short = T::DENSE
                    && place.layout.is_none()
                    && own.contiguous().is_some_and(|start| {
                        short(window, start, own.len(), narrow(rank), displacement)
                    });
                let must_wait = match is_short {
                    true => wait && !window.try_flush(narrow(rank), Flush::Local),
                    false => {
                        let place = self.locate(own.len(), rank, place)?;
                        let issued = general(window, own, place)?;
                        issued == Issued::Congested || wait && issued == Issued::Pending
                    }
                };
                if must_wait {
                    await_buffers(window, rank as u32);
                }
                Ok(())
            },
        )
    }

    #[inline(never)]
    fn locate(&self, bytes: usize, rank: usize, place: Place<T>) -> Result<weft_core::Place> {
        let (count, start) = (items_in::<T>(bytes), std::ptr::null());
        let layout = match place.layout {
            None => items(start, count),
            Some(layout) if layout.count() == count => layout.items(start).raw(),
            Some(layout) => {
                let selected = layout.count();
                return Err(error!(
                    Count,
                    "the buffer has {count} items, and the layout selects {selected}"
                ));
            }
        };
        Ok(weft_core::Place {
            rank: check_rank("rank", rank, self.window.ranks)?,
            displacement: place.displacement(),
            layout,
        })
    }

    /// Writes `data` in the window of `rank` (`MPI_Put`).
    #[inline]
    pub fn put<'a>(
        &'epoch self,
        data: &'epoch (impl Buffer<Item = T> + ?Sized),
        rank: usize,
        at: impl Into<Place<'a, T>>,
    ) -> Result<()> {
        self.issue(
            ("put", false),
            (data.raw(), rank, at.into()),
            // SAFETY: see the module.
            |window, own, len, rank, at| unsafe {
                window.try_copy(Direction::Write, own, len, rank, at)
            },
            // SAFETY: see the module.
            |window, own, place| unsafe { window.put(own, place) },
        )
    }

    #[inline(always)]
    fn fetch(&self, call: (&'static str, bool), sides: (Raw, usize, Place<T>)) -> Result<()> {
        self.issue(
            call,
            sides,
            // SAFETY: see the module.
            |window, own, len, rank, at| unsafe {
                window.try_copy(Direction::Read, own, len, rank, at)
            },
            // SAFETY: see the module.
            |window, own, place| unsafe { window.get(own, place) },
        )
    }

    /// Fills `buffer` from the window of `rank`, by the end of the epoch (`MPI_Get`).
    #[inline]
    pub fn get<'a>(
        &'epoch self,
        buffer: &'epoch mut (impl BufferMut<Item = T> + ?Sized),
        rank: usize,
        at: impl Into<Place<'a, T>>,
    ) -> Result<()> {
        self.fetch(("get", false), (buffer.raw_mut(), rank, at.into()))
    }

    /// As [`get`](Self::get), but waits for the data, so that the epoch can go on to use it.
    #[inline]
    pub fn read<'a>(
        &self,
        buffer: &mut (impl BufferMut<Item = T> + ?Sized),
        rank: usize,
        at: impl Into<Place<'a, T>>,
    ) -> Result<()> {
        self.fetch(("read", true), (buffer.raw_mut(), rank, at.into()))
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

#[inline(never)]
fn await_buffers(window: &Inner, rank: u32) {
    window.count_poll();
    must_complete(run(window, window.clone().await_buffers(rank)));
}

/// # Atomic operations
///
/// ```
/// use weft::op::{Replace, Sum};
///
/// # weft::launch(2, |world| {
/// weft::Window::<u32>::allocate(world, 1)?.lock_all(|epoch| {
///     let (peer, mut now) = (1 - world.rank(), 0);
///     epoch.accumulate(&5, peer, 0, Sum)?;
///     assert_eq!(epoch.fetch_and_op(6, peer, 0, Replace)?, 5);
///     assert_eq!(epoch.compare_and_swap(6, 7, peer, 0)?, 6);
///     epoch.flush(peer)?;
///     epoch.read(&mut now, peer, 0)?;
///     assert_eq!(now, 7);
///     Ok(())
/// })?;
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
impl<'epoch, T: Number> Epoch<'epoch, '_, T> {
    /// Combines `data` into the window of `rank`, atomically for each item (`MPI_Accumulate`).
    #[inline]
    pub fn accumulate<'a, O: Atomic<T>>(
        &'epoch self,
        data: &'epoch (impl Buffer<Item = T> + ?Sized),
        rank: usize,
        at: impl Into<Place<'a, T>>,
        _op: O,
    ) -> Result<()> {
        let update = || Update::new(O::BUILTIN, T::BASIC);
        self.issue(
            ("accumulate", false),
            (data.raw(), rank, at.into()),
            |window, own, len, rank, at| {
                // SAFETY: see the module.
                update()
                    .is_ok_and(|it| unsafe { window.try_update(it, (own, None), len, rank, at) })
            },
            // SAFETY: see the module.
            |window, own, place| unsafe { window.accumulate(update()?, own, None, place) },
        )
    }

    /// Atomically combines `value` into one item, and returns what that was (`MPI_Fetch_and_op`).
    #[inline]
    pub fn fetch_and_op<O: Atomic<T>>(
        &self,
        value: T,
        rank: usize,
        index: usize,
        _op: O,
    ) -> Result<T> {
        let (update, mut old) = (|| Update::new(O::BUILTIN, T::BASIC), zeroed::<T>());
        self.issue(
            ("fetch_and_op", true),
            (old.raw_mut(), rank, index.into()),
            |window, old, len, rank, at| {
                let buffers = ((&raw const value).cast(), Some(old));
                // SAFETY: see the module.
                update().is_ok_and(|it| unsafe { window.try_update(it, buffers, len, rank, at) })
            },
            // SAFETY: see the module.
            |window, old, place| unsafe {
                window.accumulate(update()?, value.raw(), Some(old), place)
            },
        )?;
        Ok(old)
    }

    /// Atomically replaces one item with `new` if it equals `expected`, and returns what it was
    /// (`MPI_Compare_and_swap`).
    #[inline]
    pub fn compare_and_swap(&self, expected: T, new: T, rank: usize, index: usize) -> Result<T>
    where
        T: Integer,
    {
        let (update, mut old) = (|| Update::compare_and_swap(T::BASIC), zeroed::<T>());
        let both = [new, expected];
        let result = (&raw mut old).cast::<u8>();
        self.issue(
            ("compare_and_swap", true),
            (Raw::bytes(result, size_of::<T>()), rank, index.into()),
            |window, _, len, rank, at| {
                let buffers = (both.as_ptr().cast(), Some(result));
                // SAFETY: see the module.
                update().is_ok_and(|it| unsafe { window.try_update(it, buffers, len, rank, at) })
            },
            |window, _, place| {
                let operands = both.each_ref().map(|it| std::ptr::from_ref(it).cast());
                // SAFETY: see the module.
                unsafe { window.compare_and_swap(update()?, operands, result, place) }
            },
        )?;
        Ok(old)
    }
}
