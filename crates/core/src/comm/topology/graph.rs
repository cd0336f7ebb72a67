//! Graph topologies: the whole graph on every rank, or each rank's own edges (MPI 5.0, 8.5.3, 8.5.4).

use super::Neighbors;
use crate::{Group, Result, error};

/// A graph that every rank knows in full.
#[derive(Clone, Debug)]
pub struct Graph {
    index: Box<[i32]>,
    edges: Box<[i32]>,
}

impl Graph {
    /// Checks `index`, the running totals of the nodes' degrees, and returns the number of edges.
    pub fn count_edges(index: &[i32]) -> Result<usize> {
        let mut total = 0;
        for (node, &end) in index.iter().enumerate() {
            if end < total {
                return Err(error!(
                    Arg,
                    "index[{node}] = {end} is below the {total} edges before it"
                ));
            }
            total = end;
        }
        Ok(total as usize)
    }

    /// `edges` has the length that [`Self::count_edges`] gave for `index`.
    pub fn new(index: &[i32], edges: &[i32]) -> Result<Self> {
        let nodes = index.len();
        if let Some((at, node)) = edges
            .iter()
            .enumerate()
            .find(|(_, node)| **node as usize >= nodes)
        {
            return Err(error!(
                Arg,
                "edges[{at}] = {node} is not one of {nodes} nodes"
            ));
        }
        Ok(Self {
            index: index.into(),
            edges: edges.into(),
        })
    }

    /// The number of nodes.
    pub fn size(&self) -> u32 {
        self.index.len() as u32
    }

    pub fn index(&self) -> &[i32] {
        &self.index
    }

    pub fn edges(&self) -> &[i32] {
        &self.edges
    }

    pub fn edges_of(&self, rank: u32) -> &[i32] {
        let start = rank
            .checked_sub(1)
            .map_or(0, |before| self.index[before as usize]);
        &self.edges[start as usize..self.index[rank as usize] as usize]
    }

    pub(super) fn neighbors(&self, rank: u32) -> Neighbors {
        let sources: Box<[_]> = self
            .edges_of(rank)
            .iter()
            .map(|&to| Some(to as u32))
            .collect();
        Neighbors {
            destinations: sources.clone(),
            sources,
            crossed: false,
        }
    }
}

/// The far end of an edge. In an unweighted graph every weight is 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub rank: u32,
    pub weight: i32,
}

impl Edge {
    /// Checks the edges that the user listed in `argument`.
    pub fn list(
        group: &Group,
        argument: &str,
        ranks: &[i32],
        weights: Option<&[i32]>,
    ) -> Result<Vec<Self>> {
        let edge = |(index, &rank): (usize, &i32)| {
            let weight = weights.map_or(1, |weights| weights[index]);
            if weight < 0 {
                return Err(error!(Arg, "the weight of {argument}[{index}] is {weight}"));
            }
            Ok(Self {
                rank: group.check_rank(argument, rank)?,
                weight,
            })
        };
        ranks.iter().enumerate().map(edge).collect()
    }
}

/// The edges that meet at this rank.
#[derive(Clone, Debug)]
pub struct DistGraph {
    pub incoming: Vec<Edge>,
    pub outgoing: Vec<Edge>,
    pub weighted: bool,
}

impl DistGraph {
    pub(super) fn neighbors(&self) -> Neighbors {
        let ranks = |edges: &[Edge]| edges.iter().map(|edge| Some(edge.rank)).collect();
        Neighbors {
            sources: ranks(&self.incoming),
            destinations: ranks(&self.outgoing),
            crossed: false,
        }
    }
}
