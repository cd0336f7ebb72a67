//! Constructors of communicators with a topology (MPI 5.0, 8.5).

use std::rc::Rc;

use bytemuck::{Pod, Zeroable};

use super::{Cartesian, DistGraph, Edge, Graph, Shape, Topology};
use crate::{Comm, Group, Result};

/// An edge of a distributed graph, which any rank may name.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Arrow {
    pub source: u32,
    pub destination: u32,
    pub weight: i32,
}

impl Comm {
    /// A grid over the first ranks. Those left over get no communicator.
    pub async fn with_cartesian(self: &Rc<Self>, grid: Cartesian) -> Result<Option<Rc<Self>>> {
        self.arrange(self.group().select(0..grid.size()), Shape::Cartesian(grid))
            .await
    }

    /// A graph over the first ranks. Those left over get no communicator.
    pub async fn with_graph(self: &Rc<Self>, graph: Graph) -> Result<Option<Rc<Self>>> {
        self.arrange(self.group().select(0..graph.size()), Shape::Graph(graph))
            .await
    }

    /// The subgrid through this rank that spans the dimensions marked in `keep`.
    pub async fn cartesian_slice(self: &Rc<Self>, keep: &[i32]) -> Result<Option<Rc<Self>>> {
        let (grid, ranks) = self.cartesian()?.slice(self.rank(), keep);
        self.arrange(self.group().select(ranks), Shape::Cartesian(grid))
            .await
    }

    /// A distributed graph in which each rank has named its own edges.
    pub async fn with_dist_graph(self: &Rc<Self>, graph: DistGraph) -> Result<Option<Rc<Self>>> {
        self.arrange(self.group().clone(), Shape::DistGraph(graph))
            .await
    }

    /// Delivers each of `arrows` to both of its ends, and returns the edges that meet here.
    pub async fn route_edges(
        self: &Rc<Self>,
        arrows: &[Arrow],
        weighted: bool,
    ) -> Result<DistGraph> {
        self.require_intra()?;
        let mut mail = vec![Vec::new(); self.size() as usize];
        for &arrow in arrows {
            mail[arrow.source as usize].push(arrow);
            if arrow.destination != arrow.source {
                mail[arrow.destination as usize].push(arrow);
            }
        }
        let mail = self
            .collective(async |turn| turn.alltoall_values(&mail).await)
            .await?;
        let mut graph = DistGraph {
            incoming: Vec::new(),
            outgoing: Vec::new(),
            weighted,
        };
        for Arrow {
            source,
            destination,
            weight,
        } in mail.into_iter().flatten()
        {
            if source == self.rank() {
                graph.outgoing.push(Edge {
                    rank: destination,
                    weight,
                });
            }
            if destination == self.rank() {
                graph.incoming.push(Edge {
                    rank: source,
                    weight,
                });
            }
        }
        Ok(graph)
    }

    async fn arrange(self: &Rc<Self>, group: Group, shape: Shape) -> Result<Option<Rc<Self>>> {
        self.require_intra()?;
        let id = self.child_id().await?;
        Ok(self.child(id, group).map(|mut child| {
            child.topology = Some(Rc::new(Topology::new(shape, child.rank())));
            Rc::new(child)
        }))
    }
}
