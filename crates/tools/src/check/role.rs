//! What each procedure means to the checker.

use weft_core::Mode;

use super::conflicts::Effect;
use super::waits::Manner;
use crate::{Direction, Form, Procedure};

/// When a call's operation runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    Blocking,
    Nonblocking,
    Persistent,
}

/// Who gives data to whom in a collective.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    /// Nothing is compared but the kind of call.
    None,
    /// The same, but any blocking collective access to a file may meet any other.
    FileAccess,
    Broadcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    NeighborAllgather,
    NeighborAlltoall,
    Reduce,
    Allreduce,
    ReduceScatter,
    Exscan,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Synchronisation {
    Create,
    Free,
    Fence,
    Post,
    Start,
    Complete,
    Wait,
    Test,
    Lock,
    Unlock,
    Flush,
    /// The program may now see other ranks' stores.
    Sync,
    SharedQuery,
}

#[derive(Clone, Copy)]
pub enum Role {
    Send(Mode, Timing),
    Receive(Timing),
    SendReceive(Timing),
    Probe(Manner),
    MatchedReceive(Timing),
    Start,
    Complete(Manner),
    /// Tests requests, and leaves them as they are.
    Inspect,
    Cancel,
    FreeRequest,
    Collective(Flow, Timing),
    Access(Effect),
    Window(Synchronisation),
    FreeComm,
    /// Waits for ranks of the job in a way that is not followed.
    Unannounced,
    Init,
    Finalize,
    OpenSession,
    CloseSession,
    /// Makes a request of a kind that is not followed.
    OtherRequest(Timing),
    /// May learn of other ranks' progress in a way that is not followed.
    Blurring,
    Local,
}

impl Role {
    pub fn of(procedure: &Procedure) -> Self {
        let has = |kind| procedure.parameters.iter().any(|it| it.kind.name == kind);
        let makes_request = (procedure.parameters.iter())
            .any(|it| (it.kind.form, it.direction) == (Form::Request, Direction::Out));
        let name = procedure.name.trim_start_matches("MPI_");
        let timing = match makes_request {
            false => Timing::Blocking,
            true if name.ends_with("_init") => Timing::Persistent,
            true => Timing::Nonblocking,
        };
        match name {
            "Send" | "Isend" | "Send_init" | "Rsend" | "Irsend" | "Rsend_init" => {
                Self::Send(Mode::Standard, timing)
            }
            "Ssend" | "Issend" | "Ssend_init" => Self::Send(Mode::Synchronous, timing),
            "Bsend" | "Ibsend" | "Bsend_init" => Self::Send(Mode::Buffered, timing),
            "Recv" | "Irecv" | "Recv_init" => Self::Receive(timing),
            "Sendrecv" | "Isendrecv" | "Sendrecv_replace" | "Isendrecv_replace" => {
                Self::SendReceive(timing)
            }
            "Probe" | "Mprobe" => Self::Probe(Manner::All),
            "Iprobe" | "Improbe" => Self::Probe(Manner::Polling),
            "Mrecv" | "Imrecv" => Self::MatchedReceive(timing),
            "Start" | "Startall" => Self::Start,
            "Wait" | "Waitall" => Self::Complete(Manner::All),
            "Waitany" | "Waitsome" => Self::Complete(Manner::Any),
            "Test" | "Testall" | "Testany" | "Testsome" => Self::Complete(Manner::Polling),
            "Request_get_status"
            | "Request_get_status_all"
            | "Request_get_status_any"
            | "Request_get_status_some" => Self::Inspect,
            "Cancel" => Self::Cancel,
            "Request_free" => Self::FreeRequest,
            "Put" | "Rput" => Self::Access(Effect::Write),
            "Get" | "Rget" => Self::Access(Effect::Read),
            "Accumulate" | "Raccumulate" | "Get_accumulate" | "Rget_accumulate"
            | "Fetch_and_op" | "Compare_and_swap" => Self::Access(Effect::AtomicWrite),
            "Comm_free" | "Comm_disconnect" => Self::FreeComm,
            "Comm_create_group"
            | "Comm_create_from_group"
            | "Intercomm_create"
            | "Intercomm_create_from_groups"
            | "Buffer_detach"
            | "Buffer_flush"
            | "Comm_detach_buffer"
            | "Comm_flush_buffer" => Self::Unannounced,
            "Init_thread" => Self::Init,
            "Finalize" => Self::Finalize,
            "Session_init" => Self::OpenSession,
            "Session_finalize" => Self::CloseSession,
            _ if let Some(flow) = flow(name) => Self::Collective(flow, timing),
            _ if let Some(call) = synchronisation(name) => Self::Window(call),
            _ if makes_request => Self::OtherRequest(timing),
            "Parrived"
            | "Comm_spawn"
            | "Comm_spawn_multiple"
            | "Comm_accept"
            | "Comm_connect"
            | "Comm_join"
            | "Lookup_name" => Self::Blurring,
            _ if has("file") => Self::Blurring,
            _ => Self::Local,
        }
    }
}

