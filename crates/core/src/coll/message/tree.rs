//! Rooted algorithms over trees. The root is rank 0: see `Peers::rooted_at`.

use std::ops::Range;

use smallvec::SmallVec;
use weft_datatype::Buffer;

use super::{SEGMENT, Schedule};
use crate::Result;
use crate::coll::span::{self, Pieces, Span};
use crate::coll::team::{Peers, Transfers};
use crate::coll::{Blocks, Partition, Reduction};

/// A rank's place in a k-nomial tree, where every subtree is a range of ranks led by its first.
struct Branch {
    parent: Option<u32>,
    subtree: Range<u32>,
    /// The children's subtrees, in rank order, which puts the smallest first.
    children: SmallVec<[Range<u32>; 8]>,
}

impl Branch {
    fn new(me: u32, size: u32, radix: u32) -> Self {
        let [me, size, radix] = [me, size, radix].map(u64::from);
        let subtree = |first: u64, width: u64| first as u32..(first + width).min(size) as u32;
        let mut children = SmallVec::new();
        let mut width = 1;
        while width < size && me.is_multiple_of(width * radix) {
            let firsts = (1..radix).map(|digit| me + digit * width);
            children.extend(
                firsts
                    .filter(|&first| first < size)
                    .map(|first| subtree(first, width)),
            );
            width *= radix;
        }
        let parent = (me > 0).then(|| (me - me % (width * radix)) as u32);
        Self {
            parent,
            subtree: subtree(me, width),
            children,
        }
    }

    /// Where the parts of `ranks` lie among those of this subtree.
    fn place_of(&self, ranks: &Range<u32>, partition: &Partition) -> Range<usize> {
        let start = partition.offset(self.subtree.start);
        partition.offset(ranks.start) - start..partition.offset(ranks.end) - start
    }
}

