//! Damaged packets and tuning tables.
//!
//! A job whose packets are damaged may fail or never end, so each rank gives up after a while.
//! What it may not do is panic, or write outside the buffers and the window that it was given.

use std::cell::RefCell;
use std::rc::Rc;

use futures_lite::future::or;
use weft_core::coll::Table;
use weft_core::sim::{Options, Sim};
use weft_core::{Comm, Flush, LockKind, Mode, Peer, Place, Result, Update, Window};
use weft_datatype::{Basic, Buffer, Builtin, Constructor, Datatype};
use weft_fuzz::{Rng, damage_bytes, damage_number, damage_text};
use weft_transport::Header;
use weft_transport::in_process::Fabric;

const MAX_PAYLOAD: usize = 256;
/// An undamaged job takes far fewer.
const TURNS: u32 = 400;
const WORD: usize = size_of::<i64>();
const MOST_WORDS: usize = 100;
const GUARD: i64 = 0x5a5a_5a5a_5a5a_5a5a;

/// Memory for buffers, which outlives the job.
#[derive(Default)]
struct Arena(RefCell<Vec<Vec<i64>>>);

impl Arena {
    /// Room for `words`, between guards.
    fn take(&self, words: usize) -> *mut u8 {
        let mut block = [vec![GUARD; 8], vec![1; words], vec![GUARD; 8]].concat();
        let start = block[8..].as_mut_ptr().cast();
        self.0.borrow_mut().push(block);
        start
    }

    fn buffer(&self, words: usize, stride: usize) -> Buffer {
        spaced(self.take(words * stride), words, stride)
    }

    fn check_guards(&self) {
        for block in &*self.0.borrow() {
            assert_eq!([&block[..8], &block[block.len() - 8..]], [[GUARD; 8]; 2]);
        }
    }
}

fn spaced(start: *const u8, words: usize, stride: usize) -> Buffer {
    let (old, extent) = (Datatype::basic(Basic::Int64), (stride * WORD) as i64);
    let word = Datatype::new(Constructor::Resized { old, lb: 0, extent }).unwrap();
    word.commit();
    Buffer::new(start, words, &word).unwrap()
}

/// From now on, one packet in eight has a field of its header or its payload damaged.
fn start_damage(fabric: &Fabric, seed: u64) {
    let mut random = Rng::with_seed(seed);
    fabric.tamper(move |header, payload| match random.u8(..40) {
        0 => header.kind = random.u8(..Header::FIRST_PRIVATE_KIND) >> random.u8(3..5),
        1 => header.tag = damage_number(&mut random, header.tag.into()) as u32,
        2 => header.key = damage_number(&mut random, header.key),
        3 | 4 => damage_bytes(&mut random, payload),
        _ => {}
    });
}

/// Runs `program` on two ranks. True if both came to its end with no error.
fn survives(
    random: &mut Rng,
    program: impl AsyncFn(Rc<Comm>, &Arena, &dyn Fn()) -> Result<()>,
) -> bool {
    let (mut sim, seed) = (Sim::new(2), random.u64(..));
    sim.fabric = Options {
        seed,
        jitter: 1,
        capacity: 4,
        max_payload: MAX_PAYLOAD,
        bulk: random.bool(),
        // The simulated fabric would follow a damaged address, which a real one refuses.
        remote_memory: false,
        ..sim.fabric
    };
    let (fabric, arena) = (Fabric::new(2, sim.fabric), Arena::default());
    let ready = std::cell::Cell::new(0);
    let be_ready = || {
        if ready.replace(ready.get() + 1) == 1 {
            start_damage(&fabric, seed);
        }
    };
    let outcome = sim.run_on(&fabric, async |world| {
        let mut turns = 0..TURNS;
        let give_up = async {
            world.engine().until(|| turns.next().is_none()).await;
            false
        };
        or(
            async { program(world.clone(), &arena, &be_ready).await.is_ok() },
            give_up,
        )
        .await
    });
    arena.check_guards();
    outcome.results == [true; 2]
}

