//! Two-level collectives in which each rank has a block or a place in an order. A node's ranks must
//! be consecutive, so that its blocks travel as one.
//!
//! Every step runs even after one has failed, since other ranks wait for it.

use std::ops::Range;

use weft_datatype::Buffer;

use crate::Result;
use crate::coll::span::{self, Span};
use crate::coll::team::Team;
use crate::coll::{Blocks, Partition, Prefix, Reduction, Sizes};

use super::Place;

impl Team<'_> {
    fn ranks_by_node(&self) -> impl Iterator<Item = Range<u32>> {
        let firsts = &self.levels().leader_ranks;
        let ends = firsts[1..].iter().copied().chain([self.size()]);
        firsts.iter().zip(ends).map(|(&first, end)| first..end)
    }

    fn partition_by_node(&self, by_rank: &Partition) -> Partition {
        Partition::listed(self.ranks_by_node().map(|ranks| by_rank.parts(ranks).len()))
    }

    /// A block for each node in `data`, which has `each` bytes for each rank.
    fn node_blocks(&self, data: Span, each: usize) -> Blocks {
        match self.node_sizes() {
            Sizes::Equal => Blocks::bytes(data.start, each * self.levels().node.size as usize),
            Sizes::Varying => {
                let partition = self.partition_by_node(&Partition::equal(each));
                Blocks::parts(data, &partition, self.levels().nodes())
            }
        }
    }

    fn node_sizes(&self) -> Sizes {
        let here = self.levels().node.size as usize;
        match self.ranks_by_node().all(|ranks| ranks.len() == here) {
            true => Sizes::Equal,
            false => Sizes::Varying,
        }
    }

    /// `len` on a leader, and otherwise 0.
    fn on_leader(&self, len: usize) -> usize {
        if self.levels().leaders.is_some() {
            len
        } else {
            0
        }
    }

    /// Fills `data`, in which this rank's part is in place.
    pub async fn hierarchical_allgather(&self, data: Span, partition: &Partition) -> Result<()> {
        let (node, leaders) = self.split();
        let part = |rank| data.slice(partition.part(rank)).buffer();
        let gathered = match leaders {
            None => {
                node.gather(Some(&part(self.me())), None, 0, Sizes::Varying)
                    .await
            }
            Some(leaders) => {
                let of_node = (self.me()..self.me() + node.size()).map(part).collect();
                let here = node
                    .gather(None, Some(&Blocks::Listed(of_node)), 0, Sizes::Varying)
                    .await;
                let of_nodes =
                    Blocks::parts(data, &self.partition_by_node(partition), leaders.size());
                here.and(leaders.allgather(None, &of_nodes).await)
            }
        };
        gathered.and(node.bcast(&data.buffer(), 0).await)
    }

    /// The arguments are those of [`Self::gather`], and every block has `len` bytes.
    pub async fn hierarchical_gather(
        &self,
        send: Option<&Buffer>,
        receive: Option<&Blocks>,
        (root, len): (u32, usize),
    ) -> Result<()> {
        let (node, leaders) = self.split();
        let Place { leader, local_rank } = self.place_of(root);
        let of_node = self
            .pool()
            .take(self.on_leader(node.size() as usize * len))?;
        let total = local_rank.map_or(0, |_| self.on_leader(self.size() as usize * len));
        let all = match receive {
            Some(blocks) => blocks.room(self.size(), self.pool())?,
            None => self.pool().take(total)?,
        };
        let own = send.cloned().or_else(|| Some(receive?.get(root)));
        let places = leaders.map(|_| Blocks::bytes(of_node.span.start, len));
        let mut outcome = node
            .gather(own.as_ref(), places.as_ref(), 0, Sizes::Equal)
            .await;
        if let Some(leaders) = leaders {
            let (block, places) = (
                of_node.span.buffer(),
                local_rank.map(|_| self.node_blocks(all.span, len)),
            );
            outcome = outcome.and(
                leaders
                    .gather(Some(&block), places.as_ref(), leader, self.node_sizes())
                    .await,
            );
        }
        if let Some(root) = local_rank {
            outcome = outcome.and(node.hand_over(all.span, 0, root).await);
        }
        if let Some(blocks) = receive {
            blocks.write_back(self.size(), &all);
        }
        outcome
    }

    /// The arguments are those of [`Self::scatter`], and every block has `len` bytes.
    pub async fn hierarchical_scatter(
        &self,
        send: Option<&Blocks>,
        receive: Option<&Buffer>,
        (root, len): (u32, usize),
    ) -> Result<()> {
        let (node, leaders) = self.split();
        let Place { leader, local_rank } = self.place_of(root);
        let of_node = self
            .pool()
            .take(self.on_leader(node.size() as usize * len))?;
        let total = local_rank.map_or(0, |_| self.on_leader(self.size() as usize * len));
        let all = match send {
            Some(blocks) => blocks.packed(self.size(), self.pool())?,
            None => self.pool().take(total)?,
        };
        let unwanted = self.pool().take(receive.map_or(len, |_| 0))?;
        let mut outcome = match local_rank {
            Some(root) => node.hand_over(all.span, root, 0).await,
            None => Ok(()),
        };
        if let Some(leaders) = leaders {
            let (block, blocks) = (
                of_node.span.buffer(),
                local_rank.map(|_| self.node_blocks(all.span, len)),
            );
            outcome = outcome.and(
                leaders
                    .scatter(blocks.as_ref(), Some(&block), leader, self.node_sizes())
                    .await,
            );
        }
        let blocks = leaders.map(|_| Blocks::bytes(of_node.span.start, len));
        let own = receive.cloned().unwrap_or_else(|| unwanted.span.buffer());
        outcome.and(
            node.scatter(blocks.as_ref(), Some(&own), 0, Sizes::Equal)
                .await,
        )
    }

    /// One message between each two nodes, in place of one between each two ranks.
    pub async fn hierarchical_alltoall(&self, send: &Blocks, receive: &Blocks) -> Result<()> {
        let (node, leaders) = self.split();
        let (size, len) = (self.size(), send.len_of(0));
        let (here, row) = (node.size() as usize, size as usize * len);
        span::check_room(len, receive.len_of(0))?;
        let (outgoing, incoming) = (send.packed(size, self.pool())?, self.pool().take(row)?);
        let room = || self.pool().take(self.on_leader(here * row));
        let (by_rank, by_node) = (room()?, room()?);
        let (by_rank, by_node) = (by_rank.span, by_node.span);
        let rows = leaders.map(|_| Blocks::bytes(by_rank.start, row));
        let mut outcome = node
            .gather(
                Some(&outgoing.span.buffer()),
                rows.as_ref(),
                0,
                Sizes::Equal,
            )
            .await;
        if let Some(leaders) = leaders {
            let mut end = 0;
            for ranks in self.ranks_by_node() {
                for sender in 0..here {
                    let part =
                        by_rank.at(sender * row + ranks.start as usize * len, ranks.len() * len);
                    by_node.at(end, part.len).copy_from(part);
                    end += part.len;
                }
            }
            let [out, back] = [by_node, by_rank].map(|data| self.node_blocks(data, here * len));
            outcome = outcome.and(leaders.alltoall(&out, &back, self.node_sizes()).await);
            // The blocks have come by sender, and go on by receiver.
            for receiver in 0..here {
                for sender in 0..size as usize {
                    let block = by_rank.at((sender * here + receiver) * len, len);
                    by_node
                        .at(receiver * row + sender * len, len)
                        .copy_from(block);
                }
            }
        }
        let rows = leaders.map(|_| Blocks::bytes(by_node.start, row));
        outcome = outcome.and(
            node.scatter(
                rows.as_ref(),
                Some(&incoming.span.buffer()),
                0,
                Sizes::Equal,
            )
            .await,
        );
        for sender in 0..size {
            incoming
                .span
                .at(sender as usize * len, len)
                .unpack(&receive.get(sender), 0);
        }
        outcome
    }

    pub async fn hierarchical_reduce_scatter(
        &self,
        (input, output): (Span, Span),
        partition: &Partition,
        reduction: &Reduction,
    ) -> Result<()> {
        let (node, leaders) = self.split();
        let sums = self.pool().take(self.on_leader(input.len))?;
        let mut outcome = node.reduce(input, sums.span, reduction, 0).await;
        let mut parts = None;
        if let Some(leaders) = leaders {
            let by_node = self.partition_by_node(partition);
            let ours = sums.span.slice(by_node.part(leaders.me()));
            outcome = outcome.and(
                leaders
                    .reduce_scatter(sums.span, ours, &by_node, reduction)
                    .await,
            );
            let part = |rank| sums.span.slice(partition.part(rank)).buffer();
            parts = Some(Blocks::Listed(
                (self.me()..self.me() + node.size()).map(part).collect(),
            ));
        }
        outcome.and(
            node.scatter(parts.as_ref(), Some(&output.buffer()), 0, Sizes::Varying)
                .await,
        )
    }

    /// Each node scans by itself, and puts the total of the nodes before it in front.
    pub async fn hierarchical_scan(
        &self,
        (input, output): (Span, Span),
        reduction: &Reduction,
        prefix: Prefix,
    ) -> Result<()> {
        let (node, leaders) = self.split();
        let is_first_node = self.me() == node.me();
        let total = self.pool().take(self.on_leader(input.len))?;
        let before = self
            .pool()
            .take(if is_first_node { 0 } else { input.len })?;
        let mut outcome = node.reduce(input, total.span, reduction, 0).await;
        if let Some(leaders) = leaders {
            outcome = outcome.and(
                leaders
                    .scan(total.span, before.span, reduction, Prefix::Exclusive)
                    .await,
            );
        }
        let has_own = prefix == Prefix::Inclusive || node.me() > 0;
        let own = if has_own { output } else { Span::EMPTY };
        outcome = outcome.and(node.scan(input, own, reduction, prefix).await);
        if !is_first_node {
            outcome = outcome.and(node.bcast(&before.span.buffer(), 0).await);
            match has_own {
                true => reduction.combine(before.span, output, output),
                false => output.copy_from(before.span),
            }
        }
        outcome
    }
}
