//! Loading libfabric, calling its objects, and closing them.

use std::ffi::{CStr, c_char};
use std::io;
use std::ptr::null_mut;
use std::sync::OnceLock;

use weft_ofi_sys::*;

const LIBRARY: &str = "libfabric.so.1";

/// It is never unloaded: its providers may have patched the C library, or have threads.
///
/// Newer versions only append to the structures that they allocate, so any of them serves.
pub fn load() -> io::Result<&'static Libfabric> {
    static OFI: OnceLock<Result<Libfabric, String>> = OnceLock::new();
    // SAFETY: the library of that name has the interface of the headers.
    let loaded =
        OFI.get_or_init(|| unsafe { Libfabric::new(LIBRARY) }.map_err(|it| it.to_string()));
    loaded.as_ref().map_err(|it| io::Error::other(it.clone()))
}

/// Calls through one of an object's tables, as the inline functions in libfabric's headers do.
macro_rules! call {
    ($object:expr, $($table:ident).+ : $function:ident($($argument:expr),*)) => {{
        let function = (*(*$object).$($table).+).$function;
        function.expect("a provider fills its tables")($object.cast(), $($argument),*)
    }};
}
pub(crate) use call;

/// # Safety
/// It is null or a C string.
pub unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the caller's promise.
    let string = (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) });
    string.unwrap_or_default().to_string_lossy().into()
}

#[cold]
pub fn error(action: &str, code: i32) -> io::Error {
    let ofi = load().expect("a code comes from the loaded library");
    // SAFETY: it gives a C string for any code.
    let cause = unsafe { text(ofi.fi_strerror(code.abs())) };
    io::Error::other(format!("{action}: {cause}"))
}

pub fn check(action: &str, returned: i32) -> io::Result<()> {
    match returned {
        0.. => Ok(()),
        _ => Err(error(action, returned)),
    }
}

/// One of the `fid_*` structures, which all begin with a `fid`. Dropping it closes it.
pub struct Object<T>(pub *mut T);

impl<T> Object<T> {
    /// `open` makes the object, and leaves its address in the argument.
    pub fn open(action: &str, open: impl FnOnce(*mut *mut T) -> i32) -> io::Result<Self> {
        let mut object = null_mut();
        check(action, open(&mut object)).map(|()| Self(object))
    }

    pub fn fid(&self) -> *mut fid {
        self.0.cast()
    }

    pub fn bind<U>(&self, other: *mut U, flags: u64) -> io::Result<()> {
        // SAFETY: this is open, and only open objects are given.
        check("fi_bind", unsafe {
            call!(self.fid(), ops: bind(other.cast(), flags))
        })
    }

    pub fn enable(&self) -> io::Result<()> {
        // SAFETY: it is open.
        check("fi_enable", unsafe {
            call!(self.fid(), ops: control(FI_ENABLE as _, null_mut()))
        })
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: it is open, and is not used again. One that others still need refuses to close.
        unsafe { call!(self.fid(), ops: close()) };
    }
}
