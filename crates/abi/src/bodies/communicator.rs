//! Communicators: queries, constructors and freeing (MPI 5.0, 7.4 and 7.6).

use weft_core::{Bridge, Resource};
use weft_topology::Level;

use super::errhandler::{self, Errhandler};
use super::group;
use super::hints::{self, Hint, Hinted};
use crate::objects::new_handle;
use crate::prelude::*;

const RESOURCE_KEY: &str = "mpi_hw_resource_type";
const SHARED_MEMORY: &str = "mpi_shared_memory";
const HWLOC_SCHEME: &str = "hwloc://";
const NODE: &str = "Machine";

impl Hinted for Rc<Comm> {
    const HINTS: &[Hint] = &[
        Hint::flag("mpi_assert_no_any_tag"),
        Hint::flag("mpi_assert_no_any_source"),
        Hint::flag("mpi_assert_exact_length"),
        Hint::flag("mpi_assert_allow_overtaking"),
        Hint::flag("mpi_assert_strict_persistent_collective_ordering"),
        Hint::ASSERTED_MEMORY_KINDS,
        Hint::MEMORY_KINDS,
    ];
}

pub fn group(_: &Call, comm: &Rc<Comm>) -> Result<Group> {
    Ok(comm.group().clone())
}

pub fn test_inter(_: &Call, comm: &Rc<Comm>) -> Result<bool> {
    Ok(comm.is_inter())
}

pub fn remote_group(_: &Call, comm: &Rc<Comm>) -> Result<Group> {
    comm.remote_group().cloned()
}

pub fn remote_size(_: &Call, comm: &Rc<Comm>) -> Result<u32> {
    Ok(comm.remote_group()?.size())
}

pub fn compare(_: &Call, first: &Rc<Comm>, second: &Rc<Comm>) -> Result<&'static Constant> {
    Ok(group::constant_of(first.compare(second)))
}

pub fn free(_: &Call, comm: HandlePlace<Rc<Comm>>) -> Result<()> {
    comm.free().map(drop)
}

/// The handle of a constructor's result, which carries the hints in `info`.
pub fn with_hints(call: &Call, comm: Option<Rc<Comm>>, info: Option<&Info>) -> Result<RawHandle> {
    match comm {
        Some(comm) => hints::adopt::<Rc<Comm>>(call, RawHandle(new_handle(call, comm)?), info),
        None => Ok(RawHandle(call.value(MPI_COMM_NULL) as usize)),
    }
}

pub fn dup(call: &Call, comm: &Handle<Rc<Comm>>) -> Result<RawHandle> {
    attribute::duplicate(call, comm, call.engine().block_on(comm.get()?.dup())?)
}

pub fn dup_with_info(
    call: &Call,
    comm: &Handle<Rc<Comm>>,
    info: Option<&Info>,
) -> Result<RawHandle> {
    hints::adopt::<Rc<Comm>>(call, dup(call, comm)?, info)
}

pub fn idup(call: &Call, comm: &Handle<Rc<Comm>>) -> Result<(RawHandle, RequestId)> {
    let parent = comm.get()?;
    let (child, agreement) = parent.idup();
    let request = parent.spawn(agreement)?;
    Ok((attribute::duplicate(call, comm, child)?, request))
}

pub fn idup_with_info(
    call: &Call,
    comm: &Handle<Rc<Comm>>,
    info: Option<&Info>,
) -> Result<(RawHandle, RequestId)> {
    let (child, request) = idup(call, comm)?;
    Ok((hints::adopt::<Rc<Comm>>(call, child, info)?, request))
}

pub fn create(call: &Call, comm: &Rc<Comm>, group: &Group) -> Result<Option<Rc<Comm>>> {
    call.engine().block_on(comm.create(group))
}

pub fn create_group(
    call: &Call,
    comm: &Rc<Comm>,
    group: &Group,
    tag: u32,
) -> Result<Option<Rc<Comm>>> {
    call.engine().block_on(comm.create_group(group, tag as i32))
}

pub fn split(call: &Call, comm: &Rc<Comm>, color: Int, key: i32) -> Result<Option<Rc<Comm>>> {
    let color = if color.is(MPI_UNDEFINED) {
        None
    } else {
        Some(color.get()?)
    };
    call.engine().block_on(comm.split(color, key))
}

