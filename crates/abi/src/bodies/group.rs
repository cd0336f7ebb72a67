//! Groups (MPI 5.0, 7.3).

use weft_core::{Likeness, RankRange};

use crate::prelude::*;

/// Whether a constructor keeps the ranks that it is given, or all others.
#[derive(Clone, Copy)]
pub enum Selection {
    Include,
    Exclude,
}

pub fn size(_: &Call, group: &Group) -> Result<u32> {
    Ok(group.size())
}

pub fn rank(call: &Call, group: &Group) -> Result<Option<u32>> {
    Ok(group.rank_of(call.engine().me()))
}

pub fn translate_ranks(
    call: &Call,
    from: &Group,
    count: usize,
    ranks: Ints,
    to: &Group,
    out: Ints,
) -> Result<()> {
    let null = call.value(MPI_PROC_NULL);
    let translate = |rank| -> Result<_> {
        if rank == null {
            return Ok(Some(null));
        }
        let process = from.process(from.check_rank("an element of ranks1", rank)?);
        Ok(to.rank_of(process).map(|rank| rank as i32))
    };
    let mut ranks = ranks.iter(count)?.enumerate();
    ranks.try_for_each(|(index, rank)| out.set(index, translate(rank?)?))
}

pub fn constant_of(likeness: Likeness) -> &'static Constant {
    match likeness {
        Likeness::Identical => MPI_IDENT,
        Likeness::Congruent => MPI_CONGRUENT,
        Likeness::Similar => MPI_SIMILAR,
        Likeness::Unequal => MPI_UNEQUAL,
    }
}

pub fn compare(_: &Call, first: &Group, second: &Group) -> Result<&'static Constant> {
    Ok(constant_of(first.compare(second)))
}

pub fn union(_: &Call, first: &Group, second: &Group) -> Result<Group> {
    Ok(first.union(second))
}

pub fn intersection(_: &Call, first: &Group, second: &Group) -> Result<Group> {
    Ok(first.intersection(second))
}

pub fn difference(_: &Call, first: &Group, second: &Group) -> Result<Group> {
    Ok(first.difference(second))
}

/// No rank may be named twice, so a longer list is refused before it is read.
fn at_most_size(count: Int, group: &Group) -> Result<usize> {
    match count.get()? {
        len if len <= group.size() as usize => Ok(len),
        _ => Err(error!(
            Arg,
            "{count} is more than the group's {} members",
            group.size()
        )),
    }
}

pub fn select(
    _: &Call,
    selection: Selection,
    group: &Group,
    count: Int,
    ranks: Ints,
) -> Result<Group> {
    let ranks = ranks.to_vec(at_most_size(count, group)?)?;
    match selection {
        Selection::Include => group.include(&ranks),
        Selection::Exclude => group.exclude(&ranks),
    }
}

pub fn select_ranges(
    _: &Call,
    selection: Selection,
    group: &Group,
    count: Int,
    ranges: Ints,
) -> Result<Group> {
    let numbers = ranges.to_vec(3 * at_most_size(count, group)?)?;
    let ranges: &[RankRange] = numbers.as_chunks().0;
    match selection {
        Selection::Include => group.include_ranges(ranges),
        Selection::Exclude => group.exclude_ranges(ranges),
    }
}

pub fn free(_: &Call, group: HandlePlace<Group>) -> Result<()> {
    group.free().map(drop)
}
