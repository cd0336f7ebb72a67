//! Process creation and management (MPI 5.0, 11.8 to 11.10).
//!
//! Arguments that count only at the root are read only there, and in such a way that the other
//! ranks hear of a bad one.

#![expect(clippy::too_many_arguments, reason = "they are the standard's")]

use std::cell::Cell;
use std::ffi::{OsStr, OsString, c_char};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use weft_bootstrap::Program;
use weft_core::{Names, PortName, Runtime};

use crate::bodies::lifecycle;
use crate::objects::new_handle;
use crate::prelude::*;
use crate::raise;

/// The info keys that are options of mpiexec too.
const SPAWN_KEYS: [&str; 4] = ["host", "hostfile", "path", "wdir"];

/// The handle of the parent communicator, once the program has asked for it.
static PARENT: Gated<Cell<Option<usize>>> = Gated::new(Cell::new(None));

fn runtime(call: &Call) -> &'static Runtime {
    lifecycle::runtime(call).expect("checked as the call began")
}

pub fn get_parent(call: &Call) -> Result<RawHandle> {
    let (known, table) = (PARENT.get(call), Rc::<Comm>::table().get(call));
    let parent = runtime(call).parent();
    if let (None, Some(parent)) = (known.get(), parent) {
        let handle = Handle::<Rc<Comm>>::new(call, "parent", new_handle(call, parent.clone())?);
        handle.meta()?.name.replace(b"MPI_COMM_PARENT"[..].into());
        known.set(Some(handle.raw));
    }
    // Once it is freed there is no parent, even if its handle comes round again.
    let object = known.get().and_then(|handle| table.get(handle));
    let object = object.filter(|it| parent.is_some_and(|parent| Rc::ptr_eq(parent, &it.value)));
    let null = call.value(MPI_COMM_NULL) as usize;
    Ok(RawHandle(object.map_or(null, |it| it.handle)))
}

pub fn disconnect(_: &Call, place: HandlePlace<Rc<Comm>>) -> Result<()> {
    place.free()?.disconnect()
}

/// # Safety
/// `text` is null or terminated.
unsafe fn word(call: &Call, name: &'static str, text: *mut c_char) -> Result<OsString> {
    // SAFETY: the caller's promise.
    let text = unsafe { Text::new(call, name, text) };
    Ok(OsStr::from_bytes(<&CStr>::read(&text)?.to_bytes()).into())
}

/// # Safety
/// `argv` is null, or lists terminated strings up to a null pointer.
unsafe fn program(
    call: &Call,
    command: OsString,
    argv: *const *mut c_char,
    ranks: i64,
    info: &Handle<Info>,
) -> Result<Program> {
    let ranks = u32::try_from(ranks)
        .ok()
        .filter(|&ranks| ranks > 0)
        .ok_or_else(|| {
            error!(
                Arg,
                "maxprocs = {ranks} is not a positive number of processes"
            )
        })?;
    let mut words = vec![command];
    // SAFETY: the caller's promise.
    unsafe {
        while !argv.is_null() && !argv.add(words.len() - 1).read().is_null() {
            words.push(word(call, "argv", argv.add(words.len() - 1).read())?);
        }
    }
    let mut options = Vec::new();
    if let Some(info) = Option::<&Info>::read(info)? {
        let given = SPAWN_KEYS
            .iter()
            .filter_map(|key| Some((*key, info.get(key)?)));
        options.extend(given.map(|(key, value)| format!("--{key}={value}").into()));
        let variables = info.get("env").unwrap_or_default();
        let variables = variables.lines().filter(|line| line.contains('='));
        options.extend(variables.map(|line| format!("--env={line}").into()));
    }
    Ok(Program {
        ranks,
        options,
        words,
    })
}

/// The processes start all together or not at all, so they all have the same code.
fn run_spawn(
    call: &Call,
    (root, comm): (Int, &Rc<Comm>),
    codes: Ints,
    programs: impl FnOnce() -> Result<Vec<Program>>,
) -> Result<Rc<Comm>> {
    let mut asked = 0;
    let programs =
        || programs().inspect(|programs| asked = programs.iter().map(|it| it.ranks as usize).sum());
    let children = runtime(call).spawn(comm, root.rank_below(comm.size())?, programs);
    let (code, count) = match &children {
        Ok(children) => (0, children.peers().size() as usize),
        Err(error) => (raise::code_of(call, error), asked),
    };
    if codes.require(1).is_ok() {
        codes.write(std::iter::repeat_n(code, count))?;
    }
    children
}

