//! The bytes on a link.
//!
//! Downwards they are messages behind their length. Upwards they are short lines of text, because
//! srun merges its nodes' output by lines of up to 1024 bytes, and login scripts print things too.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::HEARTBEAT;
use crate::protocol::{Event, Order, Piece};

const MARK: &str = "@weft ";
const BYTES_PER_LINE: usize = 720;

/// The first message down. The [`Plan`](crate::plan::Plan) is the second.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    /// The agent's node, or `None` if it is the one that Slurm says.
    pub node: Option<u32>,
    pub directory: OsString,
    pub environment: Vec<(OsString, OsString)>,
    /// How long either end may be silent.
    pub host_timeout: Duration,
}

#[derive(Serialize, Deserialize)]
pub enum Down {
    Order(Order),
    /// For the reading rank's standard input. Empty at its end.
    Input(Vec<u8>),
    Heartbeat,
    /// All agents of the link have finished and may exit. Were one to exit before the others,
    /// srun would keep the input for it until its buffers were full, and then stall.
    Goodbye,
}

#[derive(Serialize, Deserialize)]
pub enum Up {
    Event(Event),
    Output(Piece),
    /// The last [`Down::Input`] has been passed on.
    InputTaken,
    Heartbeat,
}

pub fn write_down(link: &mut impl Write, message: &impl Serialize) -> Result<()> {
    let bytes = postcard::to_stdvec(message)?;
    let len = u32::try_from(bytes.len())?.to_le_bytes();
    Ok(link.write_all(&[&len[..], &bytes].concat())?)
}

pub fn read_down<Message: DeserializeOwned>(link: &mut impl Read) -> Result<Message> {
    let (mut len, mut bytes) = ([0; 4], Vec::new());
    link.read_exact(&mut len)?;
    link.take(u32::from_le_bytes(len).into())
        .read_to_end(&mut bytes)?;
    Ok(postcard::from_bytes(&bytes)?)
}

/// Writes lines of `@weft NODE + BASE64`, with a full stop for the plus in the last.
pub fn write_up(node: u32, message: &Up) -> Result<()> {
    let bytes = postcard::to_stdvec(message)?;
    let (mut chunks, mut text) = (bytes.chunks(BYTES_PER_LINE).peekable(), String::new());
    while let Some(chunk) = chunks.next() {
        let sign = if chunks.peek().is_some() { '+' } else { '.' };
        text += &format!("{MARK}{node} {sign} {}\n", BASE64_STANDARD.encode(chunk));
    }
    // One call holds stdout's lock, so the messages of two threads do not mix.
    Ok(io::stdout().write_all(text.as_bytes())?)
}

/// A line of an upward message.
pub struct Fragment {
    pub node: usize,
    pub is_last: bool,
    pub bytes: Vec<u8>,
}

impl Fragment {
    /// `None` for a line that is not an agent's.
    pub fn parse(line: &str) -> Option<Self> {
        let mut words = line.rsplit_once(MARK)?.1.split_whitespace();
        Some(Self {
            node: words.next()?.parse().ok()?,
            is_last: words.next()? == ".",
            bytes: BASE64_STANDARD.decode(words.next()?).ok()?,
        })
    }
}

/// Reads from a link and measures how long it has waited. Time spent elsewhere or suspended
/// does not count, since the other end may not have been able to speak then.
pub struct Listener<Link> {
    link: Link,
    pub waited: Duration,
}

impl<Link: AsFd> Listener<Link> {
    pub fn new(link: Link) -> Self {
        let waited = Duration::ZERO;
        Self { link, waited }
    }
}

/// Fails with `TimedOut` after a heartbeat of silence.
impl<Link: AsFd> Read for Listener<Link> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (start, timeout) = (Instant::now(), Timespec::try_from(HEARTBEAT).ok());
        let ready = poll(
            &mut [PollFd::new(&self.link, PollFlags::IN)],
            timeout.as_ref(),
        )?;
        self.waited += start.elapsed().min(HEARTBEAT);
        match ready {
            0 => Err(io::ErrorKind::TimedOut.into()),
            _ => Ok(rustix::io::read(&self.link, buffer)?),
        }
    }
}
