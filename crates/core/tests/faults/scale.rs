//! What an operation costs each rank, in a job and in one of ten times the ranks.

use std::cell::Cell;
use std::rc::Rc;

use weft_core::coll::Root;
use weft_core::sim::Sim;
use weft_core::{Comm, FenceAssertions, Found, LongList, Mode, Peer, Window};
use weft_datatype::Buffer;
use weft_fuzz::heap;

const RANKS_PER_NODE: u32 = 16;
/// All that a rank keeps for a peer that it has not met: an index.
const HEAP_PER_PEER: u64 = size_of::<u32>() as u64;
/// A node's leader, in a vector that is at least half full, and its place, in a hash table that is
/// at least 7/16 full and has a byte of its own for each entry.
const HEAP_PER_NODE: u64 = (2 * size_of::<u32>() + (size_of::<[u32; 2]>() + 1) * 16 / 7 + 1) as u64;

/// Of the busiest rank; the heap is the mean.
#[derive(Debug)]
struct Cost {
    messages: u64,
    bytes: u64,
    heap: u64,
    steps: u64,
}

fn cost(ranks: u32, program: &impl AsyncFn(Rc<Comm>)) -> Cost {
    let mut sim = Sim::new(ranks);
    sim.node_of = Rc::new(|rank| rank / RANKS_PER_NODE);
    // A fetch counts for its receiver, whose traffic would then mix what it sends and what it gets.
    sim.fabric.remote_memory = false;
    // As on a real network. Each message beyond the eager limit counts as three.
    sim.fabric.max_payload = 64 << 10;
    let (outcome, heap) = heap::peak_of(|| sim.run(program));
    let traffic = || outcome.traffic.iter();
    Cost {
        messages: traffic().map(|it| it.messages).max().unwrap(),
        bytes: traffic().map(|it| it.bytes).max().unwrap(),
        heap: heap as u64 / u64::from(ranks),
        steps: outcome.steps,
    }
}

/// What an operation may cost for each rank of the job.
#[derive(Default)]
struct Allowance {
    /// Each communicator that runs a collective across nodes has tables of them.
    communicators: u64,
    /// The size of a value that all ranks gather from all.
    gathered: u64,
}

fn sizes() -> [u32; 2] {
    match std::env::var_os("TEST_LONG") {
        Some(_) => [1000, 10_000],
        None => [100, 1000],
    }
}

/// The levels of a binary tree over the nodes of a job.
fn depth(ranks: u32) -> u64 {
    let nodes = ranks.div_ceil(RANKS_PER_NODE);
    nodes.next_power_of_two().ilog2().into()
}

/// Each cost is a constant, plus a constant for each level of a tree, plus the allowance.
#[track_caller]
fn grows_slowly(allowed: Allowance, program: impl AsyncFn(Rc<Comm>)) {
    let [usual, tenfold] = sizes();
    let [least, small, large] = [2 * RANKS_PER_NODE, usual, tenfold].map(|ranks| {
        let (mut cost, gathered) = (cost(ranks, &program), allowed.gathered * u64::from(ranks));
        println!("{ranks} ranks: {cost:?}");
        cost.bytes = cost.bytes.saturating_sub(gathered);
        cost.heap -= gathered + HEAP_PER_PEER * u64::from(ranks);
        cost
    });
    let grown = |cost| cost * depth(tenfold) / depth(usual);
    assert!(large.messages <= grown(small.messages), "messages");
    assert!(large.steps <= grown(small.steps), "steps");
    assert!(large.bytes <= grown(small.bytes), "bytes");

    // The heap's constant would hide a table, so a job of one level tells it from the rest.
    let per_level = small.heap.saturating_sub(least.heap) / (depth(usual) - 1);
    let levels = per_level * (depth(tenfold) - depth(usual));
    let nodes = u64::from(tenfold.div_ceil(RANKS_PER_NODE));
    let most = small.heap + levels + allowed.communicators * HEAP_PER_NODE * nodes;
    println!("{} of at most {most} bytes of heap", large.heap);
    assert!(large.heap <= most, "heap");
}

fn buffer(word: &mut i64) -> Buffer {
    Buffer::bytes(std::ptr::from_mut(word).cast(), size_of::<i64>())
}

#[test]
fn an_idle_rank_keeps_only_an_index_for_each_peer() {
    grows_slowly(Allowance::default(), async |_| ());
}

