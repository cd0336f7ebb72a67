//! Subarrays and distributed arrays (MPI 5.0, 5.1.3 and 5.1.4).

use crate::constructor::{Arrangement, Loops};
use crate::error::ensure;
use crate::measures::overflow;
use crate::{Constructor, Datatype, Result};

/// Which dimension of an array varies fastest: the last in C, the first in Fortran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    C,
    Fortran,
}

#[derive(Clone, Debug)]
pub struct Subarray {
    pub sizes: Vec<i64>,
    pub subsizes: Vec<i64>,
    pub starts: Vec<i64>,
    pub order: Order,
    pub old: Datatype,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Block,
    Cyclic,
    None,
}

/// The share of process `rank` in an array spread over a row-major grid of `size` processes.
#[derive(Clone, Debug)]
pub struct Darray {
    pub size: i32,
    pub rank: i32,
    pub gsizes: Vec<i64>,
    pub distributions: Vec<Distribution>,
    /// Block lengths. `None` is `MPI_DISTRIBUTE_DFLT_DARG`.
    pub dargs: Vec<Option<i32>>,
    pub psizes: Vec<i32>,
    pub order: Order,
    pub old: Datatype,
}

impl Order {
    fn fastest_first(self, dimensions: usize) -> impl Iterator<Item = usize> {
        (0..dimensions).map(move |i| match self {
            Order::C => dimensions - 1 - i,
            Order::Fortran => i,
        })
    }
}

impl Subarray {
    pub(crate) fn check(&self) -> Result<()> {
        check_dimensions(self.sizes.len(), &[self.subsizes.len(), self.starts.len()])?;
        for i in 0..self.sizes.len() {
            let (size, subsize, start) = (self.sizes[i], self.subsizes[i], self.starts[i]);
            ensure!(size >= 0, Arg, "array_of_sizes[{i}] = {size} is negative");
            ensure!(
                (0..=size).contains(&subsize),
                Arg,
                "array_of_subsizes[{i}] = {subsize} is not in 0 to {size}"
            );
            let room = size - subsize;
            ensure!(
                (0..=room).contains(&start),
                Arg,
                "array_of_starts[{i}] = {start} is not in 0 to {room}"
            );
        }
        self.extent().map(drop).ok_or_else(overflow)
    }

    /// That of the whole array, or `None` if it or a slice of it overflows.
    pub(crate) fn extent(&self) -> Option<i64> {
        let mut dimensions = self.order.fastest_first(self.sizes.len());
        dimensions.try_fold(self.old.extent() as i64, |bytes, i| {
            bytes.checked_mul(self.sizes[i])
        })
    }

    /// The arguments must have been checked.
    pub(crate) fn arrangement(&self) -> Arrangement<'_> {
        let (mut offset, mut loops, mut stride) = (0i64, Loops::new(), self.old.extent() as i64);
        for i in self.order.fastest_first(self.sizes.len()) {
            // This can pass the extent only if nothing is selected.
            offset = offset.wrapping_add(self.starts[i] * stride);
            loops.push((self.subsizes[i], stride));
            stride *= self.sizes[i];
        }
        Arrangement::Loops {
            offset,
            loops,
            old: &self.old,
        }
    }
}

impl Darray {
    pub(crate) fn definition(&self) -> Result<Datatype> {
        let Self {
            size, rank, psizes, ..
        } = self;
        check_dimensions(
            self.gsizes.len(),
            &[self.distributions.len(), self.dargs.len(), psizes.len()],
        )?;
        let grid = psizes
            .iter()
            .try_fold(1i32, |product, &p| product.checked_mul(p).filter(|_| p > 0));
        ensure!(
            grid == Some(*size),
            Arg,
            "array_of_psizes = {psizes:?} is not a grid of size = {size} processes"
        );
        ensure!(
            (0..*size).contains(rank),
            Arg,
            "rank = {rank} is not in 0 to {}",
            size - 1
        );

        let mut selection = Selection::new(&self.old);
        for i in self.order.fastest_first(psizes.len()) {
            let coordinate = rank / psizes[i + 1..].iter().product::<i32>() % psizes[i];
            let (length, block) = (self.gsizes[i], self.block_length(i)?);
            let start = block.saturating_mul(coordinate.into()).min(length);
            let cycle = block.saturating_mul(psizes[i].into());
            let chosen = selection.cyclic_slices(length - start, block, cycle)?;
            selection.add_dimension(length, start, chosen)?;
        }
        selection.finish()
    }

