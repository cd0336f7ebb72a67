//! Put, get and the accumulates, in their plain and request forms (MPI 5.0, 12.3).
//!
//! One body serves both forms: it starts the operation, and its result type finishes the call.

#![expect(clippy::too_many_arguments, reason = "the procedures' own")]

use weft_core::{Issued, Place, Update};
use weft_datatype::{Basic, Builtin};

use super::window::Win;
use crate::prelude::*;

/// What a call returns.
pub trait Form: Sized {
    fn check_epoch(win: &Win) -> Result<()>;

    /// `rank` matters only if the operation is not complete.
    fn finish(win: &Win, rank: u32, issued: Issued) -> Result<Self>;
}

impl Form for () {
    #[inline(always)]
    fn check_epoch(_: &Win) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn finish(win: &Win, rank: u32, issued: Issued) -> Result<()> {
        if issued == Issued::Congested {
            let_target_catch_up(win, rank)
        } else {
            Ok(())
        }
    }
}

#[cold]
fn let_target_catch_up(win: &Win, rank: u32) -> Result<()> {
    win.engine().block_on(Rc::clone(win).await_buffers(rank))
}

impl Form for RequestId {
    fn check_epoch(win: &Win) -> Result<()> {
        win.require_passive_epoch()
    }

    fn finish(win: &Win, rank: u32, issued: Issued) -> Result<Self> {
        win.count_poll();
        match issued {
            Issued::Complete => win.engine().completed_request(),
            Issued::Pending | Issued::Congested => {
                win.comm().spawn(Rc::clone(win).await_buffers(rank))
            }
        }
    }
}

/// Checks the target's side, and runs `start` unless that is `MPI_PROC_NULL`.
#[inline(always)]
fn issue<F: Form>(
    win: &Win,
    (rank, displacement, count, datatype): (Int, isize, usize, &Datatype),
    start: impl FnOnce(Place) -> Result<Issued>,
) -> Result<F> {
    let layout = Buffer::new(std::ptr::null(), count, datatype)?;
    let Some(rank) = rank.rank_or_null(win.group().size())? else {
        return F::finish(win, 0, Issued::Complete);
    };
    F::check_epoch(win)?;
    F::finish(
        win,
        rank,
        start(Place {
            rank,
            displacement,
            layout,
        })?,
    )
}

pub fn put<F: Form>(
    _: &Call,
    origin: Address,
    origin_count: usize,
    origin_type: &Datatype,
    rank: Int,
    displacement: isize,
    count: usize,
    datatype: &Datatype,
    win: &Win,
) -> Result<F> {
    let origin = origin.buffer(origin_count, origin_type)?;
    // SAFETY: the program lends the buffer until it completes the operation.
    issue(win, (rank, displacement, count, datatype), |place| unsafe {
        win.put(origin, place)
    })
}

pub fn get<F: Form>(
    _: &Call,
    origin: Address,
    origin_count: usize,
    origin_type: &Datatype,
    rank: Int,
    displacement: isize,
    count: usize,
    datatype: &Datatype,
    win: &Win,
) -> Result<F> {
    let origin = origin.buffer(origin_count, origin_type)?;
    // SAFETY: the program lends the buffer until it completes the operation.
    issue(win, (rank, displacement, count, datatype), |place| unsafe {
        win.get(origin, place)
    })
}

#[inline(always)]
fn builtin(op: &Op) -> Result<Builtin> {
    match op {
        Op::Builtin(builtin) => Ok(*builtin),
        Op::User { .. } => Err(error!(
            Op,
            "op is user-defined, and accumulates take only predefined ones"
        )),
    }
}

/// The one predefined type that all sides of an accumulate are made of (MPI 5.0, 12.3.4).
fn element_of(op: Builtin, sides: &[(&str, usize, &Datatype)]) -> Result<Basic> {
    let mut common: Option<Basic> = None;
    let has_data =
        |(_, count, datatype): &&(_, usize, &Datatype)| *count > 0 && datatype.size() > 0;
    for (side, _, datatype) in sides.iter().filter(has_data) {
        let Some(basic) = datatype.base() else {
            return Err(error!(
                Type,
                "{side}_datatype is made of more than one predefined type"
            ));
        };
        let expected = *common.get_or_insert(basic);
        if basic != expected {
            let (found, expected) = (basic.name(), expected.name());
            return Err(error!(
                Type,
                "{side}_datatype is made of {found}, and the target's of {expected}"
            ));
        }
    }
    // With no data at all, programs pass MPI_BYTE whatever the operation, so any type that suits will do.
    let suitable = || Basic::ALL.iter().copied().find(|&it| op.applies_to(it));
    Ok(common.or_else(suitable).unwrap_or(Basic::Int))
}

