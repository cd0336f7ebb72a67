//! The archive as a whole: its clocks, its memory, and what can go wrong in writing it.

use weft_tests::outside;

use super::run;

#[test]
fn the_other_suites_programs_pass_and_leave_valid_archives() {
    let programs = [
        ("p2p/completion", 3),
        ("p2p/partitioned", 2),
        ("collectives/errors", 3),
        ("collectives/inter", 5),
        ("comm/inter", 5),
        ("environment/bad_arguments", 2),
        ("abi/sessions", 2),
        ("rma/errors", 2),
        ("io/pointers", 4),
    ];
    for (program, ranks) in programs {
        let name = program.rsplit('/').next().unwrap();
        run(&format!(
            "build {program}; mpiexec --trace t -n {ranks} ./{name}; valid t; weft report t"
        ))
        .succeeded()
        .printed(&format!("passed on {ranks} ranks"));
    }
}

#[test]
fn a_spawned_job_has_an_archive_of_its_own() {
    run("build processes/spawn
         mpiexec --trace t -n 3 ./spawn each_program_gets_its_words_and_hints
         until [ -s t/spawned-*/traces.otf2 ]; do sleep 0.05; done
         valid t; valid t/spawned-*")
    .succeeded();
}

#[test]
fn the_clocks_of_hosts_are_aligned() {
    if !outside::can_run(
        "hosts with different clocks",
        &["unshare", "--time", "true"],
    ) {
        return;
    }
    // The name of a host says how far its clock is ahead. A loaded machine's round trips are slow,
    // so messages may seem to arrive a second early.
    let listing = run(r#"
        printf '%s\n' '#!/bin/sh' 'ahead=${1#ahead}; shift' \
            'exec unshare --time --monotonic "$ahead" sh -c "exec $*"' >remote-shell
        chmod +x remote-shell; build tracing/ring
        mpiexec --launch-agent ./remote-shell -H ahead5000,ahead0:2,ahead90000 --trace t ./ring 10
        list t 1000000000"#);
    let listing = listing.succeeded();
    let seconds = listing.stdout.split_whitespace().last().unwrap();
    assert!(seconds.parse::<u32>().unwrap() < 1000, "{listing}");
}

#[test]
fn memory_does_not_grow_with_the_events() {
    let job = run("build tracing/ring; WEFT_TRACE=t ./ring 600000; valid t; du -sk t").succeeded();
    let words: Vec<_> = job.stdout.split_whitespace().collect();
    let [grew, written] = [words[1], words[2]].map(|kib| kib.parse::<u32>().unwrap());
    // Reading the debug information is part of it.
    assert!(written > 40_000 && grew < 16_000, "{job}");
}

#[test]
fn an_archive_is_never_overwritten() {
    let job = run(
        "build tracing/ring; mpiexec --trace t -n 2 ./ring 1; cp -a t before
                   mpiexec --trace t -n 3 ./ring 2 && exit 1
                   diff -r t before; rm t/traces.*
                   mpiexec --trace t -n 3 ./ring 2 && exit 1
                   diff -r t/traces before/traces",
    );
    let job = job.succeeded();
    assert_eq!(job.stderr.matches("never overwritten").count(), 2, "{job}");
}

#[test]
fn a_folder_that_cannot_be_made_stops_the_job_at_once() {
    let job = run("build tracing/ring; mpiexec --trace ring/t -n 2 ./ring 1");
    assert_eq!(job.stdout, "");
    job.failed().reported("ring/t: Not a directory");
}

#[test]
fn a_full_disk_loses_the_trace_and_not_the_job() {
    let namespace = ["unshare", "--map-root-user", "--mount"];
    if !outside::can_run("a full disk", &[&namespace[..], &["true"]].concat()) {
        return;
    }
    // It fills as the job runs, as its last events are written, and with the definitions.
    for (size, steps) in [("512k", 100_000), ("4k", 1), ("32k", 1)] {
        let job = run(&format!(
            "build tracing/ring; mkdir disk
             {} sh -ec 'mount -t tmpfs -o size={size} tmpfs disk
                        mpiexec --trace disk -n 2 ./ring {steps}; [ ! -e disk/traces.otf2 ]'",
            namespace.join(" ")
        ));
        job.succeeded().printed("grew").reported("disk is lost");
    }
}
