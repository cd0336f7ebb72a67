//! Point-to-point messages.

use std::rc::Rc;

use weft_core::{Comm, Peer, Status};

use super::requests::Work;
use super::{Part, Step};

#[derive(Clone, Copy)]
struct Outgoing {
    receiver: u32,
    tag: u32,
    bytes: u64,
}

/// A send, a receive, or both. One with `MPI_PROC_NULL` is neither.
#[derive(Clone, Copy)]
pub struct Exchange {
    comm: u32,
    outgoing: Option<Outgoing>,
    receives: bool,
}

impl Exchange {
    /// Those of the send and the receive, which are separate requests in the trace.
    fn request_ids(self, serial: u64) -> [Option<u64>; 2] {
        let (first, second) = (serial, serial | 1 << 62);
        match self.outgoing {
            Some(_) => [Some(first), self.receives.then_some(second)],
            None => [None, self.receives.then_some(first)],
        }
    }
}

impl Step<'_> {
    pub(super) fn message(&mut self) -> Option<()> {
        let peer = |part| self.part(part).and_then(|rank| rank.peer());
        let outgoing = match peer(Part::Destination) {
            Some(Peer::Rank(receiver)) => {
                let partitions = self.part(Part::Partitions).and_then(|it| it.count());
                Some(Outgoing {
                    receiver: receiver as u32,
                    tag: self.part(Part::SendTag)?.int()? as u32,
                    bytes: self.bytes(Part::SendCount, Part::SendType)
                        * partitions.unwrap_or(1) as u64,
                })
            }
            _ => None,
        };
        let receives = peer(Part::Source).is_some_and(|source| source != Peer::Null);
        let comm = self.comm_reference(&self.part(Part::Comm)?.comm()?);
        self.exchange(Exchange {
            comm,
            outgoing,
            receives,
        })
    }

    pub(super) fn matched_receive(&mut self, comm: &Rc<Comm>) -> Option<()> {
        let comm = self.comm_reference(comm);
        self.exchange(Exchange {
            comm,
            outgoing: None,
            receives: true,
        })
    }

    #[inline]
    fn exchange(&mut self, exchange: Exchange) -> Option<()> {
        if self.part(Part::Request).is_some() {
            return self.add_request(Work::Exchange(exchange));
        }
        let Exchange {
            comm,
            outgoing,
            receives,
        } = exchange;
        let (begin, end, procedure) = (self.begin, self.end, self.call.index());
        if let Some(Outgoing {
            receiver,
            tag,
            bytes,
        }) = outgoing
        {
            self.count_bytes(procedure, bytes, 0);
            if let Some(writer) = self.writer(comm) {
                writer.send(begin, receiver, comm, tag, bytes);
            }
        }
        let status = self.part(Part::Status).filter(|_| receives)?.status_at(0)?;
        let (sender, tag, bytes) = envelope(status)?;
        self.count_bytes(procedure, 0, bytes);
        self.writer(comm)?.recv(end, sender, comm, tag, bytes);
        Some(())
    }

    pub(super) fn start_exchange(&mut self, exchange: Exchange, serial: u64) -> Option<()> {
        let (begin, comm) = (self.begin, exchange.comm);
        let [send, receive] = exchange.request_ids(serial);
        self.count_bytes(
            self.call.index(),
            exchange.outgoing.map_or(0, |it| it.bytes),
            0,
        );
        let writer = self.writer(comm)?;
        if let Some((
            Outgoing {
                receiver,
                tag,
                bytes,
            },
            id,
        )) = exchange.outgoing.zip(send)
        {
            writer.isend(begin, receiver, comm, tag, bytes, id);
        }
        writer.irecv_request(begin, receive?);
        Some(())
    }

    /// A request that was freed has no `status`, and its receive no end in the trace.
    pub(super) fn end_exchange(
        &mut self,
        exchange: Exchange,
        serial: u64,
        starter: usize,
        status: Option<Status>,
    ) -> Option<()> {
        let (end, comm) = (self.end, exchange.comm);
        let ids @ [send, receive] = exchange.request_ids(serial);
        if status.is_some_and(|status| status.cancelled) {
            let writer = self.writer(comm)?;
            ids.into_iter()
                .flatten()
                .for_each(|id| writer.request_cancelled(end, id));
            return Some(());
        }
        if let Some((writer, id)) = self.writer(comm).zip(send) {
            writer.isend_complete(end, id);
        }
        let (id, (sender, tag, bytes)) = (receive?, envelope(status?)?);
        self.count_bytes(starter, 0, bytes);
        self.writer(comm)?.irecv(end, sender, comm, tag, bytes, id);
        Some(())
    }

    pub(super) fn test_exchange(&mut self, exchange: Exchange, serial: u64) -> Option<()> {
        let end = self.end;
        let (writer, ids) = (self.writer(exchange.comm)?, exchange.request_ids(serial));
        ids.into_iter()
            .flatten()
            .for_each(|id| writer.request_test(end, id));
        Some(())
    }
}

/// The sender, tag and length of a message that was received.
fn envelope(status: Status) -> Option<(u32, u32, u64)> {
    let Peer::Rank(sender) = status.source else {
        return None;
    };
    Some((sender as u32, status.tag? as u32, status.bytes as u64))
}
