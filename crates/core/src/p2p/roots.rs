//! Finds a broadcast whose ranks name different roots, at no cost in messages while all is well.
//!
//! A rank that has waited long for its parent asks it. Messages between two ranks keep their order,
//! so a denial that finds the receive still posted means that the data will never come.

use super::{Envelope, Exchange, wire};
use crate::{Context, Engine, Process, error};

const PLACES: usize = 64;
/// Tags count the calls in their low bits, and tell the lanes apart by those above.
pub(crate) const CALL_BITS: u32 = 29;

#[derive(Clone, Copy)]
struct Broadcast {
    context: u64,
    tag: i32,
    root: u32,
}

/// The latest short broadcast of some lanes. A question about any other gets no answer.
pub(super) struct Roots([Option<Broadcast>; PLACES]);

impl Default for Roots {
    fn default() -> Self {
        Self([None; PLACES])
    }
}

impl Roots {
    fn place(&mut self, context: u64, tag: i32) -> &mut Option<Broadcast> {
        &mut self.0[((context >> 1) as usize ^ (tag >> CALL_BITS) as usize) % PLACES]
    }

    /// Whether this rank has gone past the call, or has given it another root.
    fn denies(&mut self, call: Envelope, root: u32) -> bool {
        self.place(call.context, call.tag).is_some_and(|latest| {
            // The counts wrap, so the sign of their distance is that of its top bit.
            let calls_since = latest.tag.wrapping_sub(call.tag) << (i32::BITS - CALL_BITS);
            (latest.context, latest.tag >> CALL_BITS) == (call.context, call.tag >> CALL_BITS)
                && (calls_since > 0 || calls_since == 0 && latest.root != root)
        })
    }
}

impl Exchange {
    pub(super) fn answer_about_root(&mut self, call: Envelope, root: u32) {
        if self.roots.denies(call, root) {
            self.note(call.process(), call.header(wire::OTHER_ROOT), &[]);
        }
    }

    pub(super) fn give_up_broadcast(&mut self, call: Envelope) {
        if let Some(receive) = self.posted.take(call) {
            let failure = error!(Root, "the ranks do not all give the same root");
            self.requests.conclude(receive, Err(failure));
        }
    }
}

impl Engine {
    pub(crate) fn note_root(&self, Context(context): Context, tag: i32, root: u32) {
        *self.exchange.borrow_mut().roots.place(context, tag) =
            Some(Broadcast { context, tag, root });
    }

    /// If `parent` denies the root, the receive from it fails.
    pub(crate) fn ask_about_root(&self, context: Context, parent: Process, tag: i32, root: u32) {
        let question = Envelope::new(context, parent, tag).header(wire::ASK_ROOT);
        self.exchange
            .borrow_mut()
            .note(parent, question, &root.to_le_bytes());
    }
}
