//! Loom's objects for one execution, which words of memory take as they are first used.
//!
//! They are all made at the start, because loom counts the making of an object as a write to it.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU64;

const SIZE: usize = 384;

pub struct Pool<T> {
    objects: Vec<Rc<T>>,
    taken: u32,
    by_address: HashMap<usize, Cell<u32>>,
}

thread_local! {
    // Loom runs all of a model's threads on one real thread.
    pub static ATOMICS: RefCell<Pool<AtomicU64>> = RefCell::new(Pool::of(0));
    pub static PLAINS: RefCell<Pool<UnsafeCell<u64>>> = RefCell::new(Pool::of(0));
}

pub fn refill() {
    ATOMICS.set(Pool::of(SIZE));
    PLAINS.set(Pool::of(SIZE));
}

impl<T: Default> Pool<T> {
    fn of(size: usize) -> Self {
        Self {
            objects: (0..size).map(|_| Rc::default()).collect(),
            taken: 0,
            by_address: HashMap::new(),
        }
    }

    /// The object of a word that began as zero, and now holds the object's number. So every mapping
    /// of the word leads to the same one.
    pub fn numbered(&mut self, number: &Cell<u32>) -> Rc<T> {
        if number.get() == 0 {
            self.taken += 1;
            number.set(self.taken);
        }
        self.objects[number.get() as usize - 1].clone()
    }

    /// The object of a word that has only this address.
    pub fn at(&mut self, address: usize) -> Rc<T> {
        let number = self.by_address.remove(&address).unwrap_or_default();
        let object = self.numbered(&number);
        self.by_address.insert(address, number);
        object
    }
}
