//! What an operation costs each rank, in a job and in one of ten times the ranks.

use std::rc::Rc;
use std::time::Instant;

use weft_core::coll::Root;
use weft_core::sim::Sim;
use weft_core::{Comm, FenceAssertions, Mode, Peer, Window};
use weft_datatype::Buffer;
use weft_fuzz::heap;

const RANKS_PER_NODE: u32 = 16;
/// What every rank keeps for each other one: 4 bytes of index, and a share of the tables of nodes.
const HEAP_PER_PEER: u64 = 8;

/// Of the busiest rank; the heap is the mean.
#[derive(Debug)]
struct Cost {
    messages: u64,
    bytes: u64,
    heap: u64,
    steps: u64,
}

fn cost(ranks: u32, program: &impl AsyncFn(Rc<Comm>)) -> Cost {
    let (mut sim, start) = (Sim::new(ranks), Instant::now());
    sim.node_of = Rc::new(|rank| rank / RANKS_PER_NODE);
    let (outcome, heap) = heap::peak_of(|| sim.run(program));
    let traffic = || outcome.traffic.iter();
    let cost = Cost {
        messages: traffic().map(|it| it.messages).max().unwrap(),
        bytes: traffic().map(|it| it.bytes).max().unwrap(),
        heap: heap as u64 / u64::from(ranks),
        steps: outcome.steps,
    };
    println!("{ranks} ranks in {:.1?}: {cost:?}", start.elapsed());
    cost
}

/// Every cost may grow as a logarithm does. Beyond that, a rank may send and hold
/// `bytes_per_peer` for each rank of the job.
#[track_caller]
fn grows_slowly(bytes_per_peer: u64, program: impl AsyncFn(Rc<Comm>)) {
    let usual = if std::env::var_os("TEST_LONG").is_some() {
        1000
    } else {
        100
    };
    let (small, large) = (cost(usual, &program), cost(10 * usual, &program));
    let tables = bytes_per_peer * u64::from(10 * usual);
    assert!(large.messages <= 2 * small.messages && large.steps <= 2 * small.steps);
    assert!(large.bytes <= 2 * small.bytes + tables);
    let indices = HEAP_PER_PEER * u64::from(10 * usual);
    assert!(large.heap <= 2 * small.heap + tables + indices);
}

fn buffer(word: &mut i64) -> Buffer {
    Buffer::bytes(std::ptr::from_mut(word).cast(), size_of::<i64>())
}

#[test]
fn messages_between_neighbours() {
    grows_slowly(0, async |world| {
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
    grows_slowly(0, async |world| {
        let (comm, mut word) = (world.dup().await.unwrap(), i64::from(world.rank()));
        let data = buffer(&mut word);
        let calls = comm.collective(async |turn| {
            turn.barrier().await?;
            // SAFETY: the word outlives the calls.
            unsafe { turn.bcast(&data, Root::Rank(7)) }.await
        });
        calls.await.unwrap();
        assert_eq!(word, 7);
    });
}

#[test]
fn a_split() {
    grows_slowly(64, async |world| {
        let part = world.split(Some(world.rank() % 4), -(world.rank() as i32));
        assert_eq!(part.await.unwrap().unwrap().size(), world.size() / 4);
    });
}

#[test]
fn a_window() {
    grows_slowly(0, async |world| {
        let window = Window::allocate(&world, 64, 8, 1).await.unwrap();
        window.fence(FenceAssertions::default()).await.unwrap();
        window.fence(FenceAssertions::default()).await.unwrap();
        window.free().await.unwrap();
    });
}
