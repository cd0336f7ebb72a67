//! All-to-all in few messages, and all-to-all in place.

use super::doubling::distances;
use crate::Result;
use crate::coll::Blocks;
use crate::coll::span;
use crate::coll::team::{Peers, wrap};

impl Peers<'_> {
    /// Bruck's algorithm: a block that must go `d` ranks ahead makes one hop for each bit of `d`.
    pub async fn bruck_alltoall(self, send: &Blocks, receive: &Blocks) -> Result<()> {
        let len = send.len_of(0);
        let half = self.size as usize / 2 * len;
        let in_transit = self.pool().take(self.size as usize * len)?;
        let (outgoing, incoming) = (self.pool().take(half)?, self.pool().take(half)?);
        let block = |distance: u32| in_transit.span.at(distance as usize * len, len);

        for distance in 0..self.size {
            block(distance).pack(&send.get(self.ahead(distance)), 0);
        }
        for hop in distances(self.size) {
            let hopping = (hop..self.size)
                .filter(|distance| distance & hop != 0)
                .enumerate();
            let mut total = 0;
            for (index, distance) in hopping.clone() {
                outgoing
                    .span
                    .at(index * len, len)
                    .copy_from(block(distance));
                total += len;
            }
            let (sent, received) = (outgoing.span.at(0, total), incoming.span.at(0, total));
            self.send_and_receive(self.ahead(hop), sent, self.behind(hop), received)
                .await?;
            for (index, distance) in hopping {
                block(distance).copy_from(received.at(index * len, len));
            }
        }
        (0..self.size).try_for_each(|distance| {
            span::copy(
                &block(distance).buffer(),
                &receive.get(self.behind(distance)),
            )
        })
    }

    /// Ranks whose numbers add up to the step swap their blocks, through room for one block.
    pub async fn swapping_alltoall(self, blocks: &Blocks) -> Result<()> {
        let spare = self.pool().take(blocks.longest())?;
        let mut outcome = Ok(());
        for step in 0..self.size {
            let partner = wrap(step + self.size - self.me, self.size);
            if partner != self.me {
                let block = blocks.get(partner);
                let outgoing = spare.span.at(0, block.len());
                outgoing.pack(&block, 0);
                let receive = self.start_receive(partner, block);
                let sent = self.send(partner, outgoing).await;
                outcome = outcome.and(receive.await).and(sent);
            }
        }
        outcome
    }
}
