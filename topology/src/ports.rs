//! The ports that a rank listens on, and the order in which a peer tries them.

use std::cmp::Reverse;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use ipnet::IpNet;

use crate::Candidate;

/// An address that a rank listens on, with what a peer needs to judge it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    address: IpNet,
    number: u16,
    megabits: u32,
    distance: u8,
}

/// One end's view of a way between two ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pairing {
    /// None if the ends have no subnet in common, and it is for the routing table to say.
    pub local: Option<IpAddr>,
    pub remote: SocketAddr,
}

/// How two addresses are related, the most promising first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Relation {
    Loopback,
    SameSubnet,
    Routed,
    /// Both nodes have the address, as with Docker's bridge. It works only if they are one machine.
    Ambiguous,
}

impl Port {
    /// The bytes that [`encode`](Self::encode) makes of one.
    pub const SIZE: usize = 24;

    pub fn new(candidate: &Candidate, number: u16) -> Self {
        Self {
            address: candidate.interface.address,
            number,
            megabits: candidate.interface.megabits,
            distance: candidate.distance as u8,
        }
    }

    pub fn encode(ports: &[Self]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for port in ports {
            bytes.extend(match port.ip() {
                IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
                IpAddr::V6(ip) => ip.octets(),
            });
            bytes.extend([port.address.prefix_len(), port.distance]);
            bytes.extend(port.number.to_le_bytes());
            bytes.extend(port.megabits.to_le_bytes());
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Vec<Self>> {
        let decode = |&[ip @ .., prefix, distance, n0, n1, m0, m1, m2, m3]: &[u8; Self::SIZE]| {
            Some(Self {
                address: IpNet::new(Ipv6Addr::from(ip).to_canonical(), prefix).ok()?,
                number: u16::from_le_bytes([n0, n1]),
                megabits: u32::from_le_bytes([m0, m1, m2, m3]),
                distance,
            })
        };
        let (ports, rest) = bytes.as_chunks();
        rest.is_empty()
            .then(|| ports.iter().map(decode).collect())?
    }

    /// The addresses, for a message.
    pub fn list(ports: &[Self]) -> String {
        Vec::from_iter(ports.iter().map(|port| port.address.to_string())).join(", ")
    }

    fn ip(&self) -> IpAddr {
        self.address.addr()
    }
}

/// The two ranks of a connection.
pub struct Pair<'a> {
    pub mine: &'a [Port],
    pub theirs: &'a [Port],
    pub same_node: bool,
    /// This is the lower rank, whose order of ports settles a tie at both ends.
    pub leads: bool,
}

impl Pair<'_> {
    /// The ways to the peer, best first: a common subnet, then the speed of the slower end, then
    /// the nearness of the devices to their ranks. Both ends put the same way first.
    pub fn pairings(&self) -> Vec<Pairing> {
        let mut ranked = Vec::new();
        for (my_place, mine) in self.mine.iter().enumerate() {
            for (their_place, theirs) in self.theirs.iter().enumerate() {
                let Some(relation) = self.relation(mine, theirs) else {
                    continue;
                };
                let merit = (
                    relation,
                    Reverse(mine.megabits.min(theirs.megabits)),
                    mine.distance.saturating_add(theirs.distance),
                    my_place + their_place,
                    if self.leads { my_place } else { their_place },
                );
                let local = (relation == Relation::SameSubnet).then_some(mine.ip());
                let remote = SocketAddr::new(theirs.ip(), theirs.number);
                ranked.push((merit, Pairing { local, remote }));
            }
        }
        ranked.sort_by_key(|(merit, _)| *merit);
        let mut pairings: Vec<Pairing> = Vec::new();
        for (_, pairing) in ranked {
            if pairings.iter().all(|known| known.remote != pairing.remote) {
                pairings.push(pairing);
            }
        }
        pairings
    }

    /// None if the two cannot be connected.
    fn relation(&self, mine: &Port, theirs: &Port) -> Option<Relation> {
        let (local, remote) = (mine.ip(), theirs.ip());
        if local.is_ipv4() != remote.is_ipv4() || local.is_loopback() != remote.is_loopback() {
            return None;
        }
        let has = |ports: &[Port], ip| ports.iter().any(|port| port.ip() == ip);
        if remote.is_loopback() {
            let has_no_other = self.theirs.iter().all(|port| port.ip().is_loopback());
            return match self.same_node {
                true => Some(Relation::Loopback),
                false => has_no_other.then_some(Relation::Ambiguous),
            };
        }
        Some(
            if !self.same_node && (has(self.mine, remote) || has(self.theirs, local)) {
                Relation::Ambiguous
            } else if mine.address.contains(&remote) && theirs.address.contains(&local) {
                Relation::SameSubnet
            } else {
                Relation::Routed
            },
        )
    }
}