pub fn accumulate<F: Form>(
    _: &Call,
    origin: Address,
    origin_count: usize,
    origin_type: &Datatype,
    rank: Int,
    displacement: isize,
    count: usize,
    datatype: &Datatype,
    op: &Op,
    win: &Win,
) -> Result<F> {
    let op = builtin(op)?;
    if op == Builtin::NoOp {
        return Err(error!(
            Op,
            "op = MPI_NO_OP is only for the calls that fetch"
        ));
    }
    let update = Update::new(
        op,
        element_of(
            op,
            &[
                ("target", count, datatype),
                ("origin", origin_count, origin_type),
            ],
        )?,
    )?;
    let operands = origin.buffer(origin_count, origin_type)?;
    // SAFETY: the program lends the buffer until it completes the operation.
    issue(win, (rank, displacement, count, datatype), |place| unsafe {
        win.accumulate(update, operands, None, place)
    })
}

/// With `MPI_NO_OP` the origin's arguments are ignored.
const NO_OPERANDS: Buffer = Buffer::bytes(std::ptr::null(), 0);

pub fn get_accumulate<F: Form>(
    _: &Call,
    origin: Address,
    origin_count: Int,
    origin_type: &Handle<Datatype>,
    result: Address,
    result_count: usize,
    result_type: &Datatype,
    rank: Int,
    displacement: isize,
    count: usize,
    datatype: &Datatype,
    op: &Op,
    win: &Win,
) -> Result<F> {
    let op = builtin(op)?;
    let (operands, origin_type) = match op {
        Builtin::NoOp => (NO_OPERANDS, datatype),
        _ => (
            origin.buffer(origin_count.get()?, origin_type.get()?)?,
            origin_type.get()?,
        ),
    };
    let sides = [
        ("target", count, datatype),
        ("origin", operands.len(), origin_type),
        ("result", result_count, result_type),
    ];
    let update = Update::new(op, element_of(op, &sides)?)?;
    let result = Some(result.buffer(result_count, result_type)?);
    // SAFETY: the program lends the buffers until it completes the operation.
    issue(win, (rank, displacement, count, datatype), |place| unsafe {
        win.accumulate(update, operands, result, place)
    })
}

#[inline(always)]
fn predefined(datatype: &Datatype) -> Result<Basic> {
    let basic = datatype.as_basic().or_else(|| datatype.predefined());
    basic.ok_or_else(|| {
        error!(
            Type,
            "datatype is derived, and this call takes only predefined types"
        )
    })
}

pub fn fetch_and_op(
    _: &Call,
    origin: Address,
    result: Address,
    datatype: &Datatype,
    rank: Int,
    displacement: isize,
    op: &Op,
    win: &Win,
) -> Result<()> {
    let op = builtin(op)?;
    let update = Update::new(op, predefined(datatype)?)?;
    let operands = if op == Builtin::NoOp {
        NO_OPERANDS
    } else {
        origin.buffer(1, datatype)?
    };
    let result = Some(result.buffer(1, datatype)?);
    // SAFETY: the program lends the buffers until it completes the operation.
    issue(win, (rank, displacement, 1, datatype), |place| unsafe {
        win.accumulate(update, operands, result, place)
    })
}

pub fn compare_and_swap(
    _: &Call,
    origin: Address,
    compare: Address,
    result: Address,
    datatype: &Datatype,
    rank: Int,
    displacement: isize,
    win: &Win,
) -> Result<()> {
    let update = Update::compare_and_swap(predefined(datatype)?)?;
    for address in [origin, compare, result] {
        address.buffer(1, datatype)?;
    }
    let operands = [origin.pointer.cast_const(), compare.pointer];
    // SAFETY: the program lends the three elements until it completes the operation.
    issue(win, (rank, displacement, 1, datatype), |place| unsafe {
        win.compare_and_swap(update, operands, result.pointer, place)
    })
}
