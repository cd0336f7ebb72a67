//! Groups against plain lists, and constructors on simulated jobs.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use weft_core::sim::Sim;
use weft_core::{Cartesian, Comm, Group, Likeness, Process, Resource, balance_dims};

fn members(group: &Group) -> Vec<u32> {
    group.iter().map(|process| process.0).collect()
}

/// From one progression up to a shuffle, so that every way of storing a group occurs.
fn random_members(random: &mut fastrand::Rng) -> Vec<u32> {
    let mut seen = HashSet::new();
    let mut list = Vec::new();
    for _ in 0..random.usize(..14) {
        let (first, stride) = (random.i32(..100).rem_euclid(100), random.i32(-4..5));
        let run =
            (0..random.i32(1..12)).filter_map(|step| u32::try_from(first + step * stride).ok());
        list.extend(run.filter(|&member| seen.insert(member)));
    }
    list
}

#[test]
fn groups_behave_as_lists() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let lists = [(); 2].map(|()| random_members(&mut random));
        let [a, b] = lists
            .each_ref()
            .map(|list| list.iter().copied().map(Process).collect::<Group>());
        let [first, second] = &lists;
        assert_eq!(&members(&a), first);
        for process in 0..160 {
            let rank = first.iter().position(|&member| member == process);
            assert_eq!(a.rank_of(Process(process)), rank.map(|rank| rank as u32));
        }
        let (common, own): (Vec<u32>, Vec<u32>) =
            first.iter().partition(|member| second.contains(member));
        assert_eq!(members(&a.intersection(&b)), common);
        assert_eq!(members(&a.difference(&b)), own);
        assert_eq!(members(&b.union(&a)), [&second[..], &own].concat());

        let mut ranks: Vec<i32> = (0..first.len() as i32).collect();
        assert_eq!(a.include(&ranks).unwrap().compare(&a), Likeness::Identical);
        random.shuffle(&mut ranks);
        let likeness = if ranks.is_sorted() {
            Likeness::Identical
        } else {
            Likeness::Similar
        };
        assert_eq!(a.include(&ranks).unwrap().compare(&a), likeness);
        assert_eq!(a.exclude(&ranks).unwrap().size(), 0);
    }
}

/// Anything quadratic would take hours here.
#[test]
fn large_irregular_groups_are_quick() {
    const SIZE: u32 = 300_000;
    let mut ranks: Vec<i32> = (0..SIZE as i32).collect();
    fastrand::Rng::with_seed(2).shuffle(&mut ranks);
    let world = Group::range(Process(0), SIZE);
    let (shuffled, half) = (
        world.include(&ranks).unwrap(),
        world.exclude(&ranks[..150_000]).unwrap(),
    );
    assert_eq!(shuffled.compare(&world), Likeness::Similar);
    assert_eq!(shuffled.intersection(&half).size(), 150_000);
    assert_eq!(half.union(&shuffled).size(), SIZE);
}

/// The least spread of `count` factors of `product`, none of them above `largest`.
fn least_spread(product: i32, count: usize, first: Option<i32>, largest: i32) -> Option<i32> {
    if count == 0 {
        return (product == 1).then(|| first.unwrap_or(largest) - largest);
    }
    let factors = (1..=largest.min(product)).filter(|factor| product % factor == 0);
    factors
        .filter_map(|factor| {
            least_spread(product / factor, count - 1, first.or(Some(factor)), factor)
        })
        .min()
}

#[test]
fn dimensions_are_as_even_as_they_can_be() {
    for (nodes, count) in (1..700).flat_map(|nodes| (1..6).map(move |count| (nodes, count))) {
        let mut dims = vec![0; count];
        balance_dims(nodes, &mut dims).unwrap();
        assert_eq!(dims.iter().product::<i32>(), nodes);
        assert!(dims.is_sorted_by(|a, b| a >= b));
        assert_eq!(
            Some(dims[0] - dims[count - 1]),
            least_spread(nodes, count, None, nodes)
        );
    }
    // The int with the most divisors, and the largest prime one.
    for (nodes, count) in [2_095_133_040, i32::MAX]
        .into_iter()
        .flat_map(|nodes| [3, 8, 14, 100].map(|count| (nodes, count)))
    {
        let mut dims = vec![0; count];
        balance_dims(nodes, &mut dims).unwrap();
        assert_eq!(dims.iter().product::<i32>(), nodes);
    }
}

/// Makes a child of `parent` in one of several ways, the same on all its members.
async fn random_child(parent: &Rc<Comm>, way: u64) -> Option<Rc<Comm>> {
    let (rank, size) = (parent.rank(), parent.size());
    let alternate = parent
        .group()
        .include_ranges(&[[rank as i32 % 2, size as i32 - 1, 2]])
        .unwrap();
    match way % 6 {
        0 => parent.dup().await.map(Some),
        1 => parent.split(Some(rank % 3), -(rank as i32)).await,
        2 => parent.create(&alternate).await,
        3 => parent.create_group(&alternate, 0).await,
        4 => parent.split_type(Some(Resource::SharedMemory), 0).await,
        _ => {
            let (child, agreement) = parent.idup();
            agreement.await.map(|()| Some(child))
        }
    }
    .unwrap()
}

#[test]
fn members_agree_on_a_context_that_no_other_of_their_communicators_has() {
    for seed in 0..6 {
        let mut sim = Sim::new(5 + 2 * seed as u32).seeded(seed);
        sim.node_of = Rc::new(|rank| rank / 4);
        let outcome = sim.run(async |world| {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut comms = vec![world];
            for _ in 0..80 {
                let parent = comms[random.usize(..comms.len()) / 2].clone();
                comms.extend(random_child(&parent, random.u64(..)).await);
            }
            Vec::from_iter(
                comms
                    .iter()
                    .map(|comm| (comm.context().0, members(comm.group()))),
            )
        });
        let known: Vec<HashMap<_, _>> = outcome
            .results
            .iter()
            .map(|comms| comms.iter().cloned().collect())
            .collect();
        for (comms, by_context) in outcome.results.iter().zip(&known) {
            assert_eq!(by_context.len(), comms.len(), "a context is used twice");
            for (context, group) in comms {
                assert!(
                    group
                        .iter()
                        .all(|&member| known[member as usize].get(context) == Some(group))
                );
            }
        }
    }
}

#[test]
fn most_constructors_send_nothing() {
    let outcome = Sim::new(64).run(async |world| {
        for _ in 0..1000 {
            world.dup().await.unwrap();
            let grid = Cartesian::new(&[8, 8], &[1, 0], 64).unwrap();
            world.with_cartesian(grid).await.unwrap();
        }
    });
    let messages: u64 = outcome.traffic.iter().map(|traffic| traffic.messages).sum();
    assert!(
        messages < 20 * 64,
        "{messages} messages for 2,000 communicators"
    );
}
