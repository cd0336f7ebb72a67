//! A collective access: the ranks choose between two phases and moving their own pieces.

use weft_core::Result;
use weft_core::coll::Turn;

use crate::access::{Access, Thread};
use crate::agreement::{agree, verdict};
use crate::hints::Switch;
use crate::piece::Piece;
use crate::two_phase::{self, Reach};
use crate::{Direction, File};

/// Runs of this length move well enough by themselves, on a local and on a remote file system.
const LOCAL_RUN: usize = 32 << 10;
const REMOTE_RUN: usize = 1 << 20;
/// Aggregators are not worth their rounds if the data fill less than this part of their span.
const SPARSEST: usize = 64;

impl File {
    /// Returns this rank's bytes. If any rank fails, all do.
    pub(crate) async fn collectively(
        &self,
        turn: &Turn<'_>,
        access: Result<Access>,
        thread: Thread,
    ) -> Result<usize> {
        let mut access = match access {
            Ok(access) => access,
            Err(error) => return agree(turn, Err(error), &mut [0; 3]).await.map(|()| 0),
        };
        loop {
            let piece = access.next_piece();
            let mut votes = piece.as_ref().map_or([0; 3], |piece| {
                let has_more = !access.ends_with(piece);
                [self.wants_two_phases(piece), !piece.ascending, has_more].map(u64::from)
            });
            let staged = verdict(&piece);
            agree(turn, staged, &mut votes).await?;
            let (piece, [wanted, impossible, has_more]) = (piece?, votes.map(|vote| vote != 0));
            let moved = match wanted && !impossible {
                true => Box::pin(self.in_two_phases(turn, &piece, thread)).await,
                false => self.move_piece(&piece, thread).await,
            };
            let finished = moved.and_then(|moved| access.finish_piece(&piece, moved));
            agree(turn, finished, &mut []).await?;
            if !has_more {
                return Ok(access.moved);
            }
        }
    }

    fn wants_two_phases(&self, piece: &Piece) -> bool {
        // An atomic access must not be cut up among aggregators.
        if self.is_atomic() || piece.len() == 0 {
            return false;
        }
        let hint = self.hints.get().two_phase(piece.direction);
        if hint != Switch::AUTOMATIC {
            return hint == Switch::ENABLE;
        }
        let long_run = match self.storage.is_local() {
            true => LOCAL_RUN,
            false => REMOTE_RUN,
        };
        if self.comm.size() == 1 || piece.grain() >= long_run {
            return false;
        }
        if self.spans_nodes {
            return true;
        }
        // On one node a mapping is shared memory already. But new pages of a file are made faster
        // by a long write than by faults.
        let span = piece.span(0..piece.len());
        let grows = || self.storage.size().is_ok_and(|size| size < span.end);
        span.len() > piece.len()
            && (!self.policy(piece.direction).maps
                || piece.direction == Direction::Write && grows())
    }

    async fn in_two_phases(&self, turn: &Turn<'_>, piece: &Piece, thread: Thread) -> Result<usize> {
        let reaches = turn.allgather_values(&[Reach::of(piece)]).await?;
        let all = Reach::hull(&reaches);
        let is_forced = self.hints.get().two_phase(piece.direction) == Switch::ENABLE;
        if all.span().len() / SPARSEST > all.len && !is_forced {
            return self.move_piece(piece, thread).await;
        }
        two_phase::transfer(self, turn, piece, &reaches, thread).await
    }
}
