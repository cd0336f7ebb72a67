//! How the two ends of a new connection prove that they know a secret, and agree to use it.
//!
//! 1. The caller sends a [`Greeting`], and the other end answers with its own.
//! 2. The caller confirms. Each end has now signed a number that the other chose at random, with
//!    the secret of the one that is called, which within a job is the job's. So neither the secret
//!    nor anything that can be replayed has been sent.
//! 3. The lower name has the last word: if it is not the caller, it adds one byte. It gives that
//!    word on one connection only, so two ranks that call each other at once agree on which to keep.

#[cfg(test)]
mod fuzz;

use std::io::{self, ErrorKind};
use std::net::TcpStream;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable, bytes_of};
use hmac_sha256::HMAC;
use rustix::rand::{GetRandomFlags, getrandom};
use weft_transport::Process;

use crate::queue::{Queue, Spares};
use crate::{Register, socket};

/// As a number, so that it also tells a different byte order.
const MAGIC: u64 = u64::from_be_bytes(*b"Weft tcp");

type Nonce = [u8; 16];
type Proof = [u8; 32];

/// What a rank shows of itself.
#[derive(Clone)]
pub struct Identity {
    pub process: Process,
    pub secret: [u8; 32],
    /// Ranks talk only to their own version. The first 24 bytes count.
    pub version: &'static str,
}

/// An identity, and the names that go with it.
pub struct Credentials {
    pub identity: Identity,
    pub register: Arc<dyn Register>,
}

/// Every version keeps this layout, so that it can name another.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Greeting {
    magic: u64,
    version: [u8; 24],
    from: u64,
    to: u64,
    nonce: Nonce,
    proof: Proof,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Awaiting {
    Connection,
    Call,
    Answer,
    Confirmation,
    LastWord,
}

pub struct Handshake {
    pub socket: TcpStream,
    /// None until a caller has shown who it is.
    pub peer: Option<Process>,
    awaiting: Awaiting,
    secret: [u8; 32],
    nonce: Nonce,
    received: Queue,
}

fn refuse<T>(why: impl Into<String>) -> io::Result<T> {
    Err(io::Error::new(ErrorKind::InvalidData, why.into()))
}

impl Credentials {
    fn name(&self) -> u64 {
        self.register.name_of(self.identity.process)
    }

    fn padded_version(&self) -> [u8; 24] {
        let version = self.identity.version.as_bytes();
        std::array::from_fn(|index| version.get(index).copied().unwrap_or(0))
    }
}

impl Greeting {
    fn signed_part(&self) -> &[u8] {
        &bytes_of(self)[..std::mem::offset_of!(Self, proof)]
    }
}

impl Handshake {
    /// `peer` is the rank that is being called, or none for an accepted connection.
    pub fn new(socket: TcpStream, me: &Credentials, peer: Option<Process>) -> io::Result<Self> {
        let mut nonce = Nonce::default();
        getrandom(&mut nonce, GetRandomFlags::empty())?;
        Ok(Self {
            socket,
            peer,
            awaiting: peer.map_or(Awaiting::Call, |_| Awaiting::Connection),
            secret: peer.map_or(me.identity.secret, |peer| me.register.secret_of(peer)),
            nonce,
            received: Queue::default(),
        })
    }

    /// Whether it waits for the socket to become writable, rather than readable.
    pub fn is_connecting(&self) -> bool {
        self.awaiting == Awaiting::Connection
    }

    /// Takes a step, once the socket is ready. True if the connection is now the pair's own; the
    /// caller must then drop every other handshake with that peer.
    pub fn advance(&mut self, me: &Credentials) -> io::Result<bool> {
        let expected = match self.awaiting {
            Awaiting::Connection => return self.call(me).map(|()| false),
            Awaiting::Call | Awaiting::Answer => size_of::<Greeting>(),
            Awaiting::Confirmation => size_of::<Proof>(),
            Awaiting::LastWord => 1,
        };
        // No more than the step's own bytes, since frames may follow them.
        let missing = expected - self.received.len();
        let room = self.received.room(missing, &mut Spares::default());
        let len = socket::receive(&self.socket, room)?;
        // SAFETY: the kernel wrote them.
        unsafe { self.received.grow(len) };
        if len < missing {
            return Ok(false);
        }
        let received = std::mem::take(&mut self.received);
        let bytes = received.bytes();
        match self.awaiting {
            Awaiting::Call => self.answer(me, bytemuck::pod_read_unaligned(bytes)),
            Awaiting::Answer => self.confirm(me, bytemuck::pod_read_unaligned(bytes)),
            Awaiting::Confirmation => self.conclude(me, bytemuck::pod_read_unaligned(bytes)),
            Awaiting::Connection | Awaiting::LastWord => Ok(true),
        }
    }

