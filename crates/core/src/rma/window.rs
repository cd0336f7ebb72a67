//! The window object, and what a rank knows of each target.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use bytemuck::{Pod, Zeroable};
use weft_transport::{RegionName, SharedRegion};

use super::active::ActiveState;
use super::device_atomics::{AtomicQueue, DeviceAtomics};
use super::emulation::{Described, Link};
use super::memory::Attachments;
use super::node::Node;
use super::passive::{Held, PassiveState};
use super::rank_map::RankMap;
use super::registered::{Key, Registration};
use crate::{Comm, Engine, Group, HelperHold, Process, Result, error};

/// Which call made a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Create,
    Allocate,
    Shared,
    Dynamic,
}

/// The size of a rank's memory, and the bytes in one step of a displacement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Geometry {
    pub size: isize,
    pub unit: isize,
}

/// A rank's memory, as this rank can address it.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub base: *mut u8,
    pub size: usize,
    pub unit: usize,
}

/// The access epoch that this rank is in (MPI 5.0, 12.5).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Epoch {
    None,
    /// A fence has passed. It starts an epoch only if an operation follows.
    AfterFence,
    Fence,
    Start,
    /// With the number of locked targets.
    Locks(u32),
    LockAll,
}

impl Epoch {
    #[inline]
    pub fn is_passive(self) -> bool {
        matches!(self, Self::Locks(_) | Self::LockAll)
    }

    fn opener(self) -> &'static str {
        match self {
            Self::None | Self::AfterFence | Self::Fence => "MPI_Win_fence",
            Self::Start => "MPI_Win_start",
            Self::Locks(_) => "MPI_Win_lock",
            Self::LockAll => "MPI_Win_lock_all",
        }
    }
}

/// Made when a rank is first accessed or heard from.
pub(super) struct Target {
    /// Whether a lock or a start has opened this target in particular.
    pub open: Cell<bool>,
    pub geometry: Geometry,
    /// The target's memory in this rank's address space.
    pub mapped: Option<*mut u8>,
    /// Set if the target is on this node.
    pub slot: Option<u32>,
    /// The same slot, if several ranks map the target's memory.
    pub contended_slot: Option<u32>,
    pub rank: u32,
    pub process: Process,
    pub held: Cell<Option<Held>>,
    pub link: Link,
    pub key: Cell<Key>,
    pub atomics: AtomicQueue,
    pub described: Described,
    /// Posts from this rank that no `MPI_Win_start` has used yet.
    pub posts: Cell<u32>,
    /// Locks that this rank has granted and that nobody has noticed yet, a bit for each kind.
    pub grants: Cell<u8>,
    _mapping: Option<SharedRegion>,
}

/// Memory that the ranks of a communicator have opened to each other. It always lives in an `Rc`.
pub struct Window {
    pub(super) epoch: Cell<Epoch>,
    /// Stores to mapped memory have been made since the last memory fence.
    pub(super) unfenced: Cell<bool>,
    /// See [`Self::count_poll`].
    pub(super) calls: Cell<u32>,
    pub(super) targets: RankMap<Target>,
    pub(super) flavor: Flavor,
    /// A duplicate, so that the window's collectives and messages are its own.
    pub(super) comm: Rc<Comm>,
    pub(super) base: *mut u8,
    /// One entry if all ranks agree, or else one for each.
    pub(super) geometries: Vec<Geometry>,
    pub(super) attachments: Attachments,
    pub(super) active: ActiveState,
    pub(super) passive: PassiveState,
    /// The ranks whose links may have work in progress.
    pub(super) busy_links: RefCell<Vec<u32>>,
    /// This rank's slot, if others map its memory.
    pub(super) own_contended_slot: Option<u32>,
    /// Of this rank's memory, for the ranks that do not map it.
    pub(super) registrations: RefCell<Vec<Registration>>,
    /// Set if a network's devices do all accumulates.
    pub(super) device_atomics: OnceCell<DeviceAtomics>,
    /// Owns allocated memory, and so is dropped after the registrations of it.
    pub(super) node: Node,
    /// Held if other ranks can need this one's help.
    pub(super) helper: Option<HelperHold>,
}

impl Window {
    #[inline]
    pub fn engine(&self) -> &Rc<Engine> {
        self.comm.engine()
    }

    /// A communicator over the window's group, on which to make its requests.
    pub fn comm(&self) -> &Rc<Comm> {
        &self.comm
    }

    #[inline]
    pub fn group(&self) -> &Group {
        self.comm.peers()
    }

    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    /// This rank's own memory.
    pub fn own_segment(&self) -> Segment {
        let Geometry { size, unit } = self.geometry(self.comm.rank());
        Segment {
            base: self.base,
            size: size as usize,
            unit: unit as usize,
        }
    }

