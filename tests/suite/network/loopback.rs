//! Jobs on one host, each in a network namespace of its own that has only loopback.

use weft_tests::{Job, Program, installed, outside};

const NAMESPACE: [&str; 3] = ["unshare", "--map-root-user", "--net"];

pub fn has_namespaces() -> bool {
    let probe = [&NAMESPACE[..], &["ip", "link", "set", "lo", "up"]].concat();
    outside::can_run("a network namespace around a TCP job", &probe)
}

/// Where namespaces are not allowed, a job over Weft's own TCP still listens only on loopback.
pub fn isolated(job: Job) -> Job {
    if !has_namespaces() {
        return job;
    }
    let enter = ["sh", "-c", "ip link set lo up && exec \"$@\"", "sh"];
    job.under(NAMESPACE).under(enter)
}

fn over_tcp(program: &Program, ranks: u32) -> Job {
    isolated(program.job(ranks)).env("WEFT_TRANSPORTS", "tcp")
}

#[test]
fn the_portable_programs_pass() {
    for (program, ranks) in super::portable_programs() {
        over_tcp(&program, ranks).passes();
    }
}

#[test]
fn floods_take_bounded_memory() {
    let program = Program::new("faults/flood.c");
    let job = over_tcp(&program, 2);
    job.args(["blocking_sender_is_slowed"]).passes();
}

#[test]
fn sockets_are_opened_only_as_needed() {
    let program = Program::new("network/sockets.c");
    let job = program.job(4).env("WEFT_TRANSPORTS", "all");
    job.args(["none"]).passes();
    over_tcp(&program, 8)
        .args(["one_for_each_peer_in_use"])
        .passes();
    over_tcp(&program, 2)
        .args(["signals_stay_with_the_program"])
        .passes();
}

#[test]
fn a_peer_that_only_computes_is_not_taken_for_dead() {
    let program = Program::new("network/link.c");
    let job = over_tcp(&program, 2).env("WEFT_TCP_TIMEOUT", "3");
    job.args(["compute_past_the_time_limit"]).passes();
}

#[test]
fn a_killed_rank_is_named_before_its_peers_miss_it() {
    let program = Program::new("network/link.c");
    let script =
        r#"[ "$WEFT_RANK" = 0 ] || { { sleep 1; kill -9 $$; } & }; exec "$0" talk_until_stopped"#;
    let job = Job::new("sh", 2)
        .args(["-c", script])
        .args([program.path()]);
    let job = isolated(job).env("WEFT_TRANSPORTS", "tcp").run().failed();
    job.reported("rank 1 on").reported("killed by signal 9");
}

#[test]
fn interfaces_are_chosen_by_name_or_subnet() {
    let program = Program::new("network/link.c");
    let on = |interfaces| {
        let job = over_tcp(&program, 2).args(["greet"]);
        job.env("WEFT_TCP_INTERFACES", interfaces)
    };
    for interfaces in ["lo", "127.0.0.0/8", "::1/128"] {
        let job = on(interfaces).env("WEFT_VERBOSE", "1");
        job.passes().reported("transports: tcp\n");
    }
    let job = on("^lo,nonesuch0").run().failed();
    job.reported("lo 127.0.0.1/8: WEFT_TCP_INTERFACES leaves it out");
}

#[test]
fn weft_info_says_what_is_chosen_and_why() {
    let server = weft_tests::repository().join("topology/tests/two_socket_server.xml");
    let job = isolated(Job::new(installed("bin/weft"), 1).args(["info"]))
        .env("HWLOC_XMLFILE", server)
        .env("WEFT_TRANSPORTS", "tcp")
        .env("WEFT_TCP_INTERFACES", "^127.0.0.1");
    job.run()
        .succeeded()
        .printed("shm    passed over: WEFT_TRANSPORTS leaves it out")
        .printed("tcp    chosen for all ranks")
        .printed("mlx5_0      Package 1  NUMANode 3")
        .printed("passed over: WEFT_TCP_INTERFACES leaves it out");
}
