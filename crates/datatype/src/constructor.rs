//! The type constructors (MPI 5.0, 5.1), and the four arrangements that they come down to.

use smallvec::SmallVec;

use crate::error::{ensure, error};
use crate::measures::overflow;
use crate::{Basic, Darray, Datatype, Result, Subarray};

/// How a derived type was made, with the arguments as given. `block` is a block length.
#[derive(Clone, Debug)]
#[rustfmt::skip]
pub enum Constructor {
    Dup(Datatype),
    Contiguous { count: i64, old: Datatype },
    Vector { count: i64, block: i64, stride: i64, old: Datatype },
    Hvector { count: i64, block: i64, stride: i64, old: Datatype },
    Indexed { blocks: Vec<i64>, displacements: Vec<i64>, old: Datatype },
    Hindexed { blocks: Vec<i64>, displacements: Vec<i64>, old: Datatype },
    IndexedBlock { block: i64, displacements: Vec<i64>, old: Datatype },
    HindexedBlock { block: i64, displacements: Vec<i64>, old: Datatype },
    Struct { blocks: Vec<i64>, displacements: Vec<i64>, types: Vec<Datatype> },
    Subarray(Subarray),
    Darray(Box<Darray>),
    Resized { lb: i64, extent: i64, old: Datatype },
    F90Integer { range: i32 },
    /// `None` is `MPI_UNDEFINED`.
    F90Real { precision: Option<i32>, range: Option<i32> },
    F90Complex { precision: Option<i32>, range: Option<i32> },
}

