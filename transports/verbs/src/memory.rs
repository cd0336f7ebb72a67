//! Registration, and puts, gets and atomics on a peer's memory.

use std::io;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use weft_registration::{Access, Lease, Registrar};
use weft_transport::{Atomic, Direction, Link, Remote, RemoteMemory, Span, Started, Token};

use crate::lane::{Action, Lane, Sequel, Work};
use crate::objects::Region;
use crate::pool::Slot;
use crate::rail::Rail;
use crate::sending::inline_piece;
use crate::{Verbs, frame, sys};

/// From here on, halving the time on the wire is worth a second work request and completion.
const MIN_STRIPED: usize = 64 << 10;
/// With more than this waiting on a lane, a short operation is left to the core, which batches.
const MAX_WAITING: usize = 1024;

/// One range, registered on each rail.
pub struct Regions(Vec<Region>);

impl Regions {
    /// The rails' keys, side by side.
    fn remote_key(&self) -> u64 {
        let keys = self.0.iter().rev().map(|it| u64::from(it.remote_key));
        keys.fold(0, |all, key| all << 32 | key)
    }
}

fn on_rail(Remote { address, key }: Remote, rail: usize, offset: usize) -> Remote {
    Remote {
        address: address + offset as u64,
        key: key >> (32 * rail),
    }
}

pub struct Rails(pub Arc<[Rail]>);

impl Rails {
    fn regions(&self, bytes: &Range<usize>, access: impl Fn(&Rail) -> u32) -> io::Result<Regions> {
        let regions = self
            .0
            .iter()
            .map(|rail| Region::new(&rail.domain, bytes, access(rail)));
        regions.collect::<io::Result<_>>().map(Regions)
    }
}

impl Registrar for Rails {
    type Region = Regions;

    fn register(&mut self, bytes: Range<usize>, access: Access) -> io::Result<Regions> {
        self.regions(&bytes, |_| match access {
            Access::LocalRead => 0,
            Access::LocalWrite => sys::IBV_ACCESS_LOCAL_WRITE,
            Access::RemoteRead => sys::IBV_ACCESS_REMOTE_READ,
            Access::RemoteWrite => sys::IBV_ACCESS_LOCAL_WRITE | sys::IBV_ACCESS_REMOTE_WRITE,
        })
    }
}

/// Memory that peers have been given the key to.
pub enum Opening {
    /// It bypasses the cache, so that its key dies with the window.
    Window { _regions: Regions },
    Lent {
        _lease: Lease<Regions>,
        times: usize,
    },
}

/// A transfer to or from the caller's own memory.
pub struct InPlace {
    pub token: Token,
    lease: Lease<Regions>,
}

/// The devices have no swap, so it is a compare-and-swap, repeated until its guess is right.
pub struct Swap {
    pub token: Token,
    pub slot: Slot,
    word: Remote,
    guess: u64,
    new: u64,
    old: *mut u64,
}

impl Verbs {
    /// A slot for a short operation, unless the link is too busy to take one.
    fn slot_for(&mut self, link: Link) -> Option<Slot> {
        if self.pool.free.is_empty() {
            self.advance();
        }
        self.takes_more(link).then(|| self.pool.free.pop())?
    }

    fn takes_more(&mut self, link: Link) -> bool {
        if !self.connection(link).lanes[0].waiting.is_empty() {
            self.advance();
        }
        self.connection(link).lanes[0].waiting.len() < MAX_WAITING
    }

    /// A write is acknowledged once the peer's device has it, which may be before its memory does.
    /// A read on the same queue pair cannot pass it, so this follows every put.
    fn read_back(&self, rail: usize, written: Remote, sequel: Sequel) -> Work {
        Work {
            action: Action::Read(written),
            local: self.posters[rail].sink(),
            sequel,
        }
    }

