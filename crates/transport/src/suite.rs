//! The tests that every transport must pass. [`contract_tests!`](crate::contract_tests) makes them.

use std::collections::VecDeque;
use std::os::fd::{BorrowedFd, RawFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

use crate::{Atomic, Event, Header, Link, Process, Span, Started, Token, Transport};

/// Defines the suite's tests, given a function from a number of ranks to a [`Bed`].
///
/// Given `@list`, it is the name and function of each, for a program that runs them itself.
#[macro_export]
macro_rules! contract_tests {
    (@list; $($test:ident)+) => {
        [$((stringify!($test), $crate::suite::$test as fn($crate::suite::MakeBed))),+]
    };
    ($bed:expr; $($test:ident)+) => {
        $(#[test] fn $test() { $crate::suite::$test(&$bed) })+
    };
    ($($form:tt)+) => {
        $crate::contract_tests! { $($form)+;
            every_length_arrives_whole random_traffic_keeps_its_order a_full_link_recovers
            a_busy_peer_starves_nobody a_message_wakes_a_sleeper bulk_goes_where_it_is_placed
            remote_memory_is_read_and_written shared_regions_outlive_their_maker }
    };
}

/// How long a test polls for something that must come before it fails.
const PATIENCE: Duration = Duration::from_secs(120);
/// More messages than any link holds.
const FLOOD: u32 = 10_000_000;
/// How often in a row a device's chores may wake a sleeper. More would keep it from resting.
const FALSE_ALARMS: usize = 20;

/// Endpoints of one job, all driven by the calling thread. Endpoint `i` is `Process(i)`.
pub struct Bed {
    pub endpoints: Vec<Box<dyn Transport>>,
    /// Lets time pass.
    pub tick: Box<dyn Fn()>,
    /// A device or a library works between the calls. Its acknowledgements and timers can wake a
    /// sleeper, and a link has room again only some time after its messages are received.
    pub has_chores: bool,
}

pub type MakeBed<'a> = &'a dyn Fn(u32) -> Bed;

/// A message, known by its sender, number and length.
type Sent = (usize, u32, usize);

fn header(number: u32) -> Header {
    Header {
        kind: (number % u32::from(Header::FIRST_PRIVATE_KIND)) as u8,
        tag: number,
        key: u64::from(number).wrapping_mul(0x9e37_79b9_7f4a_7c15),
    }
}

fn pattern(seed: u32, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed.into()).fill(&mut bytes);
    bytes
}

/// An item for each try, until [`PATIENCE`] has run out.
fn tries() -> impl Iterator<Item = ()> {
    let start = Instant::now();
    std::iter::repeat(()).take_while(move |()| start.elapsed() < PATIENCE)
}

fn rings_within(bell: RawFd, milliseconds: u64) -> bool {
    // SAFETY: the transport keeps the descriptor open while it is armed.
    let bell = unsafe { BorrowedFd::borrow_raw(bell) };
    let timeout = Timespec::try_from(Duration::from_millis(milliseconds)).unwrap();
    rustix::event::poll(&mut [PollFd::new(&bell, PollFlags::IN)], Some(&timeout)).unwrap() == 1
}

impl Bed {
    /// Lets time pass, and does for every endpoint what the core's helper thread would.
    fn step(&mut self) {
        (self.tick)();
        self.endpoints.iter_mut().for_each(|it| it.flush());
    }

    /// A network need not, since a rank always has shared memory.
    fn reaches(&mut self, from: usize, to: usize) -> bool {
        let refusal = self.endpoints[from].connect(Process(to as u32)).err();
        from != to || refusal.is_none_or(|it| it.kind() != std::io::ErrorKind::Unsupported)
    }

    fn link(&mut self, from: usize, to: usize) -> Link {
        self.endpoints[from].connect(Process(to as u32)).unwrap()
    }

    fn max_payload(&self) -> usize {
        self.endpoints[0].capabilities().max_payload
    }

    fn try_send(&mut self, to: usize, (from, number, len): Sent) -> bool {
        let (link, payload) = (self.link(from, to), pattern(number, len));
        // SAFETY: the transport provides `len` bytes.
        let mut fill = |out: *mut u8| unsafe { out.copy_from(payload.as_ptr(), len) };
        let sent = self.endpoints[from].send(link, header(number), len, &mut fill);
        sent.is_ok()
    }

    /// Sends on a link whose messages have all been received.
    fn send(&mut self, to: usize, message: Sent) {
        let mut tries = tries();
        while !self.try_send(to, message) {
            let may_clear = self.has_chores && tries.next().is_some();
            assert!(may_clear, "an empty link refuses {message:?}");
            self.step();
            assert!(self.endpoints[message.0].poll().is_none());
        }
    }

    /// Arms a rank that has no message, as a wait does, and gives its descriptor once it is silent.
    fn fall_asleep(&mut self, rank: usize) -> RawFd {
        for _ in 0..=if self.has_chores { FALSE_ALARMS } else { 0 } {
            let bell = self.endpoints[rank].arm();
            assert_eq!(self.try_receive(rank), None);
            if !rings_within(bell, 0) {
                return bell;
            }
            self.endpoints[rank].disarm();
        }
        panic!("the descriptor is readable with no work");
    }

    /// Checks the content of the next message, if there is one.
    fn try_receive(&mut self, rank: usize) -> Option<Sent> {
        self.step();
        let event = match self.endpoints[rank].poll()? {
            Event::Bulk { .. } => return self.try_receive(rank),
            event => event,
        };
        let Event::Message(message) = event else {
            panic!("{event:?} is not a message");
        };
        let number = message.header.tag;
        assert_eq!(message.header, header(number));
        // SAFETY: used before the release.
        assert!(unsafe { message.bytes() } == pattern(number, message.len));
        self.endpoints[rank].release();
        Some((message.from.0 as usize, number, message.len))
    }

    fn receive(&mut self, rank: usize) -> Sent {
        let received = tries().find_map(|()| self.try_receive(rank));
        received.expect("a message arrives")
    }

    fn next_event(&mut self, rank: usize) -> Event {
        let event = tries().find_map(|()| {
            self.step();
            self.endpoints[rank].poll()
        });
        event.expect("an event arrives")
    }

    fn await_token(&mut self, rank: usize, token: Token) {
        assert!(matches!(self.next_event(rank), Event::Done(done) if done == token));
    }

    fn complete(&mut self, started: Started, token: Token) {
        assert_ne!(started, Started::Refused);
        if started == Started::Pending {
            self.await_token(0, token);
        }
    }
}

pub fn every_length_arrives_whole(bed: MakeBed) {
    let mut bed = bed(2);
    let max = bed.max_payload();
    assert!(max >= 256);
    for len in (0..=256).chain([max / 2 + 1, max - 1, max]) {
        // Replies, runs in one direction and messages to oneself may all travel differently.
        for (from, to) in [(0, 1), (1, 0), (1, 0), (0, 0), (0, 1)] {
            let message = (from, len as u32, len);
            if bed.reaches(from, to) {
                bed.send(to, message);
                assert_eq!(bed.receive(to), message);
            }
        }
    }
}

pub fn random_traffic_keeps_its_order(bed: MakeBed) {
    for (seed, ranks) in [(1, 2), (2, 3), (3, 24)] {
        random_traffic(bed, seed, ranks, 100_000);
    }
}

/// One run of [`random_traffic_keeps_its_order`], for a bed that is too slow for all of it.
pub fn random_traffic(bed: MakeBed, seed: u64, ranks: usize, steps: u32) {
    let mut bed = bed(ranks as u32);
    let mut random = fastrand::Rng::with_seed(seed);
    // A network's longest messages would only make the test slow.
    let longest = bed.max_payload().min(48 << 10);
    let mut in_flight = vec![vec![VecDeque::new(); ranks]; ranks];
    for number in 0..steps {
        let (from, to) = (random.usize(..ranks), random.usize(..ranks));
        // Phases in which the links fill up alternate with phases in which they drain.
        let send_share = if (number / (steps / 20)).is_multiple_of(2) {
            70
        } else {
            30
        };
        if random.u8(..100) < send_share {
            let longest = [64, 64, 256, longest][random.usize(..4)];
            let message = (from, number, random.usize(..=longest));
            if bed.reaches(from, to) && bed.try_send(to, message) {
                in_flight[to][from].push_back(message);
            }
        } else if let Some(message) = bed.try_receive(to) {
            assert_eq!(in_flight[to][message.0].pop_front(), Some(message));
        }
    }
    for (to, senders) in in_flight.iter_mut().enumerate() {
        while senders.iter().any(|queue| !queue.is_empty()) {
            let message = bed.receive(to);
            assert_eq!(senders[message.0].pop_front(), Some(message));
        }
        assert_eq!(bed.try_receive(to), None);
    }
}

pub fn a_full_link_recovers(bed: MakeBed) {
    let mut bed = bed(2);
    for len in [0, 200, bed.max_payload()] {
        let refused = (0..FLOOD).find(|&number| !bed.try_send(1, (0, number, len)));
        for number in 0..refused.expect("a link is bounded") {
            assert_eq!(bed.receive(1), (0, number, len));
        }
        bed.send(1, (0, 7, len));
        assert_eq!(bed.receive(1), (0, 7, len));
    }
}

pub fn a_busy_peer_starves_nobody(bed: MakeBed) {
    let mut bed = bed(3);
    assert!(bed.try_send(0, (1, 0, 8)));
    assert_eq!(bed.receive(0), (1, 0, 8));
    assert!(bed.try_send(0, (2, 0, 8)));
    while bed.endpoints[2].is_holding() {
        bed.step();
    }
    let heard = (0..10_000).any(|number| {
        bed.try_send(0, (1, number, 8));
        bed.receive(0).0 == 2
    });
    assert!(heard);
}

pub fn a_message_wakes_a_sleeper(bed: MakeBed) {
    let mut bed = bed(2);
    for number in 0..3 {
        let bell = bed.fall_asleep(1);
        assert!(bed.try_send(1, (0, number, 8)));
        // The sender may need several steps to make its connection.
        assert!((0..3000).any(|_| {
            bed.endpoints[0].flush();
            rings_within(bell, 10)
        }));
        bed.endpoints[1].disarm();
        assert_eq!(bed.receive(1), (0, number, 8));
    }
}

pub fn bulk_goes_where_it_is_placed(bed: MakeBed) {
    let mut bed = bed(2);
    let (link, mut data) = (bed.link(0, 1), pattern(1, 10_000_003));
    let mut first_place = vec![0; data.len()];
    let Some(sender) = bed.endpoints[0].bulk() else {
        return;
    };
    // SAFETY: `data` outlives the wait for its token.
    unsafe { sender.send_bulk(link, header(5), data.as_ptr(), data.len(), Token(1)) }.unwrap();
    let moved_data = data.clone();
    let distance = |from: &[u8], to: &[u8]| to.as_ptr() as isize - from.as_ptr() as isize;
    let sender = bed.endpoints[0].bulk().unwrap();
    // SAFETY: so does the copy.
    unsafe { sender.relocate(link, Token(1), distance(&data, &moved_data)) };
    data.fill(0);
    let Event::Bulk { from, header, len } = bed.next_event(1) else {
        panic!("the transfer is announced first");
    };
    assert_eq!((from, header.tag, len), (Process(0), 5, data.len()));
    let back = bed.link(1, 0);
    let receiver = bed.endpoints[1].bulk().unwrap();
    // SAFETY: both places outlive the wait for the token.
    let place = unsafe {
        receiver.place(first_place.as_mut_ptr(), Token(2));
        let place = first_place.clone();
        receiver.relocate(back, Token(2), distance(&first_place, &place));
        place
    };
    bed.await_token(1, Token(2));
    bed.await_token(0, Token(1));
    assert!(place == moved_data);
}

pub fn remote_memory_is_read_and_written(bed: MakeBed) {
    let mut bed = bed(2);
    let (link, token) = (bed.link(0, 1), Token(9));
    for words in [1, 1000, 1_000_003] {
        let mut theirs = vec![0u64; words];
        let Some(owner) = bed.endpoints[1].remote_memory() else {
            return;
        };
        let len = words * 8;
        let remote = owner.register(theirs.as_mut_ptr().cast(), len).unwrap();
        let (written, mut read, mut old) = (pattern(3, len), vec![0; len], 0);
        // SAFETY: every buffer outlives the completion of its operation.
        unsafe {
            let memory = bed.endpoints[0].remote_memory().unwrap();
            let started = memory.put(link, Span::new(written.as_ptr(), len), remote, token);
            bed.complete(started, token);
            assert!(bytemuck::cast_slice::<_, u8>(&theirs) == written);

            let memory = bed.endpoints[0].remote_memory().unwrap();
            let started = memory.get(link, remote, Span::new(read.as_mut_ptr(), len), token);
            bed.complete(started, token);
            assert!(read == written);

            let first = theirs[0];
            let swap_if = |expected, new| Atomic::CompareAndSwap { expected, new };
            for (operation, before, after) in [
                (Atomic::Swap(5), first, 5),
                (Atomic::Add(2), 5, 7),
                (swap_if(6, 1), 7, 7),
                (swap_if(7, 1), 7, 1),
            ] {
                let memory = bed.endpoints[0].remote_memory().unwrap();
                let started = memory.atomic(link, operation, remote, &raw mut old, token);
                if started == Started::Refused {
                    break;
                }
                bed.complete(started, token);
                assert_eq!((old, theirs[0]), (before, after));
            }
        }
        bed.endpoints[1].remote_memory().unwrap().deregister(remote);
    }
}

pub fn shared_regions_outlive_their_maker(bed: MakeBed) {
    let mut bed = bed(2);
    // The later rounds may reuse the pages of the first, and must find them zeroed.
    for maker in [0, 1, 0] {
        let Some(memory) = bed.endpoints[maker].shared_memory() else {
            return;
        };
        let made = memory.allocate(10_000).unwrap();
        let memory = bed.endpoints[1 - maker].shared_memory().unwrap();
        let mapped = memory.map(made.name()).unwrap();
        assert_eq!(
            (mapped.size(), mapped.as_ptr() as usize % 4096),
            (10_000, 0)
        );
        // SAFETY: both mappings are 10,000 bytes long and alive where they are used.
        unsafe {
            assert_eq!(
                std::slice::from_raw_parts(made.as_ptr(), 10_000),
                [0; 10_000]
            );
            made.as_ptr().write_bytes(7, 10_000);
            drop(made);
            assert_eq!(
                std::slice::from_raw_parts(mapped.as_ptr(), 10_000),
                [7; 10_000]
            );
        }
    }
}
