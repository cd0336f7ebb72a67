//! Nonblocking calls on borrowed buffers (MPI 5.0, 3.7).
//!
//! The scope, and not the request, owns each operation. So a request can be dropped or leaked.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ptr::NonNull;

use smallvec::SmallVec;
use weft_core::{Engine, RequestId, RequestState};

use crate::buffer::Raw;
use crate::rank::{despite, finish, inside, without_unwinding};
use crate::{BufferMut, Result, Status};

/// Makes a lifetime invariant, as in `std::thread::Scope`.
pub(crate) type Exactly<'a> = PhantomData<&'a mut &'a ()>;

#[derive(Clone, Copy)]
enum Slot {
    Taken(RequestId),
    /// With the next free one.
    Free(u32),
}

const NO_SLOT: u32 = u32::MAX;

/// The operations that have not been waited for. Slots are reused, so a scope may live long.
struct Slots {
    all: SmallVec<[Slot; 64]>,
    first_free: u32,
}

impl Slots {
    #[inline(always)]
    fn insert(&mut self, id: RequestId) -> u32 {
        let index = self.first_free;
        if let Some(slot) = self.all.get_mut(index as usize)
            && let Slot::Free(next) = std::mem::replace(slot, Slot::Taken(id))
        {
            self.first_free = next;
            return index;
        }
        self.all.push(Slot::Taken(id));
        self.all.len() as u32 - 1
    }

    #[inline(always)]
    fn get(&self, index: u32) -> RequestId {
        match self.all[index as usize] {
            Slot::Taken(id) => id,
            Slot::Free(_) => unreachable!("a request owns its slot"),
        }
    }

    #[inline(always)]
    fn remove(&mut self, index: u32) -> RequestId {
        let id = self.get(index);
        self.all[index as usize] = Slot::Free(std::mem::replace(&mut self.first_free, index));
        id
    }

    #[inline(always)]
    fn requests(&self) -> impl Iterator<Item = RequestId> {
        self.all.iter().filter_map(|slot| match slot {
            Slot::Taken(id) => Some(*id),
            Slot::Free(_) => None,
        })
    }
}

/// Where nonblocking calls borrow their buffers. See [`scope`].
pub struct Scope<'scope, 'env: 'scope> {
    slots: RefCell<Slots>,
    _lifetimes: (Exactly<'scope>, Exactly<'env>),
}

/// Runs `body`, and then waits for every operation that it has started in the scope.
///
/// The error is that of `body`, or else the first of the operations'. If `body` fails, messages
/// that have neither left nor been matched are cancelled. If it panics, the job ends.
///
/// ```
/// # weft::launch(2, |world| {
/// let peer = 1 - world.rank();
/// let (outgoing, mut incoming) = (vec![world.rank(); 100_000], vec![9; 100_000]);
/// weft::scope(|scope| {
///     world.start_receive(scope, &mut incoming, peer, 0)?;
///     world.start_send(scope, &outgoing, peer, 0)?;
///     // Compute here, on anything but `incoming`.
///     Ok(())
/// })?;
/// assert_eq!(incoming, vec![peer; 100_000]);
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
#[inline]
pub fn scope<'env, T>(
    body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<T>,
) -> Result<T> {
    let scope = Scope {
        slots: RefCell::new(Slots {
            all: SmallVec::new(),
            first_free: NO_SLOT,
        }),
        _lifetimes: Default::default(),
    };
    // Both results are held until the operations are complete, as their destructors may panic.
    let (outcome, completion) = without_unwinding(|| {
        let outcome = body(&scope);
        let completion = despite(&outcome, || scope.complete(outcome.is_err()));
        (outcome, completion)
    });
    outcome.and_then(|value| completion.map(|()| value))
}

/// Waits for a request of a scope's, and frees it.
#[inline(always)]
fn conclude(engine: &Engine, id: RequestId) -> Result<weft_core::Status> {
    let mut status = weft_core::Status::EMPTY;
    if engine.finish_plainly(id, Some(|found| status = found)) {
        return Ok(status);
    }
    wait_and_conclude(engine, id)
}

#[inline(never)]
fn wait_and_conclude(engine: &Engine, id: RequestId) -> Result<weft_core::Status> {
    if is_pending(engine, id) {
        // Setting up a wait costs more than a look, which is often enough.
        engine.glance();
    }
    engine.wait(id)?.into_result()
}

#[inline(always)]
pub(crate) fn is_pending(engine: &Engine, id: RequestId) -> bool {
    matches!(engine.request_state(id), Ok(RequestState::Pending))
}

impl<'scope> Scope<'scope, '_> {
    #[inline(always)]
    fn complete(&self, cancel: bool) -> Result<()> {
        let is_unused = self.slots.borrow().all.is_empty();
        if is_unused {
            Ok(())
        } else {
            self.complete_each(cancel)
        }
    }

    fn complete_each(&self, cancel: bool) -> Result<()> {
        let slots = self.slots.borrow();
        finish("the end of a scope", |stay| {
            let (engine, mut outcome) = (stay.engine(), Ok(()));
            for id in slots.requests().filter(|_| cancel) {
                outcome = outcome.and(engine.cancel(id));
            }
            for id in slots.requests().filter(|_| engine.has_open_offers()) {
                outcome = outcome.and(engine.will_wait_for(id));
            }
            for id in slots.requests() {
                outcome = outcome.and(conclude(engine, id).map(drop));
            }
            outcome
        })
    }

    /// Takes charge of an operation whose buffers are borrowed for `'scope`.
    #[inline(always)]
    pub(crate) fn adopt(&'scope self, id: RequestId) -> Request<'scope> {
        Request(Some((&self.slots, self.slots.borrow_mut().insert(id))))
    }

    /// Takes charge of the operation that `start` begins on `buffer`.
    #[inline(always)]
    pub(crate) fn lend<B: BufferMut + ?Sized>(
        &'scope self,
        buffer: &'scope mut B,
        start: impl FnOnce(Raw) -> Result<RequestId>,
    ) -> Result<Receive<'scope, B>> {
        let mut buffer = NonNull::from(buffer);
        // SAFETY: it was a reference just now.
        let request = self.adopt(start(unsafe { buffer.as_mut() }.raw_mut())?);
        Ok(Receive {
            request,
            buffer,
            borrow: PhantomData,
        })
    }
}

