//! The cost of a message as the queues get deep, on a rank that sends to itself.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use weft_core::{Gate, Mode, Peer, Runtime};
use weft_datatype::Buffer;

fn matching(criterion: &mut Criterion) {
    static GATE: Gate = Gate::new();
    let _inside = GATE.enter();
    let runtime = Runtime::start(&GATE).unwrap();
    let (engine, comm) = (runtime.engine(), runtime.self_());
    let (me, nothing) = (Peer::Rank(0), || Buffer::bytes(std::ptr::dangling(), 0));
    // SAFETY: the buffer is empty.
    let send = |tag| unsafe { comm.send(nothing(), me, tag, Mode::Standard) }.unwrap();
    // SAFETY: the buffer is empty.
    let receive = |tag| unsafe { comm.start_receive(nothing(), me, Some(tag)) }.unwrap();
    let mut group = criterion.benchmark_group("matching");
    for depth in [1, 32, 1000, 100_000] {
        group.throughput(Throughput::Elements(depth as u64));
        group.bench_function(format!("posted/{depth}"), |bench| {
            bench.iter(|| {
                let receives: Vec<_> = (0..depth).map(receive).collect();
                (0..depth).rev().for_each(send);
                receives.into_iter().for_each(|id| drop(engine.wait(id)));
            });
        });
        group.bench_function(format!("unexpected/{depth}"), |bench| {
            bench.iter(|| {
                (0..depth).for_each(send);
                (0..depth)
                    .rev()
                    .for_each(|tag| drop(engine.wait(receive(tag))));
            });
        });
    }
}

criterion_group!(benches, matching);
criterion_main!(benches);
