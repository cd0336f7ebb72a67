//! What a rank's events refer to. It numbers them in its own way, and rank 0 later maps those
//! numbers to the archive's.

use std::rc::Rc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};
use weft_core::{Comm, Group, Runtime, Window};
use weft_otf2::constants::UNDEFINED;

use crate::Site;

/// Numbers values in the order of their first appearance.
pub type Numbered<T> = IndexSet<T, FxBuildHasher>;

pub fn number<T: std::hash::Hash + Eq>(set: &mut Numbered<T>, value: T) -> u32 {
    set.insert_full(value).0 as u32
}

/// The same on all members of a communicator, and on no other communicator. The parts of a split
/// share a context, so their first processes tell them apart.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    context: u64,
    first: u32,
}

impl Identity {
    fn of(comm: &Comm) -> Self {
        let firsts = [comm.group(), comm.peers()].map(|group| group.process(0).0);
        Self {
            context: comm.context().0,
            first: firsts[0].min(firsts[1]),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Members {
    /// `MPI_COMM_SELF`, which has one definition for all ranks.
    Oneself,
    /// A group, and the length and periodicity of each dimension if it has a Cartesian topology.
    Intra(u32, Option<Vec<(u32, bool)>>),
    Inter(u32, u32),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CommRecord {
    pub identity: Identity,
    pub name: String,
    /// `None` for a predefined communicator, which has no events for its making and freeing.
    pub parent: Option<u32>,
    /// Only the first process lists them, or a job's lists would grow with the square of its size.
    pub members: Option<Members>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct WindowRecord {
    pub identity: Identity,
    pub name: String,
    pub comm: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct HandleRecord {
    pub identity: Identity,
    pub comm: u32,
    pub file: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Records {
    /// Of ranks in the job.
    pub groups: Numbered<Vec<u32>>,
    pub comms: Vec<CommRecord>,
    pub windows: Vec<WindowRecord>,
    pub files: Numbered<String>,
    pub handles: Vec<HandleRecord>,
}

pub struct Objects {
    runtime: &'static Runtime,
    records: Records,
    /// A nonblocking duplicate has no context at first, so a record is completed only at the end.
    live_comms: FxHashMap<*const Comm, (Rc<Comm>, u32)>,
    sites: Numbered<Site>,
}

impl Objects {
    pub fn new(runtime: &'static Runtime) -> Self {
        let mut objects = Self {
            runtime,
            records: Records::default(),
            live_comms: FxHashMap::default(),
            sites: Numbered::default(),
        };
        objects.rename_comm(runtime.world(), "MPI_COMM_WORLD".into());
        objects.rename_comm(runtime.self_(), "MPI_COMM_SELF".into());
        objects
    }

    #[inline]
    pub fn site(&mut self, site: Site) -> u32 {
        number(&mut self.sites, site)
    }

    #[inline]
    pub fn comm(&mut self, comm: &Rc<Comm>) -> u32 {
        match self.live_comms.get(&Rc::as_ptr(comm)) {
            Some(&(_, reference)) => reference,
            None => self.add_comm(comm, None),
        }
    }

    /// One that reaches into another job gets no definition, as those processes have no locations.
    pub fn add_comm(&mut self, comm: &Rc<Comm>, parent: Option<u32>) -> u32 {
        let size = self.runtime.job().size();
        let mut reference = UNDEFINED;
        if comm
            .group()
            .iter()
            .chain(comm.peers().iter())
            .all(|it| it.0 < size)
        {
            reference = self.records.comms.len() as u32;
            self.records.comms.push(CommRecord {
                parent,
                ..CommRecord::default()
            });
        }
        (self.live_comms).insert(Rc::as_ptr(comm), (comm.clone(), reference));
        reference
    }

    pub fn rename_comm(&mut self, comm: &Rc<Comm>, name: String) -> Option<()> {
        let reference = self.comm(comm);
        self.records.comms.get_mut(reference as usize)?.name = name;
        Some(())
    }

    pub fn retire_comm(&mut self, comm: &Rc<Comm>) -> u32 {
        let reference = self.comm(comm);
        self.live_comms.remove(&Rc::as_ptr(comm));
        if reference == UNDEFINED {
            return reference;
        }
        let is_self = Rc::ptr_eq(comm, self.runtime.self_());
        let mut identity = Identity::of(comm);
        if is_self {
            identity.first = 0;
        }
        let members = (identity.first == self.runtime.job().rank()).then(|| match is_self {
            true => Members::Oneself,
            false => self.members(comm),
        });
        let record = &mut self.records.comms[reference as usize];
        (record.identity, record.members) = (identity, members);
        reference
    }

    fn members(&mut self, comm: &Comm) -> Members {
        let group = self.group(comm.group());
        if comm.is_inter() {
            return Members::Inter(group, self.group(comm.peers()));
        }
        let grid = comm.cartesian().ok().map(|grid| grid.dimensions().iter());
        Members::Intra(
            group,
            grid.map(|it| it.map(|it| (it.len, it.periodic)).collect()),
        )
    }

    pub fn group(&mut self, group: &Group) -> u32 {
        let size = self.runtime.job().size();
        let members = group.iter().map(|process| process.0);
        number(
            &mut self.records.groups,
            members.filter(|&it| it < size).collect(),
        )
    }

    pub fn add_window(&mut self, window: &Window, comm: u32) -> u32 {
        let (identity, name) = (Identity::of(window.comm()), String::new());
        append(
            &mut self.records.windows,
            comm,
            WindowRecord {
                identity,
                name,
                comm,
            },
        )
    }

    pub fn rename_window(&mut self, reference: u32, name: String) -> Option<()> {
        self.records.windows.get_mut(reference as usize)?.name = name;
        Some(())
    }

    pub fn file(&mut self, path: String) -> u32 {
        number(&mut self.records.files, path)
    }

    /// `own_comm` is the open file's, and `comm` the one that it was opened on.
    pub fn add_handle(&mut self, own_comm: &Comm, comm: u32, file: u32) -> u32 {
        let identity = Identity::of(own_comm);
        append(
            &mut self.records.handles,
            comm,
            HandleRecord {
                identity,
                comm,
                file,
            },
        )
    }

    pub fn finish(mut self) -> (Records, Numbered<Site>) {
        let mut live: Vec<_> = self.live_comms.values().cloned().collect();
        live.sort_by_key(|&(_, reference)| reference);
        for (comm, _) in live {
            self.retire_comm(&comm);
        }
        (self.records, self.sites)
    }
}

/// Defines an object, unless its communicator has no definition.
fn append<T>(records: &mut Vec<T>, comm: u32, record: T) -> u32 {
    if comm == UNDEFINED {
        return UNDEFINED;
    }
    records.push(record);
    records.len() as u32 - 1
}
