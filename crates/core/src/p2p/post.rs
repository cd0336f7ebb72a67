//! Sends and receives addressed by process, for the core's own algorithms and the calls by rank.

use weft_datatype::Buffer;

use super::{Envelope, Exchange, Mode};
use crate::request::{Phase, Recipe, Role};
use crate::{Comm, Context, Engine, Process, RequestId, Result, Transfer};

impl Exchange {
    /// Starts a persistent request of the usual kind: contiguous, and either a receive with no
    /// message waiting or a standard send that leaves at once. Most partitioned ones start here too.
    /// False, with nothing done, for any other.
    ///
    /// # Safety
    /// The request's buffer stays valid until it completes.
    #[inline(always)]
    pub unsafe fn restart_plainly(&mut self, id: RequestId) -> bool {
        let found = self.requests.find(id);
        let Some(request) = found.filter(|it| it.phase == Phase::Inactive) else {
            return false;
        };
        match request.recipe() {
            Some(&Recipe::Send(envelope, ref data, Mode::Standard))
                if let Some(start) = data.contiguous() =>
            {
                let data = Buffer::bytes(start, data.len());
                // SAFETY: the caller's promise.
                let has_left = unsafe { self.try_eager(envelope, &data) };
                if has_left {
                    self.requests[id].renew(Phase::Complete);
                }
                has_left
            }
            Some(&Recipe::Receive(pattern, ref buffer))
                if let Some(start) = buffer.contiguous()
                    && self.unexpected.is_empty() =>
            {
                let buffer = Buffer::bytes(start, buffer.len());
                request.renew(Phase::Waiting);
                // SAFETY: the caller's promise.
                unsafe { self.post_receive(id, pattern, buffer) };
                true
            }
            Some(Recipe::PartitionedSend(send)) if send.start_plainly() => {
                request.renew(Phase::Waiting);
                request.role = Role::Other;
                true
            }
            Some(Recipe::PartitionedReceive(receive))
                if self.unexpected.is_empty()
                    && let Some((envelope, buffer, status)) = receive.lone_piece() =>
            {
                // SAFETY: the caller's promise.
                unsafe { self.receive_lone_piece(id, envelope, buffer, status) };
                true
            }
            _ => false,
        }
    }
}

impl Engine {
    /// Starts a standard send. It `is_awaited` unless the program may compute before it completes.
    ///
    /// # Safety
    /// `data` stays readable until the transfer completes or is dropped.
    #[inline]
    pub unsafe fn send(
        &self,
        to: Process,
        context: Context,
        tag: i32,
        data: Buffer,
        is_awaited: bool,
    ) -> Transfer<'_> {
        let (envelope, mut exchange) =
            (Envelope::new(context, to, tag), self.exchange.borrow_mut());
        // SAFETY: the caller's promise.
        if unsafe { exchange.try_eager(envelope, &data) } {
            return Transfer::new(self, Ok(None));
        }
        let created = exchange.requests.create(Role::Send(Mode::Standard), None);
        let posted = created.inspect(|&id| {
            exchange.requests[id].is_awaited = is_awaited;
            // SAFETY: the caller's promise.
            unsafe { exchange.post_send(id, envelope, data) }
        });
        Transfer::new(self, posted.map(Some))
    }

    /// Starts a receive.
    ///
    /// # Safety
    /// `buffer` stays writable until the transfer completes or is dropped.
    pub unsafe fn receive(
        &self,
        from: Process,
        context: Context,
        tag: i32,
        buffer: Buffer,
    ) -> Transfer<'_> {
        let (pattern, mut exchange) = (
            Envelope::new(context, from, tag),
            self.exchange.borrow_mut(),
        );
        let created = exchange.requests.create(Role::Receive, None);
        // SAFETY: the caller's promise.
        let posted = created.inspect(|&id| unsafe { exchange.post_receive(id, pattern, buffer) });
        Transfer::new(self, posted.map(Some))
    }

    /// Starts a send under a new or restarted request.
    ///
    /// # Safety
    /// `data` stays readable until the request completes.
    #[inline(always)]
    pub(crate) unsafe fn send_as(
        &self,
        comm: Option<&Comm>,
        id: RequestId,
        envelope: Envelope,
        data: Buffer,
        mode: Mode,
    ) -> Result<()> {
        let mut exchange = self.exchange.borrow_mut();
        // SAFETY: the caller's promise.
        if mode == Mode::Standard && unsafe { exchange.try_eager(envelope, &data) } {
            exchange.requests[id].phase = Phase::Complete;
            return Ok(());
        }
        drop(exchange);
        // SAFETY: the caller's promise.
        unsafe { self.send_slowly(comm, id, envelope, data, mode) }
    }

    /// # Safety
    /// As for `send_as`.
    #[inline(never)]
    unsafe fn send_slowly(
        &self,
        comm: Option<&Comm>,
        id: RequestId,
        envelope: Envelope,
        data: Buffer,
        mode: Mode,
    ) -> Result<()> {
        if mode == Mode::Buffered {
            // SAFETY: the caller's promise.
            unsafe { self.send_buffered(comm, envelope, data) }?;
            self.exchange.borrow_mut().requests.complete(id);
            return Ok(());
        }
        let mut exchange = self.exchange.borrow_mut();
        // SAFETY: the caller's promise.
        unsafe { exchange.post_send(id, envelope, data) };
        let partner = exchange.partners.get(envelope.process());
        let needs_credit = partner.is_some_and(|it| it.credit <= 0 && !it.sends.is_empty());
        drop(exchange);
        if needs_credit {
            // It has probably arrived, and a program that only sends would never look.
            self.poll(crate::progress::Poller::Test);
        }
        Ok(())
    }
}
