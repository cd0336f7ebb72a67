//! Long data, copied straight between the ranks' own buffers. The board carries only addresses.
//!
//! The system may deny that at any time, so every run ends with the ranks' reports of what failed.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, Zeroable};
use smallvec::{SmallVec, smallvec};

use super::run::{Run, different_roots};
use crate::coll::exchange::Exchange;
use crate::coll::select::Machine;
use crate::coll::span::{self, Pieces, Span};
use crate::coll::team::{Team, Transfers};
use crate::coll::{Algorithm, Collective, Partition, Reduction, Shape};
use crate::{Error, Result, error};

/// A share of a copy that is shorter than this is not worth its system call.
const SHORTEST_SHARE: usize = 8 << 10;
/// A reduction fetches this much at a time, which stays in the L2 cache.
const CHUNK: usize = 256 << 10;

/// Where a block lies in its rank's memory. The address is 0 if it is not to be copied directly.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Place {
    address: usize,
    len: usize,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Operands {
    input: Place,
    output: usize,
    is_in_place: usize,
    root: usize,
}

/// Ranks compare their roots before they touch each other's memory.
fn root_number(root: Option<u32>) -> usize {
    root.map_or(usize::MAX, |root| root as usize)
}

/// Why a peer has left the run without a word about a block, which this rank may have `sent` it.
#[cold]
fn unexpected(peer: u32, sent: Option<usize>) -> Error {
    match sent {
        Some(len) => error!(
            Truncate,
            "rank {peer} expects less than the {len} bytes for it"
        ),
        None => span::different_calls(),
    }
}

/// Who gets the part of a result that a rank computes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::coll) enum Delivery {
    Itself,
    Root(u32),
    All,
}

/// How many of a block's first bytes its receiver copies. The sender copies the rest at the same
/// time. A root takes the share that makes it finish with the others. On a crowded node it takes
/// none: the others keep all cores busy, and would then have to wait for its turn on one.
fn receivers_share(collective: Collective, machine: Machine, len: usize) -> usize {
    let ranks = machine.ranks;
    let roots_share = |shares: u32| {
        Some(len / shares as usize)
            .filter(|&share| share >= SHORTEST_SHARE && machine.shape != Shape::Crowded)
            .unwrap_or(0)
    };
    match collective {
        Collective::Bcast => len - roots_share(ranks),
        // The root also copies its own block, which takes about half as long as another's.
        Collective::Scatter => len - roots_share(2 * ranks),
        Collective::Gather => roots_share(2 * ranks),
        _ => len,
    }
}

impl Run<'_> {
    /// Says that this rank's note of `step` holds the addresses of its buffers in `collective`.
    fn show(&self, step: u64, collective: Collective) {
        let shown = &self.board.status(self.board.me).shown;
        // Relaxed: posting the note publishes this too.
        shown.store(step << u8::BITS | collective as u64, Relaxed);
    }

    /// Fails if the note of `peer` is a program's data, or the addresses of another collective's
    /// buffers. Ask only before a copy, when a peer in the same call waits for this rank's report.
    fn require_same_call(&self, peer: u32) -> Result<()> {
        // Relaxed: acquired with the peer's note.
        let shown = |rank| self.board.status(rank).shown.load(Relaxed);
        if shown(peer) == shown(self.board.me) {
            return Ok(());
        }
        Err(span::different_calls())
    }
}

