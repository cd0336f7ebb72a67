//! Handles: by value, through a pointer, and in arrays.

use std::cell::OnceCell;
use std::fmt;
use std::marker::PhantomData;

use super::Words;
use crate::Abi;
use crate::objects::{define, new_handle};
use crate::prelude::*;
use crate::table::Object;

/// A handle that has not been checked. It is displayed as `name = value`.
pub struct Handle<'c, T: Kind> {
    pub raw: usize,
    name: &'static str,
    call: &'c Call,
    /// Keeps the object alive if a callback, or another thread during a wait, frees the handle.
    pinned: OnceCell<Rc<Object<T>>>,
}

/// Returned for an object that has a handle already.
pub struct RawHandle(pub usize);

impl<'c, T: Kind> Handle<'c, T> {
    #[inline(always)]
    pub fn new(call: &'c Call, name: &'static str, raw: usize) -> Self {
        Self {
            raw,
            name,
            call,
            pinned: OnceCell::new(),
        }
    }

    #[inline(always)]
    pub fn object(&self) -> Result<&Object<T>> {
        if T::HOT_AND_NEVER_PREDEFINED {
            return self.look_up();
        }
        match T::table().get(self.call).predefined(self.raw) {
            Some(object) => Ok(object),
            None => self.look_up_out_of_line(),
        }
    }

    #[inline(always)]
    fn look_up(&self) -> Result<&Object<T>> {
        match T::table().get(self.call).get(self.raw) {
            Some(object) => Ok(self.pinned.get_or_init(|| object)),
            None => define_or_refuse(self.call, self.name, self.raw),
        }
    }

    /// A copy in each of hundreds of procedures would cost much build time for a nanosecond.
    #[inline(never)]
    fn look_up_out_of_line(&self) -> Result<&Object<T>> {
        self.look_up()
    }

    #[inline(always)]
    pub fn get(&self) -> Result<&T> {
        Ok(&self.object()?.value)
    }

    pub fn meta(&self) -> Result<&Rc<Meta>> {
        Ok(self.object()?.meta())
    }

    #[inline(always)]
    pub fn is_null(&self) -> bool {
        self.raw as i64 == T::NULL.of(self.call.abi())
    }

    pub fn is_predefined(&self) -> bool {
        self.object().is_ok() && self.pinned.get().is_none()
    }
}

/// Predefined objects are made on first use, which keeps start-up short.
#[cold]
#[inline(never)]
fn define_or_refuse<'c, T: Kind>(
    call: &'c Call,
    name: &'static str,
    raw: usize,
) -> Result<&'c Object<T>> {
    define(call, raw).ok_or_else(|| refusal(T::NULL, T::ERROR, name, raw, call.abi()))
}

fn refusal(null: &Constant, class: ErrorClass, name: &str, raw: usize, abi: Abi) -> Error {
    let c_type = null.c_type;
    let fault = match Constant::find(c_type, raw as i64, abi) {
        Some(constant) => format!("{} cannot be used here", constant.name),
        None => format!("{raw:#x} is not a valid {c_type}: it was freed or never made"),
    };
    Error::new(class, format_args!("{name} = {fault}"))
}

impl<T: Kind> fmt::Display for Handle<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Constant::find(T::NULL.c_type, self.raw as i64, self.call.abi()) {
            Some(constant) => write!(f, "{} = {}", self.name, constant.name),
            None => write!(f, "{} = {:#x}", self.name, self.raw),
        }
    }
}

impl<'a, T: Kind> Input<'a, Handle<'_, T>> for &'a T {
    #[inline(always)]
    fn read(handle: &'a Handle<T>) -> Result<Self> {
        handle.get()
    }
}

impl<'a, T: Kind> Input<'a, Handle<'_, T>> for Option<&'a T> {
    #[inline]
    fn read(handle: &'a Handle<T>) -> Result<Self> {
        if handle.is_null() {
            Ok(None)
        } else {
            handle.get().map(Some)
        }
    }
}

impl<'a, 'c, T: Kind> Input<'a, Handle<'c, T>> for &'a Handle<'c, T> {
    #[inline(always)]
    fn read(handle: &'a Handle<'c, T>) -> Result<Self> {
        Ok(handle)
    }
}

/// An array of handles.
pub struct Handles<'c, T> {
    words: Words,
    call: &'c Call,
    kind: PhantomData<T>,
}

