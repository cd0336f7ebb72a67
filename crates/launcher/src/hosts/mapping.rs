//! Deals ranks to hosts.

use std::collections::HashMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::str::FromStr;

use anyhow::{Result, ensure};
use weft_topology::Level;

use super::{Host, is_this_host};

/// A host that would get more is refused before any rank starts.
const MAX_LOCAL_RANKS: u32 = 4096;

/// The value of `--map-by`.
#[derive(Clone, Copy, Debug, Default)]
pub struct MapBy {
    /// One rank to each host in turn, instead of filling a host's slots first.
    pub by_node: bool,
    /// Replaces each host's number of slots.
    pub ranks_per_node: Option<NonZeroU32>,
    /// How many ranks each object of a level takes, within a host.
    pub ranks_per_object: Option<(NonZeroU32, Level)>,
    pub cores_per_rank: Option<NonZeroUsize>,
}

impl FromStr for MapBy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected slot, node, ppr:N:node, ppr:N:socket or the like, and optionally :PE=N after it";
        let text = text.to_ascii_lowercase();
        let words: Vec<&str> = text.split([':', ',']).collect();
        let mut map_by = Self::default();
        let qualifiers = match words.as_slice() {
            ["ppr", count, "node", rest @ ..] => {
                map_by.ranks_per_node = Some(count.parse().or(Err(EXPECTED))?);
                rest
            }
            ["ppr", count, unit, rest @ ..] => {
                let rule = count.parse().ok().zip(Level::from_name(unit));
                map_by.ranks_per_object = Some(rule.ok_or(EXPECTED)?);
                rest
            }
            ["node", rest @ ..] => {
                map_by.by_node = true;
                rest
            }
            // Within a host it is the binding that spreads ranks over the hardware.
            [unit, rest @ ..]
                if ["", "slot"].contains(unit) || Level::from_name(unit).is_some() =>
            {
                rest
            }
            _ => return Err(EXPECTED),
        };
        for qualifier in qualifiers.iter().filter(|word| **word != "oversubscribe") {
            let cores = qualifier.strip_prefix("pe=").and_then(|n| n.parse().ok());
            map_by.cores_per_rank = Some(cores.ok_or(EXPECTED)?);
        }
        Ok(map_by)
    }
}

/// The value of `--rank-by`.
#[derive(Clone, Copy, Debug)]
pub enum RankBy {
    Slot,
    Node,
}

impl FromStr for RankBy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().trim_end_matches(":fill") {
            "node" => Ok(Self::Node),
            "slot" | "fill" | "core" | "hwthread" => Ok(Self::Slot),
            _ => Err("expected slot, fill, core, hwthread or node"),
        }
    }
}

/// A list of hosts, as slots that are taken in order. After the last comes the first again.
pub struct Slots {
    hosts: Vec<Host>,
    by_node: bool,
    /// The next entry to try, the slots that each has left, and their sum.
    next: usize,
    free: Vec<u32>,
    all_free: u64,
}

impl Slots {
    /// Every name for this host becomes `own_name`, so that they make one node.
    pub fn new(mut hosts: Vec<Host>, map_by: MapBy, own_name: &str) -> Result<Self> {
        hosts.retain(|host| host.slots > 0);
        ensure!(!hosts.is_empty(), "the list of hosts has no slots");
        for host in hosts.iter_mut().filter(|host| is_this_host(&host.name)) {
            host.name = own_name.into();
        }
        if map_by.by_node || map_by.ranks_per_node.is_some() {
            hosts = merge_repeats(hosts);
        }
        if let Some(ranks) = map_by.ranks_per_node {
            hosts.iter_mut().for_each(|host| host.slots = ranks.get());
        }
        Ok(Self {
            hosts,
            by_node: map_by.by_node,
            next: 0,
            free: Vec::new(),
            all_free: 0,
        })
    }

    pub fn count(&self) -> u64 {
        self.hosts.iter().map(|host| u64::from(host.slots)).sum()
    }

    pub fn skip(&mut self, slots: u32) {
        for _ in 0..u64::from(slots) % self.count() {
            self.take();
        }
    }

    /// The slots that are not taken, as a list for `--host`. It is empty if this host is the only one.
    pub fn spare(&self, own_name: &str) -> String {
        /// The list has to fit in a variable.
        const LONGEST: usize = 64 << 10;
        let mut list = String::new();
        if self.hosts.iter().all(|host| host.name == own_name) {
            return list;
        }
        for (host, free) in self.hosts.iter().zip(&self.free) {
            if *free > 0 && list.len() < LONGEST {
                list += &match host.name.contains(':') {
                    true => format!("[{}]:{free},", host.name),
                    false => format!("{}:{free},", host.name),
                };
            }
        }
        list
    }

