//! Opening the networks of a real job, and finding the one that reaches a peer.
//!
//! Each rank publishes a [`Card`] with an address for every network that it has opened. A peer's
//! card is fetched when the two first talk. A new network opens in [`open`] and adds its address.

use std::cell::RefCell;
use std::io;
use std::net::TcpListener;
use std::rc::Rc;

use weft_bootstrap::Job;
use weft_tcp::{Destination, Identity, Path, Tcp};
use weft_topology::{Card, Chooser, Interface, Pair, Port};
use weft_transport::Transport;

use crate::progress::with_signals_blocked;
use crate::{Process, Settings};

/// The cards of a job's ranks.
pub struct Directory {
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

    fn tcp_destination(&self, peer: Process) -> io::Result<Destination> {
        let (job, card) = (&self.job, self.card_of(peer)?);
        let ports = |card: &Card| {
            let ports = card.address("tcp").and_then(Port::decode);
            ports.ok_or_else(|| io::Error::other("the address that it published is damaged"))
        };
        let pair = Pair {
            mine: &ports(&self.mine)?,
            theirs: &ports(&card)?,
            same_node: job.node_of(peer.0) == job.node_of(job.rank()),
            leads: job.rank() < peer.0,
        };
        let pairings = pair.pairings().into_iter();
        let paths = Vec::from_iter(pairings.map(|it| Path {
            local: it.local,
            remote: it.remote,
        }));
        if paths.is_empty() {
            let (here, there) = (&self.mine.host, &card.host);
            let (mine, theirs) = (Port::list(pair.mine), Port::list(pair.theirs));
            return Err(io::Error::other(format!(
                "{here} has {mine}, from which TCP cannot reach {there} at {theirs}"
            )));
        }
        let host = card.host.clone();
        Ok(Destination { host, paths })
    }
}

/// Whether some pair of ranks cannot use shared memory. If not, no network is even loaded.
pub fn are_needed(job: &Job, settings: &Settings) -> bool {
    job.node_count() > 1 || job.size() > 1 && !settings.transports.allows("shm")
}

/// Opens the allowed networks and publishes this rank's card. Every rank of the job must call it.
pub fn open(
    job: &Rc<Job>,
    settings: &Settings,
) -> io::Result<(Vec<Box<dyn Transport>>, Rc<Directory>)> {
    let host = rustix::system::uname().nodename().to_string_lossy().into();
    let mut card = Card {
        host,
        networks: Vec::new(),
    };
    let mut tcp_listeners = None;
    if settings.transports.allows("tcp") {
        let (listeners, ports) = listen(job, settings)?;
        card.networks.push(("tcp".into(), Port::encode(&ports)));
        tcp_listeners = Some(listeners);
    }

    let secret = job.publish(&card.encode()).map_err(io::Error::other)?;
    let directory = Rc::new(Directory {
        job: job.clone(),
        mine: card,
        last_fetched: RefCell::default(),
    });

    let mut networks: Vec<Box<dyn Transport>> = Vec::new();
    if let Some(listeners) = tcp_listeners {
        let cards = directory.clone();
        let config = weft_tcp::Config {
            me: Identity {
                process: Process(job.rank()),
                secret,
                version: env!("CARGO_PKG_VERSION"),
            },
            host: directory.mine.host.clone(),
            listeners,
            find: Box::new(move |peer| cards.tcp_destination(peer)),
            timeout: settings.tcp_timeout.0,
        };
        networks.push(Box::new(with_signals_blocked(|| Tcp::open(config))?));
    }
    Ok((networks, directory))
}

/// Listens on each address that this rank offers.
fn listen(job: &Job, settings: &Settings) -> io::Result<(Vec<TcpListener>, Vec<Port>)> {
    let interfaces = Interface::all()?;
    let spans_nodes = job.node_count() > 1;
    let is_choice = spans_nodes && Interface::offer_a_choice(&interfaces);
    let chooser = Chooser {
        filter: &settings.tcp_interfaces,
        nics: &if is_choice { job.nics() } else { Vec::new() },
        locality: job.locality_of(job.local_rank()),
        local_rank: job.local_rank(),
        spans_nodes,
    };
    let (mut listeners, mut ports, mut objections) = (Vec::new(), Vec::new(), Vec::new());
    for candidate in chooser.judge(interfaces) {
        let Interface { name, address, .. } = &candidate.interface;
        let listener = match candidate.passed_over {
            Some(reason) => Err(reason.to_string()),
            // An IPv6 address, for one, cannot be bound while it is being checked for duplicates.
            None => weft_tcp::listen(address.addr()).map_err(|cause| cause.to_string()),
        };
        match listener {
            Ok(listener) => {
                ports.push(Port::new(&candidate, listener.local_addr()?.port()));
                listeners.push(listener);
            }
            Err(reason) => objections.push(format!("; {name} {address}: {reason}")),
        }
    }
    if ports.is_empty() {
        let objections = objections.concat();
        return Err(io::Error::other(format!(
            "TCP has no address to use{objections}"
        )));
    }
    Ok((listeners, ports))
}
