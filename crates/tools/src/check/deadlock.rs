//! The search for deadlocks.
//!
//! Rank 0 sends waves down a tree over the job. A rank passes a wave on only while it is stuck, so
//! a job that is working sees next to none. If two waves in a row count the same memos, and as many
//! received as sent, then none is under way and no rank can ever go on (Mattern's four counters).
//! A chase from each rank to the one that it waits for then finds the cycle.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::findings::{Class, Place};
use super::memo::{Memo, children_in_tree, parent_in_tree};
use super::state::State;
use super::waits::{Plight, Step};

/// For how long a rank must have had no memo before it passes a wave on.
const QUIET: Duration = Duration::from_millis(2);
/// The time between waves that find ranks waiting, but prove nothing.
const PAUSE: Duration = Duration::from_millis(100);
/// After this long, such a job gets a warning.
const LONG_STALL: Duration = Duration::from_secs(10);
/// How many ranks of a cycle are named.
const MOST_STEPS: usize = 32;

/// What a wave found in a part of the tree.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// The least sure of the ranks' plights.
    plight: Plight,
    sent: u64,
    received: u64,
    switches: u64,
    /// A rank whose send the checker holds.
    holder: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Chase {
    number: u64,
    is_any_send_held: bool,
    /// The latest ones.
    steps: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
pub enum Probe {
    Wave,
    /// With a call that is in the tally's plight.
    Echo(Tally, Place),
    Chase(Chase),
    /// To rank 0: the chase is over, and the job goes on.
    Resume,
    /// Down the tree: let the sends that are held go.
    Release,
}

enum Stage {
    Idle,
    /// A wave is to be passed on.
    Due,
    /// With the number of children that have not answered.
    Gathering(usize, Tally, Place),
}

pub struct Search {
    stage: Stage,
    next_look: Instant,
    /// The memos sent and received at the last look.
    traffic: u64,
    /// On rank 0: the last wave's result, and since when waves have given it.
    standing: Option<(Tally, Instant)>,
    chases_begun: u64,
    /// The number of the last chase that came by.
    last_chase: u64,
}

impl Search {
    pub fn new(me: u32) -> Self {
        Self {
            stage: if me == 0 { Stage::Due } else { Stage::Idle },
            next_look: Instant::now(),
            traffic: 0,
            standing: None,
            chases_begun: 0,
            last_chase: 0,
        }
    }
}

impl State {
    fn tell_children(&mut self, probe: Probe) -> usize {
        let children = children_in_tree(self.post.me, self.post.engine.world_size());
        let memo = Memo::Probe(probe);
        children.map(|child| self.post.send(child, &memo)).count()
    }

    pub fn look_for_deadlock(&mut self) {
        let search = &mut self.search;
        let Some(now) = matches!(search.stage, Stage::Due).then(Instant::now) else {
            return;
        };
        if now < search.next_look {
            return;
        }
        search.next_look = now + QUIET;
        let (sent, received) = (self.post.sent, self.post.received);
        if std::mem::replace(&mut search.traffic, sent + received) == sent + received
            && let Some((plight, place, switches)) = self.plight()
        {
            let tally = Tally {
                plight,
                sent,
                received,
                switches,
                holder: self.is_holding_a_send().then_some(self.post.me),
            };
            let children = self.tell_children(Probe::Wave);
            self.gather_echoes(children, tally, place);
        }
    }

    fn gather_echoes(&mut self, missing: usize, tally: Tally, place: Place) {
        if missing > 0 {
            self.search.stage = Stage::Gathering(missing, tally, place);
            return;
        }
        self.search.stage = Stage::Idle;
        match parent_in_tree(self.post.me) {
            Some(parent) => (self.post).send(parent, &Memo::Probe(Probe::Echo(tally, place))),
            None => self.judge(tally, place),
        }
    }

    pub fn take_probe(&mut self, probe: Probe) {
        match (probe, &self.search.stage) {
            (Probe::Wave, _) => self.search.stage = Stage::Due,
            (Probe::Echo(echo, there), &Stage::Gathering(missing, own, here)) => {
                let (plight, place) = (own.plight, here).max((echo.plight, there));
                let tally = Tally {
                    plight,
                    sent: own.sent + echo.sent,
                    received: own.received + echo.received,
                    switches: own.switches + echo.switches,
                    holder: own.holder.max(echo.holder),
                };
                self.gather_echoes(missing - 1, tally, place);
            }
            (Probe::Echo(..), _) => unreachable!("an echo follows a wave"),
            (Probe::Chase(chase), _) => self.chase(chase),
            (Probe::Resume, _) => {
                self.search.stage = Stage::Due;
                self.take_probe(Probe::Release);
            }
            (Probe::Release, _) => {
                self.search.standing = None;
                self.release_held_sends();
                self.tell_children(Probe::Release);
            }
        }
    }

    /// On rank 0, once a wave has come back.
    fn judge(&mut self, tally: Tally, place: Place) {
        let search = &mut self.search;
        search.stage = Stage::Due;
        let Some((_, since)) = search.standing.filter(|(last, _)| *last == tally) else {
            search.standing = Some((tally, Instant::now()));
            return;
        };
        search.next_look = Instant::now() + PAUSE;
        match tally.plight {
            _ if tally.sent != tally.received => {}
            Plight::Stuck => {
                search.stage = Stage::Idle;
                search.chases_begun += 1;
                let chase = Chase {
                    number: search.chases_begun,
                    is_any_send_held: tally.holder.is_some(),
                    steps: Vec::new(),
                };
                let first = tally.holder.unwrap_or(self.post.me);
                self.post.send(first, &Memo::Probe(Probe::Chase(chase)));
            }
            // The ranks that poll may be waiting for what a held rank would do next.
            _ if tally.holder.is_some() => self.take_probe(Probe::Release),
            Plight::Stalled if since.elapsed() >= LONG_STALL => {
                let seconds = LONG_STALL.as_secs();
                let text = format_args!(
                    "for {seconds} s all ranks have waited or polled and no message has moved; one \
                     of the calls is {place}"
                );
                self.findings.report(Class::Stall, (), text);
            }
            _ => {}
        }
    }

    fn chase(&mut self, mut chase: Chase) {
        if std::mem::replace(&mut self.search.last_chase, chase.number) == chase.number {
            return self.report_cycle(&chase);
        }
        // A held send may have been let go since the waves.
        let Some(step) = self.step() else {
            return self.post.send(0, &Memo::Probe(Probe::Resume));
        };
        let next = step.awaited;
        if chase.steps.len() == MOST_STEPS {
            chase.steps.remove(0);
        }
        chase.steps.push(step);
        self.post.send(next, &Memo::Probe(Probe::Chase(chase)));
    }

    /// On the first rank that a chase has reached twice.
    fn report_cycle(&mut self, chase: &Chase) {
        let start = (chase.steps.iter()).position(|step| step.place.rank == self.post.me);
        let cycle = &chase.steps[start.unwrap_or(0)..];
        let is_firm = |step: &Step| !step.is_held && !step.has_alternatives;
        let is_real = !chase.is_any_send_held || start.is_some() && cycle.iter().all(is_firm);
        let (class, steps) = match is_real {
            true => (Class::Deadlock, cycle),
            false if cycle.iter().any(|step| step.is_held) => (Class::Buffering, cycle),
            false => (Class::Buffering, &chase.steps[..]),
        };
        let describe = |step: &Step| format!("{} waits for {}", step.place, step.text);
        let mut parts: Vec<_> = steps.iter().map(describe).collect();
        if start.is_none() {
            parts.push("and so on".into());
        }
        let places: Vec<_> = steps.iter().map(|step| step.place).collect();
        (self.findings).report(class, places, format_args!("{}", parts.join("; ")));
        if !is_real {
            self.post.send(0, &Memo::Probe(Probe::Resume));
        }
    }
}
