//! The thread that makes connections and watches over them.
//!
//! It answers callers while the program computes, so silence always means that a path is broken.
//! Strangers get no further than this thread, and cost the path of the messages nothing.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use rustix::event::{PollFd, PollFlags, Timespec};
use weft_transport::Process;

use crate::dial::Dial;
use crate::handshake::{Credentials, Handshake};
use crate::mailbox::{self, Receiver, Sender};
use crate::{Path, socket};

/// How many peers are called at once.
const MAX_DIALS: usize = 128;
/// How many callers may stay without showing who they are. Beyond that the oldest is dropped; if
/// it was a slow rank, it calls again.
const MAX_UNKNOWN: usize = 128;
/// How many callers are accepted before the others get their turn.
const ACCEPTS_PER_TURN: usize = 32;
/// How long to wait for descriptors or memory when there are none.
const SHORTAGE_PAUSE: Duration = Duration::from_millis(10);

enum Order {
    Call(Process, Vec<Path>),
    Stop,
}

/// A pair's one connection, or why it has none or has lost it.
pub type Notice = (Process, io::Result<Arc<TcpStream>>);

/// The transport's handle on the thread. Dropping it closes the ports.
pub struct Connector {
    orders: Sender<Order>,
    notices: Receiver<Notice>,
    thread: Option<JoinHandle<()>>,
}

impl Connector {
    pub fn start(
        me: Credentials,
        listeners: Vec<TcpListener>,
        timeout: Duration,
    ) -> io::Result<Self> {
        let ((orders, order_box), (notice_box, notices)) = (mailbox::new()?, mailbox::new()?);
        let worker = Worker {
            me,
            timeout,
            listeners,
            orders: order_box,
            notices: notice_box,
            to_call: VecDeque::new(),
            dials: FxHashMap::default(),
            meetings: Vec::new(),
            settled: FxHashMap::default(),
            next_audit: Instant::now(),
        };
        let builder = thread::Builder::new().name("weft-tcp".into());
        Ok(Self {
            orders,
            notices,
            thread: Some(builder.spawn(move || worker.run())?),
        })
    }

    pub fn call(&self, peer: Process, paths: Vec<Path>) {
        self.orders.send(Order::Call(peer, paths));
    }

    /// Makes no system call.
    pub fn next_notice(&self) -> Option<Notice> {
        self.notices.next()
    }

    /// Becomes readable with each notice.
    pub fn bell(&self) -> &OwnedFd {
        self.notices.bell()
    }

    pub fn silence_bell(&self) {
        self.notices.silence();
    }

    pub fn stop(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.orders.send(Order::Stop);
            thread.join().expect("the connector does not panic");
        }
    }
}

impl Drop for Connector {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A connection that is not yet a pair's own.
struct Meeting {
    handshake: Handshake,
    origin: Origin,
}

#[derive(Clone, Copy)]
enum Origin {
    /// The index of the path in the peer's dial, which also has the deadline.
    Dialed(usize),
    Accepted(Instant),
}

struct Worker {
    me: Credentials,
    timeout: Duration,
    listeners: Vec<TcpListener>,
    orders: Receiver<Order>,
    notices: Sender<Notice>,
    to_call: VecDeque<(Process, Vec<Path>)>,
    dials: FxHashMap<Process, Dial>,
    /// Oldest first.
    meetings: Vec<Meeting>,
    /// The peers that have had their notice. A pair never gets a second connection.
    settled: FxHashMap<Process, Weak<TcpStream>>,
    next_audit: Instant,
}

impl Worker {
    fn run(mut self) {
        loop {
            self.orders.silence();
            while let Some(order) = self.orders.next() {
                match order {
                    Order::Call(peer, paths) => self.to_call.push_back((peer, paths)),
                    Order::Stop => return,
                }
            }
            self.tend_dials();
            self.audit();
            self.drop_stale_meetings();
            let ready = self.wait();
            let (meetings, listeners) = ready.split_at(self.meetings.len());
            for (meeting, &is_ready) in std::mem::take(&mut self.meetings).into_iter().zip(meetings)
            {
                match is_ready {
                    true => self.advance(meeting),
                    false => self.meetings.push(meeting),
                }
            }
            for index in (0..self.listeners.len()).filter(|&index| listeners[index]) {
                self.accept(index);
            }
        }
    }

