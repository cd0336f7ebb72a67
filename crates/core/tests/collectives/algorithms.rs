//! Every algorithm gives the right result, whatever the number of ranks and the order of arrival.

use std::cell::RefCell;
use std::collections::HashSet;

use weft_core::coll::{Algorithm, Collective, Reduction, Shape};
use weft_core::sim::Sim;
use weft_datatype::{Basic, Buffer, Builtin, Datatype, Op};

use crate::case::Case;
use crate::machines::{cluster, of_shape, round_robin};

/// Each algorithm with the shape that is its home.
pub fn all() -> impl Iterator<Item = (Collective, Algorithm, Shape)> {
    Collective::ALL.iter().flat_map(|&collective| {
        collective.algorithms().iter().map(move |&algorithm| {
            let mut shapes = [Shape::Network, Shape::Node, Shape::Cluster].into_iter();
            (
                collective,
                algorithm,
                shapes.find(|&shape| algorithm.runs_on(shape)).unwrap(),
            )
        })
    })
}

/// Runs the algorithms that are at home on `shape`, one after another on one communicator, with a
/// random case for each count.
fn check(sim: Sim, shape: Shape, counts: &[usize]) {
    let seed = u64::from(sim.ranks) * 1000 + counts[0] as u64;
    sim.seeded(seed).run(async |comm| {
        let mut random = fastrand::Rng::with_seed(seed);
        for (collective, algorithm, _) in all().filter(|it| it.2 == shape) {
            for &count in counts {
                let case = Case::random(collective, count, comm.size(), &mut random);
                let right = comm.collective(async |turn| {
                    assert!(turn.force(collective, algorithm) || comm.size() == 1);
                    case.holds(&comm, turn).await
                });
                assert!(
                    right.await.unwrap(),
                    "{algorithm}, rank {} of {}: {case:?}",
                    comm.rank(),
                    comm.size()
                );
            }
        }
    });
}

const SHORT: &[usize] = &[0, 1, 1, 3, 12, 13, 37, 100];

#[test]
fn over_messages_on_1_to_33_ranks() {
    (1..=33).for_each(|ranks| check(Sim::new(ranks), Shape::Network, SHORT));
}

#[test]
fn on_a_node_with_1_to_33_ranks() {
    (1..=33).for_each(|ranks| check(of_shape(Shape::Node, ranks), Shape::Node, SHORT));
}

#[test]
fn on_clusters_of_3_to_33_ranks() {
    for ranks in 3..=33 {
        check(
            cluster(ranks, 2 + ranks % 7 % (ranks - 2)),
            Shape::Cluster,
            SHORT,
        );
        check(round_robin(ranks, 2 + ranks / 9), Shape::Cluster, SHORT);
    }
}

/// Long enough for several pieces, segments and stretches, and for the board's ring to wrap.
#[test]
fn with_long_blocks() {
    for ranks in [2, 3, 5] {
        check(Sim::new(ranks), Shape::Network, &[2500, 70_001, 200_003]);
        check(
            of_shape(Shape::Node, ranks),
            Shape::Node,
            &[2500, 16_385, 70_001, 200_003],
        );
    }
    check(cluster(5, 3), Shape::Cluster, &[70_001, 600_011, 600_011]);
    check(round_robin(4, 2), Shape::Cluster, &[600_011, 600_011]);
}

#[test]
fn where_single_copy_is_denied() {
    for ranks in [2, 3] {
        let mut sim = of_shape(Shape::Node, ranks);
        sim.fabric.single_copy = false;
        check(sim, Shape::Node, &[1, 20_000, 20_000]);
    }
}

#[test]
fn the_default_choices_are_right_on_every_shape() {
    for &shape in Shape::ALL {
        of_shape(shape, 6).seeded(1).run(async |comm| {
            let mut random = fastrand::Rng::with_seed(2);
            for &collective in Collective::ALL {
                for count in (0..9).map(|power| 3 << (2 * power) >> 1) {
                    let case = Case::random(collective, count, comm.size(), &mut random);
                    let right = comm.collective(async |turn| {
                        Ok(case.holds(&comm, turn).await? && turn.shape() == shape)
                    });
                    assert!(right.await.unwrap(), "{shape}: {case:?}");
                }
            }
        });
    }
}

#[test]
fn no_rank_leaves_a_barrier_before_the_last_has_entered() {
    for (collective, algorithm, shape) in all().filter(|it| it.0 == Collective::Barrier) {
        for ranks in 3..=33 {
            let entered = RefCell::new(vec![0; ranks as usize]);
            of_shape(shape, ranks)
                .seeded(ranks.into())
                .run(async |comm| {
                    for round in 1..=4 {
                        let barrier = comm.collective(async |turn| {
                            assert!(turn.force(collective, algorithm));
                            let mut delay = 0..if comm.rank() == round * 5 % ranks {
                                200
                            } else {
                                0
                            };
                            comm.engine().until(|| delay.next().is_none()).await;
                            entered.borrow_mut()[comm.rank() as usize] = round;
                            turn.barrier().await
                        });
                        barrier.await.unwrap();
                        assert!(
                            entered.borrow().iter().all(|&entered| entered >= round),
                            "{algorithm} on {ranks}"
                        );
                    }
                });
        }
    }
}

#[test]
fn a_floating_point_sum_has_the_same_bits_on_all_ranks_and_in_all_runs() {
    for (collective, algorithm, shape) in all().filter(|it| it.0 == Collective::Allreduce) {
        let sum = async |comm: std::rc::Rc<weft_core::Comm>| {
            let mut random = fastrand::Rng::with_seed(comm.rank().into());
            let mut values: Vec<f64> = (0..50)
                .map(|_| (random.f64() - 0.5) * 10f64.powi(random.i32(0..12)))
                .collect();
            let data = Buffer::bytes(values.as_mut_ptr().cast(), size_of_val(&values[..]));
            let sum = Reduction::new(
                Op::from(Builtin::Sum)
                    .bind(&Datatype::basic(Basic::Double))
                    .unwrap(),
            )
            .unwrap();
            let call = comm.collective(async |turn| {
                assert!(turn.force(collective, algorithm));
                // SAFETY: the values outlive the call.
                unsafe { turn.allreduce(&data, &data, &sum) }.await
            });
            call.await.unwrap();
            values
                .iter()
                .map(|value| value.to_bits())
                .collect::<Vec<_>>()
        };
        let runs = (0..4).flat_map(|seed| of_shape(shape, 21).seeded(seed).run(sum).results);
        assert_eq!(runs.collect::<HashSet<_>>().len(), 1, "{algorithm}");
    }
}
