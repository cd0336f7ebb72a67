//! Tests of the verbs transport itself. They need two devices, so the suite runs them on Soft-RoCE.
//!
//! Arguments, if there are any, name the cases to run.

mod costs;
mod failures;
mod ranks;

use std::time::Instant;

use weft_transport::suite::{self, Bed};
use weft_verbs::Limits;

use ranks::{STRICT, open};

fn bed(limits: Limits) -> impl Fn(u32) -> Bed {
    move |size| Bed {
        endpoints: Vec::from_iter(open(size, limits).into_iter().map(|it| Box::new(it) as _)),
        tick: Box::new(|| ()),
        has_chores: true,
    }
}

fn contract(limits: Limits, random_runs: &[(usize, u32)]) {
    let bed = &bed(limits);
    for (name, test) in weft_transport::contract_tests!(@list) {
        // At its full length that one takes minutes under emulation.
        if name != "random_traffic_keeps_its_order" {
            test(bed);
        }
    }
    for &(ranks, steps) in random_runs {
        suite::random_traffic(bed, ranks as u64, ranks, steps);
    }
}

fn the_contract() {
    contract(Limits::default(), &[(2, 4000), (6, 4000)]);
}

/// Soft-RoCE enforces few limits, and has generous ones.
fn the_contract_on_a_strict_device() {
    contract(STRICT, &[(3, 2000)]);
}

macro_rules! cases {
    ($($case:path),+ $(,)?) => { [$((stringify!($case), $case as fn())),+] };
}

fn main() {
    let chosen = Vec::from_iter(std::env::args().skip(1));
    let cases = cases![
        the_contract,
        the_contract_on_a_strict_device,
        costs::a_short_send_is_one_work_request,
        costs::a_repeated_long_send_copies_and_registers_nothing,
        costs::long_transfers_are_cut_to_the_limits,
        costs::a_peer_with_a_ring_still_wakes_a_sleeper,
        failures::a_slow_receiver_causes_no_error,
        failures::a_peer_that_dies_is_reported,
        failures::a_peer_that_never_answers_is_reported,
        failures::a_key_opens_no_more_than_it_must,
    ];
    for (name, case) in cases {
        if chosen.is_empty() || chosen.iter().any(|part| name.contains(part)) {
            let start = Instant::now();
            case();
            println!("{name} passed in {:.1?}", start.elapsed());
        }
    }
}