#[test]
#[should_panic = "heap"]
fn one_more_table_of_all_ranks_is_noticed() {
    grows_slowly(
        Allowance {
            communicators: 1,
            gathered: 0,
        },
        async |world| {
            let _table = std::hint::black_box(vec![0u32; world.size() as usize]);
            world
                .collective(async |turn| turn.barrier().await)
                .await
                .unwrap();
        },
    );
}

#[test]
fn messages_between_neighbours() {
    grows_slowly(Allowance::default(), async |world| {
        let (me, size) = (world.rank() as i32, world.size() as i32);
        let (left, right) = ((me + size - 1) % size, (me + 1) % size);
        let (mut mine, mut theirs) = (me.into(), -1);
        // SAFETY: both words live until the requests complete.
        let requests = unsafe {
            [
                world.start_receive(buffer(&mut theirs), Peer::Rank(left), None),
                world.start_send(buffer(&mut mine), Peer::Rank(right), 0, Mode::Standard),
            ]
        };
        for request in requests {
            world.engine().completion(request.unwrap()).await.unwrap();
        }
        assert_eq!(theirs, left.into());
    });
}

#[test]
fn collectives_on_a_duplicate() {
    grows_slowly(
        Allowance {
            communicators: 2,
            gathered: 0,
        },
        async |world| {
            let (comm, mut word) = (world.dup().await.unwrap(), i64::from(world.rank()));
            let data = buffer(&mut word);
            let calls = comm.collective(async |turn| {
                turn.barrier().await?;
                // SAFETY: the word outlives the calls.
                unsafe { turn.bcast(&data, Root::Rank(7)) }.await
            });
            calls.await.unwrap();
            assert_eq!(word, 7);
        },
    );
}

#[test]
fn a_split() {
    // A colour of two words, and a key.
    grows_slowly(
        Allowance {
            communicators: 1,
            gathered: 12,
        },
        async |world| {
            let part = world.split(Some(world.rank() % 4), -(world.rank() as i32));
            assert_eq!(part.await.unwrap().unwrap().size(), world.size() / 4);
        },
    );
}

#[test]
fn a_window() {
    // The window has a duplicate of its own.
    grows_slowly(
        Allowance {
            communicators: 2,
            gathered: 0,
        },
        async |world| {
            let window = Window::allocate(&world, 64, 8, 1).await.unwrap();
            window.fence(FenceAssertions::default()).await.unwrap();
            window.fence(FenceAssertions::default()).await.unwrap();
            window.free().await.unwrap();
        },
    );
}

/// As a server's list: one receive at a time completes, anywhere, and another takes its place.
#[test]
fn two_long_lists_are_read_once_for_all_of_their_completions() {
    const COUNT: usize = 20_000;
    const HALF: usize = COUNT / 2;
    Sim::new(1).run(async |world| {
        let (engine, me, nothing) = (world.engine(), Peer::Rank(0), Buffer::bytes(&0, 0));
        // SAFETY: the buffer is empty.
        let post = |tag| unsafe { world.start_receive(nothing.clone(), me, Some(tag as i32)) };
        let requests = Vec::from_iter((0..COUNT).map(|tag| Cell::new(post(tag).unwrap())));
        let looks = Cell::new(0);
        let look = |place: usize| {
            looks.update(|looks| looks + 1);
            let id = requests[place].get();
            Ok(Some((id, engine.request_state(id)?)))
        };
        let list_from = |first: usize| LongList {
            engine,
            count: HALF,
            address: std::ptr::from_ref(&requests[first]).addr(),
            look: move |place| look(first + place),
        };
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..COUNT {
            let tag = random.usize(..COUNT);
            // SAFETY: as above.
            let send =
                unsafe { world.start_send(nothing.clone(), me, tag as i32, Mode::Synchronous) };
            engine.completion(send.unwrap()).await.unwrap();
            let Ok(Found::Complete(place, id)) = list_from(tag / HALF * HALF).poll() else {
                panic!("tag {tag} was not found");
            };
            assert_eq!(place, tag % HALF);
            engine.finish(id);
            requests[tag].set(post(tag).unwrap());
        }
        // One lap, and for each call the last find and the new one.
        assert!(looks.get() <= COUNT + 2 * COUNT, "{looks:?}");
    });
}
