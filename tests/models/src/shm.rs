//! The whole shared-memory transport, on a real node file and with real doorbells.

#[allow(dead_code, reason = "the models use a part of it")]
#[path = "../../../transports/shm/src/assist.rs"]
mod assist;

use std::model::{Plain, check, spawn};
use std::os::fd::{BorrowedFd, RawFd};
use std::rc::Rc;

use assist::{Claims, Plea};
use rustix::fs::{MemfdFlags, memfd_create};
use weft_shm::{Config, Shm};
use weft_transport::{Direction, Event, Header, Process, Transport};

use crate::engine::spin_until;

/// The rings of a large node are short.
const LOCAL_SIZE: u32 = 256;
const SHORT: usize = 16;
/// Payloads that lie inside a cell, beside the shuttle or the ring, and on pallets.
const LENGTHS: [usize; 3] = [SHORT, 2000, 4096];
/// A cell's first word may hold a length, so the data comes after that.
const DATA: usize = 8;

fn open<const N: usize>(ranks: [u32; N]) -> [Shm; N] {
    let memory = memfd_create("model", MemfdFlags::CLOEXEC).unwrap();
    ranks.map(|rank| {
        let config = Config {
            memory: memory.try_clone().unwrap(),
            me: Process(rank),
            local_size: LOCAL_SIZE,
            local_rank_of: Box::new(|process| process.0),
            launcher_pid: None,
            single_copy: false,
            crowded: false,
        };
        Shm::open(config).unwrap()
    })
}

fn try_send(shm: &mut Shm, to: u32, number: u32, len: usize) -> bool {
    let link = shm.connect(Process(to)).unwrap();
    let (kind, tag, key) = (0, number, len as u64);
    // SAFETY: the models put nothing else into payloads.
    let fill = |payload: *mut u8| unsafe { Plain::at(payload.add(DATA)) }.set(number.into());
    shm.send_with(link, Header { kind, tag, key }, len, fill)
        .is_ok()
}

fn send(shm: &mut Shm, to: u32, number: u32, len: usize) {
    spin_until(|| try_send(shm, to, number, len));
}

/// The number of the next message, which must be whole.
fn try_receive(shm: &mut Shm) -> Option<u32> {
    let Event::Message(message) = shm.poll()? else {
        panic!("a peer failed");
    };
    let Header { tag, key, .. } = message.header;
    // SAFETY: as in `try_send`.
    let data = unsafe { Plain::at(message.payload.add(DATA)) }.get();
    assert_eq!((data, message.len as u64), (tag.into(), key));
    shm.release();
    Some(tag)
}

fn receive(shm: &mut Shm) -> u32 {
    loop {
        match try_receive(shm) {
            Some(number) => return number,
            None => std::thread::yield_now(),
        }
    }
}

/// Two ranks that already poll each other. The lower holds the shuttle.
fn acquainted() -> [Shm; 2] {
    let [mut lower, mut upper] = open([0, 1]);
    send(&mut lower, 1, 0, SHORT);
    receive(&mut upper);
    send(&mut upper, 0, 0, SHORT);
    receive(&mut lower);
    [lower, upper]
}

pub fn ring_and_shuttle_keep_one_order() {
    for len in LENGTHS {
        check(move || {
            let [mut lower, mut upper] = acquainted();
            let upper = spawn(move || {
                send(&mut upper, 0, 1, len);
                assert_eq!(receive(&mut upper), 1);
                send(&mut upper, 0, 2, len);
                assert_eq!([(); 2].map(|()| receive(&mut upper)), [2, 3]);
            });
            send(&mut lower, 1, 1, len);
            send(&mut lower, 1, 2, len);
            assert_eq!([(); 2].map(|()| receive(&mut lower)), [1, 2]);
            send(&mut lower, 1, 3, len);
            upper.join();
        });
    }
}

pub fn a_full_ring_is_written_only_where_it_was_read() {
    for &len in &LENGTHS[..2] {
        check(move || {
            let [mut receiver, mut sender] = acquainted();
            let fits = |&number: &u32| try_send(&mut sender, 0, number, len);
            let sent = (0..).take_while(fits).count() as u32;
            let sender =
                spawn(move || (sent..sent + 2).for_each(|it| send(&mut sender, 0, it, len)));
            assert_eq!([(); 2].map(|()| receive(&mut receiver)), [0, 1]);
            sender.join();
            (2..sent + 2).for_each(|number| assert_eq!(receive(&mut receiver), number));
        });
    }
}

