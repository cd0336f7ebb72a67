//! One-sided communication (MPI 5.0, chapter 12), by each of its routes.

use weft_tests::{Program, c_tests, outside};

c_tests! {
    transfers: "rma/transfers.c", 3;
    transfers_to_self: "rma/transfers.c", 1;
    accumulates: "rma/accumulates.c", 4;
    epochs: "rma/epochs.c", 4;
    windows: "rma/windows.c", 3;
    errors: "rma/errors.c", 2;
    threads: "rma/threads.c", 2;
}

const PROGRAMS: [(&str, u32); 5] = [
    ("rma/transfers.c", 2),
    ("rma/accumulates.c", 4),
    ("rma/epochs.c", 3),
    ("rma/errors.c", 2),
    ("rma/threads.c", 2),
];

#[test]
fn without_single_copy() {
    for (source, ranks) in PROGRAMS {
        Program::new(source)
            .job(ranks)
            .env("WEFT_SINGLE_COPY", "0")
            .passes();
    }
}

#[test]
fn by_messages_alone() {
    for (source, ranks) in PROGRAMS {
        Program::new(source)
            .job(ranks)
            .env("WEFT_RMA_EMULATION", "1")
            .passes();
    }
}

/// With a core each, an idle target serves small operations and does a part of long copies.
#[test]
fn with_a_polling_target() {
    for source in ["rma/transfers.c", "rma/accumulates.c"] {
        Program::new(source).job(2).passes();
    }
}

#[test]
fn a_shared_window_larger_than_dev_shm() {
    let namespace = ["unshare", "--map-root-user", "--mount"];
    if !outside::can_run("a small /dev/shm", &[&namespace[..], &["true"]].concat()) {
        return;
    }
    let mount = "mount -t tmpfs -o size=64m tmpfs /dev/shm && exec \"$@\"";
    let program = Program::new("rma/windows.c");
    let job = program.job(2).args(["a_shared_window_of_128_mib"]);
    job.under(namespace)
        .under(["sh", "-c", mount, "sh"])
        .passes();
}
