//! The ways in which arguments describe a buffer's blocks, `number` of them.

use weft_core::coll::{Blocks, Counted};

use super::form::Form;
use crate::prelude::*;

#[inline(always)]
pub fn single(address: Address, count: Int, datatype: &Handle<Datatype>) -> Result<Buffer> {
    address.buffer(count.get()?, datatype.get()?)
}

/// Equal blocks, one after another.
#[inline(always)]
pub fn even(
    address: Address,
    count: Int,
    datatype: &Handle<Datatype>,
    number: u32,
) -> Result<Blocks> {
    let datatype = datatype.get()?;
    let first = address.buffer(if number > 0 { count.get()? } else { 0 }, datatype)?;
    let stride = count.get::<isize>()?.checked_mul(datatype.extent());
    let fits = |bytes: isize| bytes.checked_mul(number as isize).is_some();
    match stride {
        Some(stride) if fits(stride) && fits(first.len() as isize) => {
            Ok(Blocks::Even { first, stride })
        }
        _ => Err(error!(
            Count,
            "{number} blocks of {count} elements overflow 63 bits"
        )),
    }
}

/// The `v` form, whose displacements count extents.
#[inline(always)]
pub fn varying<F: Form>(
    address: Address,
    counts: Ints,
    displacements: Ints,
    datatype: &Handle<Datatype>,
    number: u32,
) -> Result<Blocks> {
    let datatype = datatype.get()?;
    if F::ENDS_IN_THE_CALL
        && !Address::may_be_constant(address.pointer)
        && let Some(element) = Buffer::dense(address.pointer, 1, datatype)
        && let Some(start) = element.contiguous()
        && let Some(counts) = counts.narrow(number as usize)?
        && let Some(displacements) = displacements.narrow(number as usize)?
        // SAFETY: the arrays last as long as the call.
        && let Some(blocks) = unsafe { Counted::new(start, element.len(), counts, displacements) }
    {
        return Ok(Blocks::Counted(blocks));
    }
    listed(
        counts,
        displacements,
        number,
        #[inline(always)]
        |_, count, displacement| {
            let bytes = displacement.checked_mul(datatype.extent());
            let bytes = bytes
                .ok_or_else(|| error!(Arg, "the displacement {displacement} overflows 63 bits"))?;
            displaced(address, bytes).buffer(count, datatype)
        },
    )
}

/// The `w` form, which has a type for each block and displacements in bytes.
#[inline]
pub fn typed(
    address: Address,
    counts: Ints,
    displacements: Ints,
    datatypes: &Handles<Datatype>,
    number: u32,
) -> Result<Blocks> {
    listed(
        counts,
        displacements,
        number,
        |index, count, bytes| match count {
            // Programs leave the types of empty blocks null.
            0 => Ok(Buffer::bytes(address.pointer, 0)),
            _ => displaced(address, bytes).buffer(count, datatypes.at(index)?.get()?),
        },
    )
}

#[inline(always)]
fn listed(
    counts: Ints,
    displacements: Ints,
    number: u32,
    block: impl Fn(usize, usize, isize) -> Result<Buffer>,
) -> Result<Blocks> {
    let number = number as usize;
    let mut blocks = Vec::with_capacity(number);
    for (index, (count, displacement)) in counts
        .iter(number)?
        .zip(displacements.iter(number)?)
        .enumerate()
    {
        blocks.push(block(index, count?, displacement?)?);
    }
    Ok(Blocks::Listed(blocks))
}

#[inline(always)]
fn displaced(mut address: Address, bytes: isize) -> Address {
    if !address.is_in_place() {
        address.pointer = address.pointer.wrapping_offset(bytes);
    }
    address
}
