//! A peer that makes other calls cannot feed its bytes to the library's own set-up.

use std::path::Path;

use weft::op::Sum;
use weft::{Access, Any, Comm, ErrorClass, File, Layout, Position, Result, Window};

use crate::fails;
use crate::files::with_path;

const BOARD: [(&str, &str); 1] = [("WEFT_COLL_ALGORITHM", "shared")];
const MESSAGES: [(&str, &str); 1] = [("WEFT_TRANSPORTS", "tcp")];

/// Rank 0 broadcasts in the lengths that set-up data has, and rank 1 is then in a constructor.
fn broadcasts_pass_constructors_by(world: &Comm, path: &Path) -> Result<()> {
    let constructors: [&dyn Fn() -> Result<()>; 5] = [
        &|| world.duplicate()?.barrier(),
        &|| world.split(0, 0)?.barrier(),
        &|| Window::<u8>::allocate(world, 1)?.fence(|epoch| epoch.put(&1, 0, 0)),
        &|| Window::over(world, &mut [0u8], |it| it.fence(|it| it.put(&1, 0, 0))),
        &|| File::open(world, path, Access::Create)?.close(),
    ];
    let broadcasts = || {
        for len in [8, 12, 16, 24, 32] {
            let mut bytes = vec![[0xff, 0][world.rank()]; len];
            world.broadcast::<u8>(&mut bytes, 0)?;
            assert_eq!(bytes, vec![0xff; len]);
        }
        Ok(())
    };
    world.barrier()?;
    for construct in constructors {
        let mut order: [&dyn Fn() -> Result<()>; 2] = [&broadcasts, construct];
        order.rotate_left(world.rank());
        order.iter().try_for_each(|step| step())?;
    }
    Ok(())
}

#[weft::test(env = BOARD)]
fn set_up_is_apart_from_notes_in_shared_memory(world: &Comm) -> Result<()> {
    with_path(world, |path| broadcasts_pass_constructors_by(world, &path))
}

#[weft::test(env = MESSAGES)]
fn set_up_is_apart_from_messages(world: &Comm) -> Result<()> {
    with_path(world, |path| broadcasts_pass_constructors_by(world, &path))
}

#[weft::test]
fn communicators_that_ranks_made_differently_never_meet(world: &Comm) -> Result<()> {
    let (rank, all) = (world.rank(), world.group());
    let own_order = all.include(&[rank, 1 - rank])?;
    let made = [
        world.subset(&own_order)?.unwrap(),
        world.subset_alone(&own_order, 0)?.unwrap(),
        Comm::clone(&*world.cartesian([[1, 2], [2, 1]][rank], [false; 2])?),
        match rank {
            0 => world.duplicate()?,
            _ => world.subset(&all)?.unwrap(),
        },
    ];
    for comm in &made {
        comm.send(&rank, 1 - comm.rank(), 0)?;
    }
    // Messages between two ranks keep their order, so those above have arrived.
    world.send_receive(&0, 1 - rank, &mut 0, 1 - rank, 0)?;
    for comm in &made {
        assert_eq!(comm.try_probe(Any, Any)?, None);
    }
    assert_eq!(world.duplicate()?.all_reduce_value(1, Sum)?, 2);
    Ok(())
}

#[weft::test(ranks = 3)]
fn a_group_that_disagrees_on_a_merge_gets_one_order(world: &Comm) -> Result<()> {
    let across = world.bisect(&world.group().include(&[0, 1])?)?;
    let (merged, mut order) = (across.merge(world.rank() == 1)?, [0; 3]);
    merged.all_gather(&world.rank(), &mut order)?;
    assert_eq!(order, [2, 0, 1]);
    Ok(())
}

#[weft::test]
fn different_calls_on_a_file_fail_on_all_ranks(world: &Comm) -> Result<()> {
    with_path(world, |path| {
        disagree_on(File::open(world, path, Access::Create)?, world)
    })
}

fn disagree_on(mut file: File, world: &Comm) -> Result<()> {
    let calls: [fn(&mut File) -> Result<()>; 6] = [
        |file| file.write_all(0, &[1u8; 64]),
        |file| file.write_all(Position::Shared, &[1u8; 64]),
        |file| file.read_all(0, &mut [0u8; 64]).map(drop),
        |file| file.set_view(0, &Layout::<u8>::strided(1, 1, 1)?),
        |file| file.set_size(9),
        File::sync,
    ];
    for first in 0..calls.len() {
        for second in (0..calls.len()).filter(|&second| second != first) {
            let outcome = calls[[first, second][world.rank()]](&mut file);
            fails(outcome, ErrorClass::NotSame, "the collective call");
        }
    }
    assert_eq!(file.size()?, 0);
    file.close()
}

#[weft::test(env = BOARD)]
fn a_reduction_against_an_exchange_is_an_error(world: &Comm) -> Result<()> {
    let (wild, mut room) = ([u32::MAX; 4], [0; 4]);
    let outcome = weft::scope(|scope| match world.rank() {
        0 => (world.start_all_to_all_varying(scope, &wild, &[2, 2], &mut room, &[2, 2])).map(drop),
        _ => world
            .start_reduce(scope, &wild, &mut room, Sum, 0)
            .map(drop),
    });
    if world.rank() == 0 {
        fails(outcome, ErrorClass::Other, "the same collective call");
    }
    Ok(())
}
