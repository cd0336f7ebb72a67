//! Turns an error into a code and runs the handler that applies (MPI 5.0, 10.3).

use std::ffi::c_int;

use crate::bodies::errhandler::Errhandler;
use crate::bodies::{error_code, lifecycle};
use crate::call::Subject;
use crate::classes::constant_of;
use crate::objects;
use crate::prelude::*;

fn message(call: &Call, error: &Error) -> String {
    call.locate(&format!("{error} ({})", constant_of(error.class()).name))
}

/// The code for a failure, whose string names the call and the rank.
pub fn code_of(call: &Call, error: &Error) -> c_int {
    let record = || match call.has_handler() {
        true => error_code::record(call, error.class(), message(call, error)),
        // Only the tools interface has no handler, and it has one code for all bad arguments.
        false => call.value(MPI_T_ERR_INVALID),
    };
    call.take_exact_code().unwrap_or_else(record)
}

/// Returns the code that the call is to return, unless the handler ends the job.
#[cold]
#[inline(never)]
pub fn raise(call: &Call, error: Error) -> c_int {
    let code = code_of(call, &error);
    crate::hooks::failed(call, &error);
    if call.has_handler() {
        run_handler(call, owner(call).as_deref(), code, &message(call, &error));
    }
    code
}

/// Whether a failure of the call would end the job.
pub fn is_fatal(call: &Call) -> bool {
    let handler = owner(call).and_then(|meta| meta.errhandler.borrow().clone());
    !matches!(handler, Some(Errhandler::Return | Errhandler::User(_)))
}

/// An error that belongs to no object goes to `MPI_COMM_SELF`. Before MPI 4.0 it went to
/// `MPI_COMM_WORLD`, so it still does in a program that sets no handler on `MPI_COMM_SELF`.
fn owner(call: &Call) -> Option<Rc<Meta>> {
    let meta = |comm| Subject::of::<objects::Comm>(call.value(comm) as usize).meta(call);
    call.subject().or_else(|| {
        lifecycle::world(call)?;
        let mut candidates = [MPI_COMM_SELF, MPI_COMM_WORLD].into_iter().filter_map(meta);
        candidates.find(|meta| meta.errhandler.borrow().is_some())
    })
}

pub fn run_handler(call: &Call, owner: Option<&Meta>, code: c_int, message: &str) {
    let handler = owner.and_then(|meta| Some((meta.errhandler.borrow().clone()?, meta.handle)));
    match handler {
        Some((Errhandler::Return, _)) => {}
        Some((Errhandler::User(user), handle)) => user.run(call, handle, code),
        Some((Errhandler::Fatal | Errhandler::Abort, _)) | None => {
            let class = error_code::class_of(call, code).unwrap_or(code);
            lifecycle::end_job(call, message, class.max(1))
        }
    }
}
