//! The message protocols over the in-process transport, in every combination of its abilities.

use std::rc::Rc;

use weft_core::sim::{Options, Sim};
use weft_core::{Comm, ErrorClass, Mode, Peer, Process, RequestId, Status, settings::Bytes};
use weft_datatype::{Basic, Buffer, Constructor, Datatype};
use weft_transport::in_process::Fabric;

const GAP: u8 = 0xee;

/// The memory of one message: its bytes side by side, or each with a gap after it.
struct Memory {
    bytes: Vec<u8>,
    stride: usize,
}

impl Memory {
    fn new(len: usize, gaps: bool) -> Self {
        let stride = 1 + usize::from(gaps);
        let bytes = vec![GAP; len * stride];
        Self { bytes, stride }
    }

    fn filled(mut self, seed: u64, len: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let places = self.bytes.iter_mut().step_by(self.stride).take(len);
        places.for_each(|byte| *byte = random.u8(..));
        self
    }

    fn buffer(&mut self) -> Buffer {
        let spaced = Datatype::new(Constructor::Resized {
            old: Datatype::basic(Basic::Byte),
            lb: 0,
            extent: self.stride as i64,
        });
        let spaced = spaced.unwrap();
        spaced.commit();
        Buffer::new(
            self.bytes.as_mut_ptr(),
            self.bytes.len() / self.stride,
            &spaced,
        )
        .unwrap()
    }
}

fn send(world: &Rc<Comm>, data: &mut Memory, dest: u32, tag: i32, mode: Mode) -> RequestId {
    // SAFETY: each test keeps its memory until the request completes.
    unsafe { world.start_send(data.buffer(), Peer::Rank(dest as i32), tag, mode) }.unwrap()
}

fn receive(world: &Rc<Comm>, place: &mut Memory, source: u32, tag: Option<i32>) -> RequestId {
    // SAFETY: each test keeps its memory until the request completes.
    unsafe { world.start_receive(place.buffer(), Peer::Rank(source as i32), tag) }.unwrap()
}

async fn finish(world: &Comm, id: RequestId) -> Status {
    world.engine().completion(id).await.unwrap()
}

async fn pause(world: &Comm, turns: u32) {
    let mut turns = 0..turns;
    world.engine().until(|| turns.next().is_none()).await;
}

/// Jobs whose links are narrow, and whose ranks run out of room in half of them.
fn jobs(ranks: u32) -> impl Iterator<Item = Sim> {
    (0..8).map(move |variant| {
        let mut sim = Sim::new(ranks);
        sim.fabric = Options {
            capacity: 3,
            max_payload: 4096,
            bulk: variant & 1 != 0,
            remote_memory: variant & 2 != 0,
            ..Options::default()
        };
        if variant & 4 != 0 {
            sim.settings.unexpected_limit = Bytes(10_000);
        }
        sim.seeded(variant)
    })
}

/// Every rank sends `rounds` messages to each of the next `fan` ranks, all drawn from a seed.
async fn exchange_at_random(world: Rc<Comm>, fan: u32, rounds: u64) {
    let (me, size) = (world.rank(), world.size());
    let seed = |from: u32, to: u32, round| u64::from(from * size + to) * rounds + round;
    let draw = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let len = match random.u8(..8) {
            0 => random.usize(..20),
            1 => random.usize(4096 - 14..4096 + 2),
            2 => random.usize(..20_000),
            _ => random.usize(2000..4000),
        };
        (
            len,
            random.u8(..4) == 0,
            random.u8(..4) == 0,
            random.u8(..8) == 0,
        )
    };
    let (mut sends, mut receives) = (Vec::new(), Vec::new());
    for (round, step) in (0..rounds).flat_map(|round| (0..fan).map(move |step| (round, step))) {
        let to = (me + step) % size;
        let (len, gaps, _, synchronous) = draw(seed(me, to, round));
        let mut data = Memory::new(len, gaps).filled(seed(me, to, round), len);
        let mode = [Mode::Standard, Mode::Synchronous][usize::from(synchronous)];
        sends.push((send(&world, &mut data, to, round as i32, mode), data));
    }
    // Some ranks post before the messages come, and some long after.
    pause(&world, me % 2 * 1500).await;
    for (round, step) in (0..rounds).flat_map(|round| (0..fan).map(move |step| (round, step))) {
        let from = (me + size - step) % size;
        let (len, _, gaps, _) = draw(seed(from, me, round));
        let mut place = Memory::new(len + 3, gaps);
        let expected = Memory::new(len + 3, gaps).filled(seed(from, me, round), len);
        let id = receive(&world, &mut place, from, None);
        receives.push((
            id,
            place,
            expected,
            (Peer::Rank(from as i32), Some(round as i32), len),
        ));
    }
    for (id, place, expected, envelope) in receives {
        let status = finish(&world, id).await;
        assert_eq!((status.source, status.tag, status.bytes), envelope);
        assert!(place.bytes == expected.bytes);
    }
    for (id, _data) in sends {
        finish(&world, id).await;
    }
}

