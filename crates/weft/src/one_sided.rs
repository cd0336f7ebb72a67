//! The operations in an epoch (MPI 5.0, 12.3).
//!
//! # Safety
//!
//! Every `unsafe` block here hands the engine buffers of the window's item type. They are borrowed
//! until the epoch has ended, or the call waits until they are free. The engine checks the target.

use weft_core::{Direction, Flush, Issued, Update, error};

use crate::buffer::sealed::{Readable, Writable};
use crate::buffer::{Raw, items};
use crate::data::{items_in, zeroed};
use crate::envelope::{check_rank, narrow};
use crate::epoch::{must_complete, run};
use crate::op::Atomic;
use crate::rank::call;
use crate::window::Inner;
use crate::{Buffer, BufferMut, Data, Epoch, Integer, Layout, Number, Result};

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

impl<'epoch, T: Data> Epoch<'epoch, '_, T> {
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
