//! The command line, and what each rank starts with.

use super::shell::{Expect, Shell, run};

#[test]
fn ranks_share_memory_addresses_and_a_secret() {
    let first = run(r#"mpiexec -n 3 "$ROLL_CALL""#).called_the_roll(&[0; 3]);
    let second = run(r#"mpirun -np 3 "$ROLL_CALL""#).called_the_roll(&[0; 3]);
    let secret = first.stdout.lines().next().unwrap().split("secret=").last();
    assert!(!second.stdout.contains(secret.unwrap()));
}

#[test]
fn a_program_started_alone_is_a_job_of_one() {
    run(r#""$ROLL_CALL""#).called_the_roll(&[0]);
}

#[test]
fn colons_separate_programs() {
    run(r#"mpiexec -n 2 "$ROLL_CALL" : "$ROLL_CALL""#)
        .called_the_roll(&[0; 3])
        .printed("local=1/3 program=0")
        .printed("local=2/3 program=1");
}

#[test]
fn variables_reach_the_programs_that_they_are_meant_for() {
    run(r#"
        show='echo $WEFT_RANK/$WEFT_SIZE $A $B $C $D $E'
        E=inherited mpiexec -x A=a=1 -x E -genv B -2 -env C c -env A own -n 1 sh -c "$show" \
            : --env D=d --oversubscribe --allow-run-as-root --np=1 sh -c "$show""#)
    .succeeded()
    .printed_lines(&["0/2 own -2 c inherited", "1/2 -2 d inherited"]);
}

#[test]
fn a_configuration_file_gives_a_program_on_each_line() {
    run(r#"
        printf '%s\r\n' '# two programs' '-n 2 -env B b \' "  sh -c 'echo \$WEFT_SIZE \$A \$B'" \
            '' 'printenv A # alone' >job
        mpiexec -x A=a -configfile job
        echo '-configfile loop' >loop; mpiexec --app loop"#)
    .exited_with(2)
    .reported("is given once")
    .printed_lines(&["3 a b", "3 a b", "a"]);
}

#[test]
fn a_configuration_file_is_read_however_it_was_saved() {
    run(r#"
        printf '\357\273\277-n 1 echo marked\r\n' >marked; mpiexec -configfile marked
        printf '# caf\351\r-n 1 echo \\\rlatin\r-n 1 echo two' >latin; mpiexec -configfile latin
        printf 'e\0c\0h\0o\0' >wide; mpiexec -configfile wide"#)
    .exited_with(2)
    .reported("save it as UTF-8")
    .printed_lines(&["marked", "latin", "two"]);
}

#[test]
fn the_chosen_rank_reads_the_input() {
    run(r#"
        show='echo $WEFT_RANK:$(cat)'
        echo here | mpiexec -n 2 --stdin 1 sh -c "$show"
        echo unread | mpiexec -n 1 --stdin none sh -c "$show"
        echo there | mpiexec -launcher fork -hosts a,b,c --stdin 2 sh -c "$show""#)
    .printed_lines(&["0:", "1:here", "0:", "0:", "1:", "2:there"]);
}

#[test]
fn quiet_drops_notices_and_a_timeout_of_zero_is_none() {
    let finished = run("mpiexec -q --mca btl self --timeout 0 -n 1 sleep 0.2").succeeded();
    assert_eq!(finished.stderr, "");
}

#[test]
fn a_script_that_cannot_start_is_told_why() {
    for (first_line, cause) in [
        (r"#!/bin/sh\r", "CRLF"),
        (r"#!/usr/bin/env bash\r", "CRLF"),
        ("#! /no/shell -e", "interpreter \"/no/shell\""),
    ] {
        run(&format!(
            r"printf '{first_line}\n' >job; chmod +x job; mpiexec ./job"
        ))
        .exited_with(126)
        .reported(cause);
    }
}

#[test]
fn arguments_arrive_exactly() {
    run(r#"mpiexec -n 1 printf '<%s>' -n '' 'a b' '$HOME' -- --help $'\xff' | cat -v"#)
        .printed_lines(&["<-n><><a b><$HOME><--><--help><M-^?>"]);
}

#[test]
fn programs_are_found_from_either_directory() {
    run(r#"
        mkdir there tools
        printf '#!/bin/sh\nbasename "$PWD"\n' >here; chmod +x here
        cp here there/local; cp here tools/tool
        mpiexec -wdir there ./here : -wdir there local : -wdir there -path "$PWD/tools" tool"#)
    .succeeded()
    .printed_lines(&["there"; 3]);
}

#[test]
fn bad_command_lines_name_their_cause_and_start_nothing() {
    for (arguments, status, cause) in [
        ("-n 0 echo", 2, "invalid value '0'"),
        ("-n -1 echo", 2, "invalid value '-1'"),
        ("-n 99999999999 echo", 2, "99999999999"),
        ("-n 2", 2, "<PROGRAM>"),
        ("-n", 2, "-n needs a value"),
        ("echo :", 2, "<PROGRAM>"),
        ("--timeot 3 echo", 2, "did you mean --timeout?"),
        ("--timeout nan echo", 2, "positive number of seconds"),
        ("--bind-to cor echo", 2, "invalid value 'cor'"),
        ("--map-by ppr:2:rack echo", 2, "ppr:N:node"),
        ("--rank-by rack echo", 2, "expected slot"),
        ("--stdin all echo", 2, "expected one rank"),
        ("-n 2 --stdin 2 echo", 1, "not a rank of a job of 2"),
        ("-launcher pbs echo", 2, "ssh, rsh, slurm, fork"),
        ("-n 4097 echo", 1, "limit of 4096 ranks on one host"),
        ("-configfile nothing", 2, "configuration file nothing"),
        ("-configfile /dev/null", 2, "names no program"),
        ("-configfile /dev/zero", 2, "is longer than"),
        ("-configfile /dev/null echo", 2, "in place of a program"),
        ("-x =1 echo", 1, "has no name"),
        (
            "-wdir /nowhere echo",
            1,
            "\"/nowhere\" as the working directory",
        ),
        ("echo : nothing", 127, "cannot find the program \"nothing\""),
        ("/etc/passwd", 126, "not an executable file"),
        ("-f nothing echo", 1, "host file nothing"),
        ("-H a:x echo", 1, "\"x\" is not a number"),
    ] {
        let finished = run(&format!("mpiexec {arguments}"));
        finished
            .exited_with(status)
            .reported(cause)
            .printed_lines(&[]);
    }
}

#[test]
fn many_wrapped_ranks_fit_in_1024_descriptors() {
    run(r#"ulimit -n 1024; mpiexec -n 256 sh -c '"$ROLL_CALL"; exit'"#).called_the_roll(&[0; 256]);
    run("ulimit -n 100; mpiexec -n 256 echo")
        .exited_with(1)
        .reported("`ulimit -Hn` allows 100");
}

#[test]
fn ranks_keep_the_soft_limit_that_mpiexec_raises() {
    run("ulimit -Sn 64; mpiexec -n 40 sh -c 'ulimit -Sn'").printed_lines(&["64"; 40]);
}

#[test]
fn a_script_can_run_several_programs_in_turn() {
    Shell::new(r#"mpiexec -n 2 sh -c '"$ENDINGS" clean && "$ENDINGS" clean'"#)
        .with_endings()
        .run()
        .succeeded()
        .printed_lines(&["rank 0 of 2 is done", "rank 1 of 2 is done"].repeat(2));
}

#[test]
fn a_program_that_a_rank_starts_is_a_job_of_its_own() {
    let lines = [
        "rank 0 of 2 is done",
        "rank 1 of 2 is done",
        "rank 0 of 1 is done",
    ];
    let shell = Shell::new(r#"mpiexec -n 2 "$ENDINGS" nested"#).with_endings();
    shell.run().succeeded().printed_lines(&lines);
}

#[test]
fn weft_info_shows_the_topology_and_checks_the_settings() {
    run("HWLOC_SYNTHETIC='package:2 core:3 pu:1' WEFT_VERBOSE=1 WEFT_VERBOS=1 weft info")
        .succeeded()
        .printed("Package     2  [0-2]  [3-5]")
        .printed("WEFT_VERBOSE=1 (default 0)")
        .reported("did you mean WEFT_VERBOSE?");
    run("WEFT_VERBOSE=loud weft info").failed().reported("loud");
}
