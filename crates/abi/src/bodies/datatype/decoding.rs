//! The arguments that a datatype was made with (MPI 5.0, 5.1.13).

use weft_datatype::{Constructor, Darray, Subarray};

use super::constructors::{DISTRIBUTIONS, ORDERS};
use crate::prelude::*;

/// A constructor's numbers, sorted into the three arrays that `MPI_Type_get_contents` fills.
#[derive(Default)]
struct Numbers<Array> {
    /// A large-count constructor has its counts and addresses in `large_counts`.
    large: bool,
    integers: Array,
    addresses: Array,
    large_counts: Array,
}

/// An array of which only the length is kept.
#[derive(Default)]
struct Length(usize);

impl Extend<i64> for Length {
    fn extend<I: IntoIterator<Item = i64>>(&mut self, values: I) {
        self.0 += values.into_iter().count();
    }
}

impl<Array: Default + Extend<i64>> Numbers<Array> {
    fn integers(&mut self, values: impl IntoIterator<Item = i32>) -> &mut Self {
        self.integers.extend(values.into_iter().map(i64::from));
        self
    }

    fn counts(&mut self, values: &[i64]) -> &mut Self {
        if self.large {
            &mut self.large_counts
        } else {
            &mut self.integers
        }
        .extend(values.iter().copied());
        self
    }

    fn addresses(&mut self, values: &[i64]) -> &mut Self {
        if self.large {
            &mut self.large_counts
        } else {
            &mut self.addresses
        }
        .extend(values.iter().copied());
        self
    }

    fn of(call: &Call, datatype: &Datatype) -> Result<Self> {
        let mut numbers = Self {
            large: datatype.has_large_counts(),
            ..Self::default()
        };
        if numbers.large && !call.is_large() {
            return Err(error!(
                Type,
                "a large-count constructor made the datatype, so use the _c form of this call"
            ));
        }
        if let Some(constructor) = datatype.constructor() {
            numbers.add(call, constructor);
        }
        Ok(numbers)
    }

    fn add(&mut self, call: &Call, constructor: &Constructor) -> &mut Self {
        use Constructor as C;
        let or = |value: &Option<i32>, default| value.unwrap_or(call.value(default));
        match constructor {
            C::Dup(_) => self,
            C::Contiguous { count, .. } => self.counts(&[*count]),
            C::Vector {
                count,
                block,
                stride,
                ..
            } => self.counts(&[*count, *block, *stride]),
            C::Hvector {
                count,
                block,
                stride,
                ..
            } => self.counts(&[*count, *block]).addresses(&[*stride]),
            C::Indexed {
                blocks,
                displacements,
                ..
            } => self
                .counts(&[blocks.len() as i64])
                .counts(blocks)
                .counts(displacements),
            C::Hindexed {
                blocks,
                displacements,
                ..
            }
            | C::Struct {
                blocks,
                displacements,
                ..
            } => self
                .counts(&[blocks.len() as i64])
                .counts(blocks)
                .addresses(displacements),
            C::IndexedBlock {
                block,
                displacements,
                ..
            } => self
                .counts(&[displacements.len() as i64, *block])
                .counts(displacements),
            C::HindexedBlock {
                block,
                displacements,
                ..
            } => self
                .counts(&[displacements.len() as i64, *block])
                .addresses(displacements),
            C::Subarray(Subarray {
                sizes,
                subsizes,
                starts,
                order,
                ..
            }) => {
                self.integers([sizes.len() as i32])
                    .counts(sizes)
                    .counts(subsizes)
                    .counts(starts);
                self.integers([value_of(call, &ORDERS, order)])
            }
            C::Darray(darray) => {
                let Darray {
                    size,
                    rank,
                    gsizes,
                    distributions,
                    dargs,
                    psizes,
                    order,
                    ..
                } = &**darray;
                self.integers([*size, *rank, gsizes.len() as i32])
                    .counts(gsizes);
                self.integers(
                    distributions
                        .iter()
                        .map(|each| value_of(call, &DISTRIBUTIONS, each)),
                );
                self.integers(dargs.iter().map(|darg| or(darg, MPI_DISTRIBUTE_DFLT_DARG)));
                self.integers(psizes.iter().copied())
                    .integers([value_of(call, &ORDERS, order)])
            }
            C::Resized { lb, extent, .. } => self.addresses(&[*lb, *extent]),
            C::F90Integer { range } => self.integers([*range]),
            C::F90Real { precision, range } | C::F90Complex { precision, range } => {
                self.integers([or(precision, MPI_UNDEFINED), or(range, MPI_UNDEFINED)])
            }
        }
    }
}

