//! The table of requests.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};
use std::rc::Rc;

use weft_datatype::Buffer;
use weft_transport::{Remote, Token};

use crate::p2p::{Charge, Envelope};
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
    /// A blocking call spins until it completes.
    pub awaited: bool,
    /// Of a receive: the pattern, and once matched the message's own.
    pub envelope: Envelope,
    pub buffer: Buffer,
    /// The length of the message, which may exceed a receive's buffer.
    pub len: usize,
    /// How much of the payload has moved.
    pub moved: usize,
    /// The request at the other end.
    pub partner: u32,
    pub registration: Option<Box<Remote>>,
    pub waiter: Option<TaskId>,
    pub comm: Option<Rc<Comm>>,
    pub extra: Option<Box<Extra>>,
}

impl Request {
    #[inline(always)]
    pub fn begin(&mut self, envelope: Envelope, buffer: Buffer) {
        self.envelope = envelope;
        // Dropped afterwards, so that the new one stays in registers.
        drop(std::mem::replace(&mut self.buffer, buffer));
    }

    /// Whether it is a send or receive with nothing to report beyond its status.
    #[inline(always)]
    pub fn ended_plainly(&self) -> bool {
        self.phase == Phase::Complete
            && self.extra.is_none()
            && !self.abandoned
            && match self.role {
                Role::Send(_) => true,
                Role::Receive => self.len <= self.buffer.len(),
                Role::Remote | Role::Other => false,
            }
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
    free: VecDeque<u32>,
    /// Tasks whose transfers have completed.
    pub woken: Vec<TaskId>,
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
        Ok(self.take_spare(role, Phase::Waiting, comm))
    }

    #[inline(always)]
    pub fn has_spare(&self) -> bool {
        self.free.len() > REUSE_DISTANCE
    }

    #[inline(always)]
    pub fn take_spare(&mut self, role: Role, phase: Phase, comm: Option<&Rc<Comm>>) -> RequestId {
        let index = self
            .free
            .pop_front()
            .expect("the caller made sure of a spare");
        let request = &mut self.slots[index as usize];
        request.phase = phase;
        request.role = role;
        request.cancelled = false;
        request.abandoned = false;
        request.awaited = false;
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
        let index = self.slots.len() as u32;
        if index >> INDEX_BITS != 0 {
            return match self.free.is_empty() {
                true => Err(error!(
                    NoMem,
                    "this rank has {index} requests, which is the limit"
                )),
                false => Ok(()),
            };
        }
        self.slots.push(Request {
            id: RequestId(index).next_generation(),
            phase: Phase::Free,
            role: Role::Other,
            cancelled: false,
            abandoned: false,
            awaited: false,
            envelope: Envelope::default(),
            buffer: empty_buffer(),
            len: 0,
            moved: 0,
            partner: 0,
            registration: None,
            waiter: None,
            comm: None,
            extra: None,
        });
        self.free.push_front(index);
        Ok(())
    }

    /// The live request with this id, if there is one.
    #[inline(always)]
    pub fn find(&mut self, id: RequestId) -> Option<&mut Request> {
        let request = self.slots.get_mut(id.index())?;
        (request.id == id && request.phase != Phase::Free).then_some(request)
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
        self.free.push_back(id.index() as u32);
        let request = &mut self[id];
        request.id = id.next_generation();
        request.phase = Phase::Free;
        if request.buffer.contiguous().is_none() {
            request.buffer = empty_buffer();
        }
        (request.comm.take(), request.extra.take())
    }

    #[inline(always)]
    pub fn complete(&mut self, id: RequestId) {
        self.activity += 1;
        let request = &mut self[id];
        request.phase = Phase::Complete;
        if request.abandoned {
            self.retire(id);
        } else if let Some(task) = request.waiter {
            request.waiter = None;
            self.woken.push(task);
        }
    }

    #[cold]
    fn retire(&mut self, id: RequestId) {
        let remains = self.remove(id);
        self.retired.push(remains);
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
