//! An archive that the ranks of a job write together.

use std::ffi::{CStr, c_char};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use crate::library::{Code, Handle, c_path, check, functions, made, silence};
use crate::records::Sink;
use crate::{DefinitionWriter, Error, EventWriter, LocalWriter, Result};

const WRITE: u8 = 0;
const POSIX: u8 = 1;
const NO_COMPRESSION: u8 = 1;
const EVENTS_FILE: u8 = 3;
const FLUSH: u8 = 1;
/// The last bytes of a file of events or definitions.
const END: [u8; 2] = [2, 1];

/// A location holds one chunk of events, and writes it out when it is full.
const EVENT_CHUNK: u64 = 1 << 20;
/// The least and the most that the library allows.
const CHUNKS: (u64, u64) = (256 << 10, 16 << 20);
/// A group's definition must fit in a chunk, and a member takes at most this much.
const BYTES_PER_MEMBER: u64 = 10;

/// What the library needs of the job.
pub trait Ranks {
    fn rank(&self) -> u32;
    fn size(&self) -> u32;
    /// These two say whether they succeeded.
    fn barrier(&self) -> bool;
    fn broadcast(&self, bytes: &mut [u8], root: u32) -> bool;
    /// The time, on the clock of the events.
    fn now(&self) -> u64;
}

