//! What the calls in progress wait for, and whether only another rank's next call can end that.

use std::fmt;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use weft_core::{RequestId, RequestState};

use super::agreement::Meeting;
use super::conflicts::{Channel, Signal};
use super::findings::Place;
use super::matching::{Pattern, Ticket};
use super::state::State;
use super::threads::{self, ThreadId};

/// A send that is to hear of its match.
#[derive(Clone, Copy)]
pub struct Sent {
    pub serial: u64,
    pub to: u32,
    pub tag: i32,
    pub site: usize,
    pub is_synchronous: bool,
}

#[derive(Clone, Copy)]
pub enum Need {
    Match(Sent),
    /// A receive has a ticket if it was posted here. `peer` is one rank that could send.
    Message {
        pattern: Pattern,
        ticket: Option<Ticket>,
        peer: u32,
    },
    Meeting(Meeting),
    Signal(Channel),
    /// Another rank's call that no memo tells of, such as the release of a lock.
    Unannounced,
    /// Something that need not come from this job, such as the end of a generalized request.
    Unknown,
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Match(Sent { to, tag, .. }) => write!(f, "rank {to} to receive tag {tag}"),
            Self::Message { pattern, .. } => pattern.fmt(f),
            Self::Signal((_, rank, Signal::Posted)) => write!(f, "MPI_Win_post on rank {rank}"),
            Self::Signal((_, rank, Signal::Completed)) => {
                write!(f, "MPI_Win_complete on rank {rank}")
            }
            Self::Meeting(_) | Self::Unannounced | Self::Unknown => f.write_str("other ranks"),
        }
    }
}

/// Each with the request that it belongs to.
pub type Needs = SmallVec<[(Need, Option<RequestId>); 2]>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    All,
    /// The call itself has returned, and the checker holds it for its needs.
    Held,
    Any,
    Polling,
}

struct Blocked {
    id: u64,
    thread: ThreadId,
    place: Place,
    manner: Manner,
    needs: Needs,
}

/// How sure it is that a wait will not end by itself. The surest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Plight {
    Stuck,
    /// It looks stuck, but that cannot be proved.
    Stalled,
    Unknown,
    Free,
}

/// Why a rank is stuck.
#[derive(Serialize, Deserialize)]
pub struct Step {
    pub place: Place,
    pub awaited: u32,
    pub text: String,
    /// Without the checker the call would have returned.
    pub is_held: bool,
    /// Another rank than `awaited` could end the wait too.
    pub has_alternatives: bool,
}

#[derive(Default)]
pub struct Waits {
    calls: Vec<Blocked>,
    last_id: u64,
    /// The call sites whose sends are no longer held.
    pub exempt: FxHashSet<usize>,
    /// Whether other threads may call MPI while one waits.
    pub is_threaded: bool,
}

impl Waits {
    pub fn begin(&mut self, place: Place, manner: Manner, needs: Needs) -> u64 {
        self.last_id += 1;
        self.calls.push(Blocked {
            id: self.last_id,
            thread: threads::current(),
            place,
            manner,
            needs,
        });
        self.last_id
    }

    pub fn end(&mut self, id: u64) {
        self.calls.retain(|call| call.id != id);
    }

    /// The meetings that this thread's calls wait for.
    pub fn awaited_meetings(&self) -> Needs {
        let calls = self
            .calls
            .iter()
            .filter(|it| it.thread == threads::current());
        let needs = calls.flat_map(|call| call.needs.iter().copied());
        needs
            .filter(|it| matches!(it.0, Need::Meeting(_)))
            .collect()
    }

    fn has_thread(&self, thread: ThreadId) -> bool {
        self.calls.iter().any(|call| call.thread == thread)
    }
}

impl State {
    fn is_pending(&self, request: RequestId) -> bool {
        let state = self.post.engine.request_state(request);
        matches!(state, Ok(RequestState::Pending))
    }

    /// Whether a call that has returned may go back to the program, as far as this need goes.
    pub fn is_met(&self, need: Need) -> bool {
        match need {
            Need::Match(sent) => {
                !self.unmatched.contains(&sent.serial) || self.waits.exempt.contains(&sent.site)
            }
            Need::Meeting(meeting) => self.meetings.is_over(meeting),
            Need::Signal(channel) => self.windows.has_signal(channel),
            Need::Message { .. } | Need::Unannounced | Need::Unknown => true,
        }
    }

