//! Making and freeing windows (MPI 5.0, 12.2).

use std::cell::Cell;
use std::rc::Rc;

use bytemuck::Zeroable;
use weft_transport::{RegionName, Remote};

use super::emulation;
use super::node::{Card, Node, PAGE, Pages};
use super::window::{Epoch, Flavor, Geometry, Window};
use crate::coll::Turn;
use crate::{Comm, Group, Result, error};

/// Where a rank's part of a new window comes from.
#[derive(Clone, Copy)]
enum Source {
    User(*mut u8),
    /// Allocated with the control blocks. If all ranks allow gaps, each part starts on a page, and
    /// at a multiple of its own `alignment`.
    Window {
        gaps: bool,
        alignment: usize,
    },
}

/// A rank's part of a new window.
struct Memory {
    node: Node,
    base: *mut u8,
    size: usize,
    /// The shared region that holds it, or the default.
    region: RegionName,
    offset: usize,
}

impl Window {
    /// A window over the caller's memory.
    ///
    /// # Safety
    /// `size` bytes at `base` stay valid until the window is freed.
    pub async unsafe fn create(
        comm: &Rc<Comm>,
        base: *mut u8,
        size: usize,
        unit: usize,
    ) -> Result<Rc<Self>> {
        Self::new(comm, Flavor::Create, Source::User(base), size, unit).await
    }

    /// A window without memory, whose displacements are addresses.
    pub async fn create_dynamic(comm: &Rc<Comm>) -> Result<Rc<Self>> {
        Self::new(
            comm,
            Flavor::Dynamic,
            Source::User(std::ptr::null_mut()),
            0,
            1,
        )
        .await
    }

    pub async fn allocate(
        comm: &Rc<Comm>,
        size: usize,
        unit: usize,
        alignment: usize,
    ) -> Result<Rc<Self>> {
        Self::new(
            comm,
            Flavor::Allocate,
            Source::Window {
                gaps: true,
                alignment,
            },
            size,
            unit,
        )
        .await
    }

    /// A window that every rank can load from and store to. If any rank asks for it to be
    /// `contiguous`, its part begins where that of the rank before it ends.
    pub async fn allocate_shared(
        comm: &Rc<Comm>,
        size: usize,
        unit: usize,
        alignment: usize,
        contiguous: bool,
    ) -> Result<Rc<Self>> {
        Self::new(
            comm,
            Flavor::Shared,
            Source::Window {
                gaps: !contiguous,
                alignment,
            },
            size,
            unit,
        )
        .await
    }

    async fn new(
        comm: &Rc<Comm>,
        flavor: Flavor,
        source: Source,
        size: usize,
        unit: usize,
    ) -> Result<Rc<Self>> {
        comm.require_intra()?;
        if unit == 0 {
            return Err(error!(Disp, "disp_unit = 0 is not positive"));
        }
        let neighbors = neighbors(comm, flavor);
        if flavor == Flavor::Shared && neighbors.size() < comm.size() {
            return Err(error!(
                RmaShared,
                "the ranks of comm cannot all share memory"
            ));
        }
        let geometry = Geometry {
            size: size as isize,
            unit: unit as isize,
        };
        let node_comm = match neighbors.size() == comm.size() {
            true => comm.clone(),
            false => comm.scaffold(neighbors).await?,
        };
        let own_comm = comm.dup().await?;
        let geometries = comm
            .collective(async |turn| gather_geometries(turn, geometry).await)
            .await?;
        let shared = node_comm
            .collective(async |turn| share(turn, &node_comm, source, size).await)
            .await;
        let window = shared.map(|memory| Self::assemble(&own_comm, flavor, memory, geometries));

        // Once this returns, every window is ready for messages and every card is published.
        let mut failed = [if window.is_err() {
            u64::from(comm.rank()) + 1
        } else {
            0
        }];
        comm.collective(async |turn| turn.allreduce_max(&mut failed).await)
            .await?;
        match (window, failed[0].checked_sub(1)) {
            (Ok(_), Some(rank)) => Err(error!(
                NoMem,
                "rank {rank} could not get the window's memory"
            )),
            (window, _) => window,
        }
    }

