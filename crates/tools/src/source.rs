//! Where in the program a call was made.

use std::cell::RefCell;
use std::ffi::{CStr, OsStr, c_void};
use std::fmt;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

/// The top of a thread's stack holds more than this of the C library's own data, so a look that
/// far up from any frame stays in the stack's mapping.
const FARTHEST_LOOK: usize = 2048;

/// The stack as a C entry point finds it.
#[derive(Clone, Copy)]
pub struct Frame {
    /// Where the return address is. Null on a CPU for which the entry points cannot tell.
    pub return_slot: *const usize,
}

/// A return address in the program. It means something only in this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site(pub usize);

/// What the program's symbols and debug information say of a [`Site`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Source {
    pub function: Option<String>,
    /// The file and the line.
    pub line: Option<(PathBuf, u32)>,
    /// The executable or library, and the offset into it.
    pub object: Option<(PathBuf, usize)>,
}

impl Site {
    /// The first look into an executable or library reads its debug information, which is slow.
    pub fn source(self) -> Source {
        let mut source = Source {
            object: object_at(self.0),
            ..Source::default()
        };
        // Of inlined functions, the innermost comes first.
        backtrace::resolve(self.0 as *mut c_void, |symbol| {
            if source.function.is_none() {
                source.function = symbol.name().map(|name| format!("{name:#}"));
                source.line = symbol.filename().map(Into::into).zip(symbol.lineno());
            }
        });
        source
    }
}

/// `solver.c:42`, or without debug information `solve (app+0x11d4)`.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
        match (&self.line, &self.function, &self.object) {
            (Some((file, line)), ..) => write!(f, "{}:{line}", name(file)),
            (_, Some(function), Some((object, offset))) => {
                write!(f, "{function} ({}+{offset:#x})", name(object))
            }
            (_, None, Some((object, offset))) => write!(f, "{}+{offset:#x}", name(object)),
            (_, _, None) => f.write_str("an unknown place"),
        }
    }
}

fn object_at(address: usize) -> Option<(PathBuf, usize)> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` takes any address, and on success fills `info` with a terminated name.
    unsafe {
        if libc::dladdr(address as *const c_void, info.as_mut_ptr()) == 0 {
            return None;
        }
        let info = info.assume_init();
        let name = OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes());
        Some((name.into(), address - info.dli_fbase as usize))
    }
}

/// Whether the address is in this library, or in a `libmpi*` beside it, such as Fortran's.
fn is_in_weft(address: usize) -> bool {
    let file = |address| object_at(address).and_then(|(file, _)| file.canonicalize().ok());
    let is_mpi = |file: &Path| {
        let name = file.file_name().unwrap_or_default();
        name.as_bytes().starts_with(b"libmpi")
    };
    match (file(address), file(is_in_weft as *const () as usize)) {
        (Some(file), Some(own)) => file == own || file.parent() == own.parent() && is_mpi(&file),
        _ => false,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Caller {
    Program,
    /// With how many words above the return slot the program's own return address was last found.
    Weft(Option<usize>),
}

/// Finds the program's frame behind those of Weft's other language bindings.
#[derive(Default)]
pub(crate) struct Callers(RefCell<FxHashMap<usize, Caller>>);

impl Callers {
    /// Unwinding takes microseconds. But a binding's frame has a fixed size, so after the first
    /// time it is enough to look in the same place, and to find a known site there.
    ///
    /// # Safety
    /// `frame` is that of a call in progress on this thread.
    #[inline]
    pub unsafe fn site(&self, frame: Frame) -> Site {
        // SAFETY: the caller's promise.
        let Some(&direct) = (unsafe { frame.return_slot.as_ref() }) else {
            return self.unwind(frame).0;
        };
        let distance = match self.classify(direct) {
            Caller::Program => return Site(direct),
            Caller::Weft(distance) => distance,
        };
        // SAFETY: the distance is within `FARTHEST_LOOK`.
        let guess = distance.map(|words| unsafe { frame.return_slot.add(words).read_volatile() });
        if let Some(guess) = guess.filter(|it| self.0.borrow().get(it) == Some(&Caller::Program)) {
            return Site(guess);
        }
        let (site, distance) = self.unwind(frame);
        self.0.borrow_mut().insert(direct, Caller::Weft(distance));
        site
    }

    #[inline]
    fn classify(&self, address: usize) -> Caller {
        let mut known = self.0.borrow_mut();
        *known
            .entry(address)
            .or_insert_with(|| match is_in_weft(address) {
                true => Caller::Weft(None),
                false => Caller::Program,
            })
    }

    #[cold]
    fn unwind(&self, frame: Frame) -> (Site, Option<usize>) {
        let mut found = (Site(0), None);
        backtrace::trace(|outer| {
            let address = outer.ip() as usize;
            if self.classify(address) != Caller::Program {
                return true;
            }
            // The return address is the last thing that the frame pushed.
            let bytes = (outer.sp() as usize).wrapping_sub(frame.return_slot as usize);
            let words = (bytes <= FARTHEST_LOOK).then_some(bytes / size_of::<usize>());
            found = (Site(address), words.and_then(|words| words.checked_sub(1)));
            false
        });
        found
    }
}