functions!(Functions {
    open = "Archive_Open", fn(*const c_char, *const c_char, u8, u64, u64, u8, u8) -> Handle;
    close = "Archive_Close", fn(Handle) -> Code;
    set_creator = "Archive_SetCreator", fn(Handle, *const c_char) -> Code;
    set_flush = "Archive_SetFlushCallbacks", fn(Handle, &'static Flushing, Handle) -> Code;
    set_memory = "Archive_SetMemoryCallbacks", fn(Handle, &'static Memory, Handle) -> Code;
    set_collectives = "Archive_SetCollectiveCallbacks", fn(Handle, &'static Collectives, Handle, Handle, Handle) -> Code;
    open_events = "Archive_OpenEvtFiles", fn(Handle) -> Code;
    close_events = "Archive_CloseEvtFiles", fn(Handle) -> Code;
    open_locals = "Archive_OpenDefFiles", fn(Handle) -> Code;
    close_locals = "Archive_CloseDefFiles", fn(Handle) -> Code;
    event_writer = "Archive_GetEvtWriter", fn(Handle, u64) -> Handle;
    close_event_writer = "Archive_CloseEvtWriter", fn(Handle, Handle) -> Code;
    local_writer = "Archive_GetDefWriter", fn(Handle, u64) -> Handle;
    close_local_writer = "Archive_CloseDefWriter", fn(Handle, Handle) -> Code;
    global_writer = "Archive_GetGlobalDefWriter", fn(Handle) -> Handle;
    close_global_writer = "Archive_CloseGlobalDefWriter", fn(Handle, Handle) -> Code;
});

/// One that is dropped without [`close`](Self::close) stays open, and so its writers stay valid.
pub struct Archive {
    handle: Handle,
    functions: &'static Functions,
    /// The folder of the locations' files. With an extension, each of the other two files.
    base: PathBuf,
}

impl Archive {
    /// Fails if the library cannot be loaded.
    pub fn probe() -> Result<()> {
        crate::records::load()?;
        Functions::load().map(drop)
    }

    /// Creates `folder/name.otf2` and what belongs to it. Collective.
    pub fn create<R: Ranks>(
        folder: &Path,
        name: &CStr,
        creator: &CStr,
        ranks: &'static R,
    ) -> Result<Self> {
        silence()?;
        let base = folder.join(&*name.to_string_lossy());
        let (functions, folder) = (Functions::load()?, c_path(folder)?);
        let definitions = (u64::from(ranks.size()) * BYTES_PER_MEMBER).clamp(CHUNKS.0, CHUNKS.1);
        let ranks = std::ptr::from_ref(ranks).cast_mut().cast();
        // SAFETY: the strings are terminated, and the callbacks and their data last for ever.
        unsafe {
            let (folder, name) = (folder.as_ptr(), name.as_ptr());
            let handle = (functions.open)(
                folder,
                name,
                WRITE,
                EVENT_CHUNK,
                definitions,
                POSIX,
                NO_COMPRESSION,
            );
            let handle = made(handle, "an archive")?;
            check((functions.set_creator)(handle, creator.as_ptr()))?;
            check((functions.set_flush)(
                handle,
                const { &Flushing::of::<R>() },
                ranks,
            ))?;
            check((functions.set_memory)(
                handle,
                &Memory { allocate, free_all },
                null_mut(),
            ))?;
            let collectives = const { &Collectives::of::<R>() };
            check((functions.set_collectives)(
                handle,
                collectives,
                ranks,
                ranks,
                null_mut(),
            ))?;
            check((functions.open_events)(handle))?;
            check((functions.open_locals)(handle))?;
            Ok(Self {
                handle,
                functions,
                base,
            })
        }
    }

    /// # Safety
    /// The location has had no writer, and this one is closed before the archive is.
    pub unsafe fn event_writer(&self, location: u64) -> Result<EventWriter> {
        // SAFETY: the archive is open.
        let writer = unsafe { (self.functions.event_writer)(self.handle, location) };
        EventWriter::new(made(writer, "a writer of events")?)
    }

    /// Returns the number of events.
    pub fn close_events(&self, location: u64, mut writer: EventWriter) -> Result<u64> {
        let count = writer.count();
        self.close_writer(&writer.sink, self.functions.close_event_writer)?;
        require_whole(&self.base.join(format!("{location}.evt")))?;
        Ok(count)
    }

    pub fn write_local(&self, location: u64, write: impl FnOnce(&mut LocalWriter)) -> Result<()> {
        // SAFETY: the archive is open.
        let writer = unsafe { (self.functions.local_writer)(self.handle, location) };
        let mut writer = LocalWriter::new(made(writer, "a writer of definitions")?)?;
        write(&mut writer);
        self.close_writer(&writer.0, self.functions.close_local_writer)?;
        require_whole(&self.base.join(format!("{location}.def")))
    }

    /// Only rank 0 may, and once.
    pub fn write_global(&self, write: impl FnOnce(&mut DefinitionWriter)) -> Result<()> {
        // SAFETY: the archive is open.
        let writer = unsafe { (self.functions.global_writer)(self.handle) };
        let mut writer = DefinitionWriter::new(made(writer, "the writer of definitions")?)?;
        write(&mut writer);
        self.close_writer(&writer.sink, self.functions.close_global_writer)?;
        require_whole(&self.base.with_extension("def"))
    }

    /// A writer that has failed is left open, since closing it would write again.
    fn close_writer(
        &self,
        sink: &Sink,
        close: unsafe extern "C" fn(Handle, Handle) -> Code,
    ) -> Result<()> {
        check(sink.failure)?;
        // SAFETY: the writer is open, and its owner gives it up.
        check(unsafe { close(self.handle, sink.handle) })
    }

    /// Rank 0 writes the anchor file, which makes the archive readable.
    pub fn close(self, rank: u32) -> Result<()> {
        // SAFETY: the archive is open, and is not used again.
        unsafe {
            check((self.functions.close_events)(self.handle))?;
            check((self.functions.close_locals)(self.handle))?;
            check((self.functions.close)(self.handle))?;
        }
        let anchor = self.base.with_extension("otf2");
        if rank == 0 && fs::metadata(&anchor).is_ok_and(|file| file.len() == 0) {
            let _ = fs::remove_file(&anchor);
            return Err(cut_short(&anchor));
        }
        Ok(())
    }
}

/// The library misses a failure to write the last block of a file.
fn require_whole(path: &Path) -> Result<()> {
    let mut last = [0; END.len()];
    let read = File::open(path).and_then(|file| {
        let offset = file.metadata()?.len().saturating_sub(END.len() as u64);
        file.read_exact_at(&mut last, offset)
    });
    match read {
        Ok(()) if last == END => Ok(()),
        _ => Err(cut_short(path)),
    }
}

fn cut_short(path: &Path) -> Error {
    let name = path.file_name().unwrap_or_default().display();
    Error::Failed(format!("{name} was cut short; is the disk full?"))
}

#[repr(C)]
pub(crate) struct Flushing {
    before: extern "C" fn(Handle, u8, u64, Handle, bool) -> u8,
    /// Having it makes the library record how long each flush took.
    after: extern "C" fn(Handle, u8, u64) -> u64,
}

/// The data of every callback that takes an `R`.
fn ranks<R>(data: Handle) -> &'static R {
    // SAFETY: `Archive::create` registers them with a `&'static R`.
    unsafe { &*data.cast() }
}

impl Flushing {
    const fn of<R: Ranks + 'static>() -> Self {
        extern "C" fn before(_: Handle, _: u8, _: u64, _: Handle, _: bool) -> u8 {
            FLUSH
        }
        extern "C" fn after<R: Ranks + 'static>(data: Handle, _: u8, _: u64) -> u64 {
            ranks::<R>(data).now()
        }
        Self {
            before,
            after: after::<R>,
        }
    }
}

