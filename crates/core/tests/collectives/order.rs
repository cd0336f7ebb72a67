//! Calls that overlap, ranks that run ahead, and ranks that disagree.

use std::cell::Cell;
use std::rc::Rc;

use weft_core::coll::{Algorithm, Collective, Shape};
use weft_core::{Comm, ErrorClass, Result};

use crate::case::Case;
use crate::machines::of_shape;

async fn holds(comm: &Rc<Comm>, case: Case) -> Result<bool> {
    comm.collective(async |turn| case.holds(comm, turn).await)
        .await
}

#[test]
fn many_calls_in_flight_may_be_waited_for_in_any_order() {
    for &shape in Shape::ALL {
        of_shape(shape, 5).seeded(3).run(async |comm| {
            let mut random = fastrand::Rng::with_seed(4);
            let mut start = |index: usize| {
                let collective = Collective::ALL[index % Collective::ALL.len()];
                let (case, owned) = (
                    Case::random(collective, random.usize(..3000), 5, &mut random),
                    comm.clone(),
                );
                let call = comm.collective(async move |turn| {
                    case.holds(&owned, turn).await.map(|right| assert!(right))
                });
                comm.spawn(call).unwrap()
            };
            let mut requests: Vec<_> = (0..100).map(&mut start).collect();
            fastrand::Rng::with_seed(comm.rank().into()).shuffle(&mut requests);
            for request in requests {
                comm.engine().completion(request).await.unwrap();
            }
        });
    }
}

#[test]
fn persistent_requests_may_be_started_in_any_order() {
    for &shape in Shape::ALL {
        of_shape(shape, 5).seeded(5).run(async |comm| {
            // More than there are boards, so that the last ones use messages.
            let prepare = |index: usize| {
                let case = Case::plain(Collective::ALL[index % Collective::ALL.len()], index, 1);
                let owned = comm.clone();
                comm.prepare_collective(async move |turn| {
                    case.holds(&owned, turn).await.map(|right| assert!(right))
                })
                .unwrap()
            };
            let mut requests: Vec<_> = (0..260).map(prepare).collect();
            let mut random = fastrand::Rng::with_seed(comm.rank().into());
            for _ in 0..3 {
                random.shuffle(&mut requests);
                for &request in &requests {
                    // SAFETY: each case owns its buffers.
                    unsafe { comm.engine().start(request) }.unwrap();
                }
                for &request in &requests {
                    comm.engine().completion(request).await.unwrap();
                }
            }
        });
    }
}

#[test]
fn a_root_runs_ahead_of_a_late_rank_only_so_far() {
    for (count, ranks) in [(1, 2), (1, 3), (256, 2), (256, 3), (10_000, 3)] {
        let sent = Cell::new(0);
        of_shape(Shape::Node, ranks).run(async |comm| {
            let forced =
                comm.collective(async |turn| Ok(turn.force(Collective::Bcast, Algorithm::Shared)));
            assert!(forced.await.unwrap());
            if comm.rank() == 1 {
                let mut delay = 0..500;
                comm.engine().until(|| delay.next().is_none()).await;
                assert!(
                    (2..=256).contains(&sent.get()),
                    "{} of {count} elements",
                    sent.get()
                );
            }
            for _ in 0..600 {
                assert!(
                    holds(&comm, Case::plain(Collective::Bcast, count, 0))
                        .await
                        .unwrap()
                );
                sent.update(|sent| sent + u32::from(comm.rank() == 0));
            }
        });
    }
}

#[test]
fn different_roots_give_an_error_or_leave_later_calls_unharmed() {
    let roots: [fn(u32) -> u32; 3] = [|rank| rank, |rank| (rank + 1) % 4, |rank| rank % 2];
    for &shape in Shape::ALL {
        for (pattern, root_of) in roots.into_iter().enumerate() {
            for count in [1, 5000, 100_000] {
                // Short messages carry no check, so ranks that all wait for each other wait on.
                if pattern == 1 && count == 1 && matches!(shape, Shape::Network | Shape::Cluster) {
                    continue;
                }
                of_shape(shape, 4).seeded(6).run(async |comm| {
                    let wrong = Case::plain(Collective::Bcast, count, root_of(comm.rank()));
                    if let Err(error) = holds(&comm, wrong).await {
                        assert_eq!(error.class(), ErrorClass::Root);
                    }
                    assert!(
                        holds(&comm, Case::plain(Collective::Bcast, count, 3))
                            .await
                            .unwrap()
                    );
                });
            }
        }
    }
}
