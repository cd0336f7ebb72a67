//! Where Weft departs from UCX's defaults. The user's `UCX_*` settings come before these.

use std::ffi::{CStr, CString};
use std::io;
use std::ptr::{null, null_mut};

use rustix::process::{Resource, getrlimit};
use weft_fabric::with_default;
use weft_ucx_sys::*;

use crate::library::{self, check};

pub struct Settings {
    ucp: &'static Ucp,
    pub handle: *mut ucp_config_t,
}

impl Settings {
    /// Older versions warn of a setting that no device uses, so they depend on the hardware.
    pub fn read(ucp: &'static Ucp, has_rdma_port: bool) -> io::Result<Self> {
        let mut handle = null_mut();
        // SAFETY: each pointer is null, which is allowed, or a place for an answer.
        unsafe {
            check(
                "ucp_config_read",
                ucp.ucp_config_read(null(), null(), &mut handle),
            )?;
        }
        let (settings, version) = (Self { ucp, handle }, library::version(ucp));
        // UCX's caches of registrations miss pages that go by a raw system call. Weft's serves instead.
        settings.prefer("", "RCACHE_ENABLE", c"n", version);
        if has_rdma_port && version < (1, 16) {
            settings.prefer("IB_", "REG_METHODS", c"direct", version);
        }
        // Otherwise a forked child would lack all of the program's memory that is in the cache.
        if has_rdma_port && kernel_copies_pinned_pages() {
            settings.prefer("IB_", "FORK_INIT", c"n", version);
        }
        // The default of 8K takes eight system calls for what its receiver could take in one.
        if !has_rdma_port && std::env::var_os("UCX_TCP_RX_SEG_SIZE").is_none() {
            settings.prefer("TCP_", "TX_SEG_SIZE", c"64K", version);
        }
        // A short send also leaves from where it is, and is complete at once, with no flush to await.
        if !has_rdma_port {
            settings.prefer("", "ZCOPY_THRESH", c"inf", version);
        }
        Ok(settings)
    }

    fn prefer(&self, part: &str, name: &str, value: &CStr, version: (u32, u32)) {
        let is_set = |part| std::env::var_os(format!("UCX_{part}{name}")).is_some();
        if is_set(part) || is_set("") {
            return;
        }
        let part = if version < (1, 17) { "" } else { part };
        let name = CString::new(format!("{part}{name}")).expect("a name has no NUL");
        // SAFETY: both are C strings. A build that lacks that part refuses the name, and loses nothing.
        unsafe {
            self.ucp
                .ucp_config_modify(self.handle, name.as_ptr(), value.as_ptr())
        };
    }
}

pub fn is_locked_memory_scarce() -> bool {
    let limit = getrlimit(Resource::Memlock).current;
    limit.is_some_and(|bytes| bytes < 256 << 20)
}

/// Runs `open` with shorter queues than UCX's own, whose buffers lock some 70 MiB. Version 1.13
/// takes these only from the environment.
pub fn with_small_pools<T>(open: impl FnOnce() -> T) -> T {
    const BUFFERS: &str = "256";
    with_default("UCX_IB_RX_QUEUE_LEN", BUFFERS, || {
        with_default("UCX_IB_RX_BUFS_GROW", BUFFERS, || {
            with_default("UCX_IB_TX_BUFS_GROW", BUFFERS, open)
        })
    })
}

/// Since 5.12, Linux gives a forked child its own copy of such pages at once.
fn kernel_copies_pinned_pages() -> bool {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let mut numbers = release.split(['.', '-']).map(|it| it.parse::<u32>().ok());
    (numbers.next().flatten(), numbers.next().flatten()) >= (Some(5), Some(12))
}

impl Drop for Settings {
    fn drop(&mut self) {
        // SAFETY: a context keeps its own copy.
        unsafe { self.ucp.ucp_config_release(self.handle) };
    }
}