pub fn ranks_that_call_each_other_at_once_share_one_channel() {
    check(|| {
        let [mut lower, mut upper] = open([0, 1]);
        let upper = spawn(move || {
            send(&mut upper, 0, 1, SHORT);
            upper
        });
        send(&mut lower, 1, 2, SHORT);
        let mut upper = upper.join();
        assert_eq!(
            [&mut lower, &mut upper].map(try_receive),
            [Some(1), Some(2)]
        );
    });
}

/// The second caller has its bit in the first's word, or in another.
pub fn no_callers_bit_is_lost() {
    for second in [2, 70] {
        check(move || {
            let [mut receiver, mut early, mut late] = open([0, 1, second]);
            send(&mut early, 0, 1, SHORT);
            let late = spawn(move || send(&mut late, 0, second, SHORT));
            let mut numbers = [(); 2].map(|()| receive(&mut receiver));
            numbers.sort_unstable();
            assert_eq!(numbers, [1, second]);
            late.join();
        });
    }
}

fn rings(bell: RawFd) -> usize {
    // SAFETY: each caller's rank keeps its bell open.
    let bell = unsafe { BorrowedFd::borrow_raw(bell) };
    std::iter::from_fn(|| rustix::io::read(bell, &mut [0; 1]).ok()).count()
}

pub fn a_sleeper_is_woken_once() {
    check(|| {
        let [mut sleeper, mut first, mut second] = open([0, 1, 2]);
        let bell = sleeper.arm();
        let second = spawn(move || send(&mut second, 0, 2, SHORT));
        send(&mut first, 0, 1, SHORT);
        second.join();
        assert_eq!(rings(bell), 1);
    });
}

/// Senders have no fence, so one may miss both that its channel is no longer polled and that the
/// rank sleeps. Sleeps are timed for that reason, and the next must find the message.
pub fn a_message_that_races_with_sleep_is_found_by_the_next_look() {
    check(|| {
        let [mut sleeper, mut oldest, others @ ..] =
            open::<18>(std::array::from_fn(|it| it as u32));
        let mut others = others;
        for sender in [&mut oldest].into_iter().chain(&mut others) {
            send(sender, 0, 0, SHORT);
            receive(&mut sleeper);
        }
        let sender = spawn(move || {
            send(&mut oldest, 0, 1, SHORT);
            oldest
        });
        let mut look = || {
            sleeper.arm();
            try_receive(&mut sleeper)
        };
        let (early, mut oldest) = (look(), sender.join());
        assert_eq!(early.or_else(look), Some(1));
        send(&mut oldest, 0, 2, SHORT);
        assert_eq!(try_receive(&mut sleeper), Some(2));
    });
}

/// The owner may also come so late that the asker has begun its next copy.
pub fn each_chunk_of_a_shared_copy_is_copied_once() {
    const CHUNK: usize = 1 << 20;
    let plea = |ticket| Plea {
        in_owner: 0,
        in_asker: 0,
        len: 4 * CHUNK,
        head_start: 0,
        direction: Direction::Read,
        ticket,
    };
    check(move || {
        // SAFETY: claims start as zeros.
        let claims: Rc<Claims> = Rc::new(unsafe { std::mem::zeroed() });
        let copies: Rc<[[Plain; 4]; 2]> = Rc::default();
        let copier = |ticket: u32| {
            let copies = copies.clone();
            move |range: std::ops::Range<usize>| {
                copies[ticket as usize][range.start / CHUNK].bump();
                true
            }
        };
        claims.open(&plea(0));
        let (same, copy) = (claims.clone(), copier(0));
        let owner = spawn(move || same.help(&plea(0), copy));
        for ticket in [0, 1] {
            assert!(claims.lead(&plea(ticket), copier(ticket)).is_whole);
            assert_eq!(copies[ticket as usize].each_ref().map(Plain::get), [1; 4]);
            claims.open(&plea(ticket + 1));
        }
        owner.join();
    });
}