/// What a constructor does with older types.
#[rustfmt::skip]
pub(crate) enum Arrangement<'a> {
    /// The data of another type.
    Same(&'a Datatype),
    /// Nested loops, innermost first, that start at `offset`.
    Loops { offset: i64, loops: Loops, old: &'a Datatype },
    /// Blocks at multiples of `unit` bytes.
    Listed { blocks: Blocks<'a>, displacements: &'a [i64], unit: i64, old: &'a Datatype },
    Fields { blocks: &'a [i64], displacements: &'a [i64], types: &'a [Datatype] },
}

/// The count of each loop, and its stride in bytes.
pub(crate) type Loops = SmallVec<[(i64, i64); 4]>;

#[derive(Clone, Copy)]
pub(crate) enum Blocks<'a> {
    Equal(i64),
    Varied(&'a [i64]),
}

/// One list of the constructors serves both kinds of borrow.
macro_rules! types_of {
    ($constructor:ident, $one:ident $(, $mut:tt)?) => {
        match $constructor {
            Self::Dup(old)
            | Self::Contiguous { old, .. }
            | Self::Vector { old, .. }
            | Self::Hvector { old, .. }
            | Self::Indexed { old, .. }
            | Self::Hindexed { old, .. }
            | Self::IndexedBlock { old, .. }
            | Self::HindexedBlock { old, .. }
            | Self::Subarray(Subarray { old, .. })
            | Self::Resized { old, .. } => std::slice::$one(old),
            Self::Darray(darray) => std::slice::$one(&$($mut)? darray.old),
            Self::Struct { types, .. } => types,
            Self::F90Integer { .. } | Self::F90Real { .. } | Self::F90Complex { .. } => &$($mut)? [],
        }
    };
}

impl Constructor {
    /// Checks the arguments. Distributed arrays and Fortran kinds are defined through another type,
    /// which is returned.
    pub(crate) fn check(&self) -> Result<Option<Datatype>> {
        match self {
            Self::Dup(_) | Self::Resized { .. } => {}
            Self::Contiguous { count, .. } => check_count(*count)?,
            Self::Vector { count, block, .. } | Self::Hvector { count, block, .. } => {
                check_count(*count)?;
                check_block(*block)?;
            }
            Self::Indexed {
                blocks,
                displacements,
                ..
            }
            | Self::Hindexed {
                blocks,
                displacements,
                ..
            } => check_blocks(blocks, displacements.len())?,
            Self::IndexedBlock { block, .. } | Self::HindexedBlock { block, .. } => {
                check_block(*block)?
            }
            Self::Struct {
                blocks,
                displacements,
                types,
            } => {
                check_blocks(blocks, displacements.len())?;
                check_blocks(blocks, types.len())?;
            }
            Self::Subarray(subarray) => subarray.check()?,
            Self::Darray(darray) => return darray.definition().map(Some),
            Self::F90Integer { range } => return Ok(Some(integer_kind(*range)?.into())),
            Self::F90Real { precision, range } => {
                return Ok(Some(real_kind(*precision, *range)?.0.into()));
            }
            Self::F90Complex { precision, range } => {
                return Ok(Some(real_kind(*precision, *range)?.1.into()));
            }
        }
        Ok(None)
    }

    /// `definition` is what [`Self::check`] returned.
    #[rustfmt::skip]
    pub(crate) fn arrangement<'a>(&'a self, definition: &'a Option<Datatype>) -> Result<Arrangement<'a>> {
        use Arrangement::{Fields, Listed, Same};
        use Blocks::{Equal, Varied};
        let listed = |blocks, displacements, unit, old| Listed { blocks, displacements, unit, old };
        let strided = |count, block, stride, old: &'a Datatype| {
            let loops = Loops::from_slice(&[(block, old.extent() as i64), (count, stride)]);
            Arrangement::Loops { offset: 0, loops, old }
        };
        Ok(match self {
            Self::Dup(old) | Self::Resized { old, .. } => Same(old),
            Self::Contiguous { count, old } => strided(1, *count, 0, old),
            Self::Vector { count, block, stride, old } => {
                let stride = stride.checked_mul(old.extent() as i64).ok_or_else(overflow)?;
                strided(*count, *block, stride, old)
            }
            Self::Hvector { count, block, stride, old } => strided(*count, *block, *stride, old),
            Self::Subarray(subarray) => subarray.arrangement(),
            Self::Indexed { blocks, displacements, old } => {
                listed(Varied(blocks), displacements, old.extent() as i64, old)
            }
            Self::Hindexed { blocks, displacements, old } => {
                listed(Varied(blocks), displacements, 1, old)
            }
            Self::IndexedBlock { block, displacements, old } => {
                listed(Equal(*block), displacements, old.extent() as i64, old)
            }
            Self::HindexedBlock { block, displacements, old } => {
                listed(Equal(*block), displacements, 1, old)
            }
            Self::Struct { blocks, displacements, types } => Fields { blocks, displacements, types },
            _ => Same(definition.as_ref().expect("the other constructors have a definition")),
        })
    }

    /// The lower bound and extent that the constructor sets, whatever the data.
    pub(crate) fn explicit_bounds(&self) -> Option<(i64, i64)> {
        match self {
            Self::Resized { lb, extent, .. } => Some((*lb, *extent)),
            Self::Subarray(subarray) => Some((0, subarray.extent()?)),
            _ => None,
        }
    }

    /// The types among the arguments.
    pub fn types(&self) -> &[Datatype] {
        types_of!(self, from_ref)
    }

    pub(crate) fn types_mut(&mut self) -> &mut [Datatype] {
        types_of!(self, from_mut, mut)
    }

    /// Whether this selects a Fortran kind. Such types count as predefined (MPI 5.0, 19.1.9).
    pub fn is_fortran_kind(&self) -> bool {
        matches!(
            self,
            Self::F90Integer { .. } | Self::F90Real { .. } | Self::F90Complex { .. }
        )
    }
}

fn check_count(count: i64) -> Result<()> {
    ensure!(count >= 0, Count, "count = {count} is negative");
    Ok(())
}

fn check_block(block: i64) -> Result<()> {
    ensure!(block >= 0, Arg, "blocklength = {block} is negative");
    Ok(())
}

fn check_blocks(blocks: &[i64], count: usize) -> Result<()> {
    ensure!(
        blocks.len() == count,
        Arg,
        "{} block lengths were given for {count} blocks",
        blocks.len()
    );
    match blocks.iter().position(|&block| block < 0) {
        Some(i) => Err(error!(
            Arg,
            "array_of_blocklengths[{i}] = {} is negative", blocks[i]
        )),
        None => Ok(()),
    }
}

/// Fortran's `selected_int_kind`.
fn integer_kind(range: i32) -> Result<Basic> {
    Ok(match range {
        ..=2 => Basic::Integer1,
        3..=4 => Basic::Integer2,
        5..=9 => Basic::Integer4,
        10..=18 => Basic::Integer8,
        19..=38 => Basic::Integer16,
        _ => {
            return Err(error!(
                Arg,
                "no integer kind has the range r = {range}; the most is 38"
            ));
        }
    })
}

/// Fortran's `selected_real_kind`: the real type and the complex one.
fn real_kind(precision: Option<i32>, range: Option<i32>) -> Result<(Basic, Basic)> {
    ensure!(
        precision.or(range).is_some(),
        Arg,
        "p and r are both MPI_UNDEFINED"
    );
    Ok(match (precision.unwrap_or(0), range.unwrap_or(0)) {
        (..=6, ..=37) => (Basic::Real4, Basic::Complex8),
        (..=15, ..=307) => (Basic::Real8, Basic::Complex16),
        (..=18, ..=4931) => (Basic::LongDouble, Basic::CLongDoubleComplex),
        (..=33, ..=4931) => (Basic::Real16, Basic::Complex32),
        (p, r) => {
            return Err(error!(
                Arg,
                "no real kind has p = {p} and r = {r}; the most are 33 and 4931"
            ));
        }
    })
}
