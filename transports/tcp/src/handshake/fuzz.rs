//! Handshakes that pass through the test, which damages one step and cuts each into pieces.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener};

use weft_fuzz::{Rng, damage_bytes};

use super::*;

/// A connection from one end to the test. It serves every case, as ports would run out otherwise.
struct Wire {
    end: TcpStream,
    test: TcpStream,
}

fn unread(socket: &TcpStream) -> usize {
    rustix::io::ioctl_fionread(socket).unwrap() as usize
}

impl Wire {
    fn new() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let test = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let end = listener.accept().unwrap().0;
        end.set_nonblocking(true).unwrap();
        end.set_nodelay(true).and(test.set_nodelay(true)).unwrap();
        Self { end, test }
    }

    fn deliver(&self, bytes: &[u8]) {
        let total = unread(&self.end) + bytes.len();
        (&self.test).write_all(bytes).unwrap();
        while unread(&self.end) < total {
            std::thread::yield_now();
        }
    }

    /// Expects that the end has said exactly `len` bytes: a mark that is sent after them comes next.
    fn heard(&self, len: usize) -> Vec<u8> {
        const MARK: &[u8] = b"that is all";
        (&self.end).write_all(MARK).unwrap();
        let mut bytes = vec![0; len + MARK.len()];
        (&self.test).read_exact(&mut bytes).unwrap();
        assert_eq!(bytes.split_off(len), MARK);
        bytes
    }

    fn take_unread(&self) -> usize {
        let mut bytes = vec![0; unread(&self.end)];
        (&self.end).read_exact(&mut bytes).unwrap();
        bytes.len()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Waits,
    Refuses,
    GoesOn,
    Agrees,
}

struct End<'a> {
    wire: &'a Wire,
    me: Credentials,
    handshake: Handshake,
}

impl<'a> End<'a> {
    fn new(wire: &'a Wire, rank: u32, peer: Option<Process>) -> Self {
        let identity = Identity {
            process: Process(rank),
            secret: [7; 32],
            version: "1.2.3",
        };
        let register = Arc::new(identity.clone());
        let me = Credentials { identity, register };
        let handshake = Handshake::new(wire.end.try_clone().unwrap(), &me, peer).unwrap();
        Self {
            wire,
            me,
            handshake,
        }
    }

    /// Feeds it until it has judged one step. Says how much it had not read by then.
    fn hear(&mut self, random: &mut Rng, mut bytes: &[u8]) -> (Verdict, usize) {
        let (step, mut verdict) = (self.handshake.awaiting, Verdict::Waits);
        while !bytes.is_empty() && verdict == Verdict::Waits {
            let len = bytes.len().min(random.usize(1..200));
            self.wire.deliver(bytes.split_off(..len).unwrap());
            verdict = match self.handshake.advance(&self.me) {
                Ok(true) => Verdict::Agrees,
                Ok(false) if self.handshake.awaiting == step => Verdict::Waits,
                Ok(false) => Verdict::GoesOn,
                Err(error) if error.kind() == ErrorKind::InvalidData => Verdict::Refuses,
                Err(error) => panic!("{error}"),
            };
        }
        (verdict, self.wire.take_unread() + bytes.len())
    }

    /// Signs a damaged greeting as a faulty rank of the job would. True if this end should take it.
    fn sign_for(&self, bytes: &mut [u8]) -> bool {
        let (end, mut greeting) = (
            &self.handshake,
            bytemuck::pod_read_unaligned::<Greeting>(bytes),
        );
        let is_call = end.awaiting == Awaiting::Call;
        let challenge = if is_call { Nonce::default() } else { end.nonce };
        greeting.proof =
            (end.signature(end.awaiting, &challenge, greeting.signed_part())).finalize();
        bytes.copy_from_slice(bytes_of(&greeting));
        greeting.magic == MAGIC
            && greeting.to == self.me.name()
            && (is_call || greeting.version == self.me.padded_version())
    }
}

#[test]
fn steps() {
    const GREETING: usize = size_of::<Greeting>();
    let wires = [Wire::new(), Wire::new()];
    weft_fuzz::run(|random| {
        let (caller, called) = (random.u32(..8) * 2, random.u32(..8) * 2 + 1);
        let mut ends = [
            End::new(&wires[0], caller, Some(Process(called))),
            End::new(&wires[1], called, None),
        ];
        assert!(!ends[0].handshake.advance(&ends[0].me).unwrap());
        // The length of each step, and what its hearer makes of it.
        let (on_answer, last_word) = match caller < called {
            true => (Verdict::Agrees, 0),
            false => (Verdict::GoesOn, 1),
        };
        let steps = [
            (GREETING, Verdict::GoesOn),
            (GREETING, on_answer),
            (size_of::<Proof>(), Verdict::Agrees),
            (last_word, Verdict::Agrees),
            (0, Verdict::Agrees),
        ];
        let (victim, mut said) = (random.usize(..5), wires[0].heard(GREETING));
        for (step, &(len, usual)) in steps.iter().enumerate().take(3 + last_word) {
            let (hearer, mut bytes) = (&mut ends[1 - step % 2], said.clone());
            if step == victim {
                damage_bytes(random, &mut bytes);
            }
            // The last word means the same whatever it is.
            let mut is_valid = bytes.starts_with(&said) || len == 1;
            if step == victim && len == GREETING && bytes.len() >= len && random.bool() {
                is_valid = hearer.sign_for(&mut bytes[..len]);
            }
            let (expected, reply) = match (bytes.len() >= len, is_valid) {
                (false, _) => (Verdict::Waits, 0),
                (true, false) => (Verdict::Refuses, 0),
                (true, true) => (usual, steps[step + 1].0),
            };
            let surplus = bytes.len().saturating_sub(len);
            assert_eq!(hearer.hear(random, &bytes), (expected, surplus));
            let is_intact = bytes.starts_with(&said);
            said = hearer.wire.heard(reply);
            if !is_intact {
                return expected == usual;
            }
        }
        assert_eq!(ends[1].handshake.peer, Some(Process(caller)));
        true
    });
}
