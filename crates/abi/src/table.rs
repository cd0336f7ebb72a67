//! Handle tables.
//!
//! The handle of an object that the program made is 32 bits, the same in every ABI and in Fortran:
//! `11`, a generation of 8 bits and an index of 22. No ABI has a predefined handle that starts with
//! `11`. Freeing advances the slot's generation, and slots wait in a queue before they are reused,
//! so a stale handle is refused until at least a quarter of a million more have been freed.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use crate::objects::Meta;

/// The two bits that mark a handle as not predefined.
pub const DYNAMIC: u32 = 0b11 << 30;
const INDEX_BITS: u32 = 22;
const INDEX_MASK: usize = (1 << INDEX_BITS) - 1;
pub const CAPACITY: usize = 1 << INDEX_BITS;
/// A freed slot is not reused until this many others wait behind it.
const QUARANTINE: usize = 1024;

pub struct Object<T> {
    pub handle: usize,
    pub value: T,
    /// Most objects never need it.
    meta: OnceCell<Rc<Meta>>,
    /// How many [removals](Table::remove) the handle outlives.
    pub pins: Cell<usize>,
}

impl<T> Object<T> {
    fn new(handle: usize, value: T) -> Rc<Self> {
        Rc::new(Self {
            handle,
            value,
            meta: OnceCell::new(),
            pins: Cell::new(0),
        })
    }

    pub fn meta(&self) -> &Rc<Meta> {
        self.meta.get_or_init(|| Rc::new(Meta::new(self.handle)))
    }

    pub fn meta_if_used(&self) -> Option<&Rc<Meta>> {
        self.meta.get()
    }
}

pub struct Table<T> {
    predefined: [OnceCell<Rc<Object<T>>>; 256],
    slots: RefCell<Vec<Option<Rc<Object<T>>>>>,
    /// The next handle of each free slot, oldest first.
    free: RefCell<VecDeque<u32>>,
}

/// Both ABIs number a kind's predefined handles in the low byte, but MPICH's pair types start
/// again from zero, with the top bit set.
#[inline(always)]
fn predefined_index(handle: usize) -> usize {
    (handle ^ (handle >> 24 & 0x80)) & 0xff
}

fn compose(generation: u8, index: usize) -> u32 {
    DYNAMIC | u32::from(generation) << INDEX_BITS | index as u32
}

impl<T> Table<T> {
    pub const fn new() -> Self {
        Self {
            predefined: [const { OnceCell::new() }; 256],
            slots: RefCell::new(Vec::new()),
            free: RefCell::new(VecDeque::new()),
        }
    }

    /// A predefined object that has been defined. It is never removed.
    #[inline(always)]
    pub fn predefined(&self, handle: usize) -> Option<&Object<T>> {
        let object = self.predefined[predefined_index(handle)].get()?;
        (object.handle == handle).then_some(object)
    }

    pub fn define(&self, handle: usize, value: T) -> &Object<T> {
        self.predefined[predefined_index(handle)].get_or_init(|| Object::new(handle, value))
    }

    #[inline]
    pub fn get(&self, handle: usize) -> Option<Rc<Object<T>>> {
        let slots = self.slots.borrow();
        let object = slots.get(handle & INDEX_MASK)?.as_ref()?;
        (object.handle == handle).then(|| object.clone())
    }

    /// An object, without counting a reference to it.
    ///
    /// # Safety
    /// The table is not changed while the result lives.
    #[inline(always)]
    pub unsafe fn peek(&self, handle: usize) -> Option<&T> {
        let object = match self.predefined(handle) {
            Some(object) => object,
            None => {
                // SAFETY: the caller's promise.
                let slots = unsafe { self.slots.try_borrow_unguarded() }.ok()?;
                let object = slots.get(handle & INDEX_MASK)?.as_deref();
                object.filter(|object| object.handle == handle)?
            }
        };
        Some(&object.value)
    }

    /// `None` if the table is full. Tables that start from different generations refuse each
    /// other's handles, which C cannot tell apart in the MPICH ABI.
    pub fn insert(&self, value: T, first_generation: u8) -> Option<Rc<Object<T>>> {
        let (mut slots, mut free) = (self.slots.borrow_mut(), self.free.borrow_mut());
        let handle = if free.len() > QUARANTINE || slots.len() == CAPACITY {
            free.pop_front()?
        } else {
            slots.push(None);
            compose(first_generation, slots.len() - 1)
        };
        let object = Object::new(handle as usize, value);
        slots[handle as usize & INDEX_MASK] = Some(object.clone());
        Some(object)
    }

    pub fn remove(&self, handle: usize) -> Option<Rc<Object<T>>> {
        let object = self.get(handle)?;
        if let Some(pins) = object.pins.get().checked_sub(1) {
            object.pins.set(pins);
            return Some(object);
        }
        let (generation, index) = ((handle >> INDEX_BITS) as u8, handle & INDEX_MASK);
        self.slots.borrow_mut()[index] = None;
        self.free
            .borrow_mut()
            .push_back(compose(generation.wrapping_add(1), index));
        Some(object)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::{Abi, constants};

    #[test]
    fn a_freed_handle_stays_invalid_while_slots_are_reused() {
        let table = Table::new();
        let stale = table.insert(0, 7).unwrap().handle;
        table.remove(stale).unwrap();
        for value in 1..250_000 {
            let handle = table.insert(value, 7).unwrap().handle;
            assert!(table.get(stale).is_none());
            assert_eq!(table.remove(handle).unwrap().value, value);
        }
        assert!(table.slots.borrow().len() <= QUARANTINE + 1);
    }

    #[test]
    fn predefined_handles_of_one_kind_never_share_a_place() {
        let kinds = [
            "Comm",
            "Datatype",
            "Errhandler",
            "Group",
            "Info",
            "Message",
            "Op",
        ];
        for abi in [Abi::Standard, Abi::Mpich] {
            let mut places = HashMap::new();
            for constant in constants::ALL {
                let is_object = kinds.contains(&constant.c_type.trim_start_matches("MPI_"))
                    && !constant.name.ends_with("_NULL");
                if let (true, Some(handle)) = (is_object, constant.get(abi)) {
                    let place = (constant.c_type, predefined_index(handle as usize));
                    assert_eq!(
                        *places.entry(place).or_insert(handle),
                        handle,
                        "{constant:?}"
                    );
                    assert_ne!(handle as u32 & DYNAMIC, DYNAMIC, "{constant:?}");
                }
            }
            assert!(places.len() > 80);
        }
    }
}
