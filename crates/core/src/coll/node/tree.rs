//! The tree over a node's ranks that follows its caches, NUMA nodes and packages.

use smallvec::SmallVec;
use weft_topology::{Level, Locality};

/// A rank has at most this many children for each level of the tree.
const FAN_IN: usize = 7;

/// The parts of a node that the tree follows, outermost first.
const LEVELS: [Level; 3] = [Level::Package, Level::NumaNode, Level::L3Cache];

/// A rank's neighbours in a tree.
#[derive(Clone, Debug, Default)]
pub(in crate::coll) struct Links {
    pub parent: Option<u32>,
    pub children: SmallVec<[u32; 8]>,
}

impl Links {
    /// All ranks as the children of `root`.
    pub fn star(me: u32, size: u32, root: u32) -> Self {
        Self {
            parent: (me != root).then_some(root),
            children: (0..size)
                .filter(|&rank| me == root && rank != root)
                .collect(),
        }
    }

    /// A line that starts after `root` and leads around the ring to it.
    pub fn chain(me: u32, size: u32, root: u32) -> Self {
        let previous = (me + size - 1) % size;
        Self {
            parent: (me != root).then(|| (me + 1) % size),
            children: (previous != root).then_some(previous).into_iter().collect(),
        }
    }
}

/// One rank's part of a tree in which a single edge leaves each cache, NUMA node and package.
pub(in crate::coll) struct Tree {
    me: u32,
    pub top: u32,
    links: Links,
}

impl Tree {
    pub fn new(localities: &[Locality], me: u32) -> Self {
        let places: Vec<_> = localities
            .iter()
            .map(|locality| LEVELS.map(|level| locality.domain(level)))
            .collect();
        let mut links = Links::default();
        let mut leaders: Vec<u32> = (0..localities.len() as u32).collect();
        leaders.sort_by_key(|&rank| places[rank as usize]);
        // Ranks that agree in the first `depth` levels meet, until one is left.
        for depth in (0..=LEVELS.len()).rev() {
            let domain = |rank: u32| &places[rank as usize][..depth];
            loop {
                let domains = leaders.chunk_by(|&a, &b| domain(a) == domain(b));
                let families: Vec<&[u32]> =
                    domains.flat_map(|ranks| ranks.chunks(FAN_IN + 1)).collect();
                if families.len() == leaders.len() {
                    break;
                }
                match families.iter().find(|family| family.contains(&me)) {
                    Some([head, rest @ ..]) if *head == me => {
                        links.children.extend_from_slice(rest)
                    }
                    Some(family) => links.parent = Some(family[0]),
                    None => {}
                }
                leaders = families.iter().map(|family| family[0]).collect();
            }
        }
        Self {
            me,
            top: leaders[0],
            links,
        }
    }

    /// This rank's links once `root`, with its subtree, is lifted above the top.
    pub fn rooted_at(&self, root: u32) -> Links {
        let mut links = self.links.clone();
        if root != self.top {
            links.children.retain(|child| *child != root);
            if self.me == root {
                links.parent = None;
                links.children.push(self.top);
            } else if self.me == self.top {
                links.parent = Some(root);
            }
        }
        links
    }
}

#[cfg(test)]
mod tests {
    use weft_topology::{Machine, Policy};

    use super::*;

    #[test]
    fn one_edge_leaves_each_domain_however_ranks_are_placed() {
        let machine = Machine::synthetic("package:2 group:2 [numa] l3:2 core:16 pu:1").unwrap();
        let bindings = machine.bind(Policy::Share, 128).unwrap();
        let mut localities: Vec<_> = bindings.iter().map(|binding| binding.locality).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut localities);

        let parents: Vec<_> = (0..128)
            .map(|rank| Tree::new(&localities, rank).links.parent)
            .collect();
        for (level, domains) in LEVELS.into_iter().zip([2, 4, 8]) {
            let edges = localities
                .iter()
                .zip(&parents)
                .filter_map(|(child, parent)| Some((child, &localities[(*parent)? as usize])));
            assert_eq!(
                edges
                    .filter(|(child, parent)| !child.shares(parent, level))
                    .count(),
                domains - 1
            );
        }
        let depth =
            |rank| std::iter::successors(parents[rank], |&above| parents[above as usize]).count();
        assert_eq!((0..128).map(depth).max(), Some(5));
    }
}
