//! Virtual topologies (MPI 5.0, chapter 8). Ranks are never reordered, which the standard allows.

mod cartesian;
mod create;
mod dims;
mod graph;
mod neighbors;

pub use cartesian::{Cartesian, Dimension};
pub use create::Arrow;
pub use dims::balance_dims;
pub use graph::{DistGraph, Edge, Graph};
pub use neighbors::Neighbors;

use super::Comm;
use crate::{Result, error};

/// The structure that a communicator's ranks are arranged in.
#[derive(Clone, Debug)]
pub enum Shape {
    Cartesian(Cartesian),
    Graph(Graph),
    DistGraph(DistGraph),
}

/// A shape, and this rank's neighbours in it.
pub(super) struct Topology {
    shape: Shape,
    neighbors: Neighbors,
}

impl Topology {
    fn new(shape: Shape, rank: u32) -> Self {
        let neighbors = match &shape {
            Shape::Cartesian(grid) => grid.neighbors(rank),
            Shape::Graph(graph) => graph.neighbors(rank),
            Shape::DistGraph(graph) => graph.neighbors(),
        };
        Self { shape, neighbors }
    }
}

impl Comm {
    pub fn shape(&self) -> Option<&Shape> {
        self.topology.as_ref().map(|topology| &topology.shape)
    }

    pub fn neighbors(&self) -> Result<&Neighbors> {
        match &self.topology {
            Some(topology) => Ok(&topology.neighbors),
            None => Err(error!(Topology, "comm has no topology")),
        }
    }

    pub fn cartesian(&self) -> Result<&Cartesian> {
        match self.shape() {
            Some(Shape::Cartesian(grid)) => Ok(grid),
            _ => Err(error!(Topology, "comm has no Cartesian topology")),
        }
    }

    pub fn graph(&self) -> Result<&Graph> {
        match self.shape() {
            Some(Shape::Graph(graph)) => Ok(graph),
            _ => Err(error!(Topology, "comm has no graph topology")),
        }
    }

    pub fn dist_graph(&self) -> Result<&DistGraph> {
        match self.shape() {
            Some(Shape::DistGraph(graph)) => Ok(graph),
            _ => Err(error!(Topology, "comm has no distributed graph topology")),
        }
    }
}
