//! Ranks that disagree on the call, its lengths or its root get an error, wrong numbers or a hang.

use std::cell::Cell;

use futures_lite::future::{or, yield_now};
use weft_core::coll::{Algorithm, Blocks, Collective, Root, Shape, Sizes};
use weft_datatype::Buffer;

use crate::case::Case;
use crate::machines::of_shape;

/// A call that has not ended after this many rounds counts as hung.
const ROUNDS: u32 = 150;

async fn pause(rounds: u32) {
    for _ in 0..rounds {
        yield_now().await;
    }
}

/// Gives how many of the ranks' calls failed.
fn disagree(shape: Shape, seed: u64) -> usize {
    let ranks = 2 + seed as u32 % 4;
    let outcome = of_shape(shape, ranks).seeded(seed).run(async |comm| {
        let mut common = fastrand::Rng::with_seed(seed);
        let mut own = fastrand::Rng::with_seed(seed << 8 | u64::from(comm.rank()));
        let failures = Cell::new(0);
        let mut calls = Box::pin(comm.collective(async |turn| {
            for &collective in Collective::ALL {
                turn.force(collective, *common.choice(collective.algorithms()).unwrap());
            }
            for _ in 0..4 {
                let [usual, odd] = [&mut common, &mut own].map(|random| {
                    let collective = *random.choice(Collective::ALL).unwrap();
                    let count = random.choice([0, 1, 2, 7, 12, 300, 9000]).unwrap();
                    Case::random(collective, count, ranks, random)
                });
                let (count, root) = (odd.count, odd.root);
                let cases = [
                    usual,
                    usual,
                    odd,
                    Case { count, ..usual },
                    Case { root, ..usual },
                ];
                let failed = own.choice(cases).unwrap().holds(&comm, turn).await.is_err();
                failures.update(|failures| failures + usize::from(failed));
            }
            Ok(())
        }));
        or(async { (&mut calls).await.unwrap() }, pause(ROUNDS)).await;
        // Other ranks may still reach the buffers of a call that hangs.
        pause(2 * ROUNDS).await;
        failures.get()
    });
    outcome.results.iter().sum()
}

#[test]
fn no_disagreement_makes_a_rank_panic() {
    for shape in [Shape::Node, Shape::Cluster, Shape::Network] {
        let failures: usize = (0..150).map(|seed| disagree(shape, seed)).sum();
        assert!(failures > 0, "{shape}");
    }
}

/// Rank 1 is in another collective, and rank 2 comes late to write its block.
#[test]
fn a_failed_call_waits_for_those_that_copy_into_its_buffer() {
    const LEN: usize = 1 << 10;
    let outcome = of_shape(Shape::Node, 3).run(async |comm| {
        let (me, root) = (comm.rank(), Root::Rank(0));
        let (own, mut all) = (vec![1u8; LEN], vec![0u8; 3 * LEN]);
        let send = Buffer::bytes(own.as_ptr(), LEN);
        let receive = (me == 0).then(|| Blocks::bytes(all.as_mut_ptr(), LEN));
        let call = comm.collective(async |turn| {
            assert!(turn.force(Collective::Gather, Algorithm::SingleCopy));
            assert!(turn.force(Collective::Bcast, Algorithm::Shared));
            // SAFETY: the buffers outlive the calls.
            unsafe {
                if me == 1 {
                    return turn.bcast(&send, Root::Rank(1)).await;
                }
                pause(me * 20).await;
                (turn.gather(Some(&send), receive.as_ref(), root, Sizes::Equal)).await
            }
        });
        let failed = call.await.is_err();
        all.fill(7);
        pause(ROUNDS).await;
        (failed, all.iter().all(|&byte| byte == 7))
    });
    assert_eq!(outcome.results[0], (true, true));
}
