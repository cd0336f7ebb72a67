//! Windows, and a rank's access to its own part (MPI 5.0, 12.2).

use std::marker::PhantomData;
use std::rc::Rc;

use weft_core::error;

use crate::buffer::{Raw, items};
use crate::comm::in_background;
use crate::data::{items_in, zeroed};
use crate::epoch::must_complete;
use crate::rank::{Gated, call, despite, finish, inside, without_unwinding};
use crate::scope::Exactly;
use crate::{Buffer, BufferMut, Comm, Data, Result};

pub(crate) type Inner = Rc<weft_core::Window>;

/// Items of type `T` on each rank, which the other ranks read and write by themselves.
///
/// Access to other ranks happens in an [`Epoch`](crate::Epoch). Ranks of one host reach each other
/// with plain loads and stores. Dropping a window does not wait: its memory is freed once all ranks
/// have dropped it.
///
/// ```
/// use weft::{Lock, Window, op::Sum};
///
/// # weft::launch(3, |world| {
/// let mut counter = Window::<u64>::allocate(world, 1)?;
/// let ticket = counter.lock(0, Lock::Shared, |epoch| epoch.fetch_and_op(1, 0, 0, Sum))?;
/// assert_eq!(world.all_reduce_value(ticket, Sum)?, 0 + 1 + 2);
/// if world.rank() == 0 {
///     assert_eq!(counter.memory().load(0)?, 3);
/// }
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
pub struct Window<T, M = Allocated> {
    pub(crate) handle: Handle<T>,
    memory: PhantomData<M>,
}

/// Marks a window whose memory is Weft's. See [`Window::allocate`].
pub enum Allocated {}

/// Marks a window over the program's memory, and keeps it in its scope. See [`Window::over`].
pub struct Lent<'window>(Exactly<'window>);

/// A window, whoever owns its memory.
pub(crate) struct Handle<T> {
    pub inner: Gated<Inner>,
    pub ranks: usize,
    len: usize,
    is_freed: bool,
    item: PhantomData<fn(T) -> T>,
}

impl<T: Data> Window<T> {
    /// A window in which this rank has `len` items, all zero. Collective (`MPI_Win_allocate`).
    pub fn allocate(comm: &Comm, len: usize) -> Result<Self> {
        let unit = size_of::<T>();
        // A length that overflows fails on all ranks, as any other that is too large does.
        let bytes = len.saturating_mul(unit).min(isize::MAX as usize);
        comm.set_up("Window::allocate", (), |stay, workshop| {
            let made = weft_core::Window::allocate(workshop, bytes, unit, align_of::<T>());
            let window = stay.engine().block_on(made)?;
            let own = window.own_segment();
            if own.size > 0 {
                // SAFETY: the memory is the window's, and no peer has it before the barrier.
                unsafe { own.base.write_bytes(0, own.size) };
            }
            window.comm().run_one(&(), |(), turn| turn.barrier())?;
            Ok(Self::new(window, len))
        })
    }

    /// Runs `body` with a window over `items`, and then waits until all ranks are done with it.
    /// That also holds if `body` fails. If it panics, the job ends. Collective (`MPI_Win_create`).
    ///
    /// Ranks of one host reach such memory more slowly than that of [`allocate`](Self::allocate).
    ///
    /// ```
    /// # weft::launch(2, |world| {
    /// let (mut items, rank) = (vec![9; 2], world.rank());
    /// weft::Window::over(world, &mut items, |window| {
    ///     window.fence(|epoch| epoch.put(&rank, 1 - rank, 1))
    /// })?;
    /// assert_eq!(items, [9, 1 - rank]);
    /// # Ok::<_, weft::Error>(()) }).unwrap();
    /// ```
    pub fn over<R>(
        comm: &Comm,
        items: &mut [T],
        body: impl for<'window> FnOnce(&mut Window<T, Lent<'window>>) -> Result<R>,
    ) -> Result<R> {
        const NAME: &str = "Window::over";
        let (len, bytes, base) = (items.len(), size_of_val(items), items.as_mut_ptr().cast());
        // A peer with another type of item could read the padding of these.
        let padded = (T::PACKED_SIZE != size_of::<T>()).then(std::any::type_name::<T>);
        let mut window = comm.set_up(NAME, padded, |stay, workshop| {
            // SAFETY: the items are borrowed until the window has been freed below. The body
            // cannot swap the window for another, since none has its lifetime.
            let made = unsafe { weft_core::Window::create(workshop, base, bytes, size_of::<T>()) };
            Ok(Window::new(stay.engine().block_on(made)?, len))
        })?;
        without_unwinding(|| {
            let outcome = body(&mut window);
            let inner = &window.handle.inner;
            let free = || finish(NAME, |stay| stay.engine().block_on(inner.get(stay).free()));
            must_complete(despite(&outcome, free));
            window.handle.is_freed = true;
            outcome
        })
    }
}

