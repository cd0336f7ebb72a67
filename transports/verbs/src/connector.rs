//! The thread that makes connections. It answers while the program computes, so silence from a
//! peer means that the peer is out of reach.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use rustc_hash::FxHashSet;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use weft_transport::{Process, with_signals_blocked};

use crate::datagrams::{Address, Datagrams};
use crate::handshake::Handshakes;
use crate::ports::Place;
use crate::rail::{QueuePair, Rail};

/// News of a connection, for the thread that calls the transport.
pub enum Notice {
    /// Its queue pairs, one for each rail, can receive from the peer's ports.
    Tied(Vec<QueuePair>, [Place; 2]),
    /// The peer's can too.
    Confirmed,
    Failed(io::Error),
}

pub struct Bell(pub OwnedFd);

impl Bell {
    fn new() -> io::Result<Self> {
        let flags = EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK;
        Ok(Self(eventfd(0, flags)?))
    }

    fn ring(&self) {
        // It fails only if the count is full, and then it rings already.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    pub fn silence(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

#[derive(Default)]
struct Letters {
    dials: Vec<(Process, Address)>,
    notices: VecDeque<(Process, Notice)>,
    /// Peers of which there is nothing more to tell.
    settled: FxHashSet<Process>,
    must_stop: bool,
}

pub struct Mailbox {
    letters: Mutex<Letters>,
    /// Relaxed: it only spares the lock, which orders the notices themselves.
    has_notices: AtomicBool,
    pub notice_bell: Bell,
    dial_bell: Bell,
}

impl Mailbox {
    fn letters(&self) -> MutexGuard<'_, Letters> {
        self.letters.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn tell(&self, peer: Process, notice: Notice) {
        let mut letters = self.letters();
        if !letters.settled.contains(&peer) {
            letters.notices.push_back((peer, notice));
            self.has_notices.store(true, Relaxed);
            self.notice_bell.ring();
        }
    }

    #[inline]
    pub fn may_have_notices(&self) -> bool {
        self.has_notices.load(Relaxed)
    }

    pub fn take_notices(&self) -> VecDeque<(Process, Notice)> {
        let mut letters = self.letters();
        self.has_notices.store(false, Relaxed);
        std::mem::take(&mut letters.notices)
    }

    /// The connection works, whatever becomes of the last datagrams about it.
    pub fn settle(&self, peer: Process) {
        self.letters().settled.insert(peer);
    }

    pub fn dial(&self, peer: Process, address: Address) {
        self.letters().dials.push((peer, address));
        self.dial_bell.ring();
    }
}

pub struct Connector {
    pub mailbox: Arc<Mailbox>,
    thread: Option<JoinHandle<()>>,
}

impl Connector {
    pub fn start(
        identity: (Process, [u8; 32]),
        rails: Arc<[Rail]>,
        datagrams: Datagrams,
    ) -> io::Result<Self> {
        let mailbox = Arc::new(Mailbox {
            letters: Mutex::default(),
            has_notices: AtomicBool::new(false),
            notice_bell: Bell::new()?,
            dial_bell: Bell::new()?,
        });
        let handshakes = Handshakes::new(identity, rails, datagrams, mailbox.clone());
        let (builder, its_own) = (
            thread::Builder::new().name("weft-verbs".into()),
            mailbox.clone(),
        );
        let thread = Some(with_signals_blocked(|| {
            builder.spawn(move || run(handshakes, &its_own))
        })?);
        Ok(Self { mailbox, thread })
    }

    pub fn stop(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.mailbox.letters().must_stop = true;
            self.mailbox.dial_bell.ring();
            thread.join().expect("the connector does not panic");
        }
    }
}

impl Drop for Connector {
    fn drop(&mut self) {
        self.stop();
    }
}

fn run(mut handshakes: Handshakes, mailbox: &Mailbox) {
    let completions = handshakes.datagrams.completions.clone();
    let mut breakdown = None;
    loop {
        mailbox.dial_bell.silence();
        completions.arm();
        let mut letters = mailbox.letters();
        if letters.must_stop {
            return;
        }
        let dials = std::mem::take(&mut letters.dials);
        drop(letters);
        for (peer, address) in dials {
            handshakes.dial(peer, address);
        }
        breakdown = breakdown.or_else(|| handshakes.listen().err());
        if let Some(cause) = &breakdown {
            handshakes.fail_all(cause);
        }
        let pause = handshakes.repeat();
        let pause = pause.map(|it| Timespec::try_from(it).expect("a pause is short"));
        let mut bells = [
            PollFd::new(&mailbox.dial_bell.0, PollFlags::IN),
            PollFd::from_borrowed_fd(completions.bell(), PollFlags::IN),
        ];
        // An error only ends the wait early.
        let _ = poll(&mut bells, pause.as_ref());
    }
}
