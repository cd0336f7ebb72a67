//! The type constructors (MPI 5.0, 5.1.2 to 5.1.4, 5.1.7 and 5.1.10).

use weft_datatype::{Constructor, Darray, Distribution, Order, Subarray};

use crate::prelude::*;

pub(super) const ORDERS: [(&Constant, Order); 2] =
    [(MPI_ORDER_C, Order::C), (MPI_ORDER_FORTRAN, Order::Fortran)];

pub(super) const DISTRIBUTIONS: [(&Constant, Distribution); 3] = [
    (MPI_DISTRIBUTE_BLOCK, Distribution::Block),
    (MPI_DISTRIBUTE_CYCLIC, Distribution::Cyclic),
    (MPI_DISTRIBUTE_NONE, Distribution::None),
];

fn make(call: &Call, constructor: Constructor) -> Result<Datatype> {
    Ok(Datatype::with_count_width(constructor, call.is_large())?)
}

pub fn dup(call: &Call, old: &Handle<Datatype>) -> Result<RawHandle> {
    attribute::duplicate(call, old, make(call, Constructor::Dup(old.get()?.clone()))?)
}

pub fn contiguous(call: &Call, count: i64, old: &Datatype) -> Result<Datatype> {
    make(
        call,
        Constructor::Contiguous {
            count,
            old: old.clone(),
        },
    )
}

pub fn vector(
    call: &Call,
    count: i64,
    block: i64,
    stride: i64,
    old: &Datatype,
) -> Result<Datatype> {
    make(
        call,
        Constructor::Vector {
            count,
            block,
            stride,
            old: old.clone(),
        },
    )
}

pub fn hvector(
    call: &Call,
    count: i64,
    block: i64,
    stride: i64,
    old: &Datatype,
) -> Result<Datatype> {
    make(
        call,
        Constructor::Hvector {
            count,
            block,
            stride,
            old: old.clone(),
        },
    )
}

pub fn indexed(
    call: &Call,
    count: usize,
    blocks: Ints,
    displacements: Ints,
    old: &Datatype,
) -> Result<Datatype> {
    let (blocks, displacements) = (blocks.widened(count)?, displacements.widened(count)?);
    make(
        call,
        Constructor::Indexed {
            blocks,
            displacements,
            old: old.clone(),
        },
    )
}

pub fn hindexed(
    call: &Call,
    count: usize,
    blocks: Ints,
    displacements: Ints,
    old: &Datatype,
) -> Result<Datatype> {
    let (blocks, displacements) = (blocks.widened(count)?, displacements.widened(count)?);
    make(
        call,
        Constructor::Hindexed {
            blocks,
            displacements,
            old: old.clone(),
        },
    )
}

pub fn indexed_block(
    call: &Call,
    count: usize,
    block: i64,
    displacements: Ints,
    old: &Datatype,
) -> Result<Datatype> {
    let displacements = displacements.widened(count)?;
    make(
        call,
        Constructor::IndexedBlock {
            block,
            displacements,
            old: old.clone(),
        },
    )
}

pub fn hindexed_block(
    call: &Call,
    count: usize,
    block: i64,
    displacements: Ints,
    old: &Datatype,
) -> Result<Datatype> {
    let displacements = displacements.widened(count)?;
    make(
        call,
        Constructor::HindexedBlock {
            block,
            displacements,
            old: old.clone(),
        },
    )
}

pub fn structure(
    call: &Call,
    count: usize,
    blocks: Ints,
    displacements: Ints,
    types: Handles<Datatype>,
) -> Result<Datatype> {
    let (blocks, displacements) = (blocks.widened(count)?, displacements.widened(count)?);
    make(
        call,
        Constructor::Struct {
            blocks,
            displacements,
            types: types.to_vec(count)?,
        },
    )
}

pub fn resized(call: &Call, old: &Datatype, lb: i64, extent: i64) -> Result<Datatype> {
    make(
        call,
        Constructor::Resized {
            lb,
            extent,
            old: old.clone(),
        },
    )
}

pub fn subarray(
    call: &Call,
    dimensions: usize,
    sizes: Ints,
    subsizes: Ints,
    starts: Ints,
    order: Int,
    old: &Datatype,
) -> Result<Datatype> {
    let subarray = Subarray {
        sizes: sizes.widened(dimensions)?,
        subsizes: subsizes.widened(dimensions)?,
        starts: starts.widened(dimensions)?,
        order: order_of(order)?,
        old: old.clone(),
    };
    make(call, Constructor::Subarray(subarray))
}

#[allow(clippy::too_many_arguments, reason = "the standard's parameters")]
pub fn darray(
    call: &Call,
    size: i32,
    rank: i32,
    dimensions: usize,
    gsizes: Ints,
    distributions: Ints,
    dargs: Ints,
    psizes: Ints,
    order: Int,
    old: &Datatype,
) -> Result<Datatype> {
    let distribution = |(i, value): (usize, i32)| {
        let named = DISTRIBUTIONS
            .iter()
            .find(|(constant, _)| call.value(constant) == value);
        let refusal = || {
            error!(
                Arg,
                "array_of_distribs[{i}] = {value} is not an MPI_DISTRIBUTE_ constant"
            )
        };
        named.map(|pair| pair.1).ok_or_else(refusal)
    };
    let darg = |darg| (darg != call.value(MPI_DISTRIBUTE_DFLT_DARG)).then_some(darg);
    let distributions = distributions.to_vec(dimensions)?.into_iter().enumerate();
    let darray = Darray {
        size,
        rank,
        gsizes: gsizes.widened(dimensions)?,
        distributions: distributions.map(distribution).collect::<Result<_>>()?,
        dargs: dargs.to_vec(dimensions)?.into_iter().map(darg).collect(),
        psizes: psizes.to_vec(dimensions)?,
        order: order_of(order)?,
        old: old.clone(),
    };
    make(call, Constructor::Darray(Box::new(darray)))
}

fn order_of(order: Int) -> Result<Order> {
    let named = ORDERS.iter().find(|(constant, _)| order.is(constant));
    named
        .map(|pair| pair.1)
        .ok_or_else(|| error!(Arg, "{order} is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN"))
}
