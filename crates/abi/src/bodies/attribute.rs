//! Attributes of communicators, datatypes and windows (MPI 5.0, 8.7).

use std::cell::Cell;
use std::ffi::c_int;

use crate::objects::new_handle;
use crate::prelude::*;

// A handle is passed in a whole register, so one signature serves both widths.
type CopyFunction =
    unsafe extern "C" fn(usize, c_int, *mut u8, *mut u8, *mut *mut u8, *mut c_int) -> c_int;
type DeleteFunction = unsafe extern "C" fn(usize, c_int, *mut u8, *mut u8) -> c_int;

struct Keyval {
    /// The C type of the objects that it is for.
    c_type: &'static str,
    copy: Callback,
    delete: Callback,
    extra_state: *mut u8,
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
    value: *mut u8,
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

    /// The value that a duplicate of `owner` gets, if any.
    fn copy(&self, call: &Call, owner: &Meta) -> Result<Option<*mut u8>> {
        let Keyval {
            copy, extra_state, ..
        } = *self.keyval;
        if MPI_DUP_FN.is_at(copy.address.cast_mut(), call.abi()) {
            return Ok(Some(self.value));
        }
        // SAFETY: the program passed it as a copy callback.
        let Some(function) = (unsafe { copy.function::<CopyFunction>() }) else {
            return Ok(None);
        };
        let (mut value, mut flag) = (std::ptr::null_mut(), 0);
        // SAFETY: these are the arguments that the standard promises it.
        call.call_back("an attribute's copy callback", || unsafe {
            function(
                owner.handle,
                self.key,
                extra_state,
                self.value,
                &mut value,
                &mut flag,
            )
        })?;
        Ok((flag != 0).then_some(value))
    }

    /// The attribute stays while its callback runs, and for good if that fails.
    fn delete(&self, call: &Call, owner: &Meta) -> Result<()> {
        // SAFETY: the program passed it as a delete callback.
        if let Some(function) = unsafe { self.keyval.delete.function::<DeleteFunction>() } {
            // SAFETY: these are the arguments that the standard promises it.
            call.call_back("an attribute's delete callback", || unsafe {
                function(owner.handle, self.key, self.value, self.keyval.extra_state)
            })?;
        }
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
    let keyval = Keyval {
        c_type: T::NULL.c_type,
        copy,
        delete,
        extra_state: extra_state.pointer,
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
    let meta = object.meta()?;
    let keyval = keyval::<T>(call, key)?;
    if let Some(old) = find(meta, key) {
        old.delete(call, meta)?;
    }
    let attribute = Attribute {
        key: key.get()?,
        keyval,
        value: value.pointer,
    };
    attribute.attach(meta);
    Ok(())
}

pub fn get<T: Kind>(call: &Call, object: &Handle<T>, key: Int, value: Address) -> Result<bool> {
    value.require()?;
    let found = match find(object.meta()?, key) {
        Some(attribute) => Some(attribute.value),
        None => match object.get()?.predefined_attribute(call, key) {
            Some(answer) => answer,
            None => keyval::<T>(call, key).map(|_| None)?,
        },
    };
    found.map_or(Ok(false), |found| value.store(found).map(|()| true))
}

pub fn delete<T: Kind>(call: &Call, object: &Handle<T>, key: Int) -> Result<()> {
    let meta = object.meta()?;
    keyval::<T>(call, key)?;
    find(meta, key).map_or(Ok(()), |attribute| attribute.delete(call, meta))
}
