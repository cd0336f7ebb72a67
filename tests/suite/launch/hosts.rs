//! Several hosts, without root or a network. `cluster` repeats the main cases with the real tools.

use weft_tests::{Finished, Program, outside};

use super::shell::{Expect, Shell, TIME_LIMIT};

/// `across` is mpiexec with a remote shell that, like ssh, drops the environment and the working
/// directory, joins its arguments into one command, and lets a login script print.
const ACROSS: &str = r#"
cat >remote-shell <<'END'
#!/bin/sh
host=$1; shift; cd /
[ "$host" != down ] || { echo "no route to $host" >&2; exit 255; }
printf 'Welcome to %s\nunfinished' "$host"
exec env -i TEST_FOLDER="$TEST_FOLDER" FAKE_HOST="$host" sh -c "exec $*"
END
chmod +x remote-shell
across() { exec mpiexec --launch-agent ./remote-shell "$@"; }
"#;

#[track_caller]
fn run(script: &str) -> Finished {
    Shell::new(&format!("{ACROSS}{script}")).run()
}

#[test]
fn ranks_on_several_hosts_find_each_other() {
    run(r#"across -H a:2,localhost,b -n 6 "$ROLL_CALL""#).called_the_roll(&[0, 0, 1, 2, 0, 0]);
    run(r#"across -hosts a,b -ppn 2 "$ROLL_CALL""#).called_the_roll(&[0, 0, 1, 1]);
}

#[test]
fn host_files_and_each_programs_hosts_place_the_ranks() {
    run(r#"
        printf '# rack\r\na slots=2\r\n\r\n  b:2 # spare\r\n' >hosts
        show='echo $WEFT_RANK $FAKE_HOST'
        across -f hosts --map-by node -n 3 sh -c "$show" : -host c sh -c "$show""#)
    .printed_lines(&["0 a", "1 b", "2 a", "3 c"]);
}

#[test]
fn ranks_are_renumbered_after_they_are_placed() {
    run(r#"across -H a:3,b:2 --rank-by node "$ROLL_CALL""#).called_the_roll(&[0, 1, 0, 1, 0]);
    run(r#"across -H a:3,b:2 --map-by node --rank-by core "$ROLL_CALL""#)
        .called_the_roll(&[0, 0, 0, 1, 1]);
}

#[test]
fn listed_variables_travel_though_they_describe_a_login() {
    run(r#"
        show='echo $WEFT_RANK $DISPLAY $XDG_A $XDG_B'
        export DISPLAY=:7 XDG_A=a XDG_B=b
        across -H a -genvlist DISPLAY,XDG_A sh -c "$show" : -envlist XDG_B sh -c "$show""#)
    .printed_lines(&["0 :7 a", "1 :7 a b"]);
}

#[test]
fn a_wrong_host_file_is_refused_with_its_line() {
    run("printf 'a\\nb slots=x\\n' >hosts; across -hostfile hosts true")
        .exited_with(1)
        .reported("host file hosts: line 2");
    run("echo a max_slots=2 >hosts; across -hostfile hosts -n 3 true")
        .exited_with(1)
        .reported("max_slots=2");
}

#[test]
fn arguments_variables_and_directory_arrive_exactly() {
    run(r#"
        export INHERITED=$'two\nlines'
        show=(sh -c 'printf "<%s>" "$PWD" "$INHERITED" "$GIVEN" "$@"' sh '' "it's" '$(id) *' $'\xff')
        GIVEN='a "b"' "${show[@]}" >expected
        (across -H a -x 'GIVEN=a "b"' "${show[@]}") | cmp - expected"#)
    .succeeded();
}

#[test]
fn input_and_output_cross_hosts_unchanged() {
    run("head -c 3000000 /dev/urandom >data; (across -H a,b cat) <data | cmp - data").succeeded();
}

#[test]
fn a_failure_on_one_host_ends_the_others() {
    run("across -H a,b sh -c '[ $WEFT_RANK = 0 ] || exit 7; sleep 1000'")
        .exited_with(7)
        .reported("rank 1 on b exited with status 7");
}

#[test]
fn an_unreachable_host_is_named() {
    run("across -H a,down sleep 1000")
        .exited_with(1)
        .reported("no route to down")
        .reported("no contact with down");
}

#[test]
fn signals_and_states_cross_hosts() {
    run(
        "across -H a,b sh -c 'echo; sleep 1000' >log 2>errors & await_lines 2 log
        kill -QUIT $!; until grep 'rank 1 on b has not' errors; do sleep 0.02; done
        kill $!; wait $!",
    )
    .exited_with(143);
}

#[test]
fn nothing_outlives_a_killed_mpiexec_on_any_host() {
    run(
        "across -H a,b sh -c 'setsid sleep 1000 & echo; wait' >log & await_lines 2 log
        kill -KILL $! $(cat /proc/$!/task/$!/children); wait $!",
    )
    .exited_with(137);
}

#[test]
fn hydra_starts_jobs_too() {
    let isolated = ["unshare", "--net", "--map-root-user"];
    let tier = "the tests under Hydra";
    let can_isolate = || outside::can_run(tier, &[&isolated[..], &["ip", "link"]].concat());
    let Some(mpich) = outside::mpich().filter(|_| can_isolate()) else {
        return;
    };
    // Hydra listens on every interface, so it gets a network of its own.
    let hydra = |arguments: &str| {
        let script = format!(
            r#"ip link set lo up; "$HYDRA" -launcher fork -localhost 127.0.0.1 {arguments}"#
        );
        Shell::under(&isolated, TIME_LIMIT, &script).env("HYDRA", mpich.join("bin/mpiexec.hydra"))
    };
    hydra(r#"-hosts 127.0.0.1:2,127.0.0.2 -n 4 "$ROLL_CALL" : -n 1 "$ROLL_CALL""#)
        .run()
        .called_the_roll(&[0, 0, 1, 0, 0])
        .printed("local=3/4 program=1");
    hydra(r#"-n 2 "$ENDINGS" abort 3"#)
        .with_endings()
        .run()
        .exited_with(3);

    let program = Program::new("launch/hardware.c");
    hydra(r#"-n 2 taskset -c "$(taskset -cp $$ | grep -o '[0-9]*$')" "$HARDWARE""#)
        .env("HARDWARE", program.path())
        .run()
        .printed_lines(&["2", "2"]);
}
