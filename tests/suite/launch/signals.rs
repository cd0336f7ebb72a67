//! Signals that are sent to mpiexec.

use super::shell::{Expect, Shell, run};

#[test]
fn signals_reach_every_rank_once() {
    for signal in ["INT", "TERM", "HUP", "USR1", "USR2"] {
        run(&format!(
            r#"
            mpiexec -n 2 bash -c 'trap "echo got; done=1" {signal}; echo ready
                until [ $done ]; do sleep 0.05; done; exit 0' >log &
            await_lines 2 log; kill -{signal} $!; wait $! && cat log"#
        ))
        .printed_lines(&["ready", "ready", "got", "got"]);
    }
}

#[test]
fn a_terminated_job_exits_as_a_terminated_program_does() {
    run("mpiexec -n 2 sh -c 'echo; exec sleep 1000' >log & await_lines 2 log; kill $!; wait $!")
        .exited_with(143);
}

#[test]
fn a_second_interruption_kills() {
    run(r#"
        mpiexec -n 1 bash -c 'trap echo INT; echo; while :; do sleep 0.05; done' >log &
        await_lines 1 log; kill -INT $!; await_lines 2 log; kill -INT $!; wait $!"#)
    .exited_with(130);
}

#[test]
fn a_job_that_has_to_be_killed_does_not_count_as_a_success() {
    run(r#"
        mpiexec -n 1 sh -c 'trap "" TERM; echo; sleep 1000' >log &
        await_lines 1 log; kill $!; wait $!"#)
    .exited_with(143);
}

#[test]
fn a_job_that_is_still_starting_can_be_interrupted() {
    run("mpiexec -n 200 sh -c '[ $WEFT_RANK != 0 ] || kill -INT $PPID; exec sleep 1000'").failed();
}

#[test]
fn under_nohup_a_hangup_is_ignored() {
    run(r#"
        nohup mpiexec -n 1 sh -c 'echo; sleep 0.3' >log &
        await_lines 1 log; kill -HUP $!; kill -HUP $!; wait $!"#)
    .succeeded();
}

#[test]
fn a_checkpoint_signal_spares_the_wrapper() {
    Shell::new(
        r#"
        mpiexec -n 2 sh -c '"$ENDINGS" checkpoint; echo wrapper' >log &
        await_lines 2 log; kill -USR1 $!; wait $! && grep -v rank log"#,
    )
    .with_endings()
    .run()
    .printed_lines(&["ready", "checkpoint", "wrapper"].repeat(2));
}

#[test]
fn quit_shows_what_each_rank_waits_in_and_the_job_goes_on() {
    Shell::new(
        r#"
        mpiexec -n 2 "$ENDINGS" deadlock >log 2>states &
        await_lines 2 log
        for rank in 0 1; do
            until grep -q "rank $rank .* waits in MPI_Recv (source $((1 - rank)), tag 7)" states
            do kill -QUIT $!; sleep 0.1; done
        done
        kill $!; wait $!"#,
    )
    .with_endings()
    .run()
    .exited_with(143);
}

#[test]
fn quit_names_the_call_that_a_rank_polls_with() {
    Shell::new(
        r#"
        mpiexec -n 2 "$ENDINGS" polling >log 2>states &
        await_lines 2 log
        until grep -q 'rank 0 .* polls in MPI_Test (source 1, tag 7)' states &&
            grep -q 'rank 1 .* polls in MPI_Iprobe' states; do kill -QUIT $!; sleep 0.1; done
        kill $!; wait $!"#,
    )
    .with_endings()
    .run()
    .exited_with(143);
}

#[test]
fn suspending_mpiexec_suspends_the_ranks() {
    run(r#"
        mpiexec -n 1 sh -c 'echo $$; exec sleep 1000' >pid &
        await_lines 1 pid
        await_state() { until grep -q "^State:.$1" /proc/$(cat pid)/status; do sleep 0.02; done; }
        kill -TSTP $!; await_state T
        until grep -q '^State:.T' /proc/$!/status; do sleep 0.02; done
        kill -CONT $!; await_state S
        kill $!; wait $!"#)
    .exited_with(143);
}
