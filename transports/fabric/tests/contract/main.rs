//! The contract's suite over a library that takes every liberty that a real one may: it is often
//! busy, delivers out of order, moves few bytes at a time, and forgets long keys.

mod fuzz;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::io;
use std::rc::Rc;

use weft_fabric::{Driver, Exposure, Fabric, Head, Limits, Operation, Posted, Report, Sleep, Work};
use weft_transport::suite::Bed;
use weft_transport::{
    Atomic, Capabilities, Event, Header, Link, Opened, Process, Remote, Span, Started, Token,
};

const LONGEST_TRANSFER: usize = 70_001;
const LONG_KEY: &[u8] = b"more than sixty-four bits";

/// The frames that have reached each rank. None once it has shut down.
type Wire = Rc<RefCell<Vec<Option<Vec<Vec<u8>>>>>>;

struct Wayward {
    wire: Wire,
    me: usize,
    peers: HashMap<u32, usize>,
    pending: Vec<*mut Operation<()>>,
    lent: HashMap<usize, Vec<u8>>,
    known_keys: HashSet<u64>,
    random: fastrand::Rng,
}

impl Wayward {
    /// # Safety
    /// The operation's memory is valid at both ends.
    unsafe fn perform(
        &mut self,
        Operation {
            link, work, local, ..
        }: &Operation<()>,
    ) -> io::Result<()> {
        let (own, len) = (local.address as *mut u8, local.len);
        // SAFETY: the caller's promise.
        unsafe {
            match *work {
                Work::Send => {
                    let frame = std::slice::from_raw_parts(own, len).to_vec();
                    let inbox = &mut self.wire.borrow_mut()[self.peers[&link.0]];
                    inbox.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.push(frame);
                }
                Work::Get(from) => own.copy_from(from.address as _, len),
                Work::Put(to) => own.copy_to(to.address as _, len),
                Work::Atomic(atomic, word) => {
                    let word = word.address as *mut u64;
                    own.cast::<u64>().add(2).write(word.replace(match atomic {
                        Atomic::Add(addend) => *word + addend,
                        Atomic::CompareAndSwap { expected, .. } if expected != *word => *word,
                        Atomic::Swap(new) | Atomic::CompareAndSwap { new, .. } => new,
                    }));
                }
            }
        }
        Ok(())
    }
}

impl Driver for Wayward {
    type Hold = ();

    const NAME: &str = "wayward";

    fn limits(&self) -> Limits {
        Limits {
            messages: Capabilities {
                max_payload: 3000,
                eager_limit: 3000,
                fragment: 3000,
            },
            max_transfer: LONGEST_TRANSFER,
            has_atomics: true,
            is_software: true,
        }
    }

    fn connect(&mut self, link: Link, address: &[u8]) -> io::Result<()> {
        self.peers.insert(link.0, address[0].into());
        Ok(())
    }

    fn adopt_buffers(&mut self, _buffers: Span) -> io::Result<usize> {
        Ok(0)
    }

    unsafe fn post(&mut self, pointer: *mut Operation<()>) -> io::Result<Posted> {
        // SAFETY: the caller's promise.
        let operation = unsafe { &*pointer };
        assert!(operation.local.len <= LONGEST_TRANSFER);
        if let Work::Get(remote) | Work::Put(remote) | Work::Atomic(_, remote) = operation.work
            && !self.known_keys.contains(&remote.key)
        {
            return Ok(Posted::NeedsKey(remote.key));
        }
        if self.random.u8(..4) == 0 {
            return Ok(Posted::Busy);
        }
        self.pending.push(pointer);
        Ok(Posted::Pending)
    }

    fn progress(&mut self, reports: &mut Vec<Report<()>>) {
        self.random.shuffle(&mut self.pending);
        for pointer in self.pending.split_off(self.pending.len() / 2) {
            // SAFETY: it is pending, and the suite keeps its memory.
            let outcome = unsafe { self.perform(&*pointer) };
            reports.push(Report::Finished(pointer, outcome));
        }
        for frame in self.wire.borrow_mut()[self.me].replace(Vec::new()).unwrap() {
            let (head, payload) = frame.split_at(Head::SIZE);
            let receipt = frame.as_ptr() as usize;
            reports.push(Report::Arrived {
                head: bytemuck::pod_read_unaligned(head),
                payload: Span::new(payload.as_ptr(), payload.len()),
                receipt,
            });
            self.lent.insert(receipt, frame);
        }
        if self.random.u8(..16) == 0 {
            self.known_keys.clear();
        }
    }

