//! The C tests under valgrind's memcheck, run as a user would run it.

use weft_tests::{Job, Program, portion};

use crate::network::loopback::isolated;

/// The short form runs only the first few.
const PROGRAMS: &[(&str, u32)] = &[
    ("faults/fresh_memory.c", 2),
    ("faults/workload.c", 2),
    ("datatype/transfers.c", 2),
    ("abi/attributes.c", 2),
    ("abi/errors.c", 2),
    ("abi/generalized.c", 1),
    ("abi/handles.c", 2),
    ("abi/info.c", 2),
    ("abi/sessions.c", 3),
    ("collectives/errors.c", 3),
    ("collectives/inter.c", 5),
    ("collectives/intra.c", 2),
    ("collectives/reuse.c", 2),
    ("collectives/uneven.c", 3),
    ("comm/constructors.c", 5),
    ("comm/groups.c", 4),
    ("comm/inter.c", 5),
    ("comm/threads.c", 2),
    ("comm/topologies.c", 7),
    ("datatype/constructors.c", 1),
    ("datatype/errors.c", 1),
    ("datatype/reductions.c", 1),
    ("environment/attributes.c", 2),
    ("environment/bad_arguments.c", 2),
    ("environment/error_handlers.c", 2),
    ("environment/info.c", 2),
    ("environment/profiling.c", 2),
    ("faults/fork.c", 2),
    ("faults/stale_handles.c", 1),
    ("faults/truncation.c", 2),
    ("io/arrays.c", 3),
    ("io/handles.c", 2),
    ("io/pointers.c", 4),
    ("io/representations.c", 3),
    ("io/views.c", 2),
    ("p2p/blocking.c", 2),
    ("p2p/buffering.c", 2),
    ("p2p/cancel.c", 2),
    ("p2p/completion.c", 3),
    ("p2p/endings.c", 7),
    ("p2p/long_lists.c", 2),
    ("p2p/long_messages.c", 2),
    ("p2p/modes.c", 2),
    ("p2p/nonblocking.c", 2),
    ("p2p/ordering.c", 3),
    ("p2p/partitioned.c", 2),
    ("p2p/persistent.c", 2),
    ("p2p/probe.c", 2),
    ("p2p/progress.c", 2),
    ("p2p/random.c", 2),
    ("p2p/threads.c", 2),
    ("rma/accumulates.c", 2),
    ("rma/epochs.c", 3),
    ("rma/errors.c", 2),
    ("rma/threads.c", 2),
    ("rma/transfers.c", 2),
    ("rma/windows.c", 2),
    ("tool_interface/events.c", 2),
    ("tool_interface/variables.c", 2),
];

fn under_valgrind(program: &Program, ranks: u32) -> Job {
    let options = ["--quiet", "--error-exitcode=99", "--leak-check=full"];
    let job = Job::new("valgrind", ranks)
        .args(options)
        // Reading this takes much of a short run's time.
        .args(["--read-inline-info=no"])
        .args([program.path()]);
    job.in_folder(program.path().parent().unwrap())
        .time_limit(600)
}

#[test]
fn the_c_tests_get_no_report() {
    let count = portion(3, PROGRAMS.len() as u64);
    for &(source, ranks) in &PROGRAMS[..count as usize] {
        under_valgrind(&Program::light(source), ranks).passes();
    }
}

#[test]
fn nothing_uninitialised_goes_into_a_socket() {
    let program = Program::light("faults/workload.c");
    let job = isolated(under_valgrind(&program, 2));
    job.env("WEFT_TRANSPORTS", "tcp").passes();
}

#[test]
fn a_receive_past_the_end_of_its_buffer_is_reported() {
    let program = Program::light("faults/fresh_memory.c");
    let job = under_valgrind(&program, 1).args(["overrun"]).run();
    job.failed()
        .reported("Invalid write")
        .reported("block of size 100");
}
