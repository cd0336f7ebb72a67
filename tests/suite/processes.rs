//! Spawning and connecting jobs (MPI 5.0, 11.8 to 11.10). All of it stays on loopback.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::thread;

use tempfile::TempDir;
use weft_tests::{Finished, Job, Program};

fn on_loopback(job: Job) -> Job {
    job.env("WEFT_TCP_INTERFACES", "lo")
}

/// Runs the program with no launcher. This succeeds once nothing holds its output open.
fn run_alone(program: &Program, arguments: &[&str]) -> Finished {
    let mut command = Command::new("timeout");
    command
        .args(["120", "sh", "-c", r#""$0" "$@" 2>&1 | cat"#])
        .arg(program.path());
    Finished::of(command.args(arguments).env("WEFT_TCP_INTERFACES", "lo"))
}

#[test]
fn spawn() {
    for program in Program::for_each_abi("processes/spawn.c") {
        on_loopback(program.job(2)).passes();
    }
}

#[test]
fn a_spawned_job_prints_a_profile_of_its_own() {
    let program = Program::new("processes/spawn.c");
    let job = on_loopback(program.job(2)).launcher_flags(["--profile"]);
    let job = job.args(["each_program_gets_its_words_and_hints"]);
    let finished = job.run().succeeded();
    // The three children and their two parents each make 10 duplicates.
    let rows = finished.stderr.lines().filter_map(|line| {
        let rest = line.strip_prefix("MPI_Comm_dup ")?;
        rest.split_whitespace().next()
    });
    assert_eq!(
        Vec::from_iter(BTreeSet::from_iter(rows)),
        ["20", "30"],
        "{finished}"
    );
    finished
        .reported("weft profile: 2 ranks ran for ")
        .reported("weft profile: 3 ranks ran for ");
}

#[test]
fn a_singleton_spawns_and_its_children_end_with_it() {
    let program = Program::new("processes/spawn.c");
    let finished = run_alone(&program, &["each_program_gets_its_words_and_hints"]);
    finished.succeeded().printed("passed on 1 ranks of Weft");
    let finished = run_alone(&program, &["--scene", "parent_dies"]);
    finished.succeeded().printed("the child is there");
}

#[test]
fn a_failure_of_the_children_or_of_tcp_ends_the_job() {
    let program = Program::new("processes/spawn.c");
    let job = || on_loopback(program.job(2)).args(["--scene", "child_aborts"]);
    let finished = job().run().reported("a spawned job has failed: rank 1 on");
    assert_eq!(finished.status.code(), Some(7), "{finished}");
    let finished = job().env("WEFT_TRANSPORTS", "shm").run().failed();
    finished.reported("TCP, which WEFT_TRANSPORTS leaves out (MPI_ERR_SPAWN)");
}

#[test]
fn children_take_the_slots_that_are_left() {
    let (program, folder) = (Program::new("processes/spawn.c"), TempDir::new().unwrap());
    let shell = folder.path().join("shell");
    let script = "host=$1\nshift\nSSH_TEST_HOST=$host exec sh -c \"$*\"\n";
    fs::write(&shell, script).unwrap();
    let agent = format!("--launch-agent=sh {}", shell.display());
    let job = on_loopback(program.job(1)).launcher_flags(["--host=a:2,b,c", "-usize=9", &agent]);
    let finished = job.args(["--scene", "placement"]).run().succeeded();
    finished
        .printed("child 0 of 2 is on a")
        .printed("child 1 of 2 is on b")
        .printed("child 0 of 1 is on c, in 9");
}

#[test]
fn ports_and_names_within_a_job() {
    let names = TempDir::new().unwrap();
    for program in Program::for_each_abi("processes/ports.c") {
        let job = on_loopback(program.job(3));
        job.env("WEFT_NAME_DIRECTORY", names.path()).passes();
        assert_eq!(fs::read_dir(names.path()).unwrap().count(), 0);
    }
}

#[test]
fn a_client_gives_up_in_the_end() {
    let program = Program::new("processes/ports.c");
    let job = on_loopback(program.job(2)).env("WEFT_CONNECT_TIMEOUT", "3");
    job.args(["a_client_does_not_wait_for_ever"]).passes();
}

/// The clients are of the other ABI, where the tests have that.
#[test]
fn a_server_outlives_its_clients() {
    let programs = Program::for_each_abi("processes/service.c");
    let folder = TempDir::new().unwrap();
    let job = |program: &Program, ranks, case| {
        let job = on_loopback(program.job(ranks)).in_folder(folder.path());
        job.env("WEFT_NAME_DIRECTORY", "names").args([case])
    };
    let (server, client) = (&programs[0], programs.last().unwrap());
    thread::scope(|scope| {
        scope.spawn(|| job(server, 2, "server").passes());
        job(client, 1, "dying_client")
            .run()
            .reported("killed by signal 9");
        job(client, 3, "client").passes();
        job(client, 1, "joining_client").passes();
    });
}

#[test]
fn a_first_session_may_follow_finalize() {
    let program = Program::new("processes/late_session.c");
    for transports in ["shm", "tcp"] {
        let job = || program.job(3).env("WEFT_TRANSPORTS", transports);
        job().passes();
        job().args(["alone"]).passes();
    }
}
