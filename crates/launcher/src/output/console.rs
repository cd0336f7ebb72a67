//! Writes the ranks' output to mpiexec's own, so that no two ranks share a line.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use crate::protocol::{Piece, Stream};

/// How much output of other ranks may wait for an unfinished line before that is broken off.
const MOST_HELD: usize = 16 << 20;

pub struct Console {
    /// One if stdout and stderr are the same file, else two.
    files: Vec<File>,
}

/// One destination, and the state of its last line.
struct File {
    descriptor: Box<dyn AsFd + Send>,
    tag: bool,
    /// How long other ranks wait for an unfinished line.
    patience: Duration,
    /// The rank that wrote the last line, if it has no end yet.
    unfinished: Option<u32>,
    /// Whether that rank can still finish it, so that the others should wait.
    reserved: bool,
    held: VecDeque<(Instant, Piece)>,
    held_bytes: usize,
    failed: bool,
}

impl Console {
    pub fn new(tag: bool) -> Self {
        let identity = |stat: rustix::fs::Stat| (stat.st_dev, stat.st_ino);
        let out = rustix::fs::fstat(io::stdout()).map(identity);
        let mut files = vec![File::new(io::stdout(), tag)];
        if out != rustix::fs::fstat(io::stderr()).map(identity) {
            files.push(File::new(io::stderr(), tag));
        }
        Self { files }
    }

    /// Writes pieces until every sender has gone.
    pub fn run(mut self, pieces: Receiver<Piece>, on_error: impl Fn(io::Error)) {
        let mut open = true;
        while open {
            let patience = self.files.iter().filter_map(File::patience_left).min();
            match pieces.recv_timeout(patience.unwrap_or(Duration::MAX)) {
                Ok(piece) => {
                    let is_error = piece.stream == Stream::Error;
                    let index = if is_error { self.files.len() - 1 } else { 0 };
                    self.files[index].hold(piece);
                }
                Err(error) => open = error == RecvTimeoutError::Timeout,
            }
            for file in &mut self.files {
                while let Some(piece) = file.next_piece(open) {
                    file.write(piece).unwrap_or_else(&on_error);
                }
            }
        }
    }
}

impl File {
    fn new(descriptor: impl AsFd + IsTerminal + Send + 'static, tag: bool) -> Self {
        Self {
            patience: Duration::from_secs(if descriptor.is_terminal() { 1 } else { 10 }),
            descriptor: Box::new(descriptor),
            tag,
            unfinished: None,
            reserved: false,
            held: VecDeque::new(),
            held_bytes: 0,
            failed: false,
        }
    }

    fn hold(&mut self, piece: Piece) {
        self.held_bytes += piece.bytes.len();
        self.held.push_back((Instant::now(), piece));
    }

    fn patience_left(&self) -> Option<Duration> {
        let (since, _) = self.held.front()?;
        Some(self.patience.saturating_sub(since.elapsed()))
    }

    /// The oldest piece that need not wait any longer.
    fn next_piece(&mut self, may_wait: bool) -> Option<Piece> {
        let patient = may_wait && self.held_bytes < MOST_HELD && !self.patience_left()?.is_zero();
        let continues = |(_, piece): &(_, Piece)| Some(piece.rank) == self.unfinished;
        let continuation = self.reserved.then(|| self.held.iter().position(continues));
        let index = match continuation {
            Some(Some(index)) => index,
            Some(None) if patient => return None,
            _ => 0,
        };
        let (_, piece) = self.held.remove(index)?;
        self.held_bytes -= piece.bytes.len();
        Some(piece)
    }

    fn write(&mut self, piece: Piece) -> io::Result<()> {
        let continues = self.unfinished == Some(piece.rank);
        let Some(&last_byte) = piece.bytes.last() else {
            self.reserved &= !continues;
            return Ok(());
        };
        let mut text = Vec::with_capacity(piece.bytes.len() + 1);
        if self.unfinished.is_some() && !continues {
            text.push(b'\n');
        }
        if self.tag {
            let tag = format!("[{}] ", piece.rank);
            for (index, line) in piece.bytes.split_inclusive(|&b| b == b'\n').enumerate() {
                if index > 0 || !continues {
                    text.extend_from_slice(tag.as_bytes());
                }
                text.extend_from_slice(line);
            }
        } else {
            text.extend_from_slice(&piece.bytes);
        }
        self.unfinished = (last_byte != b'\n').then_some(piece.rank);
        self.reserved = self.unfinished.is_some() && !piece.last;
        self.write_all(&text)
    }

    /// Reports only the first failure, and drops what follows it.
    fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() && !self.failed {
            match rustix::io::write(&self.descriptor, bytes) {
                Ok(written) => bytes = &bytes[written..],
                // Whoever shares the descriptor may have made it non-blocking.
                Err(Errno::AGAIN | Errno::INTR) => {
                    let _ = poll(&mut [PollFd::new(&self.descriptor, PollFlags::OUT)], None);
                }
                Err(error) => {
                    self.failed = true;
                    return Err(error.into());
                }
            }
        }
        Ok(())
    }
}
