//! The benchmark groups. A new one is a C file in `benches/` and a row here.

use super::prebuilt::{self, Program};

/// A program, the job it runs in, and the ratio that Weft aims for on it.
pub struct Group {
    pub name: &'static str,
    /// The program is `benches/<source>.c`.
    pub source: &'static str,
    pub ranks: u32,
    /// Confines the job to this many CPUs, whatever the machine has.
    pub cpus: Option<u32>,
    pub link: Link,
    pub timed: Timed,
    pub target: f64,
}

/// What carries the messages.
#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    /// Whatever each MPI has for the ranks of one node.
    Node,
    /// TCP over loopback.
    Tcp,
    /// TCP over loopback, through the same UCX for every MPI.
    Ucx,
    /// The same through libfabric.
    Ofi,
}

/// Who holds the stopwatch.
#[derive(PartialEq)]
pub enum Timed {
    /// The program prints its rows through `benches/harness.h`.
    Rows,
    /// As `Rows`, but the rival is not another MPI. It is this program, which does the same rows
    /// by hand.
    RowsAgainst(&'static str),
    /// The rows of this C program, done by `benches/rust` through the crate `weft`. The rival is
    /// the C program, on Weft too.
    RustAgainst(&'static str),
    /// The short ping-pongs, against the latency test of the link's library. Both use the system's.
    AgainstLibrary,
    /// As `Rows`, under `--trace`. The rival is the most that an event may cost.
    Traced,
    /// The one row is the whole job, from the start of `mpiexec` to its exit.
    WholeJob,
    /// The rows of programs that others have built, in place of a source.
    Prebuilt(&'static [Program]),
}

impl Group {
    pub fn is_crowded(&self) -> bool {
        self.cpus.is_some_and(|cpus| cpus < self.ranks)
    }
}

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    Group { name: "p2p", source: "p2p", ranks: 2, cpus: None, link: Link::Node, timed: Timed::Rows, target: 2.0 },
    Group { name: "collective", source: "collective", ranks: 2, cpus: None, link: Link::Node, timed: Timed::Rows, target: 2.0 },
    Group { name: "crowded", source: "crowded", ranks: 8, cpus: Some(2), link: Link::Node, timed: Timed::Rows, target: 2.5 },
    Group { name: "patterns", source: "patterns", ranks: 2, cpus: None, link: Link::Node, timed: Timed::Rows, target: 1.0 },
    Group { name: "patterns-3", source: "patterns", ranks: 3, cpus: Some(2), link: Link::Node, timed: Timed::Rows, target: 1.0 },
    Group { name: "patterns-5", source: "patterns", ranks: 5, cpus: Some(2), link: Link::Node, timed: Timed::Rows, target: 1.0 },
    Group { name: "patterns-16", source: "patterns", ranks: 16, cpus: Some(2), link: Link::Node, timed: Timed::Rows, target: 1.0 },
    Group { name: "housekeeping", source: "housekeeping", ranks: 2, cpus: None, link: Link::Node, timed: Timed::Rows, target: 1.0 },
    Group { name: "forms", source: "forms", ranks: 2, cpus: None, link: Link::Node, timed: Timed::Rows, target: 1.0 },
    Group { name: "rma", source: "rma", ranks: 2, cpus: None, link: Link::Node, timed: Timed::Rows, target: 2.0 },
    Group { name: "datatype", source: "datatype", ranks: 2, cpus: None, link: Link::Node, timed: Timed::Rows, target: 3.0 },
    Group { name: "tcp", source: "p2p", ranks: 2, cpus: None, link: Link::Tcp, timed: Timed::Rows, target: 1.5 },
    Group { name: "ucx", source: "p2p", ranks: 2, cpus: None, link: Link::Ucx, timed: Timed::Rows, target: 1.0 },
    Group { name: "ofi", source: "p2p", ranks: 2, cpus: None, link: Link::Ofi, timed: Timed::Rows, target: 1.0 },
    Group { name: "ucx-perftest", source: "p2p", ranks: 2, cpus: None, link: Link::Ucx, timed: Timed::AgainstLibrary, target: 0.91 },
    Group { name: "ofi-pingpong", source: "p2p", ranks: 2, cpus: None, link: Link::Ofi, timed: Timed::AgainstLibrary, target: 0.91 },
    Group { name: "loops", source: "datatype", ranks: 2, cpus: None, link: Link::Node, timed: Timed::RowsAgainst("datatype_loops"), target: 1.0 },
    Group { name: "io", source: "io", ranks: 2, cpus: None, link: Link::Node, timed: Timed::Rows, target: 3.0 },
    Group { name: "io-contiguous", source: "io_contiguous", ranks: 2, cpus: None, link: Link::Node, timed: Timed::Rows, target: 1.0 },
    Group { name: "io-posix", source: "io_contiguous", ranks: 2, cpus: None, link: Link::Node, timed: Timed::RowsAgainst("io_posix"), target: 0.95 },
    Group { name: "requests", source: "requests", ranks: 2, cpus: None, link: Link::Node, timed: Timed::Rows, target: 1.0 },
    Group { name: "requests-plain", source: "requests", ranks: 2, cpus: None, link: Link::Node, timed: Timed::RowsAgainst("requests_plain"), target: 1.0 },
    Group { name: "threads", source: "threads", ranks: 2, cpus: None, link: Link::Node, timed: Timed::Rows, target: 1.0 },
    Group { name: "rust-p2p", source: "rust", ranks: 2, cpus: None, link: Link::Node, timed: Timed::RustAgainst("p2p"), target: 1.0 },
    Group { name: "rust-collective", source: "rust", ranks: 2, cpus: None, link: Link::Node, timed: Timed::RustAgainst("collective"), target: 1.0 },
    Group { name: "rust-rma", source: "rust", ranks: 2, cpus: None, link: Link::Node, timed: Timed::RustAgainst("rma"), target: 1.0 },
    Group { name: "rust-datatype", source: "rust", ranks: 2, cpus: None, link: Link::Node, timed: Timed::RustAgainst("datatype"), target: 1.0 },
    Group { name: "rust-io", source: "rust", ranks: 2, cpus: None, link: Link::Node, timed: Timed::RustAgainst("io"), target: 1.0 },
    Group { name: "imb", source: "", ranks: 2, cpus: None, link: Link::Node, timed: Timed::Prebuilt(prebuilt::IMB), target: 1.0 },
    Group { name: "mpi4py", source: "", ranks: 2, cpus: None, link: Link::Node, timed: Timed::Prebuilt(prebuilt::MPI4PY), target: 1.0 },
    Group { name: "applications", source: "", ranks: 2, cpus: None, link: Link::Node, timed: Timed::Prebuilt(prebuilt::APPLICATIONS), target: 1.0 },
    Group { name: "tracing", source: "tracing", ranks: 1, cpus: None, link: Link::Node, timed: Timed::Traced, target: 1.0 },
    Group { name: "launch", source: "launch", ranks: 8, cpus: Some(2), link: Link::Node, timed: Timed::WholeJob, target: 10.0 },
];
