//! `mpiexec --check`.

mod generator;
mod twins;

use weft_tests::{Job, Program};

use self::generator::{Twins, Verdict};

const PREFIX: &str = "weft check: ";

fn checked(job: Job) -> Job {
    job.launcher_flags(["--check"])
}

/// No correct twin gets a finding, and each wrong one gets its own, with the right lines.
fn tells_apart(twins: &[Twins]) {
    let (source, marks) = generator::source(twins);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("twins.c");
    std::fs::write(&path, &source).unwrap();
    let program = Program::new(path.to_str().unwrap());
    let correct = checked(program.job(3)).run().succeeded();
    assert!(!correct.stderr.contains(PREFIX), "{correct}");

    let mut misses = String::new();
    for (index, (Twins { verdict, body }, lines)) in twins.iter().zip(marks).enumerate() {
        let wrong = checked(program.job(3)).args([index.to_string()]).run();
        let (start, is_error) = match verdict {
            Verdict::Error(class) => (format!("{PREFIX}error: {class}: "), true),
            Verdict::Warning(class) => (format!("{PREFIX}warning: {class}: "), false),
        };
        let names = |finding: &str, line| finding.contains(&format!("(twins.c:{line})"));
        let is_it = |it: &str| it.starts_with(&start) && lines.iter().all(|line| names(it, line));
        if lines.is_empty()
            || !wrong.stderr.lines().any(is_it)
            || wrong.status.success() == is_error
        {
            misses += &format!("expected {start:?} at lines {lines:?} for\n{body}\n{wrong}\n");
        }
    }
    assert!(misses.is_empty(), "{misses}");
}

macro_rules! twin_tests {
    ($($class:ident),*) => {$(
        #[test]
        fn $class() {
            tells_apart(&twins::$class());
        }
    )*};
}

twin_tests!(
    invalid_parameters,
    leaks,
    request_misuse,
    type_mismatches,
    collective_mismatches,
    deadlocks,
    buffers_in_use,
    wildcard_races,
    rma_errors
);

/// `job` is `checker/cycle.c` on 12 ranks.
pub fn finds_the_cycle(job: Job) {
    let finished = checked(job).run().failed();
    let mut finished = finished.reported("weft check: error: deadlock: ");
    for (rank, next) in [(9, 10), (10, 11), (11, 9)] {
        finished = finished.reported(&format!(
            "MPI_Recv on rank {rank} (cycle.c:24) waits for a message from rank {next} with tag 4"
        ));
    }
}

#[test]
fn a_cycle_is_found_among_other_ranks_and_idle_threads() {
    for program in Program::for_each_abi("checker/cycle.c") {
        for transports in ["shm", "tcp"] {
            let job = program.job(12).env("WEFT_TRANSPORTS", transports);
            finds_the_cycle(job.env("WEFT_TCP_INTERFACES", "lo"));
        }
    }
}

#[test]
fn unusual_ways_of_ordering_get_no_finding() {
    let finished = checked(Program::new("checker/legal.c").job(3)).passes();
    assert!(!finished.stderr.contains(PREFIX), "{finished}");
}

/// An error would fail the job.
#[test]
fn the_correct_programs_of_other_areas_get_no_error() {
    let programs = [
        ("abi/generalized.c", 1),
        ("abi/sessions.c", 3),
        ("collectives/inter.c", 5),
        ("collectives/intra.c", 3),
        ("comm/threads.c", 3),
        ("comm/topologies.c", 7),
        ("datatype/transfers.c", 2),
        ("environment/attributes.c", 2),
        ("environment/bad_arguments.c", 2),
        ("faults/truncation.c", 2),
        ("io/handles.c", 2),
        ("p2p/cancel.c", 2),
        ("p2p/completion.c", 3),
        ("p2p/modes.c", 2),
        ("p2p/ordering.c", 3),
        ("p2p/partitioned.c", 2),
        ("p2p/persistent.c", 2),
        ("p2p/probe.c", 2),
        ("p2p/random.c", 3),
        ("p2p/threads.c", 2),
        ("rma/epochs.c", 4),
        ("rma/errors.c", 2),
    ];
    for (source, ranks) in programs {
        checked(Program::new(source).job(ranks)).passes();
    }
}
