//! Operations from the call that starts them to the one that completes them.

use smallvec::SmallVec;
use weft_core::{RequestId, Status};

use super::collectives::Collective;
use super::files::Access;
use super::messages::Exchange;
use super::{Part, Step};
use crate::{Argument, Call};

#[derive(Clone, Copy)]
pub enum Work {
    Exchange(Exchange),
    Collective(Collective),
    /// With the reference of the window.
    OneSided(u32),
    File(Access),
}

#[derive(Clone, Copy)]
pub struct Pending {
    work: Work,
    persistent: bool,
    /// While it is active: its serial number, and the procedure that started it.
    run: Option<(u64, usize)>,
}

/// The requests that a call is given.
pub type Snapshot = SmallVec<[Option<RequestId>; 4]>;

pub fn snapshot(call: &Call, requests: Argument) -> Snapshot {
    let len = match requests.parameter().length {
        _ if requests.address().is_null() => 0,
        // Whatever takes an array of requests takes their number first.
        Some(_) => call.at(0).count().unwrap_or(0),
        None => 1,
    };
    (0..len).map(|index| requests.request_at(index)).collect()
}

impl Step<'_> {
    /// Notes the request that the call has made, and starts it unless it is persistent.
    pub(super) fn add_request(&mut self, work: Work) -> Option<()> {
        let persistent = self.plan.persistent;
        let run = (!persistent).then(|| self.start(work));
        self.keep_request(Pending {
            work,
            persistent,
            run,
        })
    }

    /// For work whose start is already recorded, under `serial`.
    pub(super) fn add_started_request(&mut self, work: Work, serial: u64) -> Option<()> {
        let run = Some((serial, self.call.index()));
        self.keep_request(Pending {
            work,
            persistent: false,
            run,
        })
    }

    fn keep_request(&mut self, pending: Pending) -> Option<()> {
        let request = self.part(Part::Request)?.request_at(0)?;
        self.state.requests.insert(request, pending);
        Some(())
    }

    fn start(&mut self, work: Work) -> (u64, usize) {
        let serial = self.next_serial();
        match work {
            Work::Exchange(exchange) => self.start_exchange(exchange, serial),
            Work::Collective(collective) => self.start_collective(collective, serial),
            Work::OneSided(_) | Work::File(_) => None,
        };
        (serial, self.call.index())
    }

    pub(super) fn start_requests(&mut self) -> Option<()> {
        for request in snapshot(self.call, self.part(Part::Request)?)
            .into_iter()
            .flatten()
        {
            if let Some(&pending) = self.state.requests.get(&request) {
                let run = Some(self.start(pending.work));
                (self.state.requests).insert(request, Pending { run, ..pending });
            }
        }
        Some(())
    }

    /// For every wait and test, whose outputs say which of the `given` requests it completed.
    pub(super) fn complete_requests(&mut self, given: &Snapshot) -> Option<()> {
        if self
            .part(Part::Flag)
            .is_some_and(|flag| flag.int() == Some(0))
        {
            return self.note_test(given);
        }
        let (indices, statuses) = (self.part(Part::Indices), self.part(Part::Status)?);
        // A count or an index is `MPI_UNDEFINED`, which is negative, if no request was active.
        let count = match (self.part(Part::IndexCount), indices) {
            (Some(count), _) => count.count()?,
            (None, Some(_)) => 1,
            (None, None) => given.len(),
        };
        for nth in 0..count {
            let index = indices.map_or(Some(nth), |it| it.int_at(nth)?.try_into().ok())?;
            if let Some(request) = *given.get(index)? {
                self.end_request(request, statuses.status_at(nth));
            }
        }
        Some(())
    }

    /// Only for one request, or polling would fill the trace at the square of their number.
    fn note_test(&mut self, given: &Snapshot) -> Option<()> {
        let &[Some(request)] = &given[..] else {
            return None;
        };
        match *self.state.requests.get(&request)? {
            Pending {
                work: Work::Exchange(exchange),
                run: Some((serial, _)),
                ..
            } => self.test_exchange(exchange, serial),
            _ => None,
        }
    }

    fn end_request(&mut self, request: RequestId, status: Option<Status>) -> Option<()> {
        let pending = self.state.requests.remove(&request)?;
        if pending.persistent {
            (self.state.requests).insert(
                request,
                Pending {
                    run: None,
                    ..pending
                },
            );
        }
        let (serial, starter) = pending.run?;
        match pending.work {
            Work::Exchange(exchange) => self.end_exchange(exchange, serial, starter, status),
            Work::Collective(collective) => self.end_collective(collective, serial, starter),
            Work::OneSided(window) => self.end_one_sided(window, serial),
            Work::File(access) => self.end_access(access, serial, starter, status),
        }
    }

    pub(super) fn free_request(&mut self, given: &Snapshot) -> Option<()> {
        let request = (*given.first()?)?;
        self.end_request(request, None);
        self.state.requests.remove(&request).map(drop)
    }

    /// After a failure only the handles tell which requests are over, and not how they ended.
    pub(super) fn forget_ended_requests(&mut self, given: &Snapshot) -> Option<()> {
        let now = self.part(Part::Request)?;
        for (index, &request) in given.iter().enumerate() {
            if let (Some(request), None) = (request, now.request_at(index)) {
                self.end_request(request, None);
            }
        }
        Some(())
    }
}
