//! Which networks a rank opens, and why it passes over the others.
//!
//! Left to itself, a rank opens the best fabric for its hardware that works, and TCP for the peers
//! that lack it. Given names in `WEFT_TRANSPORTS`, it opens exactly those.

use std::io;
use std::rc::Rc;

use weft_topology::{Locality, NETWORKS, Nic, RdmaPort, fabrics_for};
use weft_transport::Opened;

use super::signals::sparing_signals;
use super::tcp;
use crate::{Process, Settings};

/// Where a rank is, as far as opening a network depends on it.
pub struct Site<'a> {
    pub settings: &'a Settings,
    pub rdma_ports: &'a [RdmaPort],
    /// Where the node's devices are attached. The first call takes a while.
    pub nics: &'a dyn Fn() -> Vec<Nic>,
    pub locality: Locality,
    pub local_rank: u32,
    pub job_size: u32,
    pub spans_nodes: bool,
    pub is_neighbour: Rc<dyn Fn(Process) -> bool>,
}

/// What became of one network.
pub enum Verdict {
    Open(Opened),
    /// It was not tried, for this reason.
    PassedOver(String),
    Failed(io::Error),
}

type Opener = fn(&Site) -> io::Result<Opened>;

/// None if this build lacks the network.
fn opener(network: &str) -> Option<Opener> {
    match network {
        #[cfg(feature = "ucx")]
        "ucx" => Some(super::fabrics::ucx),
        #[cfg(feature = "ofi")]
        "ofi" => Some(super::fabrics::ofi),
        "tcp" => Some(tcp::open),
        #[cfg(feature = "verbs")]
        "verbs" => Some(super::verbs::open),
        _ => None,
    }
}

/// The verdict on every network, in the order in which they were considered.
pub struct Survey(pub Vec<(&'static str, Verdict)>);

impl Survey {
    pub fn of(site: &Site) -> Self {
        Self::with(site, |network| match opener(network) {
            Some(open) => sparing_signals(|| open(site)),
            None => Err(io::Error::other("it is not in this build")),
        })
    }

    fn with(site: &Site, open: impl Fn(&str) -> io::Result<Opened>) -> Self {
        let (allowed, suited) = (&site.settings.transports, fabrics_for(site.rdma_ports));
        let mut order = NETWORKS;
        if allowed.is_automatic() {
            order.sort_by_key(|name| suited.iter().take_while(|it| *it != name).count());
        }
        let mut fabric = None;
        Self(Vec::from_iter(order.map(|name| {
            let objection = match (fabric, site.rdma_ports.first()) {
                _ if !allowed.allows(name) => Some("WEFT_TRANSPORTS leaves it out".into()),
                _ if name == "tcp" || allowed.names(name) => None,
                (_, None) => Some("this node has no active RDMA port".into()),
                (_, Some(port)) if !suited.contains(&name) => Some(format!("not for {port}")),
                (Some(better), _) => Some(format!("{better} comes first")),
                (None, _) => None,
            };
            let verdict = match objection {
                Some(reason) => Verdict::PassedOver(reason),
                None => open(name).map_or_else(Verdict::Failed, Verdict::Open),
            };
            if matches!(verdict, Verdict::Open(_)) {
                fabric.get_or_insert(name);
            }
            (name, verdict)
        })))
    }

    fn open_names(&self) -> impl Iterator<Item = &str> {
        let open = self.0.iter().filter(|it| matches!(it.1, Verdict::Open(_)));
        open.map(|(name, _)| *name)
    }

    /// The causes of the failures among the networks that `counts`.
    fn failures(&self, counts: impl Fn(&str) -> bool) -> Option<String> {
        let causes = self.0.iter().filter_map(|(name, verdict)| match verdict {
            Verdict::Failed(cause) if counts(name) => Some(format!("{name}: {cause}")),
            _ => None,
        });
        causes.reduce(|all, next| format!("{all}; {next}"))
    }

    /// Why the rank cannot go on: a network that the user named did not open, or none did.
    pub fn error(&self, settings: &Settings) -> Option<String> {
        let has_none = self.open_names().next().is_none();
        self.failures(|name| has_none || settings.transports.names(name))
    }

    /// Why TCP must do the work of the node's RDMA hardware, if so.
    pub fn fallback(&self) -> Option<String> {
        let has_only_tcp = self.open_names().eq(["tcp"]);
        self.failures(|_| has_only_tcp)
    }
}

#[cfg(test)]
mod tests {
    use weft_topology::Fabric;

    use super::*;

    /// The networks that open, the error and the reason for a fallback, where those in `broken` fail.
    fn outcome(fabric: Option<Fabric>, setting: &str, broken: &[&str]) -> [String; 3] {
        let lookup = |name: &str| (name == "WEFT_TRANSPORTS").then(|| setting.into());
        let name = "nic:1".into();
        let port = fabric.map(|fabric| RdmaPort { name, fabric });
        let site = Site {
            settings: &Settings::read(&lookup).unwrap(),
            rdma_ports: port.as_slice(),
            nics: &Vec::new,
            locality: Locality::default(),
            local_rank: 0,
            job_size: 2,
            spans_nodes: true,
            is_neighbour: Rc::new(|_| false),
        };
        let survey = Survey::with(&site, |name| match broken.contains(&name) {
            true => Err(io::Error::other("broken")),
            false => Ok(Opened {
                address: Vec::new(),
                description: String::new(),
                start: Box::new(|_| Err(io::ErrorKind::Unsupported.into())),
            }),
        });
        [
            Vec::from_iter(survey.open_names()).join(","),
            survey.error(site.settings).unwrap_or_default(),
            survey.fallback().unwrap_or_default(),
        ]
    }

    #[test]
    fn a_fabric_that_fails_gives_way_to_the_next_that_suits() {
        let (roce, efa) = (Some(Fabric::Roce), Some(Fabric::Efa));
        assert_eq!(outcome(None, "all", &[]), ["tcp", "", ""]);
        assert_eq!(outcome(roce, "all", &[]), ["verbs,tcp", "", ""]);
        assert_eq!(outcome(roce, "all", &["verbs"]), ["ucx,tcp", "", ""]);
        assert_eq!(outcome(efa, "all", &["tcp"]), ["ofi", "", ""]);
        assert_eq!(outcome(efa, "all", &["ofi"]), ["tcp", "", "ofi: broken"]);
        let both = "ofi: broken; tcp: broken";
        assert_eq!(outcome(efa, "all", &["ofi", "tcp"]), ["", both, ""]);
    }

    #[test]
    fn named_networks_open_whatever_the_hardware_or_are_an_error() {
        let roce = Some(Fabric::Roce);
        assert_eq!(outcome(None, "ofi,ucx", &[]), ["ucx,ofi", "", ""]);
        assert_eq!(outcome(roce, "shm,tcp", &[]), ["tcp", "", ""]);
        assert_eq!(outcome(roce, "shm", &[]), ["", "", ""]);
        assert_eq!(outcome(roce, "ucx,ofi", &["ucx"])[1], "ucx: broken");
    }
}
