//! What messages cost, by the transport's counts, the allocator's and the devices'.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::os::fd::BorrowedFd;

use rustix::event::{PollFd, PollFlags, Timespec};
use weft_transport::{RemoteMemory, Span, Transport};
use weft_verbs::{Counts, Limits};

use crate::ranks::{HEADER, Pair, STRICT, TOKEN, counter, eventually, open};

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

/// A probe goes out each second on a link where nothing arrives.
fn without_probes(before: Counts, after: Counts) -> u64 {
    after.work_requests - before.work_requests - (after.probes - before.probes)
}

fn with_a_ring(limits: Limits) -> Pair {
    let mut pair = Pair::new(open(2, limits));
    eventually(|| {
        pair.pass(b"warming");
        (pair.near.counts().by_ring > 40).then_some(())
    });
    pair
}

pub fn a_short_send_is_one_work_request() {
    const MESSAGES: u64 = 320;
    let mut pair = with_a_ring(Limits::default());
    let sends = || counter("rxe1", "rdma_recvs");
    // The device also counts the handshake's late datagrams, and a message leaves the ring if its
    // credit is late. Neither happens in every batch.
    let has_used_only_the_ring = |_| {
        let (received, before, allocations) = (sends(), pair.near.counts(), ALLOCATIONS.get());
        (0..MESSAGES).for_each(|number| pair.pass(&number.to_ne_bytes()));
        let after = pair.near.counts();
        assert_eq!(ALLOCATIONS.get(), allocations);
        assert_eq!(without_probes(before, after), MESSAGES);
        assert!(after.signalled - before.signalled <= MESSAGES / 8);
        assert_eq!(after.registrations, 0);
        after.by_ring - before.by_ring == MESSAGES && sends() == received
    };
    assert!(
        (0..10).any(has_used_only_the_ring),
        "a ring takes no receive requests"
    );
}

/// What a rendezvous does.
fn fetch(pair: &mut Pair, data: &[u8], into: &mut [u8]) {
    let place = pair.far.lend(data.as_ptr(), data.len()).unwrap();
    let to = Span::new(into.as_mut_ptr(), into.len());
    // SAFETY: both buffers outlive the wait.
    let started = unsafe { pair.near.get(pair.link, place, to, TOKEN) };
    pair.outcome(started).unwrap();
    pair.far.deregister(place);
    assert!(data == into);
}

pub fn a_repeated_long_send_copies_and_registers_nothing() {
    const LEN: usize = 1 << 20;
    let mut pair = with_a_ring(Limits::default());
    let (mut data, mut into) = (vec![1; LEN], vec![0; LEN]);
    fetch(&mut pair, &data, &mut into);
    let packets = || ["rxe0", "rxe1"].map(|device| counter(device, "sent_pkts"));
    let (before, senders, sent) = (pair.near.counts(), pair.far.counts(), packets());
    for value in 2..6 {
        data.fill(value);
        fetch(&mut pair, &data, &mut into);
    }
    let after = pair.near.counts();
    assert_eq!(
        (after.registrations, pair.far.counts().registrations),
        (1, 1)
    );
    assert_eq!(after.bytes_copied, before.bytes_copied);
    assert_eq!(pair.far.counts().bytes_copied, senders.bytes_copied);
    assert_eq!(
        without_probes(before, after),
        4 * 2,
        "one read on each port"
    );
    for (now, then) in packets().into_iter().zip(sent) {
        assert!(
            now - then >= 4 * (LEN / 2 / 4096) as u64,
            "each port carries a half"
        );
    }
}

pub fn long_transfers_are_cut_to_the_limits() {
    let message = STRICT.message;
    let mut pair = with_a_ring(Limits {
        message,
        ..Limits::default()
    });
    let data = Vec::from_iter((0..8 * message + 1).map(|it| (it % 251) as u8));
    let before = pair.near.counts();
    fetch(&mut pair, &data, &mut vec![0; data.len()]);
    let after = pair.near.counts();
    assert_eq!(without_probes(before, after), 4 + 5);
    let posts = after.posts - before.posts - (after.probes - before.probes);
    assert_eq!(posts, 2, "one call for each port");
}

pub fn a_peer_with_a_ring_still_wakes_a_sleeper() {
    let mut pair = with_a_ring(Limits::default());
    let bell = pair.far.arm();
    // Messages that race with the notice of sleep may still go by the ring.
    eventually(|| {
        let before = pair.near.counts().by_ring;
        pair.pass(b"racing");
        (pair.near.counts().by_ring == before).then_some(())
    });
    assert_eq!(pair.far.arm(), bell);
    pair.near.send_bytes(pair.link, HEADER, b"wake").unwrap();
    // SAFETY: the transport keeps it open.
    let bell = unsafe { BorrowedFd::borrow_raw(bell) };
    let timeout = Timespec {
        tv_sec: 60,
        tv_nsec: 0,
    };
    let rung = rustix::event::poll(&mut [PollFd::new(&bell, PollFlags::IN)], Some(&timeout));
    assert_eq!(rung, Ok(1));
    pair.receive(b"wake");
    let before = pair.near.counts().by_ring;
    eventually(|| {
        pair.pass(b"busy again");
        (pair.near.counts().by_ring > before).then_some(())
    });
}