    fn move_in_place(
        &mut self,
        link: Link,
        direction: Direction,
        (own, theirs): (Span, Remote),
        token: Token,
    ) -> Started {
        let access = match direction {
            Direction::Read => Access::LocalWrite,
            Direction::Write => Access::LocalRead,
        };
        // The limits of the peer's ports come with the connection.
        if self.connection(link).lanes[0].pair.is_none() && !self.await_connection(link) {
            return Started::Refused;
        }
        let Ok(lease) = self
            .cache
            .acquire(own.address..own.address + own.len, access)
        else {
            return Started::Refused;
        };
        let transfer = Rc::new(InPlace { token, lease });
        let middle = match self.connection(link).stripes && own.len >= MIN_STRIPED {
            true => (own.len / 2).next_multiple_of(4096),
            false => own.len,
        };
        let parts = [0..middle, middle..own.len].into_iter().enumerate();
        for (rail, part) in parts.filter(|(_, part)| !part.is_empty()) {
            let step = self.connection(link).lanes[rail].max_message.max(1);
            let mut work = Vec::from_iter(part.clone().step_by(step).map(|offset| Work {
                action: match direction {
                    Direction::Read => Action::Read(on_rail(theirs, rail, offset)),
                    Direction::Write => Action::Write(on_rail(theirs, rail, offset)),
                },
                local: sys::ibv_sge {
                    addr: (own.address + offset) as u64,
                    length: step.min(part.end - offset) as u32,
                    lkey: transfer.lease.0[rail].local_key,
                },
                sequel: Sequel::Nothing,
            }));
            if direction == Direction::Write {
                let last_byte = on_rail(theirs, rail, part.end - 1);
                work.push(self.read_back(rail, last_byte, Sequel::Nothing));
            }
            work.last_mut().expect("the part is not empty").sequel = Sequel::Part(transfer.clone());
            self.submit(link, rail, work);
            if self.connection(link).is_closed {
                break;
            }
        }
        Started::Pending
    }

    /// Waits for the connecting threads, not for the peer's program. False if the link is lost.
    ///
    /// A key has nearly always come over the link itself, so this rarely has to wait.
    #[cold]
    fn await_connection(&mut self, link: Link) -> bool {
        while !self.connection(link).is_closed && !self.connection(link).lanes[0].is_open {
            std::thread::yield_now();
            self.advance();
        }
        !self.connection(link).is_closed
    }

    fn try_swap(&mut self, link: Link, swap: Box<Swap>) {
        let Swap {
            word,
            guess: expected,
            new,
            ..
        } = *swap;
        let work = Work {
            action: Action::CompareAndSwap {
                word,
                expected,
                new,
            },
            local: self.pool.piece(swap.slot, size_of::<u64>()),
            sequel: Sequel::Swap(swap),
        };
        self.submit(link, 0, [work]);
    }

    pub(crate) fn continue_swap(&mut self, link: Link, mut swap: Box<Swap>) {
        // SAFETY: the device has written the word's value to the slot.
        let found = unsafe { self.pool.at(swap.slot).cast::<u64>().read() };
        if std::mem::replace(&mut swap.guess, found) != found {
            return self.try_swap(link, swap);
        }
        // SAFETY: the caller lends it until the token is reported.
        unsafe { swap.old.write_unaligned(found) };
        self.pool.free.push(swap.slot);
        self.report(swap.token);
    }
}

impl RemoteMemory for Verbs {
    fn register(&mut self, address: *const u8, len: usize) -> Option<Remote> {
        let bytes = address as usize..address as usize + len;
        let access = |rail: &Rail| sys::IBV_ACCESS_LOCAL_WRITE | rail.remote_access();
        let mut regions = self.cache.registrar().regions(&bytes, access);
        if regions.is_err() && self.cache.clear() {
            regions = self.cache.registrar().regions(&bytes, access);
        }
        let _regions = regions.ok()?;
        let (address, key) = (address as u64, _regions.remote_key());
        self.counts.registrations += 1;
        self.openings.insert(key, Opening::Window { _regions });
        Some(Remote { address, key })
    }