pub fn split_type(
    call: &Call,
    comm: &Rc<Comm>,
    kind: Int,
    key: i32,
    info: Option<&Info>,
) -> Result<RawHandle> {
    let given = |key| info?.get(key);
    let named = || resource_named(&given(RESOURCE_KEY)?);
    let resource = if kind.is(MPI_COMM_TYPE_SHARED) {
        Some(Resource::SharedMemory)
    } else if kind.is(MPI_COMM_TYPE_HW_GUIDED) {
        named()
    } else if kind.is(MPI_COMM_TYPE_RESOURCE_GUIDED) {
        named().or_else(|| process_set_named(&given("mpi_pset_name")?))
    } else if kind.is(MPI_COMM_TYPE_HW_UNGUIDED) {
        let resource = comm.dividing_resource();
        if let (Some(info), Some(resource)) = (info, resource) {
            info.set(RESOURCE_KEY, hardware_name(resource));
        }
        resource
    } else if kind.is(MPI_UNDEFINED) {
        None
    } else {
        return Err(error!(Arg, "{kind} is not an MPI_COMM_TYPE constant"));
    };
    with_hints(
        call,
        call.engine().block_on(comm.split_type(resource, key))?,
        info,
    )
}

fn resource_named(name: &str) -> Option<Resource> {
    let name = name.trim();
    match name.strip_prefix(HWLOC_SCHEME).unwrap_or(name) {
        SHARED_MEMORY => Some(Resource::SharedMemory),
        name if name.eq_ignore_ascii_case(NODE) => Some(Resource::Node),
        name => Level::from_name(name).map(Resource::Within),
    }
}

fn process_set_named(name: &str) -> Option<Resource> {
    match name.trim() {
        "mpi://WORLD" => Some(Resource::Job),
        "mpi://SELF" => Some(Resource::Process),
        _ => None,
    }
}

/// The name of a node or of a part of it.
fn hardware_name(resource: Resource) -> String {
    let name = if let Resource::Within(level) = resource {
        level.name()
    } else {
        NODE
    };
    format!("{HWLOC_SCHEME}{name}")
}

/// For each kind of hardware, whether this rank is bound within one instance of it.
pub fn hardware_resources(call: &Call) -> Result<Info> {
    let locality = call.engine().locality_of(call.engine().me());
    let levels =
        Level::ALL.map(|level| (Resource::Within(level), locality.domain(level).is_some()));
    let resources = [(Resource::Node, true)].into_iter().chain(levels);
    Ok(resources
        .map(|(resource, bound)| (hardware_name(resource), bound.to_string()))
        .collect())
}

pub fn intercomm_create(
    call: &Call,
    local: &Rc<Comm>,
    local_leader: Int,
    peer_comm: &Handle<Rc<Comm>>,
    remote_leader: Int,
    tag: Int,
) -> Result<Rc<Comm>> {
    let bridge = || {
        let peer_comm = peer_comm.get()?;
        let remote_leader = remote_leader.rank_below(peer_comm.peers().size())?;
        Ok(Bridge::new(
            peer_comm,
            remote_leader,
            tag.get::<u32>()? as i32,
        ))
    };
    call.engine()
        .block_on(local.create_inter(local_leader.rank_below(local.size())?, bridge))
}

pub fn intercomm_merge(call: &Call, comm: &Rc<Comm>, high: bool) -> Result<Rc<Comm>> {
    call.engine().block_on(comm.merge(high))
}

/// Runs a constructor without a parent. `handler` gets its errors and those of its result.
fn parentless(
    call: &Call,
    string_tag: &CStr,
    info: Option<&Info>,
    handler: &Handle<Errhandler>,
    construct: impl FnOnce(&[u8]) -> Result<Option<Rc<Comm>>>,
) -> Result<RawHandle> {
    errhandler::suitable::<Rc<Comm>>(handler)?;
    let (len, limit) = (string_tag.count_bytes(), call.limit(MPI_MAX_STRINGTAG_LEN));
    if len > limit {
        return Err(error!(
            Arg,
            "stringtag has {len} bytes, and the limit is {limit}"
        ));
    }
    with_hints(call, construct(string_tag.to_bytes())?, info)
}

pub fn from_group(
    call: &Call,
    group: &Group,
    string_tag: &CStr,
    info: Option<&Info>,
    handler: &Handle<Errhandler>,
) -> Result<RawHandle> {
    let engine = call.engine();
    parentless(call, string_tag, info, handler, |tag| {
        engine.block_on(Comm::from_group(engine, group, tag))
    })
}

#[expect(clippy::too_many_arguments, reason = "the procedure's own")]
pub fn from_groups(
    call: &Call,
    local: &Group,
    local_leader: Int,
    remote: &Group,
    remote_leader: Int,
    string_tag: &CStr,
    info: Option<&Info>,
    handler: &Handle<Errhandler>,
) -> Result<RawHandle> {
    parentless(call, string_tag, info, handler, |tag| {
        if local.size() == 0 || remote.size() == 0 {
            return Ok(None);
        }
        let local = (local, local_leader.rank_below(local.size())?);
        let remote_leader = remote.process(remote_leader.rank_below(remote.size())?);
        let engine = call.engine();
        engine
            .block_on(Comm::from_groups(engine, local, remote_leader, tag))
            .map(Some)
    })
}
