//! What threads need from the system and the CPU.

use std::sync::OnceLock;

use rustix::thread::{MembarrierCommand, membarrier, membarrier_query};
pub use weft_transport::with_signals_blocked;

/// A non-zero number that no other live thread has. `thread_local!` would cost a call.
#[inline(always)]
pub fn current_thread() -> usize {
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    // SAFETY: the ELF TLS ABI keeps the thread control block's address in its own first word.
    unsafe {
        let block;
        std::arch::asm!("mov {}, fs:0", out(reg) block, options(nostack, pure, readonly, preserves_flags));
        block
    }
    #[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
    // SAFETY: it has no conditions.
    unsafe {
        libc::pthread_self() as usize
    }
}

pub fn can_fence_other_threads() -> bool {
    static SUPPORTED: OnceLock<bool> = OnceLock::new();
    *SUPPORTED.get_or_init(|| {
        membarrier_query().contains_command(MembarrierCommand::PrivateExpedited)
            && membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok()
    })
}

/// Makes every running thread of the process pass a full memory barrier.
pub fn fence_other_threads() {
    if membarrier(MembarrierCommand::PrivateExpedited).is_err() {
        // A sandbox was entered since the start. A store buffer drains in far less time than this.
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}
