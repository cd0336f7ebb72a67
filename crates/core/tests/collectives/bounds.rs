//! On 1,024 ranks each algorithm is right, and takes no more steps and bytes than it should.

use weft_core::coll::Algorithm::{self, *};
use weft_core::coll::Collective::{self, *};
use weft_core::coll::Shape;
use weft_core::sim::{Outcome, Sim};

use crate::algorithms::all;
use crate::case::Case;
use crate::machines::{cluster, of_shape};

const RANKS: u64 = 1024;
const CORES: u64 = 128;

/// What the busiest rank sent, and the steps that all took.
#[derive(Debug)]
struct Cost {
    steps: u64,
    messages: u64,
    bytes: u64,
}

fn run(sim: &Sim, call: Option<(Case, Algorithm)>) -> Outcome<()> {
    sim.run(async |comm| {
        let right = comm.collective(async |turn| match call {
            Some((case, algorithm)) => {
                let holds =
                    turn.force(case.collective, algorithm) && case.holds(&comm, turn).await?;
                let most_notes = match algorithm {
                    SharedTree => 64,
                    SharedChain => 8,
                    _ => 4 * u64::from(sim.ranks),
                };
                assert!(
                    turn.notes_read() <= most_notes,
                    "{call:?} reads {} notes",
                    turn.notes_read()
                );
                Ok(holds)
            }
            None => Ok(true),
        });
        assert!(right.await.unwrap(), "{call:?} on rank {}", comm.rank());
    })
}

/// The cost of a call, apart from that of setting up.
fn cost(sim: &Sim, set_up: &Outcome<()>, case: Case, algorithm: Algorithm) -> Cost {
    let outcome = run(sim, Some((case, algorithm)));
    let traffic = outcome.traffic.iter().zip(&set_up.traffic);
    Cost {
        steps: outcome.steps.saturating_sub(set_up.steps),
        messages: traffic
            .clone()
            .map(|(all, before)| all.messages - before.messages)
            .max()
            .unwrap(),
        bytes: traffic
            .map(|(all, before)| all.bytes - before.bytes)
            .max()
            .unwrap(),
    }
}

/// The textbook's bounds, for blocks or vectors of `n` bytes on `p` ranks.
fn bound(collective: Collective, algorithm: Algorithm, p: u64, n: u64) -> Cost {
    let log = u64::from(p.next_power_of_two().ilog2());
    let (steps, messages, bytes) = match (collective, algorithm) {
        (_, Shared) => (2, 0, 0),
        (_, SharedSplit | SingleCopy) => (4, 0, 0),
        (_, SharedTree) => (2 * log, 0, 0),
        (_, SharedChain) => (p + 2, 0, 0),
        (Allgather | Gather | Scatter | ReduceScatter, Hierarchy) => (3 * log, log, p * n),
        // A long block takes an offer, an answer and the data.
        (Alltoall, Hierarchy) => (3 * log, 3 * p / CORES, 2 * CORES * p * n),
        (_, Hierarchy) => (3 * log, log, log * n),
        (Barrier, _) => (log, log, 0),
        (Bcast, Binomial) => (log, log, log * n),
        (Bcast, Knomial) => (
            log.div_ceil(2),
            3 * log.div_ceil(2),
            3 * log.div_ceil(2) * n,
        ),
        (Bcast, Pipeline) => (log, 2, 2 * n),
        (Bcast, _) => (2 * log, 3 * log, 2 * n),
        (Gather, Binomial) => (log, 1, p * n / 2),
        (Gather, _) => (p / 32, 1, n),
        (Scatter, Binomial) => (log, log, p * n),
        // Ranks leave the set-up `log` steps apart, and the early ones fill the queues of the late.
        (Scatter | Allgather | Alltoall, Pairwise) => (p.div_ceil(32) + log, p, p * n),
        (Allgather, Bruck) | (ReduceScatter, RecursiveHalving) => (log, 2 * log, p * n),
        (Alltoall, Bruck) => (log, log, log * p * n / 2),
        (Reduce, Binomial | Knomial) => (log, 1, n),
        (Allreduce | Scan, RecursiveDoubling) => (log + 1, log, log * n),
        (Reduce | Allreduce, Rabenseifner) => (2 * log, 4 * log, 2 * n),
        (Reduce | Allreduce, _) => (2 * p, 2 * p, 2 * n),
        (ReduceScatter, Binomial) => (2 * log, log + 1, 3 * p * n / 2),
        _ => (p, p, p * n),
    };
    Cost {
        steps,
        // Flow control answers every few hundred short messages with credit.
        messages: messages + messages / 128,
        bytes,
    }
}

