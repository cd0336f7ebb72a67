//! Telling a peer that is out of reach from one that only computes.
//!
//! A provider refuses work for a peer until it has a connection, tries to make one for ever, and
//! accepts one only while it is being run. So each rank has a thread that runs its provider now and
//! then, and a peer that still does not answer is given up.

use std::io;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use weft_ofi_sys::*;
use weft_transport::with_signals_blocked;

use crate::endpoint::{Endpoint, Turn};
use crate::library::call;

/// How often a rank answers in the time that its peers wait.
const ANSWERS_PER_TIMEOUT: u32 = 16;
/// A provider may take only one step of a connection each time that it is run.
const STEPS: usize = 4;
/// RxM looks at its connections at most every 10 ms (`FI_OFI_RXM_CM_PROGRESS_INTERVAL`).
const BETWEEN_STEPS: Duration = Duration::from_millis(11);

/// RxM closes a connection and then handles what it had received on it, which can crash (libfabric's
/// issue 11828). So the provider is run for this long, and this often, just before it is closed.
const SETTLING: Duration = Duration::from_millis(5);
const LAST_STEPS: u32 = 1024;

struct Queue(*mut fid_cq);

// SAFETY: the thread uses it only in its turn, and is joined before the queue closes.
unsafe impl Send for Queue {}

/// The thread. Drop it just before its endpoint.
pub struct Answerer(Option<(Sender<()>, JoinHandle<()>)>);

impl Answerer {
    pub fn start(endpoint: &Endpoint, timeout: Duration) -> io::Result<Self> {
        let (queue, turn) = (Queue(endpoint.queue.0), Arc::clone(&endpoint.domain.turn));
        let (stop, stopped) = mpsc::channel();
        let run = move || {
            let mut pauses = [BETWEEN_STEPS; STEPS];
            pauses[0] = timeout / ANSWERS_PER_TIMEOUT;
            for pause in pauses.into_iter().cycle() {
                if stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
                step(&queue, &turn);
            }
            let since = Instant::now();
            let mut steps = 0;
            while steps < LAST_STEPS || since.elapsed() < SETTLING {
                step(&queue, &turn);
                steps += 1;
            }
        };
        let builder = thread::Builder::new().name("weft-ofi".into());
        let thread = with_signals_blocked(|| builder.spawn(run))?;
        Ok(Self(Some((stop, thread))))
    }
}

fn step(queue: &Queue, turn: &Turn) {
    // Otherwise the provider is being run anyway.
    if let Some(_turn) = turn.try_lock() {
        // SAFETY: it is open. A read of no entries only runs the provider (fi_cq(3)).
        unsafe { call!(queue.0, ops: read(null_mut(), 0)) };
    }
}

impl Drop for Answerer {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            thread.join().expect("the thread does not panic");
        }
    }
}

/// Whether a provider has ever taken work for one peer, and how long it has refused it since.
#[derive(Clone, Copy, Default)]
pub struct Liveness {
    pub has_connected: bool,
    last: Option<Instant>,
    total: Duration,
}

impl Liveness {
    pub const CONNECTED: Self = Self {
        has_connected: true,
        last: None,
        total: Duration::ZERO,
    };

    /// Counts a refusal, and fails once they have lasted for `timeout`.
    #[cold]
    pub fn refuse(&mut self, timeout: Duration) -> io::Result<()> {
        let now = Instant::now();
        // In a long gap the whole job may have been suspended.
        let gap = now - self.last.replace(now).unwrap_or(now);
        self.total += gap.min(timeout / ANSWERS_PER_TIMEOUT);
        if self.total < timeout {
            return Ok(());
        }
        let seconds = timeout.as_secs();
        let text = format!("no connection in {seconds} s: it has ended or is out of reach");
        Err(io::Error::new(io::ErrorKind::TimedOut, text))
    }
}
