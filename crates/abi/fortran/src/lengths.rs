//! The lengths of arrays that follow from a communicator. They are 0 if it is not valid.

use crate::arguments::{handle, int};
use crate::{Place, abi};

pub struct Lengths {
    rank: i64,
    pub is_inter: bool,
    /// The size of the local group.
    pub members: i64,
    /// That of the remote group, if there is one.
    pub peers: i64,
    pub sources: i64,
    pub destinations: i64,
}

pub unsafe fn of(comm: Place) -> Lengths {
    let mut facts = [0; _];
    // SAFETY: see the crate.
    abi::weft_describe_comm(unsafe { handle(comm) }, &mut facts);
    let [rank, members, remote, sources, destinations] = facts;
    Lengths {
        rank,
        is_inter: remote != 0,
        members,
        peers: if remote != 0 { remote } else { members },
        sources,
        destinations,
    }
}

pub unsafe fn is_root(root: Place, comm: Place) -> bool {
    // SAFETY: see the crate.
    unsafe { of(comm).rank == int(root) }
}

pub fn is_in_place(sendbuf: Place) -> bool {
    sendbuf == abi::IN_PLACE.address()
}
