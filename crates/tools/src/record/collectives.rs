//! Collectives, and the making and freeing of communicators.
//!
//! The bytes of a collective are those that a rank gives to it and gets from it, whichever
//! algorithm runs. `MPI_IN_PLACE` changes neither.

use std::rc::Rc;

use weft_core::Comm;
use weft_otf2::constants::{CollectiveOp as Op, ROOT_SELF, ROOT_THIS_GROUP, UNDEFINED};

use super::requests::Work;
use super::{Part, Step};
use crate::Argument;

#[derive(Clone, Copy)]
pub struct Collective {
    op: Op,
    comm: u32,
    root: u32,
    sent: u64,
    received: u64,
    /// The communicator that it makes or frees.
    subject: u32,
}

impl Collective {
    fn without_data(op: Op, comm: u32, subject: u32) -> Self {
        Self {
            op,
            comm,
            root: UNDEFINED,
            sent: 0,
            received: 0,
            subject,
        }
    }
}

/// The parameters that describe one side's blocks.
type Side = (Part, Part);
const SEND: Side = (Part::SendCount, Part::SendType);
const RECEIVE: Side = (Part::ReceiveCount, Part::ReceiveType);

impl Step<'_> {
    /// The size of some blocks, whether they share a count and a type or each have their own.
    fn blocks(&self, (counts, types): Side, blocks: impl Iterator<Item = usize>) -> u64 {
        let (Some(counts), Some(types)) = (self.part(counts), self.part(types)) else {
            return 0;
        };
        let is_array = |argument: Argument| argument.parameter().length.is_some();
        let size = |block| types.datatype_at(block).map_or(0, |it| it.size() as u64);
        let count = |block| counts.int_at(block).map_or(0, |it| it.max(0) as u64);
        match (is_array(counts), is_array(types)) {
            (false, _) => (blocks.count() as u64 * count(0)).saturating_mul(size(0)),
            (true, false) => blocks.map(count).sum::<u64>().saturating_mul(size(0)),
            (true, true) => blocks.map(|block| count(block) * size(block)).sum(),
        }
    }

    pub(super) fn collective(&mut self, op: Op) -> Option<()> {
        let comm = self.part(Part::Comm)?.comm()?;
        let constants = self.call.front_end().constants();
        // Whether this rank is the root, and whether it is one of those that the root serves.
        let (root, is_root, is_member) = match self.part(Part::Root).and_then(Argument::int) {
            None => (UNDEFINED, true, true),
            Some(root) if root == constants.root => (ROOT_SELF, true, false),
            Some(root) if root == constants.proc_null => (ROOT_THIS_GROUP, false, false),
            Some(root) => (
                root as u32,
                !comm.is_inter() && root as u32 == comm.rank(),
                true,
            ),
        };
        let rank = comm.rank() as usize;
        let in_place = |buffer| self.part(buffer).is_some_and(Argument::is_in_place);
        let sending = if in_place(Part::SendBuffer) {
            RECEIVE
        } else {
            SEND
        };
        let receiving = if in_place(Part::ReceiveBuffer) {
            SEND
        } else {
            RECEIVE
        };
        // Arguments that do not count on this rank may be anything, and are not read.
        let own = |side, counts: bool| {
            if counts {
                self.blocks(side, rank..rank + 1)
            } else {
                0
            }
        };
        let all = |side, counts: bool| match counts {
            true => self.blocks(side, 0..comm.peers().size() as usize),
            false => 0,
        };
        let (sent, received) = match op {
            Op::BARRIER => (0, 0),
            Op::BCAST => (own(SEND, is_root), own(RECEIVE, is_member && !is_root)),
            Op::GATHER | Op::GATHERV | Op::ALLGATHER | Op::ALLGATHERV => {
                (own(sending, is_member), all(RECEIVE, is_root))
            }
            Op::SCATTER | Op::SCATTERV => (all(SEND, is_root), own(receiving, is_member)),
            Op::ALLTOALL | Op::ALLTOALLV | Op::ALLTOALLW => {
                (all(sending, true), all(RECEIVE, true))
            }
            Op::REDUCE_SCATTER | Op::REDUCE_SCATTER_BLOCK => (
                self.blocks(RECEIVE, 0..comm.size() as usize),
                own(RECEIVE, true),
            ),
            Op::EXSCAN => (own(SEND, true), own(RECEIVE, rank > 0)),
            _ => (own(SEND, is_member), own(RECEIVE, is_root)),
        };
        let collective = Collective::without_data(op, self.comm_reference(&comm), UNDEFINED);
        self.run_collective(Collective {
            root,
            sent,
            received,
            ..collective
        })
    }

    /// OTF2 has no operations for these, so only the region tells them from the dense ones.
    pub(super) fn neighbor_collective(&mut self, op: Op) -> Option<()> {
        let comm = self.part(Part::Comm)?.comm()?;
        let neighbors = comm.neighbors().ok()?;
        let sent = self.blocks(SEND, neighbors.outgoing().map(|(block, _)| block));
        let received = self.blocks(RECEIVE, neighbors.incoming().map(|(block, _)| block));
        let collective = Collective::without_data(op, self.comm_reference(&comm), UNDEFINED);
        self.run_collective(Collective {
            sent,
            received,
            ..collective
        })
    }

    pub(super) fn create_comm(&mut self, over_parent: bool) -> Option<()> {
        let parent = self.part(Part::Comm).and_then(Argument::comm);
        let parent = parent.map_or(UNDEFINED, |parent| self.comm_reference(&parent));
        let made = self.part(Part::NewComm)?.comm();
        let made = made.map_or(UNDEFINED, |made| {
            self.define(|it| it.add_comm(&made, Some(parent)))
        });
        let over = if over_parent { parent } else { made };
        self.run_collective(Collective::without_data(Op::CREATE_HANDLE, over, made))
    }

    pub(super) fn free_comm(&mut self, comm: &Rc<Comm>) -> Option<()> {
        let freed = self.define(|objects| objects.retire_comm(comm));
        self.run_collective(Collective::without_data(Op::DESTROY_HANDLE, freed, freed))
    }

    fn run_collective(&mut self, collective: Collective) -> Option<()> {
        if self.part(Part::Request).is_some() {
            return self.add_request(Work::Collective(collective));
        }
        let Collective {
            op,
            comm,
            root,
            sent,
            received,
            ..
        } = collective;
        let (begin, end) = (self.begin, self.end);
        self.count_bytes(self.call.index(), sent, received);
        if let Some(writer) = self.writer(comm) {
            writer.collective_begin(begin);
        }
        self.note_subject(collective);
        self.writer(comm)?
            .collective_end(end, op, comm, root, sent, received);
        Some(())
    }

    fn note_subject(&mut self, Collective { op, subject, .. }: Collective) -> Option<()> {
        let end = self.end;
        match op {
            Op::CREATE_HANDLE => self.writer(subject)?.comm_create(end, subject),
            _ => self.writer(subject)?.comm_destroy(end, subject),
        }
        Some(())
    }

    pub(super) fn start_collective(&mut self, collective: Collective, serial: u64) -> Option<()> {
        let begin = self.begin;
        self.writer(collective.comm)?
            .collective_request(begin, serial);
        Some(())
    }

    pub(super) fn end_collective(
        &mut self,
        collective: Collective,
        serial: u64,
        starter: usize,
    ) -> Option<()> {
        let (
            Collective {
                op,
                comm,
                root,
                sent,
                received,
                ..
            },
            end,
        ) = (collective, self.end);
        self.count_bytes(starter, sent, received);
        self.note_subject(collective);
        self.writer(comm)?
            .collective_complete(end, op, comm, root, sent, received, serial);
        Some(())
    }
}
