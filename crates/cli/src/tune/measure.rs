//! A rank of the job that times every algorithm. Rank 0 shows progress, and prints the rules.

use std::time::{Duration, Instant};

use anyhow::Result;
use weft_core::coll::{
    Algorithm, Blocks, Collective, Outcome, Partition, Prefix, Reduction, Root, Rule, Sizes, Turn,
};
use weft_core::{Comm, Gate, Runtime};
use weft_datatype::{Basic, Buffer, Builtin, Datatype, Op};

pub const SMALLEST: usize = size_of::<f64>();
pub const LARGEST_BUFFER: usize = 64 << 20;
/// The algorithm of the last size stays unless another takes less than this share of its time.
const CLEAR_WIN: f64 = 0.93;
const BATCHES: usize = 5;

static GATE: Gate = Gate::new();

pub fn run(largest: usize, milliseconds: u64) -> Result<()> {
    let _entered = GATE.enter();
    let runtime = Runtime::start(&GATE)?;
    let comm = runtime.world();
    let (ranks, reports) = (comm.size(), comm.rank() == 0);
    let shape = comm.run_collective(async |turn| Ok(turn.shape()))?;
    let capacity = (largest * ranks as usize)
        .min(LARGEST_BUFFER)
        .max(SMALLEST * ranks as usize);
    let mut bench = Bench {
        comm,
        send: vec![1.0; capacity / SMALLEST],
        receive: vec![1.0; capacity / SMALLEST],
        batch_time: Duration::from_millis(milliseconds) / BATCHES as u32,
    };

    for (done, &collective) in Collective::ALL.iter().enumerate() {
        let largest = if collective == Collective::Barrier {
            SMALLEST
        } else {
            largest.min(capacity / blocks_in(collective, ranks))
        };
        let mut winners: Vec<(usize, Algorithm)> = Vec::new();
        for bytes in (SMALLEST.ilog2()..=largest.ilog2()).map(|power| 1 << power) {
            let incumbent = winners.last().map(|&(_, algorithm)| algorithm);
            let winner = bench.fastest(collective, bytes, incumbent)?;
            winners.pop_if(|last| last.1 == winner);
            winners.push((bytes, winner));
        }
        if reports {
            let names: Vec<_> = winners
                .iter()
                .map(|(_, algorithm)| algorithm.to_string())
                .collect();
            eprintln!(
                "[{}/{}] {collective} on {ranks} ranks ({shape}): {}",
                done + 1,
                Collective::ALL.len(),
                names.join(", ")
            );
            for (up_to, algorithm) in winners {
                // Sizes beyond a short run keep their defaults.
                let is_open =
                    collective == Collective::Barrier || up_to * 2 > largest && up_to >= 1 << 20;
                let up_to = if is_open { usize::MAX } else { up_to };
                println!(
                    "{}",
                    Rule {
                        collective,
                        shape: Some(shape),
                        ranks: ranks / 2 + 1..=ranks,
                        up_to,
                        algorithm
                    }
                );
            }
        }
    }
    runtime.settle_world()?;
    runtime.leave();
    Ok(())
}

/// How many blocks the longer buffer holds.
fn blocks_in(collective: Collective, ranks: u32) -> usize {
    use Collective::*;
    match collective {
        Barrier | Bcast | Reduce | Allreduce | Scan => 1,
        Gather | Scatter | Allgather | Alltoall | ReduceScatter => ranks as usize,
    }
}

struct Bench<'a> {
    comm: &'a Comm,
    send: Vec<f64>,
    receive: Vec<f64>,
    batch_time: Duration,
}

/// The arguments of a call.
struct Call {
    collective: Collective,
    root: u32,
    is_root: bool,
    send: Buffer,
    receive: Buffer,
    all_sent: Buffer,
    send_blocks: Blocks,
    receive_blocks: Blocks,
    partition: Partition,
    sum: Reduction,
}

