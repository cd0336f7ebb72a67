//! What a rank keeps for each peer that it has talked to, and what happens when one is lost.

use std::collections::VecDeque;
use std::fmt::Display;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use weft_transport::{Capabilities, Header};

use super::parts::Assembly;
use super::{Envelope, Exchange, flow};
use crate::counters::IncidentKind;
use crate::request::{Phase, Request, Role};
use crate::routes::{Route, Routes};
use crate::{Error, Process, RequestId, Result, error};

pub struct Partner {
    pub route: Route,
    pub limits: Capabilities,
    /// How much more may be sent eagerly before the peer answers.
    pub credit: isize,
    /// What the peer has used of its own credit since it was last given any back.
    pub owed: usize,
    /// The peer has no room for payloads that it does not expect.
    pub is_full: bool,
    /// This rank told the peer that it has no such room.
    pub told_full: bool,
    pub in_backlog: bool,
    /// Sends that have not left, in the order that matching must keep.
    pub sends: VecDeque<RequestId>,
    /// Control and active messages. They need no credit, and never wait behind a send that does.
    pub notes: VecDeque<(Header, SmallVec<[u8; 8]>)>,
    /// Sends that were asked for their payload, and whether it may go in bulk.
    pub streams: VecDeque<(RequestId, bool)>,
    pub assembly: Option<Rc<Assembly>>,
    pub failure: Option<Error>,
}

pub struct Partners {
    /// By process: one more than the index in `known`. Its untouched pages cost nothing.
    places: Vec<u32>,
    known: Vec<Partner>,
    /// The peers that no transport reaches, and why.
    unreachable: FxHashMap<Process, Error>,
    /// The processes of other jobs that were lost before they had finalized.
    crashed: Vec<Process>,
    world_size: u32,
    window: usize,
    pub any_failed: bool,
}

impl Partners {
    pub fn new(world_size: u32, window: usize) -> Self {
        Self {
            places: vec![0; world_size as usize],
            known: Vec::new(),
            unreachable: FxHashMap::default(),
            crashed: Vec::new(),
            world_size,
            window,
            any_failed: false,
        }
    }

    #[inline(always)]
    pub fn get(&mut self, peer: Process) -> Option<&mut Partner> {
        let place = *self.places.get(peer.0 as usize)?;
        self.known.get_mut((place as usize).wrapping_sub(1))
    }

    pub fn sum(&self, of: impl Fn(&Partner) -> u64) -> u64 {
        self.known.iter().map(of).fold(0, u64::wrapping_add)
    }

    /// A peer that can be sent to.
    #[inline]
    pub fn connect(&mut self, peer: Process, routes: &mut Routes) -> Result<&mut Partner> {
        if self.get(peer).is_none() {
            self.add(peer, routes)?;
        }
        let partner = &mut self.known[self.places[peer.0 as usize] as usize - 1];
        match &partner.failure {
            Some(failure) => Err(failure.clone()),
            None => Ok(partner),
        }
    }

    /// Why nothing will come from a peer any more.
    pub fn failure_of(&mut self, peer: Process) -> Option<Error> {
        let lost = self.get(peer).and_then(|partner| partner.failure.clone());
        lost.or_else(|| self.unreachable.get(&peer).cloned())
    }

    /// Why a receive may wait for ever. One from any source does if a possible source has crashed.
    pub fn failure_for(&mut self, receive: &Request) -> Option<Error> {
        let source = match (receive.envelope.peer, &receive.comm) {
            (Envelope::ANY_PEER, Some(comm)) => {
                *self.crashed.iter().find(|&&it| comm.peers().contains(it))?
            }
            (peer, _) => Process(peer),
        };
        self.failure_of(source)
    }

    fn describe(&self, peer: Process) -> String {
        match peer.0 < self.world_size {
            true => format!("rank {}", peer.0),
            false => "a process of another job".into(),
        }
    }

