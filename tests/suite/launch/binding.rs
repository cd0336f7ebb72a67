//! The CPUs that ranks really get. `topology/tests` has the rule on larger machines.

use rustix::thread::{CpuSet, sched_getaffinity};
use weft_tests::Program;

use super::shell::{Expect, Shell, run};

/// Up to two of the CPUs that this test may use.
fn some_cpus() -> Vec<String> {
    let allowed = sched_getaffinity(None).unwrap();
    let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    cpus.take(2).map(|cpu| cpu.to_string()).collect()
}

/// The CPU list of each rank, under a mask.
fn masks(cpus: &str, launcher: &str) -> Vec<String> {
    let show = "sed -n 's/Cpus_allowed_list:.//p' /proc/self/status";
    let finished = run(&format!("taskset -c {cpus} {launcher} {show} | sort -n"));
    finished.stdout.lines().map(Into::into).collect()
}

#[test]
fn ranks_share_out_the_allowed_cpus_and_stay_inside_them() {
    let cpus = some_cpus();
    for allowed in [&cpus[..], &cpus[cpus.len() - 1..]] {
        let list = allowed.join(",");
        let all = masks(&list, "").remove(0);
        assert_eq!(masks(&list, "mpiexec -n 1"), [&*all]);
        assert_eq!(
            masks(&list, &format!("mpiexec -n {}", allowed.len())),
            allowed
        );
        assert_eq!(masks(&list, "mpiexec -n 3"), [&*all; 3]);
        assert_eq!(masks(&list, "mpiexec -n 2 --bind-to none"), [&*all; 2]);
        assert_eq!(masks(&list, "mpiexec -n 1 -bind-to hwthread"), allowed[..1]);
    }
}

#[test]
fn the_threads_of_ranks_stay_inside_the_allowed_cpus() {
    let (program, cpus) = (Program::new("launch/threads.c"), some_cpus());
    for allowed in [cpus.join(","), cpus[cpus.len() - 1].clone()] {
        for ranks in 1..=3 {
            let job = program.job(ranks).under(["taskset", "-c", &allowed]);
            job.env("ALLOWED_CPUS", &allowed).passes();
        }
    }
}

#[test]
fn bindings_are_reported() {
    Shell::new("mpiexec --map-by slot:PE=2 --report-bindings true")
        .env("HWLOC_SYNTHETIC", "package:2 core:3 pu:2")
        .run()
        .succeeded()
        .reported("is bound to CPUs 0-3\n")
        .reported("is bound to CPUs 8-11\n");
}

#[test]
fn ranks_can_be_counted_by_socket_or_by_hardware_thread() {
    let bound = |options: &str| {
        let script = format!("mpiexec {options} --report-bindings true 2>&1 | sed 's/.*CPUs //'");
        let shell = Shell::new(&script).env("HWLOC_SYNTHETIC", "package:2 core:4 pu:2");
        shell.run().stdout.replace('\n', " ")
    };
    assert_eq!(bound("--map-by ppr:2:socket"), "0-3 4-7 8-11 12-15 ");
    assert_eq!(bound("--map-by ppr:2:socket -n 3"), "0-3 4-7 8-15 ");
    assert_eq!(bound("--map-by ppr:1:package:PE=3"), "0-5 8-13 ");
    assert_eq!(bound("--use-hwthread-cpus").split_whitespace().count(), 16);
}

#[test]
fn ranks_know_their_locality() {
    let program = Program::new("launch/hardware.c");
    Shell::new(r#"mpiexec -n 5 --bind-to core "$HARDWARE""#)
        .env("HARDWARE", program.path())
        .env("HWLOC_SYNTHETIC", "package:2 core:3 pu:2")
        .run()
        .printed_lines(&["3", "3", "3", "2", "2"]);
}
