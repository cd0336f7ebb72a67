//! Collective communication (MPI 5.0, chapter 6 and sections 8.6 to 8.8).
//!
//! One body serves the blocking, nonblocking and persistent form of a collective. It reads only the
//! arguments that are significant on this rank.
//!
//! Every `unsafe` block here rests on the same rule of the standard: the program keeps a call's
//! buffers valid, and leaves them alone, until the operation is complete.

#![expect(
    clippy::too_many_arguments,
    reason = "the standard fixes the signatures"
)]

mod blocks;
mod form;
mod movement;
mod neighbor;
mod reduction;

pub use form::{Blocking, Nonblocking, Persistent};
pub use movement::*;
pub use neighbor::*;
pub use reduction::*;
pub use weft_core::coll::Prefix;
use weft_core::coll::Root;

use crate::prelude::*;

/// The root of a call, and this rank's part in it.
#[derive(Clone, Copy)]
struct Rooted {
    root: Root,
    /// The arguments that are significant only at the root count here.
    is_root: bool,
    /// This rank is one of those that send to the root or receive from it.
    is_member: bool,
}

impl Rooted {
    #[inline(always)]
    fn new(root: Int, comm: &Comm) -> Result<Self> {
        let (root, is_root, is_member) = match comm.is_inter() {
            true if root.is(MPI_ROOT) => (Root::Me, true, false),
            true if root.is(MPI_PROC_NULL) => (Root::Neighbor, false, false),
            inter => {
                let rank = root.rank_below(comm.peers().size())?;
                (Root::Rank(rank), !inter && rank == comm.rank(), true)
            }
        };
        Ok(Self {
            root,
            is_root,
            is_member,
        })
    }

    /// Whether this rank has a block of its own at `address` to send or to receive.
    #[inline(always)]
    fn has_block(self, address: Address) -> bool {
        self.is_member && !(self.is_root && address.is_in_place())
    }
}

/// `MPI_IN_PLACE` is no buffer on an intercommunicator, and is then refused as one.
#[inline(always)]
fn is_in_place(address: Address, comm: &Comm) -> bool {
    address.is_in_place() && !comm.is_inter()
}

#[inline(always)]
fn refuse_alias(send: &Buffer, receive: &Buffer) -> Result<()> {
    match send.contiguous() {
        Some(start)
            if receive.contiguous() == Some(start) && !send.is_empty() && !receive.is_empty() =>
        {
            Err(error!(
                Buffer,
                "the data to send and the data to receive are both at {start:p}; use MPI_IN_PLACE for that"
            ))
        }
        _ => Ok(()),
    }
}
