//! Signals, taken synchronously: they stay blocked in every thread, and there are no handlers.

use std::ffi::CStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2};
use rustix::process::{Pid, Signal};

/// What the kernel sends to the worker when its guard has died.
pub const ORPHANED: Signal = Signal::POWER;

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

    /// Makes this the set that the calling thread blocks. New threads inherit it.
    pub fn block_exactly(&self) {
        // SAFETY: the set is initialized, and the call is safe between fork and exec.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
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

/// The signals that mpiexec acts on. Under `nohup`, SIGHUP is not one.
pub fn handled() -> impl Iterator<Item = i32> {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: this only reads the disposition, into memory that was valid when zeroed too.
    let hangup = unsafe {
        libc::sigaction(SIGHUP, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction
    };
    let always = [
        SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGCONT,
    ];
    let always = always.into_iter().chain([ORPHANED.as_raw()]);
    always.chain((hangup != libc::SIG_IGN).then_some(SIGHUP))
}

/// Undoes an inherited "ignore".
pub fn restore_default(signal: i32) {
    // SAFETY: the default action runs none of this program's code.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// Sends a signal to a process. One that has just exited is not an error.
pub fn send(process: Pid, signal: i32) {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(process.as_raw_pid(), signal) };
}

/// Sends a signal to the process group that `leader` started.
pub fn send_to_group(leader: Pid, signal: i32) {
    // SAFETY: `killpg` touches no memory.
    unsafe { libc::killpg(leader.as_raw_pid(), signal) };
}

/// For example "signal 11 (Segmentation fault)".
pub fn describe(signal: i32) -> String {
    // SAFETY: `strsignal` gives a string for any number, valid until this thread's next call.
    let name = unsafe { CStr::from_ptr(libc::strsignal(signal)) };
    format!("signal {signal} ({})", name.to_string_lossy())
}

/// The exit status that shells use for a death by this signal.
pub fn exit_status(signal: i32) -> u8 {
    128 + signal as u8
}
