//! Virtual topologies (MPI 5.0, chapter 8). Ranks keep their numbers.

use std::ops::Deref;

use weft_core::{DistGraph, Edge, error};

use crate::envelope::{check_rank, narrow};
use crate::{Comm, Result};

/// The most even grid of `ranks`, with its longest dimension first (`MPI_Dims_create`).
///
/// ```
/// assert_eq!(weft::balanced_shape(12)?, [4, 3]);
/// # Ok::<(), weft::Error>(())
/// ```
pub fn balanced_shape<const N: usize>(ranks: usize) -> Result<[usize; N]> {
    let ranks = i32::try_from(ranks).map_err(|_| error!(Dims, "{ranks} ranks are too many"))?;
    let mut shape = [0; N];
    weft_core::balance_dims(ranks, &mut shape)?;
    Ok(shape.map(|len| len as usize))
}

/// A [`Comm`] whose ranks form a row-major grid of `N` dimensions.
///
/// Its neighbours are the rank before and the rank after, in each dimension in turn.
///
/// ```
/// # weft::launch(4, |world| {
/// let grid = world.cartesian([2, 2], [true, false])?;
/// let [row, column] = grid.coordinates();
/// let [left, right] = grid.shift(1, 1)?;
/// let mut from_left = 99;
/// grid.send_receive(&row, right, &mut from_left, left, 0)?;
/// assert_eq!(from_left, if column == 0 { 99 } else { row });
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct Cartesian<const N: usize> {
    comm: Comm,
    grid: weft_core::Cartesian,
}

impl Comm {
    /// Arranges all ranks in a grid, whose `periodic` dimensions wrap around. Collective.
    pub fn cartesian<const N: usize>(
        &self,
        shape: [usize; N],
        periodic: [bool; N],
    ) -> Result<Cartesian<N>> {
        let size = self.size() as u32;
        let grid = weft_core::Cartesian::new(&shape.map(narrow), &periodic.map(i32::from), size)?;
        if grid.size() != size {
            return Err(error!(
                Dims,
                "a grid of {shape:?} has no room for {size} ranks"
            ));
        }
        let arrange = async |comm: &crate::comm::Inner| comm.with_cartesian(grid.clone()).await;
        let comm = self.construct_for_all("cartesian", (shape, periodic), arrange)?;
        Ok(Cartesian { comm, grid })
    }

    /// The same ranks, with the neighbours that this one receives from and sends to in
    /// [`neighbor_all_to_all`](Self::neighbor_all_to_all) and its kin. Both ends must list each
    /// edge. Collective (`MPI_Dist_graph_create_adjacent`).
    ///
    /// ```
    /// # weft::launch(3, |world| {
    /// let (before, after) = ((world.rank() + 2) % 3, (world.rank() + 1) % 3);
    /// let (ring, mut got) = (world.with_neighbors(&[before], &[after])?, [9; 2]);
    /// ring.neighbor_all_to_all(&[world.rank()], &mut got[..1])?;
    /// ring.neighbor_all_to_all_varying(&[7], &[1], &mut got, &[1..2])?;
    /// assert_eq!(got, [before, 7]);
    /// # Ok::<_, weft::Error>(()) }).unwrap();
    /// ```
    pub fn with_neighbors(&self, sources: &[usize], destinations: &[usize]) -> Result<Self> {
        let edges = |name, ranks: &[usize]| -> Result<Vec<Edge>> {
            let edge =
                |&rank| check_rank(name, rank, self.size()).map(|rank| Edge { rank, weight: 1 });
            ranks.iter().map(edge).collect()
        };
        self.construct_for_all("with_neighbors", (), async |comm| {
            let graph = DistGraph {
                incoming: edges("a source", sources)?,
                outgoing: edges("a destination", destinations)?,
                weighted: false,
            };
            comm.with_dist_graph(graph).await
        })
    }
}

/// ```
/// # weft::launch(4, |world| {
/// let grid = world.cartesian([2, 2], [true, false])?;
/// assert_eq!((grid.shape(), grid.periodic()), ([2, 2], [true, false]));
/// assert_eq!((grid.rank_at([-1, 0])?, grid.coordinates_of(2)?), (2, [1, 0]));
/// let row = grid.slice([false, true])?;
/// assert_eq!(row.rank(), grid.coordinates()[1]);
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
impl<const N: usize> Cartesian<N> {
    /// The length of each dimension.
    pub fn shape(&self) -> [usize; N] {
        std::array::from_fn(|index| self.grid.dimensions()[index].len as usize)
    }

    /// Which dimensions wrap around.
    pub fn periodic(&self) -> [bool; N] {
        std::array::from_fn(|index| self.grid.dimensions()[index].periodic)
    }

    /// Where this rank is.
    pub fn coordinates(&self) -> [usize; N] {
        self.coordinates_of(self.rank())
            .expect("this rank is in the grid")
    }

    /// Where `rank` is.
    pub fn coordinates_of(&self, rank: usize) -> Result<[usize; N]> {
        let rank = check_rank("rank", rank, self.size())?;
        let found = Vec::from_iter(self.grid.coordinates(rank));
        Ok(std::array::from_fn(|index| found[index] as usize))
    }

    /// The rank at `coordinates`, which may lie outside a periodic dimension.
    pub fn rank_at(&self, coordinates: [i32; N]) -> Result<usize> {
        Ok(self.grid.rank_at(&coordinates)? as usize)
    }

    /// The ranks `distance` before and after this one in a dimension, or `None` beyond its edge.
    pub fn shift(&self, dimension: usize, distance: i32) -> Result<[Option<usize>; 2]> {
        let ranks = (self.grid).shift(self.rank() as u32, narrow(dimension), distance)?;
        Ok(ranks.map(|rank| rank.map(|rank| rank as usize)))
    }

    /// The ranks that differ from this one only in the dimensions to `keep`, such as its row.
    /// Collective (`MPI_Cart_sub`).
    pub fn slice(&self, keep: [bool; N]) -> Result<Comm> {
        self.construct_for_all("slice", keep, async |comm| {
            comm.cartesian_slice(&keep.map(i32::from)).await
        })
    }
}

impl<const N: usize> Deref for Cartesian<N> {
    type Target = Comm;

    fn deref(&self) -> &Comm {
        &self.comm
    }
}
