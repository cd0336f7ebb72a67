//! Searching a long list of requests for one that is complete (MPI 5.0, 3.7.5).
//!
//! The list is the program's, and may change between any two calls. So all that is remembered of
//! it is a hint, and a search that the hints do not end reads the whole list.

use std::collections::VecDeque;
use std::ops::Range;

use super::table::Waiter;
use super::{RequestId, RequestState};
use crate::progress::Poller;
use crate::{Engine, Result};

/// How many requests are read between two turns of progress, while those bring something.
const SHORTEST_STRETCH: usize = 64;
/// Takes about as long as a sender spins on a full link before it gives up its core.
const LONGEST_STRETCH: usize = 2048;

/// What a look at a list found.
pub enum Found {
    Complete(usize, RequestId),
    OnlyPending,
    NothingActive,
}

/// Where a search looks first.
#[derive(Default)]
struct Hints {
    /// That of the list.
    address: usize,
    /// The places of requests that an earlier search passed and that have since completed.
    completed: VecDeque<u32>,
    /// A server puts its next request here.
    last_find: usize,
    /// Where reading goes on, so that one lap collects all that is complete.
    next: usize,
}

/// The hints of the last few lists, since programs keep their sends and their receives apart.
#[derive(Default)]
pub struct KnownLists {
    hints: [Hints; 8],
    /// The entry that a new list takes.
    oldest: usize,
}

impl KnownLists {
    fn number_of(&mut self, address: usize) -> u8 {
        let known = self.hints.iter().position(|it| it.address == address);
        known.unwrap_or_else(|| {
            let number = self.oldest;
            self.oldest = (number + 1) % self.hints.len();
            self.hints[number] = Hints {
                address,
                ..Hints::default()
            };
            number
        }) as u8
    }

    pub fn note_completion(&mut self, list: u8, place: u32) {
        self.hints[usize::from(list)].completed.push_back(place);
    }
}

/// `count` requests at `address`. `look` gives the one at a place, or `None` for a null handle.
pub struct LongList<'a, F> {
    pub engine: &'a Engine,
    pub count: usize,
    pub address: usize,
    pub look: F,
}

impl Engine {
    /// From this many requests on, a call must not pay for the whole list for each that completes.
    pub const LONG_LIST: usize = 2048;

    /// `0..count` in stretches, with a turn of progress between each two. A sender would otherwise
    /// stall while a list is read, and each reading would find no more than a link holds.
    pub fn stretches(&self, count: usize) -> impl Iterator<Item = Range<usize>> {
        let (mut start, mut len) = (0, SHORTEST_STRETCH);
        std::iter::from_fn(move || {
            if (1..count).contains(&start) {
                let before = self.activity();
                // Only a sender that was just heard from is worth giving up the core for.
                if len == SHORTEST_STRETCH {
                    self.progress();
                } else {
                    self.poll(Poller::Test);
                    self.hand_over_deferred();
                }
                len = match self.activity() == before {
                    true => LONGEST_STRETCH.min(2 * len),
                    false => SHORTEST_STRETCH,
                };
            }
            let end = count.min(start + len);
            (start < end).then(|| std::mem::replace(&mut start, end)..end)
        })
    }
}

impl<F: Fn(usize) -> Result<Option<(RequestId, RequestState)>>> LongList<'_, F> {
    /// Makes progress, and ends as soon as it knows of a complete request.
    pub fn poll(&self) -> Result<Found> {
        let last_find = self.hints(|hints| hints.last_find) % self.count;
        if let Found::Complete(..) = self.visit(last_find)? {
            // Behind the others, which a busy client would otherwise starve.
            self.hints(|hints| hints.completed.push_back(last_find as u32));
        }
        let (first, mut found) = (self.hints(|hints| hints.next), Found::NothingActive);
        let first = first % self.count;
        for stretch in self.engine.stretches(self.count) {
            if let Some(hinted) = self.follow_hints()? {
                return Ok(hinted);
            }
            match self.read(first + stretch.start..first + stretch.end)? {
                Found::NothingActive => {}
                Found::OnlyPending => found = Found::OnlyPending,
                complete => return Ok(complete),
            }
        }
        self.engine.progress();
        Ok(self.follow_hints()?.unwrap_or(found))
    }

    /// Never gives [`Found::OnlyPending`].
    pub fn wait(&self) -> Result<Found> {
        let activity = || self.engine.exchange.borrow().requests.activity;
        loop {
            // Taken first, since another thread may use up the hint of what completes meanwhile.
            let before = activity();
            match self.poll()? {
                Found::OnlyPending => self.engine.wait_until(|| activity() != before),
                found => return Ok(found),
            }
        }
    }

    fn hints<T>(&self, act: impl FnOnce(&mut Hints) -> T) -> T {
        let lists = &mut self.engine.exchange.borrow_mut().requests.lists;
        act(&mut lists.hints[usize::from(lists.number_of(self.address))])
    }

    fn follow_hints(&self) -> Result<Option<Found>> {
        while let Some(place) = self.hints(|hints| hints.completed.pop_front()) {
            if (place as usize) < self.count
                && let found @ Found::Complete(..) = self.visit(place as usize)?
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Reads up to the first complete request. Places past the list's end count from its start.
    fn read(&self, places: Range<usize>) -> Result<Found> {
        let mut found = Found::NothingActive;
        for place in places.clone() {
            match self.visit(place.checked_sub(self.count).unwrap_or(place))? {
                Found::NothingActive => {}
                Found::OnlyPending => found = Found::OnlyPending,
                complete => {
                    self.hints(|hints| hints.next = place + 1);
                    return Ok(complete);
                }
            }
        }
        self.hints(|hints| hints.next = places.end);
        Ok(found)
    }

    /// Has a pending request leave a hint as it completes.
    #[inline(always)]
    fn visit(&self, place: usize) -> Result<Found> {
        Ok(match (self.look)(place)? {
            Some((id, RequestState::Complete)) => {
                self.hints(|hints| hints.last_find = place);
                Found::Complete(place, id)
            }
            Some((id, RequestState::Pending)) => {
                let requests = &mut self.engine.exchange.borrow_mut().requests;
                let list = requests.lists.number_of(self.address);
                let waiter = &mut requests[id].waiter;
                if !matches!(waiter, Some(Waiter::Task(_))) {
                    *waiter = Some(Waiter::List(list, place as u32));
                }
                Found::OnlyPending
            }
            None | Some((_, RequestState::Inactive)) => Found::NothingActive,
        })
    }
}
