//! Ownership of the library's objects: devices, registrations and completion queues.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::{io, ptr};

use memmap2::{Advice, MmapMut, MmapRaw};
use rustix::fs::{OFlags, fcntl_setfl};

use crate::sys::{self, library};

pub type Parent = Arc<dyn Send + Sync>;

/// An object, which keeps alive those that it was made from.
pub struct Object<T> {
    pub raw: *mut T,
    destroy: unsafe extern "C" fn(*mut T) -> i32,
    _parents: Vec<Parent>,
}

// SAFETY: every call of libibverbs may be made from any thread.
unsafe impl<T> Send for Object<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Object<T> {}

impl<T> Object<T> {
    /// # Safety
    /// `raw` has just come from the call that `destroy` undoes.
    pub unsafe fn new(
        doing: &str,
        raw: *mut T,
        destroy: unsafe extern "C" fn(*mut T) -> i32,
        parents: Vec<Parent>,
    ) -> io::Result<Self> {
        if raw.is_null() {
            return Err(sys::failure(doing, io::Error::last_os_error()));
        }
        Ok(Self {
            raw,
            destroy,
            _parents: parents,
        })
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: whatever was made from it held it, and so is gone.
        unsafe { (self.destroy)(self.raw) };
    }
}

pub type Context = Arc<Object<sys::ibv_context>>;
/// A protection domain: the queue pairs and registrations that may be used together.
pub type Domain = Arc<Object<sys::ibv_pd>>;

pub fn new_domain(context: &Context) -> io::Result<Domain> {
    // SAFETY: the context is open.
    unsafe {
        let (raw, destroy) = (
            library().ibv_alloc_pd(context.raw),
            library().ibv_dealloc_pd,
        );
        Object::new(
            "make a protection domain",
            raw,
            destroy,
            vec![context.clone()],
        )
        .map(Arc::new)
    }
}

/// Registered memory.
pub struct Region {
    pub local_key: u32,
    pub remote_key: u32,
    _object: Object<sys::ibv_mr>,
}

impl Region {
    pub fn new(domain: &Domain, bytes: &Range<usize>, access: u32) -> io::Result<Self> {
        // SAFETY: the kernel checks the range, and pins its pages until the region is dropped.
        unsafe {
            let raw = library().ibv_reg_mr(domain.raw, bytes.start as _, bytes.len(), access as _);
            let destroy = library().ibv_dereg_mr;
            let _object = Object::new("register memory", raw, destroy, vec![domain.clone()])?;
            Ok(Self {
                local_key: (*raw).lkey,
                remote_key: (*raw).rkey,
                _object,
            })
        }
    }
}

/// The transport's own registered memory, zeroed at first.
pub struct Buffer {
    pub region: Region,
    pages: MmapRaw,
}

impl Buffer {
    pub fn new(domain: &Domain, len: usize, remote_access: u32) -> io::Result<Self> {
        let pages = MmapRaw::from(MmapMut::map_anon(len)?);
        // A fork would otherwise copy every pinned page.
        pages.advise(Advice::DontFork)?;
        let start = pages.as_ptr() as usize;
        let access = sys::IBV_ACCESS_LOCAL_WRITE | remote_access;
        let region = Region::new(domain, &(start..start + len), access)?;
        Ok(Self { region, pages })
    }

    #[inline]
    pub fn at(&self, offset: usize) -> *mut u8 {
        self.pages.as_mut_ptr().wrapping_add(offset)
    }

    #[inline]
    pub fn piece(&self, offset: usize, len: usize) -> sys::ibv_sge {
        sys::ibv_sge {
            addr: self.at(offset) as u64,
            length: len as u32,
            lkey: self.region.local_key,
        }
    }
}

/// A completion queue, with a channel to sleep on.
pub struct Completions {
    pub queue: Object<sys::ibv_cq>,
    channel: Arc<Object<sys::ibv_comp_channel>>,
}

/// Room for one look at a completion queue.
pub type Harvest = [MaybeUninit<sys::ibv_wc>; 16];

impl Completions {
    pub fn new(context: &Context, entries: usize) -> io::Result<Arc<Self>> {
        let (verbs, doing) = (library(), "make a completion queue");
        // SAFETY: the context is open, and each object is wrapped as it is made.
        let completions = unsafe {
            let raw = verbs.ibv_create_comp_channel(context.raw);
            let destroy = verbs.ibv_destroy_comp_channel;
            let channel = Arc::new(Object::new(doing, raw, destroy, vec![context.clone()])?);
            let raw = verbs.ibv_create_cq(context.raw, entries as _, ptr::null_mut(), raw, 0);
            let queue = Object::new(doing, raw, verbs.ibv_destroy_cq, vec![channel.clone()])?;
            Self { queue, channel }
        };
        fcntl_setfl(completions.bell(), OFlags::NONBLOCK)?;
        Ok(Arc::new(completions))
    }

    /// Readable from the first completion after [`arm`](Self::arm).
    pub fn bell(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel keeps its descriptor open.
        unsafe { BorrowedFd::borrow_raw((*self.channel.raw).fd) }
    }

    /// Completions that are already there do not ring, so poll after this.
    pub fn arm(&self) {
        let (mut queue, mut user) = (self.queue.raw, ptr::null_mut());
        // SAFETY: both objects are alive, and every provider has this operation.
        unsafe {
            while library().ibv_get_cq_event(self.channel.raw, &mut queue, &mut user) == 0 {
                library().ibv_ack_cq_events(queue, 1);
            }
            (*(*queue).context).ops.req_notify_cq.unwrap_unchecked()(queue, 0);
        }
    }

    #[inline]
    pub fn poll<'a>(&self, room: &'a mut Harvest) -> io::Result<&'a [sys::ibv_wc]> {
        let (queue, first) = (self.queue.raw, room.as_mut_ptr().cast());
        // SAFETY: every provider has this operation, which fills as many entries as it returns.
        unsafe {
            let poll = (*(*queue).context).ops.poll_cq.unwrap_unchecked();
            match usize::try_from(poll(queue, room.len() as _, first)) {
                Ok(count) => Ok(std::slice::from_raw_parts(first, count)),
                Err(_) => Err(io::Error::other("the device's completion queue has failed")),
            }
        }
    }
}
