//! The life of a connection: dialling, opening, probing, loss and goodbye.

use std::io;
use std::time::{Duration, Instant};

use bytemuck::Zeroable;
use weft_transport::{Event, Link, Process, Remote};

use crate::Verbs;
use crate::connector::Notice;
use crate::datagrams::Address;
use crate::frame::{self, Credit};
use crate::lane::{Action, Lane, Sequel, Work};
use crate::ring::{self, Outlet, Ring};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// Bounds the cost to a rank with very many peers, which then notices a loss later.
const PROBES_AT_ONCE: usize = 256;

pub struct Connection {
    pub peer: Process,
    /// One for each rail. They come first, so that the device stops before the ring is freed.
    pub lanes: [Lane; 2],
    pub is_closed: bool,
    /// It is in [`Verbs::congested`].
    pub is_listed: bool,
    pub stripes: bool,
    pub has_atomics: bool,
    /// The numbers of the next frames to send and to deliver.
    pub sent: u32,
    pub delivered: u32,
    /// What the peer has room for, and the room made here that it has not been told of.
    pub credit: Credit,
    pub owed: Credit,
    pub ring: Option<Ring>,
    pub outlet: Option<Outlet>,
    /// Short frames that came by the receive queue since a ring was last considered.
    pub short_frames: u32,
    delivered_at_probe: u32,
    said_goodbye: bool,
    pub goodbye_arrived: bool,
    pub heard_goodbye: bool,
}

/// When and where the next round of probes begins.
pub struct Probing {
    pub due: Instant,
    pub next: usize,
}

impl Verbs {
    #[inline]
    pub(crate) fn connection(&mut self, link: Link) -> &mut Connection {
        &mut self.connections[link.0 as usize]
    }

    fn link_to(&mut self, peer: Process) -> Link {
        *self.links.entry(peer).or_insert_with(|| {
            self.connections.push(Connection {
                peer,
                lanes: Default::default(),
                is_closed: false,
                is_listed: false,
                stripes: false,
                has_atomics: false,
                sent: 0,
                delivered: 0,
                credit: Credit {
                    slots: frame::WINDOW,
                    cells: ring::CELLS,
                },
                owed: Credit::default(),
                ring: None,
                outlet: None,
                short_frames: 0,
                delivered_at_probe: 0,
                said_goodbye: false,
                goodbye_arrived: false,
                heard_goodbye: false,
            });
            Link(self.connections.len() as u32 - 1)
        })
    }

    pub(crate) fn dial(&mut self, peer: Process) -> io::Result<Link> {
        if let Some(&link) = self.links.get(&peer) {
            return Ok(link);
        }
        let contact = (self.peers.find)(peer)?;
        let address: Address = bytemuck::try_pod_read_unaligned(&contact.address)
            .map_err(|_| io::Error::other("the address that it published is damaged"))?;
        let (port, here, there) = (&self.rails[0].port, &self.peers.host, contact.host);
        if !port.place.may_reach(&address.place) {
            let theirs = address.place;
            return Err(io::Error::other(format!(
                "{here} uses {port}, which cannot reach {there} at {theirs}; see WEFT_VERBS_PORTS"
            )));
        }
        self.connector.mailbox.dial(peer, address);
        Ok(self.link_to(peer))
    }

    #[cold]
    pub(crate) fn take_notices(&mut self) {
        for (peer, notice) in self.connector.mailbox.take_notices() {
            let link = self.link_to(peer);
            let connection = &mut self.connections[link.0 as usize];
            match notice {
                _ if connection.is_closed || connection.lanes[0].is_open => {}
                Notice::Tied(pairs, places) => {
                    self.links_by_pair.insert(pairs[0].number(), link);
                    connection.has_atomics =
                        places[0].has_atomics & self.rails[0].port.place.has_atomics != 0;
                    for (rail, pair) in pairs.into_iter().enumerate() {
                        let mine = self.rails[rail].port.place.max_message;
                        let lane = &mut connection.lanes[rail];
                        lane.max_message = mine.min(places[rail].max_message) as usize;
                        lane.pair = Some(pair);
                    }
                }
                Notice::Confirmed => self.confirm(link),
                Notice::Failed(cause) => self.lose(link, cause),
            }
        }
    }

    /// The peer can receive: it has said so, or has sent a message.
    #[cold]
    pub(crate) fn confirm(&mut self, link: Link) {
        let connection = &mut self.connections[link.0 as usize];
        self.connector.mailbox.settle(connection.peer);
        for lane in &mut connection.lanes {
            lane.is_open = lane.pair.is_some();
        }
        // The second ports may have no path between them, which only trying shows.
        if connection.lanes[1].is_open {
            self.submit(link, 1, [probe(Sequel::Stripe)]);
        }
    }

    /// Now and then tries the connections on which nothing has come. A peer's device answers even
    /// while the peer computes, and stops when it dies.
    pub(crate) fn probe_if_due(&mut self) {
        let now = Instant::now();
        if now < self.probing.due {
            return;
        }
        self.probing.due = now + PROBE_INTERVAL;
        for _ in 0..self.connections.len().min(PROBES_AT_ONCE) {
            self.probing.next = (self.probing.next + 1) % self.connections.len();
            let it = &mut self.connections[self.probing.next];
            let is_silent =
                std::mem::replace(&mut it.delivered_at_probe, it.delivered) == it.delivered;
            if is_silent && it.lanes[0].is_clear(&self.posters[0]) {
                self.counts.probes += 1;
                self.submit(Link(self.probing.next as u32), 0, [probe(Sequel::Nothing)]);
            }
        }
    }

    /// Ends a link, and reports that unless an end was to be expected.
    #[cold]
    pub(crate) fn lose(&mut self, link: Link, cause: io::Error) {
        let connection = &self.connections[link.0 as usize];
        if !(connection.is_closed || connection.heard_goodbye || self.is_closing) {
            let (peer, here, port) = (connection.peer, &self.peers.host, &self.rails[0].port);
            let there = (self.peers.find)(peer).map_or("its host".into(), |it| it.host);
            let text = format!("verbs from {here}, port {port}, to {there}: {cause}");
            let cause = io::Error::new(cause.kind(), text);
            self.events.push_back(Event::Failed { peer, cause });
        }
        self.end(link);
    }

    /// The device itself has failed.
    #[cold]
    pub(crate) fn lose_all(&mut self, cause: &io::Error) {
        for link in (0..self.connections.len() as u32).map(Link) {
            self.lose(link, io::Error::new(cause.kind(), cause.to_string()));
        }
    }

    pub(crate) fn end(&mut self, link: Link) {
        let connection = &mut self.connections[link.0 as usize];
        if let Some(pair) = &connection.lanes[0].pair {
            self.links_by_pair.remove(&pair.number());
        }
        for (lane, poster) in connection.lanes.iter_mut().zip(&mut self.posters) {
            lane.close(poster, &mut self.pool.free);
        }
        (connection.is_closed, connection.ring) = (true, None);
        self.rings.retain(|&it| it != link);
    }

    /// Each end says goodbye, and stays until that has arrived and it has heard the other's.
    pub(crate) fn take_leave(&mut self, link: Link) -> bool {
        let connection = self.connection(link);
        if connection.goodbye_arrived && connection.heard_goodbye {
            self.end(link);
        } else if !connection.said_goodbye {
            self.connection(link).said_goodbye = self.say_goodbye(link).is_ok();
        }
        self.connection(link).is_closed
    }
}

/// A write of no bytes needs no key (InfiniBand volume 1, C9-88).
fn probe(sequel: Sequel) -> Work {
    Work::empty(Action::Write(Remote::zeroed()), sequel)
}
