//! Info objects, attributes, errors and the profiling interface.

use weft_tests::{Program, c_tests};

c_tests! {
    info: "environment/info.c", 2;
    attributes: "environment/attributes.c", 2;
    error_handlers: "environment/error_handlers.c", 2;
    bad_arguments: "environment/bad_arguments.c", 2;
    profiling: "environment/profiling.c", 2;
}

#[test]
fn fatal_errors_end_the_job_and_say_why() {
    let bad_rank = ["MPI_Send", "rank 1", "dest = 42"].as_slice();
    let mistakes = [
        ("bad rank", bad_rank),
        ("bad rank with MPI_ERRORS_ABORT", bad_rank),
        (
            "truncation",
            &["MPI_Recv", "1234", "567", "source 0", "tag 77"],
        ),
        ("call before init", &["MPI_Send", "MPI_Init"]),
        ("call after finalize", &["MPI_Send", "MPI_Finalize"]),
        ("second init", &["MPI_Init", "already"]),
    ];
    for program in Program::for_each_abi("environment/fatal.c") {
        for (mistake, phrases) in mistakes {
            let mut finished = program.job(2).args([mistake]).run().failed();
            assert!(!finished.stdout.contains("survived"), "{finished}");
            for phrase in phrases {
                finished = finished.reported(phrase);
            }
        }
    }
}
