//! The neighbours that a neighbourhood collective exchanges with (MPI 5.0, 8.6).

/// One entry for each block of the receive and the send buffer. `None` is `MPI_PROC_NULL`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Neighbors {
    pub sources: Box<[Option<u32>]>,
    pub destinations: Box<[Option<u32>]>,
    /// On a grid, what is sent downwards in a dimension arrives from above.
    pub(super) crossed: bool,
}

impl Neighbors {
    /// The block and the rank of each receive, in the order in which to post them.
    ///
    /// With sends in the order of [`Self::outgoing`] and one tag for all, blocks land in the right
    /// place even where one rank is a neighbour several times, as in a periodic dimension of 1 or 2.
    pub fn incoming(&self) -> impl Iterator<Item = (usize, u32)> + '_ {
        (0..self.sources.len())
            .map(|index| index ^ usize::from(self.crossed))
            .filter_map(|block| Some((block, self.sources[block]?)))
    }

    /// The block and the rank of each send, in the order in which to start them.
    pub fn outgoing(&self) -> impl Iterator<Item = (usize, u32)> + '_ {
        let destinations = self.destinations.iter().enumerate();
        destinations.filter_map(|(block, rank)| Some((block, (*rank)?)))
    }
}