    fn lend(&mut self, address: *const u8, len: usize) -> Option<Remote> {
        // One frame carries this much for less than a registration costs.
        if len <= frame::MAX_PAYLOAD {
            return None;
        }
        let bytes = address as usize..address as usize + len;
        let _lease = self.cache.acquire(bytes, Access::RemoteRead).ok()?;
        let (address, key) = (address as u64, _lease.remote_key());
        let opening = self.openings.entry(key);
        if let Opening::Lent { times, .. } = opening.or_insert(Opening::Lent { _lease, times: 0 }) {
            *times += 1;
        }
        Some(Remote { address, key })
    }

    fn deregister(&mut self, Remote { key, .. }: Remote) {
        match self.openings.get_mut(&key) {
            Some(Opening::Lent {
                times: times @ 2.., ..
            }) => *times -= 1,
            _ => drop(self.openings.remove(&key)),
        }
    }

    unsafe fn get(&mut self, link: Link, from: Remote, to: Span, token: Token) -> Started {
        match to.len {
            0 => return Started::Done,
            1..=frame::MAX_PAYLOAD => {}
            _ => return self.move_in_place(link, Direction::Read, (to, from), token),
        }
        let Some(slot) = self.slot_for(link) else {
            return Started::Refused;
        };
        self.counts.bytes_copied += to.len as u64;
        let work = Work {
            action: Action::Read(from),
            local: self.pool.piece(slot, to.len),
            sequel: Sequel::Report(token, Some((slot, Some(to)))),
        };
        self.submit(link, 0, [work]);
        Started::Pending
    }

    unsafe fn put(&mut self, link: Link, from: Span, to: Remote, token: Token) -> Started {
        let start = from.address as *const u8;
        let (local, slot) = match from.len {
            0 => return Started::Done,
            len if len > frame::MAX_PAYLOAD => {
                return self.move_in_place(link, Direction::Write, (from, to), token);
            }
            len if len <= self.posters[0].inline && self.takes_more(link) => {
                (inline_piece(start, len), None)
            }
            len => {
                let Some(slot) = self.slot_for(link) else {
                    return Started::Refused;
                };
                // SAFETY: the caller's promise, and the slot takes this much.
                unsafe { self.pool.at(slot).copy_from_nonoverlapping(start, len) };
                (self.pool.piece(slot, len), Some((slot, None)))
            }
        };
        self.counts.bytes_copied += from.len as u64;
        let (action, sequel) = (Action::Write(to), Sequel::Nothing);
        let read = self.read_back(0, on_rail(to, 0, from.len - 1), Sequel::Report(token, slot));
        self.submit(
            link,
            0,
            [
                Work {
                    action,
                    local,
                    sequel,
                },
                read,
            ],
        );
        Started::Pending
    }

    /// All atomics go to the peer's first port, since two devices need not exclude each other.
    unsafe fn atomic(
        &mut self,
        link: Link,
        operation: Atomic,
        word: Remote,
        old: *mut u64,
        token: Token,
    ) -> Started {
        let is_possible = self.await_connection(link) && self.connection(link).has_atomics;
        let Some(slot) = is_possible.then(|| self.slot_for(link)).flatten() else {
            return Started::Refused;
        };
        self.counts.atomics += 1;
        let action = match operation {
            Atomic::Add(addend) => Action::Add(word, addend),
            Atomic::CompareAndSwap { expected, new } => Action::CompareAndSwap {
                word,
                expected,
                new,
            },
            Atomic::Swap(new) => {
                self.try_swap(
                    link,
                    Box::new(Swap {
                        token,
                        slot,
                        word,
                        guess: 0,
                        new,
                        old,
                    }),
                );
                return Started::Pending;
            }
        };
        let old = Span::new(old.cast(), size_of::<u64>());
        let work = Work {
            action,
            local: self.pool.piece(slot, old.len),
            sequel: Sequel::Report(token, Some((slot, Some(old)))),
        };
        self.submit(link, 0, [work]);
        Started::Pending
    }

    fn has_device_atomics(&self) -> bool {
        self.rails[0].port.place.has_atomics != 0
    }

    fn finish(&mut self, link: Link, token: Token) {
        let is_pending = |lane: &Lane| lane.sequels().any(|it| it.token() == Some(token));
        while self.connection(link).lanes.iter().any(is_pending) {
            std::thread::yield_now();
            self.advance();
        }
    }
}
