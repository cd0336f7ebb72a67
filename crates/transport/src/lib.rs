//! The contract that every transport implements.
//!
//! A transport only moves bytes. Matching, rendezvous, flow control and RMA emulation are written
//! once, in the core. One thread at a time calls a transport, and no call waits for a peer's
//! program.

mod batching;
mod memory;
mod messages;
mod opening;

#[cfg(feature = "testing")]
pub mod in_process;
#[cfg(feature = "testing")]
pub mod suite;

pub use batching::Batcher;
pub use memory::{
    Atomic, Direction, Mapped, RegionName, Remote, RemoteMemory, SharedMemory, SharedRegion, Span,
    Started,
};
pub use messages::{
    Bulk, Capabilities, Event, Header, Link, Message, Process, Token, Transport, TryAgain,
};
pub use opening::{Contact, Opened, Peers, Start};
pub use weft_signals::with_signals_blocked;
