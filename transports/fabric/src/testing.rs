//! A job of fabrics in one process, for the contract's suite.

use std::io;
use std::rc::Rc;

use weft_transport::suite::Bed;
use weft_transport::{Contact, Opened, Peers, Process};

/// Opens a rank's end `size` times, and introduces them to each other.
pub fn bed(size: u32, open: impl Fn() -> io::Result<Opened>) -> Bed {
    let opened = (0..size).map(|_| open().expect("the library opens"));
    let (addresses, starts): (Vec<_>, Vec<_>) = opened.map(|it| (it.address, it.start)).unzip();
    let addresses = Rc::new(addresses);
    let endpoints = (0..size).zip(starts).map(|(rank, start)| {
        let addresses = addresses.clone();
        let find = move |peer: Process| {
            Ok(Contact {
                host: format!("host{}", peer.0),
                address: addresses[peer.0 as usize].clone(),
            })
        };
        let peers = Peers {
            me: Process(rank),
            host: format!("host{rank}"),
            secret: [0; 32],
            find: Box::new(find),
        };
        start(peers).expect("the transport starts")
    });
    Bed {
        endpoints: endpoints.collect(),
        tick: Box::new(|| ()),
        has_chores: true,
    }
}
