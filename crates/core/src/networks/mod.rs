//! Opening the networks of a real job, and finding the one that reaches a peer.
//!
//! Each rank publishes a [`Card`] with an address for every network that it has opened. A peer's
//! card is fetched when the two first talk.

mod choice;
#[cfg(any(feature = "ucx", feature = "ofi"))]
mod fabrics;
mod signals;
pub(crate) mod tcp;
#[cfg(feature = "verbs")]
mod verbs;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use weft_bootstrap::Job;
use weft_topology::{Card, RdmaPort};
use weft_transport::{Contact, Peers, Transport};

use crate::{Process, Settings};
pub use choice::{Site, Survey, Verdict};

type Networks = Vec<Box<dyn Transport>>;

/// The cards of a job's ranks.
pub(crate) struct Directory {
    job: Rc<Job>,
    mine: Card,
    /// Choosing a network and connecting on it both need the card, one after the other.
    last_fetched: RefCell<Option<(Process, Rc<Card>)>>,
}

impl Directory {
    fn card_of(&self, peer: Process) -> io::Result<Rc<Card>> {
        let last = &mut *self.last_fetched.borrow_mut();
        if let Some((_, card)) = last.as_ref().filter(|(owner, _)| *owner == peer) {
            return Ok(card.clone());
        }
        let bytes = self.job.lookup(peer.0).map_err(io::Error::other)?;
        let card = Card::decode(&bytes).map_err(io::Error::other)?;
        Ok(last.insert((peer, Rc::new(card))).1.clone())
    }

    /// The place, among those that [`open`] gave, of the network that reaches `peer`.
    pub fn choose(&self, peer: Process) -> io::Result<u8> {
        let common = self.mine.common_network(&*self.card_of(peer)?);
        let common = common.map_err(io::Error::other)?;
        let place = self
            .mine
            .networks
            .iter()
            .position(|(name, _)| name == common);
        Ok(place.expect("a common network is one of this rank's") as u8)
    }

    fn contact(&self, peer: Process, network: &str) -> io::Result<Contact> {
        let card = self.card_of(peer)?;
        let missing = || io::Error::other(format!("it has not opened {network}"));
        Ok(Contact {
            address: card.address(network).ok_or_else(missing)?.to_vec(),
            host: card.host.clone(),
        })
    }

    /// Whether it is for this rank to report a fallback. One speaks for a whole run of nodes.
    fn is_first_to_fall_back(&self) -> bool {
        let has_company = |rank| self.card_of(Process(rank)).is_ok_and(|it| it.fell_back);
        self.job.local_rank() == 0 && !self.job.rank().checked_sub(1).is_some_and(has_company)
    }
}

/// Whether some pair of ranks cannot use shared memory. If not, no network is even loaded.
pub(crate) fn are_needed(job: &Job, settings: &Settings) -> bool {
    job.node_count() > 1 || job.size() > 1 && !settings.transports.allows("shm")
}

/// Opens the allowed networks and publishes this rank's card. Every rank of the job must call it.
pub(crate) fn open(job: &Rc<Job>, settings: &Settings) -> io::Result<(Networks, Rc<Directory>)> {
    let (rdma_ports, ranks) = (RdmaPort::active(), job.clone());
    let survey = Survey::of(&Site {
        settings,
        rdma_ports: &rdma_ports,
        nics: &|| job.nics(),
        locality: job.locality_of(job.local_rank()),
        local_rank: job.local_rank(),
        job_size: job.size(),
        spans_nodes: job.node_count() > 1,
        is_neighbour: Rc::new(move |peer| ranks.node_of(peer.0) == ranks.node_of(ranks.rank())),
    });
    if let Some(causes) = survey.error(settings) {
        return Err(io::Error::other(causes));
    }

    let fallback = survey.fallback();
    let mut card = Card {
        host: weft_bootstrap::host_name(),
        fell_back: fallback.is_some(),
        networks: Vec::new(),
    };
    let mut starts = Vec::new();
    for (name, verdict) in survey.0 {
        if let Verdict::Open(opened) = verdict {
            card.networks.push((name.into(), opened.address));
            starts.push((name, opened.start));
        }
    }
    let secret = job.publish(&card.encode()).map_err(io::Error::other)?;
    let directory = Rc::new(Directory {
        job: job.clone(),
        mine: card,
        last_fetched: RefCell::default(),
    });
    let host = &directory.mine.host;
    if let Some((causes, port)) = fallback.zip(rdma_ports.first())
        && directory.is_first_to_fall_back()
    {
        eprintln!(
            "weft: warning: {host} uses TCP, though its RDMA port {port} is active ({causes}). \
             Set WEFT_TRANSPORTS=shm,tcp if that is intended."
        );
    }

    let networks = starts.into_iter().map(|(name, start)| {
        let cards = directory.clone();
        let peers = Peers {
            me: Process(job.rank()),
            host: host.clone(),
            secret,
            find: Box::new(move |peer| cards.contact(peer, name)),
        };
        signals::sparing_signals(|| start(peers))
    });
    Ok((networks.collect::<io::Result<_>>()?, directory.clone()))
}
