//! Reads and writes in all their forms (MPI 5.0, 14.4).
//!
//! # Safety
//!
//! Every `unsafe` call here asks the same: the memory of its [`Data`] stays valid, and is left
//! alone, until the access is complete.

use std::rc::Rc;

use weft_core::coll::{Prefix, Reduction};
use weft_core::{RequestId, Result, Status, error};
use weft_datatype::{Basic, Buffer, Builtin, Datatype, Op};

use crate::agreement::{agree, verdict};
use crate::hints::Switch;
use crate::independent::{self, Policy};
use crate::piece::Piece;
use crate::representation::{CONVERTED_AT_ONCE, Conversion};
use crate::{Direction, File, Representation, View};

/// A shorter access to a local file takes less time than handing it to another thread.
const WORTH_A_THREAD: usize = 64 << 10;

/// The program's side of an access.
pub struct Data {
    pub direction: Direction,
    /// Elements of `datatype` at `base`.
    pub buffer: Buffer,
    pub base: *mut u8,
    pub datatype: Datatype,
    /// What the program calls the type, for its conversion functions.
    pub handle: usize,
}

/// Where in the view an access starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Offset(i64),
    Individual,
    Shared,
    /// At the shared pointer, in the order of the ranks.
    Ordered,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Independent,
    Collective,
}

/// Which thread makes the system calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Thread {
    Caller,
    Worker,
}

/// A split collective that has begun.
#[derive(Clone, Copy)]
pub(crate) struct Split {
    pub request: RequestId,
    direction: Direction,
    start: std::mem::Discriminant<Start>,
}

/// An access that has its place in the view. It is moved in one piece unless it is converted.
pub(crate) struct Access {
    data: Data,
    view: Rc<View>,
    conversion: Option<Box<Conversion>>,
    /// The view's packed bytes that are still to be moved.
    left: std::ops::Range<usize>,
    /// Bytes moved, as they are counted in memory.
    pub moved: usize,
}

impl Access {
    #[inline]
    fn move_to(&mut self, offset: usize) -> Result<()> {
        let start = self.view.locate(offset, self.left.len())?;
        self.left = start..start + self.left.len();
        Ok(())
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.left.is_empty()
    }

    #[inline]
    pub fn next_piece(&mut self) -> Result<Piece> {
        let memory = match &mut self.conversion {
            _ if self.left.is_empty() => return Ok(Piece::empty(self.data.direction)),
            Some(conversion) => conversion.stage(&self.data)?,
            None => self.data.buffer.clone(),
        };
        Ok(self
            .view
            .piece(self.data.direction, self.left.start, memory))
    }

    pub fn ends_with(&self, piece: &Piece) -> bool {
        piece.len() == self.left.len()
    }

    /// Records that `moved` bytes of `piece` were moved.
    #[inline]
    pub fn finish_piece(&mut self, piece: &Piece, moved: usize) -> Result<()> {
        self.left.start = match moved < piece.len() {
            true => self.left.end,
            false => self.left.start + moved,
        };
        self.moved += match &mut self.conversion {
            Some(conversion) => conversion.finish(&self.data, moved)?,
            None => moved,
        };
        Ok(())
    }
}

#[inline]
fn status(bytes: usize) -> Status {
    Status {
        bytes,
        ..Status::EMPTY
    }
}

#[expect(
    clippy::missing_safety_doc,
    reason = "the module states the one condition"
)]
impl File {
    /// The blocking forms.
    #[inline]
    pub unsafe fn access(&self, start: Start, scope: Scope, data: Result<Data>) -> Result<Status> {
        let access = self.place(start, data);
        if scope == Scope::Collective {
            return self.access_together(access).map(status);
        }
        let mut access = access?;
        while !access.is_done() {
            let piece = access.next_piece()?;
            access.finish_piece(&piece, self.move_here(&piece)?)?;
        }
        Ok(status(access.moved))
    }

    #[inline(never)]
    fn access_together(&self, access: Result<Access>) -> Result<usize> {
        (self.comm)
            .run_collective(async |turn| self.collectively(turn, access, Thread::Caller).await)
    }

