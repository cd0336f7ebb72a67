//! The PMI wire protocol, version 1: lines of `key=value` words on an inherited socket.
//!
//! Hydra and Slurm's `pmi2` plug-in both serve it, and it needs no library.

use std::io::{BufRead, BufReader, Read, Write};
use std::iter::repeat_n;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::sockopt::socket_peercred;

use super::{Identity, Manager, number_nodes};
use crate::{Doing, Error, variables};

pub const SOCKET: &str = "PMI_FD";
pub const SIZE: &str = "PMI_SIZE";

/// Launchers limit a message to 1,024 characters, so a longer value goes under several keys.
const PIECE: usize = 768;
/// Ends each piece of a value but the last.
const MORE: &str = "+";
/// An address in hexadecimal, and what travels with it.
const LONGEST_VALUE: usize = 4 * crate::MAX_ADDRESS;
const LONGEST_REPLY: u64 = 64 << 10;

pub struct Pmi {
    wire: Wire,
    identity: Identity,
    size: u32,
    mapping: String,
}

struct Wire {
    /// Never closed: the launcher takes that for the rank's death.
    socket: ManuallyDrop<UnixStream>,
    /// Held from a request until its reply.
    turn: Mutex<()>,
}

impl Pmi {
    pub fn connect() -> Result<Self, Error> {
        let (rank, size): (u32, u32) = (variables::number("PMI_RANK")?, variables::number(SIZE)?);
        let descriptor: u16 = variables::number(SOCKET)?;
        // SAFETY: the launcher opened this for the MPI library. If it is not open after all, the
        // next call fails, and it is never closed.
        let socket = ManuallyDrop::new(unsafe { UnixStream::from_raw_fd(RawFd::from(descriptor)) });
        Self::over(socket, rank, size)
    }

    fn over(socket: ManuallyDrop<UnixStream>, rank: u32, size: u32) -> Result<Self, Error> {
        let peer = socket_peercred(&*socket).doing("use the launcher's socket in PMI_FD")?;
        fcntl_setfd(&*socket, FdFlags::CLOEXEC).doing("keep PMI_FD from child processes")?;

        let turn = Mutex::new(());
        let wire = Wire { socket, turn };
        wire.ask("init pmi_version=1 pmi_subversion=1", "cmd")?;
        let job_name = wire.ask("get_my_kvsname", "kvsname")?;
        let mapping = wire.get(&job_name, "PMI_process_mapping")?;
        let nodes = expand(&mapping, size as usize).ok_or_else(|| {
            Error::Launcher(format!("the launcher placed the ranks as {mapping:?}"))
        })?;
        let node = nodes.get(rank as usize);
        let leader = nodes.iter().position(|other| Some(other) == node);
        // Both are -1 when the launcher has no opinion.
        let app_number = wire.ask("get_appnum", "appnum")?.parse();
        let universe_size = wire.ask("get_universe_size", "size")?.parse();
        let identity = Identity {
            job_name,
            rank,
            leader: leader.map_or(rank, |leader| leader as u32),
            app_number: app_number.unwrap_or(0),
            universe_size: universe_size.unwrap_or(size),
            launcher_pid: Some(peer.pid.as_raw_pid() as u32),
        };
        Ok(Self {
            wire,
            identity,
            size,
            mapping,
        })
    }
}

impl Manager for Pmi {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn nodes(&self) -> Result<Vec<u32>, Error> {
        // Not kept from `connect`, so that a rank's memory does not grow with the job.
        let nodes = expand(&self.mapping, self.size as usize);
        Ok(number_nodes(nodes.expect("checked by connect")))
    }

    fn share(&self, value: &str) -> Result<(), Error> {
        let Identity { job_name, rank, .. } = &self.identity;
        for (number, start) in (0..value.len()).step_by(PIECE).enumerate() {
            let (piece, rest) = value[start..].split_at(PIECE.min(value.len() - start));
            let more = if rest.is_empty() { "" } else { MORE };
            let put =
                format!("put kvsname={job_name} key=weft-{rank}-{number} value={piece}{more}");
            self.wire.ask(&put, "cmd")?;
        }
        self.wire.ask("barrier_in", "cmd").map(drop)
    }

