//! Finding a path that reaches a peer.
//!
//! Paths are tried in order. The next starts as soon as one fails, or beside it if it is slow, and
//! those that may work later are tried again until the time is up.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use crate::Path;

/// How long a path has to itself, and how long it rests after a failure.
const STAGGER: Duration = Duration::from_millis(500);

struct Attempt {
    path: Path,
    /// When to try it. None while it is being tried, and once it is known to be useless.
    due: Option<Instant>,
    failure: Option<io::Error>,
}

pub struct Dial {
    attempts: Vec<Attempt>,
    /// No path starts before this.
    next_start: Instant,
    deadline: Instant,
}

/// A rank listens from before its address is known until it ends, so these will not change.
fn is_final(failure: &io::Error) -> bool {
    matches!(
        failure.kind(),
        ErrorKind::ConnectionRefused | ErrorKind::InvalidData
    )
}

impl Dial {
    pub fn new(paths: Vec<Path>, now: Instant, timeout: Duration) -> Self {
        let attempt = |path| Attempt {
            path,
            due: Some(now),
            failure: None,
        };
        Self {
            attempts: paths.into_iter().map(attempt).collect(),
            next_start: now,
            deadline: now + timeout,
        }
    }

    /// A path to try now, and its index.
    pub fn start(&mut self, now: Instant) -> Option<(usize, Path)> {
        let (index, _) = self.next().filter(|&(_, time)| time <= now)?;
        self.attempts[index].due = None;
        self.next_start = now + STAGGER;
        Some((index, self.attempts[index].path))
    }

    fn next(&self) -> Option<(usize, Instant)> {
        let attempts = self.attempts.iter().enumerate();
        let waiting = attempts.filter_map(|(index, attempt)| Some((attempt.due?, index)));
        let (due, index) = waiting.min()?;
        Some((index, due.max(self.next_start)))
    }

    pub fn fail(&mut self, index: usize, failure: io::Error, now: Instant) {
        let attempt = &mut self.attempts[index];
        attempt.due = (!is_final(&failure)).then_some(now + STAGGER);
        attempt.failure = Some(failure);
        self.next_start = now;
    }

    /// When there is something to do at the latest.
    pub fn alarm(&self) -> Instant {
        let next = self.next().map(|(_, time)| time);
        next.unwrap_or(self.deadline).min(self.deadline)
    }

    /// Lists what was tried, once there is no hope left.
    pub fn failure(&self, now: Instant) -> Option<io::Error> {
        let is_useless = |attempt: &Attempt| attempt.failure.as_ref().is_some_and(is_final);
        let kind = match self.attempts.iter().all(is_useless) {
            true => ErrorKind::ConnectionRefused,
            false if now >= self.deadline => ErrorKind::TimedOut,
            false => return None,
        };
        let describe = |attempt: &Attempt| match &attempt.failure {
            Some(failure) => format!("{}: {failure}", attempt.path.remote),
            None => format!("{}: no answer", attempt.path.remote),
        };
        let tried: Vec<_> = self.attempts.iter().map(describe).collect();
        let tried = format!("no address works; tried {}", tried.join("; "));
        Some(io::Error::new(kind, tried))
    }
}