    /// Every distribution is a cyclic one with this block length.
    fn block_length(&self, i: usize) -> Result<i64> {
        let (length, processes) = (self.gsizes[i], self.psizes[i]);
        ensure!(
            length > 0,
            Arg,
            "array_of_gsizes[{i}] = {length} is not positive"
        );
        let even_share = (length - 1) / i64::from(processes) + 1;
        let (least, default) = match self.distributions[i] {
            Distribution::None => return Ok(length),
            Distribution::Block => (even_share, even_share),
            Distribution::Cyclic => (1, 1),
        };
        let block = self.dargs[i].map_or(default, i64::from);
        ensure!(
            block >= least,
            Arg,
            "array_of_dargs[{i}] = {block} is below {least}"
        );
        Ok(block)
    }
}

fn check_dimensions(dimensions: usize, other_lengths: &[usize]) -> Result<()> {
    ensure!(
        dimensions > 0,
        Arg,
        "ndims = 0, but an array needs a dimension"
    );
    let agree = other_lengths.iter().all(|&length| length == dimensions);
    ensure!(
        agree,
        Arg,
        "the arguments do not all have {dimensions} dimensions"
    );
    Ok(())
}

/// The elements chosen from the dimensions seen so far, which make one slice of the next.
struct Selection {
    chosen: Datatype,
    offset: i64,
    slice_bytes: i64,
}

impl Selection {
    fn new(element: &Datatype) -> Self {
        Self {
            chosen: element.clone(),
            offset: 0,
            slice_bytes: element.extent() as i64,
        }
    }

    fn bytes(&self, slices: i64) -> Result<i64> {
        self.slice_bytes.checked_mul(slices).ok_or_else(overflow)
    }

    fn slices(&self, count: i64) -> Result<Datatype> {
        spaced(count, self.slice_bytes, self.chosen.clone())
    }

    /// Of `length` slices, the first `block` in every `cycle`.
    fn cyclic_slices(&self, length: i64, block: i64, cycle: i64) -> Result<Datatype> {
        if length <= cycle {
            return self.slices(block.min(length));
        }
        let whole_blocks = (length - block) / cycle + 1;
        let whole = spaced(whole_blocks, self.bytes(cycle)?, self.slices(block)?)?;
        let rest_start = whole_blocks.saturating_mul(cycle);
        if rest_start >= length {
            return Ok(whole);
        }
        Datatype::new(Constructor::Struct {
            blocks: vec![1, 1],
            displacements: vec![0, self.bytes(rest_start)?],
            types: vec![whole, self.slices(length - rest_start)?],
        })
    }

    fn add_dimension(&mut self, length: i64, start: i64, chosen: Datatype) -> Result<()> {
        self.offset = self
            .offset
            .checked_add(self.bytes(start)?)
            .ok_or_else(overflow)?;
        self.slice_bytes = self.bytes(length)?;
        self.chosen = chosen;
        Ok(())
    }

    fn finish(self) -> Result<Datatype> {
        let displacements = vec![self.offset];
        let old = Datatype::new(Constructor::HindexedBlock {
            block: 1,
            displacements,
            old: self.chosen,
        })?;
        Datatype::new(Constructor::Resized {
            lb: 0,
            extent: self.slice_bytes,
            old,
        })
    }
}

fn spaced(count: i64, stride: i64, old: Datatype) -> Result<Datatype> {
    if count == 1 {
        return Ok(old);
    }
    Datatype::new(Constructor::Hvector {
        count,
        block: 1,
        stride,
        old,
    })
}
