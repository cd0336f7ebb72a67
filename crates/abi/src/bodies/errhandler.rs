//! Error handlers (MPI 5.0, 10.3).

use std::cell::Cell;
use std::ffi::c_int;

use crate::bodies::error_code;
use crate::objects::new_handle;
use crate::prelude::*;
use crate::raise;
use crate::table::Object;

#[derive(Clone)]
pub enum Errhandler {
    Fatal,
    Abort,
    Return,
    User(Rc<UserHandler>),
}

pub struct UserHandler {
    function: unsafe extern "C" fn(*mut usize, *mut c_int, ...),
    /// The C type of the objects that it is for.
    c_type: &'static str,
    /// Programs compare handles, so every `get_errhandler` gives the same one and counts it.
    handle: Cell<usize>,
    references: Cell<usize>,
}

impl UserHandler {
    pub fn run(&self, call: &Call, mut object: usize, mut code: c_int) {
        // A pointer to `object` also serves as a pointer to a handle of 32 bits.
        const { assert!(cfg!(target_endian = "little")) };
        // SAFETY: these are the arguments that the standard promises it.
        call.call_out(|| unsafe { (self.function)(&mut object, &mut code) });
    }
}

impl Kind for Errhandler {
    const NULL: &Constant = MPI_ERRHANDLER_NULL;
    const ERROR: ErrorClass = ErrorClass::Errhandler;
    const PREDEFINED_MAY_BE_FREED: bool = true;

    fn table() -> &'static Gated<Table<Self>> {
        static TABLE: Gated<Table<Errhandler>> = Gated::new(Table::new());
        &TABLE
    }

    fn predefined(_: &Call, constant: &Constant) -> Option<Self> {
        let mut all = [Self::Fatal, Self::Abort, Self::Return].into_iter();
        all.find(|each| each.predefined_name() == Some(constant.name))
    }

    fn predefined_name(&self) -> Option<&str> {
        match self {
            Self::Fatal => Some(MPI_ERRORS_ARE_FATAL.name),
            Self::Abort => Some(MPI_ERRORS_ABORT.name),
            Self::Return => Some(MPI_ERRORS_RETURN.name),
            Self::User(_) => None,
        }
    }

    fn got_handle(_: &Call, object: &Object<Self>) {
        if let Self::User(user) = &object.value {
            user.handle.set(object.handle);
            user.references.set(1);
        }
    }
}

/// The handler, if it can serve objects of the kind `T`.
pub fn suitable<T: Kind>(handle: &Handle<Errhandler>) -> Result<Errhandler> {
    match handle.get()? {
        Errhandler::User(user) if user.c_type != T::NULL.c_type => Err(error!(
            Arg,
            "{handle} is for an {}, not an {}",
            user.c_type,
            T::NULL.c_type
        )),
        handler => Ok(handler.clone()),
    }
}

pub fn create<T: Kind>(_: &Call, function: Callback) -> Result<Errhandler> {
    Ok(Errhandler::User(Rc::new(UserHandler {
        // SAFETY: the field has the C type of every kind's error handlers.
        function: unsafe { function.require() }?,
        c_type: T::NULL.c_type,
        handle: Cell::default(),
        references: Cell::default(),
    })))
}

/// What holds the handler of an object, or of the null handle for a kind where that has one.
fn holder<T: Kind>(call: &Call, object: &Handle<T>) -> Result<Rc<Meta>> {
    match T::null_meta(call).filter(|_| object.is_null()) {
        Some(meta) => Ok(meta),
        None => object.meta().cloned(),
    }
}

pub fn set<T: Kind>(call: &Call, object: &Handle<T>, handler: &Handle<Errhandler>) -> Result<()> {
    holder(call, object)?
        .errhandler
        .replace(Some(suitable::<T>(handler)?));
    Ok(())
}

pub fn get<T: Kind>(call: &Call, object: &Handle<T>) -> Result<RawHandle> {
    let handler = holder(call, object)?.errhandler.borrow().clone();
    match handler.unwrap_or(Errhandler::Fatal) {
        Errhandler::User(user) if user.references.get() > 0 => {
            user.references.update(|count| count + 1);
            Ok(RawHandle(user.handle.get()))
        }
        handler => new_handle(call, handler).map(RawHandle),
    }
}

pub fn free(_: &Call, place: HandlePlace<Errhandler>) -> Result<()> {
    if let Errhandler::User(user) = place.get()? {
        user.references.update(|count| count - 1);
        if user.references.get() > 0 {
            return place.set_null();
        }
    }
    place.free().map(drop)
}

pub fn invoke<T: Kind>(call: &Call, object: &Handle<T>, code: c_int) -> Result<()> {
    let text = error_code::describe(call, code).unwrap_or_else(|| format!("error code {code}"));
    raise::run_handler(
        call,
        Some(&*holder(call, object)?),
        code,
        &call.locate(&text),
    );
    Ok(())
}
