//! Cartesian grids, numbered in row-major order (MPI 5.0, 8.5.1 and 8.5.5 to 8.5.7).

use super::Neighbors;
use crate::{Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    pub len: u32,
    pub periodic: bool,
}

impl Dimension {
    /// The place of `coordinate` in this dimension, unless it lies beyond a closed end.
    fn wrap(self, coordinate: i64) -> Option<u32> {
        let len = i64::from(self.len);
        match (0..len).contains(&coordinate) {
            true => Some(coordinate as u32),
            false => self.periodic.then(|| coordinate.rem_euclid(len) as u32),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Cartesian {
    dimensions: Box<[Dimension]>,
    /// The distance in ranks between neighbours along each dimension.
    strides: Box<[u32]>,
}

impl Cartesian {
    /// Checks the user's description of a grid that must fit in `available` ranks.
    pub fn new(dims: &[i32], periods: &[i32], available: u32) -> Result<Self> {
        if let Some((index, len)) = dims.iter().enumerate().find(|(_, len)| **len <= 0) {
            return Err(error!(Dims, "dims[{index}] = {len} is not positive"));
        }
        let size = dims
            .iter()
            .try_fold(1u32, |size, &len| size.checked_mul(len as u32));
        if size.is_none_or(|size| size > available) {
            return Err(error!(
                Arg,
                "dims = {dims:?} needs more than the {available} ranks of comm"
            ));
        }
        let dimension = |(&len, &period)| Dimension {
            len: len as u32,
            periodic: period != 0,
        };
        Ok(Self::of(dims.iter().zip(periods).map(dimension).collect()))
    }

    fn of(dimensions: Box<[Dimension]>) -> Self {
        let mut stride: u32 = dimensions.iter().map(|it| it.len).product();
        let next = |dimension: &Dimension| {
            stride /= dimension.len;
            stride
        };
        let strides = dimensions.iter().map(next).collect();
        Self {
            dimensions,
            strides,
        }
    }

    pub fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    /// The number of ranks in the grid.
    pub fn size(&self) -> u32 {
        self.dimensions
            .iter()
            .map(|dimension| dimension.len)
            .product()
    }

    #[inline]
    fn strided(&self) -> impl Iterator<Item = (Dimension, u32)> + '_ {
        let dimensions = self.dimensions.iter().copied();
        dimensions.zip(self.strides.iter().copied())
    }

    #[inline]
    pub fn coordinates(&self, rank: u32) -> impl Iterator<Item = u32> + '_ {
        self.strided()
            .map(move |(dimension, stride)| rank / stride % dimension.len)
    }

    /// The rank at `coordinates`, which has an entry for each dimension.
    pub fn rank_at(&self, coordinates: &[i32]) -> Result<u32> {
        let mut rank = 0;
        for (index, (dimension, &coordinate)) in self.dimensions.iter().zip(coordinates).enumerate()
        {
            let len = dimension.len;
            let place = dimension.wrap(coordinate.into()).ok_or_else(|| {
                error!(
                    Arg,
                    "coords[{index}] = {coordinate} is outside a closed dimension of {len}"
                )
            })?;
            rank = rank * len + place;
        }
        Ok(rank)
    }

    /// The ranks `distance` steps before and after `rank` along the dimension `direction`.
    pub fn shift(&self, rank: u32, direction: i32, distance: i32) -> Result<[Option<u32>; 2]> {
        let axis = usize::try_from(direction)
            .ok()
            .and_then(|index| self.strided().nth(index));
        let Some((dimension, stride)) = axis else {
            let count = self.dimensions.len();
            return Err(error!(
                Arg,
                "direction = {direction} is not one of {count} dimensions"
            ));
        };
        Ok(either_side(rank, dimension, stride, distance.into()))
    }

    pub(super) fn neighbors(&self, rank: u32) -> Neighbors {
        let adjacent = |(dimension, stride)| either_side(rank, dimension, stride, 1);
        let sources: Box<[_]> = self.strided().flat_map(adjacent).collect();
        Neighbors {
            destinations: sources.clone(),
            sources,
            crossed: true,
        }
    }

    /// The subgrid through `rank` that spans the dimensions marked in `keep`, and its ranks here.
    pub(super) fn slice(&self, rank: u32, keep: &[i32]) -> (Self, Vec<u32>) {
        let mut kept = Vec::new();
        let mut ranks = vec![0];
        let mut origin = 0;
        for ((dimension, stride), &keep) in self.strided().zip(keep) {
            if keep == 0 {
                origin += rank / stride % dimension.len * stride;
                continue;
            }
            kept.push(dimension);
            let line = |start: u32| (0..dimension.len).map(move |step| start + step * stride);
            ranks = ranks.into_iter().flat_map(line).collect();
        }
        ranks.iter_mut().for_each(|rank| *rank += origin);
        (Self::of(kept.into()), ranks)
    }
}

fn either_side(rank: u32, dimension: Dimension, stride: u32, distance: i64) -> [Option<u32>; 2] {
    let place = rank / stride % dimension.len;
    [-distance, distance].map(|step| {
        let moved = dimension.wrap(i64::from(place) + step)?;
        Some(rank - place * stride + moved * stride)
    })
}
