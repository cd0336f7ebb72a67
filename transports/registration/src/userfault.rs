//! Hearing of unmapped, moved and dropped pages through `userfaultfd(2)`.
//!
//! Memory is watched in write-protect mode and nothing is ever protected, so no page fault comes
//! here. Unlike hooks on `munmap`, this also sees raw system calls and statically linked allocators.

use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::{Barrier, OnceLock};
use std::{io, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use weft_transport::with_signals_blocked;

use crate::changes::{EVERYTHING, Log};
use crate::mappings;

// From <linux/userfaultfd.h>, which `libc` does not cover.
const USER_MODE_ONLY: i32 = 1;
const API_VERSION: u64 = 0xaa;
const FEATURES_REMAP_REMOVE_UNMAP: u64 = 1 << 2 | 1 << 3 | 1 << 6;
const MODE_WRITE_PROTECT: u64 = 1 << 1;
const EVENT_REMAP: u8 = 0x14;
const REQUEST_REGISTER: u32 = 0x00;
const REQUEST_WRITE_PROTECT: u32 = 0x06;
const REQUEST_API: u32 = 0x3f;

/// Opened on first need. None where the system refuses.
static DESCRIPTOR: OnceLock<Option<OwnedFd>> = OnceLock::new();

/// Whether changes to the pages at `bytes` will be in the log from now on.
pub fn watch(bytes: &Range<usize>) -> bool {
    let Some(descriptor) = DESCRIPTOR.get_or_init(|| start().ok()) else {
        return false;
    };
    // Whole mappings, since watching a part would split one, and `mremap` of it would then fail.
    mappings::anonymous_around(bytes).is_some_and(|whole| {
        let range = [
            whole.start as u64,
            whole.len() as u64,
            MODE_WRITE_PROTECT,
            0,
        ];
        request(descriptor, REQUEST_REGISTER, range).is_ok()
    })
}

/// False while some change has yet to reach the log.
///
/// The kernel reports an unmapping after the fact, when another thread may already have mapped the
/// same address. Until the report is read, it answers every request to protect with `EAGAIN`.
pub fn is_settled() -> bool {
    let Some(Some(descriptor)) = DESCRIPTOR.get() else {
        return true;
    };
    let answer = request(descriptor, REQUEST_WRITE_PROTECT, [0; 3]);
    answer.is_err_and(|empty_range| empty_range.raw_os_error() == Some(libc::EINVAL))
}

fn request<const N: usize>(
    descriptor: &OwnedFd,
    number: u32,
    mut words: [u64; N],
) -> io::Result<()> {
    let code = libc::_IOWR::<[u64; N]>(0xaa, number);
    // SAFETY: the code carries the size of the argument, which is all that the kernel touches.
    match unsafe { libc::ioctl(descriptor.as_raw_fd(), code, words.as_mut_ptr()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn open() -> io::Result<OwnedFd> {
    // The first form needs no privilege, and Linux 5.11.
    let opened = [USER_MODE_ONLY, 0].into_iter().find_map(|mode| {
        let flags = libc::O_CLOEXEC | libc::O_NONBLOCK | mode;
        // SAFETY: the call takes only flags, and the descriptor that it returns is new.
        unsafe {
            let number = libc::syscall(libc::SYS_userfaultfd, flags);
            (number >= 0).then(|| OwnedFd::from_raw_fd(number as i32))
        }
    });
    let descriptor = opened.ok_or_else(io::Error::last_os_error)?;
    let wanted = [API_VERSION, FEATURES_REMAP_REMOVE_UNMAP, 0];
    request(&descriptor, REQUEST_API, wanted)?;
    Ok(descriptor)
}

fn start() -> io::Result<OwnedFd> {
    // A thread allocates as it starts, which this one must not do once memory is watched.
    static RUNNING: Barrier = Barrier::new(2);
    let descriptor = open()?;
    let its_own = descriptor.try_clone()?;
    let builder = thread::Builder::new().name("weft-pages".into());
    with_signals_blocked(|| {
        builder.spawn(move || {
            RUNNING.wait();
            while log_reports(&its_own).is_ok() {}
            Log::lock().record(EVERYTHING);
        })
    })?;
    RUNNING.wait();
    Ok(descriptor)
}

fn log_reports(descriptor: &OwnedFd) -> Result<(), Errno> {
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(descriptor, PollFlags::IN)], None))?;
    // Reading lets the reporting thread go on, so the log is held from before the read.
    let mut log = Log::lock();
    let mut report = [0; 32];
    match rustix::io::read(descriptor, &mut report) {
        Err(Errno::AGAIN | Errno::INTR) => return Ok(()),
        outcome => outcome?,
    };
    let word = |index: usize| u64::from_ne_bytes(report.as_chunks().0[index]) as usize;
    log.record(match report[0] {
        EVENT_REMAP => word(1)..word(1) + word(3),
        _ => word(1)..word(2),
    });
    Ok(())
}