impl Team<'_> {
    /// Copies between `local` and as many bytes at `address` in `peer`. False if that is denied.
    fn copy_remote(&self, peer: u32, address: usize, local: Span, writes: bool) -> bool {
        let (engine, peer) = (self.channel.engine, self.board().members[peer as usize]);
        // SAFETY: the peer posted the address of a buffer that is long enough, and keeps it valid
        // until it has read this rank's report.
        unsafe {
            match writes {
                true => engine.write_remote(peer, address, local.start, local.len),
                false => engine.read_remote(peer, address, local.start, local.len),
            }
        }
    }

    /// An exchange of equal blocks.
    pub async fn single_copy_exchange(
        &self,
        collective: Collective,
        exchange: Exchange<'_>,
    ) -> Result<()> {
        let targets: SmallVec<[u32; 8]> = exchange.targets().collect();
        let sources: SmallVec<[u32; 8]> = exchange.sources().collect();
        let run = self.run(2, exchange.root);
        self.copy_blocks(&run, collective, &exchange, &targets, &sources)
            .await
    }

    /// Moves this rank's own block, and those for `targets` and from `sources`, in two steps.
    /// A block that cannot be copied directly goes as a message.
    pub(super) async fn copy_blocks(
        &self,
        run: &Run<'_>,
        collective: Collective,
        exchange: &Exchange<'_>,
        targets: &[u32],
        sources: &[u32],
    ) -> Result<()> {
        let (places, reports) = (run.next_step(), run.next_step());
        let (me, size, machine) = (self.me(), self.size(), self.plan.machine);
        run.stay_for_reports();
        run.show(places, collective);
        let root = root_number(exchange.root);
        // With a root a rank either sends or receives, and without one only receivers copy.
        let (shown, visitors) = if targets.is_empty() {
            (exchange.receive, sources)
        } else {
            (exchange.send, targets)
        };
        if !visitors.is_empty() {
            let mut table: SmallVec<[Place; 8]> = smallvec![Place::zeroed(); size as usize];
            for &visitor in visitors {
                let block = shown.get(visitor);
                let offered = self.plan.pick(collective, block.len()) != Algorithm::Pairwise;
                let start = block.contiguous().filter(|_| offered);
                table[visitor as usize] = Place {
                    address: start.map_or(0, <*mut u8>::expose_provenance),
                    len: block.len(),
                };
            }
            // The root follows the places.
            table.push(Place {
                address: root,
                len: 0,
            });
            run.post_copy(
                places,
                bytemuck::cast_slice(&table),
                visitors.iter().copied(),
            )
            .await?;
        }
        exchange.copy_own_block();

        let mut outcome = exchange.check_own_block();
        let mut failed: SmallVec<[u32; 8]> = SmallVec::new();
        // The peers whose reports count, and whether this rank sends to them.
        let mut reporters: SmallVec<[(u32, bool); 8]> = SmallVec::new();
        // Each rank starts with its successor, so that none is everyone's target at once.
        let (before, after) = sources.split_at(sources.partition_point(|&rank| rank < me));
        let blocks = after
            .iter()
            .chain(before)
            .map(|&rank| (rank, false))
            .chain(targets.iter().map(|&rank| (rank, true)));
        for (peer, sends) in blocks {
            let block = if sends {
                exchange.send.get(peer)
            } else {
                exchange.receive.get(peer)
            };
            if sends && receivers_share(collective, machine, block.len()) == block.len() {
                reporters.push((peer, sends));
                continue;
            }
            // No error may end the call before the reports: others may be copying into its buffers.
            if run.await_answer(places, peer).await?.is_none() {
                outcome = Err(unexpected(peer, sends.then_some(block.len())));
                continue;
            }
            let table_len = (size as usize + 1) * size_of::<Place>();
            let Ok(table) = run.note_of_len(places, peer, table_len) else {
                outcome = Err(span::different_calls());
                continue;
            };
            if table.read::<Place>(size as usize).address != root {
                outcome = Err(different_roots());
                continue;
            }
            let theirs: Place = table.read(me as usize);
            let (len, room) = if sends {
                (block.len(), theirs.len)
            } else {
                (theirs.len, block.len())
            };
            let cut = receivers_share(collective, machine, len);
            let share = if sends { cut..len } else { 0..cut };
            if share.len() < len {
                reporters.push((peer, sends));
            }
            if len > room {
                outcome = outcome.and(if sends {
                    Ok(())
                } else {
                    Err(span::truncated(len, room))
                });
            } else if !share.is_empty() {
                if let Err(error) = run.require_same_call(peer) {
                    outcome = Err(error);
                    continue;
                }
                let local = block
                    .contiguous()
                    .filter(|_| theirs.address != 0)
                    .map(|start| Span::new(start, len));
                if !local.is_some_and(|local| {
                    self.copy_remote(
                        peer,
                        theirs.address + share.start,
                        local.slice(share),
                        sends,
                    )
                }) {
                    failed.push(peer);
                }
            }
        }
        run.post_copy(
            reports,
            bytemuck::cast_slice(&failed),
            targets.iter().chain(sources).copied(),
        )
        .await?;

        let copies_as_sender = exchange.root.is_some() && !targets.is_empty();
        let mut resent: SmallVec<[(u32, bool); 8]> = failed
            .iter()
            .map(|&peer| (peer, copies_as_sender))
            .collect();
        for (peer, sends) in reporters {
            let Some(report) = run.await_answer(reports, peer).await? else {
                outcome = Err(unexpected(peer, sends.then(|| exchange.send.len_of(peer))));
                continue;
            };
            let names_me =
                (0..report.len / size_of::<u32>()).any(|index| report.read::<u32>(index) == me);
            if names_me && !resent.contains(&(peer, sends)) {
                resent.push((peer, sends));
            }
        }
        let mut messages = Transfers::default();
        for (peer, sends) in resent {
            messages.push(match sends {
                true => self.peers().start_send(peer, exchange.send.get(peer)),
                false => self.peers().start_receive(peer, exchange.receive.get(peer)),
            });
        }
        outcome.and(messages.finish().await)
    }

    /// Each rank fetches one part of every input, reduces it and delivers the result, in one pass.
    ///
    /// False, on all ranks, if another algorithm must do the job from the start. So that the inputs
    /// are still there then, it also declines a call in place.
    pub async fn single_copy_reduce(
        &self,
        (input, output): (Span, Span),
        partition: &Partition,
        reduction: &Reduction,
        delivery: Delivery,
    ) -> Result<bool> {
        let everyone = 0..self.size();
        let (collective, root) = match delivery {
            Delivery::Itself => (Collective::ReduceScatter, None),
            Delivery::Root(root) => (Collective::Reduce, Some(root)),
            Delivery::All => (Collective::Allreduce, None),
        };
        let run = self.run(2, root);
        let (places, reports) = (run.next_step(), run.next_step());
        run.stay_for_reports();
        run.show(places, collective);
        let has_output = output.len > 0 && root.is_none_or(|root| root == self.me());
        let is_in_place =
            has_output && output.start.addr().wrapping_sub(input.start.addr()) < input.len;
        let mine = Operands {
            input: Place {
                address: input.start.expose_provenance(),
                len: input.len,
            },
            output: output.start.expose_provenance(),
            is_in_place: is_in_place.into(),
            root: root_number(root),
        };
        run.post_copy(places, bytemuck::bytes_of(&mine), everyone.clone())
            .await?;
        run.await_notes(places, everyone.clone()).await?;
        let mut operands: SmallVec<[Operands; 8]> = smallvec![mine; everyone.len()];
        for rank in run.board.others() {
            operands[rank as usize] = run
                .note_of_len(places, rank, size_of::<Operands>())?
                .read(0);
        }
        if operands.iter().any(|theirs| theirs.root != mine.root) {
            return Err(different_roots());
        }
        if let Some(odd) = operands.iter().find(|theirs| theirs.input.len != input.len) {
            return Err(span::different_lengths(odd.input.len, input.len));
        }
        if operands.iter().any(|theirs| theirs.is_in_place != 0) {
            return Ok(false);
        }
        (run.board.others()).try_for_each(|rank| run.require_same_call(rank))?;

        let reduced = self.reduce_part(
            &operands,
            (input, output),
            partition.part(self.me()),
            reduction,
            delivery,
        );
        let is_denied = !matches!(reduced, Ok(true));
        run.post_copy(
            reports,
            if is_denied { &[0] } else { &[] },
            everyone.clone(),
        )
        .await?;
        run.await_notes(reports, everyone).await?;
        let is_denied = is_denied
            || run
                .board
                .others()
                .any(|rank| run.board.note(rank, reports).len > 0);
        run.board.copy_denied.set(is_denied);
        Ok(!is_denied)
    }

    fn reduce_part(
        &self,
        operands: &[Operands],
        (input, output): (Span, Span),
        part: Range<usize>,
        reduction: &Reduction,
        delivery: Delivery,
    ) -> Result<bool> {
        let (me, size) = (self.me(), self.size());
        let width = reduction.whole_elements(CHUNK).min(part.len());
        let spare = self.pool().take(2 * width)?;
        let recipients = match delivery {
            Delivery::Itself => 0..0,
            Delivery::Root(root) => root..root + 1,
            Delivery::All => 0..size,
        };
        for chunk in Pieces::new(part.clone(), width) {
            let out = match delivery {
                Delivery::Itself => output.at(chunk.start - part.start, chunk.len()),
                _ if recipients.contains(&me) => output.slice(chunk.clone()),
                _ => spare.span.at(width, chunk.len()),
            };
            let mut sum = None;
            for rank in (0..size).rev() {
                let mut operand = input.slice(chunk.clone());
                if rank != me {
                    operand = if sum == Some(out) {
                        spare.span.at(0, chunk.len())
                    } else {
                        out
                    };
                    if !self.copy_remote(
                        rank,
                        operands[rank as usize].input.address + chunk.start,
                        operand,
                        false,
                    ) {
                        return Ok(false);
                    }
                }
                if let Some(sum) = sum {
                    reduction.combine(operand, sum, out);
                    operand = out;
                }
                sum = Some(operand);
            }
            let mut others = recipients.clone().filter(|&rank| rank != me);
            if !others.all(|rank| {
                self.copy_remote(
                    rank,
                    operands[rank as usize].output + chunk.start,
                    out,
                    true,
                )
            }) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
