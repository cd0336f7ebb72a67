//! The short cuts of one-sided communication: the same predefined type and count on both sides.

use weft_core::{Direction, Entered, Flush, LockKind, Update};
use weft_datatype::{Basic, Builtin};

use super::{builtin, object, store_completed};
use crate::Entry;
use crate::bodies::lifecycle::ENGINE;
use crate::bodies::rma::window::Win;
use crate::call::GATE;
use crate::prelude::*;

/// Runs `attempt` on the window, inside the gate.
#[inline(always)]
fn with_window(win: usize, attempt: impl FnOnce(&Entered<'static>, &Win) -> Option<bool>) -> bool {
    let stay = GATE.enter();
    match (ENGINE.during(&stay).get(), object(&stay, win)) {
        (Some(_), Some(win)) => attempt(&stay, win) == Some(true),
        _ => false,
    }
}

/// The type and the length of `count` elements, which each of `addresses` can hold.
#[inline(always)]
fn elements<const N: usize>(
    stay: &Entered<'static>,
    addresses: [*mut c_void; N],
    (count, datatype): (i64, usize),
) -> Option<(Basic, usize)> {
    let datatype = object::<Datatype>(stay, datatype)?;
    let basic = datatype.as_basic()?;
    let len = Buffer::dense(std::ptr::null(), count.try_into().ok()?, datatype)?.len();
    (!addresses
        .iter()
        .any(|address| Address::may_be_constant(address.cast())))
    .then_some((basic, len))
}

macro_rules! copy {
    ($name:ident, $direction:expr, $entry:ident $(, $request:ident)?) => {
        #[inline(always)]
        pub unsafe fn $name(
            origin: *mut c_void,
            origin_count: i64,
            origin_type: usize,
            rank: i32,
            displacement: isize,
            count: i64,
            datatype: usize,
            win: usize,
            $($request: *mut c_void,)?
            $entry: Entry,
        ) -> bool {
            (origin_count, origin_type) == (count, datatype)
                && with_window(
                    win,
                    #[inline(always)]
                    |stay, win| {
                        let (_, len) = elements(stay, [origin], (count, datatype))?;
                        $((!$request.is_null() && win.admit_complete_request(rank)).then_some(())?;)?
                        // SAFETY: see the parent module. If no request is left, the checked path
                        // copies the same bytes again and reports that.
                        unsafe {
                            win.try_copy($direction, origin.cast(), len, rank, displacement)
                                .then_some(())?;
                            $(store_completed(win.engine(), $request, $entry.abi)?;)?
                        }
                        Some(true)
                    },
                )
        }
    };
}
copy!(mpi_put, Direction::Write, _entry);
copy!(mpi_get, Direction::Read, _entry);
copy!(mpi_rput, Direction::Write, entry, request);
copy!(mpi_rget, Direction::Read, entry, request);

#[inline(always)]
pub unsafe fn mpi_accumulate(
    origin: *mut c_void,
    origin_count: i64,
    origin_type: usize,
    rank: i32,
    displacement: isize,
    count: i64,
    datatype: usize,
    op: usize,
    win: usize,
    _: Entry,
) -> bool {
    (origin_count, origin_type) == (count, datatype)
        && with_window(
            win,
            #[inline(always)]
            |stay, win| {
                let (basic, len) = elements(stay, [origin], (count, datatype))?;
                let op = builtin(stay, op).filter(|&op| op != Builtin::NoOp)?;
                let update = Update::new(op, basic).ok()?;
                // SAFETY: see the parent module.
                Some(unsafe {
                    win.try_update(update, (origin.cast(), None), len, rank, displacement)
                })
            },
        )
}

#[inline(always)]
pub unsafe fn mpi_fetch_and_op(
    origin: *mut c_void,
    result: *mut c_void,
    datatype: usize,
    rank: i32,
    displacement: isize,
    op: usize,
    win: usize,
    _: Entry,
) -> bool {
    with_window(
        win,
        #[inline(always)]
        |stay, win| {
            let op = builtin(stay, op)?;
            let origin = if op == Builtin::NoOp { result } else { origin };
            let (basic, len) = elements(stay, [origin, result], (1, datatype))?;
            let (update, buffers) = (
                Update::new(op, basic).ok()?,
                (origin.cast_const().cast(), Some(result.cast())),
            );
            // SAFETY: see the parent module.
            Some(unsafe { win.try_update(update, buffers, len, rank, displacement) })
        },
    )
}

#[inline(always)]
pub unsafe fn mpi_compare_and_swap(
    origin: *mut c_void,
    compare: *mut c_void,
    result: *mut c_void,
    datatype: usize,
    rank: i32,
    displacement: isize,
    win: usize,
    _: Entry,
) -> bool {
    with_window(
        win,
        #[inline(always)]
        |stay, win| {
            let (basic, len) = elements(stay, [origin, compare, result], (1, datatype))?;
            let update = Update::compare_and_swap(basic).ok()?;
            // SAFETY: see the parent module.
            unsafe {
                let operands = update.join_operands(origin.cast(), compare.cast());
                let buffers = (operands.as_ptr().cast(), Some(result.cast()));
                Some(win.try_update(update, buffers, len, rank, displacement))
            }
        },
    )
}

#[inline(always)]
pub unsafe fn mpi_win_flush(rank: i32, win: usize, _: Entry) -> bool {
    with_window(
        win,
        #[inline(always)]
        |_, win| Some(win.try_flush(rank, Flush::Remote)),
    )
}

#[inline(always)]
pub unsafe fn mpi_win_flush_local(rank: i32, win: usize, _: Entry) -> bool {
    with_window(
        win,
        #[inline(always)]
        |_, win| Some(win.try_flush(rank, Flush::Local)),
    )
}

#[inline(always)]
pub unsafe fn mpi_win_lock(
    lock_type: i32,
    rank: i32,
    asserted: i32,
    win: usize,
    Entry { abi, .. }: Entry,
) -> bool {
    let kind = match i64::from(lock_type) {
        value if value == MPI_LOCK_EXCLUSIVE.of(abi) => LockKind::Exclusive,
        value if value == MPI_LOCK_SHARED.of(abi) => LockKind::Shared,
        _ => return false,
    };
    asserted == 0
        && with_window(
            win,
            #[inline(always)]
            |_, win| Some(win.try_lock(rank, kind)),
        )
}

#[inline(always)]
pub unsafe fn mpi_win_unlock(rank: i32, win: usize, _: Entry) -> bool {
    with_window(
        win,
        #[inline(always)]
        |_, win| Some(win.try_unlock(rank)),
    )
}

#[inline(always)]
pub unsafe fn mpi_win_lock_all(asserted: i32, win: usize, _: Entry) -> bool {
    asserted == 0
        && with_window(
            win,
            #[inline(always)]
            |_, win| Some(win.try_lock_all()),
        )
}

#[inline(always)]
pub unsafe fn mpi_win_unlock_all(win: usize, _: Entry) -> bool {
    with_window(
        win,
        #[inline(always)]
        |_, win| Some(win.try_unlock_all()),
    )
}

#[inline(always)]
pub unsafe fn mpi_win_flush_all(win: usize, _: Entry) -> bool {
    with_window(
        win,
        #[inline(always)]
        |_, win| Some(win.try_flush_all()),
    )
}
