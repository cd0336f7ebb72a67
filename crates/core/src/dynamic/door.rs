//! The transport to the processes of other jobs.

use std::cell::RefCell;
use std::io;

use bytemuck::Zeroable;
use weft_tcp::{Destination, Identity, Tcp};
use weft_topology::{Chooser, Interface, Port};

use super::Contact;
use crate::networks::tcp;
use crate::progress::with_signals_blocked;
use crate::request::{Phase, Role};
use crate::routes::Carrier;
use crate::{Engine, Process};

/// None until it is first needed. Then this process's contact, or why it has none.
#[derive(Default)]
pub struct Door(RefCell<Option<Result<Contact, String>>>);

impl Engine {
    /// How others reach this process. If the door cannot open, only those of its own job can.
    pub(crate) fn contact(&self) -> Contact {
        let mut contact = Contact::zeroed();
        contact.name = self.name_of(self.me());
        contact.node = self.name_of(Process(self.node_of(self.me())));
        let host = contact
            .host
            .iter_mut()
            .zip(weft_bootstrap::host_name().into_bytes());
        host.for_each(|(place, byte)| *place = byte);
        let door = &mut *self.door.0.borrow_mut();
        let opened = door.get_or_insert_with(|| {
            let opened = self.open_door(contact).map_err(|cause| cause.to_string());
            self.route_strangers(opened.as_ref().map(|it| it.1).map_err(Clone::clone));
            opened.map(|it| it.0)
        });
        opened.as_ref().copied().unwrap_or(contact)
    }

    /// Why this process cannot talk to strangers, if it cannot.
    pub(super) fn door_fault(&self) -> Option<String> {
        self.contact();
        self.door.0.borrow().clone()?.err()
    }

    fn open_door(&self, mut contact: Contact) -> io::Result<(Contact, Carrier)> {
        if !self.settings().transports.allows("tcp") {
            return Err(io::Error::other(
                "different jobs talk over TCP, which WEFT_TRANSPORTS leaves out",
            ));
        }
        let chooser = Chooser {
            filter: &self.settings().tcp_interfaces,
            nics: &[],
            locality: self.locality_of(self.me()),
            local_rank: self.me().0,
            spans_nodes: true,
        };
        let (listeners, ports) = tcp::listen_as(&chooser, Interface::all()?)?;
        let listeners = listeners.into_iter().take(contact.ports.len()).collect();
        let ports = Port::encode(&ports);
        let places = contact.ports.iter_mut().zip(ports.as_chunks().0);
        places.for_each(|(place, port)| *place = *port);
        contact.secret = weft_bootstrap::random()?;

        let strangers = self.strangers.clone();
        let config = weft_tcp::Config {
            me: Identity {
                process: self.me(),
                secret: contact.key(),
                version: env!("CARGO_PKG_VERSION"),
            },
            host: contact.host(),
            listeners,
            find: Box::new(move |peer| destination(&contact, &strangers.contact_of(peer))),
            timeout: self.settings().tcp_timeout.0,
        };
        let open = || Tcp::open_between_jobs(config, self.strangers.clone());
        let tcp = Box::new(with_signals_blocked(open)?);
        let networks = &mut self.exchange.borrow_mut().routes.others;
        networks.push(tcp);
        Ok((contact, Carrier::Other(networks.len() as u8 - 1)))
    }

    fn route_strangers(&self, way: Result<Carrier, String>) {
        let (routes, world_size) = (&mut self.exchange.borrow_mut().routes, self.world_size());
        let within_job = std::mem::replace(&mut routes.choose, Box::new(|_| Ok(Carrier::Shm)));
        routes.choose = Box::new(move |peer| match peer.0 < world_size {
            true => within_job(peer),
            false => way.clone().map_err(io::Error::other),
        });
    }

    /// Waits until strangers have all that was sent to them, since no barrier includes them.
    pub(crate) fn shut_door(&self) {
        if !matches!(*self.door.0.borrow(), Some(Ok(_))) {
            return;
        }
        self.wait_until(|| {
            !self.exchange.borrow().requests.live().any(|(_, request)| {
                matches!(request.role, Role::Send(_))
                    && matches!(
                        request.phase,
                        Phase::Waiting | Phase::Offered | Phase::Moving
                    )
                    && self.is_stranger(request.envelope.process())
            })
        });
        let fault = "MPI_Finalize has closed this process to other jobs".to_owned();
        self.route_strangers(Err(fault.clone()));
        self.door.0.replace(Some(Err(fault)));
    }
}

fn destination(mine: &Contact, theirs: &Contact) -> io::Result<Destination> {
    // One that is known only by name has called, and so needs no path.
    if theirs.host().is_empty() {
        let (host, paths) = ("its host".into(), Vec::new());
        return Ok(Destination { host, paths });
    }
    let peer = weft_transport::Contact {
        host: theirs.host(),
        address: theirs.address(),
    };
    if peer.address.is_empty() {
        return Err(io::Error::other(format!(
            "it cannot use TCP on {}",
            peer.host
        )));
    }
    let ports = Port::decode(&mine.address()).unwrap_or_default();
    let (same_node, leads) = (mine.host == theirs.host, mine.name < theirs.name);
    tcp::destination((&mine.host(), &ports), peer, same_node, leads)
}
