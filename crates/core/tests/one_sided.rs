//! Windows on simulated jobs, over every mix of nodes and of a transport's abilities.

use std::cell::Cell;
use std::rc::Rc;

use weft_core::sim::{Options, Sim};
use weft_core::{
    Comm, ErrorClass, FenceAssertions, Flush, Issued, LockKind, Place, Update, Window,
};
use weft_datatype::{Basic, Buffer, Builtin, Constructor, Datatype};

const WORD: usize = size_of::<i64>();

/// Jobs on one node, on several with several ranks each, and with a node for each rank.
fn jobs(ranks: u32) -> impl Iterator<Item = Sim> {
    (0..12).map(move |seed| {
        let mut sim = Sim::new(ranks).seeded(seed);
        sim.node_of = Rc::new(move |rank| rank / [ranks, 2, 1][seed as usize % 3]);
        let (remote_memory, max_payload) = (seed % 2 == 0, if seed < 6 { 256 } else { 4000 });
        sim.fabric = Options {
            remote_memory,
            max_payload,
            capacity: 2,
            ..sim.fabric
        };
        sim
    })
}

/// A zeroed window of 64-bit words, with the memory that it may have been created over.
struct Words {
    window: Rc<Window>,
    _memory: Vec<i64>,
}

impl Words {
    async fn new(world: &Rc<Comm>, len: usize, allocated: bool) -> Self {
        let mut memory = vec![0; len];
        let window = match allocated {
            true => Window::allocate(world, len * WORD, WORD, 1).await,
            // SAFETY: the memory is dropped after the window.
            false => unsafe {
                Window::create(world, memory.as_mut_ptr().cast(), len * WORD, WORD).await
            },
        };
        Self {
            window: window.unwrap(),
            _memory: memory,
        }
    }

    async fn read(&self, rank: u32, index: usize) -> i64 {
        let mut value = [0];
        // SAFETY: the flush ends the operation while `value` lives.
        let _ = unsafe {
            self.window
                .get(buffer(&mut value), place(rank, index, 1, 1))
        }
        .unwrap();
        self.window.flush(rank, Flush::Local).await.unwrap();
        value[0]
    }

    async fn write(&self, rank: u32, index: usize, value: i64) {
        let mut value = [value];
        // SAFETY: as above.
        let _ = unsafe {
            self.window
                .put(buffer(&mut value), place(rank, index, 1, 1))
        }
        .unwrap();
        self.window.flush(rank, Flush::Remote).await.unwrap();
    }
}

fn buffer(words: &mut [i64]) -> Buffer {
    Buffer::bytes(words.as_mut_ptr().cast(), size_of_val(words))
}

fn place(rank: u32, first: usize, count: usize, stride: usize) -> Place {
    let (old, extent) = (Datatype::basic(Basic::Int64), (stride * WORD) as i64);
    let spaced = Datatype::new(Constructor::Resized { old, lb: 0, extent }).unwrap();
    spaced.commit();
    let layout = Buffer::new(std::ptr::null(), count, &spaced).unwrap();
    Place {
        rank,
        displacement: first as isize,
        layout,
    }
}

/// Each origin has a part of every target to itself, and keeps a model of it.
#[test]
fn random_operations_match_a_model() {
    const PART: usize = 700;
    const RANKS: u32 = 4;
    for (sim, allocated) in jobs(RANKS).flat_map(|sim| [(sim.clone(), false), (sim, true)]) {
        sim.run(async |world| {
            let words = Words::new(&world, PART * RANKS as usize, allocated).await;
            let window = &words.window;
            let mut random =
                fastrand::Rng::with_seed(sim.fabric.seed * 100 + u64::from(world.rank()));
            let mut model = [[0i64; PART]; RANKS as usize];
            window.lock_all(false).await.unwrap();
            for _ in 0..30 {
                // Only accumulates are ordered, so a put or a get is alone between two flushes.
                let kind = random.u8(..4);
                let mut pending = Vec::new();
                for _ in 0..if kind < 2 { 1 } else { 12 } {
                    let (rank, stride) = (random.u32(..RANKS), random.usize(1..3));
                    let count = random.usize(1..PART / 2) >> random.u8(..8);
                    let first = random.usize(..=PART - count * stride);
                    let target = place(rank, world.rank() as usize * PART + first, count, stride);
                    let mut data = Vec::from_iter((0..count).map(|_| random.i64(-99..99)));
                    let (mut result, mut expected) = (vec![0; count], Vec::new());
                    for (word, new) in model[rank as usize][first..]
                        .iter_mut()
                        .step_by(stride)
                        .zip(&data)
                    {
                        expected.push(if kind % 2 == 1 { *word } else { 0 });
                        *word = [*new, *word, *word + new, *word + new][usize::from(kind)];
                    }
                    let sum = Update::new(Builtin::Sum, Basic::Int64).unwrap();
                    let (source, sink) = (buffer(&mut data), buffer(&mut result));
                    // SAFETY: `pending` keeps both vectors until the flush.
                    let issued = unsafe {
                        match kind {
                            0 => window.put(source, target),
                            1 => window.get(sink, target),
                            _ => {
                                window.accumulate(sum, source, (kind == 3).then_some(sink), target)
                            }
                        }
                    };
                    if issued.unwrap() == Issued::Complete {
                        assert_eq!(result, expected);
                        data.fill(-1);
                    }
                    pending.push((data, result, expected));
                }
                window.flush_all(Flush::Remote).await.unwrap();
                pending
                    .iter()
                    .for_each(|(_, result, expected)| assert_eq!(result, expected));
            }
            for (rank, expected) in (0..).zip(model) {
                let mut part = [0; PART];
                let target = place(rank, world.rank() as usize * PART, PART, 1);
                // SAFETY: the flush ends the operation while `part` lives.
                let _ = unsafe { window.get(buffer(&mut part), target) }.unwrap();
                window.flush(rank, Flush::Local).await.unwrap();
                assert_eq!(part, expected);
            }
            window.unlock_all().await.unwrap();
            window.free().await.unwrap();
        });
    }
}

