//! Packed copies of array sections, and those that requests hold until they are complete.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::arguments::{integers, place_of};
use crate::entries::PMPI_Request_get_status;
use crate::section::Section;
use crate::{Place, abi};

pub struct Copy {
    section: Section,
    /// Aligned for any element.
    packed: Vec<u128>,
    /// What `packed` held when the operation began, if that may write it. The section may be longer
    /// than the operation's part of it, and the rest may change meanwhile, so only what differs
    /// from this is written back.
    snapshot: Option<Vec<u8>>,
}

// SAFETY: the array is the program's, which may complete a request on any thread.
unsafe impl Send for Copy {}

impl Copy {
    /// An output is read too, since the call may leave some of it alone.
    ///
    /// # Safety
    /// The array must exist whenever the copy is refreshed or written back.
    pub unsafe fn new(section: Section, written: bool) -> Self {
        let packed = Vec::with_capacity(section.bytes().div_ceil(size_of::<u128>()));
        let mut copy = Self {
            section,
            packed,
            snapshot: written.then(Vec::new),
        };
        copy.refresh();
        copy
    }

    pub fn address(&mut self) -> Place {
        self.packed.as_mut_ptr().cast()
    }

    fn refresh(&mut self) {
        let packed = self.address();
        // SAFETY: promised when the copy was made, which reserved the room.
        unsafe { self.section.pack(packed) };
        if let Some(mut snapshot) = self.snapshot.take() {
            self.bytes().clone_into(&mut snapshot);
            self.snapshot = Some(snapshot);
        }
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: `refresh` has filled them, and no operation is under way when they are read.
        unsafe { std::slice::from_raw_parts(self.packed.as_ptr().cast(), self.section.bytes()) }
    }

    pub fn write_back(&self) {
        if let Some(snapshot) = &self.snapshot {
            // SAFETY: as in `refresh`.
            unsafe { self.section.store_changes(snapshot, self.bytes()) };
        }
    }
}

#[derive(Default)]
struct Staged {
    copies: Vec<Copy>,
    /// Started, and not yet written back.
    active: bool,
}

static STAGED: Mutex<BTreeMap<u32, Staged>> = Mutex::new(BTreeMap::new());
/// Whether [`STAGED`] has entries. It changes under that lock. A thread that is given a request
/// has synchronized with the one that made it, so it needs no ordering of its own.
static ANY_STAGED: AtomicBool = AtomicBool::new(false);

fn staged() -> MutexGuard<'static, BTreeMap<u32, Staged>> {
    STAGED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Also true of a persistent request that has not been started.
fn is_complete(request: u32) -> bool {
    let (mut flag, status) = (0i32, abi::STATUS_IGNORE.address());
    // SAFETY: the flag is an `int`.
    unsafe { PMPI_Request_get_status(request as usize, place_of(&mut flag), status) };
    flag != 0
}

pub fn keep(request: u32, copy: Copy) {
    let active = !is_complete(request);
    if !active {
        copy.write_back();
    }
    let mut all = staged();
    let entry = all.entry(request).or_insert(Staged {
        active,
        ..Staged::default()
    });
    entry.copies.push(copy);
    ANY_STAGED.store(true, Relaxed);
}

/// What a call does with its requests.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Start,
    Complete,
    Free,
}

/// When dropped after a call, writes back the copies of the requests that have completed.
pub struct Watch {
    /// Where the program has each request that holds copies, and its handle before the call.
    requests: Vec<(*const u32, u32)>,
}

#[inline(always)]
pub unsafe fn watch(requests: Place, len: i64, purpose: Purpose) -> Option<Box<Watch>> {
    // SAFETY: see the crate.
    (ANY_STAGED.load(Relaxed)).then(|| unsafe { Watch::new(requests, len, purpose) })
}

impl Watch {
    #[cold]
    #[inline(never)]
    unsafe fn new(first: Place, len: i64, purpose: Purpose) -> Box<Self> {
        let mut requests = Vec::new();
        // SAFETY: see the crate.
        for (index, &handle) in unsafe { integers(first, len) }.iter().enumerate() {
            let handle = handle as u32;
            if staged().contains_key(&handle) {
                prepare(handle, purpose);
                requests.push((first.cast::<u32>().wrapping_add(index).cast_const(), handle));
            }
        }
        Box::new(Self { requests })
    }
}

fn prepare(request: u32, purpose: Purpose) {
    // No lock is held while the C library runs, since it may call the program.
    let is_abandoned = purpose == Purpose::Free && !is_complete(request);
    let mut all = staged();
    let Some(entry) = all.get_mut(&request) else {
        return;
    };
    if purpose == Purpose::Start && !entry.active {
        entry.copies.iter_mut().for_each(Copy::refresh);
        entry.active = true;
    } else if is_abandoned {
        // Nothing will say when the operation is done with them.
        std::mem::take(&mut entry.copies).leak();
    }
}

impl Drop for Watch {
    #[inline(never)]
    fn drop(&mut self) {
        for &(place, request) in &self.requests {
            // SAFETY: see the crate.
            let is_gone = unsafe { place.read() } != request;
            if !is_gone && !is_complete(request) {
                continue;
            }
            let mut all = staged();
            if let Some(entry) = all.get_mut(&request).filter(|entry| entry.active) {
                entry.copies.iter().for_each(Copy::write_back);
                entry.active = false;
            }
            if is_gone {
                all.remove(&request);
                ANY_STAGED.store(!all.is_empty(), Relaxed);
            }
        }
    }
}
