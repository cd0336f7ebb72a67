//! Which ranks aggregate, and their memory.

use std::cell::UnsafeCell;
use std::collections::BTreeMap;

use weft_core::coll::Turn;
use weft_core::{Comm, RegionName, Result, SharedRegion, error};

use crate::agreement::{agree, verdict};
use crate::hints::Hints;

/// An aggregator's image of a window of the file, followed by a mask of the same length. The mask
/// is zero, except while a round marks in it the bytes that are to be written.
enum Area {
    Shared(SharedRegion),
    Private(Vec<UnsafeCell<u8>>),
}

pub struct Aggregator {
    pub rank: u32,
    /// If this rank can reach it.
    area: Option<Area>,
}

impl Aggregator {
    pub fn image(&self) -> Option<*mut u8> {
        self.area.as_ref().map(|area| match area {
            Area::Shared(region) => region.as_ptr(),
            Area::Private(bytes) => UnsafeCell::raw_get(bytes.as_ptr()),
        })
    }
}

pub struct Aggregators {
    /// Window `i` of the file always belongs to aggregator `i % list.len()`, so that a stripe's
    /// lock stays on one node.
    pub list: Vec<Aggregator>,
    /// A whole number of stripes.
    pub window_len: usize,
    /// The ranks that share this one's memory, itself too, in order.
    pub neighbors: Vec<u32>,
}

impl Aggregators {
    pub async fn new(comm: &Comm, turn: &Turn<'_>, hints: Hints) -> Result<Self> {
        let (engine, me) = (comm.engine(), comm.rank());
        let process = |rank| comm.group().process(rank);
        let is_near = |&rank: &u32| rank == me || engine.shares_memory_with(process(rank));
        let neighbors: Vec<_> = (0..comm.size()).filter(is_near).collect();
        let window_len = (hints.buffer_size / hints.stripe).max(1) * hints.stripe;
        let ranks = spread_over_nodes(comm, hints.aggregators);

        let own = ranks.contains(&me).then(|| match neighbors.len() {
            1 => private_area(2 * window_len),
            _ => engine.allocate_shared(2 * window_len).map(Area::Shared),
        });
        let name = match &own {
            Some(Ok(Area::Shared(region))) => region.name(),
            _ => RegionName::default(),
        };
        let mut own = own.transpose();
        agree(turn, verdict(&own), &mut []).await?;
        let names = turn.allgather_values(&[name]).await?;
        let reach = |rank: u32| {
            let area = match neighbors.binary_search(&rank) {
                Ok(_) if rank == me => std::mem::replace(&mut own, Ok(None))?,
                Ok(_) => Some(Area::Shared(
                    engine.map_shared(process(rank), names[rank as usize])?,
                )),
                Err(_) => None,
            };
            Ok(Aggregator { rank, area })
        };
        let list: Result<Vec<_>> = ranks.into_iter().map(reach).collect();
        agree(turn, verdict(&list), &mut []).await?;
        Ok(Self {
            list: list?,
            window_len,
            neighbors,
        })
    }
}

fn private_area(len: usize) -> Result<Area> {
    let mut bytes = Vec::new();
    (bytes.try_reserve_exact(len))
        .map_err(|_| error!(NoMem, "no memory for a collective buffer of {len} bytes"))?;
    bytes.resize_with(len, UnsafeCell::default);
    Ok(Area::Private(bytes))
}

/// `count` ranks: the first of each node, then the second of each, and so on.
fn spread_over_nodes(comm: &Comm, count: usize) -> Vec<u32> {
    let mut seen = BTreeMap::new();
    let mut ranks: Vec<_> = (0..comm.size()).collect();
    let place_on_node = |&rank: &u32| {
        let node = comm.engine().node_of(comm.group().process(rank));
        let place = seen.entry(node).or_insert(0);
        *place += 1;
        *place
    };
    let places: Vec<u32> = ranks.iter().map(place_on_node).collect();
    ranks.sort_by_key(|&rank| places[rank as usize]);
    ranks.truncate(count);
    ranks
}