    #[cold]
    fn add(&mut self, peer: Process, routes: &mut Routes) -> Result<()> {
        let (route, mut limits) = routes.connect(peer).map_err(|cause| {
            let failure = error!(Other, "cannot reach {}: {cause}", self.describe(peer));
            self.unreachable.insert(peer, failure.clone());
            self.any_failed = true;
            failure
        })?;
        // A sender may overdraw its credit by one message.
        limits.eager_limit = limits.eager_limit.min(self.window);
        let credit = match peer.0 < self.world_size {
            true => self.window,
            false => flow::LARGEST_WINDOW,
        };
        let tally = &mut routes.tally;
        tally.note(IncidentKind::PeerConnected, peer, limits.eager_limit);
        tally.credit_got += credit as u64;
        self.known.push(Partner {
            route,
            limits,
            credit: credit as isize,
            owed: 0,
            is_full: false,
            told_full: false,
            in_backlog: false,
            sends: VecDeque::new(),
            notes: VecDeque::new(),
            streams: VecDeque::new(),
            assembly: None,
            failure: None,
        });
        let place = peer.0 as usize;
        self.places.resize(self.places.len().max(place + 1), 0);
        self.places[place] = self.known.len() as u32;
        Ok(())
    }
}

impl Exchange {
    /// Gives up on a peer that broke the protocol.
    #[cold]
    pub(super) fn reject(&mut self, peer: Process, what: impl Display) {
        self.fail(peer, &format_args!("it sent {what}"));
    }

    /// Fails every operation with a peer, now and later. Gives the error, and whether any is pending.
    #[cold]
    pub fn fail(&mut self, peer: Process, cause: &dyn Display) -> (Error, bool) {
        self.requests.activity += 1;
        let failure = error!(
            ProcAborted,
            "the connection to {} is lost: {cause}",
            self.partners.describe(peer)
        );
        if let Ok(partner) = self.partners.connect(peer, &mut self.routes) {
            partner.failure = Some(failure.clone());
            // Keeps the eager path, which does not look at the failure, from being taken.
            partner.is_full = true;
            partner.sends.clear();
            partner.notes.clear();
            partner.streams.clear();
            partner.assembly = None;
            let Route { carrier, link } = partner.route;
            self.routes.transport(carrier).disconnect(link);
        }
        self.partners.any_failed = true;
        let is_awaited = self.fail_pending(peer, &failure);
        (failure, is_awaited)
    }

    /// No launcher ends this job for a process of another, so the receives from any source that it
    /// might have matched fail too. False if none is pending.
    #[cold]
    pub fn note_crash(&mut self, stranger: Process) -> bool {
        self.partners.crashed.push(stranger);
        let waiting = self.requests.live().filter(|(_, request)| {
            (request.role, request.phase) == (Role::Receive, Phase::Waiting)
        });
        let doomed = waiting.filter_map(|(id, it)| Some((id, self.partners.failure_for(it)?)));
        let doomed = Vec::from_iter(doomed);
        for (id, failure) in &doomed {
            self.posted.withdraw(self.requests[*id].envelope, *id);
            self.requests.conclude(*id, Err(failure.clone()));
        }
        !doomed.is_empty()
    }

    /// Completes with `failure` all that is pending with a peer. False if nothing is.
    #[cold]
    pub(super) fn fail_pending(&mut self, peer: Process, failure: &Error) -> bool {
        let doomed = self.requests.live().filter(|(_, request)| {
            let pending = matches!(
                request.phase,
                Phase::Waiting | Phase::Offered | Phase::Moving
            );
            pending && request.role != Role::Other && request.envelope.process() == peer
        });
        let doomed: Vec<_> = doomed.map(|(id, _)| id).collect();
        for &id in &doomed {
            let request = &self.requests[id];
            match (request.role, request.phase) {
                (Role::Receive, Phase::Waiting) => self.posted.withdraw(request.envelope, id),
                (_, Phase::Offered) => self.end_offer(id),
                _ => {}
            }
            self.requests.conclude(id, Err(failure.clone()));
        }
        !doomed.is_empty()
    }
}
