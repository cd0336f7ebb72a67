//! The locks of a window on a node.

#![allow(dead_code, reason = "the models use a part of each file")]

#[path = "../../../crates/core/src/rma/fair_lock.rs"]
mod fair_lock;
#[path = "../../../crates/core/src/rma/node.rs"]
mod node;
#[path = "../../../crates/core/src/rma/turnstile.rs"]
mod turnstile;

use std::model::{Plain, Thread, check, spawn};
use std::rc::Rc;

use fair_lock::{FairLock, Mode};
use node::{Node, Pages};

use crate::engine::{Group, shared_memory, spin_until};

/// Takes the lock as a rank does, and reads or writes what it guards.
fn hold(lock: &FairLock, mode: Mode, data: &Plain) {
    if !lock.try_acquire(mode) {
        let ticket = lock.request(mode);
        spin_until(|| lock.is_turn_of(ticket));
    }
    match mode {
        Mode::Reader => _ = data.get(),
        _ => data.bump(),
    }
    lock.release(mode);
}

pub fn conflicting_holders_never_overlap() {
    use Mode::{CoWriter, Reader, Writer};
    for modes in [
        [[Writer, Reader], [Reader, Writer]],
        [[CoWriter, Reader], [Reader, Reader]],
    ] {
        check(move || {
            let shared = Rc::new((FairLock::default(), Plain::default()));
            let ranks = modes.map(|modes| {
                let shared = shared.clone();
                spawn(move || {
                    modes
                        .into_iter()
                        .for_each(|mode| hold(&shared.0, mode, &shared.1))
                })
            });
            ranks.into_iter().for_each(Thread::join);
            let writes = modes.as_flattened().iter().filter(|&&mode| mode != Reader);
            assert_eq!(shared.1.get(), writes.count() as u64);
        });
    }
}

pub fn a_waiter_sees_the_release_or_is_woken() {
    check(|| {
        let lock = Rc::new(FairLock::default());
        assert!(lock.try_acquire(Mode::Writer));
        let same = lock.clone();
        let waiter = spawn(move || {
            let ticket = same.request(Mode::Reader);
            same.waiters.insert(1);
            same.is_turn_of(ticket)
        });
        lock.release(Mode::Writer);
        let is_woken = !lock.waiters.is_empty() && lock.waiters.drain(2).eq([1]);
        assert!(waiter.join() || is_woken);
    });
}

/// Atomics may overlap each other, so here they read, and a bulk update writes.
pub fn a_bulk_update_runs_alone() {
    check(|| {
        let (memory, data) = (
            shared_memory(Node::header_len(2)),
            Rc::new(Plain::default()),
        );
        let ranks = [0, 1].map(|slot| {
            let (node, data) = (
                Node::new(Group(2), slot, Pages::Shared(memory())),
                data.clone(),
            );
            spawn(move || {
                let turnstile = &node.control(0).turnstile;
                for is_bulk in [[false, false, true], [true, false, true]][slot as usize] {
                    match is_bulk {
                        true => turnstile.alone(&node, 0, || data.bump()),
                        false => turnstile.beside_others(&node, 0, || _ = data.get()),
                    }
                }
            })
        });
        ranks.into_iter().for_each(Thread::join);
        assert_eq!(data.get(), 3);
    });
}
