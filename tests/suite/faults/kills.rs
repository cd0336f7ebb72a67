//! Jobs of which one process is killed at a random moment: a rank, or any part of mpiexec.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use tempfile::TempDir;
use weft_tests::{Finished, Program, installed, is_soak, portion};

use crate::launch::shell::{Shell, await_no_survivor};

const HANG: Duration = Duration::from_secs(60);

/// From a fault to the end of its job.
const PROMISED: Duration = Duration::from_secs(1);

const SHARED: &str = "/dev/shm";

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap().flatten();
    Vec::from_iter(entries.map(|it| it.file_name().to_string_lossy().into_owned()))
}

/// A process and its descendants.
fn family(head: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{head}/task")).into_iter();
    let lists = (threads.flatten().flatten())
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    let mut members = vec![head];
    for list in lists {
        members.extend(
            list.split_whitespace()
                .flat_map(|it| family(it.parse().unwrap())),
        );
    }
    members
}

/// Signals a process of the job in `folder`, and gives its environment. The descriptor is opened
/// before the process is identified, so an id that was reused harms nobody.
fn strike(process: u32, signal: Signal, folder: &Path) -> Option<String> {
    let handle = pidfd_open(Pid::from_raw(process as i32)?, PidfdFlags::empty()).ok()?;
    let environment = fs::read(format!("/proc/{process}/environ")).ok()?;
    let environment = String::from_utf8_lossy(&environment).into_owned();
    let is_ours = environment.contains(&format!("TEST_FOLDER={}\0", folder.display()));
    (is_ours && pidfd_send_signal(handle, signal).is_ok()).then_some(environment)
}