    /// The memory of `rank`, or of the first rank that has any. It is empty if loads and stores do
    /// not reach it (MPI 5.0, 12.2.3).
    pub fn shared_segment(&self, rank: Option<u32>) -> Result<Segment> {
        if self.flavor == Flavor::Dynamic {
            return Err(error!(RmaFlavor, "win is a dynamic window"));
        }
        let first = || (0..self.comm.size()).find(|&rank| self.geometry(rank).size > 0);
        let target = self.target(rank.or_else(first).unwrap_or(0))?;
        let Geometry { size, unit } = target.geometry;
        let (base, size) = target
            .mapped
            .map_or((std::ptr::null_mut(), 0), |base| (base, size));
        Ok(Segment {
            base,
            size: size as usize,
            unit: unit as usize,
        })
    }

    /// Call this in anything that a program may repeat until another rank has acted. Most such
    /// calls never wait, so now and then this drives other traffic, and gives up a crowded core.
    #[inline]
    pub fn count_poll(&self) {
        if !self.count_quiet_poll() {
            self.calls.set(0);
            self.engine().progress();
        }
    }

    /// [`Self::count_poll`], unless the time for progress has come.
    #[inline(always)]
    pub(super) fn count_quiet_poll(&self) -> bool {
        const CALLS_PER_TURN: u32 = 128;
        self.calls.replace(self.calls.get() + 1) < CALLS_PER_TURN
    }

    /// What names the window in messages.
    #[inline]
    pub(super) fn id(&self) -> u64 {
        self.comm.context().0
    }

    #[inline]
    pub(super) fn spans_nodes(&self) -> bool {
        self.node.members.size() < self.group().size()
    }

    fn geometry(&self, rank: u32) -> Geometry {
        *self
            .geometries
            .get(rank as usize)
            .unwrap_or(&self.geometries[0])
    }

    #[inline]
    pub(super) fn target(&self, rank: u32) -> Result<&Target> {
        match self.targets.get(rank) {
            Some(target) => Ok(target),
            None => self.meet(rank),
        }
    }

    #[cold]
    fn meet(&self, rank: u32) -> Result<&Target> {
        let process = self.group().process(rank);
        let slot = self.node.slot_of(process);
        let card = slot.map(|slot| self.node.card(slot));
        let shared = card.filter(|card| card.region != RegionName::default());
        let mut mapping = None;
        let mapped = match shared {
            _ if rank == self.comm.rank() => Some(self.base),
            None => None,
            Some(card) => {
                let region = match card.region == self.node.pages.name() {
                    true => self.node.pages.as_ptr(),
                    false => mapping
                        .insert(self.engine().map_shared(process, card.region)?)
                        .as_ptr(),
                };
                Some(region.wrapping_add(card.offset_in_region as usize))
            }
        };
        let target = Target {
            open: Cell::new(false),
            geometry: self.geometry(rank),
            mapped,
            slot,
            contended_slot: shared.and(slot),
            rank,
            process,
            held: Cell::new(None),
            link: Link::default(),
            key: Cell::new(match card {
                Some(card) if card.registered == 1 => Key::Known(card.key),
                Some(_) => Key::Absent,
                None => Key::Unknown,
            }),
            atomics: AtomicQueue::default(),
            described: Described::default(),
            posts: Cell::new(0),
            grants: Cell::new(0),
            _mapping: mapping,
        };
        Ok(self.targets.insert(rank, target))
    }

    /// The target of an operation, if an epoch allows access to it.
    #[inline]
    pub(super) fn open_target(&self, rank: u32) -> Result<&Target> {
        self.already_open(rank)
            .map_or_else(|| self.open_on_first_use(rank), Ok)
    }

    /// [`Self::open_target`] for a rank that has been met, without an error message.
    #[inline(always)]
    pub(super) fn already_open(&self, rank: u32) -> Option<&Target> {
        let target = self.targets.get(rank)?;
        (target.open.get() || self.epoch_covers_all()).then_some(target)
    }

    /// Called for an access, which after a fence starts an epoch.
    #[inline(always)]
    fn epoch_covers_all(&self) -> bool {
        if self.epoch.get() == Epoch::AfterFence {
            self.epoch.set(Epoch::Fence);
        }
        matches!(self.epoch.get(), Epoch::Fence | Epoch::LockAll)
    }

    #[inline(never)]
    fn open_on_first_use(&self, rank: u32) -> Result<&Target> {
        if self.epoch_covers_all() {
            return self.target(rank);
        }
        Err(match self.epoch.get() {
            Epoch::None => error!(RmaSync, "no access epoch is open on win"),
            epoch => error!(
                RmaSync,
                "rank {rank} is not a target of the epoch of {}",
                epoch.opener()
            ),
        })
    }

    #[inline]
    pub(super) fn require_no_access_epoch(&self) -> Result<()> {
        match self.epoch.get() {
            Epoch::None | Epoch::AfterFence => Ok(()),
            epoch => Err(error!(
                RmaSync,
                "the epoch of {} is still open on win",
                epoch.opener()
            )),
        }
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.engine().rma.windows.borrow_mut().remove(&self.id());
    }
}
