//! The description of a job, in memory that a node's ranks and their launcher share.
//!
//! The file holds a [`Header`], a [`Seat`] for each rank of this node, and a [`Place`] for each
//! rank of the job. A rank pays only for the pages of places that it looks at.
//!
//! Accesses are relaxed unless they say otherwise: the creator's writes come before the system
//! call that hands the file over.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

use memmap2::MmapRaw;
use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::thread::CpuSet;
use rustix::time::{ClockId, clock_gettime};
use weft_topology::{Binding, Level, Locality};

use crate::{Doing, Error};

const WAITING_CAPACITY: usize = 240;
/// For how many milliseconds after its last poll a rank counts as polling.
const POLLING_SPAN: u32 = 2000;
/// Enough for some two hundred devices.
const NICS_CAPACITY: usize = 6 << 10;

/// What the creator of a roster knows about the job.
pub struct Description<'a> {
    /// The node of each rank. Nodes are numbered from 0.
    pub nodes: &'a [u32],
    pub this_node: u32,
    pub universe_size: u32,
    /// An upper bound on the CPUs that this node's ranks can keep busy.
    pub cpu_limit: u32,
}

#[repr(C, align(64))]
struct Header {
    size: AtomicU32,
    local_size: AtomicU32,
    node_count: AtomicU32,
    universe_size: AtomicU32,
    cpu_limit: AtomicU32,
    /// How many seats have added their affinity mask to `cpus`.
    seated: AtomicU32,
    cpus: [AtomicU64; CpuSet::MAX_CPU / 64],
    /// The text that lists the network devices, once a rank has needed it.
    nics_len: Optional,
    nics: [AtomicU8; NICS_CAPACITY],
}

/// The state of one rank of this node.
#[repr(C, align(64))]
pub struct Seat {
    first_cpu: Optional,
    locality: [Optional; Level::ALL.len()],
    /// If `waiting` is a call that polls: when it last did, by [`coarse_milliseconds`].
    polled_at: Optional,
    /// How many ranks have found this one dead.
    witnesses: AtomicU32,
    taken: AtomicBool,
    finalized: AtomicBool,
    waiting_len: AtomicU8,
    waiting: [AtomicU8; WAITING_CAPACITY],
}

#[repr(C)]
struct Place {
    node: AtomicU32,
    local_rank: AtomicU32,
}

/// An `Option<u32>` that is `None` in fresh memory.
#[repr(transparent)]
struct Optional(AtomicU32);

impl Optional {
    fn get(&self) -> Option<u32> {
        self.0.load(Relaxed).checked_sub(1)
    }

    fn set(&self, value: Option<u32>) {
        self.0.store(value.map_or(0, |value| value + 1), Relaxed);
    }
}

/// A mapping of the roster file.
pub struct Roster {
    file: OwnedFd,
    map: MmapRaw,
    size: usize,
    local_size: usize,
    /// [`Self::node_cpus`], once it can no longer change. Every poll in vain asks for it.
    final_cpus: OnceLock<u32>,
}

impl Roster {
    pub fn create(job: &Description) -> io::Result<Self> {
        let size = job.nodes.len();
        let local_size = job.nodes.iter().filter(|&&n| n == job.this_node).count();
        let file = memfd_create("weft-roster", MemfdFlags::CLOEXEC)?;
        ftruncate(&file, Self::file_len(size, local_size) as u64)?;
        let map = MmapRaw::map_raw(&file)?;
        let roster = Self {
            file,
            map,
            size,
            local_size,
            final_cpus: OnceLock::new(),
        };

        let header = roster.header();
        header.size.store(size as u32, Relaxed);
        header.local_size.store(local_size as u32, Relaxed);
        header.universe_size.store(job.universe_size, Relaxed);
        header.cpu_limit.store(job.cpu_limit, Relaxed);
        let node_count = job.nodes.iter().max().map_or(0, |&last| last as usize + 1);
        header.node_count.store(node_count as u32, Relaxed);
        let mut placed = vec![0; node_count];
        for (place, &node) in roster.places().iter().zip(job.nodes) {
            place.node.store(node, Relaxed);
            place.local_rank.store(placed[node as usize], Relaxed);
            placed[node as usize] += 1;
        }
        Ok(roster)
    }

