//! Waiting for requests and testing them (MPI 5.0, 3.7.3 to 3.7.6).

use weft_core::RequestState::{self, Complete, Inactive, Pending};
use weft_core::{Engine, Found, LongList};

use crate::bodies::generalized;
use crate::bodies::p2p::report;
use crate::bodies::request::state;
use crate::prelude::*;
use crate::{Abi, raise};

/// What a call does with a request that it finds complete.
#[derive(Clone, Copy, PartialEq)]
pub enum Then {
    /// Frees it, or makes it inactive: the wait and test calls.
    Finish,
    /// Leaves it as it is: the `MPI_Request_get_status` calls.
    Keep,
}

/// Reports on a complete request. `place` has its handle, if it is to be finished.
#[inline(always)]
fn conclude(
    call: &Call,
    id: RequestId,
    place: Option<(Requests, usize)>,
    status: Option<Fields>,
) -> Result<()> {
    let completion = match place {
        None => call.engine().inspect(id),
        Some((requests, index)) => {
            let completion = call.engine().finish(id);
            if !completion.persistent {
                requests.set_null(index)?;
            }
            completion
        }
    };
    match generalized::find(call, id) {
        None => report(call, completion, status),
        Some(request) => request.conclude(call, place.is_some(), status),
    }
}

/// [`conclude`] for the usual case. False, with nothing done, for any other.
#[inline(always)]
fn finish_plainly(
    call: &Call,
    requests: Requests,
    index: usize,
    status: Option<Fields>,
) -> Result<bool> {
    let Some(id) = requests.at(index)?.id_or_null()? else {
        return Ok(false);
    };
    let report = status.map(|fields| move |status| fields.set(status));
    let finished = call.engine().finish_plainly(id, report);
    if finished {
        requests.set_null(index)?;
    }
    Ok(finished || call.engine().rest_plainly(id, report))
}

/// The status of a null or inactive request.
fn set_empty(status: Option<Fields>) {
    if let Some(status) = status {
        status.set(weft_core::Status::EMPTY);
        status.set_public(MPI_F_ERROR, 0);
    }
}

#[inline(always)]
pub fn wait(call: &Call, place: Requests, status: Statuses) -> Result<()> {
    while !finish_plainly(call, place, 0, status.at(0))? {
        match state(call, place.at(0)?)? {
            Some((id, Pending)) => call.engine().wait_for(id)?,
            Some((id, Complete)) => return conclude(call, id, Some((place, 0)), status.at(0)),
            None | Some((_, Inactive)) => {
                set_empty(status.at(0));
                break;
            }
        }
    }
    Ok(())
}

#[inline(always)]
fn test_one(
    call: &Call,
    request: Request,
    place: Option<(Requests, usize)>,
    flag: IntPlace,
    status: Statuses,
) -> Result<()> {
    let mut found = state(call, request)?;
    if let Some((id, Pending)) = found
        && call.engine().progress_for(Some(id))
    {
        found = state(call, request)?;
    }
    // The flag is set first, since an operation that failed is complete too.
    flag.set(!matches!(found, Some((_, Pending))))?;
    match found {
        None | Some((_, Inactive)) => set_empty(status.at(0)),
        Some((id, Complete)) => conclude(call, id, place, status.at(0))?,
        Some((_, Pending)) => {}
    }
    Ok(())
}

pub fn test(call: &Call, place: Requests, flag: IntPlace, status: Statuses) -> Result<()> {
    test_one(call, place.at(0)?, Some((place, 0)), flag, status)
}

pub fn request_get_status(
    call: &Call,
    request: Request,
    flag: IntPlace,
    status: Statuses,
) -> Result<()> {
    test_one(call, request, None, flag, status)
}

/// The requests of one call.
#[derive(Clone, Copy)]
struct List<'c> {
    call: &'c Call,
    requests: Requests,
    count: usize,
    then: Then,
}

impl<'c> List<'c> {
    #[inline(always)]
    fn new(call: &'c Call, then: Then, count: usize, requests: Requests) -> Self {
        Self {
            call,
            requests,
            count,
            then,
        }
    }

    #[inline(always)]
    fn state(self, index: usize) -> Result<Option<(RequestId, RequestState)>> {
        state(self.call, self.requests.at(index)?)
    }

    #[inline(always)]
    fn conclude(self, index: usize, id: RequestId, status: Option<Fields>) -> Result<()> {
        let place = (self.then == Then::Finish).then_some((self.requests, index));
        conclude(self.call, id, place, status)
    }

    #[inline(always)]
    fn is_long(self) -> bool {
        self.count >= Engine::LONG_LIST
    }

