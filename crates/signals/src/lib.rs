//! The signals that a thread blocks. In a rank they belong to the program, and to none of the
//! threads that Weft starts. mpiexec takes its own synchronously.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd};

/// Runs `spawn` with all signals blocked, so that a thread that it starts takes none of the user's.
pub fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    let previous = SignalSet::all().block_exactly();
    let spawned = spawn();
    previous.block_exactly();
    spawned
}

#[derive(Clone, Copy)]
pub struct SignalSet(libc::sigset_t);

impl SignalSet {
    pub fn of(signals: impl IntoIterator<Item = i32>) -> Self {
        let mut set = MaybeUninit::uninit();
        // SAFETY: `sigemptyset` initializes the set, and `sigaddset` checks the number.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            for signal in signals {
                libc::sigaddset(set.as_mut_ptr(), signal);
            }
            Self(set.assume_init())
        }
    }

    fn all() -> Self {
        let mut set = Self::of([]);
        // SAFETY: the pointer is valid.
        unsafe { libc::sigfillset(&mut set.0) };
        set
    }

    /// Makes this the set that the calling thread blocks, and returns the previous one. New threads
    /// inherit it.
    pub fn block_exactly(&self) -> Self {
        let mut previous = Self::of([]);
        // SAFETY: both sets are initialized, and the call is safe between fork and exec.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, &mut previous.0) };
        previous
    }

    /// Waits for one of these blocked signals.
    pub fn wait(&self) -> i32 {
        let mut signal = 0;
        // SAFETY: both pointers are valid. The call fails only for an invalid set.
        unsafe { libc::sigwait(&self.0, &mut signal) };
        signal
    }

    /// A descriptor that is readable while one of these blocked signals is pending.
    pub fn descriptor(&self) -> io::Result<OwnedFd> {
        // SAFETY: the set is initialized.
        match unsafe { libc::signalfd(-1, &self.0, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, so nothing else owns it.
            descriptor => Ok(unsafe { OwnedFd::from_raw_fd(descriptor) }),
        }
    }
}