impl<T: Data, M> Window<T, M> {
    fn new(inner: Inner, len: usize) -> Self {
        let handle = Handle {
            ranks: inner.group().size() as usize,
            inner: Gated::new(inner),
            len,
            is_freed: false,
            item: PhantomData,
        };
        let memory = PhantomData;
        Self { handle, memory }
    }

    /// This rank's own items.
    pub fn memory(&self) -> Memory<'_, T> {
        Memory(&self.handle)
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        if self.is_freed {
            return;
        }
        inside(|stay| {
            let window = self.inner.get(stay).clone();
            // If the ranks cannot agree, some may still use the memory, and it is kept.
            let kept = std::mem::ManuallyDrop::new(window.clone());
            if stay.is_running() {
                in_background(window.comm(), async move {
                    kept.free().await?;
                    drop(std::mem::ManuallyDrop::into_inner(kept));
                    Ok(())
                });
            }
        });
    }
}

/// A rank's own part of a [`Window`].
///
/// Peers may write it at any time, so it is copied in and out and never lent as a slice. What they
/// write at the same moment can be seen in part.
///
/// ```
/// # weft::run(|world| {
/// let window = weft::Window::<u8>::allocate(world, 4)?;
/// let (memory, mut pair) = (window.memory(), [0; 2]);
/// memory.write(1, &[5, 6])?;
/// memory.sync();
/// memory.read(2, &mut pair)?;
/// assert_eq!((pair, memory.len(), memory.is_empty()), ([6, 0], 4, false));
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Copy)]
pub struct Memory<'a, T>(pub(crate) &'a Handle<T>);

impl<T: Data> Memory<'_, T> {
    /// The number of items.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// Runs `copy` on as many items from `index` on as `other` has. The gate keeps out the thread
    /// that serves peers.
    #[inline(always)]
    fn with_part(
        &self,
        name: &'static str,
        index: usize,
        other: &Raw,
        copy: impl FnOnce(Raw),
    ) -> Result<()> {
        call(name, |stay| {
            let (count, len) = (items_in::<T>(other.len()), self.len());
            if index > len || count > len - index {
                return Err(error!(
                    RmaRange,
                    "{count} items at {index} do not fit in this rank's {len}"
                ));
            }
            let base = self.0.inner.get(stay).own_segment().base.cast::<T>();
            copy(items(base.wrapping_add(index), count));
            Ok(())
        })
    }

    /// Fills `buffer` with the items from `index` on.
    #[inline]
    pub fn read(
        &self,
        index: usize,
        buffer: &mut (impl BufferMut<Item = T> + ?Sized),
    ) -> Result<()> {
        let buffer = buffer.raw_mut();
        // SAFETY: both are that long, and no reference points into a window.
        self.with_part("read", index, &buffer, |part| unsafe {
            buffer.copy_from(&part, part.len())
        })
    }

    /// Replaces the items from `index` on with `data`.
    #[inline]
    pub fn write(&self, index: usize, data: &(impl Buffer<Item = T> + ?Sized)) -> Result<()> {
        let data = data.raw();
        // SAFETY: as in `read`.
        self.with_part("write", index, &data, |part| unsafe {
            part.copy_from(&data, part.len())
        })
    }

    /// The item at `index`.
    #[inline]
    pub fn load(&self, index: usize) -> Result<T> {
        let mut item = zeroed::<T>();
        self.read(index, &mut item).map(|()| item)
    }

    /// A copy of all the items.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut all = vec![zeroed::<T>(); self.len()];
        self.read(0, &mut all).map(|()| all)
    }

    /// Orders this rank's reads and writes, and lets peers' operations in. Call it in a loop that
    /// waits for a peer to write (`MPI_Win_sync`).
    pub fn sync(&self) {
        inside(|stay| {
            let window = self.0.inner.get(stay);
            window.sync();
            window.count_poll();
        });
    }
}