    fn release(&mut self, receipt: usize) {
        self.lent.remove(&receipt).expect("it is released once");
    }

    fn expose(&mut self, memory: Span, _exposure: Exposure) -> Option<Remote> {
        let (address, key) = (memory.address as u64, self.random.u64(..));
        Some(Remote { address, key })
    }

    fn withdraw(&mut self, _registration: Remote) {}

    fn long_key(&self, _key: u64) -> Option<&[u8]> {
        Some(LONG_KEY)
    }

    fn learn_key(&mut self, _link: Link, key: u64, long_key: &[u8]) -> io::Result<()> {
        assert_eq!(long_key, LONG_KEY);
        self.known_keys.insert(key);
        Ok(())
    }

    fn arm(&mut self) -> Sleep {
        Sleep::Briefly
    }

    fn disconnect(&mut self, _link: Link) {}

    fn shut_down(&mut self) {
        assert!(self.lent.is_empty(), "every frame is released");
        self.wire.borrow_mut()[self.me] = None;
    }
}

fn bed(size: u32) -> Bed {
    bed_on(&Wire::default(), size)
}

fn bed_on(wire: &Wire, size: u32) -> Bed {
    weft_fabric::testing::bed(size, || {
        let me = wire.borrow().len();
        wire.borrow_mut().push(Some(Vec::new()));
        Ok(Opened {
            address: vec![me as u8],
            description: String::new(),
            start: Fabric::prepare(Wayward {
                wire: wire.clone(),
                me,
                peers: HashMap::new(),
                pending: Vec::new(),
                lent: HashMap::new(),
                known_keys: HashSet::new(),
                random: fastrand::Rng::with_seed(me as u64),
            })?,
        })
    })
}

weft_transport::contract_tests!(bed;
    every_length_arrives_whole random_traffic_keeps_its_order a_full_link_recovers
    a_busy_peer_starves_nobody remote_memory_is_read_and_written);

#[test]
fn a_rank_closes_only_when_its_peer_has_all_and_closes_too() {
    let [mut sender, mut receiver] = bed(2).endpoints.try_into().ok().unwrap();
    let link = sender.connect(Process(1)).unwrap();
    for tag in 0..100 {
        let (kind, key) = (0, 0);
        let sent = sender.send_bytes(link, Header { kind, tag, key }, b"farewell");
        sent.unwrap();
    }
    let mut tags = Vec::new();
    for _ in 0..1000 {
        assert!(!sender.close() && sender.poll().is_none());
        if let Some(Event::Message(message)) = receiver.poll() {
            tags.push(message.header.tag);
            receiver.release();
        }
    }
    assert_eq!(tags, Vec::from_iter(0..100));
    assert!((0..1000).any(|_| {
        assert!(sender.poll().is_none() && receiver.poll().is_none());
        sender.close() & receiver.close()
    }));
}

#[test]
fn a_rank_stops_waiting_for_a_peer_that_has_gone_without_a_word() {
    let [mut sender, mut receiver] = bed(2).endpoints.try_into().ok().unwrap();
    let (link, (kind, tag, key)) = (sender.connect(Process(1)).unwrap(), (0, 0, 0));
    let sent = sender.send_bytes(link, Header { kind, tag, key }, b"unread");
    sent.unwrap();
    let mut closes = || sender.poll().is_none() && sender.close();
    assert!(!(0..100).any(|_| closes()));
    assert!(receiver.close());
    assert!((0..1000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        closes()
    }));
}

#[test]
fn a_get_leaves_its_buffer_alone_once_its_link_is_given_up() {
    let source = vec![1u8; 3 * LONGEST_TRANSFER];
    for turns in 0..30 {
        let [mut reader, mut owner] = bed(2).endpoints.try_into().ok().unwrap();
        let mut buffer = vec![0u8; source.len()];
        let memory = owner.remote_memory().unwrap();
        let from = memory.lend(source.as_ptr(), source.len()).unwrap();
        let link = reader.connect(Process(1)).unwrap();
        let to = Span::new(buffer.as_mut_ptr(), buffer.len());
        let memory = reader.remote_memory().unwrap();
        // SAFETY: both buffers outlast the last poll.
        let started = unsafe { memory.get(link, from, to, Token(0)) };
        assert_eq!(started, Started::Pending);
        for _ in 0..turns {
            owner.poll();
            reader.poll();
        }
        reader.disconnect(link);
        buffer.fill(0);
        for _ in 0..30 {
            reader.poll();
        }
        assert!(!buffer.contains(&1), "after {turns} turns");
    }
}