impl Call {
    fn start<'a>(&'a self, turn: &'a Turn<'a>) -> Outcome<'a> {
        let Self {
            send, receive, sum, ..
        } = self;
        let (root, at_root) = (Root::Rank(self.root), |blocks| {
            self.is_root.then_some(blocks)
        });
        // SAFETY: the buffers lie in the bench's, which outlive the blocking call.
        unsafe {
            match self.collective {
                Collective::Barrier => turn.barrier(),
                Collective::Bcast => turn.bcast(if self.is_root { send } else { receive }, root),
                Collective::Gather => turn.gather(
                    Some(send),
                    at_root(&self.receive_blocks),
                    root,
                    Sizes::Equal,
                ),
                Collective::Scatter => turn.scatter(
                    at_root(&self.send_blocks),
                    Some(receive),
                    root,
                    Sizes::Equal,
                ),
                Collective::Allgather => turn.allgather(Some(send), &self.receive_blocks),
                Collective::Alltoall => {
                    turn.alltoall(Some(&self.send_blocks), &self.receive_blocks, Sizes::Equal)
                }
                Collective::Reduce => turn.reduce(send, receive, sum, root),
                Collective::Allreduce => turn.allreduce(send, receive, sum),
                Collective::ReduceScatter => {
                    turn.reduce_scatter(&self.all_sent, receive, &self.partition, sum)
                }
                Collective::Scan => turn.scan(send, receive, sum, Prefix::Inclusive),
            }
        }
    }
}

impl Bench<'_> {
    /// The same on all ranks, since the times are.
    fn fastest(
        &mut self,
        collective: Collective,
        bytes: usize,
        incumbent: Option<Algorithm>,
    ) -> Result<Algorithm> {
        let mut best = (f64::INFINITY, Algorithm::default());
        for &algorithm in collective.algorithms() {
            if self
                .comm
                .run_collective(async |turn| Ok(turn.force(collective, algorithm)))?
            {
                let handicap = if incumbent == Some(algorithm) {
                    CLEAR_WIN
                } else {
                    1.0
                };
                let seconds = self.time(collective, bytes)? * handicap;
                if seconds < best.0 {
                    best = (seconds, algorithm);
                }
            }
        }
        Ok(best.1)
    }

    /// The median seconds of a call.
    fn time(&mut self, collective: Collective, bytes: usize) -> Result<f64> {
        let mut calls = 2;
        while self.batch(collective, bytes, calls)? < self.batch_time / 2 {
            calls *= 2;
        }
        let mut times = (0..BATCHES)
            .map(|_| self.batch(collective, bytes, calls))
            .collect::<Result<Vec<_>>>()?;
        times.sort();
        Ok(times[BATCHES / 2].as_secs_f64() / f64::from(calls))
    }

    /// The slowest rank's time. The root moves on with each call. Every other call sends data that
    /// was just written, which changes which cache it comes from.
    fn batch(&mut self, collective: Collective, bytes: usize, calls: u32) -> Result<Duration> {
        let comm = self.comm;
        let (send, receive) = (self.send.as_mut_ptr(), self.receive.as_mut_ptr().cast());
        let all_sent = bytes * blocks_in(collective, comm.size());
        let written = if matches!(collective, Collective::Gather | Collective::Allgather) {
            bytes
        } else {
            all_sent
        };
        let mut call = Call {
            collective,
            root: 0,
            is_root: false,
            send: Buffer::bytes(send.cast(), bytes),
            receive: Buffer::bytes(receive, bytes),
            all_sent: Buffer::bytes(send.cast(), all_sent),
            send_blocks: Blocks::bytes(send.cast(), bytes),
            receive_blocks: Blocks::bytes(receive, bytes),
            partition: Partition::equal(bytes),
            sum: Reduction::new(Op::from(Builtin::Sum).bind(&Datatype::basic(Basic::Double))?)?,
        };
        let start = Instant::now();
        for index in 0..calls {
            call.root = index / 2 % comm.size();
            call.is_root = call.root == comm.rank();
            let sends =
                call.is_root || !matches!(collective, Collective::Bcast | Collective::Scatter);
            if sends && index % 2 == 0 {
                // SAFETY: the send buffer is that long, and no call is under way.
                unsafe { std::slice::from_raw_parts_mut(send, written / SMALLEST) }
                    .fill(index.into());
            }
            comm.run_one(&call, Call::start)?;
        }
        let mut nanoseconds = [start.elapsed().as_nanos() as u64];
        comm.run_collective(async |turn| turn.allreduce_max(&mut nanoseconds).await)?;
        Ok(Duration::from_nanos(nanoseconds[0]))
    }
}
