//! An archive's definitions, by reference. One that is missing reads as empty.

use rustc_hash::FxHashMap;
use weft_otf2::Definition;
use weft_otf2::constants::{GroupType, Type, UNDEFINED};

/// One thread.
pub struct Location {
    pub id: u64,
    pub events: u64,
    pub rank: u32,
}

#[derive(Default)]
pub struct Catalog {
    /// In nanoseconds, as Weft's archives have them.
    pub start: u64,
    pub length: u64,
    pub caller_attribute: u32,
    /// By rank, each with its main thread first.
    pub locations: Vec<Location>,
    strings: FxHashMap<u32, String>,
    /// The name and the parent.
    tree: FxHashMap<u32, (u32, u32)>,
    tree_node_of_rank: FxHashMap<u32, u32>,
    regions: FxHashMap<u32, u32>,
    /// The file and the line.
    lines: FxHashMap<u32, (u32, u32)>,
    /// The region and the source line.
    contexts: FxHashMap<u32, (u32, u32)>,
    /// `MPI_COMM_SELF`'s is left out.
    groups: FxHashMap<u32, Vec<u64>>,
    comms: FxHashMap<u32, (u32, [u32; 2])>,
    windows: FxHashMap<u32, u32>,
}

impl Catalog {
    pub fn new(definitions: Vec<Definition>) -> Self {
        let mut all = Self::default();
        for definition in definitions {
            match definition {
                Definition::Clock { start, length } => (all.start, all.length) = (start, length),
                Definition::String { id, text } => _ = all.strings.insert(id, text),
                Definition::Attribute {
                    id,
                    kind: Type::CALLING_CONTEXT,
                } => all.caller_attribute = id,
                Definition::TreeNode { id, name, parent } => {
                    _ = all.tree.insert(id, (name, parent))
                }
                Definition::LocationGroup { id, node } => {
                    _ = all.tree_node_of_rank.insert(id, node)
                }
                Definition::Location {
                    id,
                    events,
                    group: rank,
                } => all.locations.push(Location { id, events, rank }),
                Definition::Region { id, name } => _ = all.regions.insert(id, name),
                Definition::SourceLine { id, file, line } => _ = all.lines.insert(id, (file, line)),
                Definition::CallingContext {
                    id,
                    region,
                    source_line,
                } => _ = all.contexts.insert(id, (region, source_line)),
                Definition::Group {
                    id,
                    kind: GroupType::COMM_GROUP,
                    members,
                } => _ = all.groups.insert(id, members),
                Definition::Comm { id, name, groups } => _ = all.comms.insert(id, (name, groups)),
                Definition::Window { id, comm } => _ = all.windows.insert(id, comm),
                Definition::Attribute { .. } | Definition::Group { .. } => {}
            }
        }
        all.locations.sort_by_key(|it| (it.rank, it.id));
        all
    }

    pub fn events(&self) -> u64 {
        self.locations.iter().map(|it| it.events).sum()
    }

    pub fn ranks(&self) -> u32 {
        self.locations.last().map_or(0, |it| it.rank + 1)
    }

    fn string(&self, id: u32) -> &str {
        self.strings.get(&id).map_or("", String::as_str)
    }

    pub fn region(&self, id: u32) -> &str {
        self.regions.get(&id).map_or("", |&name| self.string(name))
    }

    /// `solve, solver.c:42`.
    pub fn caller(&self, context: u32) -> String {
        let (region, line) = *self
            .contexts
            .get(&context)
            .unwrap_or(&(UNDEFINED, UNDEFINED));
        let function = self.region(region);
        let Some(&(file, line)) = self.lines.get(&line) else {
            return function.into();
        };
        let file = self.string(file).rsplit('/').next().unwrap_or_default();
        format!("{function}, {file}:{line}")
    }

    /// The node of the system tree just below the root.
    pub fn host(&self, rank: u32) -> &str {
        let own = self
            .tree_node_of_rank
            .get(&rank)
            .and_then(|it| self.tree.get(it));
        let upwards = std::iter::successors(own, |(_, parent)| self.tree.get(parent));
        let below_root = upwards.take(self.tree.len()).filter(|it| it.1 != UNDEFINED);
        below_root.last().map_or("", |&(name, _)| self.string(name))
    }

    /// The job's ranks that a `rank`'s peers on a communicator are. `None` for `MPI_COMM_SELF`.
    pub fn peers(&self, comm: u32, rank: u32) -> Option<&[u64]> {
        let &(_, [one, other]) = self.comms.get(&comm)?;
        let is_in_one = one != other && self.groups.get(&one)?.contains(&rank.into());
        Some(self.groups.get(if is_in_one { &other } else { &one })?)
    }

    pub fn comm_of_window(&self, window: u32) -> u32 {
        *self.windows.get(&window).unwrap_or(&UNDEFINED)
    }

    /// Its name and its size.
    pub fn describe_comm(&self, comm: u32) -> (String, String) {
        let (name, [one, other]) = *self
            .comms
            .get(&comm)
            .unwrap_or(&(UNDEFINED, [UNDEFINED; 2]));
        let size = |group| self.groups.get(&group).map_or(1, Vec::len);
        let name = match self.string(name) {
            "" => format!("communicator {comm}"),
            name => name.into(),
        };
        match one == other {
            true => (name, size(one).to_string()),
            false => (name, format!("{} + {}", size(one), size(other))),
        }
    }
}
