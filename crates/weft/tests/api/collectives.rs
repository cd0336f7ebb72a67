use weft::op::{BitAnd, BitOr, BitXor, Custom, Max, Min, Product, Sum};
use weft::{Comm, Data, ErrorClass, Layout, Result};

use crate::{Particle, fails};

fn particles(ids: impl IntoIterator<Item = usize>) -> Vec<Particle> {
    ids.into_iter().map(Particle::new).collect()
}

#[weft::test(ranks = [1, 4])]
fn equal_blocks_reach_their_places(world: &Comm) -> Result<()> {
    let (rank, size, root) = (world.rank(), world.size(), world.size() - 1);
    for each in [0, 1, 3000] {
        let (all, own) = (
            particles(0..each * size),
            particles(each * rank..each * (rank + 1)),
        );
        let blank = |len| vec![Particle::default(); len];
        let at_root = if rank == root { &all[..] } else { &[] };

        let (mut gathered, mut everywhere) = (blank(at_root.len()), blank(all.len()));
        world.gather(&own, &mut gathered, root)?;
        world.all_gather(&own, &mut everywhere)?;
        assert_eq!((&gathered[..], &everywhere), (at_root, &all));

        let (mut dealt, mut transposed, mut told) = (blank(each), blank(all.len()), own.clone());
        weft::scope(|scope| {
            world.start_scatter(scope, at_root, &mut dealt, root)?;
            world.start_all_to_all(scope, &all, &mut transposed)?;
            world.start_broadcast(scope, &mut told, 0)?;
            world.start_barrier(scope)?.wait()
        })?;
        assert_eq!((&dealt, &transposed), (&own, &own.repeat(size)));
        assert_eq!(told, all[..each]);
    }
    Ok(())
}

#[weft::test(ranks = [1, 4])]
fn varying_blocks_reach_their_places(world: &Comm) -> Result<()> {
    let (rank, counts) = (world.rank(), Vec::from_iter(0..world.size()));
    let own = particles(vec![rank; rank]);
    let all = particles(counts.iter().flat_map(|&rank| vec![rank; rank]));
    let blank = |len| vec![Particle::default(); len];

    let (mut gathered, mut everywhere, mut dealt) =
        (blank(all.len()), blank(all.len()), blank(rank));
    world.gather_varying(&own, &mut gathered, &counts, 0)?;
    world.scatter_varying(&gathered, &counts, &mut dealt, 0)?;
    world.all_gather_varying(&own, &mut everywhere, &counts)?;
    assert_eq!((&dealt, &everywhere), (&own, &all));

    let mut copies = blank(rank * world.size());
    world.all_to_all_varying(&all, &counts, &mut copies, &vec![rank; world.size()])?;
    assert_eq!(copies, own.repeat(world.size()));

    let mut sums = vec![0; rank];
    let ids = Vec::from_iter(all.iter().map(|particle| particle.id as usize));
    world.reduce_scatter_varying(&ids, &counts, &mut sums, Sum)?;
    assert_eq!(sums, vec![rank * world.size(); rank]);
    Ok(())
}

#[weft::test(ranks = 3)]
fn predefined_operations_reduce(world: &Comm) -> Result<()> {
    let rank = world.rank();
    let own = [3u8, 6, 255][rank];
    assert_eq!(world.all_reduce_value(own, Sum)?, 8);
    assert_eq!(world.all_reduce_value(f32::from(own), Product)?, 4590.0);
    assert_eq!(world.all_reduce_value(own as i8, Min)?, -1);
    assert_eq!(
        world.all_reduce_value(i128::from(own) << 100, Max)?,
        255 << 100
    );
    assert_eq!(world.all_reduce_value(own, BitAnd)?, 2);
    assert_eq!(world.all_reduce_value(isize::from(own) & 7, BitOr)?, 7);
    assert_eq!(world.all_reduce_value(usize::from(own), BitXor)?, 250);

    let (long, mut total) = (
        vec![rank + 1; 90_000],
        vec![0; if rank == 1 { 90_000 } else { 0 }],
    );
    world.reduce(&long, &mut total, Sum, 1)?;
    assert!(total.iter().all(|&sum| sum == 6));
    let (mut part, mut prefix) = (0, 0);
    world.reduce_scatter(&[1, 2, 3], &mut part, Sum)?;
    world.scan(&(rank + 1), &mut prefix, Sum)?;
    assert_eq!((part, prefix), (3 * (rank + 1), [1, 3, 6][rank]));

    let (mut grid, column) = ([1, 2, 3, 4], Layout::strided(2, 1, 2)?);
    world.all_reduce_in_place(&mut column.of_mut(&mut grid)?, Sum)?;
    assert_eq!(grid, [3, 2, 9, 4]);
    Ok(())
}