    pub(crate) fn open(file: OwnedFd) -> Result<Self, Error> {
        let map = MmapRaw::map_raw(&file).doing("map the job's roster")?;
        let mut roster = Self {
            file,
            map,
            size: 0,
            local_size: 0,
            final_cpus: OnceLock::new(),
        };
        if roster.map.len() >= size_of::<Header>() {
            roster.size = roster.header().size.load(Relaxed) as usize;
            roster.local_size = roster.header().local_size.load(Relaxed) as usize;
        }
        if roster.map.len() != Self::file_len(roster.size, roster.local_size) {
            return Err(Error::Launcher(
                "the job's roster is from another build of Weft".into(),
            ));
        }
        Ok(roster)
    }

    fn file_len(size: usize, local_size: usize) -> usize {
        size_of::<Header>() + local_size * size_of::<Seat>() + size * size_of::<Place>()
    }

    fn header(&self) -> &Header {
        // SAFETY: the mapping is page aligned, at least this long, and made of atomics only.
        unsafe { &*self.map.as_ptr().cast() }
    }

    /// The seats, by local rank.
    pub fn seats(&self) -> &[Seat] {
        // SAFETY: as for the header; the constructors checked the length against `local_size`.
        unsafe {
            let first = self.map.as_ptr().add(size_of::<Header>());
            std::slice::from_raw_parts(first.cast(), self.local_size)
        }
    }

    #[inline]
    fn places(&self) -> &[Place] {
        // SAFETY: as for the seats, which the places follow.
        unsafe { std::slice::from_raw_parts(self.seats().as_ptr_range().end.cast(), self.size) }
    }

    pub fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    pub(crate) fn size(&self) -> u32 {
        self.size as u32
    }

    pub(crate) fn node_count(&self) -> u32 {
        self.header().node_count.load(Relaxed)
    }

    pub(crate) fn universe_size(&self) -> u32 {
        self.header().universe_size.load(Relaxed)
    }

    #[inline]
    pub(crate) fn node_of(&self, rank: u32) -> u32 {
        self.places()[rank as usize].node.load(Relaxed)
    }

    #[inline]
    pub(crate) fn local_rank_of(&self, rank: u32) -> u32 {
        self.places()[rank as usize].local_rank.load(Relaxed)
    }

    /// Records the CPUs that a rank really has, which a wrapper such as `taskset` may have changed.
    pub(crate) fn take_seat(&self, local_rank: u32, affinity: &CpuSet) {
        let header = self.header();
        for cpu in (0..CpuSet::MAX_CPU).filter(|&cpu| affinity.is_set(cpu)) {
            header.cpus[cpu / 64].fetch_or(1 << (cpu % 64), Relaxed);
        }
        if !self.seats()[local_rank as usize].taken.swap(true, Relaxed) {
            // Release: whoever counts this seat sees its mask.
            header.seated.fetch_add(1, Release);
        }
    }

    /// The list of network devices, which `find` makes if it is not there yet. A lock on the file
    /// orders the ranks' calls.
    pub(crate) fn nics(&self, find: impl FnOnce() -> String) -> String {
        let Header { nics, nics_len, .. } = self.header();
        let len = nics_len.get().unwrap_or_else(|| {
            let text = find();
            let stores = nics.iter().zip(text.bytes());
            stores.map(|(slot, byte)| slot.store(byte, Relaxed)).count() as u32
        });
        nics_len.set(Some(len));
        let bytes = nics
            .iter()
            .take(len as usize)
            .map(|byte| byte.load(Relaxed));
        String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()
    }