#[test]
fn packets_of_messages() {
    weft_fuzz::run(|random| {
        let seed = random.u64(..);
        survives(random, async |world, arena, be_ready| {
            be_ready();
            let (engine, other) = (world.engine(), Peer::Rank(1 - world.rank() as i32));
            let (mut random, mut requests) = (Rng::with_seed(seed), Vec::new());
            for tag in 0..3 {
                let words = random.usize(..MOST_WORDS) >> random.u8(..4);
                let mode = [Mode::Standard, Mode::Synchronous][random.usize(..2)];
                let [out, room] = [(); 2].map(|()| arena.buffer(words, random.usize(1..3)));
                // SAFETY: the arena outlives the job.
                let (send, receive) = unsafe {
                    (
                        world.start_send(out, other, tag, mode)?,
                        world.start_receive(room, other, random.bool().then_some(tag))?,
                    )
                };
                if random.u8(..8) == 0 {
                    engine.cancel(send)?;
                }
                requests.extend([send, receive]);
            }
            for request in requests {
                engine.completion(request).await?;
            }
            Ok(())
        })
    });
}

#[test]
fn packets_of_one_sided_operations() {
    weft_fuzz::run(|random| {
        let seed = random.u64(..);
        survives(random, async |world, arena, be_ready| {
            let memory = arena.take(2 * MOST_WORDS);
            // SAFETY: the arena outlives the job.
            let window = unsafe { Window::create(&world, memory, 2 * MOST_WORDS * WORD, WORD) };
            let window = window.await.unwrap();
            be_ready();
            let (mut random, rank) = (Rng::with_seed(seed), 1 - world.rank());
            let kind = [LockKind::Shared, LockKind::Exclusive][random.usize(..2)];
            window.lock(rank, kind, false).await?;
            for _ in 0..3 {
                let words = random.usize(..MOST_WORDS) >> random.u8(..6);
                let target = Place {
                    rank,
                    displacement: 0,
                    layout: spaced(std::ptr::null(), words, random.usize(1..3)),
                };
                let (data, sum) = (
                    arena.buffer(words, 1),
                    Update::new(Builtin::Sum, Basic::Int64)?,
                );
                // SAFETY: as above.
                let _ = unsafe {
                    match random.u8(..4) {
                        0 => window.put(data, target),
                        1 => window.get(data, target),
                        2 => window.accumulate(sum, data, None, target),
                        _ => window.accumulate(sum, data, Some(arena.buffer(words, 1)), target),
                    }?
                };
            }
            window.flush(rank, Flush::Remote).await?;
            window.unlock(rank).await?;
            window.free().await
        })
    });
}

const WORDS: &[&str] = &[
    "*",
    "K",
    "M",
    "KiB",
    "=",
    ",",
    "node",
    "cluster",
    "ring",
    "shared",
    "bcast",
    "allreduce",
];

#[test]
fn tuning_tables() {
    let text = "# collective shape ranks size algorithm\nallreduce node 2-8 4K shared\n\
                bcast * 17-* 512 binomial # fast\nallgather network 3 * ring\n";
    weft_fuzz::run(|random| {
        let table = Table::parse(&damage_text(random, text, WORDS));
        let survives_saving =
            |table: Table| assert_eq!(Table::parse(&table.to_string()), Ok(table));
        table.map(survives_saving).is_ok()
    });
}

#[test]
fn lists_of_forced_algorithms() {
    weft_fuzz::run(|random| {
        let table = Table::forcing(&damage_text(random, "allreduce=ring, binomial", WORDS));
        let is_possible =
            |rule: &weft_core::coll::Rule| rule.collective.algorithms().contains(&rule.algorithm);
        table
            .map(|table| assert!(table.rules.iter().all(is_possible)))
            .is_ok()
    });
}
