//! Messages that a probe has taken out of matching (MPI 5.0, 3.8.2 and 3.8.3).

use std::cell::Cell;

use weft_core::{MatchedMessage, RequestId, error};

use crate::buffer::{Raw, items};
use crate::data::items_in;
use crate::p2p::require_items;
use crate::rank::{Gated, Stay, call, inside};
use crate::{BufferMut, Comm, Data, Kind, Receive, Result, Scope, Source, Status, Tag};

/// A message that no other receive can get, even on another thread. Dropping it discards it.
///
/// ```
/// # weft::launch(2, |world| {
/// if world.rank() == 0 {
///     return (1..=3).try_for_each(|len| world.send(&vec![7u16; len], 1, 0));
/// }
/// let first = world.take_message(0, 0)?;
/// let mut room = vec![0u16; first.status().count::<u16>()];
/// assert_eq!(world.take_message(0, 0)?.receive_vec::<u16>()?, [7, 7]);
/// first.receive(&mut room)?;
/// assert_eq!(room, [7]);
///
/// world.probe(0, 0)?;
/// let (last, mut room) = (world.try_take_message(0, 0)?.unwrap(), [0u16; 3]);
/// weft::scope(|scope| last.start_receive(scope, &mut room).map(drop))?;
/// assert_eq!(room, [7; 3]);
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
#[must_use = "dropping a message discards it"]
pub struct Message {
    /// None once it is received, or if the source was `None`.
    inner: Gated<Cell<Option<MatchedMessage>>>,
    status: Status,
}

/// # Matched probes
impl<K: Kind> Comm<K> {
    fn take(
        &self,
        name: &'static str,
        (source, tag): (Source, Tag),
        wait: bool,
    ) -> Result<Option<Message>> {
        self.call(name, |comm| {
            let found = comm.matched_probe(source.0, tag.0, wait)?;
            Ok(found.map(|(message, status)| Message {
                inner: Gated::new(Cell::new(message)),
                status: Status::new(status),
            }))
        })
    }

    fn await_message(&self, name: &'static str, pattern: (Source, Tag)) -> Result<Message> {
        let found = self.take(name, pattern, true)?;
        Ok(found.expect("the probe has waited"))
    }

    /// Waits for a [`Message`], and takes it (`MPI_Mprobe`).
    pub fn take_message(&self, source: impl Into<Source>, tag: impl Into<Tag>) -> Result<Message> {
        self.await_message("take_message", (source.into(), tag.into()))
    }

    /// Takes a [`Message`] if one has arrived (`MPI_Improbe`).
    pub fn try_take_message(
        &self,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Option<Message>> {
        self.take("try_take_message", (source.into(), tag.into()), false)
    }

    /// Receives a message of any whole number of items.
    pub fn receive_vec<T: Data>(
        &self,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(Vec<T>, Status)> {
        let message = self.await_message("receive_vec", (source.into(), tag.into()))?;
        let status = message.status;
        Ok((message.receive_vec()?, status))
    }
}

impl Message {
    /// Its sender, tag and length.
    pub fn status(&self) -> Status {
        self.status
    }

    /// # Safety
    /// `buffer` stays writable until the request completes.
    unsafe fn start(&self, stay: &Stay, buffer: Raw) -> Result<RequestId> {
        match self.inner.get(stay).take() {
            // SAFETY: the caller's promise.
            Some(message) => unsafe { message.start_receive(buffer) },
            None => stay.engine().completed_request(),
        }
    }

    /// # Safety
    /// `buffer` is writable.
    unsafe fn finish(&self, stay: &Stay, buffer: Raw) -> Result<weft_core::Status> {
        match self.inner.get(stay).take() {
            // SAFETY: the caller's promise.
            Some(message) => unsafe { message.receive(buffer) }?.into_result(),
            None => Ok(weft_core::Status::NULL),
        }
    }

    /// Receives it into the start of `buffer`. If that is too short, it is an error (`MPI_Mrecv`).
    pub fn receive(self, buffer: &mut (impl BufferMut + ?Sized)) -> Result<Status> {
        // SAFETY: the buffer is borrowed.
        call("receive", |stay| unsafe {
            self.finish(stay, buffer.raw_mut())
        })
        .map(Status::new)
    }

    /// Receives it, if it is a whole number of items.
    pub fn receive_vec<T: Data>(self) -> Result<Vec<T>> {
        call("receive_vec", |stay| {
            let (mut values, count) = (Vec::<T>::new(), items_in::<T>(self.status.bytes));
            require_items::<T>(self.status, count)?;
            (values.try_reserve_exact(count))
                .map_err(|_| error!(NoMem, "no memory for {count} items"))?;
            // SAFETY: the vector has that much room.
            let received = unsafe { self.finish(stay, items(values.as_mut_ptr(), count)) }?;
            // SAFETY: that many items have been written, and any bytes are valid ones.
            unsafe { values.set_len(items_in::<T>(received.bytes).min(count)) };
            Ok(values)
        })
    }

    /// Starts to [`receive`](Self::receive) it in a [`scope`](crate::scope()) (`MPI_Imrecv`).
    pub fn start_receive<'scope, B: BufferMut + ?Sized>(
        self,
        scope: &'scope Scope<'scope, '_>,
        buffer: &'scope mut B,
    ) -> Result<Receive<'scope, B>> {
        scope.lend(buffer, |buffer| {
            // SAFETY: the buffer is borrowed for the scope that completes the request.
            call("start_receive", |stay| unsafe { self.start(stay, buffer) })
        })
    }
}

impl Drop for Message {
    /// Receives none of its bytes, which lets its sender go on.
    fn drop(&mut self) {
        inside(|stay| {
            let unreceived = self.inner.get(stay).take();
            if let Some(message) = unreceived.filter(|_| stay.is_running()) {
                // SAFETY: an empty buffer is never written.
                let request = unsafe { message.start_receive(crate::buffer::UNUSED) };
                // A destructor has nobody to report to.
                let _ = request.and_then(|request| stay.engine().free_request(request));
            }
        });
    }
}