#[rustfmt::skip]
fn flow(name: &str) -> Option<Flow> {
    Some(match name {
        "Bcast" | "Ibcast" | "Bcast_init" => Flow::Broadcast,
        "Gather" | "Igather" | "Gather_init"
        | "Gatherv" | "Igatherv" | "Gatherv_init" => Flow::Gather,
        "Scatter" | "Iscatter" | "Scatter_init"
        | "Scatterv" | "Iscatterv" | "Scatterv_init" => Flow::Scatter,
        "Allgather" | "Iallgather" | "Allgather_init"
        | "Allgatherv" | "Iallgatherv" | "Allgatherv_init" => Flow::Allgather,
        "Alltoall" | "Ialltoall" | "Alltoall_init"
        | "Alltoallv" | "Ialltoallv" | "Alltoallv_init"
        | "Alltoallw" | "Ialltoallw" | "Alltoallw_init" => Flow::Alltoall,
        "Neighbor_allgather" | "Ineighbor_allgather" | "Neighbor_allgather_init"
        | "Neighbor_allgatherv" | "Ineighbor_allgatherv" | "Neighbor_allgatherv_init"
            => Flow::NeighborAllgather,
        "Neighbor_alltoall" | "Ineighbor_alltoall" | "Neighbor_alltoall_init"
        | "Neighbor_alltoallv" | "Ineighbor_alltoallv" | "Neighbor_alltoallv_init"
        | "Neighbor_alltoallw" | "Ineighbor_alltoallw" | "Neighbor_alltoallw_init"
            => Flow::NeighborAlltoall,
        "Reduce" | "Ireduce" | "Reduce_init" => Flow::Reduce,
        "Allreduce" | "Iallreduce" | "Allreduce_init"
        | "Scan" | "Iscan" | "Scan_init" => Flow::Allreduce,
        "Reduce_scatter" | "Ireduce_scatter" | "Reduce_scatter_init"
        | "Reduce_scatter_block" | "Ireduce_scatter_block" | "Reduce_scatter_block_init"
            => Flow::ReduceScatter,
        "Exscan" | "Iexscan" | "Exscan_init" => Flow::Exscan,
        "Barrier" | "Ibarrier" | "Barrier_init"
        | "Comm_dup" | "Comm_dup_with_info" | "Comm_idup" | "Comm_idup_with_info"
        | "Comm_create" | "Comm_split" | "Comm_split_type" | "Intercomm_merge"
        | "Cart_create" | "Cart_sub" | "Graph_create"
        | "Dist_graph_create" | "Dist_graph_create_adjacent"
        | "File_open" | "File_close" | "File_sync" | "File_preallocate" | "File_seek_shared"
        | "File_set_size" | "File_set_view" | "File_set_info" | "File_set_atomicity" => Flow::None,
        "File_read_all" | "File_read_at_all" | "File_read_ordered"
        | "File_write_all" | "File_write_at_all" | "File_write_ordered" => Flow::FileAccess,
        _ => return None,
    })
}

fn synchronisation(name: &str) -> Option<Synchronisation> {
    Some(match name.strip_prefix("Win_")? {
        "create" | "create_dynamic" | "allocate" | "allocate_shared" => Synchronisation::Create,
        "free" => Synchronisation::Free,
        "fence" => Synchronisation::Fence,
        "post" => Synchronisation::Post,
        "start" => Synchronisation::Start,
        "complete" => Synchronisation::Complete,
        "wait" => Synchronisation::Wait,
        "test" => Synchronisation::Test,
        "lock" | "lock_all" => Synchronisation::Lock,
        "unlock" | "unlock_all" => Synchronisation::Unlock,
        "flush" | "flush_all" | "flush_local" | "flush_local_all" => Synchronisation::Flush,
        "sync" => Synchronisation::Sync,
        "shared_query" => Synchronisation::SharedQuery,
        _ => return None,
    })
}
