//! Peers that are slow, dead or absent, and keys that must not work.

use std::time::Duration;

use weft_transport::{Event, Process, RemoteMemory, Span, Transport};
use weft_verbs::{Limits, Verbs};

use crate::ranks::{HEADER, Pair, STRICT, TOKEN, counter, eventually, open, open_with};

const SHORT_TIMEOUT: Duration = Duration::from_secs(1);

fn failure(rank: &mut Verbs) -> String {
    match eventually(|| rank.poll()) {
        Event::Failed {
            peer: Process(1),
            cause,
        } => cause.to_string(),
        other => panic!("{other:?}"),
    }
}

/// The receive queue runs dry more often than the seven times that a finite retry count allows.
pub fn a_slow_receiver_causes_no_error() {
    let mut pair = Pair::new(open(
        2,
        Limits {
            signals: 1,
            ..STRICT
        },
    ));
    let (refusals, mut sent) = (counter("rxe0", "rcvd_rnr_err"), 0u32);
    eventually(|| {
        let taken = pair.near.send_bytes(pair.link, HEADER, &sent.to_ne_bytes());
        sent += u32::from(taken.is_ok());
        (counter("rxe0", "rcvd_rnr_err") > refusals + 20).then_some(())
    });
    (0..sent).for_each(|number| pair.receive(&number.to_ne_bytes()));
}

pub fn a_peer_that_dies_is_reported() {
    // It also bounds the handshake, which a loaded host can stall for seconds.
    let pair = || Pair::new(open_with(2, Limits::default(), 4 * SHORT_TIMEOUT, |_| 0));
    let (
        Pair { near: mut idle, .. },
        Pair {
            mut near,
            mut far,
            link,
        },
    ) = (pair(), pair());
    let (data, mut into) = (vec![1u8; 4 << 20], vec![0; 4 << 20]);
    let place = far.lend(data.as_ptr(), data.len()).unwrap();
    drop(far);
    // SAFETY: `into` outlives the wait for the failure.
    unsafe { near.get(link, place, Span::new(into.as_mut_ptr(), into.len()), TOKEN) };
    for cause in [failure(&mut near), failure(&mut idle)] {
        assert!(
            cause.contains("from node0") && cause.contains("to node1"),
            "{cause}"
        );
        assert!(cause.contains("it has ended or is out of reach"), "{cause}");
    }
}

/// A rank of another job is as good as absent.
pub fn a_peer_that_never_answers_is_reported() {
    let mut ranks = open_with(2, Limits::default(), SHORT_TIMEOUT, |rank| rank as u8);
    let link = ranks[0].connect(Process(1)).unwrap();
    ranks[0].send_bytes(link, HEADER, b"anyone?").unwrap();
    let cause = failure(&mut ranks[0]);
    assert!(cause.contains("no answer from RoCE 10.78.0.2"), "{cause}");
    assert!(ranks[1].poll().is_none());
}

pub fn a_key_opens_no_more_than_it_must() {
    let memory = vec![1u8; 64 << 10];
    let (start, len) = (memory[100..].as_ptr(), 32 << 10);
    for misuse in [
        "write to a message",
        "read past its end",
        "write to a freed window",
    ] {
        let mut pair = Pair::new(open(2, Limits::default()));
        let mut place = pair.far.lend(start, len).unwrap();
        let mut byte = 2;
        let own = Span::new(&raw mut byte, 1);
        if misuse == "write to a freed window" {
            place = pair.far.register(start, len).unwrap();
            pair.far.deregister(place);
        }
        // SAFETY: `byte` outlives the wait, and the device refuses the remote side.
        let started = unsafe {
            if misuse == "read past its end" {
                place.address += len as u64;
                pair.near.get(pair.link, place, own, TOKEN)
            } else {
                pair.near.put(pair.link, own, place, TOKEN)
            }
        };
        let cause = pair.outcome(started).expect_err(misuse);
        assert!(cause.contains("remote access error"), "{misuse}: {cause}");
        assert!(byte == 2 && memory[100] == 1);
    }
}
