//! libibverbs, loaded on first use.

use std::io;
use std::sync::OnceLock;

#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/verbs.rs"));
}
pub use generated::*;

static LIBRARY: OnceLock<Result<Library, String>> = OnceLock::new();

pub fn load() -> io::Result<&'static Library> {
    // SAFETY: the declarations come from this library's own header.
    let library = LIBRARY.get_or_init(|| unsafe {
        let library = Library::new("libibverbs.so.1").map_err(|cause| cause.to_string())?;
        // An old kernel would take pinned pages from a parent that writes to them after a fork.
        // The remedy hides them from the child, so it is for such kernels alone.
        if library.ibv_is_fork_initialized() == IBV_FORK_DISABLED {
            library.ibv_fork_init();
        }
        Ok(library)
    });
    library.as_ref().map_err(|cause| io::Error::other(&**cause))
}

/// For code that holds one of the library's objects.
pub fn library() -> &'static Library {
    load().expect("the library has made an object")
}

/// Most calls return an `errno`; some providers return -1 and set it.
pub fn check(doing: &str, code: i32) -> io::Result<()> {
    match code {
        0 => Ok(()),
        ..0 => Err(failure(doing, io::Error::last_os_error())),
        _ => Err(failure(doing, io::Error::from_raw_os_error(code))),
    }
}

pub fn failure(doing: &str, cause: io::Error) -> io::Error {
    let hint = match cause.kind() {
        io::ErrorKind::OutOfMemory => "; is the locked-memory limit (ulimit -l) too small?",
        _ => "",
    };
    io::Error::new(cause.kind(), format!("cannot {doing}: {cause}{hint}"))
}
