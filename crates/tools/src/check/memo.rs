//! What the checkers of two ranks tell each other.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use weft_core::{Engine, Process};

use super::agreement::{Meeting, Summary};
use super::clock::Clock;
use super::conflicts::{Access, Signal};
use super::deadlock::Probe;
use super::findings::Place;
use super::matching::Announcement;
use super::signature::Signature;

/// How many children a rank has, in the trees that meetings and probes use.
const RADIX: u32 = 8;

#[derive(Serialize, Deserialize)]
pub enum Memo {
    /// Arrives before the message that it describes.
    Message(Announcement),
    /// A receive has matched the message. A synchronous send learns the receiver's past.
    Matched {
        serial: u64,
        clock: Clock,
    },
    /// A message that was announced on this context may never come.
    Doubt {
        context: u64,
    },
    /// The sender and all ranks below it in the tree have called a collective.
    Joined(Meeting, Box<Summary>),
    /// All ranks have.
    Met {
        meeting: Meeting,
        clock: Clock,
        balanced: bool,
    },
    /// The blocks that the sender has for the receiver, in a collective that did not balance.
    Blocks(Meeting, Place, Vec<Signature>),
    /// The sender is about to write into a window of the receiver's.
    Writing,
    Accesses {
        window: u64,
        accesses: Vec<Access>,
    },
    /// The sender has opened or closed an epoch of the receiver's. `exposure` numbers a post.
    Epoch {
        window: u64,
        signal: Signal,
        exposure: u64,
        clock: Clock,
    },
    Probe(Probe),
    Locate {
        site: usize,
    },
    Located {
        site: usize,
        line: String,
    },
}

impl Memo {
    /// Whether the program's calls give rise to it, and not the search for errors in them.
    fn is_counted(&self) -> bool {
        !matches!(
            self,
            Self::Probe(_) | Self::Locate { .. } | Self::Located { .. }
        )
    }
}

pub struct Post {
    pub engine: Rc<Engine>,
    pub me: u32,
    pub sent: u64,
    pub received: u64,
    bytes: Vec<u8>,
}

impl Post {
    pub fn new(engine: &Rc<Engine>) -> Self {
        Self {
            engine: engine.clone(),
            me: engine.me().0,
            sent: 0,
            received: 0,
            bytes: Vec::new(),
        }
    }

    pub fn send(&mut self, to: u32, memo: &Memo) {
        self.sent += u64::from(memo.is_counted());
        self.bytes.clear();
        let bytes = postcard::to_extend(memo, std::mem::take(&mut self.bytes));
        self.bytes = bytes.expect("a memo is plain data");
        // The program's own calls report a peer that is lost.
        let _ = self.engine.send_memo(Process(to), &self.bytes);
    }

    pub fn take(&mut self) -> Option<(u32, Memo)> {
        let (from, bytes) = self.engine.take_memo()?;
        let memo: Memo = postcard::from_bytes(&bytes).expect("all ranks run one version");
        self.received += u64::from(memo.is_counted());
        Some((from.0, memo))
    }
}

pub fn parent_in_tree(index: u32) -> Option<u32> {
    Some(index.checked_sub(1)? / RADIX)
}

pub fn children_in_tree(index: u32, size: u32) -> std::ops::Range<u32> {
    let first = index.saturating_mul(RADIX).saturating_add(1);
    first.min(size)..first.saturating_add(RADIX).min(size)
}
