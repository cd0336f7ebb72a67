//! Keeping a program's signals its own while a fabric's library starts.
//!
//! UCX takes the handlers of faults and of SIGHUP as it loads, and sets a signal stack. Some of
//! libfabric's providers take those of SIGINT and SIGTERM too.

use std::ptr::{null, null_mut};

use crate::progress::with_signals_blocked;

/// The standard signals. No library here takes a real-time one.
const SIGNALS: std::ops::Range<i32> = 1..32;

/// Runs `start`. Threads that it makes take no signals, and handlers that it sets are undone.
///
/// They also inherit a name by which the checker knows that they are not the program's.
pub fn sparing_signals<T>(start: impl FnOnce() -> T) -> T {
    let name = rustix::thread::name();
    // Without the name, only the checker is less sure.
    let _ = rustix::thread::set_name(c"weft-fabric");
    let started = restoring_handlers(start);
    let _ = name.and_then(|name| rustix::thread::set_name(&name));
    started
}

fn restoring_handlers<T>(start: impl FnOnce() -> T) -> T {
    // SAFETY: zeros are valid for both structures, and only what was read is written back.
    with_signals_blocked(|| unsafe {
        let handler_of = |signal| {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, null(), &mut action);
            action
        };
        let before = Vec::from_iter(SIGNALS.map(handler_of));
        let mut stack = std::mem::zeroed();
        libc::sigaltstack(null(), &mut stack);

        let started = start();

        libc::sigaltstack(&stack, null_mut());
        for (signal, action) in SIGNALS.zip(before) {
            // Setting a handler that ignores a signal would discard one that is pending.
            if handler_of(signal).sa_sigaction != action.sa_sigaction {
                libc::sigaction(signal, &action, null_mut());
            }
        }
        started
    })
}