    fn take(&mut self) -> &Host {
        if self.all_free == 0 {
            self.free = self.hosts.iter().map(|host| host.slots).collect();
            (self.next, self.all_free) = (0, self.count());
        }
        while self.free[self.next] == 0 {
            self.next = (self.next + 1) % self.hosts.len();
        }
        let taken = self.next;
        self.free[taken] -= 1;
        self.all_free -= 1;
        if self.by_node {
            self.next = (taken + 1) % self.hosts.len();
        }
        &self.hosts[taken]
    }
}

fn merge_repeats(hosts: Vec<Host>) -> Vec<Host> {
    let (mut merged, mut indices) = (Vec::<Host>::new(), HashMap::new());
    for host in hosts {
        let index = *indices
            .entry(host.name.to_ascii_lowercase())
            .or_insert(merged.len());
        match merged.get_mut(index) {
            Some(first) => first.slots = first.slots.saturating_add(host.slots),
            None => merged.push(host),
        }
    }
    merged
}

/// The hosts that have ranks, in the order of their first, and the node of each rank.
#[derive(Default)]
pub struct Placement {
    pub hosts: Vec<String>,
    pub nodes: Vec<u32>,
    /// The node and the number of ranks of each host, by its name in lower case.
    loads: HashMap<String, (u32, u32)>,
}

impl Placement {
    /// Renumbers the last `ranks` ranks. Each host keeps as many as it has.
    pub fn renumber(&mut self, ranks: u32, rule: RankBy) {
        let first = self.nodes.len() - ranks as usize;
        let (nodes, mut seen) = (&mut self.nodes[first..], vec![0; self.hosts.len()]);
        let mut turns = Vec::from_iter(nodes.iter().map(|&node| {
            seen[node as usize] += u32::from(matches!(rule, RankBy::Node));
            (seen[node as usize], node)
        }));
        turns.sort_unstable();
        for (place, (_, node)) in nodes.iter_mut().zip(turns) {
            *place = node;
        }
    }

    /// Places the next `ranks` ranks.
    pub fn extend(&mut self, slots: &mut Slots, ranks: u32) -> Result<()> {
        for _ in 0..ranks {
            let Host {
                name, max_slots, ..
            } = slots.take();
            let (node, load) = self
                .loads
                .entry(name.to_ascii_lowercase())
                .or_insert_with(|| {
                    self.hosts.push(name.clone());
                    (self.hosts.len() as u32 - 1, 0)
                });
            *load += 1;
            let most = max_slots.unwrap_or(u32::MAX);
            ensure!(
                *load <= most,
                "{name} would get more ranks than its max_slots={most}"
            );
            ensure!(
                *load <= MAX_LOCAL_RANKS,
                "{name} would get more than the limit of {MAX_LOCAL_RANKS} ranks on one host"
            );
            self.nodes.push(*node);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The host of each rank, as one letter.
    fn place(hosts: &str, map_by: &str, ranks: u32) -> String {
        let hosts = crate::hosts::parse_list(hosts).unwrap();
        let mut slots = Slots::new(hosts, map_by.parse().unwrap(), "H").unwrap();
        let mut placement = Placement::default();
        placement.extend(&mut slots, ranks).unwrap();
        let host = |&node: &u32| placement.hosts[node as usize].as_str();
        placement.nodes.iter().map(host).collect()
    }

    #[test]
    fn a_host_takes_as_many_ranks_as_shared_memory_does() {
        assert_eq!(MAX_LOCAL_RANKS, weft_shm::MAX_RANKS);
    }

    #[test]
    fn slots_fill_in_order_and_then_again() {
        assert_eq!(place("a:2,b,c:0", "slot", 7), "aabaaba");
        assert_eq!(place("a,b,A", "slot", 4), "abaa");
        assert_eq!(place("localhost,a,127.0.0.1", "slot", 3), "HaH");
    }

    #[test]
    fn by_node_deals_in_turn_to_hosts_with_free_slots() {
        assert_eq!(place("a:3,b,c,c", "node", 8), "abcacaab");
    }

    #[test]
    fn ranks_per_node_replace_the_slots() {
        assert_eq!(place("a:3,b,a", "ppr:2:node:PE=4", 6), "aabbaa");
    }
}
