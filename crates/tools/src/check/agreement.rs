//! The meeting that goes with each collective call, at which the ranks compare their arguments.
//!
//! Summaries go up a tree, and word that all have joined comes down it. Where every pair of ranks
//! has a block of its own, the hashes of the blocks sent must add up to those of the blocks
//! received. Only if they do not are the blocks compared one by one.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use weft_core::{Comm, Group};
use weft_datatype::Builtin;

use super::clock::Clock;
use super::findings::{Class, Findings, Place};
use super::memo::{Memo, children_in_tree, parent_in_tree};
use super::signature::Signature;
use super::state::State;

/// The same on all ranks of one collective call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Meeting {
    context: u64,
    call: u64,
    /// Counts the starts of a persistent collective.
    pub start: u64,
}

/// What some ranks have in common, each part with the call of a rank that gave it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Summary {
    pub place: Place,
    /// Calls of one kind may meet.
    pub kind: u16,
    pub root: Option<(Place, u32)>,
    /// `None` inside stands for any operation of the program's.
    pub operation: Option<(Place, Option<u8>)>,
    /// The block that every rank has. An intercommunicator has one for each direction.
    pub blocks: [Option<(Place, Signature)>; 2],
    balance: u64,
    clock: Clock,
}

impl Summary {
    pub fn new(place: Place) -> Self {
        Self {
            place,
            kind: place.procedure,
            root: None,
            operation: None,
            blocks: [None; 2],
            balance: 0,
            clock: Clock::default(),
        }
    }

    /// False if the collective cannot be run.
    fn merge(&mut self, other: &Self, findings: &mut Findings) -> bool {
        let mut differ = |class, (a, first): (Place, String), (b, second): (Place, String)| {
            findings.report(class, a, format_args!("{a}{first} meets {b}{second}"));
            class != Class::Collective
        };
        if self.kind != other.kind {
            let [own, other] = [self.place, other.place].map(|it| (it, String::new()));
            return differ(Class::Collective, own, other);
        }
        self.balance = self.balance.wrapping_add(other.balance);
        self.clock.merge(&other.clock);
        self.root = self.root.or(other.root);
        if let Some((own, other)) = self.root.zip(other.root).filter(|(a, b)| a.1 != b.1) {
            let name = |(place, root)| (place, format!(" with rank {root} as its root"));
            return differ(Class::Collective, name(own), name(other));
        }
        self.operation = self.operation.or(other.operation);
        let operations = self.operation.zip(other.operation);
        if let Some((own, other)) = operations.filter(|(a, b)| a.1 != b.1) {
            let name = |(place, operation): (_, Option<u8>)| {
                let builtin = Builtin::ALL.iter().find(|&&it| Some(it as u8) == operation);
                let name = builtin.map_or("the program's own operation", |it| it.name());
                (place, format!(" with {name}"))
            };
            differ(Class::Operands, name(own), name(other));
        }
        let mut can_run = true;
        for (own, other) in self.blocks.iter_mut().zip(other.blocks) {
            if let Some((own, other)) = own.zip(other).filter(|(a, b)| !a.1.matches(b.1)) {
                let name = |(place, block)| (place, format!(" with {block}"));
                can_run &= differ(class_of(own.1, other.1), name(own), name(other));
            }
            // A block with types says more than one of bytes.
            *own = own.filter(|it| it.1.hash.is_some()).or(other).or(*own);
        }
        can_run
    }
}

fn class_of(block: Signature, mismatch: Signature) -> Class {
    match block.bytes == mismatch.bytes {
        true => Class::Operands,
        false => Class::Collective,
    }
}

/// Blocks with the rank that each goes to or comes from, in their order of matching.
pub type Edges = Vec<(u32, Signature)>;

/// A rank's side of a meeting.
#[derive(Clone)]
pub struct Part {
    pub summary: Summary,
    /// The block that this rank receives from all, where it may differ from the one that it sends.
    pub second_view: Option<Summary>,
    pub sends: Edges,
    pub receives: Edges,
}

impl Part {
    pub fn new(place: Place) -> Self {
        Self {
            summary: Summary::new(place),
            second_view: None,
            sends: Edges::new(),
            receives: Edges::new(),
        }
    }

