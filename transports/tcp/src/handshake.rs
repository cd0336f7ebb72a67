//! How the two ends of a new connection prove that they belong to the job, and agree to use it.
//!
//! 1. The caller sends a [`Greeting`], and the other end answers with its own.
//! 2. The caller confirms. Each end has now signed a number that the other chose at random, with
//!    the job's secret, so neither the secret nor anything that can be replayed has been sent.
//! 3. The lower rank has the last word: if it is not the caller, it adds one byte. It gives that
//!    word on one connection only, so two ranks that call each other at once agree on which to keep.

use std::io::{self, ErrorKind};
use std::net::TcpStream;

use bytemuck::{Pod, Zeroable, bytes_of};
use hmac_sha256::HMAC;
use rustix::rand::{GetRandomFlags, getrandom};
use weft_transport::Process;

use crate::queue::{Queue, Spares};
use crate::socket;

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

/// Every version keeps this layout, so that it can name another.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Greeting {
    magic: u64,
    version: [u8; 24],
    from: u32,
    to: u32,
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
    nonce: Nonce,
    received: Queue,
}

fn refuse<T>(why: impl Into<String>) -> io::Result<T> {
    Err(io::Error::new(ErrorKind::InvalidData, why.into()))
}

impl Identity {
    /// Signs `text` for one step of the handshake, in answer to `challenge`.
    fn signature(&self, step: Awaiting, challenge: &Nonce, text: &[u8]) -> HMAC {
        let mut signature = HMAC::new(self.secret);
        signature.update([step as u8]);
        signature.update(challenge);
        signature.update(text);
        signature
    }

    fn padded_version(&self) -> [u8; 24] {
        std::array::from_fn(|index| self.version.as_bytes().get(index).copied().unwrap_or(0))
    }
}

impl Greeting {
    fn signed_part(&self) -> &[u8] {
        &bytes_of(self)[..std::mem::offset_of!(Self, proof)]
    }

    fn check(&self, me: &Identity, step: Awaiting, challenge: &Nonce) -> io::Result<()> {
        let signature = me.signature(step, challenge, self.signed_part());
        if self.magic != MAGIC || !signature.finalize_verify(&self.proof) {
            return refuse("what answers there is not of this job");
        }
        if self.to != me.process.0 {
            return refuse("it answered another rank");
        }
        Ok(())
    }
}

impl Handshake {
    /// `peer` is the rank that is being called, or none for an accepted connection.
    pub fn new(socket: TcpStream, peer: Option<Process>) -> io::Result<Self> {
        let mut nonce = Nonce::default();
        getrandom(&mut nonce, GetRandomFlags::empty())?;
        Ok(Self {
            socket,
            peer,
            awaiting: peer.map_or(Awaiting::Call, |_| Awaiting::Connection),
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
    pub fn advance(&mut self, me: &Identity) -> io::Result<bool> {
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

    fn call(&mut self, me: &Identity) -> io::Result<()> {
        self.socket.take_error()?.map_or(Ok(()), Err)?;
        self.awaiting = Awaiting::Answer;
        self.greet(me, Awaiting::Call, &Nonce::default())
    }

    fn answer(&mut self, me: &Identity, call: Greeting) -> io::Result<bool> {
        call.check(me, Awaiting::Call, &Nonce::default())?;
        self.peer = Some(Process(call.from));
        self.awaiting = Awaiting::Confirmation;
        // A caller of another version gets an answer too, so that it can name this one.
        self.greet(me, Awaiting::Answer, &call.nonce)?;
        Ok(false)
    }

    fn confirm(&mut self, me: &Identity, answer: Greeting) -> io::Result<bool> {
        answer.check(me, Awaiting::Answer, &self.nonce)?;
        if answer.version != me.padded_version() {
            let theirs = String::from_utf8_lossy(&answer.version);
            let (theirs, mine) = (theirs.trim_end_matches('\0'), me.version);
            return refuse(format!("it runs Weft {theirs}, and this rank Weft {mine}"));
        }
        let proof = me.signature(Awaiting::Confirmation, &answer.nonce, &[]);
        self.say(&proof.finalize())?;
        self.awaiting = Awaiting::LastWord;
        Ok(self.has_last_word(me))
    }

    fn conclude(&mut self, me: &Identity, proof: Proof) -> io::Result<bool> {
        let expected = me.signature(Awaiting::Confirmation, &self.nonce, &[]);
        if !expected.finalize_verify(&proof) {
            return refuse("the caller is not of this job");
        }
        if self.has_last_word(me) {
            self.say(&[1])?;
        }
        Ok(true)
    }

    fn has_last_word(&self, me: &Identity) -> bool {
        Some(me.process) < self.peer
    }

    fn greet(&self, me: &Identity, step: Awaiting, challenge: &Nonce) -> io::Result<()> {
        let mut greeting = Greeting {
            magic: MAGIC,
            version: me.padded_version(),
            from: me.process.0,
            to: self.peer.expect("only a known peer is greeted").0,
            nonce: self.nonce,
            proof: Proof::default(),
        };
        greeting.proof = me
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
