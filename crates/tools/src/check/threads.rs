//! Whether a process has a thread that could still make the call that the others wait for.

use std::fs;
use std::path::Path;

pub type ThreadId = i32;

/// Whether a thread is the library's. Those of the program inherit its executable's name.
fn is_own(name: &str) -> bool {
    ["weft-helper", "weft-spawn", "weft-worker"].contains(&name.trim_end())
}

pub fn current() -> ThreadId {
    thread_local! {
        // SAFETY: `gettid` has no preconditions.
        static ID: ThreadId = unsafe { libc::gettid() };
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
        if blocked(id) || is_own(&read("comm")?) {
            continue;
        }
        // The number of the system call and its arguments, of which a futex's fourth is its timeout.
        let call = read("syscall")?;
        let words: Vec<_> = call.split(' ').collect();
        if words[0].parse() != Ok(libc::SYS_futex) || words.get(4) != Some(&"0x0") {
            return None;
        }
        let status = read("status")?;
        let counts = status
            .lines()
            .filter_map(|line| line.split_once("ctxt_switches:"));
        switches += counts
            .filter_map(|it| it.1.trim().parse::<u64>().ok())
            .sum::<u64>();
    }
    Some(switches)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_named_like_the_library_keeps_its_threads() {
        assert!(is_own("weft-helper\n"));
        assert!(!is_own("weft-demo\n"));
    }
}
