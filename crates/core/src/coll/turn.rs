//! The collectives as the standard has them: on typed buffers, and on either kind of communicator.
//!
//! # Safety
//!
//! Every `unsafe` operation here asks the same: its buffers stay valid, and those it writes are
//! used by nothing else, until its [`Outcome`] is done; and that is run to its end.

use weft_datatype::Buffer;

use super::exchange::Side;
use super::lane::CALL_TAGS;
use super::span::Span;
use super::team::Team;
use super::{Algorithm, Blocks, Collective, Outcome, Partition, Reduction, Shape};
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
impl<'a> Turn<'a> {
    /// The root as a rank of the local group, unless this is an intercommunicator.
    #[inline(always)]
    fn local_root(&self, root: Root) -> Option<u32> {
        match root {
            Root::Rank(rank) if !self.comm.is_inter() => Some(rank),
            _ => None,
        }
    }

    pub fn barrier(&'a self) -> Outcome<'a> {
        if self.comm.is_inter() {
            return Outcome::later(|| self.barrier_across());
        }
        self.team.barrier()
    }

    pub unsafe fn bcast(&'a self, buffer: &'a Buffer, root: Root) -> Outcome<'a> {
        let Some(root) = self.local_root(root) else {
            return Outcome::later(move || self.bcast_across(buffer, root));
        };
        match buffer.len() {
            len if len == 0 || self.team.plan.pick(Collective::Bcast, len).uses_board() => {
                self.team.bcast(buffer, root)
            }
            ..=UNCHECKED_BCAST => Outcome::later(move || self.watched_bcast(buffer, root)),
            _ => Outcome::later(move || self.checked_bcast(buffer, root)),
        }
    }

    /// Compares roots only once a wait is long. A persistent request's tag does not count its
    /// calls, but its root never changes, so its first start compares them.
    async fn watched_bcast(&self, buffer: &Buffer, root: u32) -> Result<()> {
        let mut team = self.team;
        let channel = &mut team.channel;
        if (channel.tag as u32) < CALL_TAGS {
            channel.engine.note_root(channel.context, channel.tag, root);
            channel.root = Some(root);
        } else if !team.plan.roots_agree.get() {
            self.compare_roots(root).await?;
            team.plan.roots_agree.set(true);
        }
        team.bcast(buffer, root).await
    }

    async fn checked_bcast(&self, buffer: &Buffer, root: u32) -> Result<()> {
        self.compare_roots(root).await?;
        self.team.bcast(buffer, root).await
    }

    async fn compare_roots(&self, root: u32) -> Result<()> {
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

    pub unsafe fn gather(
        &'a self,
        send: Option<&'a Buffer>,
        receive: Option<&'a Blocks>,
        root: Root,
        sizes: Sizes,
    ) -> Outcome<'a> {
        match self.local_root(root) {
            Some(root) => self.team.gather(send, receive, root, sizes),
            None => Outcome::later(move || {
                self.exchange_across(Side::one(send), Side::many(receive), Some(root))
            }),
        }
    }

