//! The PMI wire protocol, version 1: lines of `key=value` words on an inherited socket.
//!
//! Hydra and Slurm's `pmi2` plug-in both serve it, and it needs no library.

use std::io::{BufRead, BufReader, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::sockopt::socket_peercred;

use super::{Identity, Manager};
use crate::{Doing, Error, variables};

pub const SOCKET: &str = "PMI_FD";
pub const SIZE: &str = "PMI_SIZE";

pub struct Pmi {
    wire: Wire,
    identity: Identity,
    size: u32,
    mapping: Mapping,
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
        let peer = socket_peercred(&*socket).doing("use the launcher's socket in PMI_FD")?;
        fcntl_setfd(&*socket, FdFlags::CLOEXEC).doing("keep PMI_FD from child processes")?;

        let turn = Mutex::new(());
        let wire = Wire { socket, turn };
        wire.ask("init pmi_version=1 pmi_subversion=1", "cmd")?;
        let job_name = wire.ask("get_my_kvsname", "kvsname")?;
        let mapping = wire.get(&job_name, "PMI_process_mapping")?;
        let mapping = Mapping::parse(&mapping).ok_or_else(|| {
            Error::Launcher(format!("the launcher placed the ranks as {mapping:?}"))
        })?;
        let node = mapping.nodes().nth(rank as usize);
        let leader = mapping.nodes().position(|other| Some(other) == node);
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
        Ok(self.mapping.nodes().take(self.size as usize).collect())
    }

    fn share(&self, value: &str) -> Result<(), Error> {
        let Identity { job_name, rank, .. } = &self.identity;
        let put = format!("put kvsname={job_name} key=weft-{rank} value={value}");
        self.wire.ask(&put, "cmd")?;
        self.wire.ask("barrier_in", "cmd").map(drop)
    }

    fn fetch(&self, rank: u32) -> Result<String, Error> {
        self.wire
            .get(&self.identity.job_name, &format!("weft-{rank}"))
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
        let mut reader = BufReader::new(&*self.socket);
        reader
            .read_line(&mut reply)
            .doing("read from the launcher")?;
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

/// Blocks of (first node, nodes, ranks on each), which repeat until every rank is placed.
struct Mapping(Vec<[u32; 3]>);

impl Mapping {
    /// Reads text such as `(vector,(0,2,3),(2,1,1))`.
    fn parse(text: &str) -> Option<Self> {
        let blocks = text.strip_prefix("(vector,(")?.strip_suffix("))")?;
        let block = |text: &str| {
            let numbers: Option<Vec<u32>> = text.split(',').map(|n| n.parse().ok()).collect();
            <[u32; 3]>::try_from(numbers?).ok()
        };
        let blocks: Vec<_> = blocks.split("),(").map(block).collect::<Option<_>>()?;
        let places_a_rank = blocks
            .iter()
            .any(|&[_, nodes, ranks]| nodes > 0 && ranks > 0);
        places_a_rank.then_some(Self(blocks))
    }

    /// The node of rank 0, of rank 1, and so on without end.
    fn nodes(&self) -> impl Iterator<Item = u32> {
        self.0.iter().cycle().flat_map(|&[first, nodes, ranks]| {
            let nodes = (first..).take(nodes as usize);
            nodes.flat_map(move |node| std::iter::repeat_n(node, ranks as usize))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Mapping;

    fn nodes(text: &str) -> Option<Vec<u32>> {
        Some(Mapping::parse(text)?.nodes().take(7).collect())
    }

    #[test]
    fn mappings_expand_and_repeat() {
        assert_eq!(nodes("(vector,(0,2,1))").unwrap(), [0, 1, 0, 1, 0, 1, 0]);
        let uneven = nodes("(vector,(0,1,3),(1,2,1))");
        assert_eq!(uneven.unwrap(), [0, 0, 0, 1, 2, 0, 0]);
    }

    #[test]
    fn mappings_that_place_nothing_are_refused() {
        for text in ["", "(vector,())", "(vector,(0,0,4))", "(vector,(0,1))"] {
            assert_eq!(nodes(text), None, "{text}");
        }
    }
}
