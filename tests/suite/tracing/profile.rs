//! The table of `--profile`.

use super::{profile_row, run};

#[test]
fn bytes_count_for_the_call_that_started_them() {
    let job = run("build tracing/tour; mpiexec --profile -n 4 ./tour collectives");
    let job = job.succeeded().reported("weft profile: 4 ranks ran for ");
    for (call, bytes) in [
        ("MPI_Bcast", ["20", "B", "60", "B"]),
        ("MPI_Gatherv", ["40", "B", "40", "B"]),
        ("MPI_Iallreduce", ["112", "B", "112", "B"]),
    ] {
        let row = profile_row(&job, call);
        assert_eq!((row[1], &row[5..9]), ("4", &bytes[..]), "{job}");
    }
    assert_eq!(profile_row(&job, "MPI_Wait")[5..7], ["-", "-"]);
}

#[test]
fn the_setting_serves_without_mpiexec_and_beside_the_checker() {
    let job = run("build tracing/ring; WEFT_PROFILE=1 WEFT_CHECK=1 ./ring 250").succeeded();
    let row = profile_row(&job, "MPI_Sendrecv");
    assert_eq!(
        (row[1], &row[5..9]),
        ("250", &["2.00", "kB", "2.00", "kB"][..])
    );
    assert_eq!(row[11..], ["0", "0.0%"]);
}
