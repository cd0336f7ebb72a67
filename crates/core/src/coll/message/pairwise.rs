//! Blocks sent straight to where they belong: gathers, scatters and all-to-alls of any sizes.

use std::ops::Range;

use crate::Result;
use crate::coll::exchange::{Exchange, Side};
use crate::coll::team::{Peers, Transfers, wrap};

/// A rank has sends to this many peers under way, and as many receives.
const WINDOW: u32 = 32;

impl Peers<'_> {
    /// At step `k` a rank sends `k` ahead on a ring and receives from `k` behind, so partners reach
    /// each other in the same window and no rank is everyone's target at once. The ring is as long
    /// as the larger group.
    pub async fn pairwise(self, exchange: Exchange<'_>, ring: u32) -> Result<()> {
        let Exchange {
            senders,
            receivers,
            send,
            receive,
            ..
        } = &exchange;
        let steps_among = |ranks: &Range<u32>| if ranks.len() == 1 { 1 } else { ring };
        let send_steps = if send.is_present() {
            steps_among(receivers)
        } else {
            0
        };
        let receive_steps = if receive.is_present() {
            steps_among(senders)
        } else {
            0
        };
        let partner = |ranks: &Range<u32>, on_ring: u32| {
            let rank = if ranks.len() == 1 {
                ranks.start
            } else {
                wrap(on_ring, ring)
            };
            (ranks.contains(&rank) && rank != exchange.me).then_some(rank)
        };

        // Its empty blocks are not sent, so that a sparse one opens few connections.
        let is_alltoall = matches!((send, receive), (Side::Many(_), Side::Many(_)));
        let mut outcome = exchange.check_own_block();
        let mut transfers = Transfers::default();
        for first in (0..send_steps.max(receive_steps)).step_by(WINDOW as usize) {
            let window = |steps: u32| first..steps.min(first + WINDOW);
            for to in window(send_steps).filter_map(|step| partner(receivers, self.me + step)) {
                if !is_alltoall || send.len_of(to) > 0 {
                    transfers.push(self.start_send(to, send.get(to)));
                }
            }
            for from in
                window(receive_steps).filter_map(|step| partner(senders, self.me + ring - step))
            {
                if !is_alltoall || receive.len_of(from) > 0 {
                    transfers.push(self.start_receive(from, receive.get(from)));
                }
            }
            // The copy runs while the first messages travel.
            if first == 0 {
                exchange.copy_own_block();
            }
            outcome = outcome.and(transfers.finish().await);
        }
        outcome
    }
}
