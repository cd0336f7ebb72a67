//! Reading an archive: its global definitions, and then one location after another.

use std::ffi::{CStr, c_char};
use std::path::Path;

use crate::Result;
use crate::constants::{GroupType, IoMode, Type, UNDEFINED};
use crate::library::{Code, Handle, c_path, check, functions, made, silence, symbol};

/// The definitions, and the fields of them, that a report uses. Names are references to strings.
#[derive(Debug)]
pub enum Definition {
    Clock {
        start: u64,
        length: u64,
    },
    String {
        id: u32,
        text: String,
    },
    Attribute {
        id: u32,
        kind: Type,
    },
    TreeNode {
        id: u32,
        name: u32,
        parent: u32,
    },
    LocationGroup {
        id: u32,
        node: u32,
    },
    Location {
        id: u64,
        events: u64,
        group: u32,
    },
    Region {
        id: u32,
        name: u32,
    },
    SourceLine {
        id: u32,
        file: u32,
        line: u32,
    },
    CallingContext {
        id: u32,
        region: u32,
        source_line: u32,
    },
    Group {
        id: u32,
        kind: GroupType,
        members: Vec<u64>,
    },
    /// An intracommunicator has the same group twice.
    Comm {
        id: u32,
        name: u32,
        groups: [u32; 2],
    },
    Window {
        id: u32,
        comm: u32,
    },
}

/// The events that a report uses. A blocking operation has no request.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    Enter {
        region: u32,
        context: u32,
    },
    Leave,
    Send {
        peer: u32,
        comm: u32,
        tag: u32,
        bytes: u64,
    },
    Receive {
        peer: u32,
        comm: u32,
        tag: u32,
        bytes: u64,
        request: Option<u64>,
    },
    /// A receive or a collective has started.
    Request {
        request: u64,
    },
    Cancelled {
        request: u64,
    },
    Collective {
        sent: u64,
        received: u64,
        request: Option<u64>,
    },
    OneSided {
        window: u32,
        peer: u32,
        sent: u64,
        received: u64,
    },
    IoBegin {
        mode: IoMode,
        request: u64,
    },
    IoComplete {
        bytes: u64,
        request: u64,
    },
}

functions!(Functions {
    open = "Reader_Open", fn(*const c_char) -> Handle;
    close = "Reader_Close", fn(Handle) -> Code;
    set_serial = "Reader_SetSerialCollectiveCallbacks", fn(Handle) -> Code;
    open_events = "Reader_OpenEvtFiles", fn(Handle) -> Code;
    open_locals = "Reader_OpenDefFiles", fn(Handle) -> Code;
    global_reader = "Reader_GetGlobalDefReader", fn(Handle) -> Handle;
    new_global_callbacks = "GlobalDefReaderCallbacks_New", fn() -> Handle;
    delete_global_callbacks = "GlobalDefReaderCallbacks_Delete", fn(Handle);
    register_global = "Reader_RegisterGlobalDefCallbacks", fn(Handle, Handle, Handle, Handle) -> Code;
    read_global = "Reader_ReadAllGlobalDefinitions", fn(Handle, Handle, &mut u64) -> Code;
    local_reader = "Reader_GetDefReader", fn(Handle, u64) -> Handle;
    read_local = "Reader_ReadAllLocalDefinitions", fn(Handle, Handle, &mut u64) -> Code;
    close_local_reader = "Reader_CloseDefReader", fn(Handle, Handle) -> Code;
    event_reader = "Reader_GetEvtReader", fn(Handle, u64) -> Handle;
    new_event_callbacks = "EvtReaderCallbacks_New", fn() -> Handle;
    delete_event_callbacks = "EvtReaderCallbacks_Delete", fn(Handle);
    register_events = "Reader_RegisterEvtCallbacks", fn(Handle, Handle, Handle, Handle) -> Code;
    read_events = "Reader_ReadLocalEvents", fn(Handle, Handle, u64, &mut u64) -> Code;
    close_event_reader = "Reader_CloseEvtReader", fn(Handle, Handle) -> Code;
    get_context = "AttributeList_GetCallingContextRef", fn(Handle, u32, &mut u32) -> Code;
});

pub struct Reader {
    handle: Handle,
    functions: &'static Functions,
}

type DefinitionSink = Vec<Definition>;

struct EventSink<'a> {
    take: &'a mut dyn FnMut(u64, Event),
    functions: &'static Functions,
    context_attribute: u32,
}

