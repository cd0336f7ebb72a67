//! Two-level collectives in which each rank has a block or a place in an order. A node's ranks must
//! be consecutive, so that its blocks travel as one.
//!
//! Every step runs even after one has failed, since other ranks wait for it.

use std::ops::Range;

use weft_datatype::Buffer;

use crate::Result;
use crate::coll::scratch::Scratch;
use crate::coll::span::{self, Span};
use crate::coll::team::Team;
use crate::coll::{Blocks, Partition, Prefix, Reduction, Sizes};

use super::Place;

/// Where the blocks of a gather or a scatter rest between the levels.
struct Staging<'a> {
    /// As in the root's [`Place`].
    leader: u32,
    local_rank: Option<u32>,
    /// On a leader: its node's blocks, and those cut up by rank.
    of_node: Scratch<'a>,
    by_rank: Option<Blocks>,
    /// On the root and its leader: all blocks. On that leader: those cut up by node.
    all: Scratch<'a>,
    by_node: Option<Blocks>,
}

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

    /// For a leader: the parts of `data` that belong to the ranks of its node.
    fn parts_on_node(&self, data: Span, partition: &Partition) -> Blocks {
        let ranks = self.me()..self.me() + self.levels().node.size;
        Blocks::Listed(
            ranks
                .map(|rank| data.slice(partition.part(rank)).buffer())
                .collect(),
        )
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
        let gathered = match leaders {
            None => {
                let own = data.slice(partition.part(self.me())).buffer();
                node.gather(Some(&own), None, 0, Sizes::Varying).await
            }
            Some(leaders) => {
                let of_node = self.parts_on_node(data, partition);
                let here = node.gather(None, Some(&of_node), 0, Sizes::Varying).await;
                let of_nodes =
                    Blocks::parts(data, &self.partition_by_node(partition), leaders.size());
                here.and(leaders.allgather(None, &of_nodes).await)
            }
        };
        gathered.and(node.bcast(&data.buffer(), 0).await)
    }

    /// `at_root` is the room for all blocks, if this rank is the root.
    fn staging<'a>(
        &'a self,
        at_root: Option<Scratch<'a>>,
        (root, len): (u32, usize),
    ) -> Result<Staging<'a>> {
        let Place { leader, local_rank } = self.place_of(root);
        let (node, leaders) = self.split();
        let of_node = self
            .pool()
            .take(self.on_leader(node.size() as usize * len))?;
        let total = local_rank.map_or(0, |_| self.on_leader(self.size() as usize * len));
        let all = at_root.map_or_else(|| self.pool().take(total), Ok)?;
        Ok(Staging {
            leader,
            local_rank,
            by_rank: leaders.map(|_| Blocks::bytes(of_node.span.start, len)),
            by_node: leaders
                .and(local_rank)
                .map(|_| self.node_blocks(all.span, len)),
            of_node,
            all,
        })
    }

    /// The arguments are those of [`Self::gather`], and every block has `len` bytes.
    pub async fn hierarchical_gather(
        &self,
        send: Option<&Buffer>,
        receive: Option<&Blocks>,
        (root, len): (u32, usize),
    ) -> Result<()> {
        let (node, leaders) = self.split();
        let room = receive.map(|blocks| blocks.room(self.size(), self.pool()));
        let stage = self.staging(room.transpose()?, (root, len))?;
        let own = send.cloned().or_else(|| Some(receive?.get(root)));
        let mut outcome = node
            .gather(own.as_ref(), stage.by_rank.as_ref(), 0, Sizes::Equal)
            .await;
        if let Some(leaders) = leaders {
            let (block, places) = (stage.of_node.span.buffer(), stage.by_node.as_ref());
            let across = leaders.gather(Some(&block), places, stage.leader, self.node_sizes());
            outcome = outcome.and(across.await);
        }
        if let Some(root) = stage.local_rank {
            outcome = outcome.and(node.hand_over(stage.all.span, 0, root).await);
        }
        if let Some(blocks) = receive {
            blocks.write_back(self.size(), &stage.all);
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
        let packed = send.map(|blocks| blocks.packed(self.size(), self.pool()));
        let stage = self.staging(packed.transpose()?, (root, len))?;
        let unwanted = self.pool().take(receive.map_or(len, |_| 0))?;
        let mut outcome = match stage.local_rank {
            Some(root) => node.hand_over(stage.all.span, root, 0).await,
            None => Ok(()),
        };
        if let Some(leaders) = leaders {
            let (block, blocks) = (stage.of_node.span.buffer(), stage.by_node.as_ref());
            let across = leaders.scatter(blocks, Some(&block), stage.leader, self.node_sizes());
            outcome = outcome.and(across.await);
        }
        let own = receive.cloned().unwrap_or_else(|| unwanted.span.buffer());
        outcome.and(
            node.scatter(stage.by_rank.as_ref(), Some(&own), 0, Sizes::Equal)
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
            parts = Some(self.parts_on_node(sums.span, partition));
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
