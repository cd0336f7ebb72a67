//! The system calls on sockets. None of them blocks.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvFlags, SendAncillaryBuffer, SendFlags, SocketFlags, SocketType,
    sockopt,
};
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::Path;

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
/// From `linux/tcp.h`, since Linux 6.15.
const TCP_RTO_MAX_MS: i32 = 44;
/// What is longer than this is sent in pieces. The kernel attends to acknowledgements between
/// calls, which keeps less data in flight and so more of it in the caches.
const LONG: usize = 1 << 20;
const PIECE: usize = 260_000;

/// Makes a descriptor, raising the soft limit on their number if that is in the way.
fn with_descriptor(make: impl Fn() -> Result<OwnedFd, Errno>) -> Result<OwnedFd, Errno> {
    let made = make();
    if made.as_ref().err() != Some(&Errno::MFILE) {
        return made;
    }
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit)?;
    make()
}

fn new_socket(address: IpAddr) -> io::Result<OwnedFd> {
    let family = match address {
        IpAddr::V4(_) => AddressFamily::INET,
        IpAddr::V6(_) => AddressFamily::INET6,
    };
    let socket = with_descriptor(|| net::socket_with(family, SocketType::STREAM, FLAGS, None))?;
    // Bursts are batched here, where it is known when they end. Accepted sockets inherit this.
    sockopt::set_tcp_nodelay(&socket, true)?;
    Ok(socket)
}

/// Sets an option that is only an improvement, and that an old kernel may lack.
fn prefer(socket: impl AsFd, level: i32, option: i32, value: i32) {
    let (socket, len) = (socket.as_fd().as_raw_fd(), size_of::<i32>() as u32);
    // SAFETY: the kernel reads `len` bytes of `value`.
    unsafe { libc::setsockopt(socket, level, option, (&raw const value).cast(), len) };
}

/// Listens on a free port of `address`.
pub fn listen(address: IpAddr) -> io::Result<TcpListener> {
    let socket = new_socket(address)?;
    net::bind(&socket, &SocketAddr::new(address, 0))?;
    // The kernel cuts the backlog down to its own limit.
    net::listen(&socket, i32::MAX)?;
    Ok(socket.into())
}

pub fn accept(listener: &TcpListener) -> io::Result<TcpStream> {
    Ok(with_descriptor(|| net::accept_with(listener, FLAGS))?.into())
}

/// Begins to connect. The socket becomes writable when that has succeeded or failed.
pub fn dial(path: &Path) -> io::Result<TcpStream> {
    let socket = new_socket(path.remote.ip())?;
    if let Some(local) = path.local {
        // Lets connections to different peers share a port, of which a node has too few.
        prefer(&socket, libc::IPPROTO_IP, libc::IP_BIND_ADDRESS_NO_PORT, 1);
        net::bind(&socket, &SocketAddr::new(local, 0))?;
    }
    match net::connect(&socket, &path.remote) {
        Ok(()) | Err(Errno::INPROGRESS) => Ok(socket.into()),
        Err(error) => Err(error.into()),
    }
}

/// Has the kernel keep asking the peer's kernel for signs of life, for [`is_cut`].
///
/// `TCP_USER_TIMEOUT` would not do: it also ends a connection whose peer computes and does not read.
pub fn keep_probing(socket: &TcpStream, timeout: Duration) -> io::Result<()> {
    let part = |divisor: u32| Duration::from_secs((timeout / divisor).as_secs().clamp(1, 120));
    sockopt::set_tcp_keepidle(socket, part(4))?;
    sockopt::set_tcp_keepintvl(socket, part(8))?;
    // The most that the kernel allows, since the verdict is not left to it.
    sockopt::set_tcp_keepcnt(socket, 127)?;
    sockopt::set_socket_keepalive(socket, true)?;
    let longest_pause = part(8).as_millis() as i32;
    prefer(socket, libc::IPPROTO_TCP, TCP_RTO_MAX_MS, longest_pause);
    Ok(())
}

/// Whether the peer's kernel was asked repeatedly, and has sent nothing for `timeout`.
pub fn is_cut(socket: &TcpStream, timeout: Duration) -> bool {
    // SAFETY: zeros are a valid `tcp_info`, and the kernel writes at most `len` bytes of it.
    let info = unsafe {
        let mut info: libc::tcp_info = std::mem::zeroed();
        let mut len = size_of_val(&info) as u32;
        let (socket, out) = (socket.as_raw_fd(), (&raw mut info).cast());
        libc::getsockopt(socket, libc::IPPROTO_TCP, libc::TCP_INFO, out, &mut len);
        info
    };
    let silence = info.tcpi_last_ack_recv.min(info.tcpi_last_data_recv);
    let unanswered = info.tcpi_retransmits.max(info.tcpi_probes);
    unanswered >= 2 && Duration::from_millis(silence.into()) >= timeout
}

/// Ends the output. True once the peer's kernel has acknowledged all of it, or has reset.
pub fn wind_down(socket: &TcpStream) -> bool {
    let mut unacknowledged: libc::c_int = 0;
    // SAFETY: the kernel writes one integer.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut unacknowledged) };
    net::shutdown(socket, net::Shutdown::Write).is_err() || unacknowledged == 0
}

/// Sends from `first` and then `second`, and says how much the kernel took.
#[inline]
pub fn send(socket: &TcpStream, mut first: &[u8], mut second: &[u8]) -> io::Result<usize> {
    let mut total = 0;
    while second.len() > LONG {
        let (piece, rest) = second.split_at(PIECE);
        let sent = send_once(socket, first, piece)?;
        total += sent;
        if sent < first.len() + PIECE {
            return Ok(total);
        }
        (first, second) = (&[], rest);
    }
    Ok(total + send_once(socket, first, second)?)
}

fn send_once(socket: &TcpStream, first: &[u8], second: &[u8]) -> io::Result<usize> {
    // SIGPIPE is the program's own.
    let flags = SendFlags::NOSIGNAL;
    let sent = if second.is_empty() {
        net::send(socket, first, flags)
    } else {
        let parts = [IoSlice::new(first), IoSlice::new(second)];
        net::sendmsg(socket, &parts, &mut SendAncillaryBuffer::default(), flags)
    };
    match sent {
        Err(Errno::AGAIN) => Ok(0),
        sent => Ok(sent?),
    }
}

/// Says how much of `room` was filled. The end of the stream is an error.
pub fn receive(socket: &TcpStream, room: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
    match net::recv(socket, room, RecvFlags::empty()) {
        Ok((_, 0)) => Err(io::Error::new(
            io::ErrorKind::UnexpectedEof,
            "the other end closed the connection",
        )),
        Ok((_, len)) => Ok(len),
        Err(Errno::AGAIN) => Ok(0),
        Err(error) => Err(error.into()),
    }
}