    /// Says which of the meetings, and then of the listeners, are ready.
    fn wait(&self) -> Vec<bool> {
        let meetings = self.meetings.iter().map(|Meeting { handshake, .. }| {
            let readiness = match handshake.is_connecting() {
                true => PollFlags::OUT,
                false => PollFlags::IN,
            };
            PollFd::new(&handshake.socket, readiness)
        });
        let listeners = self.listeners.iter();
        let mut sources: Vec<_> = meetings
            .chain(listeners.map(|listener| PollFd::new(listener, PollFlags::IN)))
            .chain([PollFd::new(self.orders.bell(), PollFlags::IN)])
            .collect();
        let alarms = self.dials.values().map(Dial::alarm);
        let alarm = alarms.fold(self.next_audit, Instant::min);
        let time = Timespec::try_from(alarm.saturating_duration_since(Instant::now()));
        if rustix::event::poll(&mut sources, time.ok().as_ref()).is_err() {
            thread::sleep(SHORTAGE_PAUSE);
        }
        let is_ready = |source: &PollFd| !source.revents().is_empty();
        sources.iter().map(is_ready).collect()
    }

    fn tend_dials(&mut self) {
        let now = Instant::now();
        let dials = self.dials.iter();
        let failures = dials.filter_map(|(&peer, dial)| Some((peer, dial.failure(now)?)));
        for (peer, failure) in failures.collect::<Vec<_>>() {
            self.settle(peer, Err(failure));
        }
        while self.dials.len() < MAX_DIALS
            && let Some((peer, paths)) = self.to_call.pop_front()
        {
            if !self.settled.contains_key(&peer) {
                self.dials.insert(peer, Dial::new(paths, now, self.timeout));
            }
        }
        for (&peer, dial) in &mut self.dials {
            while let Some((index, path)) = dial.start(now) {
                let origin = Origin::Dialed(index);
                match socket::dial(&path)
                    .and_then(|socket| Handshake::new(socket, &self.me, Some(peer)))
                {
                    Ok(handshake) => self.meetings.push(Meeting { handshake, origin }),
                    Err(failure) => dial.fail(index, failure, now),
                }
            }
        }
    }

    fn accept(&mut self, listener: usize) {
        let origin = Origin::Accepted(Instant::now());
        for _ in 0..ACCEPTS_PER_TURN {
            let accepted = socket::accept(&self.listeners[listener]);
            match accepted.and_then(|socket| Handshake::new(socket, &self.me, None)) {
                Ok(handshake) => self.advance(Meeting { handshake, origin }),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(_) => return thread::sleep(SHORTAGE_PAUSE),
            }
        }
    }

    fn advance(&mut self, mut meeting: Meeting) {
        let peer = meeting.handshake.peer;
        if peer.is_some_and(|peer| self.settled.contains_key(&peer)) {
            return;
        }
        match (meeting.handshake.advance(&self.me), peer, meeting.origin) {
            (Ok(true), Some(peer), _) => {
                let socket = meeting.handshake.socket;
                let probing = socket::keep_probing(&socket, self.timeout);
                self.settle(peer, probing.map(|()| Arc::new(socket)));
            }
            (Ok(_), ..) => self.meetings.push(meeting),
            (Err(failure), Some(peer), Origin::Dialed(index)) => {
                if let Some(dial) = self.dials.get_mut(&peer) {
                    dial.fail(index, failure, Instant::now());
                }
            }
            // A stranger, or a rank that will call again or report it.
            (Err(_), ..) => {}
        }
    }

    fn settle(&mut self, peer: Process, outcome: io::Result<Arc<TcpStream>>) {
        let socket = outcome.as_ref().map(Arc::downgrade).unwrap_or_default();
        self.settled.insert(peer, socket);
        self.dials.remove(&peer);
        self.notices.send((peer, outcome));
    }

    fn drop_stale_meetings(&mut self) {
        let unknown = self
            .meetings
            .iter()
            .filter(|it| it.handshake.peer.is_none());
        let mut surplus = unknown.count().saturating_sub(MAX_UNKNOWN);
        self.meetings
            .retain(|meeting| match (meeting.handshake.peer, meeting.origin) {
                (Some(peer), _) if self.settled.contains_key(&peer) => false,
                (None, _) if surplus > 0 => {
                    surplus -= 1;
                    false
                }
                (_, Origin::Accepted(time)) => time.elapsed() < self.timeout,
                (_, Origin::Dialed(_)) => true,
            });
    }

    /// Looks for connections whose link is cut.
    fn audit(&mut self) {
        let now = Instant::now();
        if now < self.next_audit {
            return;
        }
        self.next_audit = now + self.timeout / 16;
        for (&peer, socket) in &mut self.settled {
            if socket
                .upgrade()
                .is_some_and(|socket| socket::is_cut(&socket, self.timeout))
            {
                *socket = Weak::new();
                let silence = format!("no sign of life for {} s", self.timeout.as_secs());
                let failure = io::Error::new(ErrorKind::TimedOut, silence);
                self.notices.send((peer, Err(failure)));
            }
        }
    }
}
