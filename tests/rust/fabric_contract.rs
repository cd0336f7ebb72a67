//! Runs the transport contract's suite over `ucx` or `ofi`, whichever library and device the
//! environment provides. A second argument is the number of steps of random traffic.

use std::time::{Duration, Instant};

use weft_fabric::testing;
use weft_transport::suite::{Bed, random_traffic};
use weft_transport::{Event, Opened, Process, Span, Started, Token, Transport};

/// Seconds for which a test polls for something that must come.
const PATIENCE: u64 = 120;

fn has_device() -> bool {
    std::path::Path::new("/sys/class/infiniband/rxe0").exists()
}

fn open(transport: &str, job_size: u32, seconds: u64) -> std::io::Result<Opened> {
    let (needs_rdma, cache) = (false, weft_registration::Limits::up_to(64 << 20));
    match transport {
        "ucx" => weft_ucx::open(weft_ucx::Config {
            job_size,
            needs_rdma,
            has_rdma_port: has_device(),
            cache,
        }),
        _ => weft_ofi::open(weft_ofi::Config {
            job_size,
            spans_nodes: false,
            needs_rdma,
            choose_device: &|_| 0,
            timeout: Duration::from_secs(seconds),
            cache,
        }),
    }
}

fn a_peer_that_goes_mid_transfer_is_reported(bed: Bed) {
    let mut ranks = bed.endpoints;
    let len = if has_device() { 4 << 20 } else { 32 << 20 };
    let (theirs, mut mine) = (vec![1u8; len], vec![0u8; len]);
    let link = ranks[0].connect(Process(1)).unwrap();
    let owner = ranks[1].remote_memory().unwrap();
    let remote = owner.lend(theirs.as_ptr(), theirs.len()).unwrap();
    let place = Span::new(mine.as_mut_ptr(), mine.len());
    let get = |reader: &mut dyn Transport| {
        let memory = reader.remote_memory().unwrap();
        // SAFETY: both outlive the endpoints.
        let started = unsafe { memory.get(link, remote, place, Token(1)) };
        assert_eq!(started, Started::Pending);
    };
    get(&mut *ranks[0]);
    let start = Instant::now();
    let event = loop {
        assert!(start.elapsed().as_secs() < PATIENCE, "nothing is reported");
        // SAFETY: it is valid. A device may be writing it.
        if unsafe { (place.address as *const u8).read_volatile() } == 1 {
            ranks.truncate(1);
        }
        ranks.iter_mut().for_each(|rank| rank.flush());
        match ranks[0].poll() {
            // A device may finish the transfer in the time that its peer takes to go.
            Some(Event::Done(_)) if has_device() => get(&mut *ranks[0]),
            Some(event) => break event,
            None => {}
        }
    };
    drop(ranks);
    let Event::Failed { peer, cause } = event else {
        panic!("{event:?} is not a failure");
    };
    assert_eq!(peer, Process(1));
    assert!(cause.to_string().contains("from host0 to host1"), "{cause}");
}

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [transport, steps] = &arguments[..] else {
        panic!("give ucx or ofi, and a number of steps");
    };
    let bed_with = |size, seconds| testing::bed(size, || open(transport, size, seconds));
    let bed = |size| bed_with(size, 30);
    for (name, test) in weft_transport::contract_tests!(@list) {
        println!("{name}");
        match name {
            // Each endpoint of a library takes long to open, and tens of megabytes.
            "random_traffic_keeps_its_order" => random_traffic(&bed, 1, 4, steps.parse().unwrap()),
            _ => test(&bed),
        }
    }
    if transport == "ucx" && !has_device() {
        // UCX leaves the datatype of its answer to a get unset. Bytes of 0x52 would be a harmful one.
        // SAFETY: it only has the allocator fill new blocks with the complement of this.
        unsafe { libc::mallopt(libc::M_PERTURB, !0x52 & 0xff) };
    }
    // On a device the report comes only once the time limit has passed.
    let seconds = if has_device() { 8 } else { 30 };
    a_peer_that_goes_mid_transfer_is_reported(bed_with(2, seconds));
    println!("all passed");
}
