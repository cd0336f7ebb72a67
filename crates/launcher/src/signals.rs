//! Signals, taken synchronously: they stay blocked in every thread, and there are no handlers.

use std::ffi::CStr;
use std::mem::MaybeUninit;

use libc::{SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2};
use rustix::process::{Pid, Signal};
pub use weft_signals::SignalSet;

/// What the kernel sends to the worker when its guard has died.
pub const ORPHANED: Signal = Signal::POWER;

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