    pub(crate) fn cpu_set(&self) -> CpuSet {
        let (words, mut set) = (&self.header().cpus, CpuSet::new());
        let is_used = |cpu: &usize| words[cpu / 64].load(Relaxed) >> (cpu % 64) & 1 != 0;
        (0..CpuSet::MAX_CPU)
            .filter(is_used)
            .for_each(|cpu| set.set(cpu));
        set
    }

    pub(crate) fn node_cpus(&self) -> u32 {
        if let Some(&cpus) = self.final_cpus.get() {
            return cpus;
        }
        let header = self.header();
        let limit = header.cpu_limit.load(Relaxed);
        // Acquire: pairs with `take_seat`.
        if (header.seated.load(Acquire) as usize) < self.local_size {
            return limit;
        }
        let words = header.cpus.iter();
        let cpus = words.map(|word| word.load(Relaxed).count_ones()).sum();
        *self.final_cpus.get_or_init(|| limit.min(cpus))
    }
}

impl Seat {
    /// Says where the rank is bound, before any rank has the roster.
    pub fn assign(&self, binding: &Binding) {
        self.first_cpu
            .set(binding.cpus.as_ref().map(|cpus| cpus[0]));
        for level in Level::ALL {
            self.locality[level as usize].set(binding.locality.domain(level));
        }
    }

    pub(crate) fn first_cpu(&self) -> Option<u32> {
        self.first_cpu.get()
    }

    pub(crate) fn locality(&self) -> Locality {
        Locality::from_fn(|level| self.locality[level as usize].get())
    }

    /// The launcher reads this after a system call has told it of the rank's exit or request.
    pub fn finalized(&self) -> bool {
        self.finalized.load(Relaxed)
    }

    pub fn set_finalized(&self, finalized: bool) {
        self.finalized.store(finalized, Relaxed);
    }

    /// Counts the caller among those that have found this rank dead. Gives its place, from 1.
    pub(crate) fn add_witness(&self) -> u32 {
        self.witnesses.fetch_add(1, Relaxed) + 1
    }

    /// As in "waits in MPI_Recv" or "polls in MPI_Test". The text of a rank that is moving on may
    /// be torn.
    pub fn waiting(&self) -> Option<String> {
        // Acquire: pairs with `set_waiting`.
        let len = usize::from(self.waiting_len.load(Acquire));
        let bytes = self.waiting.iter().take(len).map(|byte| byte.load(Relaxed));
        let call = String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned();
        let verb = match self.polled_at.get() {
            None => "waits",
            Some(time) if coarse_milliseconds().abs_diff(time) < POLLING_SPAN => "polls",
            Some(_) => return None,
        };
        (len > 0).then(|| format!("{verb} in {call}"))
    }

    /// Asks for `call` at most once in a tick of the system's clock.
    pub(crate) fn set_polling(&self, call: &dyn Fn() -> String) {
        let now = Some(coarse_milliseconds());
        if self.polled_at.get() != now {
            self.describe(Some(&call()), now);
        }
    }

    pub(crate) fn set_waiting(&self, call: Option<&str>) {
        self.describe(call, None);
    }

    fn describe(&self, call: Option<&str>, polled_at: Option<u32>) {
        self.polled_at.set(polled_at);
        let call = call.unwrap_or_default();
        for (slot, byte) in self.waiting.iter().zip(call.bytes()) {
            slot.store(byte, Relaxed);
        }
        // Release: the text comes before its length.
        let len = call.len().min(WAITING_CAPACITY);
        self.waiting_len.store(len as u8, Release);
    }
}

/// A clock that costs a few nanoseconds to read. It starts again every 24 days.
fn coarse_milliseconds() -> u32 {
    let now = clock_gettime(ClockId::MonotonicCoarse);
    (now.tv_sec * 1000 + now.tv_nsec / 1_000_000) as u32 & i32::MAX as u32
}