/// # Safety
/// `callbacks` is a set of the kind that `setter` takes, and `callback` has the record's fields.
unsafe fn set(setter: &str, callbacks: Handle, callback: *const ()) -> Result<()> {
    // SAFETY: the caller's promise.
    check(unsafe {
        symbol::<unsafe extern "C" fn(Handle, *const ()) -> Code>(setter)?(callbacks, callback)
    })
}

/// Sets a callback for each record. One may leave out the last fields, which C's callers clear up.
macro_rules! on_definitions {
    ($callbacks:ident, $($record:literal($($field:tt: $type:ty),*) => $definition:expr;)+) => {$({
        extern "C" fn callback(sink: &mut DefinitionSink, $($field: $type),*) -> Code {
            sink.push($definition);
            0
        }
        let setter = concat!("OTF2_GlobalDefReaderCallbacks_Set", $record, "Callback");
        // SAFETY: the fields are those of the record.
        unsafe { set(setter, $callbacks, callback as *const ()) }?;
    })+};
}

macro_rules! on_events {
    ($callbacks:ident, $($record:literal($($field:tt: $type:ty),*) => $event:expr;)+) => {$({
        extern "C" fn callback(_: u64, time: u64, _: u64, sink: &mut EventSink, _: Handle, $($field: $type),*) -> Code {
            (sink.take)(time, $event);
            0
        }
        let setter = concat!("OTF2_EvtReaderCallbacks_Set", $record, "Callback");
        // SAFETY: the fields are those of the record.
        unsafe { set(setter, $callbacks, callback as *const ()) }?;
    })+};
}

fn set_definition_callbacks(callbacks: Handle) -> Result<()> {
    use Definition::*;
    fn text_at(text: *const c_char) -> std::string::String {
        // SAFETY: the library passes a terminated string.
        unsafe { CStr::from_ptr(text) }
            .to_string_lossy()
            .into_owned()
    }
    fn members_at(members: *const u64, len: u32) -> Vec<u64> {
        // SAFETY: the library passes `len` members.
        (0..len as usize)
            .map(|index| unsafe { members.add(index).read() })
            .collect()
    }
    on_definitions! { callbacks,
        "ClockProperties"(_: u64, start: u64, length: u64) => Clock { start, length };
        "String"(id: u32, text: *const c_char) => String { id, text: text_at(text) };
        "Attribute"(id: u32, _: u32, _: u32, kind: Type) => Attribute { id, kind };
        "SystemTreeNode"(id: u32, name: u32, _: u32, parent: u32) => TreeNode { id, name, parent };
        "LocationGroup"(id: u32, _: u32, _: u8, node: u32) => LocationGroup { id, node };
        "Location"(id: u64, _: u32, _: u8, events: u64, group: u32) => Location { id, events, group };
        "Region"(id: u32, name: u32) => Region { id, name };
        "SourceCodeLocation"(id: u32, file: u32, line: u32) => SourceLine { id, file, line };
        "CallingContext"(id: u32, region: u32, source_line: u32) => CallingContext { id, region, source_line };
        "Group"(id: u32, _: u32, kind: GroupType, _: u8, _: u32, len: u32, members: *const u64) => Group { id, kind, members: members_at(members, len) };
        "Comm"(id: u32, name: u32, group: u32) => Comm { id, name, groups: [group; 2] };
        "InterComm"(id: u32, name: u32, one: u32, other: u32) => Comm { id, name, groups: [one, other] };
        "RmaWin"(id: u32, _: u32, comm: u32) => Window { id, comm };
    }
    Ok(())
}