pub fn spawn(
    call: &Call,
    command: Text,
    argv: Address,
    maxprocs: Int,
    info: &Handle<Info>,
    root: Int,
    comm: &Rc<Comm>,
    codes: Ints,
) -> Result<Rc<Comm>> {
    run_spawn(call, (root, comm), codes, || {
        let command = OsStr::from_bytes(<&CStr>::read(&command)?.to_bytes()).into();
        // SAFETY: that is what the standard asks of `argv`, and `MPI_ARGV_NULL` is null.
        let program = unsafe { program(call, command, argv.pointer.cast(), maxprocs.value, info) };
        Ok(vec![program?])
    })
}

pub fn spawn_multiple(
    call: &Call,
    count: Int,
    commands: Address,
    argvs: Address,
    maxprocs: Ints,
    infos: Handles<Info>,
    root: Int,
    comm: &Rc<Comm>,
    codes: Ints,
) -> Result<Rc<Comm>> {
    run_spawn(call, (root, comm), codes, || {
        if count.value <= 0 {
            return Err(error!(Arg, "{count} is not a positive number of commands"));
        }
        commands.require()?;
        let commands = commands.pointer.cast::<*mut c_char>();
        let argvs = argvs.pointer.cast::<*const *mut c_char>();
        // SAFETY: each array has `count` elements, except `MPI_ARGVS_NULL`, which is null.
        let nth = |(index, ranks): (usize, Result<i64>)| unsafe {
            let command = word(call, "array_of_commands", commands.add(index).read())?;
            let argv = (!argvs.is_null()).then(|| argvs.add(index).read());
            program(
                call,
                command,
                argv.unwrap_or_default(),
                ranks?,
                &infos.at(index)?,
            )
        };
        maxprocs.iter(count.get()?)?.enumerate().map(nth).collect()
    })
}

pub fn open_port(call: &Call, port_name: Text) -> Result<()> {
    let port = call.engine().open_port().to_string();
    port_name
        .write(port, call.limit(MPI_MAX_PORT_NAME))
        .map(drop)
}

pub fn close_port(call: &Call, port_name: &CStr) -> Result<()> {
    call.engine()
        .close_port(port_name.to_string_lossy().parse()?)
}

fn appointment(port_name: Text, info: &Handle<Info>) -> Result<(PortName, Option<Duration>)> {
    let port = <&CStr>::read(&port_name)?.to_string_lossy().parse()?;
    let seconds = |text: String| {
        let time = text.trim().parse().map(Duration::try_from_secs_f64);
        let refusal = || error!(InfoValue, "timeout = {text:?} is not a number of seconds");
        time.ok().and_then(Result::ok).ok_or_else(refusal)
    };
    let timeout = Option::<&Info>::read(info)?.and_then(|info| info.get("timeout"));
    Ok((port, timeout.map(seconds).transpose()?))
}

pub fn accept(
    call: &Call,
    port_name: Text,
    info: &Handle<Info>,
    root: Int,
    comm: &Rc<Comm>,
) -> Result<Rc<Comm>> {
    let accept = comm.accept(root.rank_below(comm.size())?, || {
        appointment(port_name, info)
    });
    call.engine().block_on(accept)
}

pub fn connect(
    call: &Call,
    port_name: Text,
    info: &Handle<Info>,
    root: Int,
    comm: &Rc<Comm>,
) -> Result<Rc<Comm>> {
    // The standard has a client give up in the end, but not a server.
    let usual = call.engine().settings().connect_timeout.0;
    let connect = comm.connect(root.rank_below(comm.size())?, || {
        appointment(port_name, info).map(|(port, timeout)| (port, timeout.or(Some(usual))))
    });
    call.engine().block_on(connect)
}

pub fn join(call: &Call, fd: u32) -> Result<Rc<Comm>> {
    // SAFETY: the program keeps it open during the call. If it is not open, using it fails.
    let socket = unsafe { BorrowedFd::borrow_raw(fd as i32) };
    // A communicator of its own, since threads may join at the same time.
    let alone = Comm::self_(call.engine());
    call.engine().block_on(alone.join(socket))
}

pub fn publish_name(call: &Call, service: &CStr, port_name: &CStr) -> Result<()> {
    let (len, limit) = (port_name.count_bytes(), call.limit(MPI_MAX_PORT_NAME) - 1);
    if len > limit {
        return Err(error!(
            Port,
            "port_name has {len} bytes, and the limit is {limit}"
        ));
    }
    (runtime(call).names).publish(call.engine(), service.to_bytes(), port_name.to_bytes())
}

pub fn unpublish_name(call: &Call, service: &CStr, port_name: &CStr) -> Result<()> {
    (runtime(call).names).unpublish(service.to_bytes(), port_name.to_bytes())
}

pub fn lookup_name(call: &Call, service: &CStr, port_name: Text) -> Result<()> {
    let port = Names::look_up(call.engine(), service.to_bytes())?;
    port_name
        .write(port, call.limit(MPI_MAX_PORT_NAME))
        .map(drop)
}