/// The chunks of one of the library's buffers.
type Chunks = Option<Box<Vec<Vec<u8>>>>;

/// By itself the library keeps 128 MiB of events for each location.
#[repr(C)]
pub(crate) struct Memory {
    allocate: extern "C" fn(Handle, u8, u64, &mut Chunks, u64) -> *mut u8,
    free_all: extern "C" fn(Handle, u8, u64, &mut Chunks, bool),
}

/// Null makes the library flush, free all, and ask again.
extern "C" fn allocate(_: Handle, file: u8, _: u64, chunks: &mut Chunks, size: u64) -> *mut u8 {
    let chunks = chunks.get_or_insert_default();
    if file == EVENTS_FILE && !chunks.is_empty() {
        return null_mut();
    }
    chunks
        .push_mut(Vec::with_capacity(size as usize))
        .as_mut_ptr()
}

extern "C" fn free_all(_: Handle, _: u8, _: u64, chunks: &mut Chunks, _: bool) {
    *chunks = None;
}

#[repr(C)]
pub(crate) struct Collectives {
    release: Option<extern "C" fn()>,
    size: extern "C" fn(Handle, Handle, &mut u32) -> Code,
    rank: extern "C" fn(Handle, Handle, &mut u32) -> Code,
    local_comms: [Option<extern "C" fn()>; 2],
    barrier: extern "C" fn(Handle, Handle) -> Code,
    broadcast: extern "C" fn(Handle, Handle, *mut u8, u32, u8, u32) -> Code,
    /// They must be there, but only the SION substrate calls them.
    gathers_and_scatters: [extern "C" fn() -> Code; 4],
}

impl Collectives {
    const fn of<R: Ranks + 'static>() -> Self {
        extern "C" fn size<R: Ranks + 'static>(data: Handle, _: Handle, size: &mut u32) -> Code {
            *size = ranks::<R>(data).size();
            0
        }
        extern "C" fn rank<R: Ranks + 'static>(data: Handle, _: Handle, rank: &mut u32) -> Code {
            *rank = ranks::<R>(data).rank();
            0
        }
        extern "C" fn barrier<R: Ranks + 'static>(data: Handle, _: Handle) -> Code {
            Code::from(!ranks::<R>(data).barrier())
        }
        extern "C" fn broadcast<R: Ranks + 'static>(
            data: Handle,
            _: Handle,
            values: *mut u8,
            count: u32,
            kind: u8,
            root: u32,
        ) -> Code {
            // The sizes of the numeric values of `OTF2_Type`, from 1 up.
            const SIZES: [usize; 10] = [1, 2, 4, 8, 1, 2, 4, 8, 4, 8];
            let Some(size) = SIZES.get(usize::from(kind).wrapping_sub(1)) else {
                return 1;
            };
            // SAFETY: the library passes `count` values of that type.
            let bytes = unsafe { std::slice::from_raw_parts_mut(values, count as usize * size) };
            Code::from(!ranks::<R>(data).broadcast(bytes, root))
        }
        extern "C" fn refuse() -> Code {
            1
        }
        Self {
            release: None,
            size: size::<R>,
            rank: rank::<R>,
            local_comms: [None; 2],
            barrier: barrier::<R>,
            broadcast: broadcast::<R>,
            gathers_and_scatters: [refuse; 4],
        }
    }
}