#[weft::test(ranks = 5)]
fn a_custom_operation_keeps_the_order_of_the_ranks(world: &Comm) -> Result<()> {
    #[derive(Clone, Copy, Debug, PartialEq, Data)]
    #[repr(align(256))]
    struct Digits(u8, u64);
    let join = Custom::ordered(|a: Digits, b| Digits(a.0 + b.0, a.1 * 10u64.pow(b.0.into()) + b.1));
    let mut all = vec![Digits(1, world.rank() as u64 + 1); 5000];
    world.all_reduce_in_place(&mut all, &join)?;
    assert_eq!(all, [Digits(5, 12345); 5000]);
    let larger = Custom::commutative(usize::max);
    assert_eq!(world.all_reduce_value(world.rank(), &larger)?, 4);
    Ok(())
}

#[weft::test]
fn wrong_lengths_are_refused_before_any_traffic(world: &Comm) -> Result<()> {
    let (mut three, count) = ([0; 3], ErrorClass::Count);
    fails(world.all_gather(&1, &mut three), count, "not 2 blocks of 1");
    fails(
        world.all_to_all(&[1; 3], &mut three),
        count,
        "send has 3 items",
    );
    fails(
        world.all_reduce(&1, &mut three, Sum),
        count,
        "the result has 1",
    );
    fails(
        world.reduce_scatter(&[1; 5], &mut three, Sum),
        count,
        "send has 5",
    );
    fails(
        world.all_gather_varying(&1, &mut three, &[3]),
        count,
        "1 counts for 2",
    );
    fails(
        world.all_gather_varying(&1, &mut three, &[usize::MAX, 4]),
        count,
        "add up to",
    );
    fails(world.broadcast(&mut 1, 2), ErrorClass::Root, "root = 2");
    fails(
        world.neighbor_all_gather(&1, &mut three),
        ErrorClass::Topology,
        "topology",
    );
    world.barrier()
}

/// Rank 0 gives more items than rank 1. `outcomes` are rank 0's, call by call.
fn disagree_on_lengths(world: &Comm, outcomes: [Option<ErrorClass>; 3]) -> Result<()> {
    type Call = fn(&Comm, &[u64], &mut [u64]) -> Result<()>;
    let calls: [(usize, Call); 3] = [
        (1, |comm, _, room| comm.broadcast(room, 0)),
        (1, |comm, ones, room| comm.all_reduce(ones, room, Sum)),
        (2, |comm, ones, room| comm.all_gather(ones, room)),
    ];
    for lens in [[3, 1], [200, 100], [300_100, 300_000]] {
        for ((blocks, call), outcome) in calls.into_iter().zip(outcomes) {
            let len = lens[world.rank()];
            let mut all = vec![7 + world.rank() as u64; 3 * len + 8];
            let (room, guard) = all.split_at_mut(blocks * len);
            let error = call(world, &vec![1; len], room).err();
            let expected = [outcome, Some(ErrorClass::Truncate)][world.rank()];
            assert_eq!(error.map(|it| it.class()), expected, "{lens:?}");
            assert_eq!(world.all_reduce_value(1, Sum)?, 2);
            assert!(guard.iter().all(|&item| item == 7 + world.rank() as u64));
        }
    }
    Ok(())
}

#[weft::test(env = [("WEFT_COLL_ALGORITHM", "shared")])]
fn lengths_that_differ_are_errors_in_shared_memory(world: &Comm) -> Result<()> {
    let count = Some(ErrorClass::Count);
    disagree_on_lengths(world, [None, count, count])
}

#[weft::test(env = [("WEFT_COLL_ALGORITHM", "single_copy")])]
fn lengths_that_differ_are_errors_in_single_copy(world: &Comm) -> Result<()> {
    disagree_on_lengths(world, [None, Some(ErrorClass::Count), None])
}

