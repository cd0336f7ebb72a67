//! A rank's part of an OTF2 archive.
//!
//! Events go straight to the library, which writes a thread's buffer out when it is full. The
//! definitions are merged and written as the job ends.

mod definitions;
mod merge;
mod objects;

use std::path::{Path, PathBuf};

use merge::{Caller, Contribution, Mappings, Merged, Rank};
pub use objects::Objects;
use rustix::thread::{Pid, gettid};
use weft_core::{Result, counters, error};
use weft_otf2::constants::Mapping;
use weft_otf2::{Archive, EventWriter};
use weft_topology::Level;

use crate::clock::{self, Offset};
use crate::crew::Crew;
use crate::{Call, Site};

/// The file that readers are given.
pub const ANCHOR: &str = "traces.otf2";
/// All that an archive has in its folder. The last holds the locations' files.
const ENTRIES: [&str; 3] = [ANCHOR, "traces.def", "traces"];

/// The references of the definitions of which there is only one.
pub const MPI_IO: u8 = 0;
const CALLER_ATTRIBUTE: u32 = 0;
const COUNTERS_METRIC: u32 = 0;

/// The least time between two readings of the counters.
const SAMPLING_PERIOD: u64 = clock::TICKS_PER_SECOND / 1000;

/// A main thread's is its rank, which many readers count on.
fn location(rank: u32, thread: usize) -> u64 {
    (thread as u64) << 32 | u64::from(rank)
}

struct Thread {
    id: Pid,
    location: u64,
    writer: Option<EventWriter>,
    /// How many events it wrote, once the writer is closed.
    events: weft_otf2::Result<u64>,
}

pub struct Trace {
    crew: &'static Crew,
    folder: PathBuf,
    archive: Archive,
    threads: Vec<Thread>,
    pub objects: Objects,
    first_offset: Offset,
    next_sample: u64,
}

impl Thread {
    fn close(&mut self, archive: &Archive) {
        if let Some(writer) = self.writer.take() {
            self.events = archive.close_events(self.location, writer);
        }
    }
}

/// Makes sure that an archive can be begun, and that none is in the way.
fn prepare(folder: &Path) -> std::result::Result<(), Box<dyn std::error::Error>> {
    Archive::probe()?;
    let is_there = |entry: &&str| folder.join(entry).symlink_metadata().is_ok();
    if let Some(entry) = ENTRIES.into_iter().find(is_there) {
        return Err(format!("it already has {entry:?}, and a trace is never overwritten").into());
    }
    std::fs::create_dir_all(folder)?;
    Ok(rustix::fs::access(folder, rustix::fs::Access::WRITE_OK)?)
}

impl Trace {
    /// Collective.
    pub fn create(crew: &'static Crew, folder: &Path) -> Result<Self> {
        // The program may change its directory.
        let mut folder = std::path::absolute(folder).unwrap_or_else(|_| folder.into());
        let job = crew.runtime.job();
        if job.parent_port().is_some() {
            folder.push(format!("spawned-{:016x}", job.name()));
        }
        let refuse = |cause: &dyn std::fmt::Display| {
            error!(
                Other,
                "cannot write a trace in {}: {cause}",
                folder.display()
            )
        };
        // Rank 0 goes first, so that what all would find is said once.
        if crew.rank() == 0 {
            prepare(&folder).map_err(|cause| refuse(&cause))?;
        }
        crew.barrier()?;
        let archive =
            Archive::create(&folder, c"traces", c"Weft", crew).map_err(|it| refuse(&it))?;
        if !folder.join(ENTRIES[2]).is_dir() {
            return Err(refuse(&format_args!(
                "{} does not share it with rank 0",
                weft_bootstrap::host_name()
            )));
        }
        Ok(Self {
            crew,
            archive,
            threads: Vec::new(),
            objects: Objects::new(crew.runtime),
            first_offset: clock::measure_offset(crew)?,
            next_sample: 0,
            folder,
        })
    }

    /// Also closes the writers of threads that have ended, so that only live ones hold buffers.
    pub fn add_this_thread(&mut self) {
        for thread in self
            .threads
            .iter_mut()
            .skip(1)
            .filter(|it| it.writer.is_some())
        {
            // SAFETY: signal 0 is not sent. It only tells whether the thread exists.
            if unsafe { libc::tgkill(libc::getpid(), thread.id.as_raw_pid(), 0) } != 0 {
                thread.close(&self.archive);
            }
        }
        let location = location(self.crew.rank(), self.threads.len());
        // SAFETY: the location is new, and `finish` closes every writer first.
        let (writer, events) = match unsafe { self.archive.event_writer(location) } {
            Ok(writer) => (Some(writer), Ok(0)),
            Err(error) => (None, Err(error)),
        };
        self.threads.push(Thread {
            id: gettid(),
            location,
            writer,
            events,
        });
    }