    fn assemble(
        comm: &Rc<Comm>,
        flavor: Flavor,
        memory: Memory,
        geometries: Vec<Geometry>,
    ) -> Rc<Self> {
        let engine = comm.engine();
        let Memory {
            node,
            base,
            size,
            region,
            offset,
        } = memory;
        let is_mapped = region != RegionName::default();
        let neighbor = node.members.iter().find(|&member| member != engine.me());
        let private = !is_mapped && (size > 0 || flavor == Flavor::Dynamic);
        let needs_helper = node.members.size() < comm.size() || private && neighbor.is_some();
        let window = Rc::new(Self {
            epoch: Cell::new(Epoch::None),
            unfenced: Cell::new(false),
            calls: Cell::new(0),
            targets: Default::default(),
            flavor,
            comm: comm.clone(),
            own_contended_slot: is_mapped.then_some(node.slot),
            node,
            base,
            geometries,
            attachments: Default::default(),
            active: Default::default(),
            passive: Default::default(),
            busy_links: Default::default(),
            registrations: Default::default(),
            device_atomics: Default::default(),
            helper: needs_helper.then(|| engine.hold_helper()),
        });
        let key = neighbor
            .filter(|_| !is_mapped && size > 0)
            .and_then(|neighbor| window.open_to(neighbor));
        window.node.publish(Card {
            key: key.unwrap_or(Remote::zeroed()),
            registered: key.is_some().into(),
            address: base as u64,
            region,
            offset_in_region: offset as u64,
        });
        engine.set_active_handler(emulation::receive);
        engine
            .rma
            .windows
            .borrow_mut()
            .insert(window.id(), Rc::downgrade(&window));
        window
    }

    /// Waits until no rank uses the window any more, after which it may be dropped.
    pub async fn free(&self) -> Result<()> {
        self.require_no_access_epoch()?;
        self.require_no_exposure_epoch()?;
        self.comm.last_barrier().await
    }
}

/// The ranks of `comm` with which this one will share control blocks.
fn neighbors(comm: &Comm, flavor: Flavor) -> Group {
    let engine = comm.engine();
    let emulated = engine.settings().rma_emulation && flavor != Flavor::Shared;
    let is_near =
        |&member: &_| member == engine.me() || !emulated && engine.shares_memory_with(member);
    comm.group().iter().filter(is_near).collect()
}

/// One entry if all ranks agree, so that a uniform window's memory does not grow with the job.
async fn gather_geometries(turn: &Turn<'_>, own: Geometry) -> Result<Vec<Geometry>> {
    let (size, unit) = (own.size as u64, own.unit as u64);
    let mut extremes = [size, !size, unit, !unit];
    turn.allreduce_max(&mut extremes).await?;
    if extremes[0] == !extremes[1] && extremes[2] == !extremes[3] {
        return Ok(vec![own]);
    }
    turn.allgather_values(&[own]).await
}

/// Sets up the node's shared pages, and finds this rank's memory.
async fn share(turn: &Turn<'_>, node_comm: &Comm, source: Source, size: usize) -> Result<Memory> {
    let (engine, slot) = (node_comm.engine(), node_comm.rank());
    let mut len = Node::header_len(node_comm.size()).next_multiple_of(PAGE);
    let (mut offset, mut alignment, mut apart) = (0, 1, false);
    if let Source::Window {
        gaps,
        alignment: wanted,
    } = source
    {
        // A mapping is only aligned to a page, so a stricter alignment needs room to move in.
        let padded = size
            .next_multiple_of(PAGE)
            .saturating_add(wanted.saturating_sub(PAGE));
        let wishes = turn
            .allgather_values(&[[size, padded, gaps.into()]])
            .await?;
        apart = wishes.iter().all(|&[.., gaps]| gaps != 0);
        for (other, [size, padded, _]) in (0..).zip(wishes) {
            if other == slot {
                (offset, alignment) = (len, if apart { wanted } else { 1 });
            }
            len = len.saturating_add(if apart { padded } else { size });
        }
    }
    let node = Node::new(
        node_comm.group().clone(),
        slot,
        obtain_pages(turn, node_comm, len).await?,
    );
    let (base, (region, offset)) = match source {
        Source::User(base) => (base, engine.rma.heap.locate(base, size).unwrap_or_default()),
        Source::Window { .. } if apart && size == 0 => (std::ptr::null_mut(), Default::default()),
        Source::Window { .. } => {
            let pages = node.pages.as_ptr();
            let offset = (pages.addr() + offset).next_multiple_of(alignment) - pages.addr();
            (pages.wrapping_add(offset), (node.pages.name(), offset))
        }
    };
    Ok(Memory {
        node,
        base,
        size,
        region,
        offset,
    })
}

async fn obtain_pages(turn: &Turn<'_>, node_comm: &Comm, len: usize) -> Result<Pages> {
    let engine = node_comm.engine();
    if node_comm.size() == 1 {
        return Pages::private(len);
    }
    let allocated = (node_comm.rank() == 0).then(|| engine.allocate_shared(len));
    let mut name = [RegionName::default()];
    if let Some(Ok(region)) = &allocated {
        name[0] = region.name();
    }
    turn.bcast_values(&mut name, 0).await?;
    let region = match allocated {
        Some(region) => region,
        None if name[0] == RegionName::default() => Err(error!(
            NoMem,
            "cannot allocate {len} bytes of shared memory"
        )),
        None => engine.map_shared(node_comm.group().process(0), name[0]),
    };
    region.map(Pages::Shared)
}
