//! Algorithms in which the distance doubles each round. All keep operands in rank order.

use crate::Result;
use crate::coll::span::Span;
use crate::coll::team::{Peers, Transfers};
use crate::coll::{Prefix, Reduction};

/// 1, 2, 4 and so on, below `limit`.
pub(super) fn distances(limit: u32) -> impl Iterator<Item = u32> {
    (0..u32::BITS)
        .map(|round| 1 << round)
        .take_while(move |&distance| distance < limit)
}

impl Peers<'_> {
    pub async fn dissemination_barrier(self) -> Result<()> {
        for distance in distances(self.size) {
            let (to, from) = (self.ahead(distance), self.behind(distance));
            self.send_and_receive(to, Span::EMPTY, from, Span::EMPTY)
                .await?;
        }
        Ok(())
    }

    /// Partners combine the same two operands in the same order, so all ranks get the same bits.
    pub async fn doubling_allreduce(
        self,
        input: Span,
        output: Span,
        reduction: &Reduction,
    ) -> Result<()> {
        // The first ranks pair up, and the odd one of each pair plays for both.
        let players = 1 << self.size.ilog2();
        let pairs = self.size - players;
        let paired = self.me < 2 * pairs;
        if paired && self.me.is_multiple_of(2) {
            self.send(self.me + 1, input).await?;
            return self.receive(self.me + 1, output).await;
        }

        let theirs = self.pool().take(input.len)?;
        let mut mine = input;
        if paired {
            self.receive(self.me - 1, theirs.span).await?;
            reduction.combine(theirs.span, mine, output);
            mine = output;
        }
        let player = if paired { self.me / 2 } else { self.me - pairs };
        for distance in distances(players) {
            let partner = match player ^ distance {
                other if other < pairs => 2 * other + 1,
                other => other + pairs,
            };
            self.send_and_receive(partner, mine, partner, theirs.span)
                .await?;
            if partner < self.me {
                reduction.combine(theirs.span, mine, output);
            } else {
                reduction.combine(mine, theirs.span, output);
            }
            mine = output;
        }
        output.copy_from(mine);
        if paired {
            self.send(self.me - 1, output).await?;
        }
        Ok(())
    }

    pub async fn doubling_scan(
        self,
        input: Span,
        output: Span,
        reduction: &Reduction,
        prefix: Prefix,
    ) -> Result<()> {
        let exclusive = prefix == Prefix::Exclusive;
        let lower = self.pool().take(input.len)?;
        let spare = self.pool().take(if exclusive { input.len } else { 0 })?;
        let inclusive = if exclusive { spare.span } else { output };
        // The reduction over the last `distance` ranks up to this one.
        let mut window = input;
        for distance in distances(self.size) {
            let lower = if distance == 1 && output != input {
                output
            } else {
                lower.span
            };
            let mut transfers = Transfers::default();
            if self.me + distance < self.size {
                transfers.push(self.start_send(self.me + distance, window.buffer()));
            }
            if self.me >= distance {
                transfers.push(self.start_receive(self.me - distance, lower.buffer()));
            } else if distance == 1 && !exclusive {
                output.copy_from(input);
            }
            transfers.finish().await?;
            if self.me >= distance {
                if !exclusive || self.me + 2 * distance < self.size {
                    reduction.combine(lower, window, inclusive);
                    window = inclusive;
                }
                match (exclusive, distance) {
                    (false, _) => {}
                    (true, 1) => output.copy_from(lower),
                    (true, _) => reduction.combine(lower, output, output),
                }
            }
        }
        if self.size == 1 && !exclusive {
            output.copy_from(input);
        }
        Ok(())
    }
}
