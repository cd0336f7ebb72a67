//! Jobs over verbs.

use std::ops::RangeInclusive;

use weft_tests::softroce::Batch;
use weft_tests::{Finished, Job, installed};

use super::locking_at_most;

/// The general programs, with their numbers of ranks.
const PROGRAMS: &[(&str, u32)] = &[
    ("p2p/blocking.c", 2),
    ("p2p/modes.c", 2),
    ("p2p/nonblocking.c", 2),
    ("p2p/completion.c", 3),
    ("p2p/persistent.c", 2),
    ("p2p/probe.c", 2),
    ("p2p/cancel.c", 2),
    ("p2p/ordering.c", 3),
    ("p2p/threads.c", 2),
    ("p2p/progress.c", 2),
    ("p2p/random.c", 3),
    ("faults/truncation.c", 2),
    ("faults/fork.c", 2),
    ("faults/workload.c", 3),
    ("datatype/transfers.c", 2),
    ("collectives/intra.c", 3),
    ("rma/transfers.c", 2),
    ("rma/accumulates.c", 2),
    ("rma/epochs.c", 3),
    ("rma/errors.c", 2),
    ("rma/threads.c", 2),
    ("network/leave.c", 2),
    ("rdma/pages.c", 2),
];

/// Runs a command beside `rxe2`, a device that reaches no other.
const WITH_A_SECOND_PLANE: &str = r#"
    ip link add plane mtu 9000 type veth peer name beyond mtu 9000
    echo 0 >/proc/sys/net/ipv6/conf/plane/accept_dad
    ip link set plane up && ip link set beyond up
    rdma link add rxe2 type rxe netdev plane
    trap 'rdma link delete rxe2; ip link delete plane' EXIT
    "$@"
"#;

pub fn add(batch: &mut Batch) {
    let checks =
        Job::new(env!("CARGO_BIN_EXE_verbs_checks"), 1).launcher_flags(["--bind-to", "none"]);
    batch.add("verbs: the transport", checks, |finished, traffic| {
        print!(
            "{}",
            finished.succeeded().printed("the_contract passed").stdout
        );
        traffic.was_all_rdma();
    });
    costs(batch);
    restrictions(batch);
    planes(batch);
    two_nodes(batch);
    failures(batch);
    for &(source, ranks) in PROGRAMS {
        let name = format!("verbs: {source}");
        if Batch::wants(&name) {
            let job = over_verbs(batch, source, ranks);
            batch.add_passing(&name, job);
        }
    }
}

fn over_verbs(batch: &mut Batch, source: &str, ranks: u32) -> Job {
    let job = batch.program(source).job(ranks);
    job.env("WEFT_TRANSPORTS", "verbs")
}

/// Expects one of the counts that rank 0 prints under `WEFT_VERBOSE`.
#[track_caller]
fn counted(finished: &Finished, what: &str, expected: RangeInclusive<u64>) {
    let mut counts = finished.stderr.split([':', ',', '\n']);
    let count = counts.find_map(|it| it.strip_suffix(what)?.trim().parse().ok());
    assert!(
        count.is_some_and(|it| expected.contains(&it)),
        "{what} not in {expected:?}: {finished}"
    );
}

/// Adds cases of `repeats.c`, with rank 0's registrations and the KiB that it copies.
fn add_counted(
    batch: &mut Batch,
    name: &str,
    job: Job,
    registrations: u64,
    copied: RangeInclusive<u64>,
) {
    batch.add(
        name,
        job.env("WEFT_VERBOSE", "1"),
        move |finished, traffic| {
            let finished = finished.succeeded();
            counted(&finished, "registrations", registrations..=registrations);
            counted(
                &finished,
                "bytes copied",
                copied.start() << 10..=copied.end() << 10,
            );
            traffic.was_all_rdma();
        },
    );
}

fn repeats(batch: &mut Batch, cases: &[&str]) -> Job {
    over_verbs(batch, "rdma/repeats.c", 2).args(cases)
}

