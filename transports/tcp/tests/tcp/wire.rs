//! What happens on the wire, seen and disturbed by a relay between two ranks.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use weft_tcp::Tcp;
use weft_transport::Transport;

use crate::ranks::{LOOPBACK, Rank, SECRET, eventually, receive, try_receive, try_send};

const GREETING: usize = 96;
const PROOF: usize = 32;

/// Rank 0 has called rank 1, and the test holds the middle of the connection.
struct Relay {
    first: Tcp,
    second: Tcp,
    from_first: TcpStream,
    to_second: TcpStream,
}

/// Passes on `len` bytes, one at a time.
fn pass(mut from: &TcpStream, mut to: &TcpStream, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    from.read_exact(&mut bytes).unwrap();
    bytes
        .iter()
        .for_each(|&byte| to.write_all(&[byte]).unwrap());
    bytes
}

impl Relay {
    fn new() -> Self {
        let (listener, second) = (TcpListener::bind((LOOPBACK, 0)).unwrap(), Rank::new(1));
        let mut first = Rank::new(0).open(&[listener.local_addr().unwrap()]);
        let to_second = TcpStream::connect(second.address()).unwrap();
        to_second.set_nodelay(true).unwrap();
        assert!(try_send(&mut first, 1, b"hello"));
        Self {
            first,
            second: second.open(&[]),
            from_first: listener.accept().unwrap().0,
            to_second,
        }
    }

    /// Gives the call, the answer and the confirmation.
    fn pass_handshake(&self) -> [Vec<u8>; 3] {
        [
            pass(&self.from_first, &self.to_second, GREETING),
            pass(&self.to_second, &self.from_first, GREETING),
            pass(&self.from_first, &self.to_second, PROOF),
        ]
    }
}

fn head(form: u16, kind: u16, len: u64) -> Vec<u8> {
    [
        &form.to_ne_bytes()[..],
        &kind.to_ne_bytes(),
        &[0; 12],
        &len.to_ne_bytes(),
    ]
    .concat()
}

#[test]
fn the_secret_is_not_sent_and_a_recorded_handshake_is_useless() {
    let recorded = Relay::new().pass_handshake();
    let bytes = recorded.concat();
    assert!(
        !SECRET
            .windows(4)
            .any(|part| bytes.windows(4).any(|seen| seen == part))
    );

    let [call, _, confirmation] = recorded;
    let mut relay = Relay::new();
    relay
        .to_second
        .write_all(&[call, confirmation, head(0, 0, 0)].concat())
        .unwrap();
    // The rank hangs up, perhaps with a reset.
    let _ = relay.to_second.read_to_end(&mut Vec::new());
    assert!(relay.second.poll().is_none());
}

#[test]
fn frames_survive_being_cut_anywhere() {
    let mut relay = Relay::new();
    relay.pass_handshake();
    let (mut from, mut to) = (relay.from_first, relay.to_second);
    thread::spawn(move || {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(1), [0; 9000]);
        loop {
            let longest = [3, 30, bytes.len()][random.usize(..3)];
            match from.read(&mut bytes[..random.usize(1..=longest)]) {
                Ok(len @ 1..) if to.write_all(&bytes[..len]).is_ok() => thread::yield_now(),
                _ => return,
            }
        }
    });
    assert_eq!(
        receive(&mut relay.first, &mut relay.second).unwrap(),
        b"hello"
    );
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..100 {
        let payloads = [50, 50, 3000, 100_000].map(|longest| {
            let mut payload = vec![0; random.usize(..longest)];
            random.fill(&mut payload);
            assert!(try_send(&mut relay.first, 1, &payload));
            payload
        });
        for payload in payloads {
            assert!(receive(&mut relay.first, &mut relay.second).unwrap() == payload);
        }
    }
}

#[test]
fn an_impossible_frame_ends_the_link() {
    for frame in [
        head(0, 0, (256 << 10) + 1),
        head(0, 0, u64::MAX),
        head(0, 0xf0, 0),
        head(1, 0, u64::MAX),
        // A bulk transfer that nobody places.
        head(1, 0, 1 << 40),
        head(2, 0, 1),
        head(3, 0, 1),
        head(4, 0, 0),
    ] {
        let mut relay = Relay::new();
        relay.pass_handshake();
        relay.to_second.write_all(&frame).unwrap();
        let failure = eventually(|| try_receive(&mut relay.second)).unwrap_err();
        assert!(failure.to_string().contains("it sent a "), "{failure}");
    }
}
