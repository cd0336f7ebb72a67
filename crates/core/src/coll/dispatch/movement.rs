//! The collectives that only move data.

use weft_datatype::Buffer;

use crate::Result;
use crate::coll::Algorithm::{self, *};
use crate::coll::exchange::{Exchange, Side};
use crate::coll::span;
use crate::coll::team::Team;
use crate::coll::{Blocks, Collective, Outcome, Sizes};

/// An all-to-all in place copies its blocks aside if they take up to this many bytes in all.
const COPIED_ASIDE: usize = 256 << 10;

impl<'a> Team<'a> {
    #[inline(always)]
    pub fn barrier(&'a self) -> Outcome<'a> {
        match self.plan.pick(Collective::Barrier, 0) {
            Shared => self.shared_barrier(),
            SharedTree => Outcome::later(|| self.tree_barrier()),
            Hierarchy => Outcome::later(|| self.hierarchical_barrier()),
            _ => Outcome::later(|| self.peers().dissemination_barrier()),
        }
    }

    #[inline(always)]
    pub fn bcast(&'a self, buffer: &'a Buffer, root: u32) -> Outcome<'a> {
        match self.plan.pick(Collective::Bcast, buffer.len()) {
            _ if buffer.is_empty() => Outcome::DONE,
            Shared => self.shared_bcast(buffer, root),
            algorithm => Outcome::later(move || self.bcast_by(algorithm, buffer, root)),
        }
    }

    async fn bcast_by(&self, algorithm: Algorithm, buffer: &Buffer, root: u32) -> Result<()> {
        let (peers, is_root) = (self.peers().rooted_at(root), self.me() == root);
        match algorithm {
            SharedTree => return self.tree_bcast(buffer, root).await,
            Binomial | Knomial => return peers.knomial_bcast(buffer, algorithm.radix()).await,
            SingleCopy => {
                let exchange = self.scattering(
                    Side::one(is_root.then_some(buffer)),
                    (!is_root).then_some(buffer),
                    root,
                );
                return self.single_copy_exchange(Collective::Bcast, exchange).await;
            }
            _ => {}
        }
        let data = if is_root {
            self.pool().packed(buffer)?
        } else {
            self.pool().room_for(buffer)?
        };
        match algorithm {
            Hierarchy => self.hierarchical_bcast(data.span, root).await?,
            Pipeline => peers.pipeline_bcast(data.span).await?,
            _ => peers.scatter_allgather_bcast(data.span).await?,
        }
        if !is_root {
            data.write_back(buffer);
        }
        Ok(())
    }

