//! Groups, communicators and virtual topologies (MPI 5.0, chapters 7 and 8).

mod communicator;
mod context;
mod create;
mod group;
mod members;
mod rendezvous;
mod split;
mod topology;

pub use communicator::Comm;
pub(crate) use context::ContextMint;
pub use group::{Group, Likeness, RankRange};
pub use rendezvous::Bridge;
pub use split::Resource;
use topology::Topology;
pub use topology::{
    Arrow, Cartesian, Dimension, DistGraph, Edge, Graph, Neighbors, Shape, balance_dims,
};
