//! The rows of `benches/io.c` that overwrite and read a file.

use weft::{Access, File, Layout, Result};

use crate::harness::{Bench, Pages, fill, holds, size_name};

const NAME: &str = "io-bench.data";
/// The bytes in a block, and a rank's number of blocks.
const SHAPES: [(usize, usize); 6] = [
    (8, 100_000),
    (64, 12500),
    (1000, 800),
    (4096, 500),
    (64000, 32),
    (1_000_000, 4),
];

type Operation = fn(&mut File, &mut [u64]) -> Result<()>;

pub fn run(bench: &Bench) -> Result<()> {
    let operations: [(&str, Operation); 4] = [
        ("collective overwrite", |file, data| file.write_all(0, data)),
        ("collective read", |file, data| {
            file.read_all(0, data).map(drop)
        }),
        ("independent overwrite", |file, data| file.write(0, data)),
        ("independent read", |file, data| {
            file.read(0, data).map(drop)
        }),
    ];
    for (kind, operation) in operations {
        for (bytes, blocks) in SHAPES {
            bench.row(kind, &size_name(bytes), || {
                let (words, mut file) = (bytes / 8, File::open(bench.world, NAME, Access::Create)?);
                file.set_view(
                    bench.rank * bytes,
                    &Layout::<u64>::strided(blocks, words, 2 * words)?,
                )?;
                let mut memory = Pages::zeroed(words * blocks);
                fill(&mut memory, bench.rank);
                file.write_all(0, &memory[..])?;
                bench.world.barrier()?;
                fill(&mut memory, 2 + bench.rank);
                let seconds = bench.time_each(|| operation(&mut file, &mut memory))?;
                file.close()?;

                let stamp = bench.rank + if kind.ends_with("read") { 0 } else { 2 };
                let whole = std::fs::read(NAME).expect("the file");
                let own = whole.chunks(bytes).skip(bench.rank).step_by(2);
                assert!(own.eq(bytemuck::cast_slice::<_, u8>(&memory).chunks(bytes)));
                assert!(holds(&memory, stamp));
                bench.world.barrier()?;
                if bench.rank == 0 {
                    std::fs::remove_file(NAME).expect("the file");
                }
                Ok(seconds)
            })?;
        }
    }
    Ok(())
}
