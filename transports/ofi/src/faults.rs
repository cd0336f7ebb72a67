//! Faults of a real provider on loopback, and those that are put into its tables.

use std::cell::Cell;
use std::sync::Mutex;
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
type Pointer = *mut c_void;
type Sender =
    unsafe extern "C" fn(*mut fid_ep, *const c_void, usize, Pointer, fi_addr_t, Pointer) -> isize;

/// Opens a job, and lets `alter` change each rank.
fn job<const SIZE: usize>(alter: impl Fn(&mut Ofi)) -> [Rank; SIZE] {
    job_with(TIMEOUT, alter)
}

fn job_with<const SIZE: usize>(timeout: Duration, alter: impl Fn(&mut Ofi)) -> [Rank; SIZE] {
    let config = Config {
        job_size: SIZE as u32,
        spans_nodes: false,
        needs_rdma: false,
        choose_device: &|_| 0,
        timeout,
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
    // The sender has no link yet, and the bystander has.
    ranks[0].connect(Process(2)).unwrap();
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

#[test]
fn a_failed_receive_that_names_no_rank_fails_every_link() {
    let mut ranks = job::<3>(|ofi| {
        ofi.limits.messages.max_payload *= 2;
        ofi.receives.job_size = 1;
    });
    ranks[0].connect(Process(2)).unwrap();
    let len = ranks[1].capabilities().max_payload;
    send(&mut ranks[1], 0, len);
    expect_failure(&mut ranks, 2, "a receive failed");
}

thread_local! {
    static REAL_SEND: Cell<Option<Sender>> = const { Cell::new(None) };
    /// What this thread's sends return in place of reaching the provider.
    static SEND_CODE: Cell<Option<isize>> = const { Cell::new(None) };
}

fn obey_send_code(ofi: &mut Ofi) {
    unsafe extern "C" fn send(
        endpoint: *mut fid_ep,
        frame: *const c_void,
        len: usize,
        descriptor: Pointer,
        peer: fi_addr_t,
        context: Pointer,
    ) -> isize {
        let real = REAL_SEND.get().unwrap();
        // SAFETY: the arguments were meant for it.
        let pass_on = || unsafe { real(endpoint, frame, len, descriptor, peer, context) };
        SEND_CODE.get().unwrap_or_else(pass_on)
    }
    let _turn = ofi.endpoint.domain.turn.lock();
    let endpoint = ofi.endpoint.endpoint.0;
    // SAFETY: it is open, and the turn is held.
    unsafe {
        patch(&raw mut (*endpoint).msg, |it| {
            REAL_SEND.set(it.send.replace(send))
        })
    };
}

/// Two ranks, of which the second has had a message, and then has no credit for the next.
fn out_of_credit() -> [Rank; 2] {
    let mut ranks = job(obey_send_code);
    send(&mut ranks[1], 0, 8);
    assert!(matches!(next_event(&mut ranks), Event::Message(_)));
    SEND_CODE.set(Some(BUSY));
    send(&mut ranks[1], 0, 8);
    ranks
}

/// Polls a rank that has nothing to report, until `is_done`.
fn idle(rank: &mut Rank, mut is_done: impl FnMut(&mut Rank) -> bool) {
    let start = Instant::now();
    while !is_done(rank) {
        assert!(start.elapsed().as_secs() < 60, "it does not end");
        let event = rank.poll();
        assert!(event.is_none(), "{event:?}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn a_connected_peer_may_withhold_credit_past_the_time_limit() {
    let (mut ranks, start) = (out_of_credit(), Instant::now());
    idle(&mut ranks[1], |_| start.elapsed() > 2 * TIMEOUT);
    SEND_CODE.set(None);
    assert!(matches!(next_event(&mut ranks), Event::Message(_)));
}

#[test]
fn a_rank_that_leaves_gives_up_a_peer_for_which_all_is_refused() {
    idle(&mut out_of_credit()[1], |rank| rank.close());
}

#[test]
fn a_peer_that_does_not_answer_is_given_up_while_work_for_another_is_pending() {
    let [mut caller, _slow, _mute] = job(|ofi| {
        ofi.answerer = None;
        obey_send_code(ofi);
    });
    // Taken, and never finished.
    SEND_CODE.set(Some(0));
    send(&mut caller, 1, 8);
    SEND_CODE.set(None);
    send(&mut caller, 2, 8);
    expect_failure(&mut [caller], 2, "host0 to host2: no connection in 1 s");
}

#[test]
fn a_rank_that_computes_accepts_many_callers_at_once() {
    const CALLERS: usize = 16;
    let mut ranks = job_with::<{ CALLERS + 1 }>(4 * TIMEOUT, |_| ());
    for caller in &mut ranks[1..] {
        send(caller, 0, 8);
    }
    let start = Instant::now();
    while ranks.iter().any(|it| it.is_holding()) && start.elapsed() < 5 * TIMEOUT {
        for caller in &mut ranks[1..] {
            let event = caller.poll();
            assert!(event.is_none(), "{event:?}");
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    for _ in 0..CALLERS {
        assert!(matches!(next_event(&mut ranks), Event::Message(_)));
    }
}

/// Over TCP a few steps serve any number of callers, so the test above cannot show wasted ones.
#[test]
fn no_step_of_the_accepting_thread_comes_too_soon_for_rxm() {
    static STEPS: Mutex<Vec<Instant>> = Mutex::new(Vec::new());
    unsafe extern "C" fn note(_: *mut fid_cq, _: Pointer, count: usize) -> isize {
        STEPS
            .lock()
            .unwrap()
            .extend((count == 0).then(Instant::now));
        BUSY
    }
    let [mut rank] = job(|ofi| {
        let _turn = ofi.endpoint.domain.turn.lock();
        let queue = ofi.endpoint.queue.0;
        // SAFETY: it is open, and the turn is held.
        unsafe { patch(&raw mut (*queue).ops, |it| it.read = Some(note)) };
    });
    idle(&mut rank, |_| STEPS.lock().unwrap().len() >= 12);
    let steps = STEPS.lock().unwrap().clone();
    let is_spaced = |pair: &[Instant]| pair[1] - pair[0] > Duration::from_millis(10);
    assert!(steps.windows(2).all(is_spaced), "{steps:?}");
}