    fn balance(&self) -> u64 {
        let me = self.summary.place.rank;
        let weight = |from: u32, to: u32, block: Signature| {
            weft_bootstrap::name_from((from, to, block.bytes, block.hash))
        };
        let sent = self.sends.iter().map(|&(to, it)| weight(me, to, it));
        let received = self.receives.iter().map(|&(from, it)| weight(from, me, it));
        (sent.chain(received.map(u64::wrapping_neg))).fold(0, u64::wrapping_add)
    }
}

fn by_rank(edges: &Edges) -> BTreeMap<u32, Vec<Signature>> {
    let mut blocks = BTreeMap::<_, Vec<_>>::new();
    for &(rank, block) in edges {
        blocks.entry(rank).or_default().push(block);
    }
    blocks
}

/// A rank's neighbours in the tree over a communicator.
#[derive(Clone)]
pub struct Tree {
    parent: Option<u32>,
    children: SmallVec<[u32; 8]>,
}

/// Whether the local group comes first, in the order that both sides of an intercommunicator use.
pub fn is_first_group(comm: &Comm) -> bool {
    !comm.is_inter() || comm.group().process(0) < comm.peers().process(0)
}

impl Tree {
    pub fn over(comm: &Comm) -> Self {
        let remote = comm.is_inter().then(|| comm.peers());
        let (first, second, me) = match remote {
            Some(remote) if !is_first_group(comm) => {
                (remote, comm.group(), remote.size() + comm.rank())
            }
            _ => (comm.group(), comm.peers(), comm.rank()),
        };
        let member = |index: u32| match index.checked_sub(first.size()) {
            None => first.process(index).0,
            Some(index) => second.process(index).0,
        };
        let size = comm.size() + remote.map_or(0, Group::size);
        Self {
            parent: parent_in_tree(me).map(member),
            children: children_in_tree(me, size).map(member).collect(),
        }
    }
}

enum Stage {
    /// With the children that have not joined.
    Gathering(SmallVec<[u32; 8]>),
    Reported,
    /// With the blocks that have not been compared, by sender.
    Comparing(BTreeMap<u32, Vec<Signature>>),
    /// A finding is about to end the job.
    Failed,
}

struct Attendance {
    tree: Tree,
    part: Part,
    stage: Stage,
}

#[derive(Default)]
struct Round {
    /// `None` until this rank makes the call.
    own: Option<Attendance>,
    summaries: SmallVec<[(u32, Summary); 1]>,
    blocks: Vec<(Place, Vec<Signature>)>,
}

struct Team {
    calls: u64,
    /// Ranks of other jobs may not run the checker.
    is_in_job: bool,
}

#[derive(Default)]
pub struct Meetings {
    teams: FxHashMap<u64, Team>,
    rounds: FxHashMap<Meeting, Round>,
}

impl Meetings {
    fn team(&mut self, comm: &Comm) -> &mut Team {
        self.teams.entry(comm.context().0).or_insert_with(|| {
            let job = Group::range(weft_core::Process(0), comm.engine().world_size());
            let is_in_job = comm.group().is_subset_of(&job) && comm.peers().is_subset_of(&job);
            Team {
                calls: 0,
                is_in_job,
            }
        })
    }

    pub fn is_in_job(&mut self, comm: &Comm) -> bool {
        self.team(comm).is_in_job
    }

    pub fn forget(&mut self, comm: &Comm) {
        self.teams.remove(&comm.context().0);
    }

    pub fn next_on(&mut self, comm: &Comm) -> Meeting {
        let team = self.team(comm);
        team.calls += 1;
        Meeting {
            context: comm.context().0,
            call: team.calls,
            start: 0,
        }
    }

    pub fn is_over(&self, meeting: Meeting) -> bool {
        self.rounds.get(&meeting).is_none_or(|it| it.own.is_none())
    }

