//! Collectives on an intercommunicator (MPI 5.0, 6.2.2). Most are a collective within each group,
//! and a message between the groups' first ranks.

use weft_datatype::Buffer;

use super::exchange::{Exchange, Side};
use super::scratch::Scratch;
use super::span::Span;
use super::team::Peers;
use super::{Blocks, Partition, Reduction, Root, Sizes, Turn};
use crate::Result;

impl Turn<'_> {
    fn remote(&self) -> Peers<'_> {
        Peers::new(self.team.channel, self.comm.peers(), self.team.me())
    }

    fn leads(&self) -> bool {
        self.team.me() == 0
    }

    /// Room for `len` bytes on the group's first rank, and for none on the others.
    fn leader_room(&self, len: usize) -> Result<Scratch<'_>> {
        self.team.pool().take(if self.leads() { len } else { 0 })
    }

    async fn swap_between_leaders(&self, ours: Span, theirs: Span) -> Result<()> {
        if self.leads() {
            self.remote().send_and_receive(0, ours, 0, theirs).await
        } else {
            Ok(())
        }
    }

    /// Gives every rank what the other group's first rank has.
    pub(super) async fn swap(&self, ours: Span, theirs: Span) -> Result<()> {
        let swapped = self.swap_between_leaders(ours, theirs).await;
        swapped.and(self.team.bcast(&theirs.buffer(), 0).await)
    }

    pub(super) async fn barrier_across(&self) -> Result<()> {
        self.team.barrier().await?;
        self.swap(Span::of(&mut [0u8]), Span::of(&mut [0u8])).await
    }

    pub(super) async fn bcast_across(&self, buffer: &Buffer, root: Root) -> Result<()> {
        match root {
            Root::Me => self.remote().start_send(0, buffer.clone()).await.map(drop),
            Root::Neighbor => Ok(()),
            Root::Rank(root) => {
                let received = if self.leads() {
                    self.remote().start_receive(root, buffer.clone()).await
                } else {
                    Ok(0)
                };
                received.and(self.team.bcast(buffer, 0).await)
            }
        }
    }

    /// A gather, a scatter or an all-to-all.
    pub(super) async fn exchange_across(
        &self,
        send: Side<'_>,
        receive: Side<'_>,
        root: Option<Root>,
    ) -> Result<()> {
        let remote = self.remote();
        let ranks = match root {
            Some(Root::Rank(root)) => root..root + 1,
            _ => 0..remote.size,
        };
        let exchange = Exchange::new(
            (ranks.clone(), send),
            (ranks, receive),
            None,
            Exchange::OUTSIDER,
        );
        remote
            .pairwise(exchange, remote.size.max(self.team.size()))
            .await
    }

    pub(super) async fn allgather_across(&self, send: &Buffer, receive: &Blocks) -> Result<()> {
        // Only the other group was told how much each rank of this one sends.
        let partition = Partition::listed(self.allgather_values(&[send.len()]).await?);
        let size = self.team.size();
        let ours = self.leader_room(partition.offset(size))?;
        let blocks = self
            .leads()
            .then(|| Blocks::parts(ours.span, &partition, size));
        self.team
            .gather(Some(send), blocks.as_ref(), 0, Sizes::Varying)
            .await?;

        let theirs = receive.room(self.remote().size, self.team.pool())?;
        self.swap(ours.span, theirs.span).await?;
        receive.write_back(self.remote().size, &theirs);
        Ok(())
    }

    async fn reduce_to_leader(&self, input: Span, reduction: &Reduction) -> Result<Scratch<'_>> {
        let result = self.leader_room(input.len)?;
        self.team.reduce(input, result.span, reduction, 0).await?;
        Ok(result)
    }

    pub(super) async fn reduce_across(
        &self,
        input: Span,
        output: Span,
        reduction: &Reduction,
        root: Root,
    ) -> Result<()> {
        match root {
            Root::Me => self.remote().receive(0, output).await,
            Root::Neighbor => Ok(()),
            Root::Rank(root) => {
                let result = self.reduce_to_leader(input, reduction).await?;
                if self.leads() {
                    self.remote().send(root, result.span).await
                } else {
                    Ok(())
                }
            }
        }
    }

    pub(super) async fn allreduce_across(
        &self,
        input: Span,
        output: Span,
        reduction: &Reduction,
    ) -> Result<()> {
        let ours = self.reduce_to_leader(input, reduction).await?;
        self.swap(ours.span, output).await
    }

    pub(super) async fn reduce_scatter_across(
        &self,
        input: Span,
        output: Span,
        partition: &Partition,
        reduction: &Reduction,
    ) -> Result<()> {
        let ours = self.reduce_to_leader(input, reduction).await?;
        let theirs = self.leader_room(input.len)?;
        self.swap_between_leaders(ours.span, theirs.span).await?;
        let blocks = self
            .leads()
            .then(|| Blocks::parts(theirs.span, partition, self.team.size()));
        self.team
            .scatter(blocks.as_ref(), Some(&output.buffer()), 0, Sizes::Varying)
            .await
    }
}
