//! Loading libotf2, and its errors.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use libloading::Library;

/// OTF2's own name for version 3 of the library, and Debian's.
const NAMES: [&str; 4] = [
    "libotf2.so.10",
    "libopen-trace-format2.so.10",
    "libotf2.so",
    "libopen-trace-format2.so",
];

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "libotf2 3.0 or later is needed (Debian's libopen-trace-format2-dev, or its folder in \
         LD_LIBRARY_PATH): {0}"
    )]
    Missing(String),
    #[error("{0}")]
    Failed(String),
}

pub type Result<T> = std::result::Result<T, Error>;

pub(crate) type Handle = *mut c_void;
/// An `OTF2_ErrorCode` or an `OTF2_CallbackCode`. Zero is success.
pub(crate) type Code = c_int;

/// Declares a table of the library's functions, and `load` to fill it.
macro_rules! functions {
    ($table:ident { $($field:ident = $symbol:expr, fn($($type:ty),*) $(-> $result:ty)?;)+ }) => {
        #[allow(clippy::type_complexity, reason = "they are the library's")]
        pub(crate) struct $table {
            $(pub $field: unsafe extern "C" fn($($type),*) $(-> $result)?,)+
        }

        impl $table {
            pub fn load() -> $crate::Result<&'static Self> {
                static TABLE: std::sync::OnceLock<$crate::Result<$table>> = std::sync::OnceLock::new();
                // SAFETY: each type is that of the function's prototype.
                let load = || unsafe {
                    Ok(Self { $($field: $crate::library::symbol(concat!("OTF2_", $symbol))?,)+ })
                };
                TABLE.get_or_init(load).as_ref().map_err(Clone::clone)
            }
        }
    };
}
pub(crate) use functions;

/// # Safety
/// `F` is the type of the function.
pub(crate) unsafe fn symbol<F: Copy>(name: &str) -> Result<F> {
    static LIBRARY: OnceLock<std::result::Result<Library, String>> = OnceLock::new();
    let library = LIBRARY.get_or_init(|| {
        // SAFETY: libotf2 runs no code as it loads.
        let open = |name| unsafe { Library::new(name) };
        let found = NAMES.into_iter().find_map(|name| open(name).ok());
        found.map_or_else(|| open(NAMES[0]).map_err(|cause| cause.to_string()), Ok)
    });
    let library = library.as_ref().map_err(|it| Error::Missing(it.clone()))?;
    // SAFETY: the caller's promise. The library is never unloaded.
    let symbol = unsafe { library.get::<F>(name.as_bytes()) };
    symbol
        .map(|symbol| *symbol)
        .map_err(|cause| Error::Missing(cause.to_string()))
}

type OnError = extern "C" fn(Handle, Handle, u64, Handle, Code, Handle, Handle) -> Code;

functions!(Errors {
    describe = "Error_GetDescription", fn(Code) -> *const c_char;
    register = "Error_RegisterCallback", fn(OnError, Handle) -> Handle;
});

/// Stops the library from printing a stack of messages for an error that it also returns.
pub(crate) fn silence() -> Result<()> {
    extern "C" fn pass(
        _: Handle,
        _: Handle,
        _: u64,
        _: Handle,
        code: Code,
        _: Handle,
        _: Handle,
    ) -> Code {
        code
    }
    // SAFETY: the callback lasts for ever.
    unsafe { (Errors::load()?.register)(pass, std::ptr::null_mut()) };
    Ok(())
}

pub(crate) fn check(code: Code) -> Result<()> {
    if code == 0 {
        return Ok(());
    }
    // SAFETY: it gives a constant string for any code.
    let text = unsafe { CStr::from_ptr((Errors::load()?.describe)(code)) };
    Err(Error::Failed(text.to_string_lossy().into_owned()))
}

/// For the functions that give null when they fail.
pub(crate) fn made(handle: Handle, what: &str) -> Result<Handle> {
    match handle.is_null() {
        true => Err(Error::Failed(format!("libotf2 cannot open {what}"))),
        false => Ok(handle),
    }
}

pub(crate) fn c_path(path: &Path) -> Result<CString> {
    CString::new(path.as_os_str().as_bytes()).map_err(|cause| Error::Failed(cause.to_string()))
}