/// An operation under way in a [`scope`]. Dropping this leaves it to the scope's end.
///
/// ```
/// use weft::{Mode, Request};
///
/// # weft::run(|world| weft::scope(|scope| {
/// let unwanted = world.start_send_as(scope, Mode::Synchronous, &1, 0, 0)?;
/// let mut open = vec![unwanted, world.start_barrier(scope)?];
/// assert_eq!(Request::wait_any(&open), Some(1));
/// open.remove(1).wait()?;
/// assert!(open.remove(0).cancel()?);
/// # Ok(()) })).unwrap();
/// ```
pub struct Request<'scope>(Option<(&'scope RefCell<Slots>, u32)>);

impl Request<'_> {
    pub(crate) const DONE: Self = Self(None);

    #[inline(always)]
    fn id(&self) -> Option<RequestId> {
        self.0.map(|(slots, index)| slots.borrow().get(index))
    }

    /// Drives communication once, and tells whether [`wait`](Self::wait) would return at once.
    pub fn is_complete(&self) -> bool {
        self.id().is_none_or(|id| {
            inside(|stay| {
                stay.engine().progress();
                !is_pending(stay.engine(), id)
            })
        })
    }

    /// Waits for the operation.
    #[inline]
    pub fn wait(self) -> Result<()> {
        self.conclude(false).map(drop)
    }

    /// Withdraws a send that has not left, and tells whether it did. Waits for anything else.
    pub fn cancel(self) -> Result<bool> {
        Ok(self.conclude(true)?.cancelled)
    }

    /// Waits until one of `requests` is complete, and gives its index. `None` if there are none.
    pub fn wait_any(requests: &[Self]) -> Option<usize> {
        wait_any(requests.iter())
    }

    #[inline(always)]
    fn conclude(self, cancel: bool) -> Result<weft_core::Status> {
        let Some((slots, index)) = self.0 else {
            return Ok(weft_core::Status::EMPTY);
        };
        let id = slots.borrow_mut().remove(index);
        finish("wait", |stay| {
            let cancelled = cancel.then(|| stay.engine().cancel(id)).transpose();
            cancelled.and(conclude(stay.engine(), id))
        })
    }
}

/// A receive or a read under way in a [`scope`], which gives its buffer back when it is complete.
///
/// ```
/// # weft::launch(3, |world| {
/// if world.rank() > 0 {
///     return world.send(&world.rank(), 0, 0);
/// }
/// let (mut first, mut second, mut sum) = (0usize, 0, 0);
/// weft::scope(|scope| {
///     let mut open = vec![
///         world.start_receive(scope, &mut first, 1, 0)?,
///         world.start_receive(scope, &mut second, 2, 0)?,
///     ];
///     while let Some(index) = weft::Receive::wait_any(&open) {
///         sum += *open.swap_remove(index).wait()?.0;
///     }
///     Ok(())
/// })?;
/// assert_eq!(sum, 3);
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
pub struct Receive<'scope, B: ?Sized> {
    request: Request<'scope>,
    /// Not a reference, which would claim that the engine does not write there.
    buffer: NonNull<B>,
    borrow: PhantomData<&'scope mut B>,
}

/// ```
/// # weft::run(|world| {
/// let mut room = 7;
/// weft::scope(|scope| {
///     let unmatched = world.start_receive(scope, &mut room, 0, 0)?;
///     assert!(!unmatched.is_complete());
///     assert_eq!(unmatched.cancel()?, (&mut 7, None));
///     Ok(())
/// })?;
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
impl<'scope, B: ?Sized> Receive<'scope, B> {
    /// Drives communication once, and tells whether [`wait`](Self::wait) would return at once.
    pub fn is_complete(&self) -> bool {
        self.request.is_complete()
    }

    /// Waits for the data.
    #[inline]
    pub fn wait(mut self) -> Result<(&'scope mut B, Status)> {
        let status = self.request.conclude(false)?;
        // SAFETY: it is borrowed for `'scope`, and the engine is done with it.
        Ok((unsafe { self.buffer.as_mut() }, Status::new(status)))
    }

    /// Withdraws the receive. If a message has matched it already, waits for that and describes it.
    pub fn cancel(mut self) -> Result<(&'scope mut B, Option<Status>)> {
        let status = self.request.conclude(true)?;
        let status = (!status.cancelled).then(|| Status::new(status));
        // SAFETY: as in `wait`.
        Ok((unsafe { self.buffer.as_mut() }, status))
    }

    /// Waits until one of `receives` is complete, and gives its index. `None` if there are none.
    pub fn wait_any(receives: &[Self]) -> Option<usize> {
        wait_any(receives.iter().map(|receive| &receive.request))
    }
}

fn wait_any<'a>(requests: impl Iterator<Item = &'a Request<'a>> + Clone) -> Option<usize> {
    requests.clone().next()?;
    inside(|stay| {
        let (engine, mut found) = (stay.engine(), None);
        let is_complete = |it: &Request| it.id().is_none_or(|id| !is_pending(engine, id));
        engine.set_call("wait_any");
        engine.wait_for_requests(|| {
            found = requests.clone().position(is_complete);
            found.is_some()
        });
        found
    })
}
