//! An `LD_AUDIT` library (see rtld-audit(7)) that makes a program built for the MPICH ABI load the
//! libraries in this library's own directory, whatever its `DT_RPATH` says and however late it asks.
//!
//! The dynamic loader gives an auditor its own copy of everything that it links, in every process
//! of the job. So this links nothing, not even libc, and has no `la_symbind` to slow calls down.

// Without `std` a library must abort on panic, as release builds do.
#![cfg_attr(panic = "abort", no_std)]
// Keeps the loops below from becoming calls to `memcpy` and `strlen`.
#![no_builtins]

use core::ffi::{c_int, c_uint};

const OWN_NAME: &[u8] = b"libweft_audit.so";
const REDIRECTED: [&[u8]; 6] = [
    b"libmpi.so.12",
    b"libmpich.so.12",
    b"libmpicxx.so.12",
    b"libmpichcxx.so.12",
    b"libmpifort.so.12",
    b"libmpichfort.so.12",
];

/// `la_objsearch`'s flag for a name as the program gave it, before any search.
const LA_SER_ORIG: c_uint = 1;
const PATH_MAX: usize = 4096;

/// This library's directory, and after it the latest answer of [`la_objsearch`].
static mut PATH: [u8; PATH_MAX] = [0; PATH_MAX];
static mut DIRECTORY_LEN: usize = 0;

/// glibc passes constructors the arguments and the environment.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, *const *const u8, *const *const u8) =
    find_own_directory;

/// # Safety
/// `environment` must be a null-terminated array of C strings, and no other thread may be running.
unsafe extern "C" fn find_own_directory(
    _: c_int,
    _: *const *const u8,
    mut environment: *const *const u8,
) {
    // SAFETY: the caller's promise.
    unsafe {
        while !(*environment).is_null() {
            if let Some((name, auditors)) = bytes(*environment).split_at_checked(9)
                && equal(name, b"LD_AUDIT=")
            {
                for (directory, file) in auditors.split(|&byte| byte == b':').map(split_path) {
                    if equal(file, OWN_NAME) && write_path(0, directory) {
                        DIRECTORY_LEN = directory.len();
                    }
                }
            }
            environment = environment.add(1);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn la_version(_newest: c_uint) -> c_uint {
    // `la_objsearch` has not changed since the first version.
    1
}

/// # Safety
/// `name` must be a C string, and the caller must hold the loader's lock.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(name: *const u8, _cookie: *mut usize, flag: c_uint) -> *const u8 {
    // SAFETY: the caller's promise. The loader copies the answer before it releases its lock.
    unsafe {
        let (_, file) = split_path(bytes(name));
        let redirect = flag == LA_SER_ORIG
            && DIRECTORY_LEN > 0
            && REDIRECTED.iter().any(|each| equal(each, file))
            && write_path(DIRECTORY_LEN, file);
        if redirect {
            (&raw const PATH).cast()
        } else {
            name
        }
    }
}

/// Writes `text` and a terminator into [`PATH`] at `offset`, if they fit.
///
/// # Safety
/// Nothing else may be using [`PATH`].
unsafe fn write_path(offset: usize, text: &[u8]) -> bool {
    let fits = offset + text.len() < PATH_MAX;
    if fits {
        for (index, byte) in text.iter().chain(&[0]).enumerate() {
            // SAFETY: the caller's promise, and the index was just found to be in bounds.
            unsafe {
                (&raw mut PATH)
                    .cast::<u8>()
                    .add(offset + index)
                    .write(*byte)
            };
        }
    }
    fits
}

/// The directory, with its final slash, and the file name.
fn split_path(path: &[u8]) -> (&[u8], &[u8]) {
    let file = path
        .iter()
        .rposition(|&byte| byte == b'/')
        .map_or(0, |slash| slash + 1);
    path.split_at_checked(file).unwrap_or_default()
}

/// `==` on slices calls libc's `bcmp`.
fn equal(left: &[u8], right: &[u8]) -> bool {
    left.len() == right.len() && left.iter().zip(right).all(|(a, b)| a == b)
}

/// # Safety
/// `text` must be a C string that outlives the result.
unsafe fn bytes<'a>(text: *const u8) -> &'a [u8] {
    let mut len = 0;
    // SAFETY: the caller's promise.
    unsafe {
        while *text.add(len) != 0 {
            len += 1;
        }
        core::slice::from_raw_parts(text, len)
    }
}

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // Nothing above can panic.
    loop {}
}
