//! Whether a process has a thread that could still make the call that the others wait for.

use std::fs;
use std::path::Path;

pub type ThreadId = i32;

/// How many there are. The C library lets no thread block the two that follow them.
const STANDARD_SIGNALS: u32 = 31;

/// Whether a thread is the library's: those are named `weft-*`, or `async` by UCX, and block all
/// signals. The program's inherit its executable's name, which may start alike.
fn is_own(status: &str) -> bool {
    let unblockable = 1 << (libc::SIGKILL - 1) | 1 << (libc::SIGSTOP - 1);
    let blocked = field(status, "SigBlk:").and_then(hexadecimal);
    field(status, "Name:").is_some_and(|name| name.starts_with("weft-") || name == "async")
        && blocked.is_some_and(|set| (set | unblockable).trailing_ones() >= STANDARD_SIGNALS)
}

/// A value in a thread's status file: proc_pid_status(5).
fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status
        .lines()
        .find_map(|line| Some(line.strip_prefix(name)?.trim()))
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

pub fn current() -> ThreadId {
    thread_local! {
        static ID: ThreadId = rustix::thread::gettid().as_raw_pid();
    }
    ID.with(|id| *id)
}

/// `Some` if every thread of the program's but the `blocked` ones sleeps until another wakes it, as
/// those of an idle pool do. The number grows if any of them runs between two looks.
pub fn others_asleep(blocked: impl Fn(ThreadId) -> bool) -> Option<u64> {
    let mut switches = 0;
    for task in fs::read_dir("/proc/self/task").ok()? {
        let task = task.ok()?;
        let (id, folder) = (task.file_name().to_str()?.parse().ok()?, task.path());
        let read = |file| fs::read_to_string(Path::join(&folder, file)).ok();
        let status = read("status")?;
        if blocked(id) || is_own(&status) {
            continue;
        }
        // The number of the system call and its arguments, of which a futex's fourth is its timeout.
        let call = read("syscall")?;
        let words: Vec<_> = call.split(' ').collect();
        if words[0].parse() != Ok(libc::SYS_futex) || words.get(4) != Some(&"0x0") {
            return None;
        }
        if may_be_woken_from_outside(words.get(2)?, &status)? {
            return None;
        }
        let counts = status
            .lines()
            .filter_map(|line| line.split_once("ctxt_switches:"));
        switches += counts
            .filter_map(|it| it.1.trim().parse::<u64>().ok())
            .sum::<u64>();
    }
    Some(switches)
}

/// Whether another process, or the handler of a signal, could end a thread's wait on a futex.
fn may_be_woken_from_outside(operation: &str, status: &str) -> Option<bool> {
    /// Runtimes catch these only to report a crash or to end the program. 32 and 33 are glibc's.
    const ENDINGS: [i32; 14] = {
        use libc::*;
        [
            SIGINT, SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGTERM, SIGXCPU,
            SIGXFSZ, SIGSYS, 32, 33,
        ]
    };
    let caught = hexadecimal(field(status, "SigCgt:")?)?;
    let others = ENDINGS
        .iter()
        .fold(caught, |set, signal| set & !(1 << (signal - 1)));
    Some(others != 0 || hexadecimal(operation)? & libc::FUTEX_PRIVATE_FLAG as u64 == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_futex_or_a_timer_may_wake_a_thread() {
        let (crashes, alarm) = ("SigCgt:\t0000000100000440\n", "SigCgt:\t0000000100002000\n");
        assert_eq!(may_be_woken_from_outside("0x189", crashes), Some(false));
        assert_eq!(may_be_woken_from_outside("0x109", crashes), Some(true));
        assert_eq!(may_be_woken_from_outside("0x189", alarm), Some(true));
    }

    #[test]
    fn a_program_named_like_the_library_keeps_its_threads() {
        let status = |name, blocked| format!("Name:\t{name}\nSigBlk:\t{blocked}\n");
        assert!(is_own(&status("weft-helper", "fffffffe7ffbfeff")));
        assert!(is_own(&status("async", "fffffffe7ffbfeff")));
        assert!(!is_own(&status("async", "0000000000000000")));
        assert!(!is_own(&status("weft-demo", "0000000000000002")));
        assert!(!is_own(&status("demo", "fffffffe7ffbfeff")));
    }
}
