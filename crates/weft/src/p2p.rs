//! Point-to-point messages (MPI 5.0, chapter 3).
//!
//! # Safety
//!
//! Every `unsafe` block here hands the engine a buffer that outlives the operation: it is borrowed
//! for a blocking call, or for the scope that completes the request.

use weft_core::{Peer, SendReceive, error};

use crate::buffer::Raw;
use crate::buffer::sealed::Items;
use crate::comm::Inner;
use crate::data::zeroed;
use crate::{
    Buffer, BufferMut, Comm, Data, Destination, Kind, Mode, Receive, Request, Result, Scope,
    Source, Status, Tag, Tags,
};

/// # Messages
///
/// ```
/// use weft::Any;
///
/// # weft::launch(2, |world| {
/// if world.rank() == 0 {
///     world.send(&[1.5, 2.5], 1, 7)?;
///     world.send("of any length", 1, 8)?;
///     world.send(&3u64, 1, 9)?;
/// } else {
///     let mut room = [0.0; 4];
///     let status = world.receive(&mut room, Any, 7)?;
///     assert_eq!((status.source, status.count::<f64>()), (Some(0), 2));
///     assert_eq!(world.receive_vec::<u8>(0, Any)?.0, b"of any length");
///     assert_eq!(world.receive_value::<u64>(0, 9)?.0, 3);
/// }
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
impl<K: Kind> Comm<K> {
    /// Sends `data`, which may wait until it is received (`MPI_Send`).
    #[inline(always)]
    pub fn send(
        &self,
        data: &(impl Buffer + ?Sized),
        dest: impl Into<Destination>,
        tag: i32,
    ) -> Result<()> {
        self.send_as(Mode::Standard, data, dest, tag)
    }

    /// Sends `data` in any [`Mode`].
    #[inline]
    pub fn send_as(
        &self,
        mode: Mode,
        data: &(impl Buffer + ?Sized),
        dest: impl Into<Destination>,
        tag: i32,
    ) -> Result<()> {
        let (data, dest) = (data.items(), dest.into().0);
        // SAFETY: see the module.
        self.call("send", |comm| unsafe {
            match leaves_at_once(comm, mode, data, dest, tag) {
                true => Ok(()),
                false => comm.send(data.raw(), dest, tag, mode.of_engine()),
            }
        })
    }

