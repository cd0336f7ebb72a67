//! How a group stores its members: as arithmetic progressions where it can, as a table otherwise.

use std::cell::OnceCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Process;

/// Look-ups scan the runs, so a group that needs more than this many becomes a table.
const MAX_RUNS: usize = 8;

/// The processes `first`, `first + stride`, and so on, `len` of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Run {
    first: u32,
    stride: i32,
    len: u32,
}

impl Run {
    pub fn consecutive(first: Process, len: u32) -> Self {
        Self {
            first: first.0,
            stride: 1,
            len,
        }
    }

    #[inline]
    fn process(&self, index: u32) -> Process {
        Process(
            self.first
                .wrapping_add(index.wrapping_mul(self.stride as u32)),
        )
    }

    #[inline]
    fn index_of(&self, process: Process) -> Option<u32> {
        let distance = i64::from(process.0) - i64::from(self.first);
        let stride = i64::from(self.stride);
        let index = match stride {
            1 => distance,
            _ if distance % stride == 0 => distance / stride,
            _ => return None,
        };
        u32::try_from(index).ok().filter(|&index| index < self.len)
    }

    /// Appends `process` if it continues the progression. The second member sets the stride.
    fn try_append(&mut self, process: Process) -> bool {
        let last = self.process(self.len - 1);
        match i32::try_from(i64::from(process.0) - i64::from(last.0)) {
            Ok(stride) if stride != 0 && (self.len == 1 || stride == self.stride) => {
                self.stride = stride;
                self.len += 1;
                true
            }
            _ => false,
        }
    }

    fn iter(self) -> impl Iterator<Item = Process> {
        (0..self.len).map(move |index| self.process(index))
    }
}

#[derive(Debug)]
pub(super) struct Table {
    processes: Box<[Process]>,
    /// Built on first use: a group that only sends never needs it.
    ranks: OnceCell<FxHashMap<u32, u32>>,
}

/// An ordered set of distinct processes.
#[derive(Clone, Debug)]
pub(super) enum Members {
    Run(Run),
    Runs(Rc<[Run]>),
    Table(Rc<Table>),
}

impl Members {
    pub fn len(&self) -> u32 {
        match self {
            Self::Run(run) => run.len,
            Self::Runs(runs) => runs.iter().map(|run| run.len).sum(),
            Self::Table(table) => table.processes.len() as u32,
        }
    }

    #[inline]
    pub fn process(&self, rank: u32) -> Process {
        match self {
            Self::Run(run) => run.process(rank),
            Self::Runs(runs) => process_in_runs(runs, rank),
            Self::Table(table) => table.processes[rank as usize],
        }
    }

    #[inline]
    pub fn rank_of(&self, process: Process) -> Option<u32> {
        match self {
            Self::Run(run) => run.index_of(process),
            Self::Runs(runs) => rank_in_runs(runs, process),
            Self::Table(table) => rank_in_table(table, process),
        }
    }

    /// Equal sequences are always stored alike, so this never expands a run.
    pub fn same_sequence(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Run(a), Self::Run(b)) => a == b || a.len + b.len == 0,
            (Self::Runs(a), Self::Runs(b)) => a == b,
            (Self::Table(a), Self::Table(b)) => Rc::ptr_eq(a, b) || a.processes == b.processes,
            _ => false,
        }
    }
}

#[inline(never)]
fn process_in_runs(runs: &[Run], rank: u32) -> Process {
    let mut index = rank;
    for run in runs {
        if index < run.len {
            return run.process(index);
        }
        index -= run.len;
    }
    panic!("rank {rank} is not in the group")
}

#[inline(never)]
fn rank_in_runs(runs: &[Run], process: Process) -> Option<u32> {
    let mut earlier = 0;
    for run in runs {
        if let Some(index) = run.index_of(process) {
            return Some(earlier + index);
        }
        earlier += run.len;
    }
    None
}

#[inline(never)]
fn rank_in_table(table: &Table, process: Process) -> Option<u32> {
    let invert = || {
        table
            .processes
            .iter()
            .map(|member| member.0)
            .zip(0..)
            .collect()
    };
    table.ranks.get_or_init(invert).get(&process.0).copied()
}

impl FromIterator<Process> for Members {
    fn from_iter<I: IntoIterator<Item = Process>>(processes: I) -> Self {
        let mut processes = processes.into_iter();
        let mut runs = SmallVec::<[Run; MAX_RUNS]>::new();
        while let Some(process) = processes.next() {
            if runs.last_mut().is_some_and(|run| run.try_append(process)) {
                continue;
            }
            if runs.len() == MAX_RUNS {
                let earlier = runs.iter().flat_map(|run| run.iter());
                let processes = earlier.chain([process]).chain(processes).collect();
                return Self::Table(Rc::new(Table {
                    processes,
                    ranks: OnceCell::new(),
                }));
            }
            runs.push(Run::consecutive(process, 1));
        }
        match runs[..] {
            [] => Self::Run(Run::consecutive(Process(0), 0)),
            [run] => Self::Run(run),
            _ => Self::Runs(runs[..].into()),
        }
    }
}
