//! Faults of a real provider on loopback, and those that are put into its tables.

use std::time::Instant;

use weft_transport::{Event, Header, Process, Transport};

use super::*;

const TIMEOUT: Duration = Duration::from_secs(1);
const HEADER: Header = Header {
    kind: 0,
    tag: 0,
    key: 0,
};

type Rank = Box<dyn Transport>;

/// Opens a job, and lets `alter` change each rank.
fn job<const SIZE: usize>(alter: impl Fn(&mut Ofi)) -> [Rank; SIZE] {
    let config = Config {
        job_size: SIZE as u32,
        spans_nodes: false,
        needs_rdma: false,
        choose_device: &|_| 0,
        timeout: TIMEOUT,
        cache: weft_registration::Limits::up_to(0),
    };
    let bed = weft_fabric::testing::bed(config.job_size, || {
        let mut ofi = Ofi::open(Offer::best(&config)?, &config)?;
        alter(&mut ofi);
        ofi.into_opened(String::new())
    });
    bed.endpoints.try_into().ok().unwrap()
}

fn send(rank: &mut Rank, to: u32, len: usize) {
    let link = rank.connect(Process(to)).unwrap();
    rank.send_bytes(link, HEADER, &vec![1; len]).unwrap();
}

/// The first rank's next event.
fn next_event(ranks: &mut [Rank]) -> Event {
    let start = Instant::now();
    loop {
        assert!(start.elapsed().as_secs() < 60, "nothing is reported");
        ranks[1..].iter_mut().for_each(|it| it.flush());
        if let Some(event) = ranks[0].poll() {
            ranks[0].release();
            return event;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[track_caller]
fn expect_failure(ranks: &mut [Rank], of: u32, text: &str) {
    match next_event(ranks) {
        Event::Failed { peer, cause } if peer.0 == of && cause.to_string().contains(text) => {}
        other => panic!("{other:?}"),
    }
}

/// Gives an object a table of its own, with a change.
///
/// # Safety
/// It points to an object's pointer to a table, and no other thread uses the object.
unsafe fn patch<T: Copy>(table: *mut *mut T, change: impl FnOnce(&mut T)) {
    // SAFETY: the caller's promise.
    unsafe {
        *table = Box::leak(Box::new(**table));
        change(&mut **table);
    }
}

#[test]
fn a_truncated_receive_fails_the_link_of_its_sender() {
    let mut ranks = job::<3>(|ofi| ofi.limits.messages.max_payload *= 2);
    for peer in [2, 1] {
        ranks[0].connect(Process(peer)).unwrap();
    }
    let len = ranks[1].capabilities().max_payload;
    send(&mut ranks[1], 0, len);
    expect_failure(&mut ranks, 1, "from host0 to host1: a receive failed");
    send(&mut ranks[2], 0, 8);
    assert!(matches!(next_event(&mut ranks), Event::Message(_)));
}

#[test]
fn a_completion_queue_that_breaks_fails_every_link() {
    unsafe extern "C" fn overrun(_: *mut fid_cq, _: *mut c_void, _: usize) -> isize {
        -(FI_EOVERRUN as isize)
    }
    let mut ranks = job::<3>(|ofi| {
        let _turn = ofi.endpoint.domain.turn.lock();
        let queue = ofi.endpoint.queue.0;
        // SAFETY: it is open, and the turn is held.
        unsafe { patch(&raw mut (*queue).ops, |it| it.read = Some(overrun)) };
    });
    for peer in [1, 2] {
        ranks[0].connect(Process(peer)).unwrap();
    }
    for peer in [1, 2] {
        expect_failure(&mut ranks, peer, "fi_cq_read: Queue has been overrun");
    }
    // A rank that knows no peer yet hears of it too.
    expect_failure(&mut ranks[1..], 1, "fi_cq_read");
}

#[test]
fn a_receive_that_cannot_be_posted_fails_the_link() {
    type Pointer = *mut c_void;
    unsafe extern "C" fn refuse(
        _: *mut fid_ep,
        _: Pointer,
        _: usize,
        _: Pointer,
        _: fi_addr_t,
        _: Pointer,
    ) -> isize {
        -(FI_EINVAL as isize)
    }
    let mut ranks = job::<2>(|ofi| {
        let _turn = ofi.endpoint.domain.turn.lock();
        let endpoint = ofi.endpoint.endpoint.0;
        // SAFETY: it is open, and the turn is held.
        unsafe { patch(&raw mut (*endpoint).msg, |it| it.recv = Some(refuse)) };
    });
    send(&mut ranks[1], 0, 8);
    assert!(matches!(next_event(&mut ranks), Event::Message(_)));
    expect_failure(&mut ranks, 1, "fi_recv: Invalid argument");
}

#[test]
fn a_peer_that_does_not_answer_is_given_up() {
    let [mut caller, _mute] = job(|ofi| ofi.answerer = None);
    send(&mut caller, 1, 8);
    expect_failure(&mut [caller], 1, "host0 to host1: no connection in 1 s");
}
