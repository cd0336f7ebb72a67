//! An open file and its system calls. Any thread may use it, with or without the rank's lock.

use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use rustix::fs::{self, FileType, OFlags};
use rustix::io::{Errno, retry_on_intr};
use weft_core::{Error, ErrorClass, Result};

use crate::mapping::{Mapping, Mappings};
use crate::{Direction, Mode};

/// File systems on which a mapping is the one copy of a page, and a page that was made writable
/// keeps its place on the disk. Those that copy on write could run out of room inside a store.
const LOCAL_FILE_SYSTEMS: [fs::FsWord; 3] = [
    libc::EXT4_SUPER_MAGIC,
    libc::XFS_SUPER_MAGIC,
    libc::TMPFS_MAGIC,
];

pub struct Storage {
    descriptor: OwnedFd,
    path: PathBuf,
    readable: bool,
    block_size: usize,
    file_system: fs::FsWord,
    /// Only on a local file system.
    mappings: Option<Mappings>,
    /// The kernel's locks belong to the descriptor, and so do not keep its threads apart.
    locker: Mutex<()>,
}

/// Gives a failed system call its class (MPI 5.0, 14.8).
#[cold]
pub fn failure(verb: &str, path: &Path, cause: impl Into<io::Error>) -> Error {
    let cause = cause.into();
    let class = match Errno::from_io_error(&cause) {
        Some(Errno::NOENT) => ErrorClass::NoSuchFile,
        Some(Errno::EXIST) => ErrorClass::FileExists,
        Some(Errno::ACCESS | Errno::PERM) => ErrorClass::Access,
        Some(Errno::ROFS) => ErrorClass::ReadOnly,
        Some(Errno::NOSPC) => ErrorClass::NoSpace,
        Some(Errno::DQUOT) => ErrorClass::Quota,
        Some(Errno::BUSY | Errno::TXTBSY) => ErrorClass::FileInUse,
        Some(Errno::NAMETOOLONG | Errno::NOTDIR | Errno::ISDIR | Errno::LOOP) => {
            ErrorClass::BadFile
        }
        _ => ErrorClass::Io,
    };
    Error::new(class, format_args!("cannot {verb} {path:?}: {cause}"))
}

impl Storage {
    /// `creation` has the permissions of a new file, on the one rank that may create it.
    pub fn open(path: &Path, mode: Mode, creation: Option<u32>) -> Result<Self> {
        Self::try_open(path, mode, creation).map_err(|cause| failure("open", path, cause))
    }

