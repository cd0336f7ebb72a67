//! Collectives in real jobs. Every algorithm also runs on simulated machines, in weft-core's tests.

use std::fs;
use std::process::Command;

use weft_tests::{Finished, Program, amount, c_tests, installed};

c_tests! {
    on_a_pair: "collectives/intra.c", 2;
    between_groups: "collectives/inter.c", 5;
    wrong_calls: "collectives/errors.c", 3;
}

#[test]
fn on_other_numbers_of_ranks() {
    let program = Program::new("collectives/intra.c");
    for ranks in [1, 3, 8] {
        program.job(ranks).passes();
    }
}

#[test]
fn uneven_blocks_and_reused_memory() {
    for source in ["collectives/uneven.c", "collectives/reuse.c"] {
        let program = Program::new(source);
        for ranks in [2, 5] {
            program.job(ranks).passes();
        }
        program
            .job(3)
            .env("WEFT_COLL_ALGORITHM", "pairwise")
            .passes();
    }
}

#[test]
fn where_single_copy_is_denied() {
    let job = Program::new("collectives/intra.c");
    job.job(3)
        .env("WEFT_COLL_ALGORITHM", "single_copy")
        .env("WEFT_SINGLE_COPY", "0")
        .passes();
}

#[test]
fn wrong_calls_on_a_pair() {
    Program::new("collectives/errors.c")
        .job(2)
        .args(["different_roots", "different_roots_in_a_persistent_call"])
        .args([
            "different_roots_of_long_uneven_blocks",
            "uneven_blocks_without_room",
        ])
        .passes();
}

#[test]
fn different_roots_on_a_network() {
    let program = Program::new("collectives/errors.c");
    for hosts in ["a,b,c", "a:2,b:2"] {
        let ranks = if hosts == "a,b,c" { 3 } else { 4 };
        let job = program
            .job(ranks)
            .launcher_flags(["-launcher", "fork", "-H", hosts]);
        job.env("WEFT_TCP_INTERFACES", "lo")
            .env("WEFT_TRANSPORTS", "shm,tcp")
            .env("ON_A_NETWORK", "1")
            .args(["different_roots", "different_roots_in_a_persistent_call"])
            .args(["a_gathered_block_may_be_empty"])
            .passes();
    }
}

#[test]
fn counts_past_int() {
    let program = Program::new("collectives/limits.c");
    program.job(2).args(["counts_past_int"]).passes();
}

#[test]
fn broadcasts_of_gibibytes() {
    let program = Program::new("collectives/limits.c");
    program.job(2).args(["every_element_of_gibibytes"]).passes();
    for algorithm in [
        "shared",
        "shared_tree",
        "single_copy",
        "binomial",
        "knomial",
        "pipeline",
        "scatter_allgather",
    ] {
        let (ranks, case) = amount((2, "samples"), (3, "every_element"));
        let job = program.job(ranks).args([format!("{case}_of_gibibytes")]);
        job.time_limit(600)
            .env("WEFT_COLL_ALGORITHM", format!("bcast={algorithm}"))
            .passes();
    }
}

#[test]
fn broadcasts_of_gibibytes_between_nodes() {
    let program = Program::new("collectives/limits.c");
    let job = program.job(3).args(["samples_of_gibibytes"]);
    job.launcher_flags(["-launcher", "fork", "-H", "a:2,b"])
        .env("WEFT_TCP_INTERFACES", "lo")
        .env("WEFT_TRANSPORTS", "shm,tcp")
        .env("WEFT_COLL_ALGORITHM", "bcast=hierarchy")
        .time_limit(600)
        .passes();
}

#[test]
fn a_late_rank_bounds_memory() {
    let program = Program::new("collectives/limits.c");
    for algorithm in ["", "binomial"] {
        let job = program.job(2).args(["million_broadcasts_with_a_late_rank"]);
        job.env("WEFT_COLL_ALGORITHM", algorithm).passes();
    }
}

#[test]
fn ranks_with_different_settings_still_agree() {
    let program = Program::new("collectives/intra.c");
    let script =
        r#"[ "$WEFT_RANK" = 1 ] && export WEFT_COLL_ALGORITHM=pairwise,binomial; exec "$0""#;
    let job = weft_tests::Job::new("sh", 3).args(["-c", script]);
    job.args([program.path()]).passes();
}

#[test]
fn a_bad_table_or_setting_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let table = folder.path().join("table.txt");
    let program = Program::new("collectives/errors.c");
    let with = |name, value: &str| program.job(2).env(name, value).run().failed();

    with("WEFT_COLL_TABLE", table.to_str().unwrap())
        .reported("table.txt")
        .reported("No such file");
    fs::write(&table, "bcast * * * shared\n\nbcast * * 4K rign\n").unwrap();
    with("WEFT_COLL_TABLE", table.to_str().unwrap())
        .reported("line 3")
        .reported("\"rign\"");
    with("WEFT_COLL_TABLE", "/dev/zero").reported("longer than");
    with("WEFT_COLL_ALGORITHM", "bcast=ring").reported("not an algorithm for bcast");
}

#[test]
fn tuning_writes_the_table_that_jobs_then_read() {
    let home = tempfile::tempdir().unwrap();
    let table = home.path().join("weft/collectives.txt");
    let tune = || {
        let mut command = Command::new("timeout");
        command
            .arg("100")
            .arg(installed("bin/weft"))
            .env("XDG_CONFIG_HOME", home.path());
        command.args(["tune", "-n", "2", "--largest", "16", "--milliseconds", "1"]);
        Finished::of(&mut command)
    };
    tune().succeeded().reported("[10/10] scan on 2 ranks");

    let by_hand = "# mine\nbcast network * * pipeline\n";
    let linked = home.path().join("linked.txt");
    fs::write(&linked, fs::read_to_string(&table).unwrap() + by_hand).unwrap();
    fs::remove_file(&table).unwrap();
    std::os::unix::fs::symlink(&linked, &table).unwrap();
    tune().succeeded();
    assert!(table.is_symlink());
    let text = fs::read_to_string(&table).unwrap();
    assert!(text.ends_with(by_hand), "{text}");
    assert_eq!(text.matches("barrier").count(), 1, "{text}");

    let program = Program::new("collectives/intra.c");
    let job = || program.job(2).env("XDG_CONFIG_HOME", home.path());
    job().passes();
    fs::write(&table, "\nbarrier\n").unwrap();
    job().run().failed().reported("collectives.txt: line 2");
    tune().failed().reported("linked.txt: line 2");
    fs::remove_file(&linked).unwrap();
    weft_tests::output_of(Command::new("mkfifo").arg(&linked));
    tune().failed().reported("linked.txt is not a regular file");
}
