//! The socket at which a node's ranks ask their launcher for things.
//!
//! It is a datagram socket with an abstract name: no file is left behind, it survives wrappers
//! that close descriptors, and it costs the launcher one descriptor however many ranks there are.
//! Anyone can write to such a name, so both ends check the user that the kernel reports.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrAny, SocketAddrUnix, SocketFlags, SocketType,
};
use rustix::process::{Pid, getuid};

use crate::roster::random;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const MAX_MESSAGE: usize = 4096;

/// What a rank asks of the desk.
#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    /// Answered by [`Answer::Welcome`] or [`Answer::Alone`].
    Join,
    /// End the job with this error code. Not answered.
    Abort(i32),
}

/// What the desk answers.
#[derive(Debug)]
pub enum Answer<File> {
    Welcome {
        roster: File,
        memory: File,
    },
    /// The rank is taken: the caller is a program that the rank started, and a job of its own.
    Alone,
    Refused(String),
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
    pub fn open() -> io::Result<Self> {
        let (socket, name) = bound_socket()?;
        Ok(Self { socket, name })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Takes the next request of this user's, without waiting for one.
    pub fn next_request(&self) -> io::Result<Option<(Caller, Request)>> {
        loop {
            let message = match receive(&self.socket, RecvFlags::DONTWAIT) {
                Err(Errno::AGAIN) => return Ok(None),
                message => message?,
            };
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
                Some(request) if version == VERSION => return Ok(Some((caller, request))),
                _ => {
                    let reason = format!("the launcher is Weft {VERSION}, the library {version}");
                    self.answer(&caller, Answer::Refused(reason))?;
                }
            }
        }
    }

    pub fn answer(&self, caller: &Caller, answer: Answer<BorrowedFd>) -> io::Result<()> {
        let (text, files) = match answer {
            Answer::Welcome { roster, memory } => ("welcome".into(), vec![roster, memory]),
            Answer::Alone => ("alone".into(), vec![]),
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
            Self::Abort(code) => format!("abort {code}"),
        }
    }

    fn decode(text: &str) -> Option<Self> {
        match text.split_once(' ').unwrap_or((text, "")) {
            ("join", "") => Some(Self::Join),
            ("abort", code) => code.parse().ok().map(Self::Abort),
            _ => None,
        }
    }
}

/// A rank's end.
pub(crate) struct Client {
    socket: OwnedFd,
    rank: u32,
}

impl Client {
    pub fn connect(desk: &str, rank: u32) -> io::Result<Self> {
        let (socket, _) = bound_socket()?;
        let address = SocketAddrUnix::new_abstract_name(desk.as_bytes())?;
        net::connect(&socket, &address)?;
        Ok(Self { socket, rank })
    }

    pub fn tell(&self, request: &Request) -> io::Result<()> {
        let text = format!("{VERSION} {} {}", self.rank, request.encode());
        retry_on_intr(|| net::send(&self.socket, text.as_bytes(), SendFlags::NOSIGNAL))?;
        Ok(())
    }

    /// Returns the answer and the process that gave it.
    pub fn ask(&self, request: &Request) -> io::Result<(Answer<OwnedFd>, Pid)> {
        self.tell(request)?;
        let message = receive(&self.socket, RecvFlags::empty())?;
        let text = String::from_utf8_lossy(&message.bytes);
        let answer = match text.split_once(' ').unwrap_or((&text, "")) {
            ("welcome", _) => {
                // The kernel drops the descriptors that the receiver has no room for.
                let [roster, memory] = message.files.try_into().map_err(|_| Errno::MFILE)?;
                Answer::Welcome { roster, memory }
            }
            ("alone", _) => Answer::Alone,
            (_, reason) => Answer::Refused(reason.into()),
        };
        Ok((answer, message.pid))
    }
}

fn bound_socket() -> io::Result<(OwnedFd, String)> {
    let flags = SocketFlags::CLOEXEC;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None)?;
    net::sockopt::set_socket_passcred(&socket, true)?;
    let name = format!("weft-{:016x}", u64::from_ne_bytes(random()?));
    let address = SocketAddrUnix::new_abstract_name(name.as_bytes())?;
    net::bind(&socket, &address)?;
    Ok((socket, name))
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
