//! Jobs on the three nodes of `ci/slurm-cluster`, whose networks a script can add to and cut.

use std::iter::repeat_n;

use weft_tests::{Finished, Program};

const PASSED: &str = "passed on 2 ranks of Weft";

/// `cable NAME ADDRESS1 ADDRESS2` joins node1 and node2 by a second network, which Slurm does not
/// use. `dead_end NODE NAME ADDRESS` gives a node a bridge that leads nowhere, as Docker does.
const FUNCTIONS: &str = r#"
set -e
address() { ip -n "$1" address add "$3" dev "$2" nodad 2>/dev/null; ip -n "$1" link set "$2" up; }
await_up() { until ip -n "$1" link show "$2" | grep -q 'state UP'; do sleep 0.05; done; }
cable() {
    ip -n node1 link add "$1" type veth peer name "$1" netns node2
    address node1 "$1" "$2"; address node2 "$1" "$3"
    await_up node1 "$1"; await_up node2 "$1"
}
dead_end() {
    ip -n "$1" link add "$2" type bridge
    ip -n "$1" link add "$2a" master "$2" up type veth peer name "$2b"
    ip -n "$1" link set "$2b" up
    address "$1" "$2" "$3"; await_up "$1" "$2"
}
pair() { srun --mpi=pmi2 --nodelist=node1,node2 -n2 "$PROGRAM" "$@"; }
"#;

/// Runs a script on the login host, unless the tier is skipped. `$PROGRAM` is `program`.
#[track_caller]
fn on_cluster(program: &Program, script: &str, check: impl FnOnce(Finished) -> Finished) {
    let program = program.path().display();
    let script = format!("export PROGRAM='{program}'{FUNCTIONS}{script}");
    crate::cluster::on_cluster(&script, check);
}

/// Runs the portable programs that `is_chosen` takes under each launcher, all on one cluster. Their
/// ranks spread over as many nodes as leaves two of them on one, where there are enough.
#[track_caller]
fn pass_under_each_launcher(build: fn(&str) -> Program, is_chosen: impl Fn(&str) -> bool) {
    let chosen = super::PORTABLE.iter().filter(|(name, _)| is_chosen(name));
    let programs = Vec::from_iter(chosen.map(|&(name, ranks)| (build(name), ranks)));
    // The daemons stay until the cluster ends, and hold one CPU of each node.
    let mut script = String::from(
        r#"set -e; "$WITH_SSHD" true
        under_each_launcher() {
            local nodes=$1 ranks=$2 program=$3
            srun --mpi=pmi2 -N$nodes -n$ranks -m cyclic "$program"
            srun --mpi=pmix -N$nodes -n$ranks -m block "$program"
            salloc -Q -N$nodes -n$ranks mpiexec --map-by node "$program"
            mpiexec -H node1,node2:2,node3 -n $ranks "$program"
        }
        set -x"#,
    );
    let mut verdicts = Vec::new();
    for (program, ranks) in &programs {
        let (nodes, program) = ((ranks - 1).clamp(2, 3), program.path().display());
        script += &format!("\nunder_each_launcher {nodes} {ranks} '{program}'");
        verdicts.extend(repeat_n(format!("passed on {ranks} ranks"), 4));
    }
    crate::cluster::on_cluster(&script, |job| {
        let lines = job.stdout.lines();
        let printed = lines.filter_map(|line| Some(line.split_once(" of Weft")?.0));
        assert_eq!(Vec::from_iter(printed), verdicts, "{job}");
        job.succeeded()
    });
}

#[test]
fn messages_pass_under_each_launcher() {
    pass_under_each_launcher(Program::new, |name| name.starts_with("p2p/"));
}

/// The nodes share this machine's cores and do not know it, so each round trip can cost a time
/// slice. `loopback` runs these programs at full length.
#[test]
fn one_sided_calls_pass_under_each_launcher() {
    pass_under_each_launcher(Program::light, |name| name.starts_with("rma/"));
}

#[test]
fn collectives_and_the_rest_pass_under_each_launcher() {
    pass_under_each_launcher(Program::new, |name| {
        !name.starts_with("p2p/") && !name.starts_with("rma/")
    });
}

