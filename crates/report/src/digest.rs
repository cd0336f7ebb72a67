//! One pass over the events, which keeps only what the page shows.

use anyhow::{Context, Result};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use weft_otf2::constants::IoMode;
use weft_otf2::{Event, Reader};
use weft_tools::profile::{Profile, Tally, Usage};

use crate::catalog::{Catalog, Location};
use crate::matrix::{Flow, Matrix};
use crate::timeline::{Channel, Timeline};

pub struct Digest {
    pub profile: Profile,
    /// By region and calling context. A bar's kind is a place in here.
    pub kinds: IndexMap<(u32, u32), Tally, FxBuildHasher>,
    pub comms: FxHashMap<u32, Flow>,
    pub matrix: Matrix,
    pub timeline: Timeline,
}

#[derive(Clone, Copy)]
struct Started {
    region: u32,
    time: u64,
    reads: bool,
}

/// The state of the pass within one rank.
struct Pass<'a> {
    digest: &'a mut Digest,
    catalog: &'a Catalog,
    rank: u32,
    on_main_thread: bool,
    /// The calls that the thread is in: the region, the calling context, and since when.
    stack: Vec<(u32, u32, u64)>,
    requests: FxHashMap<u64, Started>,
    peers: FxHashMap<u32, Option<&'a [u64]>>,
    /// By region.
    tallies: FxHashMap<u32, Tally>,
    first: u64,
    last: u64,
    inside: u64,
}

impl Digest {
    pub fn read(reader: &mut Reader, catalog: &Catalog) -> Result<Self> {
        let mut digest = Self {
            profile: Profile::default(),
            kinds: IndexMap::default(),
            comms: FxHashMap::default(),
            matrix: Matrix::new(catalog.ranks()),
            timeline: Timeline::new(catalog.length, catalog.locations.len(), catalog.events()),
        };
        for threads in catalog.locations.chunk_by(|a, b| a.rank == b.rank) {
            digest.read_rank(reader, catalog, threads)?;
        }
        Ok(digest)
    }

    fn read_rank(
        &mut self,
        reader: &mut Reader,
        catalog: &Catalog,
        threads: &[Location],
    ) -> Result<()> {
        let rank = threads[0].rank;
        let mut pass = Pass {
            digest: self,
            catalog,
            rank,
            on_main_thread: true,
            stack: Vec::new(),
            requests: FxHashMap::default(),
            peers: FxHashMap::default(),
            tallies: FxHashMap::default(),
            first: u64::MAX,
            last: 0,
            inside: 0,
        };
        for (nth, thread) in threads.iter().enumerate() {
            let label = match nth {
                0 => format!("rank {rank}"),
                _ => format!("rank {rank}, thread {nth}"),
            };
            pass.digest
                .timeline
                .add_row(label.clone(), catalog.host(rank).into());
            pass.on_main_thread = nth == 0;
            let mut take = |time: u64, event| pass.take(time.saturating_sub(catalog.start), event);
            let read = reader.events(
                (thread.id, thread.events),
                catalog.caller_attribute,
                &mut take,
            );
            read.context(label)?;
        }
        let tallies = pass.tallies.into_iter();
        let usage = Usage {
            tallies: tallies
                .map(|(region, tally)| (catalog.region(region).into(), tally))
                .collect(),
            lifetime: pass.last.saturating_sub(pass.first),
            inside: pass.inside,
        };
        self.profile.add(rank, usage);
        Ok(())
    }
}

impl Pass<'_> {
    fn take(&mut self, time: u64, event: Event) {
        (self.first, self.last) = (self.first.min(time), self.last.max(time));
        if let Event::Enter { region, context } = event {
            return self.stack.push((region, context, time));
        }
        let Some(&(region, _, entered)) = self.stack.last() else {
            return;
        };
        let (rank, here) = (
            self.rank,
            Started {
                region,
                time: entered,
                reads: false,
            },
        );
        let mut starter = |request: Option<u64>| {
            request
                .and_then(|it| self.requests.remove(&it))
                .unwrap_or(here)
        };
        match event {
            Event::Enter { .. } => {}
            Event::Leave => self.leave(time),
            Event::Request { request } => _ = self.requests.insert(request, here),
            Event::Cancelled { request } => _ = starter(Some(request)),
            Event::IoBegin { mode, request } => {
                let reads = mode == IoMode::READ;
                self.requests.insert(request, Started { reads, ..here });
            }
            Event::IoComplete { bytes, request } => match starter(Some(request)) {
                Started {
                    region,
                    reads: true,
                    ..
                } => self.count_bytes(region, 0, bytes),
                Started { region, .. } => self.count_bytes(region, bytes, 0),
            },
            Event::Collective {
                sent,
                received,
                request,
            } => {
                let region = starter(request).region;
                self.count_bytes(region, sent, received);
            }
            Event::Send {
                peer,
                comm,
                tag,
                bytes,
            } => {
                let to = self.job_rank(comm, peer);
                self.count_bytes(region, bytes, 0);
                self.count_flow(comm, (rank, to), bytes);
                (self.digest.timeline).add_send(
                    Channel {
                        comm,
                        from: rank,
                        to,
                        tag,
                    },
                    time,
                );
            }
            Event::Receive {
                peer,
                comm,
                tag,
                bytes,
                request,
            } => {
                let (posted, from) = (starter(request), self.job_rank(comm, peer));
                self.count_bytes(posted.region, 0, bytes);
                (self.digest.timeline).add_receive(
                    Channel {
                        comm,
                        from,
                        to: rank,
                        tag,
                    },
                    posted.time,
                    time,
                );
            }
            Event::OneSided {
                window,
                peer,
                sent,
                received,
            } => {
                let comm = self.catalog.comm_of_window(window);
                let target = self.job_rank(comm, peer);
                self.count_bytes(region, sent, received);
                for (way, bytes) in [((rank, target), sent), ((target, rank), received)] {
                    if bytes > 0 {
                        self.count_flow(comm, way, bytes);
                    }
                }
            }
        }
    }

    fn leave(&mut self, time: u64) {
        let Some((region, context, entered)) = self.stack.pop() else {
            return;
        };
        let nanoseconds = time.saturating_sub(entered);
        let tally = Tally {
            calls: 1,
            nanoseconds,
            ..Tally::default()
        };
        *self.tallies.entry(region).or_default() += tally;
        let entry = self.digest.kinds.entry((region, context));
        let kind = entry.index() as u32;
        *entry.or_default() += tally;
        // A call from within a callback is hidden behind the outer one.
        if self.stack.is_empty() {
            self.digest.timeline.add_call(entered, nanoseconds, kind);
            self.inside += if self.on_main_thread { nanoseconds } else { 0 };
        }
    }

    fn job_rank(&mut self, comm: u32, peer: u32) -> u32 {
        let (catalog, rank) = (self.catalog, self.rank);
        let peers = *self
            .peers
            .entry(comm)
            .or_insert_with(|| catalog.peers(comm, rank));
        peers
            .and_then(|it| it.get(peer as usize))
            .map_or(rank, |&it| it as u32)
    }

    fn count_bytes(&mut self, region: u32, sent: u64, received: u64) {
        *self.tallies.entry(region).or_default() += Tally {
            sent,
            received,
            ..Tally::default()
        };
    }

    fn count_flow(&mut self, comm: u32, (from, to): (u32, u32), bytes: u64) {
        self.digest.matrix.add(from, to, bytes);
        self.digest.comms.entry(comm).or_default().add(bytes);
    }
}
