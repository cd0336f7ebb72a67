//! The tool information interface, `MPI_T` (MPI 5.0, 16.3).
//!
//! Its calls return codes of their own, and ignore an output whose pointer is null.

pub mod category;
pub mod control;
pub mod event;
pub mod listener;
pub mod performance;

use std::cell::Cell;

use weft_datatype::Basic;

use crate::bodies::lifecycle::THREAD_LEVELS;
use crate::prelude::*;
use crate::table::Object;

/// How many more times the interface was initialized than finalized.
static USERS: Gated<Cell<usize>> = Gated::new(Cell::new(0));

/// The error that makes the call return `code`.
fn refuse(call: &Call, code: &Constant) -> Error {
    call.fail_with(call.value(code));
    error!(Other, "{}", code.name)
}

fn require_started(call: &Call) -> Result<()> {
    match USERS.get(call).get() {
        0 => Err(refuse(call, MPI_T_ERR_NOT_INITIALIZED)),
        _ => Ok(()),
    }
}

pub fn init(call: &Call, required: Int) -> Result<&'static Constant> {
    let level = THREAD_LEVELS.into_iter().find(|level| required.is(level));
    let level = level.ok_or_else(|| refuse(call, MPI_T_ERR_INVALID))?;
    USERS.get(call).update(|users| users + 1);
    Ok(level)
}

pub fn finalize(call: &Call) -> Result<()> {
    require_started(call)?;
    if USERS.get(call).get() == 1 {
        listener::dismiss_all(call);
    }
    USERS.get(call).update(|users| users.saturating_sub(1));
    Ok(())
}

/// The number of variables, events or the like, which never changes.
pub fn constant(call: &Call, value: usize) -> Result<usize> {
    require_started(call).map(|()| value)
}

fn entry<'a, T>(call: &Call, list: &'a [T], index: Int) -> Result<&'a T> {
    require_started(call)?;
    let found = index.get().ok().and_then(|index: usize| list.get(index));
    found.ok_or_else(|| refuse(call, MPI_T_ERR_INVALID_INDEX))
}

fn index_of<T>(call: &Call, list: &[T], is_it: impl Fn(&T) -> bool) -> Result<usize> {
    require_started(call)?;
    let found = list.iter().position(is_it);
    found.ok_or_else(|| refuse(call, MPI_T_ERR_INVALID_NAME))
}

/// Returns a string as MPI 5.0, 16.3.3 says: as much as fits, and the room that all of it needs.
fn give_text(text: &str, buffer: Text, len: IntPlace) -> Result<()> {
    if len.require().is_err() {
        return Ok(());
    }
    if !buffer.is_null() {
        buffer.write(text, len.get()?)?;
    }
    len.set(text.len() + 1)
}

fn give(value: impl IntegerResult, place: IntPlace) -> Result<()> {
    place.require().map_or(Ok(()), |()| place.set(value))
}

fn give_object<T: Kind>(value: T, place: HandlePlace<T>) -> Result<()> {
    place.require().map_or(Ok(()), |()| value.store(&place))
}

fn give_type(basic: Basic, place: HandlePlace<Datatype>) -> Result<()> {
    give_object(Datatype::basic(basic), place)
}

fn give_token(token: usize, place: Address) -> Result<()> {
    (place.require()).map_or(Ok(()), |()| RawHandle(token).store(&place))
}

impl Output<Address> for RawHandle {
    fn store(self, place: &Address) -> Result<()> {
        place.store(std::ptr::without_provenance_mut::<u8>(self.0))
    }
}

/// The objects behind one kind of this interface's handles.
struct Tokens<T> {
    table: Gated<Table<T>>,
    /// What a bad handle returns.
    invalid: &'static Constant,
    /// Differs between kinds, so that they refuse each other's handles.
    first_generation: u8,
}

impl<T> Tokens<T> {
    const fn new(invalid: &'static Constant, first_generation: u8) -> Self {
        Self {
            table: Gated::new(Table::new()),
            invalid,
            first_generation,
        }
    }

    fn insert(&'static self, call: &Call, value: T) -> Result<Rc<Object<T>>> {
        require_started(call)?;
        let object = self.table.get(call).insert(value, self.first_generation);
        object.ok_or_else(|| refuse(call, MPI_T_ERR_OUT_OF_HANDLES))
    }

    fn get(&'static self, call: &Call, token: usize) -> Result<Rc<Object<T>>> {
        require_started(call)?;
        let object = self.table.get(call).get(token);
        object.ok_or_else(|| refuse(call, self.invalid))
    }

    fn remove(&'static self, call: &Call, token: usize) -> Result<Rc<Object<T>>> {
        let object = self.get(call, token)?;
        self.table.get(call).remove(token);
        Ok(object)
    }

    /// Removes the object whose handle is at `place`, and leaves the null handle there.
    fn free(&'static self, call: &Call, place: Address) -> Result<Rc<Object<T>>> {
        let object = self.remove(call, place.load()?)?;
        RawHandle(0).store(&place).map(|()| object)
    }
}
