//! Writes the archive's global definitions.

use std::ffi::CString;
use std::time::SystemTime;

use weft_core::counters::{self, Measure};
use weft_otf2::DefinitionWriter;
use weft_otf2::constants::*;
use weft_topology::Level;

use super::merge::Merged;
use super::objects::{Members, Numbered, number};
use super::{CALLER_ATTRIBUTE, COUNTERS_METRIC, MPI_IO, location};
use crate::record::Plan;
use crate::{clock, procedures};

/// A definition must fit in a chunk, and the names of C++ templates have no limit.
const LONGEST_STRING: usize = 16 << 10;
/// The root of the system tree.
const MACHINE: u32 = 0;
/// The groups that OTF2 wants before those of ranks.
const ALL_LOCATIONS: u32 = 0;
const ONESELF: u32 = 1;
pub const FIRST_GROUP: u32 = 2;

struct Definer<'a> {
    writer: &'a mut DefinitionWriter,
    merged: &'a Merged,
    strings: Numbered<String>,
}

pub fn write(writer: &mut DefinitionWriter, merged: &Merged) {
    let strings = Numbered::default();
    let mut definer = Definer {
        writer,
        merged,
        strings,
    };
    definer.clock();
    definer.paradigms();
    definer.locations();
    definer.regions();
    definer.callers();
    definer.communicators();
    definer.windows_and_files();
    definer.metrics();
}

fn domain_of(level: Level) -> Domain {
    match level {
        Level::Package => Domain::SOCKET,
        Level::NumaNode => Domain::NUMA,
        Level::L3Cache | Level::L2Cache | Level::L1Cache => Domain::CACHE,
        Level::Core => Domain::CORE,
        Level::HardwareThread => Domain::PU,
    }
}

/// Numbers `key`, and says whether it is new.
fn first_sight<T: std::hash::Hash + Eq>(known: &mut Numbered<T>, key: T) -> (u32, bool) {
    let (reference, is_new) = known.insert_full(key);
    (reference as u32, is_new)
}

