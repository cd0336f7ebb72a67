//! Attributes of communicators, datatypes and windows (MPI 5.0, 8.7).

use std::cell::Cell;
use std::ffi::c_int;

use crate::Abi;
use crate::fortran::{FortranInteger, Width};
use crate::objects::new_handle;
use crate::prelude::*;

// A handle is passed in a whole register, so one signature serves both widths.
type CopyFunction =
    unsafe extern "C" fn(usize, c_int, *mut u8, *mut u8, *mut *mut u8, *mut c_int) -> c_int;
type DeleteFunction = unsafe extern "C" fn(usize, c_int, *mut u8, *mut u8) -> c_int;
// Fortran takes everything by address, and the low half of an integer is the narrower one.
type FortranCopy = unsafe extern "C" fn(
    &mut usize,
    &mut c_int,
    &mut isize,
    &mut isize,
    &mut isize,
    &mut c_int,
    &mut c_int,
);
type FortranDelete =
    unsafe extern "C" fn(&mut usize, &mut c_int, &mut isize, &mut isize, &mut c_int);
const _: () = assert!(cfg!(target_endian = "little"));

/// An attribute's value, in the language that set it (MPI 5.0, 19.3.7).
#[derive(Clone)]
enum Value {
    Pointer(*mut u8),
    Integer(Rc<Cell<isize>>),
}

impl Value {
    fn integer(value: isize) -> Self {
        Self::Integer(Rc::new(Cell::new(value)))
    }

    fn in_c(&self) -> *mut u8 {
        match self {
            Self::Pointer(pointer) => *pointer,
            Self::Integer(integer) => integer.as_ptr().cast(),
        }
    }

    fn in_fortran(&self) -> isize {
        match self {
            Self::Pointer(pointer) => *pointer as isize,
            Self::Integer(integer) => integer.get(),
        }
    }
}

struct Keyval {
    /// The C type of the objects that it is for.
    c_type: &'static str,
    copy: Callback,
    delete: Callback,
    extra_state: *mut u8,
    /// For a key made in Fortran, the kind of integer that its callbacks take.
    fortran: Option<Width>,
    /// A freed key stays valid until its last attribute is deleted (MPI 5.0, 8.7.2).
    freed: Cell<bool>,
    attributes: Cell<usize>,
}

impl Keyval {
    fn remove_if_unused(&self, call: &Call, key: c_int) {
        if self.freed.get() && self.attributes.get() == 0 {
            KEYVALS.get(call).remove(key as u32 as usize);
        }
    }
}

#[derive(Clone)]
pub struct Attribute {
    key: c_int,
    keyval: Rc<Keyval>,
    value: Value,
}

static KEYVALS: Gated<Table<Rc<Keyval>>> = Gated::new(Table::new());

fn keyval<T: Kind>(call: &Call, key: Int) -> Result<Rc<Keyval>> {
    let Some(object) = KEYVALS.get(call).get(key.value as u32 as usize) else {
        return Err(error!(
            Keyval,
            "{key} is predefined, was freed or was never made"
        ));
    };
    match object.value.c_type {
        c_type if c_type == T::NULL.c_type => Ok(object.value.clone()),
        c_type => Err(error!(
            Keyval,
            "{key} is for an {c_type}, not an {}",
            T::NULL.c_type
        )),
    }
}

fn find(meta: &Meta, key: Int) -> Option<Attribute> {
    let attributes = meta.attributes.borrow();
    attributes
        .iter()
        .find(|each| i64::from(each.key) == key.value)
        .cloned()
}

impl Attribute {
    fn attach(self, owner: &Meta) {
        self.keyval.attributes.update(|count| count + 1);
        owner.attributes.borrow_mut().push(self);
    }

