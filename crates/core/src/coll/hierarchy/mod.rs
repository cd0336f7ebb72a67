//! Collectives in two levels: within each node, and among one leader from each.

mod blocks;

use std::ops::Range;

use futures_lite::future::zip;
use rustc_hash::FxHashMap;

use super::Reduction;
use super::plan::Plan;
use super::span::Span;
use super::team::{Channel, Team};
use crate::{Group, Result};

/// A group, divided by node. The lowest rank of a node leads it.
pub(super) struct Levels {
    node: Plan,
    /// Only on a leader.
    leaders: Option<Plan>,
    /// Each node's leader, in rank order.
    leader_ranks: Vec<u32>,
    /// For each node, its place in that order.
    places: FxHashMap<u32, u32>,
    /// The ranks of each node follow each other.
    pub consecutive: bool,
}

impl Levels {
    /// `None` if every rank has a node to itself.
    pub async fn agree(channel: Channel<'_>, group: &Group, me: u32) -> Result<Option<Self>> {
        let engine = channel.engine;
        let my_node = engine.node_of(engine.me());
        let (mut neighbors, mut leader_ranks) = (Vec::new(), Vec::new());
        let mut places = FxHashMap::default();
        let mut consecutive = true;
        for (rank, process) in (0..).zip(group.iter()) {
            let node = engine.node_of(process);
            let place = *places.entry(node).or_insert_with(|| {
                leader_ranks.push(rank);
                leader_ranks.len() as u32 - 1
            });
            consecutive &= place as usize == leader_ranks.len() - 1;
            if node == my_node {
                neighbors.push(rank);
            }
        }
        if leader_ranks.len() == group.size() as usize {
            return Ok(None);
        }

        let local_rank = neighbors.partition_point(|&rank| rank < me) as u32;
        let node = Plan::agree(channel, group.select(neighbors), local_rank).await?;
        let mut leaders = None;
        if local_rank == 0 {
            let group = group.select(leader_ranks.iter().copied());
            leaders = Some(Plan::agree(channel, group, places[&my_node]).await?);
        }
        Ok(Some(Self {
            node,
            leaders,
            leader_ranks,
            places,
            consecutive,
        }))
    }

    pub fn nodes(&self) -> u32 {
        self.leader_ranks.len() as u32
    }
}

/// Where a root is.
struct Place {
    /// The rank of its leader among the leaders.
    leader: u32,
    /// Its rank on this node, if it is here.
    local_rank: Option<u32>,
}

