//! Conway's Life on a torus that is cut into bands of rows, one for each rank.
//!
//! A glider moves one cell diagonally every four steps, so after four times the side it is back.
//! `cargo run --example life -- FILE` saves the last board there, a byte for each cell.

use weft::op::Sum;
use weft::{Access, Comm, File, Result};

const SIDE: usize = 48;
const GLIDER: [(usize, usize); 5] = [(0, 1), (1, 2), (2, 0), (2, 1), (2, 2)];

type Row = [u8; SIDE];

fn next_row(rows: [&Row; 3]) -> Row {
    std::array::from_fn(|x| {
        let columns = [(x + SIDE - 1) % SIDE, x, (x + 1) % SIDE];
        let alive: u8 = rows.iter().flat_map(|row| columns.map(|x| row[x])).sum();
        u8::from(alive == 3 || alive == 4 && rows[1][x] == 1)
    })
}

/// The band one step later. Its inner rows are computed while its neighbours' edges travel.
fn step(ring: &Comm, [up, down]: [Option<usize>; 2], band: &[Row]) -> Result<Vec<Row>> {
    let (last, mut next) = (band.len() - 1, band.to_vec());
    let (mut above, mut below) = ([0; SIDE], [0; SIDE]);
    weft::scope(|scope| {
        ring.start_receive(scope, &mut above, up, 0)?;
        ring.start_receive(scope, &mut below, down, 1)?;
        ring.start_send(scope, &band[last], down, 0)?;
        ring.start_send(scope, &band[0], up, 1)?;
        for y in 1..last {
            next[y] = next_row([&band[y - 1], &band[y], &band[y + 1]]);
        }
        Ok(())
    })?;
    next[0] = next_row([&above, &band[0], band.get(1).unwrap_or(&below)]);
    if last > 0 {
        next[last] = next_row([&band[last - 1], &band[last], &below]);
    }
    Ok(next)
}

fn main() -> Result<()> {
    weft::launch(4, |world| {
        assert!(world.size() <= SIDE, "each rank needs a row");
        let ring = world.cartesian([world.size()], [true])?;
        let [first, end] = [0, 1].map(|next| (ring.rank() + next) * SIDE / ring.size());
        let row = |y| std::array::from_fn(|x| u8::from(GLIDER.contains(&(y, x))));
        let start: Vec<Row> = (first..end).map(row).collect();

        let (mut band, mut steps) = (start.clone(), 0);
        while steps == 0 || ring.all_reduce_value(u32::from(band != start), Sum)? > 0 {
            band = step(&ring, ring.shift(0, 1)?, &band)?;
            steps += 1;
        }
        if ring.rank() == 0 {
            println!(
                "On {} ranks the glider is back after {steps} steps",
                ring.size()
            );
        }
        if let Some(path) = std::env::args_os().nth(1) {
            let mut file = File::open(&ring, path, Access::Create)?;
            file.write_all(first * SIDE, band.as_flattened())?;
            file.close()?;
        }
        Ok(())
    })
}

#[weft::test(ranks = [1, 3])]
fn an_empty_board_stays_empty(world: &Comm) -> Result<()> {
    let ring = world.cartesian([world.size()], [true])?;
    assert_eq!(
        step(&ring, ring.shift(0, 1)?, &[[0; SIDE]; 2])?,
        [[0; SIDE]; 2]
    );
    Ok(())
}
