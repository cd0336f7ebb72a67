//! Sends and receives that are set up once and started many times (MPI 5.0, 3.9).

use weft_core::error;

use crate::owner::Owner;
use crate::rank::{call, finish};
use crate::{Comm, Data, Destination, Kind, Mode, Result, Source, Status, Tag};

/// A send or receive that owns its buffer, and lends it between its rounds.
///
/// Dropping a receive that is under way cancels it, and a send goes on.
///
/// ```
/// # weft::launch(2, |world| {
/// let peer = 1 - world.rank();
/// let mut outgoing = world.prepare_send(weft::Mode::Standard, vec![0; 2], peer, 0)?;
/// let mut incoming = world.prepare_receive(vec![0; 2], peer, 0)?;
/// for round in 0..3 {
///     outgoing.buffer()?.fill(round);
///     incoming.start()?;
///     outgoing.start()?;
///     assert!(outgoing.buffer().is_err());
///     incoming.wait()?;
///     outgoing.wait()?;
///     assert!(outgoing.is_complete());
///     assert_eq!(incoming.buffer()?, [round; 2]);
/// }
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
pub struct Persistent<T: Data> {
    owner: Owner<T>,
    /// From a start to the wait that follows it.
    is_active: bool,
}

/// # Persistent requests
impl<K: Kind> Comm<K> {
    /// Sets up a [`Persistent`] send of `data` (`MPI_Send_init`).
    pub fn prepare_send<T: Data>(
        &self,
        mode: Mode,
        data: Vec<T>,
        dest: impl Into<Destination>,
        tag: i32,
    ) -> Result<Persistent<T>> {
        let dest = dest.into().0;
        let owner = Owner::new(self, "prepare_send", (data, false), |comm, data| {
            comm.prepare_send(data, dest, tag, mode.of_engine())
        });
        owner.map(Persistent::new)
    }

    /// Sets up a [`Persistent`] receive into `buffer`, which keeps its length (`MPI_Recv_init`).
    pub fn prepare_receive<T: Data>(
        &self,
        buffer: Vec<T>,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Persistent<T>> {
        let (source, tag) = (source.into().0, tag.into().0);
        let owner = Owner::new(self, "prepare_receive", (buffer, true), |comm, buffer| {
            comm.prepare_receive(buffer, source, tag)
        });
        owner.map(Persistent::new)
    }
}

impl<T: Data> Persistent<T> {
    fn new(owner: Owner<T>) -> Self {
        let is_active = false;
        Self { owner, is_active }
    }

    /// Starts a round. The last one must have been waited for (`MPI_Start`).
    #[inline]
    pub fn start(&mut self) -> Result<()> {
        call("start", |stay| {
            // SAFETY: the owner keeps the items, and they are not lent until a wait has ended.
            unsafe { stay.engine().start(self.owner.request()) }?;
            self.is_active = true;
            Ok(())
        })
    }

    /// Drives communication once, and tells whether [`wait`](Self::wait) would return at once.
    pub fn is_complete(&self) -> bool {
        !self.owner.goes_on()
    }

    /// Waits for the end of the round, if one has been started.
    #[inline]
    pub fn wait(&mut self) -> Result<Status> {
        finish("wait", |stay| {
            let completion = self.owner.wait(stay)?;
            self.is_active = false;
            completion.into_result().map(Status::new)
        })
    }

    /// The items. It is an error to ask between a start and its wait.
    #[inline]
    pub fn buffer(&mut self) -> Result<&mut [T]> {
        match self.is_active {
            true => Err(error!(Request, "the buffer is in use until wait returns")),
            false => Ok(&mut self.owner.items),
        }
    }
}
