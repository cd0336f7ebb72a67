//! Which connection to read next.
//!
//! Sockets are watched through epoll, except one *favourite* that has been delivering alone. It is
//! simply read, which saves each of its messages a system call and the kernel a notification.

use std::io;
use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use weft_transport::Link;

/// How many reads in a row make a link the favourite.
const STREAK: u32 = 8;
/// While there is a favourite, the others are looked at once in this many turns.
const TURNS_PER_SURVEY: u32 = 4;
const EVENTS_PER_SURVEY: usize = 64;
/// Stands for the connector's bell, which is there only to end a sleep.
const BELL: u64 = u64::MAX;

pub struct Readiness {
    epoll: OwnedFd,
    /// How many sockets epoll watches.
    watched: usize,
    /// The links that the last survey found readable, and that have not been read since.
    ready: Vec<Link>,
    pub favourite: Option<Link>,
    /// The link that last had something to read, and how often in a row.
    streak: (Link, u32),
    turns: u32,
}

impl Readiness {
    pub fn new(bell: &OwnedFd) -> io::Result<Self> {
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        epoll::add(&epoll, bell, EventData::new_u64(BELL), EventFlags::IN)?;
        Ok(Self {
            epoll,
            watched: 0,
            ready: Vec::new(),
            favourite: None,
            streak: (Link(0), 0),
            turns: 0,
        })
    }

    pub fn descriptor(&self) -> RawFd {
        self.epoll.as_raw_fd()
    }

    pub fn watch(&mut self, link: Link, socket: &TcpStream) -> io::Result<()> {
        let data = EventData::new_u64(link.0.into());
        epoll::add(&self.epoll, socket, data, EventFlags::IN)?;
        self.watched += 1;
        Ok(())
    }

    pub fn unwatch(&mut self, socket: &TcpStream) {
        self.watched -= usize::from(epoll::delete(&self.epoll, socket).is_ok());
    }

    /// Makes room to write in a watched socket end a sleep as well, or no longer.
    pub fn await_room(&self, link: Link, socket: &TcpStream, wanted: bool) {
        let mut flags = EventFlags::IN;
        flags.set(EventFlags::OUT, wanted);
        // It fails only for a socket that is not watched, which has nothing to undo.
        let _ = epoll::modify(
            &self.epoll,
            socket,
            EventData::new_u64(link.0.into()),
            flags,
        );
    }

    /// Finds the links that are worth reading, unless some are left from the last time.
    pub fn survey(&mut self) {
        if !self.ready.is_empty() {
            return;
        }
        self.turns = self.turns.wrapping_add(1);
        let is_turn = self.favourite.is_none() || self.turns.is_multiple_of(TURNS_PER_SURVEY);
        let mut events = [MaybeUninit::uninit(); EVENTS_PER_SURVEY];
        if is_turn
            && self.watched > 0
            && let Ok((events, _)) =
                epoll::wait(&self.epoll, &mut events, Some(&Timespec::default()))
        {
            let names = events
                .iter()
                .map(|event: &epoll::Event| { event.data }.u64());
            let links = names.filter(|&name| name != BELL);
            self.ready.extend(links.map(|name| Link(name as u32)));
        }
        self.ready.extend(self.favourite);
    }

    pub fn has_more(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn next(&mut self) -> Option<Link> {
        self.ready.pop()
    }

    /// Notes that a link had something to read. True if that should make it the favourite.
    pub fn count_read(&mut self, link: Link) -> bool {
        let (last, count) = self.streak;
        let count = if last == link {
            count.saturating_add(1)
        } else {
            1
        };
        self.streak = (link, count);
        count == STREAK && self.favourite != Some(link)
    }

    pub fn forget_streak(&mut self) {
        self.streak.1 = 0;
    }
}
