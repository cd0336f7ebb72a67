//! Groups, communicators and virtual topologies (MPI 5.0, chapters 7 and 8).

mod communicator;
mod context;
mod group;
mod members;
mod topology;

pub use communicator::Comm;
pub(crate) use context::ContextMint;
pub use group::{Group, Likeness, RankRange};
use topology::Topology;
pub use topology::{Cartesian, Dimension, DistGraph, Edge, Graph, Neighbors, Shape, balance_dims};
