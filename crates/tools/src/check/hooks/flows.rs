//! Reads what a rank sends and receives in a collective (MPI 5.0, chapter 6 and section 8.6).
//!
//! Only the arguments that are significant on the rank are read. `None` means that one is bad.

use weft_core::{Comm, Peer};
use weft_datatype::Op;

use super::data::{Buffers, Data};
use super::p2p::rank_in_job;
use crate::check::agreement::{Edges, Part, is_first_group};
use crate::check::findings::Place;
use crate::check::loans::Use;
use crate::check::role::Flow;
use crate::{Argument, Call, Operator};

/// How many blocks of a `v` or `w` buffer are compared with other buffers.
const LENT_BLOCKS: usize = 64;

/// The arguments that describe the send or the receive buffer.
#[derive(Clone, Copy)]
struct Side<'a> {
    address: Argument<'a>,
    counts: Argument<'a>,
    displacements: Option<Argument<'a>>,
    types: Argument<'a>,
}

impl<'a> Side<'a> {
    fn new(call: &Call<'a>, name: &str) -> Option<Self> {
        let position = call.procedure().position(name)?;
        let counts = call.at(position + 1);
        let is_listed = counts.parameter().length.is_some();
        Some(Self {
            address: call.at(position),
            counts,
            displacements: is_listed.then(|| call.at(position + 2)),
            types: call.at(position + 2 + usize::from(is_listed)),
        })
    }

    fn block(self, index: usize) -> Option<Data> {
        let (count, address) = (self.counts.int_at(index)?, self.address.address());
        let datatype = self.types.datatype_at(index);
        let extent = datatype.as_ref().map_or(0, |it| it.extent() as i64);
        let offset = match self.displacements {
            None => extent.checked_mul(count)?.checked_mul(index as i64)?,
            Some(bytes) if self.types.parameter().length.is_some() => bytes.int_at(index)?,
            Some(elements) => extent.checked_mul(elements.int_at(index)?)?,
        };
        let address = address.wrapping_offset(offset as isize);
        Data::new(address, count.try_into().ok()?, datatype)
    }
}

/// Blocks of a side, each with the rank in the communicator that is at its other end.
#[derive(Clone, Copy)]
enum Blocks<'a> {
    None,
    /// This block, with this rank.
    One(usize, u32),
    /// This block, with every peer.
    Same(usize),
    /// A block for each peer.
    Each,
    Listed(&'a [(usize, u32)]),
}

impl Blocks<'_> {
    fn list(self, peers: u32) -> Vec<(usize, u32)> {
        match self {
            Self::None => Vec::new(),
            Self::One(block, rank) => vec![(block, rank)],
            Self::Same(block) => (0..peers).map(|rank| (block, rank)).collect(),
            Self::Each => (0..peers).map(|rank| (rank as usize, rank)).collect(),
            Self::Listed(list) => list.to_vec(),
        }
    }
}

struct Reading<'a> {
    call: &'a Call<'a>,
    comm: &'a Comm,
    part: Part,
    buffers: Buffers,
    is_root: bool,
    /// The root's rank, if this rank sends to it or receives from it.
    root: Option<u32>,
}

pub fn read(flow: Flow, call: &Call, comm: &Comm, place: Place) -> Option<(Part, Buffers)> {
    let mut reading = Reading {
        call,
        comm,
        part: Part::new(place),
        buffers: Buffers::new(),
        is_root: false,
        root: None,
    };
    if let Flow::Broadcast | Flow::Gather | Flow::Scatter | Flow::Reduce = flow {
        reading.read_root()?;
        if !reading.is_root && reading.root.is_none() {
            return Some((reading.part, reading.buffers));
        }
    }
    match flow {
        Flow::None | Flow::FileAccess => {}
        Flow::Broadcast => {
            let data = Data::at(call, 0)?;
            reading.part.summary.blocks[0] = Some((place, data.signature()));
            let usage = if reading.is_root {
                Use::Read
            } else {
                Use::Write
            };
            reading.buffers.push((data.buffer, usage));
        }
        Flow::Reduce | Flow::Allreduce | Flow::ReduceScatter | Flow::Exscan => {
            reading.read_reduction(flow)?;
        }
        _ => reading.read_movement(flow)?,
    }
    Some((reading.part, reading.buffers))
}

