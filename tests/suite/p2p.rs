//! Point-to-point communication (MPI 5.0, chapter 3). These hold on any transport and launcher.

use weft_tests::{Program, c_tests};

c_tests! {
    blocking: "p2p/blocking.c", 3;
    modes: "p2p/modes.c", 2;
    nonblocking: "p2p/nonblocking.c", 3;
    completion: "p2p/completion.c", 3;
    long_lists: "p2p/long_lists.c", 2;
    persistent: "p2p/persistent.c", 2;
    partitioned: "p2p/partitioned.c", 2;
    probe: "p2p/probe.c", 2;
    cancel: "p2p/cancel.c", 2;
    endings: "p2p/endings.c", 7;
    ordering: "p2p/ordering.c", 3;
    long_messages: "p2p/long_messages.c", 2;
    threads: "p2p/threads.c", 2;
    progress_while_the_sender_computes: "p2p/progress.c", 2;
}

#[test]
fn random_workload() {
    let program = Program::new("p2p/random.c");
    for ranks in [1, 2, 7] {
        program.job(ranks).passes();
    }
}

/// With little room for unexpected messages, senders keep switching between eager and rendezvous.
#[test]
fn order_and_data_survive_flow_control() {
    for source in ["p2p/ordering.c", "p2p/random.c"] {
        let program = Program::new(source);
        program.job(3).env("WEFT_UNEXPECTED_LIMIT", "4096").passes();
    }
}
