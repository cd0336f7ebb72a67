//! Partitioned communication (MPI 5.0, chapter 4).
//!
//! The sender groups its partitions into *pieces*, and sends each as a plain message once all of it
//! is ready. So short partitions share a message, and long ones travel as any long message does.
//! The two requests match once, through a message with the sender's [`Terms`].

mod receive;
mod send;

use std::ops::Range;
use std::rc::Rc;

use bytemuck::{Pod, Zeroable};
use weft_datatype::Buffer;

pub(crate) use receive::PartitionedReceive;
pub(crate) use send::PartitionedSend;

use super::Envelope;
use crate::request::{Phase, Recipe};
use crate::{Context, Engine, Error, Process, RequestId, Result, error};

/// How a message is cut into pieces.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Terms {
    /// A context that carries only these pieces. Each has its number as its tag.
    context: u64,
    len: usize,
    /// The length of all pieces but the last. It is not zero.
    piece_len: usize,
}

impl Terms {
    /// An empty message has one empty piece.
    fn pieces(self) -> usize {
        self.len.div_ceil(self.piece_len).max(1)
    }

    fn envelope(self, peer: Process, piece: usize) -> Envelope {
        Envelope::new(Context(self.context), peer, piece as i32)
    }

    /// As much of a piece as `buffer` has room for.
    fn piece_of(self, buffer: &Buffer, piece: usize) -> Buffer {
        let edge = |piece: usize| (piece * self.piece_len).min(self.len).min(buffer.len());
        buffer.slice(edge(piece)..edge(piece + 1))
    }
}

#[cold]
fn no_such_partition(partition: usize, partitions: usize) -> Error {
    error!(
        Arg,
        "partition = {partition} is not below the number of partitions, {partitions}"
    )
}

impl Engine {
    /// What `pick` finds in the recipe of a request, and whether that request is started.
    #[inline(always)]
    fn partitioned<T>(
        &self,
        id: RequestId,
        pick: impl FnOnce(&Recipe) -> Option<&Rc<T>>,
    ) -> Option<(Rc<T>, Phase)> {
        let mut exchange = self.exchange.borrow_mut();
        let request = exchange.requests.find(id).filter(|it| !it.abandoned)?;
        Some((pick(request.recipe()?)?.clone(), request.phase))
    }

    /// `MPI_Pready_range`.
    ///
    /// # Safety
    /// The partitions stay readable until the request completes.
    #[inline]
    pub unsafe fn mark_ready(&self, id: RequestId, partitions: Range<usize>) -> Result<()> {
        let found = self.partitioned(id, |recipe| match recipe {
            Recipe::PartitionedSend(send) => Some(send),
            _ => None,
        });
        match found {
            None => Err(error!(Request, "request is not from MPI_Psend_init")),
            Some((_, Phase::Inactive)) => Err(error!(Request, "request is not started")),
            // SAFETY: the caller's promise.
            Some((send, _)) => unsafe { send.mark_ready(id, partitions) },
        }
    }

    /// `MPI_Parrived`.
    pub fn has_arrived(&self, id: RequestId, partition: usize) -> Result<bool> {
        let look = || {
            let found = self.partitioned(id, |recipe| match recipe {
                Recipe::PartitionedReceive(receive) => Some(receive),
                _ => None,
            });
            let (receive, phase) =
                found.ok_or_else(|| error!(Request, "request is not from MPI_Precv_init"))?;
            let is_over = matches!(phase, Phase::Inactive | Phase::Complete);
            Ok::<_, Error>(receive.has_arrived(partition)? || is_over)
        };
        Ok(look()? || {
            self.progress();
            look()?
        })
    }
}
