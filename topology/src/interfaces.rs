//! A node's IP addresses, and which of them a rank offers to its peers.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::path::Path;
use std::str::FromStr;
use std::{fmt, fs, io};

use ipnet::IpNet;

use crate::{Distance, Locality, Nic};

/// As many as fit in what a rank can publish.
const MAX_OFFERED: usize = 8;

/// One address of a network interface.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    pub name: String,
    /// With the length of its subnet's prefix.
    pub address: IpNet,
    /// Zero if the speed is not known.
    pub megabits: u32,
    pub is_up: bool,
}

impl Interface {
    /// This node's addresses, except IPv6's link-local ones.
    pub fn all() -> io::Result<Vec<Self>> {
        let describe = |found: if_addrs::Interface| {
            let prefix = match &found.addr {
                if_addrs::IfAddr::V4(address) => address.prefixlen,
                if_addrs::IfAddr::V6(address) => address.prefixlen,
            };
            // An alias such as eth0:1 is one more address of eth0.
            let name = found.name.split(':').next().unwrap_or_default();
            Self {
                name: name.into(),
                address: IpNet::new_assert(found.ip(), prefix),
                megabits: speed(&Path::new("/sys/class/net").join(name)).unwrap_or(0),
                is_up: found.is_oper_up(),
            }
        };
        Ok(if_addrs::get_if_addrs()?
            .into_iter()
            .map(describe)
            .collect())
    }

    /// Whether several devices lead off the node, so that it matters where they are attached.
    pub fn offer_a_choice(interfaces: &[Self]) -> bool {
        let mut usable = interfaces.iter().filter(|it| it.is_up && !it.is_loopback());
        usable
            .next()
            .is_some_and(|first| usable.any(|it| it.name != first.name))
    }

    pub fn is_loopback(&self) -> bool {
        self.address.addr().is_loopback()
    }
}

fn speed(device: &Path) -> Option<u32> {
    // A bridge for containers claims the nominal speed of their virtual cables.
    if device.join("bridge").exists() {
        return None;
    }
    let text = fs::read_to_string(device.join("speed")).ok()?;
    text.trim().parse().ok()
}

/// The user's choice of interfaces, such as `ib*,10.1.0.0/16,^ib3`. Empty allows all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InterfaceFilter {
    included: Vec<Pattern>,
    excluded: Vec<Pattern>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Pattern {
    Name(String),
    Prefix(String),
    Subnet(IpNet),
}

impl Pattern {
    fn parse(text: &str) -> Option<Self> {
        if let Ok(subnet) = text.parse().or(text.parse::<IpAddr>().map(IpNet::from)) {
            return Some(Self::Subnet(subnet));
        }
        let name = text.strip_suffix('*').unwrap_or(text);
        // What looks like a mistyped address is not taken for a name.
        let is_numeric = text.chars().all(|c| c.is_ascii_digit() || c == '.');
        if is_numeric || name.contains(['/', ':', '*', '^']) {
            return None;
        }
        Some(match name == text {
            true => Self::Name(name.into()),
            false => Self::Prefix(name.into()),
        })
    }

    fn matches(&self, interface: &Interface) -> bool {
        match self {
            Self::Name(name) => interface.name == *name,
            Self::Prefix(prefix) => interface.name.starts_with(prefix),
            Self::Subnet(subnet) => subnet.contains(&interface.address.addr()),
        }
    }
}

impl FromStr for InterfaceFilter {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut filter = Self::default();
        for word in text.split([',', ' ']).filter(|word| !word.is_empty()) {
            let (list, pattern) = match word.strip_prefix('^') {
                Some(pattern) => (&mut filter.excluded, pattern),
                None => (&mut filter.included, word),
            };
            let expected = "a list of names and subnets, such as eth0,ib*,10.1.0.0/16,^docker0";
            list.push(Pattern::parse(pattern).ok_or(expected)?);
        }
        Ok(filter)
    }
}

/// The rank that is choosing.
pub struct Chooser<'a> {
    pub filter: &'a InterfaceFilter,
    pub nics: &'a [Nic],
    pub locality: Locality,
    pub local_rank: u32,
    /// The job has ranks on other nodes.
    pub spans_nodes: bool,
}

/// An address, and what a rank makes of it.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub interface: Interface,
    pub distance: Distance,
    pub passed_over: Option<PassedOver>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassedOver {
    Down,
    Filtered,
    NotNeeded,
    Surplus,
}

impl fmt::Display for PassedOver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Down => f.write_str("the link is down"),
            Self::Filtered => f.write_str("WEFT_TCP_INTERFACES leaves it out"),
            Self::NotNeeded => f.write_str("a job on one node needs only loopback"),
            Self::Surplus => write!(f, "{MAX_OFFERED} better addresses are offered"),
        }
    }
}

impl Chooser<'_> {
    /// Judges every address. The best come first: the fastest, and of those the nearest.
    pub fn judge(&self, interfaces: Vec<Interface>) -> Vec<Candidate> {
        let judge = |interface: Interface| Candidate {
            distance: Distance::between(&self.locality, &interface.name, self.nics),
            passed_over: self.objection(&interface),
            interface,
        };
        let merit = |Candidate {
                         interface: it,
                         distance,
                         passed_over,
                     }: &Candidate| {
            let is_ipv6 = it.address.addr().is_ipv6();
            (
                passed_over.is_some(),
                it.is_loopback(),
                Reverse(it.megabits),
                *distance,
                is_ipv6,
            )
        };
        let mut candidates: Vec<_> = interfaces.into_iter().map(judge).collect();
        candidates.sort_by_key(merit);
        // The node's ranks spread over devices that are known to be equally good.
        for equals in candidates.chunk_by_mut(|a, b| merit(a) == merit(b)) {
            if equals[0].interface.megabits != 0 {
                equals.rotate_left(self.local_rank as usize % equals.len());
            }
        }
        for candidate in candidates.iter_mut().skip(MAX_OFFERED) {
            candidate.passed_over.get_or_insert(PassedOver::Surplus);
        }
        candidates
    }

    fn objection(&self, interface: &Interface) -> Option<PassedOver> {
        let InterfaceFilter { included, excluded } = self.filter;
        let is_in = |list: &[Pattern]| list.iter().any(|pattern| pattern.matches(interface));
        if is_in(excluded) || !included.is_empty() && !is_in(included) {
            Some(PassedOver::Filtered)
        } else if !interface.is_up {
            Some(PassedOver::Down)
        } else if !self.spans_nodes && included.is_empty() && !interface.is_loopback() {
            Some(PassedOver::NotNeeded)
        } else {
            None
        }
    }
}