impl Definer<'_> {
    fn string(&mut self, text: &str) -> u32 {
        let text = &text[..text.floor_char_boundary(LONGEST_STRING)];
        if let Some(reference) = self.strings.get_index_of(text) {
            return reference as u32;
        }
        let reference = number(&mut self.strings, text.into());
        // Every name came from a C string.
        (self.writer).string(reference, &CString::new(text).unwrap_or_default());
        reference
    }

    fn clock(&mut self) {
        let times = self.merged.ranks.iter().flat_map(|rank| rank.times);
        // Readers may round an aligned time the other way.
        let start = times.clone().min().unwrap_or_default().saturating_sub(1);
        let length = times.max().unwrap_or_default() + 1 - start;
        let date = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_nanos() as u64;
        let date = date.saturating_sub(clock::now().saturating_sub(start));
        self.writer
            .clock(clock::TICKS_PER_SECOND, start, length, date);
    }

    fn paradigms(&mut self) {
        let [_, mpi, io] = ["", "MPI", "MPI-IO"].map(|text| self.string(text));
        self.writer
            .paradigm(Paradigm::MPI, mpi, ParadigmClass::PROCESS);
        self.writer
            .io_paradigm(MPI_IO, io, IoParadigmClass::PARALLEL);
    }

    fn tree_node(&mut self, (id, parent): (u32, u32), name: &str, class: &str, domain: Domain) {
        let (name, class) = (self.string(name), self.string(class));
        self.writer.tree_node(id, name, class, parent);
        self.writer.tree_domain(id, domain);
    }

    /// Each rank hangs from the smallest part of its node that it is bound within.
    fn locations(&mut self) {
        // By parent, level and index.
        let mut tree = Numbered::from_iter([(UNDEFINED, None, 0)]);
        self.tree_node((MACHINE, UNDEFINED), "machine", "machine", Domain::MACHINE);
        for (number, rank) in (0..).zip(&self.merged.ranks) {
            let (mut node, is_new) = first_sight(&mut tree, (MACHINE, None, rank.node));
            if is_new {
                self.tree_node((node, MACHINE), &rank.host, "node", Domain::SHARED_MEMORY);
            }
            for (level, index) in Level::ALL.into_iter().zip(&rank.domains) {
                let Some(index) = *index else { continue };
                let (part, is_new) = first_sight(&mut tree, (node, Some(level), index));
                if is_new {
                    let name = format!("{} {index}", level.name());
                    self.tree_node((part, node), &name, level.name(), domain_of(level));
                }
                node = part;
            }
            let name = self.string(&format!("MPI Rank {number}"));
            (self.writer).location_group(number, name, LocationGroupType::PROCESS, node, UNDEFINED);
        }
        for (number, rank) in (0..).zip(&self.merged.ranks) {
            for (thread, &events) in rank.events.iter().enumerate() {
                let name = match thread {
                    0 => self.string("Main thread"),
                    _ => self.string(&format!("Thread {thread}")),
                };
                let id = location(number, thread);
                (self.writer).location(id, name, LocationType::CPU_THREAD, events, number);
            }
        }
    }

    fn region(&mut self, id: u32, name: &str, (role, paradigm): (Role, Paradigm), file: u32) {
        let (name, nothing) = (self.string(name), self.string(""));
        (self.writer).region(id, name, name, nothing, role, paradigm, 0, file, 0, 0);
    }

    /// A procedure's region is its place in the table.
    fn regions(&mut self) {
        let file = self.string("MPI");
        for (id, procedure) in (0..).zip(procedures()) {
            self.region(
                id,
                procedure.name,
                (Plan::of(procedure).role(), Paradigm::MPI),
                file,
            );
        }
    }

    fn callers(&mut self) {
        let (mut functions, mut lines) = (Numbered::default(), Numbered::default());
        for (id, (function, line)) in (0..).zip(&self.merged.callers) {
            let file = self.string(line.as_ref().map_or("", |(file, _)| file));
            let (nth, is_new) = first_sight(&mut functions, (function, file));
            let region = procedures().len() as u32 + nth;
            if is_new {
                self.region(region, function, (Role::FUNCTION, Paradigm::SAMPLING), file);
            }
            let line = line.as_ref().map_or(UNDEFINED, |&(_, line)| {
                let (reference, is_new) = first_sight(&mut lines, (file, line));
                if is_new {
                    self.writer.source_line(reference, file, line);
                }
                reference
            });
            self.writer.calling_context(id, region, line, UNDEFINED);
        }
        let name = self.string("caller");
        let description = self.string("Where the program made the call");
        (self.writer).attribute(CALLER_ATTRIBUTE, name, description, Type::CALLING_CONTEXT);
    }

    fn communicators(&mut self) {
        let (merged, nothing) = (self.merged, self.string(""));
        let main_threads: Vec<_> = (0..merged.ranks.len() as u32)
            .map(|it| location(it, 0))
            .collect();
        (self.writer).mpi_group(
            ALL_LOCATIONS,
            nothing,
            GroupType::COMM_LOCATIONS,
            &main_threads,
        );
        (self.writer).mpi_group(ONESELF, nothing, GroupType::COMM_SELF, &[]);
        for (id, members) in (FIRST_GROUP..).zip(&merged.groups) {
            let members: Vec<_> = members.iter().map(|&rank| rank.into()).collect();
            (self.writer).mpi_group(id, nothing, GroupType::COMM_GROUP, &members);
        }

        let (mut dimensions, mut topologies) = (0.., 0..);
        for (id, comm) in (0..).zip(merged.comms.values()) {
            let (name, parent) = (self.string(&comm.name), comm.parent.unwrap_or(UNDEFINED));
            let flags = comm
                .parent
                .map_or(ObjectFlags::NONE, |_| ObjectFlags::CREATE_DESTROY_EVENTS);
            match &comm.members {
                &Some(Members::Inter(one, other)) => (self.writer).inter_comm(
                    id,
                    name,
                    FIRST_GROUP + one,
                    FIRST_GROUP + other,
                    parent,
                    flags,
                ),
                Some(Members::Intra(group, grid)) => {
                    self.writer
                        .comm(id, name, FIRST_GROUP + group, parent, flags);
                    if let Some((grid, topology)) = grid
                        .as_ref()
                        .and_then(|grid| Some((grid, topologies.next()?)))
                    {
                        let dimensions: Vec<_> = dimensions.by_ref().take(grid.len()).collect();
                        self.topology((topology, name, id), &dimensions, grid);
                    }
                }
                // A communicator whose making failed on its first process has no members.
                Some(Members::Oneself) | None => self.writer.comm(id, name, ONESELF, parent, flags),
            }
        }
    }

    fn topology(
        &mut self,
        (id, name, comm): (u32, u32, u32),
        dimensions: &[u32],
        grid: &[(u32, bool)],
    ) {
        for (nth, (&dimension, &(len, periodic))) in dimensions.iter().zip(grid).enumerate() {
            let name = self.string(&format!("Dimension {nth}"));
            self.writer.dimension(dimension, name, len, periodic);
        }
        self.writer.topology(id, name, comm, dimensions);
        let mut place = vec![0; grid.len()];
        for rank in 0..grid.iter().map(|&(len, _)| len).product() {
            // Row-major order (MPI 5.0, 8.5.1).
            let mut rest = rank;
            for (coordinate, &(len, _)) in place.iter_mut().zip(grid).rev() {
                (*coordinate, rest) = (rest % len, rest / len);
            }
            self.writer.coordinate(id, rank, &place);
        }
    }

    fn windows_and_files(&mut self) {
        let merged = self.merged;
        for (id, window) in (0..).zip(merged.windows.values()) {
            let name = self.string(&window.name);
            (self.writer).window(id, name, window.comm, ObjectFlags::CREATE_DESTROY_EVENTS);
        }
        for (id, path) in (0..).zip(&merged.files) {
            let name = self.string(path);
            self.writer.file(id, name, MACHINE);
        }
        for (id, handle) in (0..).zip(merged.handles.values()) {
            let name = self.string(&merged.files[handle.file as usize]);
            (self.writer).io_handle(id, name, handle.file, MPI_IO, 0, handle.comm, UNDEFINED);
        }
    }

    fn metrics(&mut self) {
        for (id, counter) in (0..).zip(counters::ALL) {
            let (mode, unit, exponent) = match counter.measure {
                Measure::Level => (MetricMode::ABSOLUTE_POINT, "#", 0),
                Measure::Occurrences => (MetricMode::ACCUMULATED_START, "#", 0),
                Measure::Bytes => (MetricMode::ACCUMULATED_START, "B", 0),
                Measure::Nanoseconds => (MetricMode::ACCUMULATED_START, "s", -9),
            };
            let [name, help, unit] = [counter.name, counter.help, unit].map(|it| self.string(it));
            let (kind, value) = (MetricType::OTHER, Type::UINT64);
            (self.writer).metric_member(
                id,
                name,
                help,
                kind,
                mode,
                value,
                Base::DECIMAL,
                exponent,
                unit,
            );
        }
        let members: Vec<_> = (0..counters::ALL.len() as u32).collect();
        self.writer.metric_class(COUNTERS_METRIC, &members);
    }
}
