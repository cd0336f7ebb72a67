//! Two groups, within a job and across a spawn.

use weft::op::Sum;
use weft::{Comm, ErrorClass, InterComm, Program, Result, Root};

use crate::{Particle, fails};

/// The groups differ in size, and in the length of their blocks. The root is in the `first`.
fn every_collective(across: &InterComm, first: bool) -> Result<()> {
    let (rank, size, remote) = (across.rank(), across.size(), across.remote_size());
    let (own_len, their_len) = if first { (1, 2) } else { (2, 1) };
    let own = vec![Particle::new(rank); own_len];
    let theirs = Vec::from_iter((0..remote * their_len).map(|at| Particle::new(at / their_len)));
    let fresh = || vec![Particle::new(99); theirs.len()];
    let (counts, mut all) = (
        vec![their_len; remote],
        [fresh(), fresh(), fresh(), fresh()],
    );
    let outgoing = own.repeat(remote);
    across.all_gather(&own, &mut all[0])?;
    across.all_gather_varying(&own, &mut all[1], &counts)?;
    across.all_to_all(&outgoing, &mut all[2])?;
    across.all_to_all_varying(&outgoing, &vec![own_len; remote], &mut all[3], &counts)?;
    assert!(all.iter().all(|all| *all == theirs));

    let root = match (first, rank) {
        (true, 0) => Root::Me,
        (true, _) => Root::Neighbor,
        (false, _) => Root::Rank(0),
    };
    let (mut gathered, mut dealt, mut sum) = (fresh(), vec![Particle::new(99); own_len], 0);
    across.gather(&own, &mut gathered, root)?;
    across.scatter(&theirs, &mut dealt, root)?;
    across.reduce(&1, &mut sum, Sum, root)?;
    let is_root = root == Root::Me;
    assert_eq!((gathered == theirs, dealt == own), (is_root, !first));
    assert_eq!(sum, if is_root { remote } else { 0 });

    let mut sums = vec![0; remote];
    weft::scope(|scope| across.start_barrier(scope).map(drop))?;
    across.reduce_scatter(&vec![1; size * remote], &mut sums, Sum)?;
    assert_eq!(sums, vec![remote; remote]);
    fails(
        across.broadcast(&mut 0, Root::Rank(remote)),
        ErrorClass::Root,
        "root =",
    );
    fails(across.send(&0, remote, 0), ErrorClass::Rank, "dest =");
    let merged = across.duplicate()?.merge(!first)?;
    assert_eq!(merged.rank(), if first { rank } else { remote + rank });
    assert_eq!(merged.all_reduce_value(1, Sum)?, size + remote);
    Ok(())
}

#[weft::test(ranks = [2, 5])]
fn two_parts_of_a_job(world: &Comm) -> Result<()> {
    fails(world.bisect(&world.group()), ErrorClass::Group, "not all");
    let part = world
        .group()
        .include(&Vec::from_iter(0..world.size() / 2))?;
    let across = world.bisect(&part)?;
    let leaders = across.split_some((across.rank() == 0).then_some(0), 0)?;
    assert_eq!(
        leaders.map(|it| it.remote_size()),
        (across.rank() == 0).then_some(1)
    );
    every_collective(&across, part.rank().is_some())
}

#[weft::test]
fn a_spawned_job_of_two_programs(world: &Comm) -> Result<()> {
    let here = weft::environment()?;
    if let Some(parent) = &here.parent {
        let is_second = world.rank() > 0;
        assert_eq!(here.program_number, usize::from(is_second));
        assert_eq!(std::env::var("ROLE").ok(), is_second.then(|| "a b".into()));
        every_collective(parent, false)?;
        return parent.disconnect();
    }
    fails(
        world.spawn([], 1),
        [ErrorClass::Spawn, ErrorClass::Arg][world.rank()],
        "no program",
    );
    let programs = [
        Program::this(1)?,
        Program::this(2)?.options(["--env=ROLE=a b"]),
    ];
    let children = world.spawn(programs, 1)?;
    every_collective(&children, true)?;
    children.disconnect()
}
