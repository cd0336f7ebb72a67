//! Send-receive (MPI 5.0, 3.10).

use std::rc::Rc;

use weft_datatype::Buffer;

use super::{Mode, Peer};
use crate::request::Role;
use crate::{Comm, Completion, RequestId, Result};

/// The arguments of a send-receive.
pub struct SendReceive {
    /// None sends what `buffer` holds at the start.
    pub data: Option<Buffer>,
    pub dest: Peer,
    pub send_tag: i32,
    pub buffer: Buffer,
    pub source: Peer,
    pub receive_tag: Option<i32>,
}

impl Comm {
    /// Starts the send of a send-receive, once both halves are known to be valid. With no `data`,
    /// it sends a copy of `buffer`.
    ///
    /// # Safety
    /// `data` stays readable until the request completes; without it, `buffer` is readable now.
    #[inline(always)]
    unsafe fn start_send_half(
        self: &Rc<Self>,
        pair: &SendReceive,
        is_awaited: bool,
    ) -> Result<Option<RequestId>> {
        self.pattern(pair.source, pair.receive_tag)?;
        let Some(envelope) = self.destination(pair.dest, pair.send_tag)? else {
            return Ok(None);
        };
        let mut exchange = self.engine().exchange.borrow_mut();
        let mut data = pair.data.as_ref().unwrap_or(&pair.buffer).clone();
        // SAFETY: the caller's promise.
        if unsafe {
            match pair.data {
                Some(_) => exchange.try_eager(envelope, &data),
                None => exchange.try_to_part_with(envelope, &data),
            }
        } {
            return Ok(None);
        }
        let id = exchange
            .requests
            .create(Role::Send(Mode::Standard), Some(self))?;
        exchange.requests[id].is_awaited = is_awaited;
        // SAFETY: the caller's promise; the request owns any copy.
        unsafe {
            if pair.data.is_none() {
                let request = &mut exchange.requests[id];
                request.buffer = data;
                request.take_copy();
                data = request.buffer.clone();
            }
            exchange.post_send(id, envelope, data);
        }
        Ok(Some(id))
    }

    /// `MPI_Sendrecv` and `MPI_Sendrecv_replace`.
    ///
    /// # Safety
    /// Both buffers are valid.
    #[inline]
    pub unsafe fn send_receive(self: &Rc<Self>, pair: SendReceive) -> Result<Completion> {
        // SAFETY: both halves complete before this returns.
        let (send, received) = unsafe {
            (
                self.start_send_half(&pair, true)?,
                self.receive(pair.buffer, pair.source, pair.receive_tag),
            )
        };
        if let Some(send) = send {
            self.engine().wait(send)?.into_result()?;
        }
        received
    }

    /// `MPI_Isendrecv` and `MPI_Isendrecv_replace`.
    ///
    /// # Safety
    /// Both buffers stay valid until the request completes.
    pub unsafe fn start_send_receive(self: &Rc<Self>, pair: SendReceive) -> Result<RequestId> {
        // SAFETY: the caller's promise.
        let (send, receive) = unsafe {
            (
                self.start_send_half(&pair, false)?,
                self.start_receive(pair.buffer, pair.source, pair.receive_tag)?,
            )
        };
        let Some(send) = send else {
            return Ok(receive);
        };
        let engine = self.engine().clone();
        let whole = engine.manual_request(Some(self))?;
        engine.exchange.borrow_mut().requests[whole].extra().halves = Some([send, receive]);
        self.engine().detach(async move {
            let sent = engine.completion(send).await;
            let received = engine.ending(receive).await;
            let status = received.as_ref().ok().map(|it| it.status);
            let outcome = sent.and(received.and_then(Completion::into_result));
            let requests = &mut engine.exchange.borrow_mut().requests;
            requests[whole].extra().status = status;
            requests.conclude(whole, outcome);
        });
        self.engine().hand_over_deferred();
        Ok(whole)
    }
}
