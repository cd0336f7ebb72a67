//! The table of requests.

use std::ops::{Index, IndexMut};
use std::rc::Rc;

use weft_datatype::Buffer;
use weft_transport::{Remote, Token};

use super::lists::KnownLists;
use crate::p2p::{Charge, Envelope, PartitionedReceive, PartitionedSend, Way};
use crate::progress::{Task, TaskId};
use crate::{Comm, Error, Mode, Result, Status, error};

const INDEX_BITS: u32 = 22;
const ID_BITS: u32 = 30;
/// A freed slot waits for this many others, so a stale id is recognised for over 8,000 requests.
const REUSE_DISTANCE: usize = 32;

/// Names a request: a slot, and above it a generation that is never zero. It fits in 30 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Default)]
pub struct RequestId(u32);

impl RequestId {
    #[inline(always)]
    pub fn to_bits(self) -> u32 {
        self.0
    }

    /// Any bits are safe: an id is checked where it is used.
    #[inline(always)]
    pub fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    pub(crate) fn token(self) -> Token {
        Token(self.0)
    }

    #[inline(always)]
    fn index(self) -> usize {
        (self.0 & ((1 << INDEX_BITS) - 1)) as usize
    }

    #[inline(always)]
    fn next_generation(self) -> Self {
        let next = self.0 + (1 << INDEX_BITS);
        Self(if next >> ID_BITS == 0 {
            next
        } else {
            self.index() as u32 | 1 << INDEX_BITS
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Send(Mode),
    Receive,
    /// A put, get or atomic.
    Remote,
    /// Completed by a task or by hand.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Free,
    Inactive,
    /// Nothing has left or matched yet.
    Waiting,
    /// A send whose receiver knows of it, and has yet to answer.
    Offered,
    /// Matched, with the payload on its way.
    Moving,
    Complete,
}

/// How a persistent request starts.
#[derive(Clone)]
pub enum Recipe {
    Send(Envelope, Buffer, Mode),
    Receive(Envelope, Buffer),
    /// With `MPI_PROC_NULL` at the other end.
    Nothing,
    Task(Rc<dyn Fn() -> Task>),
    PartitionedSend(Rc<PartitionedSend>),
    PartitionedReceive(Rc<PartitionedReceive>),
}

/// Who hears that a request has completed.
#[derive(Clone, Copy)]
pub enum Waiter {
    Task(TaskId),
    /// The search of the long list with this number, which saw the request at this place.
    List(u8, u32),
}

/// What few requests need.
#[derive(Default)]
pub struct Extra {
    pub recipe: Option<Recipe>,
    pub error: Option<Error>,
    /// In place of the status that the request's own fields give.
    pub status: Option<Status>,
    /// The payload, where the user's buffer had to be given back.
    pub copy: Box<[u8]>,
    /// The send and the receive of a send-receive.
    pub halves: Option<[RequestId; 2]>,
    /// What it takes up of the buffer attached for buffered sends.
    pub charge: Option<Charge>,
}

pub struct Request {
    id: RequestId,
    pub phase: Phase,
    pub role: Role,
    pub cancelled: bool,
    /// Nobody will ask for its result.
    pub abandoned: bool,
    /// Of a send: how it travels if it is long.
    pub way: Way,
    /// A call is waiting for it, and will not return before it completes.
    pub is_awaited: bool,
    /// Of a send: its call waits for nothing else.
    pub is_blocking: bool,
    /// Of a receive: the pattern, and once matched the message's own.
    pub envelope: Envelope,
    pub buffer: Buffer,
    /// The length of the message, which may exceed a receive's buffer.
    pub len: usize,
    /// How much of the payload has moved.
    pub moved: usize,
    /// The request at the other end. Of a free slot, the next free one.
    pub partner: u32,
    pub registration: Option<Box<Remote>>,
    pub waiter: Option<Waiter>,
    pub comm: Option<Rc<Comm>>,
    pub extra: Option<Box<Extra>>,
}

impl Request {
    #[inline(always)]
    pub fn begin(&mut self, envelope: Envelope, buffer: Buffer) {
        self.envelope = envelope;
        self.release_layout();
        // What it replaces owns nothing now.
        std::mem::forget(std::mem::replace(&mut self.buffer, buffer));
    }

    #[inline(always)]
    fn release_layout(&mut self) {
        #[cold]
        fn empty(buffer: &mut Buffer) {
            *buffer = empty_buffer();
        }
        if self.buffer.contiguous().is_none() {
            empty(&mut self.buffer);
        }
    }

    /// Whether it is a send or receive with nothing to report beyond its status.
    #[inline(always)]
    pub fn ended_plainly(&self) -> bool {
        self.phase == Phase::Complete
            && self.extra.is_none()
            && !self.abandoned
            && if self.role == Role::Receive {
                self.len <= self.buffer.len()
            } else {
                matches!(self.role, Role::Send(_))
            }
    }

    /// Forgets how a persistent request ended, as it starts again.
    #[inline(always)]
    pub fn renew(&mut self, phase: Phase) {
        if let Some(extra) = &mut self.extra {
            (extra.error, extra.status) = (None, None);
        }
        (self.phase, self.cancelled, self.len) = (phase, false, 0);
        self.is_awaited = false;
    }

    #[inline(always)]
    pub fn recipe(&self) -> Option<&Recipe> {
        self.extra.as_ref()?.recipe.as_ref()
    }

    pub fn is_partitioned(&self) -> bool {
        matches!(
            self.recipe(),
            Some(Recipe::PartitionedSend(_) | Recipe::PartitionedReceive(_))
        )
    }

    pub fn extra(&mut self) -> &mut Extra {
        self.extra.get_or_insert_default()
    }

    #[inline(always)]
    pub fn is_persistent(&self) -> bool {
        self.extra
            .as_ref()
            .is_some_and(|extra| extra.recipe.is_some())
    }

    /// How many bytes a matched receive takes.
    #[inline(always)]
    pub fn accepted(&self) -> usize {
        self.len.min(self.buffer.len())
    }
}

/// What a request held, to be dropped where the engine is not borrowed.
pub type Remains = (Option<Rc<Comm>>, Option<Box<Extra>>);

#[derive(Default)]
pub struct Requests {
    slots: Vec<Request>,
    /// The free slots, chained from the oldest to the newest. Once there are slots, some are free.
    oldest_free: u32,
    newest_free: u32,
    free: usize,
    /// Tasks whose transfers have completed.
    pub woken: Vec<TaskId>,
    pub lists: KnownLists,
    pub retired: Vec<Remains>,
    /// Grows with every completion, and with every other sign of life.
    pub activity: u64,
}

impl Requests {
    /// A new request, waiting.
    #[inline(always)]
    pub fn create(&mut self, role: Role, comm: Option<&Rc<Comm>>) -> Result<RequestId> {
        if !self.has_spare() {
            self.grow()?;
        }
        // SAFETY: there was a spare, or one was made.
        Ok(unsafe { self.take_spare(role, Phase::Waiting, comm) })
    }

    #[inline(always)]
    pub fn has_spare(&self) -> bool {
        self.free > REUSE_DISTANCE
    }

    /// # Safety
    /// [`has_spare`](Self::has_spare) holds.
    #[inline(always)]
    pub unsafe fn take_spare(
        &mut self,
        role: Role,
        phase: Phase,
        comm: Option<&Rc<Comm>>,
    ) -> RequestId {
        debug_assert!(self.has_spare());
        self.free -= 1;
        // SAFETY: the chain holds only indexes of slots, and the caller found it not empty.
        let request = unsafe { self.slots.get_unchecked_mut(self.oldest_free as usize) };
        self.oldest_free = request.partner;
        request.phase = phase;
        request.role = role;
        request.cancelled = false;
        request.abandoned = false;
        (request.is_awaited, request.is_blocking) = (false, false);
        request.waiter = None;
        if role == Role::Receive {
            request.len = 0;
        }
        if comm.is_some() {
            // A free slot holds no communicator, so there is nothing to drop.
            std::mem::forget(std::mem::replace(&mut request.comm, comm.cloned()));
        }
        request.id
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        while !self.has_spare() {
            let live = self.len();
            if self.slots.len() >> INDEX_BITS != 0 {
                return Err(error!(
                    NoMem,
                    "this rank has {live} requests, which is the limit"
                ));
            }
            self.add_slot();
        }
        Ok(())
    }

    fn add_slot(&mut self) {
        let index = self.slots.len() as u32;
        self.slots.push(Request {
            id: RequestId(index).next_generation(),
            phase: Phase::Free,
            role: Role::Other,
            cancelled: false,
            abandoned: false,
            way: Way::Fetch,
            is_awaited: false,
            is_blocking: false,
            envelope: Envelope::default(),
            buffer: empty_buffer(),
            len: 0,
            moved: 0,
            partner: std::mem::replace(&mut self.oldest_free, index),
            registration: None,
            waiter: None,
            comm: None,
            extra: None,
        });
        self.free += 1;
    }

    /// The live request with this id, if there is one.
    #[inline(always)]
    pub fn find(&mut self, id: RequestId) -> Option<&mut Request> {
        let request = self.slots.get_mut(id.index())?;
        (request.id == id && request.phase != Phase::Free).then_some(request)
    }

    pub fn len(&self) -> usize {
        self.slots.len() - self.free
    }

    pub fn live(&self) -> impl Iterator<Item = (RequestId, &Request)> {
        let live = self
            .slots
            .iter()
            .filter(|request| request.phase != Phase::Free);
        live.map(|request| (request.id, request))
    }

    #[inline(always)]
    pub fn remove(&mut self, id: RequestId) -> Remains {
        let index = id.index() as u32;
        let newest = std::mem::replace(&mut self.newest_free, index);
        self[RequestId(newest)].partner = index;
        self.free += 1;
        let request = &mut self[id];
        request.id = id.next_generation();
        request.phase = Phase::Free;
        request.release_layout();
        (request.comm.take(), request.extra.take())
    }

    #[inline(always)]
    pub fn complete(&mut self, id: RequestId) {
        self.activity += 1;
        let request = &mut self[id];
        request.phase = Phase::Complete;
        if request.abandoned || request.waiter.is_some() {
            self.hand_on(id);
        }
    }

    /// Frees a completed request that nobody will ask for, or tells its waiter.
    #[inline(never)]
    fn hand_on(&mut self, id: RequestId) {
        if self[id].abandoned {
            let remains = self.remove(id);
            self.retired.push(remains);
            return;
        }
        match self[id].waiter.take() {
            Some(Waiter::Task(task)) => self.woken.push(task),
            Some(Waiter::List(list, place)) => self.lists.note_completion(list, place),
            None => {}
        }
    }

    /// Completes a request with a task's result, or with a failure.
    pub fn conclude(&mut self, id: RequestId, result: Result<Status>) {
        match result {
            Ok(Status::EMPTY) => {}
            Ok(status) => self[id].extra().status = Some(status),
            Err(error) => self[id].extra().error = Some(error),
        }
        self.complete(id);
    }
}

#[inline(always)]
fn empty_buffer() -> Buffer {
    Buffer::bytes(std::ptr::dangling(), 0)
}

/// For ids that the engine itself holds, and so are live.
impl Index<RequestId> for Requests {
    type Output = Request;

    #[inline(always)]
    fn index(&self, id: RequestId) -> &Request {
        &self.slots[id.index()]
    }
}

impl IndexMut<RequestId> for Requests {
    #[inline(always)]
    fn index_mut(&mut self, id: RequestId) -> &mut Request {
        &mut self.slots[id.index()]
    }
}