    /// The nonblocking forms.
    pub unsafe fn start(
        self: &Rc<Self>,
        start: Start,
        scope: Scope,
        data: Result<Data>,
    ) -> Result<RequestId> {
        let (access, file) = (self.place(start, data), self.clone());
        if scope == Scope::Independent {
            let mut access = access?;
            let has_steps = access.conversion.is_some();
            return self.launch(has_steps, async move {
                while !access.is_done() {
                    let piece = access.next_piece()?;
                    let moved = file.move_piece(&piece, Thread::Worker).await?;
                    access.finish_piece(&piece, moved)?;
                }
                Ok(access.moved)
            });
        }
        let refusal = access.as_ref().err().cloned();
        let work = (self.comm)
            .collective(async move |turn| file.collectively(turn, access, Thread::Worker).await);
        let request = self.launch(true, work)?;
        match refusal {
            // It goes on, to tell the other ranks.
            Some(error) => self.engine().free_request(request).and(Err(error)),
            None => Ok(request),
        }
    }

    /// The first half of a split collective.
    pub unsafe fn begin(self: &Rc<Self>, start: Start, data: Result<Data>) -> Result<()> {
        let direction = data.as_ref().map_or(Direction::Read, |data| data.direction);
        let data = match self.split.get() {
            Some(_) => Err(error!(Io, "fh has a split collective that has not ended")),
            None => data,
        };
        self.split.set(Some(Split {
            // SAFETY: the caller's promise.
            request: unsafe { self.start(start, Scope::Collective, data) }?,
            direction,
            start: std::mem::discriminant(&start),
        }));
        Ok(())
    }

    /// The second half. Of `start`, only the kind matters.
    pub fn end(&self, direction: Direction, start: Start) -> Result<Status> {
        let form = (direction, std::mem::discriminant(&start));
        let split = self
            .split
            .get()
            .filter(|it| (it.direction, it.start) == form);
        let split = split.ok_or_else(|| error!(Io, "no matching split collective has begun"))?;
        self.split.set(None);
        self.engine().wait(split.request)?.into_result()
    }

    /// Makes a request of `work`. If that `has_steps` between its system calls, the helper thread
    /// takes them while the program computes.
    fn launch(
        self: &Rc<Self>,
        has_steps: bool,
        work: impl Future<Output = Result<usize>> + 'static,
    ) -> Result<RequestId> {
        let (engine, file) = (self.engine(), self.clone());
        self.pending.update(|pending| pending + 1);
        let work = Box::pin(async move {
            let outcome = work.await.map(status);
            file.pending.update(|pending| pending - 1);
            outcome
        });
        // The helper must not run the program's conversion functions.
        let calls_back = matches!(
            self.view().arguments.representation,
            Representation::User(_)
        );
        if calls_back || !has_steps {
            return engine.spawn(Some(&self.comm), work);
        }
        let request = engine.manual_request(Some(&self.comm))?;
        let (owner, helper) = (engine.clone(), engine.hold_helper());
        engine.detach(async move {
            let completed = owner.complete_manually(request, work.await);
            completed.expect("nothing else completes the request");
            drop(helper);
        });
        Ok(request)
    }

    /// Checks an access, and moves the file pointer past it.
    #[inline(always)]
    fn place(&self, start: Start, data: Result<Data>) -> Result<Access> {
        let measured = data.and_then(|data| self.measure(data));
        let (mut access, etypes) = match start {
            Start::Ordered => return self.place_in_order(measured),
            _ => measured?,
        };
        let offset = match start {
            Start::Offset(offset) => {
                self.mode.permit_random_access()?;
                usize::try_from(offset).map_err(|_| error!(Arg, "offset = {offset} is negative"))?
            }
            Start::Individual => self.position()?,
            _ => self.shared_pointer.advance(etypes)?,
        };
        access.move_to(offset)?;
        if start == Start::Individual {
            self.offset.set(offset + etypes);
        }
        Ok(access)
    }