    fn long(self) -> LongList<'c, impl Fn(usize) -> Result<Option<(RequestId, RequestState)>>> {
        LongList {
            engine: self.call.engine(),
            count: self.count,
            address: self.requests.address(),
            look: move |index| self.state(index),
        }
    }

    /// The indices of a long list, with progress along the way.
    fn lap(self) -> impl Iterator<Item = usize> {
        self.call.engine().stretches(self.count).flatten()
    }

    /// Checks every handle.
    fn any_pending(self) -> Result<bool> {
        match self.is_long() {
            true => self.any_pending_in(self.lap()),
            false => self.any_pending_in(0..self.count),
        }
    }

    fn any_pending_in(self, mut indices: impl Iterator<Item = usize>) -> Result<bool> {
        indices.try_fold(false, |pending, index| {
            Ok(matches!(self.state(index)?, Some((_, Pending))) || pending)
        })
    }

    /// Checks every handle from `start` on, too.
    fn will_wait_from(self, start: usize) -> Result<()> {
        (start..self.count).try_for_each(|index| match self.state(index)? {
            Some((id, Pending)) => self.call.engine().will_wait_for(id),
            _ => Ok(()),
        })
    }

    fn first_complete(self) -> Result<Found> {
        let mut found = Found::NothingActive;
        for index in 0..self.count {
            match self.state(index)? {
                Some((id, Complete)) => return Ok(Found::Complete(index, id)),
                Some((_, Pending)) => found = Found::OnlyPending,
                None | Some((_, Inactive)) => {}
            }
        }
        Ok(found)
    }

    fn poll_for_one(self) -> Result<Found> {
        if self.is_long() {
            return self.long().poll();
        }
        match self.first_complete()? {
            Found::OnlyPending if self.call.engine().progress_for(None) => self.first_complete(),
            found => Ok(found),
        }
    }

    fn wait_for_one(self) -> Result<Found> {
        if self.is_long() {
            return self.long().wait();
        }
        let mut found = Ok(Found::OnlyPending);
        self.call.engine().wait_for_requests(|| {
            found = self.first_complete();
            !matches!(found, Ok(Found::OnlyPending))
        });
        found
    }

    /// Finishes requests from `start` on while they are of the usual kind. Gives the first other.
    #[inline(never)]
    fn finish_plain_run(self, start: usize, statuses: Statuses) -> usize {
        let finish = |index| finish_plainly(self.call, self.requests, index, statuses.at(index));
        (start..self.count)
            .find(|&index| !matches!(finish(index), Ok(true)))
            .unwrap_or(self.count)
    }

    /// Concludes every request, waiting for those that are pending.
    #[inline(always)]
    fn conclude_all(self, statuses: Statuses) -> Result<()> {
        let mut outcome = Outcome::new(self.call, statuses);
        let mut checked = false;
        let mut index = 0;
        while index < self.count {
            if self.then == Then::Finish && outcome.first_failure.is_none() {
                index = self.finish_plain_run(index, statuses);
                if index == self.count {
                    break;
                }
            }
            let status = statuses.at(index);
            let result = loop {
                if self.then == Then::Finish
                    && finish_plainly(self.call, self.requests, index, status)?
                {
                    break Ok(());
                }
                match self.state(index)? {
                    Some((id, Pending)) => {
                        self.call.engine().glance();
                        // A bad handle further on is an error now, not after a wait that may hang.
                        if !checked && matches!(self.state(index)?, Some((_, Pending))) {
                            checked = true;
                            self.will_wait_from(index + 1)?;
                        }
                        self.call.engine().wait_for(id)?;
                    }
                    Some((id, Complete)) => break self.conclude(index, id, status),
                    None | Some((_, Inactive)) => {
                        set_empty(status);
                        break Ok(());
                    }
                }
            };
            outcome.note(index, index, result)?;
            index += 1;
        }
        outcome.finish()
    }

    /// Concludes the request that was found, and gives its index.
    fn conclude_one(self, found: &Found, status: Statuses, index: IntPlace) -> Result<()> {
        match *found {
            // The index is set first, as it also tells which request failed.
            Found::Complete(at, id) => {
                return index.set(at).and(self.conclude(at, id, status.at(0)));
            }
            Found::NothingActive => set_empty(status.at(0)),
            Found::OnlyPending => {}
        }
        index.set(MPI_UNDEFINED)
    }

    /// Concludes the request that was found, and every other that is complete.
    fn conclude_some(
        self,
        found: Found,
        count: IntPlace,
        indices: Ints,
        statuses: Statuses,
    ) -> Result<()> {
        match found {
            Found::Complete(..) if self.is_long() => {
                self.conclude_complete(self.lap(), count, indices, statuses)
            }
            Found::Complete(first, _) => {
                self.conclude_complete(first..self.count, count, indices, statuses)
            }
            Found::OnlyPending => count.set(0),
            Found::NothingActive => count.set(MPI_UNDEFINED),
        }
    }

    fn conclude_complete(
        self,
        among: impl Iterator<Item = usize>,
        count: IntPlace,
        indices: Ints,
        statuses: Statuses,
    ) -> Result<()> {
        let mut outcome = Outcome::new(self.call, statuses);
        let mut done = 0;
        for index in among {
            if let Some((id, Complete)) = self.state(index)? {
                indices.set(done, index)?;
                count.set(done + 1)?;
                outcome.note(done, index, self.conclude(index, id, statuses.at(done)))?;
                done += 1;
            }
        }
        outcome.finish()
    }
}

