//! Which algorithm runs when.
//!
//! For each collective and size, the first of these that names an algorithm which can run wins:
//! the forcing setting, the user's table, the built-in table of measurements, and the cost model.

mod model;
mod table;

use std::cell::Cell;
use std::fmt;

pub(super) use model::Machine;
pub use table::{Rule, Table};

use Algorithm::*;

/// Declares an enum whose variants have the names that settings and tables use.
macro_rules! named {
    ($(#[$meta:meta])* $kind:ident { $($(#[$variant_meta:meta])* $variant:ident = $name:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum $kind { $($(#[$variant_meta])* $variant,)+ }

        impl $kind {
            /// In the order of their numbers.
            pub const ALL: &[Self] = &[$(Self::$variant,)+];
        }

        impl fmt::Display for $kind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $name,)+ })
            }
        }
    };
}

named! {
    /// A collective with its variants: `Gather` covers `MPI_Gatherv`, and `Scan` covers `MPI_Exscan`.
    Collective {
        Barrier = "barrier",
        Bcast = "bcast",
        Gather = "gather",
        Scatter = "scatter",
        Allgather = "allgather",
        Alltoall = "alltoall",
        Reduce = "reduce",
        Allreduce = "allreduce",
        ReduceScatter = "reduce_scatter",
        Scan = "scan",
    }
}

named! {
    /// docs/collectives.md says what each does for each collective.
    #[derive(Default)]
    Algorithm {
        #[default]
        Shared = "shared",
        SharedTree = "shared_tree",
        SharedChain = "shared_chain",
        SharedSplit = "shared_split",
        SingleCopy = "single_copy",
        Hierarchy = "hierarchy",
        Dissemination = "dissemination",
        Binomial = "binomial",
        Knomial = "knomial",
        Pipeline = "pipeline",
        ScatterAllgather = "scatter_allgather",
        RecursiveDoubling = "recursive_doubling",
        RecursiveHalving = "recursive_halving",
        Rabenseifner = "rabenseifner",
        Bruck = "bruck",
        Ring = "ring",
        Pairwise = "pairwise",
    }
}

named! {
    /// How the ranks of a communicator lie on the machine.
    Shape {
        /// On one node, with a core each.
        Node = "node",
        /// On one node, with fewer cores than ranks.
        Crowded = "crowded",
        /// On several nodes, some of which hold several ranks.
        Cluster = "cluster",
        /// One on each node, or without shared memory.
        Network = "network",
    }
}

impl Collective {
    #[rustfmt::skip]
    pub fn algorithms(self) -> &'static [Algorithm] {
        match self {
            Self::Barrier => &[Shared, SharedTree, Hierarchy, Dissemination],
            Self::Bcast => &[Shared, SharedTree, SingleCopy, Hierarchy, Binomial, Knomial, Pipeline, ScatterAllgather],
            Self::Gather | Self::Scatter => &[Shared, SingleCopy, Hierarchy, Pairwise, Binomial],
            Self::Allgather => &[Shared, SingleCopy, Hierarchy, Pairwise, Bruck, Ring],
            Self::Alltoall => &[Shared, SingleCopy, Hierarchy, Pairwise, Bruck],
            Self::Reduce => &[Shared, SharedTree, SharedChain, SharedSplit, SingleCopy, Hierarchy, Binomial, Knomial, Rabenseifner, Pairwise],
            Self::Allreduce => &[Shared, SharedTree, SharedChain, SharedSplit, SingleCopy, Hierarchy, RecursiveDoubling, Rabenseifner, Ring, Pairwise],
            Self::ReduceScatter => &[Shared, SingleCopy, Hierarchy, Binomial, RecursiveHalving, Ring, Pairwise],
            Self::Scan => &[Shared, SharedChain, Hierarchy, RecursiveDoubling],
        }
    }
}

impl Algorithm {
    #[inline]
    pub(super) fn uses_board(self) -> bool {
        matches!(
            self,
            Shared | SharedTree | SharedChain | SharedSplit | SingleCopy
        )
    }

    /// Whether it combines operands in rank order, as an operation that does not commute needs.
    #[inline]
    pub(super) fn keeps_order(self) -> bool {
        matches!(
            self,
            Shared | SharedSplit | SingleCopy | Binomial | Knomial | RecursiveDoubling
        )
    }

    pub fn runs_on(self, shape: Shape) -> bool {
        match self {
            Hierarchy => shape == Shape::Cluster,
            _ => !self.uses_board() || matches!(shape, Shape::Node | Shape::Crowded),
        }
    }
}

/// Class `c` holds the sizes up to 2^c bytes, and the last one all that are larger too.
const SIZE_CLASSES: usize = 28;

#[inline(always)]
fn size_class(bytes: usize) -> usize {
    let class = usize::BITS - bytes.saturating_sub(1).leading_zeros();
    (class as usize).min(SIZE_CLASSES - 1)
}

/// An algorithm for every collective and size. One rank works it out, and tells the others.
#[derive(Clone, Default)]
pub(super) struct Choices {
    algorithms: [[Cell<Algorithm>; SIZE_CLASSES]; Collective::ALL.len()],
    /// How many of each collective's first classes have `Shared`.
    shared_classes: [Cell<u8>; Collective::ALL.len()],
}

impl Choices {
    /// Follows the first of the `tables` that has a rule, and the model where none has.
    pub fn new(machine: &Machine, tables: &[&Table]) -> Self {
        let algorithms = std::array::from_fn(|collective| {
            let collective = Collective::ALL[collective];
            let rules = tables.iter().flat_map(|table| &table.rules);
            let rules: Vec<_> = rules
                .filter(|rule| rule.concerns(collective, machine))
                .collect();
            std::array::from_fn(|class| {
                let bytes = 1 << class;
                let largest = if class == SIZE_CLASSES - 1 {
                    usize::MAX
                } else {
                    bytes
                };
                match rules.iter().find(|rule| largest <= rule.up_to) {
                    Some(rule) => rule.algorithm.into(),
                    None => machine.fastest(collective, bytes, |_| true).into(),
                }
            })
        });
        let choices = Self {
            algorithms,
            ..Self::default()
        };
        choices.count_shared_classes();
        choices
    }

    #[inline]
    pub fn pick(&self, collective: Collective, bytes: usize) -> Algorithm {
        self.algorithms[collective as usize][size_class(bytes)].get()
    }

    /// Whether `shared` is chosen for this size and for every smaller one.
    #[inline]
    pub fn shares_up_to(&self, collective: Collective, bytes: usize) -> bool {
        size_class(bytes) < usize::from(self.shared_classes[collective as usize].get())
    }

    fn count_shared_classes(&self) {
        for (count, row) in self.shared_classes.iter().zip(&self.algorithms) {
            count.set(
                row.iter()
                    .take_while(|choice| choice.get() == Shared)
                    .count() as u8,
            );
        }
    }

    pub fn force(&self, collective: Collective, algorithm: Algorithm) {
        self.algorithms[collective as usize]
            .iter()
            .for_each(|choice| choice.set(algorithm));
        self.count_shared_classes();
    }

    pub fn encode(&self) -> Vec<u8> {
        self.algorithms
            .as_flattened()
            .iter()
            .map(|choice| choice.get() as u8)
            .collect()
    }

    pub fn decode(&self, numbers: &[u8]) {
        for (choice, &number) in self.algorithms.as_flattened().iter().zip(numbers) {
            choice.set(Algorithm::ALL[usize::from(number)]);
        }
        self.count_shared_classes();
    }
}