impl<'c, T: Kind> Handles<'c, T> {
    /// # Safety
    /// See the [module](super).
    #[inline(always)]
    pub unsafe fn new(call: &'c Call, name: &'static str, pointer: *mut c_void) -> Self {
        let wide = call.abi() == Abi::Standard || T::ALWAYS_A_POINTER;
        Self {
            words: Words {
                name,
                pointer,
                wide,
            },
            call,
            kind: PhantomData,
        }
    }

    pub fn at(&self, index: usize) -> Result<Handle<'c, T>> {
        self.words.require(1)?;
        // SAFETY: the array has as many elements as the other arguments say.
        Ok(Handle::new(self.call, self.words.name, unsafe {
            self.words.handle(index)
        }))
    }

    pub fn to_vec(&self, len: usize) -> Result<Vec<T>> {
        let at_index = |index, error: Error| {
            Error::new(error.class(), format_args!("element {index} of {error}"))
        };
        let element = |index| {
            self.at(index)?
                .get()
                .cloned()
                .map_err(|e| at_index(index, e))
        };
        (0..len).map(element).collect()
    }

    /// Fills the array from its start with new handles.
    pub fn write(&self, values: impl IntoIterator<Item = T>) -> Result<()> {
        let mut values = values.into_iter().enumerate();
        values.try_for_each(|(index, value)| self.set(index, new_handle(self.call, value)?))
    }

    fn set(&self, index: usize, raw: usize) -> Result<()> {
        self.words.require(1)?;
        // SAFETY: the array has room for what the call produces.
        unsafe { self.words.set(index, raw as i64) };
        Ok(())
    }
}

impl<'c, T> Input<'_, Handles<'c, T>> for Handles<'c, T> {
    #[inline(always)]
    fn read(handles: &Self) -> Result<Self> {
        Ok(Self { ..*handles })
    }
}

/// A pointer to one handle.
pub struct HandlePlace<'c, T>(Handles<'c, T>);

impl<'c, T: Kind> HandlePlace<'c, T> {
    /// # Safety
    /// See the [module](super).
    #[inline(always)]
    pub unsafe fn new(call: &'c Call, name: &'static str, pointer: *mut c_void) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Handles::new(call, name, pointer) })
    }

    pub fn require(&self) -> Result<()> {
        self.0.words.require(1)
    }

    /// The handle that it holds, whose error handler, if it has one, now applies to the call.
    pub fn handle(&self) -> Result<Handle<'c, T>> {
        let handle = self.0.at(0)?;
        if T::HAS_ERRHANDLER {
            self.0.call.blame(handle.meta()?.clone());
        }
        Ok(handle)
    }

    pub fn get(&self) -> Result<T> {
        self.handle()?.get().cloned()
    }

    /// Deletes the object's attributes, takes its handle away, and leaves the null handle.
    pub fn free(&self) -> Result<T> {
        self.free_with(T::clone)
    }

    /// As [`Self::free`], giving only what `last_look` makes of the object.
    pub fn free_with<R>(&self, last_look: impl FnOnce(&T) -> R) -> Result<R> {
        let (call, handle) = (self.0.call, self.handle()?);
        let object = handle.object()?;
        if !handle.is_predefined() {
            if let Some(meta) = object.meta_if_used() {
                attribute::delete_all(call, meta)?;
            }
            T::table().get(call).remove(handle.raw);
        } else if !T::PREDEFINED_MAY_BE_FREED {
            return Err(Error::new(
                T::ERROR,
                format_args!("{handle} cannot be freed"),
            ));
        }
        self.set_null()?;
        Ok(last_look(&object.value))
    }

    /// Leaves the null handle in the output of a call that failed.
    #[cold]
    pub fn abandon(&self) {
        // A null pointer was refused before the body ran.
        let _ = self.set_null();
    }

    pub fn set_null(&self) -> Result<()> {
        self.0.set(0, T::NULL.of(self.0.call.abi()) as usize)
    }
}

impl<'c, T> Input<'_, HandlePlace<'c, T>> for HandlePlace<'c, T> {
    fn read(place: &Self) -> Result<Self> {
        Handles::read(&place.0).map(Self)
    }
}

impl<T: Kind> Output<HandlePlace<'_, T>> for T {
    fn store(self, place: &HandlePlace<T>) -> Result<()> {
        place.0.write([self])
    }
}

impl<T: Kind> Output<HandlePlace<'_, T>> for Option<T> {
    fn store(self, place: &HandlePlace<T>) -> Result<()> {
        self.map_or_else(|| place.set_null(), |value| place.0.write([value]))
    }
}

impl<T: Kind> Output<HandlePlace<'_, T>> for RawHandle {
    fn store(self, place: &HandlePlace<T>) -> Result<()> {
        place.0.set(0, self.0)
    }
}
