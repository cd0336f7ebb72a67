//! The kernels alone, at each SIMD level. `cargo xtask bench datatype` compares with other MPIs.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use weft_datatype::Constructor::{self, Hindexed, Hvector, IndexedBlock, Resized, Vector};
use weft_datatype::{Basic, Buffer, Builtin, Datatype, Op, SimdLevel, cap_simd_level};

const DOUBLE: Datatype = Datatype::basic(Basic::Double);

fn derived(constructor: Constructor) -> Datatype {
    Datatype::new(constructor).unwrap()
}

/// Each kernel's typical shape, with a count.
fn shapes() -> [(&'static str, Constructor, usize); 4] {
    let fields = Hindexed {
        blocks: vec![24, 8, 4],
        displacements: vec![0, 32, 48],
        old: Datatype::BYTE,
    };
    let column = Vector {
        count: 100,
        block: 1,
        stride: 100,
        old: DOUBLE,
    };
    let mut rng = fastrand::Rng::with_seed(1);
    let displacements = (0..5000).map(|_| rng.i64(0..50_000)).collect();
    [
        (
            "strided",
            Vector {
                count: 5000,
                block: 1,
                stride: 5,
                old: DOUBLE,
            },
            1,
        ),
        (
            "structs",
            Resized {
                lb: 0,
                extent: 56,
                old: derived(fields),
            },
            2000,
        ),
        (
            "index list",
            IndexedBlock {
                block: 1,
                displacements,
                old: DOUBLE,
            },
            1,
        ),
        (
            "transpose",
            Hvector {
                count: 100,
                block: 1,
                stride: 8,
                old: derived(column),
            },
            1,
        ),
    ]
}

/// Sets each level that the processor has in turn.
fn levels() -> impl Iterator<Item = SimdLevel> {
    let all = [SimdLevel::Portable, SimdLevel::Avx2, SimdLevel::Avx512];
    all.into_iter()
        .filter(|&level| cap_simd_level(level) == level)
}

fn transfers(criterion: &mut Criterion) {
    for (name, constructor, count) in shapes() {
        let mut group = criterion.benchmark_group(name);
        group.bench_function("commit", |bencher| {
            bencher.iter(|| derived(constructor.clone()).commit())
        });

        let datatype = derived(constructor);
        datatype.commit();
        let span = Buffer::new(std::ptr::null(), count, &datatype)
            .unwrap()
            .span();
        let mut memory = vec![1u8; span.end as usize];
        let buffer = Buffer::new(memory.as_mut_ptr(), count, &datatype).unwrap();
        let mut packed = vec![1u8; buffer.len()];
        group.throughput(Throughput::Bytes(buffer.len() as u64));
        for level in levels() {
            group.bench_function(format!("pack/{level:?}"), |bencher| {
                // SAFETY: `memory` holds the buffer, and `packed` its length.
                bencher.iter(|| unsafe { buffer.pack(0, packed.as_mut_ptr(), packed.len()) });
            });
            group.bench_function(format!("unpack/{level:?}"), |bencher| {
                // SAFETY: as above.
                bencher.iter(|| unsafe { buffer.unpack(0, packed.as_ptr(), packed.len()) });
            });
        }
    }
}

fn reductions(criterion: &mut Criterion) {
    const BYTES: usize = 16 * 1024;
    let mut group = criterion.benchmark_group("reduce");
    group.throughput(Throughput::Bytes(BYTES as u64));
    let (input, mut inout) = (vec![0u8; BYTES], vec![0u8; BYTES]);
    for (op, basic) in [
        (Builtin::Sum, Basic::Double),
        (Builtin::Max, Basic::Int),
        (Builtin::Prod, Basic::Complex16),
        (Builtin::Sum, Basic::Float16),
        (Builtin::Maxloc, Basic::DoubleInt),
    ] {
        let reducer = Op::from(op).bind(&basic.into()).unwrap();
        let count = BYTES / basic.extent();
        for level in levels() {
            group.bench_function(format!("{op:?}/{basic:?}/{level:?}"), |bencher| {
                // SAFETY: both hold `count` elements.
                bencher
                    .iter(|| unsafe { reducer.apply(input.as_ptr(), inout.as_mut_ptr(), count) });
            });
        }
    }
}

criterion_group!(benches, transfers, reductions);
criterion_main!(benches);
