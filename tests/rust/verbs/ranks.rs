//! The ranks of a job, all in this process.

use std::rc::Rc;
use std::time::{Duration, Instant};

use weft_transport::{Contact, Event, Header, Link, Peers, Process, Started, Token, Transport};
use weft_verbs::{Config, Endpoint, Limits, Route, Verbs};

pub const STRICT: Limits = Limits {
    message: 64 << 10,
    inline: 0,
    depth: 8,
    signals: 64,
    buffers: 8,
    rings: 1,
};
pub const HEADER: Header = Header {
    kind: 1,
    tag: 2,
    key: 3,
};
pub const TOKEN: Token = Token(7);

const PATIENCE: Duration = Duration::from_secs(120);

pub fn open(size: u32, limits: Limits) -> Vec<Verbs> {
    open_with(size, limits, Duration::from_secs(30), |_| 0)
}

/// `job_of` gives each rank's job, and so its secret.
pub fn open_with(
    size: u32,
    limits: Limits,
    timeout: Duration,
    job_of: fn(u32) -> u8,
) -> Vec<Verbs> {
    let endpoints = Vec::from_iter((0..size as usize).map(|turn| {
        let config = Config {
            ports: Vec::new(),
            gid_index: None,
            distance_to: &|_| 0,
            turn,
            route: Route {
                service_level: 0,
                traffic_class: 0,
                timeout,
            },
            cache: weft_registration::Limits::up_to(1 << 30),
            limits,
            reports: false,
        };
        Endpoint::open(&config).unwrap()
    }));
    let addresses: Rc<[_]> = endpoints.iter().map(Endpoint::address).collect();
    let start = |(rank, endpoint): (u32, Endpoint)| {
        let addresses = addresses.clone();
        let find = move |Process(peer)| {
            let (host, address) = (format!("node{peer}"), addresses[peer as usize].clone());
            Ok(Contact { host, address })
        };
        let peers = Peers {
            me: Process(rank),
            host: format!("node{rank}"),
            secret: [job_of(rank); 32],
            find: Box::new(find),
        };
        endpoint.start(peers).unwrap()
    };
    (0..).zip(endpoints).map(start).collect()
}

#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(outcome) = (0..100).find_map(|_| attempt()) {
            return outcome;
        }
        assert!(start.elapsed() < PATIENCE, "it never happened");
    }
}

/// Two ranks that have talked.
pub struct Pair {
    pub near: Verbs,
    pub far: Verbs,
    /// From `near` to `far`.
    pub link: Link,
}

impl Pair {
    pub fn new(ranks: Vec<Verbs>) -> Self {
        let [mut near, far] = ranks.try_into().ok().expect("two ranks");
        let link = near.connect(Process(1)).unwrap();
        let mut pair = Self { near, far, link };
        pair.pass(b"hello");
        pair
    }

    /// Sends a message from `near` and receives it at `far`.
    pub fn pass(&mut self, payload: &[u8]) {
        self.near.send_bytes(self.link, HEADER, payload).unwrap();
        self.receive(payload);
    }

    pub fn receive(&mut self, payload: &[u8]) {
        let event = eventually(|| {
            assert!(self.near.poll().is_none());
            self.far.poll()
        });
        // SAFETY: used before the release.
        assert!(matches!(event, Event::Message(it) if unsafe { it.bytes() } == payload));
        self.far.release();
    }

    /// How an operation of `near` with [`TOKEN`] ends.
    pub fn outcome(&mut self, started: Started) -> Result<(), String> {
        assert_eq!(started, Started::Pending);
        match eventually(|| self.near.poll()) {
            Event::Done(TOKEN) => Ok(()),
            Event::Failed {
                peer: Process(1),
                cause,
            } => Err(cause.to_string()),
            other => panic!("{other:?}"),
        }
    }
}

/// A counter of a Soft-RoCE device.
pub fn counter(device: &str, name: &str) -> u64 {
    let path = format!("/sys/class/infiniband/{device}/ports/1/hw_counters/{name}");
    std::fs::read_to_string(path)
        .unwrap()
        .trim()
        .parse()
        .unwrap()
}