    fn try_open(path: &Path, mode: Mode, creation: Option<u32>) -> rustix::io::Result<Self> {
        let mut flags = OFlags::CLOEXEC;
        if creation.is_some() && mode.has(Mode::CREATE) {
            flags |= OFlags::CREATE;
            flags.set(OFlags::EXCL, mode.has(Mode::EXCLUSIVE));
        }
        let permissions = fs::Mode::from_raw_mode(creation.unwrap_or(0));
        let open = |way| retry_on_intr(|| fs::open(path, flags | way, permissions));
        // Mapping and sieving need to read a file that the program only writes.
        let (descriptor, readable) = match mode.has(Mode::READ_ONLY) {
            true => (open(OFlags::RDONLY)?, true),
            false => match open(OFlags::RDWR) {
                Err(Errno::ACCESS) if mode.has(Mode::WRITE_ONLY) => (open(OFlags::WRONLY)?, false),
                opened => (opened?, true),
            },
        };
        let (status, file_system) = (fs::fstat(&descriptor)?, fs::fstatfs(&descriptor)?.f_type);
        let is_local = match FileType::from_raw_mode(status.st_mode) {
            FileType::Directory => return Err(Errno::ISDIR),
            FileType::RegularFile => readable && LOCAL_FILE_SYSTEMS.contains(&file_system),
            _ => false,
        };
        Ok(Self {
            descriptor,
            path: path.to_owned(),
            readable,
            block_size: status.st_blksize as usize,
            file_system,
            mappings: is_local.then(|| Mappings::new(!mode.has(Mode::READ_ONLY))),
            locker: Mutex::default(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_readable(&self) -> bool {
        self.readable
    }

    #[inline]
    pub fn is_local(&self) -> bool {
        self.mappings.is_some()
    }

    /// NFS keeps its clients' caches consistent only around locks.
    #[inline]
    pub fn needs_locks(&self) -> bool {
        self.file_system == libc::NFS_SUPER_MAGIC
    }

    /// Lustre gives its stripe size here, and GPFS its block size.
    pub fn block_size(&self) -> usize {
        self.block_size
    }

    /// A mapping that holds `address`, if the file can be mapped.
    pub fn mapping(&self, address: usize) -> Option<Mapping> {
        self.mappings.as_ref()?.around(&self.descriptor, address)
    }

    fn attempt<T>(&self, verb: &str, call: impl FnMut() -> rustix::io::Result<T>) -> Result<T> {
        retry_on_intr(call).map_err(|cause| failure(verb, &self.path, cause))
    }

    pub fn size(&self) -> Result<usize> {
        let status = self.attempt("find the size of", || fs::fstat(&self.descriptor))?;
        Ok(status.st_size as usize)
    }

    pub fn set_size(&self, size: usize) -> Result<()> {
        self.attempt("resize", || fs::ftruncate(&self.descriptor, size as u64))
    }

    pub fn preallocate(&self, size: usize) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        // The C library's form also serves file systems that lack the system call.
        // SAFETY: it touches no memory.
        let allocate = || unsafe { libc::posix_fallocate(self.raw(), 0, size as i64) };
        self.attempt("preallocate", || match allocate() {
            0 => Ok(()),
            code => Err(Errno::from_raw_os_error(code)),
        })
    }

    /// Also covers what was written through a mapping.
    pub fn sync(&self) -> Result<()> {
        // SAFETY: it touches no memory.
        let sync = || match counted(unsafe { libc::fsync(self.raw()) } as isize) {
            // A device such as /dev/null has nothing to synchronise.
            Ok(_) | Err(Errno::INVAL) => Ok(()),
            Err(cause) => Err(cause),
        };
        self.attempt("synchronise", sync)
    }

    /// Closes a duplicate of the descriptor, which is when a network file system sends off its
    /// cached writes and reports those that failed.
    pub fn flush(&self) -> Result<()> {
        use std::os::fd::IntoRawFd;
        let duplicate = self.descriptor.try_clone();
        let duplicate = duplicate.map_err(|cause| failure("close", &self.path, cause))?;
        // SAFETY: the duplicate is given up here.
        let closed = counted(unsafe { libc::close(duplicate.into_raw_fd()) } as isize);
        closed
            .map(drop)
            .map_err(|cause| failure("close", &self.path, cause))
    }

    #[inline]
    fn raw(&self) -> i32 {
        self.descriptor.as_raw_fd()
    }

    /// Moves `len` bytes at `address`. Fewer are moved only by a read that meets the file's end.
    ///
    /// # Safety
    /// `memory` has `len` bytes, which a read may change.
    #[inline]
    pub unsafe fn transfer(
        &self,
        direction: Direction,
        memory: *mut u8,
        len: usize,
        address: usize,
    ) -> Result<usize> {
        self.persist(direction, len, |done| {
            let (memory, address) = (memory.wrapping_add(done).cast(), (address + done) as i64);
            // SAFETY: the caller's promise.
            unsafe {
                match direction {
                    Direction::Read => libc::pread(self.raw(), memory, len - done, address),
                    Direction::Write => libc::pwrite(self.raw(), memory, len - done, address),
                }
            }
        })
    }

    /// [`transfer`](Self::transfer) for memory in several runs. `runs(done)` lists those that are
    /// left after `done` bytes.
    ///
    /// # Safety
    /// The runs are valid memory, which a read may change.
    pub unsafe fn transfer_vectored<I: Iterator<Item = libc::iovec>>(
        &self,
        direction: Direction,
        runs: impl Fn(usize) -> I,
        len: usize,
        address: usize,
    ) -> Result<usize> {
        self.persist(direction, len, |done| {
            let runs: Vec<_> = runs(done).take(libc::UIO_MAXIOV as usize).collect();
            let (count, address) = (runs.len() as i32, (address + done) as i64);
            // SAFETY: the caller's promise.
            unsafe {
                match direction {
                    Direction::Read => libc::preadv(self.raw(), runs.as_ptr(), count, address),
                    Direction::Write => libc::pwritev(self.raw(), runs.as_ptr(), count, address),
                }
            }
        })
    }

    /// Repeats a call that may be interrupted or do only a part. The calls go through the C
    /// library, where I/O profilers intercept them.
    #[inline]
    fn persist(
        &self,
        direction: Direction,
        len: usize,
        call: impl Fn(usize) -> isize,
    ) -> Result<usize> {
        let verb = match direction {
            Direction::Read => "read",
            Direction::Write => "write",
        };
        let mut done = 0;
        while done < len {
            match self.attempt(verb, || counted(call(done)))? {
                0 if direction == Direction::Read => break,
                0 => return Err(failure(verb, &self.path, io::ErrorKind::WriteZero)),
                moved => done += moved,
            }
        }
        Ok(done)
    }

    /// Waits for a lock on some addresses. An empty range reaches to the end of any file.
    pub fn lock(&self, direction: Direction, addresses: Range<usize>) -> Result<Lock<'_>> {
        let thread = self.locker.lock().expect("no holder panics");
        let kind = match direction {
            Direction::Read => libc::F_RDLCK,
            Direction::Write => libc::F_WRLCK,
        };
        self.set_lock(kind, addresses)?;
        Ok(Lock {
            storage: self,
            _thread: thread,
        })
    }

    fn set_lock(&self, kind: i32, addresses: Range<usize>) -> Result<usize> {
        let lock = libc::flock {
            l_type: kind as i16,
            l_whence: libc::SEEK_SET as i16,
            l_start: addresses.start as i64,
            l_len: addresses.len() as i64,
            l_pid: 0,
        };
        // SAFETY: this command reads one `flock`.
        let set = || unsafe { libc::fcntl(self.raw(), libc::F_OFD_SETLKW, &lock) };
        self.attempt("lock", || counted(set() as isize))
    }
}

#[inline]
fn counted(returned: isize) -> rustix::io::Result<usize> {
    let last_error = |_| Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO);
    usize::try_from(returned).map_err(last_error)
}

#[must_use = "only `release` gives the kernel's lock back"]
pub struct Lock<'a> {
    storage: &'a Storage,
    _thread: MutexGuard<'a, ()>,
}

impl Lock<'_> {
    pub fn release(self) -> Result<()> {
        self.storage.set_lock(libc::F_UNLCK, 0..0).map(drop)
    }
}