    /// The access, at the start of the view, and the etypes in it.
    #[inline(always)]
    fn measure(&self, data: Data) -> Result<(Access, usize)> {
        self.mode.permit(data.direction)?;
        let view = self.view();
        let (mut len, mut conversion) = (data.buffer.len(), None);
        let representation = &view.arguments.representation;
        if representation.converts(data.direction) && len > 0 {
            // One lock must cover all of an atomic access.
            let at_once = if self.is_atomic() {
                usize::MAX
            } else {
                CONVERTED_AT_ONCE
            };
            let converted = Box::new(Conversion::new(representation, &data, at_once)?);
            (len, conversion) = (converted.len_in_file(), Some(converted));
        }
        let etype_size = view.etype_size;
        if !len.is_multiple_of(etype_size) {
            return Err(error!(
                Type,
                "count and datatype make {len} bytes, which is not a multiple of the etype's \
                 {etype_size}"
            ));
        }
        let access = Access {
            data,
            view,
            conversion,
            left: 0..len,
            moved: 0,
        };
        Ok((access, len / etype_size))
    }

    #[inline(never)]
    fn place_in_order(&self, measured: Result<(Access, usize)>) -> Result<Access> {
        let (own, mut up_to_here) = (measured.as_ref().map_or(0, |it| it.1 as u64), 0u64);
        let word = |address: *const u64| Buffer::bytes(address.cast(), size_of::<u64>());
        let sum = Reduction::new(Op::Builtin(Builtin::Sum).bind(&Basic::Uint64.into())?)?;
        let (input, output) = (word(&own), word(&raw mut up_to_here));
        let checked = verdict(&measured);
        self.comm.run_collective(async |turn| {
            agree(turn, checked, &mut []).await?;
            // SAFETY: both words outlive this blocking call.
            unsafe { turn.scan(&input, &output, &sum, Prefix::Inclusive).await }
        })?;
        // The last rank knows the total, and that every rank's earlier calls are over.
        let (mut first, mut claimed) = ([0], Ok(()));
        if self.comm.rank() == self.comm.size() - 1 {
            let before = self.shared_pointer.advance(up_to_here as usize);
            claimed = before.map(|before| first[0] = before as u64);
        }
        (self.comm).run_collective(async |turn| agree(turn, claimed, &mut first).await)?;
        let (mut access, _) = measured?;
        access.move_to((first[0] + up_to_here - own) as usize)?;
        Ok(access)
    }

    #[inline]
    pub(crate) fn policy(&self, direction: Direction) -> Policy {
        let (hints, storage) = (self.hints.get(), &self.storage);
        let (sieves, sieving_locks) = match direction {
            Direction::Read => (hints.sieve_reads != Switch::DISABLE, false),
            Direction::Write => {
                let is_asked = hints.sieve_writes == Switch::ENABLE;
                (is_asked && storage.is_readable(), is_asked)
            }
        };
        Policy {
            maps: storage.is_local() && hints.mapping != Switch::DISABLE,
            sieves,
            locks: self.is_atomic() || sieving_locks || storage.needs_locks(),
            place: (self.comm.rank(), self.comm.size()),
        }
    }

    /// Other threads may use MPI meanwhile.
    #[inline]
    fn move_here(&self, piece: &Piece) -> Result<usize> {
        let policy = self.policy(piece.direction);
        (self.engine()).call_out(|| independent::transfer(&self.storage, policy, piece))
    }

    pub(crate) async fn move_piece(&self, piece: &Piece, thread: Thread) -> Result<usize> {
        let policy = self.policy(piece.direction);
        let is_quick = self.storage.is_local() && !policy.locks && piece.len() < WORTH_A_THREAD;
        if thread == Thread::Caller || is_quick || piece.len() == 0 {
            return self.move_here(piece);
        }
        let (storage, piece) = (self.storage.clone(), piece.clone());
        let job = move || independent::transfer(&storage, policy, &piece);
        self.worker.run(self.engine(), job).await?
    }
}
