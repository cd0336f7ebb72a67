//! The cache on real mappings. A registration remembers the first byte that it saw, as a device
//! would go on seeing the pages that it pinned.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{io, ptr, thread};

use rustix::mm::{self, Advice, MapFlags, MremapFlags, ProtFlags};
use weft_registration::{Access, Cache, Limits, Owned, Registrar};

const PAGE: usize = 4096;
const LEN: usize = 16 * PAGE;

type Change<'a> = &'a dyn Fn(&Range<usize>);

struct Device {
    pinned: Rc<Cell<usize>>,
    lockable: usize,
}

struct Region {
    seen: u8,
    access: Access,
    len: usize,
    pinned: Rc<Cell<usize>>,
}

impl Registrar for Device {
    type Region = Region;

    fn register(&mut self, bytes: Range<usize>, access: Access) -> io::Result<Region> {
        if self.pinned.get() + bytes.len() > self.lockable {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.pinned.update(|it| it + bytes.len());
        Ok(Region {
            // SAFETY: the tests register mapped memory.
            seen: unsafe { *(bytes.start as *const u8) },
            access,
            len: bytes.len(),
            pinned: self.pinned.clone(),
        })
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        self.pinned.update(|it| it - self.len);
    }
}

const ROOMY: Limits = Limits {
    bytes: 1 << 30,
    entries: 1024,
    watches: true,
};

fn cache(limits: Limits, lockable: usize) -> Cache<Device> {
    let pinned = Rc::default();
    Cache::new(Device { pinned, lockable }, limits)
}

/// One test's unmapping or fork would cost another its hits.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn map(at: usize, flags: MapFlags) -> Range<usize> {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: a fixed address is one that the test has mapped.
    let start = unsafe { mm::mmap_anonymous(at as _, LEN, access, flags) }.unwrap() as usize;
    start..start + LEN
}

fn unmap(bytes: &Range<usize>) {
    // SAFETY: the test mapped it.
    unsafe { mm::munmap(bytes.start as _, bytes.len()) }.unwrap();
}

/// Writes `value`, and gives what the device would send.
fn send(cache: &mut Cache<Device>, bytes: &Range<usize>, value: u8) -> u8 {
    // SAFETY: the test mapped it.
    unsafe { ptr::write_volatile(bytes.start as *mut u8, value) };
    let lease = cache.acquire(bytes.clone(), Access::RemoteRead);
    lease.unwrap().seen
}

#[test]
fn every_way_to_lose_pages_is_noticed() {
    let _alone = alone();
    let replace = |bytes: &Range<usize>| _ = map(bytes.start, MapFlags::PRIVATE | MapFlags::FIXED);
    // SAFETY: all of these act on the test's own mapping, and the child only exits.
    let ways: [Change; 5] = unsafe {
        [
            &replace,
            &|it| mm::madvise(it.start as _, LEN, Advice::LinuxDontNeed).unwrap(),
            &|it| mm::madvise((it.end - PAGE) as _, PAGE, Advice::LinuxFree).unwrap(),
            &|it| {
                let to = map(0, MapFlags::PRIVATE).start as _;
                mm::mremap_fixed(it.start as _, LEN, LEN, MremapFlags::MAYMOVE, to).unwrap();
                replace(it);
            },
            &|_| match libc::fork() {
                0 => libc::_exit(0),
                child => _ = libc::waitpid(child, ptr::null_mut(), 0),
            },
        ]
    };
    for (index, lose_pages) in ways.iter().enumerate() {
        let (mut cache, bytes) = (cache(ROOMY, usize::MAX), map(0, MapFlags::PRIVATE));
        assert_eq!(send(&mut cache, &bytes, 1), 1);
        assert_eq!(send(&mut cache, &bytes, 2), 1, "the registration is reused");
        lose_pages(&bytes);
        assert_eq!(send(&mut cache, &bytes, 3), 3, "way {index}");
    }
}

#[test]
fn an_address_that_another_thread_gave_up_is_never_stale() {
    let _alone = alone();
    let mut cache = cache(ROOMY, usize::MAX);
    let (sender, receiver) = std::sync::mpsc::channel();
    let unmapper = thread::spawn(move || receiver.iter().for_each(|bytes| unmap(&bytes)));
    for round in 0..5000 {
        let bytes = map(0, MapFlags::PRIVATE);
        assert_eq!(send(&mut cache, &bytes, round as u8), round as u8);
        sender.send(bytes).unwrap();
    }
    drop(sender);
    unmapper.join().unwrap();
}

#[test]
fn memory_that_cannot_be_watched_is_kept_only_while_weft_owns_it() {
    let _alone = alone();
    for (watches, flags) in [(false, MapFlags::PRIVATE), (true, MapFlags::SHARED)] {
        let mut cache = cache(Limits { watches, ..ROOMY }, usize::MAX);
        let bytes = map(0, flags);
        assert_eq!([1, 2].map(|it| send(&mut cache, &bytes, it)), [1, 2]);
        assert_eq!(cache.registrar().pinned.get(), 0);
        let owned = Owned::new(bytes.start as _, LEN);
        assert_eq!([3, 4].map(|it| send(&mut cache, &bytes, it)), [3, 3]);
        drop(owned);
        assert_eq!(send(&mut cache, &bytes, 5), 5);
    }
}

#[test]
fn a_small_locked_memory_limit_empties_the_cache_and_then_refuses() {
    let _alone = alone();
    let mut cache = cache(ROOMY, LEN);
    let [first, second] = [0; 2].map(|any| map(any, MapFlags::PRIVATE));
    assert_eq!(send(&mut cache, &first, 1), 1);
    let in_use = cache.acquire(second, Access::LocalRead).unwrap();
    assert!(cache.acquire(first.clone(), Access::LocalRead).is_err());
    drop(in_use);
    assert_eq!(send(&mut cache, &first, 2), 2);
}

#[test]
fn random_ranges_are_covered_within_the_limits() {
    let _alone = alone();
    let (whole, mut random) = (map(0, MapFlags::PRIVATE), fastrand::Rng::with_seed(1));
    for (bytes, entries) in [(LEN, 1024), (usize::MAX, 3), (0, 0)] {
        let limits = Limits {
            bytes,
            entries,
            ..ROOMY
        };
        let mut cache = cache(limits, usize::MAX);
        for _ in 0..500 {
            let start = random.usize(whole.clone());
            let end = random.usize(start + 1..=whole.end);
            let access = [Access::LocalRead, Access::RemoteWrite][random.usize(..2)];
            let lease = cache.acquire(start..end, access).unwrap();
            assert!(lease.bytes().start <= start && end <= lease.bytes().end);
            assert_eq!(lease.access, access);
            drop(lease);
            assert!(cache.registrar().pinned.get() <= bytes.min(entries * LEN));
        }
        assert_eq!(cache.counts().hits > 0, entries > 0);
    }
}
