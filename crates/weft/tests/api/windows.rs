use weft::op::{Max, Replace, Sum};
use weft::{Comm, ErrorClass, Layout, Lock, Result, Window};

use crate::{Particle, fails};

#[weft::test(ranks = [1, 3])]
fn structs_go_round_a_ring_between_fences(world: &Comm) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let of = |rank: usize| Vec::from_iter((0..5000).map(|index| Particle::new(index + rank)));
    let mut window = Window::allocate(world, 5001)?;
    let (own, mut back) = (of(rank), of(99));
    window.fence(|epoch| {
        epoch.put(&own, (rank + 1) % size, 1)?;
        epoch.fence()?;
        epoch.get(&mut back, (rank + 1) % size, 1)
    })?;
    assert_eq!(back, own);
    assert_eq!(window.memory().load(0)?, Particle::default());
    assert_eq!(window.memory().to_vec()?[1..], of((rank + size - 1) % size));
    Ok(())
}

#[weft::test(ranks = 4)]
fn locks_and_atomics_lose_no_update(world: &Comm) -> Result<()> {
    let mut window = Window::<u64>::allocate(world, if world.rank() == 0 { 6 } else { 0 })?;
    let gaps = Layout::strided(2, 1, 2)?;
    for _ in 0..50 {
        let mut count = 0;
        window.lock(0, Lock::Exclusive, |epoch| {
            epoch.read(&mut count, 0, 0)?;
            count += 1;
            epoch.put(&count, 0, 0)
        })?;
        window.lock_all(|epoch| {
            epoch.accumulate(&[1, 2], 0, gaps.at(2), Sum)?;
            epoch.accumulate(&9, 0, 5, Max)?;
            let mut seen = epoch.fetch_and_op(0, 0, 1, Sum)?;
            loop {
                match epoch.compare_and_swap(seen, seen + 1, 0, 1)? {
                    old if old == seen => return epoch.flush(0),
                    old => seen = old,
                }
            }
        })?;
    }
    world.barrier()?;
    if world.rank() == 0 {
        assert_eq!(window.memory().to_vec()?, [200, 200, 200, 0, 400, 9]);
    }
    Ok(())
}

#[weft::test]
fn a_rank_waits_for_a_flag_in_its_own_memory(world: &Comm) -> Result<()> {
    let mut window = Window::<i32>::allocate(world, 1)?;
    window.lock_all(|epoch| {
        assert_eq!(epoch.fetch_and_op(4, 1 - world.rank(), 0, Replace)?, 0);
        while epoch.memory().load(0)? != 4 {
            epoch.memory().sync();
        }
        Ok(())
    })
}

#[weft::test(ranks = 3)]
fn an_epoch_among_neighbours(world: &Comm) -> Result<()> {
    let (rank, mut window) = (world.rank(), Window::allocate(world, 2)?);
    window.memory().write(1, &7)?;
    let one = |rank: usize| world.group().include(&[rank % 3]);
    window.among(&one(rank + 2)?, &one(rank + 1)?, |epoch| {
        epoch.put(&rank, (rank + 1) % 3, 0)?;
        fails(
            epoch.put(&rank, (rank + 2) % 3, 0),
            ErrorClass::RmaSync,
            "not a target",
        );
        Ok(())
    })?;
    assert_eq!(window.memory().to_vec()?, [(rank + 2) % 3, 7]);
    Ok(())
}

#[weft::test]
fn nothing_reaches_outside_a_window(world: &Comm) -> Result<()> {
    let (peer, range) = (1 - world.rank(), ErrorClass::RmaRange);
    let (mut window, gaps) = (
        Window::<u32>::allocate(world, 4)?,
        Layout::strided(2, 1, 3)?,
    );
    window.fence(|epoch| {
        for index in [3, 1 << 62, usize::MAX] {
            fails(epoch.put(&[1, 1], peer, index), range, "put on rank");
            fails(
                epoch.put(&[1, 1], peer, gaps.at(index)),
                range,
                "put on rank",
            );
            fails(epoch.memory().write(index, &[1, 1]), range, "do not fit");
        }
        fails(epoch.fetch_and_op(1, peer, 4, Sum), range, "fetch_and_op");
        fails(
            epoch.put(&1, peer, gaps.at(0)),
            ErrorClass::Count,
            "selects 2",
        );
        fails(epoch.put(&1, 1 << 32, 0), ErrorClass::Rank, "not one of 2");
        Ok(())
    })?;
    assert_eq!(window.memory().to_vec()?, [0; 4]);
    fails(
        window.lock(2, Lock::Shared, |_| Ok(())),
        ErrorClass::Rank,
        "rank = 2",
    );
    let len = if peer == 0 { usize::MAX } else { 1 };
    fails(
        Window::<u64>::allocate(world, len),
        ErrorClass::NoMem,
        "memory",
    );
    Ok(())
}

#[weft::test]
fn a_dropped_window_serves_until_all_have_dropped_it(world: &Comm) -> Result<()> {
    for round in 0..100 {
        let mut window = Window::allocate(world, 1 << 16)?;
        window.memory().write(0, &round)?;
        if world.rank() == 0 {
            drop(window);
            world.barrier()?;
        } else {
            world.barrier()?;
            assert_eq!(
                window.lock_all(|epoch| epoch.fetch_and_op(0, 0, 0, Sum))?,
                round
            );
        }
    }
    Ok(())
}

/// Between hosts, operations are still under way when their calls return.
#[test]
fn all_of_that_holds_over_messages() {
    let others = ["windows::", "--skip", "over_messages"];
    let mut tests = std::process::Command::new(std::env::current_exe().unwrap());
    tests.env("WEFT_RMA_EMULATION", "1").args(others);
    let output = tests.env("WEFT_TRANSPORTS", "tcp").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 7 passed"), "{report}");
}

/// Every rank adds to all items of every rank's, and then fails.
#[weft::test(ranks = 3)]
fn lent_memory_comes_back_when_all_ranks_are_done(world: &Comm) -> Result<()> {
    let (mut items, ones) = (vec![5u32; 40_000 * world.rank()], vec![1; 80_000]);
    let outcome = Window::over(world, &mut items, |window| {
        window.lock_all(|epoch| {
            let add = |rank| epoch.accumulate(&ones[..40_000 * rank], rank, 0, weft::op::Sum);
            (1..world.size()).try_for_each(add)
        })?;
        window.memory().load(usize::MAX)
    });
    fails(outcome, ErrorClass::RmaRange, "do not fit");
    assert!(items.iter().all(|&item| item == 5 + 3));
    Ok(())
}
