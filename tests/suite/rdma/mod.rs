//! The RDMA transports on Soft-RoCE. One boot of the virtual machine serves them all.

#[cfg(feature = "fabrics")]
mod fabrics;
#[cfg(feature = "verbs")]
mod verbs;

use weft_tests::outside;
use weft_tests::softroce::Batch;

#[test]
fn on_soft_roce() {
    if !outside::can_run("Soft-RoCE", &["qemu-system-x86_64", "--version"]) {
        return;
    }
    let mut batch = Batch::default();
    the_counters_tell_tcp_from_rdma(&mut batch);
    #[cfg(feature = "verbs")]
    verbs::add(&mut batch);
    #[cfg(feature = "fabrics")]
    fabrics::add(&mut batch);
    batch.run();
}

/// Root may lock any amount of memory, so this gives up that right.
#[cfg(any(feature = "verbs", feature = "fabrics"))]
fn locking_at_most(bytes: u32, job: weft_tests::Job) -> weft_tests::Job {
    let limit = format!("--memlock={bytes}");
    job.under(["setpriv", "--bounding-set=-ipc_lock", "prlimit", &limit])
}

fn the_counters_tell_tcp_from_rdma(batch: &mut Batch) {
    let job = batch.program("network/link.c").job(2).args(["greet"]);
    let job = job.env("WEFT_TRANSPORTS", "tcp");
    batch.add("tcp", job, |finished, traffic| {
        finished.succeeded();
        assert!(traffic.packets() == 0 && traffic.tcp_segments() > 0);
    });
}
