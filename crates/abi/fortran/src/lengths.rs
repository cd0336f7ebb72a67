//! The lengths of arrays that follow from a communicator. They are 0 if it is not valid.

use crate::arguments::{handle, int, place_of};
use crate::entries::*;
use crate::{Place, abi};

type Query = unsafe extern "C" fn(usize, Place) -> i32;

/// `query` must write one `int`.
unsafe fn ask(query: Query, comm: Place) -> i64 {
    let mut answer = 0i32;
    // SAFETY: see the crate.
    unsafe { query(handle(comm), place_of(&mut answer)) };
    answer.into()
}

pub unsafe fn is_root(root: Place, comm: Place) -> bool {
    // SAFETY: see the crate.
    unsafe { ask(PMPI_Comm_rank, comm) == int(root) }
}

pub unsafe fn is_inter(comm: Place) -> bool {
    // SAFETY: see the crate.
    unsafe { ask(PMPI_Comm_test_inter, comm) != 0 }
}

pub unsafe fn peers(comm: Place) -> i64 {
    // SAFETY: see the crate.
    unsafe {
        match is_inter(comm) {
            false => ask(PMPI_Comm_size, comm),
            true => ask(PMPI_Comm_remote_size, comm),
        }
    }
}

/// The arrays that describe the send buffer are not read if it is `MPI_IN_PLACE`.
pub unsafe fn senders(sendbuf: Place, comm: Place) -> i64 {
    match sendbuf == abi::IN_PLACE.address() {
        true => 0,
        // SAFETY: see the crate.
        false => unsafe { peers(comm) },
    }
}

/// The numbers of sources and of destinations.
pub unsafe fn neighbors(comm: Place) -> (i64, i64) {
    let [mut sources, mut destinations, mut weighted] = [0i32; 3];
    // SAFETY: see the crate. Each output is one `int`.
    unsafe {
        let topology = ask(PMPI_Topo_test, comm) as isize;
        if topology == abi::constant(c"MPI_CART") {
            sources = 2 * ask(PMPI_Cartdim_get, comm) as i32;
            destinations = sources;
        } else if topology == abi::constant(c"MPI_GRAPH") {
            let rank = ask(PMPI_Comm_rank, comm);
            PMPI_Graph_neighbors_count(handle(comm), rank, place_of(&mut sources));
            destinations = sources;
        } else if topology == abi::constant(c"MPI_DIST_GRAPH") {
            let [sources, destinations, weighted] =
                [&mut sources, &mut destinations, &mut weighted].map(place_of);
            PMPI_Dist_graph_neighbors_count(handle(comm), sources, destinations, weighted);
        }
    }
    (sources.into(), destinations.into())
}
