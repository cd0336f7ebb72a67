//! Sessions and process sets (MPI 5.0, 11.3).

use weft_core::{Process, SendBuffer};

use crate::bodies::errhandler::{self, Errhandler};
use crate::bodies::lifecycle::{self, THREAD_LEVELS};
use crate::objects::new_handle;
use crate::prelude::*;

const WORLD: &str = "mpi://WORLD";
const SELF: &str = "mpi://SELF";
const PROCESS_SETS: [&str; 2] = [WORLD, SELF];

#[derive(Clone)]
pub struct Session {
    thread_level: &'static Constant,
    pub send_buffer: Rc<SendBuffer>,
}

impl Kind for Session {
    const NULL: &Constant = MPI_SESSION_NULL;
    const ERROR: ErrorClass = ErrorClass::Session;
    const HAS_ERRHANDLER: bool = true;

    fn table() -> &'static Gated<Table<Self>> {
        static TABLE: Gated<Table<Session>> = Gated::new(Table::new());
        &TABLE
    }
}

pub fn init(call: &Call, info: Option<&Info>, handler: &Handle<Errhandler>) -> Result<RawHandle> {
    let handler = Some(errhandler::suitable::<Session>(handler)?);
    let thread_level = match info.and_then(|it| it.get("thread_level")) {
        None => MPI_THREAD_MULTIPLE,
        Some(name) => (THREAD_LEVELS.into_iter().find(|level| level.name == name))
            .ok_or_else(|| error!(Arg, "thread_level = {name:?} in info is not a thread level"))?,
    };
    lifecycle::open_session(call)?;
    let session = Session {
        thread_level,
        send_buffer: Rc::default(),
    };
    let session = Handle::<Session>::new(call, "session", new_handle(call, session)?);
    session.meta()?.errhandler.replace(handler);
    Ok(RawHandle(session.raw))
}

pub fn finalize(call: &Call, session: HandlePlace<Session>) -> Result<()> {
    session.free()?.send_buffer.detach(call.engine());
    lifecycle::close_session(call);
    Ok(())
}

pub fn get_info(_: &Call, session: &Session) -> Result<Info> {
    let hints = [
        ("thread_level", session.thread_level.name),
        ("mpi_memory_alloc_kinds", "mpi,system"),
    ];
    Ok(hints.into_iter().collect())
}

pub fn get_num_psets(_: &Call, _: &Session, _hints: Option<&Info>) -> Result<usize> {
    Ok(PROCESS_SETS.len())
}

pub fn get_nth_pset(
    _: &Call,
    _: &Session,
    _hints: Option<&Info>,
    n: Int,
    len: IntPlace,
    name: Text,
) -> Result<()> {
    let Some(found) = PROCESS_SETS.get(n.get::<usize>()?) else {
        return Err(error!(
            Arg,
            "{n} is not below the number of process sets, {}",
            PROCESS_SETS.len()
        ));
    };
    name.write(found, len.get()?)?;
    len.set(found.len() + 1)
}

pub fn group_of_pset(call: &Call, session: &Session, name: &CStr) -> Result<Group> {
    let is = |known: &str| name.to_bytes().eq_ignore_ascii_case(known.as_bytes());
    let mut group = if is(WORLD) {
        Group::range(Process(0), call.engine().world_size())
    } else if is(SELF) {
        Group::range(call.engine().me(), 1)
    } else {
        return Err(error!(
            Arg,
            "pset_name = {name:?} is neither {WORLD} nor {SELF}"
        ));
    };
    group.session_buffer = Some(session.send_buffer.clone());
    Ok(group)
}

pub fn get_pset_info(call: &Call, session: &Session, name: &CStr) -> Result<Info> {
    let size = group_of_pset(call, session, name)?.size();
    Ok(Info::from_iter([("mpi_size", size.to_string())]))
}
