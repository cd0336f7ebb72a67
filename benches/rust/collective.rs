//! The rows of `benches/collective.c`.

use weft::op::Sum;
use weft::{Result, scope};

use crate::harness::{Bench, Pages, size_name};

const SIZES: [usize; 9] = [
    0,
    8,
    200,
    2 << 10,
    20000,
    160_000,
    1 << 20,
    6_000_000,
    64_000_000,
];

fn input(rank: usize, index: usize) -> f64 {
    (rank * 1_000_003 + index % 999_983) as f64
}

struct Rows<'a> {
    bench: &'a Bench<'a>,
    send: Pages<f64>,
    receive: Pages<f64>,
}

impl Rows<'_> {
    /// `blocks` are those sent and received. `call` gets both buffers and the root, and `expected`
    /// gets the items in a block, the root and an index.
    fn run(
        &mut self,
        name: &str,
        blocks: [usize; 2],
        call: impl Fn(&mut [f64], &mut [f64], usize) -> Result<()>,
        expected: impl Fn(usize, usize, usize) -> Option<f64>,
    ) -> Result<()> {
        for bytes in SIZES
            .into_iter()
            .filter(|&bytes| bytes == 0 || blocks != [0, 0])
        {
            let [sent, received] = blocks.map(|blocks| blocks * bytes / 8);
            self.bench.row(name, &size_name(bytes), || {
                if self.send.len() < sent.max(received) {
                    self.send = Pages::of(sent.max(received), |at| input(self.bench.rank, at));
                    self.receive = Pages::zeroed(sent.max(received));
                }
                let (send, receive) = (&mut self.send[..sent], &mut self.receive[..received]);
                let mut root = 0;
                let seconds = self.bench.time_each(|| {
                    root ^= 1;
                    call(send, receive, root)
                })?;
                receive.fill(0.0);
                call(send, receive, root)?;
                for (index, &found) in receive.iter().enumerate() {
                    assert!(
                        expected(bytes / 8, root, index).is_none_or(|it| it == found),
                        "{name}"
                    );
                }
                Ok(seconds)
            })?;
        }
        Ok(())
    }
}

#[rustfmt::skip]
pub fn run(bench: &Bench) -> Result<()> {
    let (world, rank) = (bench.world, bench.rank);
    let ring = world.cartesian([2], [true])?;
    let rows = &mut Rows { bench, send: Pages::zeroed(0), receive: Pages::zeroed(0) };

    let sum = |index| input(0, index) + input(1, index);
    let nothing = |_, _, _| None;
    let told = |_, root, at| (rank != root).then(|| input(root, at));
    let all_gathered = |each, _, at| Some(input(at / each, at % each));
    let gathered = |each, root, at| all_gathered(each, root, at).filter(|_| rank == root);
    let scattered = |each, root, at| Some(input(root, rank * each + at));
    let transposed = |each, _, at| Some(input(at / each, rank * each + at % each));
    let summed = |_, _, at| Some(sum(at));
    let summed_block = |each, _, at| Some(sum(rank * each + at));
    let halves = |both: &[f64]| [both.len() / 2; 2];

    rows.run("barrier", [0, 0], |_, _, _| world.barrier(), nothing)?;
    rows.run("bcast", [1, 1], |s, r, root| world.broadcast(if rank == root { s } else { r }, root), told)?;
    rows.run("gather", [1, 2], |s, r, root| world.gather(s, r, root), gathered)?;
    rows.run("gatherv", [1, 2], |s, r, root| world.gather_varying(s, r, &[s.len(); 2], root), gathered)?;
    rows.run("scatter", [2, 1], |s, r, root| world.scatter(s, r, root), scattered)?;
    rows.run("scatterv", [2, 1], |s, r, root| world.scatter_varying(s, &halves(s), r, root), scattered)?;
    rows.run("allgather", [1, 2], |s, r, _| world.all_gather(s, r), all_gathered)?;
    rows.run("allgatherv", [1, 2], |s, r, _| world.all_gather_varying(s, r, &[s.len(); 2]), all_gathered)?;
    rows.run("alltoall", [2, 2], |s, r, _| world.all_to_all(s, r), transposed)?;
    rows.run("alltoallv", [2, 2], |s, r, _| world.all_to_all_varying(s, &halves(s), r, &halves(s)), transposed)?;
    rows.run("reduce", [1, 1], |s, r, root| world.reduce(s, r, Sum, root), |_, root, at| (rank == root).then(|| sum(at)))?;
    rows.run("allreduce", [1, 1], |s, r, _| world.all_reduce(s, r, Sum), summed)?;
    rows.run("reduce_scatter_block", [2, 1], |s, r, _| world.reduce_scatter(s, r, Sum), summed_block)?;
    rows.run("reduce_scatter", [2, 1], |s, r, _| world.reduce_scatter_varying(s, &halves(s), r, Sum), summed_block)?;
    rows.run("scan", [1, 1], |s, r, _| world.scan(s, r, Sum), |_, _, at| Some([input(0, at), sum(at)][rank]))?;
    rows.run("exscan", [1, 1], |s, r, _| world.exclusive_scan(s, r, Sum), |_, _, at| (rank == 1).then(|| input(0, at)))?;
    rows.run("neighbor_allgather", [1, 2], |s, r, _| ring.neighbor_all_gather(s, r), |each, _, at| Some(input(1 - rank, at % each)))?;
    rows.run("ibarrier", [0, 0], |_, _, _| scope(|it| world.start_barrier(it).map(drop)), nothing)?;
    rows.run("ibcast", [1, 1], |s, r, root| scope(|it| world.start_broadcast(it, if rank == root { s } else { r }, root).map(drop)), told)?;
    rows.run("iallgather", [1, 2], |s, r, _| scope(|it| world.start_all_gather(it, s, r).map(drop)), all_gathered)?;
    rows.run("ialltoall", [2, 2], |s, r, _| scope(|it| world.start_all_to_all(it, s, r).map(drop)), transposed)?;
    rows.run("iallreduce", [1, 1], |s, r, _| scope(|it| world.start_all_reduce(it, s, r, Sum).map(drop)), summed)?;

    let everyone = world.group();
    bench.row("communicator", "dup", || bench.time_each(|| world.duplicate().map(drop)))?;
    bench.row("communicator", "split", || bench.time_each(|| world.split(0, rank as i32).map(drop)))?;
    bench.row("communicator", "create", || bench.time_each(|| world.subset(&everyone).map(drop)))
}
