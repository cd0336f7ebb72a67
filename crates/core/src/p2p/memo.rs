//! Memos: what a tool on one rank tells the same tool on another, beside the program's messages.
//!
//! They have any length, keep their order, and need no receive and no credit.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use weft_transport::Header;

use super::wire;
use crate::request::{Phase, Role};
use crate::{Engine, Process, RequestId, Result};

#[derive(Default)]
pub(super) struct Memos {
    begun: FxHashMap<Process, Vec<u8>>,
    whole: VecDeque<(Process, Vec<u8>)>,
}

impl Memos {
    #[cold]
    pub fn accept(&mut self, from: Process, header: Header, piece: &[u8]) {
        let mut memo = self.begun.remove(&from).unwrap_or_default();
        memo.extend_from_slice(piece);
        if memo.len() as u64 >= header.key {
            self.whole.push_back((from, memo));
        } else {
            self.begun.insert(from, memo);
        }
    }
}

impl Engine {
    /// Sends a memo that is not empty, now or as soon as there is room. It does not poll.
    pub fn send_memo(&self, to: Process, memo: &[u8]) -> Result<()> {
        let header = wire::header(wire::MEMO, 0, memo.len() as u64);
        for piece in memo.chunks(self.max_active_len(to)?) {
            self.exchange.borrow_mut().note(to, header, piece);
        }
        self.hand_over_deferred();
        Ok(())
    }

    /// Whether every memo to a peer will arrive before a message that is sent now.
    pub fn memos_have_left(&self, to: Process) -> bool {
        let mut exchange = self.exchange.borrow_mut();
        (exchange.partners.get(to)).is_none_or(|partner| partner.notes.is_empty())
    }

    /// The oldest memo that has arrived, and its sender.
    pub fn take_memo(&self) -> Option<(Process, Vec<u8>)> {
        self.exchange.borrow_mut().memos.whole.pop_front()
    }

    /// The sender and the tag of the message that a receive has matched, if it has.
    pub fn matched_by(&self, id: RequestId) -> Option<(Process, i32)> {
        let mut exchange = self.exchange.borrow_mut();
        let request = exchange.requests.find(id)?;
        let is_matched = matches!(request.phase, Phase::Moving | Phase::Complete);
        (request.role == Role::Receive && is_matched && !request.cancelled)
            .then(|| (request.envelope.process(), request.envelope.tag))
    }
}
