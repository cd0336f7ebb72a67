//! Point-to-point messages (MPI 5.0, chapter 3).
//!
//! # Safety
//!
//! Every `unsafe` block here hands the engine a buffer that outlives the operation: it is borrowed
//! for a blocking call, or for the scope that completes the request.

use weft_core::{Mode, SendReceive, error};

use crate::buffer::items;
use crate::data::{items_in, zeroed};
use crate::{
    Buffer, BufferMut, Comm, Data, Destination, Receive, Request, Result, Scope, Source, Status,
    Tag,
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
/// } else {
///     let mut room = [0.0; 4];
///     let status = world.receive(&mut room, Any, 7)?;
///     assert_eq!((status.source, status.count::<f64>()), (Some(0), 2));
///     assert_eq!(world.receive_vec::<u8>(0, Any)?.0, b"of any length");
/// }
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
impl Comm {
    /// Sends `data`, which may wait until it is received (`MPI_Send`).
    #[inline]
    pub fn send(
        &self,
        data: &(impl Buffer + ?Sized),
        dest: impl Into<Destination>,
        tag: i32,
    ) -> Result<()> {
        let (data, dest) = (data.raw(), dest.into().0);
        // SAFETY: see the module.
        self.call("send", |comm| unsafe {
            comm.send(data, dest, tag, Mode::Standard)
        })
    }

    /// Sends `data`, and waits until a receive has matched it (`MPI_Ssend`).
    pub fn send_synchronous(
        &self,
        data: &(impl Buffer + ?Sized),
        dest: impl Into<Destination>,
        tag: i32,
    ) -> Result<()> {
        let (data, dest) = (data.raw(), dest.into().0);
        // SAFETY: see the module.
        self.call("send_synchronous", |comm| unsafe {
            comm.send(data, dest, tag, Mode::Synchronous)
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
        let (buffer, source, tag) = (buffer.raw_mut(), source.into().0, tag.into().0);
        self.call("receive", |comm| {
            // SAFETY: see the module.
            let completion = unsafe { comm.receive(buffer, source, tag) }?;
            completion.into_result().map(Status::new)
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

    /// Receives a message of any whole number of items (`MPI_Mprobe` and `MPI_Mrecv`).
    pub fn receive_vec<T: Data>(
        &self,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(Vec<T>, Status)> {
        let (source, tag) = (source.into().0, tag.into().0);
        self.call("receive_vec", |comm| {
            let found = comm.matched_probe(source, tag, true)?;
            let (message, status) = found.expect("the probe has waited");
            let (mut values, count) = (Vec::<T>::new(), items_in::<T>(status.bytes));
            let Some(message) = message else {
                return Ok((values, Status::new(status)));
            };
            // Without room the message is still received, and truncated, to let its sender go on.
            let reserved = values.try_reserve_exact(count);
            let room = items(values.as_mut_ptr(), count.min(values.capacity()));
            // SAFETY: see the module.
            let received = comm
                .engine()
                .wait(unsafe { message.start_receive(room) }?)?;
            reserved.map_err(|_| error!(NoMem, "no memory for {count} items"))?;
            require_items::<T>(Status::new(status), count)?;
            let status = Status::new(received.into_result()?);
            // SAFETY: that many items have been written, and any bytes are valid ones.
            unsafe { values.set_len(status.count::<T>().min(count)) };
            Ok((values, status))
        })
    }

    /// Sends and receives at once with one tag, which cannot deadlock (`MPI_Sendrecv`).
    #[inline]
    pub fn send_receive(
        &self,
        data: &(impl Buffer + ?Sized),
        dest: impl Into<Destination>,
        buffer: &mut (impl BufferMut + ?Sized),
        source: impl Into<Source>,
        tag: i32,
    ) -> Result<Status> {
        let pair = SendReceive {
            data: Some(data.raw()),
            dest: dest.into().0,
            send_tag: tag,
            buffer: buffer.raw_mut(),
            source: source.into().0,
            receive_tag: Some(tag),
        };
        self.call("send_receive", |comm| {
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
        let (data, dest) = (data.raw(), dest.into().0);
        // SAFETY: see the module.
        let request = self.call("start_send", |comm| unsafe {
            match comm.try_send(&data, dest, tag) {
                true => Ok(None),
                false => comm.start_send(data, dest, tag, Mode::Standard).map(Some),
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

#[inline]
fn require_items<T: Data>(status: Status, count: usize) -> Result<()> {
    if status.bytes == count * T::PACKED_SIZE {
        return Ok(());
    }
    let (bytes, name, size) = (status.bytes, std::any::type_name::<T>(), T::PACKED_SIZE);
    Err(error!(
        Type,
        "a message of {bytes} bytes does not suit {name}, which takes {size}"
    ))
}
