//! Endpoints of one job, all driven by the test's thread.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::time::{Duration, Instant};

use weft_tcp::{Config, Destination, Identity, Path, Tcp};
use weft_transport::suite::Bed;
use weft_transport::{Event, Header, Process, Transport};

pub const SECRET: [u8; 32] = *b"what only this job's ranks know.";
pub const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
pub const HEADER: Header = Header {
    kind: 1,
    tag: 2,
    key: 3,
};

/// A rank that listens, and has yet to be told where its peers are.
pub struct Rank {
    pub identity: Identity,
    pub timeout: Duration,
    listener: TcpListener,
}

impl Rank {
    pub fn new(rank: u32) -> Self {
        Self::at(rank, LOOPBACK)
    }

    pub fn at(rank: u32, address: IpAddr) -> Self {
        Self {
            identity: Identity {
                process: Process(rank),
                secret: SECRET,
                version: "1.2.3",
            },
            timeout: Duration::from_secs(30),
            listener: weft_tcp::listen(address).unwrap(),
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.local_addr().unwrap()
    }

    pub fn open_with(self, find: impl Fn(Process) -> Vec<SocketAddr> + 'static) -> Tcp {
        let path = |remote| Path {
            local: None,
            remote,
        };
        let find = move |peer: Process| {
            let (host, paths) = (format!("host{}", peer.0), find(peer).into_iter().map(path));
            let paths = paths.collect();
            Ok(Destination { host, paths })
        };
        let config = Config {
            host: format!("host{}", self.identity.process.0),
            me: self.identity,
            listeners: vec![self.listener],
            find: Box::new(find),
            timeout: self.timeout,
        };
        Tcp::open(config).unwrap()
    }

    /// For a job of two, in which the peer is to be looked for at `addresses`.
    pub fn open(self, addresses: &[SocketAddr]) -> Tcp {
        let addresses = addresses.to_vec();
        self.open_with(move |_| addresses.clone())
    }
}

pub fn pair(first: Rank, second: Rank) -> [Tcp; 2] {
    let addresses = [first.address(), second.address()];
    [first.open(&addresses[1..]), second.open(&addresses[..1])]
}

pub fn bed(ranks: u32) -> Bed {
    let ranks: Vec<_> = (0..ranks).map(Rank::new).collect();
    let addresses: Vec<_> = ranks.iter().map(Rank::address).collect();
    let open = |rank: Rank| {
        let addresses = addresses.clone();
        Box::new(rank.open_with(move |peer| vec![addresses[peer.0 as usize]])) as Box<dyn Transport>
    };
    Bed {
        endpoints: ranks.into_iter().map(open).collect(),
        tick: Box::new(|| ()),
        has_chores: false,
    }
}

/// Tries `step` until it gives something.
#[track_caller]
pub fn eventually<T>(mut step: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        if let Some(outcome) = step() {
            return outcome;
        }
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::yield_now();
    }
}

pub fn try_send(tcp: &mut Tcp, to: u32, payload: &[u8]) -> bool {
    let link = tcp.connect(Process(to)).unwrap();
    tcp.send_bytes(link, HEADER, payload).is_ok()
}

/// The next message or failure, if there is one.
pub fn try_receive(tcp: &mut Tcp) -> Option<io::Result<Vec<u8>>> {
    match tcp.poll()? {
        // SAFETY: copied before the next poll.
        Event::Message(message) => Some(Ok(unsafe { message.bytes() }.to_vec())),
        Event::Failed { cause, .. } => Some(Err(cause)),
        Event::Bulk { .. } | Event::Done(_) => None,
    }
}

#[track_caller]
pub fn receive(sender: &mut Tcp, receiver: &mut Tcp) -> io::Result<Vec<u8>> {
    eventually(|| {
        sender.flush();
        try_receive(receiver)
    })
}

/// Sends a message from rank 0 to rank 1, and checks that it is the next to arrive.
#[track_caller]
pub fn assert_delivers([first, second]: &mut [Tcp; 2]) {
    assert!(try_send(first, 1, b"hello"));
    assert_eq!(receive(first, second).unwrap(), b"hello");
}

/// What rank 0 reports after it has sent to rank 1.
#[track_caller]
pub fn failure_to_send(first: &mut Tcp) -> String {
    assert!(try_send(first, 1, b"hello"));
    eventually(|| try_receive(first)).unwrap_err().to_string()
}
