//! Messages and handles under stress and misuse. These hold on any transport and launcher.

mod kills;
mod scale;
mod valgrind;
mod workload;

use weft_tests::{Program, c_tests};

c_tests! {
    truncation: "faults/truncation.c", 2;
    stale_handles: "faults/stale_handles.c", 1;
    forked_children: "faults/fork.c", 2;
    surroundings: "faults/surroundings.c", 2;
    replaced_pages: "rdma/pages.c", 2;
}

#[test]
fn thresholds() {
    Program::new("faults/thresholds.c").job(2).passes();
}

#[test]
fn floods_take_bounded_memory() {
    let program = Program::new("faults/flood.c");
    for case in [
        "blocking_sender_is_slowed",
        "empty_messages_count_too",
        "nonblocking_payloads_stay_at_the_sender",
    ] {
        program.job(2).args([case]).passes();
    }
}

#[test]
fn handles_do_not_run_out() {
    Program::new("faults/many_handles.c").job(2).passes();
}

#[test]
fn message_beyond_two_gibibytes() {
    Program::new("faults/huge_message.c").job(2).passes();
}
