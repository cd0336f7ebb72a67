//! The keys to peers' memory. Nobody says when one is withdrawn, so the oldest are forgotten.

use std::collections::VecDeque;
use std::io;
use std::ptr::null_mut;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use weft_transport::Link;
use weft_ucx_sys::*;

use crate::library::check;

/// A key that is forgotten too early costs one round trip to learn again.
const KEPT: usize = 4096;

pub struct RemoteKey {
    ucp: &'static Ucp,
    pub handle: ucp_rkey_h,
}

impl RemoteKey {
    /// # Safety
    /// The endpoint is open, and its peer has packed the key.
    pub unsafe fn unpack(ucp: &'static Ucp, endpoint: ucp_ep_h, packed: &[u8]) -> io::Result<Self> {
        let mut handle = null_mut();
        // SAFETY: the caller's promise.
        let status =
            unsafe { ucp.ucp_ep_rkey_unpack(endpoint, packed.as_ptr().cast(), &mut handle) };
        check("ucp_ep_rkey_unpack", status).map(|()| Self { ucp, handle })
    }
}

impl Drop for RemoteKey {
    fn drop(&mut self) {
        // SAFETY: the operations that used it held it, and the worker is destroyed later.
        unsafe { self.ucp.ucp_rkey_destroy(self.handle) };
    }
}

#[derive(Default)]
pub struct Keys {
    known: FxHashMap<(u32, u64), Rc<RemoteKey>>,
    by_age: VecDeque<(u32, u64)>,
}

impl Keys {
    pub fn get(&self, link: Link, key: u64) -> Option<&Rc<RemoteKey>> {
        self.known.get(&(link.0, key))
    }

    pub fn insert(&mut self, link: Link, key: u64, unpacked: RemoteKey) {
        if self.by_age.len() == KEPT
            && let Some(oldest) = self.by_age.pop_front()
        {
            self.known.remove(&oldest);
        }
        self.by_age.push_back((link.0, key));
        self.known.insert((link.0, key), Rc::new(unpacked));
    }

    pub fn forget(&mut self, link: Link) {
        self.known.retain(|(owner, _), _| *owner != link.0);
    }
}
