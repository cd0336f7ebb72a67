//! The cost model, which chooses wherever no table does. docs/collectives.md states it.

use super::Algorithm::{self, *};
use super::Collective::{self, *};
use super::Shape;
use crate::coll::message::{RADIX, SEGMENT};
use crate::coll::node::PIECE;

/// What the choice of an algorithm depends on, apart from the collective and its size.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::coll) struct Machine {
    pub shape: Shape,
    pub ranks: u32,
    pub nodes: u32,
}

/// The prices of a way to communicate, in microseconds.
struct Prices {
    /// From one rank's act to the next rank's knowing of it.
    round: f64,
    /// For each message sent or received, or each note read.
    message: f64,
    byte: f64,
}

const NETWORK: Prices = Prices {
    round: 1.5,
    message: 0.3,
    byte: 1.0 / 12e3,
};
const NODE_MESSAGES: Prices = Prices {
    round: 0.3,
    message: 0.15,
    byte: 1.0 / 8e3,
};
const BOARD: Prices = Prices {
    round: 0.15,
    message: 0.04,
    byte: 1.0 / 10e3,
};
/// For data that was just written, and so comes from another core's cache.
const SINGLE_COPY: Prices = Prices {
    round: 0.15,
    message: 1.4,
    byte: 1.0 / 6e3,
};
/// With more ranks than cores, each round lasts until the others on the core have had their turn.
const CROWDED_ROUND: f64 = 6.0;
const REDUCED_BYTE: f64 = 1.0 / 20e3;

/// What lies on the critical path of an algorithm.
struct Work {
    rounds: f64,
    messages: f64,
    moved: f64,
    reduced: f64,
}

impl Machine {
    pub fn can_run(&self, collective: Collective, algorithm: Algorithm) -> bool {
        algorithm.runs_on(self.shape) && collective.algorithms().contains(&algorithm)
    }

    /// The cheapest algorithm that is `allowed`, which must hold for one that only sends messages.
    pub fn fastest(
        &self,
        collective: Collective,
        bytes: usize,
        allowed: impl Fn(Algorithm) -> bool,
    ) -> Algorithm {
        self.cheapest(collective, bytes as f64, &allowed).1
    }

    fn cheapest(
        &self,
        collective: Collective,
        bytes: f64,
        allowed: &dyn Fn(Algorithm) -> bool,
    ) -> (f64, Algorithm) {
        let candidates = collective.algorithms().iter().copied();
        candidates
            .filter(|&algorithm| algorithm.runs_on(self.shape) && allowed(algorithm))
            .map(|algorithm| (self.time(collective, algorithm, bytes), algorithm))
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .expect("every collective has an algorithm over messages that keeps the order")
    }

    fn time(&self, collective: Collective, algorithm: Algorithm, bytes: f64) -> f64 {
        if algorithm == Hierarchy {
            return self.time_in_levels(collective, bytes);
        }
        let mut prices = match self.shape {
            _ if algorithm == SingleCopy => SINGLE_COPY,
            _ if algorithm.uses_board() => BOARD,
            Shape::Node | Shape::Crowded => NODE_MESSAGES,
            Shape::Cluster | Shape::Network => NETWORK,
        };
        match self.shape {
            Shape::Crowded => prices.round = CROWDED_ROUND,
            // The ranks of a node share its link, which a ring crosses only once.
            Shape::Cluster if algorithm != Ring => prices.byte *= f64::from(self.ranks_per_node()),
            _ => {}
        }
        let work = work(collective, algorithm, f64::from(self.ranks), bytes);
        work.rounds * prices.round
            + work.messages * prices.message
            + work.moved * prices.byte
            + work.reduced * REDUCED_BYTE
    }

    fn ranks_per_node(&self) -> u32 {
        self.ranks.div_ceil(self.nodes)
    }

    fn time_in_levels(&self, collective: Collective, bytes: f64) -> f64 {
        let node = Self {
            shape: Shape::Node,
            ranks: self.ranks_per_node(),
            nodes: 1,
        };
        let leaders = Self {
            shape: Shape::Network,
            ranks: self.nodes,
            nodes: self.nodes,
        };
        let best = |level: &Self, collective, bytes| level.cheapest(collective, bytes, &|_| true).0;
        let (of_node, of_all) = (bytes * f64::from(node.ranks), bytes * f64::from(self.ranks));
        let (across, within): (f64, &[(Collective, f64)]) = match collective {
            Barrier | Bcast | Reduce | Allreduce => (0.0, &[]),
            Gather | Scatter => (of_node, &[(collective, bytes)]),
            Allgather => (of_node, &[(Gather, bytes), (Bcast, of_all)]),
            // The leader sorts the blocks twice, which costs about as much as moving them.
            Alltoall => (
                of_node * f64::from(node.ranks),
                &[(Gather, 2.0 * of_all), (Scatter, 2.0 * of_all)],
            ),
            ReduceScatter => (of_node, &[(Reduce, of_all), (Scatter, bytes)]),
            Scan => (bytes, &[(Reduce, bytes), (Scan, bytes), (Bcast, bytes)]),
        };
        if !within.is_empty() {
            let within = within.iter().map(|&(step, bytes)| best(&node, step, bytes));
            return within.sum::<f64>() + best(&leaders, collective, across);
        }
        // The levels overlap, except on the first stretch.
        let first = bytes.min(self.stretch() as f64);
        let (within, across) = (
            best(&node, collective, first),
            best(&leaders, collective, first),
        );
        within + across + within.max(across) * (bytes / first.max(1.0) - 1.0).max(0.0)
    }

