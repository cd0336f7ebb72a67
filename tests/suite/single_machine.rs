//! Jobs on one machine that is restricted or crowded, and what they cost it.

use rustix::thread::{CpuSet, sched_getaffinity};
use weft_tests::{Program, outside};

#[test]
fn single_copy_denied() {
    for source in [
        "faults/surroundings.c",
        "faults/thresholds.c",
        "faults/truncation.c",
        "p2p/progress.c",
        "p2p/random.c",
    ] {
        let program = Program::new(source);
        for when in ["before init", "after init"] {
            let finished = program.job(2).env("DENY_SINGLE_COPY", when).passes();
            assert_eq!(finished.stderr, "", "the fallback must be silent");
        }
    }
}

#[test]
fn collectives_and_windows_outlast_a_denial_of_single_copy() {
    let program = Program::new("faults/denied_copies.c");
    for (ranks, algorithm) in [(2, ""), (3, "single_copy")] {
        let job = || program.job(ranks).env("WEFT_COLL_ALGORITHM", algorithm);
        let denied = |when| job().env("DENY_SINGLE_COPY", when);
        for job in [denied("before init"), denied("after init"), job()] {
            assert_eq!(job.passes().stderr, "", "the fallback must be silent");
        }
    }
}

#[test]
fn thresholds_in_larger_jobs() {
    let program = Program::new("faults/thresholds.c");
    for ranks in [33, 65, 129] {
        program.job(ranks).passes();
    }
}

#[test]
fn tiny_dev_shm() {
    let namespace = ["unshare", "--map-root-user", "--mount"];
    if !outside::can_run("a tiny /dev/shm", &[&namespace[..], &["true"]].concat()) {
        return;
    }
    let program = Program::new("faults/many_ranks.c");
    for size in ["1m", "64m"] {
        let mount = format!("mount -t tmpfs -o size={size} tmpfs /dev/shm && exec \"$@\"");
        let job = program.job(16).under(namespace);
        job.under(["sh", "-c", &mount, "sh"]).passes();
    }
}

#[test]
fn ranks_stay_small_in_a_job_of_256() {
    let program = Program::new("faults/many_ranks.c");
    program.job(2).passes();
    let cases = ["idle_rank_is_small", "small_messages_between_all"];
    program.job(256).args(cases).passes();
}

#[test]
fn blocked_ranks_rest() {
    let program = Program::new("faults/blocked.c");
    program.job(2).passes();
    program.job(7).passes();
}

#[test]
fn polling_gives_way_when_crowded() {
    let program = Program::new("faults/crowded_polling.c");
    for cpus in [1, 2] {
        let taskset = ["taskset", "--cpu-list", &first_allowed_cpus(cpus)];
        program.job(5).under(taskset).passes();
    }
}

/// On one CPU every long nonblocking send is offered, and on two only those of a trial.
#[test]
fn programs_that_count_on_buffering_go_on() {
    let program = Program::new("p2p/buffering.c");
    for cpus in [1, 2] {
        let taskset = ["taskset", "--cpu-list", &first_allowed_cpus(cpus)];
        program.job(2).under(taskset).passes();
    }
}

/// A rank stops polling some channels once it has more than 16.
#[test]
fn a_probed_message_stays_first_among_many_senders() {
    let program = Program::new("p2p/ordering.c");
    let job = program.job(24);
    job.args(["a_wildcard_receive_gets_what_the_same_probe_saw"])
        .passes();
}

/// The quota is a file that the test mounts in a namespace, in the forms of both cgroup versions.
#[test]
fn polling_gives_way_under_a_cpu_quota() {
    let namespace = ["unshare", "--map-root-user", "--mount", "--cgroup"];
    if !outside::can_run("a cgroup namespace", &[&namespace[..], &["true"]].concat()) {
        return;
    }
    let program = Program::new("faults/quota.c");
    let cpus = first_allowed_cpus(2).split(',').count();
    for (quota, ranks) in [(1, 2), (2, 5), (cpus, cpus)] {
        let case = if ranks > quota { "crowded" } else { "roomy" };
        let quota = quota * 100_000;
        let mount = format!(
            "mount -t tmpfs tmpfs /sys/fs/cgroup && (cd /sys/fs/cgroup && mkdir cpu &&
             echo cpu >cgroup.controllers && echo {quota} 100000 >cpu.max &&
             echo {quota} >cpu/cpu.cfs_quota_us && echo 100000 >cpu/cpu.cfs_period_us) && exec \"$@\""
        );
        let job = program.job(ranks as u32).args([case]).under(namespace);
        job.under(["sh", "-c", &mount, "sh"]).passes();
    }
}

/// Up to `count` of the CPUs that this process may use, as a list for `taskset`.
fn first_allowed_cpus(count: usize) -> String {
    let allowed = sched_getaffinity(None).expect("an affinity mask");
    let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    Vec::from_iter(cpus.take(count).map(|cpu| cpu.to_string())).join(",")
}

#[test]
fn long_sends_end_without_their_receivers_calls() {
    let program = Program::new("faults/long_sends_on_a_node.c");
    program.job(2).passes();
}
