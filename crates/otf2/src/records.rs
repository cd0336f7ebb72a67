//! Writing events and definitions.
//!
//! A writer keeps its first error and ignores what follows, so that each record needs no check.
//! Closing it gives that error.

#![expect(clippy::too_many_arguments, reason = "they are the records' fields")]

use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};

use crate::Result;
use crate::constants::*;
use crate::library::{Code, Handle, functions};

functions!(Special {
    new_attributes = "AttributeList_New", fn() -> Handle;
    delete_attributes = "AttributeList_Delete", fn(Handle) -> Code;
    add_context = "AttributeList_AddCallingContextRef", fn(Handle, u32, u32) -> Code;
    enter = "EvtWriter_Enter", fn(Handle, Handle, u64, u32) -> Code;
    metric = "EvtWriter_Metric", fn(Handle, Handle, u64, u32, u8, *const Type, *const u64) -> Code;
    count = "EvtWriter_GetNumberOfEvents", fn(Handle, *mut u64) -> Code;
    new_map = "IdMap_CreateFromUint32Array", fn(u64, *const u32, bool) -> Handle;
    free_map = "IdMap_Free", fn(Handle);
    mapping = "DefWriter_WriteMappingTable", fn(Handle, Mapping, Handle) -> Code;
    clock_offset = "DefWriter_WriteClockOffset", fn(Handle, u64, i64, f64) -> Code;
    string = "GlobalDefWriter_WriteString", fn(Handle, u32, *const c_char) -> Code;
    group = "GlobalDefWriter_WriteGroup", fn(Handle, u32, u32, GroupType, Paradigm, u32, u32, *const u64) -> Code;
    metric_class = "GlobalDefWriter_WriteMetricClass", fn(Handle, u32, u8, *const u32, MetricOccurrence, RecorderKind) -> Code;
    topology = "GlobalDefWriter_WriteCartTopology", fn(Handle, u32, u32, u32, u8, *const u32) -> Code;
    coordinate = "GlobalDefWriter_WriteCartCoordinate", fn(Handle, u32, u32, u8, *const u32) -> Code;
    io_paradigm = "GlobalDefWriter_WriteIoParadigm", fn(Handle, u8, u32, u32, IoParadigmClass, u32, u8, *const u8, *const Type, *const u64) -> Code;
});

/// One of the library's writers, until its archive closes it.
pub(crate) struct Sink {
    pub handle: Handle,
    pub failure: Code,
    special: &'static Special,
}

impl Sink {
    fn new(handle: Handle) -> Result<Self> {
        Ok(Self {
            handle,
            failure: 0,
            special: Special::load()?,
        })
    }

    #[inline]
    fn write(&mut self, record: impl FnOnce(&Special, Handle) -> Code) {
        if self.failure == 0 {
            self.failure = record(self.special, self.handle);
        }
    }
}

/// The events of one location. A time that is before the latest one is moved up to it.
pub struct EventWriter {
    pub(crate) sink: Sink,
    events: &'static Events,
    attributes: Handle,
    latest: u64,
}

macro_rules! events {
    ($($method:ident = $record:literal($($field:ident: $type:ty),*);)+) => {
        functions!(Events {
            $($method = concat!("EvtWriter_", $record), fn(Handle, Handle, u64 $(, $type)*) -> Code;)+
        });

        impl EventWriter {$(
            #[inline]
            pub fn $method(&mut self, time: u64 $(, $field: $type)*) {
                let (time, write) = (self.advance(time), self.events.$method);
                // SAFETY: the writer is open, and the fields are plain values.
                self.sink.write(|_, writer| unsafe { write(writer, null_mut(), time $(, $field)*) });
            }
        )+}
    };
}