    /// The value that a duplicate of `owner` gets, if any. One that the callback passes on
    /// unchanged keeps its language.
    fn copy(&self, call: &Call, owner: &Meta) -> Result<Option<Value>> {
        const WHAT: &str = "an attribute's copy callback";
        let Keyval {
            copy, extra_state, ..
        } = *self.keyval;
        if MPI_DUP_FN.is_at(copy.address.cast_mut(), call.abi()) {
            return Ok(Some(self.value.clone()));
        } else if copy.address.is_null() {
            return Ok(None);
        }
        let (mut handle, mut key, mut flag) = (owner.handle, self.key, 0);
        let changed = if let Some(width) = self.keyval.fortran {
            let (old, mut new, mut code) = (width.fit(self.value.in_fortran()), 0, 0);
            // SAFETY: the program passed it as a copy callback in Fortran.
            let function: FortranCopy = unsafe { copy.require() }?;
            call.call_back(WHAT, || {
                let (state, old) = (&mut (extra_state as isize), &mut { old });
                // SAFETY: these are the arguments that the standard promises it.
                unsafe {
                    function(
                        &mut handle,
                        &mut key,
                        state,
                        old,
                        &mut new,
                        &mut flag,
                        &mut code,
                    )
                };
                code
            })?;
            (width.fit(new) != old).then(|| Value::integer(width.fit(new)))
        } else {
            let (old, mut new) = (self.value.in_c(), std::ptr::null_mut());
            // SAFETY: the program passed it as a copy callback in C.
            let function: CopyFunction = unsafe { copy.require() }?;
            // SAFETY: these are the arguments that the standard promises it.
            let run = || unsafe { function(handle, key, extra_state, old, &mut new, &mut flag) };
            call.call_back(WHAT, run)?;
            (new != old).then_some(Value::Pointer(new))
        };
        Ok((flag != 0).then(|| changed.unwrap_or_else(|| self.value.clone())))
    }

    fn run_delete_callback(&self, owner: &Meta) -> c_int {
        let Keyval {
            delete,
            extra_state,
            ..
        } = *self.keyval;
        let (mut handle, mut key, mut code) = (owner.handle, self.key, 0);
        // SAFETY: the program passed it as a delete callback in the key's language, and these are
        // the arguments that the standard promises it.
        unsafe {
            if self.keyval.fortran.is_none() {
                let function = delete.function::<DeleteFunction>();
                code = function.map_or(0, |run| run(handle, key, self.value.in_c(), extra_state));
            } else if let Some(run) = delete.function::<FortranDelete>() {
                let (value, state) = (&mut self.value.in_fortran(), &mut (extra_state as isize));
                run(&mut handle, &mut key, value, state, &mut code);
            }
        }
        code
    }

    /// The attribute stays while its callback runs, and for good if that fails.
    fn delete(&self, call: &Call, owner: &Meta) -> Result<()> {
        call.call_back("an attribute's delete callback", || {
            self.run_delete_callback(owner)
        })?;
        let mut attributes = owner.attributes.borrow_mut();
        // The callback may have deleted it.
        if let Some(index) = attributes.iter().position(|each| each.key == self.key) {
            attributes.remove(index);
            self.keyval.attributes.update(|count| count - 1);
            self.keyval.remove_if_unused(call, self.key);
        }
        Ok(())
    }
}

/// Deletes the newest first, as `MPI_Finalize` must for `MPI_COMM_SELF` (MPI 5.0, 12.2.4).
pub fn delete_all(call: &Call, owner: &Meta) -> Result<()> {
    loop {
        let Some(newest) = owner.attributes.borrow().last().cloned() else {
            return Ok(());
        };
        newest.delete(call, owner)?;
    }
}

/// Gives `new` a handle, and the attributes that the copy callbacks of `original` grant it.
pub fn duplicate<T: Kind>(call: &Call, original: &Handle<T>, new: T) -> Result<RawHandle> {
    let handle = Handle::<T>::new(call, "the duplicate", new_handle(call, new)?);
    if let Err(error) = copy_all(call, original.meta()?, handle.meta()?) {
        // The copy callback's failure is the one to report.
        let _ = delete_all(call, handle.meta()?);
        T::table().get(call).remove(handle.raw);
        return Err(error);
    }
    Ok(RawHandle(handle.raw))
}