fn costs(batch: &mut Batch) {
    let job = repeats(batch, &["short_sends"]).env("WEFT_VERBOSE", "1");
    batch.add("verbs: costs of short sends", job, |finished, traffic| {
        let finished = finished.succeeded().reported("transports: verbs\n");
        // Barriers, credit and probes add a few to the thousand.
        counted(&finished, "work requests", 1000..=1100);
        counted(&finished, "registrations", 0..=0);
        assert!(traffic.on("rxe0", "sent_pkts") >= 1000);
    });
    let job = repeats(batch, &["long_sends", "long_puts"]);
    add_counted(batch, "verbs: costs of long transfers", job, 2, 0..=4);
}

fn restrictions(batch: &mut Batch) {
    let job = repeats(batch, &["long_sends", "long_sends_from_mpi_memory"]);
    let job = job.env("DENY_USERFAULTFD", "1");
    add_counted(
        batch,
        "verbs: costs without userfaultfd",
        job,
        10 + 1,
        0..=4,
    );
    let job = over_verbs(batch, "rdma/pages.c", 2).env("DENY_USERFAULTFD", "1");
    batch.add_passing(
        "verbs: pages without userfaultfd",
        job.args(["messages", "memory_from_mpi"]),
    );
    let job = locking_at_most(256 << 10, repeats(batch, &["long_sends", "long_puts"]));
    add_counted(
        batch,
        "verbs: little locked memory",
        job,
        0,
        10 << 10..=11 << 10,
    );

    let job = repeats(batch, &["long_sends"]).env("WEFT_VERBS_PORTS", "rxe1:1");
    batch.add("verbs: one port", job, |finished, traffic| {
        finished.succeeded();
        assert!(traffic.on("rxe0", "sent_pkts") == 0 && traffic.on("rxe1", "sent_pkts") > 1280);
    });
}

/// The first GID of each device has the prefix `fe80::`, as on InfiniBand.
fn planes(batch: &mut Batch) {
    let mut job = |ports| {
        let job = repeats(batch, &["short_sends"]).env("WEFT_VERBS_PORTS", ports);
        job.env("WEFT_VERBS_GID_INDEX", "0")
    };
    let (joined, apart) = (job("rxe0,rxe1"), job("rxe0,rxe2"));
    batch.add("verbs: planes, one", joined, |finished, traffic| {
        finished.succeeded();
        assert!(traffic.on("rxe1", "rcvd_pkts") >= 1000, "{traffic:#?}");
    });
    let apart = apart.under(["bash", "-ec", WITH_A_SECOND_PLANE, "-"]);
    batch.add_passing("verbs: planes, two", apart);
}

/// With default settings, on two nodes that are both this host.
fn two_nodes(batch: &mut Batch) {
    for (case, atomics) in [("by_the_cpus", 0..=0), ("by_the_devices", 60..=u64::MAX)] {
        let job = batch.program("rdma/atomics.c").job(3).args([case]);
        let job = job.args((case == "by_the_devices").then_some("a_broken_promise_is_an_error"));
        let job = job.launcher_flags(["--launcher", "fork", "-H", "near:2,far"]);
        let job = job.env("WEFT_TRANSPORTS", "all").env("WEFT_VERBOSE", "1");
        batch.add(
            &format!("verbs: atomics {case}"),
            job,
            |finished, traffic| {
                counted(
                    &finished.succeeded().reported("shm,verbs"),
                    "atomics",
                    atomics,
                );
                traffic.was_all_rdma();
            },
        );
    }
    let info = Job::new(installed("bin/weft"), 1).args(["info"]);
    batch.add(
        "verbs: weft info",
        info.env("WEFT_TRANSPORTS", "all"),
        |finished, _| {
            finished
                .succeeded()
                .printed("verbs  chosen for ranks on other nodes: rxe0:1 (RoCE 10.78.0.1)");
        },
    );
}

fn failures(batch: &mut Batch) {
    let job = repeats(batch, &["die_while_sending"]);
    batch.add("verbs: a rank dies", job, |finished, _| {
        finished
            .failed()
            .reported("rank 1 on")
            .reported("killed by signal 9");
    });
    let job = repeats(batch, &["short_sends"]).env("WEFT_VERBS_GID_INDEX", "9");
    batch.add("verbs: a wrong GID", job, |finished, _| {
        finished
            .failed()
            .reported("rxe0:1: it has no GID at WEFT_VERBS_GID_INDEX");
    });
}