    pub unsafe fn scatter(
        &'a self,
        send: Option<&'a Blocks>,
        receive: Option<&'a Buffer>,
        root: Root,
        sizes: Sizes,
    ) -> Outcome<'a> {
        match self.local_root(root) {
            Some(root) => self.team.scatter(send, receive, root, sizes),
            None => Outcome::later(move || {
                self.exchange_across(Side::many(send), Side::one(receive), Some(root))
            }),
        }
    }

    pub unsafe fn allgather(
        &'a self,
        send: Option<&'a Buffer>,
        receive: &'a Blocks,
    ) -> Outcome<'a> {
        match send {
            Some(send) if self.comm.is_inter() => {
                Outcome::later(move || self.allgather_across(send, receive))
            }
            _ => self.team.allgather(send, receive),
        }
    }

    pub unsafe fn alltoall(
        &'a self,
        send: Option<&'a Blocks>,
        receive: &'a Blocks,
        sizes: Sizes,
    ) -> Outcome<'a> {
        match send {
            Some(send) if self.comm.is_inter() => Outcome::later(move || {
                self.exchange_across(Side::Many(send), Side::Many(receive), None)
            }),
            Some(send) => self.team.alltoall(send, receive, sizes),
            None => Outcome::later(move || self.team.alltoall_in_place(receive, sizes)),
        }
    }

    /// Runs a reduction on the packed bytes of its buffers.
    #[inline(always)]
    fn on_packed(
        &'a self,
        send: &'a Buffer,
        receive: &'a Buffer,
        reduce: impl FnOnce(Span, Span) -> Outcome<'a> + 'a,
    ) -> Outcome<'a> {
        if let (Some(input), Some(output)) = (send.contiguous(), receive.contiguous()) {
            return reduce(
                Span::new(input, send.len()),
                Span::new(output, receive.len()),
            );
        }
        Outcome::later(move || async move {
            let pool = self.team.pool();
            let (input, output) = (pool.packed(send)?, pool.room_for(receive)?);
            reduce(input.span, output.span).await?;
            output.write_back(receive);
            Ok(())
        })
    }

    /// With `MPI_IN_PLACE`, `send` is the same as `receive`. A buffer that is ignored is empty.
    pub unsafe fn reduce(
        &'a self,
        send: &'a Buffer,
        receive: &'a Buffer,
        reduction: &'a Reduction,
        root: Root,
    ) -> Outcome<'a> {
        self.on_packed(
            send,
            receive,
            #[inline(always)]
            move |input, output| match self.local_root(root) {
                Some(root) => self.team.reduce(input, output, reduction, root),
                None => Outcome::later(move || self.reduce_across(input, output, reduction, root)),
            },
        )
    }

    /// With `MPI_IN_PLACE`, `send` is the same as `receive`.
    pub unsafe fn allreduce(
        &'a self,
        send: &'a Buffer,
        receive: &'a Buffer,
        reduction: &'a Reduction,
    ) -> Outcome<'a> {
        self.on_packed(
            send,
            receive,
            #[inline(always)]
            move |input, output| match self.comm.is_inter() {
                false => self.team.allreduce(input, output, reduction),
                true => Outcome::later(move || self.allreduce_across(input, output, reduction)),
            },
        )
    }

    /// `partition` shares out the packed bytes of `send`. With `MPI_IN_PLACE`, `receive` is the
    /// start of `send`.
    pub unsafe fn reduce_scatter(
        &'a self,
        send: &'a Buffer,
        receive: &'a Buffer,
        partition: &'a Partition,
        reduction: &'a Reduction,
    ) -> Outcome<'a> {
        self.on_packed(
            send,
            receive,
            #[inline(always)]
            move |input, output| match self.comm.is_inter() {
                false if input.start != output.start => self
                    .team
                    .reduce_scatter(input, output, partition, reduction),
                false => Outcome::later(move || async move {
                    // Peers still read the start of the input, and programs expect the rest to stay.
                    let own_part = partition.part(self.team.me());
                    let spare =
                        (own_part.start != 0).then(|| self.team.pool().take(own_part.len()));
                    let spare = spare.transpose()?;
                    let result = spare.as_ref().map_or(input.slice(own_part), |it| it.span);
                    self.team
                        .reduce_scatter(input, result, partition, reduction)
                        .await?;
                    output.copy_from(result);
                    Ok(())
                }),
                true => Outcome::later(move || {
                    self.reduce_scatter_across(input, output, partition, reduction)
                }),
            },
        )
    }

    /// Only on an intracommunicator. With `MPI_IN_PLACE`, `send` is the same as `receive`. Rank 0
    /// of an exclusive scan has no result, and gives an empty `receive`.
    pub unsafe fn scan(
        &'a self,
        send: &'a Buffer,
        receive: &'a Buffer,
        reduction: &'a Reduction,
        prefix: Prefix,
    ) -> Outcome<'a> {
        self.on_packed(
            send,
            receive,
            #[inline(always)]
            move |input, output| self.team.scan(input, output, reduction, prefix),
        )
    }

    /// This process's rank in the local group.
    #[inline]
    pub fn rank(&self) -> u32 {
        self.comm.rank()
    }

    /// How many notes this rank has read from the board, which is its work on a node.
    pub fn notes_read(&self) -> u64 {
        let board = self.team.plan.board.as_ref();
        board.map_or(0, |board| board.notes_read.get())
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