    /// The bytes that a hierarchical algorithm works on at each level at a time: enough for the
    /// leaders to run at full bandwidth.
    pub fn stretch(&self) -> usize {
        4 * SEGMENT * self.nodes.ilog2().max(1) as usize
    }
}

/// `n` is the size that tables speak of: that of one rank's block, or of the whole vector in a
/// broadcast, reduce, allreduce or scan.
fn work(collective: Collective, algorithm: Algorithm, p: f64, n: f64) -> Work {
    let others = p - 1.0;
    let levels = |radix: f64| p.log(radix).ceil();
    let (log, radix) = (levels(2.0), f64::from(RADIX));
    // The depth of the tree over a node, and the children that its top has.
    let (depth, children) = (levels(8.0), others.min(7.0 * levels(8.0)));
    let (piece, pieces) = (n.min(PIECE as f64), (n / PIECE as f64).ceil());
    let (segment, segments) = (n.min(SEGMENT as f64), (n / SEGMENT as f64).ceil());
    let share = n * others / p;
    let fan = others.min((radix - 1.0) * levels(radix));

    let (rounds, messages, moved, reduced) = match (collective, algorithm) {
        // All copies to or from one rank contend for the lock on its page tables.
        (Bcast | Gather | Scatter, SingleCopy) => (2.0, 1.0, n * (0.5 + others / 4.0), 0.0),
        (Allgather | Alltoall, SingleCopy) => (2.0, others, others * n, 0.0),
        (Reduce, SingleCopy) => (2.0, p * (segments / p).ceil(), n, share),
        (Allreduce, SingleCopy) => (
            2.0,
            2.0 * others * (segments / p).ceil(),
            2.0 * share,
            share,
        ),
        (ReduceScatter, SingleCopy) => (2.0, others * segments, others * n, others * n),

        (Barrier, Shared) => (1.0, others, 0.0, 0.0),
        (Barrier, SharedTree) => (2.0 * depth, children + depth, 0.0, 0.0),
        (Barrier, _) => (log, 2.0 * log, 0.0, 0.0),

        // Many readers of one note contend for its lines, which the tree spreads out.
        (Bcast, Shared) => (1.0, pieces, piece + n * (1.0 + others / 32.0), 0.0),
        (Bcast, SharedTree) => (depth, pieces * depth, depth * piece + 2.0 * n, 0.0),
        (Bcast, Binomial) => (log, log, log * n, 0.0),
        (Bcast, Knomial) => (levels(radix), fan, fan * n, 0.0),
        (Bcast, Pipeline) => (
            log + segments,
            2.0 * (log + segments),
            2.0 * (n + log * segment),
            0.0,
        ),
        (Bcast, _) => (2.0 * log, 4.0 * log, 2.0 * share, 0.0),

        // Copying in does not overlap copying out.
        (Gather, Shared) => (1.0, others, p * n, 0.0),
        (Scatter | Alltoall, Shared) => (1.0, others, 2.0 * others * n, 0.0),
        (Gather | Scatter, Binomial) => (log, log, 2.0 * others * n, 0.0),
        (Gather | Scatter, _) => (1.0, others, others * n * 0.75, 0.0),

        (Allgather, Shared) => (pieces, pieces * others, p * n, 0.0),
        (Allgather, Bruck) => (log, 3.0 * log, others * n * 1.1, 0.0),
        (Allgather, Ring) => (others, 2.0 * others, others * n, 0.0),
        (Alltoall, Bruck) => (log, 2.0 * log, log * p * n, 0.0),
        (Allgather | Alltoall, _) => (1.0 + p / 32.0, 2.0 * others, others * n * 1.2, 0.0),

        (Reduce | Allreduce | Scan, Shared) => (pieces, pieces * others, p * n, others * n),
        (Reduce, SharedTree) => (depth, pieces * children, (children + 1.0) * n, children * n),
        (Allreduce, SharedTree) => (
            2.0 * depth,
            pieces * (children + depth),
            (children + 2.0) * n,
            children * n,
        ),
        (Reduce | Scan, SharedChain) => (others, pieces + others, others * piece + 2.0 * n, n),
        // Only a few pieces are on their way at a time.
        (Allreduce, SharedChain) => (p * pieces, pieces + p, others * n / 2.0 + 2.0 * n, n),
        (Reduce | Allreduce, SharedSplit) => {
            (2.0 * pieces, pieces * others, 3.0 * share + n / p, share)
        }
        (Reduce, Binomial) => (log + segments, log * segments, log * n, log * n),
        (Reduce, Knomial) => (levels(radix) + segments, fan * segments, fan * n, fan * n),
        (Allreduce | Scan, RecursiveDoubling) => (log, 2.0 * log, log * n, log * n),
        // Halving sends far, and so meets more congestion than a ring.
        (Reduce | Allreduce, Rabenseifner) => (2.0 * log, 5.0 * log, 2.2 * share, share),
        (Allreduce, Ring) => (2.0 * others, 4.0 * others, 2.0 * share, share),
        (Reduce | Allreduce | Scan, _) => (2.0 * others, 4.0 * others, 2.4 * share, share),

        (ReduceScatter, Shared) => (
            1.0 + (n * p / PIECE as f64).floor(),
            others,
            2.0 * others * n,
            others * n,
        ),
        (ReduceScatter, Binomial) => (2.0 * log, 2.0 * log, (log + 1.0) * p * n, log * p * n),
        (ReduceScatter, RecursiveHalving) => (log, 3.0 * log, 1.1 * others * n, others * n),
        (ReduceScatter, Ring) => (others, 2.0 * others, others * n, others * n),
        (ReduceScatter, _) => (others, 2.0 * others, 1.2 * others * n, others * n),
    };
    Work {
        rounds,
        messages,
        moved,
        reduced,
    }
}
