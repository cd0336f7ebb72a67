//! The client against a launcher that the test plays, well and badly.

use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::net::UnixStream;

use rustix::net::{AddressFamily, Shutdown, SocketFlags, SocketType, socketpair};
use weft_fuzz::damage_text;

use super::{MORE, Manager, PIECE, Pmi, expand};
use crate::Error;

const WORDS: &[&str] = &[
    "cmd", "rc", "value", "=", "(", ")", "[", "]", "]x", ",", "vector", "+", "-1",
];
const MAPPINGS: [&str; 2] = ["(vector,(0,2,3),(2,1,1))", "(vector,3,[(0,1,2),1]x2)"];

/// What a launcher tells rank 1 of 7, which shares a value and fetches one of two pieces.
fn replies() -> Vec<String> {
    let got = |value: &str| format!("cmd=get_result rc=0 msg=success value={value}\n");
    vec![
        "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n".into(),
        "cmd=my_kvsname kvsname=job_17\n".into(),
        got(MAPPINGS[0]),
        "cmd=appnum appnum=0\n".into(),
        "cmd=universe_size size=-1\n".into(),
        "cmd=put_result rc=0\n".into(),
        "cmd=barrier_out\n".into(),
        got(&("a".repeat(PIECE) + MORE)),
        got("bc"),
    ]
}

/// Gives the nodes and the fetched value. Each read of the client gets one of the replies.
fn converse(replies: &[String]) -> Result<(Vec<u32>, String), Error> {
    let (family, flags) = (AddressFamily::UNIX, SocketFlags::CLOEXEC);
    let (client, launcher) = socketpair(family, SocketType::SEQPACKET, flags, None).unwrap();
    let mut launcher = UnixStream::from(launcher);
    for reply in replies {
        launcher.write_all(reply.as_bytes()).unwrap();
    }
    rustix::net::shutdown(&launcher, Shutdown::Write).unwrap();
    // SAFETY: `client` outlives the stream, which never closes it.
    let socket = ManuallyDrop::new(unsafe { UnixStream::from_raw_fd(client.as_raw_fd()) });
    let pmi = Pmi::over(socket, 1, 7)?;
    pmi.share("00")?;
    Ok((pmi.nodes()?, pmi.fetch(0)?))
}

#[test]
fn a_conversation_gives_the_nodes_and_a_value() {
    let expected = (vec![0, 0, 0, 1, 1, 1, 2], "a".repeat(PIECE) + "bc");
    assert_eq!(converse(&replies()).unwrap(), expected);
}

#[test]
fn a_reply_or_a_value_without_end_is_refused() {
    let mut endless_value = replies();
    endless_value.splice(7..7, vec![endless_value[7].clone(); 40]);
    let endless_reply = vec!["cmd=".repeat(1000); 20];
    for replies in [endless_value, endless_reply] {
        let error = converse(&replies).unwrap_err().to_string();
        assert!(error.contains("is longer than"), "{error}");
    }
}

#[test]
fn fuzz_replies() {
    weft_fuzz::run(|random| {
        let mut replies = replies();
        let victim = random.usize(..replies.len());
        replies[victim] = damage_text(random, &replies[victim], WORDS);
        replies[victim] = replies[victim].chars().take(20_000).collect();
        let outcome = converse(&replies);
        outcome.map(|(nodes, _)| assert_eq!(nodes.len(), 7)).is_ok()
    });
}

#[test]
fn fuzz_mappings() {
    weft_fuzz::run(|random| {
        let (mapping, size) = (MAPPINGS[random.usize(..2)], random.usize(1..300));
        let nodes = expand(&damage_text(random, mapping, WORDS), size);
        nodes.map(|nodes| assert_eq!(nodes.len(), size)).is_some()
    });
}

#[test]
fn mappings_expand_and_repeat() {
    for (mapping, nodes) in [
        ("(vector,(0,2,1))", [0, 1, 0, 1, 0, 1, 0]),
        ("(vector,(0,1,3),(1,2,1))", [0, 0, 0, 1, 2, 0, 0]),
        ("(vector,3,[(0,1,2),1]x2)", [3, 0, 0, 1, 0, 0, 1]),
        ("(vector,[0,1]x2,[2]x4000000000)", [0, 1, 0, 1, 2, 2, 2]),
    ] {
        assert_eq!(expand(mapping, 7).unwrap(), nodes, "{mapping}");
    }
}

#[test]
fn mappings_that_place_nothing_are_refused() {
    for mapping in [
        "",
        "(vector,())",
        "(vector,(0,0,4))",
        "(vector,(0,4000000000,0))",
        "(vector,(0,1))",
        "(vector,x)",
    ] {
        assert_eq!(expand(mapping, 7), None, "{mapping}");
    }
}
