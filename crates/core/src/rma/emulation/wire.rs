//! The emulation's messages. A header's key names the window, and its tag holds a [`Kind`].

use bytemuck::{Pod, Zeroable};
use weft_datatype::{Basic, Builtin};

use crate::rma::Update;
use crate::rma::passive::Claim;

/// A step of synchronisation. Commands that travel with it run first, and get no reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Posted,
    Completed,
    Lock(Claim),
    Granted(Claim),
    Unlock(Claim),
    WantKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Commands, which fetch `reply_len` bytes in all.
    Batch {
        reply_len: u32,
    },
    /// The fetched bytes of the oldest unanswered batch, then a byte that is 1 if any of its
    /// commands was refused.
    Reply,
    /// The registration of the sender's memory.
    Key,
    Signal(Signal),
}

impl Kind {
    #[inline]
    pub fn tag(self) -> u32 {
        let (code, argument) = match self {
            Self::Batch { reply_len } => (0, reply_len),
            Self::Reply => (1, 0),
            Self::Signal(Signal::Posted) => (2, 0),
            Self::Signal(Signal::Completed) => (3, 0),
            Self::Signal(Signal::Lock(claim)) => (4, claim as u32),
            Self::Signal(Signal::Granted(claim)) => (5, claim as u32),
            Self::Signal(Signal::Unlock(claim)) => (6, claim as u32),
            Self::Signal(Signal::WantKey) => (7, 0),
            Self::Key => (8, 0),
        };
        argument << u8::BITS | code
    }

    #[inline]
    pub fn from_tag(tag: u32) -> Option<Self> {
        let argument = tag >> u8::BITS;
        let claim = || Claim::ALL.get(argument as usize).copied();
        Some(match tag as u8 {
            0 => Self::Batch {
                reply_len: argument,
            },
            1 => Self::Reply,
            2 => Self::Signal(Signal::Posted),
            3 => Self::Signal(Signal::Completed),
            4 => Self::Signal(Signal::Lock(claim()?)),
            5 => Self::Signal(Signal::Granted(claim()?)),
            6 => Self::Signal(Signal::Unlock(claim()?)),
            7 => Self::Signal(Signal::WantKey),
            8 => Self::Key,
            _ => return None,
        })
    }
}

/// What a command does.
#[derive(Clone)]
pub enum Verb {
    /// Carries the next part of an encoded target buffer, whose whole length stands in place of
    /// an offset.
    Describe,
    Put,
    Get,
    Update {
        update: Update,
        fetch: bool,
    },
}

impl Verb {
    /// The bytes that follow a command on `len` bytes of the target.
    #[inline]
    pub fn payload_len(&self, len: usize) -> usize {
        match self {
            Self::Describe | Self::Put => len,
            Self::Get => 0,
            Self::Update { update, .. } => update.operand_len(len),
        }
    }

    /// The bytes that such a command adds to the reply.
    #[inline]
    pub fn reply_len(&self, len: usize) -> usize {
        match self {
            Self::Get | Self::Update { fetch: true, .. } => len,
            _ => 0,
        }
    }

    /// An operation is cut into commands only at multiples of this.
    #[inline]
    pub fn granule(&self) -> usize {
        match self {
            Self::Update { update, .. } => update.element(),
            _ => 1,
        }
    }
}

const DESCRIBE: u8 = 0;
const PUT: u8 = 1;
const GET: u8 = 2;
const ACCUMULATE: u8 = 3;
const GET_ACCUMULATE: u8 = 4;
const COMPARE_AND_SWAP: u8 = 5;

/// Where in the target a command acts.
#[derive(Clone, Copy)]
pub enum Address {
    /// From this byte of the window on.
    Plain(usize),
    /// At the start of the buffer described last, shifted by this many bytes.
    Shifted(isize),
    /// From this packed byte on, in the same buffer as the command before.
    Continued(usize),
}

/// The head of a command. Its payload follows at once.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Command {
    verb: u8,
    op: u8,
    basic: u8,
    addressing: u8,
    pub len: u32,
    position: u64,
}

impl Command {
    pub const SIZE: usize = size_of::<Self>();

    #[inline]
    pub fn new(verb: &Verb, address: Address, len: usize) -> Self {
        let (addressing, position) = match address {
            Address::Plain(offset) => (0, offset as u64),
            Address::Shifted(shift) => (1, shift as u64),
            Address::Continued(offset) => (2, offset as u64),
        };
        let (verb, op, basic) = match verb {
            Verb::Describe => (DESCRIBE, 0, 0),
            Verb::Put => (PUT, 0, 0),
            Verb::Get => (GET, 0, 0),
            Verb::Update { update, fetch } => {
                let verb = match (update.conditional, fetch) {
                    (true, _) => COMPARE_AND_SWAP,
                    (false, true) => GET_ACCUMULATE,
                    (false, false) => ACCUMULATE,
                };
                (verb, update.op as u8, update.basic as u8)
            }
        };
        Self {
            verb,
            op,
            basic,
            addressing,
            len: len as u32,
            position,
        }
    }

    #[inline]
    pub fn address(&self) -> Address {
        match self.addressing {
            0 => Address::Plain(self.position as usize),
            1 => Address::Shifted(self.position as isize),
            _ => Address::Continued(self.position as usize),
        }
    }

    /// `None` unless the command is one that an origin could have written.
    #[inline]
    pub fn verb(&self) -> Option<Verb> {
        let basic = || Basic::ALL.get(usize::from(self.basic)).copied();
        let len = self.len as usize;
        Some(match self.verb {
            DESCRIBE => Verb::Describe,
            PUT => Verb::Put,
            GET => Verb::Get,
            ACCUMULATE | GET_ACCUMULATE => {
                let update =
                    Update::new(*Builtin::ALL.get(usize::from(self.op))?, basic()?).ok()?;
                let whole = len == update.element() || len.is_multiple_of(update.element());
                whole.then_some(Verb::Update {
                    update,
                    fetch: self.verb == GET_ACCUMULATE,
                })?
            }
            COMPARE_AND_SWAP => {
                let update = Update::compare_and_swap(basic()?).ok()?;
                (len == update.element()).then_some(Verb::Update {
                    update,
                    fetch: true,
                })?
            }
            _ => return None,
        })
    }
}
