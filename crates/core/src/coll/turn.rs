//! The collectives as the standard has them: on typed buffers, and on either kind of communicator.
//!
//! # Safety
//!
//! Every `unsafe` operation here asks the same: its buffers stay valid, and those it writes are
//! used by nothing else, until its future ends; and that future is run to its end.

use weft_datatype::Buffer;

use super::span::Span;
use super::team::Team;
use super::{Algorithm, Blocks, Collective, Partition, Reduction, Shape};
use crate::{Comm, Result, error};

/// A longer broadcast over messages may wait for its receivers, and so checks the root first.
const UNCHECKED_BCAST: usize = 8 << 10;

/// The root of a collective (MPI 5.0, 6.2.3).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// A rank of the communicator, or of its remote group if it has one.
    Rank(u32),
    /// `MPI_ROOT`: this process, on an intercommunicator.
    Me,
    /// `MPI_PROC_NULL`: another process of the local group, on an intercommunicator.
    Neighbor,
}

/// Whether all ranks know that all blocks are equally long, as they do without a `v` or `w`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sizes {
    Equal,
    Varying,
}

/// Whether a rank's scan takes in its own input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefix {
    Inclusive,
    Exclusive,
}

/// A place in a communicator's order of collectives, once it has come up.
///
/// A buffer that is an `Option` is `None` where the standard ignores it or has `MPI_IN_PLACE`.
pub struct Turn<'a> {
    pub(super) comm: &'a Comm,
    /// The local group.
    pub(super) team: Team<'a>,
}

