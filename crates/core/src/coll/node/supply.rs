//! How a team gets its board. One whose team is gone is kept for a while, since programs make the
//! same team again, and mapping a new board takes as long as hundreds of calls.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use bytemuck::{Pod, Zeroable};

use super::Board;
use crate::coll::span::Span;
use crate::coll::team::Peers;
use crate::coll::{Reduction, Shape};
use crate::{Engine, Group, RegionName, Result};

/// A process takes part in at most this many boards. Further groups use messages.
const MOST: usize = 256;
const MOST_SPARE: usize = 8;

#[derive(Default)]
pub(in crate::coll) struct Boards {
    /// The oldest first.
    spare: RefCell<VecDeque<Board>>,
    /// Each board holds a clone.
    permit: Rc<()>,
}

impl Boards {
    /// What a new board needs. A spare one makes way for it.
    fn permit(&self) -> Option<Rc<()>> {
        if Rc::strong_count(&self.permit) > MOST {
            self.spare.borrow_mut().pop_front()?;
        }
        Some(self.permit.clone())
    }

    pub fn keep(&self, board: Board) {
        // An offer could not tell it from a new one.
        if board.step.get() == 0 {
            return;
        }
        let mut spare = self.spare.borrow_mut();
        if spare.len() == MOST_SPARE {
            spare.pop_front();
        }
        spare.push_back(board);
    }

    /// The latest spare board of `group` that is `wanted`.
    fn take(&self, group: &Group, wanted: impl Fn(&Board) -> bool) -> Option<Board> {
        let mut spare = self.spare.borrow_mut();
        let suits = |it: &Board| wanted(it) && it.members.iter().copied().eq(group.iter());
        let place = spare.iter().rposition(suits)?;
        spare.remove(place)
    }
}

/// What rank 0 tells the others about the board.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Offer {
    region: RegionName,
    /// The step that it has come to, which is 0 only in a new one.
    step: u64,
    /// The number of the `Shape`, which is `Network` if there is no board.
    shape: u64,
}

impl Board {
    /// Gives all ranks a board, or none of them.
    pub async fn share(
        engine: &Engine,
        peers: Peers<'_>,
        group: &Group,
    ) -> Result<Option<(Self, Shape)>> {
        let boards = &engine.collectives.boards;
        let is_near = |process| process == engine.me() || engine.shares_memory_with(process);
        let is_possible = group.iter().all(is_near) && peers.size <= Self::MOST_RANKS;
        let make = |region: &dyn Fn() -> Option<_>| {
            let permit = boards.permit().filter(|_| is_possible)?;
            Some(Self::new(engine, region()?, group, peers.me, permit))
        };
        // A spare board is of no use if any rank still needs it, or has given it up.
        for may_be_spare in [true, false] {
            let mut board = None;
            if peers.me == 0 {
                board = boards.take(group, |_| may_be_spare);
                let len = Self::region_len(peers.size);
                board = board.or_else(|| make(&|| engine.allocate_shared(len).ok()));
            }
            let mut offer = [Offer::of(board.as_ref(), engine)];
            let bytes = Span::of(&mut offer).buffer();
            peers.knomial_bcast(&bytes, 2).await?;
            let [
                Offer {
                    region,
                    step,
                    shape,
                },
            ] = offer;
            let shape = Shape::ALL[shape as usize];
            if shape == Shape::Network {
                break;
            }
            board = board.or_else(|| match step {
                0 => make(&|| engine.map_shared(group.process(0), region).ok()),
                _ => boards.take(group, |it| it.identity() == (region, step)),
            });
            let mut failed = [u64::from(board.is_none())];
            let flag = Span::of(&mut failed);
            (peers.doubling_allreduce(flag, flag, &Reduction::largest_u64())).await?;
            if failed == [0] || step == 0 {
                let board = board.filter(|_| failed == [0]);
                return Ok(board.map(|it| (it.for_new_team(engine), shape)));
            }
        }
        Ok(None)
    }
}

impl Offer {
    fn of(board: Option<&Board>, engine: &Engine) -> Self {
        let (region, step) = board.map(Board::identity).unwrap_or_default();
        let shape = match board {
            None => Shape::Network,
            Some(_) if engine.crowded() => Shape::Crowded,
            Some(_) => Shape::Node,
        };
        let shape = shape as u64;
        Self {
            region,
            step,
            shape,
        }
    }
}
