//! Copies between two processes' private memory, by Linux's cross-memory attach.

use std::io;
use std::mem::offset_of;
use std::sync::atomic::Ordering;

use weft_transport::{Direction, Span};

use crate::directory::Identity;

/// The most spans that one call takes (`UIO_MAXIOV`).
const MAX_SPANS: usize = 1024;

/// What is known about access to one peer.
#[derive(Clone, Copy, Default)]
pub enum Access {
    #[default]
    Untried,
    Granted(libc::pid_t),
    Denied,
}

/// Lets the launcher's descendants, and nobody else, reach this process under Yama.
pub fn admit_descendants_of(launcher: u32) {
    use rustix::process::{PTracer, Pid, set_ptracer};
    if let Some(pid) = Pid::from_raw(launcher as i32) {
        // This fails where there is no Yama, and is not needed there.
        let _ = set_ptracer(PTracer::ProcessID(pid));
    }
}

impl Access {
    /// Copies between `local` and the peer's `remote`. False if not all of it could be copied.
    ///
    /// # Safety
    /// The destination may be overwritten.
    pub unsafe fn copy(
        &mut self,
        peer: &Identity,
        direction: Direction,
        local: &[Span],
        remote: &[Span],
    ) -> bool {
        if let Self::Untried = self {
            *self = probe(peer);
        }
        let Self::Granted(pid) = *self else {
            return false;
        };
        // SAFETY: the caller's promise.
        let copied = unsafe { copy_all(pid, direction, local, remote) };
        // A fault is about one buffer (device memory, say); anything else is about the peer.
        if matches!(&copied, Err(error) if error.raw_os_error() != Some(libc::EFAULT)) {
            *self = Self::Denied;
        }
        copied.is_ok()
    }
}

/// Reads the peer's nonce through its process id, which proves that the id means the peer.
fn probe(peer: &Identity) -> Access {
    // Acquire: `home` is written last.
    let home = peer.home.load(Ordering::Acquire) as usize;
    let pid = peer.pid.load(Ordering::Relaxed) as libc::pid_t;
    let mut nonce = 0u64;
    let local = Span::new((&raw mut nonce).cast(), 8);
    let remote = Span::new((home + offset_of!(Identity, nonce)) as *const u8, 8);
    // SAFETY: the destination is `nonce`.
    let read = home != 0 && unsafe { copy_all(pid, Direction::Read, &[local], &[remote]) }.is_ok();
    if read && nonce == peer.nonce.load(Ordering::Relaxed) {
        Access::Granted(pid)
    } else {
        Access::Denied
    }
}

/// What is left of a list of spans.
struct Rest<'a> {
    spans: &'a [Span],
    /// The bytes of the first span that are done.
    done: usize,
}

impl Rest<'_> {
    fn advance(&mut self, bytes: usize) {
        self.done += bytes;
        while let Some(first) = self.spans.first().filter(|first| first.len <= self.done) {
            self.done -= first.len;
            self.spans = &self.spans[1..];
        }
    }

    /// The spans for the next call. A span that is partly done goes alone, through `tail`.
    fn batch<'b>(&'b self, tail: &'b mut Span) -> &'b [Span] {
        if self.done == 0 {
            return &self.spans[..self.spans.len().min(MAX_SPANS)];
        }
        tail.address = self.spans[0].address + self.done;
        tail.len = self.spans[0].len - self.done;
        std::slice::from_ref(tail)
    }
}

/// # Safety
/// The destination may be overwritten.
unsafe fn copy_all(
    pid: libc::pid_t,
    direction: Direction,
    local: &[Span],
    remote: &[Span],
) -> io::Result<()> {
    let call = match direction {
        Direction::Read => libc::process_vm_readv,
        Direction::Write => libc::process_vm_writev,
    };
    let [mut local, mut remote] = [local, remote].map(|spans| Rest { spans, done: 0 });
    let mut copied = 0;
    // One call moves at most 2 GiB, and stops early before a page that it cannot reach.
    loop {
        local.advance(copied);
        remote.advance(copied);
        if local.spans.is_empty() || remote.spans.is_empty() {
            return Ok(());
        }
        let [mut here, mut there] = [Span { address: 0, len: 0 }; 2];
        let (here, there) = (local.batch(&mut here), remote.batch(&mut there));
        let iovecs = |spans: &[Span]| (spans.as_ptr().cast(), spans.len() as libc::c_ulong);
        let ((here, here_count), (there, there_count)) = (iovecs(here), iovecs(there));
        // SAFETY: a `Span` is an `iovec`, and the kernel checks every address.
        let result = unsafe { call(pid, here, here_count, there, there_count, 0) };
        copied = usize::try_from(result).map_err(|_| io::Error::last_os_error())?;
    }
}