#[test]
fn messages_arrive_whole_and_in_order() {
    for sim in jobs(2) {
        sim.run(async |world| exchange_at_random(world, 2, 400).await);
    }
}

#[test]
fn hundreds_of_ranks_exchange_messages() {
    let sim = Sim::new(300).seeded(1);
    sim.run(async |world| exchange_at_random(world, 4, 2).await);
}

#[test]
fn a_truncated_message_fills_the_buffer_and_completes_its_send() {
    for sim in jobs(2) {
        sim.run(async |world| {
            for (len, room) in [(10, 9), (10, 0), (9000, 0), (9000, 100), (9000, 8999)] {
                if world.rank() == 0 {
                    let mut data = Memory::new(len, false).filled(1, len);
                    finish(&world, send(&world, &mut data, 1, 7, Mode::Standard)).await;
                    continue;
                }
                let mut place = Memory::new(room, false);
                let id = receive(&world, &mut place, 0, None);
                let error = world.engine().completion(id).await.unwrap_err();
                assert_eq!(error.class(), ErrorClass::Truncate);
                assert!(place.bytes == Memory::new(room, false).filled(1, room).bytes);
            }
        });
    }
}

#[test]
fn a_full_receiver_leaves_payloads_with_the_sender_and_still_matches_later_messages() {
    let mut sim = Sim::new(2);
    sim.settings.unexpected_limit = Bytes(1 << 20);
    let fabric = Fabric::new(2, sim.fabric);
    sim.run_on(&fabric, async |world| {
        let mut memory = Memory::new(1024, false).filled(1, 1024);
        let tags = || std::iter::repeat_n(0, 20_000);
        if world.rank() == 0 {
            let sends = tags()
                .chain([1])
                .map(|tag| send(&world, &mut memory, 1, tag, Mode::Standard));
            for id in sends.collect::<Vec<_>>() {
                finish(&world, id).await;
            }
            return;
        }
        finish(&world, receive(&world, &mut memory, 0, Some(1))).await;
        // The limit and a window and a half of payloads, and twelve bytes for each offer.
        assert!(fabric.traffic(Process(0)).bytes < (5 << 19) + 20_000 * 12);
        for tag in tags() {
            let status = finish(&world, receive(&world, &mut memory, 0, Some(tag))).await;
            assert_eq!(status.bytes, 1024);
        }
    });
}

#[test]
fn a_cancelled_send_is_either_withdrawn_or_received() {
    for sim in jobs(2) {
        let outcome = sim.run(async |world| {
            let mut memory = Memory::new(9000, false);
            let mut arrived = Vec::new();
            for tag in 0..40 {
                let id = match world.rank() {
                    0 => send(&world, &mut memory, 1, tag, Mode::Standard),
                    _ => {
                        pause(&world, tag as u32).await;
                        receive(&world, &mut memory, 0, Some(tag))
                    }
                };
                pause(&world, [3, 100][world.rank() as usize]).await;
                world.engine().cancel(id).unwrap();
                arrived.push(!finish(&world, id).await.cancelled);
                let (other, mut nothing) = (1 - world.rank(), Memory::new(0, false));
                finish(
                    &world,
                    send(&world, &mut nothing, other, 99, Mode::Standard),
                )
                .await;
                finish(&world, receive(&world, &mut nothing, other, Some(99))).await;
            }
            arrived
        });
        assert_eq!(outcome.results[0], outcome.results[1]);
        assert!(outcome.results[0].contains(&true) && outcome.results[0].contains(&false));
    }
}

#[test]
fn a_lost_peer_fails_its_operations_and_no_others() {
    let sim = Sim::new(3);
    let fabric = Fabric::new(3, sim.fabric);
    sim.run_on(&fabric, async |world| {
        let mut memory = Memory::new(20_000, false);
        if world.rank() == 2 {
            finish(&world, send(&world, &mut memory, 0, 0, Mode::Standard)).await;
        } else if world.rank() == 0 {
            let start = |memory: &mut Memory| {
                [
                    send(&world, memory, 1, 0, Mode::Standard),
                    receive(&world, memory, 1, None),
                ]
            };
            let before = start(&mut memory);
            fabric.fail(Process(1), Process(0));
            pause(&world, 5).await;
            for id in before.into_iter().chain(start(&mut memory)) {
                let error = world.engine().completion(id).await.unwrap_err();
                assert_eq!(error.class(), ErrorClass::ProcAborted);
            }
            let status = finish(&world, receive(&world, &mut memory, 2, None)).await;
            assert_eq!(status.bytes, 20_000);
        }
    });
}
