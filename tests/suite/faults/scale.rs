//! Real jobs at ten times the usual size. The core's own tests do the same on simulated ranks.

use std::time::Instant;

use weft_tests::{Program, amount};

#[test]
fn requests_communicators_and_message_size() {
    let program = Program::optimised("faults/scale.c");
    // A job each, so that one case's pools do not hide the next one's memory.
    for case in [
        "pending_receives",
        "one_at_a_time",
        "pending_sends",
        "communicators",
        "long_messages",
    ] {
        let job = program.job(2).args([case]).env("SCALE", amount("1", "10"));
        print!("{}", job.time_limit(amount(120, 600)).passes().stdout);
    }
}

#[test]
fn ranks() {
    let program = Program::light("faults/workload.c");
    for ranks in amount([4, 40], [40, 400]) {
        let (start, messages) = (Instant::now(), (ranks * 2000).to_string());
        let job = program.job(ranks).env("WORKLOAD_MESSAGES", messages);
        let report = job.time_limit(amount(120, 600)).passes().stdout;
        print!("in {:.1?}, {report}", start.elapsed());
    }
}
