//! Networks, alone on one host and mixed with shared memory across the nodes of a cluster.

mod cluster;
mod fabrics;
pub mod loopback;

use weft_tests::Program;

/// The programs that hold on any transport, with their numbers of ranks.
const PORTABLE: &[(&str, u32)] = &[
    ("p2p/blocking.c", 3),
    ("p2p/modes.c", 2),
    ("p2p/nonblocking.c", 3),
    ("p2p/completion.c", 3),
    ("p2p/persistent.c", 2),
    ("p2p/partitioned.c", 2),
    ("p2p/probe.c", 2),
    ("p2p/cancel.c", 2),
    ("p2p/endings.c", 7),
    ("p2p/ordering.c", 3),
    ("p2p/threads.c", 2),
    ("p2p/progress.c", 2),
    ("p2p/random.c", 6),
    ("faults/truncation.c", 2),
    ("faults/fork.c", 2),
    ("datatype/transfers.c", 2),
    ("collectives/intra.c", 4),
    ("collectives/inter.c", 5),
    ("comm/topologies.c", 7),
    ("comm/inter.c", 5),
    ("rma/transfers.c", 3),
    ("rma/accumulates.c", 4),
    ("rma/epochs.c", 4),
    ("rma/errors.c", 2),
    ("rma/threads.c", 2),
    ("network/sizes.c", 2),
    ("network/leave.c", 2),
];

fn portable_programs() -> impl Iterator<Item = (Program, u32)> {
    PORTABLE
        .iter()
        .map(|&(source, ranks)| (Program::new(source), ranks))
}