impl Peers<'_> {
    fn branch(&self, radix: u32) -> Branch {
        Branch::new(self.me, self.size, radix)
    }

    pub async fn knomial_bcast(self, buffer: &Buffer, radix: u32) -> Result<()> {
        let branch = self.branch(radix);
        // A rank whose buffer is too short still serves its children.
        let received = match branch.parent {
            Some(parent) => self.receive_from_parent(parent, buffer.clone()).await,
            None => Ok(()),
        };
        let mut sends = Transfers::default();
        for child in branch.children.iter().rev() {
            sends.push(self.start_send(child.start, buffer.clone()));
        }
        received.and(sends.finish().await)
    }

    /// Streams segments down a binary tree.
    pub async fn pipeline_bcast(self, data: Span) -> Result<()> {
        let mut transfers = Transfers::default();
        for piece in Pieces::new(0..data.len, SEGMENT) {
            let segment = data.slice(piece);
            if self.me > 0 {
                transfers.push(self.start_receive((self.me - 1) / 2, segment.buffer()));
            }
            // The previous segment leaves while this one arrives.
            transfers.finish().await?;
            for child in (2 * self.me + 1..self.size).take(2) {
                transfers.push(self.start_send(child, segment.buffer()));
            }
        }
        transfers.finish().await
    }

    pub async fn scatter_allgather_bcast(self, data: Span) -> Result<()> {
        let partition = Partition::balanced(data.len, 1, self.size);
        let branch = self.branch(2);
        let subtree = data.slice(partition.parts(branch.subtree.clone()));
        self.scatter_down(&branch, subtree, &partition).await?;
        self.allgather_rounds(Schedule::Halving, data, &partition)
            .await
    }

    /// Combines operands in rank order. Only the root has an `output`.
    pub async fn knomial_reduce(
        self,
        input: Span,
        output: Span,
        reduction: &Reduction,
        radix: u32,
    ) -> Result<()> {
        let branch = self.branch(radix);
        let width = reduction.whole_elements(SEGMENT).min(input.len);
        let theirs = self
            .pool()
            .take(if branch.children.is_empty() { 0 } else { width })?;
        let spare = self.pool().take(if branch.parent.is_some() {
            theirs.span.len
        } else {
            0
        })?;
        for piece in Pieces::new(0..input.len, width) {
            let mut mine = input.slice(piece.clone());
            for child in &branch.children {
                let theirs = theirs.span.at(0, piece.len());
                let sum = match branch.parent {
                    Some(_) => spare.span.at(0, piece.len()),
                    None => output.slice(piece.clone()),
                };
                self.receive(child.start, theirs).await?;
                reduction.combine(mine, theirs, sum);
                mine = sum;
            }
            match branch.parent {
                Some(parent) => self.send(parent, mine).await?,
                None => output.slice(piece).copy_from(mine),
            }
        }
        Ok(())
    }

    /// Reduces one part on each rank and gathers the parts. Only the root has an `output`.
    pub async fn scatter_gather_reduce(
        self,
        schedule: Schedule,
        input: Span,
        output: Span,
        reduction: &Reduction,
    ) -> Result<()> {
        let partition = Partition::balanced(input.len, reduction.unit(), self.size);
        let spare = self.pool().take(if self.me == 0 { 0 } else { input.len })?;
        let work = if self.me == 0 { output } else { spare.span };
        self.reduce_scatter_rounds(schedule, input, work, &partition, reduction)
            .await?;
        let branch = self.branch(if schedule == Schedule::Pairwise {
            self.size
        } else {
            2
        });
        let subtree = work.slice(partition.parts(branch.subtree.clone()));
        self.gather_up(&branch, subtree, &partition).await
    }

    /// Gathers blocks of `len` bytes. The root gives no `send` when its block is in place.
    pub async fn binomial_gather(
        self,
        send: Option<&Buffer>,
        receive: Option<&Blocks>,
        len: usize,
    ) -> Result<()> {
        let branch = self.branch(2);
        let subtree = self.pool().take(branch.subtree.len() * len)?;
        let own = match (send, receive) {
            (Some(send), Some(receive)) => span::copy(send, &receive.get(self.unrooted(0))),
            (Some(send), None) => span::copy(send, &subtree.span.at(0, len).buffer()),
            (None, _) => Ok(()),
        };
        self.gather_up(&branch, subtree.span, &Partition::equal(len))
            .await?;
        if let Some(receive) = receive {
            for rank in 1..self.size {
                subtree
                    .span
                    .at(rank as usize * len, len)
                    .unpack(&receive.get(self.unrooted(rank)), 0);
            }
        }
        own
    }

    /// Scatters blocks of `len` bytes. The root gives no `receive` when its block stays in place.
    pub async fn binomial_scatter(
        self,
        send: Option<&Blocks>,
        receive: Option<&Buffer>,
        len: usize,
    ) -> Result<()> {
        let branch = self.branch(2);
        let subtree = self.pool().take(branch.subtree.len() * len)?;
        if let Some(send) = send {
            for rank in 0..self.size {
                subtree
                    .span
                    .at(rank as usize * len, len)
                    .pack(&send.get(self.unrooted(rank)), 0);
            }
        }
        self.scatter_down(&branch, subtree.span, &Partition::equal(len))
            .await?;
        receive.map_or(Ok(()), |receive| {
            span::copy(&subtree.span.at(0, len).buffer(), receive)
        })
    }

    /// Gives each rank its part of the `data` that rank 0 holds.
    pub async fn scatter_parts(self, data: Span, part: Span, partition: &Partition) -> Result<()> {
        let branch = self.branch(2);
        let len = partition.parts(branch.subtree.clone()).len();
        let spare = self.pool().take(if self.me == 0 { 0 } else { len })?;
        let subtree = if self.me == 0 { data } else { spare.span };
        self.scatter_down(&branch, subtree, partition).await?;
        part.copy_from(subtree.at(0, part.len));
        Ok(())
    }

    async fn gather_up(&self, branch: &Branch, subtree: Span, partition: &Partition) -> Result<()> {
        let mut receives = Transfers::default();
        for child in &branch.children {
            let parts = subtree.slice(branch.place_of(child, partition));
            receives.push(self.start_receive(child.start, parts.buffer()));
        }
        let received = receives.finish().await;
        match branch.parent {
            Some(parent) => received.and(self.send(parent, subtree).await),
            None => received,
        }
    }

    async fn scatter_down(
        &self,
        branch: &Branch,
        subtree: Span,
        partition: &Partition,
    ) -> Result<()> {
        let received = match branch.parent {
            Some(parent) => self.receive(parent, subtree).await,
            None => Ok(()),
        };
        let mut sends = Transfers::default();
        for child in branch.children.iter().rev() {
            let parts = subtree.slice(branch.place_of(child, partition));
            sends.push(self.start_send(child.start, parts.buffer()));
        }
        received.and(sends.finish().await)
    }
}
