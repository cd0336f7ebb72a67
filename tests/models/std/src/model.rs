//! What a model is written with.

use std::cell::Cell;
use std::sync::Arc;

use loom::thread::{self, JoinHandle};
pub use loom::thread_local;

use crate::pool::{self, PLAINS};

/// In words. Loom's own stacks are too small for system calls and panics.
const STACK: usize = 32 << 10;

std::thread_local!(static EXECUTIONS: Cell<u64> = const { Cell::new(0) });

/// Runs `model` in every order of its threads' steps that has at most two preemptions, or four in
/// the long form, and with every stale value that the orderings allow a load to see.
pub fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    let bound = if std::env::var_os("TEST_LONG").is_some() {
        4
    } else {
        2
    };
    builder.preemption_bound.get_or_insert(bound);
    builder.max_branches = 30_000;
    let model = Arc::new(model);
    builder.check(move || {
        EXECUTIONS.set(EXECUTIONS.get() + 1);
        pool::refill();
        let model = model.clone();
        spawn(move || model()).join();
    });
    println!("{} executions", EXECUTIONS.take());
}

/// Lets a rank, which is not `Send`, move to a thread of the model.
struct Anywhere<T>(T);

// SAFETY: loom runs all of a model's threads on one real thread.
unsafe impl<T> Send for Anywhere<T> {}

pub struct Thread<T>(JoinHandle<Anywhere<T>>);

pub fn spawn<T: 'static>(work: impl FnOnce() -> T + 'static) -> Thread<T> {
    let work = Anywhere(work);
    let run = move || Anywhere({ work }.0());
    Thread(thread::Builder::new().stack_size(STACK).spawn(run).unwrap())
}

impl<T> Thread<T> {
    pub fn join(self) -> T {
        self.0.join().unwrap().0
    }
}

/// Data that is not atomic. Loom fails the model if two accesses to it race.
#[derive(Default)]
#[repr(transparent)]
pub struct Plain(Cell<u32>);

impl Plain {
    /// # Safety
    /// The four bytes are valid, began as zeros, and are only ever used through this type.
    pub unsafe fn at<'a>(place: *const u8) -> &'a Self {
        // SAFETY: the caller's promise.
        unsafe { &*place.cast() }
    }

    pub fn get(&self) -> u64 {
        let cell = PLAINS.with_borrow_mut(|pool| pool.numbered(&self.0));
        // SAFETY: loom has checked that nothing writes meanwhile.
        cell.with(|value| unsafe { *value })
    }

    pub fn set(&self, new: u64) {
        let cell = PLAINS.with_borrow_mut(|pool| pool.numbered(&self.0));
        // SAFETY: loom has checked that nothing else reads or writes meanwhile.
        cell.with_mut(|value| unsafe { *value = new });
    }

    pub fn bump(&self) {
        self.set(self.get() + 1);
    }
}
