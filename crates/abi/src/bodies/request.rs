//! Starting, cancelling and freeing requests (MPI 5.0, 3.7 to 3.9).

use weft_core::RequestState;

use crate::bodies::generalized;
use crate::bodies::p2p::blame;
use crate::prelude::*;

/// The state of a request. `None` for `MPI_REQUEST_NULL`.
#[inline(always)]
pub fn state(call: &Call, request: Request) -> Result<Option<(RequestId, RequestState)>> {
    let Some(id) = request.id_or_null()? else {
        return Ok(None);
    };
    match call.engine().request_state(id) {
        Ok(state) => Ok(Some((id, state))),
        Err(_) => Err(request.refusal()),
    }
}

fn live(call: &Call, request: Request) -> Result<(RequestId, RequestState)> {
    state(call, request)?.ok_or_else(|| request.refusal())
}

/// Names the request in an error about it, and sends that to its communicator's handler.
#[cold]
pub fn failure(call: &Call, request: Request, error: Error) -> Error {
    match live(call, request) {
        Err(refusal) => refusal,
        Ok((id, _)) => {
            let error = Error::new(error.class(), format_args!("{request}: {error}"));
            blame(call, error, call.engine().request_comm(id))
        }
    }
}

#[inline]
pub fn startall(call: &Call, count: usize, requests: Requests) -> Result<()> {
    for index in 0..count {
        let request = requests.at(index)?;
        // SAFETY: the program promises that its buffers last until the request completes.
        let started = unsafe { call.engine().start(request.id()?) };
        started.map_err(|error| failure(call, request, error))?;
    }
    Ok(())
}

#[inline]
pub fn start(call: &Call, request: Requests) -> Result<()> {
    startall(call, 1, request)
}

pub fn cancel(call: &Call, place: Requests) -> Result<()> {
    let request = place.at(0)?;
    let (id, _) = live(call, request)?;
    match generalized::find(call, id) {
        Some(generalized) => generalized.cancel(call),
        None => call
            .engine()
            .cancel(id)
            .map_err(|error| failure(call, request, error)),
    }
}

pub fn request_free(call: &Call, place: Requests) -> Result<()> {
    let (id, _) = live(call, place.at(0)?)?;
    call.engine().free_request(id)?;
    place.set_null(0)?;
    generalized::find(call, id).map_or(Ok(()), |generalized| generalized.release(call))
}
