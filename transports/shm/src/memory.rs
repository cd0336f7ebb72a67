//! The transport's access to memory: a peer's own, and shared regions.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering;

use weft_transport::{
    Atomic, Header, Link, Process, RegionName, Remote, RemoteMemory, SharedMemory, SharedRegion,
    Span, Started, Token, Transport,
};

use crate::Shm;
use crate::assist::Plea;
use crate::single_copy::Direction;

const PLEA: Header = Header {
    kind: Header::FIRST_PRIVATE_KIND,
    tag: 0,
    key: 0,
};
/// Below this, one system call is done before a second rank could start on its half.
const MIN_ASSISTED: usize = 16 << 10;

fn part(base: usize, range: &Range<usize>) -> [Span; 1] {
    [Span::new((base + range.start) as *const u8, range.len())]
}

fn started(copied: bool) -> Started {
    if copied {
        Started::Done
    } else {
        Started::Refused
    }
}

impl Shm {
    /// # Safety
    /// The destination may be overwritten.
    unsafe fn copy(
        &mut self,
        peer: Process,
        way: Direction,
        local: &[Span],
        remote: &[Span],
    ) -> bool {
        let rank = (self.local_rank_of)(peer);
        let identity = &self.directory.card(rank).identity;
        // SAFETY: the caller's promise.
        unsafe { self.access[rank as usize].copy(identity, way, local, remote) }
    }

    /// Asks the owner of `plea.source` for help. False if the request found no room.
    fn plead(&mut self, link: Link, plea: Plea) -> bool {
        self.pairs[link.0 as usize].channel.own_claims().open(&plea);
        // SAFETY: the channel provides room for the plea.
        let fill = |out: *mut u8| unsafe { out.cast::<Plea>().write_unaligned(plea) };
        self.send_with(link, PLEA, size_of::<Plea>(), fill).is_ok()
    }

    /// Consumes the plea being delivered, and helps if its copy is still going on.
    #[cold]
    pub(crate) fn answer_plea(&mut self, payload: *const u8) {
        // SAFETY: only `plead` sends a private kind.
        let plea = unsafe { payload.cast::<Plea>().read_unaligned() };
        self.release();
        let pair = &self.pairs[self.delivering.0 as usize];
        let (peer, claims) = (pair.process, pair.channel.peer_claims());
        claims.help(&plea, |range| {
            let (local, remote) = (part(plea.source, &range), part(plea.destination, &range));
            // SAFETY: the peer asked for this write, and waits for every claimed chunk.
            unsafe { self.copy(peer, Direction::Write, &local, &remote) }
        });
    }
}

impl RemoteMemory for Shm {
    fn register(&mut self, address: *const u8, _len: usize) -> Option<Remote> {
        let address = address as u64;
        Some(Remote { address, key: 0 })
    }

    fn deregister(&mut self, _registration: Remote) {}

    unsafe fn get(&mut self, link: Link, from: Remote, to: Span, _token: Token) -> Started {
        let pair = &mut self.pairs[link.0 as usize];
        if std::ptr::eq(pair.card, self.card) {
            // SAFETY: the trait's conditions; both ranges are this process's own.
            unsafe { std::ptr::copy(from.address as *const u8, to.address as *mut u8, to.len) };
            return Started::Done;
        }
        pair.last_ticket = pair.last_ticket.wrapping_add(1);
        let (peer, claims) = (pair.process, pair.channel.own_claims());
        let plea = Plea {
            source: from.address as usize,
            destination: to.address,
            len: to.len,
            ticket: pair.last_ticket,
        };
        let assisted = !self.crowded && to.len >= MIN_ASSISTED && self.plead(link, plea);
        let mut read = |range: Range<usize>| {
            let (local, remote) = (part(plea.destination, &range), part(plea.source, &range));
            // SAFETY: the trait's conditions.
            unsafe { self.copy(peer, Direction::Read, &local, &remote) }
        };
        started(if assisted {
            claims.lead(&plea, read)
        } else {
            read(0..to.len)
        })
    }

    unsafe fn put(&mut self, link: Link, from: Span, to: Remote, _token: Token) -> Started {
        let peer = self.pairs[link.0 as usize].process;
        let remote = part(to.address as usize, &(0..from.len));
        // SAFETY: the trait's conditions.
        started(unsafe { self.copy(peer, Direction::Write, &[from], &remote) })
    }

    /// The kernel offers no atomic on private memory. On a shared region the CPU's own serve.
    unsafe fn atomic(&mut self, _: Link, _: Atomic, _: Remote, _: *mut u64, _: Token) -> Started {
        Started::Refused
    }
}

impl SharedMemory for Shm {
    fn allocate(&mut self, len: usize) -> io::Result<SharedRegion> {
        self.arena.allocate(len)
    }

    fn map(&mut self, name: RegionName) -> io::Result<SharedRegion> {
        self.arena.map(name)
    }

    #[inline]
    fn wake(&mut self, peer: Process) {
        let card = self.directory.card((self.local_rank_of)(peer));
        self.bell.wake(&card.identity);
    }

    #[inline]
    fn set_polling(&mut self, polling: bool) {
        // Relaxed, here and below: only a hint.
        self.card.polling.0.store(polling, Ordering::Relaxed);
    }

    fn is_polling(&self, peer: Process) -> bool {
        let card = self.directory.card((self.local_rank_of)(peer));
        card.polling.0.load(Ordering::Relaxed)
    }

    unsafe fn read(&mut self, peer: Process, remote: &[Span], local: &[Span]) -> bool {
        // SAFETY: the method's conditions.
        unsafe { self.copy(peer, Direction::Read, local, remote) }
    }

    unsafe fn write(&mut self, peer: Process, local: &[Span], remote: &[Span]) -> bool {
        // SAFETY: the method's conditions.
        unsafe { self.copy(peer, Direction::Write, local, remote) }
    }
}