    /// A rank that a meeting waits for, itself or on behalf of others.
    pub fn awaited_in(&self, meeting: Meeting) -> Option<u32> {
        let own = self.rounds.get(&meeting)?.own.as_ref()?;
        match &own.stage {
            Stage::Gathering(children) => children.first().copied(),
            Stage::Reported => own.tree.parent,
            Stage::Comparing(blocks) => blocks.keys().next().copied(),
            Stage::Failed => None,
        }
    }
}

impl State {
    pub fn join(&mut self, meeting: Meeting, tree: Tree, mut part: Part) {
        part.summary.balance = part.balance();
        part.summary.clock = self.timeline.clock.clone();
        let second_view = part.second_view.take();
        let stage = match second_view.is_none_or(|it| part.summary.merge(&it, &mut self.findings)) {
            true => Stage::Gathering(tree.children.clone()),
            false => Stage::Failed,
        };
        let round = self.meetings.rounds.entry(meeting).or_default();
        round.own = Some(Attendance { tree, part, stage });
        self.gather(meeting);
    }

    pub fn hear_from_child(&mut self, meeting: Meeting, child: u32, summary: Summary) {
        let round = self.meetings.rounds.entry(meeting).or_default();
        round.summaries.push((child, summary));
        self.gather(meeting);
    }

    fn gather(&mut self, meeting: Meeting) {
        let Some(Round {
            own: Some(Attendance { tree, part, stage }),
            summaries,
            ..
        }) = self.meetings.rounds.get_mut(&meeting)
        else {
            return;
        };
        let Stage::Gathering(missing) = stage else {
            return;
        };
        for (child, summary) in summaries.drain(..) {
            if !part.summary.merge(&summary, &mut self.findings) {
                *stage = Stage::Failed;
                return;
            }
            missing.retain(|it| *it != child);
        }
        if !missing.is_empty() {
            return;
        }
        *stage = Stage::Reported;
        let summary = part.summary.clone();
        match tree.parent {
            Some(parent) => (self.post).send(parent, &Memo::Joined(meeting, summary.into())),
            None => self.conclude(meeting, summary.clock, summary.balance == 0),
        }
    }

    pub fn conclude(&mut self, meeting: Meeting, clock: Clock, balanced: bool) {
        let round = self.meetings.rounds.get_mut(&meeting);
        let own = round.and_then(|it| it.own.as_mut());
        let own = own.expect("all ranks have joined");
        self.timeline.clock.merge(&clock);
        let met = Memo::Met {
            meeting,
            clock,
            balanced,
        };
        for &child in &own.tree.children {
            self.post.send(child, &met);
        }
        if balanced {
            self.meetings.rounds.remove(&meeting);
            return;
        }
        for (rank, blocks) in by_rank(&own.part.sends) {
            (self.post).send(rank, &Memo::Blocks(meeting, own.part.summary.place, blocks));
        }
        own.stage = Stage::Comparing(by_rank(&own.part.receives));
        self.compare_blocks(meeting);
    }

    pub fn take_blocks(&mut self, meeting: Meeting, sender: Place, blocks: Vec<Signature>) {
        if let Some(round) = self.meetings.rounds.get_mut(&meeting) {
            round.blocks.push((sender, blocks));
            self.compare_blocks(meeting);
        }
    }

    fn compare_blocks(&mut self, meeting: Meeting) {
        let Some(Round {
            own: Some(Attendance { part, stage, .. }),
            blocks,
            ..
        }) = self.meetings.rounds.get_mut(&meeting)
        else {
            return;
        };
        let (Stage::Comparing(expected), taker) = (&mut *stage, part.summary.place) else {
            return;
        };
        for (sender, blocks) in blocks.drain(..) {
            let rooms = expected.remove(&sender.rank).unwrap_or_default();
            for (sent, room) in blocks
                .into_iter()
                .zip(rooms)
                .filter(|(a, b)| !a.matches(*b))
            {
                let text = format_args!("{sender} sends {sent}, but {taker} receives {room}");
                self.findings.report(class_of(sent, room), taker, text);
                if class_of(sent, room) == Class::Collective {
                    *stage = Stage::Failed;
                    return;
                }
            }
        }
        if expected.is_empty() {
            self.meetings.rounds.remove(&meeting);
        }
    }
}
