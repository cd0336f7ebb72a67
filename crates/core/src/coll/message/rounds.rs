//! Reduce-scatter and allgather with the least possible traffic: every rank sends each of the other
//! ranks' parts once. An allgather is a reduce-scatter run backwards, so a schedule serves both,
//! and one after the other they make an allreduce. The operation must commute.

use std::ops::Range;

use super::SEGMENT;
use crate::Result;
use crate::coll::span::{Pieces, Span};
use crate::coll::team::{Peers, Transfers};
use crate::coll::{Partition, Reduction};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::coll) enum Schedule {
    /// Halves the parts in hand each round, rounding up, so any number of ranks takes ⌈log₂ p⌉
    /// rounds. Backwards it is Bruck's allgather, and both together are Rabenseifner's allreduce.
    Halving,
    /// Passes one part to the next rank each round.
    Ring,
    /// Sends each part straight to its owner.
    Pairwise,
}

/// A round of a reduce-scatter. Parts are numbered from a rank's own, around the ring.
struct Round {
    /// The rank sends this far ahead, and receives from as far behind.
    distance: u32,
    sent: Range<u32>,
    received: Range<u32>,
    /// Nothing was added to the sent parts yet, so they still lie in the input.
    sends_input: bool,
    /// Likewise for the parts that the received ones are added to.
    adds_to_input: bool,
}

impl Schedule {
    fn rounds(self, size: u32) -> impl DoubleEndedIterator<Item = Round> {
        let count = match self {
            Self::Halving => size.next_power_of_two().ilog2(),
            Self::Ring | Self::Pairwise => size - 1,
        };
        (0..count).map(move |round| {
            let first = round == 0;
            let (distance, sent, sends_input, adds_to_input) = match self {
                Self::Halving => {
                    let in_hand = size.div_ceil(1 << round);
                    (
                        in_hand.div_ceil(2),
                        in_hand.div_ceil(2)..in_hand,
                        first,
                        first,
                    )
                }
                Self::Ring => (1, size - 1 - round..size - round, first, true),
                Self::Pairwise => (round + 1, round + 1..round + 2, true, first),
            };
            let received = sent.start - distance..sent.end - distance;
            Round {
                distance,
                sent,
                received,
                sends_input,
                adds_to_input,
            }
        })
    }
}

impl Peers<'_> {
    /// The bytes of some parts, in pieces that sender and receiver cut alike.
    fn pieces_of(
        &self,
        parts: Range<u32>,
        partition: &Partition,
        width: usize,
    ) -> impl Iterator<Item = Range<usize>> {
        let first = self.ahead(parts.start);
        let end = first + parts.len() as u32;
        let before_wrap = partition.parts(first..end.min(self.size));
        let after_wrap = partition.parts(0..end.saturating_sub(self.size));
        Pieces::new(before_wrap, width).chain(Pieces::new(after_wrap, width))
    }

    /// Leaves this rank's part of the result in its place in `work`, which may be `input`.
    /// A pairwise schedule touches no other part of `work`.
    pub async fn reduce_scatter_rounds(
        self,
        schedule: Schedule,
        input: Span,
        work: Span,
        partition: &Partition,
        reduction: &Reduction,
    ) -> Result<()> {
        let width = reduction.whole_elements(SEGMENT).min(input.len);
        let landing = self.pool().take(2 * width)?;
        if self.size == 1 || schedule == Schedule::Halving && !self.size.is_multiple_of(2) {
            // The first round neither sends the middle part nor adds to it.
            let middle = partition.part(self.ahead(self.size / 2));
            work.slice(middle.clone()).copy_from(input.slice(middle));
        }
        for round in schedule.rounds(self.size) {
            let source = if round.sends_input { input } else { work };
            let mut sends = Transfers::default();
            for piece in self.pieces_of(round.sent, partition, width) {
                sends.push(
                    self.start_send(self.ahead(round.distance), source.slice(piece).buffer()),
                );
            }

            let mine = if round.adds_to_input { input } else { work };
            let mut arrivals = self
                .pieces_of(round.received, partition, width)
                .enumerate()
                .map(|(index, piece)| {
                    let place = if mine == work {
                        landing.span.at(index % 2 * width, piece.len())
                    } else {
                        work.slice(piece.clone())
                    };
                    (
                        self.start_receive(self.behind(round.distance), place.buffer()),
                        place,
                        piece,
                    )
                });
            let mut outcome = Ok(());
            let mut next = arrivals.next();
            while let Some((receive, theirs, piece)) = next {
                outcome = outcome.and(receive.await.map(drop));
                next = arrivals.next();
                reduction.combine(mine.slice(piece.clone()), theirs, work.slice(piece));
            }
            outcome.and(sends.finish().await)?;
        }
        Ok(())
    }

    /// Fills `data`, in which this rank's part is in place.
    pub async fn allgather_rounds(
        self,
        schedule: Schedule,
        data: Span,
        partition: &Partition,
    ) -> Result<()> {
        let mut transfers = Transfers::default();
        for round in schedule.rounds(self.size).rev() {
            for piece in self.pieces_of(round.sent, partition, data.len) {
                transfers.push(
                    self.start_receive(self.ahead(round.distance), data.slice(piece).buffer()),
                );
            }
            for piece in self.pieces_of(round.received, partition, data.len) {
                transfers
                    .push(self.start_send(self.behind(round.distance), data.slice(piece).buffer()));
            }
            transfers.finish().await?;
        }
        Ok(())
    }

    /// One rank computes each part, so all ranks get the same bits.
    pub async fn split_allreduce(
        self,
        schedule: Schedule,
        input: Span,
        output: Span,
        reduction: &Reduction,
    ) -> Result<()> {
        let partition = Partition::balanced(input.len, reduction.unit(), self.size);
        self.reduce_scatter_rounds(schedule, input, output, &partition, reduction)
            .await?;
        self.allgather_rounds(schedule, output, &partition).await
    }

    /// `output` is apart from `input`, or is this rank's part of it.
    pub async fn reduce_scatter(
        self,
        schedule: Schedule,
        input: Span,
        output: Span,
        partition: &Partition,
        reduction: &Reduction,
    ) -> Result<()> {
        let own = partition.part(self.me);
        if schedule == Schedule::Pairwise {
            let around_output = Span::new(output.start.wrapping_sub(own.start), input.len);
            return self
                .reduce_scatter_rounds(schedule, input, around_output, partition, reduction)
                .await;
        }
        let work = self.pool().take(input.len)?;
        self.reduce_scatter_rounds(schedule, input, work.span, partition, reduction)
            .await?;
        output.copy_from(work.span.slice(own));
        Ok(())
    }
}
