//! Runs the chosen algorithm for each collective on a team.
//!
//! The one-step algorithm on the board runs inline. All others are boxed, which keeps the future of
//! a short blocking call small, and lets the hierarchical ones call back here.

use weft_datatype::Buffer;

use super::Algorithm::{self, *};
use super::message::{Exchange, RADIX, Schedule};
use super::node::Links;
use super::span::{self, Span};
use super::team::Team;
use super::{Blocks, Collective, Partition, Prefix, Reduction, Sizes};
use crate::Result;

/// An all-to-all in place copies its blocks aside if they take up to this many bytes in all.
const COPIED_ASIDE: usize = 256 << 10;

impl Algorithm {
    fn schedule(self) -> Schedule {
        match self {
            Ring => Schedule::Ring,
            Pairwise => Schedule::Pairwise,
            _ => Schedule::Halving,
        }
    }

    fn radix(self) -> u32 {
        if self == Knomial { RADIX } else { 2 }
    }
}

impl Team<'_> {
    #[inline]
    pub async fn barrier(&self) -> Result<()> {
        match self.plan.pick(Collective::Barrier, 0) {
            Shared => self.shared_barrier().await,
            SharedTree => Box::pin(self.tree_barrier()).await,
            Hierarchy => Box::pin(self.hierarchical_barrier()).await,
            _ => Box::pin(self.peers().dissemination_barrier()).await,
        }
    }

    #[inline]
    pub async fn bcast(&self, buffer: &Buffer, root: u32) -> Result<()> {
        match self.plan.pick(Collective::Bcast, buffer.len()) {
            Shared => self.shared_bcast(buffer, root).await,
            algorithm => Box::pin(self.bcast_by(algorithm, buffer, root)).await,
        }
    }

    async fn bcast_by(&self, algorithm: Algorithm, buffer: &Buffer, root: u32) -> Result<()> {
        let peers = self.peers().rooted_at(root);
        match algorithm {
            _ if buffer.is_empty() => return Ok(()),
            SharedTree => return self.tree_bcast(buffer, root).await,
            Binomial | Knomial => return peers.knomial_bcast(buffer, algorithm.radix()).await,
            _ => {}
        }
        let is_root = self.me() == root;
        let data = if is_root {
            self.pool().packed(buffer)?
        } else {
            self.pool().room_for(buffer)?
        };
        match algorithm {
            Hierarchy => self.hierarchical_bcast(data.span, root).await?,
            Pipeline => peers.pipeline_bcast(data.span).await?,
            _ => peers.scatter_allgather_bcast(data.span).await?,
        }
        if !is_root {
            data.write_back(buffer);
        }
        Ok(())
    }

    /// The algorithm for blocks of `len` bytes, or `None` if there is nothing to send. Where sizes
    /// vary, no rank knows them all, so only the algorithms in which senders decide will do.
    #[inline]
    fn pick_for_blocks(
        &self,
        collective: Collective,
        sizes: Sizes,
        len: usize,
    ) -> Option<Algorithm> {
        match sizes {
            Sizes::Equal => (len > 0).then(|| self.plan.pick(collective, len)),
            Sizes::Varying if self.plan.pick(collective, 0) == Shared => Some(Shared),
            Sizes::Varying => Some(Pairwise),
        }
    }

    /// Only the root has `receive`, and it has no `send` if its block is in place.
    #[inline]
    pub async fn gather(
        &self,
        send: Option<&Buffer>,
        receive: Option<&Blocks>,
        root: u32,
        sizes: Sizes,
    ) -> Result<()> {
        let len = receive
            .map(|blocks| blocks.len_of(0))
            .or(send.map(Buffer::len))
            .unwrap_or(0);
        let blocks = send.map(Blocks::repeat);
        let exchange = Exchange {
            senders: 0..self.size(),
            receivers: root..root + 1,
            send: blocks.as_ref(),
            receive,
            in_place: false,
        };
        match self.pick_for_blocks(Collective::Gather, sizes, len) {
            None => exchange.copy_own_block(self.me()),
            Some(Shared) => {
                self.shared_exchange(Collective::Gather, &exchange, Some(root))
                    .await
            }
            Some(Binomial) => {
                Box::pin(
                    self.peers()
                        .rooted_at(root)
                        .binomial_gather(send, receive, len),
                )
                .await
            }
            Some(_) => Box::pin(self.peers().pairwise(&exchange)).await,
        }
    }

    /// Only the root has `send`, and it has no `receive` if its block stays in place.
    #[inline]
    pub async fn scatter(
        &self,
        send: Option<&Blocks>,
        receive: Option<&Buffer>,
        root: u32,
        sizes: Sizes,
    ) -> Result<()> {
        let len = send
            .map(|blocks| blocks.len_of(0))
            .or(receive.map(Buffer::len))
            .unwrap_or(0);
        let blocks = receive.map(Blocks::repeat);
        let exchange = Exchange {
            senders: root..root + 1,
            receivers: 0..self.size(),
            send,
            receive: blocks.as_ref(),
            in_place: false,
        };
        match self.pick_for_blocks(Collective::Scatter, sizes, len) {
            None => Ok(()),
            Some(Shared) => {
                self.shared_exchange(Collective::Scatter, &exchange, Some(root))
                    .await
            }
            Some(Binomial) => {
                Box::pin(
                    self.peers()
                        .rooted_at(root)
                        .binomial_scatter(send, receive, len),
                )
                .await
            }
            Some(_) => Box::pin(self.peers().pairwise(&exchange)).await,
        }
    }

    /// `send` is `None` when this rank's block is in place.
    #[inline]
    pub async fn allgather(&self, send: Option<&Buffer>, receive: &Blocks) -> Result<()> {
        let room = receive.len_of(self.me());
        if let Some(send) = send.filter(|send| send.len() != room) {
            return Err(span::different_lengths(send.len(), room));
        }
        match self.plan.pick(Collective::Allgather, receive.mean_len()) {
            Shared => self.shared_allgather(send, receive).await,
            algorithm => Box::pin(self.allgather_by(algorithm, send, receive)).await,
        }
    }

    async fn allgather_by(
        &self,
        algorithm: Algorithm,
        send: Option<&Buffer>,
        receive: &Blocks,
    ) -> Result<()> {
        let (me, size) = (self.me(), self.size());
        let own = send.cloned().unwrap_or_else(|| receive.get(me));
        if receive.longest() == 0 {
            return Ok(());
        }
        if algorithm == Pairwise {
            let own = Blocks::repeat(&own);
            let exchange = Exchange {
                senders: 0..size,
                receivers: 0..size,
                send: Some(&own),
                receive: Some(receive),
                in_place: send.is_none(),
            };
            return self.peers().pairwise(&exchange).await;
        }
        let (data, partition) = (receive.room(size, self.pool())?, receive.partition());
        if send.is_some() || data.is_temporary() {
            data.span.slice(partition.part(me)).pack(&own, 0);
        }
        if algorithm == Hierarchy && self.levels().consecutive {
            self.hierarchical_allgather(data.span, &partition).await?;
        } else {
            self.peers()
                .allgather_rounds(algorithm.schedule(), data.span, &partition)
                .await?;
        }
        receive.write_back(size, &data);
        Ok(())
    }

    #[inline]
    pub async fn alltoall(&self, send: &Blocks, receive: &Blocks, sizes: Sizes) -> Result<()> {
        let everyone = 0..self.size();
        let exchange = Exchange {
            senders: everyone.clone(),
            receivers: everyone,
            send: Some(send),
            receive: Some(receive),
            in_place: false,
        };
        match self.pick_for_blocks(Collective::Alltoall, sizes, send.len_of(0)) {
            None => Ok(()),
            Some(Shared) => {
                self.shared_exchange(Collective::Alltoall, &exchange, None)
                    .await
            }
            Some(Bruck) => Box::pin(self.peers().bruck_alltoall(send, receive)).await,
            Some(_) => Box::pin(self.peers().pairwise(&exchange)).await,
        }
    }

    pub async fn alltoall_in_place(&self, blocks: &Blocks, sizes: Sizes) -> Result<()> {
        let len = blocks.len_of(0);
        let total = len.saturating_mul(self.size() as usize);
        if sizes == Sizes::Varying || total > COPIED_ASIDE {
            return self.peers().swapping_alltoall(blocks).await;
        }
        let aside = self.pool().take(total)?;
        for rank in 0..self.size() {
            aside
                .span
                .at(rank as usize * len, len)
                .pack(&blocks.get(rank), 0);
        }
        self.alltoall(&Blocks::bytes(aside.span.start, len), blocks, sizes)
            .await
    }

    /// The chosen algorithm, or the model's best among those that suit the operation and type.
    #[inline]
    fn pick_for_reduction(
        &self,
        collective: Collective,
        bytes: usize,
        reduction: &Reduction,
    ) -> Algorithm {
        let suits = |algorithm: Algorithm| {
            (reduction.commutes() || algorithm.keeps_order() || collective == Collective::Scan)
                && (!algorithm.uses_board() || self.board_takes(reduction))
        };
        match self.plan.pick(collective, bytes) {
            algorithm if suits(algorithm) => algorithm,
            _ => self.plan.machine.fastest(collective, bytes, suits),
        }
    }

    /// Only the root's `output` is used, and may be its `input`.
    #[inline]
    pub async fn reduce(
        &self,
        input: Span,
        output: Span,
        reduction: &Reduction,
        root: u32,
    ) -> Result<()> {
        match self.pick_for_reduction(Collective::Reduce, input.len, reduction) {
            Shared => {
                let roles = if self.me() == root {
                    (0..self.size(), 0..0)
                } else {
                    (0..0, root..root + 1)
                };
                self.shared_reduce((input, output), reduction, roles, Some(root))
                    .await
            }
            algorithm => Box::pin(self.reduce_by(algorithm, input, output, reduction, root)).await,
        }
    }

    async fn reduce_by(
        &self,
        algorithm: Algorithm,
        input: Span,
        output: Span,
        reduction: &Reduction,
        root: u32,
    ) -> Result<()> {
        let (me, peers) = (self.me(), self.peers());
        match algorithm {
            _ if input.len == 0 => Ok(()),
            SharedTree | SharedChain => {
                let links = match algorithm {
                    SharedTree => self.board().tree.rooted_at(root),
                    _ => Links::chain(me, self.size(), root),
                };
                self.tree_reduce(links, input, output, reduction, root)
                    .await
            }
            SharedSplit => {
                self.split_reduce(input, output, reduction, Some(root))
                    .await
            }
            Hierarchy => {
                self.hierarchical_reduce(input, output, reduction, root)
                    .await
            }
            Binomial | Knomial => {
                // Only a tree whose top is rank 0 keeps the order.
                let top = if reduction.commutes() { root } else { 0 };
                let spare = self.pool().take(if me == top && me != root {
                    input.len
                } else {
                    0
                })?;
                let result = if me == root { output } else { spare.span };
                peers
                    .rooted_at(top)
                    .knomial_reduce(input, result, reduction, algorithm.radix())
                    .await?;
                match (me == top, me == root) {
                    (true, false) => peers.send(root, result).await,
                    (false, true) => peers.receive(top, result).await,
                    _ => Ok(()),
                }
            }
            _ => {
                peers
                    .rooted_at(root)
                    .scatter_gather_reduce(algorithm.schedule(), input, output, reduction)
                    .await
            }
        }
    }

    /// `output` may be `input`.
    #[inline]
    pub async fn allreduce(&self, input: Span, output: Span, reduction: &Reduction) -> Result<()> {
        match self.pick_for_reduction(Collective::Allreduce, input.len, reduction) {
            Shared => {
                self.shared_reduce(
                    (input, output),
                    reduction,
                    (0..self.size(), 0..self.size()),
                    None,
                )
                .await
            }
            algorithm => Box::pin(self.allreduce_by(algorithm, input, output, reduction)).await,
        }
    }

    async fn allreduce_by(
        &self,
        algorithm: Algorithm,
        input: Span,
        output: Span,
        reduction: &Reduction,
    ) -> Result<()> {
        match algorithm {
            _ if input.len == 0 || self.size() == 1 => {
                output.copy_from(input);
                Ok(())
            }
            SharedTree => self.locality_allreduce(input, output, reduction).await,
            SharedChain => self.chain_allreduce(input, output, reduction).await,
            SharedSplit => self.split_reduce(input, output, reduction, None).await,
            Hierarchy => self.hierarchical_allreduce(input, output, reduction).await,
            RecursiveDoubling => {
                self.peers()
                    .doubling_allreduce(input, output, reduction)
                    .await
            }
            _ => {
                self.peers()
                    .split_allreduce(algorithm.schedule(), input, output, reduction)
                    .await
            }
        }
    }

    /// `output` is apart from `input`, or is this rank's part of it.
    #[inline]
    pub async fn reduce_scatter(
        &self,
        input: Span,
        output: Span,
        partition: &Partition,
        reduction: &Reduction,
    ) -> Result<()> {
        let mean_len = input.len / self.size() as usize;
        match self.pick_for_reduction(Collective::ReduceScatter, mean_len, reduction) {
            _ if input.len == 0 => Ok(()),
            Shared => {
                self.shared_reduce_scatter(input, output, partition, reduction)
                    .await
            }
            Binomial => {
                Box::pin(self.reduce_then_scatter(input, output, partition, reduction)).await
            }
            algorithm => {
                Box::pin(self.peers().reduce_scatter(
                    algorithm.schedule(),
                    input,
                    output,
                    partition,
                    reduction,
                ))
                .await
            }
        }
    }

    async fn reduce_then_scatter(
        &self,
        input: Span,
        output: Span,
        partition: &Partition,
        reduction: &Reduction,
    ) -> Result<()> {
        let result = self
            .pool()
            .take(if self.me() == 0 { input.len } else { 0 })?;
        self.peers()
            .knomial_reduce(input, result.span, reduction, 2)
            .await?;
        self.peers()
            .scatter_parts(result.span, output, partition)
            .await
    }

    /// `output` may be `input`. In an exclusive scan, rank 0 has none.
    #[inline]
    pub async fn scan(
        &self,
        input: Span,
        output: Span,
        reduction: &Reduction,
        prefix: Prefix,
    ) -> Result<()> {
        let me = self.me();
        match self.pick_for_reduction(Collective::Scan, input.len, reduction) {
            _ if input.len == 0 => Ok(()),
            Shared => {
                let operands = 0..me + u32::from(prefix == Prefix::Inclusive);
                self.shared_reduce(
                    (input, output),
                    reduction,
                    (operands, me + 1..self.size()),
                    None,
                )
                .await
            }
            SharedChain => Box::pin(self.chain_scan(input, output, reduction, prefix)).await,
            _ => Box::pin(self.peers().doubling_scan(input, output, reduction, prefix)).await,
        }
    }
}
