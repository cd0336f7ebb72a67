//! All that the checker of one rank knows, and what it does with a memo.

use rustc_hash::{FxHashMap, FxHashSet};
use weft_core::{ErrorClass, RequestId, Runtime};

use super::agreement::Meetings;
use super::clock::Timeline;
use super::conflicts::Windows;
use super::deadlock::Search;
use super::findings::{Findings, Place};
use super::hooks::Tracked;
use super::leaks::Objects;
use super::loans::Loans;
use super::matching::Matching;
use super::memo::{Memo, Post};
use super::waits::Waits;

pub struct State {
    pub post: Post,
    pub findings: Findings,
    pub timeline: Timeline,
    pub matching: Matching,
    /// The serial numbers of this rank's sends that no receive has matched.
    pub unmatched: FxHashSet<u64>,
    pub requests: FxHashMap<RequestId, Tracked>,
    pub meetings: Meetings,
    pub loans: Loans,
    pub windows: Windows,
    pub objects: Objects,
    pub waits: Waits,
    pub search: Search,
    pub last_failure: Option<ErrorClass>,
    pub open_sessions: usize,
    /// The call that ends the rank's use of MPI.
    pub last_call: Option<Place>,
    pub has_finished: bool,
}

impl State {
    pub fn new(runtime: &'static Runtime) -> Self {
        let engine = runtime.engine();
        Self {
            post: Post::new(engine),
            findings: Findings::new(runtime),
            timeline: Timeline::new(engine.me().0, engine.world_size()),
            matching: Matching::default(),
            unmatched: FxHashSet::default(),
            requests: FxHashMap::default(),
            meetings: Meetings::default(),
            loans: Loans::default(),
            windows: Windows::default(),
            objects: Objects::default(),
            waits: Waits::default(),
            search: Search::new(engine.me().0),
            last_failure: None,
            open_sessions: 0,
            last_call: None,
            has_finished: false,
        }
    }

    /// Runs on every turn of progress.
    pub fn serve(&mut self) {
        while let Some((from, memo)) = self.post.take() {
            self.read(from, memo);
        }
        self.settle_arrivals();
        self.findings.print(&mut self.post);
    }

    fn read(&mut self, from: u32, memo: Memo) {
        match memo {
            Memo::Message(announcement) => self.expect_message(announcement),
            Memo::Matched { serial, clock } => {
                self.unmatched.remove(&serial);
                self.timeline.clock.merge(&clock);
            }
            Memo::Doubt { context } => self.stop_pairing(context),
            Memo::Joined(meeting, summary) => self.hear_from_child(meeting, from, *summary),
            Memo::Met {
                meeting,
                clock,
                balanced,
            } => self.conclude(meeting, clock, balanced),
            Memo::Blocks(meeting, place, blocks) => self.take_blocks(meeting, place, blocks),
            Memo::Writing => {
                self.windows.writers_heard += 1;
                self.timeline.blur();
            }
            Memo::Accesses { window, accesses } => {
                for access in accesses {
                    self.windows.record(window, access, &mut self.findings);
                }
            }
            Memo::Epoch {
                window,
                signal,
                exposure,
                clock,
            } => {
                self.windows.add_signal((window, from, signal), exposure);
                self.timeline.clock.merge(&clock);
            }
            Memo::Probe(probe) => self.take_probe(probe),
            Memo::Locate { site } => {
                let line = Findings::locate(site);
                self.post.send(from, &Memo::Located { site, line });
            }
            Memo::Located { site, line } => self.findings.learn(from, site, line),
        }
    }

    /// Reports what the program has left undone at its end.
    pub fn audit(&mut self) {
        // What belongs to a session outlives `MPI_Finalize`.
        if self.open_sessions == 0 {
            self.audit_requests();
            self.audit_messages();
            self.objects.audit(&mut self.findings);
        }
    }
}
