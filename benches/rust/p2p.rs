//! The rows of `benches/p2p.c`.

use weft::Result;

use crate::harness::{Bench, Pages, fill, holds, size_name};

const SIZES: [usize; 10] = [
    8,
    40,
    256,
    1000,
    4 << 10,
    20000,
    64 << 10,
    200_000,
    600_000,
    4 << 20,
];
const READY: i32 = 32767;
const WINDOW: usize = 64;

pub fn run(bench: &Bench) -> Result<()> {
    for (kind, touched) in [("ping-pong untouched", false), ("ping-pong touched", true)] {
        for bytes in SIZES {
            bench.row(kind, &size_name(bytes), || {
                ping_pong(bench, bytes / 8, touched)
            })?;
        }
    }
    for &bytes in &SIZES[..9] {
        bench.row("stream", &size_name(bytes), || stream(bench, bytes / 8))?;
    }
    for depth in [32, 1000] {
        for (name, posted) in [("posted", true), ("unexpected", false)] {
            bench.row("match queue", &format!("{depth} {name}"), || {
                queue(bench, depth, posted)
            })?;
        }
    }
    Ok(())
}

fn signal_peer(bench: &Bench) -> Result<()> {
    bench.world.send(&[0u8; 0], bench.peer, READY)
}

fn await_peer(bench: &Bench) -> Result<()> {
    (bench.world.receive(&mut [0u8; 0], bench.peer, READY)).map(drop)
}

fn ping_pong(bench: &Bench, words: usize, touched: bool) -> Result<f64> {
    let (mut outgoing, mut incoming, mut stamp) = (Pages::zeroed(words), Pages::zeroed(words), 0);
    let (outgoing, incoming) = (&mut outgoing[..], &mut incoming[..]);
    fill(outgoing, bench.rank);
    let seconds = bench.time(|iterations| {
        for turn in 0..2 * iterations {
            stamp += 1;
            if turn % 2 == bench.rank {
                if touched {
                    fill(outgoing, stamp);
                }
                bench.world.send(outgoing, bench.peer, 0)?;
            } else {
                bench.world.receive(incoming, bench.peer, 0)?;
                assert!(!touched || holds(incoming, stamp));
            }
        }
        Ok(())
    })?;
    assert!(touched || holds(incoming, bench.peer));
    Ok(seconds / 2.0)
}

fn stream(bench: &Bench, words: usize) -> Result<f64> {
    let mut messages = Pages::zeroed(WINDOW * words);
    if bench.rank == 0 {
        fill(&mut messages, 0);
    }
    let seconds = bench.time_each(|| {
        let each = messages.chunks_exact_mut(words);
        weft::scope(|scope| {
            for message in each {
                if bench.rank == 0 {
                    bench.world.start_send(scope, message, bench.peer, 0)?;
                } else {
                    bench.world.start_receive(scope, message, bench.peer, 0)?;
                }
            }
            Ok(())
        })?;
        if bench.rank == 0 {
            await_peer(bench)
        } else {
            signal_peer(bench)
        }
    })?;
    assert!(holds(&messages, 0));
    Ok(seconds / WINDOW as f64)
}

fn queue(bench: &Bench, depth: usize, posted: bool) -> Result<f64> {
    let (world, peer, mut values, mut first) = (bench.world, bench.peer, Pages::zeroed(depth), 0);
    let scattered = || (0..depth as u32).map(|index| (index * 7919 % depth as u32) as usize);
    let seconds = bench.time_each(|| {
        first += depth;
        let tagged = (0..).zip(values.iter_mut());
        match (bench.rank, posted) {
            (0, true) => {
                await_peer(bench)?;
                return scattered()
                    .try_for_each(|tag| world.send(&(first + tag), peer, tag as i32));
            }
            (0, false) => {
                weft::scope(|scope| {
                    for (tag, value) in tagged {
                        *value = first + tag as usize;
                        world.start_send(scope, value, peer, tag)?;
                    }
                    signal_peer(bench)
                })?;
                return await_peer(bench);
            }
            (_, true) => weft::scope(|scope| {
                for (tag, value) in tagged {
                    world.start_receive(scope, value, peer, tag)?;
                }
                signal_peer(bench)
            })?,
            (_, false) => {
                await_peer(bench)?;
                for tag in scattered() {
                    world.receive(&mut values[tag], peer, tag as i32)?;
                }
            }
        }
        assert!(values.iter().copied().eq(first..first + depth));
        if posted { Ok(()) } else { signal_peer(bench) }
    })?;
    Ok(seconds / depth as f64)
}
