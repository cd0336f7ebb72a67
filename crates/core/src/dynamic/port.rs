//! Ports, and connecting through them or over a socket (MPI 5.0, 11.9 and 11.10).

use std::fmt;
use std::io;
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::str::FromStr;
use std::time::{Duration, Instant};

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use bytemuck::{Pod, Zeroable, bytes_of};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};

use super::Contact;
use crate::p2p::Visit;
use crate::request::{Phase, Role};
use crate::{Bridge, Comm, Context, Engine, Error, ErrorClass, Result, error};

const PREFIX: &str = "weft:";

/// A port. As text it has 245 bytes, none of which needs quoting. Whoever has it can connect.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct PortName {
    owner: Contact,
    number: u32,
}

impl fmt::Display for PortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}", BASE64.encode(bytes_of(self)))
    }
}

impl FromStr for PortName {
    type Err = Error;

    /// Names often pass through files and Fortran, which leave blanks around them.
    fn from_str(text: &str) -> Result<Self> {
        let code = text.trim().strip_prefix(PREFIX);
        let bytes = code.and_then(|code| BASE64.decode(code).ok());
        let port = bytes.and_then(|bytes| bytemuck::try_pod_read_unaligned(&bytes).ok());
        port.ok_or_else(|| error!(Port, "port_name = {text:.40?} is not from MPI_Open_port"))
    }
}

fn not_open() -> Error {
    error!(Port, "port_name is not a port that this process has open")
}

impl Engine {
    pub fn open_port(&self) -> PortName {
        PortName {
            owner: self.contact(),
            number: self.open_numbered_port(),
        }
    }

    fn own_number(&self, port: PortName) -> Result<u32> {
        let is_own = port.owner.name == self.name_of(self.me());
        is_own.then_some(port.number).ok_or_else(not_open)
    }

    /// Clients that wait at the port, or come later, are refused.
    pub fn close_port(&self, port: PortName) -> Result<()> {
        let was_open = self.close_numbered_port(self.own_number(port)?);
        was_open.then_some(()).ok_or_else(not_open)
    }

    /// Waits for a client. `fault` says why to stop waiting, once there is a reason.
    pub(super) async fn await_client(
        self: &Rc<Self>,
        port: PortName,
        fault: impl Fn() -> Option<Error>,
    ) -> Result<Bridge<'_>> {
        let visit = self.admit(self.own_number(port)?, || fault().is_some());
        let visit = visit
            .await
            .ok_or_else(|| fault().unwrap_or_else(not_open))?;
        Ok(Bridge::to(self, visit.peer, visit.context))
    }
}

/// Gives an error once `timeout` has passed.
fn expiry(timeout: Option<Duration>) -> impl Fn() -> Option<Error> {
    let start = Instant::now();
    move || {
        let seconds = timeout.filter(|&it| start.elapsed() >= it)?.as_secs_f64();
        Some(error!(
            Port,
            "the other side did not come within {seconds} s"
        ))
    }
}

/// What the root of an accept or a connect gives: the port, and how long to wait at it.
pub type Appointment = Result<(PortName, Option<Duration>)>;

impl Comm {
    /// `MPI_Comm_accept`. Only the root calls `appointment`.
    pub async fn accept(
        self: &Rc<Self>,
        root: u32,
        appointment: impl FnOnce() -> Appointment,
    ) -> Result<Rc<Self>> {
        let bridge = async || {
            let (port, timeout) = appointment()?;
            self.engine().await_client(port, expiry(timeout)).await
        };
        self.face_other_group(root, ErrorClass::Port, bridge).await
    }

    /// `MPI_Comm_connect`. Only the root calls `appointment`.
    pub async fn connect(
        self: &Rc<Self>,
        root: u32,
        appointment: impl FnOnce() -> Appointment,
    ) -> Result<Rc<Self>> {
        let engine = self.engine();
        let bridge = async || {
            let (port, timeout) = appointment()?;
            let visit = Visit {
                peer: engine.strangers.learn(&{ port.owner }),
                context: self.fresh_context(),
            };
            if self.group().contains(visit.peer) {
                return Err(error!(Port, "port_name belongs to a member of comm"));
            }
            if engine.is_stranger(visit.peer) {
                engine.contact();
            }
            let expired = expiry(timeout);
            match engine
                .knock(visit, port.number, || expired().is_some())
                .await
            {
                Ok(Some(true)) => Ok(Bridge::to(engine, visit.peer, visit.context)),
                Ok(_) => Err(expired().unwrap_or_else(|| error!(Port, "the port is closed"))),
                Err(loss) => Err(error!(Port, "the port does not answer: {loss}")),
            }
        };
        self.face_other_group(root, ErrorClass::Port, bridge).await
    }

    /// `MPI_Comm_join`, on a communicator of this process alone.
    pub async fn join(self: &Rc<Self>, socket: BorrowedFd<'_>) -> Result<Rc<Self>> {
        let engine = self.engine();
        let bridge = async || {
            let ours = Hello {
                magic: Hello::MAGIC,
                context: self.fresh_context().0,
                contact: engine.contact(),
            };
            let theirs = ours.trade(engine, socket).await;
            let theirs = theirs.map_err(|cause| error!(Arg, "cannot join over fd: {cause}"))?;
            let peer = engine.strangers.learn(&theirs.contact);
            let context = Context(ours.context.min(theirs.context));
            Ok(Bridge::to(engine, peer, context))
        };
        self.face_other_group(0, ErrorClass::Other, bridge).await
    }

    /// The waiting of `MPI_Comm_disconnect`: for all members, and for every message under way.
    pub fn disconnect(&self) -> Result<()> {
        let engine = self.engine();
        engine.wait_until(|| {
            !engine
                .exchange
                .borrow()
                .requests
                .live()
                .any(|(_, request)| {
                    matches!(request.role, Role::Send(_) | Role::Receive)
                        && matches!(
                            request.phase,
                            Phase::Waiting | Phase::Offered | Phase::Moving
                        )
                        && request.abandoned
                        && request.envelope.context == self.context().0
                })
        });
        self.run_collective(async |turn| turn.barrier().await)?;
        engine.exchange.borrow_mut().routes.flush_networks();
        Ok(())
    }
}

/// What each end of a join writes to the socket.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Hello {
    magic: u64,
    context: u64,
    contact: Contact,
}

impl Hello {
    const MAGIC: u64 = u64::from_be_bytes(*b"WeftJoin");

    /// Reads exactly the other end's bytes, and never blocks, whatever the socket's mode.
    async fn trade(self, engine: &Engine, socket: BorrowedFd<'_>) -> io::Result<Self> {
        let mut theirs = Self::zeroed();
        let (mut unsent, mut unread) = (bytes_of(&self), bytemuck::bytes_of_mut(&mut theirs));
        let mut step = || {
            if !unsent.is_empty() {
                let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
                unsent = &unsent[rustix::net::send(socket, unsent, flags)?..];
                return Ok(false);
            }
            match rustix::net::recv(socket, &mut *unread, RecvFlags::DONTWAIT)?.0 {
                0 => return Err(Errno::CONNRESET),
                len => unread = &mut std::mem::take(&mut unread)[len..],
            }
            Ok(unread.is_empty())
        };
        let mut outcome = Ok(false);
        let is_over = || {
            outcome = step();
            !matches!(outcome, Ok(false) | Err(Errno::AGAIN | Errno::INTR))
        };
        engine.until(is_over).await;
        outcome?;
        if theirs.magic != Self::MAGIC {
            return Err(io::Error::other("the other end is not in MPI_Comm_join"));
        }
        Ok(theirs)
    }
}