events! {
    leave = "Leave"(region: u32);
    send = "MpiSend"(receiver: u32, comm: u32, tag: u32, bytes: u64);
    isend = "MpiIsend"(receiver: u32, comm: u32, tag: u32, bytes: u64, request: u64);
    isend_complete = "MpiIsendComplete"(request: u64);
    recv = "MpiRecv"(sender: u32, comm: u32, tag: u32, bytes: u64);
    irecv_request = "MpiIrecvRequest"(request: u64);
    irecv = "MpiIrecv"(sender: u32, comm: u32, tag: u32, bytes: u64, request: u64);
    request_test = "MpiRequestTest"(request: u64);
    request_cancelled = "MpiRequestCancelled"(request: u64);
    collective_begin = "MpiCollectiveBegin"();
    collective_end = "MpiCollectiveEnd"(op: CollectiveOp, comm: u32, root: u32, sent: u64, received: u64);
    collective_request = "NonBlockingCollectiveRequest"(request: u64);
    collective_complete = "NonBlockingCollectiveComplete"(op: CollectiveOp, comm: u32, root: u32, sent: u64, received: u64, request: u64);
    comm_create = "CommCreate"(comm: u32);
    comm_destroy = "CommDestroy"(comm: u32);
    win_create = "RmaWinCreate"(win: u32);
    win_destroy = "RmaWinDestroy"(win: u32);
    rma_collective_begin = "RmaCollectiveBegin"();
    rma_collective_end = "RmaCollectiveEnd"(op: CollectiveOp, level: SyncLevel, win: u32, root: u32, sent: u64, received: u64);
    group_sync = "RmaGroupSync"(level: SyncLevel, win: u32, group: u32);
    request_lock = "RmaRequestLock"(win: u32, remote: u32, lock: u64, kind: LockType);
    acquire_lock = "RmaAcquireLock"(win: u32, remote: u32, lock: u64, kind: LockType);
    release_lock = "RmaReleaseLock"(win: u32, remote: u32, lock: u64);
    rma_sync = "RmaSync"(win: u32, remote: u32, kind: SyncType);
    put = "RmaPut"(win: u32, remote: u32, bytes: u64, matching: u64);
    get = "RmaGet"(win: u32, remote: u32, bytes: u64, matching: u64);
    atomic = "RmaAtomic"(win: u32, remote: u32, kind: AtomicType, sent: u64, received: u64, matching: u64);
    rma_complete = "RmaOpCompleteNonBlocking"(win: u32, matching: u64);
    rma_complete_remote = "RmaOpCompleteRemote"(win: u32, matching: u64);
    io_create = "IoCreateHandle"(handle: u32, mode: AccessMode, creation: CreationFlags, status: StatusFlags);
    io_destroy = "IoDestroyHandle"(handle: u32);
    io_delete = "IoDeleteFile"(paradigm: u8, file: u32);
    io_seek = "IoSeek"(handle: u32, offset: i64, whence: Whence, result: u64);
    io_begin = "IoOperationBegin"(handle: u32, mode: IoMode, flags: IoFlags, bytes: u64, matching: u64);
    io_issued = "IoOperationIssued"(handle: u32, matching: u64);
    io_complete = "IoOperationComplete"(handle: u32, bytes: u64, matching: u64);
}

impl EventWriter {
    pub(crate) fn new(handle: Handle) -> Result<Self> {
        let sink = Sink::new(handle)?;
        Ok(Self {
            events: Events::load()?,
            // SAFETY: it has no conditions.
            attributes: unsafe { (sink.special.new_attributes)() },
            sink,
            latest: 0,
        })
    }

    #[inline]
    fn advance(&mut self, time: u64) -> u64 {
        self.latest = self.latest.max(time);
        self.latest
    }

    /// With a calling context as the value of `attribute`.
    #[inline]
    pub fn enter(&mut self, time: u64, region: u32, attribute: u32, context: u32) {
        let (time, attributes) = (self.advance(time), self.attributes);
        // SAFETY: the writer is open, and writing an event empties the list.
        self.sink.write(|special, writer| unsafe {
            (special.add_context)(attributes, attribute, context);
            (special.enter)(writer, attributes, time, region)
        });
    }

    /// At most 255 values, which are those of the class's members.
    pub fn metric(&mut self, time: u64, class: u32, values: &[u64]) {
        const TYPES: &[Type] = &[Type::UINT64; u8::MAX as usize];
        let (time, len) = (self.advance(time), short_len(values));
        // SAFETY: the writer is open, and both arrays have `len` elements.
        self.sink.write(|special, writer| unsafe {
            (special.metric)(
                writer,
                null_mut(),
                time,
                class,
                len,
                TYPES.as_ptr(),
                values.as_ptr(),
            )
        });
    }

    pub(crate) fn count(&mut self) -> u64 {
        let mut count = 0;
        // SAFETY: the writer is open.
        self.sink
            .write(|special, writer| unsafe { (special.count)(writer, &mut count) });
        count
    }
}

impl Drop for EventWriter {
    fn drop(&mut self) {
        // SAFETY: the list is this writer's own.
        unsafe { (self.sink.special.delete_attributes)(self.attributes) };
    }
}

/// Some records count their elements in a byte.
fn short_len<T>(elements: &[T]) -> u8 {
    elements.len().try_into().unwrap_or(u8::MAX)
}

/// The definitions that tell a reader how to take one location's events.
pub struct LocalWriter(pub(crate) Sink);

impl LocalWriter {
    pub(crate) fn new(handle: Handle) -> Result<Self> {
        Sink::new(handle).map(Self)
    }

    /// `global` has the global reference for each of the location's own.
    pub fn mapping(&mut self, kind: Mapping, global: &[u32]) {
        if global.is_empty() {
            return;
        }
        // SAFETY: the writer is open. The map is a copy of the array, and is freed once written.
        self.0.write(|special, writer| unsafe {
            let map = (special.new_map)(global.len() as u64, global.as_ptr(), false);
            let code = (special.mapping)(writer, kind, map);
            (special.free_map)(map);
            code
        });
    }

    /// What to add to the location's clock at `time`. Readers interpolate between two of these.
    pub fn clock_offset(&mut self, time: u64, offset: i64, deviation: f64) {
        // SAFETY: the writer is open.
        self.0.write(|special, writer| unsafe {
            (special.clock_offset)(writer, time, offset, deviation)
        });
    }
}

