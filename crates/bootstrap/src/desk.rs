//! The socket at which a node's ranks ask their launcher for things.
//!
//! It is a datagram socket with an abstract name: no file is left behind, it survives wrappers
//! that close descriptors, and it costs the launcher one descriptor however many ranks there are.
//! Anyone can write to such a name, so both ends check the user that the kernel reports.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Mutex;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrAny, SocketAddrUnix, SocketFlags, SocketType,
};
use rustix::process::{Pid, getuid};

use crate::{Doing, Error, random};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The longest address in hexadecimal, and the words around it.
const MAX_MESSAGE: usize = 2 * crate::MAX_ADDRESS + 96;

/// Known to all ranks of a job and to nobody else.
pub type Secret = [u8; 32];

/// What a rank asks of the desk.
#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    /// Answered by [`Answer::Welcome`] or [`Answer::Alone`].
    Join,
    /// Keep the caller's address. Answered with the job's [`Secret`] as [`Answer::Bytes`].
    Publish(Vec<u8>),
    /// Answered with this rank's address as [`Answer::Bytes`], once it has published one.
    Lookup(u32),
    /// End the job with this error code. Not answered.
    Abort(i32),
}

/// Which job a rank is of.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub name: u64,
    /// The port at which it was spawned, or nothing.
    pub parent_port: String,
}

/// What the desk answers.
#[derive(Debug)]
pub enum Answer<File> {
    Welcome {
        roster: File,
        memory: File,
        origin: Origin,
    },
    /// The rank is taken: the caller is a program that the rank started, and a job of its own.
    Alone,
    Bytes(Vec<u8>),
    Refused(String),
}

impl<File> Answer<File> {
    /// The error for an answer that the request did not call for.
    pub(crate) fn unexpected(self) -> Error {
        Error::Launcher(match self {
            Self::Refused(reason) => reason,
            _ => "the launcher answered another request".into(),
        })
    }
}

/// The sender of a request.
pub struct Caller {
    pub rank: u32,
    pub pid: Pid,
    address: SocketAddrAny,
}

/// The launcher's end.
pub struct Desk {
    socket: OwnedFd,
    name: String,
}

/// Makes the empty file that a node's ranks share.
pub fn node_memory() -> io::Result<OwnedFd> {
    Ok(memfd_create("weft-node", MemfdFlags::CLOEXEC)?)
}

impl Desk {
    /// Opens a desk under a name that nobody can guess.
    pub fn open() -> io::Result<Self> {
        Self::open_as(&random_name()?)
    }

    pub(crate) fn open_as(name: &str) -> io::Result<Self> {
        let (socket, name) = (bound_socket(name)?, name.into());
        Ok(Self { socket, name })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Takes the next request of this user's, without waiting for one.
    pub fn next_request(&self) -> io::Result<Option<(Caller, Request)>> {
        match self.take_request(RecvFlags::DONTWAIT) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            request => request.map(Some),
        }
    }

    pub(crate) fn await_request(&self) -> io::Result<(Caller, Request)> {
        self.take_request(RecvFlags::empty())
    }

    fn take_request(&self, flags: RecvFlags) -> io::Result<(Caller, Request)> {
        loop {
            let message = receive(&self.socket, flags)?;
            let text = String::from_utf8_lossy(&message.bytes);
            let mut words = text.splitn(3, ' ');
            let (version, rank) = (words.next(), words.next().and_then(|r| r.parse().ok()));
            let (Some(version), Some(rank), Some(address)) = (version, rank, message.address)
            else {
                continue;
            };
            let caller = Caller {
                rank,
                pid: message.pid,
                address,
            };
            match words.next().and_then(Request::decode) {
                Some(request) if version == VERSION => return Ok((caller, request)),
                _ => {
                    let reason = format!("the launcher is Weft {VERSION}, the library {version}");
                    self.answer(&caller, Answer::Refused(reason))?;
                }
            }
        }
    }