/// Writers take two locks in rank order while others lock all, which must neither overlap nor hang.
#[test]
fn locks_exclude_each_other_and_all_get_their_turn() {
    const RANKS: u32 = 6;
    for sim in jobs(RANKS) {
        let writes = [const { Cell::new(0) }; RANKS as usize];
        sim.run(async |world| {
            let words = Words::new(&world, 2, false).await;
            let window = &words.window;
            let mut random =
                fastrand::Rng::with_seed(sim.fabric.seed * 100 + u64::from(world.rank()));
            for _ in 0..25 {
                let low = random.u32(..RANKS - 1);
                let ranks = [low, random.u32(low + 1..RANKS)];
                let kind = random
                    .choice([None, Some(LockKind::Shared), Some(LockKind::Exclusive)])
                    .unwrap();
                match kind {
                    None => window.lock_all(false).await.unwrap(),
                    Some(kind) => {
                        for rank in ranks {
                            window.lock(rank, kind, false).await.unwrap();
                        }
                    }
                }
                for rank in ranks {
                    let count = words.read(rank, 0).await;
                    assert_eq!(
                        [words.read(rank, 1).await, writes[rank as usize].get()],
                        [count; 2]
                    );
                    if kind == Some(LockKind::Exclusive) {
                        words.write(rank, 0, count + 1).await;
                        words.write(rank, 1, count + 1).await;
                        writes[rank as usize].set(count + 1);
                    }
                }
                for rank in ranks.into_iter().filter(|_| kind.is_some()) {
                    window.unlock(rank).await.unwrap();
                }
                if kind.is_none() {
                    window.unlock_all().await.unwrap();
                }
            }
            window.free().await.unwrap();
        });
    }
}

#[test]
fn a_refused_long_put_writes_no_part_of_itself() {
    for sim in jobs(2) {
        sim.run(async |world| {
            let window = Window::create_dynamic(&world).await.unwrap();
            let (mut memory, mut ones) = (vec![0i64; 1000], vec![1; 1001]);
            // SAFETY: the memory outlives the window's use.
            unsafe { window.attach(memory.as_mut_ptr().cast(), 1000 * WORD) }.unwrap();
            let address = [memory.as_ptr() as usize];
            let addresses = world
                .collective(async |turn| turn.allgather_values(&address).await)
                .await
                .unwrap();
            let other = 1 - world.rank();
            window.fence(FenceAssertions::default()).await.unwrap();
            // SAFETY: the fence ends the operation while `ones` lives.
            let _ = unsafe {
                window.put(
                    buffer(&mut ones),
                    place(other, addresses[other as usize], 1001, 1),
                )
            }
            .unwrap();
            let refusal = window.fence(FenceAssertions::default()).await.unwrap_err();
            assert_eq!(refusal.class(), ErrorClass::RmaRange);
            assert_eq!(memory, [0; 1000]);
            window.free().await.unwrap();
        });
    }
}

/// The bytes that the middle rank sends to make a window, lock all, and write to a neighbour.
fn traffic_of_one_epoch(ranks: u32) -> u64 {
    let outcome = Sim::new(ranks).run(async |world| {
        let words = Words::new(&world, 1, true).await;
        words.window.lock_all(false).await.unwrap();
        words.write((world.rank() + 1) % ranks, 0, 7).await;
        words.window.unlock_all().await.unwrap();
        words.window.free().await.unwrap();
    });
    outcome.traffic[ranks as usize / 2].bytes
}

#[test]
fn a_uniform_window_exchanges_nothing_for_each_rank() {
    let (small, large) = (traffic_of_one_epoch(16), traffic_of_one_epoch(256));
    assert!(
        large < 3 * small,
        "{small} bytes on 16 ranks, {large} on 256"
    );
}

#[test]
fn small_operations_share_a_message() {
    let messages = |operations: usize| {
        let outcome = Sim::new(2).run(async |world| {
            let words = Words::new(&world, 1, false).await;
            let mut one = [1];
            words
                .window
                .fence(FenceAssertions::default())
                .await
                .unwrap();
            for _ in 0..operations {
                let sum = Update::new(Builtin::Sum, Basic::Int64).unwrap();
                // SAFETY: the fence ends the operation while `one` lives.
                let _ = unsafe {
                    words
                        .window
                        .accumulate(sum, buffer(&mut one), None, place(0, 0, 1, 1))
                }
                .unwrap();
            }
            words
                .window
                .fence(FenceAssertions::default())
                .await
                .unwrap();
            words.window.free().await.unwrap();
        });
        outcome.traffic[1].messages
    };
    assert_eq!(messages(20), messages(1));
}