fn copy_all(call: &Call, from: &Meta, to: &Meta) -> Result<()> {
    // A callback may change the list.
    let attributes = from.attributes.borrow().clone();
    for attribute in attributes {
        if let Some(value) = attribute.copy(call, from)? {
            Attribute { value, ..attribute }.attach(to);
        }
    }
    Ok(())
}

pub fn create_keyval<T: Kind>(
    call: &Call,
    copy: Callback,
    delete: Callback,
    extra_state: Address,
) -> Result<c_int> {
    let integer = FortranInteger::at(extra_state);
    let keyval = Keyval {
        c_type: T::NULL.c_type,
        copy,
        delete,
        extra_state: integer.map_or(extra_state.pointer, |state| state.get() as *mut u8),
        fortran: integer.map(|state| state.width),
        freed: Cell::new(false),
        attributes: Cell::new(0),
    };
    match KEYVALS
        .get(call)
        .insert(Rc::new(keyval), ErrorClass::Keyval as u8)
    {
        Some(object) => Ok(object.handle as c_int),
        None => Err(error!(Other, "there are too many attribute keys")),
    }
}

pub fn free_keyval<T: Kind>(call: &Call, place: IntPlace) -> Result<()> {
    let key = place.int()?;
    let keyval = keyval::<T>(call, key)?;
    keyval.freed.set(true);
    keyval.remove_if_unused(call, key.get()?);
    place.set(MPI_KEYVAL_INVALID)
}

pub fn set<T: Kind>(call: &Call, object: &Handle<T>, key: Int, value: Address) -> Result<()> {
    let value = match FortranInteger::at(value) {
        Some(integer) => Value::integer(integer.get()),
        None => Value::Pointer(value.pointer),
    };
    let meta = object.meta()?;
    let keyval = keyval::<T>(call, key)?;
    if let Some(old) = find(meta, key) {
        old.delete(call, meta)?;
    }
    let attribute = Attribute {
        key: key.get()?,
        keyval,
        value,
    };
    attribute.attach(meta);
    Ok(())
}

pub fn get<T: Kind>(call: &Call, object: &Handle<T>, key: Int, value: Address) -> Result<bool> {
    value.require()?;
    let integer = FortranInteger::at(value);
    let found = match find(object.meta()?, key) {
        Some(attribute) => Some(attribute.value),
        None => match predefined(call, object.get()?, key, integer.is_some()) {
            Some(answer) => answer,
            None => keyval::<T>(call, key).map(|_| None)?,
        },
    };
    match (&found, integer) {
        (Some(found), Some(integer)) => integer.set(found.in_fortran()),
        (Some(found), None) => value.store(found.in_c())?,
        (None, _) => {}
    }
    Ok(found.is_some())
}

/// C gets the address of a predefined integer, and Fortran gets the integer.
fn predefined<T: Kind>(
    call: &Call,
    object: &T,
    mut key: Int,
    in_fortran: bool,
) -> Option<Option<Value>> {
    // MPICH's predefined keys are odd in C, and one higher in Fortran.
    if call.abi() == Abi::Mpich && key.value % 2 == 0 {
        key.value -= 1;
    }
    let convert = |address: *mut u8| match in_fortran && !key.is(MPI_WIN_BASE) {
        false => Value::Pointer(address),
        // SAFETY: this attribute is an `MPI_Aint`.
        true if key.is(MPI_WIN_SIZE) => Value::integer(unsafe { *address.cast() }),
        // SAFETY: the others are `int`s.
        true => Value::integer(unsafe { *address.cast::<c_int>() } as isize),
    };
    Some(object.predefined_attribute(call, key)?.map(convert))
}

pub fn delete<T: Kind>(call: &Call, object: &Handle<T>, key: Int) -> Result<()> {
    let meta = object.meta()?;
    keyval::<T>(call, key)?;
    find(meta, key).map_or(Ok(()), |attribute| attribute.delete(call, meta))
}