#[test]
fn only_peers_on_other_nodes_get_a_connection() {
    let script = r#"
        WEFT_VERBOSE=1 srun --mpi=pmi2 -N3 --ntasks-per-node=2 \
            "$PROGRAM" one_for_each_peer_on_another_node"#;
    on_cluster(&Program::new("network/sockets.c"), script, |job| {
        job.succeeded().reported("transports: shm,tcp")
    });
}

#[test]
fn the_named_network_carries_the_traffic() {
    let script = r#"
        cable fast fd00::1/64 fd00::2/64
        sent() { ip netns exec node1 cat /sys/class/net/fast/statistics/tx_bytes; }
        WEFT_TCP_INTERFACES=10.77.0.0/24 pair head_to_head; [ "$(sent)" -lt 100000 ]
        WEFT_TCP_INTERFACES=fast pair head_to_head; [ "$(sent)" -gt 40000000 ]"#;
    on_cluster(
        &Program::new("network/sizes.c"),
        script,
        Finished::succeeded,
    );
}

#[test]
fn the_working_link_is_found_beside_isolated_bridges() {
    let script = r#"
        dead_end node1 docker0 172.17.0.1/16; dead_end node2 docker0 172.17.0.1/16
        pair greet
        # Bridges that look like one network are tried before a link that takes routing.
        dead_end node1 virbr0 10.2.0.1/24; dead_end node2 virbr0 10.2.0.2/24
        cable routed 10.3.0.1/24 10.4.0.1/24
        ip -n node1 route add 10.4.0.0/24 dev routed; ip -n node2 route add 10.3.0.0/24 dev routed
        WEFT_TCP_INTERFACES=^eth0 pair greet"#;
    on_cluster(&Program::new("network/link.c"), script, Finished::succeeded);
}

#[test]
fn if_no_link_works_the_error_lists_what_was_tried() {
    let script = r#"
        dead_end node1 docker0 172.17.0.1/16; dead_end node2 docker0 172.17.0.1/16
        dead_end node1 virbr0 10.2.0.1/24; dead_end node2 virbr0 10.2.0.2/24
        WEFT_TCP_INTERFACES=^eth0 WEFT_TCP_TIMEOUT=3 pair greet"#;
    on_cluster(&Program::new("network/link.c"), script, |job| {
        let job = job.failed().reported("node1").reported("node2");
        job.reported("no address works; tried 10.2.0.")
            .reported("; 172.17.0.1:")
    });
}

#[test]
fn without_a_network_the_error_names_the_setting() {
    let script = "WEFT_TRANSPORTS=shm pair greet";
    on_cluster(&Program::new("network/link.c"), script, |job| {
        job.failed()
            .reported("node2 has none that WEFT_TRANSPORTS allows")
    });
}

#[test]
fn a_link_cut_for_good_ends_the_job_and_names_both_hosts() {
    let program = Program::new("network/link.c");
    for case in ["talk_until_stopped", "wait_for_anyone"] {
        let script = format!(
            "cable mpi 10.1.0.1/24 10.1.0.2/24
            WEFT_TCP_INTERFACES=mpi WEFT_TCP_TIMEOUT=3 pair {case} >log &
            await_lines 2 log; ip -n node2 link set mpi down; wait $!"
        );
        on_cluster(&program, &script, |job| {
            let job = job.failed().reported("no sign of life for 3 s");
            let ends = ["from node1 to node2", "from node2 to node1"];
            assert!(ends.iter().any(|ends| job.stderr.contains(ends)), "{job}");
            job
        });
    }
}

#[test]
fn a_link_cut_for_five_seconds_resumes() {
    let script = r#"
        salloc -Q --nodelist=node1,node2 mpiexec "$PROGRAM" talk_until_stopped >log &
        await_lines 2 log; ip link set node2 down; sleep 5; ip link set node2 up
        touch stop; wait $!; cat log"#;
    on_cluster(&Program::new("network/link.c"), script, |job| {
        job.succeeded().printed(PASSED)
    });
}
