//! Reductions and scans. An output may be the same as the input.

use crate::Result;
use crate::coll::Algorithm::{self, *};
use crate::coll::node::{Delivery, Links};
use crate::coll::span::Span;
use crate::coll::team::Team;
use crate::coll::{Collective, Outcome, Partition, Prefix, Reduction};

impl<'a> Team<'a> {
    #[inline(always)]
    fn suits(&self, algorithm: Algorithm, collective: Collective, reduction: &Reduction) -> bool {
        (algorithm.keeps_order() || reduction.commutes() || collective == Collective::Scan)
            && (!algorithm.uses_board() || self.board_takes(reduction))
    }

    /// The chosen algorithm, unless it does not suit the operation or the type.
    #[inline(always)]
    fn pick_for_reduction(
        &self,
        collective: Collective,
        bytes: usize,
        reduction: &Reduction,
    ) -> Algorithm {
        match self.plan.pick(collective, bytes) {
            algorithm if self.suits(algorithm, collective, reduction) => algorithm,
            _ => self.second_choice(collective, bytes, reduction),
        }
    }

    /// The model's best among the algorithms that suit the call and cannot decline it.
    #[inline(never)]
    fn second_choice(
        &self,
        collective: Collective,
        bytes: usize,
        reduction: &Reduction,
    ) -> Algorithm {
        let allowed =
            |algorithm| algorithm != SingleCopy && self.suits(algorithm, collective, reduction);
        self.plan.machine.fastest(collective, bytes, allowed)
    }

    /// Whether single copy has done the job.
    async fn try_single_copy(
        &self,
        spans: (Span, Span),
        partition: &Partition,
        reduction: &Reduction,
        delivery: Delivery,
    ) -> Result<bool> {
        Ok(!self.board().copy_denied.get()
            && self
                .single_copy_reduce(spans, partition, reduction, delivery)
                .await?)
    }

