//! The random program of `faults/workload.c` on each transport.

use weft_tests::{Job, Program, portion};

use crate::network::loopback::{has_namespaces, isolated};

/// Exchanges about `messages` in all, over jobs of different sizes and seeds.
fn soak(messages: u64, jobs: &[u32], carry: impl Fn(Job) -> Job) {
    let program = Program::optimised("faults/workload.c");
    let first_seed = std::env::var("WORKLOAD_SEED").map_or(1u64, |it| it.parse().unwrap());
    for (seed, &ranks) in (first_seed..).zip(jobs) {
        let share = messages.div_ceil(jobs.len() as u64);
        let job = carry(program.job(ranks))
            .env("WORKLOAD_SEED", seed.to_string())
            .env("WORKLOAD_MESSAGES", share.to_string());
        print!(
            "{}",
            job.time_limit(portion(120, 3600) as u32).passes().stdout
        );
    }
}

#[test]
fn shm() {
    soak(portion(600_000, 120_000_000), &[2, 2, 5], |job| job);
}

/// More peers than a rank polls, no single copy, and little room for unexpected messages.
#[test]
fn shm_under_pressure() {
    soak(portion(200_000, 10_000_000), &[3, 20], |job| {
        job.env("WEFT_SINGLE_COPY", "0")
            .env("WEFT_UNEXPECTED_LIMIT", "4096")
    });
}

#[test]
fn tcp() {
    soak(portion(100_000, 6_000_000), &[2, 4], |job| {
        isolated(job).env("WEFT_TRANSPORTS", "tcp")
    });
}

#[test]
fn tcp_between_nodes_and_shm_within_them() {
    soak(portion(50_000, 3_000_000), &[5], |job| {
        let hosts = ["-launcher", "fork", "-H", "a:2,b:2,c"];
        (isolated(job).launcher_flags(hosts))
            .env("WEFT_TRANSPORTS", "shm,tcp")
            .env("WEFT_TCP_INTERFACES", "lo")
    });
}

/// Only in a namespace, as these libraries listen on every interface.
fn soak_fabric(transport: &str) {
    if has_namespaces() {
        soak(portion(30_000, 2_000_000), &[3], |job| {
            let job = isolated(job).env("WEFT_TRANSPORTS", transport);
            job.env("UCX_TLS", "tcp").env("FI_PROVIDER", "tcp")
        });
    }
}

#[test]
fn ucx() {
    soak_fabric("ucx");
}

#[test]
fn ofi() {
    soak_fabric("ofi");
}
