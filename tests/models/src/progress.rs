//! The biased lock.

#[allow(dead_code, reason = "the models use a part of it")]
#[path = "../../../crates/core/src/progress/gate.rs"]
mod gate;

use std::model::{Plain, check, spawn};
use std::rc::Rc;

use gate::Gate;

mod system {
    use std::cell::Cell;
    use std::sync::atomic::{Ordering, fence};

    std::model::thread_local!(static NUMBER: Cell<usize> = Cell::new(1));

    pub fn act_as_thread(number: usize) {
        NUMBER.with(|it| it.set(number));
    }

    pub fn current_thread() -> usize {
        NUMBER.with(Cell::get)
    }

    pub fn can_fence_other_threads() -> bool {
        true
    }

    /// Pairs with the compiler fence, which is a real one in the models.
    pub fn fence_other_threads() {
        fence(Ordering::SeqCst);
    }
}

/// Threads 1 and 2 both run `visit`, which counts `counts` while it is inside.
fn race(gate: Rc<Gate>, counts: u64, visit: fn(&Gate, &Plain)) {
    let count = Rc::new(Plain::default());
    let other = (gate.clone(), count.clone());
    let other = spawn(move || {
        system::act_as_thread(2);
        visit(&other.0, &other.1);
    });
    system::act_as_thread(1);
    visit(&gate, &count);
    other.join();
    assert_eq!(count.get(), 2 * counts);
}

fn biased_gate() -> Rc<Gate> {
    let gate = Rc::new(Gate::new());
    drop(gate.enter());
    assert!(!gate.is_shared());
    gate
}

pub fn the_bias_is_revoked_during_nested_stays() {
    check(|| {
        race(biased_gate(), 3, |gate, count| {
            let _outer = gate.enter();
            count.bump();
            let inner = gate.enter();
            gate.outside(|| ());
            count.bump();
            drop(inner);
            count.bump();
        });
    });
}

pub fn the_bias_moves_while_its_last_owner_enters() {
    let gate_after = |visits| {
        let gate = biased_gate();
        system::act_as_thread(2);
        let is_still_shared = |_: &u32| {
            drop(gate.enter());
            gate.is_shared()
        };
        let made = (0..visits).take_while(is_still_shared).count() as u32;
        (gate, made)
    };
    static STREAK: std::sync::OnceLock<u32> = std::sync::OnceLock::new();
    check(move || _ = STREAK.set(gate_after(u32::MAX).1));
    check(move || {
        race(gate_after(*STREAK.wait()).0, 2, |gate, count| {
            for _ in 0..2 {
                let _inside = gate.enter();
                count.bump();
            }
        });
    });
}