/// Starts a job that never ends by itself, and whose temporary files would go to `folder`.
fn start(program: &Program, placement: &[&str], seed: u64, folder: &Path) -> Child {
    let places = ["TEST_FOLDER", "TMPDIR", "HOME", "XDG_RUNTIME_DIR"];
    Command::new(installed("bin/mpiexec"))
        .args(placement)
        .arg(program.path())
        .envs(places.map(|name| (name, folder)))
        .env("WEFT_TRANSPORTS", "shm,tcp")
        .env("WEFT_TCP_INTERFACES", "lo")
        .env("WORKLOAD_SEED", seed.to_string())
        .env("WORKLOAD_MESSAGES", i64::MAX.to_string())
        .env("WORKLOAD_SAYS_READY", "1")
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

#[track_caller]
fn judge_time(taken: Duration, what: &str) {
    assert!(taken < PROMISED || !is_soak(), "{what}: it took {taken:?}");
}

/// Says whether the victim was a rank, and how long it took until no process was left.
fn kill_one(program: &Program, placement: &[&str], seed: u64) -> (bool, Duration) {
    let mut random = Rng::with_seed(seed);
    let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let shared_before = names_in(SHARED.as_ref());
    let mut job = start(program, placement, seed, folder.path());
    let (stdout, mut stderr) = (job.stdout.take().unwrap(), job.stderr.take().unwrap());
    let ((say_ready, ready), (say_ended, ended)) = (mpsc::channel(), mpsc::channel());
    thread::spawn(move || {
        BufReader::new(stdout)
            .lines()
            .for_each(|_| _ = say_ready.send(()))
    });
    thread::spawn(move || {
        let mut text = String::new();
        say_ended.send(stderr.read_to_string(&mut text).map(|_| text))
    });

    // Half of the jobs are hit as they start, and half as they communicate.
    if random.bool() {
        assert_eq!(ready.recv_timeout(HANG), Ok(()), "seed {seed}: not ready");
    }
    thread::sleep(Duration::from_micros(
        random.u64(..40_000) >> random.u8(..5),
    ));
    let signal = [Signal::KILL, Signal::TERM][usize::from(random.u8(..4) == 0)];
    let (victim, struck_at) = loop {
        assert_eq!(
            job.try_wait().unwrap(),
            None,
            "seed {seed}: {:?}",
            ended.recv()
        );
        let process = random.choice(family(job.id())).unwrap();
        let now = Instant::now();
        if let Some(environment) = strike(process, signal, folder.path()) {
            break (environment, now);
        }
    };
    let rank = victim
        .split('\0')
        .find_map(|it| it.strip_prefix("WEFT_RANK="));
    let what = format!("seed {seed}, {signal:?} to rank {rank:?}");

    let Ok(Ok(report)) = ended.recv_timeout(HANG) else {
        for process in family(job.id()) {
            strike(process, Signal::KILL, folder.path());
        }
        panic!("{what}: the job hung, and was ended with {:?}", job.wait());
    };
    assert!(!job.wait().unwrap().success(), "{what}: {report}");
    assert!(
        ["panicked", ".h:", ".c:"]
            .iter()
            .all(|it| !report.contains(it)),
        "{what}: {report}"
    );
    if let Some(rank) = rank {
        assert!(
            report.contains(&format!("rank {rank} on ")),
            "{what}: {report}"
        );
    }
    await_no_survivor(folder.path(), &what);
    let taken = struck_at.elapsed();
    judge_time(taken, &what);
    assert_eq!(names_in(folder.path()), [""; 0], "{what}");
    let is_new = |name: &&String| name.contains("weft") && !shared_before.contains(name);
    assert_eq!(
        names_in(SHARED.as_ref()).iter().find(is_new),
        None,
        "{what}"
    );
    (rank.is_some(), taken)
}

fn kill_many(placement: &[&str]) {
    let (program, jobs) = (Program::light("faults/workload.c"), portion(20, 500));
    let ends = Vec::from_iter((0..jobs).map(|seed| kill_one(&program, placement, seed)));
    let ranks = ends.iter().filter(|(is_rank, _)| *is_rank).count();
    let slowest = ends.iter().map(|(_, taken)| taken).max().unwrap();
    println!("{ranks} of {jobs} victims were ranks; the slowest end took {slowest:.0?}");
}

#[test]
fn on_one_node() {
    kill_many(&["-n", "4"]);
}

#[test]
fn on_several_nodes() {
    kill_many(&["-launcher", "fork", "-H", "a:2,b,c:2", "-n", "5"]);
}

/// `timed COMMAND` expects a failure, and prints how many milliseconds after the fault it came.
const TIMED: &str = r#"
    timed() {
        rm -f fault; TIME_OF_FAULT=$PWD/fault "$@" >/dev/null && exit 1
        end=$(date +%s%N); start=$(date -r fault +%s%N) || exit
        echo $(((end - start) / 1000000)) "${@/$ENDINGS/endings}"
    }"#;

#[track_caller]
fn ended_in_time(jobs: Finished, count: usize) -> Finished {
    let jobs = jobs.succeeded();
    assert_eq!(jobs.stdout.lines().count(), count, "{jobs}");
    for line in jobs.stdout.lines() {
        let (milliseconds, command) = line.split_once(' ').unwrap();
        println!("{milliseconds:>4} ms: {command}");
        judge_time(
            Duration::from_millis(milliseconds.parse().unwrap()),
            command,
        );
    }
    jobs
}

#[test]
fn every_fault_ends_a_job_of_mpiexec_in_time() {
    let script = r#"
        timed mpiexec -n 3 "$ENDINGS" desert
        timed mpiexec -n 3 sh -c '"$0" kill; sleep 1000' "$ENDINGS"
        timed mpiexec -n 3 sh -c '"$0" abort 3 & sleep 1000' "$ENDINGS"
        timed mpiexec -n 3 sh -c 'trap "" TERM; exec "$0" kill' "$ENDINGS""#;
    let shell = Shell::new(&[TIMED, script].concat());
    ended_in_time(shell.with_endings().run(), 4);
}

/// The name puts it in the tier that needs Slurm.
mod cluster {
    use super::{TIMED, ended_in_time};
    use crate::cluster::on_cluster;

    #[test]
    fn every_fault_ends_a_job_of_srun_in_time() {
        let script = r#"
            for interface in pmi2 pmix; do
                end() { timed srun --mpi=$interface "$1" "$2" "$ENDINGS" "${@:3}"; }
                end -N1 -n3 kill 2; end -N1 -n3 kill 01; end -N1 -n4 kill 012
                end -N2 -n2 kill 1; end -N2 -n2 desert
            done"#;
        on_cluster(&[TIMED, script].concat(), |jobs| ended_in_time(jobs, 10));
    }
}