    #[inline]
    pub fn writer(&mut self, thread: usize) -> Option<&mut EventWriter> {
        self.threads[thread].writer.as_mut()
    }

    #[inline]
    pub fn enter(&mut self, thread: usize, time: u64, call: &Call) {
        let caller = self.objects.site(call.site());
        if let Some(writer) = self.writer(thread) {
            writer.enter(time, call.index() as u32, CALLER_ATTRIBUTE, caller);
        }
    }

    #[inline]
    pub fn leave(&mut self, thread: usize, time: u64, procedure: usize) {
        if thread == 0 && time >= self.next_sample {
            self.sample_counters(time);
        }
        if let Some(writer) = self.writer(thread) {
            writer.leave(time, procedure as u32);
        }
    }

    /// They belong to the whole rank, and are recorded on its main thread.
    #[cold]
    pub fn sample_counters(&mut self, time: u64) {
        self.next_sample = time + SAMPLING_PERIOD;
        let engine = self.crew.runtime.engine();
        let values: Vec<_> = counters::ALL.iter().map(|it| it.read(engine)).collect();
        if let Some(writer) = self.writer(0) {
            writer.metric(time, COUNTERS_METRIC, &values);
        }
    }

    /// Collective, so a rank that cannot write goes on to the end, and rank 0 reports it.
    pub fn finish(mut self, began: u64) -> Result<()> {
        let (crew, job, archive) = (self.crew, self.crew.runtime.job(), self.archive);
        let ended = clock::now();
        self.threads.iter_mut().for_each(|it| it.close(&archive));
        let offsets = [self.first_offset, clock::measure_offset(crew)?];
        let events: weft_otf2::Result<Vec<_>> =
            self.threads.iter().map(|it| it.events.clone()).collect();

        let (records, sites) = self.objects.finish();
        let locality = job.locality_of(job.local_rank());
        let contribution = Contribution {
            rank: Rank {
                node: job.node_of(crew.rank()),
                host: weft_bootstrap::host_name(),
                domains: Level::ALL.map(|level| locality.domain(level)).into(),
                events: events.clone().unwrap_or_default(),
                times: [began, ended].map(|time| clock::aligned(time, offsets)),
            },
            callers: sites.into_iter().map(caller).collect(),
            records,
        };
        let mut merged = Merged::default();
        let mappings = crew.consult(contribution, |_, it| merged.add(it))?;

        let mut threads = self.threads.iter();
        let written = events.and_then(|_| {
            threads.try_for_each(|it| write_local(&archive, it.location, &mappings, offsets))
        });
        let mut failure = None;
        let own_failure = written.as_ref().err().map(ToString::to_string);
        crew.consult(own_failure, |rank, cause| {
            failure = failure
                .take()
                .or(cause.map(|cause| format!("on rank {rank}: {cause}")));
        })?;
        // Without its anchor, an archive with parts missing is not taken for a whole one.
        let closed = match (crew.rank(), failure) {
            (_, Some(failure)) => Err(failure),
            (0, None) => (archive.write_global(|writer| definitions::write(writer, &merged)))
                .and_then(|()| archive.close(0))
                .map_err(|cause| format!("on rank 0: {cause}")),
            // Rank 0 has heard of this failure.
            _ if written.is_err() => Ok(()),
            (rank, None) => archive
                .close(rank)
                .map_err(|cause| format!("on rank {rank}: {cause}")),
        };
        closed.map_err(|cause| {
            error!(
                Other,
                "the trace in {} is lost, {cause}",
                self.folder.display()
            )
        })
    }
}

fn write_local(
    archive: &Archive,
    location: u64,
    mappings: &Mappings,
    offsets: [Offset; 2],
) -> weft_otf2::Result<()> {
    let groups = mappings
        .groups
        .iter()
        .map(|group| definitions::FIRST_GROUP + group);
    archive.write_local(location, |writer| {
        writer.mapping(Mapping::CALLING_CONTEXT, &mappings.callers);
        writer.mapping(Mapping::GROUP, &groups.collect::<Vec<_>>());
        writer.mapping(Mapping::COMM, &mappings.comms);
        writer.mapping(Mapping::RMA_WIN, &mappings.windows);
        writer.mapping(Mapping::IO_FILE, &mappings.files);
        writer.mapping(Mapping::IO_HANDLE, &mappings.handles);
        for offset in offsets {
            writer.clock_offset(offset.time, offset.ticks, offset.error as f64);
        }
    })
}

fn caller(site: Site) -> Caller {
    let source = site.source();
    match (&source.function, &source.line) {
        (Some(function), Some((file, line))) => (
            function.clone(),
            Some((file.to_string_lossy().into(), *line)),
        ),
        _ => (source.to_string(), None),
    }
}