    /// Whether the engine has done its part of a need.
    fn has_ended(&self, manner: Manner, request: Option<RequestId>) -> bool {
        manner == Manner::Held || request.is_some_and(|id| !self.is_pending(id))
    }

    fn plight_in(&self, manner: Manner, (need, request): (Need, Option<RequestId>)) -> Plight {
        let has_ended = self.has_ended(manner, request);
        let is_stuck = match need {
            _ if has_ended && (manner == Manner::Any || self.is_met(need)) => false,
            Need::Match(sent) => {
                self.unmatched.contains(&sent.serial) && !(has_ended && sent.is_synchronous)
            }
            Need::Message { pattern, .. } if self.matching.is_doubted(pattern) => {
                return Plight::Stalled;
            }
            Need::Message {
                pattern, ticket, ..
            } => {
                ticket.is_none_or(|it| self.matching.is_unpaired(it))
                    && !self.matching.has_message_for(pattern)
            }
            Need::Meeting(meeting) => self.meetings.awaited_in(meeting).is_some(),
            Need::Signal(channel) => !self.windows.has_signal(channel),
            Need::Unannounced => return Plight::Stalled,
            Need::Unknown => return Plight::Unknown,
        };
        if is_stuck {
            Plight::Stuck
        } else {
            Plight::Free
        }
    }

    fn plight_of(&self, call: &Blocked) -> Plight {
        let plights = call.needs.iter().map(|&it| self.plight_in(call.manner, it));
        match call.manner {
            Manner::All | Manner::Held => plights.min().unwrap_or(Plight::Free),
            Manner::Any => plights.max().unwrap_or(Plight::Free),
            Manner::Polling => Plight::Stalled,
        }
    }

    /// The rank's plight, a call that is in it, and a number that grows if an idle thread runs.
    /// `None` if the rank is about to go on.
    pub fn plight(&self) -> Option<(Plight, Place, u64)> {
        // The helper thread also polls while a call is running one of the program's callbacks.
        if !self.waits.has_thread(threads::current())
            || self.findings.are_pending()
            || self.matching.is_expecting_arrivals()
        {
            return None;
        }
        let calls = self.waits.calls.iter();
        let (plight, place) = calls.map(|it| (self.plight_of(it), it.place)).max()?;
        if plight == Plight::Free {
            return None;
        }
        let switches = match self.waits.is_threaded {
            true => threads::others_asleep(|thread| self.waits.has_thread(thread)),
            false => Some(0),
        };
        Some(switches.map_or((Plight::Unknown, place, 0), |it| (plight, place, it)))
    }

    /// Each need that is stuck, with its call and whether it is only a send that the checker holds.
    fn stuck_needs(&self) -> impl Iterator<Item = (&Blocked, Need, bool)> {
        self.waits.calls.iter().flat_map(move |call| {
            let needs = call.needs.iter();
            let stuck = needs.filter(|&&it| self.plight_in(call.manner, it) == Plight::Stuck);
            stuck.map(move |&(need, request)| {
                let is_send = matches!(need, Need::Match(_));
                (call, need, is_send && self.has_ended(call.manner, request))
            })
        })
    }

    pub fn is_holding_a_send(&self) -> bool {
        self.stuck_needs().any(|(_, _, is_held)| is_held)
    }

    pub fn release_held_sends(&mut self) {
        let held = self.stuck_needs().filter_map(|stuck| match stuck {
            (_, Need::Match(sent), true) => Some(sent.site),
            _ => None,
        });
        let sites: Vec<_> = held.collect();
        self.waits.exempt.extend(sites);
    }

    /// Names, where there is a choice, a need that would be stuck without the checker too.
    pub fn step(&self) -> Option<Step> {
        let (call, need, is_held) = self.stuck_needs().min_by_key(|it| it.2)?;
        let (awaited, is_wildcard) = match need {
            Need::Match(sent) => (sent.to, false),
            Need::Message { pattern, peer, .. } => (peer, pattern.source.is_none()),
            Need::Meeting(meeting) => (self.meetings.awaited_in(meeting)?, false),
            Need::Signal((_, rank, _)) => (rank, false),
            Need::Unannounced | Need::Unknown => return None,
        };
        Some(Step {
            place: call.place,
            awaited,
            text: match need {
                Need::Meeting(_) => format!("rank {awaited} in a collective"),
                _ => need.to_string(),
            },
            is_held,
            has_alternatives: is_wildcard
                || call.manner == Manner::Any
                || self.waits.calls.len() > 1,
        })
    }
}
