//! Jobs on a real Slurm of three nodes, each with four CPUs: `ci/slurm-cluster`.

use weft_tests::{Finished, Program, outside, repository};

use crate::launch::shell::{Expect, Shell};

/// Runs a script on the cluster's login host, unless the tier is skipped. The cluster's end would
/// hide processes that were left, so the script can call `await_no_sleepers`.
#[track_caller]
pub fn on_cluster(script: &str, check: impl FnOnce(Finished) -> Finished) {
    if !outside::can_run(
        "the Slurm tests, which need root",
        &["unshare", "--net", "true"],
    ) {
        return;
    }
    let bed = repository().join("ci/slurm-cluster");
    let script = format!(
        "await_no_sleepers() {{ while grep -qsx 'sleep.1000.' /proc/[0-9]*/cmdline; do sleep 0.1; done; }}
        {script}"
    );
    let shell = Shell::under(&[bed.as_os_str(), "-N3".as_ref()], 400, &script);
    let shell = shell.env("WITH_SSHD", repository().join("ci/with-sshd"));
    check(shell.with_endings().run());
}

#[test]
fn srun_starts_jobs_through_either_interface() {
    for interface in ["pmi2", "pmix"] {
        let srun = format!("srun --mpi={interface}");
        on_cluster(
            &format!(r#"{srun} -N3 --ntasks-per-node=2 -m cyclic "$ROLL_CALL""#),
            |job| job.called_the_roll(&[0, 1, 2, 0, 1, 2]),
        );
        on_cluster(
            &format!(r#"{srun} -N2 -n4 sh -c '"$ROLL_CALL"; exit'"#),
            |job| job.called_the_roll(&[0, 0, 0, 1]),
        );
        on_cluster(&format!(r#"{srun} -N1 -n3 "$ENDINGS" clean"#), |job| {
            job.succeeded().printed("rank 2 of 3 is done")
        });
        on_cluster(
            &format!(r#"{srun} -N1 -n3 "$ENDINGS" abort 3"#),
            Finished::failed,
        );
    }
}

#[test]
fn under_srun_a_killed_rank_is_named_and_ends_the_job() {
    let script = r#"
        for interface in pmi2 pmix; do
            end() { srun --mpi=$interface "${@:2}" "$ENDINGS" kill "$1" 2>&1 | grep ^weft | sed -n 1p; }
            end 0 -w node1 -N1 -n2; end 2 -w node1 -N1 -n3; end 1 -w node1,node2 -N2
            end 3 -w node1,node2,node3 -N3 -n4 -m cyclic
        done
        # Under PMIx, Slurm ends this one itself.
        interface=pmi2 end 01 -w node1 -N1 -n3"#;
    on_cluster(script, |job| {
        let victims = ["0 on node1", "2 on node1", "1 on node2", "3 on node1"];
        let reports = victims.map(|it| format!("weft: rank {it} died before MPI_Finalize\n"));
        let expected = reports.concat().repeat(2) + &reports[0];
        assert_eq!(job.stdout, expected, "{job}");
        job.succeeded()
    });
}

#[test]
fn under_srun_a_rank_that_deserts_ends_the_job() {
    let script = r#"
        for interface in pmi2 pmix; do
            srun --mpi=$interface -N2 "$ENDINGS" desert && exit 1
        done; true"#;
    on_cluster(script, |job| {
        let report = "rank 1 on node2 exited without calling MPI_Finalize";
        assert_eq!(job.stderr.matches(report).count(), 2, "{job}");
        job.succeeded()
    });
}

/// The test bed has no plug-in for binding, so each task binds itself as that would.
#[test]
fn a_binding_made_under_srun_is_kept() {
    let program = Program::new("launch/affinity.c");
    let script = format!(
        r#"for interface in pmi2 pmix; do
            srun --mpi=$interface -N2 --ntasks-per-node=2 bash -c '
                cpus=($(taskset -cp $$ | sed "s/.*: //; s/[,-]/ /g"))
                exec taskset -c "${{cpus[-SLURM_LOCALID]}}" "$0"' '{}' || exit
        done"#,
        program.path().display()
    );
    on_cluster(&script, |job| {
        job.succeeded().printed("passed on 4 ranks of Weft")
    });
}

#[test]
fn a_job_that_srun_started_spawns() {
    let program = Program::new("processes/spawn.c");
    let run = |interface| format!("srun --mpi={interface} -N2 '{}'", program.path().display());
    on_cluster(&["pmi2", "pmix"].map(run).join(" && "), |jobs| {
        let passes = jobs.stdout.matches("passed on 2 ranks of Weft").count();
        assert_eq!(passes, 2, "{jobs}");
        jobs.succeeded()
    });
}

/// There each rank has threads of Weft's and of PMIx's, none of which could end a wait.
#[test]
fn under_srun_the_checker_finds_a_deadlock_among_threads() {
    let program = Program::new("checker/cycle.c");
    let script = format!(
        "for interface in pmi2 pmix; do
            WEFT_CHECK=1 srun --mpi=$interface -N2 -n3 '{}' 2>&1 | grep -o 'error: deadlock' | sed -n 1p
        done",
        program.path().display()
    );
    on_cluster(&script, |jobs| jobs.printed_lines(&["error: deadlock"; 2]));
}

/// A fault in the exchange of addresses can be rare, so this starts many jobs.
#[test]
fn many_pmix_jobs_all_start() {
    let script =
        r#"salloc -N3 sh -ec 'for job in $(seq 30); do srun --mpi=pmix "$ROLL_CALL"; done'"#;
    on_cluster(script, |jobs| {
        assert_eq!(jobs.stdout.lines().count(), 90, "{jobs}");
        jobs.succeeded()
    });
}

#[test]
fn srun_without_an_interface_is_an_error_that_names_both() {
    on_cluster(r#"srun --mpi=none -n4 "$ENDINGS" clean"#, |job| {
        job.failed().reported("--mpi=pmix").reported("--mpi=pmi2")
    });
}

#[test]
fn a_lone_program_in_an_srun_shell_is_a_job_of_one() {
    let script = r#"
        echo '"$ENDINGS" clean; "$ENDINGS" clean' >session
        for interface in none pmi2 pmix; do srun --mpi=$interface -n1 sh session; done
        mkfifo keys; script -qec 'srun --mpi=none -n4 --pty sh session' 0<>keys"#;
    on_cluster(script, |job| {
        assert_eq!(
            job.stdout.matches("rank 0 of 1 is done").count(),
            8,
            "{job}"
        );
        job
    });
}

#[test]
fn mpiexec_fills_the_allocation() {
    on_cluster(
        r#"salloc -N3 --ntasks-per-node=2 -c2 mpiexec "$ROLL_CALL""#,
        |job| {
            job.called_the_roll(&[0, 0, 1, 1, 2, 2])
                .printed("rank=5/6 node=2/3 local=1/2 program=0 host=node3")
        },
    );
    let batch = r#"sbatch -Q --wait -N2 -n4 -o log --wrap 'mpiexec -n 5 "$ROLL_CALL"' && cat log"#;
    on_cluster(batch, |job| job.called_the_roll(&[0, 0, 0, 1, 0]));
}

#[test]
fn a_node_whose_host_name_has_a_domain_is_still_reached_through_srun() {
    let script = r#"salloc -N2 sh -c 'hostname node1.test; mpiexec "$ROLL_CALL"'"#;
    on_cluster(script, |job| {
        job.called_the_roll(&[0, 1]).printed("host=node1 ")
    });
}

#[test]
fn input_and_output_pass_through_srun_unchanged() {
    let script = "head -c 3000000 /dev/urandom >data; salloc -N3 mpiexec cat <data | cmp - data";
    on_cluster(script, Finished::succeeded);
}

#[test]
fn scancel_leaves_nothing_running() {
    let script = r#"
        job=$(sbatch --parsable -N3 -o log --wrap "mpiexec sh -c 'setsid sleep 1000 & echo; wait'")
        await_lines 3 log; scancel "$job"; await_no_sleepers"#;
    on_cluster(script, Finished::succeeded);
}

#[test]
fn a_cut_cable_ends_the_job_on_both_sides_of_it() {
    let script = r#"
        salloc -N3 mpiexec --host-timeout 2 sh -c 'echo; sleep 1000' >log &
        await_lines 3 log; ip link set node2 down
        wait $!; echo $?; await_no_sleepers"#;
    on_cluster(script, |job| {
        job.printed_lines(&["1"])
            .reported("login has no contact with node2")
    });
}

#[test]
fn a_cable_that_comes_back_does_no_harm() {
    let script = r#"
        salloc -N2 mpiexec sh -c 'echo; sleep 1; echo' >log &
        await_lines 2 log; ip link set node2 down; sleep 3; ip link set node2 up
        wait $! && wc -l <log"#;
    on_cluster(script, |job| job.printed_lines(&["4"]));
}

#[test]
fn mpiexec_reaches_hosts_through_ssh() {
    let script = r#""$WITH_SSHD" mpiexec -H node2:2,login,node3 "$ROLL_CALL""#;
    on_cluster(script, |job| {
        job.called_the_roll(&[0, 0, 1, 2])
            .printed("rank=3/4 node=2/3 local=0/1 program=0 host=node3")
    });
}

/// Two nodes have two ranks and the third has one, so aggregators serve both kinds of client.
#[test]
fn files_are_shared_across_nodes() {
    let programs = ["io/views.c", "io/arrays.c", "io/pointers.c", "io/faults.c"].map(Program::new);
    let run = |it: &Program| {
        format!(
            "srun --mpi=pmi2 -N3 -n5 -m cyclic '{}'",
            it.path().display()
        )
    };
    on_cluster(&programs.each_ref().map(run).join(" && "), |job| {
        let passes = job.stdout.matches("passed on 5 ranks of Weft").count();
        assert_eq!(passes, programs.len(), "{job}");
        job.succeeded()
    });
}
