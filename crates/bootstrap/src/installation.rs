//! The installation that this code was loaded from.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A program in its `bin`, if this code is in its `lib` or `lib/mpich`.
pub fn program(name: &str) -> Option<PathBuf> {
    let library = this_library()?;
    let mut folders = library.ancestors().skip(1).take(2);
    let lib = folders.find(|folder| folder.ends_with("lib"))?;
    Some(lib.with_file_name("bin").join(name))
}

fn this_library() -> Option<PathBuf> {
    // SAFETY: zeros are a valid `Dl_info`, and a name that the loader sets is terminated.
    let name = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let is_found = libc::dladdr(this_library as *const _, &mut info) != 0;
        (is_found && !info.dli_fname.is_null()).then(|| CStr::from_ptr(info.dli_fname))?
    };
    let name = Path::new(OsStr::from_bytes(name.to_bytes()));
    name.canonicalize().ok()
}
