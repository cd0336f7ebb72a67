//! What each procedure does, as far as a trace tells, and where its arguments are.
//!
//! Both follow from its line in the table: from the body that it names, and from its parameters.

use weft_otf2::constants::{AtomicType, CollectiveOp, Role};

use crate::{Direction, Parameter, Procedure};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Only its time is recorded.
    Other(Role),
    /// Sends, receives, or both.
    Message,
    MatchedReceive,
    Start,
    Complete,
    FreeRequest,
    Collective(CollectiveOp),
    NeighborCollective(CollectiveOp),
    /// Whether it is collective over its parent, and not only over the communicator that it makes.
    CreateComm {
        over_parent: bool,
    },
    FreeComm,
    Rename,
    Window(WindowAction),
    File(FileAction),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WindowAction {
    Create,
    Free,
    Put,
    Get,
    Atomic(AtomicType),
    Fence,
    Start,
    Complete,
    Post,
    Wait,
    Lock,
    Unlock,
    Flush { remote: bool },
    Sync,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileAction {
    Open,
    Close,
    Delete,
    Seek { shared: bool },
    Sync,
    Access { collective: bool },
    BeginSplit,
    EndSplit,
}

/// A parameter, by what it is for.
#[derive(Clone, Copy)]
pub enum Part {
    Comm,
    NewComm,
    Window,
    File,
    Request,
    Status,
    SendBuffer,
    SendCount,
    SendType,
    ReceiveBuffer,
    ReceiveCount,
    ReceiveType,
    Partitions,
    Destination,
    Source,
    SendTag,
    Root,
    Target,
    Flag,
    /// Which request completed, or which ones.
    Indices,
    IndexCount,
}

const PARTS: usize = Part::IndexCount as usize + 1;

fn parts_of(parameter: &Parameter) -> &'static [Part] {
    use Part::*;
    match (parameter.kind.name, parameter.name) {
        ("comm", _) if parameter.direction == Direction::Out => &[NewComm],
        ("comm", _) => &[Comm],
        ("win", _) => &[Window],
        ("file", _) => &[File],
        ("request", _) => &[Request],
        ("status", _) => &[Status],
        ("buffer", _) if parameter.direction == Direction::In => &[SendBuffer],
        ("buffer", _) => &[ReceiveBuffer],
        (_, "count") => &[SendCount, ReceiveCount],
        (_, "datatype") => &[SendType, ReceiveType],
        (_, "sendcount" | "sendcounts" | "origin_count") => &[SendCount],
        (_, "sendtype" | "sendtypes" | "origin_datatype") => &[SendType],
        (_, "recvcount" | "recvcounts" | "result_count") => &[ReceiveCount],
        (_, "recvtype" | "recvtypes" | "result_datatype") => &[ReceiveType],
        (_, "partitions") => &[Partitions],
        (_, "dest") => &[Destination],
        (_, "source") => &[Source],
        (_, "tag" | "sendtag") => &[SendTag],
        (_, "root") => &[Root],
        (_, "target_rank" | "rank") => &[Target],
        (_, "flag") => &[Flag],
        (_, "index" | "array_of_indices") => &[Indices],
        (_, "outcount") => &[IndexCount],
        _ => &[],
    }
}

pub struct Plan {
    pub action: Action,
    /// Whether the request that it gives waits for `MPI_Start`.
    pub persistent: bool,
    positions: [Option<u8>; PARTS],
}

impl Plan {
    pub fn of(procedure: &Procedure) -> Self {
        let mut positions = [None; PARTS];
        for (position, parameter) in (0..).zip(&procedure.parameters) {
            for &part in parts_of(parameter) {
                positions[part as usize].get_or_insert(position);
            }
        }
        let body = procedure.body.unwrap_or_default();
        let (function, constants) = body.split_once('(').unwrap_or((body, ""));
        let function = function.split("::<").next().unwrap_or(function);
        let (module, function) = function.rsplit_once("::").unwrap_or_default();
        let makes_comm = positions[Part::NewComm as usize].is_some();
        let action = match (module, function) {
            ("p2p", _) | ("partitioned", "send_init" | "recv_init") => Action::Message,
            ("probe", "mrecv" | "imrecv") => Action::MatchedReceive,
            ("request", "start" | "startall") => Action::Start,
            ("request", "request_free") => Action::FreeRequest,
            ("completion", "request_get_status") => Action::Other(Role::FUNCTION),
            ("completion", _) if !constants.contains("Then::Keep") => Action::Complete,
            ("probe" | "partitioned", _) => Action::Other(Role::POINT_TO_POINT),
            ("collective", _) => collective(function, constants),
            ("communicator", "free") | ("process", "disconnect") => Action::FreeComm,
            ("process", "get_parent") => Action::Other(Role::FUNCTION),
            (_, "create_group" | "from_group" | "from_groups" | "intercomm_create")
                if makes_comm =>
            {
                Action::CreateComm { over_parent: false }
            }
            _ if makes_comm => Action::CreateComm { over_parent: true },
            ("name", "set") => Action::Rename,
            ("memory", "alloc_mem") => Action::Other(Role::ALLOCATE),
            ("memory", "free_mem") => Action::Other(Role::DEALLOCATE),
            ("rma::window" | "rma::operation" | "rma::epoch", _) => {
                window(function, constants).map_or(Action::Other(Role::FUNCTION), Action::Window)
            }
            ("file" | "file::access", _) => file(function, constants)
                .map_or(Action::Other(Role::FILE_IO_METADATA), Action::File),
            _ => Action::Other(Role::FUNCTION),
        };
        Self {
            action,
            persistent: matches!(function, "send_init" | "recv_init")
                || constants.contains("Persistent"),
            positions,
        }
    }

