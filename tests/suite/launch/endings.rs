//! How jobs end. [`Shell::run`] checks every time that no process is left.

use weft_tests::Finished;

use super::shell::{Expect, Shell};

#[track_caller]
fn run(script: &str) -> Finished {
    Shell::new(script).with_endings().run()
}

#[track_caller]
fn blames_rank_1(arguments: &str, status: i32, cause: &str) -> Finished {
    let host = rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned();
    run(&format!("mpiexec -n 3 {arguments}"))
        .exited_with(status)
        .reported(&format!("rank 1 on {host} {cause}"))
}

#[test]
fn a_killed_rank_ends_the_job() {
    blames_rank_1(r#""$ENDINGS" kill"#, 137, "was killed by signal 9 (Killed)").printed("ready");
}

#[test]
fn a_rank_that_does_not_finalize_ends_the_job() {
    let cause = "exited with status 0 without calling MPI_Finalize";
    blames_rank_1(r#""$ENDINGS" desert"#, 1, cause);
}

#[test]
fn a_rank_that_does_not_initialize_ends_the_job() {
    let arguments = r#"sh -c '[ $WEFT_RANK = 1 ] || exec "$ENDINGS" deadlock'"#;
    blames_rank_1(arguments, 1, "exited without calling MPI_Init");
}

#[test]
fn a_death_under_a_wrapper_that_lives_on_ends_the_job() {
    let arguments = r#"sh -c '"$ENDINGS" kill; sleep 1000'"#;
    blames_rank_1(arguments, 1, "ended without calling MPI_Finalize");
}

#[test]
fn abort_gives_its_code_through_any_wrapper() {
    for arguments in [
        r#""$ENDINGS" abort 3"#,
        r#"sh -c '"$ENDINGS" abort 3; sleep 1000'"#,
        r#"sh -c 'setsid sleep 1000 & "$ENDINGS" abort 3 & wait'"#,
        r#"sh -c '"$ENDINGS" abort 3 &'"#,
    ] {
        blames_rank_1(arguments, 3, "aborted the job with error code 3").printed("last words");
    }
}

#[test]
fn an_abort_code_that_does_not_fit_is_still_a_failure() {
    blames_rank_1(
        r#""$ENDINGS" abort 256"#,
        1,
        "aborted the job with error code 256",
    );
}

#[test]
fn a_failure_after_finalizing_lets_the_others_finish() {
    blames_rank_1(r#""$ENDINGS" late-failure"#, 5, "exited with status 5")
        .printed_lines(&["rank 0 of 3 is done", "rank 2 of 3 is done"]);
}

#[test]
fn ranks_that_ignore_termination_are_killed() {
    let arguments = r#"sh -c 'trap "" TERM; [ $WEFT_RANK = 1 ] && exit 9; sleep 1000'"#;
    blames_rank_1(arguments, 9, "exited with status 9");
}

#[test]
fn what_a_successful_job_leaves_running_is_ended() {
    run("mpiexec -n 2 sh -c 'sleep 1000 & setsid sleep 1000 &'").succeeded();
}

#[test]
fn nothing_outlives_a_killed_mpiexec() {
    let own_session = "setsid sleep 1000 &";
    for (victims, extra) in [
        ("$!", own_session),
        ("-$!", own_session),
        ("$worker", own_session),
        ("$! $worker", ""),
    ] {
        run(&format!(
            r#"
            set -m
            TMPDIR=$PWD mpiexec -n 2 sh -c '{extra} sleep 1000 & "$ENDINGS" deadlock; exit' >log &
            await_lines 2 log
            worker=$(cat /proc/$!/task/$!/children)
            kill -KILL -- {victims}; wait $!; echo $?; ls"#
        ))
        .printed_lines(&["137", "endings", "endings.bin", "log"]);
    }
}

#[test]
fn the_timeout_shows_what_each_rank_waits_in() {
    run(r#"MPIEXEC_TIMEOUT=3 mpiexec -n 2 "$ENDINGS" deadlock : sleep 1000"#)
        .exited_with(124)
        .reported("waits in MPI_Recv")
        .reported("has not called MPI_Init")
        .reported("reached its timeout");
}