/// The global definitions. Each must follow those that it refers to.
pub struct DefinitionWriter {
    pub(crate) sink: Sink,
    definitions: &'static Definitions,
}

macro_rules! definitions {
    ($($method:ident = $record:literal($($field:ident: $type:ty),*);)+) => {
        functions!(Definitions {
            $($method = concat!("GlobalDefWriter_Write", $record), fn(Handle $(, $type)*) -> Code;)+
        });

        impl DefinitionWriter {$(
            pub fn $method(&mut self $(, $field: $type)*) {
                let write = self.definitions.$method;
                // SAFETY: the writer is open, and the fields are plain values.
                self.sink.write(|_, writer| unsafe { write(writer $(, $field)*) });
            }
        )+}
    };
}

definitions! {
    clock = "ClockProperties"(ticks_per_second: u64, start: u64, length: u64, unix_nanoseconds: u64);
    paradigm = "Paradigm"(paradigm: Paradigm, name: u32, class: ParadigmClass);
    attribute = "Attribute"(id: u32, name: u32, description: u32, kind: Type);
    tree_node = "SystemTreeNode"(id: u32, name: u32, class: u32, parent: u32);
    tree_domain = "SystemTreeNodeDomain"(node: u32, domain: Domain);
    location_group = "LocationGroup"(id: u32, name: u32, kind: LocationGroupType, node: u32, creator: u32);
    location = "Location"(id: u64, name: u32, kind: LocationType, events: u64, group: u32);
    region = "Region"(id: u32, name: u32, canonical: u32, description: u32, role: Role, paradigm: Paradigm, flags: u32, file: u32, first_line: u32, last_line: u32);
    source_line = "SourceCodeLocation"(id: u32, file: u32, line: u32);
    calling_context = "CallingContext"(id: u32, region: u32, source_line: u32, parent: u32);
    comm = "Comm"(id: u32, name: u32, group: u32, parent: u32, flags: ObjectFlags);
    inter_comm = "InterComm"(id: u32, name: u32, one: u32, other: u32, common: u32, flags: ObjectFlags);
    dimension = "CartDimension"(id: u32, name: u32, size: u32, periodic: bool);
    window = "RmaWin"(id: u32, name: u32, comm: u32, flags: ObjectFlags);
    file = "IoRegularFile"(id: u32, name: u32, scope: u32);
    io_handle = "IoHandle"(id: u32, name: u32, file: u32, paradigm: u8, flags: u32, comm: u32, parent: u32);
    metric_member = "MetricMember"(id: u32, name: u32, description: u32, kind: MetricType, mode: MetricMode, value: Type, base: Base, exponent: i64, unit: u32);
}

impl DefinitionWriter {
    pub(crate) fn new(handle: Handle) -> Result<Self> {
        Ok(Self {
            sink: Sink::new(handle)?,
            definitions: Definitions::load()?,
        })
    }

    pub fn string(&mut self, id: u32, text: &CStr) {
        // SAFETY: the writer is open.
        self.sink
            .write(|special, writer| unsafe { (special.string)(writer, id, text.as_ptr()) });
    }

    pub fn mpi_group(&mut self, id: u32, name: u32, kind: GroupType, members: &[u64]) {
        let (len, members) = (members.len() as u32, members.as_ptr());
        // SAFETY: the writer is open, and there are `len` members.
        self.sink.write(|special, writer| unsafe {
            (special.group)(writer, id, name, kind, Paradigm::MPI, 0, len, members)
        });
    }

    /// Of counters that a thread reads now and then.
    pub fn metric_class(&mut self, id: u32, members: &[u32]) {
        let (when, recorder) = (MetricOccurrence::ASYNCHRONOUS, RecorderKind::CPU);
        // SAFETY: the writer is open, and there are that many members.
        self.sink.write(|special, writer| unsafe {
            (special.metric_class)(
                writer,
                id,
                short_len(members),
                members.as_ptr(),
                when,
                recorder,
            )
        });
    }

    pub fn topology(&mut self, id: u32, name: u32, comm: u32, dimensions: &[u32]) {
        // SAFETY: the writer is open, and there are that many dimensions.
        self.sink.write(|special, writer| unsafe {
            (special.topology)(
                writer,
                id,
                name,
                comm,
                short_len(dimensions),
                dimensions.as_ptr(),
            )
        });
    }

    pub fn coordinate(&mut self, topology: u32, rank: u32, place: &[u32]) {
        // SAFETY: the writer is open, and there are that many coordinates.
        self.sink.write(|special, writer| unsafe {
            (special.coordinate)(writer, topology, rank, short_len(place), place.as_ptr())
        });
    }

    pub fn io_paradigm(&mut self, id: u8, name: u32, class: IoParadigmClass) {
        // SAFETY: the writer is open, and there are no properties.
        self.sink.write(|special, writer| unsafe {
            (special.io_paradigm)(writer, id, name, name, class, 0, 0, null(), null(), null())
        });
    }
}

pub(crate) fn load() -> Result<()> {
    Special::load()
        .and(Events::load())
        .and(Definitions::load())
        .map(drop)
}