    pub fn answer(&self, caller: &Caller, answer: Answer<BorrowedFd>) -> io::Result<()> {
        let (text, files) = match answer {
            Answer::Welcome {
                roster,
                memory,
                origin,
            } => {
                let text = format!("welcome {} {}", origin.name, origin.parent_port);
                (text, vec![roster, memory])
            }
            Answer::Alone => ("alone".into(), vec![]),
            Answer::Bytes(bytes) => (format!("bytes {}", hex::encode(bytes)), vec![]),
            Answer::Refused(reason) => (format!("refused {reason}"), vec![]),
        };
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&files));
        let (data, flags) = ([IoSlice::new(text.as_bytes())], SendFlags::empty());
        let send = || net::sendmsg_addr(&self.socket, &caller.address, &data, &mut control, flags);
        match retry_on_intr(send) {
            // A caller that has died is noticed through its exit.
            Ok(_) | Err(Errno::CONNREFUSED) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

impl AsFd for Desk {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Request {
    fn encode(&self) -> String {
        match self {
            Self::Join => "join".into(),
            Self::Publish(address) => format!("publish {}", hex::encode(address)),
            Self::Lookup(rank) => format!("lookup {rank}"),
            Self::Abort(code) => format!("abort {code}"),
        }
    }

    fn decode(text: &str) -> Option<Self> {
        match text.split_once(' ').unwrap_or((text, "")) {
            ("join", "") => Some(Self::Join),
            ("publish", address) => hex::decode(address).ok().map(Self::Publish),
            ("lookup", rank) => rank.parse().ok().map(Self::Lookup),
            ("abort", code) => code.parse().ok().map(Self::Abort),
            _ => None,
        }
    }
}

/// A rank's end.
pub(crate) struct Client {
    socket: OwnedFd,
    rank: u32,
    /// Held from a request until its answer.
    turn: Mutex<()>,
}

impl Client {
    pub fn connect(desk: &str, rank: u32) -> io::Result<Self> {
        let socket = bound_socket(&random_name()?)?;
        let address = SocketAddrUnix::new_abstract_name(desk.as_bytes())?;
        net::connect(&socket, &address)?;
        let turn = Mutex::new(());
        Ok(Self { socket, rank, turn })
    }

    pub fn tell(&self, request: &Request) -> io::Result<()> {
        let text = format!("{VERSION} {} {}", self.rank, request.encode());
        retry_on_intr(|| net::send(&self.socket, text.as_bytes(), SendFlags::NOSIGNAL))?;
        Ok(())
    }

    /// Returns the answer and the process that gave it.
    pub fn ask(&self, request: &Request) -> Result<(Answer<OwnedFd>, Pid), Error> {
        let _turn = self.turn.lock();
        self.exchange(request).doing("talk to the launcher")
    }

    pub fn ask_for_bytes(&self, request: &Request) -> Result<Vec<u8>, Error> {
        match self.ask(request)?.0 {
            Answer::Bytes(bytes) => Ok(bytes),
            other => Err(other.unexpected()),
        }
    }

    fn exchange(&self, request: &Request) -> io::Result<(Answer<OwnedFd>, Pid)> {
        self.tell(request)?;
        let message = receive(&self.socket, RecvFlags::empty())?;
        let text = String::from_utf8_lossy(&message.bytes);
        let answer = match text.split_once(' ').unwrap_or((&text, "")) {
            ("welcome", origin) => {
                // The kernel drops the descriptors that the receiver has no room for.
                let [roster, memory] = message.files.try_into().map_err(|_| Errno::MFILE)?;
                let (name, parent_port) = origin.split_once(' ').unwrap_or_default();
                let origin = Origin {
                    name: name.parse().map_err(io::Error::other)?,
                    parent_port: parent_port.into(),
                };
                Answer::Welcome {
                    roster,
                    memory,
                    origin,
                }
            }
            ("alone", _) => Answer::Alone,
            ("bytes", bytes) => Answer::Bytes(hex::decode(bytes).map_err(io::Error::other)?),
            (_, reason) => Answer::Refused(reason.into()),
        };
        Ok((answer, message.pid))
    }
}

fn random_name() -> io::Result<String> {
    Ok(format!("weft-{:016x}", u64::from_ne_bytes(random()?)))
}

fn bound_socket(name: &str) -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None)?;
    net::sockopt::set_socket_passcred(&socket, true)?;
    let address = SocketAddrUnix::new_abstract_name(name.as_bytes())?;
    net::bind(&socket, &address)?;
    Ok(socket)
}

struct Message {
    bytes: Vec<u8>,
    files: Vec<OwnedFd>,
    pid: Pid,
    address: Option<SocketAddrAny>,
}

/// Receives the next message from a process of this user, and drops the others.
fn receive(socket: &OwnedFd, flags: RecvFlags) -> Result<Message, Errno> {
    loop {
        let mut bytes = vec![0; MAX_MESSAGE];
        let mut space =
            [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2), ScmCredentials(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = flags | RecvFlags::CMSG_CLOEXEC;
        let mut data = [IoSliceMut::new(&mut bytes)];
        let received = retry_on_intr(|| net::recvmsg(socket, &mut data, &mut control, flags))?;
        bytes.truncate(received.bytes);
        let (mut files, mut sender) = (Vec::new(), None);
        for item in control.drain() {
            match item {
                RecvAncillaryMessage::ScmRights(rights) => files.extend(rights),
                RecvAncillaryMessage::ScmCredentials(credentials) => sender = Some(credentials),
                _ => {}
            }
        }
        if let Some(sender) = sender.filter(|sender| sender.uid == getuid()) {
            return Ok(Message {
                bytes,
                files,
                pid: sender.pid,
                address: received.address,
            });
        }
    }
}