    /// Signs `text` for one step of the handshake, in answer to `challenge`.
    fn signature(&self, step: Awaiting, challenge: &Nonce, text: &[u8]) -> HMAC {
        let mut signature = HMAC::new(self.secret);
        signature.update([step as u8]);
        signature.update(challenge);
        signature.update(text);
        signature
    }

    /// Checks the greeting that is awaited.
    fn check(&self, me: &Credentials, greeting: &Greeting, challenge: &Nonce) -> io::Result<()> {
        let signature = self.signature(self.awaiting, challenge, greeting.signed_part());
        if greeting.magic != MAGIC || !signature.finalize_verify(&greeting.proof) {
            return refuse("what answers there is not of this job");
        }
        if greeting.to != me.name() {
            return refuse("it answered another rank");
        }
        Ok(())
    }

    fn call(&mut self, me: &Credentials) -> io::Result<()> {
        self.socket.take_error()?.map_or(Ok(()), Err)?;
        self.awaiting = Awaiting::Answer;
        self.greet(me, Awaiting::Call, &Nonce::default())
    }

    fn answer(&mut self, me: &Credentials, call: Greeting) -> io::Result<bool> {
        self.check(me, &call, &Nonce::default())?;
        self.peer = Some(me.register.process_named(call.from));
        self.awaiting = Awaiting::Confirmation;
        // A caller of another version gets an answer too, so that it can name this one.
        self.greet(me, Awaiting::Answer, &call.nonce)?;
        Ok(false)
    }

    fn confirm(&mut self, me: &Credentials, answer: Greeting) -> io::Result<bool> {
        self.check(me, &answer, &self.nonce)?;
        if answer.version != me.padded_version() {
            let theirs = String::from_utf8_lossy(&answer.version);
            let (theirs, mine) = (theirs.trim_end_matches('\0'), me.identity.version);
            return refuse(format!("it runs Weft {theirs}, and this rank Weft {mine}"));
        }
        let proof = self.signature(Awaiting::Confirmation, &answer.nonce, &[]);
        self.say(&proof.finalize())?;
        self.awaiting = Awaiting::LastWord;
        Ok(self.has_last_word(me))
    }

    fn conclude(&mut self, me: &Credentials, proof: Proof) -> io::Result<bool> {
        let expected = self.signature(Awaiting::Confirmation, &self.nonce, &[]);
        if !expected.finalize_verify(&proof) {
            return refuse("the caller is not of this job");
        }
        if self.has_last_word(me) {
            self.say(&[1])?;
        }
        Ok(true)
    }

    fn has_last_word(&self, me: &Credentials) -> bool {
        Some(me.name()) < self.peer.map(|peer| me.register.name_of(peer))
    }

    fn greet(&self, me: &Credentials, step: Awaiting, challenge: &Nonce) -> io::Result<()> {
        let mut greeting = Greeting {
            magic: MAGIC,
            version: me.padded_version(),
            from: me.name(),
            to: (me.register).name_of(self.peer.expect("only a known peer is greeted")),
            nonce: self.nonce,
            proof: Proof::default(),
        };
        greeting.proof = self
            .signature(step, challenge, greeting.signed_part())
            .finalize();
        self.say(bytes_of(&greeting))
    }

    /// A new socket has room for a whole handshake.
    fn say(&self, bytes: &[u8]) -> io::Result<()> {
        if socket::send(&self.socket, bytes, &[])? < bytes.len() {
            return Err(ErrorKind::WriteZero.into());
        }
        Ok(())
    }
}
