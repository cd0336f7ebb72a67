//! Atomics that are valid as zeros and can be constants, unlike loom's, to which they pass each call.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, SeqCst};

use loom::sync::atomic::{AtomicU64 as Loom, fence};

use crate::pool::ATOMICS;

/// Marks a word that `new` made. The rest of it is its first value.
const MADE: u32 = 1 << 31;

/// One of loom's atomics, which starts as zero and so holds the distance from the first value.
/// Narrow values lie in its top bits, where they wrap as they should.
struct Word {
    loom: Rc<Loom>,
    first: u64,
}

impl Word {
    fn read(&self, order: Ordering) -> u64 {
        self.loom.load(order).wrapping_add(self.first)
    }

    /// Loom takes `SeqCst` accesses for `AcqRel` ones, so a write is followed by a fence, as on x86-64.
    fn write<T>(&self, order: Ordering, access: impl FnOnce(&Loom) -> T) -> T {
        let result = access(&self.loom);
        if order == SeqCst {
            fence(SeqCst);
        }
        result
    }

    fn change(&self, order: Ordering, access: impl FnOnce(&Loom) -> u64) -> u64 {
        self.write(order, access).wrapping_add(self.first)
    }

    fn distance(&self, value: u64) -> u64 {
        value.wrapping_sub(self.first)
    }

    fn store(&self, value: u64, order: Ordering) {
        self.write(order, |it| it.store(self.distance(value), order));
    }
}

macro_rules! atomic {
    ($name:ident, $value:ty, $bits:expr, $align:literal, $from:expr) => {
        #[repr(C, align($align))]
        pub struct $name(Cell<u32>);

        // SAFETY: loom runs all of a model's threads on one real thread.
        unsafe impl Sync for $name {}

        impl Default for $name {
            fn default() -> Self {
                Self(Cell::new(0))
            }
        }

        impl $name {
            pub const fn new(first: $value) -> Self {
                assert!((first as u64) < MADE as u64);
                Self(Cell::new(MADE | first as u32))
            }

            /// # Safety
            /// The word is valid, began as zero, and is only ever used through this type.
            pub unsafe fn from_ptr<'a>(word: *mut $value) -> &'a Self {
                // SAFETY: the caller's promise.
                unsafe { &*word.cast() }
            }

            fn raise(value: $value) -> u64 {
                (value as u64) << (u64::BITS - $bits)
            }

            fn lower(bits: u64) -> $value {
                $from(bits >> (u64::BITS - $bits))
            }

            fn word(&self) -> Word {
                ATOMICS.with_borrow_mut(|pool| match self.0.get().checked_sub(MADE) {
                    None => Word {
                        loom: pool.numbered(&self.0),
                        first: 0,
                    },
                    Some(first) => Word {
                        loom: pool.at(self.0.as_ptr().addr()),
                        first: Self::raise($from(first as u64)),
                    },
                })
            }

            pub fn load(&self, order: Ordering) -> $value {
                Self::lower(self.word().read(order))
            }

            pub fn store(&self, value: $value, order: Ordering) {
                // Loom may put a store before an exchange that did not see it, and a lock whose
                // flag is set by the one and cleared by the other would then stay taken for ever.
                match $bits {
                    1 => _ = self.swap(value, order),
                    _ => self.word().store(Self::raise(value), order),
                }
            }

            pub fn swap(&self, value: $value, order: Ordering) -> $value {
                let word = self.word();
                let new = word.distance(Self::raise(value));
                Self::lower(word.change(order, |it| it.swap(new, order)))
            }

            pub fn fetch_add(&self, value: $value, order: Ordering) -> $value {
                Self::lower(
                    self.word()
                        .change(order, |it| it.fetch_add(Self::raise(value), order)),
                )
            }

            pub fn fetch_sub(&self, value: $value, order: Ordering) -> $value {
                Self::lower(
                    self.word()
                        .change(order, |it| it.fetch_sub(Self::raise(value), order)),
                )
            }

            pub fn fetch_or(&self, value: $value, order: Ordering) -> $value {
                assert_eq!(self.word().first, 0);
                Self::lower(
                    self.word()
                        .change(order, |it| it.fetch_or(Self::raise(value), order)),
                )
            }

            pub fn fetch_and(&self, value: $value, order: Ordering) -> $value {
                assert_eq!(self.word().first, 0);
                Self::lower(
                    self.word()
                        .change(order, |it| it.fetch_and(Self::raise(value), order)),
                )
            }

            pub fn compare_exchange(
                &self,
                old: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                let word = self.word();
                let [old, new] = [old, new].map(|value| word.distance(Self::raise(value)));
                let value = |distance: u64| Self::lower(distance.wrapping_add(word.first));
                let found = word.write(success, |it| {
                    it.compare_exchange(old, new, success, failure)
                });
                found.map(value).map_err(value)
            }

            pub fn fetch_update(
                &self,
                success: Ordering,
                failure: Ordering,
                mut update: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                let mut old = self.load(failure);
                while let Some(new) = update(old) {
                    match self.compare_exchange(old, new, success, failure) {
                        Ok(old) => return Ok(old),
                        Err(found) => old = found,
                    }
                }
                Err(old)
            }
        }
    };
}

atomic!(AtomicBool, bool, 1, 4, |bits| bits != 0);
atomic!(AtomicU32, u32, u32::BITS, 4, |bits| bits as u32);
atomic!(AtomicU64, u64, u64::BITS, 8, |bits| bits);
atomic!(AtomicUsize, usize, usize::BITS, 8, |bits| bits as usize);

pub struct AtomicPtr<T>(*mut T);

impl<T> AtomicPtr<T> {
    pub const fn new(first: *mut T) -> Self {
        Self(first)
    }

    fn word(&self) -> Word {
        Word {
            loom: ATOMICS.with_borrow_mut(|pool| pool.at(std::ptr::from_ref(self).addr())),
            first: self.0 as u64,
        }
    }

    pub fn load(&self, order: Ordering) -> *mut T {
        self.word().read(order) as *mut T
    }

    pub fn store(&self, pointer: *mut T, order: Ordering) {
        self.word().store(pointer as u64, order);
    }
}
