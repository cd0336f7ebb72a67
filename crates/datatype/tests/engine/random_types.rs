//! Random nested types, drawn so that every kernel gets work.

use fastrand::Rng;
use weft_datatype::{Basic, Constructor, Darray, Datatype, Distribution, Order, Subarray};

/// Keeps the reference quick.
const MOST_BYTES: usize = 40_000;

/// A committed type and a count of it.
pub fn random_message(rng: &mut Rng) -> (Datatype, usize) {
    loop {
        let depth = rng.usize(0..=4);
        let (datatype, count) = (random_type(rng, depth), length(rng) as usize);
        if is_small(&datatype, count) {
            datatype.commit();
            return (datatype, count);
        }
    }
}

fn is_small(datatype: &Datatype, count: usize) -> bool {
    let span = datatype.true_extent() as usize + count * datatype.extent().unsigned_abs();
    count.max(1) * datatype.size() <= MOST_BYTES && span <= 10 * MOST_BYTES
}

fn random_type(rng: &mut Rng, depth: usize) -> Datatype {
    if depth == 0 {
        return Basic::ALL[rng.usize(..Basic::ALL.len())].into();
    }
    loop {
        let datatype = Datatype::new(random_constructor(rng, depth)).unwrap();
        if is_small(&datatype, 1) {
            return datatype;
        }
    }
}

/// Mostly short, now and then zero or long.
fn length(rng: &mut Rng) -> i64 {
    match rng.u8(..20) {
        0 => 0,
        1..8 => 1,
        8..15 => rng.i64(2..6),
        15..19 => rng.i64(6..40),
        _ => rng.i64(40..300),
    }
}

/// Block lengths and displacements: rising, shuffled, or repeating a short pattern.
fn blocks(rng: &mut Rng, count: usize, unit: i64) -> (Vec<i64>, Vec<i64>) {
    let period = if rng.bool() {
        count.max(1)
    } else {
        rng.usize(1..5)
    };
    let (longest, widest_gap) = (length(rng), length(rng));
    let pattern: Vec<_> = (0..period)
        .map(|_| {
            (
                rng.i64(0..=longest) + i64::from(rng.u8(..8) > 0),
                rng.i64(0..=widest_gap),
            )
        })
        .collect();
    let mut next = rng.i64(-20..20);
    let (mut lengths, mut displacements) = (Vec::new(), Vec::new());
    for &(block, gap) in pattern.iter().cycle().take(count) {
        lengths.push(block);
        displacements.push(next);
        next += block * unit + gap;
    }
    if rng.u8(..4) == 0 {
        rng.shuffle(&mut displacements);
    }
    (lengths, displacements)
}

fn random_constructor(rng: &mut Rng, depth: usize) -> Constructor {
    let old = random_type(rng, depth - 1);
    let extent = old.extent() as i64;
    let (count, block) = (length(rng), length(rng));
    let sign = if rng.u8(..6) == 0 { -1 } else { 1 };
    let order = if rng.bool() { Order::C } else { Order::Fortran };
    let in_elements = blocks(rng, count as usize, 1);
    let in_bytes = blocks(rng, count as usize, extent);
    match rng.u8(..15) {
        0 => Constructor::Dup(old),
        1 => Constructor::Contiguous { count, old },
        2 => Constructor::Vector {
            count,
            block,
            stride: sign * (block + length(rng) - 1),
            old,
        },
        3 => Constructor::Hvector {
            count,
            block,
            stride: sign * (block * extent + length(rng)),
            old,
        },
        4 => Constructor::Indexed {
            blocks: in_elements.0,
            displacements: in_elements.1,
            old,
        },
        5 => Constructor::Hindexed {
            blocks: in_bytes.0,
            displacements: in_bytes.1,
            old,
        },
        6 => Constructor::IndexedBlock {
            block: block.min(2),
            displacements: in_elements.1,
            old,
        },
        7 => Constructor::HindexedBlock {
            block,
            displacements: in_bytes.1,
            old,
        },
        8 => Constructor::Resized {
            lb: rng.i64(-9..9),
            extent: sign * (extent + length(rng) - 1),
            old,
        },
        9 => {
            let sizes: Vec<_> = (0..rng.u8(1..4)).map(|_| rng.i64(1..12)).collect();
            let subsizes: Vec<_> = sizes.iter().map(|&size| rng.i64(1..=size)).collect();
            let starts = sizes
                .iter()
                .zip(&subsizes)
                .map(|(size, subsize)| rng.i64(0..=size - subsize))
                .collect();
            Constructor::Subarray(Subarray {
                sizes,
                subsizes,
                starts,
                order,
                old,
            })
        }
        10 => Constructor::Darray(Box::new(random_darray(rng, order, old))),
        11 => random_transposition(rng, old),
        _ => random_struct(rng, depth),
    }
}

fn random_struct(rng: &mut Rng, depth: usize) -> Constructor {
    let (mut blocks, mut displacements, mut types) = (Vec::new(), Vec::new(), Vec::new());
    let mut next = rng.i64(-20..20);
    for _ in 0..rng.u8(0..7) {
        let depth = rng.usize(..depth);
        let (field, block) = (random_type(rng, depth), length(rng).min(4));
        blocks.push(block);
        displacements.push(next);
        next += block * field.extent() as i64 + length(rng) - 1;
        types.push(field);
    }
    if rng.u8(..5) == 0 {
        blocks.reverse();
        displacements.reverse();
        types.reverse();
    }
    Constructor::Struct {
        blocks,
        displacements,
        types,
    }
}

fn random_transposition(rng: &mut Rng, old: Datatype) -> Constructor {
    let (rows, columns, stride) = (rng.i64(2..70), rng.i64(2..70), old.extent() as i64);
    let column = Constructor::Vector {
        count: rows,
        block: 1,
        stride: columns + rng.i64(0..3),
        old,
    };
    Constructor::Hvector {
        count: columns,
        block: 1,
        stride,
        old: Datatype::new(column).unwrap(),
    }
}

fn random_darray(rng: &mut Rng, order: Order, old: Datatype) -> Darray {
    let (mut gsizes, mut distributions, mut dargs, mut psizes) = (vec![], vec![], vec![], vec![]);
    for _ in 0..rng.u8(1..4) {
        let (length, processes) = (rng.i32(1..16), rng.i32(1..4));
        let (distribution, darg, processes) = match rng.u8(..3) {
            0 => (Distribution::None, 1, 1),
            1 => (
                Distribution::Block,
                length / processes + rng.i32(1..3),
                processes,
            ),
            _ => (Distribution::Cyclic, rng.i32(1..5), processes),
        };
        gsizes.push(length.into());
        distributions.push(distribution);
        dargs.push(rng.bool().then_some(darg));
        psizes.push(processes);
    }
    let size = psizes.iter().product();
    Darray {
        size,
        rank: rng.i32(0..size),
        gsizes,
        distributions,
        dargs,
        psizes,
        order,
        old,
    }
}