fn value_of<T: PartialEq>(call: &Call, names: &[(&Constant, T)], meaning: &T) -> i32 {
    let named = names.iter().find(|name| name.1 == *meaning);
    call.value(named.expect("every meaning has a constant").0)
}

fn combiner(constructor: &Constructor) -> &'static Constant {
    match constructor {
        Constructor::Dup(_) => MPI_COMBINER_DUP,
        Constructor::Contiguous { .. } => MPI_COMBINER_CONTIGUOUS,
        Constructor::Vector { .. } => MPI_COMBINER_VECTOR,
        Constructor::Hvector { .. } => MPI_COMBINER_HVECTOR,
        Constructor::Indexed { .. } => MPI_COMBINER_INDEXED,
        Constructor::Hindexed { .. } => MPI_COMBINER_HINDEXED,
        Constructor::IndexedBlock { .. } => MPI_COMBINER_INDEXED_BLOCK,
        Constructor::HindexedBlock { .. } => MPI_COMBINER_HINDEXED_BLOCK,
        Constructor::Struct { .. } => MPI_COMBINER_STRUCT,
        Constructor::Subarray(_) => MPI_COMBINER_SUBARRAY,
        Constructor::Darray(_) => MPI_COMBINER_DARRAY,
        Constructor::Resized { .. } => MPI_COMBINER_RESIZED,
        Constructor::F90Integer { .. } => MPI_COMBINER_F90_INTEGER,
        Constructor::F90Real { .. } => MPI_COMBINER_F90_REAL,
        Constructor::F90Complex { .. } => MPI_COMBINER_F90_COMPLEX,
    }
}

pub fn envelope(
    call: &Call,
    datatype: &Datatype,
) -> Result<(usize, usize, usize, usize, &'static Constant)> {
    let Numbers {
        integers: Length(integers),
        addresses: Length(addresses),
        large_counts: Length(large_counts),
        ..
    } = Numbers::of(call, datatype)?;
    let constructor = datatype.constructor();
    let types = constructor.map_or(0, |constructor| constructor.types().len());
    let combiner = constructor.map_or(MPI_COMBINER_NAMED, combiner);
    Ok((integers, addresses, large_counts, types, combiner))
}

#[allow(clippy::too_many_arguments, reason = "the standard's parameters")]
pub fn contents(
    call: &Call,
    datatype: &Handle<Datatype>,
    max_integers: Int,
    max_addresses: Int,
    max_large_counts: Int,
    max_datatypes: Int,
    integers: Ints,
    addresses: Ints,
    large_counts: Ints,
    datatypes: Handles<Datatype>,
) -> Result<()> {
    let Some(constructor) = datatype.get()?.constructor() else {
        return Err(error!(
            Type,
            "{datatype} is a named type, which has no contents"
        ));
    };
    let numbers = Numbers::<Vec<i64>>::of(call, datatype.get()?)?;
    let require_room = |room: Int, needed: usize| match room.get::<usize>()? < needed {
        true => Err(error!(Arg, "{room} is too few: the datatype has {needed}")),
        false => Ok(()),
    };
    require_room(max_integers, numbers.integers.len())?;
    require_room(max_addresses, numbers.addresses.len())?;
    require_room(max_large_counts, numbers.large_counts.len())?;
    require_room(max_datatypes, constructor.types().len())?;
    integers.write(numbers.integers)?;
    addresses.write(numbers.addresses)?;
    large_counts.write(numbers.large_counts)?;
    datatypes.write(constructor.types().iter().cloned())
}
