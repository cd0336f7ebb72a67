//! Algorithms for the ranks of one node, straight through shared memory. They are methods of `Team`.

mod board;
mod flat;
mod relay;
mod run;
mod script;
mod single_copy;
mod split;
mod supply;
mod tree;
mod uneven;

pub(super) use board::Board;
pub(super) use single_copy::Delivery;
pub(super) use supply::Boards;
pub(super) use tree::{Links, Tree};

use super::Reduction;
use super::span::{Pieces, Span};
use super::team::Team;
use crate::Result;

/// Long data passes through the board in pieces of this size, so that writing and reading overlap.
pub(super) const PIECE: usize = 64 << 10;

#[inline]
fn pieces(input: Span, reduction: &Reduction) -> Pieces {
    Pieces::new(0..input.len, reduction.whole_elements(PIECE))
}

impl Team<'_> {
    /// Whether an element is short enough for every reduction here.
    #[inline]
    pub fn board_takes(&self, reduction: &Reduction) -> bool {
        reduction.unit().saturating_mul(self.size() as usize) <= PIECE
    }

    /// Combines the operands of `ranks`, in that order, into `out`, which may be `mine`.
    #[inline(always)]
    fn fold(
        &self,
        reduction: &Reduction,
        ranks: impl DoubleEndedIterator<Item = u32> + Clone,
        theirs: impl Fn(u32) -> Result<Span>,
        mut mine: Span,
        out: Span,
    ) -> Result<()> {
        // From the right, because a user's function can only compute `right = left op right`.
        let mut ranks = ranks.rev();
        let saved;
        if mine == out && ranks.clone().skip(2).any(|rank| rank == self.me()) {
            saved = self.pool().take(mine.len)?;
            saved.span.copy_from(mine);
            mine = saved.span;
        }
        let operand = |rank| {
            if rank == self.me() {
                Ok(mine)
            } else {
                theirs(rank)
            }
        };
        let Some(last) = ranks.next() else {
            return Ok(());
        };
        let mut sum = operand(last)?;
        for rank in ranks {
            reduction.combine(operand(rank)?, sum, out);
            sum = out;
        }
        out.copy_from(sum);
        Ok(())
    }
}