    #[inline(always)]
    fn scattering<'b>(
        &self,
        send: Side<'b>,
        receive: Option<&'b Buffer>,
        root: u32,
    ) -> Exchange<'b> {
        Exchange::new(
            (root..root + 1, send),
            (0..self.size(), Side::one(receive)),
            Some(root),
            self.me(),
        )
    }

    #[inline(always)]
    fn among_all<'b>(&self, send: Side<'b>, receive: &'b Blocks) -> Exchange<'b> {
        Exchange::new(
            (0..self.size(), send),
            (0..self.size(), Side::Many(receive)),
            None,
            self.me(),
        )
    }

    /// `len` is that of every block, if sizes are equal. Where they vary no rank knows them all,
    /// so only the algorithms in which senders decide will do.
    #[inline(always)]
    fn exchange(
        &'a self,
        collective: Collective,
        exchange: Exchange<'a>,
        (sizes, len): (Sizes, usize),
        (logarithmic, in_levels): (impl FnOnce() -> Outcome<'a>, impl FnOnce() -> Outcome<'a>),
    ) -> Outcome<'a> {
        match (
            sizes,
            self.plan
                .pick(collective, if sizes == Sizes::Equal { len } else { 0 }),
        ) {
            (Sizes::Equal, _) if len == 0 => Outcome::Done(exchange.check_own_block()),
            _ if self.size() == 1 => {
                exchange.copy_own_block();
                Outcome::Done(exchange.check_own_block())
            }
            (Sizes::Equal, Shared) => self.shared_deal(collective, exchange, len),
            (Sizes::Equal, SingleCopy) => {
                Outcome::later(move || self.single_copy_exchange(collective, exchange))
            }
            (Sizes::Equal, Hierarchy) if self.levels().consecutive => in_levels(),
            (Sizes::Equal, Binomial | Bruck | Hierarchy) => logarithmic(),
            (Sizes::Varying, Shared | SingleCopy) => self.shared_exchange(collective, exchange),
            _ => Outcome::later(move || self.peers().pairwise(exchange, self.size())),
        }
    }

    /// Only the root has `receive`, and it has no `send` if its block is in place.
    #[inline(always)]
    pub fn gather(
        &'a self,
        send: Option<&'a Buffer>,
        receive: Option<&'a Blocks>,
        root: u32,
        sizes: Sizes,
    ) -> Outcome<'a> {
        let len = receive
            .map(|blocks| blocks.len_of(0))
            .or(send.map(Buffer::len))
            .unwrap_or(0);
        let exchange = Exchange::new(
            (0..self.size(), Side::one(send)),
            (root..root + 1, Side::many(receive)),
            Some(root),
            self.me(),
        );
        let binomial = move || {
            self.peers()
                .rooted_at(root)
                .binomial_gather(send, receive, len)
        };
        let in_levels = move || self.hierarchical_gather(send, receive, (root, len));
        let ways = (|| Outcome::later(binomial), || Outcome::later(in_levels));
        self.exchange(Collective::Gather, exchange, (sizes, len), ways)
    }

    /// Only the root has `send`, and it has no `receive` if its block stays in place.
    #[inline(always)]
    pub fn scatter(
        &'a self,
        send: Option<&'a Blocks>,
        receive: Option<&'a Buffer>,
        root: u32,
        sizes: Sizes,
    ) -> Outcome<'a> {
        let len = send
            .map(|blocks| blocks.len_of(0))
            .or(receive.map(Buffer::len))
            .unwrap_or(0);
        let exchange = self.scattering(Side::many(send), receive, root);
        let binomial = move || {
            self.peers()
                .rooted_at(root)
                .binomial_scatter(send, receive, len)
        };
        let in_levels = move || self.hierarchical_scatter(send, receive, (root, len));
        let ways = (|| Outcome::later(binomial), || Outcome::later(in_levels));
        self.exchange(Collective::Scatter, exchange, (sizes, len), ways)
    }

    /// `send` is `None` when this rank's block is in place.
    #[inline(always)]
    pub fn allgather(&'a self, send: Option<&'a Buffer>, receive: &'a Blocks) -> Outcome<'a> {
        let (room, longest) = (receive.len_of(self.me()), receive.longest());
        if let Some(send) = send.filter(|send| send.len() != room) {
            return Outcome::Done(Err(span::different_lengths(send.len(), room)));
        }
        match self.plan.pick(Collective::Allgather, receive.mean_len()) {
            _ if longest == 0 => Outcome::DONE,
            _ if self.size() == 1 => {
                send.inspect(|send| span::copy_what_fits(send, &receive.get(0)));
                Outcome::DONE
            }
            Shared => self.shared_allgather(send, receive, longest),
            algorithm => Outcome::later(move || self.allgather_by(algorithm, send, receive)),
        }
    }

    async fn allgather_by(
        &self,
        algorithm: Algorithm,
        send: Option<&Buffer>,
        receive: &Blocks,
    ) -> Result<()> {
        let (me, size) = (self.me(), self.size());
        let own = send.cloned().unwrap_or_else(|| receive.get(me));
        let exchange = Exchange {
            has_own_block: send.is_some(),
            ..self.among_all(Side::One(&own), receive)
        };
        match algorithm {
            Pairwise => return self.peers().pairwise(exchange, size).await,
            SingleCopy => {
                return self
                    .single_copy_exchange(Collective::Allgather, exchange)
                    .await;
            }
            _ => {}
        }
        let (data, partition) = (receive.room(size, self.pool())?, receive.partition());
        if send.is_some() || data.is_temporary() {
            data.span.slice(partition.part(me)).pack(&own, 0);
        }
        if algorithm == Hierarchy && self.levels().consecutive {
            self.hierarchical_allgather(data.span, &partition).await?;
        } else {
            self.peers()
                .allgather_rounds(algorithm.schedule(), data.span, &partition)
                .await?;
        }
        receive.write_back(size, &data);
        Ok(())
    }

    #[inline(always)]
    pub fn alltoall(&'a self, send: &'a Blocks, receive: &'a Blocks, sizes: Sizes) -> Outcome<'a> {
        let exchange = self.among_all(Side::Many(send), receive);
        let bruck = move || self.peers().bruck_alltoall(send, receive);
        let in_levels = move || self.hierarchical_alltoall(send, receive);
        self.exchange(
            Collective::Alltoall,
            exchange,
            (sizes, send.len_of(0)),
            (|| Outcome::later(bruck), || Outcome::later(in_levels)),
        )
    }

    pub async fn alltoall_in_place(&self, blocks: &Blocks, sizes: Sizes) -> Result<()> {
        let len = blocks.len_of(0);
        let total = len.saturating_mul(self.size() as usize);
        if sizes == Sizes::Varying || total > COPIED_ASIDE {
            return self.peers().swapping_alltoall(blocks).await;
        }
        let aside = self.pool().take(total)?;
        for rank in 0..self.size() {
            aside
                .span
                .at(rank as usize * len, len)
                .pack(&blocks.get(rank), 0);
        }
        let send = Blocks::bytes(aside.span.start, len);
        self.alltoall(&send, blocks, sizes).await
    }
}
