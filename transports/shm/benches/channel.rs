//! What the transport's own instructions cost: one core plays every rank, so no cache line moves.

#[path = "../tests/node/mod.rs"]
mod node;

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use weft_shm::Shm;
use weft_transport::{Header, Process, Transport};

fn pass(ranks: &mut [Shm], from: usize, to: usize, payload: &[u8]) {
    let header = Header {
        kind: 0,
        tag: 0,
        key: 0,
    };
    let link = ranks[from].connect(Process(to as u32)).unwrap();
    // SAFETY: the transport provides room for the payload.
    let fill = |out: *mut u8| unsafe { out.copy_from(payload.as_ptr(), payload.len()) };
    ranks[from]
        .send_with(link, header, payload.len(), fill)
        .unwrap();
    black_box(ranks[to].next_message(false).unwrap());
    ranks[to].release();
}

fn channel(criterion: &mut Criterion) {
    for len in [8, 1000] {
        let (ranks, payload) = (&mut node::open(2), &vec![1; len]);
        criterion.bench_function(&format!("one way/{len}"), |bench| {
            bench.iter(|| pass(ranks, 0, 1, payload));
        });
        criterion.bench_function(&format!("there and back/{len}"), |bench| {
            bench.iter(|| {
                pass(ranks, 0, 1, payload);
                pass(ranks, 1, 0, payload);
            });
        });
    }
    for size in [2, 128] {
        let ranks = &mut node::open(size as u32);
        (1..size).for_each(|from| pass(ranks, from, 0, &[]));
        criterion.bench_function(&format!("empty poll/{size} ranks"), |bench| {
            bench.iter(|| ranks[0].next_message(false));
        });
    }
}

criterion_group!(benches, channel);
criterion_main!(benches);
