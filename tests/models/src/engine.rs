//! Stands in for the rank around a board or a window: it never sleeps, and has no other work.

use std::rc::Rc;

use memmap2::{MmapMut, MmapRaw};
use weft_topology::Locality;
use weft_transport::{Process, RegionName, SharedRegion};

pub struct Engine;

impl Engine {
    pub fn locality_of(&self, _: Process) -> Locality {
        Locality::default()
    }

    pub fn crowded(&self) -> bool {
        false
    }

    pub fn quick_yields(&self) -> impl Iterator<Item = ()> {
        std::iter::empty()
    }

    pub fn wake(&self, _: Process) {}

    pub async fn until(&self, mut condition: impl FnMut() -> bool) {
        spin_until(&mut condition);
    }
}

pub fn spin_until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        std::thread::yield_now();
    }
}

/// The first so many processes.
pub struct Group(pub u32);

impl Group {
    pub fn size(&self) -> u32 {
        self.0
    }

    pub fn iter(&self) -> impl Iterator<Item = Process> {
        (0..self.0).map(Process)
    }

    pub fn process(&self, rank: u32) -> Process {
        Process(rank)
    }

    pub fn rank_of(&self, process: Process) -> Option<u32> {
        Some(process.0)
    }
}

/// Gives what makes each rank's hold on one zeroed region.
pub fn shared_memory(len: usize) -> impl Fn() -> SharedRegion {
    let mapping = Rc::new(MmapRaw::from(MmapMut::map_anon(len).unwrap()));
    let (offset, len) = (0, len as u64);
    move || {
        SharedRegion::new(
            mapping.as_mut_ptr(),
            RegionName { offset, len },
            mapping.clone(),
        )
    }
}
