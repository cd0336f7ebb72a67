//! Opening TCP: the addresses that a rank listens on, and the paths from them to a peer's.

use std::io;
use std::net::TcpListener;

use weft_tcp::{Destination, Identity, Path, Tcp};
use weft_topology::{Chooser, Interface, Pair, Port};
use weft_transport::{Contact, Opened, Peers, Transport};

use super::Site;

pub fn open(site: &Site) -> io::Result<Opened> {
    let (listeners, ports) = listen(site)?;
    let (address, description) = (Port::encode(&ports), Port::list(&ports));
    let (timeout, is_neighbour) = (site.settings.tcp_timeout.0, site.is_neighbour.clone());
    let start = move |peers: Peers| {
        let (me, here) = (peers.me, peers.host.clone());
        let config = weft_tcp::Config {
            me: Identity {
                process: me,
                secret: peers.secret,
                version: env!("CARGO_PKG_VERSION"),
            },
            host: peers.host,
            listeners,
            find: Box::new(move |peer| {
                let contact = (peers.find)(peer)?;
                destination((&here, &ports), contact, is_neighbour(peer), me < peer)
            }),
            timeout,
        };
        Ok(Box::new(Tcp::open(config)?) as Box<dyn Transport>)
    };
    Ok(Opened {
        address,
        description,
        start: Box::new(start),
    })
}

pub fn destination(
    (here, mine): (&str, &[Port]),
    Contact { host, address }: Contact,
    same_node: bool,
    leads: bool,
) -> io::Result<Destination> {
    let damaged = || io::Error::other("the address that it published is damaged");
    let theirs = &Port::decode(&address).ok_or_else(damaged)?;
    let pair = Pair {
        mine,
        theirs,
        same_node,
        leads,
    };
    let pairings = pair.pairings().into_iter();
    let paths = Vec::from_iter(pairings.map(|it| Path {
        local: it.local,
        remote: it.remote,
    }));
    if paths.is_empty() {
        let (mine, theirs) = (Port::list(mine), Port::list(theirs));
        return Err(io::Error::other(format!(
            "{here} has {mine}, from which TCP cannot reach {host} at {theirs}"
        )));
    }
    Ok(Destination { host, paths })
}

/// Listens on each address that this rank offers.
fn listen(site: &Site) -> io::Result<(Vec<TcpListener>, Vec<Port>)> {
    let interfaces = Interface::all()?;
    let is_choice = site.spans_nodes && Interface::offer_a_choice(&interfaces);
    let chooser = Chooser {
        filter: &site.settings.tcp_interfaces,
        nics: &if is_choice { (site.nics)() } else { Vec::new() },
        locality: site.locality,
        local_rank: site.local_rank,
        spans_nodes: site.spans_nodes,
    };
    listen_as(&chooser, interfaces)
}

/// Listens on each of `interfaces` that `chooser` takes, the best first.
pub fn listen_as(
    chooser: &Chooser,
    interfaces: Vec<Interface>,
) -> io::Result<(Vec<TcpListener>, Vec<Port>)> {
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
            "it has no address to use{objections}"
        )));
    }
    Ok((listeners, ports))
}