/// The errors of a call that concludes several requests. The error fields of its statuses are
/// written only if one fails (MPI 5.0, 3.2.5).
struct Outcome<'c> {
    call: &'c Call,
    statuses: Statuses,
    first_failure: Option<Error>,
}

impl<'c> Outcome<'c> {
    #[inline(always)]
    fn new(call: &'c Call, statuses: Statuses) -> Self {
        Self {
            call,
            statuses,
            first_failure: None,
        }
    }

    /// Records the result of the request at `index`, whose status is at `position`.
    #[inline(always)]
    fn note(&mut self, position: usize, index: usize, result: Result<()>) -> Result<()> {
        if result.is_ok() && self.first_failure.is_none() {
            return Ok(());
        }
        self.note_codes(position, index, result)
    }

    #[cold]
    fn note_codes(&mut self, position: usize, index: usize, result: Result<()>) -> Result<()> {
        let set = |position, code| {
            if let Some(status) = self.statuses.at(position) {
                status.set_public(MPI_F_ERROR, code);
            }
        };
        let Err(error) = result else {
            set(position, 0);
            return Ok(());
        };
        let cause = |class| Error::new(class, format_args!("request {index} failed: {error}"));
        // A job that is about to end should not first wait for the other requests.
        if raise::is_fatal(self.call) {
            return Err(cause(error.class()));
        }
        set(position, raise::code_of(self.call, &error));
        if self.first_failure.is_none() {
            (0..position).for_each(|earlier| set(earlier, 0));
            self.first_failure = Some(cause(ErrorClass::InStatus));
        }
        Ok(())
    }

    #[inline(always)]
    fn finish(self) -> Result<()> {
        let Some(error) = self.first_failure else {
            return Ok(());
        };
        // Programs compare the result with this class itself.
        self.call.fail_with(self.call.value(MPI_ERR_IN_STATUS));
        Err(error)
    }
}

#[inline(always)]
pub fn waitall(call: &Call, count: usize, requests: Requests, statuses: StatusPlace) -> Result<()> {
    let statuses = statuses.for_results(count)?;
    List::new(call, Then::Finish, count, requests).conclude_all(statuses)?;
    // The standard leaves the error fields alone. MPICH sets them, and its programs read them.
    if call.abi() == Abi::Mpich {
        let all = (0..count).map_while(|index| statuses.at(index));
        all.for_each(|status| status.set_public(MPI_F_ERROR, 0));
    }
    Ok(())
}

pub fn testall(
    call: &Call,
    then: Then,
    count: usize,
    requests: Requests,
    flag: IntPlace,
    statuses: StatusPlace,
) -> Result<()> {
    let (list, statuses) = (
        List::new(call, then, count, requests),
        statuses.for_results(count)?,
    );
    let pending =
        list.any_pending()? && (!call.engine().progress_for(None) || list.any_pending()?);
    flag.set(!pending)?;
    if pending {
        Ok(())
    } else {
        list.conclude_all(statuses)
    }
}

pub fn waitany(
    call: &Call,
    count: usize,
    requests: Requests,
    index: IntPlace,
    status: Statuses,
) -> Result<()> {
    index.require()?;
    let list = List::new(call, Then::Finish, count, requests);
    list.conclude_one(&list.wait_for_one()?, status, index)
}

pub fn testany(
    call: &Call,
    then: Then,
    count: usize,
    requests: Requests,
    index: IntPlace,
    flag: IntPlace,
    status: Statuses,
) -> Result<()> {
    index.require()?;
    let list = List::new(call, then, count, requests);
    let found = list.poll_for_one()?;
    flag.set(!matches!(found, Found::OnlyPending))?;
    list.conclude_one(&found, status, index)
}

pub fn waitsome(
    call: &Call,
    count: usize,
    requests: Requests,
    outcount: IntPlace,
    indices: Ints,
    statuses: StatusPlace,
) -> Result<()> {
    outcount.require().and(indices.require(count))?;
    let (list, statuses) = (
        List::new(call, Then::Finish, count, requests),
        statuses.for_results(count)?,
    );
    // A wait ends at the first completion. Taking in all that has arrived starves no request.
    call.engine().progress();
    list.conclude_some(list.wait_for_one()?, outcount, indices, statuses)
}

pub fn testsome(
    call: &Call,
    then: Then,
    count: usize,
    requests: Requests,
    outcount: IntPlace,
    indices: Ints,
    statuses: StatusPlace,
) -> Result<()> {
    let (list, statuses) = (
        List::new(call, then, count, requests),
        statuses.for_results(count)?,
    );
    call.engine().progress();
    let found = match list.is_long() {
        true => list.long().poll()?,
        false => list.first_complete()?,
    };
    list.conclude_some(found, outcount, indices, statuses)
}
