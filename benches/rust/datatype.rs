//! The rows of `benches/datatype.c` that send strided data.

use bytemuck::Pod;
use weft::{Data, Layout, Result};

use crate::harness::{Bench, Pages, size_name};

pub fn run(bench: &Bench) -> Result<()> {
    strided(bench, "strided bytes", 3, |index| index as u8)?;
    strided(bench, "strided floats", 2, |index| index as f32)?;
    strided(bench, "strided doubles", 5, |index| index as f64)
}

fn strided<T: Data + Pod + PartialEq>(
    bench: &Bench,
    name: &str,
    stride: usize,
    item: fn(usize) -> T,
) -> Result<()> {
    for bytes in [100, 4000, 100_000, 4_000_000] {
        bench.row("send", &format!("{name} {}", size_name(bytes)), || {
            let count = bytes / size_of::<T>();
            let layout = Layout::strided(count, 1, stride)?;
            let mut memory = Pages::of(count * stride, |index| item(index + bench.rank));
            let mut view = layout.of_mut(&mut memory)?;
            let seconds = bench.time(|iterations| {
                (0..2 * iterations).try_for_each(|turn| match turn % 2 == bench.rank {
                    true => bench.world.send(&view, bench.peer, 0),
                    false => bench.world.receive(&mut view, bench.peer, 0).map(drop),
                })
            })?;
            let expected = |at: usize| {
                item(
                    at + if at.is_multiple_of(stride) {
                        0
                    } else {
                        bench.rank
                    },
                )
            };
            assert!(memory.iter().copied().eq((0..memory.len()).map(expected)));
            Ok(seconds / 2.0)
        })?;
    }
    Ok(())
}