    /// Only the root's `output` is used.
    #[inline(always)]
    pub fn reduce(
        &'a self,
        input: Span,
        output: Span,
        reduction: &'a Reduction,
        root: u32,
    ) -> Outcome<'a> {
        if input.len == 0 {
            return Outcome::DONE;
        }
        match self.pick_for_reduction(Collective::Reduce, input.len, reduction) {
            Shared => self.star_reduce(input, output, reduction, root),
            algorithm => {
                Outcome::later(move || self.reduce_by(algorithm, input, output, reduction, root))
            }
        }
    }

    #[inline(always)]
    fn star_reduce(
        &'a self,
        input: Span,
        output: Span,
        reduction: &'a Reduction,
        root: u32,
    ) -> Outcome<'a> {
        let roles = if self.me() == root {
            (0..self.size(), false)
        } else {
            (0..0, true)
        };
        self.shared_reduce((input, output), reduction, roles, Some(root))
    }

    async fn reduce_by(
        &self,
        mut algorithm: Algorithm,
        input: Span,
        output: Span,
        reduction: &Reduction,
        root: u32,
    ) -> Result<()> {
        let (me, size, peers) = (self.me(), self.size(), self.peers());
        if algorithm == SingleCopy {
            // The root has no result to deliver, so it has time for a longer part.
            let (elements, p) = (input.len / reduction.unit(), size as usize);
            let part = elements / (p * (p - 1) + 1) * (p - 1) * reduction.unit();
            let lens = (0..size).map(|rank| {
                if rank == root {
                    input.len - (p - 1) * part
                } else {
                    part
                }
            });
            if self
                .try_single_copy(
                    (input, output),
                    &Partition::listed(lens),
                    reduction,
                    Delivery::Root(root),
                )
                .await?
            {
                return Ok(());
            }
            algorithm = self.second_choice(Collective::Reduce, input.len, reduction);
        }
        match algorithm {
            Shared => self.star_reduce(input, output, reduction, root).await,
            SharedTree | SharedChain => {
                let links = match algorithm {
                    SharedTree => self.board().tree.rooted_at(root),
                    _ => Links::chain(me, size, root),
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

    #[inline(always)]
    pub fn allreduce(&'a self, input: Span, output: Span, reduction: &'a Reduction) -> Outcome<'a> {
        if input.len == 0 || self.size() == 1 {
            output.copy_from(input);
            return Outcome::DONE;
        }
        match self.pick_for_reduction(Collective::Allreduce, input.len, reduction) {
            Shared => self.shared_reduce((input, output), reduction, (0..self.size(), true), None),
            algorithm => {
                Outcome::later(move || self.allreduce_by(algorithm, input, output, reduction))
            }
        }
    }

    async fn allreduce_by(
        &self,
        mut algorithm: Algorithm,
        input: Span,
        output: Span,
        reduction: &Reduction,
    ) -> Result<()> {
        let (me, size) = (self.me(), self.size());
        if algorithm == SingleCopy {
            let partition = Partition::balanced(input.len, reduction.unit(), size);
            if self
                .try_single_copy((input, output), &partition, reduction, Delivery::All)
                .await?
            {
                return Ok(());
            }
            algorithm = self.second_choice(Collective::Allreduce, input.len, reduction);
        }
        match algorithm {
            Shared => {
                self.shared_reduce((input, output), reduction, (0..size, true), None)
                    .await
            }
            SharedTree | SharedChain => {
                let (up, down) = match algorithm {
                    SharedTree => (self.locality_links(), self.locality_links()),
                    _ => (
                        Links::chain(me, size, size - 1),
                        Links::star(me, size, size - 1),
                    ),
                };
                self.tree_allreduce(up, down, input, output, reduction)
                    .await
            }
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
    #[inline(always)]
    pub fn reduce_scatter(
        &'a self,
        input: Span,
        output: Span,
        partition: &'a Partition,
        reduction: &'a Reduction,
    ) -> Outcome<'a> {
        if input.len == 0 {
            return Outcome::DONE;
        }
        match self.pick_for_reduction(
            Collective::ReduceScatter,
            input.len / self.size() as usize,
            reduction,
        ) {
            Shared => self.shared_reduce_scatter(input, output, partition, reduction),
            algorithm => Outcome::later(move || {
                self.reduce_scatter_by(algorithm, input, output, partition, reduction)
            }),
        }
    }

    async fn reduce_scatter_by(
        &self,
        mut algorithm: Algorithm,
        input: Span,
        output: Span,
        partition: &Partition,
        reduction: &Reduction,
    ) -> Result<()> {
        if algorithm == SingleCopy {
            if self
                .try_single_copy((input, output), partition, reduction, Delivery::Itself)
                .await?
            {
                return Ok(());
            }
            algorithm = self.second_choice(
                Collective::ReduceScatter,
                input.len / self.size() as usize,
                reduction,
            );
        }
        match algorithm {
            Shared => {
                self.shared_reduce_scatter(input, output, partition, reduction)
                    .await
            }
            Hierarchy if self.levels().consecutive => {
                self.hierarchical_reduce_scatter((input, output), partition, reduction)
                    .await
            }
            Binomial => {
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
            _ => {
                self.peers()
                    .reduce_scatter(algorithm.schedule(), input, output, partition, reduction)
                    .await
            }
        }
    }

    /// In an exclusive scan, rank 0 has no `output`.
    #[inline(always)]
    pub fn scan(
        &'a self,
        input: Span,
        output: Span,
        reduction: &'a Reduction,
        prefix: Prefix,
    ) -> Outcome<'a> {
        if input.len == 0 {
            return Outcome::DONE;
        }
        match self.pick_for_reduction(Collective::Scan, input.len, reduction) {
            Shared => {
                let operands = 0..self.me() + u32::from(prefix == Prefix::Inclusive);
                self.shared_reduce(
                    (input, output),
                    reduction,
                    (operands, self.me() + 1 < self.size()),
                    None,
                )
            }
            Hierarchy if self.levels().consecutive => {
                Outcome::later(move || self.hierarchical_scan((input, output), reduction, prefix))
            }
            SharedChain => {
                Outcome::later(move || self.chain_scan(input, output, reduction, prefix))
            }
            _ => {
                Outcome::later(move || self.peers().doubling_scan(input, output, reduction, prefix))
            }
        }
    }
}
