//! Standard input and output.

use super::shell::{Expect, run};

#[test]
fn input_goes_to_rank_0_only() {
    run("printf 'a\\nb\\n' | mpiexec -n 3 --tag-output cat").printed_lines(&["[0] a", "[0] b"]);
}

#[test]
fn lines_written_in_pieces_stay_whole() {
    run(r#"mpiexec -n 3 sh -c 'printf "$WEFT_RANK "; sleep 0.3; printf "and "; echo $WEFT_RANK'"#)
        .printed_lines(&["0 and 0", "1 and 1", "2 and 2"]);
}

#[test]
fn lines_of_a_megabyte_stay_whole() {
    let finished = run(r#"
        mpiexec -n 3 sh -c 'head -c 1000000 /dev/zero | tr "\0" $WEFT_RANK; echo'"#);
    let mut lines = Vec::from_iter(finished.stdout.lines());
    lines.sort_unstable();
    assert!(lines == ["0", "1", "2"].map(|digit| digit.repeat(1_000_000)));
}

#[test]
fn last_lines_without_an_end_do_not_run_together() {
    run("mpiexec -n 2 -l printf end").printed_lines(&["[0] end", "[1] end"]);
}

#[test]
fn the_streams_stay_apart() {
    let finished = run("mpiexec -n 1 sh -c 'echo out; echo error >&2'").printed_lines(&["out"]);
    assert_eq!(finished.stderr, "error\n");
}

#[test]
fn binary_data_passes_unchanged() {
    run("head -c 3000000 /dev/urandom >data; mpiexec -n 2 cat <data | cmp - data").succeeded();
}

#[test]
fn a_prompt_shows_before_its_answer() {
    for options in ["-n 1", "--stdin 1 -n 1 true : -n 1"] {
        run(&format!(
            r#"
            coproc mpiexec {options} sh -c 'printf "name? "; read name; echo "hello $name"'
            exec 3<&"${{COPROC[0]}}"
            read -r -d '?' prompt <&3; echo "$prompt" >&"${{COPROC[1]}}"; cat <&3"#
        ))
        .printed_lines(&[" hello name"]);
    }
}

#[test]
fn at_a_terminal_ranks_write_to_one_and_rank_0_reads_it() {
    run(r#"echo typed | script -qec "mpiexec -n 1 sh -c 'test -t 1 && read x && echo got \$x'""#)
        .succeeded()
        .printed("got typed");
}

#[test]
fn a_reader_that_leaves_ends_the_job() {
    run("set -o pipefail; mpiexec -n 2 yes | head -n 1")
        .exited_with(141)
        .printed_lines(&["y"]);
}

#[test]
fn a_full_disk_fails_the_job() {
    run("mpiexec -n 1 echo >/dev/full")
        .exited_with(1)
        .reported("No space left");
}

#[test]
fn a_reader_that_stalls_does_not_stop_the_timeout() {
    run("mkfifo unread; exec 3<>unread; mpiexec --timeout 0.2 -n 2 yes >unread").exited_with(124);
}

#[test]
fn a_reader_that_stalls_does_not_keep_a_killed_job_alive() {
    run(
        "mkfifo unread; exec 3<>unread; mpiexec -n 2 sh -c 'echo >>log; exec yes' &>unread &
        await_lines 2 log; sleep 0.2; kill -QUIT $!; sleep 0.2; kill -KILL $!; wait $!",
    )
    .exited_with(137);
}

#[test]
fn a_slow_filter_behind_a_rank_gets_to_finish() {
    run("mpiexec -n 1 bash -c 'echo kept > >(sleep 0.2; cat)'").printed_lines(&["kept"]);
}
