//! Rank 0 merges what the ranks have defined, and tells each what its numbers have become.

use std::hash::Hash;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use weft_otf2::constants::UNDEFINED;

use super::objects::{
    CommRecord, HandleRecord, Identity, Members, Numbered, Records, WindowRecord, number,
};

/// The function that made a call, with the file and the line if they are known.
pub type Caller = (String, Option<(String, u32)>);

/// What the archive says of a rank.
#[derive(Serialize, Deserialize)]
pub struct Rank {
    pub node: u32,
    pub host: String,
    /// For each of hwloc's levels, the object that the rank is bound within.
    pub domains: Vec<Option<u32>>,
    /// How many each of its threads wrote.
    pub events: Vec<u64>,
    /// Its first and its last time, on the clock of rank 0.
    pub times: [u64; 2],
}

#[derive(Serialize, Deserialize)]
pub struct Contribution {
    pub rank: Rank,
    pub callers: Vec<Caller>,
    pub records: Records,
}

/// For each kind, the archive's reference for each of a rank's own.
#[derive(Default, Serialize, Deserialize)]
pub struct Mappings {
    pub callers: Vec<u32>,
    pub groups: Vec<u32>,
    pub comms: Vec<u32>,
    pub windows: Vec<u32>,
    pub files: Vec<u32>,
    pub handles: Vec<u32>,
}

/// A definition's place is its reference, and the references within it are the archive's.
#[derive(Default)]
pub struct Merged {
    pub ranks: Vec<Rank>,
    pub callers: Numbered<Caller>,
    pub groups: Numbered<Vec<u32>>,
    pub comms: IndexMap<Identity, CommRecord>,
    pub windows: IndexMap<Identity, WindowRecord>,
    pub files: Numbered<String>,
    pub handles: IndexMap<Identity, HandleRecord>,
}

fn mapped(mapping: &[u32], reference: u32) -> u32 {
    mapping
        .get(reference as usize)
        .copied()
        .unwrap_or(UNDEFINED)
}

fn number_all<T: Hash + Eq>(known: &mut Numbered<T>, all: impl IntoIterator<Item = T>) -> Vec<u32> {
    all.into_iter().map(|it| number(known, it)).collect()
}

/// The first record of an object stands.
fn adopt<T>(known: &mut IndexMap<Identity, T>, identity: Identity, record: T) -> (u32, &mut T) {
    let entry = known.entry(identity);
    (entry.index() as u32, entry.or_insert(record))
}

/// Names are local, so any rank may be the only one to give one.
fn adopt_name(known: &mut String, name: String) {
    if known.is_empty() {
        *known = name;
    }
}

impl Merged {
    /// The ranks come in order.
    pub fn add(
        &mut self,
        Contribution {
            rank,
            callers,
            records,
        }: Contribution,
    ) -> Mappings {
        self.ranks.push(rank);
        let mut maps = Mappings {
            callers: number_all(&mut self.callers, callers),
            groups: number_all(&mut self.groups, records.groups),
            files: number_all(&mut self.files, records.files),
            ..Mappings::default()
        };
        for CommRecord {
            identity,
            name,
            parent,
            members,
        } in records.comms
        {
            let parent = parent.map(|parent| mapped(&maps.comms, parent));
            let fresh = CommRecord {
                identity,
                parent,
                ..CommRecord::default()
            };
            let (reference, known) = adopt(&mut self.comms, identity, fresh);
            let group = |group| mapped(&maps.groups, group);
            known.members = known
                .members
                .take()
                .or(members.map(|members| match members {
                    Members::Oneself => Members::Oneself,
                    Members::Intra(own, grid) => Members::Intra(group(own), grid),
                    Members::Inter(own, remote) => Members::Inter(group(own), group(remote)),
                }));
            adopt_name(&mut known.name, name);
            maps.comms.push(reference);
        }
        for WindowRecord {
            identity,
            name,
            comm,
        } in records.windows
        {
            let fresh = WindowRecord {
                identity,
                name: String::new(),
                comm: mapped(&maps.comms, comm),
            };
            let (reference, known) = adopt(&mut self.windows, identity, fresh);
            adopt_name(&mut known.name, name);
            maps.windows.push(reference);
        }
        for HandleRecord {
            identity,
            comm,
            file,
        } in records.handles
        {
            let fresh = HandleRecord {
                identity,
                comm: mapped(&maps.comms, comm),
                file: mapped(&maps.files, file),
            };
            maps.handles
                .push(adopt(&mut self.handles, identity, fresh).0);
        }
        maps
    }
}
