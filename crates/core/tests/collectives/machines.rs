//! The machines that the tests run on.

use std::rc::Rc;

use weft_core::coll::Shape;
use weft_core::sim::Sim;
use weft_topology::{Locality, Machine, Policy};

/// 128 cores under 16 caches, in 4 NUMA nodes of 2 packages.
const LARGE_NODE: &str = "package:2 group:2 [numa] l3:4 core:8 pu:1";
const SMALL_NODE: &str = "package:2 [numa] l3:3 core:6 pu:1";

/// Where `ranks` ranks are bound on a node that hwloc makes up.
pub fn localities(ranks: u32) -> Vec<Locality> {
    let description = if ranks > 36 { LARGE_NODE } else { SMALL_NODE };
    let bindings = Machine::synthetic(description)
        .unwrap()
        .bind(Policy::Share, ranks as usize);
    bindings
        .unwrap()
        .iter()
        .map(|binding| binding.locality)
        .collect()
}

/// Nodes with `per_node` consecutive ranks each.
pub fn cluster(ranks: u32, per_node: u32) -> Sim {
    let localities = localities(per_node);
    Sim {
        node_of: Rc::new(move |rank| rank / per_node),
        locality_of: Rc::new(move |rank| localities[(rank % per_node) as usize]),
        ..Sim::new(ranks)
    }
}

/// Ranks dealt out to `nodes` nodes in turn.
pub fn round_robin(ranks: u32, nodes: u32) -> Sim {
    Sim {
        node_of: Rc::new(move |rank| rank % nodes),
        ..Sim::new(ranks)
    }
}

pub fn of_shape(shape: Shape, ranks: u32) -> Sim {
    match shape {
        Shape::Node => cluster(ranks, ranks),
        Shape::Crowded => Sim {
            crowded: true,
            ..cluster(ranks, ranks)
        },
        Shape::Cluster => cluster(ranks, (ranks / 8).max(2)),
        Shape::Network => Sim::new(ranks),
    }
}
