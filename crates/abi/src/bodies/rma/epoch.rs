//! Synchronisation (MPI 5.0, 12.5).

use weft_core::{FenceAssertions, Flush, LockKind};

use super::window::Win;
use crate::prelude::*;

/// Checks that only `allowed` assertions are made, and tells whether a given one is.
#[inline(always)]
fn assertions(
    call: &Call,
    asserted: Int,
    allowed: &[&Constant],
) -> Result<impl Fn(&Constant) -> bool + use<>> {
    let abi = call.abi();
    let mask = allowed.iter().fold(0, |mask, mode| mask | mode.of(abi));
    if asserted.value & !mask != 0 {
        return Err(not_allowed(asserted));
    }
    Ok(move |mode: &Constant| asserted.value & mode.of(abi) != 0)
}

#[cold]
fn not_allowed(asserted: Int) -> Error {
    error!(
        Assert,
        "{asserted} holds an assertion that this call does not take"
    )
}

#[inline(always)]
fn no_check(call: &Call, asserted: Int) -> Result<bool> {
    Ok(assertions(call, asserted, &[MPI_MODE_NOCHECK])?(
        MPI_MODE_NOCHECK,
    ))
}

pub fn fence(call: &Call, asserted: Int, win: &Win) -> Result<()> {
    let allowed = [
        MPI_MODE_NOSTORE,
        MPI_MODE_NOPUT,
        MPI_MODE_NOPRECEDE,
        MPI_MODE_NOSUCCEED,
    ];
    let asserts = assertions(call, asserted, &allowed)?;
    let assertions = FenceAssertions {
        no_precede: asserts(MPI_MODE_NOPRECEDE),
        no_succeed: asserts(MPI_MODE_NOSUCCEED),
    };
    win.engine().block_on(win.fence(assertions))
}

pub fn post(call: &Call, origins: &Group, asserted: Int, win: &Win) -> Result<()> {
    let asserts = assertions(
        call,
        asserted,
        &[MPI_MODE_NOCHECK, MPI_MODE_NOSTORE, MPI_MODE_NOPUT],
    )?;
    win.post(origins, asserts(MPI_MODE_NOCHECK))
}

pub fn start(call: &Call, targets: &Group, asserted: Int, win: &Win) -> Result<()> {
    win.engine()
        .block_on(win.start(targets, no_check(call, asserted)?))
}

pub fn complete(_: &Call, win: &Win) -> Result<()> {
    win.engine().block_on(win.complete())
}

pub fn wait(_: &Call, win: &Win) -> Result<()> {
    win.engine().block_on(win.wait())
}

pub fn test(_: &Call, win: &Win) -> Result<bool> {
    win.engine().progress();
    win.test()
}

pub fn lock(call: &Call, lock_type: Int, rank: Int, asserted: Int, win: &Win) -> Result<()> {
    let kind = if lock_type.is(MPI_LOCK_EXCLUSIVE) {
        LockKind::Exclusive
    } else if lock_type.is(MPI_LOCK_SHARED) {
        LockKind::Shared
    } else {
        return Err(error!(
            Locktype,
            "{lock_type} is not MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE"
        ));
    };
    let no_check = no_check(call, asserted)?;
    match rank.rank_or_null(win.group().size())? {
        Some(rank) => win.engine().block_on(win.lock(rank, kind, no_check)),
        None => Ok(()),
    }
}

pub fn unlock(_: &Call, rank: Int, win: &Win) -> Result<()> {
    win.count_poll();
    match rank.rank_or_null(win.group().size())? {
        Some(rank) => win.engine().block_on(win.unlock(rank)),
        None => Ok(()),
    }
}

pub fn lock_all(call: &Call, asserted: Int, win: &Win) -> Result<()> {
    win.engine()
        .block_on(win.lock_all(no_check(call, asserted)?))
}

pub fn unlock_all(_: &Call, win: &Win) -> Result<()> {
    win.count_poll();
    win.engine().block_on(win.unlock_all())
}

pub fn flush(_: &Call, flush: Flush, rank: Int, win: &Win) -> Result<()> {
    win.count_poll();
    match rank.rank_or_null(win.group().size())? {
        Some(rank) => win.engine().block_on(win.flush(rank, flush)),
        None => Ok(()),
    }
}

pub fn flush_all(_: &Call, flush: Flush, win: &Win) -> Result<()> {
    win.count_poll();
    win.engine().block_on(win.flush_all(flush))
}

pub fn sync(_: &Call, win: &Win) -> Result<()> {
    win.count_poll();
    win.sync();
    Ok(())
}
