//! The transport's access to memory: a peer's own, and shared regions.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering;

use weft_transport::{
    Atomic, Direction, Header, Link, Mapped, Process, RegionName, Remote, RemoteMemory,
    SharedMemory, SharedRegion, Span, Started, Token, Transport,
};

use crate::Shm;
use crate::assist::Plea;

const PLEA: Header = Header {
    kind: Header::FIRST_PRIVATE_KIND,
    tag: 0,
    key: 0,
};
/// Below this, one system call is done before a second rank could start on its half.
const MIN_ASSISTED: usize = 16 << 10;
/// What a rank copies through a mapping while the other gets a system call under way.
const MAPPED_HEAD_START: usize = 24 << 10;
/// The call also copies more slowly, by a factor that depends on the machine. So the asker takes a
/// further number of these parts of the rest, which it raises whenever it has had to wait.
const PARTS: usize = 32;
pub const FIRST_EXTRA_PARTS: usize = PARTS / 4;
/// Between cores that share no cache, help with a shorter copy costs more than it saves.
const MIN_ASSISTED_MAPPED: usize = 256 << 10;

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

    /// Asks the peer for help with a copy. None if the request found no room.
    fn plead(
        &mut self,
        link: Link,
        direction: Direction,
        local: Span,
        remote: usize,
        head_start: usize,
    ) -> Option<Plea> {
        let pair = &mut self.pairs[link.0 as usize];
        pair.last_ticket = pair.last_ticket.wrapping_add(1);
        let plea = Plea {
            in_owner: remote,
            in_asker: local.address,
            len: local.len,
            head_start,
            direction,
            ticket: pair.last_ticket,
        };
        pair.channel.own_claims().open(&plea);
        // SAFETY: the channel provides room for the plea.
        let fill = |out: *mut u8| unsafe { out.cast::<Plea>().write_unaligned(plea) };
        self.send_with(link, PLEA, size_of::<Plea>(), fill)
            .ok()
            .map(|()| plea)
    }

    /// A put or a get, with the peer's help if it is long.
    ///
    /// # Safety
    /// As for [`RemoteMemory`].
    unsafe fn transfer(
        &mut self,
        link: Link,
        direction: Direction,
        local: Span,
        remote: usize,
    ) -> Started {
        let pair = &self.pairs[link.0 as usize];
        if std::ptr::eq(pair.card, self.card) {
            // SAFETY: the caller's promise; both ranges are this process's own.
            unsafe { direction.copy(local.address as _, remote as _, local.len) };
            return Started::Done;
        }
        let (peer, claims) = (pair.process, pair.channel.own_claims());
        let worth_asking = !self.crowded && local.len >= MIN_ASSISTED;
        let plea = worth_asking
            .then(|| self.plead(link, direction, local, remote, 0))
            .flatten();
        // SAFETY: the caller's promise.
        let mut copy = |range: Range<usize>| unsafe {
            self.copy(
                peer,
                direction,
                &part(local.address, &range),
                &part(remote, &range),
            )
        };
        started(match plea {
            Some(plea) => claims.lead(&plea, copy).is_whole,
            None => copy(0..local.len),
        })
    }

    /// Consumes the plea being delivered, and helps if its copy is still going on.
    #[cold]
    pub(crate) fn answer_plea(&mut self, payload: *const u8) {
        // SAFETY: only `plead` sends a private kind.
        let plea = unsafe { payload.cast::<Plea>().read_unaligned() };
        self.release();
        let pair = &self.pairs[self.delivering.0 as usize];
        let (peer, claims) = (pair.process, pair.channel.peer_claims());
        let direction = match plea.direction {
            Direction::Read => Direction::Write,
            Direction::Write => Direction::Read,
        };
        claims.help(&plea, |range| {
            let (local, remote) = (part(plea.in_owner, &range), part(plea.in_asker, &range));
            // SAFETY: the peer asked for this copy, and waits for every claimed chunk.
            unsafe { self.copy(peer, direction, &local, &remote) }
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
        // SAFETY: the trait's conditions.
        unsafe { self.transfer(link, Direction::Read, to, from.address as usize) }
    }

    unsafe fn put(&mut self, link: Link, from: Span, to: Remote, _token: Token) -> Started {
        // SAFETY: the trait's conditions.
        unsafe { self.transfer(link, Direction::Write, from, to.address as usize) }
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

    fn keep_from_children(&mut self, region: SharedRegion) -> SharedRegion {
        self.arena.keep_from_children(region)
    }

    unsafe fn copy_mapped(
        &mut self,
        peer: Process,
        direction: Direction,
        local: Span,
        shared: Mapped,
    ) {
        let copy = |range: Range<usize>| {
            let here = (local.address + range.start) as *mut u8;
            // SAFETY: the method's conditions.
            unsafe { direction.copy(here, shared.view.add(range.start), range.len()) };
            true
        };
        if local.len >= MIN_ASSISTED_MAPPED
            && self.is_polling(peer)
            && let Ok(link) = self.connect(peer)
            && let parts = self.pairs[link.0 as usize].extra_parts
            && let extra = (local.len - MAPPED_HEAD_START) / PARTS * parts
            && let head_start = (MAPPED_HEAD_START + extra).next_multiple_of(64)
            && let Some(plea) = self.plead(link, direction, local, shared.in_owner, head_start)
        {
            let pair = &mut self.pairs[link.0 as usize];
            pair.extra_parts = match pair.channel.own_claims().lead(&plea, copy).had_to_wait {
                true => (parts + 2).min(PARTS - 1),
                false => parts.saturating_sub(1),
            };
        } else {
            copy(0..local.len);
        }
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
        // Relaxed, here and below: only a hint. Storing the same value would cost its readers a miss.
        if self.card.polling.0.load(Ordering::Relaxed) != polling {
            self.card.polling.0.store(polling, Ordering::Relaxed);
        }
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
