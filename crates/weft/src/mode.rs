//! The modes of a send (MPI 5.0, 3.4 and 3.6).

use weft_core::{AttachedBuffer, Engine};

use crate::Result;
use crate::rank::call;

/// What a send waits for.
///
/// ```
/// use weft::Mode;
///
/// # weft::launch(2, |world| {
/// let (peer, long) = (1 - world.rank(), vec![1u8; 1 << 20]);
/// // Both ranks send first, which would hang in another mode.
/// world.send_as(Mode::Buffered, &long, peer, 0)?;
/// assert_eq!(world.receive_vec::<u8>(peer, 0)?.0, long);
///
/// weft::scope(|scope| {
///     let sending = world.start_send_as(scope, Mode::Synchronous, &7, peer, 0)?;
///     assert!(!sending.is_complete());
///     world.barrier()?;
///     world.receive(&mut 0, peer, 0).map(drop)
/// })?;
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// A long message may wait until it is received (`MPI_Send`).
    Standard,
    /// It waits until a receive has matched it (`MPI_Ssend`).
    Synchronous,
    /// It never waits, and copies what cannot leave at once (`MPI_Bsend`). See [`limit_buffering`].
    Buffered,
    /// The receive is known to be posted (`MPI_Rsend`). It is sent as a standard one, so it does
    /// no harm to be wrong.
    Ready,
}

impl Mode {
    #[inline(always)]
    pub(crate) fn of_engine(self) -> weft_core::Mode {
        match self {
            Self::Standard | Self::Ready => weft_core::Mode::Standard,
            Self::Synchronous => weft_core::Mode::Synchronous,
            Self::Buffered => weft_core::Mode::Buffered,
        }
    }
}

pub(crate) fn allow_buffering(engine: &Engine, size: Option<usize>) -> Result<()> {
    // The engine copies to the heap, and never uses the address.
    let address = std::ptr::null_mut();
    engine.send_buffer.attach(AttachedBuffer { address, size })
}

/// Waits for the [buffered](Mode::Buffered) sends to leave, and limits the bytes that later ones
/// may hold at a time. At first there is no limit (`MPI_Buffer_attach`).
///
/// ```
/// # weft::run(|world| {
/// weft::limit_buffering(Some(100))?;
/// let error = world.send_as(weft::Mode::Buffered, &[0u8; 101], 0, 0).unwrap_err();
/// assert_eq!(error.class(), weft::ErrorClass::Buffer);
/// # Ok::<_, weft::Error>(()) }).unwrap();
/// ```
pub fn limit_buffering(bytes: Option<usize>) -> Result<()> {
    call("limit_buffering", |stay| {
        stay.engine().send_buffer.detach(stay.engine());
        allow_buffering(stay.engine(), bytes)
    })
}