fn check_bounds(sim: &Sim, shape: Shape, chosen: impl Fn(Collective) -> bool) {
    let (set_up, ranks) = (run(sim, None), u64::from(sim.ranks));
    for (collective, algorithm, _) in all().filter(|it| it.2 == shape && chosen(it.0)) {
        // A vector that is split has an element for every rank.
        let splits = matches!(collective, Bcast | Reduce | Allreduce)
            && matches!(
                algorithm,
                SharedSplit | SingleCopy | ScatterAllgather | Rabenseifner | Ring | Pairwise
            );
        let count = if splits { ranks } else { 1 };
        let case = Case::plain(collective, count as usize, sim.ranks / 3);
        let (cost, bound) = (
            cost(sim, &set_up, case, algorithm),
            bound(collective, algorithm, ranks, 4 * count),
        );
        assert!(
            cost.steps <= bound.steps
                && cost.messages <= bound.messages
                && cost.bytes <= bound.bytes,
            "{collective} by {algorithm} on {ranks} ranks takes {cost:?}, beyond {bound:?}"
        );
    }
}

fn reduces(collective: Collective) -> bool {
    matches!(collective, Reduce | Allreduce | ReduceScatter | Scan)
}

#[test]
fn moving_data_over_messages() {
    check_bounds(&Sim::new(RANKS as u32), Shape::Network, |collective| {
        !reduces(collective)
    });
}

#[test]
fn reducing_over_messages() {
    check_bounds(&Sim::new(RANKS as u32), Shape::Network, reduces);
}

#[test]
fn on_one_node() {
    check_bounds(&of_shape(Shape::Node, RANKS as u32), Shape::Node, |_| true);
}

#[test]
fn on_8_nodes_of_128_cores() {
    check_bounds(&cluster(RANKS as u32, CORES as u32), Shape::Cluster, |_| {
        true
    });
}

#[test]
fn the_defaults_for_short_blocks_take_logarithmic_work() {
    for sim in [Sim::new(1000), cluster(1000, 128)] {
        let set_up = run(&sim, None);
        assert!(set_up.traffic.iter().all(|traffic| traffic.messages <= 40) && set_up.steps <= 50);
        let outcome = sim.run(async |comm| {
            for &collective in Collective::ALL {
                let case = Case::plain(collective, 1, 777);
                assert!(
                    comm.collective(async |turn| case.holds(&comm, turn).await)
                        .await
                        .unwrap()
                );
            }
        });
        let limit = 20 * Collective::ALL.len() as u64;
        assert!(outcome.steps <= limit, "{} steps", outcome.steps);
        assert!(
            outcome
                .traffic
                .iter()
                .all(|traffic| traffic.messages <= limit)
        );
    }
}

#[test]
fn the_defaults_on_a_large_node_do_not_have_everyone_read_everyone() {
    let sim = of_shape(Shape::Node, CORES as u32).seeded(1);
    let outcome = sim.run(async |comm| {
        let calls = comm.collective(async |turn| {
            for collective in [Barrier, Bcast, Reduce, Allreduce] {
                assert!(Case::plain(collective, 1, 77).holds(&comm, turn).await?);
            }
            Ok(turn.notes_read())
        });
        calls.await.unwrap()
    });
    let notes: u64 = outcome.results.iter().sum();
    assert!(notes <= 16 * CORES, "{notes} notes were read");
}