#[weft::test(env = [("WEFT_COLL_ALGORITHM", "single_copy")])]
fn a_rank_in_another_collective_is_not_written_to(world: &Comm) -> Result<()> {
    let (ones, mut room) = (vec![1u64; 100_000], vec![7; 100_000]);
    let outcome = match world.rank() {
        0 => world.reduce_scatter(&ones, &mut room[..50_000], Sum),
        _ => world.all_reduce(&ones, &mut room, Sum),
    };
    world.barrier()?;
    assert!(room.iter().all(|&item| item == 7));
    fails(outcome, ErrorClass::Other, "the same collective call");
    Ok(())
}

/// glibc's variable fills new allocations, so that one that is not cleared shows.
#[weft::test(env = [("WEFT_COLL_ALGORITHM", "pipeline"), ("MALLOC_PERTURB_", "165")])]
fn a_short_broadcast_delivers_no_uninitialised_memory(world: &Comm) -> Result<()> {
    let (mut all, count) = (vec![7u64; 1000], [2, 500][world.rank()]);
    world.broadcast(&mut Layout::strided(count, 1, 2)?.of_mut(&mut all)?, 0)?;
    assert_eq!(all[..4], [7; 4]);
    assert_eq!(all[4..], [[7, 7], [0, 7]][world.rank()].repeat(498));
    Ok(())
}

#[weft::test(ranks = 6)]
fn communicators_groups_and_topologies(world: &Comm) -> Result<()> {
    let rank = world.rank();
    assert_eq!(
        world.split(rank as u32 % 2, -(rank as i32))?.rank(),
        2 - rank / 2
    );
    assert_eq!(world.split_by_node()?.size(), 6);
    let (all, some) = (world.group(), world.group().include(&[4, 1])?);
    let others = all.difference(&some);
    assert_eq!((others.size(), others.intersection(&some).size()), (4, 0));
    assert_eq!(some.union(&others).translate(2, &all), Some(0));
    assert_eq!(some.translate(2, &all), None);
    fails(all.include(&[6]), ErrorClass::Rank, "6");

    let grid = world.cartesian(weft::balanced_shape(6)?, [true, false])?;
    assert_eq!(
        (grid.shape(), grid.coordinates()),
        ([3, 2], [rank / 2, rank % 2])
    );
    assert_eq!(grid.rank_at([-1, 1])?, 5);
    assert_eq!(grid.slice([true, false])?.rank(), rank / 2);
    fails(
        world.cartesian([5], [false]),
        ErrorClass::Dims,
        "no room for 6",
    );

    let (left, right) = ((rank + 5) % 6, (rank + 1) % 6);
    let (ring, mut got) = (
        world.with_neighbors(&[left, right], &[right, left])?,
        [0; 3],
    );
    ring.neighbor_all_to_all(&[rank, rank + 10], &mut got[..2])?;
    assert_eq!(got, [left, right + 10, 0]);
    ring.neighbor_all_to_all_varying(&[rank, rank, 7], &[2, 1], &mut got, &[2, 1])?;
    assert_eq!(got, [left, left, 7]);
    Ok(())
}

#[cfg(feature = "complex")]
#[weft::test]
fn complex_numbers_multiply(world: &Comm) -> Result<()> {
    use num_complex::Complex;
    let product = world.all_reduce_value(Complex::new(1f64, 2.0), weft::op::Product)?;
    let sum = world.all_reduce_value(Complex::new(1f32, 2.0), Sum)?;
    assert_eq!(
        (product, sum),
        (Complex::new(-3.0, 4.0), Complex::new(2.0, 4.0))
    );
    Ok(())
}

/// Only the root can see that the calls are empty, so the others take the long way.
#[weft::test(ranks = 3, env = [("WEFT_TRANSPORTS", "tcp")])]
fn empty_collectives_keep_the_ranks_in_step(world: &Comm) -> Result<()> {
    let (nothing, mut unused) = ([0u8; 0], vec![0u8; world.rank()]);
    for round in 0..3 {
        world.gather(&nothing, &mut unused, 0)?;
        weft::scope(|scope| {
            world
                .start_reduce(scope, &nothing, &mut unused, Sum, 0)?
                .wait()
        })?;
        assert_eq!(world.all_reduce_value(round, Sum)?, 3 * round);
        assert_eq!(
            world.all_reduce_owned(vec![round], Sum)?.wait()?.0,
            [3 * round]
        );
    }
    fails(
        world.broadcast(&mut [0u8; 0], 3),
        ErrorClass::Root,
        "root = 3",
    );
    let outside = [0..1, 0..1, 1..3];
    fails(
        world.all_gather_varying(&1, &mut [0; 2], &outside),
        ErrorClass::Count,
        "1..3",
    );
    Ok(())
}