impl Reading<'_> {
    fn place(&self) -> Place {
        self.part.summary.place
    }

    fn is_in_place(&self, address: Argument) -> bool {
        address.is_in_place() && !self.comm.is_inter()
    }

    fn read_root(&mut self) -> Option<()> {
        let (root, comm, place) = (self.call.named("root")?, self.comm, self.place());
        let in_job = match root.peer()? {
            Peer::Null if comm.is_inter() => return Some(()),
            _ if comm.is_inter() && root.int()? == self.call.front_end().constants().root => {
                place.rank
            }
            Peer::Rank(rank) => {
                self.root = Some(rank as u32);
                rank_in_job(comm, rank)?
            }
            _ => return None,
        };
        self.is_root = in_job == place.rank;
        self.part.summary.root = Some((place, in_job));
        Some(())
    }

    fn read_reduction(&mut self, flow: Flow) -> Option<()> {
        let (call, comm, place) = (self.call, self.comm, self.place());
        let (send, receive, counts) = (call.at(0), call.at(1), call.at(2));
        let datatype = call.at(3).datatype()?;
        let operation = match call.at(4).operator()? {
            Operator::Builtin(builtin) => {
                Op::Builtin(builtin).bind(&datatype).ok()?;
                Some(builtin as u8)
            }
            Operator::User { .. } => None,
        };
        // Each group of an intercommunicator reduces for the other, perhaps in another way.
        let is_shared = !comm.is_inter() || flow == Flow::Reduce;
        self.part.summary.operation = is_shared.then_some((place, operation));

        let count_at = |rank: u32| usize::try_from(counts.int_at(rank as usize)?).ok();
        let own = count_at(comm.rank())?;
        let total = match flow {
            Flow::ReduceScatter if counts.parameter().length.is_some() => {
                (0..comm.size()).try_fold(0usize, |sum, rank| sum.checked_add(count_at(rank)?))?
            }
            Flow::ReduceScatter => own.checked_mul(comm.size() as usize)?,
            _ => own,
        };
        let data = |at: Argument, count| Data::new(at.address(), count, Some(datatype.clone()));
        let (has_input, has_output) = match flow {
            Flow::Reduce => (self.root.is_some(), self.is_root),
            Flow::Exscan => (true, comm.rank() > 0),
            _ => (true, true),
        };
        let whole = if self.is_in_place(send) && (has_output || flow == Flow::Exscan) {
            let data = data(receive, total)?;
            self.buffers.push((data.buffer.clone(), Use::Write));
            data
        } else {
            let whole = data(if has_input { send } else { receive }, total)?;
            if has_input {
                self.buffers.push((whole.buffer.clone(), Use::Read));
            }
            if has_output {
                self.buffers.push((data(receive, own)?.buffer, Use::Write));
            }
            whole
        };
        self.part.summary.blocks[0] = Some((place, whole.signature()));
        Some(())
    }

    fn read_movement(&mut self, flow: Flow) -> Option<()> {
        let (comm, me) = (self.comm, self.comm.rank());
        let (mut send, mut receive) = (
            Side::new(self.call, "sendbuf")?,
            Side::new(self.call, "recvbuf")?,
        );
        let is_listed = send.displacements.or(receive.displacements).is_some();
        let with_root = self.root.map_or(Blocks::None, |root| Blocks::One(0, root));
        let at_root = if self.is_root {
            Blocks::Each
        } else {
            Blocks::None
        };
        let (outgoing, incoming): (Vec<_>, Vec<_>);
        let (mut sends, mut receives) = match flow {
            Flow::Gather => (with_root, at_root),
            Flow::Scatter => (at_root, with_root),
            Flow::Allgather => (Blocks::Same(0), Blocks::Each),
            Flow::Alltoall => (Blocks::Each, Blocks::Each),
            _ => {
                let (neighbors, each) = (comm.neighbors().ok()?, flow == Flow::NeighborAlltoall);
                let block = |(block, rank)| (if each { block } else { 0 }, rank);
                outgoing = neighbors.outgoing().map(block).collect();
                incoming = neighbors.incoming().collect();
                (Blocks::Listed(&outgoing), Blocks::Listed(&incoming))
            }
        };
        // A call in place has one buffer, which holds the rank's own block too.
        let (mut lends_send, mut lends_receive) = (true, true);
        match flow {
            Flow::Gather if self.is_root && self.is_in_place(send.address) => {
                (send, sends, lends_send) = (receive, Blocks::One(me as usize, me), false);
            }
            Flow::Scatter if self.is_root && self.is_in_place(receive.address) => {
                (receive, receives, lends_receive) = (send, Blocks::One(me as usize, me), false);
            }
            Flow::Allgather if self.is_in_place(send.address) => {
                (send, sends, lends_send) = (receive, Blocks::Same(me as usize), false);
            }
            Flow::Alltoall if self.is_in_place(send.address) => {
                (send, lends_send) = (receive, false)
            }
            _ => {}
        }
        if lends_send {
            self.lend(send, sends, Use::Read)?;
        }
        if lends_receive {
            self.lend(receive, receives, Use::Write)?;
        }
        if is_listed || matches!(sends, Blocks::Listed(_)) {
            self.part.sends = self.edges(send, sends)?;
            self.part.receives = self.edges(receive, receives)?;
            return Some(());
        }
        // Blocks are filed under the group that sends them.
        let own_group = usize::from(!is_first_group(comm));
        let mut second_view = self.part.summary.clone();
        if !matches!(sends, Blocks::None) {
            self.part.summary.blocks[own_group] = Some((self.place(), send.block(0)?.signature()));
        }
        if !matches!(receives, Blocks::None) {
            let senders = own_group ^ usize::from(comm.is_inter());
            second_view.blocks[senders] = Some((self.place(), receive.block(0)?.signature()));
        }
        self.part.second_view = Some(second_view);
        Some(())
    }

    fn edges(&self, side: Side, blocks: Blocks) -> Option<Edges> {
        let peers = self.comm.peers();
        let edge = |(block, rank)| Some((peers.process(rank).0, side.block(block)?.signature()));
        blocks.list(peers.size()).into_iter().map(edge).collect()
    }

    fn lend(&mut self, side: Side, blocks: Blocks, usage: Use) -> Option<()> {
        let peers = self.comm.peers().size();
        let mut indexes: Vec<_> = match blocks {
            Blocks::Each if side.displacements.is_none() => {
                let count = side.counts.count()?.checked_mul(peers as usize)?;
                let whole = Data::new(side.address.address(), count, side.types.datatype())?;
                self.buffers.push((whole.buffer, usage));
                return Some(());
            }
            Blocks::Same(block) => vec![block],
            _ => (blocks.list(peers.min(LENT_BLOCKS as u32)).iter())
                .map(|it| it.0)
                .collect(),
        };
        indexes.dedup();
        for index in indexes {
            self.buffers.push((side.block(index)?.buffer, usage));
        }
        Some(())
    }
}
