//! Jobs over UCX and libfabric, and the choice among the fabrics.

use weft_tests::Job;
use weft_tests::softroce::Batch;

use super::locking_at_most;

/// With their numbers of ranks, as docs/rdma.md lists them. The rest run over the TCP back ends.
const PROGRAMS: &[(&str, u32)] = &[
    ("p2p/nonblocking.c", 2),
    ("p2p/progress.c", 2),
    ("datatype/transfers.c", 2),
    ("collectives/intra.c", 2),
    ("rma/transfers.c", 2),
    ("rma/accumulates.c", 2),
    ("rma/epochs.c", 3),
    ("rdma/pages.c", 2),
];

/// Keeps each library to one device, and within what Soft-RoCE has.
fn on_the_device(job: Job) -> Job {
    job.env("UCX_TLS", "rc_verbs,ud_verbs")
        .env("UCX_NET_DEVICES", "rxe0:1")
        .env("UCX_UD_VERBS_ETH_DGID_CHECK", "n")
        .env("FI_PROVIDER", "verbs")
        .env("FI_VERBS_IFACE", "roce0")
        .env("FI_UNIVERSE_SIZE", "8")
        .env("FI_OFI_RXM_MSG_RX_SIZE", "128")
}

pub fn add(batch: &mut Batch) {
    for transport in ["ucx", "ofi"] {
        let over = |job| on_the_device(job).env("WEFT_TRANSPORTS", transport);
        let contract = Job::new(env!("CARGO_BIN_EXE_fabric_contract"), 1);
        let name = format!("{transport}: the contract");
        batch.add(
            &name,
            over(contract.args([transport, "1000"])),
            |finished, traffic| {
                finished.succeeded().printed("all passed");
                traffic.was_all_rdma();
            },
        );
        for &(source, ranks) in PROGRAMS {
            let job = batch.program(source).job(ranks);
            batch.add_passing(&format!("{transport}: {source}"), over(job));
        }
        let job = batch
            .program("rdma/atomics.c")
            .job(3)
            .args(["by_the_devices"]);
        let job = job.launcher_flags(["--launcher", "fork", "-H", "near:2,far"]);
        let job = on_the_device(job).env("WEFT_TRANSPORTS", format!("shm,{transport}"));
        batch.add_passing(&format!("{transport}: atomics"), job);

        let repeats = batch.program("rdma/repeats.c");
        let cases = [
            "short_sends",
            "use_up_locked_memory",
            "long_sends",
            "long_puts",
        ];
        let job = locking_at_most(64 << 20, over(repeats.job(2).args(cases)));
        let name = format!("{transport}: little locked memory");
        batch.add(&name, job, |finished, traffic| {
            let finished = finished.succeeded();
            assert!(!finished.stdout.contains("memory pool"), "{finished}");
            traffic.was_all_rdma();
        });
        let job = locking_at_most(64 << 10, over(repeats.job(2)));
        let name = format!("{transport}: too little locked memory");
        batch.add(&name, job, move |finished, _| {
            let refusal = format!("cannot open the network: {transport}: ");
            finished.failed().reported(&refusal).reported("ulimit -l");
        });
    }
    let job = batch
        .program("network/link.c")
        .job(2)
        .args(["flood_a_sleeper"]);
    let job = on_the_device(job).env("WEFT_TRANSPORTS", "ofi");
    // The receiver sleeps past this limit, which also bounds its first connection.
    batch.add_passing("ofi: a flood", job.env("WEFT_OFI_TIMEOUT", "12"));
    choices(batch);
}

/// With no transport named, on two nodes that are both this host, where verbs cannot open.
fn choices(batch: &mut Batch) {
    let program = batch.program("network/link.c");
    let without_verbs = || {
        let job = on_the_device(program.job(2).args(["greet"]));
        job.launcher_flags(["--launcher", "fork", "-H", "near,far"])
            .env("WEFT_TRANSPORTS", "all")
            .env("WEFT_VERBOSE", "1")
            .env("WEFT_VERBS_PORTS", "nonesuch")
    };
    let without_ucx = || {
        without_verbs()
            .env("UCX_TLS", "tcp")
            .env("UCX_NET_DEVICES", "lo")
    };
    for (chosen, job) in [("ucx", without_verbs()), ("ofi", without_ucx())] {
        batch.add(
            &format!("choice: {chosen}"),
            job,
            move |finished, traffic| {
                let finished = finished
                    .succeeded()
                    .reported(&format!("shm,{chosen},tcp\n"));
                assert!(!finished.stderr.contains("warning"), "{finished}");
                traffic.was_all_rdma();
            },
        );
    }
    let job = without_ucx().env("FI_PROVIDER", "tcp");
    batch.add("choice: tcp", job, |finished, traffic| {
        let finished = finished
            .succeeded()
            .reported("uses TCP, though its RDMA port rxe0:1 (RoCE) is active (verbs: ")
            .reported("finds no RDMA device; ofi: ");
        assert_eq!(finished.stderr.matches("warning").count(), 1, "{finished}");
        assert!(traffic.packets() == 0 && traffic.tcp_segments() > 0);
    });
}
