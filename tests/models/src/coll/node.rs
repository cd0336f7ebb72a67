//! The boards on which ranks post notes.

#[path = "../../../../crates/core/src/coll/node/board.rs"]
mod board;
#[path = "../../../../crates/core/src/coll/node/run.rs"]
mod run;
#[path = "../../../../crates/core/src/coll/node/tree.rs"]
mod tree;

use std::model::{Plain, check, spawn};
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

pub(super) use board::Board;
use run::Run;
use tree::Tree;

use super::team::{Channel, Team};
use crate::Result;
use crate::engine::{Engine, Group, shared_memory};

/// The length of the notes that may lie where the other rank's did.
const ON_PALLETS: usize = 1000;

/// The engine here waits in place, so one poll ends any future.
fn finish<T>(future: impl Future<Output = Result<T>>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result.unwrap(),
        Poll::Pending => unreachable!(),
    }
}

fn begin(board: &Board, steps: usize) -> Run<'_> {
    let (engine, blocking) = (&Engine, false);
    let channel = Channel { engine, blocking };
    Team { channel, board }.run(steps, None)
}

/// A collective of one step, in which `writers` post and all others read.
fn share(board: &Board, writers: std::ops::Range<u32>, len: usize) {
    let run = begin(board, 1);
    let step = run.next_step();
    if writers.contains(&board.me) {
        let on_pallets = len == ON_PALLETS;
        let draft = board.draft(step, len, on_pallets);
        let draft = draft.unwrap_or_else(|_| finish(run.draft(step, len)));
        // SAFETY: the models put nothing else into notes.
        unsafe { Plain::at(draft.span.start) }.set(step);
        run.post(draft, board.others());
    }
    for writer in writers.filter(|&writer| writer != board.me) {
        let note = finish(run.await_note(step, writer));
        // SAFETY: as above.
        let data = unsafe { Plain::at(note.start) };
        assert_eq!((data.get(), note.len), (step, len));
    }
}

/// Rank 0 runs `prelude`, and then both ranks run `program` at once.
fn on_a_pair(prelude: fn(&Board), program: fn(&Board)) {
    check(move || {
        let memory = shared_memory(Board::region_len(2));
        let boards = [0, 1].map(|me| Board::new(&Engine, memory(), &Group(2), me, Rc::default()));
        prelude(&boards[0]);
        let [root, other] = boards;
        let other = spawn(move || program(&other));
        program(&root);
        other.join();
    });
}

pub fn a_pair_reuses_its_tiny_slots() {
    on_a_pair(
        |_| {},
        |board| {
            [0..1, 1..2, 0..1]
                .into_iter()
                .for_each(|it| share(board, it, 8))
        },
    );
    on_a_pair(
        |board| share(board, 0..1, 8),
        |board| {
            (0..2 + board.me).for_each(|_| share(board, 0..1, 8));
        },
    );
}

pub fn a_root_that_runs_ahead_overwrites_no_unread_slot() {
    on_a_pair(
        |_| {},
        |board| {
            share(board, 0..1, 16);
            // A lap of the slots, in steps that have no notes.
            drop(begin(board, 255));
            share(board, 0..1, 16);
        },
    );
}

pub fn a_root_that_runs_ahead_overwrites_no_unread_note() {
    fn one_note(board: &Board) {
        share(board, 0..1, Board::LONGEST_NOTE);
    }
    let fill_ring = |board: &Board| (0..4).for_each(|_| one_note(board));
    on_a_pair(fill_ring, |board| {
        (0..1 + 4 * board.me).for_each(|_| one_note(board))
    });
}

pub fn a_pair_passes_pallets_back_and_forth() {
    on_a_pair(
        |_| {},
        |board| (0..2).for_each(|_| share(board, 0..2, ON_PALLETS)),
    );
}
