//! Splitting by colour, and by the hardware that ranks share (MPI 5.0, 7.4.2).

use std::rc::Rc;

use bytemuck::{Pod, Zeroable};
use weft_topology::Level;

use super::{Comm, Group};
use crate::{Process, Result};

/// What the members of each part of a split have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Job,
    /// Each is alone.
    Process,
    /// They can map each other's memory.
    SharedMemory,
    Node,
    /// They are bound within the same object of this level.
    Within(Level),
}

/// A rank's wish in a split.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Choice {
    /// Two words, so that a node and a part of it fit.
    color: [u32; 2],
    key: i32,
}

const NO_COLOR: [u32; 2] = [u32::MAX; 2];

impl Comm {
    /// One communicator for each colour, ordered by key and then by rank.
    pub async fn split(self: &Rc<Self>, color: Option<u32>, key: i32) -> Result<Option<Rc<Self>>> {
        self.split_by(Choice {
            color: color.map_or(NO_COLOR, |color| [0, color]),
            key,
        })
        .await
    }

    /// One communicator for each instance of `resource`. A rank that spans several gets none.
    pub async fn split_type(
        self: &Rc<Self>,
        resource: Option<Resource>,
        key: i32,
    ) -> Result<Option<Rc<Self>>> {
        let color = resource
            .and_then(|resource| self.instance_of(resource))
            .unwrap_or(NO_COLOR);
        self.split_by(Choice { color, key }).await
    }

    /// The largest resource that holds this rank but not all others, as an unguided split needs.
    pub fn dividing_resource(&self) -> Option<Resource> {
        let engine = self.engine();
        let node = engine.node_of(engine.me());
        if self.members().any(|member| engine.node_of(member) != node) {
            return Some(Resource::Node);
        }
        let domain = |process, level| engine.locality_of(process).domain(level);
        let divides = |&level: &Level| {
            let mine = domain(engine.me(), level);
            mine.is_some() && self.members().any(|member| domain(member, level) != mine)
        };
        Level::ALL.into_iter().find(divides).map(Resource::Within)
    }

    /// The processes of both groups.
    fn members(&self) -> impl Iterator<Item = Process> {
        let remote = self.is_inter().then(|| self.peers().iter());
        self.group().iter().chain(remote.into_iter().flatten())
    }

    /// A colour that names the instance of `resource` that this rank is in.
    fn instance_of(&self, resource: Resource) -> Option<[u32; 2]> {
        let engine = self.engine();
        let (me, job) = (engine.me(), engine.strangers.job_name);
        // Ranks of an unguided split can choose different levels, so the level is part of the name.
        let within_node = match resource {
            Resource::Job => return Some(bytemuck::cast(job)),
            Resource::Node => 0,
            Resource::Process => me.0,
            Resource::SharedMemory => {
                let sharing = self
                    .members()
                    .filter(|&member| engine.shares_memory_with(member));
                sharing.fold(me.0, |lowest, member| lowest.min(member.0))
            }
            Resource::Within(level) => {
                engine.locality_of(me).domain(level)? * Level::ALL.len() as u32 + level as u32
            }
        };
        // Each job numbers its own nodes and ranks.
        let within_job: u64 = bytemuck::cast([engine.node_of(me), within_node]);
        Some(bytemuck::cast(within_job ^ job))
    }

    async fn split_by(self: &Rc<Self>, mine: Choice) -> Result<Option<Rc<Self>>> {
        let id = self.child_id().await?;
        let exchange = self.collective(async |turn| {
            let local = turn.allgather_values(&[mine]).await?;
            let remote = if self.is_inter() {
                turn.swap_values(&local).await?
            } else {
                Vec::new()
            };
            Ok((local, remote))
        });
        let (local, remote) = exchange.await?;
        if mine.color == NO_COLOR {
            return Ok(None);
        }
        let group = part(self.group(), &local, mine.color);
        let child = match self.is_inter() {
            true => self.inter_child(id, group, part(self.peers(), &remote, mine.color)),
            false => self.child(id, group),
        };
        Ok(child.map(Rc::new))
    }
}

fn part(group: &Group, choices: &[Choice], color: [u32; 2]) -> Group {
    let ranks = (0..group.size()).filter(|&rank| choices[rank as usize].color == color);
    let key = |&rank: &u32| choices[rank as usize].key;
    if ranks.clone().is_sorted_by_key(|rank| key(&rank)) {
        return group.select(ranks);
    }
    let mut ranks: Vec<u32> = ranks.collect();
    ranks.sort_by_key(key);
    group.select(ranks)
}
