//! What the checker reports, and how a finding gets its source lines.

use std::collections::VecDeque;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::io::Write;
use std::time::{Duration, Instant};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use weft_core::Runtime;

use super::memo::{Memo, Post};
use crate::{Site, procedures};

/// How long a finding waits for other ranks' source lines.
const LONGEST_INQUIRY: Duration = Duration::from_secs(20);
/// How many warnings, and how many errors, a rank prints.
const MOST_OF_A_SEVERITY: usize = 100;
/// Brackets a call site in a finding's text. No C string, and so no name of the user's, has one.
const BRACKET: char = '\0';

/// A call of the program's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub rank: u32,
    pub procedure: u16,
    pub site: usize,
}

/// Only a site's own process can find its source line, so this leaves a mark in the line's stead.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, Self { rank, site, .. }) = (procedures()[self.procedure as usize].name, self);
        write!(f, "{name} on rank {rank} ({BRACKET}{rank} {site}{BRACKET})")
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Class {
    Failure,
    Handled,
    Leak,
    Request,
    FreedReceive,
    Unreceived,
    Signature,
    /// The ranks can still run the collective.
    Operands,
    Collective,
    Deadlock,
    Buffering,
    Stall,
    Buffer,
    Race,
    Conflict,
    /// Two puts conflict, but write the same data.
    Duplicate,
}

impl Class {
    fn title(self) -> &'static str {
        match self {
            Self::Failure => "failed call",
            Self::Handled => "failed call, left to the program",
            Self::Leak => "leak",
            Self::Request | Self::FreedReceive => "request misuse",
            Self::Unreceived => "lost message",
            Self::Signature => "type mismatch",
            Self::Operands | Self::Collective => "collective mismatch",
            Self::Deadlock => "deadlock",
            Self::Buffering => "deadlock unless MPI buffers a send",
            Self::Stall => "possible deadlock",
            Self::Buffer => "buffer in use",
            Self::Race => "wildcard race",
            Self::Conflict | Self::Duplicate => "RMA conflict",
        }
    }

    fn is_error(self) -> bool {
        !matches!(
            self,
            Self::Handled
                | Self::Leak
                | Self::FreedReceive
                | Self::Stall
                | Self::Race
                | Self::Duplicate
        )
    }

    /// Whether the program could only hang or crash from here on.
    fn ends_job(self) -> bool {
        matches!(self, Self::Collective | Self::Deadlock)
    }
}

struct Finding {
    class: Class,
    text: String,
    since: Instant,
}

/// The rank and the site, if this part of a text that was split at its brackets is a mark.
fn mark((index, part): (usize, &str)) -> Option<(u32, usize)> {
    let (rank, site) = part.split_once(' ').filter(|_| index % 2 == 1)?;
    rank.parse().ok().zip(site.parse().ok())
}

pub struct Findings {
    runtime: &'static Runtime,
    seen: FxHashSet<u64>,
    pending: VecDeque<Finding>,
    /// By rank and site. `None` while the answer is awaited.
    lines: FxHashMap<(u32, usize), Option<String>>,
    errors: usize,
    warnings: usize,
}

impl Findings {
    pub fn new(runtime: &'static Runtime) -> Self {
        Self {
            runtime,
            seen: FxHashSet::default(),
            pending: VecDeque::new(),
            lines: FxHashMap::default(),
            errors: 0,
            warnings: 0,
        }
    }

    /// Of the findings with one class and `key`, only the first is reported.
    pub fn report(&mut self, class: Class, key: impl Hash, text: fmt::Arguments) {
        if !self.seen.insert(FxBuildHasher.hash_one((class, key))) {
            return;
        }
        let count = match class.is_error() {
            true => &mut self.errors,
            false => &mut self.warnings,
        };
        *count += 1;
        if *count <= MOST_OF_A_SEVERITY || class.ends_job() || class == Class::Failure {
            let (text, since) = (text.to_string(), Instant::now());
            self.pending.push_back(Finding { class, text, since });
        }
    }

    pub fn rank(&self) -> u32 {
        self.runtime.job().rank()
    }

    pub fn are_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    pub fn locate(site: usize) -> String {
        Site(site).source().to_string()
    }

    pub fn learn(&mut self, rank: u32, site: usize, line: String) {
        self.lines.insert((rank, site), Some(line));
    }

    /// Prints the findings whose source lines are known, and asks for those of the next.
    pub fn print(&mut self, post: &mut Post) {
        while let Some(Finding { class, text, since }) = self.pending.front() {
            let parts = || text.split(BRACKET).enumerate();
            let mut is_ready = true;
            for (rank, site) in parts().filter_map(mark) {
                let line = self.lines.entry((rank, site)).or_insert_with(|| {
                    if rank == post.me {
                        return Some(Self::locate(site));
                    }
                    post.send(rank, &Memo::Locate { site });
                    None
                });
                is_ready &= line.is_some();
            }
            if !is_ready && since.elapsed() < LONGEST_INQUIRY {
                return;
            }
            let line = |site| self.lines[&site].as_deref().unwrap_or("an unknown place");
            let text: String = parts().map(|it| mark(it).map_or(it.1, line)).collect();
            let severity = if class.is_error() { "error" } else { "warning" };
            print(format_args!("{severity}: {}: {text}", class.title()));
            if class.ends_job() {
                self.runtime.job().abort(1);
            }
            self.pending.pop_front();
        }
    }

    pub fn end_job_if_any_error(&self) {
        let job = self.runtime.job();
        for (count, kind) in [(self.errors, "errors"), (self.warnings, "warnings")] {
            if count > MOST_OF_A_SEVERITY {
                let rank = job.rank();
                print(format_args!(
                    "rank {rank} has {count} {kind}, and printed only the first"
                ));
            }
        }
        if self.errors > 0 {
            job.abort(1);
        }
    }
}

fn print(text: fmt::Arguments) {
    // One write keeps the line whole. There is nowhere to report its failure.
    let _ = std::io::stderr().write_all(format!("weft check: {text}\n").as_bytes());
}