impl<'a> Team<'a> {
    pub fn levels(&self) -> &'a Levels {
        self.plan
            .levels
            .as_ref()
            .expect("the algorithm suits the shape")
    }

    /// This node's team, and on its leader that of the leaders.
    fn split(&self) -> (Self, Option<Self>) {
        let levels = self.levels();
        (
            self.part(&levels.node),
            levels.leaders.as_ref().map(|plan| self.part(plan)),
        )
    }

    fn place_of(&self, root: u32) -> Place {
        let (levels, process) = (self.levels(), self.plan.group.process(root));
        Place {
            leader: levels.places[&self.channel.engine.node_of(process)],
            local_rank: levels.node.group.rank_of(process),
        }
    }

    /// Moves `data` between a root and its leader, unless they are one rank.
    async fn hand_over(&self, data: Span, from: u32, to: u32) -> Result<()> {
        match (self.me() == from, self.me() == to) {
            (true, false) => self.peers().send(to, data).await,
            (false, true) => self.peers().receive(from, data).await,
            _ => Ok(()),
        }
    }

    /// Takes `len` bytes through three stages, a stretch at a time. While the leaders work `across`
    /// the network on one stretch, each node prepares the next and finishes the last.
    async fn overlap(
        &self,
        len: usize,
        stretch: usize,
        before: impl AsyncFn(Range<usize>) -> Result<()>,
        across: impl AsyncFn(Team, Range<usize>) -> Result<()>,
        after: impl AsyncFn(Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let (_, leaders) = self.split();
        let count = len.div_ceil(stretch);
        // Other ranks wait for every stage, even after one has failed.
        let mut outcome = Ok(());
        for beat in 0..count + 2 {
            let delayed = |beats: usize| {
                let index = beat.checked_sub(beats).filter(|&index| index < count)?;
                Some(index * stretch..len.min((index + 1) * stretch))
            };
            let on_network = async {
                match leaders.zip(delayed(1)) {
                    Some((leaders, range)) => across(leaders, range).await,
                    None => Ok(()),
                }
            };
            let on_node = async {
                if let Some(range) = delayed(0) {
                    before(range).await?;
                }
                match delayed(2) {
                    Some(range) => after(range).await,
                    None => Ok(()),
                }
            };
            let (on_network, on_node) = zip(on_network, on_node).await;
            outcome = outcome.and(on_network).and(on_node);
        }
        outcome
    }

    pub async fn hierarchical_barrier(&self) -> Result<()> {
        let (node, leaders) = self.split();
        node.barrier().await?;
        if let Some(leaders) = leaders {
            leaders.barrier().await?;
        }
        // A broadcast of no bytes would not wait for its root.
        node.bcast(&Span::of(&mut [0u8]).buffer(), 0).await
    }

    pub async fn hierarchical_bcast(&self, data: Span, root: u32) -> Result<()> {
        let (node, _) = self.split();
        let Place { leader, local_rank } = self.place_of(root);
        let from = async |source: Option<u32>, range: Range<usize>| match source {
            Some(source) => node.bcast(&data.slice(range).buffer(), source).await,
            None => Ok(()),
        };
        // A root that is not a leader serves its node first, and with that its leader.
        let early = local_rank.filter(|&rank| rank != 0);
        self.overlap(
            data.len,
            self.plan.machine.stretch(),
            async |range| from(early, range).await,
            async |leaders, range| leaders.bcast(&data.slice(range).buffer(), leader).await,
            async |range| from(early.is_none().then_some(0), range).await,
        )
        .await
    }

    pub async fn hierarchical_reduce(
        &self,
        input: Span,
        output: Span,
        reduction: &Reduction,
        root: u32,
    ) -> Result<()> {
        let (node, leaders) = self.split();
        let Place { leader, local_rank } = self.place_of(root);
        let spare = self
            .pool()
            .take(if leaders.is_some() && self.me() != root {
                input.len
            } else {
                0
            })?;
        let sums = if self.me() == root {
            output
        } else {
            spare.span
        };
        let sum = |range: Range<usize>| {
            if sums.len == 0 {
                Span::EMPTY
            } else {
                sums.slice(range)
            }
        };
        self.overlap(
            input.len,
            reduction.whole_elements(self.plan.machine.stretch()),
            async |range| {
                node.reduce(input.slice(range.clone()), sum(range), reduction, 0)
                    .await
            },
            async |leaders, range| {
                leaders
                    .reduce(sum(range.clone()), sum(range), reduction, leader)
                    .await
            },
            async |range| match local_rank {
                Some(root) => node.hand_over(sum(range), 0, root).await,
                None => Ok(()),
            },
        )
        .await
    }

    pub async fn hierarchical_allreduce(
        &self,
        input: Span,
        output: Span,
        reduction: &Reduction,
    ) -> Result<()> {
        let (node, _) = self.split();
        self.overlap(
            input.len,
            reduction.whole_elements(self.plan.machine.stretch()),
            async |range| {
                node.reduce(
                    input.slice(range.clone()),
                    output.slice(range),
                    reduction,
                    0,
                )
                .await
            },
            async |leaders, range| {
                leaders
                    .allreduce(output.slice(range.clone()), output.slice(range), reduction)
                    .await
            },
            async |range| node.bcast(&output.slice(range).buffer(), 0).await,
        )
        .await
    }
}