#[expect(
    clippy::missing_safety_doc,
    reason = "the module states the one condition"
)]
impl Turn<'_> {
    /// The root as a rank of the local group, unless this is an intercommunicator.
    #[inline]
    fn local_root(&self, root: Root) -> Option<u32> {
        match root {
            Root::Rank(rank) if !self.comm.is_inter() => Some(rank),
            _ => None,
        }
    }

    #[inline]
    pub async fn barrier(&self) -> Result<()> {
        if self.comm.is_inter() {
            return Box::pin(self.barrier_across()).await;
        }
        self.team.barrier().await
    }

    #[inline]
    pub async unsafe fn bcast(&self, buffer: &Buffer, root: Root) -> Result<()> {
        let Some(root) = self.local_root(root) else {
            return Box::pin(self.bcast_across(buffer, root)).await;
        };
        if buffer.len() > UNCHECKED_BCAST
            && !self
                .team
                .plan
                .pick(Collective::Bcast, buffer.len())
                .uses_board()
        {
            Box::pin(self.check_root(root)).await?;
        }
        self.team.bcast(buffer, root).await
    }

    async fn check_root(&self, root: u32) -> Result<()> {
        let mut extremes = [root.into(), !u64::from(root)];
        self.allreduce_max(&mut extremes).await?;
        match (!extremes[1], extremes[0]) {
            (lowest, highest) if lowest == highest => Ok(()),
            (lowest, highest) => Err(error!(
                Root,
                "the ranks do not all give the same root: some give {lowest} and some {highest}"
            )),
        }
    }

    #[inline]
    pub async unsafe fn gather(
        &self,
        send: Option<&Buffer>,
        receive: Option<&Blocks>,
        root: Root,
        sizes: Sizes,
    ) -> Result<()> {
        match self.local_root(root) {
            Some(root) => self.team.gather(send, receive, root, sizes).await,
            None => Box::pin(self.gather_across(send, receive, root)).await,
        }
    }

    #[inline]
    pub async unsafe fn scatter(
        &self,
        send: Option<&Blocks>,
        receive: Option<&Buffer>,
        root: Root,
        sizes: Sizes,
    ) -> Result<()> {
        match self.local_root(root) {
            Some(root) => self.team.scatter(send, receive, root, sizes).await,
            None => Box::pin(self.scatter_across(send, receive, root)).await,
        }
    }

    #[inline]
    pub async unsafe fn allgather(&self, send: Option<&Buffer>, receive: &Blocks) -> Result<()> {
        match send {
            Some(send) if self.comm.is_inter() => {
                Box::pin(self.allgather_across(send, receive)).await
            }
            _ => self.team.allgather(send, receive).await,
        }
    }

    #[inline]
    pub async unsafe fn alltoall(
        &self,
        send: Option<&Blocks>,
        receive: &Blocks,
        sizes: Sizes,
    ) -> Result<()> {
        match send {
            Some(send) if self.comm.is_inter() => {
                Box::pin(self.alltoall_across(send, receive)).await
            }
            Some(send) => self.team.alltoall(send, receive, sizes).await,
            None => Box::pin(self.team.alltoall_in_place(receive, sizes)).await,
        }
    }

    /// With `MPI_IN_PLACE`, `send` is the same as `receive`. A buffer that is ignored is empty.
    #[inline]
    pub async unsafe fn reduce(
        &self,
        send: &Buffer,
        receive: &Buffer,
        reduction: &Reduction,
        root: Root,
    ) -> Result<()> {
        let pool = self.team.pool();
        let (input, output) = (pool.packed(send)?, pool.room_for(receive)?);
        match self.local_root(root) {
            Some(root) => {
                self.team
                    .reduce(input.span, output.span, reduction, root)
                    .await?
            }
            None => Box::pin(self.reduce_across(input.span, output.span, reduction, root)).await?,
        }
        output.write_back(receive);
        Ok(())
    }

    /// With `MPI_IN_PLACE`, `send` is the same as `receive`.
    #[inline]
    pub async unsafe fn allreduce(
        &self,
        send: &Buffer,
        receive: &Buffer,
        reduction: &Reduction,
    ) -> Result<()> {
        let pool = self.team.pool();
        let (input, output) = (pool.packed(send)?, pool.room_for(receive)?);
        if self.comm.is_inter() {
            Box::pin(self.allreduce_across(input.span, output.span, reduction)).await?;
        } else {
            self.team
                .allreduce(input.span, output.span, reduction)
                .await?;
        }
        output.write_back(receive);
        Ok(())
    }

    /// `partition` shares out the packed bytes of `send`. With `MPI_IN_PLACE`, `receive` is the
    /// start of `send`.
    #[inline]
    pub async unsafe fn reduce_scatter(
        &self,
        send: &Buffer,
        receive: &Buffer,
        partition: &Partition,
        reduction: &Reduction,
    ) -> Result<()> {
        let pool = self.team.pool();
        let (input, output) = (pool.packed(send)?, pool.room_for(receive)?);
        let in_place = input.span.start == output.span.start;
        let result: Span = if in_place {
            input.span.slice(partition.part(self.team.me()))
        } else {
            output.span
        };
        if self.comm.is_inter() {
            Box::pin(self.reduce_scatter_across(input.span, result, partition, reduction)).await?;
        } else {
            self.team
                .reduce_scatter(input.span, result, partition, reduction)
                .await?;
        }
        output.span.copy_from(result);
        output.write_back(receive);
        Ok(())
    }

    /// Only on an intracommunicator. With `MPI_IN_PLACE`, `send` is the same as `receive`. Rank 0
    /// of an exclusive scan has no result, and gives an empty `receive`.
    #[inline]
    pub async unsafe fn scan(
        &self,
        send: &Buffer,
        receive: &Buffer,
        reduction: &Reduction,
        prefix: Prefix,
    ) -> Result<()> {
        let pool = self.team.pool();
        let (input, output) = (pool.packed(send)?, pool.room_for(receive)?);
        self.team
            .scan(input.span, output.span, reduction, prefix)
            .await?;
        output.write_back(receive);
        Ok(())
    }

    /// How the local group lies on the machine.
    pub fn shape(&self) -> Shape {
        self.team.plan.machine.shape
    }

    /// Has this communicator use `algorithm` at all sizes from now on, if it can. All ranks must
    /// do so at the same place.
    pub fn force(&self, collective: Collective, algorithm: Algorithm) -> bool {
        self.team.plan.force(collective, algorithm)
    }
}