    fn fetch(&self, rank: u32) -> Result<String, Error> {
        let mut value = String::new();
        while value.len() < LONGEST_VALUE {
            let key = format!("weft-{rank}-{}", value.len() / PIECE);
            let piece = self.wire.get(&self.identity.job_name, &key)?;
            match piece.strip_suffix(MORE) {
                Some(whole) if whole.len() == PIECE => value += whole,
                _ => return Ok(value + &piece),
            }
        }
        Err(Error::Launcher(format!(
            "the launcher's address for rank {rank} is longer than {LONGEST_VALUE} characters"
        )))
    }

    fn abort(&self, status: u8) {
        // Out of turn, because another thread may be waiting for a reply that never comes.
        let _ = self.wire.send(&format!("abort exitcode={status}"));
    }

    fn finalize(&self) {
        let _ = self.wire.ask("finalize", "cmd");
    }
}

impl Wire {
    fn send(&self, command: &str) -> Result<(), Error> {
        let line = format!("cmd={command}\n");
        (&*self.socket)
            .write_all(line.as_bytes())
            .doing("write to the launcher")
    }

    /// Sends a command and returns one field of its reply.
    fn ask(&self, command: &str, wanted: &str) -> Result<String, Error> {
        let _turn = self.turn.lock();
        self.send(command)?;
        let mut reply = String::new();
        // The launcher sends nothing after the reply, so the buffer can be dropped.
        let mut reader = BufReader::new(&*self.socket).take(LONGEST_REPLY);
        reader
            .read_line(&mut reply)
            .doing("read from the launcher")?;
        if reader.limit() == 0 {
            let cause = format!("the launcher's reply is longer than {LONGEST_REPLY} bytes");
            return Err(Error::Launcher(cause));
        }
        let mut fields = reply
            .split_whitespace()
            .filter_map(|word| word.split_once('='));
        let failed = fields.clone().any(|(key, code)| key == "rc" && code != "0");
        match fields.find(|(key, _)| *key == wanted) {
            Some((_, value)) if !failed => Ok(value.into()),
            _ => {
                // Without the value, which may hold the job's secret.
                let request = command.split(" value=").next().unwrap_or_default();
                let reply = reply.trim_end();
                Err(Error::Launcher(format!(
                    "the launcher answered {request:?} with {reply:?}"
                )))
            }
        }
    }

    fn get(&self, job_name: &str, key: &str) -> Result<String, Error> {
        self.ask(&format!("get kvsname={job_name} key={key}"), "value")
    }
}

/// The node of each of `size` ranks, from text such as `(vector,(0,2,3),[2,3]x2)`.
///
/// A block is `(first node, nodes, ranks on each)` or one node's number. `[...]xN` repeats blocks,
/// and the whole repeats until every rank is placed.
fn expand(mapping: &str, size: usize) -> Option<Vec<u32>> {
    let mut rest = mapping.strip_prefix("(vector,")?.strip_suffix(')')?;
    let (mut nodes, mut group_start) = (Vec::new(), 0);
    let take_number = |rest: &mut &str, before: &str| {
        let text = rest.strip_prefix(before)?;
        let digits = text
            .find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len());
        *rest = &text[digits..];
        text[..digits].parse::<u32>().ok()
    };
    while !rest.is_empty() && nodes.len() < size {
        let room = size - nodes.len();
        if let Some(after) = rest.strip_prefix('[') {
            (rest, group_start) = (after, nodes.len());
        } else if rest.starts_with(']') {
            let group = nodes[group_start..].to_vec();
            let more = take_number(&mut rest, "]x")?.checked_sub(1)? as usize * group.len();
            nodes.extend(group.iter().cycle().take(more.min(room)));
        } else if rest.starts_with('(') {
            let [first, count, each] = ["(", ",", ","].map(|sign| take_number(&mut rest, sign));
            let (block, each) = (first?..first?.checked_add(count?)?, each? as usize);
            let block = block.take(room).flat_map(|node| repeat_n(node, each));
            nodes.extend(block.take(room));
            rest = rest.strip_prefix(')')?;
        } else {
            nodes.push(take_number(&mut rest, "")?);
        }
        rest = rest.trim_start_matches(',');
    }
    (!nodes.is_empty()).then(|| nodes.into_iter().cycle().take(size).collect())
}

#[cfg(test)]
mod tests;
