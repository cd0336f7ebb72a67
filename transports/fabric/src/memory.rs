//! Puts, gets and atomics, and the exchange of keys that do not fit in 64 bits.

use std::io;
use std::time::{Duration, Instant};

use weft_transport::{Atomic, Link, Remote, RemoteMemory, Span, Started, Token};

use crate::buffers::SMALL;
use crate::{Driver, Exposure, Fabric, Operation, Work, frame};

/// How long a library gets to give back the transfers of a lost link. It may never do so.
const GRACE: Duration = Duration::from_secs(1);

impl<D: Driver> Fabric<D> {
    fn expose(&mut self, memory: Span, exposure: Exposure) -> Option<Remote> {
        if memory.len == 0 || self.is_shut_down {
            return None;
        }
        let remote = self.driver.expose(memory, exposure)?;
        self.fresh_key = self.driver.long_key(remote.key).map(|_| remote.key);
        Some(remote)
    }

    /// An operation on a buffer of its own, which costs less than to register a few bytes.
    fn through_buffer(&mut self, link: Link, work: Work, len: usize) -> Option<Operation<D::Hold>> {
        if self.connection(link).is_lost {
            return None;
        }
        let buffer = self.take_buffer(len)?;
        Some(Operation::buffered(link, work, buffer, len))
    }

    /// # Safety
    /// `local` is valid until the token is reported.
    unsafe fn transfer(&mut self, link: Link, work: Work, local: Span, token: Token) -> Started {
        if local.len <= SMALL.min(self.limits.max_transfer)
            && let Some(mut operation) = self.through_buffer(link, work, local.len)
        {
            let (own, buffer) = (local.address as *const u8, operation.local.address as _);
            match work {
                // SAFETY: the caller's promise, and the buffer is as long.
                Work::Put(_) => unsafe { own.copy_to_nonoverlapping(buffer, local.len) },
                _ => operation.result = Some(local),
            }
            return self.start_with(token, operation);
        }
        let mut operation = Operation::new(link, work, local);
        if self.connection(link).is_lost || !self.driver.prepare(&mut operation) {
            return Started::Refused;
        }
        operation.cut(self.limits.max_transfer);
        self.start_with(token, operation)
    }

    fn start_with(&mut self, token: Token, mut operation: Operation<D::Hold>) -> Started {
        operation.token = Some(token);
        self.connection(operation.link).transfers += 1;
        self.start(operation);
        Started::Pending
    }

    /// A library uses a transfer's memory until it gives the transfer back, on a lost link too.
    #[cold]
    pub(crate) fn await_transfers(&mut self, link: Link) {
        let mut lost_at = None;
        while self.connection(link).transfers != 0 && !self.is_shut_down {
            if self.connection(link).is_lost
                && lost_at.get_or_insert_with(Instant::now).elapsed() > GRACE
            {
                return;
            }
            self.advance();
            std::thread::yield_now();
        }
    }

    #[cold]
    pub(crate) fn await_key(&mut self, key: u64, operation: Box<Operation<D::Hold>>) {
        let link = operation.link;
        let waiting = self.keyless.entry((link.0, key)).or_default();
        waiting.push(operation);
        if waiting.len() == 1 {
            self.note(link, frame::WANT_KEY, key);
        }
    }

    pub(crate) fn accept_key(&mut self, link: Link, key: u64, long_key: &[u8]) -> io::Result<()> {
        if long_key.is_empty() && self.keyless.contains_key(&(link.0, key)) {
            return Err(io::Error::other("it has withdrawn memory that is in use"));
        }
        if !long_key.is_empty() {
            self.reach(link)?;
            self.driver.learn_key(link, key, long_key)?;
        }
        for operation in self.keyless.remove(&(link.0, key)).unwrap_or_default() {
            self.submit(operation);
        }
        Ok(())
    }
}

impl<D: Driver> RemoteMemory for Fabric<D> {
    fn register(&mut self, address: *const u8, len: usize) -> Option<Remote> {
        self.expose(Span::new(address, len), Exposure::Window)
    }

    fn lend(&mut self, address: *const u8, len: usize) -> Option<Remote> {
        self.expose(Span::new(address, len), Exposure::Message)
    }

    fn deregister(&mut self, registration: Remote) {
        self.fresh_key.take_if(|key| *key == registration.key);
        if !self.is_shut_down {
            self.driver.withdraw(registration);
        }
    }

    unsafe fn get(&mut self, link: Link, from: Remote, to: Span, token: Token) -> Started {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(link, Work::Get(from), to, token) }
    }

    unsafe fn put(&mut self, link: Link, from: Span, to: Remote, token: Token) -> Started {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(link, Work::Put(to), from, token) }
    }

    unsafe fn atomic(
        &mut self,
        link: Link,
        operation: Atomic,
        word: Remote,
        old: *mut u64,
        token: Token,
    ) -> Started {
        let work = Work::Atomic(operation, word);
        if self.limits.has_atomics
            && let Some(mut operation) = self.through_buffer(link, work, size_of::<[u64; 3]>())
        {
            operation.result = Some(Span::new(old.cast(), size_of::<u64>()));
            return self.start_with(token, operation);
        }
        Started::Refused
    }

    fn has_device_atomics(&self) -> bool {
        self.limits.has_atomics
    }

    /// Where the peer's library serves transfers, its helper thread does so while it computes.
    fn finish(&mut self, link: Link, _token: Token) {
        self.await_transfers(link);
    }
}