    /// Receives a message into the start of `buffer`. A longer one is an error (`MPI_Recv`).
    #[inline]
    pub fn receive(
        &self,
        buffer: &mut (impl BufferMut + ?Sized),
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Status> {
        let (buffer, source, tag) = (buffer.items_mut(), source.into().0, tag.into().0);
        self.call("receive", |comm| {
            let mut status = weft_core::Status::EMPTY;
            let report = Some(|found| status = found);
            // SAFETY: see the module.
            if !buffer.lend(|buffer| unsafe { comm.try_receive(buffer, source, tag, report) }) {
                // SAFETY: see the module.
                status = unsafe { await_message(comm, buffer.raw(), source, tag) }?;
            }
            Ok(Status::new(status))
        })
    }

    /// Receives a message that is exactly one `T`.
    #[inline]
    pub fn receive_value<T: Data>(
        &self,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(T, Status)> {
        let mut value = zeroed::<T>();
        let status = self.receive(&mut value, source, tag)?;
        require_items::<T>(status, 1)?;
        Ok((value, status))
    }

    /// Sends and receives at once, which cannot deadlock (`MPI_Sendrecv`).
    #[inline]
    pub fn send_receive(
        &self,
        data: &(impl Buffer + ?Sized),
        dest: impl Into<Destination>,
        buffer: &mut (impl BufferMut + ?Sized),
        source: impl Into<Source>,
        tags: impl Into<Tags>,
    ) -> Result<Status> {
        let (outgoing, incoming) = (
            (Some(data.raw()), dest.into()),
            (buffer.raw_mut(), source.into()),
        );
        self.trade("send_receive", outgoing, incoming, tags.into())
    }

    /// Sends what `buffer` holds, and receives into it (`MPI_Sendrecv_replace`).
    pub fn send_receive_in_place(
        &self,
        buffer: &mut (impl BufferMut + ?Sized),
        dest: impl Into<Destination>,
        source: impl Into<Source>,
        tags: impl Into<Tags>,
    ) -> Result<Status> {
        let (outgoing, incoming) = ((None, dest.into()), (buffer.raw_mut(), source.into()));
        self.trade("send_receive_in_place", outgoing, incoming, tags.into())
    }

    #[inline(always)]
    fn trade(
        &self,
        name: &'static str,
        (data, Destination(dest)): (Option<Raw>, Destination),
        (buffer, Source(source)): (Raw, Source),
        Tags(send_tag, Tag(receive_tag)): Tags,
    ) -> Result<Status> {
        let pair = SendReceive {
            data,
            dest,
            send_tag,
            buffer,
            source,
            receive_tag,
        };
        self.call(name, |comm| {
            // SAFETY: see the module.
            let completion = unsafe { comm.send_receive(pair) }?;
            completion.into_result().map(Status::new)
        })
    }

    /// Waits for a message, and describes it without receiving it (`MPI_Probe`).
    pub fn probe(&self, source: impl Into<Source>, tag: impl Into<Tag>) -> Result<Status> {
        let (source, tag) = (source.into().0, tag.into().0);
        let found = self.call("probe", |comm| comm.probe(source, tag, true))?;
        Ok(Status::new(found.expect("the probe has waited")))
    }

    /// Describes a message if one has arrived (`MPI_Iprobe`).
    pub fn try_probe(
        &self,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Option<Status>> {
        let (source, tag) = (source.into().0, tag.into().0);
        let found = self.call("try_probe", |comm| comm.probe(source, tag, false))?;
        Ok(found.map(Status::new))
    }

    /// Starts a send, which ends with the [`scope`](crate::scope()) at the latest (`MPI_Isend`).
    #[inline]
    pub fn start_send<'scope>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        data: &'scope (impl Buffer + ?Sized),
        dest: impl Into<Destination>,
        tag: i32,
    ) -> Result<Request<'scope>> {
        self.start_send_as(scope, Mode::Standard, data, dest, tag)
    }

    /// As [`start_send`](Self::start_send), in any [`Mode`].
    #[inline]
    pub fn start_send_as<'scope>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        mode: Mode,
        data: &'scope (impl Buffer + ?Sized),
        dest: impl Into<Destination>,
        tag: i32,
    ) -> Result<Request<'scope>> {
        let (data, dest) = (data.items(), dest.into().0);
        // SAFETY: see the module.
        let request = self.call("start_send", |comm| unsafe {
            match leaves_at_once(comm, mode, data, dest, tag) {
                true => Ok(None),
                false => (comm.start_send(data.raw(), dest, tag, mode.of_engine())).map(Some),
            }
        })?;
        Ok(request.map_or(Request::DONE, |id| scope.adopt(id)))
    }

    /// Starts a receive, which ends with the [`scope`](crate::scope()) at the latest (`MPI_Irecv`).
    #[inline]
    pub fn start_receive<'scope, B: BufferMut + ?Sized>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        buffer: &'scope mut B,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Receive<'scope, B>> {
        let (source, tag) = (source.into().0, tag.into().0);
        scope.lend(buffer, |buffer| {
            // SAFETY: see the module.
            self.call("start_receive", |comm| unsafe {
                comm.start_receive(buffer, source, tag)
            })
        })
    }
}

/// Sends a short standard message, if there is room for it.
///
/// # Safety
/// `data` is readable.
#[inline(always)]
unsafe fn leaves_at_once(comm: &Inner, mode: Mode, data: Items, dest: Peer, tag: i32) -> bool {
    // SAFETY: the caller's promise.
    mode == Mode::Standard && data.lend(|data| unsafe { comm.try_send(data, dest, tag) })
}

/// The general way to receive, kept out of the callers' loops.
///
/// # Safety
/// `buffer` is writable.
#[inline(never)]
unsafe fn await_message(
    comm: &Inner,
    buffer: Raw,
    source: Peer,
    tag: Option<i32>,
) -> Result<weft_core::Status> {
    // SAFETY: the caller's promise.
    unsafe { comm.receive(buffer, source, tag) }?.into_result()
}

#[inline]
pub(crate) fn require_items<T: Data>(status: Status, count: usize) -> Result<()> {
    if status.bytes == count * T::PACKED_SIZE {
        return Ok(());
    }
    let (bytes, name, size) = (status.bytes, std::any::type_name::<T>(), T::PACKED_SIZE);
    Err(error!(
        Type,
        "a message of {bytes} bytes does not suit {name}, which takes {size}"
    ))
}
