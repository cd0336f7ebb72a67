//! Keeps CPU atomics and bulk updates of one target's memory apart.

use std::sync::atomic::{AtomicBool, Ordering};

use super::node::{Node, SlotSet};

/// Admits any number of CPU atomics to a target's memory, or one bulk update.
///
/// A rank that holds a pass only announces its atomic, in a cache line of its own. A bulk update
/// takes back all passes and waits for the announced atomics.
#[repr(C, align(128))]
pub(super) struct Turnstile {
    locked: AtomicBool,
    /// Changed only while `locked` is held.
    passes: SlotSet,
}

impl Turnstile {
    #[inline(always)]
    pub fn beside_others(&self, node: &Node, target: u32, atomic: impl FnOnce()) {
        let updating = &node.control(node.slot).updating.0;
        // SeqCst: either a bulk update sees this announcement, or this rank sees its pass gone.
        updating.store(target + 1, Ordering::SeqCst);
        if !self.passes.contains(node.slot) {
            self.fetch_pass(node, target);
        }
        atomic();
        // Release: the atomic happens before a bulk update that has waited for it.
        updating.store(0, Ordering::Release);
    }

    #[cold]
    fn fetch_pass(&self, node: &Node, target: u32) {
        let updating = &node.control(node.slot).updating.0;
        // Relaxed: the first store guards no access, and unlocking publishes the second.
        updating.store(0, Ordering::Relaxed);
        self.lock();
        self.passes.insert(node.slot);
        updating.store(target + 1, Ordering::Relaxed);
        self.unlock();
    }

    pub fn alone(&self, node: &Node, target: u32, update: impl FnOnce()) {
        self.lock();
        if !self.passes.is_empty() {
            for slot in self.passes.drain(node.members.size()) {
                let updating = &node.control(slot).updating.0;
                // SeqCst: pairs with the making and the clearing of an announcement.
                spin_until(|| updating.load(Ordering::SeqCst) != target + 1);
            }
        }
        update();
        self.unlock();
    }

    #[inline]
    fn lock(&self) {
        // Acquire: pairs with `unlock`. The relaxed look only spares the cache line.
        while self.locked.swap(true, Ordering::Acquire) {
            spin_until(|| !self.locked.load(Ordering::Relaxed));
        }
    }

    #[inline]
    fn unlock(&self) {
        self.locked.store(false, Ordering::Release);
    }
}

/// For waits on a rank that is in the middle of an update, and needs nothing but a core to end it.
fn spin_until(condition: impl Fn() -> bool) {
    const SPINS_BEFORE_YIELDING: u32 = 64;
    let mut spins = 0;
    while !condition() {
        if spins < SPINS_BEFORE_YIELDING {
            spins += 1;
            std::hint::spin_loop();
        } else {
            std::thread::yield_now();
        }
    }
}
