//! Jobs of which one process is killed at a random moment: a rank, or any part of mpiexec.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use tempfile::TempDir;
use weft_tests::{Program, amount, installed};

use crate::launch::shell::await_no_survivor;

const HANG: Duration = Duration::from_secs(60);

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

/// True if the victim was a rank.
fn kill_one(program: &Program, placement: &[&str], seed: u64) -> bool {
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
    let victim = loop {
        assert_eq!(
            job.try_wait().unwrap(),
            None,
            "seed {seed}: {:?}",
            ended.recv()
        );
        let process = random.choice(family(job.id())).unwrap();
        if let Some(environment) = strike(process, signal, folder.path()) {
            break environment;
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
    assert_eq!(names_in(folder.path()), [""; 0], "{what}");
    let is_new = |name: &&String| name.contains("weft") && !shared_before.contains(name);
    assert_eq!(
        names_in(SHARED.as_ref()).iter().find(is_new),
        None,
        "{what}"
    );
    rank.is_some()
}

fn kill_many(placement: &[&str]) {
    let (program, jobs) = (Program::light("faults/workload.c"), amount(20, 500));
    let ranks = (0..jobs).filter(|&seed| kill_one(&program, placement, seed));
    println!("{} of {jobs} victims were ranks", ranks.count());
}

#[test]
fn on_one_node() {
    kill_many(&["-n", "4"]);
}

#[test]
fn on_several_nodes() {
    kill_many(&["-launcher", "fork", "-H", "a:2,b,c:2", "-n", "5"]);
}