fn set_event_callbacks(callbacks: Handle) -> Result<()> {
    use Event::*;
    extern "C" fn enter(
        _: u64,
        time: u64,
        _: u64,
        sink: &mut EventSink,
        attributes: Handle,
        region: u32,
    ) -> Code {
        let mut context = UNDEFINED;
        // SAFETY: the list is the event's. Without the attribute, `context` stays as it is.
        unsafe { (sink.functions.get_context)(attributes, sink.context_attribute, &mut context) };
        (sink.take)(time, Enter { region, context });
        0
    }
    // SAFETY: the fields are those of the record.
    unsafe {
        set(
            "OTF2_EvtReaderCallbacks_SetEnterCallback",
            callbacks,
            enter as *const (),
        )
    }?;
    on_events! { callbacks,
        "Leave"() => Leave;
        "MpiSend"(peer: u32, comm: u32, tag: u32, bytes: u64) => Send { peer, comm, tag, bytes };
        "MpiIsend"(peer: u32, comm: u32, tag: u32, bytes: u64) => Send { peer, comm, tag, bytes };
        "MpiRecv"(peer: u32, comm: u32, tag: u32, bytes: u64) => Receive { peer, comm, tag, bytes, request: None };
        "MpiIrecv"(peer: u32, comm: u32, tag: u32, bytes: u64, request: u64) => Receive { peer, comm, tag, bytes, request: Some(request) };
        "MpiIrecvRequest"(request: u64) => Request { request };
        "MpiRequestCancelled"(request: u64) => Cancelled { request };
        "NonBlockingCollectiveRequest"(request: u64) => Request { request };
        "MpiCollectiveEnd"(_: u8, _: u32, _: u32, sent: u64, received: u64) => Collective { sent, received, request: None };
        "NonBlockingCollectiveComplete"(_: u8, _: u32, _: u32, sent: u64, received: u64, request: u64) => Collective { sent, received, request: Some(request) };
        "RmaPut"(window: u32, peer: u32, sent: u64) => OneSided { window, peer, sent, received: 0 };
        "RmaGet"(window: u32, peer: u32, received: u64) => OneSided { window, peer, sent: 0, received };
        "RmaAtomic"(window: u32, peer: u32, _: u8, sent: u64, received: u64) => OneSided { window, peer, sent, received };
        "IoOperationBegin"(_: u32, mode: IoMode, _: u32, _: u64, request: u64) => IoBegin { mode, request };
        "IoOperationComplete"(_: u32, bytes: u64, request: u64) => IoComplete { bytes, request };
    }
    Ok(())
}

impl Reader {
    /// `anchor` is the archive's `.otf2` file.
    pub fn open(anchor: &Path) -> Result<Self> {
        silence()?;
        let (functions, anchor) = (Functions::load()?, c_path(anchor)?);
        // SAFETY: the path is terminated, and the reader is open once it is made.
        unsafe {
            let handle = made((functions.open)(anchor.as_ptr()), "it as an archive")?;
            let reader = Self { handle, functions };
            check((functions.set_serial)(handle))?;
            check((functions.open_events)(handle))?;
            check((functions.open_locals)(handle))?;
            Ok(reader)
        }
    }

    pub fn definitions(&mut self) -> Result<Vec<Definition>> {
        let (Self { handle, functions }, mut sink) = (&*self, DefinitionSink::new());
        // SAFETY: the library copies the callbacks, and calls them only while it reads.
        unsafe {
            let reader = made((functions.global_reader)(*handle), "the definitions")?;
            let callbacks = (functions.new_global_callbacks)();
            set_definition_callbacks(callbacks)?;
            let code =
                (functions.register_global)(*handle, reader, callbacks, (&raw mut sink).cast());
            (functions.delete_global_callbacks)(callbacks);
            check(code)?;
            check((functions.read_global)(*handle, reader, &mut 0))?;
        }
        Ok(sink)
    }

    /// Gives `take` a location's events, of which its definition has the `count`, with aligned
    /// times and global references. `context_attribute` holds the calling context of an `Enter`.
    pub fn events(
        &mut self,
        (location, count): (u64, u64),
        context_attribute: u32,
        take: &mut dyn FnMut(u64, Event),
    ) -> Result<()> {
        let &mut Self { handle, functions } = self;
        let mut sink = EventSink {
            take,
            functions,
            context_attribute,
        };
        let mut read = 0;
        // SAFETY: as in `definitions`.
        unsafe {
            let reader = made((functions.event_reader)(handle, location), "its events")?;
            let local = made(
                (functions.local_reader)(handle, location),
                "its definitions",
            )?;
            check((functions.read_local)(handle, local, &mut 0))?;
            check((functions.close_local_reader)(handle, local))?;
            let callbacks = (functions.new_event_callbacks)();
            set_event_callbacks(callbacks)?;
            let code =
                (functions.register_events)(handle, reader, callbacks, (&raw mut sink).cast());
            (functions.delete_event_callbacks)(callbacks);
            check(code)?;
            // The library can read a file that was cut short in an endless circle.
            check((functions.read_events)(
                handle,
                reader,
                count.saturating_add(1),
                &mut read,
            ))?;
            check((functions.close_event_reader)(handle, reader))?;
        }
        match read == count {
            true => Ok(()),
            false => Err(crate::Error::Failed(format!(
                "it does not have the {count} events that it should"
            ))),
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        // SAFETY: the reader is open, and is not used again.
        unsafe { (self.functions.close)(self.handle) };
    }
}