    #[inline]
    pub fn position(&self, part: Part) -> Option<usize> {
        self.positions[part as usize].map(Into::into)
    }

    pub fn role(&self) -> Role {
        use {CollectiveOp as Op, FileAction::*};
        match self.action {
            Action::Other(role) => role,
            Action::Message | Action::MatchedReceive => Role::POINT_TO_POINT,
            Action::Start | Action::Complete | Action::FreeRequest | Action::Rename => {
                Role::FUNCTION
            }
            Action::Collective(Op::BARRIER) => Role::BARRIER,
            Action::Collective(Op::BCAST | Op::SCATTER | Op::SCATTERV) => Role::ONE_TO_ALL,
            Action::Collective(Op::REDUCE | Op::GATHER | Op::GATHERV) => Role::ALL_TO_ONE,
            Action::Collective(Op::SCAN | Op::EXSCAN)
            | Action::NeighborCollective(_)
            | Action::CreateComm { .. }
            | Action::FreeComm => Role::OTHER_COLLECTIVE,
            Action::Collective(_) => Role::ALL_TO_ALL,
            Action::Window(_) => Role::RMA,
            Action::File(Open | Close | Delete | Seek { .. }) => Role::FILE_IO_METADATA,
            Action::File(_) => Role::FILE_IO,
        }
    }
}

fn collective(function: &str, constants: &str) -> Action {
    let (action, function): (fn(_) -> _, _) = match function.strip_prefix("neighbor_") {
        Some(function) => (Action::NeighborCollective, function),
        None => (Action::Collective, function),
    };
    action(match function {
        "barrier" => CollectiveOp::BARRIER,
        "bcast" => CollectiveOp::BCAST,
        "gather" => CollectiveOp::GATHER,
        "gatherv" => CollectiveOp::GATHERV,
        "scatter" => CollectiveOp::SCATTER,
        "scatterv" => CollectiveOp::SCATTERV,
        "allgather" => CollectiveOp::ALLGATHER,
        "allgatherv" => CollectiveOp::ALLGATHERV,
        "alltoall" => CollectiveOp::ALLTOALL,
        "alltoallv" => CollectiveOp::ALLTOALLV,
        "alltoallw" => CollectiveOp::ALLTOALLW,
        "reduce" => CollectiveOp::REDUCE,
        "allreduce" => CollectiveOp::ALLREDUCE,
        "reduce_scatter" => CollectiveOp::REDUCE_SCATTER,
        "reduce_scatter_block" => CollectiveOp::REDUCE_SCATTER_BLOCK,
        "scan" if constants.contains("Exclusive") => CollectiveOp::EXSCAN,
        "scan" => CollectiveOp::SCAN,
        _ => return Action::Other(Role::OTHER_COLLECTIVE),
    })
}

fn window(function: &str, constants: &str) -> Option<WindowAction> {
    use WindowAction::*;
    Some(match function {
        "create" | "create_dynamic" | "allocate" | "allocate_shared" => Create,
        "free" => Free,
        "put" => Put,
        "get" => Get,
        "accumulate" => Atomic(AtomicType::ACCUMULATE),
        "get_accumulate" | "fetch_and_op" => Atomic(AtomicType::FETCH_AND_ACCUMULATE),
        "compare_and_swap" => Atomic(AtomicType::COMPARE_AND_SWAP),
        "fence" => Fence,
        "start" => Start,
        "complete" => Complete,
        "post" => Post,
        "wait" | "test" => Wait,
        "lock" | "lock_all" => Lock,
        "unlock" | "unlock_all" => Unlock,
        "flush" | "flush_all" => Flush {
            remote: constants.contains("Remote"),
        },
        "sync" => Sync,
        _ => return None,
    })
}

fn file(function: &str, constants: &str) -> Option<FileAction> {
    use FileAction::*;
    Some(match function {
        "open" => Open,
        "close" => Close,
        "delete" => Delete,
        "seek" => Seek { shared: false },
        "seek_shared" => Seek { shared: true },
        "sync" => Sync,
        "blocking" | "blocking_at" | "nonblocking" | "nonblocking_at" => Access {
            collective: constants.contains("Collective"),
        },
        "begin" | "begin_at" => BeginSplit,
        "end" | "end_at" => EndSplit,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::procedures;

    /// This fails if a body is renamed, or a new way to move data is added, and not named above.
    #[test]
    fn whatever_moves_data_or_ends_a_request_is_recorded() {
        let local = ["MPI_Pack", "MPI_Unpack", "MPI_Cancel"];
        for procedure in procedures()
            .iter()
            .filter(|it| it.body.is_some() && !it.mpich_only)
        {
            let plan = Plan::of(procedure);
            let has = |parts: &[Part]| parts.iter().any(|&part| plan.position(part).is_some());
            let moves = has(&[Part::SendBuffer, Part::ReceiveBuffer])
                && has(&[Part::SendType, Part::ReceiveType])
                && has(&[
                    Part::Comm,
                    Part::Window,
                    Part::File,
                    Part::Request,
                    Part::Status,
                ]);
            let request = plan.position(Part::Request);
            let ends =
                request.is_some_and(|at| procedure.parameters[at].direction == Direction::InOut);
            let name = procedure.name;
            if (moves || ends) && !local.contains(&name) {
                assert!(!matches!(plan.action, Action::Other(_)), "{name}");
            }
            assert_eq!(
                plan.persistent,
                request.is_some() && name.ends_with("_init"),
                "{name}"
            );
        }
    }
}
