//! How connections begin and end.

use std::io::Write;
use std::net::{Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use rustix::net::{AddressFamily, SocketType};
use weft_transport::Transport;

use crate::ranks::{
    LOOPBACK, Rank, assert_delivers, eventually, failure_to_send, pair, receive, try_receive,
    try_send,
};

const SHORT: Duration = Duration::from_secs(3);

/// How many connections to these IPv4 ports are established.
fn connections_to(addresses: [SocketAddr; 2]) -> usize {
    let ends = addresses.map(|address| format!("0100007F:{:04X} 01 ", address.port()));
    let table = std::fs::read_to_string("/proc/self/net/tcp").unwrap();
    ends.iter().map(|end| table.matches(end).count()).sum()
}

/// A port of the test's own that nothing listens on, for as long as the socket lives.
fn refusing_port() -> (TcpListener, SocketAddr) {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    rustix::net::bind(&socket, &SocketAddr::new(LOOPBACK, 0)).unwrap();
    let socket = TcpListener::from(socket);
    let address = socket.local_addr().unwrap();
    (socket, address)
}

/// A port that takes connections and never says anything.
fn silent_port() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind((LOOPBACK, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

#[test]
fn ipv6_works() {
    let at = |rank| Rank::at(rank, Ipv6Addr::LOCALHOST.into());
    assert_delivers(&mut pair(at(0), at(1)));
}

#[test]
fn nothing_connects_before_the_first_send() {
    let (first, second) = (Rank::new(0), Rank::new(1));
    let addresses = [first.address(), second.address()];
    let mut ranks = pair(first, second);
    ranks[0].connect(weft_transport::Process(1)).unwrap();
    std::thread::sleep(Duration::from_millis(50));
    assert_eq!(connections_to(addresses), 0);
    assert_delivers(&mut ranks);
}

#[test]
fn ranks_that_call_at_once_keep_one_connection_and_their_order() {
    for _ in 0..50 {
        let (first, second) = (Rank::new(0), Rank::new(1));
        let addresses = [first.address(), second.address()];
        let [mut first, mut second] = pair(first, second);
        for number in 0..100 {
            assert!(try_send(&mut first, 1, &[number]) && try_send(&mut second, 0, &[!number]));
        }
        for number in 0..100 {
            assert_eq!(receive(&mut first, &mut second).unwrap(), [number]);
            assert_eq!(receive(&mut second, &mut first).unwrap(), [!number]);
        }
        eventually(|| (connections_to(addresses) == 1).then_some(()));
    }
}

#[test]
fn the_working_path_is_found_behind_useless_ones() {
    let ((_refusing, refusing), (_silent, silent)) = (refusing_port(), silent_port());
    let (first, second, third) = (Rank::new(0), Rank::new(1), Rank::new(2));
    let paths = [
        refusing,
        silent,
        third.address(),
        first.address(),
        second.address(),
    ];
    let mut bystander = third.open(&[]);
    assert_delivers(&mut [first.open(&paths), second.open(&[])]);
    assert!(bystander.poll().is_none());
}

#[test]
fn if_no_path_works_the_error_lists_them() {
    let ((_refusing, refusing), (_silent, silent)) = (refusing_port(), silent_port());
    let mut first = Rank::new(0);
    first.timeout = SHORT;
    let failure = failure_to_send(&mut first.open(&[refusing, silent]));
    for part in [
        "from host0 to host1".into(),
        format!("{refusing}: Connection refused"),
        format!("{silent}: no answer"),
    ] {
        assert!(failure.contains(&part), "{failure}");
    }
}

#[test]
fn another_version_is_refused_by_name() {
    let mut second = Rank::new(1);
    second.identity.version = "1.3.0";
    let [mut first, mut second] = pair(Rank::new(0), second);
    let failure = failure_to_send(&mut first);
    assert!(
        failure.contains("it runs Weft 1.3.0, and this rank Weft 1.2.3"),
        "{failure}"
    );
    assert!(second.poll().is_none());
}

#[test]
fn a_rank_of_another_job_gets_nothing_through() {
    let (mut outsider, first, second) = (Rank::new(0), Rank::new(0), Rank::new(1));
    outsider.identity.secret[31] ^= 1;
    outsider.timeout = SHORT;
    let mut outsider = outsider.open(&[second.address()]);
    let mut ranks = pair(first, second);
    assert!(failure_to_send(&mut outsider).contains("no address works"));
    assert!(ranks[1].poll().is_none());
    assert_delivers(&mut ranks);
}

#[test]
fn strangers_and_silent_callers_neither_harm_nor_stall() {
    let (first, second) = (Rank::new(0), Rank::new(1));
    let address = second.address();
    let mut ranks = pair(first, second);
    let mut random = fastrand::Rng::with_seed(1);
    let mut call = |len: usize| {
        let mut stranger = TcpStream::connect(address).unwrap();
        let noise: Vec<u8> = (0..len).map(|_| random.u8(..)).collect();
        // The rank may have hung up already.
        let _ = stranger.write_all(&noise);
        stranger
    };
    // More than may stay at once, with nothing, part of a greeting, or too much to say.
    let _strangers: Vec<_> = (0..300)
        .map(|index| call([0, 7, 5000][index % 3]))
        .collect();
    let start = Instant::now();
    assert_delivers(&mut ranks);
    drop(call(100));
    assert_delivers(&mut ranks);
    assert!(start.elapsed() < Duration::from_secs(10));
}

#[test]
fn a_peer_that_dies_is_reported() {
    let mut ranks = pair(Rank::new(0), Rank::new(1));
    assert_delivers(&mut ranks);
    let [mut first, second] = ranks;
    drop(second);
    let failure = eventually(|| try_receive(&mut first)).unwrap_err();
    assert!(failure.to_string().contains("from host0 to host1"));
}

/// Sends until even the kernel takes no more, and says how many messages that was.
fn fill_the_link(sender: &mut weft_tcp::Tcp) -> usize {
    (0..)
        .take_while(|_| try_send(sender, 1, &[7; 100_000]))
        .count()
}

#[test]
fn a_peer_that_only_computes_is_not_taken_for_dead() {
    let (mut first, mut second) = (Rank::new(0), Rank::new(1));
    (first.timeout, second.timeout) = (SHORT, SHORT);
    let [mut first, mut second] = pair(first, second);
    // The receiver makes no call at all, not even for the connection.
    let (start, mut sent) = (Instant::now(), 0);
    while start.elapsed() < SHORT * 2 {
        sent += fill_the_link(&mut first);
        assert!(first.poll().is_none());
        std::thread::sleep(Duration::from_millis(10));
    }
    for _ in 0..sent {
        assert_eq!(receive(&mut first, &mut second).unwrap().len(), 100_000);
    }
}

#[test]
fn closing_loses_nothing() {
    let mut ranks = pair(Rank::new(0), Rank::new(1));
    assert_delivers(&mut ranks);
    let [mut first, mut second] = ranks;
    // Input that is unread at a close would make the kernel throw the output away.
    assert!(try_send(&mut second, 0, b"unread"));
    let sent = fill_the_link(&mut first);
    assert!(!first.close());
    for _ in 0..sent {
        assert!(!first.close());
        assert_eq!(receive(&mut first, &mut second).unwrap().len(), 100_000);
    }
    eventually(|| {
        for rank in [&mut first, &mut second] {
            assert!(!matches!(try_receive(rank), Some(Err(_))));
        }
        (first.close() & second.close()).then_some(())
    });
}
