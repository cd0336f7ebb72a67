//! The names of processes, and what is known of those of other jobs.

use bytemuck::{Pod, Zeroable};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use weft_topology::Port;

use crate::{Engine, Process};

/// All that it takes to call a process of another job. It must fit in a port's name.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Contact {
    pub name: u64,
    /// The same for the processes of one job on one node, and for no others.
    pub node: u64,
    pub secret: [u8; 16],
    /// The start of the host's name, padded with zeros.
    pub host: [u8; 24],
    /// The unused ones are zeros.
    pub ports: [[u8; Port::SIZE]; 5],
}

impl Contact {
    /// Its ports, encoded.
    pub fn address(&self) -> Vec<u8> {
        let used = self.ports.iter().filter(|port| **port != [0; Port::SIZE]);
        used.flatten().copied().collect()
    }

    pub fn host(&self) -> String {
        let host = String::from_utf8_lossy(&self.host);
        host.trim_end_matches('\0').into()
    }

    /// The secret at the length that the transport takes.
    pub fn key(&self) -> [u8; 32] {
        bytemuck::cast([self.secret, [0; 16]])
    }
}

/// The thread that accepts connections shares this.
pub struct Strangers {
    /// The name of this job's rank 0, which those of the others follow. It is below 2^63.
    pub job_name: u64,
    world_size: u32,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// In the order of their numbers. Of one that has only called, there is just the name.
    contacts: Vec<Contact>,
    by_name: FxHashMap<u64, Process>,
    /// A node has the number of its first known process, which no node of this job can have.
    nodes: FxHashMap<u64, u32>,
}

impl Strangers {
    pub fn new(job_name: u64, world_size: u32) -> Self {
        Self {
            job_name: job_name >> 1,
            world_size,
            known: Mutex::default(),
        }
    }

    fn rank_named(&self, name: u64) -> Option<Process> {
        let rank = name.wrapping_sub(self.job_name);
        (rank < self.world_size.into()).then_some(Process(rank as u32))
    }

    /// Whether a process is of this job, or has had to do with this process.
    pub fn is_known(&self, name: u64) -> bool {
        self.rank_named(name).is_some() || self.known.lock().by_name.contains_key(&name)
    }

    pub fn learn(&self, contact: &Contact) -> Process {
        if let Some(rank) = self.rank_named(contact.name) {
            return rank;
        }
        let known = &mut *self.known.lock();
        let process = *known.by_name.entry(contact.name).or_insert_with(|| {
            known.contacts.push(*contact);
            Process(self.world_size + known.contacts.len() as u32 - 1)
        });
        let kept = &mut known.contacts[(process.0 - self.world_size) as usize];
        if kept.secret == [0; 16] {
            *kept = *contact;
        }
        known.nodes.entry(kept.node).or_insert(process.0);
        process
    }

    pub fn contact_of(&self, stranger: Process) -> Contact {
        self.known.lock().contacts[(stranger.0 - self.world_size) as usize]
    }

    #[cold]
    pub fn node_of(&self, stranger: Process) -> u32 {
        let node = self.contact_of(stranger).node;
        self.known.lock().nodes[&node]
    }
}

impl weft_tcp::Register for Strangers {
    fn name_of(&self, process: Process) -> u64 {
        match process.0 < self.world_size {
            true => self.job_name + u64::from(process.0),
            false => self.contact_of(process).name,
        }
    }

    fn secret_of(&self, process: Process) -> [u8; 32] {
        self.contact_of(process).key()
    }

    fn process_named(&self, name: u64) -> Process {
        self.learn(&Contact {
            name,
            ..Contact::zeroed()
        })
    }
}

impl Engine {
    #[inline]
    pub fn is_stranger(&self, process: Process) -> bool {
        process.0 >= self.world_size()
    }

    /// A number for a process that is the same wherever it is asked for.
    pub fn name_of(&self, process: Process) -> u64 {
        weft_tcp::Register::name_of(&*self.strangers, process)
    }
}
