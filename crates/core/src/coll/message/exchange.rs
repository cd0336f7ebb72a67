//! Blocks sent straight to where they belong: gathers, scatters and all-to-alls of any sizes.

use std::ops::Range;

use crate::Result;
use crate::coll::Blocks;
use crate::coll::span;
use crate::coll::team::{Peers, Transfers, wrap};

/// A rank has sends to this many peers under way, and as many receives.
const WINDOW: u32 = 32;

/// Every sender has a block for every receiver. Each set is one rank, or all.
pub(in crate::coll) struct Exchange<'a> {
    pub senders: Range<u32>,
    pub receivers: Range<u32>,
    /// By receiver, if this rank sends.
    pub send: Option<&'a Blocks>,
    /// By sender, if this rank receives.
    pub receive: Option<&'a Blocks>,
    /// This rank's block for itself is already where it belongs.
    pub in_place: bool,
}

impl Exchange<'_> {
    #[inline]
    pub fn copy_own_block(&self, me: u32) -> Result<()> {
        match (self.send, self.receive) {
            (Some(send), Some(receive)) if !self.in_place => {
                span::copy(&send.get(me), &receive.get(me))
            }
            _ => Ok(()),
        }
    }
}

impl Peers<'_> {
    /// An exchange within the group.
    pub async fn pairwise(self, exchange: &Exchange<'_>) -> Result<()> {
        self.in_windows(exchange, self.size, Some(self.me)).await
    }

    /// An exchange with these peers, for a rank of another group, which has `local_size` ranks.
    pub async fn pairwise_across(self, exchange: &Exchange<'_>, local_size: u32) -> Result<()> {
        self.in_windows(exchange, self.size.max(local_size), None)
            .await
    }

    /// At step `k` a rank sends `k` ahead on a ring and receives from `k` behind, so partners reach
    /// each other in the same window and no rank is everyone's target at once.
    async fn in_windows(
        &self,
        exchange: &Exchange<'_>,
        ring: u32,
        own_rank: Option<u32>,
    ) -> Result<()> {
        let Exchange {
            senders,
            receivers,
            send,
            receive,
            ..
        } = exchange;
        let steps_among = |ranks: &Range<u32>| if ranks.len() == 1 { 1 } else { ring };
        let steps = send
            .map_or(0, |_| steps_among(receivers))
            .max(receive.map_or(0, |_| steps_among(senders)));
        let partner = |ranks: &Range<u32>, step: u32, on_ring: u32| {
            let rank = if ranks.len() == 1 {
                ranks.start
            } else {
                wrap(on_ring, ring)
            };
            (step < steps_among(ranks) && ranks.contains(&rank) && Some(rank) != own_rank)
                .then_some(rank)
        };

        let mut outcome = Ok(());
        let mut transfers = Transfers::default();
        for first in (0..steps).step_by(WINDOW as usize) {
            for step in first..steps.min(first + WINDOW) {
                if let Some((from, blocks)) =
                    partner(senders, step, self.me + ring - step).zip(*receive)
                {
                    transfers.push(self.start_receive(from, blocks.get(from)));
                }
                if let Some((to, blocks)) = partner(receivers, step, self.me + step).zip(*send) {
                    transfers.push(self.start_send(to, blocks.get(to)));
                }
            }
            // The copy runs while the first messages travel.
            if first == 0 && own_rank.is_some() {
                outcome = exchange.copy_own_block(self.me);
            }
            outcome = outcome.and(transfers.finish().await);
        }
        outcome
    }
}
