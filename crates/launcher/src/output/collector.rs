//! Reads the ranks' pipes and passes on whole lines.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{read, retry_on_intr};

use crate::protocol::{Piece, Stream};

/// A longer line is passed on in pieces, which the console keeps together.
const LONGEST_PIECE: usize = 1 << 16;
/// An unfinished line that is this old is taken for a prompt.
const PROMPT_DELAY: Duration = Duration::from_millis(100);

struct Source {
    pipe: OwnedFd,
    rank: u32,
    stream: Stream,
    /// What has been read since the last end of line.
    unfinished: Vec<u8>,
    may_prompt: bool,
    prompt_due: Option<Instant>,
    closed: bool,
}

pub struct Collector {
    sources: Vec<Source>,
    prompters: Vec<u32>,
}

impl Collector {
    /// The unfinished lines of `prompters` are shown without waiting for their ends.
    pub fn new(prompters: Vec<u32>) -> Self {
        Self {
            sources: Vec::new(),
            prompters,
        }
    }

    pub fn add(&mut self, rank: u32, stream: Stream, pipe: OwnedFd) {
        self.sources.push(Source {
            pipe,
            rank,
            stream,
            unfinished: Vec::new(),
            may_prompt: self.prompters.contains(&rank),
            prompt_due: None,
            closed: false,
        });
    }

    /// Runs until every pipe has closed, or `all_dead` has and the pipes are empty: a process
    /// outside the job, such as a shared ssh connection, can hold one open for ever.
    pub fn run(mut self, all_dead: OwnedFd, pieces: &SyncSender<Piece>) -> io::Result<()> {
        let mut buffer = vec![0; LONGEST_PIECE];
        while !self.sources.is_empty() {
            let (ready, ending) = self.wait(&all_dead)?;
            for (source, ready) in self.sources.iter_mut().zip(ready) {
                // A terminal reports its end as an error.
                let len = ready.then(|| read(&source.pipe, &mut buffer[..]).unwrap_or(0));
                source.closed = len == Some(0) || (ending && !ready);
                let fresh = &buffer[..len.unwrap_or(0)];
                if let Some(piece) = source.take_piece(fresh) {
                    pieces.send(piece).map_err(io::Error::other)?;
                }
            }
            self.sources.retain(|source| !source.closed);
        }
        Ok(())
    }

    /// Which sources can be read, and whether `all_dead` has closed.
    fn wait(&self, all_dead: &OwnedFd) -> io::Result<(Vec<bool>, bool)> {
        // First in the list, so that what the dead wrote is seen in the same call as their death.
        let pipes = [all_dead]
            .into_iter()
            .chain(self.sources.iter().map(|s| &s.pipe));
        let mut polled: Vec<_> = pipes.map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        let prompting = self.sources.iter().any(|s| s.prompt_due.is_some());
        let timeout = Timespec::try_from(PROMPT_DELAY).ok().filter(|_| prompting);
        retry_on_intr(|| poll(&mut polled, timeout.as_ref()))?;
        let mut ready = polled.iter().map(|fd| !fd.revents().is_empty());
        let ending = ready.next() == Some(true);
        Ok((ready.collect(), ending))
    }
}

impl Source {
    /// Adds what was just read, and returns what should be passed on now.
    fn take_piece(&mut self, fresh: &[u8]) -> Option<Piece> {
        self.unfinished.extend_from_slice(fresh);
        let tail = match fresh.iter().rev().position(|&byte| byte == b'\n') {
            _ if self.closed => Some(0),
            Some(tail) => Some(tail),
            None if self.unfinished.len() >= LONGEST_PIECE => Some(0),
            None => self
                .prompt_due
                .filter(|due| *due <= Instant::now())
                .map(|_| 0),
        };
        let piece = tail.map(|tail| {
            self.prompt_due = None;
            let rest = self.unfinished.split_off(self.unfinished.len() - tail);
            Piece {
                rank: self.rank,
                stream: self.stream,
                bytes: std::mem::replace(&mut self.unfinished, rest),
                last: self.closed,
            }
        });
        if self.may_prompt && !self.unfinished.is_empty() {
            self.prompt_due.get_or_insert(Instant::now() + PROMPT_DELAY);
        }
        piece
    }
}
