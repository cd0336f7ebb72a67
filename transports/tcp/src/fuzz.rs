//! Damaged streams of frames, cut at random into the reads of a real socket.

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use weft_fuzz::{Rng, damage_bytes};
use weft_transport::{Event, Header, Process, Token};

use crate::frame::{self, Head};
use crate::inbox::Inbox;
use crate::queue::Spares;

/// The longest announced payload that the test gives a place.
const LONGEST_PLACED: usize = 1 << 20;

type Frame = (Header, Vec<u8>);

fn damaged_stream(random: &mut Rng) -> Vec<u8> {
    let (mut stream, frames) = (Vec::new(), random.usize(1..8));
    let victim = random.usize(..frames);
    for index in 0..frames {
        let form = [frame::MESSAGE, frame::BULK][usize::from(random.u8(..4) == 0)];
        let (kind, tag, key) = (random.u8(..32), random.u32(..), random.u64(..));
        let mut payload = vec![0; random.usize(..70_000) >> random.u8(..17)];
        random.fill(&mut payload);
        let head = match random.u8(..20) {
            0 => Head::goodbye(),
            _ => Head::new(form, Header { kind, tag, key }, payload.len()),
        };
        let mut head = bytemuck::bytes_of(&head).to_vec();
        if index == victim {
            damage_bytes(random, &mut head);
        }
        stream.extend([head, payload].concat());
    }
    stream
}

/// The whole frames at the start of a stream, and whether what follows them must be refused.
fn frames_in(mut stream: &[u8]) -> (Vec<Frame>, bool) {
    let mut frames = Vec::new();
    while let Some((head, rest)) = stream.split_at_checked(Head::SIZE) {
        let head: Head = bytemuck::pod_read_unaligned(head);
        if head == Head::PADDING {
            stream = rest;
            continue;
        }
        if !head.is_valid() || head.len > LONGEST_PLACED as u64 {
            return (frames, true);
        }
        if head.form == frame::GOODBYE {
            return (frames, !rest.is_empty());
        }
        let Some((payload, rest)) = rest.split_at_checked(head.len as usize) else {
            break;
        };
        frames.push((head.header(), payload.to_vec()));
        stream = rest;
    }
    (frames, false)
}

#[derive(Default)]
struct Reader {
    inbox: Inbox,
    spares: Spares,
    frames: Vec<Frame>,
    placed: Option<Frame>,
}

impl Reader {
    /// Takes in all that has arrived.
    fn drain(&mut self, socket: &TcpStream) -> io::Result<()> {
        loop {
            match self.inbox.next_event(Process(0))? {
                Some(Event::Message(message)) => {
                    // SAFETY: copied before the inbox is used again.
                    let payload = unsafe { message.bytes() }.to_vec();
                    self.frames.push((message.header, payload));
                }
                Some(Event::Bulk { header, len, .. }) if len <= LONGEST_PLACED => {
                    let (_, place) = self.placed.insert((header, vec![0; len]));
                    // SAFETY: the place is kept until its token is reported.
                    unsafe { self.inbox.place(place.as_mut_ptr(), Token(0)) };
                }
                Some(Event::Done(_)) => self.frames.extend(self.placed.take()),
                Some(_) => {}
                None => {
                    self.inbox.recycle(&mut self.spares);
                    if self.inbox.read(socket, &mut self.spares)?.is_none() {
                        // Bytes that came with a goodbye are reported after it.
                        return self.inbox.next_event(Process(0)).map(drop);
                    }
                }
            }
        }
    }
}

#[test]
fn frames() {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let mut writer = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let socket = listener.accept().unwrap().0;
    writer.set_nodelay(true).unwrap();
    socket.set_nonblocking(true).unwrap();
    let unread = || rustix::io::ioctl_fionread(&socket).unwrap() as usize;
    weft_fuzz::run(|random| {
        let (stream, mut reader) = (damaged_stream(random), Reader::default());
        let (mut rest, mut is_refused) = (&stream[..], false);
        while !rest.is_empty() && !is_refused {
            let len = 1 + (random.usize(..30_000) >> random.u8(..12));
            let piece = rest.split_off(..len.min(rest.len())).unwrap();
            writer.write_all(piece).unwrap();
            while unread() < piece.len() {
                std::thread::yield_now();
            }
            is_refused = reader.drain(&socket).is_err();
        }
        io::Read::read_exact(&mut &socket, &mut vec![0; unread()]).unwrap();
        assert!((reader.frames, is_refused) == frames_in(&stream));
        !is_refused
    });
}
